//! The trash, rewinds and copies.

use serde::Deserialize;
use tidemark_protocol::{EntryId, wire};
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::extract::{Json, Paged, Query, Within, page_limit};
use super::{Result, Routes};

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(trash)).routes(routes!(rewind)).routes(routes!(copy))
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
struct Inside {
    /// A folder in the trash, to list what it holds.
    folder_id: Option<EntryId>,
}

/// List what has been deleted and can still be restored
#[utoipa::path(get, path = "/v1/namespaces/{ns}/trash", tag = "history",
    params(Inside, Paged), responses((status = OK, body = wire::Trash)))]
async fn trash(
    Within(access, _): Within,
    Query(inside): Query<Inside>,
    Query(paged): Query<Paged>,
) -> Result<Json<wire::Trash>> {
    Ok(Json(access.trash(inside.folder_id, paged.paging()?).await?))
}

/// Make a folder or the namespace what it was at a time, or preview that
#[utoipa::path(post, path = "/v1/namespaces/{ns}/rewind", tag = "history",
    request_body = wire::Rewind, responses((status = OK, body = wire::Rewound)))]
async fn rewind(
    Within(access, _): Within,
    Json(request): Json<wire::Rewind>,
) -> Result<Json<wire::Rewound>> {
    let listed = page_limit(request.limit)?;
    Ok(Json(access.rewind(request, listed).await?))
}

/// Copy a file or a folder, moving no content
#[utoipa::path(post, path = "/v1/namespaces/{ns}/copy", tag = "tree",
    request_body = wire::CopyEntry, responses((status = OK, body = wire::Copied)))]
async fn copy(
    Within(access, _): Within,
    Json(request): Json<wire::CopyEntry>,
) -> Result<Json<wire::Copied>> {
    Ok(Json(access.copy(request).await?))
}
