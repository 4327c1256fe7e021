//! Ops that were worked out from a view, to be committed in order, a batch at a time.

use tidemark_protocol::wire::{OnConflict, Operation, PlannedChange};
use tidemark_protocol::{Code, limits};

use super::action::{Op, Put, Spot};
use super::entry::Entry;
use super::{Precondition, Target, Version};
use crate::error::{Result, refuse};

#[derive(Clone)]
pub struct Planned {
    pub(super) op: Op,
    /// None for an op that only makes way for the next.
    pub change: Option<PlannedChange>,
}

impl Planned {
    pub(super) fn new(op: Op, operation: Operation, entry: &Entry, path: String) -> Self {
        let (file_id, kind) = (entry.id, entry.kind());
        let change =
            PlannedChange { operation, file_id, kind, path, previous_path: None, version_id: None };
        Self { op, change: Some(change) }
    }

    /// A new entry like `entry`: with this version, or else an empty folder.
    pub(super) fn copy(
        entry: &Entry,
        version: Option<Version>,
        (to, path): (Spot, String),
        on_conflict: OnConflict,
    ) -> Self {
        let op = match version {
            None => Op::Mkdir(to),
            Some(Version { content, executable, mtime, .. }) => Op::Put(Put {
                target: Target::At(to),
                base: None,
                on_conflict,
                precondition: Precondition::default(),
                content,
                executable: Some(executable),
                mtime: Some(mtime),
            }),
        };
        Self::new(op, Operation::Create, entry, path)
    }
}

pub(super) fn check_length(changes: usize) -> Result<()> {
    if changes > limits::PLANNED_CHANGES {
        let detail = format!(
            "that takes more than {} changes; do it a folder at a time",
            limits::PLANNED_CHANGES
        );
        return refuse(Code::TooLarge, detail);
    }
    Ok(())
}
