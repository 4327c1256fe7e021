//! Notes: what each command wrote that no event tells. Only a paired home takes them.

use std::ops::Range;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tidemark_protocol::Seq;
use tidemark_raft::{Fault, codec, kv};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::Write;
use crate::record::Key;

/// By one command.
const FORGOTTEN_NOTES: u64 = 2000;

/// Just after a note. Like a cursor, it tells two histories apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    pub number: u64,
    digest: u64,
    /// Of all the notes so far.
    pub(super) bytes: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Journal {
    /// Just before the oldest note that is kept.
    pub(crate) floor: Mark,
    pub(crate) last: Mark,
    /// In the notes' keys, so that all can go at once and their numbers be used again.
    generation: u32,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Note {
    pub(crate) mark: Mark,
    /// The namespace's last event before the command, and after it.
    pub(crate) events: Range<Seq>,
    pub(super) writes: Vec<Write>,
    /// For the accounts, the command itself, to be run again if it is never shipped.
    pub(crate) cause: Bytes,
}

/// The prefix under which a subject keeps its notes, and the patches of a copy.
pub(crate) struct Shelf(pub(crate) Vec<u8>);

impl Shelf {
    fn notes(&self, generation: u32) -> Key<Note> {
        Key::under(&self.0).and(b"n").and(generation.to_be_bytes())
    }

    pub(super) fn patches(&self, copy: u64) -> Key<Vec<Write>> {
        Key::under(&self.0).and(b"p").and(copy.to_be_bytes())
    }

    /// Under the patches' prefix, so that it goes with them.
    pub(super) fn image(&self, copy: u64) -> Key<(Bytes, Mark)> {
        Key::under(&self.patches(copy).into_bytes())
    }
}

impl Journal {
    /// An empty one.
    pub(super) fn restarted_at(self, mark: Mark) -> Self {
        let generation = self.generation + u32::from(self.floor != self.last);
        Self { floor: mark, last: mark, generation }
    }

    /// One from which no standby can go on.
    pub(super) fn broken(self) -> Self {
        self.restarted_at(Mark { number: self.last.number + 1, ..self.last })
    }

    pub(super) fn discard_for(self, state: &mut dyn kv::Write, shelf: &Shelf, new: Self) {
        if self.generation != new.generation {
            state.retire(shelf.notes(self.generation).into_bytes());
        }
    }

    fn key(&self, shelf: &Shelf, number: u64) -> Key<Note> {
        shelf.notes(self.generation).and(number.to_be_bytes())
    }

    /// None at the end. That number must not be below the floor's.
    pub(crate) fn after(
        &self,
        state: &dyn kv::Read,
        shelf: &Shelf,
        number: u64,
    ) -> Result<Option<Note>, Fault> {
        (number < self.last.number).then(|| self.key(shelf, number + 1).require(state)).transpose()
    }

    /// Whether the mark is of this history, and every note after it is kept.
    pub(crate) fn goes_on_from(
        &self,
        state: &dyn kv::Read,
        shelf: &Shelf,
        mark: Mark,
    ) -> Result<bool, Fault> {
        if mark.number <= self.floor.number || mark.number >= self.last.number {
            return Ok(mark == self.floor || mark == self.last);
        }
        Ok(self.key(shelf, mark.number).require(state)?.mark == mark)
    }

    pub(crate) fn append(
        &mut self,
        state: &mut dyn kv::Write,
        shelf: &Shelf,
        events: Range<Seq>,
        (writes, cause): (Vec<Write>, Bytes),
    ) -> Result<(), Fault> {
        let encoded = codec::encode(&writes)?;
        self.last = Mark {
            number: self.last.number + 1,
            digest: xxh3_64_with_seed(&encoded, self.last.digest),
            bytes: self.last.bytes + encoded.len() as u64,
        };
        let note = Note { mark: self.last, events, writes, cause };
        self.key(shelf, self.last.number).put(state, &note)
    }

    /// Drops some of the notes up to this one.
    pub(super) fn forget(
        &mut self,
        state: &mut dyn kv::Write,
        shelf: &Shelf,
        through: u64,
    ) -> Result<(), Fault> {
        let through = through.min(self.last.number).min(self.floor.number + FORGOTTEN_NOTES);
        let forgotten = self.floor.number + 1..=through;
        if !forgotten.is_empty() {
            self.floor = self.key(shelf, through).require(state)?.mark;
            forgotten.for_each(|number| self.key(shelf, number).delete(state));
        }
        Ok(())
    }

    /// Drops some of those that are of no use without events which have been trimmed.
    pub(crate) fn trim(
        &mut self,
        state: &mut dyn kv::Write,
        shelf: &Shelf,
        trimmed: Seq,
    ) -> Result<(), Fault> {
        let mut through = self.floor.number;
        while through < self.floor.number + FORGOTTEN_NOTES
            && self.after(state, shelf, through)?.is_some_and(|note| note.events.start < trimmed)
        {
            through += 1;
        }
        self.forget(state, shelf, through)
    }
}

/// Passes all writes on, and lists those that are to be noted.
pub(crate) struct Recorder<'a> {
    state: &'a mut dyn kv::Write,
    is_noted: fn(&[u8]) -> bool,
    writes: Vec<Write>,
}

impl<'a> Recorder<'a> {
    pub(crate) fn new(state: &'a mut dyn kv::Write, is_noted: fn(&[u8]) -> bool) -> Self {
        Self { state, is_noted, writes: Vec::new() }
    }

    fn record(&mut self, key: &[u8], write: impl FnOnce(Bytes) -> Write) {
        if (self.is_noted)(key) {
            self.writes.push(write(Bytes::copy_from_slice(key)));
        }
    }

    /// An overlay hands its writes over in any order, and every replica must note the same. A
    /// retirement takes effect last wherever it stands.
    pub(crate) fn into_writes(mut self) -> Vec<Write> {
        let order = |write: &Write| matches!(write, Write::Retire(_));
        self.writes.sort_by(|a, b| (order(a), a.key()).cmp(&(order(b), b.key())));
        self.writes
    }
}

impl kv::Read for Recorder<'_> {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, Fault> {
        self.state.get(key)
    }
}

impl kv::Write for Recorder<'_> {
    fn put(&mut self, key: Vec<u8>, value: Vec<u8>) {
        self.record(&key, |key| Write::Put(key, Bytes::copy_from_slice(&value)));
        self.state.put(key, value);
    }

    fn delete(&mut self, key: Vec<u8>) {
        self.record(&key, Write::Delete);
        self.state.delete(key);
    }

    fn retire(&mut self, prefix: Vec<u8>) {
        self.record(&prefix, Write::Retire);
        self.state.retire(prefix);
    }
}
