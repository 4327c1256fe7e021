//! Replies in XML. In all of them the prefix `D` is WebDAV's, and there is no default namespace.

use std::fmt::Write;

use axum::body::Body;
use axum::http::header::{
    ALLOW, CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, WWW_AUTHENTICATE,
};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use tidemark_protocol::{Code, Problem};

use super::METHODS;
use super::xml::escape;
use crate::api::Refused;

const XML_TYPE: HeaderValue = HeaderValue::from_static("application/xml; charset=utf-8");

pub(super) const MULTISTATUS_END: &str = "</D:multistatus>\n";

/// The start of a document whose root is this element.
pub(super) fn begin(root: &str) -> String {
    format!("<?xml version=\"1.0\" encoding=\"utf-8\"?>\n<D:{root} xmlns:D=\"DAV:\">")
}

/// A dead property may be XHTML, which a browser must not run.
pub(super) fn xml(status: StatusCode, body: impl Into<Body>) -> Response {
    let guards = [(CACHE_CONTROL, "no-store"), (CONTENT_SECURITY_POLICY, "sandbox")];
    (status, [(CONTENT_TYPE, XML_TYPE)], guards, body.into()).into_response()
}

pub(super) fn multistatus(responses: &str) -> Response {
    xml(StatusCode::MULTI_STATUS, begin("multistatus") + responses + MULTISTATUS_END)
}

pub(super) fn status_line(status: StatusCode) -> String {
    format!("<D:status>HTTP/1.1 {status}</D:status>")
}

pub(super) fn propstat(xml: &mut String, properties: &str, status: StatusCode) {
    let status = status_line(status);
    _ = write!(xml, "<D:propstat><D:prop>{properties}</D:prop>{status}</D:propstat>");
}

pub(super) fn made(created: bool) -> StatusCode {
    if created { StatusCode::CREATED } else { StatusCode::NO_CONTENT }
}

/// REST's reply, but in XML. `condition` is one of WebDAV's own, as an element, or empty.
pub(super) fn refusal(problem: Problem, condition: &str) -> Response {
    let problem = match problem.code {
        Code::InMount => {
            Problem::new(Code::Unavailable, "its folder has just been shared; try again")
        }
        _ => problem,
    };
    let (code, message) = (problem.code, escape(&problem.detail));
    let body = format!(
        "{}{condition}<code xmlns=\"urn:tidemark\">{code}</code>\
        <message xmlns=\"urn:tidemark\">{message}</message></D:error>\n",
        begin("error")
    );
    let mut response = Refused::from(problem).into_response().map(|_| body.into());
    let advice = match code {
        Code::Unauthorized => {
            Some((WWW_AUTHENTICATE, r#"Basic realm="Tidemark", charset="UTF-8""#))
        }
        Code::MethodNotAllowed => Some((ALLOW, METHODS)),
        _ => None,
    };
    let advice = advice.map(|(name, value)| (name, HeaderValue::from_static(value)));
    for (name, value) in advice.into_iter().chain([(CONTENT_TYPE, XML_TYPE)]) {
        response.headers_mut().insert(name, value);
    }
    response
}
