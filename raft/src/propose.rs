//! The queue of commands, and the task that takes them to the log, here or on the leader.
//!
//! There is no timer: a command goes out at once unless enough batches are in flight already, and
//! those that queue up meanwhile share the next. A command is tried again only when it is certain
//! that it was not done.

mod queue;

use std::sync::Arc;
use std::time::Duration;
use std::{iter, mem};

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use tokio::sync::{Notify, oneshot};
use tokio::time::{Instant, timeout_at};

use self::queue::Queue;
#[cfg(test)]
pub(crate) use self::queue::{MAX_QUEUED_BYTES, MAX_QUEUED_COMMANDS};
use crate::message::ToLeader;
use crate::seat::Seat;
use crate::transport::{CallError, Lane};
use crate::{Cause, Error, NodeId};

/// The largest command, once encoded.
pub const MAX_COMMAND_BYTES: usize = 16 << 20;

/// A batch ends with the command that reaches either limit.
pub(crate) const ENTRY_BYTES: usize = 1 << 20;
pub(crate) const ENTRY_COMMANDS: usize = 1024;

/// One is applied, one is synced, and one awaits the next fsync. More would only be smaller.
pub(crate) const MAX_ENTRIES_IN_FLIGHT: usize = 3;

#[derive(Clone)]
pub(crate) struct Proposals(Arc<Waiting>);

struct Waiting {
    /// `None` once the task has ended.
    queue: Mutex<Option<Queue<Proposal>>>,
    arrived: Notify,
}

struct Proposal {
    key: u64,
    command: ByteBuf,
    since: Instant,
    origin: Origin,
    reply: oneshot::Sender<Outcome>,
}

#[derive(Clone, Copy, PartialEq)]
enum Origin {
    Here,
    /// Its own node looks for the leader, so it goes no further than this one.
    Peer,
}

/// A command's encoded reply.
pub(crate) type Outcome = Result<ByteBuf, Failure>;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Failure {
    Overloaded,
    NotDone(Cause),
    Unknown(Cause),
}

/// Serves the queue, and refuses what is left in it when dropped.
struct Batcher {
    waiting: Arc<Waiting>,
    seat: Arc<Seat>,
    deadline: Duration,
}

impl Proposals {
    /// Returns the queue, and the task that serves it.
    pub(crate) fn new(seat: Arc<Seat>, deadline: Duration) -> (Self, impl Future<Output = ()>) {
        let waiting = Waiting { queue: Mutex::new(Some(Queue::new())), arrived: Notify::new() };
        let waiting = Arc::new(waiting);
        (Self(waiting.clone()), Batcher { waiting, seat, deadline }.run())
    }

    /// Takes an encoded command, and returns its encoded reply.
    pub(crate) async fn propose(&self, key: u64, command: Vec<u8>) -> Result<ByteBuf, Error> {
        if command.len() > MAX_COMMAND_BYTES {
            return Err(Error::TooLarge(command.len()));
        }
        Ok(self.enqueue(key, command.into(), Origin::Here).await?)
    }

    /// Runs commands that another node has forwarded.
    pub(crate) async fn relayed(&self, commands: Vec<(u64, ByteBuf)>) -> Vec<Outcome> {
        let enqueue = |(key, command)| self.enqueue(key, command, Origin::Peer);
        let mut outcomes = Vec::with_capacity(commands.len());
        for outcome in Vec::from_iter(commands.into_iter().map(enqueue)) {
            outcomes.push(outcome.await);
        }
        outcomes
    }

    fn enqueue(
        &self,
        key: u64,
        command: ByteBuf,
        origin: Origin,
    ) -> impl Future<Output = Outcome> + use<> {
        let ((reply, outcome), bytes) = (oneshot::channel(), command.len());
        let proposal = Proposal { key, command, since: Instant::now(), origin, reply };
        let queued = self.0.queue.lock().as_mut().map(|queue| queue.push(key, proposal, bytes));
        self.0.arrived.notify_one();
        async move {
            match queued {
                Some(true) => outcome.await.unwrap_or(Err(Failure::Unknown(Cause::Stopped))),
                Some(false) => Err(Failure::Overloaded),
                None => Err(Failure::NotDone(Cause::Stopped)),
            }
        }
    }
}

impl Batcher {
    async fn run(self) {
        let mut in_flight = FuturesUnordered::new();
        loop {
            while in_flight.len() < MAX_ENTRIES_IN_FLIGHT
                && let Some(batch) = self.gather()
            {
                in_flight.push(self.deliver(batch));
            }
            tokio::select! {
                biased;
                Some(()) = in_flight.next() => {}
                () = self.waiting.arrived.notified(), if in_flight.len() < MAX_ENTRIES_IN_FLIGHT => {}
            }
        }
    }

    fn gather(&self) -> Option<Vec<Proposal>> {
        let mut queue = self.waiting.queue.lock();
        let (queue, now) = (queue.as_mut()?, Instant::now());
        let (mut batch, mut bytes) = (Vec::new(), 0);
        while bytes < ENTRY_BYTES
            && batch.len() < ENTRY_COMMANDS
            && let Some(proposal) = queue.pop()
        {
            // Refused while its outcome is certain, since it would have little time left.
            if now > proposal.since + self.deadline / 2 {
                proposal.answer(Err(Failure::NotDone(Cause::Deadline)));
            } else {
                bytes += proposal.command.len();
                batch.push(proposal);
            }
        }
        (!batch.is_empty()).then_some(batch)
    }

    /// Answers every proposal of the batch.
    async fn deliver(&self, mut batch: Vec<Proposal>) {
        let (route, started) = (&self.seat.route, Instant::now());
        let oldest = batch.iter().map(|proposal| proposal.since).min().unwrap_or(started);
        loop {
            // What a peer sent is tried here, whatever this node's own guess.
            let relayed = batch.iter().any(|proposal| proposal.origin == Origin::Peer);
            let target = if relayed { self.seat.host.node } else { route.guess() };
            let outcomes = timeout_at(oldest + self.deadline, self.attempt(target, &batch)).await;
            let outcomes = outcomes.unwrap_or(Err(Failure::Unknown(Cause::Deadline)));
            let (outcomes, rest) = match outcomes {
                Ok(outcomes) => (outcomes, Failure::Unknown(Cause::BadReply)),
                Err(failure) => (Vec::new(), failure),
            };
            let mut missed = None;
            let outcomes = outcomes.into_iter().chain(iter::repeat(Err(rest)));
            for (proposal, outcome) in mem::take(&mut batch).into_iter().zip(outcomes) {
                match outcome {
                    Err(Failure::NotDone(cause)) if proposal.origin == Origin::Here => {
                        missed = Some(cause);
                        batch.push(proposal);
                    }
                    outcome => proposal.answer(outcome),
                }
            }
            let Some(cause) = missed else { return route.reached() };
            if let Err(cause) = route.missed(target, cause, started).await {
                return batch
                    .into_iter()
                    .for_each(|left| left.answer(Err(Failure::NotDone(cause))));
            }
        }
    }

    async fn attempt(&self, target: NodeId, batch: &[Proposal]) -> Result<Vec<Outcome>, Failure> {
        if target == self.seat.host.node {
            let commands = batch.iter().map(|proposal| proposal.command.clone()).collect();
            let replica = self.seat.leading().map_err(Failure::NotDone)?;
            #[cfg(not(feature = "planted"))]
            let (_, replies) = replica.write(commands).await?;
            #[cfg(feature = "planted")]
            let replies = crate::planted::write(&self.seat, &replica, commands).await?;
            let unencoded = Failure::Unknown(Cause::BadReply);
            return Ok(replies
                .into_iter()
                .map(|reply| Ok(reply.ok_or(unencoded)?.into()))
                .collect());
        }
        let commands = batch.iter().map(|proposal| (proposal.key, proposal.command.clone()));
        let request = ToLeader::Propose(commands.collect());
        self.seat.route.call(target, Lane::Log, request).await.map_err(|error| match error {
            CallError::NotTaken => Failure::NotDone(Cause::NotLeader(None)),
            CallError::Lost => Failure::Unknown(Cause::LeaderLost),
        })
    }
}

impl Drop for Batcher {
    fn drop(&mut self) {
        let mut queue = self.waiting.queue.lock().take();
        while let Some(proposal) = queue.as_mut().and_then(Queue::pop) {
            proposal.answer(Err(Failure::NotDone(Cause::Stopped)));
        }
    }
}

impl Proposal {
    fn answer(self, outcome: Outcome) {
        self.reply.send(outcome).ok();
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Overloaded => Self::Overloaded,
            Failure::NotDone(cause) => Self::Unavailable(cause),
            Failure::Unknown(cause) => Self::OutcomeUnknown(cause),
        }
    }
}
