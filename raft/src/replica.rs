//! This node's copy of one group: openraft, its stores, and the tasks around them.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use openraft::async_runtime::WatchReceiver;
use openraft::errors::Fatal;
use openraft::{Config, SnapshotPolicy};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::task::{JoinSet, spawn_blocking};

use crate::fault::Alarm;
use crate::host::Shared;
use crate::log::Log;
use crate::metrics::GroupMetrics;
use crate::network::Network;
use crate::propose::Proposals;
use crate::read::Reads;
use crate::state::{Logic, Space, StateMachine};
use crate::types::{LogId, Raft};
use crate::{GroupId, Status};

/// How long a proposal or a read may take.
const DEADLINE: Duration = Duration::from_secs(20);

type AnyError = Box<dyn std::error::Error + Send + Sync>;

/// Held by each store that is lent to openraft, whose tasks outlive its `shutdown`.
pub(crate) type InUse = watch::Receiver<()>;

pub(crate) struct Replica {
    pub raft: Raft,
    pub space: Arc<Space>,
    pub proposals: Proposals,
    pub reads: Reads,
    metrics: GroupMetrics,
    tasks: Mutex<JoinSet<()>>,
    stores: watch::Sender<()>,
}

impl Replica {
    /// Opens the group, founds it if it is new, and waits until its state has recovered.
    ///
    /// The future is boxed so that openraft is compiled here, and not in each caller's crate.
    pub(crate) fn found(
        host: &Shared,
        group: GroupId,
        logic: Box<dyn Logic>,
    ) -> BoxFuture<'_, Result<Self, AnyError>> {
        let found = async move {
            let replica = Self::start(host, group, logic).await?;
            let raft = &replica.raft;
            if !raft.is_initialized().await? {
                raft.initialize(BTreeMap::from([(host.node, ())])).await?;
            }
            if raft.wait_for_recovery(None).await.is_err() {
                return Err(host.alarm.raised().await.into());
            }
            Ok(replica)
        };
        found.boxed()
    }

    async fn start(host: &Shared, group: GroupId, logic: Box<dyn Logic>) -> Result<Self, AnyError> {
        let metrics = host.metrics.of_group(group);
        let (stores, in_use) = watch::channel(());
        let open = spawn_blocking({
            let (db, journal, metrics) = (host.db.clone(), host.journal.clone(), metrics.clone());
            move || {
                let log = Log::open(db.clone(), journal, group, in_use.clone())?;
                StateMachine::open(db, group, logic, metrics, in_use).map(|state| (log, state))
            }
        });
        let (log, (state, space)) = open.await??;
        let expired = log.expired();
        let raft = Raft::new(host.node, Arc::new(config(group).validate()?), Network, log, state);
        let raft = raft.await?;

        let (proposals, batcher) =
            Proposals::new(raft.clone(), host.db.clone(), DEADLINE, metrics.entry_commands.clone());
        let (reads, rounds) = Reads::new(raft.clone(), space.clone(), DEADLINE);
        let mut tasks = JoinSet::new();
        tasks.spawn(batcher);
        tasks.spawn(rounds);
        tasks.spawn(purge(raft.clone(), expired).map(drop));
        tasks.spawn(supervise(raft.clone(), group, metrics.clone(), host.alarm.clone()));
        Ok(Self { raft, space, proposals, reads, metrics, tasks: Mutex::new(tasks), stores })
    }

    pub(crate) fn status(&self) -> Status {
        let server = self.raft.server_metrics().borrow_watched().clone();
        Status {
            leader: server.current_leader,
            voters: server.membership_config.voter_ids().collect(),
            term: server.vote.leader_id.term,
            // Openraft's own figure moves only after the proposers have their replies.
            applied: self.metrics.applied.get() as u64,
            is_leader: server.state.is_leader(),
        }
    }

    /// Returns once nothing of this group reads or writes any more.
    pub(crate) async fn stop(&self) {
        let mut tasks = mem::take(&mut *self.tasks.lock());
        tasks.shutdown().await;
        self.raft.shutdown().await.ok();
        self.stores.closed().await;
        self.metrics.leader.set(0);
    }
}

fn config(group: GroupId) -> Config {
    Config {
        cluster_name: format!("group {group}"),
        heartbeat_interval: 100,
        election_timeout_min: 500,
        election_timeout_max: 1000,
        enable_pre_vote: Some(true),
        // A snapshot is the whole state, and may be many gigabytes.
        install_snapshot_timeout: 60 * 60 * 1000,
        // `purge` does both, by bytes as well as by entries.
        snapshot_policy: SnapshotPolicy::Never,
        max_in_snapshot_log_to_keep: u64::MAX,
        // Commands and reads queue in front of openraft, so these hold little.
        api_channel_size: Some(1024),
        notification_channel_size: Some(1024),
        ..Config::default()
    }
}

/// Purges the log as it expires, until the group stops. Openraft purges only behind a snapshot.
async fn purge(raft: Raft, mut expired: watch::Receiver<Option<u64>>) -> Result<(), AnyError> {
    loop {
        let last = *expired.borrow_and_update();
        if let Some(last) = last {
            raft.wait(None).applied_index_at_least(Some(last), "expired entries applied").await?;
            raft.trigger().snapshot().await?;
            let covered = |id: &LogId| id.index >= last;
            raft.wait(None)
                .metrics(|m| m.snapshot.as_ref().is_some_and(covered), "snapshot")
                .await?;
            raft.trigger().purge_log(last).await?;
        }
        expired.changed().await?;
    }
}

/// Follows the group's role and members, and raises the alarm if a fault stops it.
async fn supervise(raft: Raft, group: GroupId, metrics: GroupMetrics, alarm: Alarm) {
    let mut changes = raft.server_metrics();
    let mut heartbeats = true;
    loop {
        let server = changes.borrow_and_update().clone();
        metrics.term.set(server.vote.leader_id.term as i64);
        metrics.leader.set(server.state.is_leader().into());
        // With nobody to send heartbeats to, a quiet group need never wake.
        let has_peers = server.membership_config.nodes().any(|(id, ())| *id != server.id);
        if mem::replace(&mut heartbeats, has_peers) != has_peers {
            raft.runtime_config().heartbeat(has_peers);
        }
        if changes.changed().await.is_err() {
            break;
        }
    }
    let ended = raft.metrics().borrow_watched().running_state.clone();
    alarm.raise(format!("group {group} stopped: {}", ended.err().unwrap_or(Fatal::Panicked)));
}
