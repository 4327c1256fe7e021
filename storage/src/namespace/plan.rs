//! Ops that were worked out from a view, to be committed in order, a batch at a time.

use std::collections::HashSet;

use tidemark_protocol::wire::{OnConflict, Operation, PlannedChange};
use tidemark_protocol::{Code, limits};

use super::action::{Op, Put, Spot};
use super::entry::Entry;
use super::{Precondition, Target, Version};
use crate::Refusal;
use crate::error::{Result, refuse};

#[derive(Clone)]
pub struct Planned {
    pub(super) op: Op,
    /// None for an op that only makes way for the next.
    pub change: Option<PlannedChange>,
    /// It deletes a folder that others are to empty first, so it must not run if any step was refused.
    pub(super) needs_all: bool,
}

impl Planned {
    pub(super) fn new(op: Op, operation: Operation, entry: &Entry, path: String) -> Self {
        let change = PlannedChange {
            operation,
            file_id: entry.id,
            kind: entry.kind(),
            size: entry.size(),
            path,
            previous_path: None,
            version_id: None,
        };
        Self { op, change: Some(change), needs_all: false }
    }

    /// Whether it must be left out now that some steps were refused, among them these folders'.
    pub fn depends_on(&self, folders: &HashSet<String>) -> bool {
        let path = self.change.as_ref().map_or("", |change| &change.path);
        self.needs_all || path.match_indices('/').any(|(end, _)| folders.contains(&path[..end]))
    }

    /// A new entry like `entry`: with this version, or else an empty folder.
    pub(super) fn copy(
        entry: &Entry,
        version: Option<Version>,
        (to, path): (Spot, String),
        on_conflict: OnConflict,
    ) -> Self {
        let size = version.as_ref().map_or(0, |version| version.content.size());
        let op = match version {
            None if entry.mounted().is_some() => Op::Malformed(Refusal::new(
                Code::NestedShare,
                "it is a shared folder, and was left out; copy it by itself",
            )),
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
        let mut step = Self::new(op, Operation::Create, entry, path);
        step.change.iter_mut().for_each(|change| change.size = size);
        step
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
