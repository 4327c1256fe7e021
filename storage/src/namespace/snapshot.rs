//! Snapshots: the walk that produces one, and the list of those whose pages are in the store.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tidemark_protocol::{Cursor, EntryId, NamespaceId, SnapshotId, Time, wire};
use tidemark_raft::{Fault, kv};

use super::keys::Keys;
use super::{Reader, tree};

/// Of each kind. Several are kept, so that a reader can finish the one that it began while writes go on.
const KEPT: usize = 32;

/// Children read at a time, for each folder on the way down.
const STRIDE: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Snapshot {
    pub id: SnapshotId,
    /// The watermark.
    pub cursor: Cursor,
    /// Its version, if it is of the timeline and not of the tree.
    pub timeline: Option<u64>,
    pub entry_count: u64,
    pub page_count: u32,
    /// Set by [`Action::KeepSnapshot`](super::Action::KeepSnapshot).
    pub kept_at: Time,
}

/// Adds a snapshot, or renews one. Gives those that it pushed out.
pub(super) fn keep(
    state: &mut dyn kv::Write,
    keys: Keys,
    new: Snapshot,
    now: Time,
) -> Result<Vec<Snapshot>, Fault> {
    let mut kept = keys.snapshots().get(state)?.unwrap_or_default();
    kept.retain(|snapshot| snapshot.id != new.id);
    kept.push(Snapshot { kept_at: now, ..new });
    let is_alike = |it: &Snapshot| it.timeline.is_some() == new.timeline.is_some();
    let surplus = kept.iter().filter(|it| is_alike(it)).count().saturating_sub(KEPT);
    let dropped = kept.extract_if(.., |it| is_alike(it)).take(surplus).collect();
    keys.snapshots().put(state, &kept)?;
    Ok(dropped)
}

pub(super) fn drop_older(
    state: &mut dyn kv::Write,
    keys: Keys,
    now: Time,
    age: Duration,
) -> Result<Vec<Snapshot>, Fault> {
    let all = keys.snapshots().get(state)?.unwrap_or_default();
    let (dropped, kept) = all.into_iter().partition(|snapshot| now.since(snapshot.kept_at) > age);
    keys.snapshots().put(state, &kept)?;
    Ok(dropped)
}

/// Visits every visible entry but the root, depth first, in memory that grows only with depth.
pub struct Walk {
    folders: Vec<Folder>,
}

struct Folder {
    id: EntryId,
    path: String,
    children: std::vec::IntoIter<EntryId>,
    /// Where the children that are not yet read begin.
    unread: Option<Vec<u8>>,
}

impl Folder {
    fn new(id: EntryId, path: String) -> Self {
        Self { id, path, children: Vec::new().into_iter(), unread: Some(Vec::new()) }
    }
}

impl Walk {
    pub fn new(namespace: NamespaceId) -> Self {
        Self { folders: vec![Folder::new(EntryId::root(namespace), String::new())] }
    }

    /// The reader must show the same state at each call.
    pub fn next(&mut self, reader: &Reader) -> Result<Option<wire::Entry>, Fault> {
        let keys = reader.head.keys();
        while let Some(folder) = self.folders.last_mut() {
            if let Some(id) = folder.children.next() {
                let entry = keys.entry(id).require(reader.state)?;
                let path = tree::child_path(&folder.path, &entry);
                if entry.is_folder() {
                    self.folders.push(Folder::new(id, path.clone()));
                }
                return Ok(Some(reader.shown_entry(entry, path)?));
            }
            match folder.unread.take() {
                Some(from) => {
                    let page = keys.children(folder.id).scan(reader.state, &from, STRIDE)?;
                    (folder.children, folder.unread) = (page.records.into_iter(), page.next);
                }
                None => drop(self.folders.pop()),
            }
        }
        Ok(None)
    }
}
