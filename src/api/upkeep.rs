//! Collection, verification and damage.

use serde::Deserialize;
use tidemark_protocol::{NamespaceId, wire};
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::extract::{Json, Paged, Query, Within};
use super::{Result, Routes};
use crate::jobs::collect::Mode;
use crate::jobs::{maintenance, verify};
use crate::service::{Admin, joined};

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(gc, gc_audit)).routes(routes!(verify)).routes(routes!(damage))
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Pass {
    /// Only say what a pass would do.
    dry_run: Option<bool>,
}

/// Run one pass of expiry and collection now
#[utoipa::path(post, path = "/v1/admin/gc", tag = "admin",
    params(Pass), responses((status = OK, body = wire::GcReport)))]
async fn gc(Admin(service): Admin, Query(pass): Query<Pass>) -> Result<Json<wire::GcReport>> {
    let mode = if pass.dry_run == Some(true) { Mode::DryRun } else { Mode::Now };
    // It goes on if the caller gives up, so that what it did is recorded.
    Ok(Json(joined(tokio::spawn(async move { maintenance::pass(&service, mode).await })).await?))
}

/// List the reports of earlier passes
#[utoipa::path(get, path = "/v1/admin/gc", tag = "admin",
    params(Paged), responses((status = OK, body = wire::GcReports)))]
async fn gc_audit(
    Admin(service): Admin,
    Query(paged): Query<Paged>,
) -> Result<Json<wire::GcReports>> {
    Ok(Json(maintenance::audit(&service, paged.paging()?).await?))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Stretch {
    /// The `nextPage` of the previous reply.
    page: Option<NamespaceId>,
}

/// Read back every retained version, and check the events against the state
#[utoipa::path(post, path = "/v1/admin/verify", tag = "admin",
    params(Stretch), responses((status = OK, body = wire::VerifyReport)))]
async fn verify(
    Admin(service): Admin,
    Query(stretch): Query<Stretch>,
) -> Result<Json<wire::VerifyReport>> {
    Ok(Json(verify::stretch(&service, stretch.page).await?))
}

/// List the versions that are known to be damaged
#[utoipa::path(get, path = "/v1/namespaces/{ns}/damage", tag = "history",
    params(Paged), responses((status = OK, body = wire::Damage)))]
async fn damage(
    Within(access, _): Within,
    Query(paged): Query<Paged>,
) -> Result<Json<wire::Damage>> {
    Ok(Json(access.damage(paged.paging()?).await?))
}
