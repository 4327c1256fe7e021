//! The background scrub: reads every chunk back, slowly, so that damage is found while some device
//! still holds the bytes. Its place is kept in the log, and a new leader goes on from there.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::TryStreamExt;
use tidemark_protocol::{Hash, Time};
use tidemark_storage::Clock;
use tidemark_storage::namespace::{Action, Chore, Terms};
use tokio::time::sleep;

use super::maintenance::{namespaces, tick};
use crate::service::{Result, Scope, Service, query};

/// Between two notes of its place.
const STEP_CHUNKS: usize = 4096;

/// Between two pauses.
const BURST_CHUNKS: usize = 8;

/// A small chunk costs the store a request, so it is paced as if it were this large.
const REQUEST_BYTES: u32 = 32 << 10;

pub(crate) async fn run(service: Arc<Service>) {
    let rest = service.policy.scrub_interval.clamp(Duration::from_secs(1), Clock::TICK);
    let rounds = async {
        loop {
            sleep(rest).await;
            if let Err(problem) = round(&service).await {
                tracing::warn!(%problem, "the scrub stopped early");
            }
        }
    };
    service.stopping.run_until_cancelled(rounds).await;
}

/// Over the shards that this node leads.
async fn round(service: &Arc<Service>) -> Result<()> {
    let led = service.groups.shards().into_iter().filter(|shard| service.groups.leads(*shard));
    tick(service, led.collect()).await?;
    let mut namespaces = pin!(namespaces(service, Vec::new()));
    while let Some(namespace) = namespaces.try_next().await? {
        if service.groups.leads(namespace.shard) {
            let scrubbed = async { scrub(&service.scope(namespace.id).await?).await };
            if let Err(problem) = scrubbed.await {
                tracing::warn!(namespace = %namespace.id, %problem, "a scrub stopped early");
            }
        }
    }
    Ok(())
}

async fn scrub(scope: &Scope) -> Result<()> {
    let service = &scope.service;
    let (now, progress) = scope.ask(query::Scrubbing {}).await?;
    let is_due = now.since(progress.finished_at) >= service.policy.scrub_interval;
    let mut next = progress.next.or(is_due.then_some(Hash([0; 32])));
    while let Some(from) = next.filter(|_| service.groups.leads(scope.shard())) {
        let mut placements;
        (placements, next) = scope.ask(query::Index { from, limit: STEP_CHUNKS }).await?;
        placements.sort_unstable_by_key(|placement| placement.location);
        for burst in placements.chunks(BURST_CHUNKS) {
            scope.unsound(burst, 1).await?;
            let sizes = burst.iter().map(|placement| placement.chunk.size);
            service.metrics.scrubbed_bytes.inc_by(sizes.clone().map(u64::from).sum());
            let cost: u32 = sizes.map(|size| size.max(REQUEST_BYTES)).sum();
            let rate = service.policy.scrub_bytes_per_second as f64;
            sleep(Duration::from_secs_f64(f64::from(cost) / rate)).await;
        }
        if next.is_none() {
            for inconsistency in scope.ask(query::Check {}).await?.inconsistencies {
                tracing::error!(namespace = %scope.id(), inconsistency, "records disagree");
                service.metrics.inconsistencies.inc();
            }
        }
        let terms = Terms { since: Time::default(), grace: Duration::ZERO };
        scope.propose(Action::Tidy(terms, vec![Chore::Scrubbed(next)])).await?;
    }
    Ok(())
}
