//! `tidemark get`. The server's names cannot lead outside the target: each must be one plain step
//! here, each folder on the way must be a real one, and symlinks are made last.

use std::collections::HashMap;
use std::path::{Component, Path as LocalPath, PathBuf};
use std::process::ExitCode;
use std::{fs, io};

use anyhow::{Context, Result, bail, ensure};
use futures::TryStreamExt;
use tidemark_client::{Download, Progress};
use tidemark_protocol::wire::Version;
use tidemark_protocol::{EntryId, Name, Path, VersionId};

use super::output::{Output, to_stdout};
use super::remote::{NamespaceArg, Remote, RemotePath};
use super::report::Report;
use super::{history, zip};
use crate::grouping::by_namespace;

#[derive(clap::Args)]
pub(super) struct Args {
    /// A file or folder (DIR/. for what DIR holds)
    remote: RemotePath,
    /// A folder to go into, a new name, or - for stdout
    #[arg(default_value = ".")]
    local: PathBuf,
    /// An earlier version, as `tidemark history` lists them
    #[arg(long, value_name = "VERSION_ID")]
    version: Option<VersionId>,
    /// Download a folder as one zip file
    #[arg(long, conflicts_with = "version")]
    zip: bool,
    /// Folders need no flag; this is for those who type it from habit
    #[arg(short = 'r', short_alias = 'R', hide = true)]
    _recursive: bool,
    #[command(flatten)]
    namespace: NamespaceArg,
}

/// A file or symlink at one version, or with none a folder.
struct Wanted {
    id: EntryId,
    version: Option<Version>,
    size: u64,
}

impl Args {
    pub(super) async fn run(self, out: Output) -> Result<ExitCode> {
        let remote = self.namespace.open().await?;
        let is_printed = self.local == LocalPath::new("-");
        ensure!(
            !(is_printed && out.is_json()),
            "--json and the file cannot both go to stdout; name a LOCAL"
        );
        if self.zip {
            let folder = remote.entry(&self.remote.path).await?;
            let name = folder.name.as_ref().map_or("tidemark", Name::as_str);
            let named = || self.target(Some(format!("{name}.zip").parse()?));
            let target = (!is_printed).then(named).transpose()?;
            return zip::get(&remote, &folder, target.as_deref(), out).await;
        }
        let wanted = self.wanted(&remote).await?;
        if is_printed {
            return print(&remote, wanted).await.map(|()| ExitCode::SUCCESS);
        }
        let target = self.target(self.remote.name())?;
        let mut plan = Plan::default();
        match wanted.version {
            Some(version) => plan.add_file(wanted.id, version, target),
            None => plan.add_folder(&remote, wanted.id, target).await?,
        }

        let Plan { downloads, links, mut report } = plan;
        let downloads = by_namespace(downloads.into_iter().map(|it| (it.file_id.namespace, it)));
        let download = async |progress: &_| {
            let mut results = Vec::new();
            for (namespace, downloads) in &downloads {
                results.extend(remote.client.download_all(*namespace, downloads, progress).await?);
            }
            anyhow::Ok(results)
        };
        for result in report.watch(Some(wanted.size), download).await? {
            match result {
                Ok(()) => report.files += 1,
                Err(error) => report.fail(error),
            }
        }
        for (link, target) in links {
            let made = report.check(link.display(), make_link(&link, &target));
            report.files += usize::from(made.is_some());
        }
        let summary = report.summary("Downloaded");
        report.finish(out, summary)
    }

    async fn wanted(&self, remote: &Remote) -> Result<Wanted> {
        let path = &self.remote.path;
        let Some(version) = self.version else {
            let entry = remote.entry(path).await?;
            return Ok(Wanted { id: entry.inside(), version: entry.version, size: entry.size });
        };
        let history = history::whole(remote, path).await?;
        let past = history.versions.into_iter().find(|it| it.version.file_version_id == version);
        let past = past.with_context(|| {
            format!("{path} has no version {version}; `tidemark history` lists those it has")
        })?;
        Ok(Wanted { id: history.file_id, version: Some(past.version), size: past.size })
    }

    /// Makes LOCAL first if it was typed as a folder.
    fn target(&self, name: Option<Name>) -> Result<PathBuf> {
        let local = &self.local;
        if local.to_string_lossy().ends_with(std::path::is_separator) {
            fs::create_dir_all(local).with_context(|| local.display().to_string())?;
        }
        if !local.is_dir() {
            let parent = local.parent().filter(|parent| !parent.as_os_str().is_empty());
            if let Some(parent) = parent.filter(|parent| !parent.is_dir()) {
                bail!("there is no folder {}; make it first", parent.display());
            }
            return Ok(local.clone());
        }
        match name {
            Some(name) => child(local, &name),
            // The user named this folder, so it may be reached through a link.
            None => Ok(fs::canonicalize(local)?),
        }
    }
}

async fn print(remote: &Remote, wanted: Wanted) -> Result<()> {
    let version = wanted.version.context("a folder cannot go to stdout; name a LOCAL for it")?;
    if let Some(target) = version.symlink_target {
        bail!("that is a symlink to {target}; get the file that it points at");
    }
    let chunks = remote.client.manifest(wanted.id, &version).await?;
    let mut content = remote.client.read(wanted.id.namespace, chunks, &Progress::default());
    while let Some(piece) = content.try_next().await? {
        to_stdout(|stdout| stdout.write_all(&piece))?;
    }
    Ok(())
}

#[derive(Default)]
struct Plan {
    downloads: Vec<Download>,
    /// Where each goes, and what it points at.
    links: Vec<(PathBuf, String)>,
    report: Report,
}

impl Plan {
    fn add_file(&mut self, file_id: EntryId, version: Version, target: PathBuf) {
        match version.symlink_target {
            Some(to) => self.links.push((target, to)),
            None => self.downloads.push(Download { file_id, version, target }),
        }
    }

    /// Makes the folders now. What is below one that cannot be made is left out.
    async fn add_folder(&mut self, remote: &Remote, id: EntryId, target: PathBuf) -> Result<()> {
        let entries = remote.client.descendants(id).await?;
        make_folder(&target).with_context(|| target.display().to_string())?;
        let mut folders = HashMap::from([(Path::default(), target)]);
        for (path, entry) in entries {
            let Some((parent, name)) = path.split_last() else { continue };
            let Some(parent) = folders.get(&parent) else { continue };
            let Some(target) = self.report.check(&path, child(parent, &name)) else { continue };
            if let Some(version) = entry.version {
                self.add_file(entry.file_id, version, target);
            } else if self.report.check(target.display(), make_folder(&target)).is_some() {
                folders.insert(path, target);
            }
        }
        Ok(())
    }
}

/// On Windows a name such as `..\x` or `C:x` is more than one step.
fn child(folder: &LocalPath, name: &Name) -> Result<PathBuf> {
    let first = LocalPath::new(name.as_str()).components().next();
    ensure!(
        first == Some(Component::Normal(name.as_str().as_ref())),
        "this system cannot hold that name; rename it with `tidemark mv`"
    );
    Ok(folder.join(name.as_str()))
}

fn make_folder(path: &LocalPath) -> Result<()> {
    match fs::create_dir(path) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
            let is_folder = fs::symlink_metadata(path)?.is_dir();
            ensure!(is_folder, "a file or symlink is in the way; remove it or choose another name");
            Ok(())
        }
        made => Ok(made?),
    }
}

/// Replaces a symlink, and nothing else.
fn make_link(link: &LocalPath, target: &str) -> Result<()> {
    #[cfg(unix)]
    use std::os::unix::fs::symlink;
    #[cfg(windows)]
    use std::os::windows::fs::symlink_file as symlink;

    if link.is_symlink() {
        fs::remove_file(link)?;
    }
    ensure!(!link.exists(), "a file or folder is in the way of this symlink; remove it");
    Ok(symlink(target, link)?)
}
