//! How many syncs each peer has made, as its beats report them, so that a node whose whole directory
//! was put back from a copy is found out before it can vote.
//!
//! In each greeting the two ends remind each other of the most that they have heard, and each judges
//! itself. Nothing is stored, so a cluster that is put back as a whole still starts.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::NodeId;
use crate::fault::Alarm;
use crate::syncs::Syncs;

pub(crate) struct Witness {
    pub(super) own: Arc<Syncs>,
    peers: Mutex<BTreeMap<NodeId, u64>>,
    alarm: Alarm,
}

impl Witness {
    pub(crate) fn new(own: Arc<Syncs>, alarm: Alarm) -> Self {
        Self { own, peers: Mutex::default(), alarm }
    }

    pub(super) fn note(&self, peer: NodeId, syncs: u64) {
        let mut peers = self.peers.lock();
        let most = peers.entry(peer).or_default();
        *most = syncs.max(*most);
    }

    pub(crate) fn recall(&self, peer: NodeId) -> u64 {
        self.peers.lock().get(&peer).copied().unwrap_or(0)
    }

    /// Fails, and stops the node, if any peer has recalled more of its syncs than it has.
    pub(super) fn face(&self, recalled: u64) -> io::Result<()> {
        Ok(self.own.check(recalled).inspect_err(|fault| self.alarm.raise(fault.to_string()))?)
    }
}
