//! Compares the replicas' whole states at one log index.
//!
//! The leader writes an entry with no commands as a mark. Each replica takes a view there, and
//! digests it aside while the log goes on.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, watch};
use tokio::task::spawn_blocking;
use tokio::time::timeout;
use xxhash_rust::xxh3::Xxh3;

use crate::message::ToReplica;
use crate::propose::Failure;
use crate::seat::Seat;
use crate::transport::Lane;
use crate::{Cause, Fault, NodeId, View};

/// Marks that may wait for their turn, and digests that are kept. Further marks are skipped.
const KEPT: usize = 4;

/// For a replica to reach the mark, and to read all of its state.
const REACH_LIMIT: Duration = Duration::from_secs(5);
const DIGEST_LIMIT: Duration = Duration::from_secs(10 * 60);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Comparison {
    pub index: u64,
    /// Of each member. `None` is for one that is down, or did not reach the index in time.
    pub digests: BTreeMap<NodeId, Option<u128>>,
}

/// Takes the views at marks, each with its index.
pub(crate) type Marks = mpsc::Sender<(u64, View)>;

pub(crate) struct Digests(watch::Receiver<VecDeque<(u64, Option<u128>)>>);

impl Digests {
    /// Also returns the task that makes them.
    pub(super) fn new() -> (Self, Marks, impl Future<Output = ()>) {
        let (marks, mut queue) = mpsc::channel::<(u64, View)>(KEPT);
        let (made, latest) = watch::channel(VecDeque::new());
        let digester = async move {
            while let Some((index, view)) = queue.recv().await {
                let digest = spawn_blocking(|| digest(view).ok()).await.ok().flatten();
                made.send_modify(|made| {
                    made.push_front((index, digest));
                    made.truncate(KEPT);
                });
            }
        };
        (Self(latest), marks, digester)
    }
}

impl super::Replica {
    pub(crate) async fn digest_at(&self, index: u64) -> Option<u128> {
        let reach = self.raft.wait(Some(REACH_LIMIT));
        let reached = reach.applied_index_at_least(Some(index), "mark").await.ok()?;
        // A replica that got past the mark by a snapshot never saw it.
        if reached.purged.is_some_and(|purged| purged.index >= index) {
            return None;
        }
        let mut made = self.digests.0.clone();
        let passed = made.wait_for(|made| made.front().is_some_and(|(at, _)| *at >= index));
        let made = timeout(DIGEST_LIMIT, passed).await.ok()?.ok()?;
        made.iter().find(|(at, _)| *at == index)?.1
    }
}

impl Seat {
    pub(crate) async fn compare(&self) -> Result<Comparison, Cause> {
        let replica = self.leading()?;
        let (index, _) = replica.write(Arc::new([])).await.map_err(|failure| match failure {
            Failure::NotDone(cause) => cause,
            Failure::Unknown(_) | Failure::Overloaded => Cause::NoQuorum,
        })?;
        let status = replica.status();
        let digests = status.voters.into_iter().chain(status.learners).map(async |node| {
            if node == self.host.node {
                return (node, replica.digest_at(index).await);
            }
            let asked = replica.network.call(node, Lane::Bulk, ToReplica::Digest(index));
            (node, asked.await.ok().flatten())
        });
        Ok(Comparison { index, digests: join_all(digests).await.into_iter().collect() })
    }
}

fn digest(view: View) -> Result<u128, Fault> {
    let mut hasher = Xxh3::new();
    for page in view.pages() {
        for part in page?.iter().flat_map(|(key, value)| [key, value]) {
            hasher.update(&(part.len() as u64).to_le_bytes());
            hasher.update(part);
        }
    }
    Ok(hasher.digest128())
}
