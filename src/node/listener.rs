//! Accepts clients' connections, over HTTP/1.1 or HTTP/2, and lets them finish when the node stops.

use std::time::Duration;

use axum::Router;
use hyper::server::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use super::linger::Lingering;

/// For a request's head, so also how long a connection may be idle. Longer than clients and proxies
/// keep theirs, so that they close first and send nothing into a closing connection.
const IDLE: Duration = Duration::from_secs(120);

/// For the requests under way at a stop.
const DRAIN: Duration = Duration::from_secs(20);

/// A connection on its way to its protocol.
struct Arrival {
    router: Router,
    /// A stop waits for it.
    watcher: Watcher,
}

pub(super) async fn serve(
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    router: Router,
    stopping: CancellationToken,
) {
    let connections = GracefulShutdown::new();
    while let Some(accepted) = stopping.run_until_cancelled(listener.accept()).await {
        match accepted {
            Ok((socket, _)) => {
                let arrival = Arrival { router: router.clone(), watcher: connections.watcher() };
                let greeting = timeout(IDLE, arrival.greet(socket, tls.clone()));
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
        let Some(tls) = tls else {
            let mut first = [0; 4];
            if let Ok(1..) = socket.peek(&mut first).await {
                self.converse(Lingering::new(socket), first == *b"PRI ");
            }
            return;
        };
        match Box::pin(tls.accept(Lingering::new(socket))).await {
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
        let (stream, service) = (TokioIo::new(stream), TowerToHyperService::new(self.router));
        if is_http2 {
            let mut builder = http2::Builder::new(TokioExecutor::new());
            builder.timer(TokioTimer::new()).keep_alive_interval(IDLE).adaptive_window(true);
            tokio::spawn(self.watcher.watch(builder.serve_connection(stream, service)));
        } else {
            let mut builder = http1::Builder::new();
            builder.timer(TokioTimer::new()).header_read_timeout(IDLE);
            tokio::spawn(self.watcher.watch(builder.serve_connection(stream, service)));
        }
    }
}
