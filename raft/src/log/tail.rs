//! The newest entries of a log, in memory, so that apply and replication seldom read the database.

use std::collections::VecDeque;
use std::ops::Range;

use crate::types::Entry;

const KEEP_BYTES: usize = 2 << 20;
const KEEP_ENTRIES: usize = 1024;

/// Always a suffix of the log. It holds every entry that the database does not have yet.
#[derive(Default)]
pub(super) struct Tail {
    /// Each with its encoded size.
    entries: VecDeque<(Entry, usize)>,
    bytes: usize,
    /// How many at the back are still on their way to the database.
    unwritten: usize,
}

impl Tail {
    pub(super) fn push(&mut self, entry: Entry, bytes: usize) {
        self.entries.push_back((entry, bytes));
        self.bytes += bytes;
        self.unwritten += 1;
    }

    /// Notes that the database has `count` more entries, and lets go of those over the limits.
    pub(super) fn written(&mut self, count: usize) {
        self.unwritten -= count;
        while self.entries.len() > self.unwritten
            && (self.bytes > KEEP_BYTES || self.entries.len() > KEEP_ENTRIES)
            && let Some((_, bytes)) = self.entries.pop_front()
        {
            self.bytes -= bytes;
        }
    }

    pub(super) fn remove(&mut self, indexes: &Range<u64>) {
        self.entries.retain(|(entry, _)| !indexes.contains(&entry.log_id.index));
        self.bytes = self.entries.iter().map(|(_, bytes)| bytes).sum();
    }

    /// Splits `indexes` into the older part, which only the database can have, and the entries of
    /// the rest. Those end with the one that reaches `max_bytes`.
    pub(super) fn read(&self, indexes: Range<u64>, max_bytes: usize) -> (Range<u64>, Vec<Entry>) {
        let first = self.entries.front().map_or(u64::MAX, |(entry, _)| entry.log_id.index);
        let start = self.entries.partition_point(|(entry, _)| entry.log_id.index < indexes.start);
        let mut found = Vec::new();
        let mut total = 0;
        for (entry, bytes) in self.entries.range(start..) {
            if entry.log_id.index >= indexes.end || total >= max_bytes {
                break;
            }
            found.push(entry.clone());
            total += bytes;
        }
        (indexes.start..indexes.end.min(first), found)
    }
}
