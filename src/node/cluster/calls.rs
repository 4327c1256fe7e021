//! What the nodes of a cluster ask of each other, above Raft.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, join_all};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tidemark_protocol::wire::IndexReport;
use tidemark_protocol::{Code, Problem};
use tidemark_raft::{GroupId, Host, NodeId, Status, codec};
use tidemark_storage::control::Topology;
use tokio::time::timeout;

use super::Cluster;
use crate::node::groups::errand::{Errand, read, report};
use crate::node::groups::loan::Reading;
use crate::node::keyring::Master;
use crate::regions;
use crate::search::Task;
use crate::service::Result;

/// A node that takes longer to report counts as down.
const REPORT_LIMIT: Duration = Duration::from_secs(2);

#[derive(Serialize, Deserialize)]
pub(in crate::node) enum Call {
    Errand(GroupId, Errand),
    Report,
    /// The answer is empty unless it was done.
    HandOver {
        group: GroupId,
        to: NodeId,
    },
    ReadLent(Reading),
    /// The answer is the newer of that and the node's own.
    MasterKey(Master),
    Index(Task),
    Region(regions::Task),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Report {
    pub(super) can_lead: bool,
    /// Of each replica that the node holds.
    pub(super) groups: BTreeMap<GroupId, Status>,
}

/// The reports of the nodes that answered.
pub(super) struct Survey(pub(super) BTreeMap<NodeId, Report>);

impl Call {
    /// None if no answer came.
    pub(in crate::node) async fn send(self, host: &Host, to: NodeId) -> Option<Vec<u8>> {
        host.call(to, codec::encode(&self).ok()?).await.ok()
    }
}

impl Survey {
    /// The group as its leader sees it, or else as the replica that has come furthest does.
    pub(super) fn group(&self, id: GroupId) -> Option<&Status> {
        let seen = self.0.values().filter_map(|report| report.groups.get(&id));
        seen.max_by_key(|status| (status.is_leader, status.term, status.applied))
    }
}

impl Cluster {
    pub(super) async fn survey(&self, topology: &Topology) -> Survey {
        let ask = async |node: NodeId| {
            if node == self.id() {
                return Some((node, self.report()));
            }
            let host = Some(&self.groups.host).filter(|host| host.is_up(node))?;
            let report = timeout(REPORT_LIMIT, Call::Report.send(host, node)).await.ok()??;
            Some((node, codec::decode(&report).ok()?))
        };
        Survey(
            join_all(topology.nodes.keys().copied().map(ask)).await.into_iter().flatten().collect(),
        )
    }

    /// Has each other node do the task for its own index. None stands for one that did not answer.
    pub(crate) async fn ask_others(
        &self,
        task: Task,
    ) -> Vec<(NodeId, Option<Result<IndexReport>>)> {
        let topology = self.groups.topology();
        let ask = async |node: NodeId| (node, self.ask(node, Call::Index(task)).await);
        join_all(topology.nodes.keys().copied().filter(|node| *node != self.id()).map(ask)).await
    }

    /// The answers of the nodes that give one, this one included.
    pub(crate) async fn ask_all<T: DeserializeOwned>(&self, task: regions::Task) -> Vec<Result<T>> {
        let topology = self.groups.topology();
        let asks = topology.nodes.keys().map(|node| self.ask(*node, Call::Region(task)));
        join_all(asks).await.into_iter().flatten().collect()
    }

    pub(crate) async fn ask_leader(&self, group: GroupId, task: regions::Task) -> Result<()> {
        let leader = match self.groups.attached().get(&group) {
            Some(shard) => shard.group.likely_leader(),
            None => self.groups.control.likely_leader(),
        };
        let silent = || Err(Problem::new(Code::Unavailable, format!("node {leader} is silent")));
        self.ask(leader, Call::Region(task)).await.unwrap_or_else(silent)
    }

    async fn ask<T: DeserializeOwned>(&self, node: NodeId, call: Call) -> Option<Result<T>> {
        let answer = match &self.groups.host {
            _ if node == self.id() => self.answer_here(call).await?,
            host if host.is_up(node) => call.send(host, node).await?,
            _ => return None,
        };
        (!answer.is_empty()).then(|| read(&answer))
    }

    /// It is boxed, since an answer may involve another call.
    fn answer_here(&self, call: Call) -> BoxFuture<'_, Option<Vec<u8>>> {
        self.answer(call).boxed()
    }

    fn report(&self) -> Report {
        let held = self.groups.attached().into_iter().filter(|(_, shard)| shard.group.is_held());
        let mut groups = BTreeMap::from_iter(held.map(|(id, shard)| (id, shard.group.status())));
        groups.insert(Topology::CONTROL, self.groups.control.status());
        Report { can_lead: self.can_lead(), groups }
    }

    pub(super) async fn answer(&self, call: Call) -> Option<Vec<u8>> {
        match call {
            Call::Errand(shard, errand) => errand.run(&self.service().ok()?, shard).await,
            Call::Report => codec::encode(&self.report()).ok(),
            Call::ReadLent(reading) => self.groups.read_lent(reading).await,
            Call::MasterKey(offered) => codec::encode(&self.adopt(offered).await.ok()?).ok(),
            Call::Index(task) => Some(report(Box::pin(task.run(&self.service().ok()?)).await)),
            Call::Region(task) => Some(task.report(&self.service().ok()?).await),
            Call::HandOver { group, to } => {
                let handed_over = match group {
                    Topology::CONTROL => self.groups.control.hand_over(&[to]).await,
                    shard => self.groups.attached().get(&shard)?.group.hand_over(&[to]).await,
                };
                handed_over.then(|| vec![1])
            }
        }
    }
}

impl tidemark_raft::Service for Cluster {
    fn call(self: Arc<Self>, _: NodeId, request: Vec<u8>) -> BoxFuture<'static, Vec<u8>> {
        let answer = async move { self.answer(codec::decode(&request).ok()?).await };
        answer.map(Option::unwrap_or_default).boxed()
    }

    fn knock(self: Arc<Self>, request: Vec<u8>) -> BoxFuture<'static, Vec<u8>> {
        async move { self.answer_knock(&request).await }.boxed()
    }
}
