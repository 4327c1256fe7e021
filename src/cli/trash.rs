//! `tidemark trash` and `restore`.

use anyhow::{Result, bail, ensure};
use tidemark_protocol::wire::{self, Op, Trashed};
use tidemark_protocol::{EntryId, VersionId};

use super::output::{Output, local_time, note, size, table};
use super::remote::{NamespaceArg, RemotePath};

#[derive(clap::Args)]
pub(super) struct Trash {
    /// Only what was deleted at or below this path
    remote: Option<RemotePath>,
    /// List what this deleted folder holds
    #[arg(long, value_name = "FILE_ID", conflicts_with = "remote")]
    id: Option<EntryId>,
    #[command(flatten)]
    namespace: NamespaceArg,
}

impl Trash {
    pub(super) async fn run(self, out: Output) -> Result<()> {
        let remote = self.namespace.open().await?;
        let path = self.remote.unwrap_or_default().path;
        let mut entries = Vec::new();
        // What was deleted before its folder was shared is in the drive's trash.
        let inner = self.id.map_or(remote.route(&path).0, |id| id.namespace);
        let outer = Some(remote.namespace).filter(|it| *it != inner && self.id.is_none());
        for namespace in [inner].into_iter().chain(outer) {
            for mut trashed in remote.client.trash(namespace, self.id).await? {
                trashed.entry.path = remote.shown(namespace, &trashed.entry.path);
                entries.push(trashed);
            }
        }
        if !path.is_empty() {
            let folded = |path: &str| format!("{}/", remote.case.fold(path));
            let prefix = folded(path.as_str());
            entries.retain(|trashed| folded(&trashed.entry.path).starts_with(&prefix));
        }
        let row = |Trashed { entry, deleted_at, deleted_by, .. }: &Trashed| {
            let path = format!("{}{}", entry.path, if entry.is_folder() { "/" } else { "" });
            let id = entry.file_id.to_string();
            [id, local_time(*deleted_at), deleted_by.clone(), size(entry.size), path]
        };
        let lines = match entries.is_empty() {
            true => vec!["Nothing is in the trash.".to_owned()],
            false => table(["ID", "DELETED", "BY", "SIZE", "PATH"], entries.iter().map(row)),
        };
        out.result(&wire::Trash { entries, next_page: None }, lines)
    }
}

#[derive(clap::Args)]
pub(super) struct Restore {
    /// Where it is, or where it was when it was deleted
    #[arg(required_unless_present = "id")]
    remote: Option<RemotePath>,
    /// In place of a path, as `tidemark trash` shows it
    #[arg(long, value_name = "FILE_ID", conflicts_with = "remote")]
    id: Option<EntryId>,
    /// Make this earlier version the current one; `tidemark history` lists them
    #[arg(long, value_name = "VERSION_ID")]
    version: Option<VersionId>,
    /// Bring it back under this path, and not its old one
    #[arg(long, value_name = "REMOTE")]
    to: Option<RemotePath>,
    #[command(flatten)]
    namespace: NamespaceArg,
}

impl Restore {
    pub(super) async fn run(self, out: Output) -> Result<()> {
        let remote = self.namespace.open().await?;
        let path = self.remote.map(|typed| typed.path);
        let is_root = path.as_ref().is_some_and(|path| path.is_empty());
        ensure!(!is_root, "name what to restore; `tidemark rewind` takes everything back in time");
        let present = match &path {
            Some(path) => remote.find(path).await?,
            None => None,
        };
        let place = path.map(|path| remote.route(&path));
        let namespace = self
            .id
            .map(|id| id.namespace)
            .or(place.as_ref().map(|it| it.0))
            .unwrap_or(remote.namespace);
        let to = self.to.map(|to| remote.route(&to.path));
        ensure!(
            to.as_ref().is_none_or(|to| to.0 == namespace),
            "it cannot come back across the edge of a shared folder; restore it, and then move it"
        );
        let restore = wire::Restore {
            file_id: self.id,
            path: place.map(|(_, path)| path.to_string()),
            version_id: self.version,
            to: to.map(|(_, path)| path.to_string()),
            ..Default::default()
        };
        let committed =
            remote.commit(vec![(namespace, Op::Restore(restore))]).await?.expect("there is an op");
        let restored = &committed.results[0];
        if self.version.is_none() && present.is_some_and(|it| it.file_id == restored.file_id) {
            bail!(
                "{} is there, and nothing is in the trash under that name; pass --version for an \
                earlier version of it",
                restored.path
            );
        }
        if restored.conflict && !out.is_json() {
            note("Its old name has been taken since, so it comes back beside that.");
        }
        out.result(&committed, [format!("Restored {}", restored.path)])
    }
}
