//! Making, listing and revoking read-only links.

use axum::extract::State;
use axum::http::StatusCode;
use tidemark_protocol::{EntryId, limits, wire};
use utoipa_axum::routes;

use super::extract::{Authenticated, Json, Paged, Params, Query, Within};
use super::front::BaseUrl;
use super::{App, Result, Routes};

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(add_link))
        .routes(routes!(list_own_links))
        .routes(routes!(list_links_into))
        .routes(routes!(revoke_link))
}

impl BaseUrl {
    fn of_links(self) -> String {
        self.0 + "/s/"
    }
}

/// Make a read-only link to a file or a folder
#[utoipa::path(post, path = "/v1/files/{fileId}/links", tag = "links",
    request_body = wire::NewLink, responses((status = OK, body = wire::Link)))]
async fn add_link(
    Within(access, id): Within<EntryId>,
    base: BaseUrl,
    Json(new): Json<wire::NewLink, { limits::SIGN_IN_BYTES }>,
) -> Result<Json<wire::Link>> {
    Ok(Json(access.add_link(id, new, &base.of_links()).await?))
}

/// List the links that the caller has made
#[utoipa::path(get, path = "/v1/links", tag = "links",
    params(Paged), responses((status = OK, body = wire::Links)))]
async fn list_own_links(
    State(app): State<App>,
    Authenticated(caller): Authenticated,
    base: BaseUrl,
    Query(paged): Query<Paged>,
) -> Result<Json<wire::Links>> {
    Ok(Json(app.service.own_links(&caller, paged.paging()?, &base.of_links()).await?))
}

/// List every link into a namespace that the caller owns
#[utoipa::path(get, path = "/v1/namespaces/{ns}/links", tag = "links",
    params(Paged), responses((status = OK, body = wire::Links)))]
async fn list_links_into(
    Within(access, _): Within,
    base: BaseUrl,
    Query(paged): Query<Paged>,
) -> Result<Json<wire::Links>> {
    Ok(Json(access.links(paged.paging()?, &base.of_links()).await?))
}

/// Revoke a link that the caller made, or that leads into a namespace of theirs
#[utoipa::path(delete, path = "/v1/links/{id}", tag = "links", responses((status = NO_CONTENT)))]
async fn revoke_link(
    State(app): State<App>,
    Authenticated(caller): Authenticated,
    params: Params,
) -> Result<StatusCode> {
    app.service.revoke_link(&caller, params.id(0)?).await?;
    Ok(StatusCode::NO_CONTENT)
}
