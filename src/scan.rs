//! Malware scanning: a consumer on each shard's leader, which shows each new content to clamd once.
//!
//! A version is served until it has been found infected. Verdicts and the checkpoint are kept in the
//! shard's log, so a new leader goes on where the old one was. A version that is damaged, or that
//! clamd fails on while it scans others, is a dead letter, which is saved with the checkpoint.

mod clamd;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tidemark_protocol::wire::{DeadLetter, IndexReport, Kind};
use tidemark_protocol::{Code, EntryId, NamespaceId, Problem, VersionId};
use tidemark_raft::GroupId;
use tidemark_storage::control::Namespace;
use tidemark_storage::namespace::{Action, Verdict};

pub(crate) use self::clamd::Clamd;
use crate::service::{Result, Scope, Service, query, unless_absent};
use crate::views::{Change, Checkpoint, Consumer, Follower, Load, Placement, saved};

const NAME: &str = "malware";

const PARALLEL_SCANS: usize = 4;

/// Clean verdicts in one command. Any other is committed at once.
const BATCH: usize = 64;

/// Dead letters in one namespace. With that many, it waits.
const LETTERS: usize = 100;

const REPLAY_EVERY: Duration = Duration::from_secs(60 * 60);

/// Empty unless this node has a scanner.
#[derive(Default)]
pub(crate) struct Scanning(Mutex<Option<Arc<Follower<Scanner>>>>);

impl Scanning {
    pub(crate) fn report(&self, report: &mut IndexReport) {
        let Some(follower) = self.0.lock().clone() else { return };
        let status = follower.status();
        for letter in follower.consumer.letters.lock().values().flatten() {
            report.dead_letters.push(DeadLetter {
                node: status.node.clone(),
                file_id: letter.file,
                seq: letter.version.seq,
                error: format!("it was not scanned: {}", letter.error),
            });
        }
        report.consumers.push(status);
    }

    /// Tries the dead letters again, and gives how many there were.
    pub(crate) async fn replay(&self) -> Result<u64> {
        let Some(follower) = self.0.lock().clone() else { return Ok(0) };
        let (scanner, mut count) = (&follower.consumer, 0);
        let all = scanner.letters.lock().clone();
        for (id, letters) in all {
            let Some(scope) = unless_absent(scanner.service.scope(id).await)? else { continue };
            count += letters.len() as u64;
            scanner.judge(&scope, letters.iter().map(Letter::ids).collect()).await?;
            let open = scanner.unjudged(id, scope.shard(), letters.clone()).await?;
            if let Some(kept) = scanner.letters.lock().get_mut(&id) {
                let is_in =
                    |all: &[Letter], one: &Letter| all.iter().any(|it| it.version == one.version);
                kept.retain(|letter| is_in(&open, letter) || !is_in(&letters, letter));
            }
        }
        Ok(count)
    }
}

pub(crate) async fn run(service: Arc<Service>, clamd: Clamd) {
    let scanner = Scanner { service: service.clone(), clamd, letters: Mutex::default() };
    let follower = Follower::new(service.clone(), NAME, scanner);
    *service.scanning.0.lock() = Some(follower.clone());
    let replays = async {
        loop {
            tokio::time::sleep(REPLAY_EVERY).await;
            if let Err(problem) = service.scanning.replay().await {
                tracing::warn!(%problem, "the scanner's dead letters were not tried again");
            }
        }
    };
    service.stopping.run_until_cancelled(futures::future::join(follower.run(), replays)).await;
    *service.scanning.0.lock() = None;
}

struct Scanner {
    service: Arc<Service>,
    clamd: Clamd,
    letters: Mutex<HashMap<NamespaceId, Vec<Letter>>>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Letter {
    file: EntryId,
    version: VersionId,
    error: String,
}

/// What the log keeps for a namespace.
#[derive(Serialize, Deserialize)]
struct Saved {
    checkpoint: Checkpoint,
    letters: Vec<Letter>,
}

impl Letter {
    fn ids(&self) -> (EntryId, VersionId) {
        (self.file, self.version)
    }
}

impl Scanner {
    fn set_aside(&self, letter: Letter) -> Result<()> {
        let mut all = self.letters.lock();
        let letters = all.entry(letter.file.namespace).or_default();
        letters.retain(|it| it.version != letter.version);
        if letters.len() >= LETTERS {
            let detail = format!("over {LETTERS} versions could not be scanned: {}", letter.error);
            return Err(Problem::new(Code::Unavailable, detail));
        }
        tracing::warn!(version = %letter.version, error = letter.error, "a version was not scanned");
        self.service.metrics.views.verdicts.with_label_values(&["dead_letter"]).inc();
        letters.push(letter);
        Ok(())
    }

    /// Leaves out those that have had a verdict since, or have expired.
    async fn unjudged(
        &self,
        id: NamespaceId,
        shard: GroupId,
        mut letters: Vec<Letter>,
    ) -> Result<Vec<Letter>> {
        let versions = letters.iter().map(Letter::ids).collect();
        let open = self.service.groups.ask(shard, id, query::Unjudged { versions }).await?;
        letters.retain(|letter| open.contains(&letter.ids()));
        Ok(letters)
    }

    /// Scans those that have no verdict, and commits what it finds.
    async fn judge(&self, scope: &Scope, versions: Vec<(EntryId, VersionId)>) -> Result<()> {
        let unjudged = scope.ask_gently(query::Unjudged { versions }).await?;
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

    /// None if the version has expired, or has become a dead letter.
    async fn scan(
        &self,
        scope: &Scope,
        file: EntryId,
        version: VersionId,
    ) -> Result<Option<Verdict>> {
        let answer = async { self.clamd.scan(scope.content_of(file, version).await?).await };
        let answer = match answer.await {
            Err(problem) if problem.code == Code::NotFound => return Ok(None),
            Err(problem) if problem.code == Code::ChunkDamaged => Err(problem.detail.to_string()),
            answer => answer?,
        };
        let verdict = match answer {
            Ok(verdict) => verdict,
            Err(error) => return self.set_aside(Letter { file, version, error }).map(|()| None),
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
        let (mut checkpoints, mut letters) = (Vec::new(), HashMap::new());
        for namespace @ Namespace { id, shard, .. } in namespaces {
            let Some(saved) = saved::read::<Saved>(&self.service, namespace, NAME).await? else {
                continue;
            };
            checkpoints.push(saved.checkpoint);
            if !saved.letters.is_empty() {
                letters.insert(*id, self.unjudged(*id, *shard, saved.letters).await?);
            }
        }
        *self.letters.lock() = letters;
        Ok(checkpoints)
    }

    async fn apply(&self, scope: &Scope, _: Load, changes: Vec<Change>) -> Result<()> {
        let mut seen = HashSet::new();
        let versions = changes.into_iter().filter_map(|Change { id, row, .. }| {
            let version = row.filter(|row| row.kind == Kind::File)?.version?;
            seen.insert(version.manifest_hash).then_some((id, version.file_version_id))
        });
        self.judge(scope, versions.collect()).await
    }

    async fn loaded(&self, _: NamespaceId, _: Load) -> Result<()> {
        Ok(())
    }

    async fn commit(&self, checkpoints: Vec<Checkpoint>) -> Result<()> {
        let save = |checkpoint: Checkpoint| async move {
            let cursor = checkpoint.cursor;
            let letters = self.letters.lock().get(&cursor.namespace).cloned().unwrap_or_default();
            saved::write(&self.service, NAME, cursor, &Saved { checkpoint, letters }).await
        };
        stream::iter(checkpoints).map(Ok).try_for_each_concurrent(BATCH, save).await
    }

    /// A verdict is true whatever becomes of its round.
    async fn abort(&self) -> Result<()> {
        Ok(())
    }
}
