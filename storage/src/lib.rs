//! What Tidemark stores: two state machines, and the content that they point to.
//!
//! - [`control`] holds accounts, tokens and the list of namespaces.
//! - [`shard`] holds many [`namespace`]s, each a tree of entries with its log of events.
//! - [`content`] holds sealed chunks, in packs in the object store.
//! - [`backup`] copies all three to another place, and back.
//! - [`region`] keeps a standby copy of the first two in another cluster.
//!
//! The machines are deterministic and see state only through [`tidemark_raft::kv`], so they run in
//! memory as they do on RocksDB. Nothing here decides who may do what.

pub mod backup;
mod clock;
pub mod content;
pub mod control;
mod error;
pub mod hint;
pub mod namespace;
mod receipt;
mod record;
pub mod region;
pub mod shard;

pub use clock::Clock;
pub use error::{Error, Refusal};
pub use receipt::Claim;
pub use record::{Page, Paging};
