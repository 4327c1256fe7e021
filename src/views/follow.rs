//! Drives one consumer through the namespaces of this node's shards, in rounds that each end in a commit.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use futures::TryStreamExt;
use parking_lot::Mutex;
use tidemark_protocol::wire::ConsumerStatus;
use tidemark_protocol::{Code, Cursor, NamespaceId, Problem, Seq, Time};
use tidemark_raft::GroupId;
use tidemark_storage::hint::{Inbox, Interest};
use tidemark_storage::namespace::Capture;
use tokio::time::{Instant, sleep, timeout};

use super::{Change, Checkpoint, Consumer, Load, Placement, portion};
use crate::jobs::maintenance::namespaces;
use crate::service::{Result, Scope, Service, now, query};

const PAGE: usize = 2000;

/// Between two commits, at the least. Each costs the consumer some fsyncs.
const PAUSE: Duration = Duration::from_millis(150);

/// A round ends in a commit after this long, even with work left.
const ROUND: Duration = Duration::from_secs(3);

/// How soon it notices that a shard has come or gone.
const LOOK_EVERY: Duration = Duration::from_secs(2);

/// Hints can be lost only with a replica, so this is just a net.
const SWEEP_EVERY: Duration = Duration::from_secs(60 * 60);

const LONGEST_BACKOFF: Duration = Duration::from_secs(8);

/// A lag beyond this is logged as a warning, as often.
const ALARMING_LAG: Duration = Duration::from_secs(15 * 60);

pub(crate) struct Follower<C> {
    pub(crate) consumer: C,
    service: Arc<Service>,
    name: Mutex<&'static str>,
    /// Held through each round, and by whoever else writes to the consumer.
    pub(crate) turn: tokio::sync::Mutex<()>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// None until the first sweep.
    shards: Option<BTreeSet<GroupId>>,
    tracks: HashMap<NamespaceId, Track>,
    /// Of a round or a sweep as a whole.
    failure: Option<Failure>,
}

#[derive(Default)]
struct Track {
    /// As it was committed.
    checkpoint: Option<Checkpoint>,
    head: Seq,
    retained_events: u64,
    /// The time of the oldest event that is not applied.
    oldest: Option<Time>,
    failure: Option<Failure>,
}

struct Failure {
    detail: String,
    count: u32,
    since: Instant,
    retry_at: Instant,
}

/// The namespaces to look at, each once, in turn.
#[derive(Default)]
struct Queue(VecDeque<NamespaceId>, HashSet<NamespaceId>);

impl Queue {
    fn extend(&mut self, ids: impl IntoIterator<Item = NamespaceId>) {
        self.0.extend(ids.into_iter().filter(|id| self.1.insert(*id)));
    }

    fn put_back(&mut self, id: NamespaceId) {
        self.0.push_front(id);
        self.1.insert(id);
    }

    fn pop(&mut self) -> Option<NamespaceId> {
        self.0.pop_front().inspect(|id| _ = self.1.remove(id))
    }
}

impl<C: Consumer> Follower<C> {
    pub(crate) fn new(service: Arc<Service>, name: &'static str, consumer: C) -> Arc<Self> {
        let (turn, state) = Default::default();
        Arc::new(Self { consumer, service, name: Mutex::new(name), turn, state })
    }

    pub(crate) fn rename(&self, name: &'static str) {
        *self.name.lock() = name;
    }

    pub(crate) async fn run(self: Arc<Self>) {
        tokio::join!(self.work(), self.watch());
    }

    /// Apart from the work, so that the lag shows while a step hangs.
    async fn watch(&self) {
        let mut warned_at = Instant::now();
        loop {
            let status = self.status();
            self.service.metrics.views.show(&status);
            if status.lag_seconds > ALARMING_LAG.as_secs() && warned_at.elapsed() > ALARMING_LAG {
                warned_at = Instant::now();
                tracing::warn!(?status, "a consumer is far behind");
            }
            sleep(LOOK_EVERY).await;
        }
    }

    async fn work(&self) {
        let (inbox, mut queue) =
            (self.service.groups.hints.subscribe(Interest::Events), Queue::default());
        let mut swept_at = None::<Instant>;
        loop {
            let changed = inbox.take();
            queue.extend(changed.namespaces);
            swept_at.take_if(|at| changed.all || at.elapsed() > SWEEP_EVERY);
            let worked = async {
                let _turn = self.turn.lock().await;
                if swept_at.is_none() || self.state.lock().shards != Some(self.shards()) {
                    swept_at = None;
                    queue.extend(self.sweep().await?);
                    swept_at = Some(Instant::now());
                }
                self.round(&mut queue, &inbox).await
            };
            let failure = worked.await.err();
            match self.conclude(failure) {
                Some(at) => tokio::time::sleep_until(at).await,
                None if queue.0.is_empty() => {
                    sleep(PAUSE).await;
                    timeout(LOOK_EVERY, inbox.filled()).await.ok();
                }
                None => {}
            }
            queue.extend(self.due_retries());
        }
    }

    pub(crate) fn shards(&self) -> BTreeSet<GroupId> {
        let groups = &self.service.groups;
        let is_ours = |shard: &GroupId| match self.consumer.placement() {
            Placement::Replicas => groups.holds(*shard),
            Placement::Leader => groups.leads(*shard),
        };
        groups.shards().into_iter().filter(is_ours).collect()
    }

    /// Starts afresh from the consumer's own checkpoints, which another node may have moved.
    async fn sweep(&self) -> Result<Vec<NamespaceId>> {
        let shards = self.shards();
        let mut ours: Vec<_> = namespaces(&self.service, Vec::new()).try_collect().await?;
        ours.retain(|namespace| shards.contains(&namespace.shard));
        let mut tracks: HashMap<_, _> = ours.iter().map(|it| (it.id, Track::default())).collect();
        for checkpoint in self.consumer.checkpoints(&ours).await? {
            if let Some(track) = tracks.get_mut(&checkpoint.cursor.namespace) {
                track.checkpoint = Some(checkpoint);
            }
        }
        let mut state = self.state.lock();
        (state.shards, state.tracks) = (Some(shards), tracks);
        Ok(ours.iter().map(|namespace| namespace.id).collect())
    }

    async fn round(&self, queue: &mut Queue, inbox: &Inbox) -> Result<()> {
        let (start, mut pending) = (Instant::now(), HashMap::new());
        let mut result = Ok(());
        while start.elapsed() < ROUND
            && let Some(id) = queue.pop()
        {
            let committed = match self.state.lock().tracks.get(&id) {
                Some(Track { failure: Some(failure), .. }) if Instant::now() < failure.retry_at => {
                    continue;
                }
                // It may well fail again, which would undo the others' work.
                Some(Track { failure: Some(_), .. }) if !pending.is_empty() => {
                    queue.put_back(id);
                    break;
                }
                track => track.and_then(|track| track.checkpoint),
            };
            self.service.crowding.give_way().await;
            match self.step(id, pending.get(&id).copied().or(committed)).await {
                Ok(Some((checkpoint, has_more))) => {
                    pending.insert(id, checkpoint);
                    queue.extend(has_more.then_some(id));
                }
                Ok(None) => {}
                Err(problem) => {
                    let mut state = self.state.lock();
                    self.note(&mut state.tracks.entry(id).or_default().failure, &problem);
                    result = Err(None);
                    break;
                }
            }
            if !queue.0.is_empty() {
                let changed = inbox.take();
                queue.extend(changed.namespaces);
                self.state.lock().shards.take_if(|_| changed.all);
            }
        }
        if result.is_ok() && !pending.is_empty() {
            result = self.consumer.commit(pending.values().copied().collect()).await.map_err(Some);
        }
        if let Err(of_commit) = result {
            queue.extend(pending.into_keys());
            // Otherwise the next commit could show half of a transaction.
            while let Err(problem) = self.consumer.abort().await {
                self.conclude(Some(problem));
                sleep(LONGEST_BACKOFF).await;
            }
            return of_commit.map_or(Ok(()), Err);
        }
        let mut state = self.state.lock();
        for (id, checkpoint) in pending {
            let track = state.tracks.entry(id).or_default();
            (track.checkpoint, track.failure) = (Some(checkpoint), None);
            track.oldest.take_if(|_| checkpoint.cursor.seq >= track.head);
        }
        Ok(())
    }

    /// A page of rows, or some whole transactions. Gives the checkpoint after them, and whether there
    /// is more; or None if there was nothing to do.
    async fn step(
        &self,
        id: NamespaceId,
        from: Option<Checkpoint>,
    ) -> Result<Option<(Checkpoint, bool)>> {
        let scope = match self.service.scope(id).await {
            Ok(scope) if self.shards().contains(&scope.shard()) => scope,
            Err(problem) if problem.code != Code::NotFound => return Err(problem),
            _ => {
                self.state.lock().tracks.remove(&id);
                return Ok(None);
            }
        };
        let stepped = match from {
            Some(from @ Checkpoint { unloaded: None, .. }) => self.stream(&scope, from).await,
            from => self.load(&scope, from).await.map(Some),
        };
        match stepped {
            Err(problem) if matches!(problem.code, Code::CursorExpired | Code::CursorDiverged) => {
                let consumer = *self.name.lock();
                tracing::warn!(consumer, namespace = %id, code = %problem.code, "loading a namespace again");
                self.service.metrics.views.reloads.with_label_values(&[consumer]).inc();
                self.load(&scope, None).await.map(Some)
            }
            stepped => stepped,
        }
    }

    async fn load(&self, scope: &Scope, from: Option<Checkpoint>) -> Result<(Checkpoint, bool)> {
        let start = from.and_then(|from| from.unloaded).unwrap_or_default();
        let seen = from.map_or(Cursor::start(scope.id()), |from| from.seen);
        let (mut rows, at) =
            scope.ask_gently(query::LoadRows { from: start, limit: PAGE, seen }).await?;
        portion::of_rows(&mut rows);
        let checkpoint = Checkpoint {
            load: from.map_or_else(|| Load(rand::random::<u64>() >> 1), |from| from.load),
            unloaded: rows.next,
            cursor: from.map_or(rows.head, |from| from.cursor),
            seen: rows.head,
            at,
        };
        self.state.lock().tracks.entry(scope.id()).or_default().head = rows.head.seq;
        // A new leader must find this load and go on with it. If it began one of its own while this
        // node was still at work, each would drop what the other had written.
        if from.is_none() && self.consumer.placement() == Placement::Leader {
            let begun = Checkpoint { unloaded: Some(start), ..checkpoint };
            self.consumer.commit(vec![begun]).await?;
            self.state.lock().tracks.entry(scope.id()).or_default().checkpoint = Some(begun);
        }
        self.consumer.apply(scope, checkpoint.load, Change::of_rows(rows)).await?;
        if checkpoint.unloaded.is_none() {
            self.consumer.loaded(scope.id(), checkpoint.load).await?;
        }
        Ok((checkpoint, true))
    }

    async fn stream(&self, scope: &Scope, from: Checkpoint) -> Result<Option<(Checkpoint, bool)>> {
        let mut next = Capture::from(from.cursor);
        loop {
            let (mut page, at) =
                scope.ask_gently(query::Stream { next, limit: PAGE, seen: from.seen }).await?;
            portion::of_records(&mut page);
            {
                let mut state = self.state.lock();
                let track = state.tracks.entry(scope.id()).or_default();
                (track.head, track.retained_events) = (page.head.seq, page.retained_events);
                if track.checkpoint.is_none_or(|it| it.cursor == from.cursor) {
                    track.oldest = page.records.first().map(|record| record.time);
                    track.failure.take_if(|_| page.records.is_empty());
                }
            }
            let Some(last) = page.records.last() else { return Ok(None) };
            let is_whole = last.transaction_end.is_some();
            self.consumer
                .apply(scope, from.load, Change::of_records(page.records).collect())
                .await?;
            next = page.next;
            if is_whole {
                let checkpoint = Checkpoint { cursor: next.cursor, seen: page.head, at, ..from };
                return Ok(Some((checkpoint, next.cursor != page.head)));
            }
        }
    }

    fn note(&self, failure: &mut Option<Failure>, problem: &Problem) {
        let (consumer, gauges) = (*self.name.lock(), &self.service.metrics.views);
        gauges.failures.with_label_values(&[consumer]).inc();
        gauges.retries.with_label_values(&[consumer]).inc_by(failure.is_some().into());
        if failure.as_ref().is_none_or(|last| *last.detail != *problem.detail) {
            tracing::warn!(consumer, %problem, "a consumer will try again");
        }
        let count = failure.as_ref().map_or(0, |last| last.count + 1);
        let retry_at = Instant::now() + (PAUSE * 2u32.pow(count.min(10))).min(LONGEST_BACKOFF);
        let since = failure.as_ref().map_or_else(Instant::now, |last| last.since);
        *failure = Some(Failure { detail: problem.detail.to_string(), count, since, retry_at });
    }

    /// Gives when to go on, after a failure.
    fn conclude(&self, problem: Option<Problem>) -> Option<Instant> {
        let failure = &mut self.state.lock().failure;
        match problem {
            Some(problem) => self.note(failure, &problem),
            None => *failure = None,
        }
        failure.as_ref().map(|failure| failure.retry_at)
    }

    fn due_retries(&self) -> Vec<NamespaceId> {
        let (state, now) = (self.state.lock(), Instant::now());
        let is_due = |track: &Track| track.failure.as_ref().is_some_and(|it| it.retry_at <= now);
        state.tracks.iter().filter(|(_, track)| is_due(track)).map(|(id, _)| *id).collect()
    }

    pub(crate) fn status(&self) -> ConsumerStatus {
        let (state, now) = (self.state.lock(), now());
        let mut status = ConsumerStatus {
            node: self.service.groups.host.node_id().to_string(),
            consumer: self.name.lock().to_string(),
            namespaces: state.tracks.len() as u64,
            loading: state.shards.is_none().into(),
            ..ConsumerStatus::default()
        };
        for track in state.tracks.values() {
            let seq = track.checkpoint.map_or(0, |checkpoint| checkpoint.cursor.seq.0);
            status.loading += u64::from(track.checkpoint.is_none_or(|it| it.unloaded.is_some()));
            status.checkpoint += seq;
            status.lag_events += track.head.0.saturating_sub(seq);
            status.lag_seconds =
                status.lag_seconds.max(now.since(track.oldest.unwrap_or(now)).as_secs());
            status.retained_events += track.retained_events;
        }
        // One that cannot load, or even read its checkpoints, knows no event's age.
        for failure in state.failure.iter().chain(state.tracks.values().flat_map(|it| &it.failure))
        {
            status.lag_seconds = status.lag_seconds.max(failure.since.elapsed().as_secs());
            status.error.get_or_insert_with(|| failure.detail.clone());
        }
        status
    }
}
