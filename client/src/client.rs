//! One attempt at a request, and the loop of attempts that makes a call.
//!
//! Only a problem document or a whole, well-formed body counts as the server's answer. Anything
//! else is transport trouble, and moves the client on to the next URL. Deadlines are on progress:
//! a transfer may take any time while its bytes keep moving.

use std::convert::Infallible;
use std::error::Error as StdError;
use std::io::Read;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytes::Bytes;
use flate2::read::GzDecoder;
use futures::StreamExt;
use reqwest::header::{
    AUTHORIZATION, CONTENT_ENCODING, CONTENT_LENGTH, HeaderName, HeaderValue, LOCATION, RETRY_AFTER,
};
use reqwest::{Body, StatusCode};
use serde::de::DeserializeOwned;
use tidemark_protocol::Problem;
use tidemark_protocol::wire::{OTHER_REGION_HEADER, STALE_HEADER};
use tokio::sync::Notify;

use crate::endpoints::{Endpoint, Endpoints};
use crate::request::{Request, Target};
use crate::retry::Retries;
use crate::throttle::Throttle;
use crate::tls::Rejection;
use crate::{Config, Error, Result, ServerUrl, Trouble};

const OTHER_REGION: HeaderName = HeaderName::from_static(OTHER_REGION_HEADER);

/// Several times the largest page that the limits allow.
const JSON_REPLY_BYTES: usize = 256 << 20;

/// A connection to one Tidemark service. Clones share its sockets, limits and choice of URL.
#[derive(Clone)]
pub struct Client(Arc<Shared>);

struct Shared {
    config: Config,
    authorization: HeaderValue,
    endpoints: Endpoints,
    contact: AtomicBool,
    up: Throttle,
    down: Throttle,
}

impl Client {
    /// Checks the settings, and connects to nothing yet.
    pub fn new(config: Config) -> Result<Self> {
        if config.urls.is_empty() {
            return Err(Error::Invalid("no server URL was given".to_owned()));
        }
        if let Some(url) = config.urls.iter().find(|url| url.is_exposed() && !config.allow_http) {
            return Err(Error::Exposed(Box::new(url.clone())));
        }
        let mut authorization = HeaderValue::try_from(format!("Bearer {}", config.token))
            .map_err(|_| Error::Invalid("the token has a control character in it".to_owned()))?;
        authorization.set_sensitive(true);
        Ok(Self(Arc::new(Shared {
            authorization,
            endpoints: Endpoints::new(&config)?,
            contact: AtomicBool::new(false),
            up: Throttle::new(config.upload_limit),
            down: Throttle::new(config.download_limit),
            config,
        })))
    }

    /// The URL that the next request will try first.
    pub fn url(&self) -> ServerUrl {
        self.0.endpoints.current().url.clone()
    }

    pub(crate) fn url_count(&self) -> usize {
        self.0.endpoints.count()
    }

    pub fn config(&self) -> &Config {
        &self.0.config
    }

    /// Whether anything that might be the server has ever taken a request.
    pub(crate) fn has_made_contact(&self) -> bool {
        self.0.contact.load(Relaxed)
    }

    pub(crate) async fn call<T: DeserializeOwned>(&self, request: Request) -> Result<T> {
        self.call_with(request, Reply::json).await
    }

    /// For a route that answers with no body.
    pub(crate) async fn call_for_effect(&self, request: Request) -> Result<()> {
        self.call_with(request, Reply::empty).await
    }

    pub(crate) async fn call_with<T, F: Future<Output = Result<T>>>(
        &self,
        request: Request,
        read: impl Fn(Reply) -> F,
    ) -> Result<T> {
        let mut retries = Retries::default();
        loop {
            match async { read(self.attempt(&request).await?).await }.await {
                Ok(answer) => return Ok(answer),
                Err(error) if error.is_outcome_unknown() && !request.repeatable => {
                    return Err(error);
                }
                Err(error) => retries.after(self, error).await?,
            }
        }
    }

    /// Sends the request once, and on to its home if that is the other region. Gives the reply if its
    /// status is a success.
    pub(crate) async fn attempt(&self, request: &Request) -> Result<Reply> {
        let endpoints = &self.0.endpoints;
        let mut reply = self.send(endpoints.choose(request), request, None).await?;
        if let Some(location) = reply.other_home()
            && let Some(home) = endpoints.redirected(request, location)
        {
            reply = self.send(home, request, Some(location.to_owned())).await?;
        }
        if reply.status().is_success() { Ok(reply) } else { Err(reply.refusal().await) }
    }

    async fn send(
        &self,
        to: Arc<Endpoint>,
        request: &Request,
        at: Option<String>,
    ) -> Result<Reply> {
        let node = Node { client: self.clone(), endpoint: to };
        let sent = node.send(request, at).await;
        let contact = match &sent {
            Ok(response) => {
                response.status().is_server_error()
                    || response.headers().contains_key(OTHER_REGION_HEADER)
            }
            Err(error) => error.is_outcome_unknown(),
        };
        self.0.contact.fetch_or(contact, Relaxed);
        let reply = Reply { node, response: sent? };
        if let Some(listed) = reply.header(OTHER_REGION) {
            self.0.endpoints.learn(&reply.node.endpoint, listed, self.config());
        }
        Ok(reply)
    }
}

pub(crate) fn root_cause(error: &dyn StdError) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

/// The URL that one attempt uses.
struct Node {
    client: Client,
    endpoint: Arc<Endpoint>,
}

impl Node {
    fn url(&self) -> &ServerUrl {
        &self.endpoint.url
    }

    /// `at` is where a redirect has pointed, on this node.
    async fn send(&self, request: &Request, at: Option<String>) -> Result<reqwest::Response> {
        let shared = &self.client.0;
        let (pool, method) = (&self.endpoint.pool, request.method.clone());
        let mut builder = match &request.target {
            Target::Route(route) => pool
                .request(method, format!("{}{route}", self.url()))
                .header(AUTHORIZATION, &shared.authorization),
            Target::Signed(url) => pool.request(method, at.as_ref().unwrap_or(url)),
        };
        if shared.endpoints.is_curious() {
            builder = builder.header(OTHER_REGION, "?");
        }
        if shared.config.accept_stale {
            builder = builder.header(STALE_HEADER, "true");
        }
        for (name, value) in &request.headers {
            builder = builder.header(name, value);
        }
        let moved = Arc::new(Notify::new());
        if !request.method.is_safe() {
            let length: usize = request.body.iter().map(Bytes::len).sum();
            let body = self.paced(request.body.clone(), moved.clone());
            builder = builder.header(CONTENT_LENGTH, length).body(body);
        }
        let silence = shared.config.stall_timeout + request.wait;
        let mut response = std::pin::pin!(builder.send());
        loop {
            tokio::select! {
                biased;
                response = &mut response => return response.map_err(|error| self.broken(error)),
                () = moved.notified() => {}
                () = tokio::time::sleep(silence) => return Err(self.stalled(silence)),
            }
        }
    }

    /// A body that keeps to the upload limit, and tells `moved` each time the socket takes more.
    fn paced(&self, pieces: Vec<Bytes>, moved: Arc<Notify>) -> Body {
        let client = self.client.clone();
        let step = client.0.up.slice_bytes();
        let slices = pieces.into_iter().flat_map(move |piece| {
            (0..piece.len())
                .step_by(step)
                .map(move |at| piece.slice(at..piece.len().min(at + step)))
        });
        Body::wrap_stream(futures::stream::iter(slices).then(move |slice| {
            let (client, moved) = (client.clone(), moved.clone());
            async move {
                client.0.up.pass(slice.len()).await;
                moved.notify_one();
                Ok::<_, Infallible>(slice)
            }
        }))
    }

    fn abandon(&self) {
        self.client.0.endpoints.abandon(&self.endpoint);
    }

    fn trouble(&self, trouble: Trouble, detail: String, retry_after: Option<Duration>) -> Error {
        self.abandon();
        Error::Transport { url: self.url().to_string(), trouble, detail, retry_after }
    }

    fn stalled(&self, silence: Duration) -> Error {
        self.trouble(Trouble::Stalled, format!("nothing moved for {silence:.0?}"), None)
    }

    fn broken(&self, error: reqwest::Error) -> Error {
        if let Some(Rejection { fingerprint, reason }) = Rejection::within(&error) {
            self.abandon();
            let url = Box::new(self.url().clone());
            return Error::Certificate { url, fingerprint: *fingerprint, reason: reason.clone() };
        }
        if error.is_builder() {
            return Error::Invalid(root_cause(&error));
        }
        let trouble = if error.is_connect() { Trouble::Unreachable } else { Trouble::Cut };
        self.trouble(trouble, root_cause(&error.without_url()), None)
    }
}

/// A response whose body is still to be read.
pub(crate) struct Reply {
    node: Node,
    response: reqwest::Response,
}

impl Reply {
    pub(crate) fn status(&self) -> StatusCode {
        self.response.status()
    }

    pub(crate) fn header(&self, name: HeaderName) -> Option<&str> {
        self.response.headers().get(name)?.to_str().ok()
    }

    /// The next piece of the body, within the download limit.
    pub(crate) async fn piece(&mut self) -> Result<Option<Bytes>> {
        let shared = &self.node.client.0;
        let silence = shared.config.stall_timeout;
        let piece = tokio::time::timeout(silence, self.response.chunk())
            .await
            .map_err(|_| self.node.stalled(silence))?
            .map_err(|error| self.node.broken(error))?;
        shared.down.pass(piece.as_ref().map_or(0, Bytes::len)).await;
        Ok(piece)
    }

    pub(crate) async fn bytes(&mut self, limit: usize) -> Result<Vec<u8>> {
        let mut body = Vec::new();
        while let Some(piece) = self.piece().await? {
            if piece.len() > limit - body.len() {
                return Err(self.foreign(format!("it sent more than {limit} bytes")));
            }
            body.extend_from_slice(&piece);
        }
        Ok(body)
    }

    pub(crate) async fn json<T: DeserializeOwned>(self) -> Result<T> {
        self.json_where(|_| true).await
    }

    /// For an answer that must also fit the request.
    pub(crate) async fn json_where<T: DeserializeOwned>(
        mut self,
        fits: impl FnOnce(&T) -> bool,
    ) -> Result<T> {
        let mut body = self.bytes(JSON_REPLY_BYTES).await?;
        if self.header(CONTENT_ENCODING) == Some("gzip") {
            let packed = std::mem::take(&mut body);
            let unpacked =
                GzDecoder::new(&packed[..]).take(JSON_REPLY_BYTES as u64).read_to_end(&mut body);
            unpacked.map_err(|error| self.foreign(format!("bad gzip ({error})")))?;
        }
        let answer = serde_json::from_slice(&body).map_err(|error| match self.status() {
            status if status.is_success() => self.foreign(format!("bad JSON ({error})")),
            status => self.foreign(format!("HTTP {status}")),
        })?;
        if !fits(&answer) {
            return Err(self.foreign("the answer does not fit the request"));
        }
        self.node.client.0.contact.store(true, Relaxed);
        Ok(answer)
    }

    async fn empty(mut self) -> Result<()> {
        self.bytes(0).await.map(drop)
    }

    pub(crate) fn foreign(&self, detail: impl Into<String>) -> Error {
        self.node.trouble(Trouble::Foreign, detail.into(), self.retry_after())
    }

    fn retry_after(&self) -> Option<Duration> {
        let text = self.header(RETRY_AFTER)?;
        text.parse().map(Duration::from_secs).ok().or_else(|| {
            let then = jiff::fmt::rfc2822::parse(text).ok()?.timestamp();
            then.duration_since(jiff::Timestamp::now()).try_into().ok()
        })
    }

    /// Where a region says that the home is. No other redirect is followed.
    fn other_home(&self) -> Option<&str> {
        let is_ours =
            self.status() == StatusCode::TEMPORARY_REDIRECT && self.header(OTHER_REGION).is_some();
        self.header(LOCATION).filter(|_| is_ours)
    }

    async fn refusal(self) -> Error {
        let home =
            self.other_home().and_then(|url| url.split_once("/v1/")?.0.parse::<ServerUrl>().ok());
        if let Some(url) =
            home.filter(|url| url.is_exposed() && !self.node.client.config().allow_http)
        {
            return Error::Exposed(url.into());
        }
        if let Some(location) = self.header(LOCATION).filter(|_| self.other_home().is_none()) {
            return self.foreign(format!("it redirects to {location}, which is not followed"));
        }
        if self.status() == StatusCode::SERVICE_UNAVAILABLE {
            self.node.abandon();
        }
        let retry_after = self.retry_after();
        let is_too_large = self.status() == StatusCode::PAYLOAD_TOO_LARGE;
        match self.json::<Problem>().await {
            Ok(problem) => Error::Problem { problem: Box::new(problem), retry_after },
            // No retry helps, and smaller requests still pass.
            Err(_) if is_too_large => {
                let detail =
                    "a proxy in front of the server refuses a request of this size; lift its limit";
                Problem::new(tidemark_protocol::Code::TooLarge, detail).into()
            }
            Err(error) => error,
        }
    }
}
