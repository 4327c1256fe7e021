//! Writes one entry, as the leader.

use std::sync::Arc;
use std::time::Duration;

use openraft::Instant;
use openraft::async_runtime::WatchReceiver;
use openraft::errors::ClientWriteError;
use openraft::impls::OneshotResponder;
use serde_bytes::ByteBuf;
use tokio::time::timeout;

use super::Replica;
use crate::propose::Failure;
use crate::types::{Batch, LeaderId, Replies};
use crate::{Cause, Stamp};

/// A leader that is cut off keeps its entries pending for good. Their proposers wait this long.
const QUORUM_SILENCE: Duration = Duration::from_secs(2);

impl Replica {
    /// Returns the entry's index and its replies.
    pub(crate) async fn write(&self, commands: Arc<[ByteBuf]>) -> Result<(u64, Replies), Failure> {
        let (leader, stamp) = self.admit().map_err(Failure::NotDone)?;
        self.metrics.entry_commands.observe(commands.len() as f64);
        let (responder, mut response) = OneshotResponder::new_pair();
        // Under this leadership or not at all, so that no era spans two.
        let write = self.raft.write(Batch { stamp, commands }).with_leader(leader);
        write.responder(responder).await.map_err(|_| Failure::NotDone(Cause::Stopped))?;
        let response = loop {
            match timeout(QUORUM_SILENCE, &mut response).await {
                Ok(response) => break response,
                Err(_) if self.hears_quorum() => {}
                Err(_) => return Err(Failure::Unknown(Cause::NoQuorum)),
            }
        };
        match response {
            Ok(Ok(response)) => Ok((response.log_id.index, response.data)),
            Ok(Err(ClientWriteError::ForwardToLeader(to))) => {
                Err(Failure::NotDone(Cause::redirected(&to)))
            }
            Ok(Err(ClientWriteError::LogEntryDiscarded(_))) => {
                Err(Failure::Unknown(Cause::LeaderLost))
            }
            Ok(Err(_)) | Err(_) => Err(Failure::Unknown(Cause::Stopped)),
        }
    }

    /// Checks that this node can take an entry now, and stamps it.
    pub(crate) fn admit(&self) -> Result<(LeaderId, Stamp), Cause> {
        let leader = match self.raft.as_leader() {
            Ok(leader) => *leader.leader_id(),
            Err(_) if self.raft.metrics().borrow_watched().running_state.is_err() => {
                return Err(Cause::Stopped);
            }
            Err(forward) => return Err(Cause::redirected(&forward)),
        };
        if self.space.is_nearly_full() {
            return Err(Cause::DiskFull);
        }
        let mut era = self.era.lock();
        era.take_if(|(drawn_for, _)| *drawn_for != leader);
        let (_, era) = *era.get_or_insert_with(|| (leader, rand::random()));
        Ok((leader, Stamp { time_ms: self.network.transport.local.clocks.agreed_ms(), era }))
    }

    fn hears_quorum(&self) -> bool {
        let metrics = self.raft.metrics();
        let metrics = metrics.borrow_watched();
        metrics.membership_config.voter_ids().eq([metrics.id])
            || metrics.last_quorum_acked.is_some_and(|at| at.elapsed() < QUORUM_SILENCE / 2)
    }
}
