//! `admin verify`: reads back all that each namespace holds, checks its records against each other, and
//! names the versions that damage touches. Damage that it finds is marked, so devices begin to heal it.

use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::TryStreamExt;
use tidemark_protocol::wire::{Findings, VerifyCounts, VerifyReport};
use tidemark_protocol::{Hash, NamespaceId, limits};
use tidemark_storage::Paging;
use tidemark_storage::control::Namespace;

use super::maintenance::namespaces;
use crate::service::{Result, Scope, Service, bad_page, query};

/// A call begins no further namespace after this long, so that its caller sees progress.
const STRETCH: Duration = Duration::from_secs(5);

/// The index is by hash, so the more of it is taken at once, the more reads of a pack can be joined.
const SORTED_CHUNKS: usize = 100_000;
const PARALLEL_WINDOWS: usize = 4;

const LISTED_VERSIONS: usize = 10_000;

pub(crate) async fn stretch(
    service: &Arc<Service>,
    from: Option<NamespaceId>,
) -> Result<VerifyReport> {
    let (start, mut report) = (Instant::now(), VerifyReport::default());
    let mut namespaces =
        pin!(namespaces(service, from.iter().flat_map(|id| id.to_bytes()).collect()));
    while let Some(namespace) = namespaces.try_next().await? {
        if report.counts.namespaces > 0 && start.elapsed() >= STRETCH {
            report.next_page = Some(namespace.id.to_string());
            break;
        }
        let findings = verify(service, namespace, &mut report.counts).await?;
        report.findings.extend(findings);
    }
    Ok(report)
}

async fn verify(
    service: &Arc<Service>,
    Namespace { id, name, owner, .. }: Namespace,
    counts: &mut VerifyCounts,
) -> Result<Option<Findings>> {
    let scope = service.scope(id).await?;
    let mut next = Some(Hash([0; 32]));
    while let Some(from) = next {
        let mut placements;
        (placements, next) = scope.ask(query::Index { from, limit: SORTED_CHUNKS }).await?;
        placements.sort_unstable_by_key(|placement| placement.location);
        scope.unsound(&placements, PARALLEL_WINDOWS).await?;
        counts.chunks += placements.len() as u64;
        counts.bytes += placements.iter().map(|it| u64::from(it.chunk.size)).sum::<u64>();
    }
    let checked = scope.ask(query::Check {}).await?;
    counts.namespaces += 1;
    counts.versions += checked.versions;
    counts.events += checked.events;

    let owner = service.groups.read_control(move |control| control.account(owner)).await?.name;
    let (damaged, inconsistencies) = (Vec::new(), checked.inconsistencies);
    let mut findings = Findings { namespace_id: id, name, owner, damaged, inconsistencies };
    match list_damage(&scope, &mut findings, counts).await {
        Err(problem) if problem.status != 503 => {
            findings.inconsistencies.push(problem.detail.into())
        }
        listed => listed?,
    }
    Ok((!findings.damaged.is_empty() || !findings.inconsistencies.is_empty()).then_some(findings))
}

async fn list_damage(
    scope: &Scope,
    findings: &mut Findings,
    counts: &mut VerifyCounts,
) -> Result<()> {
    let mut next = Some(String::new());
    while let Some(page) = next {
        let from = hex::decode(page).map_err(|_| bad_page())?;
        let damage =
            scope.ask(query::Damage { paging: Paging { from, limit: limits::PAGE_ITEMS } }).await?;
        counts.damaged_versions += damage.versions.len() as u64;
        let room = LISTED_VERSIONS - findings.damaged.len();
        findings.damaged.extend(damage.versions.into_iter().take(room));
        next = damage.next_page;
    }
    Ok(())
}
