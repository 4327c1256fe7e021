//! Raft groups that share one RocksDB and one fsync.
//!
//! A group replicates a [`Machine`]: a deterministic function from commands to changes in a private
//! key space. This crate knows nothing of files.

pub mod codec;
mod fault;
pub mod kv;
mod machine;

pub use fault::Fault;
pub use machine::{Machine, Stamp};
