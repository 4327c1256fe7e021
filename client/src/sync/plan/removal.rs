//! Deletes. One covers only what its author had seen, and the topmost folder acts for all below it.

use std::collections::BTreeSet;

use super::{Change, Note, Planner, Step, change, note};
use crate::sync::trees::{Node, NodeId, Side, Skip};

impl Planner<'_> {
    /// For a synced node that only `side` still has.
    pub(super) fn remove(&self, id: NodeId, side: Side) -> Step {
        let node = &self.trees[id];
        if !self.mode.changes(side) || node.is_moved(side) {
            return note(id, Note::KeepAll);
        } else if node.is_unread() {
            return self.read(id);
        } else if node.is_edited(side) || self.guards_a_kept_folder(id, side) {
            return note(id, Note::Keep);
        } else if self.trees[self.trees.item(side, id).parent].is_deleted(side.other()) {
            return Step::Rest;
        }
        let is_remote = side == Side::Remote;
        let mut must_wait = false;
        // Deleting a mount deletes nothing in it, so it need not have been seen. Were the mount kept
        // for that, the rest of what it shows would be deleted for every member.
        let mounts = self.trees.realm.mounts.values().filter(|_| is_remote);
        let mounts: BTreeSet<_> = mounts.map(|mount| mount.entry).collect();
        let is_mount =
            |node: &Node| node.link.is_some_and(|link| mounts.contains(&link.entry_id()));
        for below in
            self.trees.subtree_where(side, id, |node| is_doomed(node, side) && !is_mount(node))
        {
            let node = &self.trees[below];
            if side == Side::Local && node.skip.is_some() {
                continue;
            }
            must_wait = must_wait || (is_remote && self.awaits_successor(below));
            let is_unseen = !is_doomed(node, side) || node.is_moved(side);
            if self.is_leaving(below, side) || (!is_unseen && node.is_unread()) {
                must_wait = true;
            } else if is_unseen || node.is_edited(side) {
                return note(id, Note::Keep);
            }
        }
        if must_wait {
            Step::Wait
        } else if side == Side::Local && self.removable(id).is_empty() {
            Step::Rest
        } else {
            change(id, side, Change::Remove)
        }
    }

    /// What was moved to another namespace leaves its old one only once all of it has gone up.
    fn awaits_successor(&self, id: NodeId) -> bool {
        self.trees.successor(id).is_some_and(|top| {
            let below = self.trees.subtree_where(Side::Local, top, |node| node.skip.is_none());
            let mut below = below.into_iter().map(|id| &self.trees[id]);
            below.any(|node| node.skip.is_none() && !node.has(Side::Remote))
        })
    }

    /// A deleted folder that comes back keeps its ignore file, or else what that hid would go up.
    fn guards_a_kept_folder(&self, id: NodeId, side: Side) -> bool {
        let item = self.trees.item(side, id);
        side == Side::Local
            && self.rules.is_ignore_file(&item.name)
            && self.trees[item.parent].synced.is_none()
    }

    /// A move that is on hold must not keep a delete waiting for ever.
    fn is_leaving(&self, id: NodeId, side: Side) -> bool {
        self.follower(id) == Some(side) && self.skipped_at(id).is_none()
    }

    /// What a local remove takes, children first. It leaves what is skipped, other than litter,
    /// with the folders that hold it and the ignore files that keep it from being uploaded.
    pub(in crate::sync) fn removable(&self, id: NodeId) -> Vec<NodeId> {
        let mut found = self.trees.subtree_where(Side::Local, id, |node| node.skip.is_none());
        let mut kept = BTreeSet::new();
        found.reverse();
        for &id in &found {
            let skip = self.trees[id].skip.as_ref();
            if kept.contains(&id) || skip.is_some_and(|skip| *skip != Skip::Litter) {
                kept.extend([id, self.trees.item(Side::Local, id).parent]);
            }
        }
        found.retain(|&id| {
            let item = self.trees.item(Side::Local, id);
            let guards = self.rules.is_ignore_file(&item.name) && kept.contains(&item.parent);
            !guards && !kept.contains(&id)
        });
        found
    }
}

fn is_doomed(node: &Node, side: Side) -> bool {
    node.is_deleted(side.other()) && node.skip.is_none()
}
