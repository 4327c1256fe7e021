use super::{Entry, Kind, OnConflict, Operation};
use crate::{Code, Cursor, EntryId, Seq, Time, VersionId};

json! {
    /// A deleted entry. Its `path` is where a `restore` would put it.
    pub struct Trashed {
        #[serde(flatten)]
        pub entry: Entry,
        /// How many entries come back with a folder.
        pub entry_count: u64,
        pub deleted_at: Time,
        /// The device.
        pub deleted_by: String,
        /// It can be restored until then at least, unless the retention is shortened.
        pub expires_at: Time,
    }

    /// `GET /v1/namespaces/{ns}/trash`, with `folderId`, `page` and `limit`.
    pub struct Trash {
        /// The latest delete first.
        pub entries: Vec<Trashed>,
        /// Pass as `page` for the rest.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub next_page: Option<String>,
    }

    /// `POST /v1/namespaces/{ns}/rewind`, which gives a `Rewound`. It takes `time` or `seq`.
    #[derive(Default)]
    #[serde(deny_unknown_fields)]
    pub struct Rewind {
        /// A folder or a file. With neither this nor `fileId`, the whole namespace.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub path: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub file_id: Option<EntryId>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub time: Option<Time>,
        /// Go back to just after this change.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub seq: Option<Seq>,
        /// Only say what would change.
        #[serde(default)]
        pub preview: bool,
        /// A `conflict` if the folder has changed since. Give a preview's `undoSeq`.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub base_seq: Option<Seq>,
        /// How many of the changes to list: 1,000 by default, and at most 5,000.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub limit: Option<u64>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub device: Option<String>,
    }

    pub struct Rewound {
        pub preview: bool,
        /// The last change that stands.
        pub seq: Seq,
        /// A rewind to this undoes this one.
        pub undo_seq: Seq,
        /// Those that were made, or in a preview would be.
        pub counts: ChangeCounts,
        /// The first of those that were planned.
        pub changes: Vec<PlannedChange>,
        #[serde(flatten)]
        pub result: PlanResult,
    }

    /// A folder that is moved, deleted or restored counts once, whatever it holds.
    #[derive(Copy, Default)]
    pub struct ChangeCounts {
        pub created: u64,
        pub updated: u64,
        pub moved: u64,
        pub deleted: u64,
        pub restored: u64,
    }

    pub struct PlannedChange {
        pub operation: Operation,
        /// With `create`, the entry that is copied.
        pub file_id: EntryId,
        pub kind: Kind,
        /// As it is now; with `create`, of the copy.
        pub size: u64,
        pub path: String,
        /// With `move`.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub previous_path: Option<String>,
        /// The earlier version whose content the file gets, if not its present one.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub version_id: Option<VersionId>,
    }

    /// How a rewind or a copy ended. Each takes as many commits as it needs.
    pub struct PlanResult {
        /// How many changes were refused. All the others were made.
        pub failed: u64,
        /// The first 1,000 of those.
        pub failures: Vec<PathFailure>,
        pub cursor: Cursor,
    }

    pub struct PathFailure {
        pub path: String,
        pub code: Code,
        pub detail: String,
    }

    /// `POST /v1/namespaces/{ns}/copy`, which gives a `Copied`. No content moves.
    #[derive(Default)]
    #[serde(deny_unknown_fields)]
    pub struct CopyEntry {
        #[serde(skip_serializing_if = "Option::is_none")]
        pub path: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub file_id: Option<EntryId>,
        /// An earlier version of a file, which may be deleted.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub version_id: Option<VersionId>,
        /// The copy's path. Missing parents are made.
        pub to: String,
        /// With `fail`, the default, `to` must be free. Otherwise folders are merged, and this
        /// decides each file that is in both, as in a put.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub on_conflict: Option<OnConflict>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub device: Option<String>,
    }

    pub struct Copied {
        /// The files and symlinks that were copied, and their total size.
        pub file_count: u64,
        pub size: u64,
        #[serde(flatten)]
        pub result: PlanResult,
    }
}

impl ChangeCounts {
    pub fn total(self) -> u64 {
        self.created + self.updated + self.moved + self.deleted + self.restored
    }
}
