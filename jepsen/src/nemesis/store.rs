//! Trouble with the store: on the way to a bucket, or on the disk of a folder.

use std::time::Duration;

use anyhow::{Context, Result};
use rand::RngExt;
use tokio::time::{Instant, sleep};

use super::network::{between, blow};
use super::{Fault, Turn};
use crate::cluster::network::{ANYONE, STORE, Weather};
use crate::options::StoreKind;

pub(super) async fn trouble(turn: &mut Turn<'_>) -> Result<bool> {
    let is_slow = turn.fault == Fault::SlowStore;
    let delay = is_slow.then(|| Duration::from_millis(turn.rng.random_range(100..1500)));
    match turn.cluster.store.kind {
        StoreKind::Folder => folder(turn, delay).await,
        StoreKind::S3 => Ok(bucket(turn, delay).await),
    }
}

async fn folder(turn: &mut Turn<'_>, delay: Option<Duration>) -> Result<bool> {
    let store = &turn.cluster.store;
    let _exclusive = store.seize().await;
    let disk = store.volume.disk.as_ref().context("the store has no disk")?;
    let Some(delay) = delay else {
        turn.announce("its disk is full".to_owned());
        let (_filler, left) = disk.fill(0)?;
        sleep(turn.length).await;
        return Ok(left < 1 << 20);
    };
    turn.announce(format!("its disk stalls for {delay:?} at a time"));
    let (end, mut fired) = (Instant::now() + turn.length, false);
    while Instant::now() < end {
        fired |= disk.stall(delay).await? > delay / 2;
    }
    Ok(fired)
}

async fn bucket(turn: &mut Turn<'_>, delay: Option<Duration>) -> bool {
    let mut weather = Weather { links: between(&[&[ANYONE], &[STORE]]), ..Weather::default() };
    if let Some(delay) = delay {
        weather.delay = delay;
        turn.announce(format!("{delay:?} each way"));
    } else {
        weather.reset = turn.rng.random_range(0.3f64..1.3).min(1.0);
        turn.announce(format!("{:.0}% of pieces reset", weather.reset * 100.0));
    }
    blow(turn, &turn.cluster.store_network, weather).await
}
