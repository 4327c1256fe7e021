//! The caller, their namespaces, and what admins do.

use axum::extract::State;
use axum::http::StatusCode;
use tidemark_protocol::wire;
use utoipa_axum::routes;

use super::extract::{Authenticated, Json, Paged, Params, Query, Within};
use super::{App, Result, Routes};
use crate::service::Admin;

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(me))
        .routes(routes!(list_namespaces, add_namespace))
        .routes(routes!(get_namespace))
        .routes(routes!(list_users, add_user))
        .routes(routes!(list_tokens, add_token))
        .routes(routes!(revoke_token))
        .routes(routes!(move_store))
}

/// Say who the caller is
#[utoipa::path(get, path = "/v1/me", tag = "accounts", responses((status = OK, body = wire::Me)))]
async fn me(Authenticated(caller): Authenticated) -> Json<wire::Me> {
    let account = &caller.account;
    Json(wire::Me {
        account_id: account.id,
        name: account.name.clone(),
        home_namespace_id: account.home,
        role: account.role,
    })
}

/// List the caller's namespaces, each with its latest cursor
#[utoipa::path(get, path = "/v1/namespaces", tag = "accounts", params(Paged), responses((status = OK, body = wire::Namespaces)))]
async fn list_namespaces(
    State(app): State<App>,
    Authenticated(caller): Authenticated,
    Query(paged): Query<Paged>,
) -> Result<Json<wire::Namespaces>> {
    Ok(Json(app.service.namespaces(caller, paged.paging()?).await?))
}

/// Make a namespace
#[utoipa::path(post, path = "/v1/namespaces", tag = "accounts",
    request_body = wire::NewNamespace, responses((status = OK, body = wire::Namespace)))]
async fn add_namespace(
    State(app): State<App>,
    Authenticated(caller): Authenticated,
    Json(new): Json<wire::NewNamespace>,
) -> Result<Json<wire::Namespace>> {
    Ok(Json(app.service.add_namespace(caller, new).await?))
}

/// Describe a namespace
#[utoipa::path(get, path = "/v1/namespaces/{ns}", tag = "accounts", responses((status = OK, body = wire::Namespace)))]
async fn get_namespace(Within(access, _): Within) -> Result<Json<wire::Namespace>> {
    Ok(Json(access.describe().await?))
}

/// List the accounts
#[utoipa::path(get, path = "/v1/admin/users", tag = "admin", params(Paged), responses((status = OK, body = wire::Accounts)))]
async fn list_users(admin: Admin, Query(paged): Query<Paged>) -> Result<Json<wire::Accounts>> {
    Ok(Json(admin.accounts(paged.paging()?).await?))
}

/// Make an account, with its home namespace and a first token
#[utoipa::path(post, path = "/v1/admin/users", tag = "admin",
    request_body = wire::NewAccount, responses((status = OK, body = wire::Credential)))]
async fn add_user(
    admin: Admin,
    Json(new): Json<wire::NewAccount>,
) -> Result<Json<wire::Credential>> {
    Ok(Json(admin.add_account(new).await?))
}

/// List an account's tokens
#[utoipa::path(get, path = "/v1/admin/users/{name}/tokens", tag = "admin", responses((status = OK, body = wire::Tokens)))]
async fn list_tokens(admin: Admin, params: Params) -> Result<Json<wire::Tokens>> {
    Ok(Json(admin.tokens(params.text(0).to_owned()).await?))
}

/// Make a token for one of an account's devices
#[utoipa::path(post, path = "/v1/admin/users/{name}/tokens", tag = "admin",
    request_body = wire::NewToken, responses((status = OK, body = wire::Credential)))]
async fn add_token(
    admin: Admin,
    params: Params,
    Json(new): Json<wire::NewToken>,
) -> Result<Json<wire::Credential>> {
    Ok(Json(admin.add_token(params.text(0).to_owned(), new).await?))
}

/// Revoke a token
#[utoipa::path(delete, path = "/v1/admin/tokens/{id}", tag = "admin", responses((status = NO_CONTENT)))]
async fn revoke_token(admin: Admin, params: Params) -> Result<StatusCode> {
    admin.revoke_token(params.id(0)?).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Start a move of a lone node's store, or report on it
#[utoipa::path(post, path = "/v1/admin/store/move", tag = "admin",
    request_body = wire::MoveStore, responses((status = OK, body = wire::StoreMove)))]
async fn move_store(
    admin: Admin,
    Json(request): Json<wire::MoveStore>,
) -> Result<Json<wire::StoreMove>> {
    Ok(Json(admin.move_store(request).await?))
}
