//! Change records for outside consumers, and their named checkpoints.

use axum::http::StatusCode;
use serde::Deserialize;
use tidemark_protocol::wire::{self, Record};
use tidemark_protocol::{Code, Problem};
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::extract::{Json, Params, Query, Within, page_limit};
use super::feed::wait;
use super::front::BaseUrl;
use super::{Refused, Result, Routes};
use crate::service::Start;

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(records))
        .routes(routes!(list_consumers))
        .routes(routes!(save_consumer, drop_consumer))
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
struct Reading {
    /// A `nextCursor`, a `transactionEnd` or a snapshot's cursor. Absent means from the first event.
    cursor: Option<String>,
    /// In place of a cursor: go on from the checkpoint of this name.
    consumer: Option<String>,
    /// The version of the records that the reader understands; 1 by default.
    schema_version: Option<u32>,
    /// 1,000 by default, and at most 5,000.
    limit: Option<u64>,
    /// Seconds to wait if there is no record yet; at most 300.
    wait: Option<f64>,
}

/// Read change records, with the values before and after, or wait for some
#[utoipa::path(get, path = "/v1/namespaces/{ns}/records", tag = "feed",
    params(Reading), responses((status = OK, body = wire::Records)))]
async fn records(
    Within(access, namespace): Within,
    base: BaseUrl,
    Query(reading): Query<Reading>,
) -> Result<Json<wire::Records>> {
    if let Some(other) = reading.schema_version.filter(|it| *it != Record::SCHEMA_VERSION) {
        let detail =
            format!("this server has records of version {}, not {other}", Record::SCHEMA_VERSION);
        return Err(Refused::new(Code::InvalidRequest, detail));
    }
    let start = match (reading.cursor, reading.consumer) {
        (None, None) => Start::Beginning,
        (Some(cursor), None) => Start::At(cursor.parse().map_err(Problem::from)?),
        (None, Some(name)) => Start::Saved(name),
        _ => {
            return Err(Refused::new(
                Code::InvalidRequest,
                "give a cursor or a consumer, not both",
            ));
        }
    };
    let records = access.records(start, page_limit(reading.limit)?, wait(reading.wait)?).await;
    Ok(Json(records.map_err(|problem| base.point_to(namespace, "snapshot", problem))?))
}

/// List the caller's consumers, and how far behind each is
#[utoipa::path(get, path = "/v1/namespaces/{ns}/consumers", tag = "feed",
    responses((status = OK, body = wire::Consumers)))]
async fn list_consumers(Within(access, _): Within) -> Result<Json<wire::Consumers>> {
    Ok(Json(access.consumers().await?))
}

/// Make a consumer, or move its checkpoint
#[utoipa::path(put, path = "/v1/namespaces/{ns}/consumers/{name}", tag = "feed",
    request_body = wire::Checkpoint, responses((status = OK, body = wire::Consumer)))]
async fn save_consumer(
    Within(access, _): Within,
    params: Params,
    Json(checkpoint): Json<wire::Checkpoint>,
) -> Result<Json<wire::Consumer>> {
    Ok(Json(access.save_consumer(params.text(1), checkpoint).await?))
}

/// Delete a consumer, so that no events are kept for it
#[utoipa::path(delete, path = "/v1/namespaces/{ns}/consumers/{name}", tag = "feed",
    responses((status = NO_CONTENT)))]
async fn drop_consumer(Within(access, _): Within, params: Params) -> Result<StatusCode> {
    access.drop_consumer(params.text(1)).await?;
    Ok(StatusCode::NO_CONTENT)
}
