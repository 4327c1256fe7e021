//! What can be asked of a namespace, as it stands in the Raft log, and the answers.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tidemark_protocol::wire::{self, OnConflict};
use tidemark_protocol::{
    AccountId, Case, Chunk, Cursor, EntryId, Hash, JobId, NamespaceId, Path, Seq, SessionId, Time,
    VersionId,
};

use super::device::Report;
use super::{
    AlbumOp, Arrive, Chore, Consumer, Content, Depart, HoldId, Placement, Progress, Share,
    Snapshot, Stretch, Terms, Verdict, dav, timeline,
};
use crate::control::QuotaRound;
use crate::{Claim, Refusal};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Action {
    Create(Case),
    Register {
        /// These chunks are durable, and were verified against their hashes.
        placements: Vec<Placement>,
        /// An upload counts on these being there already.
        hits: Vec<Hash>,
        /// Begins or renews a streaming upload's protection from collection.
        hold: Option<HoldId>,
    },
    /// Reads found these chunks damaged, or sound again.
    Assess(Vec<Placement>),
    /// Pages of long manifests, ahead of the command that names them.
    StagePages(Vec<Vec<Chunk>>),
    Commit(Commit),
    OpenSession {
        author: Author,
        quota: Option<QuotaRound>,
        claim: Option<Claim>,
        put: Box<Put>,
    },
    CommitSession {
        id: SessionId,
        account: AccountId,
        quota: Option<QuotaRound>,
        claim: Option<Claim>,
        manifest_hash: Hash,
    },
    OpenResumable {
        author: Author,
        quota: Option<QuotaRound>,
        put: Box<Put>,
        progress: Box<Progress>,
    },
    Append {
        account: AccountId,
        quota: Option<QuotaRound>,
        stretch: Box<Stretch>,
    },
    EndSession(SessionId),
    /// Drops the events up to this one.
    Trim(Seq),
    KeepSnapshot(Snapshot),
    DropSnapshots {
        older_than: Duration,
    },
    /// Sets the namespace's share of its owner's quota.
    Allow(Share),
    Report(Report),
    ForgetDevice {
        account: AccountId,
        id: String,
    },
    SaveConsumer(Consumer),
    DropConsumer {
        owner: AccountId,
        name: String,
    },
    /// What the scanner made of these versions' contents.
    Judge(Vec<(EntryId, VersionId, Verdict)>),
    Release(HoldId),
    BeginCycle {
        grace: Duration,
    },
    Tidy(Terms, Vec<Chore>),
    Arrive(JobId, Arrive),
    Depart(JobId, Depart),
    Album {
        author: Author,
        claim: Option<Claim>,
        op: AlbumOp,
    },
    EditTimeline(timeline::Edit),
    /// The client needs no delta up to this version.
    ReportTimeline {
        account: AccountId,
        client: String,
        version: u64,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Commit {
    pub(super) author: Author,
    /// None if the owner has no quota.
    pub(super) quota: Option<QuotaRound>,
    pub(super) claim: Option<Claim>,
    pub(super) after: Option<Cursor>,
    /// A registration that rides along, to spare a small upload a second trip through the log.
    pub(super) placements: Vec<Placement>,
    pub(super) ops: Vec<Op>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Author {
    pub account: AccountId,
    pub device: Arc<str>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Op {
    Put(Put),
    Mkdir(Spot),
    Move {
        target: Target,
        base: Base,
        to: Spot,
    },
    Delete {
        target: Target,
        base: Base,
    },
    Restore {
        target: Target,
        base: Base,
        version: Option<VersionId>,
        to: Option<Spot>,
        on_conflict: OnConflict,
    },
    /// Brings an entry to a place from wherever it is, deleted or not, and deletes what is there.
    Place {
        id: EntryId,
        version: Option<VersionId>,
        to: Spot,
    },
    /// A delete that does not mind if there is nothing to delete.
    Discard(Target),
    /// Kept in its place, so that one refusal lists it with the ops that fail against the state.
    Malformed(Refusal),
    /// Unless the namespace has a visible mount, puts one at `to`; or beside it, if `beside` and
    /// the name is taken.
    Mount {
        namespace: NamespaceId,
        to: Spot,
        beside: bool,
    },
    /// Tells the drive's devices to look at a mounted namespace again.
    Announce(NamespaceId),
    Unmount(NamespaceId),
    Dav(Box<dav::Request>),
    /// Gives the op's entry the dead properties of another.
    Inherit(Box<Op>, EntryId),
}

/// What an op's author saw of its entry. Where nothing is given, the op is unconditional.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Base {
    pub(super) version: Option<VersionId>,
    pub(super) seq: Option<Seq>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Target {
    Id(EntryId),
    At(Spot),
}

impl Target {
    pub fn path(path: Path) -> Self {
        Self::At(Spot { parent: None, path })
    }
}

/// A place in the tree, whether or not anything is there.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Spot {
    /// The root, if none.
    pub(super) parent: Option<EntryId>,
    pub(super) path: Path,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Put {
    pub(super) target: Target,
    pub(super) base: Option<VersionId>,
    pub(super) on_conflict: OnConflict,
    pub(super) precondition: Precondition,
    pub(super) content: Content,
    pub(super) executable: Option<bool>,
    pub(super) mtime: Option<Time>,
}

/// HTTP's `If-Match` and `If-None-Match`, carried into apply so that they are atomic.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Precondition {
    pub if_match: Option<Tags>,
    pub if_none_match: Option<Tags>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Tags {
    Any,
    Of(Vec<VersionId>),
}

impl Tags {
    pub fn matches(&self, current: Option<VersionId>) -> bool {
        current.is_some_and(|current| match self {
            Self::Any => true,
            Self::Of(versions) => versions.contains(&current),
        })
    }
}

impl Precondition {
    pub(super) fn holds(&self, current: Option<VersionId>) -> bool {
        self.if_match.as_ref().is_none_or(|tags| tags.matches(current))
            && self.if_none_match.as_ref().is_none_or(|tags| !tags.matches(current))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Done {
    Nothing,
    Committed(Committed),
    Opened(SessionId),
    /// Snapshots whose pages can now be deleted.
    Dropped(Vec<Snapshot>),
    /// With no event, something has changed here that long polls wait for: damage, or the timeline.
    Noteworthy(NamespaceId),
    Size(u64),
    Tidied(wire::GcCounts),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Committed {
    pub outcomes: Vec<Outcome>,
    pub cursor: Cursor,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outcome {
    pub entry: EntryId,
    pub version: Option<VersionId>,
    pub(super) parent: EntryId,
    pub(super) seq: Seq,
    pub(super) path: String,
    pub conflict: bool,
    /// Nothing had the place before.
    pub created: bool,
}

impl From<Committed> for wire::Committed {
    fn from(Committed { outcomes, cursor }: Committed) -> Self {
        let results = outcomes.into_iter().map(|outcome| wire::Outcome {
            file_id: outcome.entry,
            file_version_id: outcome.version,
            parent_id: outcome.parent,
            change_seq: outcome.seq,
            path: outcome.path,
            conflict: outcome.conflict,
            cursor,
        });
        Self { results: results.collect(), cursor }
    }
}
