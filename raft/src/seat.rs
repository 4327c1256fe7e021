//! One node's place in a group: the way to its leader, and a replica if the node holds one.

use std::sync::Arc;

use parking_lot::RwLock;
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;

use crate::host::Shared;
use crate::replica::{AnyError, Replica};
use crate::route::Route;
use crate::salvage::reach;
use crate::state::{Logic, Space};
use crate::{Cause, Error, GroupId, log};

pub(crate) type NewLogic = Box<dyn Fn() -> Box<dyn Logic> + Send + Sync>;

pub(crate) struct Seat {
    pub id: GroupId,
    pub host: Arc<Shared>,
    /// Empty while there is no replica.
    pub space: Arc<Space>,
    pub route: Arc<Route>,
    pub logic: NewLogic,
    replica: RwLock<Option<Arc<Replica>>>,
    /// Held while the replica comes or goes.
    stage: Mutex<Stage>,
}

#[derive(PartialEq)]
enum Stage {
    Running,
    Stopped,
}

impl Seat {
    /// Opens the replica too, if the database has one.
    pub(crate) async fn open(
        host: Arc<Shared>,
        id: GroupId,
        logic: NewLogic,
    ) -> Result<Self, Error> {
        let db = host.db.clone();
        let stored = spawn_blocking(move || -> Result<_, AnyError> {
            Ok((Space::open(db.clone(), id)?, reach(&db, id)?.is_some()))
        });
        let (space, held) = async { stored.await? }.await.map_err(cannot_start(id))?;
        let seat = Self {
            id,
            space: Arc::new(space),
            route: Arc::new(Route::new(id, host.node, host.transport.clone())),
            host,
            logic,
            replica: RwLock::new(None),
            stage: Mutex::new(Stage::Running),
        };
        if held {
            seat.hold().await?;
        }
        Ok(seat)
    }

    pub(crate) fn replica(&self) -> Option<Arc<Replica>> {
        self.replica.read().clone()
    }

    /// The replica, for a request that only a leader can answer.
    pub(crate) fn leading(&self) -> Result<Arc<Replica>, Cause> {
        self.replica().ok_or(Cause::NotLeader(None))
    }

    pub(crate) async fn hold(&self) -> Result<Arc<Replica>, Error> {
        let stage = self.stage.lock().await;
        if *stage == Stage::Stopped {
            return Err(Error::Unavailable(Cause::Stopped));
        }
        match self.replica() {
            Some(replica) => Ok(replica),
            None => self.start().await,
        }
    }

    async fn start(&self) -> Result<Arc<Replica>, Error> {
        let replica = Arc::new(Replica::start(self).await.map_err(cannot_start(self.id))?);
        *self.replica.write() = Some(replica.clone());
        Ok(replica)
    }

    /// Erases the replica if the group no longer counts on it. Returns whether it is gone.
    pub(crate) async fn discard(&self) -> Result<bool, Error> {
        let stage = self.stage.lock().await;
        let Some(replica) = self.replica().filter(|_| *stage == Stage::Running) else {
            return Ok(self.replica().is_none());
        };
        if self.ask_read_index().await.map_err(Error::Unavailable)?.member {
            return Ok(false);
        }
        *self.replica.write() = None;
        replica.stop().await;
        // It may have been added again, and have acknowledged entries, since the first answer.
        if !self.ask_read_index().await.is_ok_and(|answer| !answer.member) {
            return self.start().await.map(|_| false);
        }
        let mut staged = self.space.staging.lock().await;
        *staged = None;
        let Shared { db, journal, .. } = &*self.host;
        let forget_log = log::forget(db, self.id, replica.last_log_id().max(replica.floor))?;
        let erased = journal.write(|batch| {
            forget_log(batch);
            self.space.erase(batch);
        });
        erased.await.map_err(|_| Error::Unavailable(Cause::Stopped))?;
        self.host.metrics.of_group(self.id).applied.set(0);
        (self.logic)().replaced();
        tracing::info!(group = %self.id, "erased a replica");
        Ok(true)
    }

    pub(crate) async fn stop(&self) {
        *self.stage.lock().await = Stage::Stopped;
        if let Some(replica) = self.replica() {
            replica.stop().await;
        }
    }
}

pub(crate) fn cannot_start(group: GroupId) -> impl Fn(AnyError) -> Error {
    move |error| Error::Start { group, cause: error.to_string() }
}
