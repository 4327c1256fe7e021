//! The routes of a link's visitor, who has no token. Every reply passes through [`screen`].

use std::sync::Arc;

use axum::extract::{FromRequestParts, Request};
use axum::http::header::{
    ACCEPT, AUTHORIZATION, CONTENT_RANGE, REFERRER_POLICY, VARY, WWW_AUTHENTICATE,
};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Deserialize;
use tidemark_protocol::{Path, Problem, wire};
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::content::{ZIP, file_reply, zip_reply};
use super::extract::{Json, Paged, Params, Query};
use super::openapi::Bytes;
use super::preview::Preview;
use super::reply::{self, OCTETS};
use super::{App, Refused, Result, Routes};
use crate::service::{Knock, Offer, Visit, for_visitor};

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(follow_link))
        .route_layer(middleware::from_fn(greet_browsers))
        .routes(routes!(list_public_top))
        .routes(routes!(list_public_path))
        .routes(routes!(get_public_path))
        .routes(routes!(get_public_top))
        .layer(middleware::from_fn(screen))
}

/// A browser that opens a link gets the web app, which then asks about the link for itself.
async fn greet_browsers(request: Request, next: Next) -> Response {
    let accepted = request.headers().get(ACCEPT).and_then(|it| it.to_str().ok());
    let is_browser = accepted.is_some_and(|it| it.starts_with("text/html"));
    let is_plain =
        request.method().is_safe() && request.uri().query().is_none_or(|it| !it.contains("pass="));
    let reply =
        if is_browser && is_plain { crate::web::page("../") } else { next.run(request).await };
    ([(VARY, "accept")], reply).into_response()
}

/// Keeps the details of problems from the visitor, and the URL from other sites and from crawlers.
async fn screen(request: Request, next: Next) -> Response {
    // A browser opens its own dialog for Basic, which a page that calls the other routes must avoid.
    let challenge = match request.uri().path().starts_with("/s/") {
        true => r#"Basic realm="Tidemark link", charset="UTF-8""#,
        false => "Password",
    };
    let mut response = next.run(request).await;
    if let Some(problem) = response.extensions_mut().remove::<Arc<Problem>>() {
        let range = response.headers_mut().remove(CONTENT_RANGE).map(|it| [(CONTENT_RANGE, it)]);
        response = (range, Refused::from(for_visitor(&problem))).into_response();
        // The log is the operator's, and gets the cause.
        response.extensions_mut().insert(problem);
    }
    if response.status() == StatusCode::UNAUTHORIZED {
        response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static(challenge));
    }
    response.headers_mut().insert(REFERRER_POLICY, HeaderValue::from_static("no-referrer"));
    response.headers_mut().insert("x-robots-tag", HeaderValue::from_static("noindex, nofollow"));
    response
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Passed {
    /// From a listing. It stands in for the password, which otherwise comes by HTTP Basic.
    pass: Option<String>,
}

/// Someone who has been let in by the route's first parameter.
struct Visitor {
    visit: Visit,
    /// The second parameter.
    path: Path,
    has_pass: bool,
}

impl FromRequestParts<App> for Visitor {
    type Rejection = Refused;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let params = Params::from_request_parts(parts, app).await?;
        let Query(Passed { pass }) = Query::from_request_parts(parts, app).await?;
        let password = basic_password(&parts.headers);
        let knock = Knock {
            secret: params.text(0),
            password: password.as_deref(),
            pass: pass.as_deref(),
            source: app.front.source(parts),
        };
        let (visit, path) = (app.service.admit(&knock).await?, params.text(1));
        Ok(Self { visit, path: path.trim_end_matches('/').parse()?, has_pass: pass.is_some() })
    }
}

fn basic_password(headers: &HeaderMap) -> Option<String> {
    let header = headers.get(AUTHORIZATION)?.to_str().ok()?;
    let (_, pair) = header.split_once(' ').filter(|(it, _)| it.eq_ignore_ascii_case("basic"))?;
    let pair = String::from_utf8(STANDARD.decode(pair.trim()).ok()?).ok()?;
    Some(pair.split_once(':')?.1.to_owned())
}

/// Download a link's file, or its folder as a zip
///
/// A caller whose `Accept` begins with `text/html` gets the link's page.
#[utoipa::path(get, path = "/s/{secret}", tag = "links", security(()),
    params(Passed, ("Range" = Option<String>, Header)),
    responses(
        (status = OK, content((Bytes = OCTETS), (Bytes = ZIP))),
        (status = PARTIAL_CONTENT, body = Bytes, content_type = OCTETS),
        (status = NOT_MODIFIED)))]
async fn follow_link(visitor: Visitor, method: Method, headers: HeaderMap) -> Result<Response> {
    match visitor.visit.open(visitor.path).await? {
        Offer::File(name, file) => {
            Ok(reply::named(file_reply(file, &method, &headers).await?, &name))
        }
        Offer::Folder(zip) => zip_reply(zip, &method).await,
    }
}

/// Download a file below a link's folder, or a subfolder as a zip
#[utoipa::path(get, path = "/v1/public/{secret}/content/{*path}", tag = "links", security(()),
    params(Passed, Preview, ("Range" = Option<String>, Header)),
    responses(
        (status = OK, body = Bytes, content_type = "*/*"),
        (status = PARTIAL_CONTENT, body = Bytes, content_type = "*/*"),
        (status = NOT_MODIFIED)))]
async fn get_public_path(
    visitor: Visitor,
    Query(preview): Query<Preview>,
    method: Method,
    headers: HeaderMap,
) -> Result<Response> {
    preview.apply(follow_link(visitor, method, headers).await?)
}

/// Download a link's file, or its folder as a zip, also in a browser
#[utoipa::path(get, path = "/v1/public/{secret}/content", tag = "links", security(()),
    params(Passed, Preview), responses((status = OK, body = Bytes, content_type = "*/*")))]
async fn get_public_top(
    visitor: Visitor,
    preview: Query<Preview>,
    method: Method,
    headers: HeaderMap,
) -> Result<Response> {
    get_public_path(visitor, preview, method, headers).await
}

/// Get an entry below a link's folder, with a page of its children
#[utoipa::path(get, path = "/v1/public/{secret}/entries/{*path}", tag = "links", security(()),
    params(Passed, Paged), responses((status = OK, body = wire::PublicListing)))]
async fn list_public_path(
    Visitor { visit, path, has_pass }: Visitor,
    Query(paged): Query<Paged>,
) -> Result<Json<wire::PublicListing>> {
    // A pass that could renew itself would never expire.
    let pass = visit.pass().filter(|_| !has_pass);
    Ok(Json(wire::PublicListing { pass, ..visit.list(path, paged.paging()?).await? }))
}

/// Get a link's entry, with a page of a folder's children
#[utoipa::path(get, path = "/v1/public/{secret}/entries", tag = "links", security(()),
    params(Passed, Paged), responses((status = OK, body = wire::PublicListing)))]
async fn list_public_top(
    visitor: Visitor,
    paged: Query<Paged>,
) -> Result<Json<wire::PublicListing>> {
    list_public_path(visitor, paged).await
}
