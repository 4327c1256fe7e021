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

/// Opening less takes about as long as a hop to another thread.
const LIGHT_BYTES: u32 = 16 << 10;

/// Why a chunk cannot be read from a store that is there.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Damage {
    #[error("{0}")]
    Lost(StoreError),
    #[error(transparent)]
    Altered(#[from] SealError),
}

type Run = (Vec<Placement>, Result<Bytes, Damage>);

/// The content of each chunk, in order. All of it is held in memory at once.
///
/// A chunk was verified against its hash before it was sealed under it, so opening it proves both.
pub async fn fetch(
    store: &Store,
    namespace: NamespaceId,
    key: &Key,
    wanted: &[Placement],
) -> Result<Vec<Result<Bytes, Damage>>, StoreError> {
    let (runs, key) = (read_runs(store, namespace, wanted).await?, key.clone());
    let open_all = move || -> HashMap<_, _> {
        runs.into_iter().flat_map(|run| open(namespace, &key, run)).collect()
    };
    let opened = match wanted {
        [only] if only.chunk.size <= LIGHT_BYTES => open_all(),
        _ => tokio::task::spawn_blocking(open_all).await.expect("opening does not panic"),
    };
    Ok(wanted.iter().map(|placement| opened[&placement.chunk.hash].clone()).collect())
}

/// The chunks as they are stored, unchecked. Those whose packs are lost are left out.
pub async fn fetch_sealed(
    store: &Store,
    namespace: NamespaceId,
    wanted: &[Placement],
) -> Result<HashMap<Hash, Bytes>, StoreError> {
    let mut sealed = HashMap::new();
    for (run, bytes) in read_runs(store, namespace, wanted).await? {
        let (Ok(bytes), start) = (bytes, run[0].location.offset) else { continue };
        let range =
            |it: &Placement| (it.location.offset - start) as usize..(end(it) - start) as usize;
        sealed.extend(run.iter().map(|it| (it.chunk.hash, bytes.slice(range(it)))));
    }
    Ok(sealed)
}

async fn read_runs(
    store: &Store,
    namespace: NamespaceId,
    wanted: &[Placement],
) -> Result<Vec<Run>, StoreError> {
    let mut sorted = wanted.to_vec();
    sorted.sort_unstable_by_key(|placement| placement.location);
    sorted.dedup();
    let runs: Vec<_> = sorted.chunk_by(are_neighbours).map(<[_]>::to_vec).collect();
    let reads = stream::iter(runs).map(|run| read(store, namespace, run));
    reads.buffer_unordered(PARALLEL_READS).try_collect().await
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
) -> Result<Run, StoreError> {
    let first = run[0].location;
    let range = u64::from(first.offset)..u64::from(end(&run[run.len() - 1]));
    match store.get_range(Object::Pack(namespace, first.pack), range).await {
        Ok(bytes) => Ok((run, Ok(bytes))),
        Err(lost @ StoreError::Lost(_)) => Ok((run, Err(Damage::Lost(lost)))),
        Err(error) => Err(error),
    }
}

fn open(
    namespace: NamespaceId,
    key: &Key,
    (run, bytes): Run,
) -> impl Iterator<Item = (Hash, Result<Bytes, Damage>)> {
    let (mut bytes, mut offset) = (bytes.map(BytesMut::from), run[0].location.offset);
    run.into_iter().map(move |placement @ Placement { chunk, location, .. }| {
        let opened = bytes.as_mut().map_err(|lost| lost.clone()).and_then(|bytes| {
            bytes.advance((location.offset - offset) as usize);
            offset = end(&placement);
            let sealed = bytes.split_to(location.length as usize);
            Ok(key.open(Purpose::Chunk(namespace, chunk.hash), sealed)?)
        });
        (chunk.hash, opened)
    })
}
