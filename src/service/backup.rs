//! Backups that this node takes, when asked or on its schedule. Each runs by itself; callers start
//! one and ask how far it is.

use std::collections::VecDeque;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use tidemark_protocol::wire::{self, Passphrase};
use tidemark_protocol::{Code, Problem};
use tidemark_raft::GroupId;
use tidemark_storage::backup::{Error, Keep, Lock, Progress, Repository, Source, State};
use tidemark_storage::content::{Key, Store, StoreOptions};

use super::{Admin, Result, Service, joined};
use crate::backup;

/// How long a caller waits for the end before it gets a report.
const REPORT_AFTER: Duration = Duration::from_millis(500);

/// Backups that were asked for, running or not. The oldest that has ended makes room.
const REMEMBERED: usize = 16;

#[derive(Default)]
pub(super) struct Backups {
    asked: parking_lot::Mutex<VecDeque<Asked>>,
    /// A node has one name in a repository's locks, so it takes one backup at a time.
    turn: tokio::sync::Mutex<()>,
}

#[derive(Clone)]
struct Asked {
    request: wire::TakeBackup,
    progress: Arc<Progress>,
    task: tokio::task::AbortHandle,
    outcome: Shared<BoxFuture<'static, Result<wire::BackupReport>>>,
}

impl Asked {
    async fn report(self) -> Result<wire::BackupReport> {
        let ended = tokio::time::timeout(REPORT_AFTER, self.outcome).await;
        ended.unwrap_or_else(|_| Ok(report(&self.progress)))
    }
}

/// Where a backup goes.
pub(crate) struct Target {
    pub(crate) options: StoreOptions,
    pub(crate) passphrase: Passphrase,
}

impl Admin {
    pub(crate) async fn take_backup(
        &self,
        request: wire::TakeBackup,
    ) -> Result<wire::BackupReport> {
        self.find_or_start(request)?.report().await
    }

    pub(crate) async fn backup_report(&self, key: &str) -> Result<wire::BackupReport> {
        let is_it = |known: &&Asked| known.request.idempotency_key == key;
        let known = self.0.backups.asked.lock().iter().find(is_it).cloned();
        let unknown = || Problem::new(Code::NotFound, "this node knows of no such backup");
        known.ok_or_else(unknown)?.report().await
    }

    fn find_or_start(&self, request: wire::TakeBackup) -> Result<Asked> {
        let mut asked = self.0.backups.asked.lock();
        let key = &request.idempotency_key;
        match asked.iter().find(|known| known.request.idempotency_key == *key) {
            Some(known) if known.request == request => return Ok(known.clone()),
            Some(_) => {
                let detail = "this key was used for another backup";
                return Err(Problem::new(Code::IdempotencyKeyReused, detail));
            }
            None if asked.len() < REMEMBERED => {}
            None => {
                let busy = || Problem::new(Code::Overloaded, "too many backups are waiting");
                let ended = asked.iter().position(|it| it.task.is_finished()).ok_or_else(busy)?;
                asked.remove(ended);
            }
        }
        let started = self.start(request)?;
        asked.push_back(started.clone());
        Ok(started)
    }

    fn start(&self, request: wire::TakeBackup) -> Result<Asked> {
        let invalid = |detail: String| Problem::new(Code::InvalidRequest, detail);
        let keep = request.keep.map(NonZeroUsize::try_from).transpose();
        let keep = keep.map_err(|_| invalid("keep at least 1 backup".into()))?;
        let has_keys = request.aws.contains_key("AWS_ACCESS_KEY_ID");
        let aws = if has_keys { request.aws.clone() } else { backup::aws_variables() };
        let options = self.0.foundation.whereabouts.backup_place(&request.url, aws);
        let options = options.map_err(|error| invalid(format!("{error:#}")))?;
        let target = Target { options, passphrase: request.passphrase.clone() };

        let (service, progress) = (self.0.clone(), Arc::<Progress>::default());
        let shown = progress.clone();
        let task = tokio::spawn(async move {
            let taken = async {
                let turn = service.backup_turn(&target, &progress).await?;
                turn.lock.during(turn.take(keep)).await
            };
            taken.await.map_err(|error| service.backup_failed(&error))
        });
        let abort = task.abort_handle();
        Ok(Asked { request, progress: shown, task: abort, outcome: joined(task).boxed().shared() })
    }
}

/// This node's turn to write to a repository. Work on it runs within [`Lock::during`].
pub(crate) struct Turn<'a> {
    service: &'a Service,
    pub(crate) repository: Repository,
    pub(crate) lock: Lock,
    progress: &'a Progress,
    _exclusive: tokio::sync::MutexGuard<'a, ()>,
}

impl Service {
    pub(crate) async fn backup_turn<'a>(
        &'a self,
        Target { options, passphrase }: &Target,
        progress: &'a Progress,
    ) -> Result<Turn<'a>, Error> {
        progress.waiting.store(self.backups.turn.try_lock().is_err(), Relaxed);
        let _exclusive = self.backups.turn.lock().await;
        let holder = self.groups.host.node_id().0;
        let repository = Repository::open_or_create(options, passphrase, holder, progress).await?;
        let lock = repository.lock(holder, progress).await?;
        Ok(Turn { service: self, repository, lock, progress, _exclusive })
    }

    pub(crate) fn backup_failed(&self, error: &dyn std::fmt::Display) -> Problem {
        tracing::error!(%error, "a backup failed");
        self.metrics.backup_failures.inc();
        Problem::new(Code::BackupFailed, error.to_string())
    }
}

impl Turn<'_> {
    pub(crate) async fn take(
        &self,
        keep: Option<NonZeroUsize>,
    ) -> Result<wire::BackupReport, Error> {
        let Self { service, repository, lock, progress, .. } = self;
        let (backup, flaws) = repository.take(lock, *service, progress).await?;
        if flaws.count == 0 {
            tracing::info!(backup = %backup.id, "a backup is done");
            service.metrics.backup_succeeded(backup.time);
        } else {
            let (packs, first) = (flaws.count, flaws.examples.first());
            tracing::error!(backup = %backup.id, packs, first, "a backup lacks damaged packs");
            service.metrics.backup_failures.inc();
        }
        let mut pruned = None;
        if let Some(newest) = keep {
            let keep = Keep { newest, only: Some(backup.cluster), retired: Vec::new() };
            let pruning = repository.prune(lock, keep);
            pruned = Some(pruning.await.map_err(|it| Error::Unpruned(backup.id, it.into()))?);
        }
        let (backup, damage) = (Some(backup.describe()), flaws.examples);
        Ok(wire::BackupReport { done: true, backup, damage, pruned, ..report(progress) })
    }
}

fn report(progress: &Progress) -> wire::BackupReport {
    wire::BackupReport {
        waiting: progress.waiting.load(Relaxed),
        copied_packs: progress.copied_packs.load(Relaxed),
        content_bytes: progress.content_bytes.load(Relaxed),
        metadata_bytes: progress.metadata_bytes.load(Relaxed),
        ..Default::default()
    }
}

impl Source for Service {
    async fn view(&self, group: GroupId) -> Result<State> {
        self.groups.borrow_view(group).await
    }

    fn store(&self) -> &Store {
        &self.foundation.store
    }

    fn wrapping_key(&self) -> &Key {
        &self.foundation.wrapping
    }
}
