//! The way out for content. Chunks are fetched a window at a time, a few windows ahead of the caller.

use std::ops::Range;

use bytes::{Bytes, BytesMut};
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt, TryStreamExt, future};
use tidemark_protocol::{Chunk, Code, Hash, Problem, VersionId, frame, limits};
use tidemark_storage::namespace::{Content, Leaf, Placement, Target, Version};

use super::transfer::Recipient;
use super::upload::check_batch;
use super::{Access, Result, Scope, in_background, query};

const WINDOW_BYTES: u64 = 4 << 20;
pub(super) const PARALLEL_WINDOWS: usize = 3;

/// A stream whose first bytes have been fetched, so that most failures come before a reply begins.
/// A later one ends the stream in an error, and the caller must not pass that off as its end.
pub(crate) type Download = BoxStream<'static, Result<Bytes>>;

/// One version of a file, ready to be read.
pub(crate) struct Opened {
    to: Recipient,
    pub(crate) leaf: Leaf,
}

/// A chunk, and the part of it that is wanted.
#[derive(Clone)]
pub(super) struct Slice {
    placement: Placement,
    range: Range<usize>,
}

impl Access {
    pub(crate) async fn open(&self, target: Target, version: Option<VersionId>) -> Result<Opened> {
        let leaf = self.ask(query::Open { target, version }).await?;
        Opened::new(Recipient::Caller(self.clone()), leaf)
    }

    /// A frame for each hash, and the length of them all.
    pub(crate) async fn get_batch(&self, hashes: Vec<Hash>) -> Result<(u64, Download)> {
        check_batch(&hashes)?;
        self.scope.service.crowding.count_downloads(hashes.len());
        let placements = self.locate(hashes).await?;
        let content_bytes: u64 = placements.iter().map(|placed| u64::from(placed.chunk.size)).sum();
        if content_bytes > limits::BATCH_BYTES {
            return Err(Problem::new(
                Code::TooLarge,
                format!("a batch has at most {} bytes of content", limits::BATCH_BYTES),
            ));
        }
        let length = content_bytes + (placements.len() * frame::HEADER_BYTES) as u64;
        let windows = stream::iter(windows(&placements, 0, &(0..content_bytes))).map(Ok);
        let frames = self.scope.fetch_ahead(windows).map_ok(|window| {
            let frame =
                |(chunk, content)| [Bytes::copy_from_slice(&frame::encode_header(chunk)), content];
            stream::iter(coalesce(window.into_iter().flat_map(frame))).map(Ok)
        });
        Ok((length, self.deliver(length, begun(frames.try_flatten())).await?))
    }

    /// A hash names its bytes, so a standby that holds them can serve them too.
    async fn locate(&self, hashes: Vec<Hash>) -> Result<Vec<Placement>> {
        self.ask_nearest(Code::NotFound, query::Locate { hashes, only_clean: !self.is_owner() })
            .await
    }

    pub(crate) async fn get_chunk(&self, chunk: Chunk) -> Result<Download> {
        let fetch = async {
            let placements = self.locate(vec![chunk.hash]).await?;
            Ok(stream::iter(self.scope.fetch(&placements).await?).map(Ok).boxed())
        };
        self.deliver(chunk.size.into(), fetch).await
    }
}

impl Opened {
    pub(super) fn new(to: Recipient, leaf: Leaf) -> Result<Self> {
        to.check_clean(&leaf)?;
        match leaf.version.content {
            Content::File(_) => Ok(Self { to, leaf }),
            Content::Symlink(_) => {
                Err(Problem::new(Code::NotAFile, "that is a symlink; its entry has its target"))
            }
        }
    }

    pub(crate) async fn read(self, range: Range<u64>) -> Result<Download> {
        let Self { to, leaf } = self;
        let (scope, length) = (to.scope(), range.end - range.start);
        scope.service.crowding.count_downloads(1);
        let windows = match leaf.placements {
            Some(placements) => stream::iter(windows(&placements, 0, &range)).map(Ok).boxed(),
            None => paged_windows(scope.clone(), &leaf.version, range).boxed(),
        };
        let contents = scope
            .fetch_ahead(windows)
            .map_ok(|window| stream::iter(window).map(|(_, bytes)| Ok(bytes)));
        to.deliver(length, begun(contents.try_flatten())).await
    }
}

impl Scope {
    /// The windows of whole files, end to end. Small files that follow each other share them.
    pub(super) fn windows_of<'a>(
        &self,
        files: impl Iterator<Item = &'a Leaf>,
    ) -> BoxStream<'static, Result<Vec<Slice>>> {
        const WHOLE: Range<u64> = 0..u64::MAX;
        let joined = |run: &[Placement]| stream::iter(windows(run, 0, &WHOLE)).map(Ok).boxed();
        let (mut parts, mut run) = (Vec::new(), Vec::new());
        for file in files {
            match &file.placements {
                Some(placements) => run.extend(placements),
                None => {
                    let long = paged_windows(self.clone(), &file.version, WHOLE).boxed();
                    parts.extend([joined(&std::mem::take(&mut run)), long]);
                }
            }
        }
        parts.push(joined(&run));
        stream::iter(parts).flatten().boxed()
    }

    /// For the server's own use.
    pub(super) async fn read_whole(&self, version: &Version) -> Result<Download> {
        let windows = paged_windows(self.clone(), version, 0..version.content.size());
        let contents = |window: Vec<_>| stream::iter(window).map(|(_, bytes)| Ok(bytes));
        begun(self.fetch_ahead(windows).map_ok(contents).try_flatten()).await
    }

    fn fetch_ahead<W>(&self, windows: W) -> impl Stream<Item = Result<Vec<(Chunk, Bytes)>>> + use<W>
    where
        W: Stream<Item = Result<Vec<Slice>>>,
    {
        let scope = self.clone();
        windows.map_ok(move |window| scope.fetch_window(window)).try_buffered(PARALLEL_WINDOWS)
    }

    /// It begins at once.
    pub(super) fn fetch_window(
        &self,
        window: Vec<Slice>,
    ) -> impl Future<Output = Result<Vec<(Chunk, Bytes)>>> + use<> {
        let scope = self.clone();
        in_background(async move {
            let placements: Vec<_> = window.iter().map(|slice| slice.placement).collect();
            let contents = scope.fetch(&placements).await?;
            let cut =
                |(slice, bytes): (Slice, Bytes)| (slice.placement.chunk, bytes.slice(slice.range));
            Ok(window.into_iter().zip(contents).map(cut).collect())
        })
    }

    async fn fetch(&self, placements: &[Placement]) -> Result<Vec<Bytes>> {
        let contents = self.examine(placements).await?.into_iter().collect::<Result<Vec<_>>>()?;
        self.service
            .metrics
            .sent_bytes
            .inc_by(contents.iter().map(|bytes| bytes.len() as u64).sum());
        Ok(contents)
    }
}

/// The windows of a long manifest. Only the pages that the range touches are read.
fn paged_windows(
    scope: Scope,
    version: &Version,
    range: Range<u64>,
) -> impl Stream<Item = Result<Vec<Slice>>> + use<> {
    let mut end = 0;
    let mut touched = Vec::new();
    for segment in version.content.manifest().segments() {
        let start = end;
        end += segment.size();
        if start < range.end && range.start < end {
            touched.push((start, segment));
        }
    }
    let pages = stream::iter(touched).then(move |(start, segment)| {
        let (scope, range) = (scope.clone(), range.clone());
        async move {
            let placements = scope.ask(query::Placements { segment }).await?;
            Ok::<_, Problem>(stream::iter(windows(&placements, start, &range)).map(Ok))
        }
    });
    pages.try_flatten()
}

/// Groups what `range` covers of chunks that begin at offset `start`.
fn windows(placements: &[Placement], start: u64, range: &Range<u64>) -> Vec<Vec<Slice>> {
    let mut windows: Vec<Vec<Slice>> = Vec::new();
    let (mut end, mut room) = (start, 0);
    for &placement in placements {
        let (start, size) = (end, u64::from(placement.chunk.size));
        end += size;
        let (from, until) = (start.max(range.start), end.min(range.end));
        if from >= until {
            continue;
        }
        let slice = Slice { placement, range: (from - start) as usize..(until - start) as usize };
        match windows.last_mut() {
            Some(window) if size <= room => window.push(slice),
            _ => {
                windows.push(vec![slice]);
                room = WINDOW_BYTES;
            }
        }
        room -= size;
    }
    windows
}

/// Joins runs of small pieces, since each piece costs the connection a write of its own.
fn coalesce(pieces: impl Iterator<Item = Bytes>) -> Vec<Bytes> {
    const SMALL_BYTES: usize = 32 << 10;
    let (mut joined, mut run) = (Vec::new(), BytesMut::new());
    for piece in pieces {
        if piece.len() < SMALL_BYTES {
            run.extend_from_slice(&piece);
        } else {
            joined.extend([run.split().freeze(), piece]);
        }
    }
    joined.push(run.freeze());
    joined.retain(|piece| !piece.is_empty());
    joined
}

pub(super) async fn begun(
    pieces: impl Stream<Item = Result<Bytes>> + Send + 'static,
) -> Result<Download> {
    let mut pieces = pieces.boxed();
    Ok(match pieces.try_next().await? {
        Some(first) => stream::once(future::ready(Ok(first))).chain(pieces).boxed(),
        None => stream::empty().boxed(),
    })
}
