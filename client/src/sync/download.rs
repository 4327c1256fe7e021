//! Builds files in the staging folder, and makes a batch of them durable together.
//!
//! A chunk comes from the first place that has it: what an earlier attempt left, a local file, or
//! the server. Wherever it comes from, it is checked against its hash.

use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};

use bytes::Bytes;
use foldhash::HashMap;
use tidemark_protocol::{Chunk, Hash, Time, total_size};

use super::content::Content;
use super::disk::{Disk, Stamp, create_folders};
use super::job::{Done, Fault, Ticket};
use super::names::split;
use super::server::Endpoint;
use super::trash::staging_path;
use super::trees::{NodeId, Side, Staged, Trees};
use crate::verified_prefix;

/// A large file's bytes start for the disk in runs of this many, while the rest arrives.
const WRITE_BACK_BYTES: u64 = 8 << 20;

#[derive(Debug)]
pub(super) struct Wanted {
    id: NodeId,
    path: String,
    content: Content,
    executable: bool,
    mtime: Time,
    /// Local files that have some of its chunks.
    donors: Vec<(String, Content)>,
}

impl Wanted {
    pub(super) fn of(trees: &Trees, id: NodeId) -> Self {
        let remote = trees.item(Side::Remote, id);
        let chunks = remote.content.chunks().iter();
        let mut donors: Vec<_> = chunks.filter_map(|chunk| trees.by_chunk(&chunk.hash)).collect();
        donors.sort_unstable();
        donors.dedup();
        let donor = |id| (trees.path(id), trees.item(Side::Local, id).content.clone());
        Self {
            id,
            path: staging_path(trees, id),
            content: remote.content.clone(),
            executable: remote.executable,
            mtime: trees[id].link.unwrap_or_default().mtime,
            donors: donors.into_iter().map(donor).collect(),
        }
    }
}

#[derive(Clone, Copy)]
enum Source<'a> {
    /// Already in the staged file.
    Kept,
    File(&'a str, u64),
    Server,
}

struct Downloader<'a> {
    disk: &'a dyn Disk,
    server: Endpoint<'a>,
    ticket: &'a Ticket,
    incoming: Box<dyn Iterator<Item = crate::Result<Bytes>> + 'a>,
}

/// Stops at the first file that fails.
pub(super) fn run(
    disk: &dyn Disk,
    server: Endpoint,
    ticket: &Ticket,
    files: &[Wanted],
) -> Vec<(NodeId, Result<Done, Fault>)> {
    let (sources, needed) = locate(disk, files);
    let mut downloader =
        Downloader { disk, server, ticket, incoming: server.0.download(server.1, needed) };
    let (mut staged, mut failure) = (Vec::new(), None);
    for (file, sources) in files.iter().zip(&sources) {
        match downloader.stage(file, sources) {
            Ok(done) => staged.push((file.id, done)),
            Err(fault) => {
                if matches!(fault, Fault::Disk(_)) {
                    // If the disk is full, the rest of the sync needs the room.
                    _ = disk.remove_file(&file.path);
                }
                failure = Some((file.id, Err(fault)));
                break;
            }
        }
    }
    // A link cannot be opened, and is durable once its folder is.
    let paths = staged.iter().map(|(_, staged)| match staged.content {
        Content::Symlink(_) => split(&staged.path).0,
        _ => &staged.path,
    });
    let flushed = disk.flush(&paths.collect::<Vec<_>>()).map_err(Fault::from);
    let staged = staged.into_iter().map(|(id, staged)| {
        if flushed.is_err() {
            // After a failed flush, what reads back from the cache may never reach the disk.
            _ = disk.remove_file(&staged.path);
        }
        (id, flushed.clone().map(|()| Done::Staged(staged)))
    });
    staged.chain(failure).collect()
}

fn with_offsets(chunks: &[Chunk]) -> impl Iterator<Item = (&Chunk, u64)> {
    chunks.iter().scan(0, |end, chunk| {
        *end += u64::from(chunk.size);
        Some((chunk, *end - u64::from(chunk.size)))
    })
}

/// Where each chunk of each file comes from, and the chunks to ask the server for, each once.
fn locate<'a>(disk: &dyn Disk, files: &'a [Wanted]) -> (Vec<Vec<Source<'a>>>, Vec<Chunk>) {
    let mut known: HashMap<Hash, Source> = HashMap::default();
    let mut needed = Vec::new();
    let sources = files.iter().map(|file| {
        for (path, content) in &file.donors {
            let chunks = with_offsets(content.chunks());
            known.extend(chunks.map(|(chunk, offset)| (chunk.hash, Source::File(path, offset))));
        }
        let kept = resumable(disk, file);
        let chunks = with_offsets(file.content.chunks()).enumerate();
        let sources = chunks.map(|(index, (chunk, offset))| {
            match known.insert(chunk.hash, Source::File(&file.path, offset)) {
                _ if index < kept => Source::Kept,
                Some(source) => source,
                None => {
                    needed.push(*chunk);
                    Source::Server
                }
            }
        });
        sources.collect()
    });
    (sources.collect(), needed)
}

/// How many chunks an earlier attempt left.
fn resumable(disk: &dyn Disk, file: &Wanted) -> usize {
    let chunks = file.content.chunks();
    let partial = (chunks.len() > 1).then(|| disk.open(&file.path).ok()).flatten();
    partial.and_then(|partial| verified_prefix(BufReader::new(partial), chunks).ok()).unwrap_or(0)
}

impl Downloader<'_> {
    fn stage(&mut self, wanted: &Wanted, sources: &[Source]) -> Result<Staged, Fault> {
        let stamp = match &wanted.content {
            Content::Symlink(target) => {
                _ = self.disk.remove_file(&wanted.path);
                self.in_staging(wanted, || self.disk.create_symlink(&wanted.path, target))?;
                self.disk.stat(&wanted.path)?.stamp
            }
            _ => self.write(wanted, sources)?,
        };
        let (path, content) = (wanted.path.clone(), wanted.content.clone());
        Ok(Staged { path, content, executable: wanted.executable, stamp })
    }

    /// Each volume gets its staging folder when it first needs one.
    fn in_staging<T>(&self, wanted: &Wanted, create: impl Fn() -> io::Result<T>) -> io::Result<T> {
        create().or_else(|error| {
            if error.kind() != io::ErrorKind::NotFound {
                return Err(error);
            }
            self.disk.check_root()?;
            create_folders(self.disk, split(&wanted.path).0)?;
            create()
        })
    }

    fn write(&mut self, wanted: &Wanted, sources: &[Source]) -> Result<Stamp, Fault> {
        let chunks = wanted.content.chunks();
        let kept = sources.iter().take_while(|source| matches!(source, Source::Kept)).count();
        let mut written = total_size(&chunks[..kept]);
        let mut file = self.in_staging(wanted, || self.disk.append(&wanted.path, written))?;
        let mut started = written;
        for (&chunk, &source) in chunks.iter().zip(sources) {
            if let Some(content) = self.fetch(chunk, source)? {
                file.write_all(&content)?;
                written += u64::from(chunk.size);
            }
            self.ticket.advance(chunk.size);
            if written - started >= WRITE_BACK_BYTES {
                file.start_write_back();
                started = written;
            }
        }
        file.finish(wanted.mtime, wanted.executable)?;
        Ok(file.stat()?.stamp)
    }

    fn fetch(&mut self, chunk: Chunk, source: Source) -> Result<Option<Bytes>, Fault> {
        let next = match source {
            Source::Kept => return Ok(None),
            Source::Server => self.incoming.next(),
            Source::File(path, offset) => match self.copy(chunk, path, offset) {
                Ok(content) if Chunk::of(&content) == chunk => return Ok(Some(content.into())),
                _ => self.server.0.download(self.server.1, vec![chunk]).next(),
            },
        };
        Ok(Some(next.expect("a download gives each chunk or an error")?))
    }

    fn copy(&self, chunk: Chunk, path: &str, offset: u64) -> io::Result<Vec<u8>> {
        let mut file = self.disk.open(path)?;
        file.seek(SeekFrom::Start(offset))?;
        let mut content = Vec::with_capacity(chunk.size as usize);
        file.take(chunk.size.into()).read_to_end(&mut content)?;
        Ok(content)
    }
}
