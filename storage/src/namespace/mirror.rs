//! A namespace's part in keeping a copy in another region; see [`crate::region`].

use bytes::Bytes;
use tidemark_protocol::{Code, Cursor, NamespaceId, Seq, Time};
use tidemark_raft::{Fault, codec, kv};

use super::chunks::{self, Namer};
use super::entry::{Entry, Replaced};
use super::evolve::evolve;
pub(crate) use super::keys::is_copied;
use super::keys::{Keys, is_noted, table_of};
use super::log::{Head, Logged};
use super::{Action, Done, Manifest, Share, album, timeline};
use crate::error::{Result, refuse, reply};
use crate::region::{Position, Post, Recorder, Reign, Shelf, Standing, Subject, Ward, Write};
use crate::{Clock, receipt};

pub(crate) fn head(state: &dyn kv::Read, id: NamespaceId) -> Result<Head> {
    let absent = || refuse(Code::NotFound, format!("there is no namespace {id}"));
    Keys(id).head().get(state)?.map_or_else(absent, Ok)
}

pub(crate) fn prefix(id: NamespaceId) -> Vec<u8> {
    Keys(id).all::<()>().into_bytes()
}

pub(crate) fn shelf(id: NamespaceId) -> Shelf {
    Shelf(Keys(id).shelf().into_bytes())
}

/// Of all the namespaces in a shard.
pub fn standings(state: &dyn kv::Scan) -> impl Iterator<Item = Result<Standing, Fault>> {
    Keys::heads().records(state).map(|head| Ok(head?.standing()))
}

/// Brings the head under the command's reign, and refuses what this copy may not do.
pub(super) fn admit(
    state: &mut dyn kv::Write,
    mut head: Head,
    reign: Reign,
    action: &Action,
) -> Result<Head> {
    let (subject, is_step) = (head.subject(), matches!(action, Action::Step(_)));
    match head.post.under(reign) {
        Ok(post) if post.epoch == head.post.epoch => {}
        Ok(post) => {
            head.post.replace(state, subject, post);
            // The rounds of quotas may have gone back.
            head.share = Share::default();
            head.save(state)?;
        }
        Err(ended) if is_step || action.needs_home() => return Err(ended.into()),
        Err(_) => {}
    }
    match action {
        Action::Step(_) | Action::Create(_) | Action::Mirror(_) => {}
        action if action.needs_home() => head.post.check_home(subject)?,
        _ => head.post.check_whole(subject)?,
    }
    Ok(head)
}

/// Runs a command, and notes what it wrote.
pub(super) fn noting(
    state: &mut dyn kv::Write,
    before: Head,
    run: impl FnOnce(&mut dyn kv::Write) -> Result<Done>,
) -> Result<Done> {
    let mut recorder = Recorder::new(state, is_noted);
    let (done, writes) = (run(&mut recorder), recorder.into_writes());
    if !writes.is_empty() {
        let mut head = before.keys().head().require(state)?;
        let (shelf, events) = (shelf(head.cursor.namespace), before.cursor.seq..head.cursor.seq);
        head.post.journal.append(state, &shelf, events, (writes, Bytes::new()))?;
        head.save(state)?;
    }
    done
}

pub(crate) fn goes_on_from(state: &dyn kv::Read, id: NamespaceId, cursor: Cursor) -> Result<bool> {
    Ok(reply(head(state, id)?.check_continuable(state, cursor))?.is_ok())
}

pub(crate) fn time_after(state: &dyn kv::Read, cursor: Cursor) -> Result<Option<Time>> {
    let next = Keys(cursor.namespace).event(cursor.seq.next()).get(state)?;
    Ok(next.map(|logged| logged.open()).transpose()?.map(|(event, _)| event.time))
}

/// The content that a record of the tree names.
pub(crate) fn manifest_in(key: &[u8], value: &[u8]) -> Result<Option<Manifest>> {
    let version = match table_of(key) {
        Some(b'e') => codec::decode::<Entry>(value)?.version().cloned(),
        Some(b'v') => Some(codec::decode::<Replaced>(value)?.version),
        _ => None,
    };
    Ok(version.map(|version| version.content.manifest().clone()))
}

/// An event as it is stored, and what shipping must know of it.
pub(crate) struct Stored {
    pub(crate) bytes: Bytes,
    pub(crate) cursor: Cursor,
    pub(crate) commit_seq: Seq,
    pub(crate) counted_bytes: u64,
    pub(crate) manifest: Option<Manifest>,
}

impl Stored {
    pub(crate) fn after(state: &dyn kv::Read, cursor: Cursor) -> Result<Self> {
        let key = Keys(cursor.namespace).event(cursor.seq.next()).into_bytes();
        let lost = || Fault::Inconsistent(format!("there is no event after {cursor}"));
        Self::open(state.get(&key)?.ok_or_else(lost)?.into())
    }

    pub(crate) fn open(bytes: Bytes) -> Result<Self> {
        let logged: Logged = codec::decode(&bytes)?;
        let (event, cursor) = logged.open()?;
        let (counted_bytes, manifest) =
            (event.counted_bytes(&logged.event), event.new_manifest().cloned());
        Ok(Self { bytes, cursor, commit_seq: event.commit_seq, counted_bytes, manifest })
    }
}

impl Ward for Head {
    fn subject(&self) -> Subject {
        Subject::Namespace(self.cursor.namespace)
    }

    fn standing(&self) -> Standing {
        let Self { cursor: events, event_bytes, post, ledger, .. } = *self;
        let position = Position { events, event_bytes, notes: post.journal.last };
        Standing { post, position, damaged_chunks: ledger.damaged_chunks }
    }

    fn post(&mut self) -> &mut Post {
        &mut self.post
    }

    fn append(&mut self, state: &mut dyn kv::Write, clock: &Clock, event: Bytes) -> Result<()> {
        let logged: Logged = codec::decode(&event)?;
        let (event, _) = logged.open()?;
        if !logged.follows(self.cursor) || event.seq != self.cursor.seq.next() {
            return Err(Fault::Inconsistent(format!("event {} does not follow", event.seq)).into());
        }
        event.new_manifest().map(|manifest| self.require(state, clock, manifest)).transpose()?;
        match &event.album {
            Some(change) => album::evolve(state, self.keys(), event.time, change)?,
            None => {
                let before = self.keys().entry(event.entry.id).get(state)?;
                evolve(state, self.case, before, &event)?;
            }
        }
        Ok(Head::append(self, state, &event)?)
    }

    fn require(&mut self, state: &mut dyn kv::Write, clock: &Clock, it: &Manifest) -> Result<()> {
        chunks::require(state, self, (Namer::Mirror, clock.now), it)
    }

    fn write(&mut self, state: &mut dyn kv::Write, clock: &Clock, write: Write) -> Result<()> {
        let frozen = self.keys().frozen();
        let thaws_or_freezes = write.key() == self.keys().frozen().into_bytes();
        receipt::mirror(state, clock, write);
        if thaws_or_freezes {
            self.has_frozen = frozen.get(state)?.is_some_and(|tops| !tops.is_empty());
        }
        Ok(())
    }

    fn adopt(&mut self, state: &mut dyn kv::Write, image: &[u8]) -> Result<()> {
        let Self { cursor, trimmed, era_began, latest_at, horizon, event_bytes, .. } =
            codec::decode(image)?;
        *self = Self { cursor, trimmed, era_began, latest_at, horizon, event_bytes, ..*self };
        // They may be of a tail that is gone. The sweep takes their pages.
        self.keys().snapshots().delete(state);
        Ok(timeline::rewind(state, self.keys(), cursor.seq)?)
    }

    fn save(&self, state: &mut dyn kv::Write) -> Result<(), Fault> {
        Head::save(self, state)
    }
}
