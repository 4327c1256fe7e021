//! Expiry: old events, abandoned upload sessions and old snapshots. Each is removed by a logged
//! command and judged by its shard's own clock, so replicas agree and a pass can stop anywhere.

use std::sync::Arc;
use std::time::Duration;

use tidemark_protocol::wire::GcReport;
use tidemark_protocol::{NamespaceId, Seq};
use tidemark_storage::namespace::Action;
use tidemark_storage::{Clock, Paging, control, shard};

use crate::service::{Result, Service, query};

/// After it was last handed out.
const SNAPSHOT_AGE: Duration = Duration::from_secs(24 * 60 * 60);

/// In one command, so that commits never wait long behind a trim.
const TRIMMED_EVENTS: u64 = 5000;

const LISTED_NAMESPACES: usize = 1000;

pub(crate) async fn run_hourly(service: Arc<Service>) {
    let passes = async {
        let mut hours = tokio::time::interval(Clock::TICK);
        hours.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            hours.tick().await;
            match pass(&service).await {
                Ok(report) => tracing::debug!(?report, "maintenance is done"),
                Err(problem) => tracing::warn!(%problem, "maintenance stopped early"),
            }
        }
    };
    service.stopping.run_until_cancelled(passes).await;
}

pub(crate) async fn pass(service: &Arc<Service>) -> Result<GcReport> {
    let groups = &service.groups;
    groups.propose_control(control::Command::Tick).await?;
    for shard in groups.shards() {
        groups.propose(shard, shard::Command::Tick).await?;
    }
    let mut report = GcReport::default();
    let mut next = Some(Vec::new());
    while let Some(from) = next {
        let paging = Paging { from, limit: LISTED_NAMESPACES };
        let page = groups.read_control(move |control| control.namespaces(&paging)).await?;
        for namespace in page.records {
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
