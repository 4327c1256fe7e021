//! Group commit for content. An object for each small file would cost two fsyncs or a round trip to
//! S3, so the chunks of a namespace that are waiting together share a pack. None waits for company.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tidemark_protocol::{Chunk, NamespaceId, limits};
use tokio::sync::oneshot;

use super::{Key, Object, Purpose, Store, StoreError};
use crate::namespace::{Location, Placement, Round};

const FORMAT: &[u8] = &[1];

/// A pack takes batches until it would pass this size.
const PACK_BYTES: usize = 16 << 20;

/// Packs of one namespace in flight, when only small batches wait...
const WRITERS: usize = 2;

/// ...and when there is enough for a pack that is worth its overhead.
const BULK_WRITERS: usize = 16;
const BULK_BYTES: usize = 1 << 20;

/// 96 random bits, so that no name is used twice, even by a cluster restored from a copy; and then
/// the round of collection in which it was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct PackId(pub u128);

impl PackId {
    fn new(round: Round) -> Self {
        Self(rand::random::<u128>() << 32 | u128::from(round.0))
    }

    pub(crate) fn round(self) -> Round {
        Round(self.0 as u32)
    }
}

/// Sealed chunks that will lie side by side.
pub struct Batch {
    namespace: NamespaceId,
    round: Round,
    sealed: Vec<u8>,
    /// Each with its sealed length.
    chunks: Vec<(Chunk, u32)>,
}

impl Batch {
    /// The caller has verified each chunk's content. This is work for a blocking thread.
    pub fn seal(
        (namespace, round): (NamespaceId, Round),
        key: &Key,
        chunks: &[(Chunk, Bytes)],
    ) -> Self {
        let mut sealed = Vec::with_capacity(
            chunks.iter().map(|(_, plain)| plain.len() + Key::OVERHEAD_BYTES).sum(),
        );
        let chunks = chunks.iter().map(|&(chunk, ref plain)| {
            let start = sealed.len();
            key.seal(Purpose::Chunk(namespace, chunk.hash), plain, &mut sealed);
            (chunk, (sealed.len() - start) as u32)
        });
        Self { namespace, round, chunks: chunks.collect(), sealed }
    }

    pub fn empty(namespace: NamespaceId, round: Round) -> Self {
        Self { namespace, round, sealed: Vec::new(), chunks: Vec::new() }
    }

    /// Adds a chunk of another pack, unopened.
    pub fn push_sealed(&mut self, chunk: Chunk, sealed: &[u8]) {
        self.sealed.extend_from_slice(sealed);
        self.chunks.push((chunk, sealed.len() as u32));
    }

    /// Whether another chunk might not fit in its pack.
    pub fn is_full(&self) -> bool {
        self.sealed.len() + limits::CHUNK_BYTES as usize >= PACK_BYTES
    }
}

type Written = Result<Vec<Placement>, StoreError>;

#[derive(Default)]
struct Queue {
    waiting: VecDeque<(Batch, oneshot::Sender<Written>)>,
    waiting_bytes: usize,
    writers: usize,
}

/// Callers bound how much waits here.
#[derive(Clone)]
pub struct Packer {
    store: Store,
    queues: Arc<Mutex<HashMap<NamespaceId, Queue>>>,
}

impl Packer {
    pub fn new(store: Store) -> Self {
        Self { store, queues: Arc::default() }
    }

    /// Returns once the chunks are durable.
    pub async fn write(&self, batch: Batch) -> Written {
        if batch.chunks.is_empty() {
            return Ok(Vec::new());
        }
        let (sender, written) = oneshot::channel();
        let namespace = batch.namespace;
        {
            let mut queues = self.queues.lock();
            let queue = queues.entry(namespace).or_default();
            queue.waiting_bytes += batch.sealed.len();
            queue.waiting.push_back((batch, sender));
            if queue.writers
                < if queue.waiting_bytes >= BULK_BYTES { BULK_WRITERS } else { WRITERS }
            {
                queue.writers += 1;
                tokio::spawn(self.clone().drain(namespace));
            }
        }
        written.await.expect("a writer answers each batch that it takes")
    }

    async fn drain(self, namespace: NamespaceId) {
        while let Some(batches) = self.take(namespace) {
            let latest = batches.iter().map(|(batch, _)| batch.round).max();
            let pack = PackId::new(latest.unwrap_or_default());
            let mut parts = vec![Bytes::from_static(FORMAT)];
            let mut offset = FORMAT.len() as u32;
            let mut answers = Vec::with_capacity(batches.len());
            for (batch, sender) in batches {
                let placements = batch.chunks.into_iter().map(|(chunk, length)| {
                    offset += length;
                    Placement {
                        chunk,
                        location: Location { pack, offset: offset - length, length },
                        damaged: false,
                    }
                });
                answers.push((sender, placements.collect()));
                parts.push(batch.sealed.into());
            }
            let stored = self.store.put(Object::Pack(namespace, pack), parts).await;
            for (sender, placements) in answers {
                sender.send(stored.clone().map(|()| placements)).ok();
            }
        }
    }

    /// The next pack's batches. With none left, this writer retires.
    fn take(&self, namespace: NamespaceId) -> Option<Vec<(Batch, oneshot::Sender<Written>)>> {
        let mut queues = self.queues.lock();
        let Entry::Occupied(mut entry) = queues.entry(namespace) else { return None };
        let queue = entry.get_mut();
        let (mut batches, mut bytes) = (Vec::new(), 0);
        while let Some(next) = queue
            .waiting
            .pop_front_if(|(batch, _)| bytes == 0 || bytes + batch.sealed.len() <= PACK_BYTES)
        {
            bytes += next.0.sealed.len();
            batches.push(next);
        }
        queue.waiting_bytes -= bytes;
        if batches.is_empty() {
            queue.writers -= 1;
            if queue.writers == 0 {
                entry.remove();
            }
            return None;
        }
        Some(batches)
    }
}
