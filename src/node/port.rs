//! A port for other servers: peers, or the other region. None is opened until something asks for it.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;

use anyhow::{Context, Result};
use tokio::net::TcpListener;

use super::Config;
use super::data::DataDir;
use crate::service::blocking;

/// What the settings say of one.
#[derive(Clone)]
pub(crate) struct Addresses {
    pub(super) listen: Option<SocketAddr>,
    pub(super) advertise: Option<String>,
}

pub(crate) struct Port {
    /// As in its flags.
    name: &'static str,
    pub(super) addresses: Addresses,
    /// Where clients are answered, and how far above that this port is if it is free.
    usual: (SocketAddr, u16),
    data: DataDir,
    file: PathBuf,
}

/// A port that is bound, and the address that others are told for it.
pub(crate) struct Bound {
    pub(crate) listener: TcpListener,
    pub(crate) address: String,
}

impl Port {
    pub(super) fn for_peers(config: &Config, data: &DataDir) -> Self {
        let (addresses, usual) = (config.peering.addresses.clone(), (config.listen, 10_000));
        Self { name: "peer", addresses, usual, data: data.clone(), file: data.peer_port() }
    }

    pub(super) fn for_regions(config: &Config, data: &DataDir) -> Self {
        let (addresses, usual) = (config.region_addresses.clone(), (config.listen, 20_000));
        Self { name: "region", addresses, usual, data: data.clone(), file: data.region_port() }
    }

    /// With no setting it takes the port that it had last time, or the usual one, or any.
    pub(crate) async fn bind(&self) -> Result<Bound> {
        let Self { name, usual: (clients, offset), .. } = *self;
        let advice = format!("choose another address with --{name}-listen");
        let listener = match self.addresses.listen {
            Some(address) => TcpListener::bind(address)
                .await
                .with_context(|| format!("cannot listen on {address}; {advice}"))?,
            None => {
                let last = tokio::fs::read_to_string(&self.file).await.ok();
                let last = last.and_then(|port| port.trim().parse().ok());
                let usual = clients.port().checked_add(offset).filter(|port| *port != offset);
                let ports = last.into_iter().chain(usual).chain([0]);
                let choices = Vec::from_iter(ports.map(|port| (clients.ip(), port).into()));
                let bound = TcpListener::bind::<&[SocketAddr]>(&choices).await;
                bound.with_context(|| format!("cannot open the {name} port; {advice}"))?
            }
        };
        let address = match &self.addresses.advertise {
            Some(address) => address.clone(),
            None => from_outside(listener.local_addr()?).to_string(),
        };
        Ok(Bound { listener, address })
    }

    /// For the next start.
    pub(crate) async fn remember(&self, bound: &Bound) -> Result<()> {
        let (data, file) = (self.data.clone(), self.file.clone());
        let port = bound.listener.local_addr()?.port();
        blocking(move || data.write(&file, &format!("{port}\n"))).await
    }
}

/// For an address that stands for all of the machine's, its first that others may be able to reach.
fn from_outside(mut address: SocketAddr) -> SocketAddr {
    if address.ip().is_unspecified() {
        let interfaces = if_addrs::get_if_addrs().unwrap_or_default().into_iter();
        let usable =
            interfaces.filter(|it| !it.is_link_local() && it.is_oper_up() || it.is_loopback());
        let ips = usable.map(|it| it.ip()).filter(|ip| ip.is_ipv4() || address.is_ipv6());
        let best = ips.min_by_key(|ip| (ip.is_loopback(), ip.is_ipv4() != address.is_ipv4()));
        address.set_ip(best.unwrap_or(IpAddr::from([127, 0, 0, 1])));
    }
    address
}

pub(super) fn url_from_outside(own_url: &str, listen: SocketAddr) -> String {
    let moved = || {
        let (scheme, address) = own_url.split_once("://")?;
        let port = address.parse::<SocketAddr>().ok()?.port();
        Some(format!("{scheme}://{}", from_outside((listen.ip(), port).into())))
    };
    moved().unwrap_or_else(|| own_url.to_owned())
}

pub(crate) fn is_loopback(address: &str) -> bool {
    address.parse::<SocketAddr>().is_ok_and(|address| address.ip().is_loopback())
}
