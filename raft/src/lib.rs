//! Raft groups that share one RocksDB and one fsync.
//!
//! A [`Host`] is one node's share of them. A [`Group`] replicates a [`Machine`]: a deterministic
//! function from commands to changes in a private key space. This crate knows nothing of files.
//!
//! A command is encoded by its proposer, shares a log entry with the commands that wait with it,
//! shares an fsync with the entries of all groups, and is applied on its group's own thread. Its
//! reply comes only once the entry is durable on a quorum and shows in new [`View`]s.

pub mod codec;
mod db;
mod disk;
mod error;
mod fault;
mod group;
mod host;
mod id;
mod journal;
pub mod kv;
mod log;
mod machine;
mod metrics;
mod network;
mod propose;
mod read;
mod record;
mod replica;
mod state;
mod types;

pub use error::{Cause, Error};
pub use fault::Fault;
pub use group::{Group, Status};
pub use host::Host;
pub use id::{GroupId, NodeId};
pub use machine::{Machine, Stamp};
pub use propose::MAX_COMMAND_BYTES;
pub use state::View;

#[cfg(test)]
mod tests;
