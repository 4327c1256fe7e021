//! The cluster as its nodes report it now.

use tidemark_protocol::wire::{
    ClusterStatus, GroupStatus, Health, NodeStatus, ReplicaRole, ReplicaStatus,
};
use tidemark_raft::{Comparison, GroupId, NodeId};
use tidemark_storage::control::Topology;

use super::Cluster;
use super::calls::Survey;
use crate::node::groups::problem;
use crate::service::Result;

impl Cluster {
    pub(crate) async fn status(&self, digests: bool) -> Result<ClusterStatus> {
        let loads = self.groups.read_control(|control| control.loads()).await?;
        let topology = self.groups.refresh().await?;
        let survey = self.survey(&topology).await;

        let mut control = describe(&topology, &survey, Topology::CONTROL, loads.values().sum());
        let shards = loads.iter().map(|(id, load)| describe(&topology, &survey, *id, *load));
        let mut shards = Vec::from_iter(shards);
        if digests {
            add_digests(&mut control, self.groups.control.compare().await.map_err(problem)?);
            // One at a time, since each reads all of a shard on three nodes.
            for shard in shards.iter_mut().filter(|shard| shard.health != Health::Unavailable) {
                let group = self.groups.attached()[&GroupId(shard.id)].group.clone();
                add_digests(shard, group.compare().await.map_err(problem)?);
            }
        }
        let nodes = topology.nodes.iter().map(|(id, node)| NodeStatus {
            id: id.to_string(),
            url: node.url.clone(),
            peer_address: node.address.clone(),
            zone: node.zone.clone(),
            up: survey.0.contains_key(id),
            leaving: topology.leaving.contains(id),
        });
        let health = shards.iter().map(|shard| shard.health).fold(control.health, Health::max);
        let is_growing = shards.len() < topology.shard_count();
        let health = if is_growing { health.max(Health::Degraded) } else { health };
        Ok(ClusterStatus { health, nodes: nodes.collect(), control, shards })
    }
}

fn describe(topology: &Topology, survey: &Survey, id: GroupId, namespaces: u64) -> GroupStatus {
    let planned = &topology.voters[&id];
    let status = survey.group(id).cloned().unwrap_or_default();
    let leader = status.leader.filter(|_| status.is_leader);
    let voters =
        if status.voters.is_empty() { Vec::from_iter(planned.clone()) } else { status.voters };
    let applied = |node: &NodeId| Some(survey.0.get(node)?.groups.get(&id)?.applied);
    let answering = voters.iter().filter_map(applied).count();
    // Nodes report at different moments, so a follower may seem to be ahead.
    let replica = |node: &NodeId, role| ReplicaStatus {
        node: node.to_string(),
        role: if leader == Some(*node) { ReplicaRole::Leader } else { role },
        lag: applied(node).map(|applied| status.applied.saturating_sub(applied)),
        digest: None,
    };
    let replicas = (voters.iter().map(|node| replica(node, ReplicaRole::Follower)))
        .chain(status.learners.iter().map(|node| replica(node, ReplicaRole::Learner)));
    let is_whole = answering == voters.len()
        && voters.iter().eq(planned)
        && voters.len() >= topology.staying().count().min(super::plan::COPIES);
    GroupStatus {
        id: id.0,
        leader: leader.map(|leader| leader.to_string()),
        voters: voters.iter().map(NodeId::to_string).collect(),
        health: match leader {
            Some(_) if is_whole => Health::Healthy,
            Some(_) if answering > voters.len() / 2 => Health::Degraded,
            _ => Health::Unavailable,
        },
        term: status.term,
        namespaces,
        replicas: replicas.collect(),
        digests_agree: None,
    }
}

fn add_digests(group: &mut GroupStatus, Comparison { digests, .. }: Comparison) {
    for (node, digest) in &digests {
        if let Some(replica) = group.replicas.iter_mut().find(|it| it.node == node.to_string()) {
            replica.digest = digest.map(|digest| format!("{digest:032x}"));
        }
    }
    let given = digests.values().flatten();
    group.digests_agree = Some(given.clone().min() == given.max());
}
