//! `tidemark cp`. A copy names the chunks of its original, so no content moves.

use std::process::ExitCode;

use anyhow::{Result, ensure};
use tidemark_protocol::Path;
use tidemark_protocol::wire::{Entry, Kind, Mkdir, Op, Put};

use super::claims::{Claims, join};
use super::output::Output;
use super::remote::{NamespaceArg, Remote, RemotePath};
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
        let mut claims = Claims::new(&remote, &to, self.from.len()).await?;
        let mut report = Report::default();
        let (mut paths, mut ops) = (Vec::new(), Vec::new());
        for from in &self.from {
            let top = remote.entry(&from.path).await?;
            let path = to.place(from.name())?;
            let is_same = remote.case.fold(path.as_str()) == remote.case.fold(from.path.as_str());
            ensure!(!is_same, "that would copy {} onto itself; give another name", from.path);
            claims.look(&path, top.kind).await?;
            let below = match top.kind {
                Kind::Folder => remote.client.descendants(top.file_id).await?,
                _ => Vec::new(),
            };
            for (below, entry) in std::iter::once((Path::default(), top)).chain(below) {
                let path = join(&path, &below)?;
                let claim = report.check(&entry.path, claims.claim(&path, entry.kind));
                if let Some(base_version_id) = claim.filter(|_| !path.is_empty()) {
                    let put = Put { base_version_id, ..Put::default() };
                    report.bytes += if entry.kind == Kind::File { entry.size } else { 0 };
                    ops.push(copy(&remote, entry, &path, put).await?);
                    paths.push(path);
                }
            }
        }
        let results = remote.client.commit_each(remote.namespace, &ops).await?;
        for (path, result) in paths.iter().zip(results) {
            report.record(path, result);
        }
        let summary = report.summary("Copied");
        report.finish(out, summary)
    }
}

async fn copy(remote: &Remote, entry: Entry, to: &Path, put: Put) -> Result<Op> {
    let Some(version) = entry.version else {
        return Ok(Op::Mkdir(Mkdir { parent_id: None, path: to.to_string() }));
    };
    let chunks = match version.symlink_target {
        Some(_) => None,
        None => Some(remote.client.manifest(entry.file_id, &version).await?),
    };
    Ok(Op::Put(Put {
        path: Some(to.to_string()),
        chunks,
        symlink_target: version.symlink_target,
        executable: Some(version.executable),
        mtime: Some(version.mtime),
        ..put
    }))
}
