//! This node's copy of one group: openraft, its stores, and the tasks around them.

mod digest;
mod failover;
mod members;
pub(crate) mod snapshot;
mod write;

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use futures::FutureExt;
use openraft::async_runtime::WatchReceiver;
use openraft::errors::Fatal;
use openraft::{Config, RaftState, SnapshotPolicy};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::task::{JoinSet, spawn_blocking};

pub use self::digest::Comparison;
use self::digest::Digests;
pub(crate) use self::digest::Marks;
use crate::fault::Alarm;
use crate::host::Shared;
use crate::log::{self, Log};
use crate::metrics::GroupMetrics;
use crate::network::Network;
use crate::route::Route;
use crate::seat::Seat;
use crate::state::{Space, StateMachine};
use crate::types::{LeaderId, LogId, Raft, Types};
use crate::{GroupId, NodeId, Status};

pub(crate) type AnyError = Box<dyn std::error::Error + Send + Sync>;

/// Held by each store that is lent to openraft, whose tasks outlive its `shutdown`.
pub(crate) type InUse = watch::Receiver<()>;

pub(crate) struct Replica {
    pub raft: Raft,
    pub space: Arc<Space>,
    digests: Digests,
    /// The end of a log that this node once had and erased. It votes for no shorter one, since a
    /// node with an old list of voters could otherwise win with that vote.
    pub floor: Option<LogId>,
    network: Network,
    /// The latest leadership of this replica, and the era drawn for it.
    era: Mutex<Option<(LeaderId, u32)>>,
    metrics: GroupMetrics,
    tasks: Mutex<JoinSet<()>>,
    stores: watch::Sender<()>,
}

impl Replica {
    pub(crate) async fn start(seat: &Seat) -> Result<Self, AnyError> {
        let (host, group, space) = (&seat.host, seat.id, seat.space.clone());
        let metrics = host.metrics.of_group(group);
        let (stores, in_use) = watch::channel(());
        let (digests, marks, digester) = Digests::new();
        let open = spawn_blocking({
            let (db, journal, metrics) = (host.db.clone(), host.journal.clone(), metrics.clone());
            let (space, logic) = (space.clone(), (seat.logic)());
            move || -> Result<_, AnyError> {
                let floor = log::floor(&db, group)?;
                let log = Log::open(db, journal, group, in_use.clone())?;
                Ok((floor, log, StateMachine::open(space, logic, marks, metrics, in_use)?))
            }
        });
        let (floor, log, state) = open.await??;
        let (expired, sending) = (log.expired(), watch::Sender::new(()));
        let network =
            Network { transport: host.transport.clone(), group, sending: sending.clone() };
        let config = Arc::new(config(group).validate()?);
        let raft = Raft::new(host.node, config, network.clone(), log, state).await?;

        let mut tasks = JoinSet::new();
        tasks.spawn(digester);
        tasks.spawn(purge(raft.clone(), expired, sending).map(drop));
        tasks.spawn(failover::watch_leader(raft.clone(), network.clone()));
        let (route, alarm) = (seat.route.clone(), host.alarm.clone());
        tasks.spawn(supervise(raft.clone(), group, route, metrics.clone(), alarm));
        let (era, tasks) = (Mutex::new(None), Mutex::new(tasks));
        Ok(Self { raft, space, digests, floor, network, era, metrics, tasks, stores })
    }

    /// Founds the group if this node has had no part in it. As a sole voter it then recovers;
    /// with others that takes a quorum, and each read waits for it.
    pub(crate) async fn found(&self, host: &Shared) -> Result<(), AnyError> {
        let raft = &self.raft;
        let voters = |state: &RaftState<Types>| {
            Vec::from_iter(state.membership_state.effective().voter_ids())
        };
        if self.floor.is_none() && matches!(raft.is_initialized().await, Ok(false)) {
            raft.initialize(BTreeMap::from([(host.node, ())])).await?;
        }
        match raft.with_raft_state(voters).await {
            Ok(voters) if voters != [host.node] => Ok(()),
            Ok(_) if raft.wait_for_recovery(None).await.is_ok() => Ok(()),
            _ => Err(host.alarm.raised().await.into()),
        }
    }

    pub(crate) fn status(&self) -> Status {
        let server = self.raft.server_metrics().borrow_watched().clone();
        let (latest, committed) = (&server.membership_config, &server.committed_membership_config);
        let sets = [latest, committed].map(|config| config.membership().get_joint_config());
        let votes = |node: &NodeId| sets.iter().copied().flatten().all(|set| set.contains(node));
        let (voters, learners) = latest.nodes().map(|(node, ())| *node).partition(votes);
        Status {
            leader: server.current_leader,
            voters,
            learners,
            term: server.vote.leader_id.term,
            // Openraft's own figure moves only after the proposers have their replies.
            applied: self.metrics.applied.get() as u64,
            is_leader: server.state.is_leader(),
        }
    }

    pub(crate) fn last_log_id(&self) -> Option<LogId> {
        self.raft.data_metrics().borrow_watched().last_log
    }

    /// Returns once nothing of this replica reads or writes any more.
    pub(crate) async fn stop(&self) {
        let mut tasks = mem::take(&mut *self.tasks.lock());
        tasks.shutdown().await;
        self.raft.shutdown().await.ok();
        self.stores.closed().await;
        self.metrics.leader.set(0);
    }
}

/// `quorum_loss_probe_interval` stays unset. A leader that hears nothing back stops its heartbeats
/// by itself, since each awaits the last; the probe would only turn a short stall into an election.
fn config(group: GroupId) -> Config {
    Config {
        cluster_name: format!("group {group}"),
        heartbeat_interval: 150,
        heartbeat_min_interval: Some(100),
        // A follower waits for the longer of these and then for a draw between them: 1.2 to 1.6 s.
        // That is for a leader that freezes. One that dies is replaced at once, by `failover`.
        election_timeout_min: 400,
        election_timeout_max: 800,
        enable_pre_vote: Some(true),
        // A leader that restarts would stand with no pre-vote, and unseat its successor.
        enable_leader_restore: Some(false),
        // A snapshot is the whole state, and may be many gigabytes.
        install_snapshot_timeout: 24 * 60 * 60 * 1000,
        // `purge` does both, by bytes as well as by entries.
        snapshot_policy: SnapshotPolicy::Never,
        max_in_snapshot_log_to_keep: u64::MAX,
        // A follower that has lost entries is stopped by `Syncs` or by a `Witness`. If it lost too
        // few for them to notice, sending those again is the best that its leader can do.
        allow_log_reversion: Some(true),
        // Commands and reads queue in front of openraft, so these hold little.
        api_channel_size: Some(1024),
        notification_channel_size: Some(1024),
        ..Config::default()
    }
}

/// Purges the log as it expires, until the group stops. Openraft purges only behind a snapshot.
async fn purge(
    raft: Raft,
    mut expired: watch::Receiver<Option<u64>>,
    sending: watch::Sender<()>,
) -> Result<(), AnyError> {
    loop {
        // Whoever gets a snapshot needs the entries after it, or would need another.
        sending.closed().await;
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

/// Follows the group's leader and members, and raises the alarm if a fault stops it.
async fn supervise(
    raft: Raft,
    group: GroupId,
    route: Arc<Route>,
    metrics: GroupMetrics,
    alarm: Alarm,
) {
    let mut changes = raft.server_metrics();
    let (mut heartbeats, mut vote) = (true, None);
    loop {
        let server = changes.borrow_and_update().clone();
        metrics.term.set(server.vote.leader_id.term as i64);
        metrics.leader.set(server.state.is_leader().into());
        if let Some(leader) = server.current_leader
            && vote.replace(server.vote) != Some(server.vote)
        {
            tracing::debug!(%group, %leader, term = server.vote.leader_id.term, "a new leader");
            route.learn(leader);
        }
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
