//! What the server and its clients agree on: ids, names, chunks, cursors, limits and the JSON of
//! the REST API. Nothing here does I/O, reads a clock or draws a random number.
//!
//! The scalar types serialise as text in JSON and as compact values in binary formats, so stored
//! records may hold them. The types in [`wire`] are for JSON only.

mod calendar;
pub mod chunker;
mod cursor;
pub mod frame;
mod hash;
mod id;
pub mod limits;
mod manifest;
mod name;
mod path;
mod problem;
mod text;
mod time;
pub mod wire;

pub use calendar::{DAY_MS, LocalTime, Period};
pub use cursor::{Cursor, Era, Seq};
pub use hash::Hash;
pub use id::{
    AccountId, AlbumId, EntryId, JobId, LinkId, NamespaceId, SessionId, SnapshotId, TokenId,
    VersionId,
};
pub use manifest::{Chunk, manifest_hash, total_size};
pub use name::{Case, Name, NameError};
pub use path::Path;
pub use problem::{Code, Failure, Problem};
pub use text::ParseError;
pub use time::Time;
