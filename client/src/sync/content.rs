//! What an entry holds, in a form small enough to keep a million of in memory.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tidemark_protocol::wire::{Entry, Kind};
use tidemark_protocol::{Chunk, Hash, manifest_hash, total_size};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Content {
    Folder,
    File(Manifest),
    Symlink(Box<str>),
    /// A file whose bytes are not known: a local one that has yet to be hashed, or the synced side
    /// of two files that met with no common past.
    Unknown,
}

impl Content {
    pub(super) fn of(entry: &Entry) -> Self {
        let Some(version) = &entry.version else { return Self::Folder };
        match (&version.symlink_target, &version.chunks) {
            (Some(target), _) => Self::Symlink(target.as_str().into()),
            (None, Some(chunks)) => Self::File(Manifest::new(chunks)),
            (None, None) => Self::File(Manifest::Many(Arc::new(Many {
                hash: version.manifest_hash,
                size: entry.size,
                chunks: None,
            }))),
        }
    }

    pub(super) fn kind(&self) -> Kind {
        match self {
            Self::Folder => Kind::Folder,
            Self::File(_) | Self::Unknown => Kind::File,
            Self::Symlink(_) => Kind::Symlink,
        }
    }

    pub(super) fn manifest(&self) -> Option<&Manifest> {
        match self {
            Self::File(manifest) => Some(manifest),
            _ => None,
        }
    }

    pub(super) fn size(&self) -> u64 {
        self.manifest().map_or(0, Manifest::size)
    }

    /// Empty for all but a file whose chunks are listed.
    pub(super) fn chunks(&self) -> &[Chunk] {
        self.manifest().and_then(Manifest::chunks).unwrap_or_default()
    }

    /// A long manifest comes from the feed as its hash alone.
    pub(super) fn is_unlisted(&self) -> bool {
        self.manifest().is_some_and(|manifest| manifest.chunks().is_none())
    }
}

/// Equal manifests mean equal bytes. Equal bytes that were cut differently have unequal manifests.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Manifest {
    /// Most files are one chunk, and so need no allocation. An empty file is an empty chunk.
    One(Chunk),
    Many(Arc<Many>),
}

#[derive(Debug, Eq, Serialize, Deserialize)]
pub(super) struct Many {
    hash: Hash,
    size: u64,
    chunks: Option<Box<[Chunk]>>,
}

impl PartialEq for Many {
    fn eq(&self, other: &Self) -> bool {
        self.hash == other.hash
    }
}

impl Manifest {
    pub(super) fn new(chunks: &[Chunk]) -> Self {
        match chunks {
            [] => Self::One(Chunk::of(b"")),
            [chunk] => Self::One(*chunk),
            _ => Self::Many(Arc::new(Many {
                hash: manifest_hash(chunks),
                size: total_size(chunks),
                chunks: Some(chunks.into()),
            })),
        }
    }

    pub(super) fn size(&self) -> u64 {
        match self {
            Self::One(chunk) => chunk.size.into(),
            Self::Many(many) => many.size,
        }
    }

    pub(super) fn chunks(&self) -> Option<&[Chunk]> {
        match self {
            Self::One(chunk) if chunk.size == 0 => Some(&[]),
            Self::One(chunk) => Some(std::slice::from_ref(chunk)),
            Self::Many(many) => many.chunks.as_deref(),
        }
    }
}
