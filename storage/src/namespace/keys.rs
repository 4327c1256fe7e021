//! A shard's key space. Heads, which every command reads, lie together in a table of their own; all
//! else of a namespace shares one prefix.

use std::ops::RangeInclusive;

use tidemark_protocol::{Chunk, EntryId, Era, Hash, NamespaceId, Seq, SessionId};

use super::chunks::{Indexed, Pack};
use super::entry::{Entry, Replaced};
use super::log::{Head, Logged};
use super::{Session, Snapshot};
use crate::content::PackId;
use crate::record::Key;

#[derive(Clone, Copy)]
pub(super) struct Keys(pub(super) NamespaceId);

/// An id without its namespace, which the prefix already holds.
fn local(id: &[u8; 20]) -> &[u8] {
    &id[8..]
}

impl Keys {
    fn table<T>(self, table: u8) -> Key<T> {
        Key::new(3).and(self.0.to_bytes()).and([table])
    }

    pub(super) fn head(self) -> Key<Head> {
        Key::new(2).and(self.0.to_bytes())
    }

    pub(super) fn entry(self, id: EntryId) -> Key<Entry> {
        self.table(b'e').and(local(&id.to_bytes()))
    }

    /// Then a folded name.
    pub(super) fn children(self, parent: EntryId) -> Key<EntryId> {
        self.table(b'n').and(local(&parent.to_bytes()))
    }

    /// Then a folded name: the entry that was deleted there last.
    pub(super) fn tombstones(self, parent: EntryId) -> Key<EntryId> {
        self.table(b't').and(local(&parent.to_bytes()))
    }

    /// A file's replaced versions, newest first. The current one is in its entry.
    pub(super) fn versions(self, file: EntryId) -> Key<Replaced> {
        self.table(b'v').and(local(&file.to_bytes()))
    }

    pub(super) fn version(self, file: EntryId, seq: Seq) -> Key<Replaced> {
        self.versions(file).and((!seq.0).to_be_bytes())
    }

    pub(super) fn events(self) -> Key<Logged> {
        self.table(b'l')
    }

    pub(super) fn event(self, seq: Seq) -> Key<Logged> {
        self.events().and(seq.0.to_be_bytes())
    }

    /// The events of an era that has ended. Never trimmed.
    pub(super) fn era(self, era: Era) -> Key<RangeInclusive<Seq>> {
        self.table(b'r').and(era.0.to_be_bytes())
    }

    pub(super) fn chunk(self, hash: Hash) -> Key<Indexed> {
        self.table(b'c').and(hash.0)
    }

    pub(super) fn pack(self, id: PackId) -> Key<Pack> {
        self.table(b'p').and(id.0.to_be_bytes())
    }

    pub(super) fn page(self, hash: Hash) -> Key<Vec<Chunk>> {
        self.table(b'm').and(hash.0)
    }

    pub(super) fn sessions(self) -> Key<Session> {
        self.table(b'u')
    }

    pub(super) fn session(self, id: SessionId) -> Key<Session> {
        self.sessions().and(local(&id.to_bytes()))
    }

    pub(super) fn snapshots(self) -> Key<Vec<Snapshot>> {
        self.table(b's')
    }
}
