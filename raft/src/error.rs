//! Why a call failed, and whether a command may have taken effect all the same.

use std::io;
use std::path::PathBuf;

use openraft::errors::{ForwardReason, ForwardToLeader};
use serde::{Deserialize, Serialize};

use crate::types::Types;
use crate::{Fault, GroupId, MAX_COMMAND_BYTES, NodeId};

/// Only [`Error::OutcomeUnknown`] leaves it open whether a command took effect. After any other
/// error it did not, and never will.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("too many requests are waiting; try again shortly")]
    Overloaded,
    #[error("nothing was done, because {0}")]
    Unavailable(Cause),
    #[error("the change may or may not have been made, because {0}")]
    OutcomeUnknown(Cause),
    #[error("a command of {0} bytes is over the limit of {MAX_COMMAND_BYTES}")]
    TooLarge(usize),
    #[error("{} is in use by another Tidemark server; stop it, or choose another directory", .0.display())]
    Locked(PathBuf),
    #[error("cannot use {}: {error}", path.display())]
    Directory { path: PathBuf, error: io::Error },
    #[error("cannot start group {group}: {cause}")]
    Start { group: GroupId, cause: String },
    #[error("cannot listen for peers: {0}")]
    Listen(io::Error),
    #[error("cannot register metrics: {0}")]
    Metrics(#[from] prometheus::Error),
    #[error(transparent)]
    Fault(#[from] Fault),
}

/// What kept a group from answering.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Cause {
    /// Carries the leader, if this node knows of one.
    #[error("this node is not the leader")]
    NotLeader(Option<NodeId>),
    #[error("a majority of the nodes cannot be reached")]
    NoQuorum,
    #[error("the leader was lost before it answered")]
    LeaderLost,
    #[error("this node has no copy that is up to date")]
    Behind,
    #[error("the server's data disk is nearly full; free some space on it")]
    DiskFull,
    #[error("the log did not answer in time")]
    Deadline,
    #[error("this node is stopping")]
    Stopped,
    #[error("its reply could not be passed on")]
    BadReply,
}

impl Error {
    pub fn outcome_unknown(&self) -> bool {
        matches!(self, Self::OutcomeUnknown(_))
    }
}

impl Cause {
    pub(crate) fn redirected(forward: &ForwardToLeader<Types>) -> Self {
        match forward.reason {
            ForwardReason::LeaseExpired => Self::NoQuorum,
            _ => Self::NotLeader(forward.leader_id),
        }
    }
}
