use super::OnConflict;
use crate::{EntryId, JobId, NamespaceId, Problem, Time};

json! {
    #[derive(Copy)]
    pub enum JobKind {
        /// Makes a folder of the caller's drive a namespace, and leaves a mount in its place.
        Share,
        /// Takes the versions along. The source goes to the trash once the copy is whole.
        Move,
        Copy,
    }

    /// `POST /v1/namespaces/{ns}/jobs`, which gives a `Job`. The source is named by `path` or `fileId`.
    #[serde(deny_unknown_fields)]
    pub struct NewJob {
        pub kind: JobKind,
        pub path: Option<String>,
        pub file_id: Option<EntryId>,
        /// For a move or a copy: where `to` starts. The route's namespace by default.
        pub to_namespace_id: Option<NamespaceId>,
        /// For a move or a copy: the new path. Missing parents are made.
        pub to: Option<String>,
        /// For a copy, as for one within a namespace.
        pub on_conflict: Option<OnConflict>,
        pub idempotency_key: Option<String>,
    }

    #[derive(Copy)]
    pub enum JobState {
        /// Content is being copied. Nothing shows at the destination yet.
        Content,
        /// Entries are being made. Unless it is a copy, changes to the source get `busy`.
        Entries,
        Done,
        /// Or cancelled. The source is as it was.
        Failed,
    }

    /// `GET /v1/jobs/{id}`. `DELETE` cancels it, unless it is as good as done.
    pub struct Job {
        pub job_id: JobId,
        pub kind: JobKind,
        pub state: JobState,
        /// The source, as it was when the job began.
        pub file_id: EntryId,
        pub path: String,
        pub to_namespace_id: NamespaceId,
        pub to: String,
        /// What was made, once it is done.
        pub to_file_id: Option<EntryId>,
        /// Of current versions. The totals follow the source as it changes.
        pub done_bytes: u64,
        pub total_bytes: u64,
        pub done_entries: u64,
        pub total_entries: u64,
        /// Files and symlinks among `doneEntries`.
        pub done_files: u64,
        /// Shared folders inside the source of a copy, which are left out.
        pub skipped_mounts: u64,
        pub started_at: Time,
        pub ended_at: Option<Time>,
        /// Why it failed.
        pub error: Option<Problem>,
    }

    /// `GET /v1/jobs`: the caller's, the latest first.
    pub struct Jobs {
        pub jobs: Vec<Job>,
    }
}

impl NewJob {
    /// For the entry with this id.
    pub fn of(kind: JobKind, source: EntryId) -> Self {
        let (path, to_namespace_id, to, on_conflict, idempotency_key) = Default::default();
        let file_id = Some(source);
        Self { kind, path, file_id, to_namespace_id, to, on_conflict, idempotency_key }
    }
}
