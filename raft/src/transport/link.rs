//! The calling side: the connections to one peer, and the calls under way on them.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use bytes::Bytes;
use foldhash::HashMap;
use parking_lot::Mutex;
use rustls::pki_types::ServerName;
use serde::de::DeserializeOwned;
use serde_bytes::ByteBuf;
use tokio::net::TcpStream;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsConnector;
use tokio_util::task::AbortOnDropHandle;

use super::wire::{Frame, OUTBOX_FRAMES, Wire};
use super::{AuthorityKey, CallError, Hello, Lane, Local, tls};
use crate::{NodeId, codec};

const DIAL_LIMIT: Duration = Duration::from_secs(2);

/// A peer that starts says hello, which cuts this short.
const REDIAL_PAUSE: Duration = Duration::from_millis(500);

/// The time for a stranger's whole exchange.
pub(super) const KNOCK_LIMIT: Duration = Duration::from_secs(30);

pub(super) struct Link {
    address: watch::Sender<String>,
    lanes: [(watch::Receiver<State>, AbortOnDropHandle<()>); 3],
}

enum State {
    Dialling,
    Up(Arc<Connection>),
    Down,
}

struct Connection {
    outbox: mpsc::Sender<Frame>,
    last_call: AtomicU64,
    /// `None` once the connection has closed.
    waiting: Mutex<Option<HashMap<u64, oneshot::Sender<Bytes>>>>,
}

/// A call that has left. Dropping it asks the peer to give it up.
pub(crate) struct Pending {
    connection: Arc<Connection>,
    call: u64,
    answer: oneshot::Receiver<Bytes>,
}

/// Keeps one lane connected.
struct Dialler {
    local: Arc<Local>,
    peer: NodeId,
    lane: Lane,
    address: watch::Receiver<String>,
    state: watch::Sender<State>,
}

impl Link {
    pub(super) fn open(local: &Arc<Local>, peer: NodeId, address: &str) -> Self {
        let address = watch::Sender::new(address.to_owned());
        let lanes = [Lane::Urgent, Lane::Log, Lane::Bulk].map(|lane| {
            let (state, seen) = watch::channel(State::Dialling);
            let dialler =
                Dialler { local: local.clone(), peer, lane, address: address.subscribe(), state };
            (seen, AbortOnDropHandle::new(tokio::spawn(dialler.run())))
        });
        Self { address, lanes }
    }

    /// Lanes that are down try this address at once.
    pub(super) fn redirect(&self, address: &str) {
        self.address.send_replace(address.to_owned());
    }

    pub(super) fn is_up(&self) -> bool {
        matches!(*self.lanes[Lane::Urgent as usize].0.borrow(), State::Up(_))
    }

    pub(super) fn is_down(&self) -> bool {
        matches!(*self.lanes[Lane::Urgent as usize].0.borrow(), State::Down)
    }

    pub(super) async fn send(&self, lane: Lane, body: Bytes) -> Result<Pending, CallError> {
        let mut state = self.lanes[lane as usize].0.clone();
        let connection =
            match state.wait_for(|state| !matches!(state, State::Dialling)).await.as_deref() {
                Ok(State::Up(connection)) => connection.clone(),
                _ => return Err(CallError::NotTaken),
            };
        let room = connection.outbox.reserve().await.map_err(|_| CallError::NotTaken)?;
        let call = connection.last_call.fetch_add(1, Ordering::Relaxed) + 1;
        let (sender, answer) = oneshot::channel();
        connection.waiting.lock().as_mut().ok_or(CallError::NotTaken)?.insert(call, sender);
        room.send(Frame { call, body });
        Ok(Pending { connection, call, answer })
    }
}

impl Connection {
    fn take(&self, call: u64) -> Option<oneshot::Sender<Bytes>> {
        self.waiting.lock().as_mut()?.remove(&call)
    }
}

impl Pending {
    pub(crate) async fn answer<T: DeserializeOwned>(mut self) -> Result<T, CallError> {
        let body = (&mut self.answer).await.map_err(|_| CallError::Lost)?;
        if body.is_empty() {
            return Err(CallError::NotTaken);
        }
        codec::decode(&body).map_err(|_| CallError::Lost)
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        if self.connection.take(self.call).is_some() {
            // With the outbox full, the call runs to its end and its answer is dropped.
            self.connection.outbox.try_send(Frame { call: self.call, body: Bytes::new() }).ok();
        }
    }
}

impl Dialler {
    async fn run(mut self) {
        let (peer, leads) = (self.peer, matches!(self.lane, Lane::Urgent));
        loop {
            let address = self.address.borrow_and_update().clone();
            let error = match within(DIAL_LIMIT, self.greet(&address)).await {
                Ok(wire) => {
                    if leads {
                        tracing::info!(%peer, address, "connected to a peer");
                    }
                    self.carry(wire).await;
                    continue;
                }
                Err(error) => error,
            };
            if !matches!(self.state.send_replace(State::Down), State::Down) && leads {
                tracing::warn!(%peer, address, %error, "cannot reach a peer");
                self.local.losses.send_replace(());
            }
            tokio::select! {
                _ = self.address.changed() => {}
                () = sleep(REDIAL_PAUSE) => {}
            }
        }
    }

    async fn greet(&self, address: &str) -> io::Result<Wire> {
        let Local { node, identity, expelled, witness, .. } = &*self.local;
        let (credentials, own_address) = identity.get().ok_or(ErrorKind::NotConnected)?;
        let name = tls::server_name(*node, self.peer);
        let mut wire = dial(address, &credentials.connector, name).await?;
        let recalled = witness.recall(self.peer);
        wire.say(&Hello::Member { node: *node, address: own_address.clone(), recalled }).await?;
        let Some(recalled) = wire.hear().await? else {
            expelled.set(()).ok();
            return Err(io::Error::other("this node has been removed from the cluster"));
        };
        witness.face(recalled).map(|()| wire)
    }

    /// Serves calls on `wire` until it closes.
    async fn carry(&self, wire: Wire) {
        let (outbox, frames) = mpsc::channel(OUTBOX_FRAMES);
        let waiting = Mutex::new(Some(HashMap::default()));
        let open = Open(Arc::new(Connection { outbox, last_call: 0.into(), waiting }));
        self.state.send_replace(State::Up(open.0.clone()));
        let on_beat = |beat| self.local.hear(self.peer, beat);
        let on_frame = |Frame { call, body }| {
            if let Some(caller) = open.0.take(call) {
                caller.send(body).ok();
            }
        };
        let error = wire.run(frames, || self.local.beat(), on_beat, on_frame).await;
        tracing::debug!(peer = %self.peer, %error, "a connection closed");
        self.state.send_replace(State::Dialling);
    }
}

/// Fails the calls under way however the connection ends.
struct Open(Arc<Connection>);

impl Drop for Open {
    fn drop(&mut self) {
        self.0.waiting.lock().take();
    }
}

/// Makes one request of the member at `address`, as a node that has no certificate yet.
pub async fn knock(
    address: &str,
    authority: AuthorityKey,
    request: Vec<u8>,
) -> io::Result<Vec<u8>> {
    let (connector, name) = authority.stranger()?;
    let mut wire = within(2 * DIAL_LIMIT, dial(address, &connector, name)).await?;
    wire.say(&Hello::Stranger(request.into())).await?;
    Ok(within(KNOCK_LIMIT, wire.hear::<ByteBuf>()).await?.into_vec())
}

async fn dial(address: &str, tls: &TlsConnector, name: ServerName<'static>) -> io::Result<Wire> {
    let stream = TcpStream::connect(address).await?;
    stream.set_nodelay(true)?;
    Ok(Wire::new(tls.connect(name, stream).await?))
}

pub(super) async fn within<T>(
    limit: Duration,
    step: impl Future<Output = io::Result<T>>,
) -> io::Result<T> {
    timeout(limit, step).await?
}
