//! The store's side of collection: deleting the objects that nothing points to, and rewriting the
//! packs that are mostly or partly dead.
//!
//! A pack is deleted only if a view shows it closed and with no record. Neither can change again.

use std::time::SystemTime;

use futures::{StreamExt, TryStreamExt, stream};
use tidemark_storage::content::{Batch, Listed, Object, PackId, StoreError};
use tidemark_storage::namespace::{Chore, PackState, Placement};

use super::collect::{Collector, SNAPSHOT_AGE};
use crate::service::{Result, blocking, store_problem};

/// Packs are rewritten, the emptiest first, until dead bytes are no more than one part in this of
/// the live ones.
const SLACK: u64 = 20;

const LISTED_OBJECTS: usize = 4096;
const PARALLEL_DELETES: usize = 16;

/// Bounds on memory. What is left over waits for the next cycle, or the next scan of the index.
const SPARSE_PACKS: usize = 1_000_000;
const SCANNED_CHUNKS: u64 = 500_000;

/// A closed pack with some dead bytes.
#[derive(Clone, Copy)]
struct Sparse {
    id: PackId,
    size: u64,
    state: PackState,
}

impl Sparse {
    fn dead_bytes(&self) -> u64 {
        // The first byte is the format.
        self.size.saturating_sub(1 + u64::from(self.state.live_bytes))
    }
}

pub(super) async fn run(collector: &mut Collector) -> Result<()> {
    let scope = collector.scope.clone();
    let mut sparse = Vec::new();
    let mut inventory = scope.store().inventory(scope.id()).try_chunks(LISTED_OBJECTS).boxed();
    while let Some(listed) = inventory.try_next().await.map_err(|error| store_problem(error.1))? {
        let (orphan_bytes, more) = dispose(collector, listed).await?;
        collector.counts.orphan_bytes += orphan_bytes;
        sparse.extend(more.into_iter().take(SPARSE_PACKS - sparse.len()));
    }
    remove_unfinished(collector).await?;

    let live_bytes = collector.read(|reader| Ok(reader.ledger().stored_bytes)).await?;
    let mut chosen = &choose(sparse, live_bytes / SLACK)[..];
    while !chosen.is_empty() {
        let mut chunks = 0;
        let fitting = chosen.iter().take_while(|pack| {
            chunks += u64::from(pack.state.chunks);
            chunks <= SCANNED_CHUNKS
        });
        let packs;
        (packs, chosen) = chosen.split_at(fitting.count().max(1));
        repack(collector, packs).await?;
    }
    Ok(())
}

fn choose(mut sparse: Vec<Sparse>, slack_bytes: u64) -> Vec<Sparse> {
    sparse.sort_by_key(|pack| u64::from(pack.state.live_bytes) * 1024 / pack.size);
    let mut dead_bytes: u64 = sparse.iter().map(Sparse::dead_bytes).sum();
    sparse.retain(|pack| {
        let is_needed = dead_bytes > slack_bytes;
        dead_bytes -= pack.dead_bytes();
        is_needed
    });
    sparse
}

/// Deletes what may go. Gives the bytes that nothing points to, and the packs worth a look.
async fn dispose(collector: &mut Collector, listed: Vec<Listed>) -> Result<(u64, Vec<Sparse>)> {
    let sort = collector.read(move |reader| {
        let (mut orphan_bytes, mut doomed, mut sparse) = (0, Vec::new(), Vec::new());
        let kept = reader.snapshots()?;
        for item @ Listed { object, size, written_at } in listed {
            let (is_orphan, may_go) = match object {
                Object::Pack(_, id) => {
                    let pack = Sparse { id, size, state: reader.pack(id)? };
                    if pack.state.is_closed && pack.state.chunks > 0 && pack.dead_bytes() > 0 {
                        sparse.push(pack);
                    }
                    (pack.state.chunks == 0, pack.state.is_closed)
                }
                // A snapshot that loses a page is only taken again, so the store's clock will do.
                Object::SnapshotPage(_, id, _) => (
                    kept.iter().all(|snapshot| snapshot.id != id),
                    written_at.elapsed().is_ok_and(|age| age > SNAPSHOT_AGE),
                ),
                // One that goes too soon is only drawn again.
                Object::Thumbnail(_, content, _) => (reader.facts(content)?.is_none(), true),
                Object::Probe(_) => (false, false),
            };
            orphan_bytes += if is_orphan { size } else { 0 };
            doomed.extend((is_orphan && may_go).then_some(item));
        }
        Ok((orphan_bytes, doomed, sparse))
    });
    let (orphan_bytes, doomed, sparse) = sort.await?;
    if !collector.is_dry() {
        let store = collector.scope.store();
        let deletes = stream::iter(doomed.clone()).map(Ok).try_for_each_concurrent(
            PARALLEL_DELETES,
            async |Listed { object, size, .. }| {
                tracing::debug!(?object, size, "deleting");
                store.delete(object).await
            },
        );
        deletes.await.map_err(store_problem)?;
    }
    collector.counts.objects_deleted += doomed.len() as u64;
    collector.counts.bytes_deleted += doomed.iter().map(|listed| listed.size).sum::<u64>();
    Ok((orphan_bytes, sparse))
}

async fn remove_unfinished(collector: &mut Collector) -> Result<()> {
    let (scope, is_dry) = (collector.scope.clone(), collector.is_dry());
    let unfinished = blocking(move || scope.store().unfinished(scope.id())).await;
    if unfinished.is_empty() {
        return Ok(());
    }
    collector.counts.orphan_bytes += unfinished.iter().map(|file| file.size).sum::<u64>();
    let removed = collector.read(move |reader| {
        let mut sizes = Vec::new();
        for file in unfinished {
            if reader.pack(file.pack)?.is_closed
                && (is_dry || std::fs::remove_file(file.path).is_ok())
            {
                sizes.push(file.size);
            }
        }
        Ok(sizes)
    });
    let sizes = removed.await?;
    collector.counts.objects_deleted += sizes.len() as u64;
    collector.counts.bytes_deleted += sizes.iter().sum::<u64>();
    Ok(())
}

/// Copies what is live to new packs, and deletes the old ones that this leaves empty.
async fn repack(collector: &mut Collector, packs: &[Sparse]) -> Result<()> {
    if collector.is_dry() {
        collector.counts.packs_rewritten += packs.len() as u64;
        collector.counts.bytes_rewritten +=
            packs.iter().map(|pack| u64::from(pack.state.live_bytes)).sum::<u64>();
        return Ok(());
    }
    let (namespace, ids) = (collector.scope.id(), Vec::from_iter(packs.iter().map(|it| it.id)));
    let read = collector.read(move |reader| Ok((reader.round(), reader.contents(&ids)?)));
    let (round, mut contents) = read.await?;
    let (mut batch, mut moving) = (Batch::empty(namespace, round), Vec::new());
    // Deleted as soon as they are empty, so that a nearly full store can still be repacked.
    let mut copied = Vec::new();
    for pack in packs {
        let object = Object::Pack(namespace, pack.id);
        let bytes = match collector.scope.store().get(object).await {
            Err(StoreError::Lost(_)) => continue,
            bytes => bytes.map_err(store_problem)?,
        };
        let mut live = contents.remove(&pack.id).unwrap_or_default();
        live.sort_unstable_by_key(|placement| placement.location);
        for (placement, sealed) in collector.scope.sound_parts(bytes, live).await {
            batch.push_sealed(placement.chunk, &sealed);
            moving.push(placement);
            if batch.is_full() {
                let full = std::mem::replace(&mut batch, Batch::empty(namespace, round));
                relocate(collector, full, std::mem::take(&mut moving)).await?;
                dispose(collector, std::mem::take(&mut copied)).await?;
            }
        }
        copied.push(Listed { object, size: pack.size, written_at: SystemTime::now() });
        collector.counts.packs_rewritten += 1;
    }
    relocate(collector, batch, moving).await?;
    dispose(collector, copied).await.map(drop)
}

async fn relocate(collector: &mut Collector, batch: Batch, old: Vec<Placement>) -> Result<()> {
    let service = &collector.scope.service;
    let new = service.packer.write(batch).await.map_err(store_problem)?;
    collector.counts.bytes_rewritten +=
        new.iter().map(|it| u64::from(it.location.length)).sum::<u64>();
    let moves = old.iter().zip(new).map(|(old, new)| Chore::Relocate {
        hash: old.chunk.hash,
        from: old.location,
        to: new.location,
    });
    collector.tidy(moves.collect()).await
}
