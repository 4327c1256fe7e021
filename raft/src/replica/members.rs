//! What a leader does to its group: changes its members, and passes on the lead.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use openraft::async_runtime::WatchReceiver;
use openraft::errors::{ClientWriteError, RaftError};
use openraft::{ChangeMembers, Instant, RaftMetrics};
use tokio::time::timeout;

use super::Replica;
use crate::types::Types;
use crate::{Cause, Members, NodeId};

/// A replica this close to the end of the log can vote or lead without holding anyone up.
const CAUGHT_UP_ENTRIES: u64 = 64;

/// A replica that has not answered for longer is not counted on.
const ANSWERED_WITHIN: Duration = Duration::from_millis(600);

const CHANGE_LIMIT: Duration = Duration::from_secs(5);
const HAND_OVER_LIMIT: Duration = Duration::from_secs(2);

impl Replica {
    pub(crate) fn reshape<'a>(&'a self, wanted: &'a Members) -> BoxFuture<'a, Result<bool, Cause>> {
        self.step_towards(wanted).boxed()
    }

    async fn step_towards(&self, wanted: &Members) -> Result<bool, Cause> {
        self.raft.as_leader().map_err(|forward| Cause::redirected(&forward))?;
        let metrics = self.raft.metrics().borrow_watched().clone();
        let membership = metrics.membership_config.membership();
        let present = BTreeSet::from_iter(membership.nodes().map(|(node, ())| *node));
        let voters = BTreeSet::from_iter(membership.voter_ids());
        let everyone = &wanted.voters | &wanted.learners;

        let missing = &everyone - &present;
        if !missing.is_empty() {
            self.change(ChangeMembers::AddNodes(missing.into_iter().map(|id| (id, ())).collect()))
                .await?;
        }
        if *membership.get_joint_config() != [wanted.voters.clone()] {
            let ready = BTreeSet::from_iter(self.caught_up(&metrics));
            // Never to a set of voters that would have no quorum.
            if !(&wanted.voters - &voters).is_subset(&ready)
                || (&wanted.voters & &ready).len() <= wanted.voters.len() / 2
            {
                return Ok(false);
            }
            let heirs = Vec::from_iter(wanted.voters.iter().copied());
            if !wanted.voters.contains(&metrics.id) && self.hand_over(&heirs).await {
                return Ok(false);
            }
            self.change(ChangeMembers::ReplaceAllVoters(wanted.voters.clone())).await?;
        }
        if !wanted.voters.contains(&metrics.id) {
            self.hand_over(&Vec::from_iter(wanted.voters.iter().copied())).await;
            return Ok(false);
        }
        let spare = &present - &everyone;
        if !spare.is_empty() {
            self.change(ChangeMembers::RemoveNodes(spare)).await?;
        }
        Ok(true)
    }

    async fn change(&self, change: ChangeMembers<NodeId, ()>) -> Result<(), Cause> {
        match timeout(CHANGE_LIMIT, self.raft.change_membership(change, true)).await {
            Ok(Ok(_)) => Ok(()),
            Ok(Err(RaftError::Fatal(_))) => Err(Cause::Stopped),
            Ok(Err(RaftError::APIError(ClientWriteError::ForwardToLeader(to)))) => {
                Err(Cause::redirected(&to))
            }
            // An earlier change, or this leader's first entry, has yet to be committed.
            Ok(Err(_)) | Err(_) => Err(Cause::NoQuorum),
        }
    }

    /// The members that answer and have nearly all of the log, furthest first.
    fn caught_up(&self, metrics: &RaftMetrics<Types>) -> Vec<NodeId> {
        let end = metrics.last_log_index.unwrap_or(0);
        let answers = |node: &NodeId| {
            let last = metrics.heartbeat.as_ref().and_then(|all| *all.get(node)?);
            let recent = last.is_some_and(|at| at.into_inner().elapsed() < ANSWERED_WITHIN);
            *node == metrics.id || (recent && self.network.transport.is_up(*node))
        };
        let progress = metrics.replication.iter().flatten();
        let mut members = Vec::from_iter(progress.filter_map(|(node, matched)| {
            let lag = end.saturating_sub((*matched)?.index);
            (lag <= CAUGHT_UP_ENTRIES && answers(node)).then_some((lag, *node))
        }));
        members.sort_unstable();
        members.into_iter().map(|(_, node)| node).collect()
    }

    pub(crate) fn hand_over<'a>(&'a self, heirs: &'a [NodeId]) -> BoxFuture<'a, bool> {
        let metrics = self.raft.metrics().borrow_watched().clone();
        let (me, voters) = (metrics.id, Vec::from_iter(metrics.membership_config.voter_ids()));
        let fit = |node: &NodeId| *node != me && heirs.contains(node) && voters.contains(node);
        let heir = self.caught_up(&metrics).into_iter().find(fit);
        let handed_over = async move {
            self.raft.trigger().transfer_leader(heir?).await.ok()?;
            let succeeded =
                |now: &RaftMetrics<Types>| now.current_leader.is_some_and(|id| id != me);
            self.raft.wait(Some(HAND_OVER_LIMIT)).metrics(succeeded, "hand over").await.ok()?;
            tracing::info!(group = %self.network.group, to = heir?.0, "handed over");
            heir
        };
        handed_over.map(|heir| heir.is_some()).boxed()
    }
}
