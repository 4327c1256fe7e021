//! Whole files coming down.
//!
//! The chunks that a group of files still needs form one list, which is fetched in parallel batches
//! and written in order. So small files share requests, and a partial file is always a prefix.

use std::io;
use std::path::PathBuf;

use bytes::Bytes;
use futures::stream::{self, BoxStream, FuturesOrdered, StreamExt, TryStreamExt};
use tidemark_protocol::wire::Version;
use tidemark_protocol::{Chunk, Code, EntryId, NamespaceId, total_size};

use crate::batch::batch_length;
use crate::staging::{Staged, is_in_place};
use crate::task::{blocking, spawn};
use crate::{Client, Error, Progress, Result};

/// With those in flight and the one being written, this bounds the memory of a download.
const BATCH_BYTES: u64 = 4 << 20;
const PARALLEL_BATCHES: usize = 4;

/// Files whose manifests are held at once.
const GROUP_FILES: usize = 4096;

/// Files that wait for the disk together, and so share its flushes.
const PARALLEL_SYNCS: usize = 16;

/// A version of a file, and where to put it. The target's folder must exist.
#[derive(Clone, Debug)]
pub struct Download {
    pub file_id: EntryId,
    pub version: Version,
    pub target: PathBuf,
}

/// What is left to do for one download.
enum Step {
    Nothing,
    Fetch { chunks: Vec<Chunk>, resumed: Option<Staged> },
}

type Content = BoxStream<'static, Result<Bytes>>;

impl Client {
    /// The chunks' contents in order, each verified, fetched a few batches ahead.
    pub fn read(&self, namespace: NamespaceId, chunks: Vec<Chunk>, progress: &Progress) -> Content {
        let (client, progress) = (self.clone(), progress.clone());
        let mut rest = chunks.into_iter();
        let batches = std::iter::from_fn(move || {
            let length = batch_length(rest.as_slice().iter(), BATCH_BYTES);
            Some(rest.by_ref().take(length).collect::<Vec<_>>()).filter(|batch| !batch.is_empty())
        });
        stream::iter(batches)
            .map(move |batch| spawn(client.download_chunks(namespace, batch).collect::<Vec<_>>()))
            .buffered(PARALLEL_BATCHES)
            .flat_map(stream::iter)
            .map_ok(move |(chunk, content)| {
                progress.add(chunk.size.into(), chunk.size.into());
                content
            })
            .scan(true, |sound, item| {
                let go_on = std::mem::replace(sound, item.is_ok());
                std::future::ready(go_on.then_some(item))
            })
            .boxed()
    }

    /// Replaces the target in one step, with the version's mtime and executable bit. A run that was
    /// cut short leaves a hidden file beside the target, from which the next goes on.
    pub async fn download(&self, download: Download, progress: &Progress) -> Result<()> {
        self.download_all(download.file_id.namespace, &[download], progress).await?.remove(0)
    }

    /// Gives one result for each download: one that is damaged, infected or cannot be written does not
    /// hold back the rest. After an error of the whole, some may be in place.
    pub async fn download_all(
        &self,
        namespace: NamespaceId,
        downloads: &[Download],
        progress: &Progress,
    ) -> Result<Vec<Result<()>>> {
        let mut results = Vec::with_capacity(downloads.len());
        let mut groups: Vec<_> =
            downloads.chunks(GROUP_FILES).rev().map(|group| (group, progress.clone())).collect();
        while let Some((group, progress)) = groups.pop() {
            match self.download_group(namespace, group, &progress).await {
                Ok(done) => results.extend(done),
                Err(error)
                    if !matches!(error.code(), Some(Code::ChunkDamaged | Code::Infected)) =>
                {
                    return Err(error);
                }
                Err(error) if group.len() == 1 => {
                    results.push(Err(Error::local(&group[0].target, io::Error::other(error))))
                }
                // Damage or malware fails a whole batch. Halving finds the files that it is in.
                Err(_) => {
                    let (first, second) = group.split_at(group.len() / 2);
                    groups.extend([second, first].map(|half| (half, Progress::default())));
                }
            }
        }
        Ok(results)
    }

    async fn download_group(
        &self,
        namespace: NamespaceId,
        group: &[Download],
        progress: &Progress,
    ) -> Result<Vec<Result<()>>> {
        let steps = self.plan(group, progress).await?;
        let wanted = steps.iter().flatten().flat_map(Step::chunks).copied().collect();
        let mut content = self.read(namespace, wanted, progress);
        let (mut results, mut placing, mut unread) = (Vec::new(), FuturesOrdered::new(), 0);
        let fetching = async {
            for (download, step) in group.iter().cloned().zip(steps) {
                // What a failed write left in the stream belongs to no later file.
                next_pieces(&mut content, &mut unread).try_for_each(|_| async { Ok(()) }).await?;
                let staged = match step {
                    Ok(Step::Fetch { chunks, resumed }) => {
                        unread = chunks.len();
                        let pieces = next_pieces(&mut content, &mut unread);
                        fill(download.target.clone(), resumed, pieces).await?.map(Some)
                    }
                    other => other.map(|_| None),
                };
                placing.push_back(blocking(move || {
                    staged
                        .and_then(|staged| staged.map_or(Ok(()), |it| it.place(&download.version)))
                        .map_err(|cause| Error::local(download.target, cause))
                }));
                if placing.len() == PARALLEL_SYNCS {
                    results.extend(placing.next().await);
                }
            }
            Ok(())
        };
        let fetched: Result<()> = fetching.await;
        results.extend(placing.collect::<Vec<_>>().await);
        fetched.map(|()| results)
    }

    async fn plan(&self, group: &[Download], progress: &Progress) -> Result<Vec<io::Result<Step>>> {
        let mut manifests = Vec::with_capacity(group.len());
        for download in group {
            let chunks = self.manifest(download.file_id, &download.version).await?;
            manifests.push((download.clone(), chunks));
        }
        let progress = progress.clone();
        let step = move |(download, chunks)| Step::new(&download, chunks, &progress);
        Ok(blocking(move || manifests.into_iter().map(step).collect()).await)
    }
}

impl Step {
    fn new(download: &Download, mut chunks: Vec<Chunk>, progress: &Progress) -> io::Result<Self> {
        if is_in_place(&download.target, &download.version, &chunks)? {
            progress.add(total_size(&chunks), 0);
            return Ok(Self::Nothing);
        }
        let (resumed, held) = Staged::resume(&download.target, &chunks)?.unzip();
        progress.add(total_size(chunks.drain(..held.unwrap_or(0)).as_slice()), 0);
        Ok(Self::Fetch { chunks, resumed })
    }

    fn chunks(&self) -> &[Chunk] {
        match self {
            Self::Nothing => &[],
            Self::Fetch { chunks, .. } => chunks,
        }
    }
}

/// The next `count` pieces, counting down as they are taken.
fn next_pieces<'a>(content: &'a mut Content, count: &'a mut usize) -> BoxStream<'a, Result<Bytes>> {
    content.take(*count).inspect(move |_| *count -= 1).boxed()
}

/// The outer error is the stream's, and ends all downloads. The inner one is this file's alone.
async fn fill(
    target: PathBuf,
    resumed: Option<Staged>,
    mut pieces: BoxStream<'_, Result<Bytes>>,
) -> Result<io::Result<Staged>> {
    // Opening shares a trip to the blocking pool with the first write: most files have only one.
    let first = pieces.try_next().await?.unwrap_or_default();
    let open = move || resumed.map_or_else(|| Staged::create(&target), Ok)?.append(&first);
    let mut written = blocking(open).await;
    while let Ok(staged) = written {
        let Some(piece) = pieces.try_next().await? else { return Ok(Ok(staged)) };
        written = blocking(move || staged.append(&piece)).await;
    }
    Ok(written)
}
