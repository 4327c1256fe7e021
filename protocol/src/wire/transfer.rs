use super::{OnConflict, Outcome};
use crate::{Chunk, EntryId, Hash, SessionId, Time, VersionId};

json! {
    /// `POST /v1/namespaces/{ns}/chunks/missing`, which gives `MissingChunks`, and
    /// `POST /v1/namespaces/{ns}/chunks/download`, which gives a frame for each hash, in order.
    /// Frames go up in `POST /v1/namespaces/{ns}/chunks`, which gives `StoredChunks`.
    pub struct ChunkHashes {
        pub hashes: Vec<Hash>,
    }

    pub struct MissingChunks {
        pub missing_chunks: Vec<Hash>,
    }

    /// Every chunk of the batch is durable, and a commit may name it.
    pub struct StoredChunks {
        pub chunk_count: usize,
    }

    /// `POST /v1/files/{fileId}/upload-sessions`, or `POST /v1/namespaces/{ns}/upload-sessions`
    /// with `path`.
    #[derive(Default)]
    pub struct NewUploadSession {
        #[serde(skip_serializing_if = "Option::is_none")]
        pub path: Option<String>,
        pub base_version_id: Option<VersionId>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub on_conflict: Option<OnConflict>,
        /// The sum of the chunks' sizes.
        pub size: u64,
        pub chunks: Vec<Chunk>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub executable: Option<bool>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub mtime: Option<Time>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub device: Option<String>,
        pub idempotency_key: Option<String>,
    }

    /// Also `GET /v1/upload-sessions/{id}`, with `page`.
    pub struct UploadSession {
        pub upload_session_id: SessionId,
        /// Each once, even if the file repeats it.
        pub missing_chunks: Vec<Hash>,
        /// Where to `PUT` each missing chunk, in the same order.
        pub signed_urls: Vec<String>,
        /// Pass as `page` for the rest.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub next_page: Option<String>,
        /// Present once the session has been committed.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub result: Option<Outcome>,
    }

    /// `POST /v1/upload-sessions/{id}/commit`, which gives an `Outcome`.
    pub struct CommitUploadSession {
        pub manifest_hash: Hash,
        pub idempotency_key: Option<String>,
    }

    /// `GET /v1/files/{fileId}/download-manifest`, with `versionId` and `page`.
    pub struct DownloadManifest {
        pub file_id: EntryId,
        pub file_version_id: VersionId,
        /// Of the whole file, as is `manifestHash`.
        pub size: u64,
        pub manifest_hash: Hash,
        pub chunks: Vec<Chunk>,
        /// Where to `GET` each chunk, in the same order.
        pub signed_urls: Vec<String>,
        /// Pass as `page` for the rest of the same version.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub next_page: Option<String>,
    }
}
