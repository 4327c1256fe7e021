//! What admins do to a pair of regions, and how a client is sent to the other.

use std::sync::Arc;

use axum::extract::Request;
use axum::http::header::LOCATION;
use axum::http::uri::PathAndQuery;
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use tidemark_protocol::wire::{self, OTHER_REGION_HEADER};
use tidemark_protocol::{Code, Problem};
use utoipa_axum::routes;

use super::extract::Json;
use super::{Refused, Result, Routes};
use crate::service::{Admin, Service};

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(region_status))
        .routes(routes!(invite_region))
        .routes(routes!(handover))
        .routes(routes!(promote))
        .routes(routes!(unpair))
}

/// What a reply needs of its request to point to the other region.
pub(super) struct Signpost {
    route: Option<PathAndQuery>,
    is_wanted: bool,
}

impl Signpost {
    pub(super) fn new(request: &Request) -> Self {
        let is_wanted = request.headers().contains_key(OTHER_REGION_HEADER);
        Self { route: request.uri().path_and_query().cloned(), is_wanted }
    }

    pub(super) fn set_up(self, service: &Service, response: &mut Response) {
        let problem = response.extensions().get::<Arc<Problem>>();
        let is_redirect = problem.is_some_and(|problem| problem.code == Code::WrongRegion);
        let is_answer = self.is_wanted && response.status().is_success();
        if !is_redirect && !is_answer {
            return;
        }
        let outposts = service.outposts_there();
        if is_redirect {
            let Some(home) = outposts.first().filter(|_| !service.is_promoting()) else {
                let detail = "this region is not the home, and cannot yet say which is; try again";
                *response = Refused::new(Code::Unavailable, detail).into_response();
                return;
            };
            let location =
                format!("{}{}", home.url, self.route.as_ref().map_or("/", |it| it.as_str()));
            response.headers_mut().extend(HeaderValue::try_from(location).map(|it| (LOCATION, it)));
        }
        let listed = outposts.iter().map(|it| match &it.fingerprint {
            Some(fingerprint) => format!("{} {fingerprint}", it.url),
            None => it.url.clone(),
        });
        if let Ok(listed) = Vec::from_iter(listed).join(", ").try_into() {
            response.headers_mut().insert(OTHER_REGION_HEADER, listed);
        }
    }
}

/// Describe this region, the other, and the lag between them
#[utoipa::path(get, path = "/v1/admin/regions", tag = "admin", responses((status = OK, body = wire::RegionStatus)))]
async fn region_status(Admin(service): Admin) -> Result<Json<wire::RegionStatus>> {
    Ok(Json(service.region_status().await?))
}

/// Check a witness, and make a ticket for a second region to pair with
#[utoipa::path(post, path = "/v1/admin/regions/tickets", tag = "admin",
    request_body = wire::InviteRegion, responses((status = OK, body = wire::RegionInvitation)))]
async fn invite_region(
    Admin(service): Admin,
    Json(invite): Json<wire::InviteRegion>,
) -> Result<Json<wire::RegionInvitation>> {
    Ok(Json(service.invite_region(invite).await?))
}

/// Make the other region the home, losing nothing
#[utoipa::path(post, path = "/v1/admin/regions/handover", tag = "admin",
    request_body = wire::Handover, responses((status = OK, body = wire::HandedOver)))]
async fn handover(
    Admin(service): Admin,
    Json(handover): Json<wire::Handover>,
) -> Result<Json<wire::HandedOver>> {
    Ok(Json(service.hand_over(handover).await?))
}

/// Fence the other region, and make this one the home of everything
#[utoipa::path(post, path = "/v1/admin/regions/promote", tag = "admin",
    request_body = wire::Promote, responses((status = OK, body = wire::Promotion)))]
async fn promote(
    Admin(service): Admin,
    Json(promote): Json<wire::Promote>,
) -> Result<Json<wire::Promotion>> {
    Ok(Json(service.promote(promote.name).await?))
}

/// Fence the other region for good, and go on alone
#[utoipa::path(post, path = "/v1/admin/regions/unpair", tag = "admin",
    request_body = wire::Unpair, responses((status = NO_CONTENT)))]
async fn unpair(Admin(service): Admin, Json(unpair): Json<wire::Unpair>) -> Result<StatusCode> {
    service.unpair(unpair.force).await?;
    Ok(StatusCode::NO_CONTENT)
}
