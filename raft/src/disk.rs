//! The data directory: who holds it, and how much of its disk may be used.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::Path;

use crate::Error;

const MIB: u64 = 1 << 20;

/// The sizes that follow from the size of the disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Budget {
    /// The state's memtable. RocksDB's other sizes are multiples of it.
    pub memtable_bytes: u64,
    /// A group keeps between one and two segments of its log. Either limit ends a segment.
    pub segment_bytes: u64,
    pub segment_entries: u64,
    /// Commands are refused while less is free. RocksDB stops for good when a write fails, so this
    /// is the room for flushes and compactions that are already due.
    pub reserve_bytes: u64,
}

impl Budget {
    pub(crate) fn for_disk(total_bytes: u64) -> Self {
        let memtable_bytes = (total_bytes / 128).clamp(MIB, 32 * MIB);
        Self {
            memtable_bytes,
            segment_bytes: 2 * memtable_bytes,
            segment_entries: 50_000,
            reserve_bytes: 16 * memtable_bytes,
        }
    }
}

/// An exclusive hold on the data directory.
pub(crate) struct Disk {
    dir: File,
    pub budget: Budget,
}

impl Disk {
    /// Creates the directory if need be, and locks it.
    pub(crate) fn claim(path: &Path) -> Result<Self, Error> {
        let unusable = |error| Error::Directory { path: path.to_owned(), error };
        create_durably(path).map_err(unusable)?;
        let dir = File::open(path).map_err(unusable)?;
        dir.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => Error::Locked(path.to_owned()),
            TryLockError::Error(error) => unusable(error),
        })?;
        let stats = rustix::fs::fstatvfs(&dir).map_err(|errno| unusable(errno.into()))?;
        Ok(Self { dir, budget: Budget::for_disk(stats.f_blocks.saturating_mul(stats.f_frsize)) })
    }

    pub(crate) fn is_nearly_full(&self) -> bool {
        self.has_less_than(self.budget.reserve_bytes)
    }

    /// Other writers stop here, sooner than commands do, so that those which free space still run.
    pub(crate) fn is_crowded(&self) -> bool {
        self.has_less_than(self.budget.reserve_bytes / 2 * 3)
    }

    /// One system call, which the kernel answers from memory. If it fails, the write will say why.
    fn has_less_than(&self, bytes: u64) -> bool {
        rustix::fs::fstatvfs(&self.dir)
            .is_ok_and(|it| it.f_bavail.saturating_mul(it.f_frsize) < bytes)
    }
}

impl Drop for Disk {
    /// Closing is not enough: a child process between fork and exec would keep the lock.
    fn drop(&mut self) {
        self.dir.unlock().ok();
    }
}

/// RocksDB syncs its own directory, but not the names that lead to it.
fn create_durably(path: &Path) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let missing = path.ancestors().take_while(|dir| !dir.exists()).count();
    fs::create_dir_all(&path)?;
    path.ancestors().skip(1).take(missing).try_for_each(|parent| File::open(parent)?.sync_all())
}
