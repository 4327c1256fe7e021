//! A pair of regions under 1,000 commits a second. Both run on this machine, so the standby's work
//! and its fsyncs count against the home, as they would not in two places.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tidemark_protocol::wire::{Namespace, STALE_HEADER};
use tokio::time::sleep;

use crate::http::Rest;
use crate::load::{self, Measured};
use crate::report::{Figure, Goal, Unit, quantile};
use crate::rig::{Rig, Trial};
use crate::systems::tidemark::{Commits, Service};
use crate::systems::{Cluster, Writer};

const WRITERS: usize = 50;
const PERIOD: Duration = Duration::from_millis(50);

/// How often the standby is asked whether it has a file yet.
const LOOK_EVERY: Duration = Duration::from_millis(10);

const ALONE: &str = "the same with no pair";

struct Run {
    commits: Measured,
    /// These two are only of a pair.
    lag_p99_seconds: f64,
    resume_seconds: f64,
}

pub(super) async fn run(rig: &Rig) -> Result<Vec<Figure>> {
    let sides = rig.alternate(with_a_pair, on_its_own).await?;
    let commits = |what, of: fn(&Measured) -> f64| {
        sides.figure(what, ALONE, Unit::Seconds, |it| of(&it.commits))
    };
    let paired = |what, unit, of: fn(&Run) -> f64| {
        Figure::new(what, unit, sides.ours.iter().map(of).collect())
    };
    Ok(vec![
        paired("Commits at the home of a pair", Unit::PerSecond, |it| it.commits.per_second),
        commits("Their median", |it| it.median_seconds).goal(Goal::Times(1.0 / 1.1)),
        commits("Their p99", |it| it.p99_seconds),
        paired("A new file shows at the standby, p99", Unit::Seconds, |it| it.lag_p99_seconds)
            .goal(Goal::Under(1.0)),
        paired("Writes resume after `region promote` begins", Unit::Seconds, |it| {
            it.resume_seconds
        })
        .goal(Goal::AlwaysUnder(15.0)),
    ])
}

async fn on_its_own(trial: &Trial<'_>) -> Result<Run> {
    let commits = steadily(&Commits::start(trial, 1).await?, trial).await?.1;
    Ok(Run { commits, lag_p99_seconds: 0.0, resume_seconds: 0.0 })
}

async fn steadily(
    home: &Commits,
    trial: &Trial<'_>,
) -> Result<(Vec<<Commits as Cluster>::Writer>, Measured, ())> {
    let mut writers = Vec::new();
    for index in 0..WRITERS {
        writers.push(home.writer(0, index).await?);
    }
    let (writers, ..) =
        load::beside(sleep(trial.rig.scale.warm_up), PERIOD, writers, Writer::commit).await?;
    load::beside(sleep(trial.rig.scale.load), PERIOD, writers, Writer::commit).await
}

async fn with_a_pair(trial: &Trial<'_>) -> Result<Run> {
    let mut home = Commits::start(trial, 1).await?;
    let mut standby = home.service.pair(trial).await?;
    let (writers, commits, ()) = steadily(&home, trial).await?;
    // Apart from the latency, since the probes are work that the other side does not have.
    let probes = (0..home.namespaces.len())
        .map(|index| lags(&home, &standby, index, 2 * trial.rig.scale.load));
    let probing = futures::future::try_join_all(probes);
    let (writers, _, lags) = load::beside(probing, PERIOD, writers, Writer::commit).await?;
    let lag_p99_seconds = quantile(&lags?.concat(), 0.99);
    standby.processes[0].ready(async || home.service.check_level().await).await?;

    home.processes()[0].kill();
    let (began, promoted) =
        (Instant::now(), Commits { service: standby, namespaces: home.namespaces });
    promoted.service.ask(trial, &["region", "promote"])?;
    promoted.writer(0, WRITERS).await?.commit().await?;
    let resume_seconds = began.elapsed().as_secs_f64();
    for writer in &writers {
        promoted.verify(0, writer).await?;
    }
    Ok(Run { commits, lag_p99_seconds, resume_seconds })
}

/// From each acknowledgement until the standby has the file, content and all.
async fn lags(
    home: &Commits,
    standby: &Service,
    index: usize,
    length: Duration,
) -> Result<Vec<f64>> {
    let (route, began) = (format!("/v1/namespaces/{}", home.namespaces[index]), Instant::now());
    let (mut here, mut there): (Rest, Rest) = (
        home.service.connect(0).await?,
        standby.connect(0).await?.with_header(STALE_HEADER, "true"),
    );
    let mut lags = Vec::new();
    while began.elapsed() < length {
        // So that the probes fall anywhere between two shipments.
        sleep(Duration::from_millis(rand::random_range(0..500))).await;
        let (file, content) =
            (format!("{route}/content/probe-{}", lags.len()), rand::random::<[u8; 32]>());
        here.put(&file, content.to_vec().into()).await?;
        let (acknowledged, put) = (Instant::now(), here.get::<Namespace>(&route).await?);
        while there.get::<Namespace>(&route).await?.cursor.seq < put.cursor.seq {
            sleep(LOOK_EVERY).await;
        }
        lags.push(acknowledged.elapsed().as_secs_f64());
        ensure!(there.bytes(&file).await? == content[..], "the standby has other bytes");
    }
    Ok(lags)
}
