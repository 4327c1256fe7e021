//! The caller, their namespaces, and what admins do.

use axum::Extension;
use axum::extract::State;
use tidemark_protocol::wire;
use utoipa_axum::routes;

use super::audit::{Noted, OnlyLooked};
use super::extract::{Authenticated, Json, Paged, Query, Within};
use super::{App, Result, Routes};
use crate::service::Admin;

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(me))
        .routes(routes!(list_namespaces, add_namespace))
        .routes(routes!(get_namespace))
        .routes(routes!(move_store))
}

/// Say who the caller is
#[utoipa::path(get, path = "/v1/me", tag = "accounts", responses((status = OK, body = wire::Me)))]
async fn me(Authenticated(caller): Authenticated) -> Json<wire::Me> {
    Json(caller.describe())
}

/// List the caller's namespaces, each with its latest cursor
#[utoipa::path(get, path = "/v1/namespaces", tag = "accounts", params(Paged), responses((status = OK, body = wire::Namespaces)))]
async fn list_namespaces(
    State(app): State<App>,
    Authenticated(caller): Authenticated,
    Query(paged): Query<Paged>,
) -> Result<Json<wire::Namespaces>> {
    Ok(Json(app.service.namespaces(caller, paged.paging()?).await?))
}

/// Make a namespace
#[utoipa::path(post, path = "/v1/namespaces", tag = "accounts",
    request_body = wire::NewNamespace, responses((status = OK, body = wire::Namespace)))]
async fn add_namespace(
    State(app): State<App>,
    Authenticated(caller): Authenticated,
    Json(new): Json<wire::NewNamespace>,
) -> Result<Json<wire::Namespace>> {
    Ok(Json(app.service.add_namespace(caller, new).await?))
}

/// Describe a namespace
#[utoipa::path(get, path = "/v1/namespaces/{ns}", tag = "accounts", responses((status = OK, body = wire::Namespace)))]
async fn get_namespace(Within(access, _): Within) -> Result<Json<wire::Namespace>> {
    Ok(Json(access.describe().await?))
}

/// Start a move of a lone node's store, or report on it
#[utoipa::path(post, path = "/v1/admin/store/move", tag = "admin",
    request_body = wire::MoveStore, responses((status = OK, body = wire::StoreMove)))]
async fn move_store(
    admin: Admin,
    Json(request): Json<wire::MoveStore>,
) -> Result<(Extension<Noted>, Option<Extension<OnlyLooked>>, Json<wire::StoreMove>)> {
    let noted = Noted(request.url.clone());
    let (report, began) = admin.move_store(request).await?;
    let only_looked = (!began && !report.done).then_some(Extension(OnlyLooked));
    Ok((Extension(noted), only_looked, Json(report)))
}
