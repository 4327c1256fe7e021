//! A shard's key space. Heads, which every command reads, lie together in a table of their own; all
//! else of a namespace shares one prefix.

use std::ops::RangeInclusive;

use tidemark_protocol::{
    AccountId, AlbumId, EntryId, Era, Hash, JobId, NamespaceId, Seq, SessionId, Time,
};
use tidemark_raft::Fault;

use super::chunks::{Indexed, Pack};
use super::cycle::Upkeep;
use super::dav::lock::Lock;
use super::dav::{LockToken, Property};
use super::departure::{Departure, Forward};
use super::device::Device;
use super::entry::{Entry, Replaced};
use super::log::{Head, Logged};
use super::manifest::Staged;
use super::past::Shift;
use super::timeline::{Batch, Client, Cluster, Facts, Photo, Rank, Timeline};
use super::{Album, Arrival, Consumer, Session, Snapshot, Verdict};
use crate::content::{ContentId, PackId};
use crate::record::Key;

#[derive(Clone, Copy)]
pub(super) struct Keys(pub(super) NamespaceId);

/// An id without its namespace, which the prefix already holds.
fn local(id: &[u8; 20]) -> &[u8] {
    &id[8..]
}

pub(super) fn sortable(time: Time) -> [u8; 8] {
    time.unix_ms().max(0).to_be_bytes()
}

/// The hash that the key of a chunk or a page ends with.
pub(super) fn hash_in(suffix: &[u8]) -> Result<Hash, Fault> {
    let hash = suffix.try_into().map(Hash);
    hash.map_err(|_| Fault::Inconsistent("a key does not end with a hash".into()))
}

impl Keys {
    pub(super) fn all<T>(self) -> Key<T> {
        Key::new(3).and(self.0.to_bytes())
    }

    fn table<T>(self, table: u8) -> Key<T> {
        self.all().and([table])
    }

    pub(super) fn head(self) -> Key<Head> {
        Key::new(2).and(self.0.to_bytes())
    }

    pub(super) fn entries(self) -> Key<Entry> {
        self.table(b'e')
    }

    pub(super) fn entry(self, id: EntryId) -> Key<Entry> {
        self.entries().and(local(&id.to_bytes()))
    }

    /// Then a folded name.
    pub(super) fn children(self, parent: EntryId) -> Key<EntryId> {
        self.table(b'n').and(local(&parent.to_bytes()))
    }

    /// Then a folded name: the entry that was deleted there last.
    pub(super) fn tombstones(self, parent: EntryId) -> Key<EntryId> {
        self.table(b't').and(local(&parent.to_bytes()))
    }

    /// Every entry that has a tombstone, the latest first.
    pub(super) fn trash(self) -> Key<EntryId> {
        self.table(b'd')
    }

    pub(super) fn trashed(self, seq: Seq) -> Key<EntryId> {
        self.trash().and((!seq.0).to_be_bytes())
    }

    pub(super) fn shifts(self) -> Key<Shift> {
        self.table(b'h')
    }

    pub(super) fn shift(self, seq: Seq) -> Key<Shift> {
        self.shifts().and(seq.0.to_be_bytes())
    }

    /// For each millisecond that has events, itself and the first of them.
    pub(super) fn instants(self) -> Key<(Time, Seq)> {
        self.table(b'i')
    }

    pub(super) fn instant(self, time: Time) -> Key<(Time, Seq)> {
        self.instants().and(sortable(time))
    }

    pub(super) fn all_versions(self) -> Key<Replaced> {
        self.table(b'v')
    }

    /// A file's replaced versions, newest first. The current one is in its entry.
    pub(super) fn versions(self, file: EntryId) -> Key<Replaced> {
        self.all_versions().and(local(&file.to_bytes()))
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

    pub(super) fn chunks(self) -> Key<Indexed> {
        self.table(b'c')
    }

    pub(super) fn chunk(self, hash: Hash) -> Key<Indexed> {
        self.chunks().and(hash.0)
    }

    pub(super) fn packs(self) -> Key<Pack> {
        self.table(b'p')
    }

    pub(super) fn pack(self, id: PackId) -> Key<Pack> {
        self.packs().and(id.0.to_be_bytes())
    }

    pub(super) fn pages(self) -> Key<Staged> {
        self.table(b'm')
    }

    pub(super) fn page(self, hash: Hash) -> Key<Staged> {
        self.pages().and(hash.0)
    }

    pub(super) fn consumers(self) -> Key<Vec<Consumer>> {
        self.table(b'j')
    }

    pub(super) fn verdicts(self) -> Key<Verdict> {
        self.table(b'x')
    }

    /// Present once any verdict has been `Infected`.
    pub(super) fn has_infections(self) -> Key<()> {
        self.table(b'y')
    }

    pub(super) fn upkeep(self) -> Key<Upkeep> {
        self.table(b'g')
    }

    pub(super) fn devices(self) -> Key<Device> {
        self.table(b'k')
    }

    pub(super) fn device(self, account: AccountId, id: &str) -> Key<Device> {
        self.devices().and(account.to_bytes()).and(id)
    }

    pub(super) fn sessions(self) -> Key<Session> {
        self.table(b'u')
    }

    pub(super) fn session(self, id: SessionId) -> Key<Session> {
        self.sessions().and(local(&id.to_bytes()))
    }

    /// A drive has at most one entry for each namespace, visible or not.
    pub(super) fn mounts(self) -> Key<EntryId> {
        self.table(b'o')
    }

    pub(super) fn mount(self, namespace: NamespaceId) -> Key<EntryId> {
        self.mounts().and(namespace.to_bytes())
    }

    /// For a namespace that was a folder, the event with which it became whole.
    pub(super) fn origin(self) -> Key<(Seq, Time)> {
        self.table(b'b')
    }

    /// This and a departure outlast their job, so that a late step of it finds that it has ended.
    pub(super) fn arrival(self, job: JobId) -> Key<Arrival> {
        self.arrivals().and(job.to_bytes())
    }

    pub(super) fn arrivals(self) -> Key<Arrival> {
        self.table(b'a')
    }

    pub(super) fn departure(self, job: JobId) -> Key<Departure> {
        self.departures().and(job.to_bytes())
    }

    pub(super) fn departures(self) -> Key<Departure> {
        self.table(b'w')
    }

    /// The entries that are being held still, each with all that is below it.
    pub(super) fn frozen(self) -> Key<Vec<EntryId>> {
        self.table(b'z')
    }

    pub(super) fn forward(self, id: EntryId) -> Key<Forward> {
        self.table(b'f').and(local(&id.to_bytes()))
    }

    pub(super) fn snapshots(self) -> Key<Vec<Snapshot>> {
        self.table(b's')
    }
}

/// The timeline, which is derived, and the albums, which are not.
impl Keys {
    pub(super) fn timeline(self) -> Key<Timeline> {
        self.table(b'q').and(b"h")
    }

    /// Then a rank.
    pub(super) fn photos(self) -> Key<Photo> {
        self.table(b'q').and(b"p")
    }

    pub(super) fn photo_ranks(self) -> Key<Rank> {
        self.table(b'q').and(b"r")
    }

    pub(super) fn photo_rank(self, file: EntryId) -> Key<Rank> {
        self.photo_ranks().and(local(&file.to_bytes()))
    }

    /// Then the rank of its last photo.
    pub(super) fn clusters(self) -> Key<Cluster> {
        self.table(b'q').and(b"c")
    }

    pub(super) fn cluster_end(self, id: u64) -> Key<Rank> {
        self.table(b'q').and(b"e").and(id.to_be_bytes())
    }

    pub(super) fn batch_after(self, version: u64) -> Key<Batch> {
        self.table(b'q').and(b"d").and(version.to_be_bytes())
    }

    pub(super) fn timeline_clients(self) -> Key<Vec<Client>> {
        self.table(b'q').and(b"k")
    }

    pub(super) fn all_facts(self) -> Key<Facts> {
        self.table(b'q').and(b"f")
    }

    pub(super) fn facts(self, content: ContentId) -> Key<Facts> {
        self.all_facts().and(content.0.to_be_bytes())
    }

    pub(super) fn album(self, id: AlbumId) -> Key<Album> {
        self.table(b'A').and(b"a").and(local(&id.to_bytes()))
    }

    /// Then a folded name.
    pub(super) fn album_names(self) -> Key<AlbumId> {
        self.table(b'A').and(b"n")
    }

    pub(super) fn album_count(self) -> Key<u32> {
        self.table(b'A').and(b"c")
    }

    /// Then the member's whole id, since it may be of any namespace.
    pub(super) fn album_members(self, id: AlbumId) -> Key<EntryId> {
        self.table(b'A').and(b"m").and(local(&id.to_bytes()))
    }
}

/// What WebDAV keeps.
impl Keys {
    pub(super) fn locks(self) -> Key<Vec<Lock>> {
        self.table(b'D').and(b"l")
    }

    pub(super) fn lock_owner(self, token: LockToken) -> Key<String> {
        self.table(b'D').and(b"o").and(token.0)
    }

    pub(super) fn properties(self, id: EntryId) -> Key<Vec<Property>> {
        self.table(b'D').and(b"p").and(local(&id.to_bytes()))
    }

    /// Their total. It is absent while there is none.
    pub(super) fn property_bytes(self) -> Key<u64> {
        self.table(b'D').and(b"t")
    }
}

pub(super) fn job_in(suffix: &[u8]) -> Result<JobId, Fault> {
    let job = suffix.try_into().map(JobId::from_bytes);
    job.map_err(|_| Fault::Inconsistent("a key does not end with a job".into()))
}
