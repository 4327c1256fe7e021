//! `tidemark put`. A symlink that is named is followed; one inside a folder goes up as a link.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path as LocalPath, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use tidemark_client::sync::STATE_FOLDER;
use tidemark_client::{Error, Source, Upload};
use tidemark_protocol::wire::{Kind, Outcome};
use tidemark_protocol::{Code, Name, Path};
use walkdir::{DirEntry, WalkDir};

use super::claims::Claims;
use super::output::Output;
use super::remote::{Destination, NamespaceArg, Remote, RemotePath};
use super::report::Report;
use crate::grouping::by_namespace;

#[derive(clap::Args)]
#[command(override_usage = "tidemark put [OPTIONS] <LOCAL>... [REMOTE]")]
pub(super) struct Args {
    /// Files or folders (DIR/. for what DIR holds, - for stdin), and then where they go: a folder,
    /// or a new name. A lone LOCAL goes to the top of the namespace
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Folders need no flag; this is for those who type it from habit
    #[arg(short = 'r', short_alias = 'R', hide = true)]
    _recursive: bool,
    #[command(flatten)]
    namespace: NamespaceArg,
}

impl Args {
    pub(super) async fn run(mut self, out: Output) -> Result<ExitCode> {
        let to = match self.paths.len() {
            1 => RemotePath::default(),
            _ => utf8(self.paths.pop().unwrap_or_default().as_os_str())?.parse()?,
        };
        let remote = self.namespace.open().await?;
        let to = remote.destination(&to, self.paths.len()).await?;
        let Plan { uploads, bytes, mut report, .. } = Plan::of(&remote, &self.paths, &to).await?;
        let mut results = send(&remote, uploads, bytes, &mut report).await?;
        let is_stranded = |it: &Result<_, Error>| {
            it.as_ref().is_err_and(|error| error.code() == Some(Code::InMount))
        };
        // A stream cannot be read again.
        if bytes.is_some() && results.iter().any(|(_, result)| is_stranded(result)) {
            self.follow_share(to, &mut results, &mut report).await?;
        }
        for (path, result) in results {
            report.record(&path, result);
        }
        let summary = report.summary("Uploaded");
        report.finish(out, summary)
    }

    /// A folder was shared on the way, so what has failed is planned anew and sent once more.
    async fn follow_share(
        &self,
        to: Destination,
        results: &mut Results,
        report: &mut Report,
    ) -> Result<()> {
        let remote = self.namespace.open().await?;
        let to = Destination { entry: remote.find(&to.path).await?, ..to };
        let mut uploads = Plan::of(&remote, &self.paths, &to).await?.uploads;
        let failed = results.iter().filter(|(_, result)| result.is_err()).map(|(path, _)| path);
        let failed: HashSet<_> = failed.collect();
        uploads.retain(|upload| failed.contains(&upload.path));
        let again: HashSet<_> = uploads.iter().map(|upload| upload.path.clone()).collect();
        results.retain(|(path, result)| result.is_ok() || !again.contains(path));
        let counted = report.bytes;
        results.extend(send(&remote, uploads, None, report).await?);
        report.bytes = counted;
        Ok(())
    }
}

/// By the paths as the user would type them.
type Results = Vec<(Path, Result<Outcome, Error>)>;

/// Each goes to the namespace that its path leads to.
async fn send(
    remote: &Remote,
    uploads: Vec<Upload>,
    bytes: Option<u64>,
    report: &mut Report,
) -> Result<Results> {
    let routed = uploads.into_iter().filter_map(|upload| {
        let (namespace, path) = remote.route(&upload.path);
        (!path.is_empty()).then(|| (namespace, (upload.path.clone(), Upload { path, ..upload })))
    });
    let shown = |it: Outcome| Outcome { path: remote.shown(it.file_id.namespace, &it.path), ..it };
    let upload = async |progress: &_| {
        let mut results = Vec::new();
        for (namespace, uploads) in by_namespace(routed) {
            let (paths, uploads): (Vec<_>, Vec<_>) = uploads.into_iter().unzip();
            let outcomes = remote.client.upload_all(namespace, uploads, progress).await?;
            results.extend(paths.into_iter().zip(outcomes.into_iter().map(|it| it.map(shown))));
        }
        anyhow::Ok(results)
    };
    report.watch(bytes, upload).await
}

struct Plan<'a> {
    claims: Claims<'a>,
    uploads: Vec<Upload>,
    /// Unknown if a source is a stream.
    bytes: Option<u64>,
    report: Report,
}

impl<'a> Plan<'a> {
    async fn of(remote: &'a Remote, sources: &[PathBuf], to: &Destination) -> Result<Self> {
        let mut plan = Self {
            claims: Claims::new(remote, to, sources.len()).await?,
            uploads: Vec::new(),
            bytes: Some(0),
            report: Report::default(),
        };
        for local in sources {
            plan.add(local, to).await?;
        }
        Ok(plan)
    }

    async fn add(&mut self, local: &LocalPath, to: &Destination) -> Result<()> {
        let Some((source, path)) = self.report.check(local.display(), argument(local, to)) else {
            return Ok(());
        };
        let kind = kind(&source);
        self.claims.look(&path, kind).await?;
        let pushed = self.push(source, path.clone());
        if self.report.check(local.display(), pushed).is_some() && kind == Kind::Folder {
            self.walk(local, path);
        }
        Ok(())
    }

    fn walk(&mut self, local: &LocalPath, path: Path) {
        // The remote paths of the folders above the current entry.
        let mut parents = vec![path];
        let mut walk = WalkDir::new(local)
            .min_depth(1)
            .sort_by_file_name()
            .into_iter()
            .filter_entry(|entry| entry.file_name() != STATE_FOLDER);
        while let Some(entry) = walk.next() {
            let entry = match entry {
                Ok(entry) => entry,
                Err(error) => {
                    self.report.fail(anyhow::anyhow!("{error}"));
                    continue;
                }
            };
            parents.truncate(entry.depth());
            let pushed = self.push_child(&entry, &parents[entry.depth() - 1]);
            match self.report.check(entry.path().display(), pushed) {
                Some(path) => parents.push(path),
                None if entry.file_type().is_dir() => walk.skip_current_dir(),
                None => {}
            }
        }
    }

    fn push_child(&mut self, entry: &DirEntry, parent: &Path) -> Result<Path> {
        let source = match entry.file_type() {
            kind if kind.is_dir() => Source::Folder,
            kind if kind.is_file() => Source::File(entry.path().to_owned()),
            kind if kind.is_symlink() => {
                Source::Symlink(utf8(fs::read_link(entry.path())?.as_os_str())?.to_owned())
            }
            _ => bail!("skipped, since it is not a file, folder or symlink"),
        };
        let path = parent.join(&name(entry.file_name())?)?;
        self.push(source, path.clone())?;
        Ok(path)
    }

    fn push(&mut self, source: Source, path: Path) -> Result<()> {
        let size = match &source {
            Source::File(file) => Some(fs::metadata(file)?.len()),
            Source::Reader(_) => None,
            Source::Symlink(_) | Source::Folder => Some(0),
        };
        let base_version_id = self.claims.claim(&path, kind(&source), size.unwrap_or(0))?;
        self.bytes = self.bytes.zip(size).map(|(total, size)| total + size);
        if !path.is_empty() {
            self.uploads.push(Upload { base_version_id, ..Upload::new(source, path) });
        }
        Ok(())
    }
}

/// What a LOCAL argument is, and where it goes.
fn argument(local: &LocalPath, to: &Destination) -> Result<(Source, Path)> {
    if local == "-" {
        ensure!(!to.is_folder, "stdin has no name; give one, as in `tidemark put - notes.txt`");
        return Ok((Source::Reader(Box::new(std::io::stdin())), to.path.clone()));
    }
    let source = match fs::metadata(local)? {
        folder if folder.is_dir() => Source::Folder,
        file if file.is_file() => Source::File(local.to_owned()),
        _ => Source::Reader(Box::new(fs::File::open(local)?)),
    };
    // `file_name` sees through a final `.`, which here means the folder's contents.
    let text = local.to_string_lossy();
    let last = text.rsplit(std::path::is_separator).find(|part| !part.is_empty());
    let own_name = local.file_name().filter(|_| to.is_folder && last != Some("."));
    Ok((source, to.place(own_name.map(name).transpose()?)?))
}

fn kind(source: &Source) -> Kind {
    match source {
        Source::File(_) | Source::Reader(_) => Kind::File,
        Source::Symlink(_) => Kind::Symlink,
        Source::Folder => Kind::Folder,
    }
}

fn name(local: &OsStr) -> Result<Name> {
    Ok(utf8(local)?.to_owned().try_into()?)
}

fn utf8(text: &OsStr) -> Result<&str> {
    text.to_str().with_context(|| format!("{text:?} is not UTF-8, as names on the server must be"))
}
