//! The audit record of collection: the reports of its latest passes.

use tidemark_raft::{Fault, kv};

use super::Reader;
use crate::record::Key;
use crate::{Page, Paging};

const KEPT: u64 = 10_000;

fn count() -> Key<u64> {
    Key::new(13).and([0])
}

/// Newest first. A report is the JSON that the API gives, so it can gain fields.
fn reports() -> Key<String> {
    Key::new(13).and([1])
}

pub(super) fn record(state: &mut dyn kv::Write, report: &String) -> Result<(), Fault> {
    let number = count().get(state)?.unwrap_or_default();
    let key = |number: u64| reports().and((!number).to_be_bytes());
    if let Some(oldest) = number.checked_sub(KEPT) {
        key(oldest).delete(state);
    }
    key(number).put(state, report)?;
    count().put(state, &(number + 1))
}

impl Reader<'_> {
    pub fn passes(self, paging: &Paging) -> Result<Page<String>, Fault> {
        reports().scan(self.0, &paging.from, paging.limit)
    }
}
