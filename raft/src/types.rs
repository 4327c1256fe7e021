//! The types that openraft is instantiated with.
//!
//! Commands and replies cross it as bytes. So it is compiled once, here, whatever the machines, and
//! one transport can carry every group.

use std::fmt;
use std::sync::Arc;

use openraft::type_config::alias;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::state::StateMachine;
use crate::{NodeId, Stamp};

openraft::declare_raft_types!(
    pub(crate) Types:
        D = Batch,
        R = Replies,
        NodeId = NodeId,
        Node = (),
        Responder<T> = openraft::impls::OneshotResponder<Self, T>,
);

pub(crate) type Raft = openraft::Raft<Types, StateMachine>;
pub(crate) type Entry = alias::EntryOf<Types>;
pub(crate) type LeaderId = alias::LeaderIdOf<Types>;
pub(crate) type LogId = alias::LogIdOf<Types>;
pub(crate) type Membership = alias::MembershipOf<Types>;
pub(crate) type SnapshotMeta = alias::SnapshotMetaOf<Types>;
pub(crate) type StoredMembership = alias::StoredMembershipOf<Types>;
pub(crate) type Vote = alias::VoteOf<Types>;

/// The encoded commands that share a log entry. With none, it is a mark at which each replica
/// digests its state.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Batch {
    pub stamp: Stamp,
    pub commands: Arc<[ByteBuf]>,
}

/// A batch's encoded replies, in order. `None` stands for one that could not be encoded.
pub(crate) type Replies = Vec<Option<Vec<u8>>>;

impl fmt::Display for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} commands", self.commands.len())
    }
}

/// Openraft logs entries, and commands hold users' names and secrets.
impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
