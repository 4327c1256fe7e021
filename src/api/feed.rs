//! Changes by cursor, snapshots to start from, and how far each device has come.

use std::time::Duration;

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;
use serde::Deserialize;
use tidemark_protocol::{Code, Cursor, NamespaceId, Problem, limits, wire};
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::extract::{Authenticated, Json, Paged, Params, Query, Within, page_limit};
use super::front::BaseUrl;
use super::{App, Refused, Result, Routes, reply};
use crate::service::{Subject, query};

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(changes))
        .routes(routes!(wait_for_any))
        .routes(routes!(snapshot))
        .routes(routes!(snapshot_page))
        .routes(routes!(list_devices, report_cursor))
        .routes(routes!(forget_device))
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
struct Poll {
    /// By default the cursor's, or else the caller's home.
    namespace_id: Option<String>,
    /// Absent means from the first event.
    cursor: Option<String>,
    /// 1,000 by default, and at most 5,000.
    limit: Option<u64>,
    /// Seconds to wait if there is no change yet; at most 300.
    wait: Option<f64>,
}

/// Read the changes after a cursor, or wait for some
#[utoipa::path(get, path = "/v1/changes", tag = "feed", params(Poll), responses((status = OK, body = wire::Changes)))]
async fn changes(
    State(app): State<App>,
    Authenticated(caller): Authenticated,
    base: BaseUrl,
    Query(poll): Query<Poll>,
) -> Result<Json<wire::Changes>> {
    let cursor = poll.cursor.map(|text| text.parse::<Cursor>()).transpose();
    let cursor = cursor.map_err(|error| Refused::new(Code::InvalidCursor, error.to_string()))?;
    let namespace = match poll.namespace_id {
        Some(text) => text.parse().map_err(|error| {
            Refused::new(Code::NotFound, format!("there is no {text:?}: {error}"))
        })?,
        None => cursor.map_or(caller.home(), |cursor| cursor.namespace),
    };
    let access = app.service.access(caller, namespace).await?;
    let changes = access.changes(cursor, page_limit(poll.limit)?, wait(poll.wait)?).await;
    let mut changes = changes.map_err(|problem| base.point_to(namespace, "snapshot", problem))?;
    changes.snapshot_url = changes.snapshot_url.map(|_| base.of(namespace, "snapshot"));
    Ok(Json(changes))
}

/// Wait for a change in any of many namespaces
#[utoipa::path(post, path = "/v1/changes/wait", tag = "feed",
    request_body = wire::Wait, responses((status = OK, body = wire::Ready)))]
async fn wait_for_any(
    State(app): State<App>,
    Authenticated(caller): Authenticated,
    Json(request): Json<wire::Wait>,
) -> Result<Json<wire::Ready>> {
    let wait = Duration::from_secs(request.wait.min(limits::WAIT_SECONDS));
    Ok(Json(wire::Ready {
        namespace_ids: app.service.wait_for_any(caller, request.cursors, wait).await?,
    }))
}

pub(super) fn wait(seconds: Option<f64>) -> Result<Duration> {
    let seconds = seconds.unwrap_or(0.0).clamp(f64::MIN, limits::WAIT_SECONDS as f64);
    Duration::try_from_secs_f64(seconds)
        .map_err(|_| Refused::new(Code::InvalidRequest, "wait must be 0 or more seconds"))
}

impl BaseUrl {
    /// Tells a caller whose cursor is lost where to start again.
    pub(super) fn point_to(
        &self,
        namespace: NamespaceId,
        snapshot: &str,
        problem: Problem,
    ) -> Problem {
        match problem.code {
            Code::CursorExpired | Code::CursorDiverged => {
                Problem { snapshot_url: Some(self.of(namespace, snapshot).into()), ..problem }
            }
            _ => problem,
        }
    }

    pub(super) fn of(&self, namespace: NamespaceId, rest: &str) -> String {
        format!("{}/v1/namespaces/{namespace}/{rest}", self.0)
    }
}

/// Take a snapshot of the whole tree
#[utoipa::path(get, path = "/v1/namespaces/{ns}/snapshot", tag = "feed", responses((status = OK, body = wire::Snapshot)))]
async fn snapshot(
    Within(access, namespace): Within,
    base: BaseUrl,
) -> Result<Json<wire::Snapshot>> {
    let snapshot = access.snapshot(Subject::Tree).await?;
    let pages = (0..snapshot.page_count)
        .map(|page| base.of(namespace, &format!("snapshots/{}/pages/{page}", snapshot.id)));
    Ok(Json(wire::Snapshot {
        snapshot_id: snapshot.id,
        cursor: snapshot.cursor,
        entry_count: snapshot.entry_count,
        pages: pages.collect(),
    }))
}

/// Read a page of a snapshot
#[utoipa::path(get, path = "/v1/namespaces/{ns}/snapshots/{id}/pages/{page}", tag = "feed",
    responses((status = OK, body = wire::SnapshotPage)))]
async fn snapshot_page(Within(access, _): Within, params: Params) -> Result<Response> {
    Ok(reply::raw_json(access.snapshot_page(Subject::Tree, params.id(1)?, params.id(2)?).await?))
}

/// List the devices that have reported their cursors
#[utoipa::path(get, path = "/v1/namespaces/{ns}/devices", tag = "feed",
    params(Paged), responses((status = OK, body = wire::Devices)))]
async fn list_devices(
    Within(access, _): Within,
    Query(paged): Query<Paged>,
) -> Result<Json<wire::Devices>> {
    Ok(Json(access.ask(query::Devices { paging: paged.paging()? }).await?))
}

/// Report how far a device has come
#[utoipa::path(post, path = "/v1/namespaces/{ns}/devices", tag = "feed",
    request_body = wire::DeviceReport, responses((status = NO_CONTENT)))]
async fn report_cursor(
    Within(access, _): Within,
    Json(report): Json<wire::DeviceReport>,
) -> Result<StatusCode> {
    access.report_cursor(report).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Forget one of the caller's devices, so that no events are kept for it
#[utoipa::path(delete, path = "/v1/namespaces/{ns}/devices/{deviceId}", tag = "feed",
    responses((status = NO_CONTENT)))]
async fn forget_device(Within(access, _): Within, params: Params) -> Result<StatusCode> {
    access.forget_device(params.text(1).to_owned()).await?;
    Ok(StatusCode::NO_CONTENT)
}
