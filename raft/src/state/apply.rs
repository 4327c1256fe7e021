//! Turns committed entries into state. Everything here runs on the group's apply thread.

use std::sync::Arc;

use openraft::EntryPayload;

use super::{Applied, Image, Snapshot, Space};
use crate::kv::{self, Overlay};
use crate::metrics::GroupMetrics;
use crate::replica::Marks;
use crate::types::{Batch, Entry, Replies, SnapshotMeta, StoredMembership};
use crate::{Fault, Machine, codec};

/// A [`Machine`] with its types erased.
pub(crate) trait Logic: Send {
    /// Runs a batch. The replies are returned only if they are `awaited` on this node.
    fn run(
        &mut self,
        state: &mut dyn kv::Write,
        batch: &Batch,
        awaited: bool,
    ) -> Result<Replies, Fault>;

    /// Tells the machine that the batches run since the last call show in new views.
    fn applied(&mut self);

    fn replaced(&self);
}

struct Typed<M: Machine> {
    machine: Arc<M>,
    unannounced: Vec<M::Reply>,
}

pub(crate) fn erase<M: Machine>(machine: Arc<M>) -> Box<dyn Logic> {
    Box::new(Typed { machine, unannounced: Vec::new() })
}

impl<M: Machine> Logic for Typed<M> {
    fn run(
        &mut self,
        state: &mut dyn kv::Write,
        batch: &Batch,
        awaited: bool,
    ) -> Result<Replies, Fault> {
        let first = self.unannounced.len();
        for command in batch.commands.iter() {
            let reply = self.machine.apply(state, batch.stamp, codec::decode(command)?)?;
            self.unannounced.push(reply);
        }
        let replies = if awaited { &self.unannounced[first..] } else { &[] };
        Ok(replies.iter().map(|reply| codec::encode(reply).ok()).collect())
    }

    fn applied(&mut self) {
        if !self.unannounced.is_empty() {
            self.machine.applied(&self.unannounced);
            self.unannounced.clear();
        }
    }

    fn replaced(&self) {
        self.machine.replaced();
    }
}

pub(super) struct Applier {
    pub space: Arc<Space>,
    pub applied: Applied,
    pub logic: Box<dyn Logic>,
    pub marks: Marks,
    pub metrics: GroupMetrics,
}

impl Applier {
    /// Each entry comes with whether a proposer on this node awaits it.
    pub(super) fn apply(&mut self, mut entries: Vec<(Entry, bool)>) -> Result<Vec<Replies>, Fault> {
        let is_mark = |(entry, _): &(Entry, bool)| matches!(&entry.payload, EntryPayload::Normal(batch) if batch.commands.is_empty());
        let mut replies = Vec::new();
        while let Some(mark) = entries.iter().position(is_mark) {
            let index = entries[mark].0.log_id.index;
            replies.extend(self.apply_as_one(entries.drain(..=mark).collect())?);
            self.marks.try_send((index, self.space.view())).ok();
        }
        replies.extend(self.apply_as_one(entries)?);
        Ok(replies)
    }

    fn apply_as_one(&mut self, entries: Vec<(Entry, bool)>) -> Result<Vec<Replies>, Fault> {
        let _timer = self.metrics.apply_seconds.start_timer();
        let latest = self.space.latest();
        let mut overlay = Overlay::new(&latest);
        let mut replies = Vec::with_capacity(entries.len());
        for (Entry { log_id, payload }, awaited) in entries {
            self.applied.meta.last_log_id = Some(log_id);
            replies.push(match payload {
                EntryPayload::Blank => Replies::new(),
                EntryPayload::Normal(batch) => self.logic.run(&mut overlay, &batch, awaited)?,
                EntryPayload::Membership(membership) => {
                    self.applied.meta.last_membership =
                        StoredMembership::new(Some(log_id), membership);
                    Replies::new()
                }
            });
        }
        self.space.commit(overlay.into_changes(), &self.applied)?;
        self.report();
        self.logic.applied();
        Ok(replies)
    }

    pub(super) fn snapshot(&self) -> Snapshot {
        Snapshot { meta: self.applied.meta.clone(), snapshot: Image::Whole(self.space.view()) }
    }

    /// Replaces the whole state. A crash leaves the old state or the new.
    pub(super) fn install(&mut self, meta: SnapshotMeta, source: Image) -> Result<(), Fault> {
        if let Image::Whole(view) = &source {
            self.space.clear_spare()?;
            view.clone().pages().try_for_each(|page| self.space.stage_page(&page?))?;
        }
        self.applied = Applied { slot: self.space.spare(), meta };
        self.space.adopt(&self.applied)?;
        self.report();
        self.logic.replaced();
        Ok(())
    }

    pub(super) fn report(&self) {
        self.metrics.applied.set(self.applied.meta.last_log_id.map_or(0, |id| id.index as i64));
    }
}
