//! A cluster of real processes on loopback, run as its manual says, with the means to hurt it.

pub(crate) mod disk;
pub(crate) mod network;
mod node;
mod operator;
mod store;

use std::cell::{Cell, RefCell};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Result, ensure};
use tidemark_client::Config;

use self::disk::Disk;
use self::network::Network;
pub(crate) use self::node::Node;
pub(crate) use self::operator::compare_digests;
pub(crate) use self::store::Store;
use crate::options::StoreKind;
use crate::service::{RECOVERY_LIMIT, Service, eventually};
use crate::workload::Settings;

/// For each hour of the run, begun or not. A small disk makes for a short log, and so for snapshots.
const NODE_DISK_BYTES: u64 = 512 << 20;
const STORE_DISK_BYTES: u64 = 4 << 30;

pub(crate) struct Blueprint<'a> {
    pub binary: &'a Path,
    pub nodes: usize,
    pub store: StoreKind,
    pub settings: Settings,
    pub length: Duration,
    pub has_disks: bool,
    pub faketime: Option<PathBuf>,
}

/// A folder, perhaps with a disk of its own.
pub(crate) struct Volume {
    pub path: PathBuf,
    pub disk: Option<Disk>,
}

pub(crate) struct Cluster {
    pub nodes: Vec<Node>,
    pub store: Store,
    pub peer_network: Network,
    pub store_network: Network,
    binary: PathBuf,
    settings: Settings,
    faketime: Option<PathBuf>,
    /// The planted bug that nodes are started with.
    bug: Cell<Option<&'static str>>,
    crashes: RefCell<Vec<String>>,
}

impl Cluster {
    /// Returns when every node has its share of the replicas.
    pub(crate) async fn form(plan: Blueprint<'_>, out: &Path) -> Result<(Self, Service)> {
        let cluster = Self::lay_out(&plan, out).await?;
        let service = cluster.raise(None).await?;
        Ok((cluster, service))
    }

    /// A second region makes no token of its own.
    pub(crate) async fn raise(&self, token: Option<&str>) -> Result<Service> {
        self.start(&self.nodes[0]);
        self.await_ready(&self.nodes[0]).await?;
        let own = || fs::read_to_string(self.nodes[0].data().join("admin.token"));
        let token = token.map_or_else(own, |token| Ok(token.to_owned()))?;
        let urls = self.nodes.iter().map(|node| node.url().parse()).collect::<Result<_, _>>()?;
        let service = Service::new(Config::new(urls, token.trim()), self.binary.clone())?;
        eventually(RECOVERY_LIMIT, async || Ok(service.patient.cluster_status().await?)).await?;
        for node in &self.nodes[1..] {
            self.join(&service, node).await?;
        }
        self.grow(&service).await?;
        Ok(service)
    }

    pub(crate) async fn lay_out(plan: &Blueprint<'_>, out: &Path) -> Result<Self> {
        let volume = |name: &str, hourly_bytes: u64| -> Result<Volume> {
            let path = out.join("scratch").join(name);
            fs::create_dir_all(&path)?;
            let bytes = hourly_bytes * plan.length.as_secs().div_ceil(3600);
            let disk = plan.has_disks.then(|| Disk::create(&path, bytes)).transpose()?;
            Ok(Volume { path, disk })
        };
        let (mut peer_network, mut store_network) = <(Network, Network)>::default();
        let store = volume("store", STORE_DISK_BYTES)?;
        let store = Store::open(plan.store, store, &mut store_network).await?;
        let mut nodes = Vec::new();
        for index in 0..plan.nodes {
            let volume = volume(&format!("node-{index}"), NODE_DISK_BYTES)?;
            nodes.push(Node::new(index, volume, out, &mut peer_network).await?);
        }
        let (binary, settings, faketime) =
            (plan.binary.to_owned(), plan.settings, plan.faketime.clone());
        let (bug, crashes) = Default::default();
        Ok(Self {
            nodes,
            store,
            peer_network,
            store_network,
            binary,
            settings,
            faketime,
            bug,
            crashes,
        })
    }

    /// Does not wait: there may be no quorum to be ready with.
    pub(crate) fn start(&self, node: &Node) {
        let mut serve = Command::new(&self.binary);
        serve.env_clear().stdin(Stdio::null()).env("RUST_BACKTRACE", "1").arg("serve");
        serve.envs(self.bug.get().map(|bug| ("PLANTED_BUG", bug)));
        serve.envs(self.settings.iter().copied());
        self.store.configure(&mut serve);
        let process = node.start(serve, self.faketime.as_deref());
        self.peer_network.introduce(node.index, process);
    }

    /// Restarts the nodes with a bug, so that it cannot keep the cluster from forming.
    pub(crate) async fn plant(&self, service: &Service, bug: &'static str) -> Result<()> {
        self.bug.set(Some(bug));
        for node in &self.nodes {
            node.kill()?;
            self.start(node);
        }
        self.await_whole(service).await
    }

    /// Restarts each node that has ended though nothing here ended it, and holds that against it.
    pub(crate) fn supervise(&self) -> Result<()> {
        for node in self.nodes.iter().filter(|node| !node.is_running()) {
            let log = node.kill()?;
            let words = log.lines().last().unwrap_or_default();
            self.crashes.borrow_mut().push(format!("node {} ended by itself: {words}", node.index));
            self.start(node);
        }
        Ok(())
    }

    pub(crate) fn take_crashes(&self) -> Result<Vec<String>> {
        self.supervise()?;
        Ok(self.nodes.iter().flat_map(Node::take_panics).chain(self.crashes.take()).collect())
    }

    async fn await_ready(&self, node: &Node) -> Result<()> {
        let settled = eventually(RECOVERY_LIMIT, async || {
            if node.is_running() {
                probe(node, "readyz").await?.error_for_status()?;
            }
            Ok(())
        });
        settled.await?;
        ensure!(node.is_running(), "node {} ended: {}", node.index, node.kill()?.trim());
        Ok(())
    }
}

pub(crate) async fn probe(node: &Node, route: &str) -> reqwest::Result<reqwest::Response> {
    static CLIENT: std::sync::LazyLock<reqwest::Client> = std::sync::LazyLock::new(|| {
        let builder = reqwest::Client::builder().no_proxy().tls_certs_only([]);
        builder.pool_max_idle_per_host(0).build().expect("the settings are valid")
    });
    CLIENT.get(format!("{}/{route}", node.url())).timeout(Duration::from_secs(2)).send().await
}
