//! Malware scanning: a consumer on each shard's leader, which shows each new content to clamd once.
//!
//! A version is served until it has been found infected. Verdicts and the checkpoint are kept in the
//! shard's log, so a new leader goes on where the old one was.

mod clamd;

use std::collections::HashSet;
use std::sync::Arc;

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use tidemark_protocol::wire::{ConsumerStatus, Kind};
use tidemark_protocol::{Code, EntryId, NamespaceId, Time, VersionId};
use tidemark_storage::control::Namespace;
use tidemark_storage::namespace::{self, Action, Verdict};

pub(crate) use self::clamd::Clamd;
use crate::service::{Result, Scope, Service, query};
use crate::views::{Change, Checkpoint, Consumer, Follower, Load, Placement};

const NAME: &str = "malware";

const PARALLEL_SCANS: usize = 4;

/// Clean verdicts in one command. Any other is committed at once.
const BATCH: usize = 64;

/// Empty unless this node has a scanner.
#[derive(Default)]
pub(crate) struct Scanning(Mutex<Option<Arc<Follower<Scanner>>>>);

impl Scanning {
    pub(crate) fn status(&self) -> Option<ConsumerStatus> {
        self.0.lock().as_ref().map(|follower| follower.status())
    }
}

pub(crate) async fn run(service: Arc<Service>, clamd: Clamd) {
    let follower =
        Follower::new(service.clone(), NAME, Scanner { service: service.clone(), clamd });
    *service.scanning.0.lock() = Some(follower.clone());
    service.stopping.run_until_cancelled(follower.run()).await;
    *service.scanning.0.lock() = None;
}

struct Scanner {
    service: Arc<Service>,
    clamd: Clamd,
}

impl Scanner {
    /// None if the version has expired.
    async fn scan(
        &self,
        scope: &Scope,
        file: EntryId,
        version: VersionId,
    ) -> Result<Option<Verdict>> {
        let verdict = async { self.clamd.scan(scope.content_of(file, version).await?).await };
        let verdict = match verdict.await {
            Err(problem) if problem.code == Code::NotFound => return Ok(None),
            // Nobody can download it either, and it must not keep the rest from being scanned.
            Err(problem) if problem.code == Code::ChunkDamaged => {
                tracing::warn!(%version, "a damaged version was not scanned");
                return Ok(None);
            }
            verdict => verdict?,
        };
        let label = match &verdict {
            Verdict::Clean => "clean",
            Verdict::TooLarge => "too_large",
            Verdict::Infected(signature) => {
                tracing::warn!(%file, %version, signature, "malware was found");
                "infected"
            }
        };
        self.service.metrics.views.verdicts.with_label_values(&[label]).inc();
        Ok(Some(verdict))
    }
}

#[async_trait]
impl Consumer for Scanner {
    fn placement(&self) -> Placement {
        Placement::Leader
    }

    async fn checkpoints(&self, namespaces: &[Namespace]) -> Result<Vec<Checkpoint>> {
        let mut checkpoints = Vec::new();
        for Namespace { id, shard, .. } in namespaces {
            let saved =
                self.service.groups.ask(*shard, *id, query::OwnConsumer { name: NAME.into() });
            checkpoints.extend(
                saved.await?.and_then(|state| serde_json::from_str::<Checkpoint>(&state).ok()),
            );
        }
        Ok(checkpoints)
    }

    async fn apply(&self, scope: &Scope, _: Load, changes: Vec<Change>) -> Result<()> {
        let mut seen = HashSet::new();
        let versions = changes.into_iter().filter_map(|Change { id, row, .. }| {
            let version = row.filter(|row| row.kind == Kind::File)?.version?;
            seen.insert(version.manifest_hash).then_some((id, version.file_version_id))
        });
        let unjudged = scope.ask_gently(query::Unjudged { versions: versions.collect() }).await?;
        let scan = |(file, version)| async move {
            self.scan(scope, file, version)
                .await
                .map(|it| it.map(|verdict| (file, version, verdict)))
        };
        let (mut scans, mut verdicts) =
            (stream::iter(unjudged).map(scan).buffered(PARALLEL_SCANS), Vec::new());
        loop {
            let next = scans.try_next().await;
            let is_last = !matches!(next, Ok(Some(_)));
            verdicts.extend(next.iter().flatten().flatten().cloned());
            let is_urgent =
                verdicts.last().is_some_and(|(.., verdict)| is_last || *verdict != Verdict::Clean);
            if is_urgent || verdicts.len() >= BATCH {
                scope.propose(Action::Judge(std::mem::take(&mut verdicts))).await?;
            }
            if is_last {
                return next.map(drop);
            }
        }
    }

    async fn loaded(&self, _: NamespaceId, _: Load) -> Result<()> {
        Ok(())
    }

    async fn commit(&self, checkpoints: Vec<Checkpoint>) -> Result<()> {
        let save = |checkpoint: Checkpoint| async move {
            let (cursor, state) =
                (checkpoint.cursor, serde_json::to_string(&checkpoint).expect("it serialises"));
            let consumer = namespace::Consumer {
                owner: None,
                name: NAME.into(),
                cursor,
                state,
                saved_at: Time::default(),
            };
            self.service
                .scope(cursor.namespace)
                .await?
                .propose(Action::SaveConsumer(consumer))
                .await
                .map(drop)
        };
        stream::iter(checkpoints).map(Ok).try_for_each_concurrent(BATCH, save).await
    }

    /// A verdict is true whatever becomes of its round.
    async fn abort(&self) -> Result<()> {
        Ok(())
    }
}
