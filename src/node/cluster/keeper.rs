//! What every node does about the topology: it opens the replicas that it should hold, erases those
//! that it should not, and changes the members of the groups that it leads.

use std::time::Duration;

use futures::future::join_all;
use tidemark_raft::{Error, Group, GroupId, Members};
use tidemark_storage::control::{Edit, Topology, Voters};
use tidemark_storage::shard::Shard;
use tokio::time::timeout;

use super::Cluster;
use super::plan::COPIES;
use crate::node::groups::problem;
use crate::service::Result;

/// Between rounds while there is work left, and while there is none. A new leader finds its work
/// only by looking.
const BUSY_PAUSE: Duration = Duration::from_millis(50);
const IDLE_PAUSE: Duration = Duration::from_secs(1);

impl Cluster {
    /// Returns once this node has been removed.
    pub(super) async fn keep(&self) {
        let mut seen = None;
        while !self.groups.topology().removed.contains(&self.id()) {
            let (changed, revision) = (self.groups.revision.changed(), self.groups.revision.get());
            if seen != Some(revision) {
                match self.groups.refresh().await {
                    Ok(_) => seen = Some(revision),
                    Err(problem) => tracing::error!(%problem, "cannot follow the topology"),
                }
            }
            let settled = self.keep_once(&self.groups.topology()).await.unwrap_or_else(|problem| {
                tracing::debug!(%problem, "cannot bring the replicas in line yet");
                false
            });
            timeout(if settled { IDLE_PAUSE } else { BUSY_PAUSE }, changed).await.ok();
        }
    }

    /// Gives whether there is nothing left to do.
    async fn keep_once(&self, topology: &Topology) -> Result<bool> {
        let mut shards = self.groups.attached();
        shards.retain(|id, _| topology.voters.contains_key(id));
        for (id, shard) in &shards {
            if topology.voters[id].contains(&self.id()) {
                shard.group.hold().await.map_err(problem)?;
            }
        }
        // An old plan is safe to follow, but it would undo the work of a newer one.
        if self.groups.control_revision().is_none() {
            return Ok(false);
        }
        if topology.nodes.get(&self.id()).is_some_and(|known| *known != self.description()) {
            self.groups.edit(Edit::Describe(self.id(), self.description())).await?;
        }
        self.found_shards(topology).await?;
        self.offer_shards(topology).await?;
        let shards = shards.iter().map(|(id, it)| self.keep_shard(&it.group, &topology.voters[id]));
        let (control, shards) = tokio::join!(self.keep_control(topology), join_all(shards));
        let settled = shards.into_iter().chain([control]).collect::<Result<Vec<_>, _>>();
        Ok(settled.map_err(problem)?.into_iter().all(|settled| settled)
            && topology.unready.is_empty())
    }

    pub(super) async fn found_shards(&self, topology: &Topology) -> Result<()> {
        let is_mine = |id: &&GroupId| topology.voters[id].contains(&self.id());
        for id in topology.unfounded.iter().filter(is_mine) {
            self.groups.attached()[id].group.found().await.map_err(problem)?;
            self.groups.edit(Edit::Founded(*id)).await?;
        }
        Ok(())
    }

    /// A shard's leader says when it has its copies.
    async fn offer_shards(&self, topology: &Topology) -> Result<()> {
        let copies = topology.staying().count().min(COPIES);
        for id in topology.unready.iter().filter(|_| topology.leaving.is_empty()) {
            let status = self.groups.attached()[id].group.status();
            if status.is_leader && status.voters.len() >= copies {
                self.groups.edit(Edit::Ready(*id)).await?;
            }
        }
        Ok(())
    }

    async fn keep_control(&self, topology: &Topology) -> Result<bool, Error> {
        let control = &self.groups.control;
        match topology.voters.get(&Topology::CONTROL) {
            Some(voters) if control.status().is_leader => {
                let learners = topology.nodes.keys().filter(|node| !voters.contains(node));
                control
                    .reshape(&Members {
                        voters: voters.clone(),
                        learners: learners.copied().collect(),
                    })
                    .await
            }
            Some(voters) => Ok(control.status().voters.iter().eq(voters)),
            None => Ok(true),
        }
    }

    async fn keep_shard(&self, group: &Group<Shard>, voters: &Voters) -> Result<bool, Error> {
        let status = group.status();
        if status.is_leader {
            // The control group grows first, so that whoever sees a shard with three voters can
            // count on the cluster to outlive a node.
            let control_voters = self.groups.control.status().voters.len();
            if voters.len() > control_voters.max(status.voters.len()) {
                return Ok(false);
            }
            group.reshape(&Members { voters: voters.clone(), ..Members::default() }).await
        } else if voters.contains(&self.id()) {
            Ok(status.voters.iter().eq(voters) && status.learners.is_empty())
        } else {
            group.discard().await
        }
    }
}
