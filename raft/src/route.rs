//! Finds a group's leader, from a node with a replica or without one.
//!
//! The guess follows what the local replica learns, then what other nodes hint, and failing both
//! goes round the nodes that hold the group.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use crate::message::{Request, ToLeader};
use crate::transport::{CallError, Lane, Transport};
use crate::{Cause, GroupId, NodeId};

/// Requests wait this long for a leader, counted from the first that found none. It outlasts an
/// election. After that each gets only a short search, so that a lost quorum is told quickly.
const PATIENCE: Duration = Duration::from_secs(3);
const SHORT_SEARCH: Duration = Duration::from_millis(100);

/// After this long without a miss, an outage is taken to be over.
const OUTAGE_MEMORY: Duration = Duration::from_secs(10);

const PAUSE_AFTER_HINT: Duration = Duration::from_millis(1);
const PAUSE: Duration = Duration::from_millis(15);

/// A leader that handed over still answers what it had taken; one that froze does not.
const LAST_WORDS: Duration = Duration::from_millis(300);

pub(crate) struct Route {
    group: GroupId,
    node: NodeId,
    transport: Arc<Transport>,
    /// The latest leader that the local replica has seen.
    elected: watch::Sender<Option<NodeId>>,
    search: Mutex<Search>,
}

struct Search {
    guess: NodeId,
    holders: Vec<NodeId>,
    /// The first miss since a leader last answered, and the latest.
    outage: Option<(Instant, Instant)>,
}

impl Route {
    pub(crate) fn new(group: GroupId, node: NodeId, transport: Arc<Transport>) -> Self {
        let search = Mutex::new(Search { guess: node, holders: Vec::new(), outage: None });
        Self { group, node, transport, elected: watch::Sender::new(None), search }
    }

    pub(crate) fn set_holders(&self, holders: Vec<NodeId>) {
        self.search.lock().holders = holders;
    }

    pub(crate) fn learn(&self, leader: NodeId) {
        self.search.lock().guess = leader;
        self.elected.send_replace(Some(leader));
    }

    pub(crate) fn guess(&self) -> NodeId {
        self.search.lock().guess
    }

    pub(crate) fn reached(&self) {
        self.search.lock().outage = None;
    }

    /// Notes that `target` did nothing. Returns when it is time to try again, or says why not to.
    pub(crate) async fn missed(
        &self,
        target: NodeId,
        cause: Cause,
        since: Instant,
    ) -> Result<(), Cause> {
        let hint = match cause {
            Cause::NotLeader(hint) => hint.filter(|hint| *hint != target),
            Cause::NoQuorum => None,
            Cause::Stopped if target != self.node => None,
            cause => return Err(cause),
        };
        let mut elections = self.elected.subscribe();
        if self.move_on(target, hint) > PATIENCE && since.elapsed() > SHORT_SEARCH {
            return Err(Cause::NoQuorum);
        }
        let pause = if hint.is_some() { PAUSE_AFTER_HINT } else { PAUSE };
        timeout(pause, elections.changed()).await.ok();
        Ok(())
    }

    /// Makes a new guess, unless someone else has, and returns how long the outage has lasted.
    fn move_on(&self, target: NodeId, hint: Option<NodeId>) -> Duration {
        let mut search = self.search.lock();
        if search.guess == target {
            let mut nodes = search.holders.clone();
            if nodes.is_empty() {
                nodes = self.transport.peers();
            }
            nodes.retain(|node| self.transport.is_up(*node));
            nodes.push(self.node);
            let next = nodes.into_iter().min_by_key(|node| (*node <= target, *node));
            search.guess = hint.or(next).unwrap_or(self.node);
        }
        let now = Instant::now();
        let ongoing = search.outage.filter(|(_, latest)| now - *latest < OUTAGE_MEMORY);
        let first = ongoing.map_or(now, |(first, _)| first);
        search.outage = Some((first, now));
        now - first
    }

    /// Calls another node as the leader, and stops waiting for it once it has been replaced.
    pub(crate) async fn call<T: DeserializeOwned>(
        &self,
        target: NodeId,
        lane: Lane,
        request: ToLeader,
    ) -> Result<T, CallError> {
        let mut elections = self.elected.subscribe();
        let mut replaced = async || {
            while elections.changed().await.is_ok() && *elections.borrow() == Some(target) {}
        };
        let request = Request::Leader(self.group, request);
        let pending = tokio::select! {
            biased;
            pending = self.transport.send(target, lane, &request) => pending?,
            () = replaced() => return Err(CallError::NotTaken),
        };
        tokio::select! {
            biased;
            answer = pending.answer() => answer,
            () = async { replaced().await; sleep(LAST_WORDS).await } => Err(CallError::Lost),
        }
    }

    /// Has the leader answer a request that is safe to repeat. `here` is this node's own answer.
    pub(crate) async fn ask<T: DeserializeOwned, F: Future<Output = Result<T, Cause>>>(
        &self,
        lane: Lane,
        request: impl Fn() -> ToLeader,
        here: impl Fn() -> F,
    ) -> Result<T, Cause> {
        let since = Instant::now();
        loop {
            let target = self.guess();
            let answer = if target == self.node {
                here().await
            } else {
                self.call(target, lane, request()).await.unwrap_or(Err(Cause::NotLeader(None)))
            };
            let cause = match answer {
                Ok(answer) => {
                    self.reached();
                    return Ok(answer);
                }
                Err(cause) => cause,
            };
            self.missed(target, cause, since).await?;
        }
    }
}
