//! The consumer that turns changes into documents.

use std::collections::HashSet;
use std::sync::Arc;

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use tidemark_protocol::{Code, NamespaceId, Problem};
use tidemark_storage::control::Namespace;
use tidemark_storage::namespace::Trimming;
use tidemark_text::Tokenizer;

use super::content::{Fetcher, may_have_text};
use super::document::{Document, Summary, Text, is_findable};
use super::index::{Index, Removal};
use crate::gentle::gently;
use crate::service::{Result, Scope, Service, in_background};
use crate::views::{Change, Checkpoint, Consumer, Load, Placement, saved};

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
            |group| in_background(prepare(scope.clone(), self.index.clone(), load, group));
        let mut groups = groups(changes);
        while !groups.is_empty() {
            let mut prepared =
                stream::iter(std::mem::take(&mut groups)).map(prepare).buffered(PARALLEL_GROUPS);
            while let Some((documents, mut changes)) = prepared.try_next().await? {
                let rest = changes.split_off(documents.len());
                groups.extend((!rest.is_empty()).then_some(rest));
                self.write(load, &changes, documents).await?;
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
                // It only holds events back, and the next one does that too.
                saved::write(&self.service, &self.name, cursor, &()).await.ok();
            }
        }
        Ok(())
    }

    async fn abort(&self) -> Result<()> {
        self.index.abort().await
    }
}

impl Indexer {
    /// One that the index refuses is written again without its text, as a dead letter.
    async fn write(&self, load: Load, changes: &[Change], documents: Vec<Document>) -> Result<()> {
        let refused = self.index.write(documents).await?;
        if refused.is_empty() {
            return Ok(());
        }
        let letter = |(summary, why): (Summary, String)| {
            let change = changes.iter().find(|change| change.id == summary.key.id)?;
            let text = Text { error: Some(why), ..Text::default() };
            Some(Document::new(load, change, text, &mut Tokenizer::default()))
        };
        let letters = refused.into_iter().filter_map(letter).collect();
        // If it refuses even these, the fault is the index's and not the documents'.
        match self.index.write(letters).await?.pop() {
            Some((_, why)) => Err(Problem::new(Code::Unavailable, why)),
            None => Ok(()),
        }
    }
}

/// The last change of each entry, in groups.
fn groups(mut changes: Vec<Change>) -> Vec<Vec<Change>> {
    let mut seen = HashSet::new();
    changes.reverse();
    changes.retain(|change| seen.insert(change.id));
    let (mut groups, mut bytes) = (Vec::<Vec<Change>>::new(), 0);
    for mut change in changes.into_iter().rev() {
        change.row = change.row.filter(is_findable);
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

/// Documents for the first of the changes, and usually for all. Gives the changes back too.
async fn prepare(
    scope: Scope,
    index: Arc<dyn Index>,
    load: Load,
    changes: Vec<Change>,
) -> Result<(Vec<Document>, Vec<Change>)> {
    scope.service.crowding.give_way().await;
    let text_bytes = scope.service.search.text_bytes;
    let sources = Fetcher { scope: &scope, index: &*index, text_bytes }.sources(&changes).await?;
    Ok(gently(move || {
        let mut tokenizer = Tokenizer::default();
        let texts = sources.into_iter().map(|source| source.into_text(text_bytes));
        let documents = changes
            .iter()
            .zip(texts)
            .map(|(change, text)| Document::new(load, change, text, &mut tokenizer))
            .collect();
        (documents, changes)
    })
    .await)
}
