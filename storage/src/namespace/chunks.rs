//! The index from a chunk's hash to its place in a pack. Deduplication stops at the namespace: a
//! wider index would tell one user what another holds.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use tidemark_protocol::{Chunk, Code, Hash, Time, limits};
use tidemark_raft::{Fault, kv};

use super::Manifest;
use super::log::Head;
use crate::Refusal;
use crate::content::PackId;
use crate::error::{Result, refuse};

/// The range of a pack that holds one sealed chunk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Location {
    pub pack: PackId,
    pub offset: u32,
    pub length: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Placement {
    pub chunk: Chunk,
    pub location: Location,
    /// It failed its last check. The place is kept all the same: the fault may pass.
    pub damaged: bool,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Indexed {
    pub(super) size: u32,
    pub(super) location: Location,
    pub(super) damaged: bool,
    /// No version has ever named it.
    pub(super) loose: bool,
    /// When an upload or a commit last counted on it. To spare writes, a commit renews this only
    /// once in a cycle of collection.
    pub(super) named_at: Time,
    /// When collection found it unused. Naming it clears this.
    pub(super) marked_at: Option<Time>,
}

/// What the index finds in a pack. A pack in which it finds nothing has no record.
#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Pack {
    pub(super) chunks: u32,
    pub(super) live_bytes: u32,
}

/// The totals of the index.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ledger {
    pub chunks: u64,
    pub damaged_chunks: u64,
    pub bytes: u64,
    pub stored_bytes: u64,
    pub loose_bytes: u64,
}

impl Indexed {
    pub(super) fn placement(&self, hash: Hash) -> Placement {
        let chunk = Chunk { hash, size: self.size };
        Placement { chunk, location: self.location, damaged: self.damaged }
    }
}

impl Pack {
    /// `sign` is 1 or -1.
    pub(super) fn counting(&self, indexed: &Indexed, sign: i32) -> Self {
        let length = sign * indexed.location.length as i32;
        let live_bytes = self.live_bytes.wrapping_add_signed(length);
        Self { chunks: self.chunks.wrapping_add_signed(sign), live_bytes }
    }
}

impl Ledger {
    /// `sign` is 1 or -1.
    pub(super) fn count(&mut self, indexed: &Indexed, sign: i64) {
        let add = |total: &mut u64, amount: u32| {
            *total = total.wrapping_add_signed(sign * i64::from(amount));
        };
        add(&mut self.chunks, 1);
        add(&mut self.damaged_chunks, indexed.damaged.into());
        add(&mut self.bytes, indexed.size);
        add(&mut self.stored_bytes, indexed.location.length);
        let is_awaited = indexed.loose && indexed.marked_at.is_none();
        add(&mut self.loose_bytes, if is_awaited { indexed.size } else { 0 });
    }
}

/// The one place where the index changes, and its totals with it. The caller saves the head.
pub(super) fn update(
    state: &mut dyn kv::Write,
    head: &mut Head,
    hash: Hash,
    [old, new]: [Option<Indexed>; 2],
) -> Result<(), Fault> {
    let keys = head.keys();
    let has_moved = old.map(|it| it.location) != new.map(|it| it.location);
    for (indexed, sign) in [(old, -1), (new, 1)] {
        let Some(indexed) = indexed else { continue };
        head.ledger.count(&indexed, sign.into());
        if has_moved {
            let key = keys.pack(indexed.location.pack);
            match key.get(state)?.unwrap_or_default().counting(&indexed, sign) {
                Pack { chunks: 0, .. } => key.delete(state),
                pack => key.put(state, &pack)?,
            }
        }
    }
    match new {
        Some(new) => keys.chunk(hash).put(state, &new)?,
        None => keys.chunk(hash).delete(state),
    }
    Ok(())
}

/// The first sound copy of a chunk stays.
pub(super) fn register(
    state: &mut dyn kv::Write,
    head: &mut Head,
    now: Time,
    placements: &[Placement],
) -> Result<()> {
    if placements.is_empty() {
        return Ok(());
    }
    if placements.iter().any(|placement| head.cycle.is_closed(placement.location.pack)) {
        let detail =
            "storing the content took longer than collection's grace period; send it again";
        return refuse(Code::Unavailable, detail);
    }
    for &Placement { chunk, location, damaged } in placements {
        let old = head.keys().chunk(chunk.hash).get(state)?;
        let (size, loose) = (chunk.size, old.is_none_or(|old| old.loose));
        let location = old.filter(|old| !old.damaged).map_or(location, |old| old.location);
        let new = Indexed { size, location, damaged, loose, named_at: now, marked_at: None };
        update(state, head, chunk.hash, [old, Some(new)])?;
        head.damage_seen_at = damaged.then_some(now).or(head.damage_seen_at);
    }
    Ok(head.save(state)?)
}

/// Names chunks for an upload that has found them here, and so will not store them.
pub(super) fn hit(
    state: &mut dyn kv::Write,
    head: &mut Head,
    now: Time,
    hashes: Vec<Hash>,
) -> Result<(), Fault> {
    for hash in hashes {
        let old = head.keys().chunk(hash).get(state)?;
        let new = old.map(|old| Indexed { named_at: now, marked_at: None, ..old });
        update(state, head, hash, [old, new])?;
    }
    head.save(state)
}

/// A verdict on a place that the chunk has since left is ignored.
pub(super) fn assess(
    state: &mut dyn kv::Write,
    mut head: Head,
    now: Time,
    verdicts: &[Placement],
) -> Result<(), Fault> {
    for &Placement { chunk, location, damaged } in verdicts {
        let old = head.keys().chunk(chunk.hash).get(state)?;
        if let Some(indexed) = old.filter(|indexed| indexed.location == location) {
            update(state, &mut head, chunk.hash, [old, Some(Indexed { damaged, ..indexed })])?;
            head.damage_seen_at = damaged.then_some(now).or(head.damage_seen_at);
        }
    }
    head.save(state)
}

/// Who names a manifest.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Namer {
    Session,
    Version,
    /// A version from the other region. A chunk that is damaged there too must not hold up the rest.
    Mirror,
}

/// Keeps the chunks that are held from collection, and gives up to a page of the others.
pub(super) fn name(
    state: &mut dyn kv::Write,
    head: &mut Head,
    (namer, now): (Namer, Time),
    manifest: &Manifest,
) -> Result<Vec<Hash>> {
    let (mut missing, mut listed) = (Vec::new(), HashSet::new());
    for segment in manifest.segments() {
        for Chunk { hash, size } in segment.name(state, head, (namer, now))? {
            let old = head.keys().chunk(hash).get(state)?;
            let is_missing = old.is_none_or(|old| old.damaged && namer != Namer::Mirror);
            if is_missing && missing.len() < limits::PAGE_CHUNKS && listed.insert(hash) {
                missing.push(hash);
            }
            let Some(old) = old else { continue };
            if old.size != size {
                let detail = format!("chunk {hash} has {} bytes, not {size}", old.size);
                return refuse(Code::ChunkSizeMismatch, detail);
            }
            let loose = old.loose && namer == Namer::Session;
            if loose != old.loose || old.marked_at.is_some() || old.named_at < head.cycle.began {
                let new = Indexed { loose, named_at: now, marked_at: None, ..old };
                update(state, head, hash, [Some(old), Some(new)])?;
            }
        }
    }
    Ok(missing)
}

/// The guard of the first invariant: a version names only chunks that are durable and verified.
pub(super) fn require(
    state: &mut dyn kv::Write,
    head: &mut Head,
    (namer, now): (Namer, Time),
    manifest: &Manifest,
) -> Result<()> {
    let missing_chunks = name(state, head, (namer, now), manifest)?;
    let Some(first) = missing_chunks.first() else { return Ok(()) };
    let detail = format!("chunk {first} has not been uploaded to this namespace, or is damaged");
    Err(Refusal { missing_chunks, ..Refusal::new(Code::ChunksMissing, detail) }.into())
}
