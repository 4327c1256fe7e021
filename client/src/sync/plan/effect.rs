//! What each operation does to the trees, once it has succeeded.

use std::sync::Arc;

use super::{Change, Motive, Note, Planner};
use crate::sync::content::Content;
use crate::sync::disk::Stamp;
use crate::sync::trees::{Item, NodeId, Side, Staged, Synced, Trees};

impl Trees {
    pub(in crate::sync) fn note(&mut self, id: NodeId, note: Note) {
        match note {
            Note::Rebase(synced) => self.edit(id, |node| node.synced = Some(synced)),
            Note::Keep => self.edit(id, |node| node.synced = None),
            Note::KeepAll => self.keep_all(id),
            Note::Merge(remote) => self.merge(id, remote),
            Note::Split => self.split(id),
            Note::Cross => self.cross(id),
            Note::Release => self.release(id),
        }
    }

    fn keep_all(&mut self, id: NodeId) {
        let side = if self[id].has(Side::Local) { Side::Local } else { Side::Remote };
        for id in self.subtree_where(side, id, |node| !node.has(side.other())) {
            if !self[id].has(side.other()) {
                self.edit(id, |node| {
                    node.synced = None;
                    // Reviving the entry would bring it back at its old place.
                    node.link = node.link.filter(|_| side == Side::Remote);
                });
            }
        }
    }

    /// If one of the two had been deleted and the other took its name, that makes an edit of it.
    fn merge(&mut self, id: NodeId, remote: NodeId) {
        let (ours, theirs) = (self.item(Side::Local, id), self.item(Side::Remote, remote));
        let past = match self[remote].synced.as_ref().or(self[id].synced.as_ref()) {
            Some(past) => past.item.at(theirs.parent, &theirs.name),
            None if theirs.is_folder() => theirs.clone(),
            None => Item { executable: false, ..theirs.holding(Content::Unknown) },
        };
        let synced = Synced::new(past, &ours.name);
        self.rebase_children(remote, id);
        self.hand_over(remote, id);
        self.edit(id, |node| {
            node.synced = Some(synced);
            node.doubt_conflict();
        });
    }

    pub(in crate::sync) fn split(&mut self, id: NodeId) {
        let apart = self.add(|_| {});
        self.hand_over(id, apart);
    }

    /// Each local entry becomes a new one, to be read again since its chunks must go up again. What
    /// it was stays behind as a node that was deleted here, with the stamp that ties the two.
    fn cross(&mut self, top: NodeId) {
        let left = self.namespace_of(top);
        for id in self.subtree(Side::Local, top) {
            if !self[id].has(Side::Remote) || self.namespace_of(id) != left {
                continue;
            }
            let (synced, stamp) = (self[id].synced.clone(), self[id].stamp);
            let behind = self.add(|node| (node.synced, node.stamp) = (synced, stamp));
            self.rebase_children(id, behind);
            self.hand_over(id, behind);
            self.edit(id, |node| {
                node.synced = None;
                if node.item().is_some_and(|item| item.content.manifest().is_some()) {
                    node.update(Side::Local, |item| item.content = Content::Unknown);
                }
            });
        }
    }

    /// So that a hand-over does not look like a move of the children.
    fn rebase_children(&mut self, from: NodeId, to: NodeId) {
        for child in self.children(Side::Remote, from).collect::<Vec<_>>() {
            self.edit(child, |node| {
                if let Some(synced) = node.synced.as_mut().filter(|it| it.item.parent == from) {
                    Arc::make_mut(&mut synced.item).parent = to;
                }
            });
        }
    }

    /// Moves the server's side of a node, with its children there, to another node.
    pub(in crate::sync) fn hand_over(&mut self, from: NodeId, to: NodeId) {
        let (remote, link) = (self[from].remote.clone(), self[from].link);
        self.edit(to, |node| (node.remote, node.link) = (remote, link));
        for child in self.children(Side::Remote, from).collect::<Vec<_>>() {
            self.edit(child, |node| node.update(Side::Remote, |item| item.parent = to));
        }
        self.edit(from, |node| (node.remote, node.link) = (None, None));
    }

    /// The node on `side` after a change there.
    pub(in crate::sync) fn item_after(
        &self,
        id: NodeId,
        side: Side,
        change: &Change,
    ) -> Option<Item> {
        let (own, other) = (self[id].on(side), self[id].on(side.other()));
        match change {
            Change::Create(place) => Some(other?.at(place.parent, &place.name)),
            Change::Move(place, _) => Some(own?.at(place.parent, &place.name)),
            Change::Update => Some(own?.holding(other?.content.clone())),
            Change::Chmod => Some(Item { executable: other?.executable, ..own?.clone() }),
            Change::Remove => None,
        }
    }

    pub(in crate::sync) fn synced_after(
        &self,
        id: NodeId,
        side: Side,
        change: &Change,
    ) -> Option<Synced> {
        let (after, other) = (self.item_after(id, side, change)?, self[id].on(side.other()));
        let synced = self[id].synced.as_ref();
        let paired = |past: &Item| {
            let (local, remote) = match side {
                Side::Local => (&after, other?),
                Side::Remote => (other?, &after),
            };
            Some(Synced::new(past.at(after.parent, &remote.name), &local.name))
        };
        match change {
            Change::Create(_) => paired(&after),
            Change::Move(_, Motive::Follow) => paired(&synced?.item),
            // Neither side chose the name, so the one that moved still has its way.
            Change::Move(_, Motive::Park) => {
                Some(Synced::new(synced?.item.at(after.parent, &after.name), &after.name))
            }
            Change::Move(_, Motive::SetAside) => synced.cloned(),
            Change::Move(_, Motive::Conflict) | Change::Remove => None,
            Change::Update => Some(synced?.holding(&after.content, synced?.item.executable)),
            Change::Chmod => Some(synced?.holding(&synced?.item.content, after.executable)),
        }
    }

    /// Records a change to one node, and gives the node that now holds its item.
    pub(in crate::sync) fn changed(&mut self, id: NodeId, side: Side, change: &Change) -> NodeId {
        let (item, synced) =
            (self.item_after(id, side, change), self.synced_after(id, side, change));
        if matches!(change, Change::Move(_, Motive::Conflict)) {
            let stamp = self[id].stamp;
            self.edit(id, |node| (node.local, node.synced) = (None, None));
            return self.add(|node| (node.local, node.stamp) = (item.map(Arc::new), stamp));
        }
        if matches!(change, Change::Create(_)) && self[id].has(side) {
            self.split(id);
        }
        self.edit(id, |node| {
            node.set(side, item);
            node.synced = synced;
            if side == Side::Local && matches!(change, Change::Create(_) | Change::Update) {
                node.staged = None;
            }
        });
        id
    }

    /// As if the node's content had been downloaded, for a dry run.
    pub(in crate::sync) fn pretend_staged(&mut self, id: NodeId) {
        let Item { content, executable, .. } = self.item(Side::Remote, id).clone();
        let staged = Staged { path: String::new(), content, executable, stamp: Stamp::default() };
        self.edit(id, |node| node.staged = Some(Box::new(staged)));
    }
}

impl Planner<'_> {
    /// The nodes that a change alters, in order.
    pub(in crate::sync) fn targets(&self, id: NodeId, side: Side, change: &Change) -> Vec<NodeId> {
        match (change, side) {
            (Change::Remove, Side::Local) => self.removable(id),
            (Change::Remove, Side::Remote) => {
                self.trees.subtree(side, id).into_iter().rev().collect()
            }
            _ => vec![id],
        }
    }
}
