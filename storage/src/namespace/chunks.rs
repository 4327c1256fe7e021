//! The index from a chunk's hash to its place in a pack. Deduplication stops at the namespace: a
//! wider index would tell one user what another holds.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use tidemark_protocol::{Chunk, Code, Hash, Time, limits};
use tidemark_raft::{Fault, kv};

use super::Manifest;
use super::keys::Keys;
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

#[derive(Serialize, Deserialize)]
pub(super) struct Indexed {
    pub(super) size: u32,
    pub(super) location: Location,
    pub(super) damaged: bool,
}

/// A pack that the index has pointed into.
#[derive(Serialize, Deserialize)]
pub(super) struct Pack {
    registered_at: Time,
}

/// The chunk's size, if the namespace holds it and a version may name it.
pub(super) fn held(state: &dyn kv::Read, keys: Keys, hash: Hash) -> Result<Option<u32>, Fault> {
    Ok(keys.chunk(hash).get(state)?.filter(|indexed| !indexed.damaged).map(|indexed| indexed.size))
}

/// The first sound copy of a chunk stays, so that no reader sees it move.
pub(super) fn register(
    state: &mut dyn kv::Write,
    keys: Keys,
    now: Time,
    placements: &[Placement],
) -> Result<(), Fault> {
    let mut last_pack = None;
    for &Placement { chunk, location, damaged } in placements {
        if held(state, keys, chunk.hash)?.is_some() {
            continue;
        }
        keys.chunk(chunk.hash).put(state, &Indexed { size: chunk.size, location, damaged })?;
        if last_pack.replace(location.pack) != Some(location.pack) {
            keys.pack(location.pack).put(state, &Pack { registered_at: now })?;
        }
    }
    Ok(())
}

/// A verdict on a place that the chunk has since left is ignored.
pub(super) fn assess(
    state: &mut dyn kv::Write,
    mut head: Head,
    now: Time,
    verdicts: &[Placement],
) -> Result<(), Fault> {
    for &Placement { chunk, location, damaged } in verdicts {
        let key = head.keys().chunk(chunk.hash);
        if let Some(indexed) = key.get(state)?.filter(|indexed| indexed.location == location) {
            key.put(state, &Indexed { damaged, ..indexed })?;
            head.damage_seen_at = damaged.then_some(now).or(head.damage_seen_at);
        }
    }
    head.save(state)
}

/// Those of `chunks` that must be uploaded, each once.
pub(super) fn missing(state: &dyn kv::Read, keys: Keys, chunks: &[Chunk]) -> Result<Vec<Chunk>> {
    let (mut missing, mut listed) = (Vec::new(), HashSet::new());
    for &Chunk { hash, size } in chunks {
        match held(state, keys, hash)? {
            Some(actual) if actual != size => {
                return refuse(
                    Code::ChunkSizeMismatch,
                    format!("chunk {hash} has {actual} bytes, not {size}"),
                );
            }
            None if listed.insert(hash) => missing.push(Chunk { hash, size }),
            _ => {}
        }
    }
    Ok(missing)
}

/// The guard of the first invariant: a version names only chunks that are durable and verified.
pub(super) fn require(state: &dyn kv::Read, keys: Keys, manifest: &Manifest) -> Result<()> {
    for segment in manifest.segments() {
        let Some(chunks) = segment.load(state, keys)? else {
            return refuse(
                Code::ChunksMissing,
                "a page of the manifest is not staged; send the request again",
            );
        };
        let missing = missing(state, keys, &chunks)?;
        if let Some(first) = missing.first() {
            let detail = format!("chunk {} has not been uploaded to this namespace", first.hash);
            let missing_chunks =
                missing.iter().take(limits::PAGE_CHUNKS).map(|chunk| chunk.hash).collect();
            return Err(
                Refusal { missing_chunks, ..Refusal::new(Code::ChunksMissing, detail) }.into()
            );
        }
    }
    Ok(())
}
