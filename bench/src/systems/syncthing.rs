//! Syncthing, with its waits cut short and all that would leave loopback turned off.
//!
//! Its watcher waits 1 s. Anything less acts as no wait at all, and can leave a device busy for good.

use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::http::Rest;
use crate::process::Process;
use crate::rig::Trial;

/// The control API is on loopback, for the length of a trial.
const API_KEY: &str = "bench";

#[derive(Clone, Copy)]
pub(crate) enum Version {
    /// The faster one on many small files.
    One,
    Two,
}

impl Version {
    fn program(self) -> &'static str {
        match self {
            Self::One => "syncthing1",
            Self::Two => "syncthing2",
        }
    }
}

/// A device that has its keys, and is not running yet.
pub(crate) struct Device {
    version: Version,
    name: &'static str,
    home: PathBuf,
    id: String,
    config_version: String,
    pub(crate) address: SocketAddr,
    pub(crate) control: Control,
}

impl Device {
    pub(crate) async fn new(
        trial: &Trial<'_>,
        version: Version,
        name: &'static str,
    ) -> Result<Self> {
        let home = trial.folder(&format!("{name}-home"))?;
        let mut generate = trial.peer(version.program());
        generate.arg("generate").arg("--home").arg(&home).arg(match version {
            Version::One => "--skip-port-probing",
            Version::Two => "--no-port-probing",
        });
        Process::start(trial, name, &mut generate)?.finish().await?;
        let generated = fs::read_to_string(home.join("config.xml"))?;
        let attribute = |start: &str| {
            let value = generated.split(start).nth(1).and_then(|rest| rest.split('"').nth(1));
            value.map(str::to_owned).with_context(|| format!("config.xml lacks {start}"))
        };
        let (id, config_version) =
            (attribute("<device id=")?, attribute("<configuration version=")?);
        let (address, control) = (trial.address(), Control(trial.address()));
        Ok(Self { version, name, home, id, config_version, address, control })
    }

    /// Shares the folder with the others, dialling those that come with an address.
    pub(crate) async fn start(
        &self,
        trial: &Trial<'_>,
        folder: &Path,
        others: &[(&Device, Option<SocketAddr>)],
    ) -> Result<Process> {
        fs::write(self.home.join("config.xml"), self.config(folder, others))?;
        let mut command = trial.peer(self.version.program());
        command.args(["serve", "--no-browser", "--no-upgrade", "--home"]).arg(&self.home);
        // Otherwise this process is only a monitor, and the work is done by a child of its own.
        command.env("STMONITORED", "1");
        let mut process = Process::start(trial, self.name, &mut command)?;
        process.ready(async || self.control.scan().await).await?;
        Ok(process)
    }

    fn config(&self, folder: &Path, others: &[(&Device, Option<SocketAddr>)]) -> String {
        let (mut members, mut devices) = (String::new(), String::new());
        for (Device { id, .. }, address) in [(self, None)].iter().chain(others) {
            let address = address.map_or("dynamic".to_owned(), |it| format!("tcp://{it}"));
            members += &format!(r#"<device id="{id}"/>"#);
            devices += &format!(r#"<device id="{id}"><address>{address}</address></device>"#);
        }
        format!(
            include_str!("syncthing.xml"),
            version = self.config_version,
            folder = folder.to_string_lossy().replace('&', "&amp;").replace('"', "&quot;"),
            members = members,
            devices = devices,
            control = self.control.0,
            api_key = API_KEY,
            address = self.address,
        )
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Control(SocketAddr);

impl Control {
    /// Spares the device the wait for its watcher. Returns when the scan is done.
    pub(crate) async fn scan(self) -> Result<()> {
        let mut api = Rest::open(self.0, None).await?.with_header("x-api-key", API_KEY);
        api.post("/rest/db/scan?folder=bench", String::new()).await?;
        Ok(())
    }
}
