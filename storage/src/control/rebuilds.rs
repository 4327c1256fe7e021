//! How often an admin has asked for the search index to be rebuilt. An index's name holds the count,
//! so each node sees for itself that its own is out of date, even one that was down at the time.

use tidemark_raft::{Fault, kv};

use super::Reader;
use crate::record::Key;

fn key() -> Key<u64> {
    Key::new(50)
}

pub(super) fn ask(state: &mut dyn kv::Write) -> Result<(), Fault> {
    let count = key().get(state)?.unwrap_or_default();
    key().put(state, &(count + 1))
}

impl Reader<'_> {
    pub fn rebuilds(self) -> Result<u64, Fault> {
        Ok(key().get(self.0)?.unwrap_or_default())
    }
}
