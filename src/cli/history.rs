//! `tidemark history`.

use anyhow::{Result, ensure};
use tidemark_protocol::Path;
use tidemark_protocol::wire::{History, PastVersion};

use super::output::{Output, local_time, note, size, table};
use super::remote::{NamespaceArg, Remote, RemotePath};

#[derive(clap::Args)]
pub(super) struct Args {
    /// A file, or where one was deleted
    remote: RemotePath,
    #[command(flatten)]
    namespace: NamespaceArg,
}

impl Args {
    pub(super) async fn run(self, out: Output) -> Result<()> {
        let history = whole(&self.namespace.open().await?, &self.remote.path).await?;
        if history.deleted && !out.is_json() {
            note("This file is deleted; `tidemark restore` brings it back.");
        }
        let row = |PastVersion { size: bytes, version }: &PastVersion| {
            let warning = version.infection.as_ref().map(|name| format!(" (infected: {name})"));
            let id = version.file_version_id.to_string();
            let device = version.device.clone() + &warning.unwrap_or_default();
            [id, local_time(version.committed_at), size(*bytes), device]
        };
        let rows = history.versions.iter().map(row);
        out.result(&history, table(["VERSION", "COMMITTED", "SIZE", "DEVICE"], rows))
    }
}

/// Every version, newest first.
pub(super) async fn whole(remote: &Remote, path: &Path) -> Result<History> {
    ensure!(!path.is_empty(), "only files have versions; name one");
    let mut history = remote.client.history(remote.namespace, path, None).await?;
    while let Some(page) = history.next_page.take() {
        let more = remote.client.history_by_id(history.file_id, Some(&page)).await?;
        history.versions.extend(more.versions);
        history.next_page = more.next_page;
    }
    Ok(history)
}
