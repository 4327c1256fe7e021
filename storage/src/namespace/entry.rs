//! The records of the tree.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tidemark_protocol::{EntryId, Name, NamespaceId, Seq, Time, VersionId, manifest_hash, wire};

use super::Manifest;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Entry {
    pub(super) id: EntryId,
    /// None for the root.
    pub(super) link: Option<Link>,
    pub(super) body: Body,
    /// The last event on this entry or below it.
    pub(super) change_seq: Seq,
    /// The entries below a deleted folder have none: they are only hidden.
    pub(super) tombstone: Option<Tombstone>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Tombstone {
    pub(super) seq: Seq,
    pub(super) at: Time,
    pub(super) device: Arc<str>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Link {
    pub(super) parent: EntryId,
    pub(super) name: Name,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Body {
    Folder {
        /// The total of its children that have no tombstone.
        holds: Weight,
        /// The most bytes that anything below it has ever added to its path. So a move can keep all
        /// paths within the limit without visiting them.
        reach: usize,
        /// The time of its `change_seq`.
        changed_at: Option<Time>,
    },
    /// A file or a symlink, with its current version.
    Leaf(Version),
    /// The place of another namespace. Nothing of that counts here.
    Mount(NamespaceId),
}

/// Bytes and entries. The sums wrap, so that a difference can be a loss.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Weight {
    pub(super) size: u64,
    pub(super) count: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Version {
    pub id: VersionId,
    pub content: Content,
    pub executable: bool,
    pub mtime: Time,
    pub committed_at: Time,
    pub device: Arc<str>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Content {
    File(Manifest),
    Symlink(String),
}

/// A version that is no longer current.
#[derive(Serialize, Deserialize)]
pub(super) struct Replaced {
    pub(super) file: EntryId,
    pub(super) version: Version,
    /// The event that replaced it, from which its retention counts.
    pub(super) by: Seq,
}

impl Weight {
    pub(super) const NONE: Self = Self { size: 0, count: 0 };

    pub(super) fn plus(self, other: Self) -> Self {
        let size = self.size.wrapping_add(other.size);
        Self { size, count: self.count.wrapping_add(other.count) }
    }

    pub(super) fn minus(self, other: Self) -> Self {
        self.plus(Self { size: other.size.wrapping_neg(), count: other.count.wrapping_neg() })
    }
}

impl Body {
    pub(super) const EMPTY_FOLDER: Self =
        Self::Folder { holds: Weight::NONE, reach: 0, changed_at: None };
}

impl Entry {
    pub(super) fn root(namespace: NamespaceId, made_at: Time) -> Self {
        let body = Body::Folder { holds: Weight::NONE, reach: 0, changed_at: Some(made_at) };
        Self { id: EntryId::root(namespace), link: None, body, change_seq: Seq(0), tombstone: None }
    }

    pub(super) fn version(&self) -> Option<&Version> {
        match &self.body {
            Body::Folder { .. } | Body::Mount(_) => None,
            Body::Leaf(version) => Some(version),
        }
    }

    pub(super) fn version_id(&self) -> Option<VersionId> {
        self.version().map(|version| version.id)
    }

    pub(super) fn is_folder(&self) -> bool {
        matches!(self.body, Body::Folder { .. })
    }

    pub(super) fn mounted(&self) -> Option<NamespaceId> {
        if let Body::Mount(namespace) = self.body { Some(namespace) } else { None }
    }

    pub(super) fn size(&self) -> u64 {
        self.holds().size
    }

    /// A file's size, or all that is below a folder.
    pub(super) fn holds(&self) -> Weight {
        match &self.body {
            Body::Folder { holds, .. } => *holds,
            Body::Leaf(version) => Weight { size: version.content.size(), count: 0 },
            Body::Mount(_) => Weight::NONE,
        }
    }

    /// What it adds to its parent.
    pub(super) fn weight(&self) -> Weight {
        match self.tombstone {
            Some(_) => Weight::NONE,
            None => self.holds().plus(Weight { size: 0, count: 1 }),
        }
    }

    pub(super) fn kind(&self) -> wire::Kind {
        match self.version().map(|version| &version.content) {
            None if self.is_folder() => wire::Kind::Folder,
            None => wire::Kind::Mount,
            Some(content) => content.kind(),
        }
    }

    pub(super) fn reach(&self) -> usize {
        match self.body {
            Body::Folder { reach, .. } => reach,
            Body::Leaf(_) | Body::Mount(_) => 0,
        }
    }

    pub(super) fn into_wire(self, path: String) -> wire::Entry {
        let (size, kind, mounted_namespace_id) = (self.size(), self.kind(), self.mounted());
        let (parent_id, name) = self.link.map(|link| (link.parent, link.name)).unzip();
        let version = match self.body {
            Body::Folder { .. } | Body::Mount(_) => None,
            Body::Leaf(version) => Some(version.into()),
        };
        wire::Entry {
            file_id: self.id,
            parent_id,
            name,
            path,
            kind,
            size,
            change_seq: self.change_seq,
            mounted_namespace_id,
            version,
        }
    }
}

impl Content {
    pub(super) fn kind(&self) -> wire::Kind {
        match self {
            Self::File(_) => wire::Kind::File,
            Self::Symlink(_) => wire::Kind::Symlink,
        }
    }

    pub fn size(&self) -> u64 {
        self.manifest().size()
    }

    /// A symlink's is empty.
    pub fn manifest(&self) -> &Manifest {
        static EMPTY: Manifest = Manifest::Short(Vec::new());
        match self {
            Self::File(manifest) => manifest,
            Self::Symlink(_) => &EMPTY,
        }
    }
}

impl From<Version> for wire::Version {
    fn from(version: Version) -> Self {
        let (manifest_hash, chunks, symlink_target) = match version.content {
            Content::File(Manifest::Short(chunks)) => (manifest_hash(&chunks), Some(chunks), None),
            Content::File(Manifest::Long { hash, .. }) => (hash, None, None),
            Content::Symlink(target) => (manifest_hash(&[]), Some(Vec::new()), Some(target)),
        };
        Self {
            file_version_id: version.id,
            manifest_hash,
            chunks,
            symlink_target,
            executable: version.executable,
            mtime: version.mtime,
            committed_at: version.committed_at,
            device: version.device.to_string(),
            infection: None,
        }
    }
}
