//! The names of nodes and groups.

use std::fmt;

use serde::{Deserialize, Serialize};

/// One data directory's identity. A wiped node has lost its votes, so it returns under a new id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct NodeId(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct GroupId(pub u32);

impl NodeId {
    /// Draws an id that survives a JSON reader which holds numbers as doubles.
    pub(crate) fn random() -> Self {
        Self(rand::random_range(1..1 << f64::MANTISSA_DIGITS))
    }
}

impl From<u64> for NodeId {
    fn from(id: u64) -> Self {
        Self(id)
    }
}

impl fmt::Display for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Display for GroupId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
