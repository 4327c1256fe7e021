//! The typed face of a group.

use std::marker::PhantomData;
use std::sync::Arc;

use crate::replica::Replica;
use crate::{Cause, Error, Fault, Machine, NodeId, View, codec};

/// A replicated [`Machine`]. Cloning it is cheap.
pub struct Group<M: Machine> {
    pub(crate) replica: Arc<Replica>,
    machine: PhantomData<M>,
}

/// A group as this node last saw it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Status {
    pub leader: Option<NodeId>,
    pub voters: Vec<NodeId>,
    pub term: u64,
    /// The index of the last log entry that shows in this node's views.
    pub applied: u64,
    pub is_leader: bool,
}

impl<M: Machine> Group<M> {
    pub(crate) fn new(replica: Arc<Replica>) -> Self {
        Self { replica, machine: PhantomData }
    }

    /// Runs a command, and replies once it is durable on a quorum and shows in new views.
    ///
    /// Dropping the future does not withdraw the command.
    pub async fn propose(&self, command: &M::Command) -> Result<M::Reply, Error> {
        let command = codec::encode(command).map_err(|error| match error {
            codec::Error::TooLarge(bytes) => Error::TooLarge(bytes),
            error => Fault::from(error).into(),
        })?;
        let reply = self.replica.proposals.propose(command).await?;
        codec::decode(&reply).map_err(|_| Error::OutcomeUnknown(Cause::BadReply))
    }

    /// A view that holds every command acknowledged before this call, on any node.
    pub async fn read(&self) -> Result<View, Error> {
        self.replica.reads.read().await
    }

    /// This replica's state now. It may be behind the group's.
    pub fn view(&self) -> View {
        self.replica.space.view()
    }

    pub fn status(&self) -> Status {
        self.replica.status()
    }
}

impl<M: Machine> Clone for Group<M> {
    fn clone(&self) -> Self {
        Self::new(self.replica.clone())
    }
}
