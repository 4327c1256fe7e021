//! The workload `regions`: two clusters and a witness, with a proxy in each link between them.
//!
//! Clients keep calling every node of both regions and follow no redirect, so the history shows which
//! region answered what. A round is fresh namespaces, one [`Mishap`], healing, and the checks.

mod check;
mod mishap;
mod stage;
mod traffic;

use std::time::Instant;

use anyhow::{Context, Result};
use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;

use self::mishap::{Episode, Mishap};
use self::stage::Stage;
use self::traffic::Traffic;
use crate::history::History;
use crate::nemesis::Fault;
use crate::plan::Plan;
use crate::report::Report;

pub(crate) const NAME: &str = "regions";

/// Decks that are played past the end of the run, for mishaps that have yet to fire.
const SPARE_DECKS: usize = 2;

pub(crate) async fn conduct(plan: &Plan<'_>, bug: Option<&'static str>) -> Result<Report> {
    let stage = &Stage::set(plan, bug).await.context("the regions did not form")?;
    let history = &History::create(&plan.out, plan.length)?;
    let (mut rng, mut report) = (StdRng::seed_from_u64(plan.seed), Report::new(plan));
    let mut all = Mishap::ALL.to_vec();
    all.retain(|mishap| *mishap != Mishap::Clocks || plan.faults.contains(&Fault::Clock));
    report.scores.extend(all.iter().map(|mishap| (mishap.to_string(), Default::default())));
    let (mut deck, mut spare) = (Vec::new(), 0..=SPARE_DECKS);
    while report.passed() {
        let is_over = report.traffic >= plan.length;
        let is_due = |mishap: &Mishap| !is_over || report.scores[&mishap.to_string()].fired == 0;
        deck.retain(is_due);
        if deck.is_empty() && (!is_over || spare.next().is_some()) {
            deck.extend(all.iter().copied().filter(is_due));
            deck.shuffle(&mut rng);
        }
        let Some(mishap) = deck.pop() else { break };
        let played =
            round(stage, history, (mishap, plan.options.rate), &mut rng, &mut report).await;
        report.note("harness", played.with_context(|| mishap.to_string()).map(|()| Vec::new()));
        report.note("crash", stage.take_crashes());
        report.save(history, &plan.out)?;
        println!("{} It was {mishap}.", report.progress());
    }
    if report.passed() {
        report.note(NAME, check::stores(stage).await);
        report.judge_the_run(plan.options.rate);
    }
    report.save(history, &plan.out)?;
    Ok(report)
}

async fn round(
    stage: &Stage,
    history: &History,
    (mishap, rate): (Mishap, u32),
    rng: &mut StdRng,
    report: &mut Report,
) -> Result<()> {
    let traffic = &Traffic::open(stage, history).await?;
    let mut episode = Episode::new(stage, traffic, StdRng::from_rng(rng)).await?;
    let (began, start) = (history.now(), Instant::now());
    history.record_fault(
        "start",
        mishap,
        &format!("with the home in {}", stage::NAMES[episode.home]),
    );
    let strike = async {
        let fired = episode.play(mishap).await;
        let healing = Instant::now();
        stage.heal().await.and(fired).map(|fired| (fired, healing.elapsed()))
    };
    let struck = traffic.drive(rate, rng, strike).await;
    history.record_fault("stop", mishap, "");
    history.plot.borrow_mut().add_fault(mishap, began..history.now(), String::new());
    (report.traffic, report.rounds) = (report.traffic + start.elapsed(), report.rounds + 1);
    // First, since a broken promise may be why the rest failed.
    report.note(NAME, Ok(check::history(traffic, &episode.fences)));
    report.note(NAME, Ok(episode.complaints));

    let (fired, recovery) = struck?;
    report.slowest_recovery = report.slowest_recovery.max(recovery);
    let score = report.scores.entry(mishap.to_string()).or_default();
    (score.turns, score.fired) = (score.turns + 1, score.fired + u32::from(fired));
    report.note(NAME, check::healed(stage, traffic).await);
    Ok(())
}
