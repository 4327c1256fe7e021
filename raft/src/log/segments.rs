//! Decides how much of a log to keep: the segment that is filling and the one before it, so that a
//! replica which lags a little needs no snapshot. Openraft's own policy counts entries alone, and
//! ours differ in size a millionfold.

use tokio::sync::watch;

use crate::disk::Budget;

pub(super) struct Segments {
    budget: Budget,
    bytes: u64,
    entries: u64,
    /// The last index of the newest full segment.
    sealed: Option<u64>,
    /// The last index that need not be kept.
    pub expired: watch::Sender<Option<u64>>,
}

impl Segments {
    pub(super) fn new(budget: Budget) -> Self {
        Self { budget, bytes: 0, entries: 0, sealed: None, expired: watch::Sender::new(None) }
    }

    pub(super) fn count(&mut self, index: u64, bytes: usize) {
        self.bytes += bytes as u64;
        self.entries += 1;
        if self.bytes >= self.budget.segment_bytes || self.entries >= self.budget.segment_entries {
            (self.bytes, self.entries) = (0, 0);
            self.expired.send_replace(self.sealed.replace(index));
        }
    }
}
