//! What probes and Prometheus ask.

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use prometheus::{TEXT_FORMAT, TextEncoder};
use tidemark_protocol::Code;
use utoipa_axum::routes;

use super::extract::Authenticated;
use super::{App, Refused, Result, Routes};

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(healthz)).routes(routes!(readyz)).routes(routes!(metrics))
}

/// Succeed if the process is alive
#[utoipa::path(get, path = "/healthz", tag = "health", security(()), responses((status = OK, body = String)))]
async fn healthz() -> &'static str {
    "ok\n"
}

/// Succeed if this node can read and write, and reach the store
#[utoipa::path(get, path = "/readyz", tag = "health", security(()), responses((status = OK, body = String)))]
async fn readyz(State(app): State<App>) -> Result<&'static str> {
    app.service.check().await?;
    Ok("ready\n")
}

/// Give Prometheus metrics
///
/// Any account's token will do, and a node that listens only on loopback asks for none.
#[utoipa::path(get, path = "/metrics", tag = "health", security((), ("token" = [])), responses((status = OK, body = String)))]
async fn metrics(
    State(app): State<App>,
    caller: Result<Authenticated>,
) -> Result<impl IntoResponse> {
    if !app.front.is_private {
        caller?;
    }
    let text = TextEncoder::new().encode_to_string(&app.service.metrics.registry.gather());
    Ok((
        [(CONTENT_TYPE, TEXT_FORMAT)],
        text.map_err(|error| Refused::new(Code::Internal, error.to_string()))?,
    ))
}
