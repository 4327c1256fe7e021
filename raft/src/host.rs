//! One node's database, its fsync thread and its groups.

use std::collections::BTreeMap;
use std::panic::resume_unwind;
use std::path::Path;
use std::sync::Arc;

use futures::future::join_all;
use prometheus::Registry;
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;

use crate::db::Db;
use crate::disk::Disk;
use crate::fault::Alarm;
use crate::journal::Journal;
use crate::metrics::Metrics;
use crate::replica::Replica;
use crate::{Cause, Error, Group, GroupId, Machine, NodeId, state};

/// Cloning it is cheap. The directory is held until the last host, [`Group`] and
/// [`View`](crate::View) is dropped.
#[derive(Clone)]
pub struct Host {
    pub(crate) shared: Arc<Shared>,
    /// `None` after shutdown.
    replicas: Arc<Mutex<Option<Replicas>>>,
}

type Replicas = BTreeMap<GroupId, Arc<Replica>>;

/// What the groups of a node have in common.
pub(crate) struct Shared {
    pub node: NodeId,
    pub db: Arc<Db>,
    pub journal: Arc<Journal>,
    pub metrics: Metrics,
    pub alarm: Alarm,
}

impl Host {
    /// Opens the database in `dir`, or creates it under a fresh node id.
    pub async fn open(dir: &Path, metrics: &Registry) -> Result<Self, Error> {
        let (dir, registry) = (dir.to_owned(), metrics.clone());
        let open = spawn_blocking(move || Self::on_disk(&dir, Disk::claim(&dir)?, &registry));
        open.await.unwrap_or_else(|error| resume_unwind(error.into_panic()))
    }

    pub(crate) fn on_disk(dir: &Path, disk: Disk, registry: &Registry) -> Result<Self, Error> {
        let db = Arc::new(Db::open(dir, disk)?);
        let node = db.node_id()?;
        let metrics = Metrics::register(registry)?;
        let alarm = Alarm::default();
        let journal = Journal::start(db.clone(), metrics.sync.clone(), alarm.clone())
            .map_err(|error| Error::Directory { path: dir.to_owned(), error })?;
        Ok(Self {
            shared: Arc::new(Shared { node, db, journal: Arc::new(journal), metrics, alarm }),
            replicas: Arc::new(Mutex::new(Some(Replicas::new()))),
        })
    }

    pub fn node_id(&self) -> NodeId {
        self.shared.node
    }

    /// Opens the group, founding it with this node as its only voter if it is new. On return,
    /// everything acknowledged before a restart is readable.
    pub async fn found<M: Machine>(&self, id: GroupId, machine: M) -> Result<Group<M>, Error> {
        let failed = |cause| Error::Start { group: id, cause };
        let mut replicas = self.replicas.lock().await;
        let replicas = replicas.as_mut().ok_or(Error::Unavailable(Cause::Stopped))?;
        if replicas.contains_key(&id) {
            return Err(failed("it is already open".into()));
        }
        let replica = Replica::found(&self.shared, id, state::erase(machine)).await;
        let replica = Arc::new(replica.map_err(|error| failed(error.to_string()))?);
        replicas.insert(id, replica.clone());
        Ok(Group::new(replica))
    }

    /// Fails as proposals do while the data disk is nearly full. Whoever else writes to that disk
    /// should ask first, to leave the database the room that it needs.
    pub fn check_space(&self) -> Result<(), Error> {
        if self.shared.db.disk.is_nearly_full() {
            return Err(Error::Unavailable(Cause::DiskFull));
        }
        Ok(())
    }

    /// Resolves, with the cause, once a fault has stopped a group or the log. Only a restart mends
    /// that.
    pub async fn failed(&self) -> String {
        self.shared.alarm.raised().await
    }

    /// Stops the groups and syncs the database. Proposals under way end with an unknown outcome.
    pub async fn shutdown(&self) {
        let mut replicas = self.replicas.lock().await;
        let stopping = replicas.take().unwrap_or_default();
        join_all(stopping.values().map(|replica| replica.stop())).await;
        let journal = self.shared.journal.clone();
        spawn_blocking(move || journal.close()).await.ok();
    }
}
