//! The way in for content: hash and verify, skip what the namespace holds, seal, pack, register.
//!
//! Chunks travel in groups, several at a time, so that the network, the cores and the store all
//! work at once while memory stays flat. A group is registered as soon as it is durable, so an upload
//! that is cut off keeps most of what it sent.

use std::collections::HashSet;
use std::sync::Arc;

use bytes::Bytes;
use futures::future::BoxFuture;
use futures::stream::FuturesOrdered;
use futures::{FutureExt, StreamExt};
use parking_lot::Mutex;
use tidemark_protocol::{Chunk, Code, Hash, Problem};
use tidemark_storage::content::Batch;
use tidemark_storage::namespace::request::check_chunk_count;
use tidemark_storage::namespace::{Action, HoldId, Placement};
use tokio::sync::OwnedSemaphorePermit;

use super::hold::Hold;
use super::{Result, Scope, blocking_if, in_background, store_problem};

/// In groups under way on this node. Further uploads wait, and TCP holds their senders back.
pub(super) const NODE_BYTES: usize = 96 << 20;

/// A group is sent off once it has this much.
const GROUP_BYTES: usize = 4 << 20;
const GROUP_CHUNKS: usize = 1024;

/// For one upload.
const PARALLEL_GROUPS: usize = 4;

/// Hashing or sealing less takes about as long as a hop to another thread.
pub(super) const LIGHT_BYTES: usize = 16 << 10;

/// A chunk's content, and the hash that its sender claimed, if any.
struct Part {
    bytes: Bytes,
    claimed: Option<Hash>,
}

pub(super) struct Intake {
    scope: Scope,
    /// What some group of this upload has taken on, so that a repeated chunk is stored once.
    taken: Arc<Mutex<HashSet<Hash>>>,
    group: Vec<Part>,
    group_bytes: usize,
    under_way: FuturesOrdered<BoxFuture<'static, Result<Vec<Chunk>>>>,
    chunks: Vec<Chunk>,
    /// From the second group on, if a commit is to follow.
    hold: Option<Hold>,
    commits: bool,
}

/// All the chunks of an upload, in order. Each is durable, and those of the last group are yet to be
/// registered.
pub(super) struct Taken {
    pub(super) chunks: Vec<Chunk>,
    pub(super) unregistered: Vec<Placement>,
    /// Keep it until the commit is done.
    pub(super) hold: Option<Hold>,
}

impl Intake {
    pub(super) fn new(scope: Scope) -> Self {
        Self {
            scope,
            taken: Arc::default(),
            group: Vec::new(),
            group_bytes: 0,
            under_way: FuturesOrdered::new(),
            chunks: Vec::new(),
            hold: None,
            commits: false,
        }
    }

    /// For content that the same request goes on to commit.
    pub(super) fn for_commit(scope: Scope) -> Self {
        Self { commits: true, ..Self::new(scope) }
    }

    pub(super) async fn push(&mut self, bytes: Bytes, claimed: Option<Hash>) -> Result<()> {
        if self.group_bytes >= GROUP_BYTES || self.group.len() >= GROUP_CHUNKS {
            self.collect(PARALLEL_GROUPS - 1).await?;
            let (scope, storing) = (self.scope.clone(), self.close_group().await);
            let hold =
                self.commits.then(|| self.hold.get_or_insert_with(|| Hold::new(scope.clone())).id);
            self.under_way.push_back(
                in_background(async move { storing.await?.register(&scope, hold).await }).boxed(),
            );
        }
        self.group_bytes += bytes.len();
        self.group.push(Part { bytes, claimed });
        Ok(())
    }

    pub(super) async fn finish(mut self) -> Result<Taken> {
        let last = self.close_group().await.await?;
        self.collect(0).await?;
        self.chunks.extend(last.chunks);
        Ok(Taken { chunks: self.chunks, unregistered: last.unregistered, hold: self.hold })
    }

    /// Waits until no more than `left` groups are under way.
    async fn collect(&mut self, left: usize) -> Result<()> {
        while self.under_way.len() > left
            && let Some(chunks) = self.under_way.next().await
        {
            self.chunks.extend(chunks?);
            check_chunk_count(self.chunks.len())?;
        }
        Ok(())
    }

    /// Waits for room, and gives the work of storing the group.
    async fn close_group(&mut self) -> impl Future<Output = Result<Taken>> + use<> {
        let (parts, bytes) =
            (std::mem::take(&mut self.group), std::mem::take(&mut self.group_bytes));
        let room = self.scope.service.intake_bytes.clone().acquire_many_owned(bytes as u32).await;
        store(self.scope.clone(), self.taken.clone(), parts, room.expect("never closed"))
    }
}

impl Taken {
    pub(super) async fn register(self, scope: &Scope, hold: Option<HoldId>) -> Result<Vec<Chunk>> {
        let placements = self.unregistered;
        let is_new = |hash: &Hash| placements.iter().any(|placed| placed.chunk.hash == *hash);
        let hashes = self.chunks.iter().map(|chunk| chunk.hash);
        let hits: Vec<_> = hashes.filter(|hash| hold.is_some() && !is_new(hash)).collect();
        if !placements.is_empty() || !hits.is_empty() {
            scope.prepare(Action::Register { placements, hits, hold }).await?;
        }
        Ok(self.chunks)
    }
}

async fn store(
    scope: Scope,
    taken: Arc<Mutex<HashSet<Hash>>>,
    parts: Vec<Part>,
    room: OwnedSemaphorePermit,
) -> Result<Taken> {
    let (service, received) = (&scope.service, room.num_permits());
    let heavy = received > LIGHT_BYTES;
    let verified =
        blocking_if(heavy, || parts.into_iter().map(verify).collect::<Result<Vec<_>>>()).await?;
    let chunks: Vec<Chunk> = verified.iter().map(|(chunk, _)| *chunk).collect();
    service.metrics.received_bytes.inc_by(received as u64);

    let hashes = {
        let mut taken = taken.lock();
        chunks.iter().map(|chunk| chunk.hash).filter(|hash| taken.insert(*hash)).collect()
    };
    let absence = scope.missing(hashes).await?;
    let mut missing: HashSet<Hash> = absence.missing.into_iter().collect();
    let new: Vec<_> =
        verified.into_iter().filter(|(chunk, _)| missing.remove(&chunk.hash)).collect();
    let new_bytes: usize = new.iter().map(|(_, bytes)| bytes.len()).sum();
    service.metrics.deduplicated_bytes.inc_by((received - new_bytes) as u64);

    // Mending a chunk adds nothing to what is uncommitted, and must never be turned away.
    let fresh: HashSet<Hash> = absence.fresh.into_iter().collect();
    let fresh = new.iter().filter(|(chunk, _)| fresh.contains(&chunk.hash));
    let fresh_bytes = fresh.map(|(chunk, _)| u64::from(chunk.size)).sum();
    scope.check_uncommitted(absence.uncommitted_bytes, fresh_bytes).await?;
    // The store may share the database's disk, and must leave it room.
    service.groups.check_space()?;
    let (space, place) = (scope.space.clone(), (scope.id(), absence.round));
    let batch = blocking_if(heavy, move || Batch::seal(place, &space.key, &new)).await;
    let unregistered = service.packer.write(batch).await.map_err(store_problem)?;
    service
        .metrics
        .stored_bytes
        .inc_by(unregistered.iter().map(|placed| u64::from(placed.location.length)).sum());
    Ok(Taken { chunks, unregistered, hold: None })
}

fn verify(Part { bytes, claimed }: Part) -> Result<(Chunk, Bytes)> {
    let chunk = Chunk::of(&bytes);
    match claimed {
        Some(claimed) if claimed != chunk.hash => Err(Problem::new(
            Code::ChunkHashMismatch,
            format!("the bytes sent as chunk {claimed} hash to {}", chunk.hash),
        )),
        _ => Ok((chunk, bytes)),
    }
}
