//! What a sync shows as it goes, and when it ends.

use std::collections::BTreeMap;
use std::process::ExitCode;

use anyhow::{Result, bail};
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;
use tidemark_client::sync::{Action, Activity, Held, Observer, Progress, State, Status, Until};

use crate::cli::output::{Output, note};

const HELD_BACK: u8 = 3;

const BAR: &str = "{wide_bar} {msg}, {bytes} of {total_bytes}, {bytes_per_sec}, {eta} left";

pub(super) struct View {
    out: Output,
    until: Until,
    verbose: bool,
    bar: Option<ProgressBar>,
    /// Bytes done before the bar began.
    floor: u64,
    counts: BTreeMap<Action, usize>,
    planned: Vec<Activity>,
    last: Status,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Summary<'a> {
    #[serde(flatten)]
    status: &'a Status,
    counts: &'a BTreeMap<Action, usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    planned: Option<&'a [Activity]>,
}

fn verb(action: Action) -> &'static str {
    match action {
        Action::Upload => "upload",
        Action::Download => "download",
        Action::MoveOnServer => "move on the server",
        Action::MoveHere => "move here",
        Action::DeleteOnServer => "delete on the server",
        Action::DeleteHere => "delete here",
        Action::Conflict => "conflict",
        Action::KeepIgnored => "deleted elsewhere, but kept for the ignored files in it",
    }
}

fn line(Activity { action, path, to }: &Activity) -> String {
    let to = to.as_ref().map(|to| format!(" -> {to}")).unwrap_or_default();
    format!("{}: {path}{to}", verb(*action))
}

pub(in crate::cli) fn held_line(Held { path, reason }: &Held) -> String {
    format!("held back: {path}: {reason}")
}

impl View {
    pub(super) fn new(out: Output, until: Until, verbose: bool) -> Self {
        let (counts, planned, last) = Default::default();
        Self { out, until, verbose, bar: None, floor: 0, counts, planned, last }
    }

    fn note(&self, line: String) {
        match &self.bar {
            Some(bar) => bar.suspend(|| note(line)),
            None => note(line),
        }
    }

    fn show_progress(&mut self, Progress { pending, done_bytes, total_bytes }: Progress) {
        if pending == 0 {
            self.floor = done_bytes;
            return self.bar.take().into_iter().for_each(|bar| bar.finish_and_clear());
        }
        let style = || ProgressStyle::with_template(BAR).expect("the template is valid");
        let bar = self.bar.get_or_insert_with(|| ProgressBar::new(0).with_style(style()));
        bar.set_length(total_bytes.saturating_sub(self.floor));
        bar.set_position(done_bytes.saturating_sub(self.floor));
        bar.set_message(format!("{pending} to go"));
    }

    /// A sync that keeps running says each thing once, when it becomes true.
    fn log_news(&self, status: &Status) {
        if status.trouble != self.last.trouble {
            self.note(match (&status.trouble, status.state) {
                (Some(why), State::Offline) => format!("Offline: {why}"),
                (Some(why), State::Paused) => format!("Paused: {why}"),
                (Some(why), _) => format!("Warning: {why}"),
                (None, _) => "Syncing again".to_owned(),
            });
        }
        let news = status.held.iter().filter(|held| self.last.held.binary_search(held).is_err());
        news.for_each(|held| self.note(held_line(held)));
        if status.state == State::InSync && self.last.state != State::InSync {
            self.note("In sync".to_owned());
        }
    }

    pub(super) fn finish(mut self, status: &Status) -> Result<ExitCode> {
        self.show_progress(Progress::default());
        let code = match status.state {
            _ if self.until == Until::Stopped => return Ok(ExitCode::SUCCESS),
            State::InSync => ExitCode::SUCCESS,
            State::HeldBack => ExitCode::from(HELD_BACK),
            _ => bail!("stopped before it was done; run it again to go on from here"),
        };
        status.held.iter().map(held_line).for_each(note);
        let is_dry = self.until == Until::Rehearsed;
        let planned = is_dry.then_some(&self.planned[..]);
        let headline = match (is_dry, status.held.len()) {
            (true, _) if self.planned.is_empty() => "Nothing to do".to_owned(),
            (true, _) => "Nothing was changed".to_owned(),
            (false, 0) => "In sync".to_owned(),
            (false, held) => format!("In sync but for {held} held back"),
        };
        let counts = self.counts.iter().filter(|&(&action, _)| action != Action::KeepIgnored);
        let counts = counts.map(|(&action, count)| format!("{}: {count}", verb(action)));
        let last = [headline].into_iter().chain(counts).collect::<Vec<_>>().join("; ");
        let summary = Summary { status, counts: &self.counts, planned };
        self.out.result(&summary, self.planned.iter().map(line).chain([last]))?;
        Ok(code)
    }
}

impl Observer for View {
    fn activity(&mut self, activity: Activity) {
        *self.counts.entry(activity.action).or_default() += 1;
        if self.until == Until::Rehearsed {
            self.planned.push(activity);
        } else if self.verbose || matches!(activity.action, Action::Conflict | Action::KeepIgnored)
        {
            self.note(line(&activity));
        }
    }

    fn status(&mut self, status: &Status) {
        self.show_progress(status.progress);
        if self.until == Until::Stopped {
            self.log_news(status);
            self.last = status.clone();
        }
    }
}
