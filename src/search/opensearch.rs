//! OpenSearch or Elasticsearch: one index for the cluster, which each shard's leader writes to.
//!
//! ```text
//! PREFIX-NAME          an index, whose checkpoints are documents in it
//! PREFIX-NAME-write    its alias for writes, which fail rather than make a deleted index anew
//! PREFIX               the alias of the live one
//! ```

mod index;
mod query;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Method, RequestBuilder, StatusCode};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};
use tidemark_protocol::{Code, Problem};
use url::Url;

use self::index::Remote;
use super::index::{Catalogue, Engine, Index};
use crate::service::Result;
use crate::views::Placement;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const READ_TIMEOUT: Duration = Duration::from_secs(120);

/// Of an error's text.
const QUOTED_CHARS: usize = 300;

#[derive(Clone)]
pub(super) struct Server {
    http: reqwest::Client,
    /// It may hold a password, so it is never shown.
    url: Url,
    prefix: String,
}

fn failed(cause: impl std::fmt::Display) -> Problem {
    let cause: String = cause.to_string().chars().take(QUOTED_CHARS).collect();
    Problem::new(Code::Unavailable, format!("the search server failed: {cause}"))
}

impl Server {
    pub(super) fn new(url: Url, prefix: String) -> anyhow::Result<Self> {
        let http =
            reqwest::Client::builder().connect_timeout(CONNECT_TIMEOUT).read_timeout(READ_TIMEOUT);
        Ok(Self {
            http: http.no_proxy().redirect(reqwest::redirect::Policy::none()).build()?,
            url,
            prefix,
        })
    }

    fn index(&self, name: &str) -> String {
        format!("{}-{name}", self.prefix)
    }

    fn request(&self, method: Method, route: &str) -> RequestBuilder {
        self.http.request(method, format!("{}/{route}", self.url.as_str().trim_end_matches('/')))
    }

    async fn send<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        let broken =
            |error: reqwest::Error| failed(anyhow::Error::new(error.without_url()).root_cause());
        let response = request.send().await.map_err(broken)?;
        let (status, body) = (response.status(), response.bytes().await.map_err(broken)?);
        if status == StatusCode::PAYLOAD_TOO_LARGE {
            return Err(Problem::new(Code::TooLarge, "it is too large for the search server"));
        }
        if !status.is_success() {
            let error: Value = serde_json::from_slice(&body).unwrap_or_default();
            return Err(failed(format!(
                "{status} {}",
                error["error"]["type"].as_str().unwrap_or_default()
            )));
        }
        serde_json::from_slice(&body).map_err(failed)
    }

    async fn post<T: DeserializeOwned>(&self, route: &str, body: &Value) -> Result<T> {
        self.send(self.request(Method::POST, route).json(body)).await
    }

    async fn post_lines<T: DeserializeOwned>(&self, route: &str, lines: Vec<u8>) -> Result<T> {
        self.send(
            self.request(Method::POST, route)
                .header(CONTENT_TYPE, "application/x-ndjson")
                .body(lines),
        )
        .await
    }
}

#[async_trait]
impl Engine for Server {
    fn name(&self) -> &'static str {
        "opensearch"
    }

    fn placement(&self) -> Placement {
        Placement::Leader
    }

    async fn catalogue(&self) -> Result<Catalogue> {
        let request = self.request(Method::GET, &format!("{}/_alias", self.index("*")));
        let mut catalogue = Catalogue::default();
        for (index, about) in self.send::<BTreeMap<String, Value>>(request).await? {
            let Some(name) = index.strip_prefix(&self.index("")) else { continue };
            if about["aliases"].get(&self.prefix).is_some() {
                catalogue.live = Some(name.to_owned());
            }
            catalogue.names.push(name.to_owned());
        }
        Ok(catalogue)
    }

    async fn create(&self, name: &str) -> Result<()> {
        let mut definition = index::definition();
        definition["aliases"] = json!({ format!("{}-write", self.index(name)): {} });
        self.send::<IgnoredAny>(self.request(Method::PUT, &self.index(name)).json(&definition))
            .await
            .map(drop)
    }

    async fn open(&self, name: &str) -> Result<Option<Arc<dyn Index>>> {
        Ok(Some(Arc::new(Remote {
            server: self.clone(),
            alias: format!("{}-write", self.index(name)),
        })))
    }

    async fn switch(&self, name: &str) -> Result<()> {
        let action = |verb: &str, name: &str| json!({ verb: {"index": self.index(name), "alias": self.prefix} });
        let old = self.catalogue().await?.live.map(|live| action("remove", &live));
        let actions = Vec::from_iter(old.into_iter().chain([action("add", name)]));
        self.post::<IgnoredAny>("_aliases", &json!({ "actions": actions })).await.map(drop)
    }

    async fn delete(&self, name: &str) -> Result<()> {
        self.send::<IgnoredAny>(self.request(Method::DELETE, &self.index(name))).await.map(drop)
    }
}
