//! Shared folders, and jobs across namespaces.

use axum::extract::State;
use axum::http::StatusCode;
use tidemark_protocol::wire;
use utoipa_axum::routes;

use super::extract::{Authenticated, Json, Paged, Params, Query, Within};
use super::{App, Result, Routes};
use crate::service::query;

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_shares))
        .routes(routes!(leave))
        .routes(routes!(mount))
        .routes(routes!(take_over))
        .routes(routes!(list_members))
        .routes(routes!(set_member, remove_member))
        .routes(routes!(list_mounts))
        .routes(routes!(forwards))
        .routes(routes!(start_job))
        .routes(routes!(list_jobs))
        .routes(routes!(get_job, cancel_job))
}

/// List what the caller shares, belongs to or is invited to
#[utoipa::path(get, path = "/v1/shares", tag = "sharing", params(Paged), responses((status = OK, body = wire::Shares)))]
async fn list_shares(
    State(app): State<App>,
    Authenticated(caller): Authenticated,
    Query(paged): Query<Paged>,
) -> Result<Json<wire::Shares>> {
    Ok(Json(app.service.shares(&caller, paged.paging()?).await?))
}

/// Leave a shared folder, or decline an invitation
#[utoipa::path(delete, path = "/v1/shares/{ns}", tag = "sharing", responses((status = NO_CONTENT)))]
async fn leave(
    State(app): State<App>,
    Authenticated(caller): Authenticated,
    params: Params,
) -> Result<StatusCode> {
    app.service.leave(&caller, params.id(0)?).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Accept an invitation, and put the shared folder in the caller's drive
#[utoipa::path(post, path = "/v1/shares/{ns}/mount", tag = "sharing",
    request_body = wire::NewMount, responses((status = OK, body = wire::Share)))]
async fn mount(
    State(app): State<App>,
    Authenticated(caller): Authenticated,
    params: Params,
    Json(new): Json<wire::NewMount>,
) -> Result<Json<wire::Share>> {
    Ok(Json(app.service.mount(caller, params.id(0)?, new).await?))
}

/// Become the owner of a shared folder
#[utoipa::path(post, path = "/v1/shares/{ns}/ownership", tag = "sharing", responses((status = OK, body = wire::Share)))]
async fn take_over(
    State(app): State<App>,
    Authenticated(caller): Authenticated,
    params: Params,
) -> Result<Json<wire::Share>> {
    Ok(Json(app.service.take_over(caller, params.id(0)?).await?))
}

/// List a namespace's members
#[utoipa::path(get, path = "/v1/namespaces/{ns}/members", tag = "sharing", responses((status = OK, body = wire::Members)))]
async fn list_members(Within(access, _): Within) -> Result<Json<wire::Members>> {
    Ok(Json(access.members().await?))
}

/// Invite an account, change its role, or offer it the namespace
#[utoipa::path(put, path = "/v1/namespaces/{ns}/members/{name}", tag = "sharing",
    request_body = wire::SetMember, responses((status = OK, body = wire::Members)))]
async fn set_member(
    State(app): State<App>,
    Authenticated(caller): Authenticated,
    params: Params,
    Json(set): Json<wire::SetMember>,
) -> Result<Json<wire::Members>> {
    Ok(Json(app.service.set_member(caller, params.id(0)?, params.text(1), Some(set.role)).await?))
}

/// Remove a member, or withdraw an invitation
#[utoipa::path(delete, path = "/v1/namespaces/{ns}/members/{name}", tag = "sharing", responses((status = NO_CONTENT)))]
async fn remove_member(
    State(app): State<App>,
    Authenticated(caller): Authenticated,
    params: Params,
) -> Result<StatusCode> {
    app.service.set_member(caller, params.id(0)?, params.text(1), None).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// List the mounts in a drive
#[utoipa::path(get, path = "/v1/namespaces/{ns}/mounts", tag = "sharing", responses((status = OK, body = wire::Mounts)))]
async fn list_mounts(Within(access, _): Within) -> Result<Json<wire::Mounts>> {
    Ok(Json(wire::Mounts { mounts: access.ask(query::Mounts {}).await? }))
}

/// Find the new ids of entries that were shared or moved out of the namespace
#[utoipa::path(post, path = "/v1/namespaces/{ns}/forwards", tag = "sharing",
    request_body = wire::FormerIds, responses((status = OK, body = wire::Forwards)))]
async fn forwards(
    Within(access, _): Within,
    Json(former): Json<wire::FormerIds>,
) -> Result<Json<wire::Forwards>> {
    Ok(Json(access.forwards(former.file_ids).await?))
}

/// Begin to share a folder, or to move or copy to another namespace
#[utoipa::path(post, path = "/v1/namespaces/{ns}/jobs", tag = "sharing",
    request_body = wire::NewJob, responses((status = OK, body = wire::Job)))]
async fn start_job(
    Within(access, _): Within,
    Json(new): Json<wire::NewJob>,
) -> Result<Json<wire::Job>> {
    Ok(Json(access.start_job(new).await?))
}

/// List the caller's jobs
#[utoipa::path(get, path = "/v1/jobs", tag = "sharing", responses((status = OK, body = wire::Jobs)))]
async fn list_jobs(
    State(app): State<App>,
    Authenticated(caller): Authenticated,
) -> Result<Json<wire::Jobs>> {
    Ok(Json(app.service.jobs(&caller).await?))
}

/// Say how far a job is
#[utoipa::path(get, path = "/v1/jobs/{id}", tag = "sharing", responses((status = OK, body = wire::Job)))]
async fn get_job(
    State(app): State<App>,
    Authenticated(caller): Authenticated,
    params: Params,
) -> Result<Json<wire::Job>> {
    Ok(Json(app.service.job(&caller, params.id(0)?).await?))
}

/// Cancel a job
#[utoipa::path(delete, path = "/v1/jobs/{id}", tag = "sharing", responses((status = NO_CONTENT)))]
async fn cancel_job(
    State(app): State<App>,
    Authenticated(caller): Authenticated,
    params: Params,
) -> Result<StatusCode> {
    app.service.cancel_job(&caller, params.id(0)?).await?;
    Ok(StatusCode::NO_CONTENT)
}
