//! Keeps the remote tree equal to the server's at a cursor. This device reads its own
//! commits back like anyone's, and plans nothing until it has.
//!
//! A cursor that has expired is still in the server's history, so what a snapshot then lacks was
//! deleted. One that has diverged is not, so what the snapshot lacks was lost: the synced tree is
//! dropped, and the two sides merge.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tidemark_protocol::wire::{Changes, Entry, Kind, Operation, Snapshot};
use tidemark_protocol::{Code, Cursor, Era, Seq, SnapshotId, Time};

use super::content::Content;
use super::names::same_text;
use super::server::Server;
use super::trees::{Item, Link, Mark, NodeId, Side, Synced, Trees};

const PAGE_CHANGES: usize = 2000;

/// Saved with the trees.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Position {
    /// `None` until the first snapshot.
    pub cursor: Option<Cursor>,
    /// Of a commit that was acknowledged but not yet read back. A failover could still lose it.
    pub acknowledged: Option<Cursor>,
    pub needs_snapshot: bool,
}

#[derive(Debug)]
pub(super) enum Query {
    Changes {
        cursor: Cursor,
        acknowledged: Option<Cursor>,
    },
    /// The snapshot's history must contain these cursors.
    Snapshot(Vec<Cursor>),
    Page(SnapshotId, usize),
}

pub(super) enum Answer {
    Changes(Changes),
    Snapshot(Snapshot),
    Page(Vec<Entry>),
    Expired,
    Diverged,
}

impl Query {
    /// Cursors are checked after the read, so that a rollback just before it cannot slip through.
    pub(super) fn run(self, server: &dyn Server) -> crate::Result<Answer> {
        let check = |cursor| match server.changes(cursor, 1, Duration::ZERO) {
            Err(error) if error.code() != Some(Code::CursorExpired) => Err(error),
            _ => Ok(()),
        };
        let read = || match self {
            Self::Changes { cursor, acknowledged } => {
                let page = server.changes(cursor, PAGE_CHANGES, Duration::ZERO)?;
                acknowledged.filter(|&it| it != page.next_cursor).map_or(Ok(()), check)?;
                Ok(Answer::Changes(page))
            }
            Self::Snapshot(cursors) => {
                let snapshot = server.snapshot()?;
                cursors.into_iter().try_for_each(check)?;
                Ok(Answer::Snapshot(snapshot))
            }
            Self::Page(id, index) => Ok(Answer::Page(server.snapshot_page(id, index)?.entries)),
        };
        read().or_else(|error: crate::Error| match error.code() {
            Some(Code::CursorExpired | Code::SnapshotExpired) => Ok(Answer::Expired),
            Some(Code::CursorDiverged) => Ok(Answer::Diverged),
            _ => Err(error),
        })
    }
}

pub(super) struct Feed {
    pub position: Position,
    /// The server is known to have more, or has not been asked yet.
    pub behind: bool,
    /// As the server last said.
    pub damage_seen_at: Option<Time>,
    loading: Option<Loading>,
    /// After a divergence, how far this device had seen each era of the lost history.
    seen: Option<BTreeMap<Era, Seq>>,
}

struct Loading {
    snapshot: Snapshot,
    next_page: usize,
    /// On the server before, and not in the snapshot so far.
    absent: BTreeSet<NodeId>,
}

/// The server sent an entry that does not fit the tree.
#[derive(Debug, thiserror::Error)]
#[error("the server's snapshot is not a tree")]
pub(super) struct Misfit;

impl Feed {
    pub(super) fn new(position: Position) -> Self {
        Self { position, behind: true, damage_seen_at: None, loading: None, seen: None }
    }

    /// Whether the remote tree is whole, and shows all that this device has done.
    pub(super) fn is_current(&self) -> bool {
        let Position { cursor, acknowledged, needs_snapshot } = self.position;
        !self.behind && !needs_snapshot && cursor.is_some() && acknowledged.is_none()
    }

    pub(super) fn query(&self) -> Query {
        let Position { cursor, acknowledged, needs_snapshot } = self.position;
        match (&self.loading, cursor) {
            (Some(loading), _) => Query::Page(loading.snapshot.snapshot_id, loading.next_page),
            (None, Some(cursor)) if !needs_snapshot => Query::Changes { cursor, acknowledged },
            (None, _) => Query::Snapshot(cursor.into_iter().chain(acknowledged).collect()),
        }
    }

    pub(super) fn absorb(&mut self, trees: &mut Trees, answer: Answer) -> Result<(), Misfit> {
        match answer {
            Answer::Changes(page) => self.follow(trees, page),
            Answer::Snapshot(snapshot) => {
                let absent = trees.ids().filter(|&id| trees[id].link.is_some()).collect();
                self.position.needs_snapshot = true;
                self.load(trees, Loading { snapshot, next_page: 0, absent });
            }
            Answer::Page(entries) => {
                let Some(mut loading) = self.loading.take() else { return Ok(()) };
                for entry in &entries {
                    loading.absent.remove(&self.store(trees, entry)?);
                }
                loading.next_page += 1;
                self.load(trees, loading);
            }
            Answer::Expired => (self.position.needs_snapshot, self.loading) = (true, None),
            Answer::Diverged => self.diverge(trees),
        }
        Ok(())
    }

    fn follow(&mut self, trees: &mut Trees, page: Changes) {
        for change in &page.changes {
            // A restored folder brings back what it held with no further changes.
            let is_whole =
                change.operation != Operation::Restore || change.entry.kind != Kind::Folder;
            if change.operation == Operation::Delete {
                trees
                    .by_entry(change.entity_id.into())
                    .into_iter()
                    .for_each(|id| delete(trees, id));
            } else if !is_whole || self.store(trees, &change.entry).is_err() {
                self.position.needs_snapshot = true;
                break;
            }
        }
        self.position.needs_snapshot |= page.snapshot_url.is_some();
        (self.behind, self.damage_seen_at) = (page.has_more, page.damage_seen_at);
        self.position.cursor = Some(page.next_cursor);
        self.position.acknowledged.take_if(|commit| commit.seq <= page.next_cursor.seq);
    }

    fn load(&mut self, trees: &mut Trees, loading: Loading) {
        if loading.next_page < loading.snapshot.pages.len() {
            self.loading = Some(loading);
            return;
        }
        for id in loading.absent {
            trees.edit(id, |node| (node.remote, node.link) = (None, None));
        }
        let cursor = Some(loading.snapshot.cursor);
        // Still behind: only the feed tells of damage.
        *self = Self::new(Position { cursor, ..Position::default() });
    }

    /// Keeps the link of each entry that was up to date, which [`Self::recognise`] may yet use.
    fn diverge(&mut self, trees: &mut Trees) {
        let cursors = self.position.cursor.into_iter().chain(self.position.acknowledged);
        let cursors = cursors.map(|cursor| Mark { seq: cursor.seq, era: cursor.era });
        let links = trees.ids().filter_map(|id| trees[id].link);
        let mut seen = BTreeMap::new();
        for Mark { seq, era } in links.flat_map(|link| [link.entry, link.version]).chain(cursors) {
            seen.entry(era).and_modify(|last: &mut Seq| *last = seq.max(*last)).or_insert(seq);
        }
        for id in trees.ids() {
            trees.edit(id, |node| {
                let was_current = node.synced.is_some() && !node.is_edited(Side::Remote);
                node.link = node.link.filter(|_| was_current && node.has(Side::Local));
                (node.remote, node.synced) = (None, None);
            });
        }
        *self = Self { seen: Some(seen), ..Self::new(Position::default()) };
    }

    fn store(&self, trees: &mut Trees, entry: &Entry) -> Result<NodeId, Misfit> {
        let parent = entry.parent_id.and_then(|parent| trees.by_entry(parent.into()));
        let parent = parent.filter(|&id| trees[id].on(Side::Remote).is_some_and(Item::is_folder));
        let (parent, name) = parent.zip(entry.name.clone()).ok_or(Misfit)?;
        let version = entry.version.as_ref();
        let executable = entry.kind == Kind::File && version.is_some_and(|it| it.executable);
        let mut item = Item { parent, name, content: Content::of(entry), executable };
        let link = Link {
            entry: entry.file_id.into(),
            version: version.map(|version| version.file_version_id.into()).unwrap_or_default(),
            mtime: version.map(|version| version.mtime).unwrap_or_default(),
        };
        let known = trees.by_entry(link.entry).filter(|&id| self.recognise(trees, id, &item, link));
        let Some(id) = known else {
            return Ok(trees.add(|node| (node.remote, node.link) = (Some(item.into()), Some(link))));
        };
        let changes_kind = trees[id].item().is_some_and(|old| old.is_folder() != item.is_folder());
        let is_above = || trees.lineage(Side::Remote, parent).any(|above| above == id);
        if id == NodeId::ROOT || changes_kind || (item.is_folder() && is_above()) {
            return Err(Misfit);
        }
        let old = trees[id].on(Side::Remote).filter(|old| old.content == item.content);
        let is_new_content = old.is_none();
        if let Some(old) = old {
            // Its chunks may have been listed.
            item.content = old.content.clone();
        }
        trees.edit(id, |node| {
            (node.remote, node.link) = (Some(item.into()), Some(link));
            if is_new_content {
                node.doubt_conflict();
            }
        });
        Ok(id)
    }

    /// After a divergence, a version that this device had seen and then replaced is a base for
    /// what it holds now, which so goes up as an edit and not as a conflict. Any other link is cut.
    fn recognise(&self, trees: &mut Trees, id: NodeId, item: &Item, link: Link) -> bool {
        let node = &trees[id];
        let Some(seen) = self.seen.as_ref().filter(|_| !node.has(Side::Remote)) else {
            return true;
        };
        let Mark { seq, era } = link.version;
        let is_ancestor = seen.get(&era).is_some_and(|&last| seq <= last)
            && node.link.is_some_and(|ours| seq <= { ours.version.seq });
        let local = node.on(Side::Local).filter(|local| {
            is_ancestor && local.parent == item.parent && same_text(&local.name, &item.name)
        });
        let synced = local.map(|local| Synced::new(item.clone(), &local.name));
        let is_recognised = synced.is_some();
        trees.edit(id, |node| {
            node.link = node.link.filter(|_| is_recognised);
            node.synced = synced;
        });
        is_recognised
    }
}

fn delete(trees: &mut Trees, id: NodeId) {
    if id != NodeId::ROOT {
        for id in trees.subtree(Side::Remote, id).into_iter().rev() {
            trees.edit(id, |node| node.remote = None);
        }
    }
}
