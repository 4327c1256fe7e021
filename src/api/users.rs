//! What admins do to accounts.

use axum::Extension;
use axum::http::StatusCode;
use tidemark_protocol::wire;
use tidemark_storage::control::Change;
use utoipa_axum::routes;

use super::audit::Noted;
use super::extract::{Json, Paged, Params, Query};
use super::{Result, Routes};
use crate::service::Admin;

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_users, add_user))
        .routes(routes!(delete_user))
        .routes(routes!(undelete_user))
        .routes(routes!(disable_user))
        .routes(routes!(enable_user))
        .routes(routes!(set_role))
        .routes(routes!(reset_password))
        .routes(routes!(list_tokens, add_token))
        .routes(routes!(revoke_token))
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
) -> Result<(Extension<Noted>, Json<wire::Credential>)> {
    let noted = Noted(format!("{} as {}", new.name, new.role.as_str()));
    Ok((Extension(noted), Json(admin.add_account(new).await?)))
}

/// Delete an account. Its keys are destroyed once the retention window has passed
#[utoipa::path(delete, path = "/v1/admin/users/{name}", tag = "admin", responses((status = OK, body = wire::Account)))]
async fn delete_user(admin: Admin, params: Params) -> Result<Json<wire::Account>> {
    Ok(Json(admin.change(params.text(0), Change::Delete).await?))
}

/// Undo the deletion of an account
#[utoipa::path(post, path = "/v1/admin/users/{name}/undelete", tag = "admin", responses((status = OK, body = wire::Account)))]
async fn undelete_user(admin: Admin, params: Params) -> Result<Json<wire::Account>> {
    Ok(Json(admin.change(params.text(0), Change::Undelete).await?))
}

/// Stop an account's tokens and password from working
#[utoipa::path(post, path = "/v1/admin/users/{name}/disable", tag = "admin", responses((status = OK, body = wire::Account)))]
async fn disable_user(admin: Admin, params: Params) -> Result<Json<wire::Account>> {
    Ok(Json(admin.change(params.text(0), Change::SetDisabled(true)).await?))
}

/// Let them work again
#[utoipa::path(post, path = "/v1/admin/users/{name}/enable", tag = "admin", responses((status = OK, body = wire::Account)))]
async fn enable_user(admin: Admin, params: Params) -> Result<Json<wire::Account>> {
    Ok(Json(admin.change(params.text(0), Change::SetDisabled(false)).await?))
}

/// Change an account's role
#[utoipa::path(put, path = "/v1/admin/users/{name}/role", tag = "admin",
    request_body = wire::RoleChange, responses((status = OK, body = wire::Account)))]
async fn set_role(
    admin: Admin,
    params: Params,
    Json(wire::RoleChange { role }): Json<wire::RoleChange>,
) -> Result<(Extension<Noted>, Json<wire::Account>)> {
    let account = admin.change(params.text(0), Change::SetRole(role)).await?;
    Ok((Extension(Noted(role.as_str().to_owned())), Json(account)))
}

/// Set an account's password
#[utoipa::path(put, path = "/v1/admin/users/{name}/password", tag = "admin",
    request_body = wire::PasswordReset, responses((status = OK, body = wire::Account)))]
async fn reset_password(
    admin: Admin,
    params: Params,
    Json(reset): Json<wire::PasswordReset>,
) -> Result<(Extension<Noted>, Json<wire::Account>)> {
    let noted = Noted(if reset.revoke_tokens { "tokens revoked" } else { "" }.into());
    Ok((Extension(noted), Json(admin.reset_password(params.text(0), reset).await?)))
}

/// List an account's tokens
#[utoipa::path(get, path = "/v1/admin/users/{name}/tokens", tag = "admin", responses((status = OK, body = wire::Tokens)))]
async fn list_tokens(admin: Admin, params: Params) -> Result<Json<wire::Tokens>> {
    Ok(Json(admin.tokens(params.text(0)).await?))
}

/// Make a token for one of an account's devices
#[utoipa::path(post, path = "/v1/admin/users/{name}/tokens", tag = "admin",
    request_body = wire::NewToken, responses((status = OK, body = wire::Credential)))]
async fn add_token(
    admin: Admin,
    params: Params,
    Json(new): Json<wire::NewToken>,
) -> Result<(Extension<Noted>, Json<wire::Credential>)> {
    let credential = admin.add_token(params.text(0), &new).await?;
    Ok((Extension(Noted(format!("{} for {}", credential.token_id, new.device))), Json(credential)))
}

/// Revoke anyone's token
#[utoipa::path(delete, path = "/v1/admin/tokens/{id}", tag = "admin", responses((status = NO_CONTENT)))]
async fn revoke_token(admin: Admin, params: Params) -> Result<StatusCode> {
    admin.revoke_token(params.id(0)?).await?;
    Ok(StatusCode::NO_CONTENT)
}
