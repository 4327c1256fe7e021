//! Stored manifests. A long one is cut into pages that are named by their own hashes, so a version
//! stays small, staging a page twice is harmless, and a file that grows shares its earlier pages.

use serde::{Deserialize, Serialize};
use tidemark_protocol::limits::{PAGE_CHUNKS, SHORT_MANIFEST_CHUNKS, STAGED_CHUNKS};
use tidemark_protocol::{Chunk, Code, Hash, Time, manifest_hash, total_size};
use tidemark_raft::{Fault, kv};

use super::chunks::Namer;
use super::keys::Keys;
use super::log::Head;
use crate::error::{Error, refuse};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Manifest {
    Short(Vec<Chunk>),
    Long { hash: Hash, pages: Vec<PageRef> },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PageRef {
    pub(super) hash: Hash,
    size: u64,
}

/// A stored page.
#[derive(Serialize, Deserialize)]
pub(super) struct Staged {
    /// As for a chunk.
    pub(super) named_at: Time,
    pub(super) loose: bool,
    pub(super) chunks: Vec<Chunk>,
}

/// One page's worth of a manifest, short or long.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Segment {
    Inline(Vec<Chunk>),
    Stored(PageRef),
}

impl Manifest {
    /// Adds to `pages` whatever must be staged before the manifest is committed.
    pub(super) fn new(chunks: Vec<Chunk>, pages: &mut Vec<Vec<Chunk>>) -> Self {
        if chunks.len() <= SHORT_MANIFEST_CHUNKS {
            return Self::Short(chunks);
        }
        pages.extend(chunks.chunks(PAGE_CHUNKS).map(<[Chunk]>::to_vec));
        let page_ref = |page| PageRef { hash: manifest_hash(page), size: total_size(page) };
        Self::Long {
            hash: manifest_hash(&chunks),
            pages: chunks.chunks(PAGE_CHUNKS).map(page_ref).collect(),
        }
    }

    pub fn hash(&self) -> Hash {
        match self {
            Self::Short(chunks) => manifest_hash(chunks),
            Self::Long { hash, .. } => *hash,
        }
    }

    pub fn size(&self) -> u64 {
        match self {
            Self::Short(chunks) => total_size(chunks),
            Self::Long { pages, .. } => pages.iter().map(|page| page.size).sum(),
        }
    }

    /// What it costs a command to name its chunks, as bytes of that command.
    pub(crate) fn weight(&self) -> usize {
        match self {
            Self::Short(_) => 0,
            Self::Long { pages, .. } => pages.len() * PAGE_CHUNKS * size_of::<Chunk>(),
        }
    }

    /// At least one.
    pub fn segments(&self) -> Vec<Segment> {
        match self {
            Self::Short(chunks) => vec![Segment::Inline(chunks.clone())],
            Self::Long { pages, .. } => pages.iter().copied().map(Segment::Stored).collect(),
        }
    }
}

impl Segment {
    pub fn size(&self) -> u64 {
        match self {
            Self::Inline(chunks) => total_size(chunks),
            Self::Stored(page) => page.size,
        }
    }

    pub(super) fn load(
        self,
        state: &dyn kv::Read,
        keys: Keys,
    ) -> Result<Option<Vec<Chunk>>, Fault> {
        match self {
            Self::Inline(chunks) => Ok(Some(chunks)),
            Self::Stored(page) => Ok(keys.page(page.hash).get(state)?.map(|it| it.chunks)),
        }
    }

    /// Loads it for a version or a session to name, which keeps it from collection.
    pub(super) fn name(
        self,
        state: &mut dyn kv::Write,
        head: &mut Head,
        (namer, now): (Namer, Time),
    ) -> Result<Vec<Chunk>, Error> {
        let key = match self {
            Self::Inline(chunks) => return Ok(chunks),
            Self::Stored(page) => head.keys().page(page.hash),
        };
        let Some(mut staged) = key.get(state)? else {
            let detail = "a page of the manifest is not staged; send the request again";
            return refuse(Code::ChunksMissing, detail);
        };
        let is_committed = staged.loose && namer != Namer::Session;
        if is_committed || staged.named_at < head.cycle.began {
            head.staged_chunks -= if is_committed { staged.chunks.len() as u64 } else { 0 };
            (staged.named_at, staged.loose) = (now, staged.loose && !is_committed);
            key.put(state, &staged)?;
        }
        Ok(staged.chunks)
    }
}

pub(super) fn stage(
    state: &mut dyn kv::Write,
    mut head: Head,
    now: Time,
    pages: Vec<Vec<Chunk>>,
) -> Result<(), Error> {
    if head.staged_chunks > STAGED_CHUNKS {
        let detail =
            "too many long manifests were sent here and not committed; they go in a day or two";
        return refuse(Code::QuotaExceeded, detail);
    }
    for chunks in pages {
        let key = head.keys().page(manifest_hash(&chunks));
        let old = key.get(state)?;
        head.staged_chunks += if old.is_none() { chunks.len() as u64 } else { 0 };
        key.put(state, &Staged { named_at: now, loose: old.is_none_or(|old| old.loose), chunks })?;
    }
    Ok(head.save(state)?)
}
