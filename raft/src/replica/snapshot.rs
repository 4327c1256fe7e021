//! Sends a replica the whole state, a page at a time, while the log goes on.
//!
//! The receiver writes each page to its spare slot, so that installing the snapshot is one small
//! write. Either side holds at most two pages in memory.

use std::time::Duration;

use openraft::storage::Snapshot as Raw;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use tokio::task::spawn_blocking;
use tokio::time::sleep;

use super::{AnyError, Replica};
use crate::NodeId;
use crate::message::ToReplica;
use crate::network::Network;
use crate::record::{Progress, Record};
use crate::state::{Applied, Image, Slot, Snapshot, Staged};
use crate::transport::Lane;
use crate::types::Vote;

/// The log is kept for this long after a snapshot, by when the replica is reading it.
const LOG_GRACE: Duration = Duration::from_secs(5);

#[derive(Serialize, Deserialize)]
pub(crate) struct Page {
    /// What must have been staged before it.
    after: Staged,
    pairs: Vec<(ByteBuf, ByteBuf)>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct End {
    after: Staged,
    vote: Vote,
    progress: Progress,
}

/// Returns the receiver's vote, once it has installed the snapshot.
pub(crate) async fn send(
    network: &Network,
    to: NodeId,
    vote: Vote,
    Raw { meta, snapshot }: Snapshot,
) -> Result<Vote, AnyError> {
    let Image::Whole(view) = snapshot else {
        return Err("a staged snapshot cannot be sent".into());
    };
    let keep_log = network.sending.subscribe();
    let mut after = Staged { transfer: rand::random(), pages: 0 };
    // The first page is empty, so that nothing is read for a replica that is not there.
    let (mut pages, mut next) = (view.pages(), Some(Vec::new()));
    while let Some(pairs) = next {
        let reading = spawn_blocking(move || (pages.next(), pages));
        let pairs = pairs.into_iter().map(|(k, v)| (ByteBuf::from(k), ByteBuf::from(v))).collect();
        network.call::<()>(to, Lane::Bulk, ToReplica::Stage(Page { after, pairs })).await?;
        after.pages += 1;
        let (page, rest) = reading.await?;
        (next, pages) = (page.transpose()?, rest);
    }
    let progress = Applied { slot: Slot::default(), meta }.store();
    let vote =
        network.call(to, Lane::Bulk, ToReplica::Install(End { after, vote, progress })).await?;
    tracing::info!(group = %network.group, %to, pages = after.pages, "sent a snapshot");
    tokio::spawn(async move {
        sleep(LOG_GRACE).await;
        drop(keep_log);
    });
    Ok(vote)
}

impl Page {
    /// A first page ends any earlier transfer, whose further pages are then refused.
    pub(crate) async fn stage(self, replica: &Replica) -> Option<()> {
        let (Self { after, pairs }, space) = (self, replica.space.clone());
        let mut staged = space.staging.clone().lock_owned().await;
        if (after.pages > 0 && *staged != Some(after)) || space.is_nearly_full() {
            return None;
        }
        let write = spawn_blocking(move || {
            *staged = None;
            if after.pages == 0 {
                space.clear_spare().ok()?;
            }
            space.stage_page(&pairs).ok()?;
            *staged = Some(Staged { pages: after.pages + 1, ..after });
            Some(())
        });
        write.await.ok()?
    }
}

impl End {
    pub(crate) async fn install(self, replica: &Replica) -> Option<Vote> {
        let mut staged = replica.space.staging.clone().lock_owned().await;
        staged.take_if(|staged| *staged == self.after)?;
        let meta = Applied::load(self.progress).meta;
        let snapshot = Raw { meta, snapshot: Image::Staged { _exclusive: staged } };
        Some(replica.raft.install_full_snapshot(self.vote, snapshot).await.ok()?.vote)
    }
}
