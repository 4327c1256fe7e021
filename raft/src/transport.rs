//! Calls between nodes: pipelined frames on mutual TLS. It knows nothing of Raft.
//!
//! A node keeps one connection for each [`Lane`] open to each peer, and dials again whenever one
//! closes. A call that fails says whether the peer may have acted on it.

mod clocks;
mod link;
mod listen;
mod tls;
mod wire;
mod witness;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::{Arc, OnceLock};

use parking_lot::RwLock;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use tokio::sync::{SetOnce, watch};

pub(crate) use self::clocks::Clocks;
use self::link::Link;
pub(crate) use self::link::Pending;
pub use self::link::knock;
pub(crate) use self::listen::{Handler, listen};
pub use self::tls::{Authority, AuthorityKey, Credentials};
use self::wire::Beat;
pub(crate) use self::witness::Witness;
use crate::{NodeId, codec};

/// Traffic in one lane never waits behind that of another.
#[derive(Clone, Copy)]
pub(crate) enum Lane {
    /// Heartbeats, votes and read indexes.
    Urgent,
    /// Log entries, and commands on their way to a leader.
    Log,
    /// Snapshots, and the calls of the layer above.
    Bulk,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CallError {
    /// The node has not acted on the request, and never will.
    #[error("the node cannot be reached, or is not ready")]
    NotTaken,
    #[error("the node's answer was lost")]
    Lost,
}

/// The first frame of a connection.
#[derive(Serialize, Deserialize)]
enum Hello {
    /// Has what the caller's [`Witness`] recalls of the other end. The answer has the converse, or
    /// `None` if the caller is no longer a member.
    Member { node: NodeId, address: String, recalled: u64 },
    /// A node with no certificate gets one request, and then the connection closes.
    Stranger(ByteBuf),
}

pub(crate) struct Transport {
    pub local: Arc<Local>,
    directory: RwLock<Directory>,
}

/// What the connections of a node share.
pub(crate) struct Local {
    node: NodeId,
    /// The node's credentials and the address that it advertises, once it listens.
    identity: OnceLock<(Credentials, String)>,
    pub clocks: Clocks,
    pub witness: Witness,
    /// Fires whenever a peer is found to be down.
    pub losses: watch::Sender<()>,
    /// Set once a peer has said that this node was removed.
    pub expelled: SetOnce<()>,
}

#[derive(Default)]
struct Directory {
    links: BTreeMap<NodeId, Arc<Link>>,
    /// As last given to [`Transport::set_peers`].
    listed: BTreeMap<NodeId, String>,
    removed: BTreeSet<NodeId>,
    closed: bool,
}

impl Local {
    fn beat(&self) -> Beat {
        Beat { time_ms: clocks::wall_ms(), syncs: self.witness.own.made() }
    }

    /// Fails once this node has been found out, so that its other connections end too.
    fn hear(&self, peer: NodeId, Beat { time_ms, syncs }: Beat) -> io::Result<()> {
        self.clocks.note(peer, time_ms);
        self.witness.note(peer, syncs);
        self.witness.face(0)
    }
}

impl Transport {
    pub(crate) fn new(node: NodeId, witness: Witness) -> Self {
        let local = Local {
            node,
            identity: OnceLock::new(),
            clocks: Clocks::default(),
            witness,
            losses: watch::Sender::new(()),
            expelled: SetOnce::new(),
        };
        Self { local: Arc::new(local), directory: RwLock::default() }
    }

    /// Gives this node its certificate. Nothing is dialled before.
    pub(crate) fn identify(&self, authority: &Authority, address: String) -> io::Result<()> {
        let credentials = authority.certify(self.local.node)?;
        let set = self.local.identity.set((credentials, address));
        set.map_err(|_| io::Error::other("this node listens for peers already"))
    }

    /// An address that a peer has given for itself stands until its listing changes.
    pub(crate) fn set_peers(&self, listed: BTreeMap<NodeId, String>, removed: BTreeSet<NodeId>) {
        let mut directory = self.directory.write();
        for (node, address) in &listed {
            let is_news = directory.listed.get(node) != Some(address);
            if is_news || !directory.links.contains_key(node) {
                directory.locate(&self.local, *node, address);
            }
        }
        directory.links.retain(|node, _| !removed.contains(node));
        (directory.listed, directory.removed) = (listed, removed);
    }

    /// Admits any node with a certificate, unless it was removed: the list here may be behind, and
    /// a newcomer may be the very leader that can bring it up to date.
    fn admit(&self, node: NodeId, address: &str) -> bool {
        let mut directory = self.directory.write();
        let admitted = !directory.removed.contains(&node);
        if admitted {
            directory.locate(&self.local, node, address);
        }
        admitted
    }

    fn is_removed(&self, node: NodeId) -> bool {
        self.directory.read().removed.contains(&node)
    }

    pub(crate) fn peers(&self) -> Vec<NodeId> {
        self.directory.read().links.keys().copied().collect()
    }

    pub(crate) fn is_up(&self, node: NodeId) -> bool {
        node == self.local.node || self.link(node).is_some_and(|link| link.is_up())
    }

    /// Whether the last attempt to connect failed. A peer may be neither up nor down.
    pub(crate) fn is_down(&self, node: NodeId) -> bool {
        self.link(node).is_some_and(|link| link.is_down())
    }

    fn link(&self, node: NodeId) -> Option<Arc<Link>> {
        self.directory.read().links.get(&node).cloned()
    }

    /// Sends a request behind all those sent in its lane before. If this fails or is dropped, the
    /// request has not left.
    pub(crate) async fn send(
        &self,
        to: NodeId,
        lane: Lane,
        request: &impl Serialize,
    ) -> Result<Pending, CallError> {
        let link = self.link(to).ok_or(CallError::NotTaken)?;
        let body = codec::encode(request).map_err(|_| CallError::NotTaken)?;
        link.send(lane, body.into()).await
    }

    /// Dropping the future cancels the call at the peer too.
    pub(crate) async fn call<T: DeserializeOwned>(
        &self,
        to: NodeId,
        lane: Lane,
        request: &impl Serialize,
    ) -> Result<T, CallError> {
        self.send(to, lane, request).await?.answer().await
    }

    pub(crate) fn close(&self) {
        *self.directory.write() = Directory { closed: true, ..Directory::default() };
    }
}

impl Directory {
    fn locate(&mut self, local: &Arc<Local>, node: NodeId, address: &str) {
        if self.closed || node == local.node || local.identity.get().is_none() {
            return;
        }
        let open = || Arc::new(Link::open(local, node, address));
        self.links.entry(node).or_insert_with(open).redirect(address);
    }
}
