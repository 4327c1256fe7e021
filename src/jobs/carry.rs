//! Runs the shares, moves and copies whose destinations are in the shards that this node leads.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tidemark_protocol::{Code, JobId, NamespaceId, limits};
use tidemark_storage::Paging;
use tidemark_storage::control::{Namespace, Topology};
use tidemark_storage::namespace::{Action, Arrive, Author, Depart, Departed};
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::node::groups::Groups;
use crate::service::{Pace, Result, Service, query};

/// Others wait their turn.
const PARALLEL_JOBS: usize = 64;
/// How soon a new leader takes a job up, and a step that failed is tried again.
const LOOK_EVERY: Duration = Duration::from_secs(1);

pub(crate) async fn run(service: Arc<Service>) {
    service.stopping.run_until_cancelled(supervise(&service)).await;
}

async fn supervise(service: &Arc<Service>) {
    let groups = &service.groups;
    // Also by whether it is to stop, so that a cancel cuts a long step short.
    let mut tasks = HashMap::new();
    loop {
        let changed = groups.revision.changed();
        let jobs = groups.peek_control(|control| control.running_jobs()).await;
        let is_idle = jobs.as_ref().is_ok_and(Vec::is_empty);
        let mut ours = Vec::new();
        for job in jobs.unwrap_or_default() {
            if is_ours(service, job.destination).await {
                ours.push(job);
            }
        }
        ours.sort_by_key(|job| (job.stop.is_none(), job.started_at));
        let ours =
            Vec::from_iter(ours.iter().take(PARALLEL_JOBS).map(|job| (job.id, job.stop.is_some())));
        tasks.retain(|key, _| ours.contains(key));
        for key in ours {
            let start = || AbortOnDropHandle::new(tokio::spawn(drive(service.clone(), key.0)));
            tasks.entry(key).or_insert_with(start);
        }
        if is_idle { changed.await } else { _ = timeout(LOOK_EVERY, changed).await }
    }
}

/// A job whose destination is gone must still be ended by somebody.
async fn is_ours(service: &Arc<Service>, destination: NamespaceId) -> bool {
    match service.scope(destination).await {
        Ok(scope) => service.groups.leads(scope.shard()) && scope.is_at_home().await != Ok(false),
        Err(problem) => problem.code == Code::NotFound && service.groups.leads(Topology::CONTROL),
    }
}

async fn drive(service: Arc<Service>, job: JobId) {
    tracing::info!(%job, "taking up a job");
    loop {
        match service.advance_job(job).await {
            Ok(Pace::Going) => {}
            Ok(Pace::Ended) => return,
            Err(problem) => {
                tracing::warn!(%job, %problem, "a job is held up");
                sleep(LOOK_EVERY).await;
            }
        }
    }
}

/// After a restore. Each group was saved at a moment of its own, the control group first, so a source
/// may be frozen by a job that is not listed, or gone to a copy that the backup lacks. A destination
/// may be open to a job that is not listed, and would keep its chunks from collection for good.
pub(crate) async fn settle(groups: &Groups) -> Result<()> {
    let mut next = Some(Vec::new());
    while let Some(from) = next {
        let paging = Paging { from, limit: limits::PAGE_ITEMS };
        let page = groups.read_control(move |control| control.namespaces(&paging)).await?;
        for namespace in page.records {
            settle_one(groups, &namespace).await?;
        }
        next = page.next;
    }
    Ok(())
}

/// Also after a promotion, since each namespace was shipped up to a moment of its own.
pub(crate) async fn settle_one(groups: &Groups, namespace: &Namespace) -> Result<()> {
    let &Namespace { id, shard, owner, .. } = namespace;
    let author = || Author { account: owner, device: "restore".into() };
    for Departed { job, destination, .. } in groups.ask(shard, id, query::Departures {}).await? {
        if !has_arrived(groups, job, destination).await? {
            groups.act(shard, id, Action::Depart(job, Depart::Reinstate(author()))).await?;
        }
    }
    for (job, stage) in groups.ask(shard, id, query::OpenArrivals {}).await? {
        let listed = groups.read_control(move |control| control.job(job)).await?;
        if listed.is_none_or(|job| job.end.is_some()) {
            let close = Arrive::Close { is_whole: stage.is_whole(), author: author() };
            groups.act(shard, id, Action::Arrive(job, close)).await?;
        }
    }
    Ok(())
}

async fn has_arrived(
    groups: &Groups,
    job: JobId,
    destination: Option<NamespaceId>,
) -> Result<bool> {
    let Some(id) = destination else { return Ok(false) };
    let record = groups.read_control(move |control| control.namespace(id)).await?;
    let Some(Namespace { shard, .. }) = record else { return Ok(false) };
    Ok(groups.ask(shard, id, query::Arrived { job }).await?.stage.is_whole())
}
