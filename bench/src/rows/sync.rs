//! The rows that take files from one device to another, beside Unison and Syncthing.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Result, ensure};

use super::devices::{Devices, PAYLOAD, System, Wire};
use crate::content::{Listing, copy_tree, noise};
use crate::process::Process;
use crate::report::{Figure, Goal, KIB, MIB, Unit, number};
use crate::rig::{Rig, Sides, Trial};
use crate::systems::syncthing::Version;
use crate::systems::tidemark::Service;

const BIG_FILE: &str = "big.bin";

pub(super) async fn tree(rig: &Rig) -> Result<Vec<Figure>> {
    let ours = async |trial: &Trial<'_>| {
        let service = Service::single(trial).await?;
        up_then_down(trial, async |folder| service.sync_once(trial, folder).await).await
    };
    let unison = async |trial: &Trial<'_>| {
        let hub = trial.folder("hub")?;
        let sync = async |folder: &Path| {
            let mut command = trial.peer("unison");
            command.arg(folder).arg(&hub).args(["-batch", "-silent", "-log=false"]);
            Process::start(trial, "unison", &mut command)?.finish().await
        };
        up_then_down(trial, sync).await
    };
    let sides = rig.alternate(ours, unison).await?;
    let what = format!("{}, up and then down", sides.ours[0].files);
    let figure = sides.figure(what, "Unison, by a hub folder", Unit::Seconds, |it| it.seconds);
    Ok(vec![figure.goal(Goal::Times(2.0))])
}

/// How a set of files went across.
struct Delivery {
    files: String,
    seconds: f64,
}

async fn up_then_down(
    trial: &Trial<'_>,
    sync: impl AsyncFn(&Path) -> Result<()>,
) -> Result<Delivery> {
    let folders = [trial.folder("first")?, trial.folder("second")?];
    let (prepared, listing) = prepare_tree(trial, trial.rig.scale.tree)?;
    fs::rename(prepared, folders[0].join(PAYLOAD))?;
    rustix::fs::sync();
    let started = Instant::now();
    for folder in &folders {
        sync(folder).await?;
    }
    let seconds = started.elapsed().as_secs_f64();
    folders.iter().try_for_each(|folder| listing.verify(&folder.join(PAYLOAD)))?;
    Ok(Delivery { files: describe(&listing), seconds })
}

pub(super) async fn tree_live(rig: &Rig) -> Result<Vec<Figure>> {
    let peer = System::SyncthingDirect(Version::One);
    let sides = compare(rig, peer, Wire::Plain, async |trial, devices| {
        let (prepared, listing) = prepare_tree(trial, rig.scale.tree)?;
        let seconds = devices.deliver(&prepared, &listing).await?;
        Ok(Delivery { files: describe(&listing), seconds })
    })
    .await?;
    let what = format!("{} between running devices", sides.ours[0].files);
    Ok(vec![sides.figure(what, peer.name(), Unit::Seconds, |it| it.seconds)])
}

pub(super) async fn memory(rig: &Rig) -> Result<Vec<Figure>> {
    let peer = System::SyncthingDirect(Version::Two);
    let sides = compare(rig, peer, Wire::Plain, async |trial, devices| {
        let (prepared, listing) = prepare_tree(trial, rig.scale.tree)?;
        devices.deliver(&prepared, &listing).await?;
        devices.peak_resident_bytes()
    })
    .await?;
    let what = "A device's peak memory for the source tree";
    Ok(vec![sides.figure(what, peer.name(), Unit::Bytes, |it| *it).goal(Goal::Times(1.0))])
}

pub(super) async fn big_file(rig: &Rig) -> Result<Vec<Figure>> {
    let peer = System::SyncthingByHub(Version::Two);
    let sides = compare(rig, peer, Wire::Plain, async |trial, devices| {
        let (prepared, listing) = prepare_big_file(trial, &[])?;
        devices.deliver(&prepared, &listing).await
    })
    .await?;
    let what = format!("One random file of {} MiB", number(rig.scale.big_file_bytes as f64 / MIB));
    Ok(vec![sides.figure(what, peer.name(), Unit::Seconds, |it| *it).goal(Goal::Times(2.0))])
}

pub(super) async fn insert(rig: &Rig) -> Result<Vec<Figure>> {
    let peer = System::SyncthingByHub(Version::Two);
    let sides = compare(rig, peer, Wire::Metered, async |trial, devices| {
        let (prepared, listing) = prepare_big_file(trial, &[])?;
        devices.deliver(&prepared, &listing).await?;
        let before = devices.wire_bytes()?;
        ensure!(before >= 2 * rig.scale.big_file_bytes as u64, "some bytes went round the meter");

        let (prepared, listing) = prepare_big_file(trial, &[b'+'; 100])?;
        fs::rename(prepared.join(BIG_FILE), devices.folders[0].join(PAYLOAD).join(BIG_FILE))?;
        devices.arrival(PAYLOAD, &listing).await?;
        devices.verify(PAYLOAD, &listing).await?;
        Ok((devices.wire_bytes()? - before) as f64)
    })
    .await?;
    let what = "100 bytes put in front of that file: bytes on both hops";
    Ok(vec![sides.figure(what, peer.name(), Unit::Bytes, |it| *it).goal(Goal::Under(16.0 * MIB))])
}

pub(super) async fn edit(rig: &Rig) -> Result<Vec<Figure>> {
    let peer = System::SyncthingDirect(Version::Two);
    let sides = compare(rig, peer, Wire::Plain, async |trial, devices| {
        let (prepared, listing) = prepare_tree(trial, "tree/mm")?;
        devices.deliver(&prepared, &listing).await?;
        let file = Path::new(PAYLOAD).join("Makefile");
        let prompted = devices.edit(&file, rig.scale.edits).await?;
        devices.stop_prompting();
        Ok((devices.edit(&file, rig.scale.edits).await?, prompted))
    })
    .await?;
    let what = "A saved edit shows on the other device";
    let prompted = "The same, if Syncthing is told to scan at once";
    Ok(vec![
        sides.figure(what, peer.name(), Unit::Seconds, |it| it.0).goal(Goal::Under(0.3)),
        sides.figure(prompted, peer.name(), Unit::Seconds, |it| it.1),
    ])
}

pub(super) async fn rename(rig: &Rig) -> Result<Vec<Figure>> {
    let peer = System::SyncthingByHub(Version::One);
    let sides = compare(rig, peer, Wire::Metered, async |trial, devices| {
        let (prepared, listing) = prepare_tree(trial, rig.scale.renamed)?;
        devices.deliver(&prepared, &listing).await?;
        let (before, started) = (devices.wire_bytes()?, Instant::now());
        fs::rename(devices.folders[0].join(PAYLOAD), devices.folders[0].join("renamed"))?;
        devices.arrival("renamed", &listing).await?;
        devices.wait_for(&devices.folders[1].join(PAYLOAD), |old| !old.exists()).await?;
        let seconds = started.elapsed().as_secs_f64();
        devices.verify("renamed", &listing).await?;
        let bytes = (devices.wire_bytes()? - before) as f64;
        Ok((Delivery { files: describe(&listing), seconds }, bytes))
    })
    .await?;
    let what = format!("Renaming a folder of {}", sides.ours[0].0.files);
    let bytes = sides.figure("Bytes on both hops for that", peer.name(), Unit::Bytes, |it| it.1);
    Ok(vec![
        sides.figure(what, peer.name(), Unit::Seconds, |it| it.0.seconds),
        bytes.goal(Goal::Under(64.0 * KIB)),
    ])
}

/// Runs the same work on Tidemark's devices and on the peer's.
async fn compare<T>(
    rig: &Rig,
    peer: System,
    wire: Wire,
    work: impl AsyncFn(&Trial, &mut Devices) -> Result<T>,
) -> Result<Sides<T>> {
    let on = async |system, trial: &Trial<'_>| {
        work(trial, &mut Devices::start(trial, system, wire).await?).await
    };
    rig.alternate(
        async |trial| on(System::Tidemark, trial).await,
        async |trial| on(peer, trial).await,
    )
    .await
}

pub(super) fn prepare_tree(trial: &Trial, part: &str) -> Result<(PathBuf, Listing)> {
    let prepared = trial.folder("prepared")?;
    copy_tree(&trial.rig.peers.join(part), &prepared)?;
    let listing = Listing::of(&prepared)?;
    Ok((prepared, listing))
}

fn prepare_big_file(trial: &Trial, front: &[u8]) -> Result<(PathBuf, Listing)> {
    let prepared = trial.folder("prepared")?;
    let mut file = File::create(prepared.join(BIG_FILE))?;
    file.write_all(front)?;
    for mebibyte in 0..trial.rig.scale.big_file_bytes >> 20 {
        file.write_all(&noise(mebibyte as u64, 1 << 20))?;
    }
    let listing = Listing::of(&prepared)?;
    Ok((prepared, listing))
}

pub(super) fn describe(listing: &Listing) -> String {
    let (files, bytes) = (listing.sizes().count(), listing.sizes().sum::<u64>());
    format!("{} source files ({} MiB)", number(files as f64), number(bytes as f64 / MIB))
}
