//! The rows beside etcd. Each trial is written once, for any [`Cluster`].

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::time::{interval, sleep};

use crate::load::{self, Measured};
use crate::process::cpu_share;
use crate::report::{Figure, Goal, Unit};
use crate::rig::{Rig, Sides, Trial};
use crate::systems::etcd::{self, Etcd};
use crate::systems::tidemark::Commits;
use crate::systems::{Cluster, Writer};

const WRITERS: usize = 256;
const NODES: usize = 3;

/// Elections are random, so a few are too few.
const KILLS_IN_A_RUN: usize = 3;
const PROBE_INTERVAL: Duration = Duration::from_millis(10);
const FAILOVER_LIMIT: Duration = Duration::from_secs(20);

pub(super) async fn one_node(rig: &Rig) -> Result<Vec<Figure>> {
    let [rate, p99] = rate_and_p99(&compare(rig, 1, WRITERS).await?, "one node");
    Ok(vec![rate, p99])
}

pub(super) async fn three_nodes(rig: &Rig) -> Result<Vec<Figure>> {
    let [rate, p99] = rate_and_p99(&compare(rig, NODES, WRITERS).await?, "three nodes");
    Ok(vec![rate, p99.goal(Goal::Times(1.0))])
}

fn rate_and_p99(sides: &Sides<Measured>, nodes: &str) -> [Figure; 2] {
    let what = format!("Conditional commits, {nodes}, {WRITERS} writers");
    [
        sides.figure(what, etcd::NAME, Unit::PerSecond, |it| it.per_second).goal(Goal::Times(2.0)),
        sides.figure("Their p99", etcd::NAME, Unit::Seconds, |it| it.p99_seconds),
    ]
}

pub(super) async fn latency(rig: &Rig) -> Result<Vec<Figure>> {
    let (sides, what) = (compare(rig, NODES, 1).await?, "A commit, three nodes, one writer");
    let median = sides.figure(what, etcd::NAME, Unit::Seconds, |it| it.median_seconds);
    Ok(vec![median.goal(Goal::Times(1.0))])
}

async fn compare(rig: &Rig, nodes: usize, writers: usize) -> Result<Sides<Measured>> {
    rig.alternate(
        async |trial| under_load::<Commits>(trial, nodes, writers).await,
        async |trial| under_load::<Etcd>(trial, nodes, writers).await,
    )
    .await
}

async fn under_load<C: Cluster>(trial: &Trial<'_>, nodes: usize, count: usize) -> Result<Measured> {
    let cluster = C::start(trial, nodes).await?;
    let leader = cluster.leader(trial).await?;
    let mut writers = Vec::new();
    for index in 0..count {
        writers.push(cluster.writer(leader, index).await?);
    }
    let (writers, measured) = load::measure(&trial.rig.scale, writers, Writer::commit).await?;
    for (index, writer) in writers.iter().enumerate() {
        cluster.verify(index % nodes, writer).await?;
    }
    Ok(measured)
}

pub(super) async fn failover(rig: &Rig) -> Result<Vec<Figure>> {
    let mut all = Sides { ours: Vec::new(), peer: Vec::new() };
    for _ in 0..KILLS_IN_A_RUN {
        let sides = rig.alternate(kill_leader::<Commits>, kill_leader::<Etcd>).await?;
        all.ours.extend(sides.ours);
        all.peer.extend(sides.peer);
    }
    let what = format!("Writes resume after the leader is killed, {} kills", all.ours.len());
    let figure = all.figure(what, etcd::NAME, Unit::Seconds, |seconds| *seconds);
    Ok(vec![figure.goal(Goal::Under(0.6)).goal(Goal::AlwaysUnder(2.0))])
}

/// A write that is sent on to a dead leader may hang. So new writers keep starting, at the two
/// survivors in turn, and no client's time-out is part of the result.
async fn kill_leader<C: Cluster>(trial: &Trial<'_>) -> Result<f64> {
    let (mut cluster, earlier) = warm_cluster::<C>(trial).await?;
    let leader = cluster.leader(trial).await?;
    let survivor = |index: usize| (leader + 1 + index % 2) % NODES;
    let killed = Instant::now();
    cluster.processes()[leader].kill();

    let probe = async |index| {
        let mut writer = cluster.writer(survivor(index), index).await?;
        writer.commit().await.map(|()| writer)
    };
    let (mut probes, mut ticks) = (FuturesUnordered::new(), interval(PROBE_INTERVAL));
    let (mut started, mut refusal) = (0, anyhow!("no answer"));
    let first = loop {
        tokio::select! {
            Some(result) = probes.next() => match result {
                Ok(writer) => break writer,
                Err(error) => refusal = error,
            },
            _ = ticks.tick() => {
                started += 1;
                probes.push(probe(started));
            }
        }
        if killed.elapsed() > FAILOVER_LIMIT {
            return Err(refusal.context(format!("no write succeeded in {FAILOVER_LIMIT:?}")));
        }
    };
    let seconds = killed.elapsed().as_secs_f64();
    for node in [survivor(0), survivor(1)] {
        cluster.verify(node, &earlier).await?;
        cluster.verify(node, &first).await?;
    }
    Ok(seconds)
}

pub(super) async fn quiet(rig: &Rig) -> Result<Vec<Figure>> {
    let sides = rig.alternate(idle::<Commits>, idle::<Etcd>).await?;
    let what = "CPU of a quiet cluster's busiest node, of one core";
    Ok(vec![sides.figure(what, etcd::NAME, Unit::ShareOfCore, |it| *it).goal(Goal::Under(0.02))])
}

async fn idle<C: Cluster>(trial: &Trial<'_>) -> Result<f64> {
    let (mut cluster, mut writer) = warm_cluster::<C>(trial).await?;
    sleep(trial.rig.scale.warm_up).await;
    let share = cpu_share(cluster.processes(), trial.rig.scale.idle).await?;
    writer.commit().await?;
    cluster.verify(0, &writer).await?;
    Ok(share)
}

/// Three nodes that writer 0 has just been writing to.
async fn warm_cluster<C: Cluster>(trial: &Trial<'_>) -> Result<(C, C::Writer)> {
    let cluster = C::start(trial, NODES).await?;
    let mut writer = cluster.writer(cluster.leader(trial).await?, 0).await?;
    let started = Instant::now();
    while started.elapsed() < trial.rig.scale.warm_up {
        writer.commit().await?;
    }
    Ok((cluster, writer))
}
