//! Keeps the right indexes in being.
//!
//! An index's name begins with all that decides its contents: the schema version, the settings, and
//! the count of rebuilds asked for. If the live one's is not what is wanted, another is filled beside
//! it, and made live once it has caught up. All of that is in the engine, so a restart loses nothing.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures::TryStreamExt;
use tidemark_protocol::{Cursor, NamespaceId};
use tidemark_storage::control::{Namespace, Topology};
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use super::document::SCHEMA_VERSION;
use super::index::{Catalogue, Engine, Removal};
use super::indexer::Indexer;
use super::{Generation, audit};
use crate::jobs::maintenance::namespaces;
use crate::service::{Result, Service, now, query};
use crate::views::{Follower, Placement};

const LOOK_EVERY: Duration = Duration::from_secs(2);
const COUNT_EVERY: Duration = Duration::from_secs(10);
const TIDY_EVERY: Duration = Duration::from_secs(10 * 60);

/// On top of the retention, after which no replay can reach behind a tombstone.
const TOMBSTONE_AGE: Duration = Duration::from_secs(24 * 60 * 60);

pub(super) const LIVE: &str = "search";
const NEXT: &str = "search-next";

pub(crate) async fn run(service: Arc<Service>) {
    let Ok(engine) = service.search.engine() else { return };
    let mut keeper = Keeper {
        service: &service,
        engine,
        tasks: HashMap::new(),
        goal: None,
        counted_at: None,
        tidied_at: Instant::now(),
    };
    let rounds = async {
        loop {
            let error = keeper.look().await.err().map(|problem| problem.detail.to_string());
            let last_error = std::mem::replace(&mut *service.search.trouble.lock(), error.clone());
            service
                .metrics
                .views
                .failures
                .with_label_values(&[LIVE])
                .inc_by(error.is_some().into());
            if error.is_some() && error != last_error {
                tracing::warn!(error = error.as_deref(), "cannot look after the search index");
            }
            sleep(LOOK_EVERY).await;
        }
    };
    service.stopping.run_until_cancelled(rounds).await;
    service.search.generations.lock().clear();
}

/// What the name of an index that is up to date begins with.
pub(super) async fn wanted(service: &Service) -> Result<String> {
    let rebuilds = service.groups.read_control(|control| control.rebuilds()).await?;
    Ok(format!("{}{}-r{rebuilds}-", schema(), service.search.text_bytes))
}

fn schema() -> String {
    format!("v{SCHEMA_VERSION}-t")
}

/// The namespaces that belong in this node's index, or in the shared one.
pub(super) async fn covered(service: &Service, placement: Placement) -> Result<Vec<Namespace>> {
    let mut all: Vec<_> = namespaces(service, Vec::new()).try_collect().await?;
    all.retain(|it| placement == Placement::Leader || service.groups.holds(it.shard));
    Ok(all)
}

struct Keeper<'a> {
    service: &'a Arc<Service>,
    engine: &'a dyn Engine,
    /// By index.
    tasks: HashMap<String, AbortOnDropHandle<()>>,
    /// The index that is being filled, and the cursors that it has yet to reach.
    goal: Option<(String, Vec<Cursor>)>,
    counted_at: Option<Instant>,
    tidied_at: Instant,
}

impl Keeper<'_> {
    /// Of the nodes that share an engine, only one makes, switches and deletes its indexes.
    fn is_in_charge(&self) -> bool {
        self.engine.placement() == Placement::Replicas
            || self.service.groups.leads(Topology::CONTROL)
    }

    async fn look(&mut self) -> Result<()> {
        let mut catalogue = self.engine.catalogue().await?;
        self.follow(&mut catalogue).await?;
        if self.is_in_charge() && self.reshape(&catalogue).await? {
            self.follow(&mut self.engine.catalogue().await?).await?;
        }
        let Ok(live) = self.service.search.live() else { return Ok(()) };
        if self.counted_at.is_none_or(|at| at.elapsed() >= COUNT_EVERY) {
            self.counted_at = Some(Instant::now());
            self.service.metrics.views.show_counts(live.follower.consumer.index.counts().await?);
        }
        if self.is_in_charge() && self.tidied_at.elapsed() >= TIDY_EVERY {
            self.tidied_at = Instant::now();
            self.tidy(&live).await?;
        }
        Ok(())
    }

    /// Has a follower for each index. One that cannot be opened is deleted, and struck off.
    async fn follow(&mut self, catalogue: &mut Catalogue) -> Result<()> {
        let (service, known) = (self.service, self.service.search.generations.lock().clone());
        let mut generations = Vec::new();
        for name in catalogue.names.clone() {
            let is_live = catalogue.live.as_ref() == Some(&name);
            let follower = match known.iter().find(|generation| generation.name == name) {
                Some(generation) => generation.follower.clone(),
                None => {
                    let Some(index) = self.engine.open(&name).await? else {
                        tracing::warn!(
                            index = name,
                            "an index cannot be read, and will be built again"
                        );
                        self.engine.delete(&name).await?;
                        catalogue.names.retain(|other| *other != name);
                        catalogue.live.take_if(|_| is_live);
                        continue;
                    };
                    let (name, placement) = (name.clone(), self.engine.placement());
                    Follower::new(
                        service.clone(),
                        NEXT,
                        Indexer { service: service.clone(), name, index, placement },
                    )
                }
            };
            follower.rename(if is_live { LIVE } else { NEXT });
            generations.push(Generation { name, follower, is_live });
        }
        self.tasks.retain(|name, _| catalogue.names.contains(name));
        // One of another schema goes on answering as it is, until its successor is ready.
        for Generation { name, follower, .. } in
            generations.iter().filter(|it| it.name.starts_with(&schema()))
        {
            let start = || AbortOnDropHandle::new(tokio::spawn(follower.clone().run()));
            self.tasks.entry(name.clone()).or_insert_with(start);
        }
        if known.len() > 1 && generations.len() == 1 {
            service.metrics.views.clear(NEXT);
        }
        *service.search.generations.lock() = generations;
        Ok(())
    }

    /// Takes the next step towards one live index that is up to date. Says whether there was one.
    async fn reshape(&mut self, Catalogue { names, live }: &Catalogue) -> Result<bool> {
        let wanted = wanted(self.service).await?;
        let found = live.iter().chain(names).find(|name| name.starts_with(&wanted)).cloned();
        // The suffix tells an index from one that was deleted and made again.
        let next =
            found.clone().unwrap_or_else(|| format!("{wanted}{:08x}", rand::random::<u32>()));
        if found.is_none() {
            self.engine.create(&next).await?;
        }
        let switches = match live {
            None => true,
            Some(live) => *live != next && found.is_some() && self.has_caught_up(&next).await?,
        };
        if switches {
            self.engine.switch(&next).await?;
            tracing::info!(index = next, "a new search index is live");
        }
        // One that has just stopped being live goes next time, when no search can still be on it.
        let spent: Vec<_> =
            names.iter().filter(|name| **name != next && Some(*name) != live.as_ref()).collect();
        for name in &spent {
            self.tasks.remove(*name);
            self.engine.delete(name).await?;
        }
        Ok(found.is_none() || switches || !spent.is_empty())
    }

    /// Whether the index has reached the heads as they were at some time after it was loaded whole.
    async fn has_caught_up(&mut self, name: &str) -> Result<bool> {
        let generations = self.service.search.generations.lock().clone();
        let Some(next) = generations.iter().find(|it| it.name == name) else { return Ok(false) };
        let mut checkpoints = next.follower.consumer.index.checkpoints().await?;
        checkpoints.retain(|checkpoint| checkpoint.unloaded.is_none());
        let reached: HashMap<_, _> =
            checkpoints.iter().map(|it| (it.cursor.namespace, it.cursor.seq)).collect();
        let covered = covered(self.service, self.engine.placement()).await?;

        self.goal.take_if(|(index, _)| index != name);
        if self.goal.is_none() {
            let mut heads = Vec::new();
            for Namespace { id, shard, .. } in &covered {
                let head = self.service.groups.ask(*shard, *id, query::Latest {}).await?;
                match reached.contains_key(id) {
                    true => heads.push(head),
                    // One that has never changed may have no checkpoint.
                    false if head.seq.0 == 0 => {}
                    false => return Ok(false),
                }
            }
            self.goal = Some((name.to_owned(), heads));
        }
        let covered: HashSet<_> = covered.iter().map(|namespace| namespace.id).collect();
        let is_reached = |head: &Cursor| {
            !covered.contains(&head.namespace) || reached.get(&head.namespace) >= Some(&head.seq)
        };
        Ok(self.goal.iter().flat_map(|(_, heads)| heads).all(is_reached))
    }

    /// Drops old tombstones and the namespaces that have gone, and compares a sample with the source.
    async fn tidy(&self, live: &Generation) -> Result<()> {
        let (index, turn) = (&live.follower.consumer.index, live.follower.turn.lock().await);
        let checkpoints = index.checkpoints().await?;
        let covered = covered(self.service, self.engine.placement()).await?;
        let covered: HashSet<NamespaceId> = covered.iter().map(|namespace| namespace.id).collect();
        let (kept, gone): (Vec<_>, Vec<_>) =
            checkpoints.into_iter().partition(|it| covered.contains(&it.cursor.namespace));
        for checkpoint in gone {
            index.remove(Removal::Namespace(checkpoint.cursor.namespace)).await?;
        }
        let old = now() - self.service.policy.retention.history - TOMBSTONE_AGE;
        index.remove(Removal::Tombstones(old)).await?;
        index.commit(Vec::new()).await?;
        drop(turn);
        audit::sample(self.service, live, &kept).await
    }
}
