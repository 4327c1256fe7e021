//! Planning collection: which chunks and pages nothing names, and what is left in each pack.
//!
//! A census keeps 8 bytes of each hash that is named, and takes a large namespace one slice of the
//! hashes at a time, so its memory is bounded. Two hashes that begin alike only keep a chunk longer.

use std::collections::{HashMap, HashSet};
use std::ops::RangeInclusive;

use tidemark_protocol::{Hash, SessionId};
use tidemark_raft::Fault;

use super::keys::hash_in;
use super::{Chore, Chores, Manifest, Outlived, Placement, Reader, Retention, Segment, Terms};
use crate::content::{ContentId, PackId};
use crate::error::Result;

/// About 64 MiB of hash set.
const SLICE_CHUNKS: u64 = 3_000_000;

/// Pages that are remembered as read, since the versions of a long file share most of theirs.
const READ_PAGES: usize = 500_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PackState {
    /// Nothing more can be registered in it.
    pub is_closed: bool,
    pub chunks: u32,
    pub live_bytes: u32,
}

fn prefix(hash: &Hash) -> u64 {
    u64::from_be_bytes(std::array::from_fn(|i| hash.0[i]))
}

/// The hashes of one slice that something names.
struct Named {
    slice: RangeInclusive<u64>,
    prefixes: HashSet<u64>,
    read_pages: HashSet<Hash>,
    /// Whether the manifests' own hashes are wanted too.
    has_facts: bool,
}

impl Named {
    fn add(&mut self, hash: &Hash) {
        if self.slice.contains(&prefix(hash)) {
            self.prefixes.insert(prefix(hash));
        }
    }

    fn add_manifest(&mut self, reader: &Reader, manifest: &Manifest) -> Result<()> {
        if self.has_facts {
            self.add(&manifest.hash());
        }
        for segment in manifest.segments() {
            if let Segment::Stored(page) = &segment {
                if self.read_pages.len() >= READ_PAGES {
                    self.read_pages.clear();
                }
                if !self.read_pages.insert(page.hash) {
                    continue;
                }
                self.add(&page.hash);
            }
            reader.chunks(segment)?.iter().for_each(|chunk| self.add(&chunk.hash));
        }
        Ok(())
    }
}

impl Reader<'_> {
    /// The same state, as it would be if expiry had been proposed and a cycle begun: for a dry run.
    pub fn rehearse(mut self, outlived: &Outlived, retention: &Retention) -> Result<Self> {
        let mut upkeep = self.keys().upkeep().require(self.state)?;
        self.head.cycle = self.head.cycle.next(&mut upkeep, self.clock()?.now, retention.grace);
        self.head.horizon.seq = self.head.horizon.seq.max(outlived.horizon.0);
        let ended = outlived.chores.iter().filter_map(|chore| match chore {
            Chore::EndSession(id) => Some(*id),
            _ => None,
        });
        self.rehearsal = Some(ended.collect::<HashSet<SessionId>>());
        Ok(self)
    }

    pub fn terms(&self, retention: &Retention) -> Terms {
        Terms { since: self.head.cycle.began, grace: retention.grace }
    }

    /// Marks what is unused, and condemns what has served its grace. Gives how many are still
    /// serving theirs.
    pub fn census(&self, retention: &Retention, chores: Chores) -> Result<u64> {
        let named = self.head.ledger.chunks + self.head.staged_chunks;
        let named = if self.has_facts()? { 2 * named } else { named };
        self.census_in(named / SLICE_CHUNKS + 1, retention, chores)
    }

    fn has_facts(&self) -> Result<bool, Fault> {
        Ok(self.keys().all_facts().scan(self.state, &[], 0)?.next.is_some())
    }

    pub(super) fn census_in(
        &self,
        slices: u64,
        retention: &Retention,
        chores: Chores,
    ) -> Result<u64> {
        let bound = |slice: u64| (u128::from(slice) << 64) / u128::from(slices);
        let mut waiting = 0;
        for slice in 0..slices {
            let named = self.named(bound(slice) as u64..=(bound(slice + 1) - 1) as u64)?;
            waiting += self.judge_chunks(&named, retention, chores)?;
            self.judge_pages(&named, chores)?;
            self.judge_verdicts(&named, chores)?;
            self.judge_facts(&named, chores)?;
        }
        Ok(waiting)
    }

    fn named(&self, slice: RangeInclusive<u64>) -> Result<Named> {
        let (keys, tree) = (self.keys(), self.tree());
        let (prefixes, read_pages) = Default::default();
        let mut named = Named { slice, prefixes, read_pages, has_facts: self.has_facts()? };
        let (ended, horizon) = (self.rehearsal.as_ref(), self.head.horizon.seq);
        for entry in keys.entries().records(self.state) {
            let entry = entry?;
            #[cfg(feature = "planted")]
            if tidemark_raft::planted::is("early-delete") && !tree.is_visible(&entry)? {
                continue;
            }
            if let Some(version) = entry.version()
                && !(ended.is_some() && tree.has_expired(&entry)?)
            {
                named.add_manifest(self, version.content.manifest())?;
            }
        }
        for replaced in keys.all_versions().records(self.state) {
            let replaced = replaced?;
            if !(ended.is_some() && replaced.by <= horizon) {
                named.add_manifest(self, replaced.version.content.manifest())?;
            }
        }
        for session in keys.sessions().records(self.state) {
            let session = session?;
            if !ended.is_some_and(|ended| ended.contains(&session.id)) {
                session.awaited().iter().try_for_each(|it| named.add_manifest(self, it))?;
            }
        }
        Ok(named)
    }

    fn judge_chunks(&self, named: &Named, retention: &Retention, chores: Chores) -> Result<u64> {
        let (now, began) = (self.clock()?.now, self.head.cycle.began);
        let held_since = self.keys().upkeep().require(self.state)?.held_since(now);
        let named_before = held_since.map_or(began, |since| since.min(began));
        let mut waiting = 0;
        for pair in self.keys().chunks().each(self.state, &named.slice.start().to_be_bytes()) {
            let (suffix, indexed) = pair?;
            let hash = hash_in(&suffix)?;
            if !named.slice.contains(&prefix(&hash)) {
                break;
            }
            // An upload in batches has no session, and may yet commit what it has sent.
            let is_awaited = indexed.loose && now.since(indexed.named_at) < retention.uploads;
            if named.prefixes.contains(&prefix(&hash))
                || indexed.named_at >= named_before
                || is_awaited
            {
                continue;
            }
            if indexed.marked_at.is_none() {
                chores(Chore::Mark(hash))?;
            }
            if now.since(indexed.marked_at.unwrap_or(now)) >= retention.grace {
                chores(Chore::Condemn { hash, stored_bytes: indexed.location.length })?;
            } else {
                waiting += u64::from(indexed.marked_at.is_some());
            }
        }
        Ok(waiting)
    }

    fn judge_pages(&self, named: &Named, chores: Chores) -> Result<()> {
        for pair in self.keys().pages().each(self.state, &named.slice.start().to_be_bytes()) {
            let hash = hash_in(&pair?.0)?;
            if !named.slice.contains(&prefix(&hash)) {
                break;
            }
            if !named.prefixes.contains(&prefix(&hash)) {
                chores(Chore::DropPage(hash))?;
            }
        }
        Ok(())
    }

    fn judge_verdicts(&self, named: &Named, chores: Chores) -> Result<()> {
        for pair in self.keys().verdicts().each(self.state, &named.slice.start().to_be_bytes()) {
            let (suffix, _) = pair?;
            let (anchor, manifest) = suffix.split_at(suffix.len() / 2);
            let anchor = hash_in(anchor)?;
            if !named.slice.contains(&prefix(&anchor)) {
                break;
            }
            if !named.prefixes.contains(&prefix(&anchor)) {
                chores(Chore::DropVerdict(anchor, hash_in(manifest)?))?;
            }
        }
        Ok(())
    }

    fn judge_facts(&self, named: &Named, chores: Chores) -> Result<()> {
        for pair in self.keys().all_facts().each(self.state, &[]) {
            let (suffix, facts) = pair?;
            let manifest = prefix(&facts.manifest);
            if named.slice.contains(&manifest)
                && !named.prefixes.contains(&manifest)
                && let Ok(content) = suffix.try_into()
            {
                chores(Chore::DropFacts(ContentId(u128::from_be_bytes(content))))?;
            }
        }
        Ok(())
    }

    pub fn pack(&self, id: PackId) -> Result<PackState, Fault> {
        let pack = self.keys().pack(id).get(self.state)?.unwrap_or_default();
        let is_closed = self.head.cycle.is_closed(id);
        Ok(PackState { is_closed, chunks: pack.chunks, live_bytes: pack.live_bytes })
    }

    /// What the index finds in each of these packs. It reads the whole index.
    pub fn contents(&self, packs: &[PackId]) -> Result<HashMap<PackId, Vec<Placement>>, Fault> {
        let mut contents = HashMap::from_iter(packs.iter().map(|pack| (*pack, Vec::new())));
        for placement in self.placements(Hash([0; 32])) {
            let placement = placement?;
            if let Some(found) = contents.get_mut(&placement.location.pack) {
                found.push(placement);
            }
        }
        Ok(contents)
    }
}
