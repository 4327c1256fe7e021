//! Decides which node each newly sighted entry is.

use std::collections::BTreeSet;
use std::mem;

use tidemark_protocol::wire::Kind;

use super::{Scan, Sighting};
use crate::sync::disk::is_absent;
use crate::sync::trees::{NodeId, Side, Skip, Synced};

/// An entry at a name that had none, or had another.
pub(super) struct Arrival {
    sighting: Sighting,
    folder_path: String,
    /// The node that had the name, if it is of the same kind.
    former: Option<NodeId>,
}

impl Scan<'_> {
    pub(super) fn arrive(&mut self, sighting: Sighting, folder_path: &str, former: Option<NodeId>) {
        self.missing.extend(former);
        let former = former.filter(|&id| self.is_of_kind(id, &sighting));
        let is_known = self.trees.by_inode(&sighting.stat.stamp).next().is_some();
        self.findings.backed_up |= is_known && sighting.skip == Some(Skip::Litter);
        let is_folder = sighting.stat.kind == Some(Kind::Folder);
        let arrival = Arrival { sighting, folder_path: folder_path.to_owned(), former };
        if is_folder {
            self.folders.push(arrival);
        } else if let Some(id) = self.adopt_download(&arrival) {
            self.settle(Some(id), arrival);
        } else if is_known || former.is_some() {
            self.files.push(arrival);
        } else {
            self.settle(None, arrival);
        }
    }

    /// A download that was put in place just before a crash is synced, though the trees never said
    /// so. It is read again all the same, since the user may have had their hands on it.
    fn adopt_download(&mut self, arrival: &Arrival) -> Option<NodeId> {
        // With no time of birth, a new file can pass for a download that was thrown away.
        let stamp = Some(&arrival.sighting.stat.stamp).filter(|stamp| stamp.birth != 0)?;
        let id = self.trees.by_staged_inode(stamp)?;
        let node = &self.trees[id];
        let (staged, remote) = (node.staged.as_ref()?, node.on(Side::Remote)?);
        let synced = match &node.synced {
            Some(synced) if arrival.former == Some(id) => {
                synced.holding(&staged.content, synced.item.executable)
            }
            _ if node.has(Side::Local) => return None,
            _ => Synced::new(remote.clone(), &self.disk.naming().fit(&remote.name))
                .holding(&staged.content, staged.executable),
        };

        self.trees.edit(id, |node| (node.synced, node.staged) = (Some(synced), None));
        self.findings.unflushed.push(arrival.sighting.parent);
        Some(id)
    }

    /// Moves go first, so that a new folder takes over a node only if nothing else is that node.
    pub(super) fn match_folders(&mut self) {
        while !self.folders.is_empty() {
            let mut unknown = Vec::new();
            while let Some(arrival) = self.folders.pop() {
                match self.origin(&arrival) {
                    Some(origin) => self.settle(Some(origin), arrival),
                    None => unknown.push(arrival),
                }
            }
            // A node that is missing may yet turn up inside a new folder.
            let has_new = unknown.iter().any(|arrival| arrival.former.is_none());
            for arrival in unknown.into_iter().rev() {
                if has_new && arrival.former.is_some() {
                    self.folders.push(arrival);
                } else {
                    self.settle(arrival.former.filter(|id| self.missing.contains(id)), arrival);
                }
            }
        }
    }

    /// A file keeps its name's history when another is renamed over it, and also when it is first
    /// renamed to a backup: both are how editors save. Only when the two are known files that both
    /// moved, as in a swap, does each history follow its inode.
    pub(super) fn match_files(&mut self) {
        let arrivals = mem::take(&mut self.files);
        let origins: Vec<_> = arrivals.iter().map(|arrival| self.origin(arrival)).collect();
        let moved: BTreeSet<_> = origins.iter().flatten().copied().collect();
        self.missing.extend(&moved);
        let (saves, others): (Vec<_>, Vec<_>) =
            arrivals.into_iter().zip(origins).partition(|(arrival, origin)| {
                arrival.former.is_some_and(|former| origin.is_none() || !moved.contains(&former))
            });
        let saves = saves.into_iter().map(|(arrival, _)| (arrival.former, arrival));
        for (id, arrival) in saves.chain(others.into_iter().map(|(arrival, id)| (id, arrival))) {
            self.settle(id.filter(|id| self.missing.contains(id)), arrival);
        }
    }

    /// The node that moved here. Moving to an ignored name is leaving the sync.
    fn origin(&self, Arrival { sighting, .. }: &Arrival) -> Option<NodeId> {
        if sighting.skip.as_ref().is_some_and(Skip::is_ignored) {
            return None;
        }
        let is_above = |id| self.trees.lineage(Side::Local, sighting.parent).any(|up| up == id);
        let candidates = self.trees.by_inode(&sighting.stat.stamp);
        candidates
            .filter(|&id| self.is_of_kind(id, sighting) && !is_above(id) && self.has_left(id))
            .min_by_key(|&id| !self.trees[id].has(Side::Local))
    }

    /// No hint may have come for its old place. If it is still there, this is a hard link.
    fn has_left(&self, id: NodeId) -> bool {
        let node = &self.trees[id];
        !node.has(Side::Local)
            || self.missing.contains(&id)
            || match self.disk.stat(&self.trees.path(id)) {
                Ok(stat) => !stat.stamp.is_same_inode(&node.stamp),
                Err(error) => is_absent(&error),
            }
    }

    fn settle(&mut self, id: Option<NodeId>, arrival: Arrival) {
        let id = id.unwrap_or_else(|| self.trees.add(|_| {}));
        self.record(id, &arrival.folder_path, arrival.sighting, None);
    }
}
