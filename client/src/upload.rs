//! Whole files going up.
//!
//! One thread reads and chunks the sources in order. Batches go up in parallel, less what the
//! server already has. A file is committed once all the batches up to its last are durable. Nothing
//! is kept on this side: after a kill, the server's answer about missing chunks is the resume point.

use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::path::PathBuf;

use bytes::Bytes;
use futures::StreamExt;
use tidemark_protocol::wire::{Mkdir, OnConflict, Op, Outcome, Put};
use tidemark_protocol::{Chunk, NamespaceId, Path, VersionId, limits, total_size};
use tokio::sync::mpsc;

use crate::staging::is_executable;
use crate::task::{blocking, spawn};
use crate::{Chunks, Client, Error, Progress, Result};

/// A batch holds at most this much. With those in flight, one queued and one being filled,
/// this bounds the memory of an upload.
const BATCH_BYTES: u64 = 4 << 20;
const PARALLEL_BATCHES: usize = 4;

/// How often a file that changes while it is read is read in all.
const READS: usize = 3;

pub enum Source {
    /// Goes up with its mtime and executable bit, and only as it was throughout one read.
    File(PathBuf),
    Reader(Box<dyn Read + Send>),
    /// A link to this target.
    Symlink(String),
    /// The folder alone, without what it holds.
    Folder,
}

pub struct Upload {
    pub source: Source,
    pub path: Path,
    /// None means "I expect no file here".
    pub base_version_id: Option<VersionId>,
    pub on_conflict: OnConflict,
}

impl Upload {
    /// An upload that expects no file at `path`, and makes a conflicted copy if there is another.
    pub fn new(source: Source, path: Path) -> Self {
        Self { source, path, base_version_id: None, on_conflict: OnConflict::Copy }
    }
}

impl Client {
    pub async fn upload(
        &self,
        namespace: NamespaceId,
        upload: Upload,
        progress: &Progress,
    ) -> Result<Outcome> {
        self.upload_all(namespace, vec![upload], progress).await?.remove(0)
    }

    /// Gives one result for each upload: one that cannot be read, or is refused, does not hold back
    /// the rest. After an error of the whole, some may have been committed.
    pub async fn upload_all(
        &self,
        namespace: NamespaceId,
        uploads: Vec<Upload>,
        progress: &Progress,
    ) -> Result<Vec<Result<Outcome>>> {
        let mut results = Vec::with_capacity(uploads.len());
        let (queue, mut batches) = mpsc::channel(1);
        let reading = blocking(move || Batcher { queue, batch: Batch::default() }.run(uploads));
        let send = |batch: Batch| {
            let (client, progress) = (self.clone(), progress.clone());
            spawn(async move {
                progress.add(batch.bytes, client.upload_missing(namespace, batch.chunks).await?);
                Ok::<_, Error>(batch.ops)
            })
        };
        let mut sent = futures::stream::poll_fn(move |context| batches.poll_recv(context))
            .map(send)
            .buffered(PARALLEL_BATCHES);
        while let Some(ops) = sent.next().await {
            let ops = ops?;
            let readable: Vec<_> = ops.iter().flatten().cloned().collect();
            let mut outcomes = self.commit_each(namespace, &readable).await?.into_iter();
            let mut outcome = |_| outcomes.next().expect("each op has a result");
            results.extend(ops.into_iter().map(|op| op.and_then(&mut outcome)));
        }
        reading.await;
        Ok(results)
    }
}

#[derive(Default)]
struct Batch {
    chunks: Vec<(Chunk, Bytes)>,
    bytes: u64,
    /// For the uploads that end in this batch.
    ops: Vec<Result<Op>>,
}

struct Batcher {
    queue: mpsc::Sender<Batch>,
    batch: Batch,
}

impl Batcher {
    fn run(mut self, uploads: Vec<Upload>) {
        for upload in uploads {
            let op = self.op(upload);
            self.batch.ops.push(op);
            if self.make_room(0).is_err() {
                return;
            }
        }
        // If no one is listening, the upload has already ended with its own error.
        _ = self.flush();
    }

    fn op(&mut self, upload: Upload) -> Result<Op> {
        let path = upload.path.to_string();
        let content = match upload.source {
            Source::Folder => return Ok(Op::Mkdir(Mkdir { parent_id: None, path })),
            Source::Symlink(target) => Put { symlink_target: Some(target), ..Put::default() },
            Source::File(file) => self.file(&file).map_err(|cause| Error::local(file, cause))?,
            Source::Reader(reader) => {
                let chunks = self.read(reader, u64::MAX);
                let chunks = chunks.map_err(|cause| Error::local("the input", cause))?;
                Put { chunks: Some(chunks), ..Put::default() }
            }
        };
        Ok(Op::Put(Put {
            path: Some(path),
            base_version_id: upload.base_version_id,
            on_conflict: Some(upload.on_conflict),
            ..content
        }))
    }

    fn file(&mut self, path: &std::path::Path) -> io::Result<Put> {
        for _ in 0..READS {
            let file = File::open(path)?;
            let before = file.metadata()?;
            let chunks = self.read(&file, before.len())?;
            if total_size(&chunks) == before.len() && is_unchanged(&before, &file.metadata()?) {
                return Ok(Put {
                    chunks: Some(chunks),
                    executable: is_executable(&before),
                    mtime: Some(before.modified()?.into()),
                    ..Put::default()
                });
            }
        }
        Err(io::Error::other("it kept changing while it was read; try again when it is at rest"))
    }

    fn read(&mut self, reader: impl Read, expected_bytes: u64) -> io::Result<Vec<Chunk>> {
        let mut manifest = Vec::new();
        for item in Chunks::new(reader, expected_bytes) {
            let (chunk, content) = item?;
            if manifest.len() == limits::MANIFEST_CHUNKS {
                let why = format!("a file holds at most {} chunks", limits::MANIFEST_CHUNKS);
                return Err(io::Error::new(io::ErrorKind::FileTooLarge, why));
            }
            manifest.push(chunk);
            self.make_room(chunk.size)?;
            self.batch.bytes += u64::from(chunk.size);
            self.batch.chunks.push((chunk, content));
        }
        Ok(manifest)
    }

    fn make_room(&mut self, bytes: u32) -> io::Result<()> {
        let full = self.batch.bytes + u64::from(bytes) > BATCH_BYTES
            || self.batch.ops.len() >= limits::COMMIT_OPS;
        if full || self.queue.is_closed() { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> io::Result<()> {
        let batch = std::mem::take(&mut self.batch);
        self.queue.blocking_send(batch).map_err(|_| io::Error::other("the upload was abandoned"))
    }
}

fn is_unchanged(before: &Metadata, after: &Metadata) -> bool {
    // A writer can put the mtime back, but not the ctime.
    #[cfg(unix)]
    {
        use std::os::unix::fs::MetadataExt;
        if (before.ctime(), before.ctime_nsec()) != (after.ctime(), after.ctime_nsec()) {
            return false;
        }
    }
    before.len() == after.len() && before.modified().ok() == after.modified().ok()
}
