//! The timeline's consumer.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tidemark_media::{Kind, takeout};
use tidemark_protocol::{EntryId, NamespaceId};
use tidemark_storage::Paging;
use tidemark_storage::control::Namespace;
use tidemark_storage::namespace::{Action, Trimming};

use super::{EDITION, NAME, dating};
use crate::service::{Result, Scope, Service, query};
use crate::views::{Change, Checkpoint, Consumer, Load, Placement, saved};

/// Files in one edit.
const BATCH: usize = 1000;

/// Most changes are of no photo, and a checkpoint for each would double the log's work.
const SAVE_EVERY: Duration = Duration::from_secs(30);
const PARALLEL_SAVES: usize = 64;

pub(super) struct Curator {
    service: Arc<Service>,
    pub(super) rebuilds: u64,
    unsaved: Mutex<HashMap<NamespaceId, Checkpoint>>,
}

#[derive(Serialize, Deserialize)]
struct Saved {
    checkpoint: Checkpoint,
    edition: u32,
    rebuilds: u64,
}

impl Curator {
    pub(super) fn new(service: Arc<Service>, rebuilds: u64) -> Self {
        Self { service, rebuilds, unsaved: Mutex::default() }
    }

    pub(super) async fn keep_saved(&self) {
        loop {
            tokio::time::sleep(SAVE_EVERY).await;
            self.save().await;
        }
    }

    /// One that is not saved only has some work done again.
    async fn save(&self) {
        let save = |checkpoint: Checkpoint| async move {
            let state = Saved { checkpoint, edition: EDITION, rebuilds: self.rebuilds };
            saved::write(&self.service, NAME, checkpoint.cursor, &state).await.ok();
        };
        let unsaved = std::mem::take(&mut *self.unsaved.lock());
        stream::iter(unsaved.into_values()).for_each_concurrent(PARALLEL_SAVES, save).await;
    }
}

/// Makes the timeline agree with the tree on these files. Even an edit that changes nothing is
/// proposed, since it turns away what an earlier leader made of an older tree.
async fn refresh(scope: &Scope, mut ids: Vec<EntryId>) -> Result<()> {
    ids.sort_unstable();
    ids.dedup();
    for ids in ids.chunks(BATCH) {
        let survey = query::Survey { ids: ids.to_vec(), salt: scope.content_salt() };
        let (seen, candidates) = scope.ask_gently(survey).await?;
        let (mut photos, mut learned) = dating::photos(scope, candidates).await?;
        let mut wanted = Vec::from_iter(ids.iter().map(|id| (*id, photos.remove(id))));
        while !wanted.is_empty() {
            let (mut edit, count) =
                scope.ask_gently(query::PlanTimeline { seen, wanted: wanted.clone() }).await?;
            edit.learned = std::mem::take(&mut learned);
            scope.propose(Action::EditTimeline(edit)).await?;
            wanted.drain(..count);
        }
    }
    Ok(())
}

#[async_trait]
impl Consumer for Curator {
    fn placement(&self) -> Placement {
        Placement::Leader
    }

    async fn checkpoints(&self, namespaces: &[Namespace]) -> Result<Vec<Checkpoint>> {
        self.save().await;
        let mut checkpoints = Vec::new();
        for namespace in namespaces {
            let saved = saved::read::<Saved>(&self.service, namespace, NAME).await?;
            let is_current = |it: &Saved| (it.edition, it.rebuilds) == (EDITION, self.rebuilds);
            checkpoints.extend(saved.filter(is_current).map(|it| it.checkpoint));
        }
        Ok(checkpoints)
    }

    async fn apply(&self, scope: &Scope, _: Load, changes: Vec<Change>) -> Result<()> {
        let (mut ids, mut sidecars) = (Vec::new(), Vec::new());
        for Change { id, row, left, .. } in changes {
            for row in
                row.into_iter().chain(left.map(|row| *row)).filter(|row| row.version.is_some())
            {
                ids.extend(Kind::of_name(row.name.as_str()).map(|_| id));
                if takeout::photo_prefix(row.name.as_str()).is_some() {
                    sidecars.push((row.parent_id, row.name));
                }
            }
        }
        if !sidecars.is_empty() {
            ids.extend(scope.ask_gently(query::Described { sidecars }).await?);
        }
        refresh(scope, ids).await
    }

    /// A load shows only what is there, so what has gone since an earlier one must be looked for.
    async fn loaded(&self, namespace: NamespaceId, _: Load) -> Result<()> {
        let (scope, mut next) = (self.service.scope(namespace).await?, Some(Vec::new()));
        while let Some(from) = next {
            let strays;
            (strays, next) = scope
                .ask_gently(query::Strays { paging: Paging { from, limit: 5 * BATCH } })
                .await?;
            refresh(&scope, strays).await?;
        }
        Ok(())
    }

    async fn commit(&self, checkpoints: Vec<Checkpoint>) -> Result<()> {
        self.unsaved.lock().extend(checkpoints.into_iter().map(|it| (it.cursor.namespace, it)));
        // There, a checkpoint that lags holds events back.
        if self.service.policy.retention.trimming == Trimming::Passed {
            self.save().await;
        }
        Ok(())
    }

    /// An edit is true whatever becomes of its round.
    async fn abort(&self) -> Result<()> {
        Ok(())
    }
}
