//! The index from a chunk's hash to its place in a pack. Deduplication stops at the namespace: a
//! wider index would tell one user what another holds.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use tidemark_protocol::{Chunk, Code, Hash, Time, limits};
use tidemark_raft::{Fault, kv};

use super::Manifest;
use super::keys::Keys;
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
}

#[derive(Serialize, Deserialize)]
pub(super) struct Indexed {
    pub(super) size: u32,
    pub(super) location: Location,
    /// The place is kept all the same: the fault may be the store's, and pass.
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
    for &Placement { chunk, location } in placements {
        if held(state, keys, chunk.hash)?.is_some() {
            continue;
        }
        keys.chunk(chunk.hash)
            .put(state, &Indexed { size: chunk.size, location, damaged: false })?;
        if last_pack.replace(location.pack) != Some(location.pack) {
            keys.pack(location.pack).put(state, &Pack { registered_at: now })?;
        }
    }
    Ok(())
}

pub(super) fn mark_damaged(
    state: &mut dyn kv::Write,
    keys: Keys,
    placement: Placement,
) -> Result<(), Fault> {
    let key = keys.chunk(placement.chunk.hash);
    match key.get(state)? {
        Some(indexed) if indexed.location == placement.location => {
            key.put(state, &Indexed { damaged: true, ..indexed })
        }
        _ => Ok(()),
    }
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
