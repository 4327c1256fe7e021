//! tus 1.0, with creation (also with upload), expiration and termination.

use std::collections::HashMap;

use axum::extract::State;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE, LOCATION};
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::middleware::map_response;
use axum::response::{AppendHeaders, IntoResponse, Response};
use axum::routing::post;
use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;
use percent_encoding::utf8_percent_encode;
use serde::de::DeserializeOwned;
use tidemark_protocol::{Code, NamespaceId, Path, SessionId, limits, wire};
use tidemark_storage::namespace::Progress;
use utoipa_axum::routes;

use super::extract::{Authenticated, Within};
use super::headers::{IN_PATH, check_plain, http_date, number, parse_mtime};
use super::openapi::Bytes;
use super::{App, Refused, Result, Routes};
use crate::service::{Access, Body, Upload};

const VERSION: &str = "1.0.0";
const EXTENSIONS: &str = "creation,creation-with-upload,expiration,termination";
const STREAM: &str = "application/offset+octet-stream";

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(describe_tus, create_upload))
        .routes(routes!(get_upload, append_to_upload, end_upload, override_method))
        .route("/v1/tus/", post(create_upload).options(describe_tus))
        .layer(map_response(async |mut response: Response| {
            for name in ["tus-resumable", "tus-version"] {
                response.headers_mut().insert(name, HeaderValue::from_static(VERSION));
            }
            response
        }))
}

fn invalid(detail: impl Into<Box<str>>) -> Refused {
    Refused::new(Code::InvalidRequest, detail)
}

fn check_version(headers: &HeaderMap) -> Result<()> {
    if headers.get("tus-resumable").is_some_and(|version| version == VERSION) {
        return Ok(());
    }
    Err(Refused::new(Code::PreconditionFailed, format!("send \"Tus-Resumable: {VERSION}\"")))
}

fn has_content(headers: &HeaderMap) -> bool {
    headers.get(CONTENT_TYPE).is_some_and(|kind| kind == STREAM)
}

fn wrong_type() -> Refused {
    Refused::new(Code::UnsupportedMediaType, format!("content must be sent as {STREAM}"))
}

/// Say what this server's tus can do
#[utoipa::path(options, path = "/v1/tus", tag = "tus", security(()), responses((status = NO_CONTENT)))]
async fn describe_tus() -> Response {
    let size = [("tus-max-size", limits::FILE_BYTES)];
    (StatusCode::NO_CONTENT, [("tus-extension", EXTENSIONS)], size).into_response()
}

/// Begin a resumable upload
#[utoipa::path(post, path = "/v1/tus", tag = "tus",
    params(
        ("Tus-Resumable" = String, Header, example = "1.0.0"),
        ("Upload-Length" = u64, Header),
        ("Upload-Metadata" = String, Header, description = "`path`, `relativePath` or `filename`; \
            and any of `namespace`, `mtime`, `onConflict` and `baseVersionId`")),
    request_body(content = Option<Bytes>, content_type = STREAM),
    responses((status = CREATED, description = "`Location` is the upload")))]
async fn create_upload(
    State(app): State<App>,
    Authenticated(caller): Authenticated,
    headers: HeaderMap,
    mut body: Body,
) -> Result<Response> {
    check_version(&headers)?;
    check_plain(&headers)?;
    let size = number(&headers, "Upload-Length")?;
    let size = size.ok_or_else(|| invalid("send Upload-Length; it cannot be deferred"))?;
    let text = headers.get("upload-metadata").map_or(Ok(""), HeaderValue::to_str);
    let text = text.map_err(|_| invalid("Upload-Metadata must be ASCII"))?;
    let metadata = Metadata::parse(text)?;
    let namespace: Option<NamespaceId> = metadata.value("namespace")?;
    let put = wire::Put {
        mtime: metadata.text("mtime")?.map(parse_mtime).transpose()?,
        on_conflict: metadata.value("onConflict")?,
        base_version_id: metadata.value("baseVersionId")?,
        ..Default::default()
    };
    if !has_content(&headers) && !body.is_at_end().await? {
        return Err(wrong_type());
    }

    let access = app.service.access(caller.clone(), namespace.unwrap_or(caller.home())).await?;
    let progress = Progress::new(size, text.to_owned());
    let (access, mut upload) = access.open_upload(metadata.path()?, put, progress).await?;
    let location = [(LOCATION, format!("{}/v1/tus/{}", app.front.path_prefix(), upload.id))];
    if has_content(&headers) {
        upload = match access.append(upload, 0, body).await {
            Ok(upload) => upload,
            Err(problem) => return Ok((location, Refused::from(problem)).into_response()),
        };
    }
    Ok((StatusCode::CREATED, location, standing(&upload)).into_response())
}

/// See how far an upload is
#[utoipa::path(head, path = "/v1/tus/{id}", tag = "tus",
    params(("Tus-Resumable" = String, Header, example = "1.0.0")),
    responses((status = OK, description = "`Upload-Offset` is where to go on")))]
async fn get_upload(Within(access, id): Within<SessionId>, headers: HeaderMap) -> Result<Response> {
    check_version(&headers)?;
    let upload = access.upload(id).await?;
    let Progress { size, metadata, .. } = &upload.progress;
    let given = [("upload-length", size.to_string()), ("upload-metadata", metadata.clone())];
    Ok((given, standing(&upload)).into_response())
}

/// Add to an upload. Its last byte publishes the file
#[utoipa::path(patch, path = "/v1/tus/{id}", tag = "tus",
    params(("Tus-Resumable" = String, Header, example = "1.0.0"), ("Upload-Offset" = u64, Header)),
    request_body(content = Bytes, content_type = STREAM),
    responses((status = NO_CONTENT, description = "`Upload-Offset` is where to go on")))]
async fn append_to_upload(
    Within(access, id): Within<SessionId>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response> {
    check_writer(&access, &headers)?;
    check_plain(&headers)?;
    if !has_content(&headers) {
        return Err(wrong_type());
    }
    let offset = number(&headers, "Upload-Offset")?.ok_or_else(|| invalid("send Upload-Offset"))?;
    let upload = access.append(access.upload(id).await?, offset, body).await?;
    Ok((StatusCode::NO_CONTENT, standing(&upload)).into_response())
}

/// Give an upload up
#[utoipa::path(delete, path = "/v1/tus/{id}", tag = "tus",
    params(("Tus-Resumable" = String, Header, example = "1.0.0")),
    responses((status = NO_CONTENT)))]
async fn end_upload(Within(access, id): Within<SessionId>, headers: HeaderMap) -> Result<Response> {
    check_writer(&access, &headers)?;
    access.end_upload(id).await?;
    Ok(StatusCode::NO_CONTENT.into_response())
}

/// PATCH or DELETE, for a client that cannot send them
#[utoipa::path(post, path = "/v1/tus/{id}", tag = "tus",
    params(("Tus-Resumable" = String, Header, example = "1.0.0"), ("X-HTTP-Method-Override" = String, Header)),
    responses((status = OK), (status = NO_CONTENT)))]
async fn override_method(
    within: Within<SessionId>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response> {
    check_writer(&within.0, &headers)?;
    match headers.get("x-http-method-override").map(HeaderValue::as_bytes) {
        Some(b"PATCH") => append_to_upload(within, headers, body).await,
        Some(b"DELETE") => end_upload(within, headers).await,
        Some(b"HEAD") => get_upload(within, headers).await,
        _ => Err(invalid("X-HTTP-Method-Override must be PATCH, DELETE or HEAD")),
    }
}

fn check_writer(access: &Access, headers: &HeaderMap) -> Result<()> {
    access.writing()?;
    check_version(headers)
}

/// How far the upload is, and until when it is kept or else where it landed.
fn standing(upload: &Upload) -> AppendHeaders<Vec<(&'static str, String)>> {
    let mut headers = vec![
        ("upload-offset", upload.progress.offset.to_string()),
        (CACHE_CONTROL.as_str(), "no-store".into()),
    ];
    match &upload.result {
        None => headers.extend(http_date(upload.expires_at).map(|date| ("upload-expires", date))),
        Some(result) => {
            headers.extend([
                ("tidemark-file-id", result.file_id.to_string()),
                ("tidemark-path", utf8_percent_encode(&result.path, IN_PATH).to_string()),
                ("tidemark-conflict", result.conflict.to_string()),
            ]);
            let version = result.file_version_id;
            headers.extend(version.map(|id| ("tidemark-file-version-id", id.to_string())));
        }
    }
    AppendHeaders(headers)
}

/// The pairs of `Upload-Metadata`. Keys that mean nothing here may hold anything.
struct Metadata<'a>(HashMap<&'a str, Vec<u8>>);

impl<'a> Metadata<'a> {
    fn parse(text: &'a str) -> Result<Self> {
        if text.len() > limits::UPLOAD_METADATA_BYTES {
            let limit = limits::UPLOAD_METADATA_BYTES;
            let detail = format!("Upload-Metadata has at most {limit} bytes");
            return Err(Refused::new(Code::TooLarge, detail));
        }
        let mut pairs = HashMap::new();
        for pair in text.split(',').map(str::trim).filter(|pair| !pair.is_empty()) {
            let (key, value) = pair.split_once(' ').unwrap_or((pair, ""));
            let value = STANDARD_PAD_INDIFFERENT.decode(value.trim());
            let value =
                value.map_err(|_| invalid(format!("the metadata {key:?} is not Base64")))?;
            if pairs.insert(key, value).is_some() {
                return Err(invalid(format!("Upload-Metadata has {key:?} twice")));
            }
        }
        Ok(Self(pairs))
    }

    /// Browsers' clients write a value that they lack as `null` or `undefined`.
    fn text(&self, key: &str) -> Result<Option<&str>> {
        let text = self.0.get(key).map(|value| str::from_utf8(value)).transpose();
        let text = text.map_err(|_| invalid(format!("the metadata {key:?} is not UTF-8")))?;
        let is_name = matches!(key, "path" | "filename");
        Ok(text.filter(|it| !it.is_empty() && (is_name || !matches!(*it, "null" | "undefined"))))
    }

    fn value<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let value = self.text(key)?.map(|text| serde_json::from_value(text.into())).transpose();
        value.map_err(|error| invalid(format!("bad metadata {key:?}: {error}")))
    }

    fn path(&self) -> Result<Path> {
        let given = self.text("path")?.or(self.text("relativePath")?).or(self.text("filename")?);
        let given = given.ok_or_else(|| invalid("Upload-Metadata needs a path or a filename"))?;
        Ok(given.strip_prefix('/').unwrap_or(given).parse()?)
    }
}
