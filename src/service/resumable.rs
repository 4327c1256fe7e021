//! Uploads that come in order, over any number of requests and nodes.
//!
//! A body is stored a stretch at a time, and each stretch is recorded in the log, so a node that dies
//! loses only the last two. A request that breaks off loses nothing.

use bytes::{Bytes, BytesMut};
use futures::FutureExt;
use futures::future::{self, BoxFuture};
use tidemark_protocol::{Code, Path, Problem, SessionId, Time, chunker, total_size, wire};
use tidemark_storage::namespace::{Action, Done, Progress, Resumable, Stretch};

use super::intake::{Intake, LIGHT_BYTES};
use super::upload::{STRETCH_BYTES, check_file_size};
use super::{
    Access, Body, Place, Result, blocking_if, in_background, joined, now, query, unexpected,
};

/// Uncut pieces, of one request each. Once there are so many they are made a chunk as they are.
const PIECES: usize = 64;

/// How far an upload is.
pub(crate) struct Upload {
    pub(crate) id: SessionId,
    pub(crate) progress: Progress,
    pub(crate) expires_at: Time,
    /// Once it is whole.
    pub(crate) result: Option<wire::Outcome>,
}

/// Received bytes, from the last cut on.
struct Received {
    cut: Vec<Bytes>,
    uncut: Bytes,
}

impl Access {
    /// `put` has no path and no chunks. The upload lies in the namespace that `path` leads to.
    pub(crate) async fn open_upload(
        self,
        path: Path,
        put: wire::Put,
        progress: Progress,
    ) -> Result<(Access, Upload)> {
        check_file_size(progress.size)?;
        let Place { access, path, .. } = self.follow(path).await?;
        if path.is_empty() {
            return Err(Problem::new(Code::NotAFile, "that is a folder"));
        }
        let (put, new) = (wire::Put { path: Some(path.to_string()), ..put }, progress.clone());
        let id = match access.submit(1, |asker| asker.open_resumable(put, new)).await? {
            Done::Opened(id) => id,
            other => return Err(unexpected(&other)),
        };
        let mut upload = Upload { id, progress, expires_at: access.expiry(now()), result: None };
        if upload.progress.size == 0 {
            let nothing = Received { cut: Vec::new(), uncut: Bytes::new() };
            upload = access.clone().record(upload, nothing).await?;
        }
        Ok((access, upload))
    }

    fn expiry(&self, received_at: Time) -> Time {
        received_at + self.scope.service.policy.retention.uploads
    }

    pub(crate) async fn upload(&self, id: SessionId) -> Result<Upload> {
        let Resumable { progress, committed } =
            self.ask(query::Resume { id, account: self.caller.account.id }).await?;
        let result = committed.and_then(|it| wire::Committed::from(it).results.pop());
        Ok(Upload { id, expires_at: self.expiry(progress.received_at), progress, result })
    }

    /// A file that it has published stays.
    pub(crate) async fn end_upload(&self, id: SessionId) -> Result<()> {
        self.upload(id).await?;
        self.propose(Action::EndSession(id)).await.map(drop)
    }

    pub(crate) async fn append(&self, upload: Upload, offset: u64, body: Body) -> Result<Upload> {
        let Progress { size, offset: reached, .. } = upload.progress;
        if offset != reached {
            let detail = format!("the upload is at offset {reached}, not {offset}");
            return Err(Problem::new(Code::Conflict, detail));
        }
        if body.declared_bytes > Some(size - offset) {
            return Err(too_long(size));
        }
        // A request is dropped when its connection breaks, and what it has brought must be kept.
        let id = upload.id;
        match joined(tokio::spawn(self.clone().take_in(upload, self.receive(body)?))).await {
            // It can never be whole, and clients take `not_found` as the sign to begin again.
            Err(problem) if matches!(problem.code, Code::ChunksMissing | Code::ChunkDamaged) => {
                self.end_upload(id).await?;
                Err(Problem::new(
                    Code::NotFound,
                    "some of this upload has been lost; begin another",
                ))
            }
            taken => taken,
        }
    }

    /// Receives each stretch while the one before is stored.
    async fn take_in(self, upload: Upload, mut body: Body) -> Result<Upload> {
        let (size, mut offset) = (upload.progress.size, upload.progress.offset);
        let (mut uncut, mut pieces) =
            (self.read_back(&upload.progress).await?, upload.progress.uncut.len());
        let mut stored: BoxFuture<Result<Upload>> = future::ok(upload).boxed();
        loop {
            let mut stretch = BytesMut::from(&uncut[..]);
            let filled = body.fill(&mut stretch, STRETCH_BYTES).await;
            let (is_last, added) = (stretch.len() < STRETCH_BYTES, stretch.len() - uncut.len());
            offset += added as u64;
            let upload = stored.await?;
            if offset > size || (offset == size && !is_last && body.is_at_end().await == Ok(false))
            {
                return Err(too_long(size));
            }
            if added == 0 {
                return filled.map(|()| upload);
            }
            let at_end = offset == size || (is_last && pieces >= PIECES);
            let heavy = stretch.len() > LIGHT_BYTES;
            let received = blocking_if(heavy, move || cut(stretch.freeze(), at_end)).await;
            (uncut, pieces) = (received.uncut.clone(), 1);
            stored = in_background(self.clone().record(upload, received)).boxed();
            if is_last || offset == size {
                let upload = stored.await?;
                return filled.map(|()| upload);
            }
        }
    }

    async fn read_back(&self, progress: &Progress) -> Result<Bytes> {
        if progress.uncut.is_empty() {
            return Ok(Bytes::new());
        }
        let hashes = progress.uncut.iter().map(|piece| piece.hash).collect();
        let placements = self.ask(query::Locate { hashes, only_clean: false }).await?;
        let pieces = self.scope.examine(&placements).await?.into_iter();
        Ok(pieces.collect::<Result<Vec<_>>>()?.concat().into())
    }

    async fn record(self, mut upload: Upload, Received { cut, uncut }: Received) -> Result<Upload> {
        let Progress { offset, uncut: pieces, .. } = &mut upload.progress;
        let (start, cut_count) = (*offset - total_size(pieces), cut.len());
        // With no new cut the earlier pieces stay, so no byte is stored more than twice.
        pieces.retain(|_| cut.is_empty());
        let piece = uncut.slice(total_size(pieces) as usize..);
        let mut intake = Intake::new(self.writing()?.clone());
        for bytes in cut.into_iter().chain(Some(piece).filter(|piece| !piece.is_empty())) {
            intake.push(bytes, None).await?;
        }
        let taken = intake.finish().await?;
        let (mut cut, placements) = (taken.chunks, taken.unregistered);
        pieces.extend(cut.split_off(cut_count));

        let reached = start + total_size(&cut) + total_size(pieces);
        let offset = std::mem::replace(offset, reached);
        let stretch = Stretch { id: upload.id, offset, cut, uncut: pieces.clone(), placements };
        let done = self.submit(1, |asker| Ok(asker.append(stretch))).await?;
        let result = (done != Done::Nothing).then(|| self.outcome(done)).transpose()?;
        Ok(Upload { expires_at: self.expiry(now()), result, ..upload })
    }
}

fn cut(mut uncut: Bytes, at_end: bool) -> Received {
    let next =
        |bytes: &[u8]| if at_end { chunker::cut(bytes, true) } else { chunker::cut_early(bytes) };
    let cut = std::iter::from_fn(|| next(&uncut).map(|length| uncut.split_to(length))).collect();
    Received { cut, uncut }
}

fn too_long(size: u64) -> Problem {
    Problem::new(Code::TooLarge, format!("the body goes past the upload's length of {size} bytes"))
}
