//! The answering side: accepts connections, and runs the calls that arrive on them.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use foldhash::HashMap;
use futures::future::BoxFuture;
use serde_bytes::ByteBuf;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::sleep;

use super::link::{KNOCK_LIMIT, within};
use super::wire::{Frame, OUTBOX_FRAMES, Wire};
use super::{Hello, Transport, tls};
use crate::NodeId;

/// Connections that have yet to prove that they come from a member.
const MAX_UNPROVEN: usize = 256;
const GREETING_LIMIT: Duration = Duration::from_secs(5);

/// On one connection. Further calls are refused.
const MAX_CALLS: usize = 65_536;

pub(crate) trait Handler: Send + Sync + 'static {
    /// Called in the order that requests arrive. An empty answer says that nothing was done.
    fn call(&self, from: NodeId, request: &[u8]) -> BoxFuture<'static, Vec<u8>>;

    /// Answers a node that has no certificate.
    fn knock(&self, request: Vec<u8>) -> BoxFuture<'static, Vec<u8>>;
}

/// Dropping the future closes every connection that it accepted.
pub(crate) async fn listen(
    listener: TcpListener,
    transport: Arc<Transport>,
    handler: Arc<dyn Handler>,
) {
    let (unproven, mut connections) = (Arc::new(Semaphore::new(MAX_UNPROVEN)), JoinSet::new());
    while let Ok(permit) = unproven.clone().acquire_owned().await {
        while connections.try_join_next().is_some() {}
        match listener.accept().await {
            Ok((stream, from)) => {
                let (transport, handler) = (transport.clone(), handler.clone());
                connections.spawn(async move {
                    if let Err(error) = receive(stream, permit, &transport, &*handler).await {
                        tracing::debug!(%from, %error, "a peer's connection ended");
                    }
                });
            }
            Err(error) => {
                tracing::warn!(%error, "cannot accept a peer's connection");
                sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

async fn receive(
    stream: TcpStream,
    unproven: OwnedSemaphorePermit,
    transport: &Transport,
    handler: &dyn Handler,
) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let (credentials, _) = transport.local.identity.get().ok_or(ErrorKind::NotConnected)?;
    let stream = within(GREETING_LIMIT, credentials.acceptor.accept(stream)).await?;
    let certificate = stream.get_ref().1.peer_certificates().and_then(<[_]>::first).cloned();
    let mut wire = Wire::new(stream);
    match within(GREETING_LIMIT, wire.hear()).await? {
        Hello::Stranger(request) => {
            let answer =
                async { wire.say(&ByteBuf::from(handler.knock(request.into_vec()).await)).await };
            within(KNOCK_LIMIT, answer).await
        }
        Hello::Member { node, address, recalled } => {
            if !certificate.is_some_and(|certificate| tls::names(&certificate, node)) {
                return Err(io::Error::other(format!("it has no certificate for node {node}")));
            }
            drop(unproven);
            if !transport.admit(node, &address) {
                return wire.say(&None::<u64>).await;
            }
            let witness = &transport.local.witness;
            witness.face(recalled)?;
            wire.say(&Some(witness.recall(node))).await?;
            Err(serve(wire, node, transport, handler).await)
        }
    }
}

async fn serve(
    wire: Wire,
    peer: NodeId,
    transport: &Transport,
    handler: &dyn Handler,
) -> io::Error {
    let (outbox, frames) = mpsc::channel(OUTBOX_FRAMES);
    let mut tasks = JoinSet::new();
    let mut calls = HashMap::<u64, AbortHandle>::default();
    let on_beat = |beat| {
        if transport.is_removed(peer) {
            return Err(io::Error::other("the node has been removed"));
        }
        transport.local.hear(peer, beat)
    };
    let on_frame = |Frame { call, body }| {
        while let Some(ended) = tasks.try_join_next() {
            ended.ok().and_then(|call| calls.remove(&call));
        }
        if body.is_empty() {
            if let Some(cancelled) = calls.remove(&call) {
                cancelled.abort();
            }
            return;
        }
        let answer = (calls.len() < MAX_CALLS).then(|| handler.call(peer, &body));
        let outbox = outbox.clone();
        let task = tasks.spawn(async move {
            let body = match answer {
                Some(answer) => answer.await.into(),
                None => Bytes::new(),
            };
            outbox.send(Frame { call, body }).await.ok();
            call
        });
        calls.insert(call, task);
    };
    wire.run(frames, || transport.local.beat(), on_beat, on_frame).await
}
