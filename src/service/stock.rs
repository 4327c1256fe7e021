//! Content between regions. The one that lacks chunks asks for them, and they travel as they are
//! stored, sealed. Each is opened on arrival, which proves it against its hash.

use std::collections::{HashMap, HashSet};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use tidemark_protocol::{Chunk, Code, Hash, limits};
use tidemark_storage::content::{Batch, Purpose, fetch_sealed};
use tidemark_storage::namespace::{Action, HoldId, Manifest, Round, Segment};

use super::carrier::{PARALLEL_WINDOWS, windows};
use super::hold::Hold;
use super::{Result, Scope, blocking, in_background, query, store_problem};

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Care {
    /// The sender only copies.
    Plain,
    /// For chunks that came out wrong. The sender checks each, and follows it if it has moved.
    Checked,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Parcel {
    Sealed(Bytes),
    Damaged,
    Absent,
}

impl Scope {
    /// The sender's side.
    pub(crate) async fn parcels(&self, hashes: Vec<Hash>, care: Care) -> Result<Vec<Parcel>> {
        let places = self.ask(query::Places { hashes: hashes.clone() }).await?;
        let placements = Vec::from_iter(places.into_iter().flatten());
        let mut parcels: HashMap<_, _> = match care {
            Care::Plain => {
                let sealed = fetch_sealed(self.store(), self.id(), &placements).await;
                let sealed = sealed.map_err(store_problem)?.into_iter();
                sealed.map(|(hash, bytes)| (hash, Parcel::Sealed(bytes))).collect()
            }
            Care::Checked => {
                let (contents, space) = (self.examine(&placements).await?, self.space.clone());
                let pack = move |hash, content: Result<Bytes>| match content {
                    Ok(content) => {
                        let mut sealed = Vec::new();
                        space.key.seal(
                            Purpose::Chunk(space.record.id, hash),
                            &content,
                            &mut sealed,
                        );
                        (hash, Parcel::Sealed(sealed.into()))
                    }
                    Err(problem) if problem.code == Code::ChunkDamaged => (hash, Parcel::Damaged),
                    Err(_) => (hash, Parcel::Absent),
                };
                let examined = placements.into_iter().zip(contents);
                blocking(move || examined.map(|(at, it)| pack(at.chunk.hash, it)).collect()).await
            }
        };
        Ok(hashes.iter().map(|hash| parcels.remove(hash).unwrap_or(Parcel::Absent)).collect())
    }

    /// Fetches whatever the manifests name that this region lacks, and then runs `name`, which must
    /// name them. Collection spares them meanwhile.
    pub(crate) async fn stocked<T>(
        &self,
        manifests: Vec<Manifest>,
        name: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let is_long = |manifest: &Manifest| matches!(manifest, Manifest::Long { .. });
        let hold = manifests.iter().any(is_long).then(|| Hold::new(self.clone()));
        let (held, mut chunks) = (hold.as_ref().map(|hold| hold.id), Vec::new());
        let segments = Vec::from_iter(manifests.iter().flat_map(Manifest::segments));
        for segment in segments {
            match segment {
                Segment::Inline(inline) => chunks.extend(inline),
                stored => {
                    let page = self.service.page_from_there(self.id(), stored).await?;
                    chunks.extend(&page);
                    self.propose(Action::StagePages(vec![page])).await?;
                }
            }
            if chunks.len() >= limits::PAGE_CHUNKS {
                self.fetch_lacking(std::mem::take(&mut chunks), held).await?;
            }
        }
        self.fetch_lacking(chunks, held).await?;
        name.await
    }

    /// Replaces damaged chunks by the other region's, where those are sound.
    pub(crate) async fn heal_from_there(&self) -> Result<()> {
        let mut next = Some(Hash([0; 32]));
        while let Some(from) = next {
            let placements;
            (placements, next) = self.ask_gently(query::Index { from, limit: 50_000 }).await?;
            let damaged = placements.iter().filter(|it| it.damaged).map(|it| it.chunk);
            self.fetch_lacking(damaged.collect(), None).await?;
        }
        Ok(())
    }

    async fn fetch_lacking(&self, mut chunks: Vec<Chunk>, hold: Option<HoldId>) -> Result<()> {
        if chunks.is_empty() {
            return Ok(());
        }
        let absence =
            self.ask(query::Missing { hashes: chunks.iter().map(|it| it.hash).collect() });
        let absence = absence.await?;
        let (mut lacking, round) = (HashSet::<Hash>::from_iter(absence.missing), absence.round);
        chunks.retain(|chunk| lacking.remove(&chunk.hash));
        let scope = self.clone();
        let fetches = stream::iter(windows(chunks, |chunk| chunk.size))
            .map(move |window| in_background(scope.clone().take_window(window, round, hold)));
        fetches.buffer_unordered(PARALLEL_WINDOWS).boxed().try_collect().await
    }

    async fn take_window(
        self,
        window: Vec<Chunk>,
        round: Round,
        hold: Option<HoldId>,
    ) -> Result<()> {
        let service = &self.service;
        let bytes = window.iter().map(|chunk| chunk.size).sum();
        let _room = service.region_bytes.acquire_many(bytes).await.expect("never closed");
        let mut batch = Batch::empty(self.id(), round);
        let (mut wanted, mut damaged) = (window, HashSet::new());
        for care in [Care::Plain, Care::Checked] {
            if wanted.is_empty() {
                break;
            }
            let hashes = wanted.iter().map(|chunk| chunk.hash).collect();
            let (parcels, space) =
                (service.parcels_from_there(self.id(), hashes, care).await?, self.space.clone());
            let unpack = move || {
                let opens = |chunk: Chunk, sealed: &[u8]| {
                    let opened =
                        space.key.open(Purpose::Chunk(space.record.id, chunk.hash), sealed.into());
                    opened.is_ok_and(|content| content.len() == chunk.size as usize)
                };
                let mut unsound = Vec::new();
                for (chunk, parcel) in wanted.into_iter().zip(parcels) {
                    match parcel {
                        Parcel::Sealed(it) if opens(chunk, &it) => batch.push_sealed(chunk, &it),
                        Parcel::Damaged => _ = damaged.insert(chunk),
                        _ => unsound.push(chunk),
                    }
                }
                (batch, unsound, damaged)
            };
            (batch, wanted, damaged) = blocking(unpack).await;
        }
        // One that both regions lack is entered as damaged, so that a device may yet heal it. One
        // that has expired there is left out, and whatever names it is refused.
        let damaged = Vec::from_iter(damaged);
        let known = self.ask(query::Places { hashes: damaged.iter().map(|it| it.hash).collect() });
        let known = if damaged.is_empty() { Vec::new() } else { known.await? };
        let lost =
            Vec::from_iter(damaged.iter().zip(known).filter(|it| it.1.is_none()).map(|it| it.0));
        lost.iter().for_each(|chunk| batch.push_sealed(**chunk, &[0]));

        service.groups.check_space()?;
        let mut placements = service.packer.write(batch).await.map_err(store_problem)?;
        placements.iter_mut().rev().take(lost.len()).for_each(|placed| placed.damaged = true);
        let stored = placements.iter().map(|placed| u64::from(placed.location.length)).sum();
        service.metrics.stored_bytes.inc_by(stored);
        if !placements.is_empty() {
            self.propose(Action::Register { placements, hits: Vec::new(), hold }).await?;
        }
        Ok(())
    }
}
