//! How often a password may be tried.
//!
//! A limit on each name is what stops guessing from many addresses, and it is also a way to lock the
//! name's owner out. So one source alone cannot use it up, and once many have, a source that has
//! not been trying still gets a few tries from a reserve. Names count whether or not they exist.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr};

use tidemark_protocol::{Case, Hash, Problem};

use super::rate::{MINUTE, Rate};

/// Where a request comes from.
#[derive(Clone, Copy)]
pub(crate) struct Source(pub(crate) IpAddr);

impl Source {
    /// What one subscriber is likely to hold: an IPv4 address, or an IPv6 /56.
    pub(crate) fn network(self) -> IpAddr {
        match self.0.to_canonical() {
            IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 72 << 72).into(),
            address => address,
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.to_canonical().fmt(f)
    }
}

pub(crate) struct Gate {
    sources: Rate<IpAddr>,
    pairs: Rate<(IpAddr, Hash)>,
    names: Rate<Hash>,
    first_tries: Rate<(IpAddr, Hash)>,
    reserves: Rate<Hash>,
}

impl Gate {
    pub(crate) fn new(what: &'static str) -> Self {
        Self {
            sources: Rate::new(what, 100, 30, MINUTE),
            pairs: Rate::new(what, 10, 5, MINUTE),
            names: Rate::new(what, 30, 10, MINUTE),
            first_tries: Rate::new(what, 3, 1, 60 * MINUTE),
            reserves: Rate::new(what, 100, 30, MINUTE),
        }
    }

    pub(crate) fn admit(&self, source: Source, name: &str) -> Result<(), Problem> {
        let (network, name) = (source.network(), Hash::of(Case::Insensitive.fold(name).as_bytes()));
        self.sources.take(&network)?;
        self.pairs.take(&(network, name))?;
        let is_first = self.first_tries.take(&(network, name)).is_ok();
        match self.names.take(&name) {
            Err(_) if is_first => self.reserves.take(&name),
            admitted => admitted,
        }
    }

    pub(crate) fn tidy(&self) {
        self.sources.tidy();
        [&self.pairs, &self.first_tries].into_iter().for_each(Rate::tidy);
        [&self.names, &self.reserves].into_iter().for_each(Rate::tidy);
    }
}
