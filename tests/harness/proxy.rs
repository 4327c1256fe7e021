//! A loopback proxy for plain HTTP/1.1 that records what passes, and breaks chosen exchanges.
//!
//! It does not parse bodies: what a client sends after a reply has begun starts the next request.
//! A route is a method and the end of a path, such as `POST /commit`, or the method alone. Byte
//! counts include the headers. If the server is away, connections are accepted and then closed.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use super::PATIENCE;

const BUFFER_BYTES: usize = 256 << 10;

/// Each number is how many bytes pass first. So `CutRequest(0)` drops a request, and `CutReply(0)`
/// drops the reply to one that the server has carried out.
#[derive(Clone, Debug)]
pub enum Fault {
    CutRequest(usize),
    CutReply(usize),
    /// Passes nothing more until the trap is released, and cuts if it is dropped.
    HoldRequest(usize),
    HoldReply(usize),
    /// Changes the next byte.
    DamageReply(usize),
    /// Sends this whole HTTP response in the server's place, and closes.
    Answer(String),
}

impl Fault {
    /// `head` is a status such as `502 Bad Gateway`, and perhaps `\r\n` and more headers.
    pub fn answer(head: &str, body: &str) -> Self {
        let length = body.len();
        Self::Answer(format!(
            "HTTP/1.1 {head}\r\ncontent-length: {length}\r\nconnection: close\r\n\r\n{body}"
        ))
    }

    fn offset(&self, side: Side) -> Option<usize> {
        match (self, side) {
            (Self::CutRequest(at) | Self::HoldRequest(at), Side::Request) => Some(*at),
            (Self::Answer(_), Side::Request) => Some(0),
            (Self::CutReply(at) | Self::HoldReply(at) | Self::DamageReply(at), Side::Reply) => {
                Some(*at)
            }
            _ => None,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Exchange {
    /// The request line and the headers.
    pub head: String,
    pub request_bytes: usize,
    pub reply_bytes: usize,
}

impl Exchange {
    fn is_on(&self, route: &str) -> bool {
        let (method, end) = route.split_once(' ').unwrap_or((route, ""));
        let mut words = self.head.split([' ', '?']);
        words.next() == Some(method) && words.next().is_some_and(|path| path.ends_with(end))
    }
}

/// A fault that is waiting for its exchange.
pub struct Trap {
    sprung: oneshot::Receiver<()>,
    release: oneshot::Sender<()>,
}

impl Trap {
    /// Waits until the fault has struck.
    pub async fn sprung(&mut self) {
        let sprung = tokio::time::timeout(PATIENCE, &mut self.sprung).await;
        sprung.expect("no exchange met the fault").expect("the exchange ended before the fault");
    }

    /// Lets a held exchange go on.
    pub fn release(self) {
        _ = self.release.send(());
    }
}

struct Rule {
    route: String,
    skip: usize,
    fault: Fault,
    sprung: oneshot::Sender<()>,
    release: oneshot::Receiver<()>,
}

#[derive(Default)]
struct State {
    rules: Vec<Rule>,
    exchanges: Vec<Arc<Mutex<Exchange>>>,
}

pub struct Proxy {
    url: String,
    state: Arc<Mutex<State>>,
    _accepting: AbortOnDropHandle<()>,
}

impl Proxy {
    pub async fn to(server: SocketAddr) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        let accepting = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            loop {
                let (client, _) = listener.accept().await.unwrap();
                connections.spawn(relay(client, server, shared.clone()));
            }
        });
        Self { url, state, _accepting: AbortOnDropHandle::new(accepting) }
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// Breaks the next exchange on a route. Faults for one route strike in the order given.
    pub fn inject(&self, route: &str, fault: Fault) -> Trap {
        self.inject_after(0, route, fault)
    }

    /// The same, once `skip` exchanges on the route have begun.
    pub fn inject_after(&self, skip: usize, route: &str, fault: Fault) -> Trap {
        let ((tell, sprung), (release, released)) = (oneshot::channel(), oneshot::channel());
        let rule = Rule { route: route.to_owned(), skip, fault, sprung: tell, release: released };
        self.state.lock().rules.push(rule);
        Trap { sprung, release }
    }

    /// Those on a route since the last `reset`, in the order that they began.
    pub fn exchanges(&self, route: &str) -> Vec<Exchange> {
        let state = self.state.lock();
        state.exchanges.iter().map(|it| it.lock().clone()).filter(|it| it.is_on(route)).collect()
    }

    pub fn request_bytes(&self, route: &str) -> usize {
        self.exchanges(route).iter().map(|it| it.request_bytes).sum()
    }

    pub fn reply_bytes(&self, route: &str) -> usize {
        self.exchanges(route).iter().map(|it| it.reply_bytes).sum()
    }

    /// Forgets the exchanges so far, and the faults that have not struck.
    pub fn reset(&self) {
        *self.state.lock() = State::default();
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Request,
    Reply,
}

/// The exchange that a connection is carrying.
struct Current {
    exchange: Arc<Mutex<Exchange>>,
    rule: Option<Rule>,
}

impl Current {
    fn begin(first_bytes: &[u8], state: &Mutex<State>) -> Self {
        let text = String::from_utf8_lossy(&first_bytes[..first_bytes.len().min(8192)]);
        let head = text.split("\r\n\r\n").next().unwrap().to_owned();
        let exchange = Exchange { head, request_bytes: 0, reply_bytes: 0 };
        let mut state = state.lock();
        let mut due = None;
        for (index, rule) in state.rules.iter_mut().enumerate() {
            if exchange.is_on(&rule.route) {
                due = due.or((rule.skip == 0).then_some(index));
                rule.skip = rule.skip.saturating_sub(1);
            }
        }
        let exchange = Arc::new(Mutex::new(exchange));
        state.exchanges.push(exchange.clone());
        Self { exchange, rule: due.map(|index| state.rules.remove(index)) }
    }

    /// Counts more bytes, and gives the count before them.
    fn count(&self, side: Side, bytes: usize) -> usize {
        let exchange = &mut *self.exchange.lock();
        let total = match side {
            Side::Request => &mut exchange.request_bytes,
            Side::Reply => &mut exchange.reply_bytes,
        };
        std::mem::replace(total, *total + bytes)
    }

    /// An error ends the connection.
    async fn pass(
        &mut self,
        side: Side,
        mut bytes: &mut [u8],
        from: &mut TcpStream,
        to: &mut TcpStream,
    ) -> io::Result<()> {
        let passed = self.count(side, 0);
        let at = self.rule.as_ref().and_then(|rule| rule.fault.offset(side)).map(|at| at - passed);
        if let Some(at) = at.filter(|&at| at < bytes.len()) {
            let rule = self.rule.take().unwrap();
            self.count(side, at);
            to.write_all(bytes.split_off_mut(..at).unwrap()).await?;
            _ = rule.sprung.send(());
            let cut = || io::Error::from(io::ErrorKind::ConnectionAborted);
            match rule.fault {
                Fault::CutRequest(_) | Fault::CutReply(_) => return Err(cut()),
                Fault::HoldRequest(_) | Fault::HoldReply(_) => {
                    rule.release.await.map_err(|_| cut())?
                }
                Fault::DamageReply(_) => bytes[0] ^= 1,
                Fault::Answer(response) => {
                    from.write_all(response.as_bytes()).await?;
                    // Closing on an unread request would reset the connection, and lose the answer.
                    tokio::io::copy(from, &mut tokio::io::sink()).await?;
                    return Err(cut());
                }
            }
        }
        self.count(side, bytes.len());
        to.write_all(bytes).await
    }
}

async fn relay(
    mut client: TcpStream,
    server: SocketAddr,
    state: Arc<Mutex<State>>,
) -> io::Result<()> {
    let mut server = TcpStream::connect(server).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let (mut up, mut down) = (vec![0; BUFFER_BYTES], vec![0; BUFFER_BYTES]);
    let mut current: Option<Current> = None;
    loop {
        let (side, length) = tokio::select! {
            length = client.read(&mut up) => (Side::Request, length?),
            length = server.read(&mut down) => (Side::Reply, length?),
        };
        if length == 0 {
            return Ok(());
        }
        if side == Side::Request {
            current.take_if(|it| it.count(Side::Reply, 0) > 0);
            let current = current.get_or_insert_with(|| Current::begin(&up[..length], &state));
            current.pass(side, &mut up[..length], &mut client, &mut server).await?;
        } else if let Some(current) = &mut current {
            current.pass(side, &mut down[..length], &mut server, &mut client).await?;
        }
    }
}
