//! The typed face of a group.

use std::collections::BTreeSet;
use std::marker::PhantomData;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::task::JoinSet;

use crate::message::ToLeader;
use crate::propose::Proposals;
use crate::read::Reads;
use crate::seat::{Seat, cannot_start};
use crate::transport::Lane;
use crate::{Cause, Comparison, Error, Fault, Machine, NodeId, View, codec};

/// How long a proposal or a read may take.
const DEADLINE: Duration = Duration::from_secs(20);

/// A replicated [`Machine`], of which this node may hold a replica. Cloning it is cheap.
pub struct Group<M: Machine> {
    pub(crate) handle: Arc<Handle>,
    machine: PhantomData<M>,
}

/// A seat, and the queues in front of it.
pub(crate) struct Handle {
    pub seat: Arc<Seat>,
    pub proposals: Proposals,
    reads: Reads,
    tasks: Mutex<JoinSet<()>>,
}

/// A group as this node's replica last saw it. With no replica, it is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Status {
    pub leader: Option<NodeId>,
    pub voters: Vec<NodeId>,
    /// The other members: those with no vote, and those that are gaining or losing one.
    pub learners: Vec<NodeId>,
    pub term: u64,
    /// The index of the last log entry that shows in this node's views.
    pub applied: u64,
    pub is_leader: bool,
}

/// Whom a group should consist of.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Members {
    pub voters: BTreeSet<NodeId>,
    pub learners: BTreeSet<NodeId>,
}

impl<M: Machine> Group<M> {
    pub(crate) fn new(handle: Arc<Handle>) -> Self {
        Self { handle, machine: PhantomData }
    }

    /// Runs a command on the leader, wherever that is. It replies once the command is durable on a
    /// quorum, and shows in every later [`read`](Self::read).
    ///
    /// Dropping the future does not withdraw the command.
    pub async fn propose(&self, command: &M::Command) -> Result<M::Reply, Error> {
        let encoded = codec::encode(command).map_err(|error| match error {
            codec::Error::TooLarge(bytes) => Error::TooLarge(bytes),
            error => Fault::from(error).into(),
        })?;
        let reply = self.handle.proposals.propose(M::queue_key(command), encoded).await?;
        codec::decode(&reply).map_err(|_| Error::OutcomeUnknown(Cause::BadReply))
    }

    /// A view that holds every command acknowledged before this call, on any node. It fails with
    /// [`Cause::Behind`] if this node has no replica, or one that lags.
    pub async fn read(&self) -> Result<View, Error> {
        self.handle.reads.read().await
    }

    /// Succeeds if the group has a leader with a quorum. It needs no replica.
    pub async fn probe(&self) -> Result<(), Error> {
        self.handle.probe().await
    }

    /// This node's state now. It may be behind the group's, and is empty with no replica.
    pub fn view(&self) -> View {
        self.handle.seat.space.view()
    }

    pub fn status(&self) -> Status {
        self.handle.seat.replica().map(|replica| replica.status()).unwrap_or_default()
    }

    pub fn is_held(&self) -> bool {
        self.handle.seat.replica().is_some()
    }

    /// Where to look for the leader when this node does not know it. The default is every peer.
    pub fn set_holders(&self, holders: Vec<NodeId>) {
        self.handle.seat.route.set_holders(holders);
    }

    /// The node that this one takes for the leader. It may be wrong.
    pub fn likely_leader(&self) -> NodeId {
        self.handle.seat.route.guess()
    }

    /// Opens an empty replica, unless there is one, for the leader to fill.
    pub async fn hold(&self) -> Result<(), Error> {
        self.handle.hold().await
    }

    /// Makes this node the only voter of a new group. If the node has had any part in the group,
    /// it only opens the replica. A sole voter returns with all its state readable.
    pub async fn found(&self) -> Result<(), Error> {
        self.handle.found().await
    }

    /// Erases the replica, but only if the leader confirms that this node is not a member. Returns
    /// whether it is gone.
    pub async fn discard(&self) -> Result<bool, Error> {
        self.handle.discard().await
    }

    /// On the leader, takes the group as far towards `members` as is safe now: a node votes only
    /// once it has caught up. Returns whether the group is there; until then, call it again.
    pub async fn reshape(&self, members: &Members) -> Result<bool, Error> {
        let replica = self.handle.seat.leading().map_err(Error::Unavailable)?;
        replica.reshape(members).await.map_err(Error::Unavailable)
    }

    /// On the leader, passes the lead to whichever of `heirs` is an up-to-date voter. Returns
    /// whether that happened.
    pub async fn hand_over(&self, heirs: &[NodeId]) -> bool {
        let Some(replica) = self.handle.seat.replica() else { return false };
        replica.hand_over(heirs).await
    }

    /// Has every replica digest its whole state at one log index.
    pub async fn compare(&self) -> Result<Comparison, Error> {
        self.handle.compare().await
    }
}

impl<M: Machine> Clone for Group<M> {
    fn clone(&self) -> Self {
        Self::new(self.handle.clone())
    }
}

/// The futures are boxed so that openraft is compiled here, and not in each caller's crate.
impl Handle {
    pub(crate) fn new(seat: Seat) -> Self {
        let seat = Arc::new(seat);
        let (proposals, batcher) = Proposals::new(seat.clone(), DEADLINE);
        let (reads, rounds) = Reads::new(seat.clone(), DEADLINE);
        let mut tasks = JoinSet::new();
        tasks.spawn(batcher);
        tasks.spawn(rounds);
        Self { seat, proposals, reads, tasks: Mutex::new(tasks) }
    }

    fn hold(&self) -> BoxFuture<'_, Result<(), Error>> {
        async { self.seat.hold().await.map(drop) }.boxed()
    }

    fn probe(&self) -> BoxFuture<'_, Result<(), Error>> {
        async { self.seat.ask_read_index().await.map(drop).map_err(Error::Unavailable) }.boxed()
    }

    fn discard(&self) -> BoxFuture<'_, Result<bool, Error>> {
        self.seat.discard().boxed()
    }

    fn found(&self) -> BoxFuture<'_, Result<(), Error>> {
        let found = async {
            let replica = self.seat.hold().await?;
            replica.found(&self.seat.host).await.map_err(cannot_start(self.seat.id))
        };
        found.boxed()
    }

    fn compare(&self) -> BoxFuture<'_, Result<Comparison, Error>> {
        let compared =
            self.seat.route.ask(Lane::Bulk, || ToLeader::Compare, || self.seat.compare());
        compared.map(|compared| compared.map_err(Error::Unavailable)).boxed()
    }

    /// Returns once nothing of this group reads or writes any more.
    pub(crate) async fn stop(&self) {
        let mut tasks = mem::take(&mut *self.tasks.lock());
        tasks.shutdown().await;
        self.seat.stop().await;
    }
}
