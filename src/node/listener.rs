//! Accepts clients' connections, over HTTP/1.1 or HTTP/2, and lets them finish when the node stops.
//! It bounds how many there are, and ends those that only take up room.

use std::convert::Infallible;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use axum::Router;
use futures::TryFutureExt;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::{http1, http2};
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use hyper_util::service::TowerToHyperService;
use rustix::process::{Resource, getrlimit};
use tidemark_protocol::limits::HEAD_BYTES;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use super::linger::Lingering;
use super::{Config, TlsMode};
use crate::auth::Source;
use crate::auth::rate::{Share, Shares};
use crate::service::Timeouts;

/// For the requests under way at a stop.
const DRAIN: Duration = Duration::from_secs(20);

/// Descriptors that clients cannot take. The database stops the node if it cannot open a file.
const RESERVED_FILES: u64 = 2048;

const CONNECTIONS_PER_ADDRESS: u32 = 4096;

/// Who gets a connection, and for how long.
pub(super) struct Admission {
    all: Shares<()>,
    by_network: Shares<IpAddr>,
    timeouts: Timeouts,
}

impl Admission {
    pub(super) fn new(config: &Config) -> Self {
        let files = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        let spare_files = files - RESERVED_FILES.min(files / 2);
        let has_one_peer = config.tls == TlsMode::Proxy || config.listen.ip().is_loopback();
        let per_address = if has_one_peer { u32::MAX } else { CONNECTIONS_PER_ADDRESS };
        Self {
            all: Shares::new(spare_files.min(config.connections.into())),
            by_network: Shares::new(config.connections_per_address.unwrap_or(per_address).into()),
            timeouts: config.policy.allowance.timeouts,
        }
    }

    fn admit(&self, source: Source) -> Option<(Share<IpAddr>, Share<()>)> {
        Some((self.by_network.take(source.network(), 1)?, self.all.take((), 1)?))
    }
}

/// A connection on its way to its protocol.
struct Arrival {
    router: Router,
    /// A stop waits for it.
    watcher: Watcher,
    source: Source,
    timeouts: Timeouts,
    shares: (Share<IpAddr>, Share<()>),
}

pub(super) async fn serve(
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    admission: Admission,
    router: Router,
    stopping: CancellationToken,
) {
    let (connections, timeouts) = (GracefulShutdown::new(), admission.timeouts);
    while let Some(accepted) = stopping.run_until_cancelled(listener.accept()).await {
        match accepted {
            Ok((socket, peer)) => {
                let source = Source(peer.ip());
                let Some(shares) = admission.admit(source) else {
                    tracing::debug!(%source, "closing a connection that is over a limit");
                    continue;
                };
                let (router, watcher) = (router.clone(), connections.watcher());
                let arrival = Arrival { router, watcher, source, timeouts, shares };
                let greeting = timeout(timeouts.sending, arrival.greet(socket, tls.clone()));
                tokio::spawn(stopping.clone().run_until_cancelled_owned(greeting));
            }
            Err(error) => {
                // Out of descriptors, most likely; only closing connections will help.
                tracing::warn!(%error, "cannot accept a connection");
                sleep(Duration::from_millis(100)).await;
            }
        }
    }
    drop(listener);
    if timeout(DRAIN, connections.shutdown()).await.is_err() {
        tracing::warn!("cutting off unfinished requests");
    }
}

impl Arrival {
    async fn greet(self, socket: TcpStream, tls: Option<TlsAcceptor>) {
        let patience = self.timeouts.reading();
        let Some(tls) = tls else {
            let mut first = [0; 4];
            if let Ok(1..) = socket.peek(&mut first).await {
                self.converse(Lingering::new(socket, patience), first == *b"PRI ");
            }
            return;
        };
        match Box::pin(tls.accept(Lingering::new(socket, patience))).await {
            Ok(stream) => {
                let is_http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
                self.converse(stream, is_http2);
            }
            Err(error) => tracing::debug!(%error, "a TLS handshake failed"),
        }
    }

    /// Each kind of connection gets a task of its own size: a waiting device holds one for good.
    fn converse(
        self,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        is_http2: bool,
    ) {
        let Self { router, watcher, source, timeouts, shares } = self;
        let (stream, router, idle) =
            (TokioIo::new(stream), TowerToHyperService::new(router), timeouts.idle());
        let answer = move |mut request: hyper::Request<Incoming>| {
            let _held_for_the_connection = &shares;
            request.extensions_mut().insert(source);
            router.call(request)
        };
        if is_http2 {
            let activity = Arc::new(AtomicBool::new(false));
            let watched = Arc::downgrade(&activity);
            let service = service_fn(move |request| busy(&watched, answer(request)));
            let mut builder = http2::Builder::new(TokioExecutor::new());
            builder.timer(TokioTimer::new()).keep_alive_interval(idle).adaptive_window(true);
            builder.max_header_list_size(HEAD_BYTES);
            let connection = watcher.watch(builder.serve_connection(stream, service));
            tokio::spawn(async move {
                tokio::select! {
                    _ = connection => {}
                    () = until_idle(activity, idle) => {}
                }
            });
        } else {
            let mut builder = http1::Builder::new();
            builder.timer(TokioTimer::new()).header_read_timeout(idle);
            builder.max_header_size(HEAD_BYTES as usize);
            tokio::spawn(watcher.watch(builder.serve_connection(stream, service_fn(answer))));
        }
    }
}

/// Held by each request of an HTTP/2 connection, which has no deadline of its own for being idle.
/// The flag says that one has ended lately.
struct Busy(Option<Arc<AtomicBool>>);

impl Drop for Busy {
    fn drop(&mut self) {
        self.0.iter().for_each(|ended| ended.store(true, Relaxed));
    }
}

fn busy<F: Future<Output = Result<axum::response::Response, Infallible>>>(
    activity: &std::sync::Weak<AtomicBool>,
    reply: F,
) -> impl Future<Output = Result<axum::response::Response, Infallible>> + use<F> {
    let busy = Busy(activity.upgrade());
    let keep = move |error| {
        let _until_the_body_ends = &busy;
        error
    };
    reply.map_ok(|response| response.map(|body| axum::body::Body::new(body.map_err(keep))))
}

async fn until_idle(activity: Arc<AtomicBool>, idle: Duration) {
    loop {
        sleep(idle).await;
        if Arc::strong_count(&activity) == 1 && !activity.swap(false, Relaxed) {
            return;
        }
    }
}
