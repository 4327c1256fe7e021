//! Where the nodes keep content: a shared folder, or Garage behind a proxy.

use std::process::Command;

use anyhow::Result;
use tidemark_testbed::Garage;
use tokio::sync::{Mutex, MutexGuard};

use super::Volume;
use super::network::{Network, STORE};
use crate::options::StoreKind;

pub(crate) struct Store {
    pub kind: StoreKind,
    /// Dropped before the volume that it runs on.
    garage: Mutex<Option<Garage>>,
    pub volume: Volume,
    url: String,
    env: Vec<(&'static str, String)>,
}

impl Store {
    pub(super) async fn open(
        kind: StoreKind,
        volume: Volume,
        network: &mut Network,
    ) -> Result<Self> {
        let (garage, url, env) = match kind {
            StoreKind::Folder => {
                (None, format!("file://{}/objects", volume.path.display()), vec![])
            }
            StoreKind::S3 => {
                // By default Garage syncs nothing, and counts on copies at other sites instead.
                let folder = volume.disk.as_ref().map(|disk| disk.write_through("garage"));
                let folder = folder.transpose()?.unwrap_or_else(|| volume.path.clone());
                let garage = Garage::start_in(&folder).await;
                let (url, mut env) = (garage.store_url(), garage.env().to_vec());
                let front = network.front(STORE, garage.address()).await?;
                env.push(("AWS_ENDPOINT", format!("http://{front}")));
                (Some(garage), url, env)
            }
        };
        Ok(Self { kind, garage: Mutex::new(garage), volume, url, env })
    }

    pub(super) fn configure(&self, serve: &mut Command) {
        serve.envs(self.env.iter().cloned()).arg(format!("--store={}", self.url));
    }

    /// For a fault that needs the store's disk to itself. Gives the server on it, if there is one.
    pub(crate) async fn seize(&self) -> MutexGuard<'_, Option<Garage>> {
        self.garage.lock().await
    }
}
