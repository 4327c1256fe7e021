//! What admins do to the cluster.

use std::time::Duration;

use axum::http::StatusCode;
use serde::Deserialize;
use tidemark_protocol::wire;
use utoipa_axum::routes;

use super::extract::{Json, Params, Query};
use super::{Result, Routes};
use crate::service::Admin;

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(cluster_status))
        .routes(routes!(invite))
        .routes(routes!(grow))
        .routes(routes!(remove_node))
}

#[derive(Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
struct Detail {
    /// Have each replica digest all of its state, and compare them.
    #[serde(default)]
    digests: bool,
}

/// Describe the nodes and the shards
#[utoipa::path(get, path = "/v1/admin/cluster", tag = "admin", params(Detail), responses((status = OK, body = wire::ClusterStatus)))]
async fn cluster_status(
    Admin(service): Admin,
    Query(detail): Query<Detail>,
) -> Result<Json<wire::ClusterStatus>> {
    Ok(Json(service.cluster.status(detail.digests).await?))
}

/// Make a ticket for one node to join with
#[utoipa::path(post, path = "/v1/admin/cluster/tickets", tag = "admin",
    request_body = wire::Invite, responses((status = OK, body = wire::Invitation)))]
async fn invite(
    Admin(service): Admin,
    Json(invite): Json<wire::Invite>,
) -> Result<Json<wire::Invitation>> {
    Ok(Json(service.cluster.invite(Duration::from_secs(invite.expires_in)).await?))
}

/// Add shards
#[utoipa::path(post, path = "/v1/admin/cluster/shards", tag = "admin",
    request_body = wire::Grow, responses((status = ACCEPTED)))]
async fn grow(Admin(service): Admin, Json(grow): Json<wire::Grow>) -> Result<StatusCode> {
    service.cluster.grow(grow.shards).await?;
    Ok(StatusCode::ACCEPTED)
}

/// Start to move a node's replicas elsewhere, and then remove it
#[utoipa::path(delete, path = "/v1/admin/cluster/nodes/{id}", tag = "admin", responses((status = ACCEPTED)))]
async fn remove_node(Admin(service): Admin, params: Params) -> Result<StatusCode> {
    service.cluster.remove(params.text(0)).await?;
    Ok(StatusCode::ACCEPTED)
}
