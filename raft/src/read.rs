//! Linearizable reads, confirmed in rounds.
//!
//! A round takes the reads that are waiting, gets one read index for them, and hands them one view.
//! A read that arrives during a round waits for the next: that round's index may be older than a
//! write which the reader has already seen acknowledged.

use std::sync::Arc;
use std::time::Duration;

use openraft::ReadPolicy;
use openraft::errors::{LinearizableReadError, RaftError};
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

use crate::propose::enqueue;
use crate::state::Space;
use crate::types::Raft;
use crate::{Cause, Error, View};

const MAX_QUEUED_READS: usize = 65_536;

type Reader = oneshot::Sender<Result<View, Cause>>;

pub(crate) struct Reads(mpsc::Sender<Reader>);

impl Reads {
    /// Returns the queue, and the task that serves it.
    pub(crate) fn new(
        raft: Raft,
        space: Arc<Space>,
        deadline: Duration,
    ) -> (Self, impl Future<Output = ()>) {
        let (sender, mut queue) = mpsc::channel::<Reader>(MAX_QUEUED_READS);
        let rounds = async move {
            let mut readers = Vec::new();
            while queue.recv_many(&mut readers, MAX_QUEUED_READS).await > 0 {
                // A read may have to sit out one round before its own.
                let view = confirm(&raft, deadline / 2).await.map(|()| space.view());
                for reader in readers.drain(..) {
                    reader.send(view.clone()).ok();
                }
            }
        };
        (Self(sender), rounds)
    }

    pub(crate) async fn read(&self) -> Result<View, Error> {
        let (reader, view) = oneshot::channel();
        enqueue(&self.0, reader)?;
        view.await.unwrap_or(Err(Cause::Stopped)).map_err(Error::Unavailable)
    }
}

/// Returns once this replica has applied everything that was committed before the call.
async fn confirm(raft: &Raft, limit: Duration) -> Result<(), Cause> {
    let confirmed = timeout(limit, raft.ensure_linearizable(ReadPolicy::ReadIndex)).await;
    confirmed.map_err(|_| Cause::Deadline)?.map(drop).map_err(|error| match error {
        RaftError::APIError(LinearizableReadError::ForwardToLeader(to)) => Cause::redirected(&to),
        RaftError::APIError(LinearizableReadError::QuorumNotEnough(_)) => Cause::NoQuorum,
        RaftError::Fatal(_) => Cause::Stopped,
    })
}
