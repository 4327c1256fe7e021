//! When each subject gets a turn. One that has work has a *lane*: a task of its own, so that a large
//! file or a long copy holds up no other. A lane ends once its subject has been quiet for a while.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tidemark_protocol::{Code, Problem};
use tidemark_raft::{Fault, GroupId, View};
use tidemark_storage::control::Topology;
use tidemark_storage::hint::Interest;
use tidemark_storage::namespace::standings;
use tidemark_storage::region::{Epoch, Position, Post, Standing, Subject};
use tokio::sync::{Notify, Semaphore, watch};
use tokio::time::{Instant, sleep, timeout};

use super::ship::needs_turn;
use super::ward::Ward;
use super::{Task, internal};
use crate::service::{Result, Service, blocking};

/// Between two turns, unless somebody waits. It is most of the lag, and spares both regions work.
const PAUSE: Duration = Duration::from_millis(200);

/// How often hints are taken, and how soon a new leader notices that it is one.
const HINTS_EVERY: Duration = Duration::from_millis(25);
const LOOK_EVERY: Duration = Duration::from_millis(250);

/// How long a quiet lane stays, and how often a busy one records its progress.
const LINGER: Duration = Duration::from_secs(5);

const RETRY: Duration = Duration::from_millis(500);
const LONGEST_RETRY: Duration = Duration::from_secs(8);

/// While the other region is away, a lane waits for it rather than try again.
const AWAY_RETRY: Duration = Duration::from_secs(60);

/// Every standby is asked where it is, in case it has lost something.
const AUDIT_EVERY: Duration = Duration::from_secs(24 * 60 * 60);

pub(super) struct Shipper {
    lanes: Mutex<HashMap<Subject, Arc<Lane>>>,
    /// The groups that this node leads, and whose subjects with work all have lanes.
    swept: Mutex<BTreeSet<GroupId>>,
    pub(super) turns: Semaphore,
    pub(super) copies: Semaphore,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Urgency {
    Routine,
    /// With no pause, and with a call to the other region even if nothing seems due.
    Now,
}

#[derive(Default)]
pub(super) struct Lane {
    state: Mutex<Progress>,
    poked: Notify,
    hurried: Notify,
    /// How many pokes the last turn had seen, and how it ended.
    ended: watch::Sender<(u64, Option<Problem>)>,
}

#[derive(Clone, Copy, Default)]
struct Progress {
    pokes: u64,
    is_urgent: bool,
    shipped: Option<(Epoch, Position)>,
    /// Of the first poke that no turn has seen to.
    waiting_since: Option<Instant>,
    /// Chunks that the other region could not heal either.
    unhealed: u64,
}

impl Default for Shipper {
    fn default() -> Self {
        let (lanes, swept) = Default::default();
        Self { lanes, swept, turns: Semaphore::new(64), copies: Semaphore::new(8) }
    }
}

impl Shipper {
    pub(super) fn lanes(&self) -> HashMap<Subject, Arc<Lane>> {
        self.lanes.lock().clone()
    }

    pub(super) fn swept(&self) -> BTreeSet<GroupId> {
        self.swept.lock().clone()
    }
}

impl Lane {
    /// The latest position that the standby is known to have had.
    pub(super) fn shipped(&self, post: Post) -> Option<Position> {
        let known = self.state.lock().shipped.filter(|(epoch, _)| *epoch == post.epoch);
        known.map(|(_, position)| position).or(post.shipped)
    }

    pub(super) fn note(&self, epoch: Epoch, position: Position) {
        self.state.lock().shipped = Some((epoch, position));
    }

    pub(super) fn is_news(&self, damaged_chunks: u64) -> bool {
        damaged_chunks > 0 && damaged_chunks != self.state.lock().unhealed
    }

    pub(super) fn healed(&self, damaged_chunks: u64) {
        self.state.lock().unhealed = damaged_chunks;
    }

    pub(super) fn waited(&self) -> Duration {
        self.state.lock().waiting_since.map(|since| since.elapsed()).unwrap_or_default()
    }

    pub(super) fn failure(&self) -> Option<Problem> {
        self.ended.borrow().1.clone()
    }
}

/// Every subject of a group. It blocks.
pub(super) fn each_standing(
    group: GroupId,
    view: &View,
    mut visit: impl FnMut(Subject, Standing) -> Result<()>,
) -> Result<()> {
    if group == Topology::CONTROL {
        return visit(Subject::Accounts, Subject::Accounts.standing(view)?);
    }
    standings(view).try_for_each(|standing: Result<_, Fault>| {
        let standing = standing.map_err(internal)?;
        visit(Subject::Namespace(standing.position.events.namespace), standing)
    })
}

impl Service {
    /// Returns once a turn that began after the call has ended.
    pub(super) async fn tend(&self, subject: Subject) -> Result<()> {
        let group = match subject {
            Subject::Accounts => Topology::CONTROL,
            Subject::Namespace(id) => self.directory.space(id).await?.record.shard,
        };
        self.cluster.ask_leader(group, Task::Tend(subject)).await
    }

    pub(super) async fn tend_here(self: &Arc<Self>, subject: Subject) -> Result<()> {
        let (lane, poke) = self.poke(subject, Urgency::Now);
        let mut ended = lane.ended.subscribe();
        let ended = ended.wait_for(|(seen, _)| *seen >= poke).await.map_err(internal)?;
        ended.1.clone().map_or(Ok(()), Err)
    }

    fn poke(self: &Arc<Self>, subject: Subject, urgency: Urgency) -> (Arc<Lane>, u64) {
        let mut lanes = self.regions.shipper.lanes.lock();
        let lane = lanes.entry(subject).or_insert_with(|| {
            let (service, lane) = (self.clone(), Arc::<Lane>::default());
            tokio::spawn(service.attend(subject, lane.clone()));
            lane
        });
        let mut state = lane.state.lock();
        state.pokes += 1;
        state.waiting_since.get_or_insert_with(Instant::now);
        lane.poked.notify_one();
        if urgency == Urgency::Now {
            state.is_urgent = true;
            lane.hurried.notify_one();
        }
        (lane.clone(), state.pokes)
    }

    pub(super) async fn keep_shipping(self: &Arc<Self>) {
        let (groups, inbox) = (&self.groups, self.groups.hints.subscribe(Interest::Commands));
        let (mut reign, mut accounts, mut audited_at) = (groups.reign(), None, Instant::now());
        loop {
            let (changed, mut swept) = (inbox.take(), self.regions.shipper.swept());
            let is_audit = audited_at.elapsed() > AUDIT_EVERY;
            if changed.all || is_audit || reign != groups.reign() {
                (reign, swept) = (groups.reign(), BTreeSet::new());
                audited_at = if is_audit { Instant::now() } else { audited_at };
            }
            swept.retain(|group| groups.leads(*group));
            self.regions.shipper.swept.lock().clone_from(&swept);
            for group in [groups.shards(), vec![Topology::CONTROL]].concat() {
                let is_due = groups.leads(group) && !swept.contains(&group);
                if is_due && self.sweep(group, is_audit).await.is_ok() {
                    self.regions.shipper.swept.lock().insert(group);
                }
            }
            for id in changed.namespaces {
                if self.directory.space(id).await.map_or(true, |it| groups.leads(it.record.shard)) {
                    self.poke(Subject::Namespace(id), Urgency::Routine);
                }
            }
            let now = groups.peek_control(|it| Ok(Subject::Accounts.standing(it.0).ok())).await;
            let now = now.ok().flatten().map(|it| (it.position, it.post.role));
            if std::mem::replace(&mut accounts, now) != now && groups.leads(Topology::CONTROL) {
                self.poke(Subject::Accounts, Urgency::Routine);
            }
            sleep(HINTS_EVERY).await;
            timeout(LOOK_EVERY, inbox.filled()).await.ok();
        }
    }

    async fn sweep(self: &Arc<Self>, group: GroupId, is_audit: bool) -> Result<()> {
        // A new leader's own state may be behind until this returns.
        self.groups.borrow_view(group).await?;
        let (view, service) = (self.groups.peek(group), self.clone());
        let Some(view) = view else { return Ok(()) };
        let reign = self.groups.reign();
        blocking(move || {
            each_standing(group, &view, |subject, standing| {
                if is_audit || needs_turn(&standing, reign) {
                    service.poke(subject, Urgency::Now);
                }
                Ok(())
            })
        })
        .await
    }

    async fn attend(self: Arc<Self>, subject: Subject, lane: Arc<Lane>) {
        let (mut retry, mut saved) = (RETRY, (None, Instant::now()));
        let mut work = async || loop {
            let (began, Progress { pokes, is_urgent, .. }) = {
                let mut state = lane.state.lock();
                let before = *state;
                state.is_urgent = false;
                (Instant::now(), before)
            };
            let urgency = if is_urgent { Urgency::Now } else { Urgency::Routine };
            let ward = self.led(subject).await;
            let is_over = ward.as_ref().is_err_and(|problem| problem.code == Code::NotFound);
            let is_over = is_over || matches!(ward, Ok(None));
            let outcome = match &ward {
                Ok(Some(ward)) => Box::pin(ward.turn(&lane, urgency)).await,
                Ok(None) => Err(Problem::new(Code::Unavailable, "its shard has a new leader")),
                Err(problem) => Err(problem.clone()),
            };
            let earlier = lane.ended.send_replace((pokes, outcome.clone().err())).1;
            if let Err(problem) = outcome.as_ref().map_err(Problem::clone)
                && !is_over
            {
                self.back_off(subject, &lane, (problem, earlier), retry).await;
                retry = (retry * 2).min(LONGEST_RETRY);
                continue;
            }
            retry = RETRY;
            let mut is_quiet = is_over;
            if let Ok(Some(ward)) = ward {
                {
                    let mut state = lane.state.lock();
                    state.waiting_since = (state.pokes > pokes).then_some(began);
                }
                timeout(PAUSE, lane.hurried.notified()).await.ok();
                let poked = async {
                    while lane.state.lock().pokes == pokes {
                        lane.poked.notified().await;
                    }
                };
                is_quiet = timeout(LINGER, poked).await.is_err();
                let shipped = lane.state.lock().shipped.filter(|now| saved.0 != Some(*now));
                if let Some((epoch, at)) =
                    shipped.filter(|_| is_quiet || saved.1.elapsed() > LINGER)
                    && Box::pin(ward.save(epoch, at)).await.is_ok()
                {
                    saved = (shipped, Instant::now());
                }
            }
            let mut lanes = self.regions.shipper.lanes.lock();
            if is_quiet && lane.state.lock().pokes == pokes {
                return drop(lanes.remove(&subject));
            }
        };
        if self.stopping.run_until_cancelled(work()).await.is_none() {
            let stopping = Problem::new(Code::Unavailable, "the node is stopping");
            lane.ended.send_replace((u64::MAX, Some(stopping)));
        }
    }

    /// None if another node leads its group.
    async fn led(self: &Arc<Self>, subject: Subject) -> Result<Option<Ward>> {
        Ok(Some(Ward::find(self, subject).await?).filter(|ward| self.groups.leads(ward.group())))
    }

    async fn back_off(
        &self,
        subject: Subject,
        lane: &Lane,
        (problem, earlier): (Problem, Option<Problem>),
        retry: Duration,
    ) {
        let mut reaches = self.regions.lease.reaches_peer.subscribe();
        let is_away = !*reaches.borrow_and_update();
        if !is_away
            && earlier.is_some_and(|earlier| earlier.code == problem.code)
            && retry > 2 * RETRY
        {
            tracing::warn!(%subject, %problem, "shipping is held up");
        }
        tokio::select! {
            () = sleep(if is_away && problem.status == 503 { AWAY_RETRY } else { retry }) => {}
            _ = reaches.changed() => {}
            () = lane.hurried.notified() => {}
        }
    }
}
