//! Every read of a namespace, as a value. A query runs against one view of its shard, so what it
//! gives is consistent.

use std::collections::HashSet;
use std::ops::Range;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tidemark_protocol::{
    AccountId, Chunk, Cursor, EntryId, Hash, NamespaceId, Seq, SessionId, VersionId, limits, wire,
};
use tidemark_raft::{Fault, View, kv};
use tidemark_storage::namespace::{
    Committed, Manifest, Placement, Reader, Segment, Snapshot, Target, Version,
};
use tidemark_storage::{Error, Paging};

use crate::node::groups::errand::report;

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
    Open { target: Target, version: Option<VersionId> } -> (EntryId, Version, Option<Vec<Placement>>) =
        |reader| open(reader, &target, version);

    Chunks { segment: Segment } -> Vec<Chunk> = |reader| reader.chunks(segment);

    Placements { segment: Segment } -> Vec<Placement> = |reader| locate(reader, &reader.chunks(segment)?);

    Locate { hashes: Vec<Hash> } -> Vec<Placement> =
        |reader| hashes.into_iter().map(|hash| reader.locate(hash)).collect();

    /// Those that the namespace lacks, each once; and, if it is suspect, where it has the others.
    Missing { hashes: Vec<Hash> } -> (Vec<Hash>, Vec<Placement>) = |reader| missing(reader, hashes);

    /// What is missing from the segment `from` on.
    Upload { id: SessionId, account: AccountId, from: usize } -> UploadState =
        |reader| upload(reader, id, account, from);

    /// Oldest first.
    Snapshots {} -> Vec<Snapshot> = |reader| reader.snapshots();

    /// What has outlived its time; or None, if the shard's clock has jumped within `grace`.
    Outlived { events: Duration, sessions: Duration, snapshots: Duration, grace: Duration } -> Option<Expired> =
        |reader| outlived(reader, [events, sessions, snapshots], grace);
}

#[derive(Serialize, Deserialize)]
pub(crate) struct UploadState {
    pub(crate) missing: Vec<Chunk>,
    /// Held, in a namespace that is suspect.
    pub(crate) doubtful: Vec<Placement>,
    /// The first segment that was not looked at.
    pub(crate) next: Option<usize>,
    pub(crate) committed: Option<Committed>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Expired {
    pub(crate) events: Range<Seq>,
    /// Some of them, at least.
    pub(crate) sessions: Vec<SessionId>,
    pub(crate) any_snapshot: bool,
}

fn open(
    reader: &Reader,
    target: &Target,
    version: Option<VersionId>,
) -> Result<(EntryId, Version, Option<Vec<Placement>>), Error> {
    let (file, version) = reader.version(target, version)?;
    let placements = match version.content.manifest() {
        Manifest::Short(chunks) => Some(locate(reader, chunks)?),
        Manifest::Long { .. } => None,
    };
    Ok((file, version, placements))
}

fn locate(reader: &Reader, chunks: &[Chunk]) -> Result<Vec<Placement>, Error> {
    chunks.iter().map(|chunk| reader.locate(chunk.hash)).collect()
}

fn missing(reader: &Reader, hashes: Vec<Hash>) -> Result<(Vec<Hash>, Vec<Placement>), Error> {
    let (mut missing, mut doubtful, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
    let is_suspect = reader.is_suspect()?;
    for hash in hashes.into_iter().filter(|hash| seen.insert(*hash)) {
        if !reader.holds(hash)? {
            missing.push(hash);
        } else if is_suspect {
            doubtful.push(reader.locate(hash)?);
        }
    }
    Ok((missing, doubtful))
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
    while missing.len() + doubtful.len() < limits::PAGE_CHUNKS / 2
        && let Some((_, segment)) = segments.next()
    {
        let mut chunks = reader.chunks(segment)?;
        chunks.retain(|chunk| seen.insert(chunk.hash));
        let (absent, unsure) =
            self::missing(reader, chunks.iter().map(|chunk| chunk.hash).collect())?;
        let absent: HashSet<_> = absent.into_iter().collect();
        missing.extend(chunks.into_iter().filter(|chunk| absent.contains(&chunk.hash)));
        doubtful.extend(unsure);
    }
    let next = segments.next().map(|(index, _)| index);
    Ok(UploadState { missing, doubtful, next, committed: session.committed })
}

fn outlived(
    reader: &Reader,
    [events, sessions, snapshots]: [Duration; 3],
    grace: Duration,
) -> Result<Option<Expired>, Error> {
    const SESSIONS: usize = 1000;
    let clock = reader.clock()?;
    if !clock.is_steady(grace) {
        return Ok(None);
    }
    Ok(Some(Expired {
        events: reader.old_events(clock.now, events)?,
        sessions: reader.old_sessions(clock.now, sessions, SESSIONS)?,
        any_snapshot: reader
            .snapshots()?
            .iter()
            .any(|snapshot| clock.now.since(snapshot.kept_at) > snapshots),
    }))
}
