//! Expiry: old events, abandoned upload sessions and old snapshots. Each is removed by a logged
//! command and judged by its shard's own clock, so replicas agree and a pass can stop anywhere.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tidemark_protocol::wire::GcReport;
use tidemark_protocol::{NamespaceId, Seq};
use tidemark_raft::GroupId;
use tidemark_storage::control::Topology;
use tidemark_storage::namespace::Action;
use tidemark_storage::{Clock, Paging, control, shard};
use tokio::time::{Instant, sleep};

use crate::service::{Result, Service, query};

/// After it was last handed out.
const SNAPSHOT_AGE: Duration = Duration::from_secs(24 * 60 * 60);

/// In one command, so that commits never wait long behind a trim.
const TRIMMED_EVENTS: u64 = 5000;

const LISTED_NAMESPACES: usize = 1000;

/// How soon a new leader notices that it is one.
const LOOK_EVERY: Duration = Duration::from_secs(2);

/// Looks after the groups that this node leads, so that each is looked after by one node.
pub(crate) async fn run_hourly(service: Arc<Service>) {
    let (groups, mut passed) = (&service.groups, BTreeMap::<GroupId, Instant>::new());
    let passes = async {
        // Waits for the elections that follow a start.
        groups.check().await.ok();
        loop {
            let mut due = [groups.shards(), vec![Topology::CONTROL]].concat();
            due.retain(|id| passed.get(id).is_none_or(|last| last.elapsed() >= Clock::TICK));
            due.retain(|id| groups.leads(*id));
            if !due.is_empty() {
                passed.extend(due.iter().map(|id| (*id, Instant::now())));
                match pass_over(&service, &due).await {
                    Ok(report) => tracing::debug!(groups = ?due, ?report, "maintenance is done"),
                    Err(problem) => tracing::warn!(%problem, "maintenance stopped early"),
                }
            }
            sleep(LOOK_EVERY).await;
        }
    };
    service.stopping.run_until_cancelled(passes).await;
}

/// Over every group, wherever its leader is.
pub(crate) async fn pass(service: &Arc<Service>) -> Result<GcReport> {
    let shards = service.groups.read_control(|control| control.loads()).await?.into_keys();
    pass_over(service, &Vec::from_iter(shards.chain([Topology::CONTROL]))).await
}

async fn pass_over(service: &Arc<Service>, due: &[GroupId]) -> Result<GcReport> {
    let groups = &service.groups;
    for &group in due {
        match group {
            Topology::CONTROL => _ = groups.propose_control(control::Command::Tick).await?,
            shard => _ = groups.propose(shard, shard::Command::Tick).await?,
        }
    }
    let mut report = GcReport::default();
    let mut next = Some(Vec::new());
    while let Some(from) = next {
        let paging = Paging { from, limit: LISTED_NAMESPACES };
        let page = groups.read_control(move |control| control.namespaces(&paging)).await?;
        for namespace in page.records.iter().filter(|namespace| due.contains(&namespace.shard)) {
            expire(service, namespace.id, &mut report).await?;
        }
        next = page.next;
    }
    Ok(report)
}

async fn expire(
    service: &Arc<Service>,
    namespace: NamespaceId,
    report: &mut GcReport,
) -> Result<()> {
    let (scope, policy) = (service.scope(namespace).await?, service.policy);
    loop {
        let outlived = query::Outlived {
            events: policy.retention,
            sessions: policy.upload_expiry,
            snapshots: SNAPSHOT_AGE,
            grace: policy.gc_grace,
        };
        let Some(expired) = scope.ask(outlived).await? else {
            report.postponed = true;
            return Ok(());
        };
        let (mut first, end) = (expired.events.start.0, expired.events.end.0);
        report.events_trimmed += end - first;
        while first < end {
            first = end.min(first + TRIMMED_EVENTS);
            scope.propose(Action::Trim(Seq(first - 1))).await?;
        }
        if expired.any_snapshot {
            report.snapshots_dropped += scope.drop_snapshots(SNAPSHOT_AGE).await? as u64;
        }
        if expired.sessions.is_empty() {
            return Ok(());
        }
        report.upload_sessions_expired += expired.sessions.len() as u64;
        scope.propose(Action::EndSessions(expired.sessions)).await?;
    }
}
