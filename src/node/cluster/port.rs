//! The port for peers. A lone node opens none until a setting or an invitation asks for it.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use anyhow::{Context, Result};
use tokio::net::TcpListener;

use super::Cluster;
use crate::node::Keyring;
use crate::service::blocking;

/// From the port for clients to the one for peers, if that is free.
const OFFSET: u16 = 10_000;

/// A port that is bound, and the address that peers are told for it.
pub(super) struct Bound {
    listener: TcpListener,
    pub(super) address: String,
}

impl Cluster {
    /// Gives the address that peers are told.
    pub(super) async fn open_port(self: &Arc<Self>) -> Result<&str> {
        let open = async || self.listen(self.bind().await?).await;
        Ok(self.address.get_or_try_init(open).await?)
    }

    /// With no setting it takes the port that it had last time, or the usual one, or any.
    pub(super) async fn bind(&self) -> Result<Bound> {
        let listener = match self.peering.listen {
            Some(address) => TcpListener::bind(address).await.with_context(|| {
                format!("cannot listen on {address}; choose another address with --peer-listen")
            })?,
            None => {
                let last = tokio::fs::read_to_string(self.data.peer_port()).await.ok();
                let last = last.and_then(|port| port.trim().parse().ok());
                let usual = self.listen.port().checked_add(OFFSET).filter(|port| *port != OFFSET);
                let ports = last.into_iter().chain(usual).chain([0]);
                let choices = Vec::from_iter(ports.map(|port| (self.listen.ip(), port).into()));
                let bound = TcpListener::bind::<&[SocketAddr]>(&choices).await;
                bound.context("cannot listen for peers; choose an address with --peer-listen")?
            }
        };
        let address = match &self.peering.advertise {
            Some(address) => address.clone(),
            None => from_outside(listener.local_addr()?).to_string(),
        };
        Ok(Bound { listener, address })
    }

    pub(super) async fn listen(
        self: &Arc<Self>,
        Bound { listener, address }: Bound,
    ) -> Result<String> {
        let (data, port) = (self.data.clone(), listener.local_addr()?.port());
        let keyring = blocking(move || {
            data.write(&data.peer_port(), &format!("{port}\n"))?;
            Keyring::read(&data)
        });
        let authority = keyring.await?.authority();
        self.groups.host.listen(listener, address.clone(), &authority, self.clone()).await?;
        tracing::info!(address, "listening for peers");
        Ok(address)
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

pub(super) fn is_loopback(address: &str) -> bool {
    address.parse::<SocketAddr>().is_ok_and(|address| address.ip().is_loopback())
}
