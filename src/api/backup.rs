//! Backups, and the master key.

use axum::Extension;
use tidemark_protocol::wire;
use utoipa_axum::routes;

use super::audit::Noted;
use super::extract::{Json, Params};
use super::{Result, Routes};
use crate::service::Admin;

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(take_backup))
        .routes(routes!(backup_report))
        .routes(routes!(rotate_master_key))
}

/// Start a backup
#[utoipa::path(post, path = "/v1/admin/backups", tag = "admin",
    request_body = wire::TakeBackup, responses((status = OK, body = wire::BackupReport)))]
async fn take_backup(
    admin: Admin,
    Json(request): Json<wire::TakeBackup>,
) -> Result<(Extension<Noted>, Json<wire::BackupReport>)> {
    let noted = Noted(request.url.clone());
    Ok((Extension(noted), Json(admin.take_backup(request).await?)))
}

/// Say how far a backup is, on the node that was asked for it
#[utoipa::path(get, path = "/v1/admin/backups/{idempotencyKey}", tag = "admin", responses((status = OK, body = wire::BackupReport)))]
async fn backup_report(admin: Admin, params: Params) -> Result<Json<wire::BackupReport>> {
    Ok(Json(admin.backup_report(params.text(0)).await?))
}

/// Replace the master key on every node
#[utoipa::path(post, path = "/v1/admin/key/rotate", tag = "admin", responses((status = OK, body = wire::KeyRotation)))]
async fn rotate_master_key(Admin(service): Admin) -> Result<Json<wire::KeyRotation>> {
    Ok(Json(service.cluster.rotate_master_key().await?))
}
