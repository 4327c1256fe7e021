//! Albums of photos.

use axum::http::StatusCode;
use tidemark_protocol::{AlbumId, wire};
use utoipa_axum::routes;

use super::extract::{Json, Paged, Query, Within};
use super::photos::{Ranged, compressed};
use super::{Result, Routes};
use crate::service::query;

pub(super) fn routes() -> Routes {
    compressed(Routes::new().routes(routes!(album_photos, change_album_members)))
        .routes(routes!(list_albums, create_album))
        .routes(routes!(album, rename_album, delete_album))
}

/// List the albums, by name
#[utoipa::path(get, path = "/v1/namespaces/{ns}/albums", tag = "photos",
    params(Paged), responses((status = OK, body = wire::Albums)))]
async fn list_albums(
    Within(access, _): Within,
    Query(paged): Query<Paged>,
) -> Result<Json<wire::Albums>> {
    Ok(Json(access.ask(query::Albums { paging: paged.paging()? }).await?))
}

/// Create an album
#[utoipa::path(post, path = "/v1/namespaces/{ns}/albums", tag = "photos",
    request_body = wire::AlbumName, responses((status = OK, body = wire::Album)))]
async fn create_album(
    Within(access, _): Within,
    Json(new): Json<wire::AlbumName>,
) -> Result<Json<wire::Album>> {
    Ok(Json(access.create_album(new).await?))
}

/// Describe an album
#[utoipa::path(get, path = "/v1/albums/{albumId}", tag = "photos", responses((status = OK, body = wire::Album)))]
async fn album(Within(access, id): Within<AlbumId>) -> Result<Json<wire::Album>> {
    Ok(Json(access.ask(query::Album { id }).await?))
}

/// Rename an album
#[utoipa::path(put, path = "/v1/albums/{albumId}", tag = "photos",
    request_body = wire::AlbumName, responses((status = OK, body = wire::Album)))]
async fn rename_album(
    Within(access, id): Within<AlbumId>,
    Json(new): Json<wire::AlbumName>,
) -> Result<Json<wire::Album>> {
    Ok(Json(access.rename_album(id, new).await?))
}

/// Delete an album, and none of its photos
#[utoipa::path(delete, path = "/v1/albums/{albumId}", tag = "photos", responses((status = NO_CONTENT)))]
async fn delete_album(Within(access, id): Within<AlbumId>) -> Result<StatusCode> {
    access.delete_album(id).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// List an album's photos by the date they were taken
#[utoipa::path(get, path = "/v1/albums/{albumId}/photos", tag = "photos",
    params(Ranged), responses((status = OK, body = wire::Photos)))]
async fn album_photos(
    Within(access, id): Within<AlbumId>,
    Query(range): Query<Ranged>,
) -> Result<Json<wire::Photos>> {
    Ok(Json(access.album_photos(id, range.span()?, range.limit()?).await?))
}

/// Add photos to an album, and take others out
#[utoipa::path(post, path = "/v1/albums/{albumId}/photos", tag = "photos",
    request_body = wire::AlbumMembers, responses((status = OK, body = wire::Album)))]
async fn change_album_members(
    Within(access, id): Within<AlbumId>,
    Json(change): Json<wire::AlbumMembers>,
) -> Result<Json<wire::Album>> {
    Ok(Json(access.change_members(id, change).await?))
}
