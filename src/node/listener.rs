//! Accepts clients' connections, over HTTP/1.1 or HTTP/2, and lets them finish when the node stops.

use std::time::Duration;

use axum::Router;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto::Builder;
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::linger::Lingering;

/// For a request's head, so also how long a connection may be idle. Longer than clients and proxies
/// keep theirs, so that they close first and send nothing into a closing connection.
const IDLE: Duration = Duration::from_secs(120);

const HANDSHAKE: Duration = Duration::from_secs(20);

/// For the requests under way at a stop.
const DRAIN: Duration = Duration::from_secs(20);

#[derive(Clone)]
struct Server {
    tls: Option<TlsAcceptor>,
    router: Router,
    stopping: CancellationToken,
}

pub(super) async fn serve(
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    router: Router,
    stopping: CancellationToken,
) {
    let connections = TaskTracker::new();
    while let Some(accepted) = stopping.run_until_cancelled(listener.accept()).await {
        match accepted {
            Ok((socket, _)) => {
                let server = Server {
                    tls: tls.clone(),
                    router: router.clone(),
                    stopping: stopping.child_token(),
                };
                connections.spawn(server.greet(socket));
            }
            Err(error) => {
                // Out of descriptors, most likely; only closing connections will help.
                tracing::warn!(%error, "cannot accept a connection");
                sleep(Duration::from_millis(100)).await;
            }
        }
    }
    drop(listener);
    connections.close();
    if timeout(DRAIN, connections.wait()).await.is_err() {
        tracing::warn!(connections = connections.len(), "cutting off unfinished requests");
    }
}

impl Server {
    async fn greet(self, socket: TcpStream) {
        let spoke = self.stopping.run_until_cancelled(timeout(IDLE, socket.readable())).await;
        if !matches!(spoke, Some(Ok(Ok(())))) {
            return;
        }
        let socket = Lingering::new(socket);
        // Boxed, so that a connection takes the memory of its own kind and not of the larger.
        match self.tls.clone() {
            None => Box::pin(self.converse(socket)).await,
            Some(tls) => match Box::pin(timeout(HANDSHAKE, tls.accept(socket))).await {
                Ok(Ok(stream)) => Box::pin(self.converse(stream)).await,
                Ok(Err(error)) => tracing::debug!(%error, "a TLS handshake failed"),
                Err(_) => {}
            },
        }
    }

    async fn converse(self, stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) {
        let mut builder = Builder::new(TokioExecutor::new());
        builder.http1().timer(TokioTimer::new()).header_read_timeout(IDLE);
        builder.http2().timer(TokioTimer::new()).keep_alive_interval(IDLE).adaptive_window(true);
        let connection =
            builder.serve_connection(TokioIo::new(stream), TowerToHyperService::new(self.router));
        tokio::pin!(connection);
        if self.stopping.run_until_cancelled(connection.as_mut()).await.is_none() {
            connection.as_mut().graceful_shutdown();
            connection.await.ok();
        }
    }
}
