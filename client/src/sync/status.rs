//! What a sync tells its user.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tidemark_protocol::Name;

use super::names::join;
use super::plan::{Change, Motive};
use super::trees::{NodeId, Side, Skip, Trees};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub state: State,
    /// Why it is offline or paused, or why it must poll the disk.
    pub trouble: Option<String>,
    pub progress: Progress,
    /// The first [`Status::LISTED`] of `progress.pending`.
    pub pending: Vec<String>,
    pub held: Vec<Held>,
    /// Conflicted copies in the folder, from any device.
    pub conflicts: Vec<String>,
}

impl Status {
    pub const LISTED: usize = 100;
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum State {
    #[default]
    Syncing,
    InSync,
    /// All is done but for the paths that are held.
    HeldBack,
    Offline,
    Paused,
}

/// Bytes count since the sync started, and include those that turned out not to need moving.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Progress {
    /// Entries that wait for a transfer or a commit.
    pub pending: usize,
    pub done_bytes: u64,
    pub total_bytes: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Held {
    pub path: String,
    pub reason: String,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Reason {
    #[error("cannot be read: {0}")]
    Unreadable(Arc<String>),
    #[error("it is a socket, a pipe or a device; add it to .tidemarkignore")]
    Special,
    #[error("its name is not UTF-8; rename it")]
    NotUnicode,
    #[error(
        "the disk that was here is unmounted or swapped; put it back, or merge what is here now with `tidemark sync --confirm`"
    )]
    OtherVolume,

    #[error("it is only here, and this folder is a mirror")]
    LocalInMirror,
    #[error("its name or its folder is taken by something that is ignored or held back")]
    Waiting,
    #[error(
        "{0} files in it are gone; `tidemark sync --confirm` deletes them on the server, and `tidemark sync --restore` downloads them again"
    )]
    MassDelete(usize),
    #[error(
        "it was changed here, but the server lets you read and not change it; move it elsewhere, or ask to be an editor"
    )]
    ReadOnly,
    #[error("this sync has no access to that shared folder, so what is here is left as it is")]
    NoAccess,
    #[error("a shared folder cannot be inside another; move it back")]
    NestedShare,
    #[error("it keeps changing")]
    Changing,
    #[error("the server lacks its chunks, though they were sent")]
    ChunksMissing,
    #[error("{0}")]
    OverQuota(String),
    #[error("{0}")]
    Failed(String),
}

impl Reason {
    pub(super) fn for_skip(skip: &Skip) -> Option<Self> {
        match skip {
            Skip::Ignored | Skip::Litter => None,
            Skip::Unreadable(cause) => Some(Self::Unreadable(cause.clone())),
            Skip::Special => Some(Self::Special),
            Skip::NotUnicode => Some(Self::NotUnicode),
            Skip::OtherVolume => Some(Self::OtherVolume),
        }
    }
}

/// A change that was made, or that a dry run would make.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Activity {
    pub action: Action,
    pub path: String,
    /// Where a move or a conflicted copy goes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Action {
    Upload,
    Download,
    MoveOnServer,
    MoveHere,
    DeleteOnServer,
    DeleteHere,
    Conflict,
    /// A folder that was deleted elsewhere stays, for the ignored files in it.
    KeepIgnored,
}

impl Activity {
    /// For a change that is about to be made.
    pub(super) fn of(trees: &Trees, id: NodeId, side: Side, change: &Change) -> Self {
        let action = match (change, side) {
            (Change::Move(_, Motive::Conflict | Motive::SetAside), _) => Action::Conflict,
            (Change::Create(_), Side::Remote) if trees[id].has(Side::Remote) => Action::Conflict,
            (Change::Move(..), Side::Local) => Action::MoveHere,
            (Change::Move(..), Side::Remote) => Action::MoveOnServer,
            (Change::Remove, Side::Local) => Action::DeleteHere,
            (Change::Remove, Side::Remote) => Action::DeleteOnServer,
            (_, Side::Local) => Action::Download,
            (_, Side::Remote) => Action::Upload,
        };
        let path_of = |parent, name: &Name| join(&trees.path(parent), name.as_str());
        if let (Change::Create(place), Action::Conflict) = (change, action) {
            return Self {
                action,
                path: trees.path(id),
                to: Some(path_of(place.parent, &place.name)),
            };
        }
        let Change::Move(place, _) = change else {
            return Self { action, path: trees.path(id), to: None };
        };
        let from = trees.item(side, id);
        let to = Some(path_of(place.parent, &place.name));
        Self { action, path: path_of(from.parent, &from.name), to }
    }
}
