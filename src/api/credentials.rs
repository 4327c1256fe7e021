//! Signing in, and the caller's own password and tokens.

use axum::extract::State;
use axum::http::StatusCode;
use tidemark_protocol::{limits, wire};
use utoipa_axum::routes;

use super::extract::{Authenticated, Json, Params};
use super::{App, Result, Routes};
use crate::auth::Source;

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(login))
        .routes(routes!(change_password))
        .routes(routes!(list_own_tokens, add_own_token))
        .routes(routes!(revoke_own_token))
}

/// Trade a name and a password for a token
#[utoipa::path(post, path = "/v1/login", tag = "accounts", security(()),
    request_body = wire::SignIn, responses((status = OK, body = wire::Credential)))]
async fn login(
    State(app): State<App>,
    source: Source,
    Json(request): Json<wire::SignIn, { limits::SIGN_IN_BYTES }>,
) -> Result<Json<wire::Credential>> {
    Ok(Json(app.service.sign_in(source, request).await?))
}

/// Set or change the caller's password
#[utoipa::path(put, path = "/v1/me/password", tag = "accounts",
    request_body = wire::PasswordChange, responses((status = NO_CONTENT)))]
async fn change_password(
    State(app): State<App>,
    Authenticated(caller): Authenticated,
    source: Source,
    Json(request): Json<wire::PasswordChange, { 2 * limits::SIGN_IN_BYTES }>,
) -> Result<StatusCode> {
    app.service.change_password(&caller, source, request).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// List the caller's tokens
#[utoipa::path(get, path = "/v1/me/tokens", tag = "accounts", responses((status = OK, body = wire::Tokens)))]
async fn list_own_tokens(
    State(app): State<App>,
    Authenticated(caller): Authenticated,
) -> Result<Json<wire::Tokens>> {
    Ok(Json(app.service.own_tokens(&caller).await?))
}

/// Make a token for one of the caller's devices
#[utoipa::path(post, path = "/v1/me/tokens", tag = "accounts",
    request_body = wire::NewToken, responses((status = OK, body = wire::Credential)))]
async fn add_own_token(
    State(app): State<App>,
    Authenticated(caller): Authenticated,
    Json(new): Json<wire::NewToken>,
) -> Result<Json<wire::Credential>> {
    Ok(Json(app.service.add_own_token(caller, new).await?))
}

/// Revoke one of the caller's tokens
#[utoipa::path(delete, path = "/v1/me/tokens/{id}", tag = "accounts", responses((status = NO_CONTENT)))]
async fn revoke_own_token(
    State(app): State<App>,
    Authenticated(caller): Authenticated,
    params: Params,
) -> Result<StatusCode> {
    app.service.revoke_own_token(&caller, params.id(0)?).await?;
    Ok(StatusCode::NO_CONTENT)
}
