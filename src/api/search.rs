//! Searching, and looking after the index.

use axum::extract::State;
use serde::Deserialize;
use tidemark_protocol::{NamespaceId, limits, wire};
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::extract::{Authenticated, Json, Query, page_limit};
use super::{App, Result, Routes};
use crate::search::{Request, Task};
use crate::service::{Admin, bad_page};

const DEFAULT_HITS: u64 = 20;

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(search))
        .routes(routes!(index_status))
        .routes(routes!(rebuild_index))
        .routes(routes!(replay_index))
        .routes(routes!(reconcile_index))
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
struct Asked {
    /// Words, "phrases", prefixes* and filters. Any text is valid.
    q: Option<String>,
    /// By default, all that the caller may read.
    namespace_id: Option<NamespaceId>,
    /// The `nextPage` of the previous reply.
    page: Option<String>,
    /// 20 by default.
    limit: Option<u64>,
}

/// Find files and folders by name and by content
#[utoipa::path(get, path = "/v1/search", tag = "search",
    params(Asked), responses((status = OK, body = wire::Hits)))]
async fn search(
    State(app): State<App>,
    Authenticated(caller): Authenticated,
    Query(asked): Query<Asked>,
) -> Result<Json<wire::Hits>> {
    let offset = asked.page.map_or(Some(0), |page| page.parse().ok());
    let request = Request {
        text: asked.q.unwrap_or_default(),
        namespace: asked.namespace_id,
        offset: offset.filter(|offset| *offset <= limits::SEARCH_DEPTH).ok_or_else(bad_page)?,
        limit: page_limit(asked.limit.or(Some(DEFAULT_HITS)))?.min(limits::PAGE_HITS),
    };
    Ok(Json(app.service.search(caller, request).await?))
}

/// Show each node's consumers, indexes and dead letters
#[utoipa::path(get, path = "/v1/admin/index", tag = "admin",
    responses((status = OK, body = wire::IndexReport)))]
async fn index_status(admin: Admin) -> Result<Json<wire::IndexReport>> {
    Ok(Json(admin.index_status().await?))
}

/// Start to fill a new index beside the live one
#[utoipa::path(post, path = "/v1/admin/index/rebuild", tag = "admin",
    responses((status = OK, body = wire::IndexReport)))]
async fn rebuild_index(admin: Admin) -> Result<Json<wire::IndexReport>> {
    Ok(Json(admin.rebuild_index().await?))
}

/// Apply a range of events again, or else the dead letters
#[utoipa::path(post, path = "/v1/admin/index/replay", tag = "admin",
    request_body = wire::Replay, responses((status = OK, body = wire::IndexReport)))]
async fn replay_index(
    admin: Admin,
    Json(replay): Json<wire::Replay>,
) -> Result<Json<wire::IndexReport>> {
    Ok(Json(admin.mend_index(Task::Replay(replay)).await?))
}

/// Compare the index with its source, key by key, and repair it if asked
#[utoipa::path(post, path = "/v1/admin/index/reconcile", tag = "admin",
    request_body = wire::Reconcile, responses((status = OK, body = wire::IndexReport)))]
async fn reconcile_index(
    admin: Admin,
    Json(reconcile): Json<wire::Reconcile>,
) -> Result<Json<wire::IndexReport>> {
    Ok(Json(admin.mend_index(Task::Reconcile(reconcile)).await?))
}
