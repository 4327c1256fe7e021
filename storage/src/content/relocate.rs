//! Moving a store to another place while it is in use.
//!
//! Objects never change, so a move copies what is there, then what was written meanwhile, and holds
//! writes back only for the last few. Every object is read back and compared. Until the switch the old
//! place is whole, so a move can stop anywhere; the next one uploads only what is missing or wrong.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use futures::{Stream, StreamExt, TryStreamExt, future, stream};

use super::place::{MARKER, Place};
use super::{Object, Store, StoreError, StoreOptions};

const PARALLEL_COPIES: usize = 8;

/// Rounds of catching up, at most, before writes are held back for the rest.
const ROUNDS: usize = 20;

#[derive(Default)]
pub struct MoveProgress {
    /// Known to be right at the new place.
    pub verified_objects: AtomicU64,
    pub verified_bytes: AtomicU64,
    pub uploaded_bytes: AtomicU64,
    /// What the old place held at the start.
    pub total_bytes: AtomicU64,
}

/// One at a time for each store. Dropping it abandons it.
pub struct Move {
    store: Store,
    from: Arc<Place>,
    to: Arc<Place>,
    progress: Arc<MoveProgress>,
}

impl Move {
    pub async fn begin(
        store: &Store,
        options: &StoreOptions,
        progress: Arc<MoveProgress>,
    ) -> Result<Self, StoreError> {
        let from = store.place();
        let to = Arc::new(Place::open(options, &from.folder)?);
        from.check().await?;
        let probe = Object::Probe(rand::random()).name();
        to.put(&probe, Vec::new()).await?;
        let is_the_same = from.size(&probe).await?.is_some();
        to.delete(&probe).await?;
        if is_the_same {
            return Err(StoreError::Setting(format!("{} is where the store already is", to.url)));
        }
        *store.0.written.lock() = Some(Vec::new());
        Ok(Self { store: store.clone(), from, to, progress })
    }

    /// Copies everything, and switches if `record` succeeds. That must durably note the new place: it
    /// runs when both places are whole and nothing is being written.
    pub async fn finish<E: From<StoreError>>(
        self,
        record: impl Future<Output = Result<(), E>>,
    ) -> Result<(), E> {
        let total = self.from.list().try_fold(0, |sum, (_, size)| future::ok(sum + size)).await?;
        self.progress.total_bytes.store(total, Relaxed);
        self.copy_all(self.from.list().map_ok(|(name, _)| name)).await?;
        for _ in 0..ROUNDS {
            if self.catch_up().await? <= PARALLEL_COPIES {
                break;
            }
        }

        let quiet = self.store.0.writing.write().await;
        self.catch_up().await?;
        // Had the old place gone away meanwhile, its objects would have passed for deleted.
        self.from.check().await?;
        self.to.claim().await?;
        record.await?;
        *self.store.0.place.lock() = self.to.clone();
        drop(quiet);

        // From here on the old place is stale, and no server must take it for the store.
        Ok(self.from.delete(MARKER).await?)
    }

    /// Gives how many objects had been written.
    async fn catch_up(&self) -> Result<usize, StoreError> {
        let written = self.store.0.written.lock().replace(Vec::new()).unwrap_or_default();
        let count = written.len();
        self.copy_all(stream::iter(written).map(|object| Ok(object.name()))).await?;
        Ok(count)
    }

    async fn copy_all(
        &self,
        names: impl Stream<Item = Result<String, StoreError>>,
    ) -> Result<(), StoreError> {
        let names = names.try_filter(|name| future::ready(name != MARKER));
        names.try_for_each_concurrent(PARALLEL_COPIES, |name| self.copy(name)).await
    }

    async fn copy(&self, name: String) -> Result<(), StoreError> {
        let Some(bytes) = self.from.get(&name).await? else {
            // Deleted since it was listed, unless the whole place is away.
            return self.from.check().await;
        };
        if self.to.get(&name).await?.as_ref() != Some(&bytes) {
            self.to.put(&name, vec![bytes.clone()]).await?;
            self.progress.uploaded_bytes.fetch_add(bytes.len() as u64, Relaxed);
            if self.to.get(&name).await?.as_ref() != Some(&bytes) {
                return Err(StoreError::Lost(name));
            }
        }
        self.progress.verified_objects.fetch_add(1, Relaxed);
        self.progress.verified_bytes.fetch_add(bytes.len() as u64, Relaxed);
        Ok(())
    }
}

impl Drop for Move {
    fn drop(&mut self) {
        *self.store.0.written.lock() = None;
    }
}
