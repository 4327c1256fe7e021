//! Replaces a leader that has died, without waiting for a timer.
//!
//! A dead process closes its connections and refuses new ones, which a slow one does not. A
//! follower that sees this asks the other voters whether they do too. If a majority does, it stands
//! as if the leader had handed over to it, which lets them vote before that leader's lease is out.
//! That is safe even if they are all wrong, because no read here rests on a lease.

use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use openraft::async_runtime::WatchReceiver;
use openraft::raft::{TransferLeaderRequest, VoteRequest};
use tokio::time::{sleep, timeout};

use super::Replica;
use crate::NodeId;
use crate::message::ToReplica;
use crate::network::Network;
use crate::transport::Lane;
use crate::types::{Raft, Types};

/// The others may notice a little later. After the last poll, the election timer takes over.
const POLLS: u32 = 20;
const POLL_PAUSE: Duration = Duration::from_millis(20);
const POLL_LIMIT: Duration = Duration::from_millis(300);

pub(super) async fn watch_leader(raft: Raft, network: Network) {
    let mut losses = network.transport.local.losses.subscribe();
    while losses.changed().await.is_ok() {
        for _ in 0..POLLS {
            let Some(claim) = claim(&raft, &network) else { break };
            let server = raft.server_metrics().borrow_watched().clone();
            let voters = Vec::from_iter(server.membership_config.voter_ids());
            if !voters.contains(&server.id) {
                break;
            }
            if timeout(POLL_LIMIT, poll(&network, server.id, &voters, &claim)).await == Ok(true) {
                let handed_over = TransferLeaderRequest::new(claim.vote, server.id, None);
                raft.handle_transfer_leader(handed_over).await.ok();
            }
            sleep(POLL_PAUSE).await;
        }
    }
}

/// The vote of this replica's leader and the end of its own log, if that leader is down.
fn claim(raft: &Raft, network: &Network) -> Option<VoteRequest<Types>> {
    let server = raft.server_metrics().borrow_watched().clone();
    let last_log = raft.data_metrics().borrow_watched().last_log;
    network
        .transport
        .is_down(server.current_leader?)
        .then(|| VoteRequest::new(server.vote, last_log))
}

/// Whether a majority of `voters`, with this node, supports the claim.
async fn poll(
    network: &Network,
    me: NodeId,
    voters: &[NodeId],
    claim: &VoteRequest<Types>,
) -> bool {
    let others = voters.iter().filter(|voter| **voter != me);
    let ask =
        |voter: &NodeId| network.call(*voter, Lane::Urgent, ToReplica::Succeed(claim.clone()));
    let mut answers = FuturesUnordered::from_iter(others.map(ask));
    let mut missing = voters.len() / 2;
    while missing > 0
        && let Some(answer) = answers.next().await
    {
        missing -= usize::from(answer == Ok(true));
    }
    missing == 0
}

impl Replica {
    pub(crate) fn supports(&self, theirs: &VoteRequest<Types>) -> bool {
        claim(&self.raft, &self.network)
            .is_some_and(|ours| ours.vote == theirs.vote && ours.last_log_id <= theirs.last_log_id)
    }
}
