//! Entries, their versions, and commits.

use tidemark_protocol::{EntryId, wire};
use tidemark_storage::namespace::Target;
use utoipa_axum::routes;

use super::extract::{Json, LargeJson, Paged, Params, Query, Within};
use super::{Result, Routes};
use crate::service::{Place, query};

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(commit))
        .routes(routes!(list_path))
        .routes(routes!(list_root))
        .route("/v1/namespaces/{ns}/entries/", axum::routing::get(list_path))
        .routes(routes!(list_id))
        .routes(routes!(history_by_path))
        .routes(routes!(history_by_id))
}

/// Apply up to 1,000 ops, all or none
#[utoipa::path(post, path = "/v1/namespaces/{ns}/commit", tag = "tree",
    request_body = wire::Commit, responses((status = OK, body = wire::Committed)))]
async fn commit(
    Within(access, _): Within,
    Json(request): LargeJson<wire::Commit>,
) -> Result<Json<wire::Committed>> {
    Ok(Json(access.commit(request).await?))
}

/// Get an entry by path, with a page of a folder's children
#[utoipa::path(get, path = "/v1/namespaces/{ns}/entries/{*path}", tag = "tree",
    params(Paged), responses((status = OK, body = wire::Listing)))]
async fn list_path(
    Within(access, _): Within,
    params: Params,
    Query(paged): Query<Paged>,
) -> Result<Json<wire::Listing>> {
    let path = params.text(1);
    let path = path.strip_suffix('/').unwrap_or(path).parse()?;
    Ok(Json(access.listing(path, paged.paging()?).await?))
}

/// Get the root, with a page of its children
#[utoipa::path(get, path = "/v1/namespaces/{ns}/entries", tag = "tree",
    params(Paged), responses((status = OK, body = wire::Listing)))]
async fn list_root(
    within: Within,
    params: Params,
    paged: Query<Paged>,
) -> Result<Json<wire::Listing>> {
    list_path(within, params, paged).await
}

/// Get an entry by id, with a page of a folder's children
#[utoipa::path(get, path = "/v1/files/{fileId}", tag = "tree",
    params(Paged), responses((status = OK, body = wire::Listing)))]
async fn list_id(
    Within(access, id): Within<EntryId>,
    Query(paged): Query<Paged>,
) -> Result<Json<wire::Listing>> {
    let listing =
        access.ask(query::Listing { target: Target::Id(id), paging: paged.paging()? }).await;
    Ok(Json(access.or_moved(id, listing).await?))
}

/// List the versions of the file at a path, or of the one deleted there last
#[utoipa::path(get, path = "/v1/namespaces/{ns}/versions/{*path}", tag = "tree",
    params(Paged), responses((status = OK, body = wire::History)))]
async fn history_by_path(
    Within(access, _): Within,
    params: Params,
    Query(paged): Query<Paged>,
) -> Result<Json<wire::History>> {
    let Place { access, path, .. } = access.follow(params.text(1).parse()?).await?;
    let target = Target::path(path);
    Ok(Json(access.ask(query::History { target, paging: paged.paging()? }).await?))
}

/// List a file's versions
#[utoipa::path(get, path = "/v1/files/{fileId}/versions", tag = "tree",
    params(Paged), responses((status = OK, body = wire::History)))]
async fn history_by_id(
    Within(access, id): Within<EntryId>,
    Query(paged): Query<Paged>,
) -> Result<Json<wire::History>> {
    let history =
        access.ask(query::History { target: Target::Id(id), paging: paged.paging()? }).await;
    Ok(Json(access.or_moved(id, history).await?))
}
