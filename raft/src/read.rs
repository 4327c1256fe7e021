//! Linearizable reads on any replica, confirmed in rounds.
//!
//! A round takes the reads that are waiting, gets one read index for them from the leader, and
//! hands them one view. A read that arrives during a round waits for the next: that round's index
//! may be older than a write which the reader has already seen acknowledged.

use std::sync::Arc;
use std::time::Duration;

use openraft::ReadPolicy;
use openraft::async_runtime::WatchReceiver;
use openraft::errors::{LinearizableReadError, RaftError};
use openraft::metrics::WaitError;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc::error::TrySendError;
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

use crate::message::ToLeader;
use crate::seat::Seat;
use crate::transport::Lane;
use crate::{Cause, Error, NodeId, View};

const MAX_QUEUED_READS: usize = 65_536;

/// How long a follower may take to catch up before its readers are better served elsewhere.
const CATCH_UP: Duration = Duration::from_secs(1);

type Reader = oneshot::Sender<Result<View, Cause>>;

pub(crate) struct Reads(mpsc::Sender<Reader>);

#[derive(Serialize, Deserialize)]
pub(crate) struct ReadIndex {
    /// Every command acknowledged before the request is at or below it.
    index: u64,
    /// Whether the group counts on the node that asked to hold a replica.
    pub member: bool,
}

impl Reads {
    /// Returns the queue, and the task that serves it.
    pub(crate) fn new(seat: Arc<Seat>, deadline: Duration) -> (Self, impl Future<Output = ()>) {
        let (sender, mut queue) = mpsc::channel::<Reader>(MAX_QUEUED_READS);
        let rounds = async move {
            let mut readers = Vec::new();
            while queue.recv_many(&mut readers, MAX_QUEUED_READS).await > 0 {
                // A read may have to sit out one round before its own.
                let view = timeout(deadline / 2, seat.confirmed_view()).await;
                let view = view.unwrap_or(Err(Cause::Deadline));
                for reader in readers.drain(..) {
                    reader.send(view.clone()).ok();
                }
            }
        };
        (Self(sender), rounds)
    }

    pub(crate) async fn read(&self) -> Result<View, Error> {
        let (reader, view) = oneshot::channel();
        self.0.try_send(reader).map_err(|error| match error {
            TrySendError::Full(_) => Error::Overloaded,
            TrySendError::Closed(_) => Error::Unavailable(Cause::Stopped),
        })?;
        view.await.unwrap_or(Err(Cause::Stopped)).map_err(Error::Unavailable)
    }
}

impl Seat {
    /// A view with everything that was committed before the call.
    async fn confirmed_view(&self) -> Result<View, Cause> {
        let replica = self.replica().ok_or(Cause::Behind)?;
        #[cfg(feature = "planted")]
        if crate::planted::is("unconfirmed-read") {
            return Ok(self.space.view());
        }
        let ReadIndex { index, member } = self.ask_read_index().await?;
        if !member {
            return Err(Cause::Behind);
        }
        if replica.raft.metrics().borrow_watched().last_applied.map(|id| id.index) < Some(index) {
            let wait = replica.raft.wait((!replica.raft.is_leader()).then_some(CATCH_UP));
            wait.applied_index_at_least(Some(index), "read").await.map_err(
                |error| match error {
                    WaitError::Timeout(..) => Cause::Behind,
                    WaitError::ShuttingDown => Cause::Stopped,
                },
            )?;
        }
        let view = self.space.view();
        // A replica is let go before its state is erased.
        let still_held = self.replica().is_some_and(|held| Arc::ptr_eq(&held, &replica));
        still_held.then_some(view).ok_or(Cause::Behind)
    }

    pub(crate) async fn ask_read_index(&self) -> Result<ReadIndex, Cause> {
        let here = || self.read_index(self.host.node);
        self.route.ask(Lane::Urgent, || ToLeader::ReadIndex, here).await
    }

    /// Has a quorum confirm that this node still leads.
    pub(crate) async fn read_index(&self, asker: NodeId) -> Result<ReadIndex, Cause> {
        let raft = &self.leading()?.raft;
        let linearizer = raft.get_read_linearizer(ReadPolicy::ReadIndex).await;
        let linearizer = linearizer.map_err(|error| match error {
            RaftError::APIError(LinearizableReadError::ForwardToLeader(to)) => {
                Cause::redirected(&to)
            }
            RaftError::APIError(LinearizableReadError::QuorumNotEnough(_)) => Cause::NoQuorum,
            RaftError::Fatal(_) => Cause::Stopped,
        })?;
        let server = raft.server_metrics();
        let server = server.borrow_watched();
        let member = [&server.membership_config, &server.committed_membership_config]
            .iter()
            .any(|config| config.get_node(&asker).is_some());
        Ok(ReadIndex { index: linearizer.read_log_id().index(), member })
    }
}
