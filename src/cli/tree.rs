//! `tidemark mkdir`, `mv` and `rm`. Each is one commit in each namespace, and so does all or
//! nothing there. A move from one namespace to another is a job.

use anyhow::{Result, ensure};
use serde::Serialize;
use tidemark_protocol::wire::{self, Committed, Entry, Job, JobKind, Kind, NewJob, Op};
use tidemark_protocol::{NamespaceId, Path};

use super::job;
use super::output::{Output, note};
use super::remote::{NamespaceArg, Remote, RemotePath};

#[derive(clap::Args)]
pub(super) struct Mkdir {
    #[arg(required = true, value_name = "REMOTE")]
    paths: Vec<RemotePath>,
    /// Parents need no flag; this is for those who type it from habit
    #[arg(short = 'p', hide = true)]
    _parents: bool,
    #[command(flatten)]
    namespace: NamespaceArg,
}

impl Mkdir {
    pub(super) async fn run(self, out: Output) -> Result<()> {
        let remote = self.namespace.open().await?;
        let places = self.paths.iter().map(|it| remote.route(&it.path));
        let places =
            places.filter(|(namespace, path)| *namespace == remote.namespace || !path.is_empty());
        let mkdir = |path: Path| Op::Mkdir(wire::Mkdir { parent_id: None, path: path.to_string() });
        commit(
            &remote,
            places.map(|(namespace, path)| (namespace, mkdir(path))).collect(),
            "Made",
            out,
        )
        .await
    }
}

#[derive(clap::Args)]
pub(super) struct Mv {
    /// Files or folders
    #[arg(required = true)]
    from: Vec<RemotePath>,
    /// A folder to go into, or a new name that is free
    to: RemotePath,
    #[command(flatten)]
    namespace: NamespaceArg,
}

#[derive(Serialize)]
struct Moved {
    #[serde(flatten)]
    committed: Option<Committed>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    jobs: Vec<Job>,
}

impl Mv {
    pub(super) async fn run(self, out: Output) -> Result<()> {
        let remote = self.namespace.open().await?;
        let to = remote.destination(&self.to, self.from.len()).await?;
        let (mut ops, mut jobs) = (Vec::new(), Vec::new());
        for from in &self.from {
            let entry = below_root(&remote, from).await?;
            // `mv docs Docs` finds its own source at the destination, and is a rename.
            let is_respelling = to.entry.as_ref().is_some_and(|it| it.file_id == entry.file_id)
                && to.path != from.path;
            let to = to.place(entry.name.filter(|_| !is_respelling))?;
            // A mount that is respelled stays in the drive.
            let (namespace, to) = match remote.route(&to) {
                (_, inner) if inner.is_empty() => (remote.namespace, to.to_string()),
                (namespace, inner) => (namespace, inner.to_string()),
            };
            if namespace == entry.file_id.namespace {
                ops.push((
                    namespace,
                    Op::Move(wire::Move { file_id: Some(entry.file_id), to, ..Default::default() }),
                ));
            } else {
                jobs.push(NewJob {
                    to_namespace_id: Some(namespace),
                    to: Some(to),
                    ..NewJob::of(JobKind::Move, entry.file_id)
                });
            }
        }
        let mut moved = Moved { committed: remote.commit(ops).await?, jobs: Vec::new() };
        for job in jobs {
            moved.jobs.push(job::run(&remote.client, job).await?);
        }
        let within = moved.committed.iter().flat_map(|it| &it.results).map(|it| it.path.clone());
        let across = moved.jobs.iter().map(|job| remote.shown(job.to_namespace_id, &job.to));
        out.result(&moved, within.chain(across).map(|path| format!("Moved to {path}")))
    }
}

#[derive(clap::Args)]
pub(super) struct Rm {
    #[arg(required = true, value_name = "REMOTE")]
    paths: Vec<RemotePath>,
    /// Delete folders that are not empty
    #[arg(short, short_alias = 'R', long)]
    recursive: bool,
    #[command(flatten)]
    namespace: NamespaceArg,
}

impl Rm {
    pub(super) async fn run(self, out: Output) -> Result<()> {
        let remote = self.namespace.open().await?;
        let mut entries = Vec::new();
        for typed in &self.paths {
            let entry = below_root(&remote, typed).await?;
            if entry.kind == Kind::Folder && !self.recursive {
                let is_empty =
                    remote.client.list_by_id(entry.file_id, None).await?.children.is_empty();
                ensure!(
                    is_empty,
                    "{} is not empty; pass -r to delete all that it holds",
                    typed.path
                );
            }
            entries.push(entry);
        }
        // Children go before their parents, which would hide them, and none goes twice.
        entries.sort_by(|a, b| b.path.cmp(&a.path));
        entries.dedup_by_key(|entry| entry.file_id);
        let delete = |entry: &Entry| wire::Delete {
            file_id: Some(entry.file_id),
            base_seq: (!self.recursive).then_some(entry.change_seq),
            ..Default::default()
        };
        let ops = entries.iter().map(|entry| (entry.file_id.namespace, Op::Delete(delete(entry))));
        commit(&remote, ops.collect(), "Deleted", out).await?;
        if !out.is_json() && entries.iter().any(|entry| entry.kind == Kind::Mount) {
            note("A shared folder only leaves your drive; `tidemark share accept` brings it back.");
        }
        Ok(())
    }
}

async fn below_root(remote: &Remote, typed: &RemotePath) -> Result<Entry> {
    ensure!(!typed.path.is_empty(), "the top folder stays where it is; name what is in it");
    remote.entry(&typed.path).await
}

async fn commit(
    remote: &Remote,
    ops: Vec<(NamespaceId, Op)>,
    verb: &str,
    out: Output,
) -> Result<()> {
    let committed = remote.commit(ops).await?;
    out.result(
        &committed,
        committed.iter().flat_map(|it| &it.results).map(|it| format!("{verb} {}", it.path)),
    )
}
