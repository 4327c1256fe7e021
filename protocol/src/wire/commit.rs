//! An op names its entry by `fileId`, or by `path`, which starts at `parentId` or else at the root.
//! Paths are plain strings here, so that a refusal can name each op that has a bad one.

use crate::{Chunk, Cursor, EntryId, Seq, Time, VersionId};

json! {
    /// `POST /v1/namespaces/{ns}/commit`. The ops run in order, all or none.
    #[derive(Default)]
    pub struct Commit {
        pub idempotency_key: Option<String>,
        /// Names the author of versions and conflicted copies. The token's name by default.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub device: Option<String>,
        /// Refuse with `cursor_diverged` unless the namespace's history contains this cursor.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub after_cursor: Option<Cursor>,
        #[serde(deserialize_with = "super::op::bounded")]
        pub ops: Vec<Op>,
    }

    #[serde(tag = "op", try_from = "super::op::Fields")]
    pub enum Op {
        Put(Put),
        Mkdir(Mkdir),
        Move(Move),
        Delete(Delete),
        Restore(Restore),
    }

    /// What a put does when its base is not the current version.
    #[derive(Copy, Default)]
    pub enum OnConflict {
        /// Keep the bytes beside the file, as a conflicted copy.
        #[default]
        Copy,
        Fail,
        Replace,
    }

    /// Sets a file's content, making missing parents. Content equal to the current version's is no
    /// conflict and makes no version. Unless `onConflict` is `fail`, an edit of a deleted file (or
    /// of one in a deleted folder) brings it back, under fresh parents where need be.
    #[derive(Default)]
    pub struct Put {
        #[serde(skip_serializing_if = "Option::is_none")]
        pub file_id: Option<EntryId>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub parent_id: Option<EntryId>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub path: Option<String>,
        /// None means "I expect no file here".
        #[serde(skip_serializing_if = "Option::is_none")]
        pub base_version_id: Option<VersionId>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub on_conflict: Option<OnConflict>,
        /// All must be in the namespace. An empty list is an empty file.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub chunks: Option<Vec<Chunk>>,
        /// In place of `chunks`, makes a symlink.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub symlink_target: Option<String>,
        /// Unchanged by default.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub executable: Option<bool>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub mtime: Option<Time>,
    }

    /// Makes a folder and its missing parents. A folder that is already there is the result.
    #[derive(Default)]
    pub struct Mkdir {
        #[serde(skip_serializing_if = "Option::is_none")]
        pub parent_id: Option<EntryId>,
        pub path: String,
    }

    /// Moves or renames an entry, making missing parents. A taken name is `already_exists`.
    #[derive(Default)]
    pub struct Move {
        #[serde(skip_serializing_if = "Option::is_none")]
        pub file_id: Option<EntryId>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub parent_id: Option<EntryId>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub path: Option<String>,
        /// This and `baseSeq` are as for a delete.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub base_version_id: Option<VersionId>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub base_seq: Option<Seq>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub to_parent_id: Option<EntryId>,
        /// The new path, from `toParentId` or else from the root.
        pub to: String,
    }

    /// Deletes an entry, and so hides all that is below it. With no base it is unconditional.
    #[derive(Default)]
    pub struct Delete {
        #[serde(skip_serializing_if = "Option::is_none")]
        pub file_id: Option<EntryId>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub parent_id: Option<EntryId>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub path: Option<String>,
        /// A `conflict` unless this is the file's current version.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub base_version_id: Option<VersionId>,
        /// A `conflict` if the entry's `changeSeq` is past this, even through an earlier op.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub base_seq: Option<Seq>,
    }

    /// Brings back a deleted entry with all that it held, or an earlier version as a new one, or
    /// both. A path finds the entry that was deleted there last.
    #[derive(Default)]
    pub struct Restore {
        #[serde(skip_serializing_if = "Option::is_none")]
        pub file_id: Option<EntryId>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub parent_id: Option<EntryId>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub path: Option<String>,
        /// This and `baseSeq` are as for a delete.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub base_version_id: Option<VersionId>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub base_seq: Option<Seq>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub version_id: Option<VersionId>,
        /// If its place is taken: `copy` brings it back as `name (restored).ext`, and `replace`
        /// sends what is there to the trash. The default is `copy`, but `fail` with `to`.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub on_conflict: Option<OnConflict>,
        /// A path from the root, in place of the old one.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub to: Option<String>,
    }

    /// The result of an op, of a `PUT` of content, or of an upload session.
    pub struct Outcome {
        /// With `conflict`, this and the fields below describe the conflicted copy.
        pub file_id: EntryId,
        /// Null for a folder.
        pub file_version_id: Option<VersionId>,
        pub parent_id: EntryId,
        /// The op's event; or, if it had nothing to do, the entry's last change.
        pub change_seq: Seq,
        pub path: String,
        pub conflict: bool,
        /// Just after the whole commit.
        pub cursor: Cursor,
    }

    pub struct Committed {
        /// One for each op.
        pub results: Vec<Outcome>,
        pub cursor: Cursor,
    }
}
