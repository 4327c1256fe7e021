//! The admin's tools: status, rebuild, replay and reconcile. Each node does them for its own index;
//! with a shared one, the node that was asked does all the writing.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use rand::seq::IndexedRandom;
use serde::{Deserialize, Serialize};
use tidemark_protocol::wire::{self, Difference, IndexReport, Reconcile, Replay};
use tidemark_protocol::{Code, Cursor, EntryId, NamespaceId, Problem, Seq, limits};
use tidemark_storage::control;
use tidemark_storage::namespace::{Capture, Rows};
use tokio::time::{Instant, sleep};

use super::document::{Stamp, State, is_findable};
use super::{Generation, keeper};
use crate::service::{Admin, Result, Scope, Service, joined, query, unless_absent};
use crate::views::{Change, Checkpoint, Consumer, Load, Placement};

const PAGE: usize = 5000;
const SAMPLE: usize = 500;
const LISTED_DEAD_LETTERS: usize = 1000;
const LISTED_MISMATCHES: usize = 100;

/// How long a comparison waits for the index to reach the state that it compares with.
const PATIENCE: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Task {
    /// `has_shared` is set for the one node that sees to a shared index.
    Status {
        has_shared: bool,
    },
    ReplayDeadLetters {
        has_shared: bool,
    },
    Replay(Replay),
    Reconcile(Reconcile),
}

impl Admin {
    pub(crate) async fn index_status(&self) -> Result<IndexReport> {
        self.everywhere(Task::Status { has_shared: true }, Some(Task::Status { has_shared: false }))
            .await
    }

    pub(crate) async fn rebuild_index(&self) -> Result<IndexReport> {
        self.0.groups.propose_control(control::Command::RebuildIndex).await?;
        self.index_status().await
    }

    pub(crate) async fn mend_index(&self, task: Task) -> Result<IndexReport> {
        if let Task::Replay(Replay { namespace_id: None, from_seq: None, to_seq: None }) = task {
            let task = |has_shared| Task::ReplayDeadLetters { has_shared };
            return self.everywhere(task(true), Some(task(false))).await;
        }
        let is_shared = self.0.search.engine()?.placement() == Placement::Leader;
        self.everywhere(task, (!is_shared).then_some(task)).await
    }

    async fn everywhere(&self, here: Task, elsewhere: Option<Task>) -> Result<IndexReport> {
        let others = async { self.0.cluster.ask_others(elsewhere?).await.into() };
        let (whole, others): (_, Option<Vec<_>>) = tokio::join!(here.run(&self.0), others);
        let mut whole = whole?;
        for (node, report) in others.into_iter().flatten() {
            let Some(part) = report.transpose()? else {
                whole.unreachable.push(node.to_string());
                continue;
            };
            whole.rebuilding |= part.rebuilding;
            whole.consumers.extend(part.consumers);
            whole.generations.extend(part.generations);
            whole.dead_letters.extend(part.dead_letters);
            whole.mismatches.extend(part.mismatches);
            whole.compared += part.compared;
            whole.mismatch_count += part.mismatch_count;
            whole.rewritten += part.rewritten;
        }
        Ok(whole)
    }
}

impl Task {
    pub(crate) async fn run(self, service: &Arc<Service>) -> Result<IndexReport> {
        let engine = service.search.engine().map_or("off", |engine| engine.name()).to_owned();
        let mut report = IndexReport { engine, ..IndexReport::default() };
        let auditor =
            |report| Ok::<_, Problem>(Auditor { service, live: service.search.live()?, report });
        match self {
            Self::Status { has_shared } => status(service, has_shared, &mut report).await?,
            Self::ReplayDeadLetters { has_shared } => {
                let engine = service.search.engine();
                if engine.is_ok_and(|it| has_shared || it.placement() == Placement::Replicas) {
                    auditor(&mut report)?.replay_dead_letters().await?;
                }
                report.rewritten += service.scanning.replay().await?;
            }
            Self::Replay(Replay {
                namespace_id: Some(id),
                from_seq: Some(from),
                to_seq: Some(to),
            }) if from <= to && to.0 - from.0 < limits::REPLAYED_EVENTS => {
                auditor(&mut report)?.replay(id, from, to).await?;
            }
            Self::Replay(_) => {
                let detail = format!(
                    "a replay takes a namespace and a range of at most {} events, or nothing at all",
                    limits::REPLAYED_EVENTS
                );
                return Err(Problem::new(Code::InvalidRequest, detail));
            }
            Self::Reconcile(request) => auditor(&mut report)?.reconcile(request).await?,
        }
        Ok(report)
    }
}

async fn status(service: &Service, has_shared: bool, report: &mut IndexReport) -> Result<()> {
    let (node, generations) =
        (service.groups.host.node_id().to_string(), service.search.generations.lock().clone());
    report.consumers.extend(generations.iter().map(|generation| generation.follower.status()));
    if let Some(trouble) = service.search.trouble.lock().clone() {
        if report.consumers.is_empty() {
            let (node, consumer) = (node.clone(), keeper::LIVE.into());
            report.consumers.push(wire::ConsumerStatus { node, consumer, ..Default::default() });
        }
        report.consumers[0].error.get_or_insert(trouble);
    }
    service.scanning.report(report);
    service.photos.report(service, report).await?;
    let Ok(engine) = service.search.engine() else { return Ok(()) };
    let wanted = keeper::wanted(service).await?;
    report.rebuilding |= !generations.iter().any(|it| it.is_live && it.name.starts_with(&wanted));
    if engine.placement() == Placement::Leader && !has_shared {
        return Ok(());
    }
    for Generation { name, follower, is_live } in generations {
        // The consumer's status says why, and is most wanted just then.
        let Ok(counts) = follower.consumer.index.counts().await else { continue };
        report.generations.push(wire::Generation {
            node: node.clone(),
            name,
            live: is_live,
            counts,
        });
        if is_live && counts.dead_letters > 0 {
            let letters = follower.consumer.index.dead_letters(LISTED_DEAD_LETTERS).await?;
            report.dead_letters.extend(letters.into_iter().map(|(summary, error)| {
                wire::DeadLetter {
                    node: node.clone(),
                    file_id: summary.key.id,
                    seq: summary.seq,
                    error,
                }
            }));
        }
    }
    Ok(())
}

/// Compares some entries of one of these namespaces, for the metrics.
pub(super) async fn sample(
    service: &Arc<Service>,
    live: &Generation,
    among: &[Checkpoint],
) -> Result<()> {
    let Some(&checkpoint) = among.choose(&mut rand::rng()) else { return Ok(()) };
    let scope = service.scope(checkpoint.cursor.namespace).await?;
    let from = Seq(rand::random_range(0..=checkpoint.cursor.seq.0));
    let mut auditor = Auditor { service, live: live.clone(), report: &mut IndexReport::default() };
    let (_, mismatches, _) = auditor.compare(&scope, from, SAMPLE, &mut Some(checkpoint)).await?;
    if let Some(id) = mismatches.first() {
        tracing::warn!(%id, "the search index differs from its source; run `tidemark admin index reconcile`");
    }
    Ok(())
}

struct Auditor<'a> {
    service: &'a Arc<Service>,
    live: Generation,
    report: &'a mut IndexReport,
}

impl Auditor<'_> {
    async fn checkpoints(&self) -> Result<HashMap<NamespaceId, Checkpoint>> {
        let all = self.live.follower.consumer.index.checkpoints().await?;
        Ok(all.into_iter().map(|checkpoint| (checkpoint.cursor.namespace, checkpoint)).collect())
    }

    async fn write(&mut self, scope: &Scope, load: Load, changes: Vec<Change>) -> Result<()> {
        self.report.rewritten += changes.len() as u64;
        // On a task of its own, so that a caller who leaves cannot leave half of it uncommitted.
        let (follower, scope) = (self.live.follower.clone(), scope.clone());
        joined(tokio::spawn(async move {
            let (consumer, _turn) = (&follower.consumer, follower.turn.lock().await);
            match consumer.apply(&scope, load, changes).await {
                Ok(()) => consumer.commit(Vec::new()).await,
                Err(problem) => consumer.abort().await.and(Err(problem)),
            }
        }))
        .await
    }

    /// Writes the entries as they are now.
    async fn refresh(&mut self, scope: &Scope, load: Load, ids: Vec<EntryId>) -> Result<()> {
        let Rows { rows, head, .. } = scope.ask(query::RowsOf { ids: ids.clone() }).await?;
        let mut rows = HashMap::<_, _>::from_iter(rows);
        let changes = ids.into_iter().map(|id| Change {
            id,
            seq: head.seq,
            row: rows.remove(&id),
            left: None,
        });
        self.write(scope, load, changes.collect()).await
    }

    async fn replay_dead_letters(&mut self) -> Result<()> {
        let mut by_load: HashMap<_, Vec<_>> = HashMap::new();
        for (summary, _) in
            self.live.follower.consumer.index.dead_letters(limits::SEARCH_DEPTH).await?
        {
            by_load
                .entry((summary.key.id.namespace, summary.key.load))
                .or_default()
                .push(summary.key.id);
        }
        for ((namespace, load), ids) in by_load {
            if let Some(scope) = unless_absent(self.service.scope(namespace).await)? {
                self.refresh(&scope, load, ids).await?;
            }
        }
        Ok(())
    }

    async fn replay(&mut self, namespace: NamespaceId, from: Seq, to: Seq) -> Result<()> {
        let scope = self.service.scope(namespace).await?;
        let mut next = Capture::from(scope.ask(query::CursorBefore { seq: from }).await?);
        let Some(&Checkpoint { load, cursor, seen, .. }) =
            self.checkpoints().await?.get(&namespace)
        else {
            return Ok(());
        };
        // What lies past the checkpoint is on its way already.
        let to = to.min(cursor.seq);
        while next.cursor.seq < to {
            let (page, _) = scope.ask_gently(query::Stream { next, limit: PAGE, seen }).await?;
            let changes = Change::of_records(page.records).filter(|change| change.seq <= to);
            self.write(&scope, load, changes.collect()).await?;
            next = page.next;
        }
        Ok(())
    }

    async fn reconcile(&mut self, Reconcile { namespace_id, repair }: Reconcile) -> Result<()> {
        let mut covered =
            keeper::covered(self.service, self.live.follower.consumer.placement).await?;
        if let Some(id) = namespace_id {
            self.service.scope(id).await?;
            covered.retain(|namespace| namespace.id == id);
        }
        let checkpoints = self.checkpoints().await?;
        for namespace in covered {
            let Some(scope) = unless_absent(self.service.scope(namespace.id).await)? else {
                continue;
            };
            let (mut next, mut checkpoint) =
                (Some(Seq(0)), checkpoints.get(&namespace.id).copied());
            while let Some(from) = next {
                let (load, mismatches, rest) =
                    self.compare(&scope, from, PAGE, &mut checkpoint).await?;
                if repair && !mismatches.is_empty() {
                    self.refresh(&scope, load, mismatches).await?;
                }
                next = rest;
            }
        }
        Ok(())
    }

    /// Compares a page of entries, key by key. Gives those that differ, and where the rest begin.
    async fn compare(
        &mut self,
        scope: &Scope,
        from: Seq,
        limit: usize,
        checkpoint: &mut Option<Checkpoint>,
    ) -> Result<(Load, Vec<EntryId>, Option<Seq>)> {
        let seen = Cursor::start(scope.id());
        let (Rows { rows, next, head }, _) =
            scope.ask_gently(query::LoadRows { from, limit, seen }).await?;
        let Some(load) = self.await_seq(scope.id(), head.seq, checkpoint).await? else {
            return Ok((Load(0), Vec::new(), None));
        };
        let findable = rows.iter().filter(|(_, row)| is_findable(row));
        let mut source: BTreeMap<_, _> = findable.map(|(id, row)| (*id, Stamp::of(row))).collect();
        self.report.compared += source.len() as u64;
        let mut differences = BTreeMap::new();
        let ids = from..next.unwrap_or(head.seq.next());
        for summary in self.live.follower.consumer.index.summaries(load, ids).await? {
            let difference = match (source.remove(&summary.key.id), summary.state) {
                // It has changed again since the rows were read.
                _ if summary.seq > head.seq => continue,
                (None, State::Tombstone) => continue,
                (None, _) => Difference::Leftover,
                (Some(_), State::Tombstone) => Difference::Missing,
                (Some(stamp), _) if stamp == summary.stamp => continue,
                (Some(_), _) => Difference::Stale,
            };
            differences.insert(summary.key.id, difference);
        }
        differences.extend(source.into_keys().map(|id| (id, Difference::Missing)));
        differences.iter().for_each(|(id, difference)| self.note(*id, *difference));
        Ok((load, differences.into_keys().collect(), next))
    }

    /// None for a namespace that has never changed.
    async fn await_seq(
        &self,
        namespace: NamespaceId,
        seq: Seq,
        checkpoint: &mut Option<Checkpoint>,
    ) -> Result<Option<Load>> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            match *checkpoint {
                Some(it) if it.unloaded.is_none() && it.cursor.seq >= seq => {
                    return Ok(Some(it.load));
                }
                None if seq == Seq(0) => return Ok(None),
                _ if Instant::now() < deadline => sleep(POLL).await,
                _ => {
                    let detail =
                        format!("the index of {namespace} lags; see `tidemark admin index status`");
                    return Err(Problem::new(Code::Conflict, detail));
                }
            }
            *checkpoint = self.checkpoints().await?.remove(&namespace);
        }
    }

    fn note(&mut self, file_id: EntryId, difference: Difference) {
        let label = format!("{difference:?}").to_lowercase();
        self.service.metrics.views.mismatches.with_label_values(&[&label]).inc();
        self.report.mismatch_count += 1;
        if self.report.mismatches.len() < LISTED_MISMATCHES {
            let node = self.service.groups.host.node_id().to_string();
            self.report.mismatches.push(wire::Mismatch { node, file_id, difference });
        }
    }
}
