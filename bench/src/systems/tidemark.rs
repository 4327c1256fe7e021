//! Tidemark, started as the manual says and with no setting changed, unless a row says so.

mod commits;

use std::fs;
use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::Value;
use tidemark_protocol::wire::{IndexReport, Me, Namespace, RegionStatus};

pub(crate) use self::commits::Commits;
use crate::http::Rest;
use crate::process::Process;
use crate::rig::Trial;

/// One node or several.
pub(crate) struct Service {
    pub(crate) processes: Vec<Process>,
    pub(crate) addresses: Vec<SocketAddr>,
    pub(crate) token: String,
    settings: Settings,
    /// Of its nodes' folders and logs.
    name: &'static str,
}

pub(crate) type Settings = &'static [(&'static str, &'static str)];

pub(crate) const SEARCH_OFF: Settings = &[("TIDEMARK_SEARCH", "false")];

impl Service {
    pub(crate) async fn single(trial: &Trial<'_>) -> Result<Self> {
        let address = trial.address();
        Self::behind(trial, address, address).await
    }

    /// One node that keeps no history, so that a row need not wait a month for garbage.
    pub(crate) async fn forgetful(trial: &Trial<'_>) -> Result<Self> {
        Self::with(trial, &[("TIDEMARK_RETENTION", "0s"), ("TIDEMARK_GC_GRACE", "0s")]).await
    }

    /// One node, on the data of the trial's last one if there was one.
    pub(crate) async fn with(trial: &Trial<'_>, settings: Settings) -> Result<Self> {
        let mut service = Self { settings, ..Self::empty() };
        service.add_node(trial, trial.address(), &[]).await?;
        Ok(service)
    }

    /// One node, which clients reach at `public`.
    pub(crate) async fn behind(
        trial: &Trial<'_>,
        listen: SocketAddr,
        public: SocketAddr,
    ) -> Result<Self> {
        let mut service = Self::empty();
        service.add_node(trial, listen, &[format!("--public-url=http://{public}")]).await?;
        Ok(service)
    }

    /// Returns when each node votes in each shard.
    async fn cluster(trial: &Trial<'_>, nodes: usize) -> Result<Self> {
        let store = format!("--store=file://{}", trial.folder("store")?.display());
        let mut service = Self::empty();
        for &[listen, peer] in trial.addresses(2 * nodes).as_chunks().0 {
            let mut flags = vec![store.clone(), format!("--peer-listen={peer}")];
            if !service.processes.is_empty() {
                flags
                    .push(format!("--join={}", service.ask(trial, &["cluster", "invite"])?.trim()));
            }
            service.add_node(trial, listen, &flags).await?;
        }
        let mut processes = std::mem::take(&mut service.processes);
        processes[0].ready(async || service.status(trial)?.check_voters(nodes)).await?;
        Ok(Self { processes, ..service })
    }

    /// Founds a second region of one node, with a folder for the witness. Returns when it has all.
    pub(crate) async fn pair(&self, trial: &Trial<'_>) -> Result<Self> {
        let witness = format!("--witness=file://{}", trial.folder("witness")?.display());
        let ticket = format!("--pair={}", self.ask(trial, &["region", "invite", &witness])?.trim());
        // Its own index is no cost to a home on another machine.
        let mut standby = Self { name: "standby", settings: SEARCH_OFF, ..Self::empty() };
        standby.add_node(trial, trial.address(), &[ticket]).await?;
        standby.processes[0].ready(async || self.check_level().await).await?;
        Ok(standby)
    }

    /// Succeeds if the other region lacks nothing.
    pub(crate) async fn check_level(&self) -> Result<()> {
        let status: RegionStatus = self.connect(0).await?.get("/v1/admin/regions").await?;
        ensure!(
            status.outbound.namespaces == 0 && status.errors.is_empty(),
            "it is behind: {status:?}"
        );
        Ok(())
    }

    fn empty() -> Self {
        let (processes, addresses, token) = Default::default();
        Self { processes, addresses, token, settings: &[], name: "node" }
    }

    async fn add_node(
        &mut self,
        trial: &Trial<'_>,
        listen: SocketAddr,
        flags: &[String],
    ) -> Result<()> {
        let name = format!("{}-{}", self.name, self.processes.len());
        let mut command = trial.command(&trial.rig.tidemark);
        command.args(["serve", "--data", &name, "--listen", &listen.to_string()]).args(flags);
        command.envs(self.settings.iter().copied());
        let mut process = Process::start(trial, &name, &mut command)?;
        let probe = async || {
            Rest::open(listen, None).await?.bytes("/readyz").await?;
            Ok(fs::read_to_string(trial.dir.join("node-0/admin.token"))?.trim().to_owned())
        };
        self.token = process.ready(probe).await?;
        self.processes.push(process);
        self.addresses.push(listen);
        Ok(())
    }

    pub(crate) async fn connect(&self, node: usize) -> Result<Rest> {
        Rest::open(self.addresses[node], Some(&self.token)).await
    }

    pub(crate) async fn home(&self) -> Result<Namespace> {
        let mut rest = self.connect(0).await?;
        let me: Me = rest.get("/v1/me").await?;
        rest.get(&format!("/v1/namespaces/{}", me.home_namespace_id)).await
    }

    /// Waits until the first node's index and timeline have all that was committed.
    pub(crate) async fn indexed(&self) -> Result<()> {
        let mut rest = self.connect(0).await?;
        let head = self.home().await?.cursor.seq.0;
        loop {
            let IndexReport { consumers, rebuilding, .. } = rest.get("/v1/admin/index").await?;
            let error = consumers.iter().find_map(|it| it.error.as_ref());
            ensure!(error.is_none(), "indexing failed: {error:?}");
            let mut each = consumers.iter();
            if !rebuilding
                && each.all(|it| it.loading == 0 && it.lag_events == 0 && it.checkpoint >= head)
            {
                return Ok(());
            }
            tokio::time::sleep(std::time::Duration::from_millis(100)).await;
        }
    }

    /// `tidemark sync` of the folder with the home namespace, through the address.
    pub(crate) fn sync(&self, trial: &Trial, through: SocketAddr, folder: &Path) -> Command {
        let mut command = self.client(trial, through);
        command.arg("sync").arg(folder);
        command
    }

    pub(crate) async fn sync_once(&self, trial: &Trial<'_>, folder: &Path) -> Result<()> {
        let mut command = self.sync(trial, self.addresses[0], folder);
        Process::start(trial, "sync", command.arg("--once"))?.finish().await
    }

    pub(crate) fn client(&self, trial: &Trial, address: SocketAddr) -> Command {
        let mut command = trial.command(&trial.rig.tidemark);
        command.env("TIDEMARK_URL", format!("http://{address}")).env("TIDEMARK_TOKEN", &self.token);
        command
    }

    pub(crate) fn ask(&self, trial: &Trial, args: &[&str]) -> Result<String> {
        let output = self.client(trial, self.addresses[0]).args(args).output()?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "`tidemark {}` failed: {complaint}", args.join(" "));
        Ok(String::from_utf8(output.stdout)?)
    }

    fn status(&self, trial: &Trial) -> Result<Status> {
        Ok(serde_json::from_str(&self.ask(trial, &["cluster", "status", "--json"])?)?)
    }

    /// The node that leads the last shard listed. It forwards the writes of any other shard.
    fn leader(&self, trial: &Trial) -> Result<usize> {
        let Status { nodes, shards } = self.status(trial)?;
        let shard = shards.last().context("the cluster has no shard")?;
        let leader = nodes.iter().find(|node| node.id == shard.leader).context("no leader")?;
        let at_url = |address: &SocketAddr| leader.url.contains(&address.to_string());
        self.addresses.iter().position(at_url).context("the leader has an unknown URL")
    }
}

#[derive(Deserialize)]
struct Status {
    nodes: Vec<Node>,
    shards: Vec<Shard>,
}

#[derive(Deserialize)]
struct Node {
    id: Value,
    url: String,
}

#[derive(Deserialize)]
struct Shard {
    leader: Value,
    voters: Vec<Value>,
}

impl Status {
    fn check_voters(&self, nodes: usize) -> Result<()> {
        let is_whole = |shard: &Shard| shard.voters.len() == nodes && !shard.leader.is_null();
        ensure!(self.shards.iter().all(is_whole), "a shard lacks a voter or a leader");
        Ok(())
    }
}
