//! One group's Raft log and vote, in the log family.
//!
//! | Key, after the group's id | Value |
//! |---|---|
//! | 0, index | an entry |
//! | 1 | the vote |
//! | 2 | the last entry known to be committed |
//! | 3 | the last entry purged |
//! | 4 | the last entry of a log that was erased |
//!
//! While the group runs, every write goes through the [`Journal`], which keeps them in order.

mod segments;
mod tail;

use std::fmt::Debug;
use std::io;
use std::ops::{Bound, Range, RangeBounds};
use std::sync::Arc;

use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::{LogIdOptionExt, LogState, RaftLogReader};
use parking_lot::Mutex;
use rocksdb::{DBRawIterator, WriteBatch};
use tokio::sync::watch;
use tokio::task::spawn_blocking;

use self::segments::Segments;
use self::tail::Tail;
use crate::db::{self, Db};
use crate::journal::Journal;
use crate::record::Record;
use crate::replica::InUse;
use crate::types::{Entry, LogId, Types, Vote};
use crate::{Fault, GroupId};

const ENTRY: u8 = 0;
const VOTE: u8 = 1;
const COMMITTED: u8 = 2;
const PURGED: u8 = 3;
const FLOOR: u8 = 4;

/// What one replication message carries, give or take its last entry.
const MESSAGE_BYTES: usize = 2 << 20;

pub(crate) struct Log {
    reader: Reader,
    segments: Segments,
    committed: Option<LogId>,
    journal: Arc<Journal>,
}

#[derive(Clone)]
pub(crate) struct Reader {
    db: Arc<Db>,
    group: GroupId,
    tail: Arc<Mutex<Tail>>,
    /// Replication asks for it around every read.
    vote: Arc<Mutex<Option<Vote>>>,
    _in_use: InUse,
}

impl Log {
    /// Blocks while it measures the stored entries.
    pub(crate) fn open(
        db: Arc<Db>,
        journal: Arc<Journal>,
        group: GroupId,
        in_use: InUse,
    ) -> Result<Self, Fault> {
        let vote = Arc::new(Mutex::new(vote(&db, group)?));
        let committed = db.load(db.log(), &db::prefix(group, COMMITTED))?;
        let mut segments = Segments::new(db.disk.budget);
        let reader = Reader { db, group, tail: Arc::default(), vote, _in_use: in_use };
        reader.visit(0..u64::MAX, |bytes| {
            segments.count(Entry::decode(bytes)?.log_id.index, bytes.len());
            Ok(true)
        })?;
        Ok(Self { reader, segments, committed, journal })
    }

    /// Follows the last index that need not be kept.
    pub(crate) fn expired(&self) -> watch::Receiver<Option<u64>> {
        self.segments.expired.subscribe()
    }

    /// Removes entries from one end of the log, together with a new purge mark if there is one.
    async fn remove(&self, indexes: Range<u64>, purged: Option<LogId>) -> io::Result<()> {
        let Reader { db, group, tail, .. } = &self.reader;
        let purged = purged.as_ref().map(Record::encode).transpose()?;
        let (from, to) = (entry_key(*group, indexes.start), entry_key(*group, indexes.end));
        let write = self.journal.write(|batch| {
            batch.delete_range_cf(db.log(), from, to);
            if let Some(purged) = purged {
                batch.put_cf(db.log(), db::prefix(*group, PURGED), purged);
            }
        });
        write.await?;
        tail.lock().remove(&indexes);
        Ok(())
    }
}

impl RaftLogStorage<Types> for Log {
    type LogReader = Reader;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let reader = self.reader.clone();
        Ok(spawn_blocking(move || bounds(&reader.db, reader.group)).await??)
    }

    async fn get_log_reader(&mut self) -> Reader {
        self.reader.clone()
    }

    async fn save_vote(&mut self, vote: &Vote) -> io::Result<()> {
        let Reader { db, group, .. } = &self.reader;
        let (key, value) = (db::prefix(*group, VOTE), vote.encode()?);
        self.journal.write(|batch| batch.put_cf(db.log(), key, value)).await?;
        *self.reader.vote.lock() = Some(*vote);
        Ok(())
    }

    /// A crash may leave an older mark. Recovery then learns the rest from the next leader.
    async fn save_committed(&mut self, committed: Option<LogId>) -> io::Result<()> {
        let Reader { db, group, .. } = &self.reader;
        let key = db::prefix(*group, COMMITTED);
        let value = committed.as_ref().map(Record::encode).transpose()?;
        self.journal.defer(|batch| match value {
            Some(value) => batch.put_cf(db.log(), key, value),
            None => batch.delete_cf(db.log(), key),
        });
        self.committed = committed;
        Ok(())
    }

    async fn read_committed(&mut self) -> io::Result<Option<LogId>> {
        Ok(self.committed)
    }

    async fn append<I>(&mut self, entries: I, flushed: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = Entry> + Send,
    {
        let Reader { db, group, tail, .. } = &self.reader;
        let mut records = Vec::new();
        for entry in entries {
            let (index, bytes) = (entry.log_id.index, entry.encode()?);
            self.segments.count(index, bytes.len());
            tail.lock().push(entry, bytes.len());
            records.push((entry_key(*group, index), bytes));
        }
        let (tail, count) = (tail.clone(), records.len());
        self.journal.submit(
            |batch| records.iter().for_each(|(key, bytes)| batch.put_cf(db.log(), key, bytes)),
            move |result| {
                if result.is_ok() {
                    tail.lock().written(count);
                }
                flushed.io_completed(result);
            },
        );
        Ok(())
    }

    async fn truncate_after(&mut self, last: Option<LogId>) -> io::Result<()> {
        self.remove(last.next_index()..u64::MAX, None).await
    }

    /// The effects of these entries were written earlier, so they are durable if this is.
    async fn purge(&mut self, last: LogId) -> io::Result<()> {
        self.remove(0..last.index + 1, Some(last)).await
    }
}

impl Reader {
    /// Shows stored entries to `visitor` for as long as it returns true.
    fn visit(
        &self,
        indexes: Range<u64>,
        mut visitor: impl FnMut(&[u8]) -> Result<bool, Fault>,
    ) -> Result<(), Fault> {
        let mut iterator = iterator(&self.db, self.group, indexes);
        iterator.seek_to_first();
        while let Some(bytes) = iterator.value()
            && visitor(bytes)?
        {
            iterator.next();
        }
        Ok(iterator.status()?)
    }

    /// The entries in `indexes`, up to the one that reaches `max_bytes` on disk or in the tail.
    async fn read(&self, indexes: Range<u64>, max_bytes: usize) -> io::Result<Vec<Entry>> {
        let (older, newer) = self.tail.lock().read(indexes, max_bytes);
        if older.is_empty() {
            return Ok(newer);
        }
        let reader = self.clone();
        let read = spawn_blocking(move || {
            let (mut entries, mut total) = (Vec::new(), 0);
            reader.visit(older, |bytes| {
                entries.push(Entry::decode(bytes)?);
                total += bytes.len();
                Ok(total < max_bytes)
            })?;
            if total < max_bytes {
                entries.extend(newer);
            }
            Ok(entries)
        });
        read.await?
    }
}

impl RaftLogReader<Types> for Reader {
    async fn try_get_log_entries<R>(&mut self, range: R) -> io::Result<Vec<Entry>>
    where
        R: RangeBounds<u64> + Clone + Debug + Send,
    {
        let start = match range.start_bound() {
            Bound::Included(&index) => index,
            Bound::Excluded(&index) => index.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&index) => index.saturating_add(1),
            Bound::Excluded(&index) => index,
            Bound::Unbounded => u64::MAX,
        };
        self.read(start..end, usize::MAX).await
    }

    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<Entry>> {
        self.read(start..end, MESSAGE_BYTES).await
    }

    async fn read_vote(&mut self) -> io::Result<Option<Vote>> {
        Ok(*self.vote.lock())
    }
}

fn iterator(db: &Db, group: GroupId, indexes: Range<u64>) -> DBRawIterator<'_> {
    let mut options = db::between(entry_key(group, indexes.start), entry_key(group, indexes.end));
    options.fill_cache(false);
    db.rocks.raw_iterator_cf_opt(db.log(), options)
}

fn bounds(db: &Db, group: GroupId) -> Result<LogState<Types>, Fault> {
    let purged = db.load(db.log(), &db::prefix(group, PURGED))?;
    let mut iterator = iterator(db, group, 0..u64::MAX);
    iterator.seek_to_last();
    iterator.status()?;
    let last = iterator.value().map(Entry::decode).transpose()?.map(|entry| entry.log_id);
    Ok(LogState { last_purged_log_id: purged, last_log_id: last.or(purged) })
}

pub(crate) fn last_id(db: &Db, group: GroupId) -> Result<Option<LogId>, Fault> {
    Ok(bounds(db, group)?.last_log_id)
}

pub(crate) fn vote(db: &Db, group: GroupId) -> Result<Option<Vote>, Fault> {
    db.load(db.log(), &db::prefix(group, VOTE))
}

pub(crate) fn floor(db: &Db, group: GroupId) -> Result<Option<LogId>, Fault> {
    db.load(db.log(), &db::prefix(group, FLOOR))
}

/// The writes that erase a stopped log. Its vote and its end are kept: they are promises.
pub(crate) fn forget(
    db: &Db,
    group: GroupId,
    floor: Option<LogId>,
) -> Result<impl FnOnce(&mut WriteBatch), Fault> {
    let floor = floor.as_ref().map(Record::encode).transpose()?;
    Ok(move |batch: &mut WriteBatch| {
        batch.delete_range_cf(db.log(), db::prefix(group, ENTRY), db::prefix(group, VOTE));
        batch.delete_range_cf(db.log(), db::prefix(group, COMMITTED), db::prefix(group, FLOOR));
        if let Some(floor) = floor {
            batch.put_cf(db.log(), db::prefix(group, FLOOR), floor);
        }
    })
}

/// Adds an entry that no leader wrote to a stopped log, behind `last`, which may be in the state
/// alone.
pub(crate) fn forge(
    db: &Db,
    group: GroupId,
    last: Option<LogId>,
    entry: &Entry,
    vote: &Vote,
) -> Result<(), Fault> {
    let mut batch = WriteBatch::new();
    if let Some(last) = last
        && last_id(db, group)? < Some(last)
    {
        batch.delete_range_cf(db.log(), db::prefix(group, ENTRY), db::prefix(group, VOTE));
        batch.put_cf(db.log(), db::prefix(group, PURGED), last.encode()?);
    }
    batch.put_cf(db.log(), entry_key(group, entry.log_id.index), entry.encode()?);
    batch.put_cf(db.log(), db::prefix(group, VOTE), vote.encode()?);
    db.write_durably(batch)
}

fn entry_key(group: GroupId, index: u64) -> Vec<u8> {
    [&db::prefix(group, ENTRY)[..], &index.to_be_bytes()].concat()
}
