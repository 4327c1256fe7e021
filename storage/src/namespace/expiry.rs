//! Planning expiry: what has outlived its time, by the shard's own clock.

use std::ops::Range;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tidemark_protocol::{Seq, Time};

use super::device::Device;
use super::entry::Entry;
use super::{Chore, Chores, Reader, Session};
use crate::error::Result;

/// How long things last.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Retention {
    /// Of versions, tombstones, events and silent devices.
    pub history: Duration,
    /// Of an upload, after it last received anything.
    pub uploads: Duration,
    /// Between finding a chunk unused and deleting it.
    pub grace: Duration,
    /// The most events that a namespace keeps.
    pub events: u64,
    pub trimming: Trimming,
    /// How long a consumer can keep an event that every device has passed.
    pub consumer_hold: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Trimming {
    /// Events go by age and by count.
    Retention,
    /// And also once every known device and consumer has passed them.
    Passed,
}

pub struct Outlived {
    pub events: Range<Seq>,
    /// The horizon as it should be.
    pub horizon: (Seq, Time),
    /// For sessions, devices and the timeline's deltas.
    pub chores: Vec<Chore>,
    /// Since the last cycle of collection.
    pub uncollected: Duration,
}

impl Reader<'_> {
    /// None if the shard's clock has jumped within the grace period.
    pub fn outlived(&self, retention: &Retention) -> Result<Option<Outlived>> {
        let (clock, keys, latest) = (self.clock()?, self.keys(), self.cursor().seq);
        if !clock.is_steady(retention.grace) {
            return Ok(None);
        }
        let cutoff = clock.now - retention.history;
        let aged = self.seq_at(cutoff)?;

        let (mut chores, mut passed) = (self.outlived_deltas(cutoff)?, None);
        for device in keys.devices().records(self.state) {
            let Device { report, reported_at } = device?;
            if reported_at < cutoff {
                let account = report.author.account;
                chores.push(Chore::ForgetDevice { account, id: report.id, reported_at });
            } else if retention.trimming == Trimming::Passed {
                passed = Some(passed.unwrap_or(latest).min(report.cursor.seq));
            }
        }
        if let Some(passed) = &mut passed {
            let overdue = self.seq_at(clock.now - retention.consumer_hold)?;
            let waiting = self.consumers()?.into_iter().map(|consumer| consumer.cursor.seq);
            let waiting = waiting.filter(|seq| *seq >= self.head.trimmed.seq);
            *passed = waiting.map(|seq| seq.max(overdue)).fold(*passed, Seq::min);
        }
        let abandoned_before = clock.now - retention.uploads;
        for session in keys.sessions().records(self.state) {
            let session = session?;
            if session.opened_at >= abandoned_before {
                break;
            }
            if !self.has_received_since(&session, abandoned_before)? {
                chores.push(Chore::EndSession(session.id));
            }
        }

        let surplus = Seq(latest.0.saturating_sub(retention.events));
        let through = aged.max(surplus).max(passed.unwrap_or_default()).max(self.head.trimmed.seq);
        let collected_at = keys.upkeep().require(self.state)?.collected_at;
        Ok(Some(Outlived {
            events: self.head.trimmed.seq.next()..through.next(),
            horizon: (aged, cutoff),
            chores,
            uncollected: clock.now.since(collected_at),
        }))
    }

    fn has_received_since(&self, session: &Session, time: Time) -> Result<bool> {
        if let Some(progress) = &session.progress {
            return Ok(progress.received_at >= time);
        }
        for segment in session.awaited().iter().flat_map(|manifest| manifest.segments()) {
            for chunk in self.chunks(segment)? {
                let indexed = self.keys().chunk(chunk.hash).get(self.state)?;
                if indexed.is_some_and(|indexed| indexed.loose && indexed.named_at >= time) {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// Plans the removal of all that lies beyond the horizon.
    pub fn purge(&self, chores: Chores) -> Result<()> {
        let (keys, Some(horizon)) = (self.keys(), self.head.horizon.expiring()) else {
            return Ok(());
        };
        for replaced in keys.all_versions().records(self.state) {
            let replaced = replaced?;
            if replaced.by <= horizon {
                chores(Chore::DropVersion(replaced.file, replaced.version.id.seq))?;
            }
        }
        // Oldest first: a tombstone below a deleted folder is older than the folder's, and must go
        // while the folders above it are still there.
        for shift in keys.shifts().records(self.state) {
            let shift = shift?;
            if shift.seq > horizon {
                break;
            }
            let stands =
                |entry: &Entry| entry.tombstone.as_ref().is_some_and(|it| it.seq == shift.seq);
            if let Some(deleted) = keys.entry(shift.id).get(self.state)?.filter(stands) {
                self.purge_tree(&deleted, chores)?;
            }
            chores(Chore::DropShift(shift.seq))?;
        }
        for instant in keys.instants().records(self.state) {
            match instant? {
                (time, first) if first <= horizon => chores(Chore::DropInstant(time))?,
                _ => break,
            }
        }
        chores(Chore::Purged(horizon))
    }

    /// Children before their parents.
    fn purge_tree(&self, top: &Entry, chores: Chores) -> Result<()> {
        if !top.is_folder() {
            return chores(Chore::Purge(top.id));
        }
        let mut folders = vec![(top.id, self.children(top.id))];
        while let Some((folder, children)) = folders.last_mut() {
            match children.next().transpose()? {
                Some(child) if child.is_folder() => {
                    folders.push((child.id, self.children(child.id)))
                }
                Some(child) => chores(Chore::Purge(child.id))?,
                None => {
                    chores(Chore::Purge(*folder))?;
                    folders.pop();
                }
            }
        }
        Ok(())
    }
}
