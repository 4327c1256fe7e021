//! The local, remote and synced trees, and the indexes over them.
//!
//! The local and remote trees are always whole: an item's parent is a folder on the same side. The
//! synced tree is only a base for comparing each node. Every change goes through [`Trees::edit`],
//! which notes what must be saved and planned again, so work follows the size of a change.

mod mounts;
mod node;

use std::collections::BTreeSet;
use std::ops::Index;
use std::sync::Arc;
use std::{iter, mem};

pub(super) use mounts::{Bar, Mount, Realm};
pub(super) use node::{Item, Link, Mark, Node, NodeId, Side, Skip, Staged, Synced};
use tidemark_protocol::{Case, EntryId, Hash, Name};
use xxhash_rust::xxh3::xxh3_64;

use super::content::Content;
use super::disk::Stamp;
use super::names::{Naming, is_conflicted_copy};

pub(super) struct Trees {
    pub realm: Realm,
    nodes: Vec<Node>,
    released: BTreeSet<NodeId>,
    /// By side.
    namings: [Naming; 2],
    /// By side: the parent, and a hash of the folded name.
    children: [Lookup<(NodeId, u32)>; 2],
    entries: Lookup<u32>,
    inodes: Lookup<u32>,
    staged_inodes: Lookup<u32>,
    /// Of local files that have several chunks. A lone chunk is cheaper to fetch than to index.
    chunks: Lookup<u32>,
    conflicted: BTreeSet<NodeId>,
    unsaved: BTreeSet<NodeId>,
    unplanned: BTreeSet<NodeId>,
    edits: u64,
}

/// Finds nodes by a short hash, which keeps it small. The caller checks each candidate.
struct Lookup<K>(BTreeSet<(K, NodeId)>);

impl<K: Copy + Ord> Lookup<K> {
    fn of(nodes: &[Node], keys: impl Fn(&Node, &mut dyn FnMut(K))) -> Self {
        let mut pairs = Vec::new();
        for (node, id) in nodes.iter().zip(0..).skip(1) {
            keys(node, &mut |key| pairs.push((key, NodeId(id))));
        }
        Self(pairs.into_iter().collect())
    }

    fn between(&self, from: K, to: K) -> impl Iterator<Item = NodeId> + use<'_, K> {
        self.0.range((from, NodeId(0))..=(to, NodeId(u32::MAX))).map(|&(_, id)| id)
    }

    fn get(&self, key: K) -> impl Iterator<Item = NodeId> + use<'_, K> {
        self.between(key, key)
    }

    fn replace<I: IntoIterator<Item = K> + PartialEq>(&mut self, id: NodeId, old: I, new: I) {
        if old != new {
            old.into_iter().for_each(|key| _ = self.0.remove(&(key, id)));
            self.0.extend(new.into_iter().map(|key| (key, id)));
        }
    }
}

fn name_key(naming: Naming, parent: NodeId, name: &Name) -> (NodeId, u32) {
    (parent, xxh3_64(naming.fold(name.as_str()).as_bytes()) as u32)
}

fn child_key(naming: Naming, item: Option<&Item>) -> Option<(NodeId, u32)> {
    item.map(|item| name_key(naming, item.parent, &item.name))
}

fn entry_key(node: &Node) -> Option<u32> {
    node.link.map(|link| id_key(link.entry_id()))
}

fn id_key(id: EntryId) -> u32 {
    (id.seq.0 ^ id.namespace.0) as u32
}

fn inode_key(node: &Node) -> Option<u32> {
    (node.stamp.inode != 0).then_some(node.stamp.inode as u32)
}

fn staged_key(node: &Node) -> Option<u32> {
    node.staged.as_ref().map(|staged| staged.stamp.inode as u32)
}

fn hash_key(hash: &Hash) -> u32 {
    let [a, b, c, d, ..] = hash.0;
    u32::from_le_bytes([a, b, c, d])
}

fn chunk_keys(node: &Node) -> Vec<u32> {
    let chunks = node.local.as_ref().map(|item| item.content.chunks()).filter(|it| it.len() > 1);
    chunks.unwrap_or_default().iter().map(|chunk| hash_key(&chunk.hash)).collect()
}

fn is_conflicted(node: &Node) -> bool {
    node.local.as_ref().is_some_and(|item| is_conflicted_copy(&item.name))
}

impl Index<NodeId> for Trees {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id.0 as usize]
    }
}

impl Trees {
    /// `nodes` are by id, and those in `released` are empty.
    pub(super) fn new(
        mut nodes: Vec<Node>,
        released: BTreeSet<NodeId>,
        disk: Naming,
        server: Case,
    ) -> Self {
        nodes.resize(nodes.len().max(1), Node::default());
        nodes[0] = root();
        let namings = [disk, Naming { folding: Some(server), windows: false }];
        let ids = |wanted: fn(&Node) -> bool| {
            let ids = (1..nodes.len() as u32).map(NodeId);
            ids.filter(|id| wanted(&nodes[id.0 as usize]) && !released.contains(id)).collect()
        };
        Self {
            children: Side::BOTH.map(|side| {
                let key = |node: &Node| child_key(namings[side as usize], node.on(side));
                Lookup::of(&nodes, |node, add| key(node).into_iter().for_each(add))
            }),
            entries: Lookup::of(&nodes, |node, add| entry_key(node).into_iter().for_each(add)),
            inodes: Lookup::of(&nodes, |node, add| inode_key(node).into_iter().for_each(add)),
            staged_inodes: Lookup::of(&nodes, |node, add| {
                staged_key(node).into_iter().for_each(add)
            }),
            chunks: Lookup::of(&nodes, |node, add| chunk_keys(node).into_iter().for_each(add)),
            conflicted: ids(is_conflicted),
            unplanned: ids(|node| !node.is_plainly_in_sync()),
            unsaved: BTreeSet::new(),
            edits: 0,
            realm: Realm::default(),
            namings,
            released,
            nodes,
        }
    }

    pub(super) fn naming(&self, side: Side) -> Naming {
        self.namings[side as usize]
    }

    /// All but the root.
    pub(super) fn ids(&self) -> impl Iterator<Item = NodeId> + use<> {
        (1..self.nodes.len() as u32).map(NodeId)
    }

    /// `None` if the node was released.
    pub(super) fn get(&self, id: NodeId) -> Option<&Node> {
        self.nodes.get(id.0 as usize).filter(|_| !self.released.contains(&id))
    }

    pub(super) fn children(&self, side: Side, folder: NodeId) -> impl Iterator<Item = NodeId> {
        self.children[side as usize].between((folder, 0), (folder, u32::MAX))
    }

    /// The children that `side` would take `name` for.
    pub(super) fn named(
        &self,
        side: Side,
        folder: NodeId,
        name: &Name,
    ) -> impl Iterator<Item = NodeId> {
        let naming = self.naming(side);
        self.children[side as usize].get(name_key(naming, folder, name)).filter(move |&id| {
            let found = &self.item(side, id).name;
            found == name || naming.fold(found.as_str()) == naming.fold(name.as_str())
        })
    }

    /// # Panics
    /// If the node is not on that side.
    pub(super) fn item(&self, side: Side, id: NodeId) -> &Item {
        self[id].on(side).expect("the node is on this side")
    }

    /// For the root of a mounted namespace, its mount.
    pub(super) fn by_entry(&self, entry: EntryId) -> Option<NodeId> {
        let entry = match entry.is_root() {
            true if entry.namespace == self.realm.home => return Some(NodeId::ROOT),
            true => self.realm.mounts.get(&entry.namespace)?.entry,
            false => entry,
        };
        let is_it = |id: &NodeId| self[*id].link.is_some_and(|link| link.entry_id() == entry);
        self.entries.get(id_key(entry)).find(is_it)
    }

    pub(super) fn by_inode(&self, stamp: &Stamp) -> impl Iterator<Item = NodeId> {
        self.inodes.get(stamp.inode as u32).filter(|&id| self[id].stamp.is_same_entry(stamp))
    }

    pub(super) fn by_staged_inode(&self, stamp: &Stamp) -> Option<NodeId> {
        let mut candidates = self.staged_inodes.get(stamp.inode as u32);
        candidates
            .find(|&id| self[id].staged.as_ref().is_some_and(|it| it.stamp.is_same_entry(stamp)))
    }

    /// A local file that very likely holds the chunk.
    pub(super) fn by_chunk(&self, hash: &Hash) -> Option<NodeId> {
        self.chunks.get(hash_key(hash)).next()
    }

    pub(super) fn conflicted_copies(&self) -> impl ExactSizeIterator<Item = NodeId> {
        self.conflicted.iter().copied()
    }

    /// `id` and the folders above it on one side, up to but without the root.
    pub(super) fn lineage(&self, side: Side, id: NodeId) -> impl Iterator<Item = NodeId> {
        iter::successors(Some(id), move |&id| self[id].on(side).map(|item| item.parent))
            .take_while(|&id| id != NodeId::ROOT)
    }

    /// `id` and all below it on one side, each folder before its children.
    pub(super) fn subtree(&self, side: Side, id: NodeId) -> Vec<NodeId> {
        self.subtree_where(side, id, |_| true)
    }

    /// The same, but it enters only the folders that pass.
    pub(super) fn subtree_where(
        &self,
        side: Side,
        id: NodeId,
        enter: impl Fn(&Node) -> bool,
    ) -> Vec<NodeId> {
        let mut found = vec![id];
        let mut next = 0;
        while let Some(&id) = found.get(next) {
            if self[id].is_folder() && enter(&self[id]) {
                found.extend(self.children(side, id));
            }
            next += 1;
        }
        found
    }

    /// `id` and the folders above it as the user sees them, up to but without the root.
    pub(super) fn trail(&self, id: NodeId) -> impl Iterator<Item = (NodeId, &Item)> {
        let step = |id: NodeId| Some((id, self[id].item().filter(|_| id != NodeId::ROOT)?));
        iter::successors(step(id), move |(_, item)| step(item.parent))
    }

    /// Where the node is on the disk, or would be.
    pub(super) fn path(&self, id: NodeId) -> String {
        let mut names: Vec<_> = self.trail(id).map(|(_, item)| item.name.as_str()).collect();
        names.reverse();
        names.join("/")
    }

    pub(super) fn add(&mut self, fill: impl FnOnce(&mut Node)) -> NodeId {
        let id = self.released.pop_first().unwrap_or_else(|| {
            self.nodes.push(Node::default());
            NodeId(u32::try_from(self.nodes.len() - 1).expect("memory runs out first"))
        });
        self.edit(id, fill);
        id
    }

    pub(super) fn release(&mut self, id: NodeId) {
        self.edit(id, |node| *node = Node::default());
        self.released.insert(id);
        self.unplanned.remove(&id);
        self.unsaved.insert(id);
    }

    pub(super) fn edit(&mut self, id: NodeId, change: impl FnOnce(&mut Node)) {
        let mut new = self[id].clone();
        change(&mut new);
        new.tidy();
        let old = mem::replace(&mut self.nodes[id.0 as usize], new);
        let listing = |node: &Node| node.on(Side::Remote).map(|item| item.content.is_unlisted());
        if old == self[id] && listing(&old) == listing(&self[id]) {
            return;
        }
        self.edits += 1;
        self.unsaved.insert(id);
        self.reindex(id, &old);
        self.replan_around(id, &old);
    }

    fn reindex(&mut self, id: NodeId, old: &Node) {
        let new = &self.nodes[id.0 as usize];
        if id == NodeId::ROOT {
            return;
        }
        for side in Side::BOTH.into_iter().filter(|&side| old.on(side) != new.on(side)) {
            let key = |node: &Node| child_key(self.namings[side as usize], node.on(side));
            self.children[side as usize].replace(id, key(old), key(new));
        }
        self.entries.replace(id, entry_key(old), entry_key(new));
        self.inodes.replace(id, inode_key(old), inode_key(new));
        self.staged_inodes.replace(id, staged_key(old), staged_key(new));
        if old.local != new.local {
            self.chunks.replace(id, chunk_keys(old), chunk_keys(new));
            _ = match is_conflicted(new) {
                true => self.conflicted.insert(id),
                false => self.conflicted.remove(&id),
            };
        }
    }

    /// A node's plan also depends on whether its parent exists, on whether a folder above it is
    /// skipped, and, for a deleted folder, on all that is below it.
    fn replan_around(&mut self, id: NodeId, old: &Node) {
        self.unplanned.insert(id);
        let new = &self.nodes[id.0 as usize];
        let parents = [&old.local, &old.remote, &new.local, &new.remote].into_iter().flatten();
        for parent in parents.map(|item| item.parent) {
            let mut at = parent;
            while let folder = &self.nodes[at.0 as usize]
                && Side::BOTH.into_iter().any(|side| folder.is_deleted(side))
                && self.unplanned.insert(at)
                && let Some(item) = folder.item()
            {
                at = item.parent;
            }
        }
        let presence = |node: &Node| (Side::BOTH.map(|side| node.has(side)), node.synced.is_some());
        let place = |node: &Node| node.item().map(|item| (item.parent, item.name.clone()));
        if !old.is_folder() || !new.is_folder() {
            return;
        }
        if old.skip != new.skip || place(old) != place(new) {
            self.replan_below(id);
        } else if presence(old) != presence(new) {
            let children = Side::BOTH.into_iter().flat_map(|side| self.children(side, id));
            let children: Vec<_> = children.collect();
            self.unplanned.extend(children);
        }
    }

    pub(super) fn replan(&mut self, id: NodeId) {
        if !self.released.contains(&id) {
            self.unplanned.insert(id);
        }
    }

    /// All that is below the folder on the disk, or would be.
    pub(super) fn replan_below(&mut self, folder: NodeId) {
        let mut below = vec![folder];
        while let Some(id) = below.pop() {
            if self[id].is_folder() {
                below.extend(self.children(Side::Local, id));
                below.extend(
                    self.children(Side::Remote, id).filter(|&id| !self[id].has(Side::Local)),
                );
            }
            if !self[id].is_plainly_in_sync() {
                self.unplanned.insert(id);
            }
        }
    }

    pub(super) fn next_unplanned(&mut self) -> Option<NodeId> {
        self.unplanned.pop_first()
    }

    pub(super) fn unplanned(&self) -> impl ExactSizeIterator<Item = NodeId> {
        self.unplanned.iter().copied()
    }

    pub(super) fn take_unsaved(&mut self) -> BTreeSet<NodeId> {
        mem::take(&mut self.unsaved)
    }

    /// Grows with every change.
    pub(super) fn edits(&self) -> u64 {
        self.edits
    }
}

fn root() -> Node {
    let name = "root".parse().expect("a valid name");
    let item = Item { parent: NodeId::ROOT, name, content: Content::Folder, executable: false };
    let item = Arc::new(item);
    Node {
        local: Some(item.clone()),
        remote: Some(item.clone()),
        synced: Some(Synced { item, alias: None }),
        link: Some(Link::default()),
        ..Node::default()
    }
}
