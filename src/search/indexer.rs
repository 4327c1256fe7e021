//! The consumer that turns changes into documents.

use std::collections::HashSet;
use std::sync::Arc;

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use tidemark_protocol::{Code, NamespaceId, Problem, Time};
use tidemark_storage::control::Namespace;
use tidemark_storage::namespace::{self, Action, Trimming};
use tidemark_text::Tokenizer;

use super::content::{Fetcher, may_have_text};
use super::document::Document;
use super::index::{Index, Removal};
use crate::gentle::gently;
use crate::service::{Result, Scope, Service, in_background};
use crate::views::{Change, Checkpoint, Consumer, Load, Placement};

/// Read, and written to the index, at once.
const GROUP_BYTES: u64 = 2 << 20;
const GROUP_DOCUMENTS: usize = 500;
const PARALLEL_GROUPS: usize = 3;

pub(super) struct Indexer {
    pub(super) service: Arc<Service>,
    /// Of the index.
    pub(super) name: String,
    pub(super) index: Arc<dyn Index>,
    pub(super) placement: Placement,
}

#[async_trait]
impl Consumer for Indexer {
    fn placement(&self) -> Placement {
        self.placement
    }

    async fn checkpoints(&self, _: &[Namespace]) -> Result<Vec<Checkpoint>> {
        self.index.checkpoints().await
    }

    async fn apply(&self, scope: &Scope, load: Load, changes: Vec<Change>) -> Result<()> {
        self.service.groups.check_space()?;
        let prepare =
            |group| in_background(documents(scope.clone(), self.index.clone(), load, group));
        let mut prepared = stream::iter(groups(changes)).map(prepare).buffered(PARALLEL_GROUPS);
        while let Some(documents) = prepared.try_next().await? {
            let refused = self.index.write(documents).await?;
            if refused.is_empty() {
                continue;
            }
            let letters =
                refused.into_iter().map(|(summary, why)| Document::dead_letter(summary, why));
            // If it refuses even these, the fault is the index's and not the documents'.
            if let Some((_, why)) = self.index.write(letters.collect()).await?.pop() {
                return Err(Problem::new(Code::Unavailable, why));
            }
        }
        Ok(())
    }

    async fn loaded(&self, namespace: NamespaceId, load: Load) -> Result<()> {
        self.index.remove(Removal::OtherLoads(namespace, load)).await
    }

    async fn commit(&self, checkpoints: Vec<Checkpoint>) -> Result<()> {
        self.index.commit(checkpoints.clone()).await?;
        // Otherwise events go by age and count alone, and the log need not know.
        if self.service.policy.retention.trimming == Trimming::Passed {
            for Checkpoint { cursor, .. } in checkpoints {
                let (name, state, saved_at) = (self.name.clone(), String::new(), Time::default());
                let consumer = namespace::Consumer { owner: None, name, cursor, state, saved_at };
                let saved = async {
                    self.service
                        .scope(cursor.namespace)
                        .await?
                        .propose(Action::SaveConsumer(consumer))
                        .await
                };
                // It only holds events back, and the next one does that too.
                saved.await.ok();
            }
        }
        Ok(())
    }

    async fn abort(&self) -> Result<()> {
        self.index.abort().await
    }
}

/// The last change of each entry, in groups.
fn groups(mut changes: Vec<Change>) -> Vec<Vec<Change>> {
    let mut seen = HashSet::new();
    changes.reverse();
    changes.retain(|change| seen.insert(change.id));
    let (mut groups, mut bytes) = (Vec::<Vec<Change>>::new(), 0);
    for change in changes.into_iter().rev() {
        let size = change.row.as_ref().filter(|row| may_have_text(row)).map_or(0, |row| row.size);
        match groups.last_mut() {
            Some(group) if bytes + size <= GROUP_BYTES && group.len() < GROUP_DOCUMENTS => {
                bytes += size;
                group.push(change);
            }
            _ => {
                bytes = size;
                groups.push(vec![change]);
            }
        }
    }
    groups
}

async fn documents(
    scope: Scope,
    index: Arc<dyn Index>,
    load: Load,
    changes: Vec<Change>,
) -> Result<Vec<Document>> {
    let text_bytes = scope.service.search.text_bytes;
    let sources = Fetcher { scope: &scope, index: &*index, text_bytes }.sources(&changes).await?;
    Ok(gently(move || {
        let mut tokenizer = Tokenizer::default();
        let texts = sources.into_iter().map(|source| source.into_text(text_bytes));
        changes
            .iter()
            .zip(texts)
            .map(|(change, text)| Document::new(load, change, text, &mut tokenizer))
            .collect()
    })
    .await)
}
