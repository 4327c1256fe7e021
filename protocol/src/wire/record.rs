use super::{Kind, Operation, Version};
use crate::{AccountId, EntryId, Name, Seq, Time};

json! {
    /// An entry as it was at one moment.
    pub struct Row {
        pub parent_id: EntryId,
        pub name: Name,
        /// A folder's move makes no records for what is below it, so keep entries by `parentId`.
        pub path: String,
        pub kind: Kind,
        /// 0 for all but a file.
        pub size: u64,
        #[serde(flatten)]
        pub version: Option<Version>,
    }

    /// Records are ordered by this, and no entity has two with one `seq`.
    #[derive(Copy)]
    pub struct Position {
        pub seq: Seq,
        /// 0 for the event's own entry, and counting up through all that is below a folder.
        pub index: u64,
    }

    /// What one event did to one entry.
    pub struct Record {
        pub schema_version: u32,
        pub entity_id: EntryId,
        pub operation: Operation,
        pub position: Position,
        /// The last seq of its commit.
        pub transaction_id: Seq,
        /// Present on the last record of a transaction: a cursor just after it.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub transaction_end: Option<String>,
        /// Null with `create`, `restore` and `album`.
        pub before: Option<Row>,
        /// Null with `delete` and `album`.
        pub after: Option<Row>,
        pub time: Time,
        pub account_id: AccountId,
        pub device: String,
    }

    /// `GET /v1/namespaces/{ns}/records`, with `cursor` or `consumer`, `schemaVersion`, `limit` and `wait`.
    pub struct Records {
        pub records: Vec<Record>,
        pub next_cursor: String,
        pub has_more: bool,
    }

    /// `PUT /v1/namespaces/{ns}/consumers/{name}`
    pub struct Checkpoint {
        /// A `nextCursor`, a `transactionEnd`, or a snapshot's cursor.
        pub cursor: String,
    }

    pub struct Consumer {
        pub name: String,
        pub cursor: String,
        /// How many events came after the cursor.
        pub behind: u64,
        /// Some of those have been trimmed, so it must start again from a snapshot.
        pub expired: bool,
        pub saved_at: Time,
    }

    /// `GET /v1/namespaces/{ns}/consumers`: the caller's own.
    pub struct Consumers {
        pub consumers: Vec<Consumer>,
    }
}

impl Record {
    /// Fields may be added under one number. One that is removed or retyped makes a new number.
    pub const SCHEMA_VERSION: u32 = 1;
}
