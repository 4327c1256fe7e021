//! A command over many files. As with `cp`, one that fails is named and the rest go on.

use std::fmt::Display;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, anyhow};
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;
use tidemark_client::{Error, Progress};
use tidemark_protocol::Path;
use tidemark_protocol::wire::Outcome;

use super::failure::Failure;
use super::output::{Output, size};

const REDRAW: Duration = Duration::from_millis(100);

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Report {
    /// Files and symlinks that are now in place.
    pub(super) files: usize,
    pub(super) bytes: u64,
    pub(super) transferred_bytes: u64,
    /// The server's result for each entry that was written there.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    results: Vec<Outcome>,
    failures: Vec<Failure>,
}

impl Report {
    pub(super) fn fail(&mut self, error: impl Into<anyhow::Error>) {
        self.failures.push(Failure::new(&error.into()));
    }

    /// Takes the value, or notes the failure under the name of what it happened to.
    pub(super) fn check<T>(&mut self, what: impl Display, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.fail(error.context(what.to_string()))).ok()
    }

    pub(super) fn record(&mut self, path: &Path, result: Result<Outcome, Error>) {
        match result {
            Err(error @ Error::Local { .. }) => self.fail(error),
            Err(error) => self.fail(anyhow!(error).context(path.to_string())),
            Ok(outcome) => {
                if outcome.conflict {
                    let kept = &outcome.path;
                    self.fail(anyhow!("{path} changed meanwhile, so yours is kept as {kept}"));
                }
                self.files += usize::from(outcome.file_version_id.is_some());
                self.results.push(outcome);
            }
        }
    }

    /// Runs a transfer under a progress bar, which shows only on a terminal, and counts its bytes.
    pub(super) async fn watch<T>(
        &mut self,
        total_bytes: Option<u64>,
        transfer: impl AsyncFnOnce(&Progress) -> T,
    ) -> T {
        let (bar, template) = match total_bytes {
            Some(total) => (
                ProgressBar::new(total),
                "{wide_bar} {bytes} of {total_bytes}, {bytes_per_sec}, {eta} left",
            ),
            None => (ProgressBar::no_length(), "{bytes}, {bytes_per_sec}"),
        };
        bar.set_style(ProgressStyle::with_template(template).expect("the template is valid"));
        let progress = Progress::default();
        let mut transfer = std::pin::pin!(transfer(&progress));
        let mut redraw = tokio::time::interval_at(tokio::time::Instant::now() + REDRAW, REDRAW);
        let output = loop {
            tokio::select! {
                output = &mut transfer => break output,
                _ = redraw.tick() => bar.set_position(progress.done_bytes()),
            }
        };
        bar.finish_and_clear();
        self.bytes += progress.done_bytes();
        self.transferred_bytes += progress.transferred_bytes();
        output
    }

    /// Such as "Uploaded 2 files, 9 MiB (1 MiB transferred)".
    pub(super) fn summary(&self, verb: &str) -> Option<String> {
        let plural = if self.files == 1 { "" } else { "s" };
        let (bytes, transferred) = (size(self.bytes), size(self.transferred_bytes));
        (self.files > 0 || self.failures.is_empty()).then(|| {
            format!("{verb} {} file{plural}, {bytes} ({transferred} transferred)", self.files)
        })
    }

    pub(super) fn finish(self, out: Output, summary: Option<String>) -> Result<ExitCode> {
        if !out.is_json() {
            self.failures.iter().for_each(Failure::print);
        }
        let printed = out.result(&self, summary);
        if self.failures.is_empty() {
            printed.map(|()| ExitCode::SUCCESS)
        } else {
            Ok(ExitCode::FAILURE)
        }
    }
}
