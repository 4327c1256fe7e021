//! Reading chunks back. Neighbours in a pack are fetched in one request, whatever order they were
//! asked for in.

use std::collections::HashMap;

use bytes::{Buf, Bytes, BytesMut};
use futures::{StreamExt, TryStreamExt, stream};
use tidemark_protocol::{Hash, NamespaceId};

use super::{Key, Object, Purpose, SealError, Store, StoreError};
use crate::namespace::Placement;

/// Reading this much that nobody wants is cheaper than another request.
const GAP_BYTES: u32 = 16 << 10;

const PARALLEL_READS: usize = 16;

#[derive(Debug, thiserror::Error)]
pub enum FetchError {
    #[error(transparent)]
    Store(StoreError),
    /// No retry will help until somebody uploads these chunks again.
    #[error("chunk {} is damaged: {reason}", .placements[0].chunk.hash)]
    Damaged { placements: Vec<Placement>, reason: String },
}

/// The content of each chunk, in order. All of it is held in memory at once.
///
/// A chunk was verified against its hash before it was sealed under it, so opening it proves both.
pub async fn fetch(
    store: &Store,
    namespace: NamespaceId,
    key: &Key,
    wanted: &[Placement],
) -> Result<Vec<Bytes>, FetchError> {
    let mut sorted = wanted.to_vec();
    sorted.sort_unstable_by_key(|placement| placement.location);
    sorted.dedup();
    let runs: Vec<_> = sorted.chunk_by(are_neighbours).map(<[_]>::to_vec).collect();
    let reads = stream::iter(runs).map(|run| read(store, namespace, run));
    let runs: Vec<_> = reads.buffer_unordered(PARALLEL_READS).try_collect().await?;

    let key = key.clone();
    let opening = tokio::task::spawn_blocking(move || {
        let mut opened = HashMap::new();
        for (run, bytes) in runs {
            open(namespace, &key, &run, bytes, &mut opened)?;
        }
        Ok(opened)
    });
    let opened = opening.await.expect("opening does not panic")?;
    Ok(wanted.iter().map(|placement| opened[&placement.chunk.hash].clone()).collect())
}

fn end(placement: &Placement) -> u32 {
    placement.location.offset + placement.location.length
}

fn are_neighbours(first: &Placement, second: &Placement) -> bool {
    first.location.pack == second.location.pack && second.location.offset <= end(first) + GAP_BYTES
}

async fn read(
    store: &Store,
    namespace: NamespaceId,
    run: Vec<Placement>,
) -> Result<(Vec<Placement>, Bytes), FetchError> {
    let first = run[0].location;
    let range = u64::from(first.offset)..u64::from(end(&run[run.len() - 1]));
    match store.get_range(Object::Pack(namespace, first.pack), range).await {
        Ok(bytes) => Ok((run, bytes)),
        Err(lost @ StoreError::Lost(_)) => {
            Err(FetchError::Damaged { placements: run, reason: lost.to_string() })
        }
        Err(error) => Err(FetchError::Store(error)),
    }
}

fn open(
    namespace: NamespaceId,
    key: &Key,
    run: &[Placement],
    bytes: Bytes,
    opened: &mut HashMap<Hash, Bytes>,
) -> Result<(), FetchError> {
    let (mut bytes, mut offset) = (BytesMut::from(bytes), run[0].location.offset);
    for placement @ Placement { chunk, location } in run {
        bytes.advance((location.offset - offset) as usize);
        offset = end(placement);
        let sealed = bytes.split_to(location.length as usize);
        let damaged = |error: SealError| FetchError::Damaged {
            placements: vec![*placement],
            reason: error.to_string(),
        };
        opened.insert(
            chunk.hash,
            key.open(Purpose::Chunk(namespace, chunk.hash), sealed).map_err(damaged)?,
        );
    }
    Ok(())
}
