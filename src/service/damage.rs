//! Finding damaged chunks, and making sure that an upload mends them.
//!
//! A read that fails marks its chunks, which then count as missing. Damage seldom comes alone, so for
//! a while afterwards the namespace reads each stored copy back before it tells an uploader that it
//! need not send one.

use bytes::Bytes;
use tidemark_protocol::{Chunk, Hash};
use tidemark_storage::content::fetch;
use tidemark_storage::namespace::{Action, Placement};

use super::{Result, Scope, query, store_problem};

/// Read back at once.
const CHECKED_BYTES: u32 = 8 << 20;

impl Scope {
    /// The content of each chunk that is sound. The index is told wherever it was wrong.
    pub(super) async fn examine(&self, placements: &[Placement]) -> Result<Vec<Option<Bytes>>> {
        let contents = fetch(self.store(), self.id(), &self.space.key, placements)
            .await
            .map_err(store_problem)?;
        let mut verdicts = Vec::new();
        for (placement, content) in placements.iter().zip(&contents) {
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
        Ok(contents.into_iter().map(Result::ok).collect())
    }

    /// Those of a query's doubtful chunks that must be uploaded after all.
    pub(super) async fn unsound(&self, mut doubtful: &[Placement]) -> Result<Vec<Chunk>> {
        let mut unsound = Vec::new();
        while !doubtful.is_empty() {
            let mut bytes = 0;
            let fitting = doubtful.iter().take_while(|placement| {
                bytes += placement.chunk.size;
                bytes <= CHECKED_BYTES
            });
            let window;
            (window, doubtful) = doubtful.split_at(fitting.count());
            let contents = window.iter().zip(Box::pin(self.examine(window)).await?);
            unsound.extend(
                contents
                    .filter(|(_, content)| content.is_none())
                    .map(|(placement, _)| placement.chunk),
            );
        }
        Ok(unsound)
    }

    /// Those that must be uploaded, each once.
    pub(super) async fn missing(&self, hashes: Vec<Hash>) -> Result<Vec<Hash>> {
        let (mut missing, doubtful) = self.ask(query::Missing { hashes }).await?;
        missing.extend(self.unsound(&doubtful).await?.iter().map(|chunk| chunk.hash));
        Ok(missing)
    }
}
