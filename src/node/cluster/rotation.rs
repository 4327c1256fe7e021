//! Rotating the master key. Each node seals its own keyring, so none depends on which key another
//! has. They agree only so that the operator has one key to keep: two nodes that compare keys both
//! take the newer, and the control group's leader compares with every node.

use std::time::Duration;

use futures::future::join_all;
use tidemark_protocol::{Code, Problem, wire};
use tidemark_raft::{NodeId, codec};
use tidemark_storage::control::{Command, Topology};
use tokio::time::{sleep, timeout};

use super::{Call, Cluster};
use crate::node::keyring::{Keyring, Master};
use crate::service::{Result, blocking};

const COMPARE_EVERY: Duration = Duration::from_secs(2);

/// A node that takes longer counts as down.
const ANSWER_LIMIT: Duration = Duration::from_secs(10);

impl Cluster {
    pub(crate) async fn rotate_master_key(&self) -> Result<wire::KeyRotation> {
        // A place in the log outranks every earlier rotation, even one that only a dead node knows.
        self.groups.propose_control(Command::Tick).await?;
        let position = self.groups.control.status().applied;
        let generation = position.max(self.keyring()?.master.generation + 1);
        self.adopt(Master { generation, secret: rand::random() }).await?;
        self.groups.refresh().await?;
        Ok(wire::KeyRotation {
            node: self.id().to_string(),
            key_file: self.data.master_key().display().to_string(),
            pending_nodes: self.compare_keys().await?.iter().map(NodeId::to_string).collect(),
        })
    }

    pub(super) async fn spread_master_key(&self) {
        loop {
            sleep(COMPARE_EVERY).await;
            if self.groups.leads(Topology::CONTROL) {
                self.compare_keys().await.ok();
            }
        }
    }

    /// Gives the nodes that are not known to have this node's key.
    async fn compare_keys(&self) -> Result<Vec<NodeId>> {
        let (host, ours) = (&self.groups.host, self.keyring()?.master);
        let compare = move |node| async move {
            let host = Some(host).filter(|host| host.is_up(node))?;
            let answer =
                timeout(ANSWER_LIMIT, Call::MasterKey(ours).send(host, node)).await.ok()??;
            self.adopt(codec::decode(&answer).ok()?).await.ok()
        };
        let others = Vec::from_iter(self.groups.topology().staying().filter(|it| *it != self.id()));
        let answers = join_all(others.iter().copied().map(compare)).await;
        let silent = others.into_iter().zip(answers).filter(|(_, answer)| answer.is_none());
        Ok(silent.map(|(node, _)| node).collect())
    }

    /// Durably takes the key if it is newer than this node's. Gives the one that the node then has.
    pub(super) async fn adopt(&self, offered: Master) -> Result<Master> {
        let (service, data) = (self.service()?, self.data.clone());
        let adopted = blocking(move || {
            let _exclusive = service.foundation.rotating.lock();
            let mut keyring = service.foundation.keyring.lock().clone();
            if offered > keyring.master {
                keyring.master = offered;
                keyring.save(&data)?;
                *service.foundation.keyring.lock() = keyring.clone();
                let file = data.master_key();
                tracing::warn!(file = file.to_str(), "the master key is new; keep a copy of it");
            }
            anyhow::Ok(keyring.master)
        });
        adopted.await.map_err(|error| {
            tracing::error!(error = format!("{error:#}"), "cannot save the new master key");
            Problem::new(Code::Internal, format!("{error:#}"))
        })
    }

    pub(super) fn keyring(&self) -> Result<Keyring> {
        Ok(self.service()?.foundation.keyring.lock().clone())
    }
}
