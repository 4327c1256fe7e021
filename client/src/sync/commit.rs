//! Changes to the server. Each is conditional on what this device has seen, and a refusal only
//! sends it back to the feed and the planner.
//!
//! A commit is saved, key and all, before it is sent. Until the server has answered it is sent
//! again unchanged, across restarts, so it takes effect once.

use serde::{Deserialize, Serialize};
use tidemark_protocol::wire::{self, Commit, Committed, OnConflict, Op, Outcome};
use tidemark_protocol::{Code, Cursor, EntryId, NamespaceId, Problem, limits};

use super::content::Content;
use super::plan::{Change, Place};
use super::status::{Activity, Reason};
use super::trees::{Link, NodeId, Side, Synced, Trees};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Journal {
    pub commit: Commit,
    /// One for each op.
    intents: Vec<Intent>,
    #[serde(skip)]
    chunks: usize,
    #[serde(skip)]
    pub activities: Vec<Activity>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Intent {
    node: NodeId,
    /// What the two sides agree on if the op succeeds. `None` for a delete.
    synced: Option<Synced>,
}

pub(super) fn namespace_of(commit: &Commit) -> NamespaceId {
    commit.after_cursor.expect("a journal's commit follows a cursor").namespace
}

impl Journal {
    pub(super) fn new(key: String, device: &str, cursor: Cursor) -> Self {
        let commit = Commit {
            idempotency_key: Some(key),
            device: Some(device.to_owned()),
            after_cursor: Some(cursor),
            ops: Vec::new(),
        };
        Self { commit, intents: Vec::new(), chunks: 0, activities: Vec::new() }
    }

    pub(super) fn nodes(&self) -> impl ExactSizeIterator<Item = NodeId> {
        self.intents.iter().map(|intent| intent.node)
    }

    pub(super) fn has_deletes(&self) -> bool {
        self.intents.iter().any(|intent| intent.synced.is_none())
    }

    pub(super) fn has_room(&self, trees: &Trees, id: NodeId) -> bool {
        let chunks = trees[id].on(Side::Local).map_or(0, |item| item.content.chunks().len());
        let ops = self.intents.len();
        ops == 0 || (ops < limits::COMMIT_OPS && self.chunks + chunks <= limits::MANIFEST_CHUNKS)
    }

    pub(super) fn push(&mut self, trees: &Trees, cursor: Cursor, id: NodeId, change: &Change) {
        let op = op_for(trees, cursor, id, change);
        if let Op::Put(put) = &op {
            self.chunks += put.chunks.as_ref().map_or(0, Vec::len);
        }
        self.commit.ops.push(op);
        self.intents
            .push(Intent { node: id, synced: trees.synced_after(id, Side::Remote, change) });
        self.activities.push(Activity::of(trees, id, Side::Remote, change));
    }

    pub(super) fn succeed(self, trees: &mut Trees, committed: &Committed) {
        for (Intent { node, synced }, outcome) in self.intents.into_iter().zip(&committed.results) {
            match synced {
                Some(synced) => agree(trees, node, synced, outcome),
                // Should one of these have turned up meanwhile, it is new.
                None => trees.subtree(Side::Remote, node).into_iter().rev().for_each(|id| {
                    trees.edit(id, |node| {
                        (node.remote, node.synced, node.link) = (None, None, None)
                    });
                }),
            }
        }
    }

    /// Gives the nodes that were at fault, and why.
    pub(super) fn fail(&self, trees: &mut Trees, problem: &Problem) -> Vec<(NodeId, Reason)> {
        if problem.failures.is_empty() {
            return self.nodes().map(|id| (id, Reason::Failed(problem.to_string()))).collect();
        }
        let blamed = problem.failures.iter().filter_map(|failure| {
            let id = self.intents.get(failure.index)?.node;
            let reason = match failure.code {
                Code::ChunksMissing => Reason::ChunksMissing,
                code @ Code::QuotaExceeded => {
                    return Some((id, Reason::OverQuota(format!("{} ({code})", failure.detail))));
                }
                code => Reason::Failed(format!("{} ({code})", failure.detail)),
            };
            trees.edit(id, |node| match reason {
                // Reading it again sends them.
                Reason::ChunksMissing => {
                    node.update(Side::Local, |it| it.content = Content::Unknown)
                }
                // An entry that cannot be revived is created anew.
                _ => node.link = node.link.filter(|_| node.remote.is_some()),
            });
            Some((id, reason))
        });
        blamed.collect()
    }
}

fn agree(trees: &mut Trees, id: NodeId, synced: Synced, outcome: &Outcome) {
    match trees.by_entry(outcome.file_id) {
        // The name turned out to be another node's. The planner sorts that out after the feed, and
        // must not try the same revival again.
        Some(other) if other != id => {
            return trees.edit(id, |node| node.link = node.link.filter(|_| node.remote.is_some()));
        }
        None if trees[id].has(Side::Remote) => trees.split(id),
        _ => {}
    }
    trees.edit(id, |node| {
        let mtime = node.link.unwrap_or_default().mtime;
        node.link = Some(Link::to(outcome.file_id, outcome.file_version_id, mtime));
        if node.synced.as_ref().is_some_and(|old| old.item.content != synced.item.content) {
            node.update(Side::Remote, |item| item.content = synced.item.content.clone());
        }
        node.synced = Some(synced);
    });
}

fn op_for(trees: &Trees, cursor: Cursor, id: NodeId, change: &Change) -> Op {
    let node = &trees[id];
    let entry_of = |id: NodeId| trees[id].link.map(|link| link.entry_id());
    let spot = |place: &Place| -> (Option<EntryId>, String) {
        (trees.inside(place.parent), place.name.to_string())
    };
    let by_id = || wire::Put {
        file_id: entry_of(id),
        base_version_id: node.link.map(|link| link.version_id()),
        ..put(trees, id)
    };
    match change {
        Change::Create(place) if node.is_folder() => {
            let (parent_id, path) = spot(place);
            Op::Mkdir(wire::Mkdir { parent_id, path })
        }
        // An edit of a deleted file brings it back with its history.
        Change::Create(_)
            if node.link.is_some_and(|link| link.namespace == cursor.namespace)
                && !node.has(Side::Remote) =>
        {
            Op::Put(wire::Put { on_conflict: Some(OnConflict::Copy), ..by_id() })
        }
        Change::Create(place) => {
            let (parent_id, path) = spot(place);
            Op::Put(wire::Put { parent_id, path: Some(path), ..put(trees, id) })
        }
        Change::Update => Op::Put(wire::Put { executable: None, ..by_id() }),
        Change::Chmod => Op::Put(by_id()),
        Change::Move(place, _) => {
            let (to_parent_id, to) = spot(place);
            Op::Move(wire::Move { file_id: entry_of(id), to_parent_id, to, ..Default::default() })
        }
        Change::Remove => Op::Delete(wire::Delete {
            file_id: entry_of(id),
            base_seq: Some(cursor.seq),
            ..Default::default()
        }),
    }
}

fn put(trees: &Trees, id: NodeId) -> wire::Put {
    let item = trees.item(Side::Local, id);
    let (chunks, symlink_target) = match &item.content {
        Content::Symlink(target) => (None, Some(target.to_string())),
        content => (Some(content.chunks().to_vec()), None),
    };
    wire::Put {
        on_conflict: Some(OnConflict::Fail),
        executable: chunks.is_some().then_some(item.executable),
        mtime: Some(trees[id].stamp.mtime),
        chunks,
        symlink_target,
        ..Default::default()
    }
}
