use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Fault, kv};

/// What the leader adds to each log entry, so that a machine needs no clock and no randomness.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    /// The leader's wall clock, in milliseconds since 1970, or its peers' if it is far from theirs.
    /// It may fall from one entry to the next.
    pub time_ms: i64,
    /// A random mark, renewed whenever a node starts or wins an election. A term cannot serve: a
    /// cluster restored from a copy counts through the same terms again.
    pub era: u32,
}

/// The logic that a group replicates. All of its state is in the key space that it is handed.
pub trait Machine: Send + Sync + 'static {
    type Command: Serialize + DeserializeOwned + Send + Sync + 'static;
    /// The answer for the proposer. A refusal is a reply like any other.
    type Reply: Serialize + DeserializeOwned + Send + 'static;

    /// Runs one command. The outcome must depend on the arguments alone, on every replica.
    fn apply(
        &self,
        state: &mut dyn kv::Write,
        stamp: Stamp,
        command: Self::Command,
    ) -> Result<Self::Reply, Fault>;

    /// Commands with different keys take turns in the queue, so that none can starve the others.
    fn queue_key(_command: &Self::Command) -> u64 {
        0
    }

    /// Called on every replica once the commands behind `replies` show in new views, and before any
    /// proposer hears of them. It must not block.
    fn applied(&self, replies: &[Self::Reply]);

    /// Called once the whole state has been replaced or erased. It must not block.
    fn replaced(&self);
}
