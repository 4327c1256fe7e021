//! The queue of commands, and the task that packs them into log entries.
//!
//! There is no timer: a command goes out at once unless enough entries are in flight already, and
//! those that queue up meanwhile share the next.

use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use openraft::async_runtime::WatchReceiver;
use openraft::errors::ClientWriteError;
use openraft::impls::OneshotResponder;
use prometheus::Histogram;
use serde_bytes::ByteBuf;
use tokio::sync::mpsc::error::TrySendError;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};
use tokio::time::{Instant, timeout_at};

use crate::db::Db;
use crate::types::{Batch, LeaderId, Raft, Replies};
use crate::{Cause, Error, Stamp};

/// The largest command, once encoded.
pub const MAX_COMMAND_BYTES: usize = 16 << 20;

pub(crate) const MAX_QUEUED_COMMANDS: usize = 16_384;
/// Counts commands in flight too.
pub(crate) const MAX_QUEUED_BYTES: usize = 64 << 20;

/// An entry ends with the command that reaches either limit.
pub(crate) const ENTRY_BYTES: usize = 1 << 20;
pub(crate) const ENTRY_COMMANDS: usize = 1024;

/// One is applied, one is synced, and one awaits the next fsync. More would only be smaller.
pub(crate) const MAX_ENTRIES_IN_FLIGHT: usize = 3;

pub(crate) struct Proposals {
    queue: mpsc::Sender<(Vec<u8>, Proposer)>,
    bytes: Arc<Semaphore>,
}

struct Proposer {
    since: Instant,
    reply: oneshot::Sender<Result<Vec<u8>, Error>>,
    _bytes: OwnedSemaphorePermit,
}

/// Why an entry brought no replies.
#[derive(Clone, Copy)]
enum Failure {
    NotDone(Cause),
    Unknown(Cause),
}

struct Batcher {
    raft: Raft,
    db: Arc<Db>,
    queue: mpsc::Receiver<(Vec<u8>, Proposer)>,
    /// The latest leadership of this process, and the era drawn for it.
    era: Option<(LeaderId, u32)>,
    deadline: Duration,
    entry_commands: Histogram,
}

impl Proposals {
    /// Returns the queue, and the task that serves it.
    pub(crate) fn new(
        raft: Raft,
        db: Arc<Db>,
        deadline: Duration,
        entry_commands: Histogram,
    ) -> (Self, impl Future<Output = ()>) {
        let (sender, queue) = mpsc::channel(MAX_QUEUED_COMMANDS);
        let batcher = Batcher { raft, db, queue, era: None, deadline, entry_commands };
        (Self { queue: sender, bytes: Arc::new(Semaphore::new(MAX_QUEUED_BYTES)) }, batcher.run())
    }

    /// Takes an encoded command, and returns its encoded reply.
    pub(crate) async fn propose(&self, command: Vec<u8>) -> Result<Vec<u8>, Error> {
        if command.len() > MAX_COMMAND_BYTES {
            return Err(Error::TooLarge(command.len()));
        }
        let bytes = self.bytes.clone().try_acquire_many_owned(command.len() as u32);
        let bytes = bytes.map_err(|_| Error::Overloaded)?;
        let (reply, answer) = oneshot::channel();
        enqueue(&self.queue, (command, Proposer { since: Instant::now(), reply, _bytes: bytes }))?;
        answer.await.unwrap_or(Err(Error::OutcomeUnknown(Cause::Stopped)))
    }
}

/// Adds to a bounded queue without waiting for room.
pub(crate) fn enqueue<T>(queue: &mpsc::Sender<T>, item: T) -> Result<(), Error> {
    queue.try_send(item).map_err(|error| match error {
        TrySendError::Full(_) => Error::Overloaded,
        TrySendError::Closed(_) => Error::Unavailable(Cause::Stopped),
    })
}

impl Batcher {
    async fn run(mut self) {
        let mut in_flight = FuturesUnordered::new();
        loop {
            tokio::select! {
                biased;
                Some(()) = in_flight.next() => {}
                Some(first) = self.queue.recv(), if in_flight.len() < MAX_ENTRIES_IN_FLIGHT => {
                    in_flight.extend(self.send(first));
                }
                else => return,
            }
        }
    }

    /// Makes an entry of `first` and the commands behind it. The future answers their proposers.
    fn send(&mut self, first: (Vec<u8>, Proposer)) -> Option<impl Future<Output = ()> + use<>> {
        let (commands, proposers) = self.gather(first);
        let deadline = proposers.first()?.since + self.deadline;
        let admitted = self.admit();
        let raft = self.raft.clone();
        if admitted.is_ok() {
            self.entry_commands.observe(commands.len() as f64);
        }
        Some(async move {
            let outcome = match admitted {
                Ok((leader, stamp)) => {
                    let batch = Batch { stamp, commands: commands.into() };
                    let written = timeout_at(deadline, write(&raft, leader, batch)).await;
                    written.unwrap_or(Err(Failure::Unknown(Cause::Deadline)))
                }
                Err(cause) => Err(Failure::NotDone(cause)),
            };
            answer(proposers, outcome);
        })
    }

    fn gather(&mut self, first: (Vec<u8>, Proposer)) -> (Vec<ByteBuf>, Vec<Proposer>) {
        let expected = ENTRY_COMMANDS.min(1 + self.queue.len());
        let mut commands = Vec::with_capacity(expected);
        let mut proposers = Vec::with_capacity(expected);
        let (now, mut bytes, mut next) = (Instant::now(), 0, Some(first));
        while let Some((command, proposer)) = next {
            // Refused while its outcome is certain, since it would have little time left.
            if now > proposer.since + self.deadline / 2 {
                proposer.reply.send(Err(Error::Unavailable(Cause::Deadline))).ok();
            } else {
                bytes += command.len();
                commands.push(ByteBuf::from(command));
                proposers.push(proposer);
            }
            let full = bytes >= ENTRY_BYTES || commands.len() == ENTRY_COMMANDS;
            next = if full { None } else { self.queue.try_recv().ok() };
        }
        (commands, proposers)
    }

    /// Checks that this node can take an entry now, and stamps it.
    fn admit(&mut self) -> Result<(LeaderId, Stamp), Cause> {
        let leader = match self.raft.as_leader() {
            Ok(leader) => *leader.leader_id(),
            Err(_) if self.raft.metrics().borrow_watched().running_state.is_err() => {
                return Err(Cause::Stopped);
            }
            Err(forward) => return Err(Cause::redirected(&forward)),
        };
        if self.db.disk.is_nearly_full() {
            return Err(Cause::DiskFull);
        }
        self.era.take_if(|(drawn_for, _)| *drawn_for != leader);
        let (_, era) = *self.era.get_or_insert_with(|| (leader, rand::random()));
        let time_ms = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis();
        Ok((leader, Stamp { time_ms: time_ms as i64, era }))
    }
}

/// Writes under `leader` or not at all, so that no era spans two leaderships.
async fn write(raft: &Raft, leader: LeaderId, batch: Batch) -> Result<Replies, Failure> {
    let (responder, response) = OneshotResponder::new_pair();
    let sent = raft.write(batch).with_leader(leader).responder(responder).await;
    sent.map_err(|_| Failure::NotDone(Cause::Stopped))?;
    match response.await {
        Ok(Ok(response)) => Ok(response.data),
        Ok(Err(ClientWriteError::ForwardToLeader(to))) => {
            Err(Failure::NotDone(Cause::redirected(&to)))
        }
        Ok(Err(ClientWriteError::LogEntryDiscarded(to))) => {
            Err(Failure::Unknown(Cause::redirected(&to)))
        }
        Ok(Err(_)) | Err(_) => Err(Failure::Unknown(Cause::Stopped)),
    }
}

fn answer(proposers: Vec<Proposer>, outcome: Result<Replies, Failure>) {
    let mut outcome = outcome.map(Vec::into_iter);
    for proposer in proposers {
        let reply = match &mut outcome {
            Ok(replies) => replies.next().flatten().ok_or(Error::OutcomeUnknown(Cause::BadReply)),
            Err(Failure::NotDone(cause)) => Err(Error::Unavailable(*cause)),
            Err(Failure::Unknown(cause)) => Err(Error::OutcomeUnknown(*cause)),
        };
        proposer.reply.send(reply).ok();
    }
}
