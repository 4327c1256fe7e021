//! This node as a member of a cluster, which may be a cluster of one.
//!
//! The control state holds a topology: the nodes, and where each group's replicas should be. The
//! control group's leader keeps that plan good ([`steward`], by the pure [`plan`]). Every node brings
//! its own replicas, and the groups that it leads, in line with it ([`keeper`]). Both only compare
//! what is with what should be, so a crash at any point leaves nothing to resume.

mod calls;
mod join;
mod keeper;
mod plan;
mod recovery;
mod rotation;
mod status;
mod steward;

use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use anyhow::{Context, ensure};
use tidemark_protocol::{Code, Problem};
use tidemark_raft::NodeId;
use tidemark_storage::control::{Edit, Node};
use tokio::sync::OnceCell;
use tokio::time::timeout;

pub(super) use self::calls::Call;
pub(crate) use self::recovery::Recovery;
pub(super) use self::recovery::take_over;
use super::data::DataDir;
use super::groups::Groups;
use super::port::{self, Addresses, Bound, Port};
use super::{Config, Keyring, Ticket, Whereabouts};
use crate::service::{Result, Service, blocking};

/// How often a node that waits for its first copy of the control state says so.
const REMINDER: Duration = Duration::from_secs(10);

pub(super) const REMOVED: &str = "this node has been removed from its cluster; to bring the machine \
    back, empty its data folder and join with a new ticket";

/// The settings that concern peers.
#[derive(Clone)]
pub(crate) struct Peering {
    pub(super) addresses: Addresses,
    pub(super) zone: Option<String>,
    pub(super) join: Option<Ticket>,
}

pub(crate) struct Cluster {
    pub(crate) groups: Groups,
    data: DataDir,
    peering: Peering,
    port: Port,
    /// Where clients find this node.
    pub(crate) url: String,
    /// The address that peers are told, once the port for them is open.
    address: OnceCell<String>,
    service: OnceLock<Weak<Service>>,
}

impl Cluster {
    /// `own_url` is where a client on this machine finds the node.
    pub(super) fn new(groups: Groups, config: &Config, data: &DataDir, own_url: &str) -> Arc<Self> {
        let from_outside = || port::url_from_outside(own_url, config.listen);
        Arc::new(Self {
            groups,
            data: data.clone(),
            peering: config.peering.clone(),
            port: Port::for_peers(config, data),
            url: config.public_url.clone().unwrap_or_else(from_outside),
            address: OnceCell::new(),
            service: OnceLock::new(),
        })
    }

    /// Joins, founds or reopens the control group. It returns once this node has a copy of it, and
    /// waits for a quorum only if the node has never had one.
    pub(super) async fn enter(self: &Arc<Self>, whereabouts: &Whereabouts) -> anyhow::Result<()> {
        let Self { groups, data, .. } = &**self;
        ensure!(!groups.topology().removed.contains(&self.id()), REMOVED);
        ensure!(
            !data.recovering().exists(),
            "a recovery of this node was cut short; run `tidemark cluster recover` again"
        );
        let has_joined = self.has_joined();
        match &self.peering.join {
            Some(ticket) if !has_joined && !groups.control.is_held() => {
                self.join(ticket, whereabouts).await?;
            }
            Some(ticket) => self.check_same_cluster(ticket)?,
            None => ensure!(
                has_joined || groups.control.is_held() || !data.peer_port().exists(),
                "this data folder belonged to a cluster, and its database is gone; start it with \
                --join and a new ticket"
            ),
        }
        if groups.control.is_held() || !self.has_joined() {
            return Ok(groups.control.found().await?);
        }
        self.open_port().await?;
        Ok(groups.control.hold().await?)
    }

    /// Waits until this node's copy of the control state lists it.
    pub(super) async fn arrive(self: &Arc<Self>) -> anyhow::Result<()> {
        if !self.has_joined() {
            return Ok(());
        }
        loop {
            let changed = self.groups.revision.changed();
            if self.groups.refresh().await?.nodes.contains_key(&self.id()) {
                return Ok(());
            }
            let address = self.open_port().await?;
            if timeout(REMINDER, changed).await.is_err() {
                tracing::warn!(
                    address,
                    "waiting for the cluster's state; if its nodes cannot reach this address, \
                    set --peer-advertise"
                );
            }
        }
    }

    /// Opens the peer port if it was ever asked for, and sees to the first shard of a new cluster.
    pub(super) async fn settle(self: &Arc<Self>) -> anyhow::Result<()> {
        let Addresses { listen, advertise } = &self.port.addresses;
        if listen.is_some() || advertise.is_some() || self.data.peer_port().exists() {
            self.open_port().await?;
        }
        let mut topology = self.groups.refresh().await?;
        if topology.nodes.keys().all(|node| *node == self.id()) {
            if topology.nodes.get(&self.id()) != Some(&self.description()) {
                topology = self.groups.edit(Edit::Describe(self.id(), self.description())).await?;
            }
            self.found_shards(&topology).await.context("cannot found the first shard")?;
        }
        Ok(())
    }

    /// Gives the address that peers are told.
    async fn open_port(self: &Arc<Self>) -> anyhow::Result<&str> {
        let open = async || self.listen(self.port.bind().await?).await;
        Ok(self.address.get_or_try_init(open).await?)
    }

    async fn listen(self: &Arc<Self>, bound: Bound) -> anyhow::Result<String> {
        self.port.remember(&bound).await?;
        let (Bound { listener, address }, data) = (bound, self.data.clone());
        let authority = blocking(move || Keyring::read(&data)).await?.authority();
        self.groups.host.listen(listener, address.clone(), &authority, self.clone()).await?;
        tracing::info!(address, "listening for peers");
        Ok(address)
    }

    /// Does this node's part until it is removed from the cluster.
    pub(super) fn run(self: Arc<Self>, service: &Arc<Service>) -> impl Future<Output = ()> + use<> {
        self.service.get_or_init(|| Arc::downgrade(service));
        async move {
            tokio::select! {
                () = self.groups.renew_lease() => {}
                () = self.steward() => {}
                () = self.keep() => {}
                () = self.spread_master_key() => {}
                () = self.groups.host.expelled() => {}
            }
        }
    }

    pub(crate) async fn grow(&self, shards: usize) -> Result<()> {
        self.groups.edit(Edit::Grow(shards)).await.map(drop)
    }

    pub(crate) async fn remove(&self, node: &str) -> Result<()> {
        let node = node.parse().map_err(|_| {
            let detail =
                format!("{node:?} is not a node's id; `tidemark cluster status` lists them");
            Problem::new(Code::InvalidRequest, detail)
        })?;
        let (node, host) = (NodeId(node), &self.groups.host);
        let topology = self.groups.topology();
        let (up, down): (Vec<_>, Vec<_>) =
            topology.staying().filter(|other| *other != node).partition(|other| host.is_up(*other));
        // It could neither finish nor be called off.
        if let Some(first) = down.first().filter(|_| host.is_up(node) && up.len() <= down.len()) {
            let detail = format!(
                "the other nodes would have no majority; first bring back or remove node {first}"
            );
            return Err(Problem::new(Code::Conflict, detail));
        }
        self.groups.edit(Edit::Leave(node)).await.map(drop)
    }

    fn id(&self) -> NodeId {
        self.groups.host.node_id()
    }

    fn description(&self) -> Node {
        let (url, zone) = (self.url.clone(), self.peering.zone.clone());
        Node { url, address: self.address.get().cloned(), zone }
    }

    fn service(&self) -> Result<Arc<Service>> {
        let service = self.service.get().and_then(Weak::upgrade);
        service.ok_or_else(|| Problem::new(Code::Unavailable, "the node is starting"))
    }

    /// Not while it starts or stops, or its disk is nearly full.
    fn can_lead(&self) -> bool {
        let is_serving = self.service().is_ok_and(|service| !service.stopping.is_cancelled());
        is_serving && self.groups.check_space().is_ok()
    }
}
