//! Failures that stop the node.

use std::io;
use std::sync::Arc;

use tokio::sync::SetOnce;

use crate::{NodeId, codec};

/// State could not be read or written.
///
/// A fault in apply stops the node. Carrying on would let this replica drift from the others.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("the database failed: {0}")]
    Database(#[from] rocksdb::Error),
    #[error(transparent)]
    Codec(#[from] codec::Error),
    #[error("stored state is inconsistent: {0}")]
    Inconsistent(String),
    #[error(
        "this node's database has lost changes that it had synced, as after damage to its disk or \
        a restore from a copy. In a cluster, empty its data folder and join it again with a new \
        ticket. To go on as the only node, without those changes, run \
        `tidemark cluster recover --data DIR`"
    )]
    Forgot,
    #[error(
        "this node's database is damaged: it has some changes and lacks earlier ones. In a \
        cluster, empty its data folder and join it again with a new ticket. Restore a lone node \
        from a backup"
    )]
    Gap,
    #[error("cannot record what the database has synced: {0}")]
    Mark(io::Error),
    /// Only from [`View::at_hand`](crate::View::at_hand), and no fault of the state.
    #[error("the read would have to wait")]
    NotAtHand,
    /// Only from a view that is read over the network, and no fault of the state either.
    #[error("node {0} stopped answering reads of its replica")]
    LenderGone(NodeId),
}

/// Openraft takes a fault as an I/O error, and stops the group.
impl From<Fault> for io::Error {
    fn from(fault: Fault) -> Self {
        Self::other(fault)
    }
}

/// Holds the cause of the first fault, for whoever waits to stop the node.
#[derive(Clone, Default)]
pub(crate) struct Alarm(Arc<SetOnce<String>>);

impl Alarm {
    /// Later faults are most likely effects of the first, and are dropped.
    pub(crate) fn raise(&self, cause: String) {
        self.0.set(cause).ok();
    }

    pub(crate) async fn raised(&self) -> String {
        self.0.wait().await.clone()
    }
}
