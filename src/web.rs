//! The web app's files, from `web/app`, which are part of the binary. The app is a client of the
//! REST API like any other, and its page is the same for everyone.
//!
//! A file's URL holds a hash of all of them, so a browser keeps it for good.

mod assets;

use axum::Router;
use axum::extract::Path;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
    X_FRAME_OPTIONS,
};
use axum::http::{HeaderName, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use tower_http::compression::CompressionLayer;

use self::assets::ASSETS;

/// Nothing inline and nothing from elsewhere. With Trusted Types and no policy for them, a browser
/// refuses every way of making markup from a string, so a name cannot become any.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    media-src 'self'; frame-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; \
    frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

const GUARDS: [(HeaderName, &str); 6] = [
    (CONTENT_SECURITY_POLICY, POLICY),
    (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (X_FRAME_OPTIONS, "DENY"),
    (REFERRER_POLICY, "no-referrer"),
    (HeaderName::from_static("cross-origin-opener-policy"), "same-origin"),
    (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
];

pub(crate) fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    Router::new()
        .route("/", get(async || page("")))
        .route("/app/{edition}/{*path}", get(asset))
        .layer(CompressionLayer::new())
}

/// The one page, which is also what a link's visitor gets. `root` is the way from its URL up to the
/// server's, which a proxy may have put below a path.
pub(crate) fn page(root: &str) -> Response {
    let headers = [(CONTENT_TYPE, "text/html; charset=utf-8"), (CACHE_CONTROL, "no-cache")];
    let text = ASSETS.page.replace("/app/@/", &format!("{root}app/{}/", ASSETS.edition));
    (GUARDS, headers, text).into_response()
}

async fn asset(Path((edition, path)): Path<(String, String)>) -> Response {
    let Some((content_type, bytes)) = ASSETS.get(&path) else {
        return (StatusCode::NOT_FOUND, GUARDS, "the web app has no such file\n").into_response();
    };
    // While a cluster is being upgraded, the page may have come from a node of another edition.
    let caching =
        if edition == ASSETS.edition { "public, max-age=31536000, immutable" } else { "no-store" };
    (GUARDS, [(CONTENT_TYPE, content_type), (CACHE_CONTROL, caching)], bytes).into_response()
}
