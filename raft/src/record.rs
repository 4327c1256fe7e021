//! The stored forms of Raft's own data. Openraft's serde layouts may change with its version, so
//! none of them reaches the disk.

use std::collections::BTreeSet;

use openraft::EntryPayload;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::state::{Applied, Slot};
use crate::types::{self, Batch, LeaderId, SnapshotMeta, StoredMembership};
use crate::{Fault, NodeId, codec};

/// A value that is stored by way of a type of our own.
pub(crate) trait Record: Sized {
    type Stored: Serialize + DeserializeOwned;

    fn store(&self) -> Self::Stored;

    fn load(stored: Self::Stored) -> Self;

    fn encode(&self) -> Result<Vec<u8>, Fault> {
        Ok(codec::encode(&self.store())?)
    }

    fn decode(bytes: &[u8]) -> Result<Self, Fault> {
        Ok(Self::load(codec::decode(bytes)?))
    }
}

impl Record for NodeId {
    type Stored = u64;

    fn store(&self) -> u64 {
        self.0
    }

    fn load(stored: u64) -> Self {
        Self(stored)
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Vote {
    term: u64,
    node: NodeId,
    committed: bool,
}

impl Record for types::Vote {
    type Stored = Vote;

    fn store(&self) -> Vote {
        Vote { term: self.leader_id.term, node: self.leader_id.node_id, committed: self.committed }
    }

    fn load(Vote { term, node, committed }: Vote) -> Self {
        Self { leader_id: LeaderId { term, node_id: node }, committed }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct LogId {
    term: u64,
    leader: NodeId,
    index: u64,
}

impl Record for types::LogId {
    type Stored = LogId;

    fn store(&self) -> LogId {
        LogId { term: self.leader_id.term, leader: self.leader_id.node_id, index: self.index }
    }

    fn load(LogId { term, leader, index }: LogId) -> Self {
        Self::new(LeaderId { term, node_id: leader }, index)
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Membership {
    /// Two sets while the membership is changing, else one.
    voters: Vec<BTreeSet<NodeId>>,
    /// Voters and learners.
    nodes: Vec<NodeId>,
}

impl Record for types::Membership {
    type Stored = Membership;

    fn store(&self) -> Membership {
        let nodes = self.nodes().map(|(id, ())| *id).collect();
        Membership { voters: self.get_joint_config().clone(), nodes }
    }

    fn load(Membership { voters, nodes }: Membership) -> Self {
        Self::new_with_defaults(voters, nodes)
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Payload {
    Blank,
    Batch(Batch),
    Membership(Membership),
}

impl Record for types::Entry {
    type Stored = (LogId, Payload);

    fn store(&self) -> Self::Stored {
        let payload = match &self.payload {
            EntryPayload::Blank => Payload::Blank,
            EntryPayload::Normal(batch) => Payload::Batch(batch.clone()),
            EntryPayload::Membership(membership) => Payload::Membership(membership.store()),
        };
        (self.log_id.store(), payload)
    }

    fn load((log_id, payload): Self::Stored) -> Self {
        let payload = match payload {
            Payload::Blank => EntryPayload::Blank,
            Payload::Batch(batch) => EntryPayload::Normal(batch),
            Payload::Membership(membership) => EntryPayload::Membership(Record::load(membership)),
        };
        Self { log_id: Record::load(log_id), payload }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Progress {
    slot: Slot,
    last: Option<LogId>,
    membership_since: Option<LogId>,
    membership: Membership,
}

impl Record for Applied {
    type Stored = Progress;

    fn store(&self) -> Progress {
        let SnapshotMeta { last_log_id, last_membership } = &self.meta;
        Progress {
            slot: self.slot,
            last: last_log_id.as_ref().map(Record::store),
            membership_since: last_membership.log_id().as_ref().map(Record::store),
            membership: last_membership.membership().store(),
        }
    }

    fn load(Progress { slot, last, membership_since, membership }: Progress) -> Self {
        let last_membership =
            StoredMembership::new(membership_since.map(Record::load), Record::load(membership));
        Self { slot, meta: SnapshotMeta { last_log_id: last.map(Record::load), last_membership } }
    }
}
