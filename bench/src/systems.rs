//! How each system is set up and spoken to. All listen on loopback only, and call no other host.

pub(crate) mod etcd;
pub(crate) mod opensearch;
pub(crate) mod seaweedfs;
pub(crate) mod syncthing;
pub(crate) mod tidemark;

use anyhow::Result;

use crate::process::Process;
use crate::rig::Trial;

/// The size of the value that a writer swaps.
const VALUE_BYTES: usize = 256;

/// Nodes that take conditional writes.
pub(crate) trait Cluster: Sized {
    type Writer: Writer;

    /// Returns when all the nodes vote and there is a leader.
    async fn start(trial: &Trial, nodes: usize) -> Result<Self>;

    fn processes(&mut self) -> &mut [Process];

    async fn leader(&self, trial: &Trial) -> Result<usize>;

    /// Each index is a file or key of its own, which does not exist yet.
    async fn writer(&self, node: usize, index: usize) -> Result<Self::Writer>;

    /// Fails unless the node holds the writer's last value, and one version for each commit.
    async fn verify(&self, node: usize, writer: &Self::Writer) -> Result<()>;
}

pub(crate) trait Writer: 'static {
    /// Makes a new version, on the condition that the last one is still current.
    async fn commit(&mut self) -> Result<()>;
}

/// What a writer writes in its nth commit. Two values take turns, so each commit is a change.
fn value(nth: usize) -> &'static [u8] {
    &[[b'a'; VALUE_BYTES], [b'b'; VALUE_BYTES]][nth % 2]
}
