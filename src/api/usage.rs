//! Quotas, and what counts against them.

use axum::Extension;
use tidemark_protocol::wire;
use utoipa_axum::routes;

use super::audit::Noted;
use super::extract::{Json, Params, Within};
use super::{Result, Routes};
use crate::service::Admin;

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(usage)).routes(routes!(quota, set_quota))
}

/// Get a namespace's size, its owner's quota, and what it takes in the store
#[utoipa::path(get, path = "/v1/namespaces/{ns}/usage", tag = "accounts",
    responses((status = OK, body = wire::Usage)))]
async fn usage(Within(access, _): Within) -> Result<Json<wire::Usage>> {
    Ok(Json(access.usage().await?))
}

/// Get an account's quota, and how much of it is used
#[utoipa::path(get, path = "/v1/admin/users/{name}/quota", tag = "admin",
    responses((status = OK, body = wire::Quota)))]
async fn quota(admin: Admin, params: Params) -> Result<Json<wire::Quota>> {
    Ok(Json(admin.quota(params.text(0).to_owned()).await?))
}

/// Set or lift an account's quota
#[utoipa::path(put, path = "/v1/admin/users/{name}/quota", tag = "admin",
    request_body = wire::Quota, responses((status = OK, body = wire::Quota)))]
async fn set_quota(
    admin: Admin,
    params: Params,
    Json(new): Json<wire::Quota>,
) -> Result<(Extension<Noted>, Json<wire::Quota>)> {
    let noted = Noted(new.quota.map_or("none".into(), |bytes| format!("{bytes} bytes")));
    Ok((Extension(noted), Json(admin.set_quota(params.text(0).to_owned(), new.quota).await?)))
}
