//! TCP proxies between the nodes, and in front of the store.
//!
//! TCP hides loss, so a cut link holds its bytes until it heals, and a lossy one stalls as for a
//! retransmission and sometimes resets. Peers speak TLS, so a proxy learns who is calling from
//! `/proc`.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{fs, io};

use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, watch};
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::{Instant, sleep, sleep_until};

const PIECE_BYTES: usize = 64 << 10;
const PIECES_IN_FLIGHT: usize = 64;
const RETRANSMISSION: Duration = Duration::from_millis(200);

/// Stands for the store, where a node's index is expected.
pub(crate) const STORE: usize = usize::MAX;

/// Stands for whichever node calls the store. Finding out is slow, and all fare alike there.
pub(crate) const ANYONE: usize = STORE - 1;

/// Who sends, and to whom.
pub(crate) type Link = (usize, usize);

#[derive(Clone, Default)]
pub(crate) struct Weather {
    /// The links that the rest applies to.
    pub links: BTreeSet<Link>,
    pub cut: bool,
    /// Goes by who dialled, as a firewall does, and not by who sends.
    pub by_caller: bool,
    pub delay: Duration,
    /// The chances for each piece.
    pub stall: f64,
    pub reset: f64,
}

#[derive(Default)]
pub(crate) struct Network {
    shared: Arc<Shared>,
    proxies: JoinSet<io::Result<()>>,
}

#[derive(Default)]
struct Shared {
    weather: watch::Sender<Weather>,
    /// Pieces that were held, delayed or dropped.
    struck: AtomicU64,
    /// Process ids, by node.
    callers: Mutex<BTreeMap<usize, u32>>,
}

impl Network {
    /// Gives the address by which nodes should reach `target`.
    pub(crate) async fn front(&mut self, target: usize, at: SocketAddr) -> io::Result<SocketAddr> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let (address, shared) = (listener.local_addr()?, self.shared.clone());
        self.proxies.spawn(async move {
            let mut connections = JoinSet::new();
            loop {
                let (caller, _) = listener.accept().await?;
                while connections.try_join_next().is_some() {}
                connections.spawn(shared.clone().relay(caller, target, at));
            }
        });
        Ok(address)
    }

    pub(crate) fn introduce(&self, node: usize, process: u32) {
        self.shared.callers.lock().insert(node, process);
    }

    pub(crate) fn set(&self, weather: Weather) {
        self.shared.weather.send_replace(weather);
    }

    pub(crate) fn struck(&self) -> u64 {
        self.shared.struck.load(Relaxed)
    }
}

impl Shared {
    async fn relay(
        self: Arc<Self>,
        mut near: TcpStream,
        to: usize,
        at: SocketAddr,
    ) -> io::Result<()> {
        let mut far = TcpStream::connect(at).await?;
        near.set_nodelay(true)?;
        far.set_nodelay(true)?;
        let (ends, callers) =
            ((near.peer_addr()?, near.local_addr()?), self.callers.lock().clone());
        let from = match to {
            STORE => ANYONE,
            _ => spawn_blocking(move || owner(ends, &callers)).await??,
        };
        let ((near_in, near_out), (far_in, far_out)) = (near.split(), far.split());
        let there = self.carry((from, to), (from, to), near_in, far_out);
        let back = self.carry((to, from), (from, to), far_in, near_out);
        tokio::try_join!(there, back).map(drop)
    }

    async fn carry(
        &self,
        link: Link,
        dialled: Link,
        mut from: ReadHalf<'_>,
        mut to: WriteHalf<'_>,
    ) -> io::Result<()> {
        let (sender, mut pieces) = mpsc::channel(PIECES_IN_FLIGHT);
        // The end of the stream is an empty piece, since it too must cross the link.
        let read = async move {
            let mut buffer = vec![0; PIECE_BYTES];
            loop {
                let length = from.read(&mut buffer).await.unwrap_or(0);
                _ = sender.send((Instant::now(), buffer[..length].to_vec())).await;
                if length == 0 {
                    return Ok(());
                }
            }
        };
        let write = async {
            while let Some((sent, piece)) = pieces.recv().await {
                self.cross(link, dialled, sent).await?;
                to.write_all(&piece).await?;
            }
            to.shutdown().await
        };
        tokio::try_join!(read, write).map(drop)
    }

    /// Returns when a piece may arrive.
    async fn cross(&self, link: Link, dialled: Link, sent: Instant) -> io::Result<()> {
        let applies = |it: &Weather| it.links.contains(if it.by_caller { &dialled } else { &link });
        if !applies(&self.weather.borrow()) {
            return Ok(());
        }
        let Weather { cut, delay, stall, reset, .. } = *self.weather.borrow();
        let (stalls, resets) = (rand::random_bool(stall), rand::random_bool(reset));
        self.struck.fetch_add(u64::from(cut || stalls || resets || !delay.is_zero()), Relaxed);
        if resets {
            return Err(io::ErrorKind::ConnectionReset.into());
        }
        sleep_until(sent + delay).await;
        if stalls {
            sleep(RETRANSMISSION).await;
        }
        _ = self.weather.subscribe().wait_for(|it| !(it.cut && applies(it))).await;
        Ok(())
    }
}

/// The node that holds the socket from one loopback address to another.
fn owner(ends: (SocketAddr, SocketAddr), callers: &BTreeMap<usize, u32>) -> io::Result<usize> {
    let ports = [ends.0, ends.1].map(|end| format!(":{:04X}", end.port()));
    let table = fs::read_to_string("/proc/net/tcp")?;
    let rows = table.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    let socket = rows
        .filter(|row| row.len() > 9 && row[1].ends_with(&ports[0]) && row[2].ends_with(&ports[1]))
        .map(|row| format!("socket:[{}]", row[9]))
        .next_back()
        .ok_or(io::ErrorKind::NotConnected)?;
    let holds = |process: u32| {
        let descriptors = fs::read_dir(format!("/proc/{process}/fd")).into_iter().flatten();
        let mut targets = descriptors.flatten().flat_map(|it| fs::read_link(it.path()));
        targets.any(|target| target.as_os_str() == &*socket)
    };
    let caller = callers.iter().find(|(_, process)| holds(**process));
    Ok(*caller.ok_or(io::ErrorKind::NotConnected)?.0)
}
