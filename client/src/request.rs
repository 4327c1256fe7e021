//! A request as data, which can be sent again and to any node.

use std::fmt::Display;
use std::time::Duration;

use bytes::Bytes;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::Method;
use reqwest::header::{ACCEPT_ENCODING, CONTENT_TYPE, HeaderName};
use serde::Serialize;
use tidemark_protocol::Path;

/// A fresh key. Calls make their own if given none; keep one to repeat a request after a restart.
pub fn idempotency_key() -> String {
    format!("{:032x}", rand::random::<u128>())
}

pub(crate) enum Target {
    /// A path and query, on whichever node is in use.
    Route(String),
    /// An absolute URL that carries its own authority, and never gets the token.
    Signed(String),
}

pub(crate) struct Request {
    pub(crate) method: Method,
    pub(crate) target: Target,
    pub(crate) headers: Vec<(HeaderName, String)>,
    pub(crate) body: Vec<Bytes>,
    /// How long the server may rightly be silent, on top of the stall timeout.
    pub(crate) wait: Duration,
    /// Whether it is safe to send again when its outcome is unknown.
    pub(crate) repeatable: bool,
}

impl Request {
    pub(crate) fn new(method: Method, target: Target) -> Self {
        let (headers, body) = Default::default();
        Self { method, target, headers, body, wait: Duration::ZERO, repeatable: true }
    }

    pub(crate) fn get(route: impl Into<String>) -> Self {
        Self::new(Method::GET, Target::Route(route.into()))
    }

    pub(crate) fn post(route: impl Into<String>) -> Self {
        Self::new(Method::POST, Target::Route(route.into()))
    }

    pub(crate) fn put(route: impl Into<String>) -> Self {
        Self::new(Method::PUT, Target::Route(route.into()))
    }

    pub(crate) fn delete(route: impl Into<String>) -> Self {
        Self::new(Method::DELETE, Target::Route(route.into()))
    }

    pub(crate) fn query(mut self, name: &str, value: Option<impl Display>) -> Self {
        if let (Target::Route(route), Some(value)) = (&mut self.target, value) {
            let separator = if route.contains('?') { '&' } else { '?' };
            *route += &format!("{separator}{name}={}", escape(&value.to_string()));
        }
        self
    }

    pub(crate) fn header(mut self, name: HeaderName, value: impl Into<String>) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    pub(crate) fn body(self, content_type: &str, body: Vec<Bytes>) -> Self {
        Self { body, ..self }.header(CONTENT_TYPE, content_type)
    }

    pub(crate) fn json(self, body: &impl Serialize) -> Self {
        let json = serde_json::to_vec(body).expect("wire types serialise");
        self.body("application/json", vec![json.into()])
    }

    /// For JSON. Content is never asked for so, since its length and its ranges must be its own.
    pub(crate) fn compressed(self) -> Self {
        self.header(ACCEPT_ENCODING, "gzip")
    }

    pub(crate) fn waiting(self, wait: Duration) -> Self {
        Self { wait, ..self }
    }

    pub(crate) fn unrepeatable(self) -> Self {
        Self { repeatable: false, ..self }
    }
}

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub(crate) fn escape(text: &str) -> impl Display {
    utf8_percent_encode(text, RESERVED)
}

pub(crate) fn escape_path(path: &Path) -> impl Display {
    const RESERVED_IN_PATH: &AsciiSet = &RESERVED.remove(b'/');
    utf8_percent_encode(path.as_str(), RESERVED_IN_PATH)
}
