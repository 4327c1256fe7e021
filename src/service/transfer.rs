//! Content in motion. A transfer counts against its account while it lasts, and each piece of it
//! moves only if the caller would still be let in.

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use tidemark_protocol::{Code, Problem};
use tidemark_storage::namespace::{Leaf, withheld};
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::limits::{Held, TRANSFER_BYTES};
use super::{Access, Body, Download, Result, Scope, Visit, in_background};

/// What a download hands to its connection at a time.
const SLICE_BYTES: usize = 256 << 10;

impl Access {
    /// Call it before reading any of an upload.
    pub(super) fn receive(&self, body: Body) -> Result<Body> {
        let buffered = body.declared_bytes.unwrap_or(u64::MAX).min(TRANSFER_BYTES);
        let held = self.writing()?.service.limits.upload(&self.caller, buffered)?;
        let state = (body.pieces, self.clone(), held);
        let pieces = stream::unfold(state, async |(mut pieces, access, held)| {
            let piece = pieces.next().await?;
            let allowed = access.confirm().await.and_then(|now| now.writing().map(drop));
            Some((allowed.and(piece), (pieces, access, held)))
        });
        // A reader may ask again at the end.
        Ok(Body::new(pieces.fuse().boxed(), body.declared_bytes))
    }

    pub(crate) async fn deliver(
        &self,
        length: u64,
        start: impl Future<Output = Result<Download>>,
    ) -> Result<Download> {
        Recipient::Caller(self.clone()).deliver(length, start).await
    }
}

/// Whom a download is for.
#[derive(Clone)]
pub(super) enum Recipient {
    Caller(Access),
    Visitor(Visit),
}

impl Recipient {
    pub(super) fn scope(&self) -> &Scope {
        match self {
            Self::Caller(access) => &access.scope,
            Self::Visitor(visit) => &visit.scope,
        }
    }

    pub(super) fn is_owner(&self) -> bool {
        matches!(self, Self::Caller(access) if access.is_owner())
    }

    pub(super) fn check_clean(&self, leaf: &Leaf) -> Result<()> {
        match &leaf.infection {
            Some(signature) if !self.is_owner() => Err(withheld(signature).into()),
            _ => Ok(()),
        }
    }

    /// Starts a download of about `length` bytes.
    pub(super) async fn deliver(
        self,
        length: u64,
        start: impl Future<Output = Result<Download>>,
    ) -> Result<Download> {
        let held = self.begin_download(length)?;
        let download = start.await?;
        Ok(if length <= SLICE_BYTES as u64 { download } else { self.paced(download, held) })
    }

    /// Ends the download if its reader stalls, or would no longer be let in.
    pub(super) fn paced(self, download: Download, held: Held) -> Download {
        // Nothing polls the reply to a stalled reader, so its buffers belong to another task.
        let (sender, mut receiver) = mpsc::channel(1);
        let pumping = in_background(async move {
            let _held = held;
            self.pump(download, sender).await
        });
        let slices = stream::poll_fn(move |cx| receiver.poll_recv(cx)).map(Ok);
        let failure = stream::once(pumping).filter_map(async |ended| ended.err().map(Err));
        slices.chain(failure).boxed()
    }

    async fn pump(mut self, mut download: Download, sender: mpsc::Sender<Bytes>) -> Result<()> {
        let patience = self.scope().service.policy.allowance.timeouts.reading();
        while let Some(mut piece) = download.try_next().await? {
            while !piece.is_empty() {
                let Ok(Ok(room)) = timeout(patience, sender.reserve()).await else {
                    return Err(Problem::new(Code::RequestTimeout, "the reply was not read"));
                };
                match &mut self {
                    Self::Caller(access) => drop(access.confirm().await?),
                    Self::Visitor(visit) => visit.confirm().await?,
                }
                room.send(piece.split_to(piece.len().min(SLICE_BYTES)));
            }
        }
        Ok(())
    }
}
