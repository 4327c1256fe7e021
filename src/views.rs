//! The runtime of derived views. A [`Consumer`] is given each namespace's entries, and then the
//! records of its events, at least once and in order for each entry. No commit ever waits for one.
//!
//! ```text
//! load:    rows, a page at a time, each at the seq at which it was read (the first at P0)
//! stream:  the records after P0
//! ```
//!
//! A row may be newer than a record that follows it, and a crash repeats whatever came after the last
//! checkpoint. So a consumer's writes must be conditional on their seq. If its place in the log is
//! lost, by trimming or by divergence, the namespace is loaded again under a new [`Load`].

mod crowding;
mod follow;
mod gauges;
mod portion;
pub(crate) mod saved;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use tidemark_protocol::wire::{Operation, Record, Row};
use tidemark_protocol::{Cursor, EntryId, NamespaceId, Seq, Time};
use tidemark_storage::control::Namespace;
use tidemark_storage::namespace::Rows;

pub(crate) use self::crowding::Crowding;
pub(crate) use self::follow::Follower;
pub(crate) use self::gauges::Gauges;
use crate::service::{Result, Scope};

/// Names one load of one namespace. What is written under it never meets another load's seqs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Load(pub(crate) u64);

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Checkpoint {
    pub(crate) load: Load,
    /// The id from which rows are yet to be loaded.
    pub(crate) unloaded: Option<Seq>,
    /// The stream goes on after this, which is the end of a transaction.
    pub(crate) cursor: Cursor,
    /// The latest state that anything was read from. If the history loses this, seqs will be reused.
    pub(crate) seen: Cursor,
    /// By the shard's clock, to order the checkpoints of two nodes that both think they lead.
    pub(crate) at: Time,
}

pub(crate) struct Change {
    pub(crate) id: EntryId,
    pub(crate) seq: Seq,
    /// None if the entry is not visible.
    pub(crate) row: Option<Row>,
    /// As it was before a move or a delete.
    pub(crate) left: Option<Box<Row>>,
}

/// Which node does a shard's work.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Placement {
    /// Each that has a replica, for itself.
    Replicas,
    Leader,
}

/// An error is taken to pass: all since the last commit is aborted, and tried again.
#[async_trait]
pub(crate) trait Consumer: Send + Sync + 'static {
    fn placement(&self) -> Placement;

    /// At least those that it has for these namespaces.
    async fn checkpoints(&self, namespaces: &[Namespace]) -> Result<Vec<Checkpoint>>;

    async fn apply(&self, scope: &Scope, load: Load, changes: Vec<Change>) -> Result<()>;

    /// A load is whole, so what earlier ones left can go.
    async fn loaded(&self, namespace: NamespaceId, load: Load) -> Result<()>;

    /// Makes all that was applied durable, and only then the checkpoints.
    async fn commit(&self, checkpoints: Vec<Checkpoint>) -> Result<()>;

    async fn abort(&self) -> Result<()>;
}

impl Change {
    pub(crate) fn of_rows(Rows { rows, head, .. }: Rows) -> Vec<Self> {
        rows.into_iter()
            .map(|(id, row)| Self { id, seq: head.seq, row: Some(row), left: None })
            .collect()
    }

    pub(crate) fn of_records(records: Vec<Record>) -> impl Iterator<Item = Self> {
        records.into_iter().filter(|record| record.operation != Operation::Album).map(|record| {
            Self {
                id: record.entity_id,
                seq: record.position.seq,
                row: record.after,
                left: record.before.map(Box::new),
            }
        })
    }
}
