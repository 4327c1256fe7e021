//! Real processes on loopback, for the black-box tests, the fault harness and the benchmarks.
//!
//! Everything is stopped and removed when it is dropped, and a process prints its log if its thread
//! is panicking. A failure here panics, and says what it was waiting for.

mod clamd;
mod fuzz;
mod garage;
mod minio;
mod opensearch;
pub mod photos;
mod process;

use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use tokio::net::TcpSocket;

pub use self::clamd::Clamd;
pub use self::fuzz::{Mutants, mutants};
pub use self::garage::Garage;
pub use self::minio::Minio;
pub use self::opensearch::OpenSearch;
pub use self::process::{Exit, Process};

/// Only a hang should reach this, even on a busy machine.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// Polls until `probe` gives a value.
pub async fn wait_for<T>(what: &str, probe: impl AsyncFnMut() -> Option<T>) -> T {
    wait_within(PATIENCE, what, probe).await
}

pub async fn wait_until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    wait_for(what, async || holds().await.then_some(())).await;
}

async fn wait_within<T>(
    patience: Duration,
    what: &str,
    mut probe: impl AsyncFnMut() -> Option<T>,
) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = probe().await {
            return value;
        }
        assert!(start.elapsed() < patience, "gave up waiting for {what}");
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

/// Bytes that neither compress nor repeat, and are the same for the same seed.
pub fn noise(seed: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    blake3::Hasher::new().update(&seed.to_le_bytes()).finalize_xof().fill(&mut bytes);
    bytes
}

/// A loopback port that the system gives to no one else. It refuses connections until a server
/// that is told its number listens there.
pub struct Port(TcpSocket);

impl Port {
    pub fn any() -> Self {
        Self::keep((Ipv4Addr::LOCALHOST, 0).into())
    }

    /// The port of a server that has just stopped.
    pub fn keep(address: SocketAddr) -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.set_reuseaddr(true).unwrap();
        socket.bind(address).unwrap();
        Self(socket)
    }

    pub fn address(&self) -> SocketAddr {
        self.0.local_addr().unwrap()
    }
}

/// A file that `scripts/setup` has put in the user's cache, if it is there.
pub fn tool(path: &str) -> Option<PathBuf> {
    let tools = std::env::var("TIDEMARK_TOOLS").ok();
    let tools = tools.as_deref().or(option_env!("TIDEMARK_TOOLS"))?;
    Some(Path::new(tools).join(path)).filter(|path| path.exists())
}
