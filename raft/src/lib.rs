//! Raft groups that share one RocksDB, one fsync and one transport.
//!
//! A [`Host`] is one node's share of them. A [`Group`] replicates a [`Machine`]: a deterministic
//! function from commands to changes in a private key space. This crate knows nothing of files.
//!
//! A command is encoded by its proposer, shares a log entry with the commands that wait with it,
//! shares an fsync with the entries of all groups, and is applied on its group's own thread. Its
//! reply comes only once the entry is durable on a quorum and shows in new [`View`]s.
//!
//! Any node may propose, with a replica or without; any replica may read. Which nodes hold which
//! groups is for the layer above to decide.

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
mod message;
mod metrics;
mod network;
#[cfg(feature = "planted")]
pub mod planted;
mod propose;
mod read;
mod record;
mod replica;
mod route;
mod salvage;
mod seat;
mod state;
mod syncs;
mod transport;
mod types;

pub use error::{Cause, Error};
pub use fault::Fault;
pub use group::{Group, Members, Status};
pub use host::Host;
pub use id::{GroupId, NodeId};
pub use machine::{Machine, Stamp};
pub use message::Service;
pub use propose::MAX_COMMAND_BYTES;
pub use replica::Comparison;
pub use state::View;
pub use transport::{Authority, AuthorityKey, CallError, Credentials, knock};

#[cfg(test)]
mod tests;
