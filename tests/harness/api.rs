//! Raw HTTP, as an outside script would speak it: no retries, and JSON with no types.

use bytes::Bytes;
use reqwest::header::HeaderMap;
use reqwest::redirect::Policy;
use reqwest::{Body, Method, RequestBuilder};
use serde_json::Value;

use super::PATIENCE;

#[derive(Clone)]
pub struct Api {
    http: reqwest::Client,
    url: String,
    token: Option<String>,
}

impl Api {
    /// Trusts any certificate: whom to trust is tested through the SDK.
    pub fn new(url: &str, token: Option<&str>) -> Self {
        let builder =
            reqwest::Client::builder().no_proxy().redirect(Policy::none()).timeout(PATIENCE);
        let http = builder.tls_danger_accept_invalid_certs(true).build().unwrap();
        Self { http, url: url.to_owned(), token: token.map(str::to_owned) }
    }

    /// The same server as someone else, or as no one.
    pub fn with_token(&self, token: Option<&str>) -> Self {
        Self { token: token.map(str::to_owned), ..self.clone() }
    }

    /// `target` is a path with its query, or an absolute URL. Send it with [`Reply::to`].
    pub fn request(&self, method: Method, target: &str) -> RequestBuilder {
        let base = if target.starts_with('/') { &self.url } else { "" };
        let request = self.http.request(method, format!("{base}{target}"));
        self.token.iter().fold(request, RequestBuilder::bearer_auth)
    }

    pub async fn get(&self, target: &str) -> Reply {
        Reply::to(self.request(Method::GET, target)).await
    }

    pub async fn post(&self, target: &str, body: Value) -> Reply {
        Reply::to(self.request(Method::POST, target).json(&body)).await
    }

    pub async fn put(&self, target: &str, body: impl Into<Body>) -> Reply {
        Reply::to(self.request(Method::PUT, target).body(body)).await
    }

    pub async fn delete(&self, target: &str) -> Reply {
        Reply::to(self.request(Method::DELETE, target)).await
    }
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Reply {
    pub async fn to(request: RequestBuilder) -> Self {
        Self::try_to(request).await.unwrap()
    }

    /// For a request that may get no whole reply.
    pub async fn try_to(request: RequestBuilder) -> reqwest::Result<Self> {
        let response = request.send().await?;
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        Ok(Self { status, headers, body: response.bytes().await? })
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    /// The JSON of a success; null if there is no body.
    #[track_caller]
    pub fn ok(&self) -> Value {
        assert!((200..300).contains(&self.status), "{}: {}", self.status, self.text());
        if self.body.is_empty() { Value::Null } else { serde_json::from_slice(&self.body).unwrap() }
    }

    /// The problem document, having checked that it is one, with this status and code.
    #[track_caller]
    pub fn problem(&self, status: u16, code: &str) -> Value {
        let problem: Value = serde_json::from_slice(&self.body).unwrap_or_default();
        assert_eq!(
            (self.status, problem["code"].as_str()),
            (status, Some(code)),
            "{}",
            self.text()
        );
        assert_eq!(self.header("content-type"), Some("application/problem+json"));
        problem
    }
}
