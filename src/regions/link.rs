//! The way to the other region: HTTP/2 over mutual TLS, to whichever of its nodes answers.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::Context;
use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::Request;
use hyper::client::conn::http2::{Builder, SendRequest};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tidemark_protocol::{Code, Problem};
use tidemark_raft::{Authority, codec};
use tidemark_storage::control::Outpost;
use tokio::net::TcpStream;
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};
use tokio_rustls::TlsConnector;

use crate::service::Result;

const CONNECT_LIMIT: Duration = Duration::from_secs(2);

/// After every node has failed to answer, calls fail at once for this long.
const SULK: Duration = Duration::from_millis(100);

/// A call may take any time, as long as its connection answers pings.
pub(super) const PING_EVERY: Duration = Duration::from_secs(1);
pub(super) const PING_LIMIT: Duration = Duration::from_secs(10);

/// Enough to fill a long, fast link.
pub(super) const WINDOW_BYTES: u32 = 16 << 20;

/// Each has a connection of its own, so that a lease never waits behind content.
#[derive(Clone, Copy)]
pub(super) enum Lane {
    Urgent,
    Bulk,
}

pub(super) type Sender = SendRequest<Full<Bytes>>;

pub(super) struct Link {
    connector: TlsConnector,
    /// Counts through the other region's nodes.
    turn: AtomicUsize,
    lanes: [Mutex<Connection>; 2],
}

#[derive(Default)]
enum Connection {
    #[default]
    None,
    /// With the turn at which it was made.
    Open(usize, Sender),
    Failed(Instant, Problem),
}

impl Link {
    /// Nodes begin at different turns, to spread their work.
    pub(super) fn new(connector: TlsConnector, turn: usize) -> Self {
        Self { connector, turn: AtomicUsize::new(turn % 1024), lanes: Default::default() }
    }

    /// The one in use first.
    pub(super) fn in_turn(&self, outposts: &[Outpost]) -> Vec<Outpost> {
        let mut outposts = outposts.to_vec();
        let first = self.turn.load(Relaxed) % outposts.len().max(1);
        outposts.rotate_left(first);
        outposts
    }

    /// The node in use may be cut off from its own region.
    pub(super) fn move_on(&self) {
        self.turn.fetch_add(1, Relaxed);
    }

    pub(super) async fn call(&self, lane: Lane, to: &[Outpost], request: Vec<u8>) -> Result<Bytes> {
        let answer = exchange(self.sender(lane, to).await?, request).await;
        answer.map_err(|error| {
            Problem::new(Code::OutcomeUnknown, format!("the other region broke off: {error:#}"))
        })
    }

    async fn sender(&self, lane: Lane, outposts: &[Outpost]) -> Result<Sender> {
        let mut connection = self.lanes[lane as usize].lock().await;
        match &*connection {
            Connection::Open(turn, it) if *turn == self.turn.load(Relaxed) && !it.is_closed() => {
                return Ok(it.clone());
            }
            Connection::Failed(at, problem) if at.elapsed() < SULK => return Err(problem.clone()),
            _ => {}
        }
        let mut cause = "it has not said where it is".to_owned();
        for _ in outposts {
            let turn = self.turn.load(Relaxed);
            match connect(&self.connector, &outposts[turn % outposts.len()].address).await {
                Ok(sender) => {
                    *connection = Connection::Open(turn, sender.clone());
                    return Ok(sender);
                }
                Err(error) => cause = format!("{error:#}"),
            }
            _ = self.turn.compare_exchange(turn, turn + 1, Relaxed, Relaxed);
        }
        let problem =
            Problem::new(Code::Unavailable, format!("cannot reach the other region: {cause}"));
        *connection = Connection::Failed(Instant::now(), problem.clone());
        Err(problem)
    }
}

pub(super) async fn connect(connector: &TlsConnector, address: &str) -> anyhow::Result<Sender> {
    let handshake = async {
        let socket = TcpStream::connect(address).await?;
        socket.set_nodelay(true)?;
        let stream = TokioIo::new(connector.connect(Authority::any_member(), socket).await?);
        let mut builder = Builder::new(TokioExecutor::new());
        builder
            .timer(TokioTimer::new())
            .keep_alive_interval(PING_EVERY)
            .keep_alive_timeout(PING_LIMIT)
            .keep_alive_while_idle(true)
            .initial_stream_window_size(WINDOW_BYTES)
            .initial_connection_window_size(WINDOW_BYTES);
        let (sender, connection) = builder.handshake(stream).await?;
        tokio::spawn(connection);
        anyhow::Ok(sender)
    };
    let connected = async { timeout(CONNECT_LIMIT, handshake).await? };
    connected.await.with_context(|| address.to_owned())
}

pub(super) async fn exchange(mut sender: Sender, request: Vec<u8>) -> anyhow::Result<Bytes> {
    let request = Request::post("https://region/").body(Full::from(request))?;
    let answer =
        Limited::new(sender.send_request(request).await?.into_body(), codec::MAX_RECORD_BYTES);
    Ok(answer.collect().await.map_err(anyhow::Error::from_boxed)?.to_bytes())
}
