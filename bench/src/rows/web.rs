//! The web app in Chromium, which `web/test/bench.js` drives.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::photos::{Library, dates};
use crate::process::settle;
use crate::report::{Figure, Goal, Unit, number, quantile};
use crate::rig::{Rig, Trial};
use crate::systems::tidemark::Service;

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../web/test/bench.js");

/// Seconds. A grid is there once its tiles are painted, and full once each has its thumbnail.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Samples {
    first_grids: Vec<f64>,
    first_full: Vec<f64>,
    jumps: Vec<f64>,
    jumps_full: Vec<f64>,
}

pub(super) async fn photos(rig: &Rig) -> Result<Vec<Figure>> {
    let count = rig.scale.most_files / 2;
    let [first, first_full, jump, slowest, jump_full] =
        rig.runs(async |trial| photos_once(trial, count).await).await?;
    let time = |what: &str, seconds| Figure::new(what, Unit::Seconds, seconds);
    let opening = format!("From opening the page to a grid of {} photos", number(count as f64));
    Ok(vec![
        time(&opening, first).goal(Goal::Under(0.3)),
        time("Until it has every thumbnail", first_full),
        time("A jump to any date", jump).goal(Goal::Under(0.2)),
        time("The slowest jump", slowest),
        time("Until a jump has every thumbnail, each drawn for the first time", jump_full),
    ])
}

async fn photos_once(trial: &Trial<'_>, count: usize) -> Result<[f64; 5]> {
    let mut service = Service::single(trial).await?;
    Library::of(&service).await?.grow(&dates(count)).await?;
    service.indexed().await?;
    settle(&mut service.processes).await?;

    let mut script = Command::new("node");
    script.arg(SCRIPT).env("TIDEMARK_URL", format!("http://{}", service.addresses[0]));
    let output = script.env("TIDEMARK_TOKEN", &service.token).output();
    let output = output.context("cannot run node: run `scripts/setup bench`")?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let Samples { first_grids, first_full, jumps, jumps_full } =
        serde_json::from_slice(&output.stdout)?;
    let median = |samples: &[f64]| quantile(samples, 0.5);
    let slowest = quantile(&jumps, 1.0);
    Ok([median(&first_grids), median(&first_full), median(&jumps), slowest, median(&jumps_full)])
}
