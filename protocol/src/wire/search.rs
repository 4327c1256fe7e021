use super::Kind;
use crate::{EntryId, NamespaceId, Seq, Time};

json! {
    pub struct Hit {
        pub namespace_id: NamespaceId,
        pub file_id: EntryId,
        /// Within its namespace.
        pub path: String,
        pub kind: Kind,
        pub size: u64,
        /// Absent on a folder.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub mtime: Option<Time>,
        /// Plain text, never markup. Empty if the file has no text.
        pub snippet: String,
        /// The matches in the snippet.
        pub highlights: Vec<Span>,
    }

    /// In Unicode code points, with `end` just past it.
    #[derive(Copy)]
    pub struct Span {
        pub start: usize,
        pub end: usize,
    }

    /// `GET /v1/search`, with `q`, `namespaceId`, `page` and `limit`.
    pub struct Hits {
        /// The best first.
        pub hits: Vec<Hit>,
        /// Pass as `page` for the rest.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub next_page: Option<String>,
    }

    /// How far one consumer on one node has come.
    #[derive(Default)]
    pub struct ConsumerStatus {
        pub node: String,
        /// `search`, `search-next` during a rebuild, or `malware`.
        pub consumer: String,
        pub namespaces: u64,
        /// Those that it has not finished loading, or has yet to look at.
        pub loading: u64,
        /// The sum of their checkpoints' seqs.
        pub checkpoint: u64,
        pub lag_events: u64,
        /// The age of the oldest event that it has not applied, or else how long it has been failing.
        pub lag_seconds: u64,
        pub retained_events: u64,
        /// Why it is retrying, if it is.
        pub error: Option<String>,
    }

    /// One index. A node has two while it rebuilds.
    pub struct Generation {
        pub node: String,
        pub name: String,
        /// It answers searches.
        pub live: bool,
        #[serde(flatten)]
        pub counts: IndexCounts,
    }

    #[derive(Copy, Default)]
    pub struct IndexCounts {
        pub documents: u64,
        pub tombstones: u64,
        pub dead_letters: u64,
    }

    /// An entry that could not be indexed as it should, or a version that could not be scanned.
    pub struct DeadLetter {
        pub node: String,
        pub file_id: EntryId,
        pub seq: Seq,
        pub error: String,
    }

    #[derive(Copy)]
    pub enum Difference {
        /// In the namespace, and not in the index.
        Missing,
        /// In both, but not alike.
        Stale,
        /// Only in the index.
        Leftover,
    }

    pub struct Mismatch {
        pub node: String,
        pub file_id: EntryId,
        pub difference: Difference,
    }

    /// The answer of `/v1/admin/index` and of the routes below it. Each fills in its own part.
    #[derive(Default)]
    pub struct IndexReport {
        /// `embedded`, `opensearch` or `off`.
        pub engine: String,
        /// Until the new index is live on every node.
        pub rebuilding: bool,
        pub consumers: Vec<ConsumerStatus>,
        pub generations: Vec<Generation>,
        /// The first 1,000 of each index.
        pub dead_letters: Vec<DeadLetter>,
        /// Entries compared.
        pub compared: u64,
        pub mismatch_count: u64,
        /// Up to 100 for each index, those with the smallest ids first.
        pub mismatches: Vec<Mismatch>,
        /// Entries that were replayed or repaired.
        pub rewritten: u64,
        /// The nodes that did not answer.
        pub unreachable: Vec<String>,
    }

    /// `POST /v1/admin/index/replay`: a namespace's events from one seq through another, or else all
    /// the dead letters.
    #[derive(Copy, Default)]
    #[serde(deny_unknown_fields)]
    pub struct Replay {
        pub namespace_id: Option<NamespaceId>,
        pub from_seq: Option<Seq>,
        pub to_seq: Option<Seq>,
    }

    /// `POST /v1/admin/index/reconcile`
    #[derive(Copy, Default)]
    #[serde(deny_unknown_fields)]
    pub struct Reconcile {
        /// All of them by default.
        pub namespace_id: Option<NamespaceId>,
        #[serde(default)]
        pub repair: bool,
    }
}
