use super::{AlbumChange, Entry};
use crate::{AccountId, Cursor, EntryId, NamespaceId, Seq, SnapshotId, Time, VersionId};

json! {
    #[derive(Copy)]
    pub enum Operation {
        Create,
        /// A new version. On a mount, the role of the drive's owner there may have changed.
        Update,
        Move,
        /// One change covers a folder and all that is below it.
        Delete,
        /// A deleted entry is back, perhaps in a new place or with a new version. A folder brings
        /// back what it held, with no further changes: a reader that lacks it lists it.
        Restore,
        /// An album has changed, and no entry. The entry is the root.
        Album,
    }

    /// One event. To apply it, drop the entry on `delete`, do nothing on `album`, and otherwise store
    /// `entry` under its id.
    pub struct Change {
        pub seq: Seq,
        /// The last seq of the commit that this change is part of.
        pub commit_seq: Seq,
        pub operation: Operation,
        pub entity_id: EntryId,
        /// The entry's version after the change. Null for a folder.
        pub version_id: Option<VersionId>,
        pub path: String,
        /// With `move`.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub previous_path: Option<String>,
        /// As the change left it.
        pub entry: Entry,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub album: Option<Box<AlbumChange>>,
        /// The entry was created as a conflicted copy.
        pub conflict: bool,
        pub time: Time,
        pub account_id: AccountId,
        pub device: String,
    }

    /// `GET /v1/changes`, with `namespaceId`, `cursor`, `limit` and `wait`.
    pub struct Changes {
        pub changes: Vec<Change>,
        pub next_cursor: Cursor,
        pub has_more: bool,
        /// Present if so many changes are left that a snapshot is the cheaper way to catch up.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub snapshot_url: Option<String>,
        /// Present while the namespace has damaged chunks. When it changes, a device should read
        /// `GET /v1/namespaces/{ns}/damage` and upload those that it holds.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub damage_seen_at: Option<Time>,
        /// The caller may not change the namespace.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        pub read_only: bool,
    }

    /// `POST /v1/changes/wait`: one long poll for many namespaces.
    pub struct Wait {
        /// One for each namespace.
        pub cursors: Vec<Cursor>,
        /// Seconds.
        #[serde(default)]
        pub wait: u64,
    }

    pub struct Ready {
        /// Those for which `GET /v1/changes` now has something to say: changes, a 410, or a 404.
        /// Empty if the wait ran out.
        pub namespace_ids: Vec<NamespaceId>,
    }

    /// `GET /v1/namespaces/{ns}/snapshot`: the whole tree as it is now.
    pub struct Snapshot {
        pub snapshot_id: SnapshotId,
        /// The watermark. The pages hold exactly the effect of the events up to it.
        pub cursor: Cursor,
        pub entry_count: u64,
        /// Absolute URLs, which need the token: `/v1/namespaces/{ns}/snapshots/{id}/pages/{n}`,
        /// counting from 0.
        pub pages: Vec<String>,
    }

    /// Over all the pages a folder comes before its children. The root is left out.
    pub struct SnapshotPage {
        pub entries: Vec<Entry>,
    }
}
