//! Work that needs a replica of a shard, sent by a node that has none to one that has.
//!
//! Answers travel as JSON, because many are wire types, which the binary codec cannot carry.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tidemark_protocol::{Code, NamespaceId, Problem, TokenId};
use tidemark_raft::{GroupId, NodeId};

use super::{Awaited, Groups, Result, problem};
use crate::jobs::collect;
use crate::node::cluster::Call;
use crate::search::Lookup;
use crate::service::{Plan, Service, Subject, query};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Errand {
    Query(query::Asked, query::Any),
    Wait(Awaited),
    WriteSnapshot(NamespaceId, Subject),
    Collect(NamespaceId, collect::Mode),
    Plan(NamespaceId, TokenId, Box<Plan>),
    Search(Lookup),
    /// See [`super::loan`].
    Lend,
}

/// What a node that did an errand says. One that could not, for want of a replica, says nothing.
pub(crate) fn report<T: Serialize>(outcome: Result<T>) -> Vec<u8> {
    serde_json::to_vec(&outcome).expect("answers serialise")
}

impl Groups {
    /// The future is boxed, so that requests which never need it stay small.
    pub(crate) fn send<T: DeserializeOwned + Send>(
        &self,
        shard: GroupId,
        errand: Errand,
    ) -> BoxFuture<'_, Result<T>> {
        let sent = async move {
            let group = self.shard(shard).await?.group;
            for _before_and_after_finding_the_leader in 0..2 {
                for node in self.holders(shard, group.likely_leader(), &errand) {
                    match Call::Errand(shard, errand.clone()).send(&self.host, node).await {
                        Some(report) if !report.is_empty() => return read(&report),
                        None if !errand.is_repeatable() => {
                            let detail = "the node that was doing it stopped answering";
                            return Err(Problem::new(Code::OutcomeUnknown, detail));
                        }
                        _ => {}
                    }
                }
                group.probe().await.map_err(problem)?;
            }
            Err(Problem::new(Code::Unavailable, format!("no node with shard {shard} answers")))
        };
        sent.boxed()
    }

    /// The leader answers a read with the fewest hops. Waits are spread over all the replicas.
    fn holders(&self, shard: GroupId, leader: NodeId, errand: &Errand) -> Vec<NodeId> {
        let mut nodes = vec![leader];
        let topology = self.topology();
        nodes.extend(topology.voters.get(&shard).into_iter().flatten().filter(|id| **id != leader));
        nodes.retain(|node| *node != self.host.node_id() && self.host.is_up(*node));
        if let Errand::Wait(awaited) = errand {
            let turn = awaited.namespace().0 as usize % nodes.len().max(1);
            nodes.rotate_left(turn);
        }
        nodes
    }
}

impl Errand {
    /// A second run of a plan would take the first one's changes for somebody else's.
    fn is_repeatable(&self) -> bool {
        !matches!(self, Self::Plan(.., plan) if !plan.is_preview())
    }

    /// Runs it on this node if that has a replica, and else on one that has.
    pub(crate) async fn anywhere<T: DeserializeOwned + Send>(
        self,
        service: &Arc<Service>,
        shard: GroupId,
    ) -> Result<T> {
        match self.clone().run(service, shard).await {
            Some(report) => read(&report),
            None => service.groups.send(shard, self).await,
        }
    }

    /// None if this node has no replica that is up to date.
    pub(in crate::node) async fn run(
        self,
        service: &Arc<Service>,
        shard: GroupId,
    ) -> Option<Vec<u8>> {
        let groups = &service.groups;
        Some(match self {
            Self::Query(asked, query) => match groups.view(shard).await.transpose()? {
                Ok(view) => query.report(view, asked).await,
                Err(problem) => report::<()>(Err(problem)),
            },
            Self::Lend => report(groups.view(shard).await.transpose()?.map(|it| groups.lend(it))),
            Self::Search(lookup) if groups.holds(shard) => lookup.report(service).await,
            Self::Search(_) => return None,
            Self::Wait(awaited) => report(groups.wait_here(shard, awaited).await.transpose()?),
            Self::WriteSnapshot(namespace, subject) => {
                let written =
                    async { service.scope(namespace).await?.write_snapshot_here(subject).await };
                report(written.await.transpose()?)
            }
            Self::Collect(namespace, mode) => {
                groups.view(shard).await.transpose()?.ok()?;
                report(Box::pin(collect::run(service, namespace, mode)).await)
            }
            Self::Plan(namespace, token, plan) => {
                groups.view(shard).await.transpose()?.ok()?;
                Box::pin(plan.report(service, namespace, token)).await
            }
        })
    }
}

pub(crate) fn read<T: DeserializeOwned>(report: &[u8]) -> Result<T> {
    serde_json::from_slice(report).unwrap_or_else(|error| {
        Err(Problem::new(Code::Internal, format!("cannot read another node's answer: {error}")))
    })
}
