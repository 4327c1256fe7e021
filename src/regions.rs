//! Two clusters as a pair. Each namespace has its home in one and a standby copy in the other, and so
//! have the accounts; [`tidemark_storage::region`] says what a copy is.
//!
//! | Module | Does |
//! |---|---|
//! | [`pairing`] | invites a second region, and founds it |
//! | [`link`], [`port`], [`calls`] | carry calls between the two, over mutual TLS |
//! | [`lease`] | lets a node answer, on the word of the other region or of the witness |
//! | [`shipper`], [`ward`], [`ship`] | keep each standby up with its home, from the shard's leader |
//! | [`receive`] | takes that in |
//! | [`recover`] | brings back what an old home never shipped |
//! | [`handover`], [`promote`] | move the home |
//! | [`status`] | measures the lag |
//!
//! "There" is always the other region.

mod calls;
mod gauges;
mod handover;
mod lease;
mod link;
mod pairing;
mod port;
mod promote;
mod receive;
mod recover;
mod ship;
mod shipper;
mod status;
mod ward;

use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tidemark_client::Fingerprint;
use tidemark_protocol::{Code, Problem};
use tidemark_raft::{Authority, Credentials};
use tidemark_storage::content::{Key, Witness};
use tidemark_storage::control::{Amendment, Command, Pairing, Terms};
use tidemark_storage::region::{Reign, Subject};
use tokio::sync::OnceCell;
use tokio_util::task::AbortOnDropHandle;

pub(crate) use self::gauges::Gauges;
pub(crate) use self::pairing::apply;
use crate::node::Port;
use crate::node::groups::errand::report;
use crate::service::{Result, Service};

pub(crate) struct Regions {
    port: Port,
    /// The address that the other region is told, once the port is open.
    open: OnceCell<(String, AbortOnDropHandle<()>)>,
    /// Of the certificate that this node shows its clients, if it made that itself.
    fingerprint: Option<Fingerprint>,
    ties: Mutex<Option<Arc<Ties>>>,
    lease: lease::Lease,
    shipper: shipper::Shipper,
    hearing: status::Hearing,
    /// Held while this node works at a promotion.
    promoting: Arc<tokio::sync::Mutex<()>>,
}

/// What follows from one pair's terms.
struct Ties {
    pair: u64,
    credentials: Credentials,
    link: link::Link,
    witness: Witness,
}

/// What one node of a region asks of another.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Task {
    /// Of its leader: see to it now, and say when that is done.
    Tend(Subject),
    Measure(status::Depth),
}

impl Task {
    pub(crate) async fn report(self, service: &Arc<Service>) -> Vec<u8> {
        match self {
            Self::Tend(subject) => report(service.tend_here(subject).await),
            Self::Measure(depth) => report(service.measure(depth).await),
        }
    }
}

impl Regions {
    pub(crate) fn new(port: Port, fingerprint: Option<Fingerprint>) -> Self {
        let (open, ties, lease, shipper, hearing, promoting) = Default::default();
        Self { port, open, fingerprint, ties, lease, shipper, hearing, promoting }
    }
}

/// Does this node's part. A cluster that has never had a pair only waits here.
pub(crate) async fn run(service: Arc<Service>) {
    let duties = async {
        while let changed = service.groups.revision.changed()
            && service.groups.reign().number == 0
        {
            changed.await;
        }
        tokio::join!(service.keep_lease(), service.keep_shipping(), service.keep_watch());
    };
    tokio::join!(service.keep_port_open(), duties);
}

/// Each node of both regions signs its own certificate under it.
fn authority(wrapping: &Key, pair: u64) -> Authority {
    let purpose = [b"regions", &pair.to_be_bytes()[..]].concat();
    Authority::from_secret(blake3::keyed_hash(wrapping.as_bytes(), &purpose).as_bytes())
}

fn internal(error: impl std::fmt::Display) -> Problem {
    Problem::new(Code::Internal, format!("{error:#}"))
}

impl Service {
    fn ties(&self, terms: &Terms) -> Result<Arc<Ties>> {
        let mut cached = self.regions.ties.lock();
        if let Some(ties) = cached.as_ref().filter(|ties| ties.pair == terms.id) {
            return Ok(ties.clone());
        }
        let (wrapping, node) = (&self.foundation.wrapping, self.groups.host.node_id());
        let credentials = authority(wrapping, terms.id).certify(node).map_err(internal)?;
        let link = link::Link::new(credentials.connector.clone(), node.0 as usize);
        let witness =
            pairing::Site::open(wrapping, terms)?.witness(&self.foundation.whereabouts)?;
        Ok(cached.insert(Arc::new(Ties { pair: terms.id, credentials, link, witness })).clone())
    }

    /// Linearizable.
    async fn pairing(&self) -> Result<(Reign, Pairing)> {
        let accord = self.groups.read_control(|control| control.accord()).await?;
        Ok((accord.reign, accord.paired()?.clone()))
    }

    async fn amend_accord(&self, amendment: Amendment) -> Result<()> {
        self.groups.propose_control(Command::Amend(amendment)).await.map(drop)
    }
}
