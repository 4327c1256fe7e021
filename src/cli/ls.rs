//! `tidemark ls`.

use anyhow::Result;
use serde::Serialize;
use tidemark_protocol::wire::{Entry, Kind};

use super::output::{Output, local_time, size, table};
use super::remote::{NamespaceArg, RemotePath};

#[derive(clap::Args)]
pub(super) struct Args {
    /// A folder or a file
    #[arg(default_value = "/")]
    remote: RemotePath,
    /// Show sizes, times and the targets of symlinks
    #[arg(short, long)]
    long: bool,
    /// List all that is below the folder
    #[arg(short, short_alias = 'R', long)]
    recursive: bool,
    #[command(flatten)]
    namespace: NamespaceArg,
}

#[derive(Serialize)]
struct Entries {
    entries: Vec<Entry>,
}

impl Args {
    pub(super) async fn run(self, out: Output) -> Result<()> {
        let remote = self.namespace.open().await?;
        let top = remote.entry(&self.remote.path).await?;
        let (names, entries): (Vec<_>, Vec<_>) = if !top.is_folder() {
            (vec![top.path.clone()], vec![top])
        } else if self.recursive {
            let mut all = remote.client.descendants(top.inside()).await?;
            all.sort_by(|(a, _), (b, _)| a.as_str().split('/').cmp(b.as_str().split('/')));
            all.into_iter().map(|(path, entry)| (path.to_string(), entry)).unzip()
        } else {
            let children = remote.client.children(top.inside()).await?.into_iter();
            children.filter_map(|entry| Some((entry.name.as_ref()?.to_string(), entry))).unzip()
        };
        let names = names.into_iter().zip(&entries).map(|(name, entry)| match entry.kind {
            Kind::Folder | Kind::Mount => name + "/",
            _ => name,
        });
        let lines = if self.long {
            table(["SIZE", "MODIFIED", "NAME"], names.zip(&entries).map(row))
        } else {
            names.collect()
        };
        out.result(&Entries { entries }, lines)
    }
}

fn row((name, entry): (String, &Entry)) -> [String; 3] {
    let version = entry.version.as_ref();
    let name = match version.map(|it| (&it.symlink_target, &it.infection)) {
        Some((Some(target), _)) => format!("{name} -> {target}"),
        Some((_, Some(signature))) => format!("{name} (infected: {signature})"),
        _ if entry.kind == Kind::Mount => return ["shared".to_owned(), String::new(), name],
        _ => name,
    };
    [size(entry.size), version.map(|it| local_time(it.mtime)).unwrap_or_default(), name]
}
