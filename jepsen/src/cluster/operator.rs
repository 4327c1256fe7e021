//! What an operator does. Other faults may be under way, so each step is repeated until it succeeds.

use std::iter::once;
use std::time::Duration;

use anyhow::{Result, ensure};
use tidemark_protocol::wire::{GroupStatus, Grow, Health, Invite};

use super::{Cluster, Node};
use crate::service::{RECOVERY_LIMIT, Service, eventually};

/// At least, so that leaders and replicas are on different nodes.
const SHARDS: usize = 3;

const STEP_LIMIT: Duration = Duration::from_secs(180);

impl Cluster {
    pub(super) async fn grow(&self, service: &Service) -> Result<()> {
        service.patient.grow(&Grow { shards: SHARDS.max(self.nodes.len()) }).await?;
        self.await_whole(service).await
    }

    /// Makes a new node in this place, on an empty folder.
    pub(crate) async fn join(&self, service: &Service, node: &Node) -> Result<()> {
        eventually(STEP_LIMIT, async || {
            node.kill()?;
            self.remove(service, node).await?;
            node.wipe(service.patient.invite(&Invite { expires_in: 3600 }).await?.ticket)?;
            self.start(node);
            self.await_ready(node).await
        })
        .await
    }

    /// Removes whichever member is in this place, dead or alive.
    pub(crate) async fn remove(&self, service: &Service, node: &Node) -> Result<()> {
        eventually(STEP_LIMIT, async || {
            let members = service.patient.cluster_status().await?.nodes;
            let Some(member) = members.iter().find(|it| it.url == node.url()) else {
                return Ok(());
            };
            if !member.leaving {
                service.patient.remove_node(&member.id).await?;
            }
            anyhow::bail!("node {} is still a member, as {}", node.index, member.id)
        })
        .await
    }

    /// Returns when every node is up, and every group has a leader and its replicas in place.
    pub(crate) async fn await_whole(&self, service: &Service) -> Result<()> {
        eventually(STEP_LIMIT, async || {
            let status = service.patient.cluster_status().await?;
            let up = status.nodes.iter().filter(|it| it.up).count();
            let is_whole = status.health == Health::Healthy
                && up == self.nodes.len()
                && status.shards.len() >= SHARDS;
            ensure!(is_whole, "the cluster is not whole: {}", serde_json::to_string(&status)?);
            Ok(())
        })
        .await
    }
}

/// Every replica must give a digest, since one that gives none agrees with anything.
pub(crate) async fn compare_digests(service: &Service) -> Result<Vec<String>> {
    eventually(RECOVERY_LIMIT, async || {
        let status = service.patient.compare_replicas().await?;
        let groups = || once(&status.control).chain(&status.shards);
        let differ = |group: &&GroupStatus| {
            let digests: Vec<_> = group.replicas.iter().flat_map(|it| &it.digest).collect();
            digests.iter().any(|digest| *digest != digests[0])
        };
        let describe = |it: &GroupStatus| format!("group {} differs: {:?}", it.id, it.replicas);
        let complaints: Vec<_> = groups().filter(differ).map(describe).collect();
        let is_complete = groups().all(|group| {
            !group.replicas.is_empty() && group.replicas.iter().all(|it| it.digest.is_some())
        });
        ensure!(is_complete || !complaints.is_empty(), "a replica gave no digest");
        Ok(complaints)
    })
    .await
}
