//! `tidemark mkdir`, `mv` and `rm`. Each is one commit, so it does all or nothing.

use anyhow::{Result, ensure};
use tidemark_protocol::wire::{self, Entry, Kind, Op};

use super::output::Output;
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
        let mkdir = |it: &RemotePath| wire::Mkdir { parent_id: None, path: it.path.to_string() };
        commit(&remote, self.paths.iter().map(mkdir).map(Op::Mkdir).collect(), "Made", out).await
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

impl Mv {
    pub(super) async fn run(self, out: Output) -> Result<()> {
        let remote = self.namespace.open().await?;
        let to = remote.destination(&self.to, self.from.len()).await?;
        let mut ops = Vec::new();
        for from in &self.from {
            let entry = below_root(&remote, from).await?;
            // `mv docs Docs` finds its own source at the destination, and is a rename.
            let is_respelling = to.entry.as_ref().is_some_and(|it| it.file_id == entry.file_id)
                && to.path != from.path;
            let to = to.place(entry.name.filter(|_| !is_respelling))?.to_string();
            ops.push(Op::Move(wire::Move {
                file_id: Some(entry.file_id),
                to,
                ..Default::default()
            }));
        }
        commit(&remote, ops, "Moved to", out).await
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
        commit(&remote, entries.iter().map(delete).map(Op::Delete).collect(), "Deleted", out).await
    }
}

async fn below_root(remote: &Remote, typed: &RemotePath) -> Result<Entry> {
    ensure!(!typed.path.is_empty(), "the top folder stays where it is; name what is in it");
    remote.entry(&typed.path).await
}

async fn commit(remote: &Remote, ops: Vec<Op>, verb: &str, out: Output) -> Result<()> {
    let committed = remote.commit(ops).await?;
    out.result(&committed, committed.results.iter().map(|it| format!("{verb} {}", it.path)))
}
