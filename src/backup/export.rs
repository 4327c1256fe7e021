//! Plain files from a backup, as `FOLDER/ACCOUNT/NAMESPACE/PATH`.
//!
//! Nothing can lead outside the folder. It starts empty, a name is one plain step, an entry is
//! written only into a folder that this export made, and nothing that exists is opened or replaced.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use bytes::Bytes;
use serde::Serialize;
use tempfile::NamedTempFile;
use tidemark_protocol::wire::{Entry, Kind, Version};
use tidemark_protocol::{Name, NamespaceId};
use tidemark_storage::backup::{Backup, Repository};
use tidemark_storage::content::Key;
use tidemark_storage::control;
use tidemark_storage::namespace::{Departed, Placement, Reader, Target, Walk};

use super::metadata::Metadata;

/// The content of many small files is fetched together, up to either limit.
const BATCH_BYTES: u64 = 16 << 20;
const BATCH_STEPS: usize = 2048;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Tally {
    /// With the symlinks.
    pub(crate) files: u64,
    pub(crate) bytes: u64,
    pub(crate) failed: u64,
}

pub(crate) struct Export<'a> {
    pub(crate) repository: &'a Repository,
    pub(crate) tally: Tally,
    /// Hears of each thing that cannot be written.
    pub(crate) complain: &'a dyn Fn(anyhow::Error),
    pub(crate) advance: &'a dyn Fn(&Tally),
}

/// A file is a `Begin` and then its chunks, which may lie in several batches.
enum Step {
    Begin { path: PathBuf, version: Box<Version> },
    Chunk(Placement),
    End,
}

/// One namespace's files, on their way to the disk.
struct Files {
    namespace: NamespaceId,
    key: Key,
    steps: Vec<Step>,
    batch_bytes: u64,
    /// None between files, and for the rest of one that has failed.
    draft: Option<Draft>,
}

struct Draft {
    file: NamedTempFile,
    path: PathBuf,
    version: Box<Version>,
}

impl Export<'_> {
    /// Of one account, or of all. It blocks.
    pub(crate) async fn run(
        &mut self,
        backup: &Backup,
        folder: &Path,
        account: Option<&str>,
    ) -> Result<()> {
        let made = DirBuilder::new().recursive(true).mode(0o700).create(folder);
        made.with_context(|| format!("cannot make the folder {}", folder.display()))?;
        let is_empty =
            fs::read_dir(folder)?.all(|it| it.is_ok_and(|it| it.file_name() == "lost+found"));
        ensure!(is_empty, "{} is not empty; export to a new or empty folder", folder.display());

        let repository = self.repository;
        let export =
            async |metadata: &mut Metadata<'_>| self.accounts(metadata, folder, account).await;
        Metadata::with(repository, backup, folder, export).await?;
        Ok(make_durable(&File::open(folder)?)?)
    }

    async fn accounts(
        &mut self,
        metadata: &mut Metadata<'_>,
        folder: &Path,
        only: Option<&str>,
    ) -> Result<()> {
        let state = metadata.control.clone();
        let control = control::Reader(&*state);
        let find = |name: &str| {
            let account = control.account_named(name.trim())?;
            account.with_context(|| format!("the backup has no account named {name:?}"))
        };
        let only = only.map(find).transpose()?;
        for (shard, mut namespaces) in metadata.namespaces() {
            while let Some((record, key)) = namespaces.next().await? {
                if only.as_ref().is_some_and(|account| account.id != record.owner) {
                    continue;
                }
                let state = metadata.shard(shard).await?;
                let owner = folder.join(step(&control.account(record.owner)?.name, record.owner));
                let root = owner.join(step(&record.name, record.id));
                let made = fs::create_dir_all(&owner).and_then(|()| fs::create_dir(&root));
                let opened = made.map_err(anyhow::Error::from);
                let opened = opened.and_then(|()| Ok(Reader::open(&*state, record.id)?));
                if let Some(reader) = self.check(&root, opened) {
                    self.namespace(&reader, record.id, key, &root).await?;
                    self.name_lost_copies(metadata, &reader, &root).await?;
                }
            }
        }
        Ok(())
    }

    /// The source of a share or a move may have been saved after it left, and the destination before
    /// it arrived.
    async fn name_lost_copies(
        &mut self,
        metadata: &mut Metadata<'_>,
        source: &Reader<'_>,
        root: &Path,
    ) -> Result<()> {
        for Departed { job, path, destination } in source.departures()? {
            let Some(id) = destination else { continue };
            let listed = control::Reader(&*metadata.control).namespace(id)?;
            if let Some(record) = listed {
                let state = metadata.shard(record.shard).await?;
                let arrival = Reader::open(&*state, id).and_then(|it| it.arrival(job));
                if arrival.is_ok_and(|it| it.stage.is_whole()) {
                    continue;
                }
            }
            let why =
                "it was shared or moved while the backup ran; a restore or a later backup has it";
            self.check(&root.join(path), Err::<(), _>(anyhow!(why)));
        }
        Ok(())
    }

    async fn namespace(
        &mut self,
        reader: &Reader<'_>,
        id: NamespaceId,
        key: Key,
        root: &Path,
    ) -> Result<()> {
        let mut walk = Walk::new(id);
        let mut files =
            Files { namespace: id, key, steps: Vec::new(), batch_bytes: 0, draft: None };
        // The walk is depth first, so all that is below a folder follows it.
        let mut unmade: Option<PathBuf> = None;
        while let Some(Entry { file_id, path, kind, version, .. }) = walk.next(reader)? {
            let path = root.join(path);
            if unmade.as_ref().is_some_and(|folder| path.starts_with(folder)) {
                self.check(&path, Err::<(), _>(anyhow!("a folder above it could not be made")));
                continue;
            }
            match version {
                // What it shows is written under its owner.
                None if kind == Kind::Mount => {}
                None if self.check(&path, fs::create_dir(&path)).is_none() => unmade = Some(path),
                None => {}
                Some(Version { symlink_target: Some(target), .. }) => {
                    let made = self.check(&path, symlink(target, &path));
                    self.tally.files += u64::from(made.is_some());
                }
                Some(version) => {
                    self.push(&mut files, Step::Begin { path, version: version.into() }).await?;
                    let (_, stored) = reader.version(&Target::Id(file_id), None)?;
                    for segment in stored.content.manifest().segments() {
                        for chunk in reader.chunks(segment)? {
                            self.push(&mut files, Step::Chunk(reader.locate(chunk.hash)?)).await?;
                        }
                    }
                    self.push(&mut files, Step::End).await?;
                }
            }
        }
        self.flush(&mut files).await
    }

    async fn push(&mut self, files: &mut Files, step: Step) -> Result<()> {
        files.batch_bytes += step.placement().map_or(0, |it| u64::from(it.chunk.size));
        files.steps.push(step);
        if files.batch_bytes >= BATCH_BYTES || files.steps.len() >= BATCH_STEPS {
            self.flush(files).await?;
        }
        Ok(())
    }

    async fn flush(&mut self, files: &mut Files) -> Result<()> {
        let Files { namespace, key, steps, batch_bytes, draft } = files;
        let wanted = Vec::from_iter(steps.iter().filter_map(Step::placement));
        let mut chunks = self.repository.fetch(*namespace, key, &wanted).await?.into_iter();
        *batch_bytes = 0;
        for step in steps.drain(..) {
            *draft = match (step, draft.take()) {
                (Step::Begin { path, version }, _) => self.check(&path, Draft::new(&path, version)),
                (Step::Chunk(_), draft) => {
                    let chunk = chunks.next().expect("one was fetched for each");
                    draft.and_then(|draft| {
                        self.append(draft, chunk.context("its content is damaged"))
                    })
                }
                (Step::End, Some(draft)) => {
                    if let Some(size) = self.check(&draft.path.clone(), draft.finish()) {
                        self.tally.files += 1;
                        self.tally.bytes += size;
                    }
                    None
                }
                (Step::End, None) => None,
            };
        }
        (self.advance)(&self.tally);
        Ok(())
    }

    fn append(&mut self, mut draft: Draft, chunk: Result<Bytes>) -> Option<Draft> {
        let written = chunk.and_then(|bytes| Ok(draft.file.as_file_mut().write_all(&bytes)?));
        self.check(&draft.path, written).map(|()| draft)
    }

    fn check<T>(&mut self, path: &Path, result: Result<T, impl Into<anyhow::Error>>) -> Option<T> {
        let fail = |error: anyhow::Error| {
            self.tally.failed += 1;
            (self.complain)(error.context(path.display().to_string()));
        };
        result.map_err(Into::into).map_err(fail).ok()
    }
}

impl Step {
    fn placement(&self) -> Option<Placement> {
        match self {
            Self::Chunk(placement) => Some(*placement),
            Self::Begin { .. } | Self::End => None,
        }
    }
}

/// A file takes its name only once it is whole.
impl Draft {
    fn new(path: &Path, version: Box<Version>) -> Result<Self> {
        let mode = Permissions::from_mode(if version.executable { 0o777 } else { 0o666 });
        let folder = path.parent().expect("it is below the namespace's folder");
        let file = tempfile::Builder::new().permissions(mode).tempfile_in(folder)?;
        Ok(Self { file, path: path.to_owned(), version })
    }

    /// Gives its size.
    fn finish(self) -> Result<u64> {
        let mtime = self.version.mtime.system_time().context("this system cannot hold its time")?;
        self.file.as_file().set_modified(mtime)?;
        let file = self.file.persist_noclobber(&self.path).map_err(|error| error.error)?;
        Ok(file.metadata()?.len())
    }
}

/// The name of an account or a namespace as one step of a path. One that cannot be is marked with its
/// id, which keeps it apart from any other.
fn step(label: &str, id: impl std::fmt::Display) -> String {
    const NAME_BYTES: usize = 255;
    if label.len() <= NAME_BYTES && label.parse::<Name>().is_ok() {
        return label.to_owned();
    }
    format!("{} ({id})", label[..label.floor_char_boundary(200)].replace('/', "_"))
}

/// One call for all the files, in place of an fsync for each.
fn make_durable(folder: &File) -> std::io::Result<()> {
    #[cfg(target_os = "linux")]
    rustix::fs::syncfs(folder)?;
    #[cfg(not(target_os = "linux"))]
    rustix::fs::sync();
    folder.sync_all()
}
