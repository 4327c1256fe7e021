//! Two running devices of any system, seen only through their folders. Changes are made on the
//! first, and a clock stops when they show on the second.

use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tokio::time::sleep;

use crate::content::{Listing, noise};
use crate::meter::Meter;
use crate::process::{self, PATIENCE, Process, TICK};
use crate::report::quantile;
use crate::rig::Trial;
use crate::systems::syncthing::{Control, Device, Version};
use crate::systems::tidemark::Service;

/// The folder, in each device's, that holds a row's files.
pub(super) const PAYLOAD: &str = "payload";

/// Lets each edit find the devices at rest.
const EDIT_PAUSE: Duration = Duration::from_millis(300);

#[derive(Clone, Copy)]
pub(super) enum System {
    Tidemark,
    SyncthingByHub(Version),
    SyncthingDirect(Version),
}

impl System {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Tidemark => "Tidemark",
            Self::SyncthingByHub(Version::One) => "Syncthing 1, by a hub",
            Self::SyncthingByHub(Version::Two) => "Syncthing 2, by a hub",
            Self::SyncthingDirect(Version::One) => "Syncthing 1, direct",
            Self::SyncthingDirect(Version::Two) => "Syncthing 2, direct",
        }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Wire {
    Plain,
    Metered,
}

pub(super) struct Devices {
    pub(super) folders: [PathBuf; 2],
    /// The two devices, then the hub if there is one.
    processes: Vec<Process>,
    meter: Option<Meter>,
    /// Of the first device, if it is Syncthing and is to be told of each change.
    control: Option<Control>,
}

impl Devices {
    /// Returns when a first file has gone across, and all is at rest again.
    pub(super) async fn start(trial: &Trial<'_>, system: System, wire: Wire) -> Result<Self> {
        let folders = [trial.folder("first")?, trial.folder("second")?];
        let mut devices = Self { folders, processes: Vec::new(), meter: None, control: None };
        match system {
            System::Tidemark => devices.start_tidemark(trial, wire).await?,
            System::SyncthingByHub(version) => devices.start_by_hub(trial, version, wire).await?,
            System::SyncthingDirect(version) => devices.start_direct(trial, version, wire).await?,
        }
        devices.save(Path::new("warm-up"), b"warm").await?;
        devices.settle().await?;
        Ok(devices)
    }

    async fn start_tidemark(&mut self, trial: &Trial<'_>, wire: Wire) -> Result<()> {
        let listen = trial.address();
        let public = self.route_to(listen, wire).await?;
        let service = Service::behind(trial, listen, public).await?;
        for (name, folder) in ["first", "second"].into_iter().zip(&self.folders) {
            self.processes.push(Process::start(
                trial,
                name,
                &mut service.sync(trial, public, folder),
            )?);
        }
        self.processes.extend(service.processes);
        Ok(())
    }

    async fn start_by_hub(
        &mut self,
        trial: &Trial<'_>,
        version: Version,
        wire: Wire,
    ) -> Result<()> {
        let [first, second] = self.syncthing_pair(trial, version).await?;
        let hub = Device::new(trial, version, "hub").await?;
        let members = [(&first, None), (&second, None)];
        let hub_process = hub.start(trial, &trial.folder("hub")?, &members).await?;
        let dial = [(&hub, Some(self.route_to(hub.address, wire).await?))];
        for (device, folder) in [first, second].iter().zip(&self.folders) {
            self.processes.push(device.start(trial, folder, &dial).await?);
        }
        self.processes.push(hub_process);
        Ok(())
    }

    async fn start_direct(
        &mut self,
        trial: &Trial<'_>,
        version: Version,
        wire: Wire,
    ) -> Result<()> {
        let [first, second] = self.syncthing_pair(trial, version).await?;
        let dial = [(&first, Some(self.route_to(first.address, wire).await?))];
        self.processes.push(first.start(trial, &self.folders[0], &[(&second, None)]).await?);
        self.processes.push(second.start(trial, &self.folders[1], &dial).await?);
        Ok(())
    }

    async fn syncthing_pair(&mut self, trial: &Trial<'_>, version: Version) -> Result<[Device; 2]> {
        let first = Device::new(trial, version, "first").await?;
        self.control = Some(first.control);
        Ok([first, Device::new(trial, version, "second").await?])
    }

    async fn route_to(&mut self, hub: SocketAddr, wire: Wire) -> Result<SocketAddr> {
        Ok(match wire {
            Wire::Plain => hub,
            Wire::Metered => self.meter.insert(Meter::before(hub).await?).address,
        })
    }

    /// Moves a prepared folder into the first device's, and gives the seconds until it has arrived.
    pub(super) async fn deliver(&mut self, prepared: &Path, listing: &Listing) -> Result<f64> {
        rustix::fs::sync();
        let started = Instant::now();
        fs::rename(prepared, self.folders[0].join(PAYLOAD))?;
        self.arrival(PAYLOAD, listing).await?;
        let seconds = started.elapsed().as_secs_f64();
        self.verify(PAYLOAD, listing).await?;
        Ok(seconds)
    }

    /// Waits until the second device seems to have all of a folder that has just changed.
    pub(super) async fn arrival(&mut self, folder: &str, listing: &Listing) -> Result<()> {
        self.prompt();
        let root = self.folders[1].join(folder);
        for (path, item) in &listing.0 {
            self.wait_for(&root.join(path), |path| item.seems_to_be_at(path)).await?;
        }
        Ok(())
    }

    /// Once they are at rest, both devices must hold exactly this.
    pub(super) async fn verify(&mut self, folder: &str, listing: &Listing) -> Result<()> {
        self.settle().await?;
        self.folders.iter().try_for_each(|root| listing.verify(&root.join(folder)))
    }

    /// Overwrites a file again and again, and gives the median delay until the new bytes show.
    pub(super) async fn edit(&mut self, path: &Path, times: usize) -> Result<f64> {
        let mut delays = Vec::new();
        for _ in 0..times {
            sleep(EDIT_PAUSE).await;
            delays.push(self.save(path, &noise(rand::random(), 4096)).await?);
        }
        Ok(quantile(&delays, 0.5))
    }

    async fn save(&mut self, path: &Path, content: &[u8]) -> Result<f64> {
        let started = Instant::now();
        fs::write(self.folders[0].join(path), content)?;
        self.prompt();
        let shows = |path: &Path| fs::read(path).is_ok_and(|found| found == content);
        self.wait_for(&self.folders[1].join(path), shows).await?;
        Ok(started.elapsed().as_secs_f64())
    }

    /// The scan's answer is of no interest: should it fail, the watcher finds the change.
    fn prompt(&self) {
        if let Some(control) = self.control {
            tokio::spawn(control.scan());
        }
    }

    /// From now on Syncthing must notice changes by itself, as Tidemark always does.
    pub(super) fn stop_prompting(&mut self) {
        self.control = None;
    }

    pub(super) async fn wait_for(
        &mut self,
        path: &Path,
        holds: impl Fn(&Path) -> bool,
    ) -> Result<()> {
        let started = Instant::now();
        while !holds(path) {
            self.processes.iter_mut().try_for_each(Process::check_alive)?;
            ensure!(started.elapsed() < PATIENCE, "{} never caught up", path.display());
            sleep(TICK).await;
        }
        Ok(())
    }

    pub(super) async fn settle(&mut self) -> Result<()> {
        process::settle(&mut self.processes).await
    }

    pub(super) fn wire_bytes(&self) -> Result<u64> {
        Ok(self.meter.as_ref().context("the wire is not metered")?.bytes())
    }

    /// Of the device that took more.
    pub(super) fn peak_resident_bytes(&self) -> Result<f64> {
        Ok(self.processes[0].peak_resident_bytes()?.max(self.processes[1].peak_resident_bytes()?))
    }

    /// Of the devices and the hub together.
    pub(super) fn cpu_seconds(&self) -> Result<f64> {
        self.processes.iter().map(Process::cpu_seconds).sum()
    }
}
