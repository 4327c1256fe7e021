//! Whole files by path, folders as zips, and batches of chunks.

use axum::http::header::{ACCEPT_RANGES, CONTENT_RANGE, ETAG, LAST_MODIFIED};
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, stream};
use serde::Deserialize;
use tidemark_protocol::wire::{self, OnConflict};
use tidemark_protocol::{Code, EntryId, Hash, NameError, Path, Problem, Time, VersionId, frame};
use tidemark_storage::namespace::{Target, Version};
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::conditions::{self, Wanted, etag};
use super::extract::{Json, Params, Query, Within};
use super::headers::{check_plain, content_digest, http_date};
use super::openapi::Bytes;
use super::preview::Preview;
use super::reply::{self, OCTETS};
use super::{Refused, Result, Routes};
use crate::service::{Body, Checksum, Download, Opened, Place, PutFile, Zip};

pub(super) const ZIP: &str = "application/zip";

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(get_content, put_content))
        .routes(routes!(get_content_by_id))
        .routes(routes!(get_zip))
        .routes(routes!(upload_chunks))
        .routes(routes!(missing_chunks))
        .routes(routes!(download_chunks))
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
struct PutOptions {
    /// Absent means "I expect no file here".
    base_version_id: Option<VersionId>,
    on_conflict: Option<OnConflict>,
    mtime: Option<Time>,
    executable: Option<bool>,
    /// The BLAKE3 hash of the whole body.
    checksum: Option<Hash>,
    /// Names the version's author. The token's name by default.
    device: Option<String>,
}

/// Store a file of any size, making its missing parents
#[utoipa::path(put, path = "/v1/namespaces/{ns}/content/{*path}", tag = "content",
    params(PutOptions,
        ("Idempotency-Key" = Option<String>, Header),
        ("If-Match" = Option<String>, Header),
        ("If-None-Match" = Option<String>, Header),
        ("Content-Digest" = Option<String>, Header, description = "Its `sha-256` is checked (RFC 9530)")),
    request_body(content = Bytes, content_type = OCTETS),
    responses((status = OK, body = wire::Outcome)))]
async fn put_content(
    Within(access, _): Within,
    params: Params,
    Query(options): Query<PutOptions>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response> {
    // Before the body is read, which may be long.
    let path: Path = params.text(1).parse()?;
    path.split_last().ok_or(NameError::Empty)?;
    check_plain(&headers)?;
    let place = access.follow(path).await?;
    if place.path.is_empty() {
        return Err(Refused::new(Code::NotAFile, "that is a shared folder"));
    }
    let PutOptions { base_version_id, on_conflict, mtime, executable, checksum, device } = options;
    let request = PutFile {
        put: wire::Put {
            path: Some(place.path.to_string()),
            base_version_id,
            on_conflict,
            mtime,
            executable,
            ..Default::default()
        },
        precondition: conditions::precondition(&headers),
        checksums: checksum
            .map(Checksum::blake3)
            .into_iter()
            .chain(content_digest(&headers)?)
            .collect(),
        device,
        idempotency_key: headers
            .get("idempotency-key")
            .map(|key| key.as_bytes().escape_ascii().to_string()),
    };
    let mut outcome =
        place.access.put_file(request, body).await.map_err(|problem| match problem.code {
            Code::InMount => {
                Problem::new(Code::Unavailable, "its folder has just been shared; send it again")
            }
            _ => problem,
        })?;
    place.as_asked(&mut outcome.path);
    // The tag of a conflicted copy is not that of what lies at this path.
    let tag = outcome
        .file_version_id
        .filter(|_| !outcome.conflict)
        .map(|version| [(ETAG, etag(version))]);
    Ok((tag, reply::json(&outcome)).into_response())
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
struct GetOptions {
    /// The current version by default. With this, a deleted file can be read too.
    version_id: Option<VersionId>,
}

/// Read a file, or a range of it
#[utoipa::path(get, path = "/v1/namespaces/{ns}/content/{*path}", tag = "content",
    params(GetOptions,
        ("Range" = Option<String>, Header),
        ("If-Range" = Option<String>, Header),
        ("If-Match" = Option<String>, Header),
        ("If-None-Match" = Option<String>, Header)),
    responses(
        (status = OK, body = Bytes, content_type = OCTETS, description = "`ETag` is the quoted `fileVersionId`"),
        (status = PARTIAL_CONTENT, body = Bytes, content_type = OCTETS),
        (status = NOT_MODIFIED)))]
async fn get_content(
    Within(access, _): Within,
    params: Params,
    Query(options): Query<GetOptions>,
    method: Method,
    headers: HeaderMap,
) -> Result<Response> {
    let Place { access, path, .. } = access.follow(params.text(1).parse()?).await?;
    let file = access.open(Target::path(path), options.version_id).await?;
    file_reply(file, &method, &headers).await
}

/// Read a file by its id, or a range of it
#[utoipa::path(get, path = "/v1/files/{fileId}/content", tag = "content",
    params(GetOptions, Preview, ("Range" = Option<String>, Header)),
    responses(
        (status = OK, body = Bytes, content_type = "*/*"),
        (status = PARTIAL_CONTENT, body = Bytes, content_type = "*/*"),
        (status = NOT_MODIFIED)))]
async fn get_content_by_id(
    Within(access, id): Within<EntryId>,
    Query(options): Query<GetOptions>,
    Query(preview): Query<Preview>,
    method: Method,
    headers: HeaderMap,
) -> Result<Response> {
    let file = access.or_moved(id, access.open(Target::Id(id), options.version_id).await).await?;
    preview.apply(file_reply(file, &method, &headers).await?)
}

pub(crate) async fn file_reply(
    file: Opened,
    method: &Method,
    headers: &HeaderMap,
) -> Result<Response> {
    let Version { id: version, mtime, ref content, .. } = file.leaf.version;
    let size = content.size();
    let validators = ([(ETAG, etag(version))], [(ACCEPT_RANGES, "bytes")], last_modified(mtime));

    let precondition = conditions::precondition(headers);
    if precondition.if_match.is_some_and(|tags| !tags.matches(Some(version))) {
        let problem = Problem::new(Code::PreconditionFailed, "If-Match does not name this version");
        return Err(Problem { current_version_id: Some(version.into()), ..problem }.into());
    }
    if precondition.if_none_match.is_some_and(|tags| tags.matches(Some(version))) {
        return Ok((StatusCode::NOT_MODIFIED, validators.0).into_response());
    }
    let (status, range, content_range) = match conditions::wanted(headers, version, size) {
        Wanted::Whole => (StatusCode::OK, 0..size, None),
        Wanted::Part(range) => {
            let header =
                [(CONTENT_RANGE, format!("bytes {}-{}/{size}", range.start, range.end - 1))];
            (StatusCode::PARTIAL_CONTENT, range, Some(header))
        }
        Wanted::Unsatisfiable => {
            let refused =
                Refused::new(Code::RangeNotSatisfiable, format!("the file has {size} bytes"));
            return Ok(([(CONTENT_RANGE, format!("bytes */{size}"))], refused).into_response());
        }
    };
    let length = range.end - range.start;
    let body = if method == Method::HEAD {
        axum::body::Body::empty()
    } else {
        streamed(file.read(range).await?)
    };
    Ok((status, validators, content_range, reply::content(OCTETS, length, body)).into_response())
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Choice {
    /// The names of up to 500 of its children, with slashes between. By default it holds all.
    only: Option<String>,
}

/// Download a folder as a zip
#[utoipa::path(get, path = "/v1/files/{fileId}/zip", tag = "content", params(Choice),
    responses((status = OK, body = Bytes, content_type = ZIP)))]
async fn get_zip(
    Within(access, id): Within<EntryId>,
    Query(Choice { only }): Query<Choice>,
    method: Method,
) -> Result<Response> {
    let zip = match only {
        None => access.zip(id).await?,
        Some(names) => access.zip_of(id, names.split('/').collect()).await?,
    };
    zip_reply(zip, &method).await
}

pub(super) async fn zip_reply(zip: Zip, method: &Method) -> Result<Response> {
    let name = format!("{}.zip", zip.name);
    // An empty body would be announced as a length of 0.
    let body = if method == Method::HEAD { stream::empty().boxed() } else { zip.read().await? };
    Ok(reply::named(reply::content(ZIP, None, streamed(body)), &name))
}

fn last_modified(mtime: Time) -> Option<[(axum::http::HeaderName, String); 1]> {
    Some([(LAST_MODIFIED, http_date(mtime)?)])
}

fn streamed(download: Download) -> axum::body::Body {
    axum::body::Body::from_stream(download)
}

/// Ask which chunks the namespace lacks
#[utoipa::path(post, path = "/v1/namespaces/{ns}/chunks/missing", tag = "content",
    request_body = wire::ChunkHashes, responses((status = OK, body = wire::MissingChunks)))]
async fn missing_chunks(
    Within(access, _): Within,
    Json(request): Json<wire::ChunkHashes>,
) -> Result<Json<wire::MissingChunks>> {
    Ok(Json(access.missing_chunks(request.hashes).await?))
}

/// Upload many chunks
///
/// For each chunk the body has its 32 hash bytes, its size as 4 little-endian bytes, and its content.
#[utoipa::path(post, path = "/v1/namespaces/{ns}/chunks", tag = "content",
    request_body(content((Bytes = frame::CONTENT_TYPE), (Bytes = OCTETS))),
    responses((status = OK, body = wire::StoredChunks)))]
async fn upload_chunks(Within(access, _): Within, body: Body) -> Result<Json<wire::StoredChunks>> {
    Ok(Json(access.put_batch(body).await?))
}

/// Download many chunks, framed as for an upload
#[utoipa::path(post, path = "/v1/namespaces/{ns}/chunks/download", tag = "content",
    request_body = wire::ChunkHashes,
    responses((status = OK, body = Bytes, content_type = frame::CONTENT_TYPE)))]
async fn download_chunks(
    Within(access, _): Within,
    Json(request): Json<wire::ChunkHashes>,
) -> Result<Response> {
    let (length, frames) = access.get_batch(request.hashes).await?;
    Ok(reply::content(frame::CONTENT_TYPE, length, streamed(frames)))
}
