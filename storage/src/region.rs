//! A copy in another region: which of the two is the home, and how the standby's follows it.
//!
//! A [`Subject`] is a namespace, or the accounts. Its keys are of three kinds:
//!
//! | Kind | Such as | Reaches the standby |
//! |---|---|---|
//! | Evolved | the tree, versions, albums | as events, which it applies as the home did |
//! | Noted | accounts, verdicts, jobs' progress, receipts | as the writes themselves, from a `journal` |
//! | Local | the chunk index, snapshots, the timeline, uploads | never: each region has its own |
//!
//! A [`Shipment`] holds whole commands of both streams, so the standby is always at a state that the
//! home was in. Where the streams cannot go on, a `copy` brings the first two kinds key by key.
//! [`Step`]s change a copy; nothing here moves content or talks to the other region.

mod copy;
mod journal;
mod post;
mod shipment;
mod step;

use std::fmt;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tidemark_protocol::{Cursor, NamespaceId};
use tidemark_raft::kv;

pub use self::copy::Page;
pub use self::journal::Mark;
pub(crate) use self::journal::{Recorder, Shelf};
pub use self::post::{Epoch, Post, Reign, Role};
pub use self::shipment::Shipment;
pub use self::step::Step;
pub(crate) use self::step::{Ward, run};
use crate::error::Result;
use crate::{control, namespace};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Subject {
    /// All of the control state that is not about one cluster's machines.
    Accounts,
    Namespace(NamespaceId),
}

/// How far a copy has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    /// The accounts have no events.
    pub events: Cursor,
    /// Of all those events, and of the content that they brought.
    pub event_bytes: u64,
    pub notes: Mark,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Standing {
    pub post: Post,
    pub position: Position,
    pub damaged_chunks: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Write {
    Put(Bytes, Bytes),
    Delete(Bytes),
    Retire(Bytes),
}

impl Position {
    pub fn bytes(self) -> u64 {
        self.event_bytes + self.notes.bytes
    }
}

impl Write {
    pub(crate) fn key(&self) -> &[u8] {
        let (Self::Put(key, _) | Self::Delete(key) | Self::Retire(key)) = self;
        key
    }

    fn bytes(&self) -> usize {
        self.key().len() + if let Self::Put(_, value) = self { value.len() } else { 0 }
    }

    pub(crate) fn apply(self, state: &mut dyn kv::Write) {
        match self {
            Self::Put(key, value) => state.put(key.into(), value.into()),
            Self::Delete(key) => state.delete(key.into()),
            Self::Retire(prefix) => state.retire(prefix.into()),
        }
    }
}

impl Subject {
    /// As it is stored. See [`Post::under`].
    pub fn standing(self, state: &dyn kv::Read) -> Result<Standing> {
        match self {
            Self::Accounts => Ok(control::mirror::Accounts::read(state)?.standing()),
            Self::Namespace(id) => Ok(namespace::mirror::head(state, id)?.standing()),
        }
    }

    pub(crate) fn shelf(self) -> Shelf {
        match self {
            Self::Accounts => control::mirror::shelf(),
            Self::Namespace(id) => namespace::mirror::shelf(id),
        }
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Accounts => f.write_str("the accounts"),
            Self::Namespace(id) => id.fmt(f),
        }
    }
}
