//! One group's state, as openraft drives it.
//!
//! The work is done on a thread of the group's own, so that neither a slow machine nor a stalled
//! database holds up a tokio worker.
//!
//! A Raft snapshot is a [`View`] taken on demand. None is kept, since it would pin every value
//! overwritten after it, in all groups.

mod apply;
mod recent;
mod space;
mod view;

use std::sync::{Arc, mpsc};
use std::{io, thread};

use futures::{Stream, TryStreamExt};
use openraft::RaftSnapshotBuilder;
use openraft::storage::{EntryResponder, RaftStateMachine};
use tokio::runtime::Handle;
use tokio::sync::{OwnedMutexGuard, oneshot};

use self::apply::Applier;
pub(crate) use self::apply::{Logic, erase};
pub(crate) use self::space::{Applied, Slot, Space, Staged};
pub use self::view::View;
use crate::metrics::GroupMetrics;
use crate::replica::{InUse, Marks};
use crate::types::{LogId, SnapshotMeta, StoredMembership, Types};

pub(crate) type Snapshot = openraft::type_config::alias::SnapshotOf<Types, Image>;

/// A snapshot's data.
pub(crate) enum Image {
    Whole(View),
    /// It is in the spare slot, which nothing else may write until it is installed.
    Staged {
        _exclusive: OwnedMutexGuard<Option<Staged>>,
    },
}

type Job = Box<dyn FnOnce(&mut Applier) + Send>;

/// A handle to the apply thread, which ends with the last handle.
#[derive(Clone)]
pub(crate) struct StateMachine {
    /// Each handle has at most one job waiting.
    jobs: mpsc::Sender<Job>,
    /// After `jobs`, so that the thread has been told to end.
    _thread: Arc<Awaited>,
}

/// A thread that its runtime waits for. It may hold the last reference to the database, and RocksDB
/// must have closed before the process exits and destroys that library's globals.
struct Awaited(Option<Joined>, Handle);

struct Joined(Option<thread::JoinHandle<()>>);

impl Drop for Awaited {
    /// A runtime that is shutting down drops the closure instead, which joins just the same.
    fn drop(&mut self) {
        let thread = self.0.take();
        self.1.spawn_blocking(move || drop(thread));
    }
}

impl Drop for Joined {
    fn drop(&mut self) {
        self.0.take().map(thread::JoinHandle::join);
    }
}

impl StateMachine {
    /// Blocks while it reads the database.
    pub(crate) fn open(
        space: Arc<Space>,
        logic: Box<dyn Logic>,
        marks: Marks,
        metrics: GroupMetrics,
        in_use: InUse,
    ) -> io::Result<Self> {
        let (group, applied) = (space.group, space.applied()?);
        let mut applier = Applier { space, applied, logic, marks, metrics };
        applier.report();
        let (jobs, queue) = mpsc::channel::<Job>();
        let thread =
            thread::Builder::new().name(format!("raft-apply-{group}")).spawn(move || {
                queue.into_iter().for_each(|job| job(&mut applier));
                drop((applier, in_use));
            })?;
        Ok(Self { jobs, _thread: Arc::new(Awaited(Some(Joined(Some(thread))), Handle::current())) })
    }

    async fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Applier) -> T + Send + 'static,
    ) -> io::Result<T> {
        let (done, result) = oneshot::channel();
        self.jobs.send(Box::new(|applier| drop(done.send(job(applier))))).ok();
        result.await.map_err(|_| io::Error::other("the state machine panicked"))
    }
}

impl RaftStateMachine<Types> for StateMachine {
    type SnapshotData = Image;
    type SnapshotBuilder = Self;

    async fn applied_state(&mut self) -> io::Result<(Option<LogId>, StoredMembership)> {
        let meta = self.run(|applier| applier.applied.meta.clone()).await?;
        Ok((meta.last_log_id, meta.last_membership))
    }

    async fn apply<S>(&mut self, mut stream: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        let (mut entries, mut responders) = (Vec::new(), Vec::new());
        while let Some((entry, responder)) = stream.try_next().await? {
            entries.push((entry, responder.is_some()));
            responders.push(responder);
        }
        let replies = self.run(|applier| applier.apply(entries)).await??;
        for (responder, replies) in responders.into_iter().zip(replies) {
            if let Some(responder) = responder {
                responder.send(replies);
            }
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> Self {
        self.clone()
    }

    async fn install_snapshot(&mut self, meta: &SnapshotMeta, source: Image) -> io::Result<()> {
        let meta = meta.clone();
        Ok(self.run(|applier| applier.install(meta, source)).await??)
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<Snapshot>> {
        let snapshot = self.build_snapshot().await?;
        Ok(snapshot.meta.last_log_id.is_some().then_some(snapshot))
    }
}

impl RaftSnapshotBuilder<Types> for StateMachine {
    type SnapshotData = Image;

    async fn build_snapshot(&mut self) -> io::Result<Snapshot> {
        self.run(|applier| applier.snapshot()).await
    }
}
