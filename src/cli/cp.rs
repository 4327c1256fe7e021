//! `tidemark cp`. A copy names the chunks of its original, so no content moves. From one namespace to
//! another it is a job, and the server copies the content.

use std::collections::HashSet;
use std::process::ExitCode;

use anyhow::{Result, anyhow, ensure};
use tidemark_client::Error;
use tidemark_protocol::Problem;
use tidemark_protocol::wire::{CopyEntry, JobKind, NewJob, OnConflict, PathFailure};

use super::job;
use super::output::Output;
use super::remote::{NamespaceArg, RemotePath};
use super::report::Report;

#[derive(clap::Args)]
pub(super) struct Args {
    /// Files or folders (DIR/. for what DIR holds)
    #[arg(required = true)]
    from: Vec<RemotePath>,
    /// A folder to go into, or a new name
    to: RemotePath,
    /// Folders need no flag; this is for those who type it from habit
    #[arg(short = 'r', short_alias = 'R', hide = true)]
    _recursive: bool,
    #[command(flatten)]
    namespace: NamespaceArg,
}

impl Args {
    pub(super) async fn run(self, out: Output) -> Result<ExitCode> {
        let remote = self.namespace.open().await?;
        let to = remote.destination(&self.to, self.from.len()).await?;
        let (mut report, mut taken) = (Report::default(), HashSet::new());
        for from in &self.from {
            let (source, path) = (remote.entry(&from.path).await?, to.place(from.name())?);
            let folded = remote.case.fold(path.as_str()).into_owned();
            let is_same = folded == remote.case.fold(from.path.as_str());
            ensure!(!is_same, "that would copy {} onto itself; give another name", from.path);
            if !taken.insert(folded) && !source.is_folder() {
                report.fail(anyhow!("another source also goes to {path}; give each its own name"));
                continue;
            }
            let (source, (namespace, path)) = (source.inside(), remote.route(&path));
            if namespace != source.namespace {
                let (to, on_conflict) = (Some(path.to_string()), Some(OnConflict::Replace));
                let job = NewJob {
                    to_namespace_id: Some(namespace),
                    to,
                    on_conflict,
                    ..NewJob::of(JobKind::Copy, source)
                };
                let Some(job) = report.check(&from.path, job::run(&remote.client, job).await)
                else {
                    continue;
                };
                report.files += job.done_files as usize;
                report.bytes += job.done_bytes;
                if job.skipped_mounts > 0 {
                    report.fail(anyhow!(
                        "shared folders in {} were left out; copy each by itself",
                        from.path
                    ));
                }
                continue;
            }
            let copy = CopyEntry {
                file_id: Some(source),
                to: path.to_string(),
                on_conflict: Some(OnConflict::Replace),
                ..CopyEntry::default()
            };
            let copied = remote.client.copy(namespace, &copy).await;
            let Some(copied) = report.check(&from.path, copied.map_err(Into::into)) else {
                continue;
            };
            report.files += copied.file_count as usize;
            report.bytes += copied.size;
            for PathFailure { path, code, detail } in copied.result.failures {
                report.fail(
                    anyhow!(Error::from(Problem::new(code, detail)))
                        .context(remote.shown(namespace, &path)),
                );
            }
        }
        let summary = report.summary("Copied");
        report.finish(out, summary)
    }
}
