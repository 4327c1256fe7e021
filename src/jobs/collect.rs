//! One namespace's turn in a pass: expire, purge, mark, condemn, and then [`sweep`] the store.
//!
//! Each stage takes a fresh view, after the commands of the stage before it. A dry run proposes
//! nothing, and plans each stage from the state as those commands would have left it.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tidemark_protocol::wire::GcCounts;
use tidemark_protocol::{Code, NamespaceId, Seq, Time};
use tidemark_storage::namespace::{
    Action, Chore, Chores, Done, Outlived, Reader, Retention, Terms,
};
use tidemark_storage::{Error, Refusal};
use tokio::sync::mpsc;

use super::sweep;
use crate::gentle::gently;
use crate::service::{Result, Scope, Service, query, unexpected};

/// After it was last handed out.
pub(super) const SNAPSHOT_AGE: Duration = Duration::from_secs(24 * 60 * 60);

/// In one command, so that commits never wait long behind it.
const TRIMMED_EVENTS: u64 = 250;
const CHORES: usize = 100;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Mode {
    /// Goes past expiry only once in a grace period, since the rest reads the whole namespace.
    Scheduled,
    Now,
    DryRun,
}

pub(super) struct Collector {
    pub(super) scope: Scope,
    retention: Retention,
    /// In a dry run, the expiry that was not proposed.
    rehearsal: Option<Arc<Outlived>>,
    pub(super) counts: GcCounts,
}

/// None if it is postponed. This node must have a replica.
pub(crate) async fn run(
    service: &Arc<Service>,
    namespace: NamespaceId,
    mode: Mode,
) -> Result<Option<GcCounts>> {
    let _turn = service.collection_turns.take(namespace.0).await;
    let (scope, retention) = (service.scope(namespace).await?, service.policy.retention);
    let post = scope.ask(query::PostUnder { reign: service.groups.reign() }).await?;
    if !post.may_collect() {
        return Ok(Some(GcCounts::default()));
    }
    // A home with no lease may be an old one, whose last writes are nowhere else.
    scope.is_at_home().await?;
    let mut collector =
        Collector { scope, retention, rehearsal: None, counts: GcCounts::default() };
    let result = collector.run(mode).await;
    let counts = collector.counts;
    if mode != Mode::DryRun
        && (GcCounts { namespaces_collected: 0, ..counts }) != GcCounts::default()
    {
        tracing::info!(%namespace, ?counts, "collected");
    }
    Ok(result?.map(|()| counts))
}

impl Collector {
    pub(super) fn is_dry(&self) -> bool {
        self.rehearsal.is_some()
    }

    async fn run(&mut self, mode: Mode) -> Result<Option<()>> {
        // A namespace that is close to refusing uploads cannot wait for the abandoned ones to expire.
        let (size, _, ledger) = self.scope.ask(query::Usage {}).await?;
        let is_crowded = ledger.loose_bytes > self.scope.uncommitted_limit(size) / 2;
        let retention = self.retention;
        let uploads = if is_crowded { Duration::ZERO } else { retention.uploads };
        let Some(outlived) = self.read(move |reader| reader.outlived(&retention)).await? else {
            return Ok(None);
        };
        let outlived = Arc::new(outlived);
        self.rehearsal = (mode == Mode::DryRun).then(|| outlived.clone());
        self.expire(&outlived).await?;
        // Every start and every new leader begins a pass. With a tiny grace, each would otherwise
        // begin a cycle too, and turn away the uploads that are under way.
        let is_due =
            outlived.uncollected >= retention.grace.max(self.scope.service.policy.gc_interval / 2);
        if mode == Mode::Scheduled && !is_due && !is_crowded {
            return Ok(Some(()));
        }

        let (seq, time) = outlived.horizon;
        self.tidy(vec![Chore::Expire(seq, time)]).await?;
        self.plan(|reader, chores| reader.purge(chores)).await?;
        if !self.is_dry() {
            self.scope.propose(Action::BeginCycle { grace: retention.grace }).await?;
        }
        self.counts.chunks_waiting += self
            .plan(move |reader, chores| reader.census(&Retention { uploads, ..retention }, chores))
            .await?;
        sweep::run(self).await?;
        if !self.is_dry() {
            self.scope.tidy_albums().await?;
        }
        self.tidy(vec![Chore::Collected]).await?;
        self.counts.namespaces_collected += 1;
        Ok(Some(()))
    }

    async fn expire(&mut self, outlived: &Outlived) -> Result<()> {
        let (mut first, end) = (outlived.events.start.0, outlived.events.end.0);
        while first < end && !self.is_dry() {
            first = end.min(first + TRIMMED_EVENTS);
            self.scope.propose(Action::Trim(Seq(first - 1))).await?;
        }
        self.counts.events_trimmed += end - outlived.events.start.0;
        self.tidy(outlived.chores.clone()).await?;

        let old_snapshots = self.read(|reader| {
            let now = reader.clock()?.now;
            Ok(reader.snapshots()?.iter().filter(|it| now.since(it.kept_at) > SNAPSHOT_AGE).count())
        });
        self.counts.snapshots_dropped += match old_snapshots.await? {
            count if count == 0 || self.is_dry() => count,
            _ => self.scope.drop_snapshots(SNAPSHOT_AGE).await?,
        } as u64;
        Ok(())
    }

    /// For chores that come from no census.
    pub(super) async fn tidy(&mut self, chores: Vec<Chore>) -> Result<()> {
        let terms = Terms { since: Time::default(), grace: self.retention.grace };
        for batch in chores.chunks(CHORES) {
            self.submit(terms, batch.to_vec()).await?;
        }
        Ok(())
    }

    async fn submit(&mut self, terms: Terms, chores: Vec<Chore>) -> Result<()> {
        if self.is_dry() {
            chores.iter().for_each(|chore| chore.count(&mut self.counts));
            return Ok(());
        }
        match self.scope.propose(Action::Tidy(terms, chores)).await? {
            Done::Tidied(counts) => self.counts += counts,
            other => return Err(unexpected(&other)),
        }
        Ok(())
    }

    /// Submits a plan's chores in order while it is still being made.
    async fn plan<T: Send + 'static>(
        &mut self,
        plan: impl FnOnce(&Reader, Chores) -> Result<T, Error> + Send + 'static,
    ) -> Result<T> {
        let (retention, (sender, mut batches)) = (self.retention, mpsc::channel(2));
        let planning = self.start(move |reader| {
            let (terms, mut batch) = (reader.terms(&retention), Vec::new());
            let send = |batch: Vec<Chore>| {
                let abandoned = |_| Refusal::new(Code::Unavailable, "the pass has stopped").into();
                sender.blocking_send((terms, batch)).map_err(abandoned)
            };
            let result = plan(reader, &mut |chore| {
                batch.push(chore);
                if batch.len() < CHORES { Ok(()) } else { send(std::mem::take(&mut batch)) }
            })?;
            if batch.is_empty() { Ok(result) } else { send(batch).map(|()| result) }
        });
        let planning = planning.await?;
        while let Some((terms, chores)) = batches.recv().await {
            self.submit(terms, chores).await?;
        }
        planning.await
    }

    pub(super) async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Reader) -> Result<T, Error> + Send + 'static,
    ) -> Result<T> {
        self.start(read).await?.await
    }

    /// Reads a fresh view on a thread that gives way to all others.
    async fn start<T, F>(&self, read: F) -> Result<impl Future<Output = Result<T>> + use<T, F>>
    where
        T: Send + 'static,
        F: FnOnce(&Reader) -> Result<T, Error> + Send + 'static,
    {
        let (view, namespace) = (self.scope.view().await?, self.scope.id());
        let (retention, rehearsal) = (self.retention, self.rehearsal.clone());
        let reading = gently(move || {
            let reader = Reader::open(&view, namespace)?;
            match &rehearsal {
                Some(outlived) => read(&reader.rehearse(outlived, &retention)?),
                None => read(&reader),
            }
        });
        Ok(async move { Ok(reading.await?) })
    }
}
