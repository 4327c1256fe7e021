//! A namespace's events: appending, trimming, and judging the cursors that point into them.

use serde::{Deserialize, Serialize};
use tidemark_protocol::wire::{self, Operation};
use tidemark_protocol::{Case, Code, Cursor, EntryId, Era, NamespaceId, Seq, Time};
use tidemark_raft::{Fault, codec, kv};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::cycle::{Cycle, Upkeep};
use super::entry::Entry;
use super::keys::Keys;
use super::past::Horizon;
use super::tree::Tree;
use super::{Author, Ledger, Reader, Share};
use crate::error::{Result, refuse};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Head {
    pub(super) case: Case,
    /// Just after the latest event.
    pub(super) cursor: Cursor,
    /// Just before the oldest event that is kept.
    pub(super) trimmed: Cursor,
    /// The first event of the cursor's era.
    pub(super) era_began: Seq,
    pub(super) sessions_opened: Seq,
    pub(super) open_sessions: u32,
    pub(super) devices: u32,
    pub(super) damage_seen_at: Option<Time>,
    /// The time of the latest event.
    pub(super) latest_at: Time,
    pub(super) horizon: Horizon,
    pub(super) ledger: Ledger,
    /// In the pages that no version has named.
    pub(super) staged_chunks: u64,
    pub(super) cycle: Cycle,
    pub(super) share: Share,
    /// Spares most commits a look at what is frozen.
    pub(super) has_frozen: bool,
}

/// One change to one entry or album. It holds no pack locations, so it means the same in any region.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Event {
    pub(super) seq: Seq,
    pub(super) commit_seq: Seq,
    pub(super) era: Era,
    pub(super) time: Time,
    pub(super) author: Author,
    pub(super) operation: Operation,
    /// As the event left it.
    pub(super) entry: Entry,
    pub(super) album: Option<Box<wire::AlbumChange>>,
    pub(super) path: String,
    pub(super) previous_path: Option<String>,
    pub(super) conflict: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Logged {
    /// Of the events up to and including this one.
    digest: u64,
    /// An encoded [`Event`]: the very bytes that the digest covers.
    #[serde(with = "serde_bytes")]
    event: Vec<u8>,
}

impl Logged {
    /// Whether its digest is the one that follows from the cursor's.
    pub(super) fn follows(&self, cursor: Cursor) -> bool {
        self.digest == xxh3_64_with_seed(&self.event, cursor.digest)
    }

    /// The event, and the cursor just after it.
    pub(super) fn open(&self) -> Result<(Event, Cursor), Fault> {
        let event: Event = codec::decode(&self.event)?;
        let namespace = event.entry.id.namespace;
        let cursor = Cursor { namespace, seq: event.seq, digest: self.digest, era: event.era };
        Ok((event, cursor))
    }
}

impl Head {
    pub(super) fn create(
        state: &mut dyn kv::Write,
        id: NamespaceId,
        case: Case,
        now: Time,
    ) -> Result<Self, Fault> {
        let start = Cursor::start(id);
        let head = Self {
            case,
            cursor: start,
            trimmed: start,
            era_began: Seq(0),
            sessions_opened: Seq(0),
            open_sessions: 0,
            devices: 0,
            damage_seen_at: None,
            latest_at: Time::default(),
            horizon: Horizon::default(),
            ledger: Ledger::default(),
            staged_chunks: 0,
            cycle: Cycle::default(),
            share: Share::default(),
            has_frozen: false,
        };
        head.keys().upkeep().put(state, &Upkeep::new(now))?;
        head.keys().entry(EntryId::root(id)).put(state, &Entry::root(id, now))?;
        head.save(state)?;
        Ok(head)
    }

    pub(super) fn keys(&self) -> Keys {
        Keys(self.cursor.namespace)
    }

    pub(super) fn tree<'a>(&self, state: &'a dyn kv::Read) -> Tree<'a> {
        Tree { state, keys: self.keys(), case: self.case, expiring: self.horizon.expiring() }
    }

    pub(super) fn save(&self, state: &mut dyn kv::Write) -> Result<(), Fault> {
        self.keys().head().put(state, self)
    }

    /// Stores the next event. The caller saves the head.
    pub(super) fn append(&mut self, state: &mut dyn kv::Write, event: &Event) -> Result<(), Fault> {
        assert_eq!(event.seq, self.cursor.seq.next(), "events are numbered without gaps");
        if event.era != self.cursor.era {
            self.keys().era(self.cursor.era).put(state, &(self.era_began..=self.cursor.seq))?;
            self.era_began = event.seq;
        }
        if event.time > self.latest_at {
            self.keys().instant(event.time).put(state, &(event.time, event.seq))?;
            self.latest_at = event.time;
        }
        let bytes = codec::encode(event)?;
        let digest = xxh3_64_with_seed(&bytes, self.cursor.digest);
        self.cursor = Cursor { seq: event.seq, digest, era: event.era, ..self.cursor };
        self.keys().event(event.seq).put(state, &Logged { digest, event: bytes })
    }

    /// Refuses unless this history provably contains the cursor's.
    pub(super) fn check_ancestor(&self, state: &dyn kv::Read, cursor: Cursor) -> Result<()> {
        if cursor.namespace != self.cursor.namespace {
            return refuse(Code::InvalidCursor, "the cursor belongs to another namespace");
        }
        let contained = if cursor.seq >= self.cursor.seq {
            cursor == self.cursor
        } else if cursor.seq > self.trimmed.seq {
            cursor == self.keys().event(cursor.seq).require(state)?.open()?.1
        } else if cursor.seq == self.trimmed.seq {
            cursor == self.trimmed
        } else if cursor.era == self.cursor.era {
            cursor.seq >= self.era_began
        } else {
            // The event is gone, but an era has one writer: sharing it means sharing the history.
            self.keys().era(cursor.era).get(state)?.is_some_and(|era| era.contains(&cursor.seq))
        };
        if contained {
            return Ok(());
        }
        refuse(
            Code::CursorDiverged,
            "the server has lost changes that this cursor has seen, as after a restore from a copy; \
             take a snapshot, delete nothing, and upload what it lacks",
        )
    }

    /// Refuses unless every event after the cursor can be read.
    pub(super) fn check_continuable(&self, state: &dyn kv::Read, cursor: Cursor) -> Result<()> {
        self.check_ancestor(state, cursor)?;
        if cursor.seq < self.trimmed.seq {
            let detail = "the changes after this cursor are no longer kept; \
                take a snapshot, and treat what it lacks as deleted";
            return refuse(Code::CursorExpired, detail);
        }
        Ok(())
    }
}

pub(super) fn trim(state: &mut dyn kv::Write, mut head: Head, through: Seq) -> Result<(), Fault> {
    let through = through.min(head.cursor.seq);
    if through <= head.trimmed.seq {
        return Ok(());
    }
    let first = head.trimmed.seq.next();
    head.trimmed = head.keys().event(through).require(state)?.open()?.1;
    for seq in first.0..=through.0 {
        head.keys().event(Seq(seq)).delete(state);
    }
    head.save(state)
}

impl Reader<'_> {
    pub(super) fn change(&self, event: Event) -> Result<wire::Change, Fault> {
        Ok(wire::Change {
            seq: event.seq,
            commit_seq: event.commit_seq,
            operation: event.operation,
            entity_id: event.entry.id,
            version_id: event.entry.version_id(),
            entry: self.shown_entry(event.entry, event.path.clone())?,
            album: event.album,
            path: event.path,
            previous_path: event.previous_path,
            conflict: event.conflict,
            time: event.time,
            account_id: event.author.account,
            device: event.author.device.to_string(),
        })
    }
}
