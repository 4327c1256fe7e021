//! The steps of expiry and collection. Each was planned from a view that is out of date by the time it
//! is applied, so each checks again, and does nothing unless it is still safe. Any can be repeated,
//! and a pass can stop between any two.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tidemark_protocol::wire::GcCounts;
use tidemark_protocol::{AccountId, Code, EntryId, Hash, Seq, SessionId, Time};
use tidemark_raft::kv;

use super::chunks::{self, Indexed};
use super::cycle::{Scrub, Upkeep};
use super::dav::lock::Locks;
use super::dav::property;
use super::evolve::unindex;
use super::log::Head;
use super::{Location, device, session, timeline};
use crate::Clock;
use crate::content::ContentId;
use crate::error::{Result, refuse};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Chore {
    /// Moves the horizon. What was deleted up to there can no longer be reached.
    Expire(Seq, Time),
    DropVersion(EntryId, Seq),
    /// An expired entry. Those below it come first.
    Purge(EntryId),
    DropShift(Seq),
    DropInstant(Time),
    /// Nothing up to this horizon is left to purge.
    Purged(Seq),
    EndSession(SessionId),
    ForgetDevice {
        account: AccountId,
        id: String,
        reported_at: Time,
    },
    Mark(Hash),
    Condemn {
        hash: Hash,
        stored_bytes: u32,
    },
    DropPage(Hash),
    /// By its anchor, and its manifest's hash.
    DropVerdict(Hash, Hash),
    /// A compare-and-swap of a chunk's place.
    Relocate {
        hash: Hash,
        from: Location,
        to: Location,
    },
    Collected,
    /// The scrub goes on from here, or has finished.
    Scrubbed(Option<Hash>),
    /// The timeline's edit after this version, if it is the oldest.
    DropDeltas(u64),
    /// Of a content that no version had. If one has it again, it is only parsed again.
    DropFacts(ContentId),
}

/// Where a plan sends its chores, in order. An error ends the plan.
pub type Chores<'a> = &'a mut dyn FnMut(Chore) -> Result<()>;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Terms {
    /// When the cycle began whose scan this is. Nothing that was named since may be marked.
    pub since: Time,
    pub grace: Duration,
}

impl Chore {
    /// Adds itself to a report.
    pub fn count(&self, counts: &mut GcCounts) {
        match self {
            Self::DropVersion(..) => counts.versions_expired += 1,
            Self::Purge(_) => counts.entries_expired += 1,
            Self::EndSession(_) => counts.upload_sessions_expired += 1,
            Self::ForgetDevice { .. } => counts.devices_forgotten += 1,
            Self::Mark(_) => counts.chunks_marked += 1,
            Self::Condemn { stored_bytes, .. } => {
                counts.chunks_deleted += 1;
                counts.chunk_bytes_deleted += u64::from(*stored_bytes);
            }
            _ => {}
        }
    }
}

/// Counts those that took effect.
pub(super) fn run(
    state: &mut dyn kv::Write,
    head: Head,
    clock: &Clock,
    terms: Terms,
    chores: Vec<Chore>,
) -> Result<GcCounts> {
    if !clock.is_steady(terms.grace) {
        return refuse(Code::Unavailable, "the clock has jumped, so collection waits");
    }
    let (mut tidying, mut counts) =
        (Tidying { state, head, now: clock.now, terms }, GcCounts::default());
    for chore in &chores {
        if tidying.run(chore)? {
            chore.count(&mut counts);
        }
    }
    tidying.head.save(tidying.state)?;
    Ok(counts)
}

struct Tidying<'a> {
    state: &'a mut dyn kv::Write,
    head: Head,
    now: Time,
    terms: Terms,
}

impl Tidying<'_> {
    fn run(&mut self, chore: &Chore) -> Result<bool> {
        let (keys, now, Terms { since, grace }) = (self.head.keys(), self.now, self.terms);
        let horizon = &mut self.head.horizon;
        match *chore {
            // No event that is kept may name what has expired.
            Chore::Expire(seq, time) if horizon.seq < seq && seq <= self.head.trimmed.seq => {
                (horizon.seq, horizon.time) = (seq, time);
            }
            Chore::Expire(..) => return Ok(false),
            Chore::DropVersion(file, seq) => {
                let key = keys.version(file, seq);
                if key.get(self.state)?.is_none_or(|replaced| replaced.by > horizon.seq) {
                    return Ok(false);
                }
                key.delete(self.state);
            }
            Chore::Purge(id) => return self.purge(id),
            Chore::DropShift(seq) => keys.shift(seq).delete(self.state),
            Chore::DropInstant(time) => keys.instant(time).delete(self.state),
            Chore::Purged(seq) => horizon.purged = horizon.purged.max(seq),
            Chore::EndSession(id) => return session::end(self.state, &mut self.head, id),
            Chore::ForgetDevice { account, ref id, reported_at } => {
                let is_silent = |device: &device::Device| device.reported_at == reported_at;
                return device::forget_if(self.state, &mut self.head, (account, id), is_silent);
            }
            Chore::Mark(hash) => {
                return self.change_chunk(hash, |old| {
                    let is_unnamed = old.named_at < since && old.marked_at.is_none();
                    is_unnamed.then_some(Some(Indexed { marked_at: Some(now), ..old }))
                });
            }
            Chore::Condemn { hash, .. } => {
                return self.change_chunk(hash, |old| {
                    old.marked_at.is_some_and(|marked| now.since(marked) >= grace).then_some(None)
                });
            }
            Chore::Relocate { hash, from, to } => {
                let is_open = !self.head.cycle.is_closed(to.pack);
                return self.change_chunk(hash, |old| {
                    (is_open && old.location == from)
                        .then_some(Some(Indexed { location: to, ..old }))
                });
            }
            Chore::DropPage(hash) => {
                let key = keys.page(hash);
                if let Some(page) =
                    key.get(self.state)?.filter(|it| it.named_at < since.min(now - grace))
                {
                    self.head.staged_chunks -=
                        if page.loose { page.chunks.len() as u64 } else { 0 };
                    key.delete(self.state);
                }
            }
            Chore::DropVerdict(anchor, manifest) => {
                let is_held = keys.chunk(anchor).get(self.state)?.is_some()
                    || keys.page(anchor).get(self.state)?.is_some();
                if !is_held {
                    keys.verdicts().and(anchor.0).and(manifest.0).delete(self.state);
                }
            }
            Chore::DropDeltas(version) => timeline::drop_oldest(self.state, keys, version)?,
            Chore::DropFacts(content) => keys.facts(content).delete(self.state),
            Chore::Collected => {
                Locks::read(self.head.tree(self.state), now)?.save(self.state)?;
                Upkeep::change(self.state, keys, |it| it.collected_at = now)?;
            }
            Chore::Scrubbed(next) => Upkeep::change(self.state, keys, |it| {
                let finished_at = if next.is_none() { now } else { it.scrub.finished_at };
                it.scrub = Scrub { finished_at, next };
            })?,
        }
        Ok(true)
    }

    fn purge(&mut self, id: EntryId) -> Result<bool> {
        let key = self.head.keys().entry(id);
        let Some(entry) = key.get(self.state)? else { return Ok(false) };
        if !self.head.tree(self.state).has_expired(&entry)? {
            return Ok(false);
        }
        let keys = self.head.keys();
        if self.head.tree(self.state).forwarded(id)?.is_none() {
            keys.forward(id).delete(self.state);
        }
        if let Some(mount) = entry.mounted().map(|namespace| keys.mount(namespace))
            && mount.get(self.state)? == Some(id)
        {
            mount.delete(self.state);
        }
        property::set(self.state, id, Vec::new())?;
        unindex(self.state, self.head.case, &entry)?;
        key.delete(self.state);
        Ok(true)
    }

    /// `change` gives the chunk's new record, which may be none; or nothing, to leave it be.
    fn change_chunk(
        &mut self,
        hash: Hash,
        change: impl FnOnce(Indexed) -> Option<Option<Indexed>>,
    ) -> Result<bool> {
        let old = self.head.keys().chunk(hash).get(self.state)?;
        let Some(new) = old.and_then(change) else { return Ok(false) };
        chunks::update(self.state, &mut self.head, hash, [old, new])?;
        Ok(true)
    }
}
