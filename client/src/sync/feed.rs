//! Keeps one namespace's part of the remote tree equal to the server's at a cursor. This device reads its own
//! commits back like anyone's, and plans nothing until it has.
//!
//! A cursor that has expired is still in the server's history, so what a snapshot then lacks was
//! deleted. One that has diverged is not, so what the snapshot lacks was lost: the synced tree is
//! dropped, and the two sides merge.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tidemark_protocol::wire::{Changes, Entry, Forward, Kind, Operation, Snapshot};
use tidemark_protocol::{Code, Cursor, EntryId, Era, NamespaceId, Seq, SnapshotId, Time, limits};

use super::content::Content;
use super::names::same_text;
use super::server::Server;
use super::trees::{Bar, Item, Link, Mark, Mount, NodeId, Side, Synced, Trees};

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
    /// What became of these entries of the drive.
    Forwards(Vec<EntryId>),
}

pub(super) enum Answer {
    Changes(Changes),
    Snapshot(Snapshot),
    Page(Vec<Entry>),
    Forwards(Vec<Forward>),
    Expired,
    Diverged,
}

impl Query {
    /// Cursors are checked after the read, so that a rollback just before it cannot slip through.
    pub(super) fn run(self, server: &dyn Server, namespace: NamespaceId) -> crate::Result<Answer> {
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
                let snapshot = server.snapshot(namespace)?;
                cursors.into_iter().try_for_each(check)?;
                Ok(Answer::Snapshot(snapshot))
            }
            Self::Page(id, index) => {
                Ok(Answer::Page(server.snapshot_page(namespace, id, index)?.entries))
            }
            Self::Forwards(ids) => {
                let pages = ids.chunks(limits::PAGE_ITEMS).map(|ids| server.forwards(ids));
                Ok(Answer::Forwards(pages.collect::<crate::Result<Vec<_>>>()?.concat()))
            }
        };
        read().or_else(|error: crate::Error| match error.code() {
            Some(Code::CursorExpired | Code::SnapshotExpired) => Ok(Answer::Expired),
            Some(Code::CursorDiverged) => Ok(Answer::Diverged),
            _ => Err(error),
        })
    }
}

pub(super) struct Feed {
    namespace: NamespaceId,
    pub position: Position,
    /// The server is known to have more, or has not been asked yet.
    pub behind: bool,
    /// As the server last said.
    pub damage_seen_at: Option<Time>,
    /// The namespaces whose mounts the last answer named.
    pub announced: Vec<NamespaceId>,
    /// Whether it has looked for a folder here that this namespace used to be.
    has_adopted: bool,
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
    pub(super) fn new(namespace: NamespaceId, position: Position) -> Self {
        let (damage_seen_at, announced, has_adopted, loading, seen) = Default::default();
        Self {
            namespace,
            position,
            behind: true,
            damage_seen_at,
            announced,
            has_adopted,
            loading,
            seen,
        }
    }

    /// The server says that there is no such namespace, for this device.
    pub(super) fn lose(&mut self, trees: &mut Trees) {
        (self.behind, self.loading, self.position.acknowledged) = (false, None, None);
        trees.set_bar(self.namespace, Some(Bar::Everything));
    }

    /// Whether the remote tree is whole, and shows all that this device has done.
    pub(super) fn is_current(&self, trees: &Trees) -> bool {
        let Position { cursor, acknowledged, needs_snapshot } = self.position;
        let is_whole = !needs_snapshot && cursor.is_some() && acknowledged.is_none();
        !self.behind && (is_whole || trees.realm.bar(self.namespace) == Some(Bar::Everything))
    }

    pub(super) fn query(&self, trees: &Trees) -> Query {
        let Position { cursor, acknowledged, needs_snapshot } = self.position;
        if cursor.is_none() && !self.has_adopted && self.namespace != trees.realm.home {
            let orphans = trees.linked_to(trees.realm.home).map(|id| &trees[id]);
            let orphans = orphans.filter(|node| node.is_deleted(Side::Remote));
            return Query::Forwards(
                orphans.filter_map(|node| Some(node.link?.entry_id())).collect(),
            );
        }
        match (&self.loading, cursor) {
            (Some(loading), _) => Query::Page(loading.snapshot.snapshot_id, loading.next_page),
            (None, Some(cursor)) if !needs_snapshot => Query::Changes { cursor, acknowledged },
            (None, _) => Query::Snapshot(cursor.into_iter().chain(acknowledged).collect()),
        }
    }

    pub(super) fn absorb(&mut self, trees: &mut Trees, answer: Answer) -> Result<(), Misfit> {
        match answer {
            Answer::Changes(page) => self.follow(trees, page),
            Answer::Forwards(forwards) => self.adopt(trees, forwards),
            Answer::Snapshot(snapshot) => {
                let absent = trees.linked_to(self.namespace).collect();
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
        for change in page.changes.iter().filter(|it| it.operation != Operation::Album) {
            // A restored folder brings back what it held with no further changes.
            let is_whole =
                change.operation != Operation::Restore || change.entry.kind != Kind::Folder;
            if change.operation == Operation::Delete {
                trees.by_entry(change.entity_id).into_iter().for_each(|id| delete(trees, id));
                prune_mounts(trees);
            } else if !is_whole || self.store(trees, &change.entry).is_err() {
                self.position.needs_snapshot = true;
                break;
            }
        }
        self.position.needs_snapshot |= page.snapshot_url.is_some();
        (self.behind, self.damage_seen_at) = (page.has_more, page.damage_seen_at);
        trees.set_bar(self.namespace, page.read_only.then_some(Bar::Writing));
        self.position.cursor = Some(page.next_cursor);
        self.position.acknowledged.take_if(|commit| commit.seq <= page.next_cursor.seq);
    }

    fn load(&mut self, trees: &mut Trees, loading: Loading) {
        if loading.next_page < loading.snapshot.pages.len() {
            self.loading = Some(loading);
            return;
        }
        for id in loading.absent {
            // It may have become part of a shared folder, which only its id can tell.
            let may_be_adopted = trees[id].synced.is_some()
                && self.namespace == trees.realm.home
                && !trees.realm.mounts.is_empty();
            trees.edit(id, |node| {
                (node.remote, node.link) = (None, node.link.filter(|_| may_be_adopted))
            });
        }
        prune_mounts(trees);
        let cursor = Some(loading.snapshot.cursor);
        // Still behind: only the feed tells of damage.
        self.position = Position { cursor, ..Position::default() };
        (self.behind, self.loading, self.seen) = (true, None, None);
    }

    /// A folder that has become this namespace looks deleted. Its nodes take their new ids, so that the
    /// snapshot finds them as they were last synced, and no content moves.
    fn adopt(&mut self, trees: &mut Trees, forwards: Vec<Forward>) {
        self.has_adopted = true;
        for Forward { from, to } in
            forwards.into_iter().filter(|it| it.to.namespace == self.namespace)
        {
            let Some(id) = trees.by_entry(from) else { continue };
            match trees.by_entry(to) {
                None => {
                    trees.edit(id, |node| node.link = Some(Link::to(to, None, Time::default())))
                }
                Some(mount) if to.is_root() && !trees[mount].has(Side::Local) => {
                    trees.hand_over(mount, id)
                }
                Some(_) => {}
            }
        }
    }

    /// Keeps the link of each entry that was up to date, which [`Self::recognise`] may yet use.
    fn diverge(&mut self, trees: &mut Trees) {
        let cursors = self.position.cursor.into_iter().chain(self.position.acknowledged);
        let cursors = cursors.map(|cursor| Mark { seq: cursor.seq, era: cursor.era });
        let links = trees.linked_to(self.namespace).filter_map(|id| trees[id].link);
        let mut seen = BTreeMap::new();
        for Mark { seq, era } in links.flat_map(|link| [link.entry, link.version]).chain(cursors) {
            seen.entry(era).and_modify(|last: &mut Seq| *last = seq.max(*last)).or_insert(seq);
        }
        // The drive may have lost its mounts too, so they all merge with it.
        let is_home = self.namespace == trees.realm.home;
        let is_hit = |id: &NodeId| is_home || trees.namespace_of(*id) == self.namespace;
        for id in trees.ids().filter(is_hit).collect::<Vec<_>>() {
            trees.edit(id, |node| {
                let was_current = node.synced.is_some() && !node.is_edited(Side::Remote);
                let is_own = |link: &Link| link.namespace == self.namespace;
                node.link =
                    node.link.filter(|link| is_own(link) && was_current && node.has(Side::Local));
                (node.remote, node.synced) = (None, None);
            });
        }
        prune_mounts(trees);
        *self = Self { seen: Some(seen), ..Self::new(self.namespace, Position::default()) };
    }

    fn store(&mut self, trees: &mut Trees, entry: &Entry) -> Result<NodeId, Misfit> {
        let parent = entry.parent_id.and_then(|parent| trees.by_entry(parent));
        let parent = parent.filter(|&id| trees[id].on(Side::Remote).is_some_and(Item::is_folder));
        let (parent, name) = parent.zip(entry.name.clone()).ok_or(Misfit)?;
        let version = entry.version.as_ref();
        let executable = entry.kind == Kind::File && version.is_some_and(|it| it.executable);
        let mut item = Item { parent, name, content: Content::of(entry), executable };
        let mtime = version.map(|version| version.mtime).unwrap_or_default();
        let link = Link::to(entry.file_id, version.map(|version| version.file_version_id), mtime);
        if let Some(namespace) = entry.mounted_namespace_id {
            self.mount(trees, namespace, entry.file_id);
        }
        let known =
            trees.by_entry(entry.file_id).filter(|&id| self.recognise(trees, id, &item, link));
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

    fn mount(&mut self, trees: &mut Trees, namespace: NamespaceId, entry: EntryId) {
        let is_new = self.position.cursor.is_some();
        if trees.realm.mounts.get(&namespace).is_some_and(|known| known.entry != entry) {
            trees.unmount(namespace);
        }
        trees.realm.mounts.entry(namespace).or_insert(Mount { entry, is_new });
        self.announced.push(namespace);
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

/// Forgets the mounts that have left the remote tree.
pub(super) fn prune_mounts(trees: &mut Trees) {
    let is_gone =
        |it: &NamespaceId| trees.mount_node(*it).is_none_or(|id| !trees[id].has(Side::Remote));
    let gone: Vec<_> = trees.realm.mounts.keys().copied().filter(is_gone).collect();
    gone.into_iter().for_each(|namespace| trees.unmount(namespace));
}
