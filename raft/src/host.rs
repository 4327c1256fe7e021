//! One node's database, its fsync thread, its transport and its groups.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU64;
use std::panic::resume_unwind;
use std::path::Path;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::{BoxFuture, join_all};
use parking_lot::RwLock;
use prometheus::Registry;
use serde_bytes::ByteBuf;
use tokio::net::TcpListener;
use tokio::sync::Mutex;
use tokio::task::{JoinSet, spawn_blocking};

use crate::db::Db;
use crate::disk::Disk;
use crate::fault::Alarm;
use crate::group::Handle;
use crate::journal::Journal;
use crate::kv::Pair;
use crate::message::{Dispatcher, Request};
use crate::metrics::Metrics;
use crate::salvage::{reach, salvage};
use crate::seat::{NewLogic, Seat};
use crate::state::Space;
use crate::transport::{self, Lane, Transport, Witness};
use crate::{
    Authority, CallError, Cause, Error, Group, GroupId, Machine, NodeId, Service, View, state,
};

/// Cloning it is cheap. The directory is held until the last host, [`Group`] and
/// [`View`] is dropped.
#[derive(Clone)]
pub struct Host {
    pub(crate) shared: Arc<Shared>,
    groups: Arc<Groups>,
    /// The task that listens for peers. The lock is also held while a group is attached.
    listening: Arc<Mutex<JoinSet<()>>>,
}

/// `None` after shutdown.
pub(crate) type Groups = RwLock<Option<BTreeMap<GroupId, Arc<Handle>>>>;

/// What the groups of a node have in common.
pub(crate) struct Shared {
    pub node: NodeId,
    pub db: Arc<Db>,
    pub journal: Arc<Journal>,
    pub transport: Arc<Transport>,
    pub metrics: Metrics,
    pub alarm: Alarm,
}

impl Host {
    /// Opens the database in `dir`, or creates it under a fresh node id. It refuses one that has
    /// lost writes that it had synced.
    pub async fn open(dir: &Path, metrics: &Registry) -> Result<Self, Error> {
        Self::open_keeping(dir, metrics, None).await
    }

    /// The same, with how many entries each log keeps for replicas that lag, if not the default.
    pub async fn open_keeping(
        dir: &Path,
        metrics: &Registry,
        entries: Option<NonZeroU64>,
    ) -> Result<Self, Error> {
        let (dir, registry) = (dir.to_owned(), metrics.clone());
        Self::off_thread(move || {
            let mut disk = Disk::claim(&dir)?;
            disk.budget.segment_entries = entries.map_or(disk.budget.segment_entries, u64::from);
            Self::on_disk(&dir, disk, &registry)
        })
        .await
    }

    /// Opens a database for either side of [`Self::salvage`], even if it has lost its last writes.
    pub async fn open_to_salvage(dir: &Path) -> Result<Self, Error> {
        let dir = dir.to_owned();
        Self::off_thread(move || {
            Self::on_db(&dir, Db::open(&dir, Disk::claim(&dir)?)?, &Registry::new())
        })
        .await
    }

    async fn off_thread(
        open: impl FnOnce() -> Result<Self, Error> + Send + 'static,
    ) -> Result<Self, Error> {
        spawn_blocking(open).await.unwrap_or_else(|error| resume_unwind(error.into_panic()))
    }

    pub(crate) fn on_disk(dir: &Path, disk: Disk, registry: &Registry) -> Result<Self, Error> {
        let db = Db::open(dir, disk)?;
        db.syncs.check(0)?;
        Self::on_db(dir, db, registry)
    }

    fn on_db(dir: &Path, db: Db, registry: &Registry) -> Result<Self, Error> {
        let (node, db) = (db.node_id()?, Arc::new(db));
        let metrics = Metrics::register(registry)?;
        let alarm = Alarm::default();
        let journal = Journal::start(db.clone(), metrics.sync.clone(), alarm.clone())
            .map_err(|error| Error::Directory { path: dir.to_owned(), error })?;
        let witness = Witness::new(db.syncs.clone(), alarm.clone());
        let (journal, transport) = (Arc::new(journal), Arc::new(Transport::new(node, witness)));
        Ok(Self {
            shared: Arc::new(Shared { node, db, journal, transport, metrics, alarm }),
            groups: Arc::new(RwLock::new(Some(BTreeMap::new()))),
            listening: Arc::default(),
        })
    }

    pub fn node_id(&self) -> NodeId {
        self.shared.node
    }

    /// Makes a group known to this node, and opens its replica if the node holds one.
    pub async fn attach<M: Machine>(&self, id: GroupId, machine: M) -> Result<Group<M>, Error> {
        let machine = Arc::new(machine);
        self.seat(id, Box::new(move || state::erase(machine.clone()))).await.map(Group::new)
    }

    /// Attaches a group and [founds](Group::found) it.
    pub async fn found<M: Machine>(&self, id: GroupId, machine: M) -> Result<Group<M>, Error> {
        let group = self.attach(id, machine).await?;
        group.found().await?;
        Ok(group)
    }

    /// The future is boxed so that openraft is compiled here, and not in each caller's crate.
    fn seat(&self, id: GroupId, logic: NewLogic) -> BoxFuture<'_, Result<Arc<Handle>, Error>> {
        let seated = async move {
            let _exclusive = self.listening.lock().await;
            self.check_unattached(id)?;
            let handle = Arc::new(Handle::new(Seat::open(self.shared.clone(), id, logic).await?));
            self.groups.write().get_or_insert_default().insert(id, handle.clone());
            Ok(handle)
        };
        seated.boxed()
    }

    fn check_unattached(&self, id: GroupId) -> Result<(), Error> {
        match self.groups.read().as_ref().map(|groups| groups.contains_key(&id)) {
            Some(false) => Ok(()),
            Some(true) => Err(Error::Start { group: id, cause: "it is already open".into() }),
            None => Err(Error::Unavailable(Cause::Stopped)),
        }
    }

    /// The state of a group that is not attached, if this node has a replica. It blocks.
    pub fn peek(&self, id: GroupId) -> Result<Option<View>, Error> {
        self.check_unattached(id)?;
        let db = &self.shared.db;
        let view = |_| Ok(Space::open(db.clone(), id)?.view());
        reach(db, id)?.map(view).transpose()
    }

    /// Adds to the state of a group that has never run here, as from a backup. It blocks. The pairs
    /// are durable, and the group can start, once [`Self::salvage`] has given it a voter.
    pub fn seed(&self, id: GroupId, pairs: &[Pair]) -> Result<(), Error> {
        self.check_unattached(id)?;
        Ok(Space::open(self.shared.db.clone(), id)?.seed(pairs, self.shared.node)?)
    }

    /// Forces this node to be the only voter of a group that is not attached, from the furthest
    /// copy that it or any of `others` has, or else from nothing. It blocks.
    ///
    /// What only other replicas had is lost, and they must never meet this one again.
    pub fn salvage(&self, id: GroupId, others: &[Host]) -> Result<(), Error> {
        self.check_unattached(id)?;
        let others = Vec::from_iter(others.iter().map(|other| &*other.shared.db));
        salvage(&self.shared.db, &others, id, self.shared.node)?;
        Ok(self.shared.db.syncs.forgive()?)
    }

    /// Starts to answer peers, and tells them to reach this node at `address`.
    pub async fn listen(
        &self,
        listener: TcpListener,
        address: String,
        authority: &Authority,
        service: Arc<dyn Service>,
    ) -> Result<(), Error> {
        let transport = self.shared.transport.clone();
        transport.identify(authority, address).map_err(Error::Listen)?;
        let dispatcher = Arc::new(Dispatcher { groups: Arc::downgrade(&self.groups), service });
        self.listening.lock().await.spawn(transport::listen(listener, transport, dispatcher));
        Ok(())
    }

    /// Says where the members are, and which nodes to refuse. Call it after [`Self::listen`].
    pub fn set_peers(&self, addresses: BTreeMap<NodeId, String>, removed: BTreeSet<NodeId>) {
        self.shared.transport.set_peers(addresses, removed);
    }

    /// Whether `node` is this one, or is connected to it now.
    pub fn is_up(&self, node: NodeId) -> bool {
        self.shared.transport.is_up(node)
    }

    /// Calls another node's [`Service`], with no time limit while that node lives. Dropping the
    /// future cancels the call there too.
    pub async fn call(&self, node: NodeId, request: Vec<u8>) -> Result<Vec<u8>, CallError> {
        let request = Request::Service(request.into());
        self.shared.transport.call(node, Lane::Bulk, &request).await.map(ByteBuf::into_vec)
    }

    /// Resolves once a peer has refused this node as one that was removed.
    pub async fn expelled(&self) {
        self.shared.transport.local.expelled.wait().await;
    }

    /// Hands over every group that this node leads and can hand over, before it stops.
    pub async fn abdicate(&self) {
        let handles = self.groups.read().clone().unwrap_or_default();
        let replicas = handles.values().filter_map(|handle| handle.seat.replica());
        let heirs = self.shared.transport.peers();
        join_all(replicas.map(async |replica| replica.hand_over(&heirs).await)).await;
    }

    /// Fails somewhat before proposals do as the data disk fills. Whoever else writes to that disk
    /// should ask first, to leave the database the room that it needs.
    pub fn check_space(&self) -> Result<(), Error> {
        if self.shared.db.disk.is_crowded() {
            return Err(Error::Unavailable(Cause::DiskFull));
        }
        Ok(())
    }

    /// Resolves, with the cause, once a fault has stopped a group or the log, or a peer has shown
    /// that the database is an old one. The node must then stop.
    pub async fn failed(&self) -> String {
        self.shared.alarm.raised().await
    }

    /// Stops the groups and syncs the database. Proposals under way end with an unknown outcome.
    pub async fn shutdown(&self) {
        let mut listening = self.listening.lock().await;
        listening.shutdown().await;
        self.shared.transport.close();
        let stopping = self.groups.write().take().unwrap_or_default();
        join_all(stopping.values().map(|handle| handle.stop())).await;
        let journal = self.shared.journal.clone();
        spawn_blocking(move || journal.close()).await.ok();
    }
}
