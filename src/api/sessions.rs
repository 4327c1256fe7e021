//! Upload sessions, download manifests, and the signed URLs in them.

use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CACHE_CONTROL;
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use tidemark_protocol::{EntryId, SessionId, VersionId, wire};
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::extract::{Json, LargeJson, Params, Query, Within};
use super::front::BaseUrl;
use super::openapi::Bytes;
use super::reply::{self, OCTETS};
use super::{App, Result, Routes};
use crate::auth::Verb;
use crate::service::Body;
use crate::service::Place;

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(open_session_by_path))
        .routes(routes!(open_session_by_id))
        .routes(routes!(get_session, abort_session))
        .routes(routes!(commit_session))
        .routes(routes!(download_manifest))
        .routes(routes!(get_chunk, put_chunk))
}

impl BaseUrl {
    fn signed(self) -> String {
        self.0 + "/v1/signed/"
    }
}

/// Begin an upload to a path
#[utoipa::path(post, path = "/v1/namespaces/{ns}/upload-sessions", tag = "sessions",
    request_body = wire::NewUploadSession, responses((status = OK, body = wire::UploadSession)))]
async fn open_session_by_path(
    Within(access, _): Within,
    base: BaseUrl,
    Json(mut request): LargeJson<wire::NewUploadSession>,
) -> Result<Json<wire::UploadSession>> {
    let Place { access, path, .. } =
        access.follow(request.path.take().unwrap_or_default().parse()?).await?;
    request.path = Some(path.to_string());
    Ok(Json(access.open_session(None, request, &base.signed()).await?))
}

/// Begin an upload of a file's next version
#[utoipa::path(post, path = "/v1/files/{fileId}/upload-sessions", tag = "sessions",
    request_body = wire::NewUploadSession, responses((status = OK, body = wire::UploadSession)))]
async fn open_session_by_id(
    Within(access, id): Within<EntryId>,
    base: BaseUrl,
    Json(request): LargeJson<wire::NewUploadSession>,
) -> Result<Json<wire::UploadSession>> {
    Ok(Json(access.open_session(Some(id), request, &base.signed()).await?))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct SessionPage {
    /// The `nextPage` of the previous reply.
    page: Option<String>,
}

/// See what an upload still lacks, with fresh URLs
#[utoipa::path(get, path = "/v1/upload-sessions/{id}", tag = "sessions",
    params(SessionPage), responses((status = OK, body = wire::UploadSession)))]
async fn get_session(
    Within(access, id): Within<SessionId>,
    base: BaseUrl,
    Query(query): Query<SessionPage>,
) -> Result<Json<wire::UploadSession>> {
    Ok(Json(access.session(id, query.page.as_deref(), &base.signed()).await?))
}

/// Abort an upload
#[utoipa::path(delete, path = "/v1/upload-sessions/{id}", tag = "sessions", responses((status = NO_CONTENT)))]
async fn abort_session(Within(access, id): Within<SessionId>) -> Result<StatusCode> {
    access.abort_session(id).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Publish an upload. A session commits once, however often this is called
#[utoipa::path(post, path = "/v1/upload-sessions/{id}/commit", tag = "sessions",
    request_body = wire::CommitUploadSession, responses((status = OK, body = wire::Outcome)))]
async fn commit_session(
    Within(access, id): Within<SessionId>,
    Json(request): Json<wire::CommitUploadSession>,
) -> Result<Json<wire::Outcome>> {
    Ok(Json(access.commit_session(id, request).await?))
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
struct ManifestPage {
    /// The current version by default.
    version_id: Option<VersionId>,
    /// The `nextPage` of the previous reply.
    page: Option<String>,
}

/// List a version's chunks, with a URL for each
#[utoipa::path(get, path = "/v1/files/{fileId}/download-manifest", tag = "sessions",
    params(ManifestPage), responses((status = OK, body = wire::DownloadManifest)))]
async fn download_manifest(
    Within(access, id): Within<EntryId>,
    base: BaseUrl,
    Query(query): Query<ManifestPage>,
) -> Result<Json<wire::DownloadManifest>> {
    let manifest =
        access.download_manifest(id, query.version_id, query.page.as_deref(), &base.signed()).await;
    Ok(Json(access.or_moved(id, manifest).await?))
}

/// Upload the chunk that a signed URL names
#[utoipa::path(put, path = "/v1/signed/{grant}", tag = "sessions", security(()),
    request_body(content = Bytes, content_type = OCTETS),
    responses((status = OK, body = wire::StoredChunks)))]
async fn put_chunk(
    State(app): State<App>,
    params: Params,
    body: Body,
) -> Result<Json<wire::StoredChunks>> {
    let (access, grant) = app.service.redeem(params.text(0), Verb::Upload).await?;
    access.put_chunk(grant.chunk, body).await?;
    Ok(Json(wire::StoredChunks { chunk_count: 1 }))
}

/// Download the chunk that a signed URL names
#[utoipa::path(get, path = "/v1/signed/{grant}", tag = "sessions", security(()),
    responses((status = OK, body = Bytes, content_type = OCTETS)))]
async fn get_chunk(State(app): State<App>, params: Params) -> Result<Response> {
    let (access, grant) = app.service.redeem(params.text(0), Verb::Download).await?;
    let body = axum::body::Body::from_stream(access.get_chunk(grant.chunk).await?);
    let caching = app
        .service
        .cacheable_for(&grant)
        .map(|time| [(CACHE_CONTROL, format!("public, max-age={}, immutable", time.as_secs()))]);
    Ok((caching, reply::content(OCTETS, u64::from(grant.chunk.size), body)).into_response())
}
