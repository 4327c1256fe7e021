//! The one fsync: a thread that makes the log writes of all groups durable together.
//!
//! Writes land in the order they were handed in. Those that arrive during an fsync share the next.
//! After one failure all later writes fail, since the kernel may have dropped what it could not
//! write and a later fsync would not say so.

use std::sync::Arc;
use std::{io, mem, thread};

use parking_lot::{Condvar, Mutex};
use rocksdb::WriteBatch;
use tokio::sync::oneshot;

use crate::db::Db;
use crate::fault::Alarm;
use crate::metrics::SyncMetrics;

type Done = Box<dyn FnOnce(io::Result<()>) + Send>;

/// Its queue is bounded by the entries that each group may have in flight.
pub(crate) struct Journal {
    queue: Arc<Queue>,
    thread: Mutex<Option<thread::JoinHandle<()>>>,
}

#[derive(Default)]
struct Queue {
    pending: Mutex<Pending>,
    wake: Condvar,
}

#[derive(Default)]
struct Pending {
    batch: WriteBatch,
    waiting: Vec<Done>,
    closed: bool,
}

impl Journal {
    pub(crate) fn start(db: Arc<Db>, metrics: SyncMetrics, alarm: Alarm) -> io::Result<Self> {
        let queue = Arc::new(Queue::default());
        let thread = thread::Builder::new().name("raft-fsync".into()).spawn({
            let queue = queue.clone();
            move || run(&queue, &db, &metrics, &alarm)
        })?;
        Ok(Self { queue, thread: Mutex::new(Some(thread)) })
    }

    /// Calls `done`, which must not block, once what `fill` adds is durable.
    pub(crate) fn submit(
        &self,
        fill: impl FnOnce(&mut WriteBatch),
        done: impl FnOnce(io::Result<()>) + Send + 'static,
    ) {
        let mut pending = self.queue.pending.lock();
        if pending.closed {
            drop(pending);
            return done(Err(io::Error::other("the log is closed")));
        }
        fill(&mut pending.batch);
        pending.waiting.push(Box::new(done));
        drop(pending);
        self.queue.wake.notify_one();
    }

    /// Returns once what `fill` adds is durable.
    pub(crate) async fn write(&self, fill: impl FnOnce(&mut WriteBatch)) -> io::Result<()> {
        let (done, result) = oneshot::channel();
        self.submit(fill, |result| drop(done.send(result)));
        result.await.map_err(io::Error::other)?
    }

    /// Lets a write ride with the next fsync, without causing one.
    pub(crate) fn defer(&self, fill: impl FnOnce(&mut WriteBatch)) {
        fill(&mut self.queue.pending.lock().batch);
    }

    /// Blocks until everything written so far is durable, and ends the thread.
    pub(crate) fn close(&self) {
        self.queue.pending.lock().closed = true;
        self.queue.wake.notify_one();
        if let Some(thread) = self.thread.lock().take() {
            thread.join().ok();
        }
    }
}

impl Drop for Journal {
    fn drop(&mut self) {
        self.close();
    }
}

impl Queue {
    fn take(&self) -> Pending {
        let mut pending = self.pending.lock();
        self.wake.wait_while(&mut pending, |pending| pending.waiting.is_empty() && !pending.closed);
        let fresh = Pending { closed: pending.closed, ..Pending::default() };
        mem::replace(&mut pending, fresh)
    }
}

fn run(queue: &Queue, db: &Db, metrics: &SyncMetrics, alarm: &Alarm) {
    let mut health = Ok(());
    loop {
        let Pending { batch, waiting, closed } = queue.take();
        if health.is_ok() {
            metrics.writes.observe(waiting.len() as f64);
            health = metrics
                .seconds
                .observe_closure_duration(|| db.write_durably(batch))
                .map_err(|fault| format!("cannot write the log: {fault}"))
                .inspect_err(|cause| alarm.raise(cause.clone()));
        }
        for done in waiting {
            done(health.clone().map_err(io::Error::other));
        }
        if closed {
            return;
        }
    }
}
