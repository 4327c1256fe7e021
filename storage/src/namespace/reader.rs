//! Queries on one namespace, against one unchanging view of its shard. They may block on the disk.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::time::Duration;

use tidemark_protocol::{
    AccountId, Chunk, Code, Cursor, EntryId, Hash, NamespaceId, SessionId, Time, VersionId, wire,
};
use tidemark_raft::{Fault, kv};

use super::entry::Entry;
use super::keys::{Keys, hash_in};
use super::log::Head;
use super::tree::{Found, Tree, child_path};
use super::{Ledger, Placement, Segment, Session, Snapshot, Target, Version, mirror, session};
use crate::error::{Result, refuse};
use crate::region::{Post, Reign, Subject};
use crate::{Clock, Paging};

pub struct Reader<'a> {
    pub(super) state: &'a dyn kv::Scan,
    pub(super) head: Head,
    /// In a dry run, the sessions that count as ended.
    pub(super) rehearsal: Option<HashSet<SessionId>>,
    pub(super) has_infections: OnceCell<bool>,
}

/// A snapshot is the cheaper way once more changes are left than this, and than twice the entries.
const FAR_BEHIND: u64 = 1000;

impl<'a> Reader<'a> {
    pub fn open(state: &'a dyn kv::Scan, id: NamespaceId) -> Result<Self> {
        let head = mirror::head(state, id)?;
        head.post.check_whole(Subject::Namespace(id))?;
        Ok(Self { state, head, rehearsal: None, has_infections: OnceCell::new() })
    }

    pub fn post(&self, reign: Reign) -> Result<Post> {
        Ok(self.head.post.under(reign)?)
    }

    pub fn check_home(&self, reign: Reign) -> Result<()> {
        self.post(reign)?.check_home(Subject::Namespace(self.keys().0))
    }

    pub(super) fn keys(&self) -> Keys {
        self.head.keys()
    }

    pub(super) fn tree(&self) -> Tree<'a> {
        self.head.tree(self.state)
    }

    /// Those that have no tombstone, by name.
    pub(super) fn children(
        &self,
        folder: EntryId,
    ) -> impl Iterator<Item = Result<Entry, Fault>> + use<'a> {
        let (keys, state) = (self.keys(), self.state);
        keys.children(folder).records(state).map(move |id| keys.entry(id?).require(state))
    }

    /// Just after the latest event.
    pub fn cursor(&self) -> Cursor {
        self.head.cursor
    }

    pub fn clock(&self) -> Result<Clock> {
        Ok(Clock::read(self.state)?)
    }

    /// The total size of the visible files.
    pub fn size(&self) -> Result<u64> {
        Ok(self.tree().root()?.size())
    }

    /// How many entries are visible, not counting the root.
    pub fn entry_count(&self) -> Result<u64> {
        Ok(self.tree().root()?.holds().count)
    }

    pub fn last_change_at(&self) -> Time {
        self.head.latest_at
    }

    pub fn ledger(&self) -> Ledger {
        self.head.ledger
    }

    pub fn listing(&self, target: &Target, paging: &Paging) -> Result<wire::Listing> {
        let Found { entry, path } = self.tree().find(target)?;
        let limit = if entry.is_folder() { paging.limit } else { 0 };
        let page = self.keys().children(entry.id).scan(self.state, &paging.from, limit)?.try_map(
            |id| {
                let child = self.keys().entry(id).require(self.state)?;
                let path = child_path(&path, &child);
                self.shown_entry(child, path)
            },
        )?;
        let (next_page, cursor) = (page.token(), self.cursor());
        Ok(wire::Listing {
            entry: self.shown_entry(entry, path)?,
            children: page.records,
            next_page,
            cursor,
        })
    }

    /// A visible file's current version, or the given version of a file that may be deleted.
    pub fn version(&self, target: &Target, id: Option<VersionId>) -> Result<(EntryId, Version)> {
        let tree = self.tree();
        if let Some(id) = id {
            let file = tree.find_with_version(target, id)?;
            return Ok((file.id, tree.version(&file, id)?));
        }
        let Found { entry, path } = tree.find(target)?;
        match entry.version() {
            Some(version) => Ok((entry.id, version.clone())),
            None => refuse(Code::NotAFile, format!("{path:?} is a folder")),
        }
    }

    pub fn history(&self, target: &Target, paging: &Paging) -> Result<wire::History> {
        let file = self.tree().find_any(target)?;
        let Some(current) = file.version() else {
            return refuse(Code::NotAFile, "a folder has no versions");
        };
        let current = paging.from.is_empty().then(|| current.clone());
        let limit = paging.limit.saturating_sub(usize::from(current.is_some()));
        let page = self.keys().versions(file.id).scan(self.state, &paging.from, limit)?;
        let next_page = page.token();
        let versions =
            current.into_iter().chain(page.records.into_iter().map(|replaced| replaced.version));
        let show = |stored: Version| {
            let mut version = stored.clone().into();
            self.annotate(Some(&stored), Some(&mut version))?;
            Ok(wire::PastVersion { size: stored.content.size(), version })
        };
        Ok(wire::History {
            file_id: file.id,
            deleted: !self.tree().is_visible(&file)?,
            versions: versions.map(show).collect::<Result<_>>()?,
            next_page,
        })
    }

    /// Up to `limit` changes after `cursor`, or from the first if there is none. A `snapshot_url` is
    /// left empty and `read_only` false, for the caller to fill in.
    pub fn changes(&self, cursor: Option<Cursor>, limit: usize) -> Result<wire::Changes> {
        let mut next_cursor = cursor.unwrap_or(Cursor::start(self.keys().0));
        self.head.check_continuable(self.state, next_cursor)?;
        let mut changes = Vec::new();
        // Seqs have no gaps, and a few point reads cost less than one seek.
        while next_cursor.seq < self.cursor().seq && changes.len() < limit {
            let event;
            (event, next_cursor) =
                self.keys().event(next_cursor.seq.next()).require(self.state)?.open()?;
            #[cfg(feature = "planted")]
            if tidemark_raft::planted::is("feed-gap") && event.seq.0 % 50 == 0 && limit < 50 {
                continue;
            }
            changes.push(self.change(event)?);
        }
        let left = self.cursor().seq.0 - next_cursor.seq.0;
        let is_far_behind = left > FAR_BEHIND && left > 2 * self.entry_count()?;
        Ok(wire::Changes {
            changes,
            next_cursor,
            has_more: left > 0,
            snapshot_url: is_far_behind.then(String::new),
            damage_seen_at: self.head.damage_seen_at.filter(|_| self.ledger().damaged_chunks > 0),
            read_only: false,
        })
    }

    pub fn chunks(&self, segment: Segment) -> Result<Vec<Chunk>> {
        match segment.load(self.state, self.keys())? {
            Some(chunks) => Ok(chunks),
            None => refuse(Code::NotFound, "a page of the manifest is gone; it may have expired"),
        }
    }

    /// Where a chunk is, and whether an upload can count on it. One that is marked may go at any moment.
    pub fn holding(&self, hash: Hash) -> Result<Option<(Placement, bool)>> {
        let indexed = self.keys().chunk(hash).get(self.state)?;
        Ok(indexed.map(|it| (it.placement(hash), !it.damaged && it.marked_at.is_none())))
    }

    /// Whether damage was found so lately that there may be more.
    pub fn is_suspect(&self) -> Result<bool> {
        const SUSPICION: Duration = Duration::from_secs(30 * 24 * 60 * 60);
        let Some(seen) = self.head.damage_seen_at else { return Ok(false) };
        Ok(self.clock()?.now.since(seen) < SUSPICION)
    }

    pub fn place(&self, hash: Hash) -> Result<Option<Placement>> {
        Ok(self.keys().chunk(hash).get(self.state)?.map(|indexed| indexed.placement(hash)))
    }

    pub fn locate(&self, hash: Hash) -> Result<Placement> {
        match self.place(hash)? {
            Some(placement) => Ok(placement),
            None => refuse(Code::NotFound, format!("this namespace holds no chunk {hash}")),
        }
    }

    /// The whole index from a hash on, in order.
    pub fn placements(&self, from: Hash) -> impl Iterator<Item = Result<Placement, Fault>> {
        self.keys().chunks().each(self.state, &from.0).map(|pair| {
            let (suffix, indexed) = pair?;
            Ok(indexed.placement(hash_in(&suffix)?))
        })
    }

    pub fn session(&self, id: SessionId, account: AccountId) -> Result<Session> {
        session::find(self.state, self.keys(), (id, account))
    }

    /// Oldest first.
    pub fn snapshots(&self) -> Result<Vec<Snapshot>> {
        Ok(self.keys().snapshots().get(self.state)?.unwrap_or_default())
    }
}
