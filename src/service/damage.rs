//! Finding damaged chunks, and making sure that an upload mends them.
//!
//! A read that fails marks its chunks, which then count as missing. Damage seldom comes alone, so for
//! a while afterwards the namespace reads each stored copy back before it tells an uploader that it
//! need not send one.

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use tidemark_protocol::{Chunk, Code, Hash, Problem, wire};
use tidemark_storage::Paging;
use tidemark_storage::content::{Damage, Purpose, fetch};
use tidemark_storage::namespace::{Action, Ledger, Placement};

use super::query::{self, Absence};
use super::{Access, Result, Scope, blocking, store_problem};

/// Read back at once.
const CHECKED_BYTES: u32 = 8 << 20;

type Content = Result<Bytes, Damage>;

impl Scope {
    /// The content of each chunk that is sound. The index is told wherever it was wrong.
    pub(super) async fn examine(&self, placements: &[Placement]) -> Result<Vec<Result<Bytes>>> {
        let mut contents = self.read_at(placements).await?;
        if placements.iter().zip(&contents).all(|(at, content)| !at.damaged && content.is_ok()) {
            return Ok(contents.into_iter().flatten().map(Ok).collect());
        }
        let places = Box::pin(self.follow(placements, &mut contents)).await?;
        let mut verdicts = Vec::new();
        for (placement, content) in places.iter().zip(&contents) {
            let Some(placement) = placement else { continue };
            if let Err(damage) = content {
                tracing::error!(namespace = %self.id(), chunk = %placement.chunk.hash, %damage, "a chunk is damaged");
                self.service.metrics.damaged_chunks.inc();
            }
            if placement.damaged != content.is_err() {
                verdicts.push(Placement { damaged: content.is_err(), ..*placement });
            }
        }
        if !verdicts.is_empty() {
            let marked = self.prepare(Action::Assess(verdicts)).await;
            // A sound read is worth giving anyway. An unmarked chunk would turn its mending away.
            if contents.iter().any(Result::is_err) {
                marked?;
            }
        }
        let explain = |(place, content): (Option<_>, Content)| {
            content.map_err(|_| match place {
                Some(_) => Problem::new(
                    Code::ChunkDamaged,
                    "some of this content is damaged in the store; uploading it again mends it",
                ),
                None => Problem::new(Code::NotFound, "this content has expired"),
            })
        };
        Ok(places.into_iter().zip(contents).map(explain).collect())
    }

    async fn read_at(&self, placements: &[Placement]) -> Result<Vec<Content>> {
        fetch(self.store(), self.id(), &self.space.key, placements).await.map_err(store_problem)
    }

    /// Collection may have moved or deleted a chunk since it was located, so a read counts as failed
    /// only at a place that the index still gives afterwards. Gives where each chunk was read last.
    async fn follow(
        &self,
        placements: &[Placement],
        contents: &mut [Content],
    ) -> Result<Vec<Option<Placement>>> {
        let mut places: Vec<_> = placements.iter().copied().map(Some).collect();
        let mut unsure: Vec<_> = (0..places.len()).collect();
        loop {
            unsure.retain(|&index| contents[index].is_err());
            if unsure.is_empty() {
                return Ok(places);
            }
            let hashes = unsure.iter().map(|&index| placements[index].chunk.hash).collect();
            let mut moved = Vec::new();
            for (&index, now) in unsure.iter().zip(self.ask(query::Places { hashes }).await?) {
                let tried = std::mem::replace(&mut places[index], now).map(|it| it.location);
                moved.extend(now.filter(|now| Some(now.location) != tried).map(|now| (index, now)));
            }
            let again: Vec<_>;
            (unsure, again) = moved.into_iter().unzip();
            for (&index, content) in unsure.iter().zip(self.read_at(&again).await?) {
                contents[index] = content;
            }
        }
    }

    /// Reads chunks back, some windows at a time, and gives those that must be uploaded again.
    pub(crate) async fn unsound(
        &self,
        mut placements: &[Placement],
        parallel_windows: usize,
    ) -> Result<Vec<Chunk>> {
        let mut checks = Vec::new();
        while !placements.is_empty() {
            let mut bytes = 0;
            let fitting = placements.iter().take_while(|placement| {
                bytes += placement.chunk.size;
                bytes <= CHECKED_BYTES
            });
            let window;
            (window, placements) = placements.split_at(fitting.count());
            checks.push(Box::pin(async move {
                let contents = window.iter().zip(self.examine(window).await?);
                Ok(Vec::from_iter(contents.filter(|it| it.1.is_err()).map(|it| it.0.chunk)))
            }));
        }
        stream::iter(checks).buffered(parallel_windows).try_concat().await
    }

    /// The chunks of a pack that open, still sealed. Any other must stay where it is: this read may
    /// be what was wrong, and if not, the scrub will say so.
    pub(crate) async fn sound_parts(
        &self,
        pack: Bytes,
        parts: Vec<Placement>,
    ) -> Vec<(Placement, Bytes)> {
        let space = self.space.clone();
        let sound = move |placement @ Placement { chunk, location, .. }| {
            let start = location.offset as usize;
            let sealed = pack.get(start..start + location.length as usize)?;
            space.key.open(Purpose::Chunk(space.record.id, chunk.hash), sealed.into()).ok()?;
            Some((placement, pack.slice_ref(sealed)))
        };
        blocking(move || parts.into_iter().filter_map(sound).collect()).await
    }

    /// Its `missing` are all those that must be uploaded.
    pub(super) async fn missing(&self, hashes: Vec<Hash>) -> Result<Absence> {
        let asked = hashes.len();
        let mut absence = self.ask(query::Missing { hashes }).await?;
        absence.missing.extend(self.unsound(&absence.doubtful, 1).await?.iter().map(|it| it.hash));
        self.service.metrics.deduplication_hits.inc_by((asked - absence.missing.len()) as u64);
        Ok(absence)
    }
}

impl Access {
    pub(crate) async fn damage(&self, paging: Paging) -> Result<wire::Damage> {
        match self.ask(query::Usage {}).await? {
            (.., Ledger { damaged_chunks: 0, .. }) => {
                Ok(wire::Damage { versions: Vec::new(), next_page: None })
            }
            _ => self.ask(query::Damage { paging }).await,
        }
    }
}
