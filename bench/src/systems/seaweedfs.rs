//! SeaweedFS: a master, a volume server and a filer in one process.

use std::net::SocketAddr;

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use serde::Deserialize;
use tempfile::TempPath;

use crate::content::noise;
use crate::http::Rest;
use crate::process::Process;
use crate::rig::Trial;

pub(crate) const NAME: &str = "SeaweedFS";

/// Without it a write is answered before it is on the disk.
pub(crate) const DURABLE: &str = "?fsync=true";

const PARTS: [&str; 3] = ["filer", "master", "volume"];
const PROBES: u64 = 64;

/// The first write makes it grow this many volumes. That takes 20 s, in which some writes fail.
const FIRST_VOLUMES: u64 = 7;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Status {
    max_volume_id: u64,
}

pub(crate) struct SeaweedFs {
    pub(crate) filer: SocketAddr,
    process: Process,
    /// It makes these in /tmp whatever its flags say, and would leave them there.
    _sockets: Vec<TempPath>,
}

impl SeaweedFs {
    /// Returns once it has its first volumes, and takes concurrent writes.
    pub(crate) async fn start(trial: &Trial<'_>) -> Result<Self> {
        let addresses = trial.addresses(2 * PARTS.len());
        let mut command = trial.peer("weed");
        command.args(["server", "-filer", "-ip=127.0.0.1", "-master.telemetry=false"]);
        command.arg("-filer.localSocket=filer.sock").arg("-dir").arg(trial.folder("weed")?);
        let mut sockets = Vec::new();
        for (part, addresses) in PARTS.iter().zip(addresses.as_chunks::<2>().0) {
            let [http, grpc] = addresses.map(|address| address.port());
            command.args([format!("-{part}.port={http}"), format!("-{part}.port.grpc={grpc}")]);
            sockets
                .push(TempPath::try_from_path(format!("/tmp/seaweedfs-{part}-grpc-{grpc}.sock"))?);
        }
        let (filer, master) = (addresses[0], addresses[2]);
        let process = Process::start(trial, "weed", &mut command)?;
        let mut weed = Self { filer, process, _sockets: sockets };
        let write = async |index| {
            let route = format!("/probes/{index}{DURABLE}");
            Rest::open(filer, None).await?.put(&route, noise(index, 4096).into()).await
        };
        let grown = async || {
            let status: Status = Rest::open(master, None).await?.get("/cluster/status").await?;
            ensure!(status.max_volume_id >= FIRST_VOLUMES, "it is still growing volumes");
            Ok(())
        };
        weed.process.ready(async || write(0).await).await?;
        weed.process.ready(grown).await?;
        weed.process.ready(async || try_join_all((0..PROBES).map(&write)).await).await?;
        Ok(weed)
    }
}
