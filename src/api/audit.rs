//! Records every request to an admin's route, keeps a hang-up from parting an act from its record,
//! and lets admins read the log.

use std::sync::Arc;
use std::time::SystemTime;

use axum::extract::Request;
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use tidemark_protocol::wire::{self, AuditEvent, AuditKind};
use utoipa_axum::routes;

use super::extract::{Json, Paged, Query, authenticate};
use super::{App, Result, Routes};
use crate::service::{Admin, Service, joined};

pub(super) const ADMIN_ROUTES: &str = "/v1/admin/";

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(read_audit))
}

/// An extension of a reply: what an admin asked for, where the path does not say.
#[derive(Clone)]
pub(super) struct Noted(pub(super) String);

/// An extension of a reply: the request could have changed something, and only looked.
#[derive(Clone)]
pub(super) struct OnlyLooked;

/// For routes that act and then record it: each request runs to its end. A handler is otherwise
/// dropped when its caller hangs up, while what it has proposed still happens.
pub(super) fn unbroken(routes: Routes) -> Routes {
    let detach = async |request: Request, next: Next| joined(tokio::spawn(next.run(request))).await;
    routes.route_layer(middleware::from_fn(detach))
}

/// An admin's route, which also runs to its end.
pub(super) async fn recorded(app: App, request: Request, next: Next) -> Response {
    joined(tokio::spawn(async move { run_and_record(&app, request, next).await })).await
}

async fn run_and_record(app: &App, request: Request, next: Next) -> Response {
    let (parts, body) = request.into_parts();
    let caller = authenticate(&parts, app).await;
    let kind = match caller.as_ref().is_ok_and(|caller| caller.is_admin()) {
        true if parts.method.is_safe() => AuditKind::AdminRead,
        true => AuditKind::Admin,
        false => AuditKind::Refused,
    };
    let path = percent_encoding::percent_decode_str(parts.uri.path()).decode_utf8_lossy();
    let action = format!("{} {path}", parts.method);
    let mut event = match &caller {
        Ok(caller) => caller.event(kind, &action, ""),
        Err(_) => AuditEvent::new(SystemTime::now().into(), kind, &action, ""),
    };
    event.address = Some(app.front.source(&parts).to_string());

    let mut pending = Pending { service: app.service.clone(), event };
    // What is recorded as refused must not get a second chance in its handler.
    let mut response = match caller.and_then(|caller| Ok(app.service.admin(&caller)?)) {
        Ok(_) => next.run(Request::from_parts(parts, body)).await,
        Err(refused) => refused.into_response(),
    };
    pending.event.status = Some(response.status().as_u16());
    if let Some(Noted(detail)) = response.extensions_mut().remove() {
        pending.event.detail = detail;
    }
    if let Some(OnlyLooked) = response.extensions_mut().remove() {
        pending.event.kind = AuditKind::AdminRead;
    }
    response
}

/// Recorded when it is dropped, so also after a panic.
struct Pending {
    service: Arc<Service>,
    event: AuditEvent,
}

impl Drop for Pending {
    fn drop(&mut self) {
        self.service.record(self.event.clone());
    }
}

#[derive(Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
struct Filter {
    /// All kinds by default.
    kind: Option<AuditKind>,
}

/// Read the audit log, newest first
#[utoipa::path(get, path = "/v1/admin/audit", tag = "admin", params(Filter, Paged), responses((status = OK, body = wire::AuditLog)))]
async fn read_audit(
    admin: Admin,
    Query(filter): Query<Filter>,
    Query(paged): Query<Paged>,
) -> Result<Json<wire::AuditLog>> {
    Ok(Json(admin.audit(filter.kind, paged.paging()?).await?))
}
