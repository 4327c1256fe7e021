//! The port for the other region. Whoever shows no certificate of the pair can only show a ticket.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper::server::conn::http2::Builder;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tidemark_raft::codec;
use tidemark_storage::control::{Amendment, Outpost};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::internal;
use super::link::{PING_EVERY, PING_LIMIT, WINDOW_BYTES};
use crate::node::Bound;
use crate::service::{Result, Service};

/// Connections that have shown no certificate yet, and how long each may last.
const STRANGERS: usize = 256;
const STRANGER_LIFE: Duration = Duration::from_secs(20);
const STRANGER_BYTES: usize = 1 << 10;

const RETRY: Duration = Duration::from_secs(1);

impl Service {
    pub(super) async fn keep_port_open(self: &Arc<Self>) {
        let mut warned = None;
        loop {
            let changed = self.groups.revision.changed();
            let is_wanted = self.groups.accord().terms().is_some();
            match if is_wanted { self.open_region_port().await.err() } else { None } {
                None => changed.await,
                Some(problem) => {
                    if warned.replace(problem.code) != Some(problem.code) {
                        tracing::warn!(%problem, "the other region cannot reach this node yet");
                    }
                    sleep(RETRY).await;
                }
            }
        }
    }

    /// Gives the address that the other region is told.
    pub(super) async fn open_region_port(self: &Arc<Self>) -> Result<String> {
        let (regions, node) = (&self.regions, self.groups.host.node_id());
        let open = async || {
            let bound = regions.port.bind().await?;
            regions.port.remember(&bound).await?;
            let Bound { listener, address } = bound;
            tracing::info!(address, "listening for the other region");
            let listening = tokio::spawn(listen(listener, self.clone()));
            anyhow::Ok((address, AbortOnDropHandle::new(listening)))
        };
        let address = regions.open.get_or_try_init(open).await.map_err(internal)?.0.clone();
        let (url, fingerprint) = (self.cluster.url.clone(), regions.fingerprint);
        let outpost = Outpost { address, url, fingerprint: fingerprint.map(String::from) };
        if self.groups.accord().outposts.get(&node) != Some(&outpost) {
            self.amend_accord(Amendment::Describe(node, outpost.clone())).await?;
        }
        Ok(outpost.address)
    }
}

async fn listen(listener: TcpListener, service: Arc<Service>) {
    let (strangers, mut connections) = (Arc::new(Semaphore::new(STRANGERS)), JoinSet::new());
    loop {
        while connections.try_join_next().is_some() {}
        match (listener.accept().await, strangers.clone().try_acquire_owned()) {
            (Ok((socket, _)), Ok(room)) => {
                _ = connections.spawn(serve(socket, room, service.clone()))
            }
            (Ok(_), Err(_)) => {}
            // Out of descriptors, as a rule.
            (Err(_), _) => sleep(RETRY).await,
        }
    }
}

async fn serve(socket: TcpStream, room: OwnedSemaphorePermit, service: Arc<Service>) -> Option<()> {
    let ties = service.ties(service.groups.accord().terms()?).ok()?;
    socket.set_nodelay(true).ok()?;
    let stream = timeout(PING_LIMIT, ties.credentials.acceptor.accept(socket)).await.ok()?.ok()?;
    let is_member = stream.get_ref().1.peer_certificates().is_some();
    let answer = service_fn(move |request: Request<Incoming>| {
        let (service, pair) = (service.clone(), ties.pair);
        async move {
            let limit = if is_member { codec::MAX_RECORD_BYTES } else { STRANGER_BYTES };
            let body = Limited::new(request.into_body(), limit).collect().await;
            let request = body.map(|body| body.to_bytes()).unwrap_or_default();
            let answer = match is_member {
                true => service.answer_there(pair, &request).await,
                false => service.answer_applicant(&request).await,
            };
            Ok::<_, Infallible>(Response::new(Full::<bytes::Bytes>::from(answer)))
        }
    });
    let mut builder = Builder::new(TokioExecutor::new());
    builder.timer(TokioTimer::new()).keep_alive_interval(PING_EVERY).keep_alive_timeout(PING_LIMIT);
    if !is_member {
        let serving =
            builder.max_concurrent_streams(1).serve_connection(TokioIo::new(stream), answer);
        return timeout(STRANGER_LIFE, serving).await.ok()?.ok();
    }
    drop(room);
    // A call may wait for calls in the other direction, so a limit here could stop both.
    builder.max_concurrent_streams(None);
    builder.initial_stream_window_size(WINDOW_BYTES).initial_connection_window_size(WINDOW_BYTES);
    builder.serve_connection(TokioIo::new(stream), answer).await.ok()
}
