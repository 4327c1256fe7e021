//! Where each node that is not at rest stands: queued in a lane, in a job, waiting, or held.
//!
//! A queue holds only ids. The planner is asked again when a node's turn comes, so nothing here can
//! go stale.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::sync::atomic::Ordering;
use std::time::Duration;

use super::job::Ticket;
use super::plan::Transfer;
use super::status::{Progress, Reason};
use super::trees::NodeId;

/// After this many failures in a row a node counts as held back, though it is still retried.
const PATIENCE: u32 = 5;

/// A file over this has a job to itself, in a lane that small files never wait behind.
const LARGE_BYTES: u64 = 4 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Lane {
    ReadSmall,
    ReadLarge,
    List,
    DownloadSmall,
    DownloadLarge,
    Commit,
    /// Deletes on the server, which are commits too once they have proved to be meant.
    Remove,
}

pub(super) struct Limits {
    pub jobs: usize,
    pub files: usize,
    pub bytes: u64,
}

impl Lane {
    pub(super) const TRANSFERS: [Self; 5] =
        [Self::ReadSmall, Self::ReadLarge, Self::List, Self::DownloadSmall, Self::DownloadLarge];

    pub(super) fn for_transfer(transfer: Transfer, bytes: u64) -> Self {
        match (transfer, bytes > LARGE_BYTES) {
            (Transfer::Read, false) => Self::ReadSmall,
            (Transfer::Read, true) => Self::ReadLarge,
            (Transfer::List, _) => Self::List,
            (Transfer::Download, false) => Self::DownloadSmall,
            (Transfer::Download, true) => Self::DownloadLarge,
        }
    }

    /// A job takes files until it has reached either limit. Uploads are held in memory, whereas
    /// downloads go straight to the disk and gain from sharing a flush.
    pub(super) fn limits(self) -> Limits {
        let (jobs, files, bytes) = match self {
            Self::ReadSmall => (3, 500, 3 << 20),
            Self::DownloadSmall => (3, 1000, 16 << 20),
            Self::ReadLarge | Self::DownloadLarge => (2, 1, u64::MAX),
            Self::List | Self::Commit | Self::Remove => (4, 8, u64::MAX),
        };
        Limits { jobs, files, bytes }
    }
}

struct Running {
    lane: Lane,
    ticket: Ticket,
    nodes: Vec<NodeId>,
    bytes: u64,
}

#[derive(Default)]
pub(super) struct Agenda {
    /// By lane, with the bytes that each would move.
    queues: [BTreeMap<NodeId, u64>; 7],
    queued_bytes: u64,
    done_bytes: u64,
    running: BTreeMap<u64, Running>,
    tickets: u64,
    busy: BTreeSet<NodeId>,
    waiting: BTreeSet<NodeId>,
    held: BTreeMap<NodeId, Reason>,
    failures: BTreeMap<NodeId, (u32, Reason)>,
    asleep: BTreeMap<NodeId, Duration>,
    alarms: BTreeSet<(Duration, NodeId)>,
    /// Grows whenever the queue of removals changes.
    pub removal_changes: u64,
}

impl Agenda {
    /// Takes a node off every list, before it is planned again.
    pub(super) fn forget(&mut self, id: NodeId) {
        for (lane, queue) in self.queues.iter_mut().enumerate() {
            if let Some(bytes) = queue.remove(&id) {
                self.queued_bytes -= bytes;
                self.removal_changes += u64::from(lane == Lane::Remove as usize);
            }
        }
        self.waiting.remove(&id);
        self.held.remove(&id);
    }

    pub(super) fn rest(&mut self, id: NodeId) {
        self.failures.remove(&id);
        self.wake(id);
    }

    pub(super) fn wait(&mut self, id: NodeId) {
        self.waiting.insert(id);
    }

    pub(super) fn take_waiting(&mut self) -> BTreeSet<NodeId> {
        mem::take(&mut self.waiting)
    }

    pub(super) fn hold(&mut self, id: NodeId, reason: Reason) {
        self.rest(id);
        self.held.insert(id, reason);
    }

    pub(super) fn enqueue(&mut self, lane: Lane, id: NodeId, bytes: u64) {
        self.forget(id);
        self.queues[lane as usize].insert(id, bytes);
        self.queued_bytes += bytes;
        self.removal_changes += u64::from(lane == Lane::Remove);
    }

    pub(super) fn queued(&self, lane: Lane) -> impl ExactSizeIterator<Item = NodeId> {
        self.queues[lane as usize].keys().copied()
    }

    pub(super) fn has_slot(&self, lane: Lane) -> bool {
        self.running.values().filter(|job| job.lane == lane).count() < lane.limits().jobs
    }

    pub(super) fn start(&mut self, lane: Lane, nodes: Vec<NodeId>, bytes: u64) -> Ticket {
        self.tickets += 1;
        let ticket = Ticket { number: self.tickets, done_bytes: Default::default() };
        self.busy.extend(&nodes);
        self.running.insert(ticket.number, Running { lane, ticket: ticket.clone(), nodes, bytes });
        ticket
    }

    /// Gives the job's nodes.
    pub(super) fn finish(&mut self, ticket: &Ticket) -> Vec<NodeId> {
        let job = self.running.remove(&ticket.number).expect("a job reports once");
        self.done_bytes += job.bytes;
        job.nodes.iter().for_each(|id| _ = self.busy.remove(id));
        job.nodes
    }

    pub(super) fn is_busy(&self, id: NodeId) -> bool {
        self.busy.contains(&id)
    }

    /// Puts the node to sleep, for longer after each failure in a row.
    pub(super) fn fail(&mut self, id: NodeId, reason: Reason, now: Duration) {
        let count = self.failures.get(&id).map_or(0, |(count, _)| *count);
        let longest = Duration::from_secs(if reason == Reason::Changing { 2 } else { 60 });
        let pause = Duration::from_millis(25) * (2u32.pow(count.min(12)) - 1);
        self.failures.insert(id, (count + 1, reason));
        self.sleep(id, now + pause.min(longest));
    }

    pub(super) fn has_failed(&self, id: NodeId) -> bool {
        matches!(self.failures.get(&id), Some((_, Reason::Failed(_))))
    }

    /// Gives the nodes that were over quota a fresh start, now that there may be room.
    pub(super) fn retry_over_quota(&mut self) -> Vec<NodeId> {
        let over = self.failures.iter().filter(|(_, it)| matches!(it.1, Reason::OverQuota(_)));
        let ids: Vec<_> = over.map(|(&id, _)| id).collect();
        ids.iter().for_each(|&id| self.rest(id));
        ids
    }

    pub(super) fn lacks_chunks(&self, id: NodeId) -> bool {
        matches!(self.failures.get(&id), Some((_, Reason::ChunksMissing)))
    }

    pub(super) fn sleep(&mut self, id: NodeId, until: Duration) {
        self.forget(id);
        self.wake(id);
        self.asleep.insert(id, until);
        self.alarms.insert((until, id));
    }

    fn wake(&mut self, id: NodeId) {
        if let Some(until) = self.asleep.remove(&id) {
            self.alarms.remove(&(until, id));
        }
    }

    pub(super) fn is_asleep(&self, id: NodeId) -> bool {
        self.asleep.contains_key(&id)
    }

    pub(super) fn next_alarm(&self) -> Option<Duration> {
        self.alarms.first().map(|&(at, _)| at)
    }

    pub(super) fn wake_next(&mut self, now: Duration) -> Option<NodeId> {
        let &(_, id) = self.alarms.first().filter(|&&(at, _)| at <= now)?;
        self.wake(id);
        Some(id)
    }

    fn is_given_up(&self, id: NodeId) -> bool {
        self.failures.get(&id).is_some_and(|&(count, _)| count >= PATIENCE)
    }

    /// The nodes that will get somewhere with no help, leaving removals aside.
    pub(super) fn pending(&self) -> impl Iterator<Item = NodeId> {
        let queued = self.queues[..Lane::Remove as usize].iter().flat_map(BTreeMap::keys);
        let all = self.busy.iter().chain(queued).chain(self.asleep.keys());
        all.copied().filter(|&id| !self.is_given_up(id))
    }

    pub(super) fn held(&self) -> impl Iterator<Item = (NodeId, &Reason)> {
        let failed = self.failures.iter().filter(|&(&id, _)| self.is_given_up(id));
        let failed = failed.map(|(&id, (_, reason))| (id, reason));
        self.held.iter().map(|(&id, reason)| (id, reason)).chain(failed)
    }

    pub(super) fn waiting(&self) -> impl Iterator<Item = NodeId> {
        self.waiting.iter().copied()
    }

    pub(super) fn progress(&self) -> Progress {
        let jobs = self.running.values();
        let started = jobs.clone().map(|job| job.ticket.done_bytes.load(Ordering::Relaxed));
        let queued = self.queues[..Lane::Remove as usize].iter().map(BTreeMap::len);
        let asleep = self.asleep.keys().filter(|&&id| !self.is_given_up(id));
        Progress {
            pending: queued.sum::<usize>() + self.busy.len() + asleep.count(),
            done_bytes: self.done_bytes + started.sum::<u64>(),
            total_bytes: self.done_bytes
                + self.queued_bytes
                + jobs.map(|job| job.bytes).sum::<u64>(),
        }
    }
}
