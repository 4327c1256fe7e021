//! What a large folder costs the sync client. These rows have no peer. Filling the folder takes
//! far longer than what is measured, so their runs share one trial.

use std::fs;
use std::path::Path;
use std::time::Instant;

use anyhow::{Result, ensure};

use super::devices::{Devices, PAYLOAD, System, Wire};
use crate::content::{Listing, small_file, small_files};
use crate::process::{Process, cpu_share, settle};
use crate::report::{Figure, Goal, MIB, Unit, number};
use crate::rig::{Rig, Trial};
use crate::systems::tidemark::Service;

const FEW_FILES: usize = 1000;

/// CPU time comes in steps of 10 ms, so it takes many edits to see the cost of one.
const EDITS_FACTOR: usize = 5;

/// Costs count as the same within 1.5 times.
const SAME: Goal = Goal::Times(1.0 / 1.5);

pub(super) async fn unchanged(rig: &Rig) -> Result<Vec<Figure>> {
    let (checks, idling) = rig.trial(check_and_idle).await?;
    let what = format!("{} unchanged files checked", number(rig.scale.unchanged_files as f64));
    let idling = Figure::new("CPU while idle on them, of one core", Unit::ShareOfCore, idling);
    Ok(vec![
        Figure::new(what, Unit::Seconds, checks).goal(Goal::Under(1.0)),
        idling.goal(Goal::Under(0.001)),
    ])
}

async fn check_and_idle(trial: &Trial<'_>) -> Result<(Vec<f64>, Vec<f64>)> {
    let (scale, folder) = (&trial.rig.scale, trial.folder("first")?);
    let service = Service::single(trial).await?;
    small_files(&folder, scale.unchanged_files)?;
    let bytes: u64 = Listing::of(&folder)?.sizes().sum();
    service.sync_once(trial, &folder).await?;
    let filled = service.home().await?;
    ensure!(filled.size == bytes, "the server holds {} of {bytes} bytes", filled.size);

    // A warm-up.
    service.sync_once(trial, &folder).await?;
    rustix::fs::sync();
    let (mut checks, mut idling) = (Vec::new(), Vec::new());
    for _ in 0..scale.runs {
        let started = Instant::now();
        service.sync_once(trial, &folder).await?;
        checks.push(started.elapsed().as_secs_f64());
    }

    let mut command = service.sync(trial, service.addresses[0], &folder);
    let mut device = [Process::start(trial, "sync", &mut command)?];
    settle(&mut device).await?;
    for _ in 0..scale.runs {
        idling.push(cpu_share(&mut device, scale.idle).await?);
    }
    drop(device);
    ensure!(service.home().await? == filled, "an unchanged folder changed the server");

    // The check must really look at the files.
    fs::write(folder.join(small_file(scale.unchanged_files / 2)), "edited")?;
    service.sync_once(trial, &folder).await?;
    ensure!(service.home().await?.cursor.seq == filled.cursor.seq.next(), "an edit was missed");
    Ok((checks, idling))
}

#[derive(Default)]
struct Costs {
    delays: Vec<f64>,
    cpu_seconds: Vec<f64>,
    peak_bytes: f64,
}

pub(super) async fn million(rig: &Rig) -> Result<Vec<Figure>> {
    let few = rig.trial(async |trial| edit_among(trial, FEW_FILES).await).await?;
    let most = rig.trial(async |trial| edit_among(trial, rig.scale.most_files).await).await?;
    let what = format!("An edit's delay among {} files", number(rig.scale.most_files as f64));
    let delay = Figure::new(what, Unit::Seconds, most.delays);
    let cpu = Figure::new("Its CPU time, devices and server", Unit::Seconds, most.cpu_seconds);
    let memory = Figure::new("A device's peak memory", Unit::Bytes, vec![most.peak_bytes]);
    let beside = "1,000 files";
    Ok(vec![
        delay.beside(beside, few.delays).goal(SAME),
        cpu.beside(beside, few.cpu_seconds).goal(SAME),
        memory.beside(beside, vec![few.peak_bytes]).goal(Goal::Under(400.0 * MIB)),
    ])
}

async fn edit_among(trial: &Trial<'_>, files: usize) -> Result<Costs> {
    let prepared = trial.folder("prepared")?;
    small_files(&prepared, files)?;
    let mut devices = Devices::start(trial, System::Tidemark, Wire::Plain).await?;
    let seconds = devices.deliver(&prepared, &Listing::of(&prepared)?).await?;
    eprintln!("{} files went across in {} s", number(files as f64), number(seconds));
    rustix::fs::sync();

    let edited = Path::new(PAYLOAD).join(small_file(files / 2));
    let (edits, mut costs) = (EDITS_FACTOR * trial.rig.scale.edits, Costs::default());
    for _ in 0..trial.rig.scale.runs {
        let before = devices.cpu_seconds()?;
        costs.delays.push(devices.edit(&edited, edits).await?);
        costs.cpu_seconds.push((devices.cpu_seconds()? - before) / edits as f64);
    }
    Ok(Costs { peak_bytes: devices.peak_resident_bytes()?, ..costs })
}
