//! Reads of a group's state as it was at one moment.

use std::cell::Cell;
use std::sync::Arc;
use std::{fmt, iter, mem};

use rocksdb::{ErrorKind, ReadOptions, ReadTier, Snapshot};

use super::space::Keys;
use crate::Fault;
use crate::db::{self, Db};
use crate::kv::{Pair, Read, Scan};

/// A page of a Raft snapshot ends with the pair that reaches this size.
const PAGE_BYTES: usize = 1 << 20;

/// A group's key space, frozen between two log entries. Cloning it is cheap.
///
/// A read may wait for the disk. While a view lives, the database stays open and keeps every value
/// that the view can see, so it should not be kept for long.
#[derive(Clone)]
pub struct View(Arc<Frozen>);

/// Each field borrows from the next, and they are dropped in this order.
struct Frozen {
    options: ReadOptions,
    snapshot: Snapshot<'static>,
    db: Arc<Db>,
    keys: Keys,
}

impl View {
    pub(super) fn new(db: Arc<Db>, keys: Keys) -> Self {
        // SAFETY: the snapshot borrows the database inside the `Arc`, which does not move. `Frozen`
        // holds that `Arc` until after it has dropped the snapshot, and never lends the snapshot out.
        let snapshot =
            unsafe { mem::transmute::<Snapshot<'_>, Snapshot<'static>>(db.rocks.snapshot()) };
        let mut options = ReadOptions::default();
        options.set_snapshot(&snapshot);
        Self(Arc::new(Frozen { options, snapshot, db, keys }))
    }

    /// The same state, for a thread that must not wait. A read fails with [`Fault::NotAtHand`] if it
    /// needs the disk, is a scan, or comes after some dozens of others. Most requests need only a few
    /// cached keys, and a hop to another thread would cost more than they do.
    pub fn at_hand(&self) -> impl Scan + '_ {
        let mut options = ReadOptions::default();
        options.set_snapshot(&self.0.snapshot);
        options.set_read_tier(ReadTier::BlockCache);
        AtHand { view: &self.0, options, allowance: Cell::new(AtHand::ALLOWANCE_BYTES) }
    }

    pub(super) fn is_empty(&self) -> Result<bool, Fault> {
        Ok(self.scan(&[], &[], 1)?.is_empty())
    }

    /// The whole key space in order, in pages of bounded size.
    pub(crate) fn pages(self) -> impl Iterator<Item = Result<Vec<Pair>, Fault>> {
        let mut from = Some(Vec::new());
        iter::from_fn(move || {
            let page = self.collect(&[], &from.take()?, usize::MAX, PAGE_BYTES);
            if let Ok(pairs) = &page {
                let (last, _) = pairs.last()?;
                from = Some([last.as_slice(), &[0]].concat());
            }
            Some(page)
        })
    }

    fn collect(
        &self,
        prefix: &[u8],
        from: &[u8],
        max_pairs: usize,
        max_bytes: usize,
    ) -> Result<Vec<Pair>, Fault> {
        let Frozen { snapshot, db, keys, .. } = &*self.0;
        let (start, end) = (keys.full(from.max(prefix)), keys.end(prefix));
        if start >= end || max_pairs == 0 {
            return Ok(Vec::new());
        }
        let mut iterator = snapshot.raw_iterator_cf_opt(db.state(), db::between(start, end));
        iterator.seek_to_first();
        let (mut pairs, mut bytes) = (Vec::new(), 0);
        while let Some((key, value)) = iterator.item() {
            bytes += key.len() + value.len();
            pairs.push((keys.strip(key).to_vec(), value.to_vec()));
            // One step more could cross any number of deleted keys.
            if pairs.len() == max_pairs || bytes >= max_bytes {
                break;
            }
            iterator.next();
        }
        iterator.status()?;
        Ok(pairs)
    }
}

impl Read for View {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, Fault> {
        self.0.keys.get(&self.0.db, key, &self.0.options)
    }
}

impl Scan for View {
    fn scan(&self, prefix: &[u8], from: &[u8], limit: usize) -> Result<Vec<Pair>, Fault> {
        self.collect(prefix, from, limit, usize::MAX)
    }
}

struct AtHand<'a> {
    view: &'a Frozen,
    options: ReadOptions,
    allowance: Cell<usize>,
}

impl AtHand<'_> {
    const ALLOWANCE_BYTES: usize = 64 << 10;
    /// What a read is charged on top of its value.
    const READ_BYTES: usize = 1 << 10;
}

impl Read for AtHand<'_> {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, Fault> {
        let value = match self.view.keys.get(&self.view.db, key, &self.options) {
            Err(Fault::Database(error)) if error.kind() == ErrorKind::Incomplete => {
                Err(Fault::NotAtHand)
            }
            other => other,
        }?;
        let cost = Self::READ_BYTES + value.as_ref().map_or(0, Vec::len);
        self.allowance.set(self.allowance.get().checked_sub(cost).ok_or(Fault::NotAtHand)?);
        Ok(value)
    }
}

impl Scan for AtHand<'_> {
    fn scan(&self, _: &[u8], _: &[u8], _: usize) -> Result<Vec<Pair>, Fault> {
        Err(Fault::NotAtHand)
    }
}

impl fmt::Debug for View {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("View").finish_non_exhaustive()
    }
}
