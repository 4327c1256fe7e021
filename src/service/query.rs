//! Every read of a namespace, as a value. A query runs against one view of its shard, so what it
//! gives is consistent.

use std::collections::HashSet;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tidemark_protocol::{
    AccountId, AlbumId, Chunk, Cursor, EntryId, Hash, JobId, Name, NamespaceId, Path, Seq,
    SessionId, Time, VersionId, limits, wire,
};
use tidemark_raft::{Fault, View, kv};
use tidemark_storage::content::ContentSalt;
use tidemark_storage::control::QuotaRound;
use tidemark_storage::namespace::dav::{self, Children, Clause, Resource};
use tidemark_storage::namespace::timeline::{Edit, Member, Outline, Photo, Span};
use tidemark_storage::namespace::{
    Arrival, Author, Bookmark, Capture, Captured, Checked, Committed, Crossing, Departed, Descent,
    Destination, Detail, Leaf, Ledger, Load, Met, Placement, Reached, Reader, Resumable, Room,
    Round, Rows, Scrub, Segment, Share, Snapshot, Stage, Tally, Target, Version,
};
use tidemark_storage::{Claim, Error, Paging};

use crate::node::groups::errand::report;
use crate::photos::survey::{self, Candidate};

pub(crate) trait Query: Into<Any> + Clone + Send + 'static {
    type Answer: Serialize + DeserializeOwned + Send + 'static;

    fn run(self, reader: &Reader) -> Result<Self::Answer, Error>;
}

/// Answers on this thread if that takes only a few cached reads, and otherwise on another.
pub(crate) async fn answer<Q: Query>(
    view: View,
    namespace: NamespaceId,
    query: Q,
) -> Result<Q::Answer, Error> {
    let run = move |state: &dyn kv::Scan, query: Q| query.run(&Reader::open(state, namespace)?);
    let quick = run(&view.at_hand(), query.clone());
    match quick {
        Err(Error::Fault(Fault::NotAtHand)) => super::blocking(move || run(&view, query)).await,
        answer => answer,
    }
}

/// Each item declares a struct with the given fields, and how it is answered.
macro_rules! queries {
    ($($(#[$doc:meta])* $name:ident { $($field:ident: $type:ty),* } -> $answer:ty = |$reader:ident| $body:expr;)*) => {
        /// A query on its way to a node that has a replica.
        #[derive(Clone, Serialize, Deserialize)]
        pub(crate) enum Any { $($name($name)),* }

        impl Any {
            pub(crate) async fn report(self, view: View, namespace: NamespaceId) -> Vec<u8> {
                match self {
                    $(Self::$name(query) => report(answer(view, namespace, query).await.map_err(Into::into))),*
                }
            }
        }
    $(
        $(#[$doc])*
        #[derive(Clone, Serialize, Deserialize)]
        pub(crate) struct $name { $(pub(crate) $field: $type),* }

        impl From<$name> for Any {
            fn from(query: $name) -> Self {
                Self::$name(query)
            }
        }

        impl Query for $name {
            type Answer = $answer;

            fn run(self, $reader: &Reader) -> Result<$answer, Error> {
                let Self { $($field),* } = self;
                $body
            }
        }
    )*};
}

queries! {
    Latest {} -> Cursor = |reader| Ok(reader.cursor());

    /// The latest cursor, and the total size.
    Summary {} -> (Cursor, u64) = |reader| Ok((reader.cursor(), reader.size()?));

    Listing { target: Target, paging: Paging } -> wire::Listing = |reader| reader.listing(&target, &paging);

    History { target: Target, paging: Paging } -> wire::History = |reader| reader.history(&target, &paging);

    Changes { cursor: Option<Cursor>, limit: usize } -> wire::Changes = |reader| reader.changes(cursor, limit);

    /// A version and, if its manifest is short, where its chunks are.
    Open { target: Target, version: Option<VersionId> } -> Leaf =
        |reader| reader.leaf(reader.version(&target, version)?.1);

    PathOf { id: EntryId } -> String = |reader| reader.path_of(id);

    Show { top: EntryId, path: Path, paging: Paging } -> wire::PublicListing =
        |reader| reader.show(top, &path, &paging);

    Reach { top: EntryId, path: Path } -> Reached = |reader| reader.reach(top, &path);

    Descend { descent: Descent, limit: usize } -> (Vec<Met>, Option<Descent>) =
        |reader| reader.descend(descent, limit);

    Chunks { segment: Segment } -> Vec<Chunk> = |reader| reader.chunks(segment);

    Placements { segment: Segment } -> Vec<Placement> = |reader| locate(reader, &reader.chunks(segment)?);

    Locate { hashes: Vec<Hash>, only_clean: bool } -> Vec<Placement> = |reader| {
        hashes.iter().filter(|_| only_clean).try_for_each(|hash| reader.check_clean(*hash))?;
        hashes.into_iter().map(|hash| reader.locate(hash)).collect()
    };

    /// None for a chunk that is not held.
    Places { hashes: Vec<Hash> } -> Vec<Option<Placement>> =
        |reader| hashes.into_iter().map(|hash| reader.place(hash)).collect();

    /// Some of the chunk index, and the hash at which the rest begins.
    Index { from: Hash, limit: usize } -> (Vec<Placement>, Option<Hash>) = |reader| index(reader, from, limit);

    Missing { hashes: Vec<Hash> } -> Absence = |reader| missing(reader, hashes);

    /// What is missing from the segment `from` on.
    Upload { id: SessionId, account: AccountId, from: usize } -> UploadState =
        |reader| upload(reader, id, account, from);

    Resume { id: SessionId, account: AccountId } -> Resumable = |reader| reader.resumable(id, account);

    DavResource { path: Path, now: Time } -> Resource = |reader| reader.resource(path, now);
    DavChildren { folder: EntryId, from: Vec<u8>, now: Time } -> Children =
        |reader| reader.resources_in(folder, &from, now);
    DavHolds { clause: Clause, now: Time } -> bool = |reader| reader.clause_holds(clause, now);
    DavAllows { path: Path, guard: dav::Guard, now: Time } -> () = |reader| reader.check_guard(&path, &guard, now);
    DavRehearse { author: Author, request: Box<dav::Request>, now: Time } -> bool =
        |reader| reader.rehearse_dav(&author, *request, now);

    /// Oldest first.
    Snapshots {} -> Vec<Snapshot> = |reader| reader.snapshots();

    Trash { folder: Option<EntryId>, paging: Paging, retention: Duration } -> wire::Trash =
        |reader| reader.trash(folder, &paging, retention);

    Devices { paging: Paging } -> wire::Devices = |reader| reader.devices(&paging);

    /// The total size, the number of entries, and the totals of the chunks.
    Usage {} -> (u64, u64, Ledger) = |reader| Ok((reader.size()?, reader.entry_count()?, reader.ledger()));

    Allowance { round: QuotaRound } -> (Share, Room) = |reader| reader.room(round);

    Replaceable { target: Target, key: Option<Claim> } -> u64 = |reader| reader.replaceable(&target, key);

    Damage { paging: Paging } -> wire::Damage = |reader| reader.damage(&paging);

    Mounts {} -> Vec<wire::Entry> = |reader| reader.mounts();
    MountPath { namespace: NamespaceId } -> Option<String> = |reader| reader.mount_path(namespace);
    Cross { path: Path } -> Option<Crossing> = |reader| reader.crossing(path);
    Forwarded { ids: Vec<EntryId> } -> Vec<Option<EntryId>> =
        |reader| ids.into_iter().map(|id| reader.forwarded(id)).collect();
    Source { target: Target, whole: bool } -> wire::Entry = |reader| reader.source(&target, whole);
    Vacant { to: Destination } -> () = |reader| reader.check_destination(&to);
    Export { top: EntryId, whole: bool, from: Bookmark, done: Tally } -> Load =
        |reader| reader.export(top, whole, &from, done);
    Arrived { job: JobId } -> Arrival = |reader| reader.arrival(job);
    OpenArrivals {} -> Vec<(JobId, Stage)> = |reader| reader.open_arrivals();
    Departures {} -> Vec<Departed> = |reader| reader.departures();
    Check {} -> Checked = |reader| reader.check();

    /// The shard's time, and how far the scrub is.
    Scrubbing {} -> (Time, Scrub) = |reader| Ok((reader.clock()?.now, reader.scrub()?));

    /// With the shard's time. It is refused if the history no longer contains `seen`.
    LoadRows { from: Seq, limit: usize, seen: Cursor } -> (Rows, Time) =
        |reader| reader.check_contains(seen).and_then(|()| Ok((reader.rows(from, limit)?, reader.clock()?.now)));

    /// As [`LoadRows`], and without the values before an update.
    Stream { next: Capture, limit: usize, seen: Cursor } -> (Captured, Time) = |reader| {
        reader.check_contains(seen)?;
        Ok((reader.capture(next, limit, Detail::Brief)?, reader.clock()?.now))
    };

    Records { next: Capture, limit: usize } -> Captured = |reader| reader.capture(next, limit, Detail::Full);

    RowsOf { ids: Vec<EntryId> } -> Rows = |reader| reader.rows_of(&ids);

    CursorBefore { seq: Seq } -> Cursor = |reader| reader.cursor_before(seq);

    Folders { target: Target, limit: u64 } -> (String, Option<Vec<EntryId>>) = |reader| reader.folders(&target, limit);

    Consumers { owner: AccountId } -> wire::Consumers = |reader| reader.consumers_of(owner);

    /// The state that one of the server's own consumers saved.
    OwnConsumer { name: String } -> Option<String> = |reader| {
        let mut consumers = reader.consumers()?.into_iter();
        Ok(consumers.find(|it| it.owner.is_none() && it.name == name).map(|it| it.state))
    };

    /// Even of a file that is deleted.
    AnyVersion { file: EntryId, id: VersionId } -> Version = |reader| reader.any_version(file, id);

    /// Those whose contents have no verdict.
    Unjudged { versions: Vec<(EntryId, VersionId)> } -> Vec<(EntryId, VersionId)> = |reader| reader.unjudged(versions);

    Timeline {} -> wire::Timeline = |reader| reader.timeline();
    TimelineOutline {} -> Outline = |reader| reader.outline();
    Deltas { since: u64 } -> wire::Deltas = |reader| reader.deltas(since);
    WeightAfter { version: u64 } -> Option<u64> = |reader| Ok(reader.weight_after(version)?);

    /// With the rank of the next.
    Photos { cluster: Option<String>, span: Span, limit: usize } -> (Vec<Photo>, Option<Vec<u8>>) = |reader| {
        let cluster = cluster.map(|id| reader.cluster_span(&id)).transpose()?;
        Ok(reader.photos(&cluster.iter().fold(span, Span::and), limit)?)
    };

    Survey { ids: Vec<EntryId>, salt: ContentSalt } -> (Seq, Vec<Candidate>) =
        |reader| survey::candidates(reader, &ids, salt);
    Described { sidecars: Vec<(EntryId, Name)> } -> Vec<EntryId> = |reader| survey::described(reader, &sidecars);
    Strays { paging: Paging } -> (Vec<EntryId>, Option<Vec<u8>>) = |reader| survey::strays(reader, &paging);
    PlanTimeline { seen: Seq, wanted: Vec<(EntryId, Option<Photo>)> } -> (Edit, usize) =
        |reader| reader.plan_timeline(seen, &wanted);

    Albums { paging: Paging } -> wire::Albums = |reader| reader.albums(&paging);
    Album { id: AlbumId } -> wire::Album = |reader| reader.album(id);
    AlbumMembers { id: AlbumId } -> Vec<EntryId> = |reader| reader.album_members(id);
    Members { ids: Vec<EntryId> } -> Vec<Member> = |reader| ids.into_iter().map(|id| reader.member(id)).collect();
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Absence {
    /// Each once.
    pub(crate) missing: Vec<Hash>,
    /// Those of them that the index has never had, or has dropped.
    pub(crate) fresh: Vec<Hash>,
    /// Held, in a namespace that is suspect.
    pub(crate) doubtful: Vec<Placement>,
    /// For the pack that the missing ones will go into.
    pub(crate) round: Round,
    pub(crate) uncommitted_bytes: u64,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct UploadState {
    pub(crate) missing: Vec<Chunk>,
    /// Held, in a namespace that is suspect.
    pub(crate) doubtful: Vec<Placement>,
    /// How many chunks need not be sent.
    pub(crate) held: u64,
    /// The first segment that was not looked at.
    pub(crate) next: Option<usize>,
    pub(crate) committed: Option<Committed>,
}

fn locate(reader: &Reader, chunks: &[Chunk]) -> Result<Vec<Placement>, Error> {
    chunks.iter().map(|chunk| reader.locate(chunk.hash)).collect()
}

fn index(
    reader: &Reader,
    from: Hash,
    limit: usize,
) -> Result<(Vec<Placement>, Option<Hash>), Error> {
    let mut placements = reader.placements(from);
    let page = placements.by_ref().take(limit).collect::<Result<_, _>>()?;
    Ok((page, placements.next().transpose()?.map(|next| next.chunk.hash)))
}

fn missing(reader: &Reader, hashes: Vec<Hash>) -> Result<Absence, Error> {
    let (mut missing, mut doubtful, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
    let (is_suspect, mut fresh) = (reader.is_suspect()?, Vec::new());
    for hash in hashes.into_iter().filter(|hash| seen.insert(*hash)) {
        match reader.holding(hash)? {
            Some((held, true)) => doubtful.extend(is_suspect.then_some(held)),
            known => {
                missing.push(hash);
                fresh.extend(known.is_none().then_some(hash));
            }
        }
    }
    let uncommitted_bytes = reader.ledger().loose_bytes;
    Ok(Absence { missing, fresh, doubtful, round: reader.round(), uncommitted_bytes })
}

/// Stops at the first segment that brings the lists to half a page.
fn upload(
    reader: &Reader,
    id: SessionId,
    account: AccountId,
    from: usize,
) -> Result<UploadState, Error> {
    let session = reader.session(id, account)?;
    let mut segments = session.manifest().segments().into_iter().enumerate().skip(from);
    let (mut missing, mut doubtful, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
    let mut held = 0;
    while missing.len() + doubtful.len() < limits::PAGE_CHUNKS / 2
        && let Some((_, segment)) = segments.next()
    {
        let mut chunks = reader.chunks(segment)?;
        chunks.retain(|chunk| seen.insert(chunk.hash));
        let Absence { missing: absent, doubtful: unsure, .. } =
            self::missing(reader, chunks.iter().map(|chunk| chunk.hash).collect())?;
        held += (chunks.len() - absent.len()) as u64;
        let absent: HashSet<_> = absent.into_iter().collect();
        missing.extend(chunks.into_iter().filter(|chunk| absent.contains(&chunk.hash)));
        doubtful.extend(unsure);
    }
    let next = segments.next().map(|(index, _)| index);
    Ok(UploadState { missing, doubtful, held, next, committed: session.committed })
}
