//! Long polls on one node, each on a connection of its own: what they cost while parked, and how
//! fast they can be woken, answered and parked again.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use serde::Deserialize;
use tidemark_protocol::limits::WAIT_SECONDS;
use tidemark_protocol::wire::Namespace;
use tidemark_protocol::{Cursor, Seq};
use tokio::sync::mpsc::{self, Receiver, Sender};
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::http::Rest;
use crate::process::settle;
use crate::report::{Figure, Goal, KIB, Unit, number};
use crate::rig::{Rig, Trial};
use crate::systems::tidemark::{Commits, Service};
use crate::systems::{Cluster, Writer};

const POLLS_IN_A_NAMESPACE: usize = 10;
const ROUND_LIMIT: Duration = Duration::from_secs(60);

pub(super) async fn run(rig: &Rig) -> Result<Vec<Figure>> {
    let (mut bytes, mut rates) = (Vec::new(), Vec::new());
    for _ in 0..rig.scale.runs {
        let (bytes_each, per_second) = rig.trial(park_and_wake).await?;
        bytes.push(bytes_each);
        rates.push(per_second);
    }
    let what = format!("Memory for each of {} parked long polls", number(rig.scale.polls as f64));
    Ok(vec![
        Figure::new(what, Unit::Bytes, bytes).goal(Goal::Under(20.0 * KIB)),
        Figure::new("Their wake-ups", Unit::PerSecond, rates).goal(Goal::AtLeast(18_000.0)),
    ])
}

async fn park_and_wake(trial: &Trial<'_>) -> Result<(f64, f64)> {
    let scale = &trial.rig.scale;
    let namespaces = scale.polls / POLLS_IN_A_NAMESPACE;
    let mut node = Commits::over(Service::single(trial).await?, namespaces).await?;
    let mut writers = Vec::new();
    for index in 0..namespaces {
        writers.push(node.writer(0, index).await?);
    }
    settle(node.processes()).await?;
    let before = node.processes()[0].resident_bytes()?;

    let (woken, wake_ups) = mpsc::channel(scale.polls);
    let (mut polls, mut rest) = (JoinSet::new(), node.service.connect(0).await?);
    for id in &node.namespaces {
        let Namespace { cursor, .. } = rest.get(&format!("/v1/namespaces/{id}")).await?;
        for _ in 0..POLLS_IN_A_NAMESPACE {
            polls.spawn_local(follow(node.service.connect(0).await?, cursor, woken.clone()));
        }
    }
    settle(node.processes()).await?;
    ensure!(wake_ups.is_empty(), "a poll was answered before any change");
    let bytes_each = (node.processes()[0].resident_bytes()? - before) / scale.polls as f64;

    let mut rounds = Rounds { writers, wake_ups };
    rounds.run(scale.warm_up).await?;
    Ok((bytes_each, rounds.run(scale.load).await?))
}

/// In a round each namespace gets one commit, and each poll must show it.
struct Rounds<W> {
    writers: Vec<W>,
    wake_ups: Receiver<Result<()>>,
}

impl<W: Writer> Rounds<W> {
    /// Gives wake-ups a second.
    async fn run(&mut self, duration: Duration) -> Result<f64> {
        let (started, mut woken) = (Instant::now(), 0);
        while started.elapsed() < duration {
            woken += timeout(ROUND_LIMIT, self.one()).await.context("a poll was not woken")??;
        }
        Ok(woken as f64 / started.elapsed().as_secs_f64())
    }

    async fn one(&mut self) -> Result<usize> {
        let polls = POLLS_IN_A_NAMESPACE * self.writers.len();
        try_join_all(self.writers.iter_mut().map(W::commit)).await?;
        for _ in 0..polls {
            self.wake_ups.recv().await.context("the polls have stopped")??;
        }
        Ok(polls)
    }
}

/// As much of a reply as a follower needs.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Changes {
    changes: [Change; 1],
    next_cursor: Cursor,
}

#[derive(Deserialize)]
struct Change {
    seq: Seq,
}

async fn follow(mut rest: Rest, mut cursor: Cursor, woken: Sender<Result<()>>) {
    while woken.send(poll(&mut rest, &mut cursor).await).await.is_ok() {}
}

async fn poll(rest: &mut Rest, cursor: &mut Cursor) -> Result<()> {
    let namespace = cursor.namespace;
    let route = format!("/v1/changes?namespaceId={namespace}&cursor={cursor}&wait={WAIT_SECONDS}");
    let Changes { changes: [Change { seq }], next_cursor } = rest.get(&route).await?;
    ensure!(seq == cursor.seq.next(), "change {seq} followed change {}", cursor.seq);
    *cursor = next_cursor;
    Ok(())
}
