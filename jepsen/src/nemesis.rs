//! Chooses faults and their timing from the seed.
//!
//! Faults are in four lanes: nodes, network, clocks and store. A lane runs one fault at a time from
//! a shuffled deck, and the lanes run side by side, so faults overlap. A fault counts as fired only
//! on evidence that it had its effect.

pub(crate) mod clock;
mod network;
mod node;
mod store;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::ValueEnum;
use futures::future::try_join_all;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use tokio::time::{Instant, sleep};

use crate::cluster::{Cluster, Node};
use crate::history::{History, successes};
use crate::service::Service;

/// How long a fault lasts on average, unless the run is too short for that. It outlasts an election.
const PACE: Duration = Duration::from_secs(4);

/// How long a fault may be kept up past its time for evidence, and a rest for traffic to come back.
const OVERTIME: Duration = Duration::from_secs(10);

/// For each workload. So a slow machine makes a longer run, and not a thinner one.
const SUCCESSES_IN_A_REST: u64 = 4;

/// Turns that a fault gets to fire for the first time.
const TRIES: u32 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub(crate) enum Fault {
    /// kill -9, of some nodes or all
    Kill,
    /// SIGTERM, and a restart
    Stop,
    /// SIGSTOP
    Pause,
    /// Some nodes lose what they had not synced
    PowerCut,
    /// All nodes do, and the store too
    Blackout,
    /// A node's disk fills up
    FullDisk,
    /// Bits flip in a stopped node's database
    BitFlip,
    /// A file of a stopped node's database is cut short
    Truncate,
    /// A live or dead node is removed, and a new one joins
    Membership,
    /// A node misses so much of a log that it needs a snapshot
    Snapshot,
    /// A minority is cut off
    Minority,
    /// No side of a partition has a majority
    Majority,
    /// A node cannot send, receive, dial or be dialled
    OneWay,
    /// Two sides meet only in one node
    Bridge,
    /// Links between nodes are slow
    Delay,
    /// They stall and reset
    Loss,
    /// A node's wall clock jumps
    Clock,
    /// The way to the bucket is slow, or the disk of the store's folder stalls
    SlowStore,
    /// Connections to the bucket break, or the store's folder is full
    FailingStore,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.to_possible_value().expect("none is skipped").get_name())
    }
}

impl Fault {
    fn lane(self) -> usize {
        use Fault::*;
        match self {
            Kill | Stop | Pause | PowerCut | Blackout | FullDisk => 0,
            BitFlip | Truncate | Membership | Snapshot => 0,
            Minority | Majority | OneWay | Bridge | Delay | Loss => 1,
            Clock => 2,
            SlowStore | FailingStore => 3,
        }
    }

    /// Strikes, heals, and tells whether it fired.
    async fn run(self, turn: &mut Turn<'_>) -> Result<bool> {
        use Fault::*;
        match self {
            Kill => node::kill(turn).await,
            Stop => node::stop(turn).await,
            Pause => node::pause(turn).await,
            PowerCut | Blackout => node::cut_power(turn).await,
            FullDisk => node::fill_disk(turn).await,
            BitFlip | Truncate => node::damage(turn).await,
            Membership => node::replace(turn).await,
            Snapshot => node::leave_behind(turn).await,
            Minority | Majority | OneWay | Bridge | Delay | Loss => network::peers(turn).await,
            Clock => clock::jump(turn).await,
            SlowStore | FailingStore => store::trouble(turn).await,
        }
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Score {
    pub turns: u32,
    pub fired: u32,
}

pub(crate) struct Nemesis<'a> {
    stage: Stage<'a>,
    lanes: Vec<Lane>,
}

struct Stage<'a> {
    cluster: &'a Cluster,
    service: &'a Service,
    history: &'a History,
    scores: RefCell<BTreeMap<Fault, Score>>,
}

struct Lane {
    faults: Vec<Fault>,
    deck: Vec<Fault>,
    pace: Duration,
    rng: StdRng,
}

impl<'a> Nemesis<'a> {
    pub(crate) fn new(
        (cluster, service, history): (&'a Cluster, &'a Service, &'a History),
        faults: &[Fault],
        length: Duration,
        rng: &mut StdRng,
    ) -> Self {
        let mut by_lane = BTreeMap::<_, Vec<_>>::new();
        for &fault in faults {
            by_lane.entry(fault.lane()).or_default().push(fault);
        }
        let lane = |faults: Vec<Fault>| {
            let pace = PACE.min(length / (3 * faults.len() as u32));
            Lane { faults, deck: Vec::new(), pace, rng: StdRng::from_rng(rng) }
        };
        let scores = RefCell::new(faults.iter().map(|&fault| (fault, Score::default())).collect());
        let stage = Stage { cluster, service, history, scores };
        Self { stage, lanes: by_lane.into_values().map(lane).collect() }
    }

    pub(crate) fn scores(&self) -> BTreeMap<String, Score> {
        self.stage
            .scores
            .borrow()
            .iter()
            .map(|(fault, score)| (fault.to_string(), *score))
            .collect()
    }

    /// Returns after `end`, with everything healed. The last round goes on until each fault has had
    /// its chance.
    pub(crate) async fn rage(&mut self, end: Instant, is_last: bool) -> Result<()> {
        let stage = &self.stage;
        let lanes = self.lanes.iter_mut().map(async |lane| {
            loop {
                let fault = match Instant::now() < end {
                    true => Some(lane.draw()),
                    false => lane.faults.iter().copied().find(|&it| is_last && stage.owes(it)),
                };
                let Some(fault) = fault else { return anyhow::Ok(()) };
                lane.take_turn(stage, fault, end).await.with_context(|| format!("in `{fault}`"))?;
            }
        });
        try_join_all(lanes).await.map(drop)
    }
}

impl Stage<'_> {
    fn owes(&self, fault: Fault) -> bool {
        let score = self.scores.borrow()[&fault];
        score.fired == 0 && score.turns < TRIES
    }
}

impl Lane {
    fn draw(&mut self) -> Fault {
        if self.deck.is_empty() {
            self.deck = self.faults.clone();
            self.deck.shuffle(&mut self.rng);
        }
        self.deck.pop().expect("a lane has a fault")
    }

    /// Rests first, for longer than it strikes, so that the service is not always down.
    async fn take_turn(&mut self, stage: &Stage<'_>, fault: Fault, end: Instant) -> Result<()> {
        let [rest, length] = [0.5..3.0, 0.25..1.75].map(|it| self.rng.random_range(it));
        let rng = StdRng::from_rng(&mut self.rng);
        let before = successes(&stage.history.tallies());
        tokio::time::sleep_until(end.min(Instant::now() + self.pace.mul_f64(rest))).await;
        within_overtime(async || {
            let now = successes(&stage.history.tallies());
            now.iter().all(|(of, ok)| *ok >= before.get(of).unwrap_or(&0) + SUCCESSES_IN_A_REST)
        })
        .await;
        if fault.lane() == Fault::Kill.lane() {
            stage.cluster.supervise()?;
        }
        let (length, began) = (self.pace.mul_f64(length), stage.history.now());
        let (cluster, detail) = (stage.cluster, String::new());
        let mut turn = Turn { stage, cluster, fault, rng, length, began, detail };
        let fired = fault.run(&mut turn).await?;
        stage.history.record_fault("stop", fault, if fired { "fired" } else { "had no effect" });
        stage.history.plot.borrow_mut().add_fault(
            fault,
            turn.began..stage.history.now(),
            turn.detail,
        );
        let mut scores = stage.scores.borrow_mut();
        let score = scores.entry(fault).or_default();
        (score.turns, score.fired) = (score.turns + 1, score.fired + u32::from(fired));
        Ok(())
    }
}

/// One strike of one fault.
struct Turn<'a> {
    stage: &'a Stage<'a>,
    cluster: &'a Cluster,
    fault: Fault,
    rng: StdRng,
    length: Duration,
    began: Duration,
    detail: String,
}

impl<'a> Turn<'a> {
    fn announce(&mut self, detail: String) {
        self.stage.history.record_fault("start", self.fault, &detail);
        (self.began, self.detail) = (self.stage.history.now(), detail);
    }

    fn shuffled(&mut self) -> Vec<usize> {
        let mut nodes: Vec<_> = (0..self.cluster.nodes.len()).collect();
        nodes.shuffle(&mut self.rng);
        nodes
    }

    /// Announces `what`, of up to `most` nodes.
    fn victims(&mut self, most: usize, what: &str) -> Vec<&'a Node> {
        let mut chosen = self.shuffled();
        chosen.truncate(self.rng.random_range(1..=most));
        self.announce(format!("{what} {chosen:?}"));
        chosen.into_iter().map(|index| &self.cluster.nodes[index]).collect()
    }

    /// Lets the fault last its time, and then until it shows.
    async fn hold(&self, shows: impl AsyncFnMut() -> bool) -> bool {
        sleep(self.length).await;
        within_overtime(shows).await
    }
}

async fn within_overtime(mut holds: impl AsyncFnMut() -> bool) -> bool {
    let attempt = async || holds().await.then_some(()).context("not yet");
    crate::service::eventually(OVERTIME, attempt).await.is_ok()
}
