//! The parts of a request. Each refuses with a problem that names what was wrong.

use std::str::FromStr;
use std::sync::Arc;

use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tidemark_protocol::wire::STALE_HEADER;
use tidemark_protocol::{
    AlbumId, Code, EntryId, NamespaceId, ParseError, Problem, SessionId, limits,
};
use tidemark_storage::Paging;
use utoipa::IntoParams;

use super::{App, Refused, Result, browser, reply};
use crate::auth::Caller;
use crate::service::{Access, Admin, Body, Held, bad_page, blocking_if};

/// JSON up to this long is parsed in place, and counts against nobody.
const LIGHT_BYTES: usize = 64 << 10;

/// A caller who is within their account's rate.
#[derive(Clone)]
pub(super) struct Authenticated(pub(super) Arc<Caller>);

impl FromRequestParts<App> for Authenticated {
    type Rejection = Refused;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let mut caller = authenticate(parts, app).await?;
        if parts.method.is_safe() && parts.headers.get(STALE_HEADER).is_some_and(|it| it == "true")
        {
            Arc::make_mut(&mut caller).accepts_stale = true;
        }
        app.service.limits.request(&caller)?;
        parts.extensions.insert(Self(caller.clone()));
        Ok(Self(caller))
    }
}

pub(super) async fn authenticate(parts: &Parts, app: &App) -> Result<Arc<Caller>> {
    let header = parts.headers.get(AUTHORIZATION).and_then(|header| header.to_str().ok());
    match header.and_then(|header| header.split_once(' ')) {
        Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => {
            Ok(app.service.directory.authenticate(token.trim()).await?)
        }
        // Boxed, so that the future which every request carries stays small.
        _ => Box::pin(browser::caller(parts, app)).await?.ok_or_else(|| {
            Refused::new(Code::Unauthorized, "send a token, as \"Authorization: Bearer TOKEN\"")
        }),
    }
}

impl FromRequestParts<App> for Admin {
    type Rejection = Refused;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        Ok(app.service.admin(&Authenticated::from_request_parts(parts, app).await?.0)?)
    }
}

/// An id that names its namespace.
pub(super) trait Scoped: FromStr<Err = ParseError> + Send {
    fn namespace(&self) -> NamespaceId;
}

impl Scoped for NamespaceId {
    fn namespace(&self) -> NamespaceId {
        *self
    }
}

impl Scoped for EntryId {
    fn namespace(&self) -> NamespaceId {
        self.namespace
    }
}

impl Scoped for AlbumId {
    fn namespace(&self) -> NamespaceId {
        self.namespace
    }
}

impl Scoped for SessionId {
    fn namespace(&self) -> NamespaceId {
        self.namespace
    }
}

/// The route's first parameter, and the caller's access to its namespace.
pub(super) struct Within<T = NamespaceId>(pub(super) Access, pub(super) T);

impl<T: Scoped> FromRequestParts<App> for Within<T> {
    type Rejection = Refused;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let Authenticated(caller) = Authenticated::from_request_parts(parts, app).await?;
        let id: T = Params::from_request_parts(parts, app).await?.id(0)?;
        Ok(Self(app.service.access(caller, id.namespace()).await?, id))
    }
}

/// The route's parameters, decoded once.
pub(super) struct Params(axum::extract::RawPathParams);

impl FromRequestParts<App> for Params {
    type Rejection = Refused;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let params = axum::extract::RawPathParams::from_request_parts(parts, app).await;
        params.map(Self).map_err(|_| Refused::new(Code::InvalidName, "a path must be UTF-8"))
    }
}

impl Params {
    /// Empty if the route has no such parameter.
    pub(super) fn text(&self, index: usize) -> &str {
        self.0.iter().nth(index).map_or("", |(_, value)| value)
    }

    /// A malformed id is one that does not exist.
    pub(super) fn id<T: FromStr<Err: std::fmt::Display>>(&self, index: usize) -> Result<T> {
        let text = self.text(index);
        text.parse()
            .map_err(|error| Refused::new(Code::NotFound, format!("there is no {text:?}: {error}")))
    }
}

/// The query string. A parameter that is empty or `null` counts as absent.
pub(super) struct Query<T>(pub(super) T);

impl<T: DeserializeOwned> FromRequestParts<App> for Query<T> {
    type Rejection = Refused;

    async fn from_request_parts(parts: &mut Parts, _: &App) -> Result<Self> {
        let has_value = |pair: &&str| {
            pair.split_once('=').is_some_and(|(_, value)| !matches!(value, "" | "null"))
        };
        let pairs: Vec<_> =
            parts.uri.query().unwrap_or_default().split('&').filter(has_value).collect();
        let query = pairs.join("&");
        let parsed = serde_path_to_error::deserialize(serde_urlencoded::Deserializer::new(
            url::form_urlencoded::parse(query.as_bytes()),
        ));
        parsed
            .map(Self)
            .map_err(|error| Refused::new(Code::InvalidRequest, format!("bad query: {error}")))
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Paged {
    /// The `nextPage` of the previous reply.
    page: Option<String>,
    /// 1,000 by default, and at most 5,000.
    limit: Option<u64>,
}

impl Paged {
    pub(super) fn paging(self) -> Result<Paging> {
        let from = hex::decode(self.page.unwrap_or_default()).map_err(|_| bad_page())?;
        Ok(Paging { from, limit: page_limit(self.limit)? })
    }
}

pub(super) fn page_limit(limit: Option<u64>) -> Result<usize> {
    match limit {
        None => Ok(limits::DEFAULT_PAGE_ITEMS),
        Some(0) => Err(Refused::new(Code::InvalidRequest, "limit must be at least 1")),
        Some(limit) => Ok(limit.min(limits::PAGE_ITEMS as u64) as usize),
    }
}

/// A JSON body, whatever its `Content-Type` says, or a JSON reply.
pub(super) struct Json<T, const LIMIT: usize = { limits::JSON_BODY_BYTES }>(pub(super) T);

/// A JSON body that may hold long manifests.
pub(super) type LargeJson<T> = Json<T, { limits::MANIFEST_BODY_BYTES }>;

impl<T: DeserializeOwned + Send + 'static, const LIMIT: usize> FromRequest<App> for Json<T, LIMIT> {
    type Rejection = Refused;

    async fn from_request(mut request: Request, app: &App) -> Result<Self> {
        let caller = request.extensions_mut().remove().map(|Authenticated(caller)| caller);
        let body = Body::from_request(request, app).await?;
        let hold = |bytes| match &caller {
            Some(caller) => app.service.limits.upload(caller, bytes as u64),
            None => Ok(None),
        };
        let (bytes, _held) = read_json(body, LIMIT, hold).await?;
        // Holding a body back must not keep a token, or a role, alive.
        if let Some(before) = caller {
            let now = app.service.directory.caller(before.token).await?;
            if before.is_admin() {
                app.service.admin(&now)?;
            }
        }
        blocking_if(bytes.len() > LIGHT_BYTES, move || parse(&bytes)).await.map(Self)
    }
}

/// `hold` counts a heavy body against its sender, before more than a light one's worth is read.
async fn read_json(
    mut body: Body,
    limit: usize,
    hold: impl FnOnce(usize) -> Result<Held, Problem>,
) -> Result<(Bytes, Held)> {
    let too_large =
        || Refused::new(Code::TooLarge, format!("this route takes at most {limit} bytes of JSON"));
    let (bytes, held) = match body.declared_bytes.map(|declared| declared as usize) {
        Some(declared) if declared > limit => return Err(too_large()),
        Some(declared) => {
            let held = if declared > LIGHT_BYTES { hold(declared)? } else { None };
            (body.read(declared).await?, held)
        }
        None => match body.read(LIGHT_BYTES.min(limit) + 1).await? {
            first if first.len() <= LIGHT_BYTES => (first, None),
            first => {
                let held = hold(limit)?;
                let rest = body.read(limit - LIGHT_BYTES).await?;
                ([first, rest].concat().into(), held)
            }
        },
    };
    if bytes.len() > limit { Err(too_large()) } else { Ok((bytes, held)) }
}

fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    serde_json::from_slice(json).map_err(|error| {
        // Tracking the path slows every parse, so only a failed one is repeated with it.
        let located = serde_path_to_error::deserialize::<_, T>(
            &mut serde_json::Deserializer::from_slice(json),
        );
        let cause = located.err().map_or_else(|| error.to_string(), |error| error.to_string());
        Refused::new(Code::InvalidRequest, format!("bad JSON: {cause}"))
    })
}

impl<T: Serialize> IntoResponse for Json<T> {
    fn into_response(self) -> Response {
        reply::json(&self.0)
    }
}
