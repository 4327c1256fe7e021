//! Reads of a group's state as it was at one moment.

use std::sync::Arc;
use std::{fmt, iter, mem};

use rocksdb::{ReadOptions, Snapshot};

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

impl fmt::Debug for View {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("View").finish_non_exhaustive()
    }
}
