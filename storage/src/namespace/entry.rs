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
    /// A tombstone. The entries below a deleted folder have none: they are only hidden.
    pub(super) deleted_at: Option<Time>,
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
        size: u64,
        /// The most bytes that anything below it has ever added to its path. So a move can keep all
        /// paths within the limit without visiting them.
        reach: usize,
    },
    /// A file or a symlink, with its current version.
    Leaf(Version),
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

/// A version that is no longer current. Its retention counts from `at`.
#[derive(Serialize, Deserialize)]
pub(super) struct Replaced {
    pub(super) version: Version,
    pub(super) at: Time,
}

impl Body {
    pub(super) const EMPTY_FOLDER: Self = Self::Folder { size: 0, reach: 0 };
}

impl Entry {
    pub(super) fn root(namespace: NamespaceId) -> Self {
        let body = Body::EMPTY_FOLDER;
        Self {
            id: EntryId::root(namespace),
            link: None,
            body,
            change_seq: Seq(0),
            deleted_at: None,
        }
    }

    pub(super) fn version(&self) -> Option<&Version> {
        match &self.body {
            Body::Folder { .. } => None,
            Body::Leaf(version) => Some(version),
        }
    }

    pub(super) fn version_id(&self) -> Option<VersionId> {
        self.version().map(|version| version.id)
    }

    pub(super) fn is_folder(&self) -> bool {
        self.version().is_none()
    }

    pub(super) fn size(&self) -> u64 {
        match &self.body {
            Body::Folder { size, .. } => *size,
            Body::Leaf(version) => version.content.size(),
        }
    }

    pub(super) fn reach(&self) -> usize {
        match self.body {
            Body::Folder { reach, .. } => reach,
            Body::Leaf(_) => 0,
        }
    }

    pub(super) fn into_wire(self, path: String) -> wire::Entry {
        let size = self.size();
        let (parent_id, name) = self.link.map(|link| (link.parent, link.name)).unzip();
        let (kind, version) = match self.body {
            Body::Folder { .. } => (wire::Kind::Folder, None),
            Body::Leaf(version) => match version.content {
                Content::File(_) => (wire::Kind::File, Some(version.into())),
                Content::Symlink(_) => (wire::Kind::Symlink, Some(version.into())),
            },
        };
        wire::Entry {
            file_id: self.id,
            parent_id,
            name,
            path,
            kind,
            size,
            change_seq: self.change_seq,
            version,
        }
    }
}

impl Content {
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
        }
    }
}
