//! Replies: JSON, problems and content.

use std::sync::Arc;

use axum::body::Body;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_DISPOSITION, CONTENT_LENGTH, CONTENT_SECURITY_POLICY, CONTENT_TYPE,
    RETRY_AFTER, WWW_AUTHENTICATE, X_CONTENT_TYPE_OPTIONS,
};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use tidemark_protocol::{Code, Problem};

pub(super) const OCTETS: &str = "application/octet-stream";

pub(super) type Result<T, E = Refused> = std::result::Result<T, E>;

/// A problem, as a reply.
pub(crate) struct Refused(pub(crate) Arc<Problem>);

impl Refused {
    pub(super) fn new(code: Code, detail: impl Into<Box<str>>) -> Self {
        Problem::new(code, detail).into()
    }
}

impl<E: Into<Problem>> From<E> for Refused {
    fn from(problem: E) -> Self {
        Self(Arc::new(problem.into()))
    }
}

impl IntoResponse for Refused {
    fn into_response(self) -> Response {
        let status =
            StatusCode::from_u16(self.0.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let mut response = typed(Problem::CONTENT_TYPE, to_json(&self.0).into());
        *response.status_mut() = status;
        let advice = match status {
            StatusCode::UNAUTHORIZED => {
                Some((WWW_AUTHENTICATE, HeaderValue::from_static("Bearer")))
            }
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
                Some((RETRY_AFTER, self.0.retry_after.unwrap_or(1).into()))
            }
            _ => None,
        };
        response.headers_mut().extend(advice);
        response.extensions_mut().insert(self.0);
        response
    }
}

pub(super) fn json(value: &impl Serialize) -> Response {
    raw_json(to_json(value))
}

pub(super) fn raw_json(json: Bytes) -> Response {
    typed("application/json", json.into())
}

fn to_json(value: &impl Serialize) -> Bytes {
    let mut json = Vec::with_capacity(1024);
    serde_json::to_writer(&mut json, value).expect("wire types serialise");
    json.into()
}

/// Users' bytes. The length lets a client tell a body that was cut off from a short one, and the
/// other headers keep a browser from running any of it as this origin.
pub(super) fn content(
    content_type: &'static str,
    length: impl Into<Option<u64>>,
    body: Body,
) -> Response {
    let mut response = typed(content_type, body);
    let headers = response.headers_mut();
    headers.extend(length.into().map(|length| (CONTENT_LENGTH, HeaderValue::from(length))));
    headers.insert(CONTENT_DISPOSITION, HeaderValue::from_static("attachment"));
    headers.insert(CONTENT_SECURITY_POLICY, HeaderValue::from_static("sandbox"));
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("private, no-cache"));
    response
}

/// Gives a download its file name (RFC 6266): whole, and in plain ASCII for clients such as curl.
pub(super) fn named(mut response: Response, name: &str) -> Response {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
    let plain = name.replace(|c| !matches!(c, ' '..='~') || r#""\/%;"#.contains(c), "_");
    let whole = utf8_percent_encode(name, RESERVED);
    let value = format!("attachment; filename=\"{plain}\"; filename*=UTF-8''{whole}");
    if let Some(header) = response.headers_mut().get_mut(CONTENT_DISPOSITION) {
        *header = value.try_into().expect("it is printable ASCII");
    }
    response
}

fn typed(content_type: &'static str, body: Body) -> Response {
    let mut response = Response::new(body);
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}
