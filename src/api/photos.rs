//! The timeline of one namespace, that of all the caller's, and thumbnails.

use axum::extract::State;
use axum::http::header::{CACHE_CONTROL, CONTENT_DISPOSITION};
use axum::http::{HeaderValue, StatusCode};
use axum::response::Response;
use serde::Deserialize;
use tidemark_protocol::{Code, EntryId, Period, VersionId, limits, wire};
use tidemark_storage::namespace::timeline::Span;
use tower_http::compression::{CompressionLayer, CompressionLevel};
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::extract::{Authenticated, Json, Params, Query, Within, page_limit};
use super::feed::wait;
use super::front::BaseUrl;
use super::{App, Refused, Result, Routes, openapi, reply};
use crate::photos::Thumbnail;
use crate::service::{Subject, bad_page};

pub(super) fn routes() -> Routes {
    let lists = Routes::new()
        .routes(routes!(photos))
        .routes(routes!(photo_index))
        .routes(routes!(cluster_photos))
        .routes(routes!(deltas))
        .routes(routes!(photo_snapshot))
        .routes(routes!(photo_snapshot_page))
        .routes(routes!(all_photos))
        .routes(routes!(all_photo_index))
        .routes(routes!(all_cluster_photos));
    compressed(lists)
        .routes(routes!(report_timeline))
        .routes(routes!(timelines))
        .routes(routes!(thumbnail))
}

/// For a caller who accepts gzip. Level 1 has fixed codes, which do little for hex.
pub(super) fn compressed(routes: Routes) -> Routes {
    routes.layer(CompressionLayer::new().quality(CompressionLevel::Precise(2)))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Ranged {
    /// From the start of this year, month, day or moment, in local time.
    from: Option<String>,
    /// To the end of this one.
    to: Option<String>,
    /// The `nextPage` of the previous reply.
    page: Option<String>,
    /// At most 5,000. By default 1,000, or all of a cluster.
    limit: Option<u64>,
}

impl Ranged {
    pub(super) fn span(&self) -> Result<Span> {
        let period = |name, text: &Option<String>| {
            let period = text.as_deref().map(str::parse::<Period>).transpose();
            period
                .map_err(|error| Refused::new(Code::InvalidRequest, format!("bad {name}: {error}")))
        };
        let period = Period::between(period("from", &self.from)?, period("to", &self.to)?);
        if period.first_ms > period.last_ms {
            return Err(Refused::new(Code::InvalidRequest, "from is after to"));
        }
        let span = Span::from(period);
        let page = hex::decode(self.page.as_deref().unwrap_or_default()).map_err(|_| bad_page())?;
        Ok(Span { from: span.from.max(page), ..span })
    }

    pub(super) fn limit(&self) -> Result<usize> {
        page_limit(self.limit)
    }

    fn cluster_limit(&self) -> Result<usize> {
        self.limit.map_or(Ok(limits::CLUSTER_PHOTOS as usize), |_| self.limit())
    }
}

/// List photos and videos by the date they were taken
#[utoipa::path(get, path = "/v1/namespaces/{ns}/photos", tag = "photos",
    params(Ranged), responses((status = OK, body = wire::Photos)))]
async fn photos(
    Within(access, _): Within,
    Query(range): Query<Ranged>,
) -> Result<Json<wire::Photos>> {
    Ok(Json(access.photos(None, range.span()?, range.limit()?).await?))
}

/// List the clusters, and count the photos by month and year
#[utoipa::path(get, path = "/v1/namespaces/{ns}/photos/clusters", tag = "photos",
    responses((status = OK, body = wire::PhotoIndex)))]
async fn photo_index(Within(access, _): Within) -> Result<Json<wire::PhotoIndex>> {
    Ok(Json(access.photo_index().await?))
}

/// List a cluster's photos
#[utoipa::path(get, path = "/v1/namespaces/{ns}/photos/clusters/{id}", tag = "photos",
    params(Ranged), responses((status = OK, body = wire::Photos)))]
async fn cluster_photos(
    Within(access, _): Within,
    params: Params,
    Query(range): Query<Ranged>,
) -> Result<Json<wire::Photos>> {
    Ok(Json(
        access.photos(Some(params.text(1).into()), range.span()?, range.cluster_limit()?).await?,
    ))
}

/// List the photos and videos of all the caller's namespaces
#[utoipa::path(get, path = "/v1/photos", tag = "photos",
    params(Ranged), responses((status = OK, body = wire::Photos)))]
async fn all_photos(
    State(app): State<App>,
    Authenticated(caller): Authenticated,
    Query(range): Query<Ranged>,
) -> Result<Json<wire::Photos>> {
    Ok(Json(app.service.library(&caller).await?.photos(None, range.span()?, range.limit()?).await?))
}

/// List clusters over all the caller's namespaces, and count the photos by month and year
#[utoipa::path(get, path = "/v1/photos/clusters", tag = "photos",
    responses((status = OK, body = wire::PhotoIndex)))]
async fn all_photo_index(
    State(app): State<App>,
    Authenticated(caller): Authenticated,
) -> Result<Json<wire::PhotoIndex>> {
    Ok(Json(app.service.library(&caller).await?.index().await?))
}

/// List the photos of one of those clusters
#[utoipa::path(get, path = "/v1/photos/clusters/{id}", tag = "photos",
    params(Ranged), responses((status = OK, body = wire::Photos)))]
async fn all_cluster_photos(
    State(app): State<App>,
    Authenticated(caller): Authenticated,
    params: Params,
    Query(range): Query<Ranged>,
) -> Result<Json<wire::Photos>> {
    let (library, cluster) = (app.service.library(&caller).await?, Some(params.text(0).into()));
    Ok(Json(library.photos(cluster, range.span()?, range.cluster_limit()?).await?))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Since {
    /// The version that the caller has. Absent means that it has none.
    since: Option<u64>,
    /// Seconds to wait while that is still the latest; at most 300.
    wait: Option<f64>,
}

/// Read what has changed in the timeline since a version, or wait for a change
#[utoipa::path(get, path = "/v1/namespaces/{ns}/photos/deltas", tag = "photos",
    params(Since), responses((status = OK, body = wire::Deltas)))]
async fn deltas(
    Within(access, namespace): Within,
    base: BaseUrl,
    Query(poll): Query<Since>,
) -> Result<Json<wire::Deltas>> {
    let deltas = access.deltas(poll.since.unwrap_or_default(), wait(poll.wait)?).await;
    Ok(Json(deltas.map_err(|problem| base.point_to(namespace, "photos/snapshot", problem))?))
}

/// List the version of each of the caller's timelines, or wait for any to change
#[utoipa::path(get, path = "/v1/photos/timelines", tag = "photos",
    params(Since), responses((status = OK, body = wire::Timelines)))]
async fn timelines(
    State(app): State<App>,
    Authenticated(caller): Authenticated,
    Query(poll): Query<Since>,
) -> Result<Json<wire::Timelines>> {
    Ok(Json(app.service.timelines(caller, poll.since, wait(poll.wait)?).await?))
}

/// Take a snapshot of the timeline
#[utoipa::path(get, path = "/v1/namespaces/{ns}/photos/snapshot", tag = "photos",
    responses((status = OK, body = wire::PhotoSnapshot)))]
async fn photo_snapshot(
    Within(access, namespace): Within,
    base: BaseUrl,
) -> Result<Json<wire::PhotoSnapshot>> {
    let snapshot = access.snapshot(Subject::Timeline).await?;
    let page = |page| base.of(namespace, &format!("photos/snapshots/{}/pages/{page}", snapshot.id));
    Ok(Json(wire::PhotoSnapshot {
        snapshot_id: snapshot.id,
        version: snapshot.timeline.unwrap_or_default(),
        photos_count: snapshot.entry_count,
        pages: (0..snapshot.page_count).map(page).collect(),
    }))
}

/// Read a page of a snapshot of the timeline
#[utoipa::path(get, path = "/v1/namespaces/{ns}/photos/snapshots/{id}/pages/{page}", tag = "photos",
    responses((status = OK, body = wire::PhotoSnapshotPage)))]
async fn photo_snapshot_page(Within(access, _): Within, params: Params) -> Result<Response> {
    Ok(reply::raw_json(
        access.snapshot_page(Subject::Timeline, params.id(1)?, params.id(2)?).await?,
    ))
}

/// Report which version of the timeline a client has, so that the deltas before it can go
#[utoipa::path(put, path = "/v1/namespaces/{ns}/photos/clients/{clientId}", tag = "photos",
    request_body = wire::TimelineReport, responses((status = NO_CONTENT)))]
async fn report_timeline(
    Within(access, _): Within,
    params: Params,
    Json(report): Json<wire::TimelineReport>,
) -> Result<StatusCode> {
    access.report_timeline(params.text(1), report.version).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
struct Wanted {
    /// By default the current one. Only with it can the reply be cached.
    version_id: Option<VersionId>,
    /// `small`, the default, is 384 pixels on its longer side, and `large` is 1,600.
    #[param(inline)]
    size: Option<wire::ThumbnailSize>,
}

/// Download an upright JPEG of a photo, of a video's or a RAW file's preview, or else a placeholder
#[utoipa::path(get, path = "/v1/files/{fileId}/thumbnail", tag = "photos",
    params(Wanted), responses((status = OK, body = openapi::Bytes, content_type = "image/jpeg")))]
async fn thumbnail(
    Within(access, file): Within<EntryId>,
    Query(wanted): Query<Wanted>,
) -> Result<Response> {
    let thumbnail =
        access.thumbnail(file, wanted.version_id, wanted.size.unwrap_or_default()).await?;
    let is_drawn = matches!(thumbnail, Thumbnail::Drawn(_));
    let (jpeg, caching) = match thumbnail {
        Thumbnail::Drawn(jpeg) => (jpeg, "private, max-age=31536000, immutable"),
        Thumbnail::Placeholder(jpeg) => (jpeg, "private, max-age=86400"),
        Thumbnail::StandIn(jpeg) => (jpeg, "no-store"),
    };
    let mut response = reply::content("image/jpeg", jpeg.len() as u64, jpeg.into());
    // We encoded it ourselves, so a browser may show it.
    response.headers_mut().remove(CONTENT_DISPOSITION);
    if !is_drawn {
        response.headers_mut().insert(wire::PLACEHOLDER_HEADER, HeaderValue::from_static("true"));
    }
    if wanted.version_id.is_some() {
        response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static(caching));
    }
    Ok(response)
}
