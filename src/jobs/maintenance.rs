//! Passes of expiry and collection: when they run, over which namespaces, and their audit record.
//!
//! All that a pass decides is in the log, and it is judged by each shard's own clock. So a pass can
//! stop anywhere, and a new leader simply begins another.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::{FutureExt, Stream, StreamExt, TryStreamExt, stream};
use tidemark_protocol::wire::{GcCounts, GcReport, GcReports};
use tidemark_protocol::{Code, Problem};
use tidemark_raft::GroupId;
use tidemark_storage::control::{Namespace, Topology};
use tidemark_storage::{Clock, Paging, control, shard};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::collect::Mode;
use crate::node::groups::errand::Errand;
use crate::service::{Result, Service, now};

const LISTED_NAMESPACES: usize = 1000;
const PARALLEL_NAMESPACES: usize = 4;

/// For each namespace, so that a pass outlasts a change of leader.
const ATTEMPTS: u32 = 3;

/// After this many namespaces were unavailable, the rest are likely to be.
const FAILURES_IN_A_ROW: usize = 10;
const LISTED_ERRORS: usize = 10;

/// How soon a new leader notices that it is one.
const LOOK_EVERY: Duration = Duration::from_secs(1);

/// Looks after the groups that this node leads, so that each is looked after by one node. `passed` is
/// cancelled once a pass has ended.
pub(crate) async fn run(service: Arc<Service>, passed: CancellationToken) {
    let groups = &service.groups;
    // A long pass must not hold the ticks up, or the next would look like a jump of the clock.
    let ticks = each_period(&service, Clock::TICK, |due| tick(&service, due));
    let passes = each_period(&service, service.policy.gc_interval, |due| {
        pass_over(&service, due, Mode::Scheduled).inspect(|_| passed.cancel())
    });
    let both = async {
        // Waits for the elections that follow a start.
        groups.check().await.ok();
        tokio::join!(ticks, passes)
    };
    service.stopping.run_until_cancelled(both).await;
}

async fn each_period<T, F: Future<Output = Result<T>>>(
    service: &Service,
    period: Duration,
    work: impl Fn(Vec<GroupId>) -> F,
) {
    let (groups, mut done) = (&service.groups, BTreeMap::<GroupId, Instant>::new());
    loop {
        let mut due = [groups.shards(), vec![Topology::CONTROL]].concat();
        due.retain(|id| done.get(id).is_none_or(|last| last.elapsed() >= period));
        due.retain(|id| groups.leads(*id));
        if !due.is_empty() {
            done.extend(due.iter().map(|id| (*id, Instant::now())));
            if let Err(problem) = work(due).await {
                tracing::warn!(%problem, "maintenance stopped early");
            }
        }
        sleep(LOOK_EVERY).await;
    }
}

pub(super) async fn tick(service: &Service, due: Vec<GroupId>) -> Result<()> {
    for group in due {
        match group {
            Topology::CONTROL => _ = service.groups.propose_control(control::Command::Tick).await?,
            shard => _ = service.groups.propose(shard, shard::Command::Tick).await?,
        }
    }
    Ok(())
}

/// Over every group, wherever its leader is. Any error is in the audit record too.
pub(crate) async fn pass(service: &Arc<Service>, mode: Mode) -> Result<GcReport> {
    let shards = service.groups.read_control(|control| control.loads()).await?.into_keys();
    let report = pass_over(service, shards.chain([Topology::CONTROL]).collect(), mode).await?;
    match report.errors.first() {
        Some(error) => Err(Problem::new(Code::CollectionFailed, error.as_str())),
        None => Ok(report),
    }
}

async fn pass_over(service: &Arc<Service>, due: Vec<GroupId>, mode: Mode) -> Result<GcReport> {
    let started_at = now();
    tick(service, due.clone()).await?;
    let (mut counts, mut postponed, mut errors) = (GcCounts::default(), false, Vec::new());
    if due.contains(&Topology::CONTROL) && mode != Mode::DryRun {
        errors.extend(super::purge::pass(service).await.err().map(|it| it.detail.into()));
    }
    let outcomes = namespaces(service, Vec::new())
        .try_filter(|namespace| std::future::ready(due.contains(&namespace.shard)))
        .map(async |namespace| collect(service, &namespace?, mode).await)
        .buffer_unordered(PARALLEL_NAMESPACES);
    let mut outcomes = outcomes.boxed();
    let mut failed_in_a_row = 0;
    while failed_in_a_row < FAILURES_IN_A_ROW
        && let Some(outcome) = outcomes.next().await
    {
        let is_shared = outcome.as_ref().is_err_and(|problem| problem.status == 503);
        failed_in_a_row = if is_shared { failed_in_a_row + 1 } else { 0 };
        match outcome {
            Ok(Some(more)) => counts += more,
            Ok(None) => postponed = true,
            Err(problem) => {
                errors.extend((errors.len() < LISTED_ERRORS).then(|| problem.detail.into()))
            }
        }
    }
    let report = GcReport {
        started_at,
        finished_at: now(),
        node: service.groups.host.node_id().to_string(),
        scheduled: mode == Mode::Scheduled,
        dry_run: mode == Mode::DryRun,
        counts,
        postponed,
        errors,
    };
    tracing::debug!(groups = ?due, ?report, "maintenance is done");
    record(service, &report).await?;
    Ok(report)
}

/// None if it is postponed.
async fn collect(
    service: &Arc<Service>,
    namespace: &Namespace,
    mode: Mode,
) -> Result<Option<GcCounts>> {
    let mut attempts = 1..ATTEMPTS;
    loop {
        match Errand::Collect(namespace.id, mode).anywhere(service, namespace.shard).await {
            Err(problem) if problem.status == 503 && attempts.next().is_some() => {
                sleep(LOOK_EVERY).await;
            }
            // Its account has been purged since it was listed.
            Err(_)
                if service.scope(namespace.id).await.is_err_and(|it| it.code == Code::NotFound) =>
            {
                return Ok(Some(GcCounts::default()));
            }
            Err(problem) => {
                let detail = format!("{} is unfinished: {}", namespace.id, problem.detail);
                return Err(Problem::new(problem.code, detail));
            }
            done => return done,
        }
    }
}

/// Leaves out the dry runs, and the scheduled passes that found nothing to do.
async fn record(service: &Service, report: &GcReport) -> Result<()> {
    if report.dry_run {
        return Ok(());
    }
    service.metrics.collection.record(report);
    for error in &report.errors {
        tracing::warn!(error, "collection failed");
    }
    let done = GcCounts { namespaces_collected: 0, chunks_waiting: 0, ..report.counts };
    if report.postponed {
        tracing::warn!("collection waits, because a shard's clock has jumped");
    }
    if report.scheduled
        && !report.postponed
        && report.errors.is_empty()
        && done == GcCounts::default()
    {
        return Ok(());
    }
    let json = serde_json::to_string(report).expect("wire types serialise");
    service.groups.propose_control(control::Command::RecordPass(json)).await.map(drop)
}

pub(crate) async fn audit(service: &Service, paging: Paging) -> Result<GcReports> {
    let page = service.groups.read_control(move |control| control.passes(&paging)).await?;
    let passes = page.records.iter().map(|json| serde_json::from_str(json));
    let passes = passes.collect::<Result<_, _>>();
    let passes = passes.map_err(|error| Problem::new(Code::Internal, error.to_string()))?;
    Ok(GcReports { passes, next_page: page.token() })
}

/// Of every account, in the order of their ids' bytes, from `from` on.
pub(crate) fn namespaces(
    service: &Service,
    from: Vec<u8>,
) -> impl Stream<Item = Result<Namespace>> + Send + use<> {
    let pages = stream::try_unfold((service.groups.clone(), Some(from)), async |(groups, from)| {
        let Some(from) = from else { return Ok(None) };
        let paging = Paging { from, limit: LISTED_NAMESPACES };
        let page = groups.read_control(move |control| control.namespaces(&paging)).await?;
        Ok::<_, Problem>(Some((stream::iter(page.records).map(Ok), (groups, page.next))))
    });
    pages.try_flatten()
}
