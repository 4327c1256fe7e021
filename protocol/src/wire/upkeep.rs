use std::ops::AddAssign;

use crate::{EntryId, Hash, NamespaceId, Time, VersionId};

/// Declares a JSON type whose fields are counts, and their sum.
macro_rules! counts {
    ($(#[$doc:meta])* $name:ident { $($(#[$field_doc:meta])* $field:ident,)* }) => {
        json! {
            $(#[$doc])*
            #[derive(Copy, Default)]
            #[serde(default)]
            pub struct $name { $($(#[$field_doc])* pub $field: u64,)* }
        }

        impl AddAssign for $name {
            fn add_assign(&mut self, other: Self) {
                $(self.$field += other.$field;)*
            }
        }
    };
}

counts! {
    /// What a pass of collection did, or in a dry run would do.
    GcCounts {
        /// Those that had a whole cycle, and not just their events and uploads expired.
        namespaces_collected,
        events_trimmed,
        versions_expired,
        /// Deleted files and folders, and all that those folders held.
        entries_expired,
        upload_sessions_expired,
        snapshots_dropped,
        devices_forgotten,
        /// Found unused, and so candidates for a later pass.
        chunks_marked,
        /// Marked earlier, and still within their grace period.
        chunks_waiting,
        chunks_deleted,
        /// The stored size of the deleted chunks.
        chunk_bytes_deleted,
        packs_rewritten,
        bytes_rewritten,
        objects_deleted,
        /// The size of the deleted objects.
        bytes_deleted,
        /// In objects that nothing points to, deleted or not yet.
        orphan_bytes,
    }
}

counts! {
    VerifyCounts {
        namespaces,
        versions,
        events,
        chunks,
        bytes,
        damaged_versions,
    }
}

json! {
    /// `POST /v1/admin/gc`, with `dryRun`.
    pub struct GcReport {
        pub started_at: Time,
        pub finished_at: Time,
        /// The node that led the pass.
        pub node: String,
        /// Started by the clock, and not by an admin.
        pub scheduled: bool,
        pub dry_run: bool,
        #[serde(flatten)]
        pub counts: GcCounts,
        /// Expiry is waiting out the grace period after a jump of the clock.
        pub postponed: bool,
        /// Why it left some namespaces unfinished.
        pub errors: Vec<String>,
    }

    /// `GET /v1/admin/gc`: the audit record.
    pub struct GcReports {
        /// Newest first.
        pub passes: Vec<GcReport>,
        /// Pass as `page` for the rest.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub next_page: Option<String>,
    }

    /// A version that cannot be read whole.
    pub struct DamagedVersion {
        pub file_id: EntryId,
        pub file_version_id: VersionId,
        pub path: String,
        /// It is the current version of a file that is not deleted.
        pub current: bool,
        /// Up to a page of those to upload again.
        pub damaged_chunks: Vec<Hash>,
    }

    /// `GET /v1/namespaces/{ns}/damage`, with `page` and `limit`. A page may be empty and not the last.
    pub struct Damage {
        pub versions: Vec<DamagedVersion>,
        /// Pass as `page` for the rest.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub next_page: Option<String>,
    }

    /// What is wrong with one namespace.
    pub struct Findings {
        pub namespace_id: NamespaceId,
        pub name: String,
        pub owner: String,
        /// The first 10,000.
        pub damaged: Vec<DamagedVersion>,
        /// Where its events, tree and indexes disagree. The first 100.
        pub inconsistencies: Vec<String>,
    }

    /// `POST /v1/admin/verify`, with `page`. Each call takes some more namespaces.
    #[derive(Default)]
    pub struct VerifyReport {
        #[serde(flatten)]
        pub counts: VerifyCounts,
        /// Empty if all is well.
        pub findings: Vec<Findings>,
        /// Pass as `page` to go on.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub next_page: Option<String>,
    }
}
