//! Notices that the database has lost writes that it had synced.
//!
//! RocksDB cannot: a write-ahead log or a manifest that was cut short looks like one that a power
//! cut tore. A node that went on would have forgotten votes and acknowledged entries.
//!
//! So each sync is counted twice. A [`Tally`] in each column family is part of the synced write. The
//! mark, in a file beside RocksDB's own, is raised after the sync and left for the kernel to write
//! back. The mark may lag, but only a loss puts it ahead of the tally. A copy of the whole directory
//! has both, and only peers can tell that it is old.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use parking_lot::Mutex;
use rocksdb::MergeOperands;
use serde::{Deserialize, Serialize};

use crate::{Fault, codec};

pub(crate) const MARK_FILE: &str = "synced";

/// A mark that no later syncs can reach.
const DISOWNED: u64 = u64::MAX;

/// Each sync merges one of these in, so a sync that is missing from the middle shows too.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Tally {
    pub count: u64,
    /// The number of the latest.
    pub last: u64,
}

impl Tally {
    /// For RocksDB, which reports a `None` as corruption.
    pub(crate) fn merge(_: &[u8], held: Option<&[u8]>, new: &MergeOperands) -> Option<Vec<u8>> {
        let sum = held.into_iter().chain(new).try_fold(Self::default(), |sum, bytes| {
            let Self { count, last } = codec::decode(bytes).ok()?;
            Some(Self { count: sum.count + count, last })
        });
        codec::encode(&sum?).ok()
    }
}

pub(crate) struct Syncs {
    /// How many the database is sure to have.
    made: AtomicU64,
    mark: Mutex<Mark>,
}

struct Mark {
    file: File,
    level: u64,
}

impl Syncs {
    /// A mark that is missing or unreadable proves nothing, and is begun again.
    pub(crate) fn open(dir: &Path, made: u64) -> io::Result<Self> {
        let mut options = File::options();
        let mut file = options.read(true).write(true).create(true).open(dir.join(MARK_FILE))?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        let level = codec::decode(&bytes).map_or(0, u64::from_be_bytes);
        let mut mark = Mark { file, level };
        mark.set(if level > made { DISOWNED } else { made })?;
        mark.file.sync_all()?;
        Ok(Self { made: made.into(), mark: Mutex::new(mark) })
    }

    pub(crate) fn made(&self) -> u64 {
        self.made.load(SeqCst)
    }

    /// Notes that the sync of this number has returned.
    pub(crate) fn note(&self, number: u64) -> Result<(), Fault> {
        self.made.fetch_max(number, SeqCst);
        let mut mark = self.mark.lock();
        let level = mark.level.max(number);
        mark.set(level).map_err(Fault::Mark)
    }

    /// Fails if more syncs were `witnessed` than the database has, and from then on until
    /// [`Self::forgive`], even after a restart.
    pub(crate) fn check(&self, witnessed: u64) -> Result<(), Fault> {
        let mut mark = self.mark.lock();
        if witnessed > self.made() {
            mark.set(DISOWNED).map_err(Fault::Mark)?;
        }
        if mark.level == DISOWNED { Err(Fault::Forgot) } else { Ok(()) }
    }

    /// Only for a node that will never again meet those to whom it made promises.
    pub(crate) fn forgive(&self) -> Result<(), Fault> {
        let mut mark = self.mark.lock();
        mark.set(self.made()).and_then(|()| mark.file.sync_all()).map_err(Fault::Mark)
    }
}

impl Mark {
    /// In place and at a fixed width, so that it needs no room on the disk and cannot tear.
    fn set(&mut self, level: u64) -> io::Result<()> {
        self.level = level;
        self.file.rewind()?;
        self.file.write_all(&codec::encode(&level.to_be_bytes()).map_err(io::Error::other)?)
    }
}
