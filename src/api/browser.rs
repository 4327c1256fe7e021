//! A browser's session: its cookie, and what keeps other sites from using it.
//!
//! The cookie is `SameSite=Strict`, but a neighbouring host or port is the same site. So it counts
//! only where the browser does not say that another origin asked, and for a write only with a
//! header that no form can send and that CORS never allows together with cookies.

use std::sync::Arc;

use axum::extract::{FromRequestParts, State};
use axum::http::header::{COOKIE, SET_COOKIE};
use axum::http::request::Parts;
use axum::http::{HeaderName, StatusCode};
use axum::response::IntoResponse;
use tidemark_protocol::{Code, limits, wire};
use utoipa_axum::routes;

use super::extract::Json;
use super::{App, Refused, Result, Routes};
use crate::auth::{Caller, Source, Stamp};

const PROOF: &str = "tidemark-web";

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(get_session, begin_session, end_session))
}

/// None if the request has no cookie of ours.
pub(super) async fn caller(parts: &Parts, app: &App) -> Result<Option<Arc<Caller>>> {
    let name = cookie_name(app);
    let headers = parts.headers.get_all(COOKIE).iter();
    // Another program's cookie on this host need not be ASCII.
    let cookies = headers.flat_map(|header| header.as_bytes().split(|&byte| byte == b';'));
    let mut pairs = cookies.filter_map(|pair| str::from_utf8(pair).ok()?.trim().split_once('='));
    let Some((_, cookie)) = pairs.find(|pair| pair.0 == name) else { return Ok(None) };
    check_origin(parts)?;
    Ok(Some(app.service.session(cookie).await?))
}

fn check_origin(parts: &Parts) -> Result<()> {
    let site = parts.headers.get("sec-fetch-site");
    if site.is_some_and(|site| site != "same-origin" && site != "none") {
        return Err(Refused::new(Code::Forbidden, "a page of another origin must use a token"));
    }
    if !parts.method.is_safe() && !parts.headers.contains_key(PROOF) {
        let detail = "a write by a browser's session needs the header \"Tidemark-Web: 1\"";
        return Err(Refused::new(Code::Forbidden, detail));
    }
    Ok(())
}

/// Under TLS the prefix keeps a neighbouring host from planting one.
fn cookie_name(app: &App) -> &'static str {
    if app.front.is_secure() { "__Host-tidemark" } else { "tidemark" }
}

fn set_cookie(app: &App, value: &str, seconds: u64) -> [(HeaderName, String); 1] {
    let (name, secure) = (cookie_name(app), if app.front.is_secure() { "; Secure" } else { "" });
    let flags = format!("Max-Age={seconds}; Path=/; HttpOnly; SameSite=Strict{secure}");
    [(SET_COOKIE, format!("{name}={value}; {flags}"))]
}

/// A request of the app's own, and whoever is signed in there.
struct Browser(Option<Arc<Caller>>);

impl FromRequestParts<App> for Browser {
    type Rejection = Refused;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        // Also with no cookie, or another site could sign its visitor in to an account of its own.
        check_origin(parts)?;
        match caller(parts, app).await {
            Err(Refused(problem)) if problem.code == Code::Unauthorized => Ok(Self(None)),
            caller => caller.map(Self),
        }
    }
}

/// Say who is signed in, in this browser
#[utoipa::path(get, path = "/v1/session", tag = "accounts", security(()),
    responses((status = OK, body = wire::BrowserSession)))]
async fn get_session(Browser(caller): Browser) -> Json<wire::BrowserSession> {
    Json(wire::BrowserSession { me: caller.map(|caller| caller.describe()) })
}

/// Sign a browser in, with a cookie
#[utoipa::path(post, path = "/v1/session", tag = "accounts", security(()),
    params(("Tidemark-Web" = String, Header)),
    request_body = wire::NewSession, responses((status = OK, body = wire::BrowserSession)))]
async fn begin_session(
    State(app): State<App>,
    _: Browser,
    source: Source,
    Json(new): Json<wire::NewSession, { limits::SIGN_IN_BYTES }>,
) -> Result<impl IntoResponse> {
    let (caller, cookie) = app.service.begin_session(source, new).await?;
    let cookie = set_cookie(&app, &cookie, Stamp::Session.lasts().as_secs());
    Ok((cookie, Json(wire::BrowserSession { me: Some(caller.describe()) })))
}

/// Sign a browser out, and revoke its session's token
#[utoipa::path(delete, path = "/v1/session", tag = "accounts", security(()),
    params(("Tidemark-Web" = String, Header)), responses((status = NO_CONTENT)))]
async fn end_session(
    State(app): State<App>,
    Browser(caller): Browser,
) -> Result<impl IntoResponse> {
    if let Some(caller) = caller {
        app.service.revoke_own_token(&caller, caller.token).await?;
    }
    // Thumbnails are otherwise kept for good.
    Ok((StatusCode::NO_CONTENT, set_cookie(&app, "", 0), [("clear-site-data", "\"cache\"")]))
}
