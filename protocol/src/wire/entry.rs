use crate::{Chunk, Cursor, EntryId, Hash, Name, NamespaceId, Seq, Time, VersionId};

json! {
    #[derive(Copy)]
    pub enum Kind {
        File,
        Folder,
        Symlink,
        /// The place of a shared folder in a drive.
        Mount,
    }

    /// What a file or symlink held at one time.
    pub struct Version {
        pub file_version_id: VersionId,
        pub manifest_hash: Hash,
        /// Absent if the manifest is long; `download-manifest` then has it.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub chunks: Option<Vec<Chunk>>,
        /// Present on a symlink, whose manifest is empty.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub symlink_target: Option<String>,
        pub executable: bool,
        /// As its author gave it, or else the time of the commit.
        pub mtime: Time,
        pub committed_at: Time,
        pub device: String,
        /// What the malware scanner found in it. Only the namespace's owner can then download it.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub infection: Option<String>,
    }

    /// A file, folder, symlink or mount.
    pub struct Entry {
        pub file_id: EntryId,
        /// Absent on the root, as is `name`.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub parent_id: Option<EntryId>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub name: Option<Name>,
        pub path: String,
        pub kind: Kind,
        /// For a folder, the total of all the files below it.
        pub size: u64,
        /// The last change to the entry or to anything below it.
        pub change_seq: Seq,
        /// Present on a mount: the namespace that it shows.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub mounted_namespace_id: Option<NamespaceId>,
        /// The current version. A folder has none of these fields.
        #[serde(flatten)]
        pub version: Option<Version>,
    }

    /// `GET /v1/namespaces/{ns}/entries/{path}` and `GET /v1/files/{fileId}`, with `page` and `limit`.
    pub struct Listing {
        #[serde(flatten)]
        pub entry: Entry,
        /// In the order of their folded names. Empty for a file.
        pub children: Vec<Entry>,
        /// Pass as `page` for the rest.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub next_page: Option<String>,
        /// The state that this page shows.
        pub cursor: Cursor,
    }

    pub struct PastVersion {
        pub size: u64,
        #[serde(flatten)]
        pub version: Version,
    }

    /// `GET /v1/files/{fileId}/versions` and `GET /v1/namespaces/{ns}/versions/{path}`, with `page`
    /// and `limit`. Both also find a deleted file.
    pub struct History {
        pub file_id: EntryId,
        pub deleted: bool,
        /// Newest first, starting with the current one.
        pub versions: Vec<PastVersion>,
        /// Pass as `page` for the rest.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub next_page: Option<String>,
    }
}

impl Entry {
    /// A mount counts as one.
    pub fn is_folder(&self) -> bool {
        self.version.is_none()
    }

    /// The folder that holds its children: itself, or for a mount the root of what it shows.
    pub fn inside(&self) -> EntryId {
        self.mounted_namespace_id.map_or(self.file_id, EntryId::root)
    }
}
