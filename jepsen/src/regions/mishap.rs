//! What befalls the regions, and what their operator does about it. Each says whether it fired, on
//! evidence that it had its effect.

use std::fmt;
use std::ops::Range;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::join_all;
use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rustix::process::Signal;
use tidemark_protocol::Code;
use tidemark_protocol::wire::{Handover, Promote};
use tokio::time::sleep;

use super::check::{self, Fence};
use super::stage::{LEASE, Link, NAMES, Stage};
use super::traffic::{Call, Traffic};
use crate::history::Outcome;
use crate::nemesis::clock;
use crate::service::eventually;
use crate::workload::blame;

/// How long a wait for evidence lasts at most.
const OVERTIME: Duration = Duration::from_secs(15);

/// Writes that show that a region answers.
const WRITES: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Mishap {
    /// It is cut off, paused or killed, and the home must go on.
    LostStandby,
    /// The home must go on, and a promotion must be refused.
    LostWitness,
    /// Any of the four links, and a promotion that may or may not get through.
    Links,
    /// The home still reaches the witness.
    Split,
    /// The home reaches nobody but its clients.
    IsolatedHome,
    PausedHome,
    KilledHome,
    /// Both clocks are wrong while the home is isolated.
    Clocks,
    /// Both regions are home to something, and each is promoted twice at once.
    TwoPromotions,
    /// One namespace, then all; which after a promotion is the way back.
    Handover,
}

impl Mishap {
    pub(super) const ALL: [Self; 10] = [
        Self::LostStandby,
        Self::LostWitness,
        Self::Links,
        Self::Split,
        Self::IsolatedHome,
        Self::PausedHome,
        Self::KilledHome,
        Self::Clocks,
        Self::TwoPromotions,
        Self::Handover,
    ];
}

impl fmt::Display for Mishap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let word =
            |c: char| if c.is_uppercase() { format!("-{}", c.to_lowercase()) } else { c.into() };
        f.pad(&String::from_iter(format!("{self:?}").chars().map(word))[1..])
    }
}

pub(super) struct Episode<'a> {
    stage: &'a Stage,
    traffic: &'a Traffic<'a>,
    rng: StdRng,
    /// Of everything, when the round began.
    pub home: usize,
    pub fences: Vec<Fence>,
    pub complaints: Vec<String>,
}

impl<'a> Episode<'a> {
    pub(super) async fn new(
        stage: &'a Stage,
        traffic: &'a Traffic<'a>,
        rng: StdRng,
    ) -> Result<Self> {
        let home = usize::from(stage.regions[1].status().await?.home_to_accounts);
        Ok(Self { stage, traffic, rng, home, fences: Vec::new(), complaints: Vec::new() })
    }

    pub(super) async fn play(&mut self, mishap: Mishap) -> Result<bool> {
        let (stage, home, standby, struck) =
            (self.stage, self.home, 1 - self.home, self.stage.struck());
        let (old, isolation) =
            (&stage.regions[home], [Link::Into(0), Link::Into(1), Link::Witness(home)]);
        self.writes_at(home).await;
        Ok(match mishap {
            Mishap::LostStandby => {
                let (region, way) = (&stage.regions[standby], self.rng.random_range(0..3));
                match way {
                    0 => stage.cut(&Link::BETWEEN),
                    1 => _ = region.signal(Signal::STOP),
                    _ => region.kill()?,
                }
                let fired = self.goes_on().await;
                if way == 2 {
                    region.restart();
                }
                fired
            }
            Mishap::LostWitness => {
                stage.cut(&[Link::Witness(0), Link::Witness(1)]);
                match self.try_promote(standby).await {
                    Err(error) if error.code() == Some(Code::WitnessFailed) => {}
                    other => {
                        self.complaints.push(format!("with no witness, a promotion gave {other:?}"))
                    }
                }
                self.goes_on().await && stage.struck() > struck
            }
            Mishap::Links => {
                let count = self.rng.random_range(1..=Link::ALL.len());
                stage.cut(&Vec::from_iter(Link::ALL.sample(&mut self.rng, count).copied()));
                sleep(LEASE.mul_f64(self.rng.random_range(0.0..1.5))).await;
                self.promote(&[standby]).await?;
                stage.struck() > struck
            }
            Mishap::Split => {
                stage.cut(&Link::BETWEEN);
                self.writes_at(home).await && self.promote(&[standby]).await?
            }
            Mishap::IsolatedHome => {
                stage.cut(&isolation);
                self.promote(&[standby]).await? && stage.struck() > struck
            }
            Mishap::PausedHome | Mishap::KilledHome => {
                stage.cut(&isolation);
                self.writes_at(home).await;
                let is_paused = mishap == Mishap::PausedHome && old.signal(Signal::STOP);
                if !is_paused {
                    old.kill()?;
                }
                let promoted = self.promote(&[standby]).await;
                // It comes back still cut off, so it must doubt itself unprompted.
                if is_paused {
                    _ = old.signal(Signal::CONT)
                } else {
                    old.restart()
                }
                sleep(2 * LEASE).await;
                promoted?
            }
            Mishap::Clocks => {
                // S3 refuses a signature from a clock that is far out, and the standby needs it.
                let jumps =
                    [(home, &clock::JUMPS_SECONDS[..]), (standby, &clock::JUMPS_SECONDS[..2])];
                let mut shifted = Vec::new();
                for (region, sizes) in jumps {
                    let size = *sizes.choose(&mut self.rng).expect("not empty");
                    let seconds = if self.rng.random() { size } else { -size };
                    let nodes = &stage.regions[region].cluster.nodes;
                    nodes.iter().try_for_each(|node| node.shift_clock(seconds))?;
                    shifted.push(until(async || clock::is_shifted(&nodes[0], seconds).await).await);
                }
                stage.cut(&isolation);
                self.promote(&[standby]).await? && shifted == [true; 2]
            }
            Mishap::TwoPromotions => {
                self.hand_over(true).await?;
                if self.rng.random() {
                    stage.cut(&Link::BETWEEN);
                }
                self.promote(&[home, standby, home, standby]).await?
            }
            Mishap::Handover => {
                self.hand_over(true).await?;
                let is_shared = self.writes_at(standby).await && self.writes_at(home).await;
                self.hand_over(false).await?;
                self.fence(home);
                is_shared && self.writes_at(standby).await
            }
        })
    }

    fn now(&self) -> Duration {
        self.traffic.history.now()
    }

    fn fence(&mut self, region: usize) {
        self.fences.push(Fence { region, since: self.now() });
    }

    /// Whether the region acknowledges writes that begin from now on.
    async fn writes_at(&self, region: usize) -> bool {
        let since = self.now();
        until(async || {
            let log = self.traffic.log.borrow();
            let new = log.iter().filter(|op| op.began > since && op.call.region() == region);
            new.filter(|op| op.outcome.ok().is_some_and(|it| it.version.is_some())).count()
                >= WRITES
        })
        .await
    }

    /// Outlasts a lease, in which the home must turn no write away.
    async fn goes_on(&mut self) -> bool {
        let began = self.now();
        sleep(LEASE + LEASE / 2).await;
        let answers = self.writes_at(self.home).await;
        self.complain_of_refusals(began..self.now());
        self.complaints
            .extend((!answers).then(|| "the home stopped acknowledging writes".to_owned()));
        answers
    }

    /// An election in the home's own cluster may turn a write away too, but not in these words.
    fn complain_of_refusals(&mut self, span: Range<Duration>) {
        for op in self.traffic.log.borrow().iter().filter(|op| span.contains(&op.began)) {
            if let (Call::Put { .. }, Outcome::Failed(why) | Outcome::Unknown(why)) =
                (&op.call, &op.outcome)
                && op.call.region() == self.home
                && why.contains("region")
            {
                self.complaints.push(blame(op, format!("one loss stopped it: {why}")));
            }
        }
    }

    async fn try_promote(&self, region: usize) -> tidemark_client::Result<u32> {
        let promote = Promote { name: Some(NAMES[region].into()) };
        Ok(self.stage.regions[region].service.patient.promote(&promote).await?.epoch)
    }

    /// All at once. Gives whether one of them won, and then took writes.
    async fn promote(&mut self, regions: &[usize]) -> Result<bool> {
        let epochs = join_all(regions.iter().map(|region| self.try_promote(*region))).await;
        let won = epochs
            .into_iter()
            .zip(regions)
            .filter_map(|(epoch, region)| Some((epoch.ok()?, *region)));
        let won = Vec::from_iter(won);
        let Some(&(epoch, winner)) = won.iter().max() else { return Ok(false) };
        if won.contains(&(epoch, 1 - winner)) {
            self.complaints.push(format!("both regions were promoted to epoch {epoch}"));
        }
        // A region whose own promotion is yet to end is about to be the home again.
        if self.stage.regions[winner].status().await?.epoch == epoch {
            self.fence(1 - winner);
        }
        let complaints = check::promoted(&self.stage.regions[winner], self.traffic).await;
        self.complaints.extend(complaints.context("cannot read the promoted region")?);
        Ok(self.writes_at(winner).await)
    }

    async fn hand_over(&self, only_one: bool) -> Result<()> {
        let namespace_id = only_one.then(|| self.traffic.namespaces.borrow()[0]);
        let mut request =
            Handover { namespace_id, to: Some(NAMES[1 - self.home].into()), ..Handover::default() };
        loop {
            request.page =
                self.stage.regions[self.home].service.patient.hand_over(&request).await?.next_page;
            if request.page.is_none() {
                return Ok(());
            }
        }
    }
}

async fn until(mut holds: impl AsyncFnMut() -> bool) -> bool {
    eventually(OVERTIME, async || holds().await.then_some(()).context("not yet")).await.is_ok()
}
