//! What a namespace remembers of its past, apart from its events, which may be trimmed sooner.
//!
//! Ids and versions hold the seq that made them. So with a file's replaced versions, a record of each
//! move, delete and restore, and an index from time to seq, the tree can be read as of any moment
//! since the horizon.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tidemark_protocol::{Code, EntryId, Seq, Time, wire};
use tidemark_raft::Fault;

use super::entry::{Entry, Link};
use super::keys::sortable;
use super::{Reader, Version};
use crate::Paging;
use crate::error::{Result, refuse};

/// Where an entry was before an event moved, deleted or restored it.
#[derive(Serialize, Deserialize)]
pub(super) struct Shift {
    pub(super) seq: Seq,
    pub(super) id: EntryId,
    pub(super) link: Link,
    pub(super) deleted: bool,
}

/// Whatever was replaced or deleted up to `seq` has expired.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Horizon {
    pub(super) seq: Seq,
    /// No event after `seq` is as old as this.
    pub(super) time: Time,
    /// How far the expired records have been removed.
    pub(super) purged: Seq,
}

impl Horizon {
    pub(super) fn expiring(&self) -> Option<Seq> {
        (self.purged < self.seq).then_some(self.seq)
    }
}

impl Reader<'_> {
    /// The last event at or before `time`. For a time beyond the horizon, it may be a later one that
    /// has expired too.
    pub(super) fn seq_at(&self, time: Time) -> Result<Seq, Fault> {
        let after = sortable(time + Duration::from_millis(1));
        let next = self.keys().instants().scan(self.state, &after, 1)?.records.pop();
        Ok(next.map_or(self.cursor().seq, |(_, first)| Seq(first.0 - 1)))
    }

    /// None for a folder. The entry must have existed then.
    pub(super) fn version_at(&self, entry: &Entry, seq: Seq) -> Result<Option<Version>, Fault> {
        match entry.version() {
            Some(current) if current.id.seq > seq => {
                let from = (!seq.0).to_be_bytes();
                let replaced = self.keys().versions(entry.id).scan(self.state, &from, 1)?.records;
                let lost = || Fault::Inconsistent(format!("{} has lost a version", entry.id));
                Ok(Some(replaced.into_iter().next().ok_or_else(lost)?.version))
            }
            current => Ok(current.cloned()),
        }
    }

    /// What has been deleted; or what `folder`, which is in the trash, holds.
    pub fn trash(
        &self,
        folder: Option<EntryId>,
        paging: &Paging,
        retention: Duration,
    ) -> Result<wire::Trash> {
        let (tree, keys) = (self.tree(), self.keys());
        let (index, inherited) = match folder {
            None => (keys.trash(), None),
            Some(id) => {
                let folder = tree.entry(id)?;
                let above = tree.ancestors(&folder)?;
                match [folder].into_iter().chain(above).find_map(|entry| entry.tombstone) {
                    None => return refuse(Code::NotFound, format!("{id} is not in the trash")),
                    tombstone => (keys.children(id), tombstone),
                }
            }
        };
        let page = index.scan(self.state, &paging.from, paging.limit)?;
        let mut entries = Vec::new();
        for &id in &page.records {
            let entry = keys.entry(id).require(self.state)?;
            let tombstone = entry.tombstone.as_ref().or(inherited.as_ref());
            if let Some(tombstone) = tombstone.filter(|it| it.seq > self.head.horizon.seq)
                && tree.shared_as(&entry)?.is_none()
            {
                let path = tree.path_of(&entry)?;
                entries.push(wire::Trashed {
                    entry_count: entry.holds().count,
                    deleted_at: tombstone.at,
                    deleted_by: tombstone.device.to_string(),
                    expires_at: tombstone.at + retention,
                    entry: self.shown_entry(entry, path)?,
                });
            }
        }
        Ok(wire::Trash { entries, next_page: page.token() })
    }
}
