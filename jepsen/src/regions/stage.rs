//! Two clusters, paired as the manual says, and the four links that can be cut.

use std::time::Duration;

use anyhow::{Result, ensure};
use rustix::process::Signal;
use tidemark_client::{Client, Config};
use tidemark_protocol::wire::{InviteRegion, RegionStatus};
use tidemark_testbed::{Minio, Port};

use crate::cluster::Cluster;
use crate::cluster::network::{ANYONE, Network, STORE, Weather};
use crate::plan::Plan;
use crate::service::{RECOVERY_LIMIT, Service, eventually};

pub(super) const NAMES: [&str; 2] = ["east", "west"];

/// Short, since every promotion waits it out.
pub(super) const LEASE: Duration = Duration::from_secs(3);

/// A link, by the region at one end.
#[derive(Clone, Copy, Debug)]
pub(super) enum Link {
    /// The calls that the other region makes.
    Into(usize),
    Witness(usize),
}

pub(super) struct Region {
    pub cluster: Cluster,
    pub service: Service,
    /// Reads this region's own copy, whatever its role.
    pub own: Client,
    inward: Network,
    to_witness: Network,
    _ports: Vec<Port>,
}

pub(super) struct Stage {
    pub regions: [Region; 2],
    _witness: Minio,
}

impl Link {
    pub(super) const ALL: [Self; 4] =
        [Self::Into(0), Self::Into(1), Self::Witness(0), Self::Witness(1)];
    pub(super) const BETWEEN: [Self; 2] = [Self::Into(0), Self::Into(1)];
}

impl Region {
    /// The second has the first's token, and a ticket.
    async fn form(
        plan: &Plan<'_>,
        witness: &Minio,
        paired: Option<(&str, String)>,
    ) -> Result<Self> {
        let folder = plan.out.join(NAMES[usize::from(paired.is_some())]);
        std::fs::create_dir_all(&folder)?;
        let mut cluster = Cluster::lay_out(&plan.blueprint(), &folder).await?;
        let (mut inward, mut to_witness, mut ports) = <(Network, Network, Vec<_>)>::default();
        let endpoint = format!("http://{}", to_witness.front(STORE, witness.address()).await?);
        for node in &mut cluster.nodes {
            let port = Port::any();
            node.env.extend([
                ("TIDEMARK_REGION_LISTEN", port.address().to_string()),
                (
                    "TIDEMARK_REGION_ADVERTISE",
                    inward.front(STORE, port.address()).await?.to_string(),
                ),
                ("WITNESS_AWS_ENDPOINT", endpoint.clone()),
            ]);
            node.env.extend(paired.as_ref().map(|(_, ticket)| ("TIDEMARK_PAIR", ticket.clone())));
            ports.push(port);
        }
        let service = cluster.raise(paired.map(|(token, _)| token)).await?;
        let config =
            Config { accept_stale: true, patience: RECOVERY_LIMIT, ..service.config.clone() };
        let own = Client::new(Config { follow_regions: false, ..config })?;
        Ok(Self { cluster, service, own, inward, to_witness, _ports: ports })
    }

    pub(super) fn signal(&self, signal: Signal) -> bool {
        self.cluster.nodes.iter().filter(|node| node.signal(signal)).count() > 0
    }

    pub(super) fn kill(&self) -> Result<()> {
        self.cluster.nodes.iter().try_for_each(|node| Ok(node.kill().map(drop)?))
    }

    pub(super) fn restart(&self) {
        self.cluster.nodes.iter().for_each(|node| self.cluster.start(node));
    }

    pub(super) async fn status(&self) -> Result<RegionStatus> {
        Ok(self.service.patient.region_status().await?)
    }
}

impl Stage {
    pub(super) async fn set(plan: &Plan<'_>, bug: Option<&'static str>) -> Result<Self> {
        let witness = Minio::start().await;
        let east = Region::form(plan, &witness, None).await?;
        let invite = InviteRegion {
            witness: witness.store_url(),
            aws: witness.env().into_iter().map(|(name, value)| (name.to_owned(), value)).collect(),
            name: NAMES[0].into(),
            other_name: NAMES[1].into(),
            lease_seconds: LEASE.as_secs(),
            expires_in: 3600,
        };
        let ticket = east.service.patient.invite_region(&invite).await?.ticket;
        let west = Region::form(plan, &witness, Some((&east.service.config.token, ticket))).await?;
        let stage = Self { regions: [east, west], _witness: witness };
        for region in &stage.regions {
            if let Some(bug) = bug {
                region.cluster.plant(&region.service, bug).await?;
            }
        }
        stage.heal().await.map(|()| stage)
    }

    fn network(&self, link: Link) -> &Network {
        match link {
            Link::Into(region) => &self.regions[region].inward,
            Link::Witness(region) => &self.regions[region].to_witness,
        }
    }

    pub(super) fn cut(&self, links: &[Link]) {
        let both_ways = [(ANYONE, STORE), (STORE, ANYONE)].into();
        let weather = Weather { links: both_ways, cut: true, ..Weather::default() };
        links.iter().for_each(|link| self.network(*link).set(weather.clone()));
    }

    /// How many pieces the cuts have held up.
    pub(super) fn struck(&self) -> u64 {
        Link::ALL.iter().map(|link| self.network(*link).struck()).sum()
    }

    /// Returns when both regions are whole and at one epoch, and reach each other and the witness.
    pub(super) async fn heal(&self) -> Result<()> {
        Link::ALL.iter().for_each(|link| self.network(*link).set(Weather::default()));
        for region in &self.regions {
            region.signal(Signal::CONT);
            region.cluster.nodes.iter().try_for_each(|node| node.shift_clock(0))?;
        }
        for region in &self.regions {
            region.cluster.await_whole(&region.service).await?;
        }
        self.await_status(|_| true).await
    }

    /// For when nothing is being written.
    pub(super) async fn level(&self) -> Result<()> {
        self.await_status(|it| it.outbound.namespaces == 0 && it.inbound.namespaces == 0).await
    }

    async fn await_status(&self, holds: impl Fn(&RegionStatus) -> bool) -> Result<()> {
        eventually(2 * RECOVERY_LIMIT, async || {
            let both = [self.regions[0].status().await?, self.regions[1].status().await?];
            let is_well = |it: &RegionStatus| {
                it.answering && !it.promoting && it.errors.is_empty() && holds(it)
            };
            let agree = both[0].epoch == both[1].epoch
                && both[0].home_to_accounts != both[1].home_to_accounts;
            ensure!(agree && both.iter().all(is_well), "the regions have not settled: {both:?}");
            Ok(())
        })
        .await
    }

    pub(super) fn take_crashes(&self) -> Result<Vec<String>> {
        let crashes = self.regions.iter().map(|region| region.cluster.take_crashes());
        Ok(crashes.collect::<Result<Vec<_>>>()?.concat())
    }
}
