//! A fault harness in the manner of Jepsen. It starts a cluster of the real binary, runs workloads
//! through the public API while a nemesis strikes, and checks the history of what clients saw.
//!
//! A run fails on a broken promise, and also if a fault never fired or the traffic was thin.
//! `docs/guarantees.md` says what is checked. It runs on Linux.

mod cluster;
mod history;
mod nemesis;
mod options;
mod plan;
mod planted;
mod regions;
mod report;
mod round;
mod service;
mod workload;

use std::time::Duration;
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use futures::FutureExt;
use rand::SeedableRng;
use rand::rngs::StdRng;
use tidemark_client::Config;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{Instant, sleep_until};

use self::cluster::Cluster;
use self::history::History;
use self::nemesis::Nemesis;
pub use self::options::Options;
use self::plan::Plan;
use self::report::Report;
use self::round::Rounds;
use self::service::Service;
use self::workload::Kind;

const ROUND: Duration = Duration::from_secs(90);

/// Prints its findings, and tells whether it passed. An error means that it could not be set up.
pub fn run(options: Options) -> Result<bool> {
    if options.planted { planted::hunt(&options) } else { trials(&options) }
}

/// One for each group of workloads that can share a cluster, until one fails.
fn trials(options: &Options) -> Result<bool> {
    for group in Kind::chosen(options).chunk_by(|one, next| one.settings == next.settings) {
        let workload = group.iter().map(|kind| kind.name.to_owned()).collect();
        if !trial(&Options { workload, ..options.clone() }, None)?.passed() {
            return Ok(false);
        }
    }
    let is_named = options.workload.iter().any(|name| name.eq_ignore_ascii_case(regions::NAME));
    ensure!(
        !is_named || options.url.is_empty(),
        "`regions` starts clusters of its own; drop --url"
    );
    if is_named
        || (options.workload.is_empty() && options.url.is_empty() && options.fault.is_empty())
    {
        let workload = vec![regions::NAME.to_owned()];
        return Ok(trial(&Options { workload, ..options.clone() }, None)?.passed());
    }
    Ok(true)
}

/// On a thread of its own, which takes the run's mounts and processes with it when it ends.
fn trial(options: &Options, bug: Option<&'static str>) -> Result<Report> {
    let body = || {
        let plan = Plan::new(options)?;
        println!("{plan}");
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        let report =
            runtime.worker_threads(2).enable_all().build()?.block_on(conduct(&plan, bug))?;
        println!("{report}Report: {}", plan.out.join("report.html").display());
        if report.passed() {
            fs::remove_dir_all(plan.scratch())?;
        }
        Ok(report)
    };
    thread::scope(|scope| scope.spawn(body).join()).ok().context("the harness panicked")?
}

async fn conduct(plan: &Plan<'_>, bug: Option<&'static str>) -> Result<Report> {
    if plan.has_regions() {
        return regions::conduct(plan, bug).await;
    }
    let (cluster, service) = connect(plan, bug).await?;
    let (cluster, service) = (cluster.as_ref(), &service);
    let history = &History::create(&plan.out, plan.length)?;
    let mut rng = StdRng::seed_from_u64(plan.seed);
    let mut nemesis = cluster.map(|cluster| {
        Nemesis::new((cluster, service, history), &plan.faults, plan.length, &mut rng)
    });
    let (workloads, rate, scratch) = (&plan.workloads, plan.options.rate, &plan.scratch());
    let past = Vec::new();
    let mut rounds = Rounds { service, cluster, history, workloads, rate, scratch, rng, past };
    let mut report = Report::new(plan);
    // A planted bug is hunted in short rounds, to stop as soon as it shows.
    let round = if bug.is_some() { ROUND / 6 } else { ROUND };
    let mut terminate = signal(SignalKind::terminate())?;
    let mut is_called_off = || terminate.recv().now_or_never().is_some();
    while report.passed() && report.traffic < plan.length && !is_called_off() {
        let left = plan.length - report.traffic;
        let end = Instant::now() + left.min(round);
        let faults = async {
            if let Some(nemesis) = &mut nemesis {
                nemesis.rage(end, left <= round).await?;
            }
            sleep_until(end).await;
            Ok(())
        };
        let played = rounds.play(faults, &mut report).await;
        report.note("harness", played.map(|()| Vec::new()));
        report.scores = nemesis.as_ref().map(Nemesis::scores).unwrap_or_default();
        report.save(history, &plan.out)?;
        println!("{}", report.progress());
    }
    if report.passed() {
        report.note("durability", rounds.check_past().await);
        report.judge_the_run(rate);
    }
    report.save(history, &plan.out)?;
    Ok(report)
}

async fn connect(plan: &Plan<'_>, bug: Option<&'static str>) -> Result<(Option<Cluster>, Service)> {
    let Options { url, fingerprint, .. } = plan.options;
    if url.is_empty() {
        let formed = Cluster::form(plan.blueprint(), &plan.out).await;
        let (cluster, service) = formed.context("the cluster did not form")?;
        if let Some(bug) = bug {
            cluster.plant(&service, bug).await?;
        }
        return Ok((Some(cluster), service));
    }
    let token = std::env::var("TIDEMARK_TOKEN").context("--url needs an admin's TIDEMARK_TOKEN")?;
    let config =
        Config { fingerprints: fingerprint.clone(), ..Config::new(url.clone(), token.trim()) };
    let service = Service::new(config, plan.binary.clone())?;
    service.patient.me().await.context("cannot use that cluster")?;
    Ok((None, service))
}
