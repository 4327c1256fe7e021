//! Errors, as RFC 9457 problem details. Programs match on the code; the detail is for people.

use std::fmt;

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};

use crate::{EntryId, Hash, NameError, VersionId};

macro_rules! codes {
    ($($variant:ident = $text:literal, $status:literal, $title:literal;)*) => {
        /// Why a request failed. Codes are stable, and more may be added.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        #[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
        #[serde(rename_all = "snake_case")]
        pub enum Code {
            $($variant,)*
            /// A code from a newer server.
            #[serde(other)]
            Unknown,
        }

        impl Code {
            pub const ALL: &[Code] = &[$(Self::$variant),*];

            pub fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $text,)* Self::Unknown => "unknown" }
            }

            pub fn status(self) -> u16 {
                match self { $(Self::$variant => $status,)* Self::Unknown => 500 }
            }

            pub fn title(self) -> &'static str {
                match self { $(Self::$variant => $title,)* Self::Unknown => "Unknown problem" }
            }
        }
    };
}

codes! {
    InvalidRequest = "invalid_request", 400, "The request is malformed";
    InvalidName = "invalid_name", 400, "The name is not allowed";
    PathTooLong = "path_too_long", 400, "The path is too long";
    InvalidCursor = "invalid_cursor", 400, "That is not a cursor of this namespace";
    IncompleteBody = "incomplete_body", 400, "The body was cut off";
    ChunkHashMismatch = "chunk_hash_mismatch", 400, "A chunk does not match its hash";
    ChunkSizeMismatch = "chunk_size_mismatch", 400, "A chunk does not have its stated size";
    ManifestMismatch = "manifest_mismatch", 400, "The manifest hash is not that of the upload";
    ChecksumMismatch = "checksum_mismatch", 400, "The body does not match its checksum";
    Unauthorized = "unauthorized", 401, "The token is missing or not valid";
    PasswordRequired = "password_required", 401, "The link's password is missing or wrong";
    Forbidden = "forbidden", 403, "The caller may not do that";
    Infected = "infected", 403, "The scanner found malware in that version";
    UrlExpired = "url_expired", 403, "The signed URL has expired";
    UrlInvalid = "url_invalid", 403, "The signed URL is not valid for this request";
    NotFound = "not_found", 404, "Not found";
    MethodNotAllowed = "method_not_allowed", 405, "The route does not take that method";
    RequestTimeout = "request_timeout", 408, "The body stopped arriving";
    Conflict = "conflict", 409, "The entry has changed since the base";
    AlreadyExists = "already_exists", 409, "The name is taken";
    NotAFolder = "not_a_folder", 409, "A folder was expected";
    NotAFile = "not_a_file", 409, "A file was expected";
    MoveIntoSelf = "move_into_self", 409, "A folder cannot move into its own subtree";
    InMount = "in_mount", 409, "The path leads into a shared folder";
    NestedShare = "nested_share", 409, "Shared folders cannot nest";
    Cancelled = "cancelled", 409, "The job was cancelled";
    ChunksMissing = "chunks_missing", 409, "Some chunks have not been uploaded";
    CursorExpired = "cursor_expired", 410, "The events after the cursor have been trimmed";
    CursorDiverged = "cursor_diverged", 410, "The server's history does not contain the cursor";
    SnapshotExpired = "snapshot_expired", 410, "The snapshot is no longer kept";
    HistoryExpired = "history_expired", 410, "History is not kept that far back";
    Moved = "moved", 410, "The entry is now in another namespace";
    PreconditionFailed = "precondition_failed", 412, "A precondition does not hold";
    TooLarge = "too_large", 413, "The request is over a limit";
    RangeNotSatisfiable = "range_not_satisfiable", 416, "The range is outside the file";
    IdempotencyKeyReused = "idempotency_key_reused", 422, "The key was used for another request";
    MoveFailed = "move_failed", 424, "The store could not be moved";
    CollectionFailed = "collection_failed", 424, "Collection left some namespaces unfinished";
    BackupFailed = "backup_failed", 424, "The backup could not be finished";
    RateLimited = "rate_limited", 429, "The caller has asked for too much; nothing was done";
    ChunkDamaged = "chunk_damaged", 500, "Stored content failed its check";
    Internal = "internal", 500, "The server failed";
    SearchOff = "search_off", 409, "This server has no search";
    StoreUnavailable = "store_unavailable", 503, "The object store failed; nothing was done";
    Unavailable = "unavailable", 503, "The service is unavailable; nothing was done";
    Overloaded = "overloaded", 503, "The service is overloaded; nothing was done";
    Busy = "busy", 503, "The entry is on its way to another namespace; nothing was done";
    OutcomeUnknown = "outcome_unknown", 503, "The request may or may not take effect";
    QuotaExceeded = "quota_exceeded", 507, "The quota has no room for that";
    UnsupportedMediaType = "unsupported_media_type", 415, "The body is of the wrong kind";
    Locked = "locked", 423, "A WebDAV client has locked the entry";
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// Why one op of a commit failed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Failure {
    /// The op's place in `ops`, from 0.
    pub index: usize,
    pub code: Code,
    pub detail: String,
}

/// The body of every error.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
#[error("{detail} ({code})")]
pub struct Problem {
    pub status: u16,
    pub code: Code,
    pub title: Box<str>,
    pub detail: Box<str>,
    /// Every op of a commit that failed. `code` is that of the first.
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    pub failures: Box<[Failure]>,
    /// With `chunks_missing`: up to a page of them.
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    pub missing_chunks: Box<[Hash]>,
    /// With `conflict` and `precondition_failed`: what the file holds now.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub current_version_id: Option<Box<VersionId>>,
    /// With `cursor_expired` and `cursor_diverged`: where to start again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub snapshot_url: Option<Box<str>>,
    /// With `rate_limited`: the seconds to wait, as in `Retry-After`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry_after: Option<u16>,
    /// With `moved`: the entry's id now.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub moved_to: Option<Box<EntryId>>,
}

impl Problem {
    pub const CONTENT_TYPE: &str = "application/problem+json";

    pub fn new(code: Code, detail: impl Into<Box<str>>) -> Self {
        Self {
            status: code.status(),
            code,
            title: code.title().into(),
            detail: detail.into(),
            failures: Box::default(),
            missing_chunks: Box::default(),
            current_version_id: None,
            snapshot_url: None,
            retry_after: None,
            moved_to: None,
        }
    }

    /// Clients say this too, to spare an upload that the server would refuse.
    pub fn over_quota(what: &str, growth_bytes: u64, room_bytes: u64) -> Self {
        let (growth, room) = (ByteSize(growth_bytes), ByteSize(room_bytes));
        let detail = format!(
            "{what} needs {growth} more, and the quota has {room} left; delete something, or ask an \
            admin for more"
        );
        Self::new(Code::QuotaExceeded, detail)
    }
}

impl NameError {
    pub fn code(&self) -> Code {
        match self {
            Self::PathTooLong => Code::PathTooLong,
            _ => Code::InvalidName,
        }
    }
}

impl From<NameError> for Problem {
    fn from(error: NameError) -> Self {
        Self::new(error.code(), error.to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_code_has_one_spelling() {
        for code in Code::ALL {
            assert_eq!(serde_json::to_value(code).unwrap(), code.as_str());
        }
    }

    #[test]
    fn a_code_from_a_newer_server_still_parses() {
        assert_eq!(serde_json::from_str::<Code>("\"brand_new\"").unwrap(), Code::Unknown);
    }
}
