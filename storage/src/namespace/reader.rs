//! Queries on one namespace, against one unchanging view of its shard. They may block on the disk.

use std::time::Duration;

use tidemark_protocol::{
    AccountId, Chunk, Code, Cursor, EntryId, Hash, NamespaceId, Seq, SessionId, Time, VersionId,
    wire,
};
use tidemark_raft::{Fault, kv};

use super::keys::Keys;
use super::log::Head;
use super::tree::{Found, Tree, child_path};
use super::{Placement, Segment, Session, Snapshot, Target, Version, chunks, session};
use crate::error::{Result, refuse};
use crate::{Clock, Paging};

pub struct Reader<'a> {
    pub(super) state: &'a dyn kv::Scan,
    pub(super) head: Head,
}

impl<'a> Reader<'a> {
    pub fn open(state: &'a dyn kv::Scan, id: NamespaceId) -> Result<Self> {
        match Keys(id).head().get(state)? {
            Some(head) => Ok(Self { state, head }),
            None => refuse(Code::NotFound, format!("there is no namespace {id}")),
        }
    }

    fn keys(&self) -> Keys {
        self.head.keys()
    }

    fn tree(&self) -> Tree<'a> {
        Tree { state: self.state, keys: self.keys(), case: self.head.case }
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
        Ok(self.tree().entry(EntryId::root(self.keys().0))?.size())
    }

    pub fn listing(&self, target: &Target, paging: &Paging) -> Result<wire::Listing> {
        let Found { entry, path } = self.tree().find(target)?;
        let limit = if entry.is_folder() { paging.limit } else { 0 };
        let page = self.keys().children(entry.id).scan(self.state, &paging.from, limit)?.try_map(
            |id| {
                let child = self.keys().entry(id).require(self.state)?;
                let path = child_path(&path, &child);
                Ok(child.into_wire(path))
            },
        )?;
        let (next_page, cursor) = (page.token(), self.cursor());
        Ok(wire::Listing {
            entry: entry.into_wire(path),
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
        Ok(wire::History {
            file_id: file.id,
            deleted: !self.tree().is_visible(&file)?,
            versions: versions
                .map(|v| wire::PastVersion { size: v.content.size(), version: v.into() })
                .collect(),
            next_page,
        })
    }

    /// Up to `limit` changes after `cursor`, or from the first if there is none.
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
            changes.push(event.into());
        }
        Ok(wire::Changes { changes, next_cursor, has_more: next_cursor != self.cursor() })
    }

    pub fn chunks(&self, segment: Segment) -> Result<Vec<Chunk>> {
        let missing = || Fault::Inconsistent("a manifest has lost a page".into());
        Ok(segment.load(self.state, self.keys())?.ok_or_else(missing)?)
    }

    /// Whether a version may name the chunk.
    pub fn holds(&self, hash: Hash) -> Result<bool> {
        Ok(chunks::held(self.state, self.keys(), hash)?.is_some())
    }

    /// Whether damage was found so lately that there may be more.
    pub fn is_suspect(&self) -> Result<bool> {
        const SUSPICION: Duration = Duration::from_secs(30 * 24 * 60 * 60);
        let Some(seen) = self.head.damage_seen_at else { return Ok(false) };
        Ok(self.clock()?.now.since(seen) < SUSPICION)
    }

    pub fn locate(&self, hash: Hash) -> Result<Placement> {
        match self.keys().chunk(hash).get(self.state)? {
            Some(indexed) => Ok(Placement {
                chunk: Chunk { hash, size: indexed.size },
                location: indexed.location,
                damaged: indexed.damaged,
            }),
            None => refuse(Code::NotFound, format!("this namespace holds no chunk {hash}")),
        }
    }

    pub fn session(&self, id: SessionId, account: AccountId) -> Result<Session> {
        session::find(self.state, self.keys(), (id, account))
    }

    /// Oldest first.
    pub fn snapshots(&self) -> Result<Vec<Snapshot>> {
        Ok(self.keys().snapshots().get(self.state)?.unwrap_or_default())
    }

    /// Up to `limit` of the sessions that were opened more than `age` before `now`.
    pub fn old_sessions(&self, now: Time, age: Duration, limit: usize) -> Result<Vec<SessionId>> {
        let sessions = self.keys().sessions().scan(self.state, &[], limit)?.records.into_iter();
        Ok(sessions
            .take_while(|session| now.since(session.opened_at) > age)
            .map(|session| session.id)
            .collect())
    }

    /// The oldest event that is kept, and the first one that is no more than `age` before `now`.
    pub fn old_events(&self, now: Time, age: Duration) -> Result<std::ops::Range<Seq>> {
        let oldest = self.head.trimmed.seq.next();
        // A shard's time never falls, so the events are sorted by it.
        let (mut low, mut high) = (oldest.0, self.cursor().seq.next().0);
        while low < high {
            let middle = low.midpoint(high);
            let (event, _) = self.keys().event(Seq(middle)).require(self.state)?.open()?;
            if now.since(event.time) > age { low = middle + 1 } else { high = middle }
        }
        Ok(oldest..Seq(low))
    }
}
