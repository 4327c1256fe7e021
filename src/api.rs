//! The REST front end. A handler parses, calls the service layer and renders; it decides nothing.

mod accounts;
mod albums;
mod audit;
mod backup;
mod body;
mod browser;
mod cluster;
pub(crate) mod conditions;
mod content;
mod credentials;
mod extract;
mod feed;
mod front;
pub(crate) mod headers;
mod health;
mod history;
mod links;
mod openapi;
mod photos;
mod preview;
mod public;
mod records;
mod regions;
mod reply;
mod search;
mod sessions;
mod sharing;
mod tree;
mod tus;
mod upkeep;
mod usage;
mod users;

use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::extract::{MatchedPath, Request, State};
use axum::http::header::{ACCESS_CONTROL_REQUEST_METHOD, CONNECTION};
use axum::http::{HeaderValue, Method};
use axum::middleware::{self, Next};
use axum::response::Response;
use axum::routing::get;
use futures::FutureExt;
use hyper::service::Service as _;
use hyper_util::service::TowerToHyperService;
use tidemark_protocol::{Code, Problem};
use tower_http::cors::{AllowHeaders, AllowOrigin, Any, CorsLayer};
use utoipa_axum::router::OpenApiRouter;

use self::body::BodyRead;
pub(crate) use self::content::file_reply;
pub(crate) use self::front::Front;
pub(crate) use self::reply::Refused;
use self::reply::Result;
use crate::service::Service;

/// What every handler can reach.
pub(crate) struct Shared {
    pub(crate) service: Arc<Service>,
    pub(crate) front: Front,
}

pub(crate) type App = Arc<Shared>;
type Routes = OpenApiRouter<App>;

pub(crate) fn router(
    service: Arc<Service>,
    front: Front,
    cors_origins: Vec<HeaderValue>,
) -> Router {
    let app = Arc::new(Shared { service, front });
    let parts = [
        accounts::routes(),
        audit::unbroken(credentials::routes()),
        audit::unbroken(browser::routes()),
        users::routes(),
        audit::routes(),
        backup::routes(),
        cluster::routes(),
        regions::routes(),
        tree::routes(),
        history::routes(),
        sharing::routes(),
        usage::routes(),
        upkeep::routes(),
        content::routes(),
        audit::unbroken(links::routes()),
        public::routes(),
        sessions::routes(),
        tus::routes(),
        feed::routes(),
        records::routes(),
        search::routes(),
        photos::routes(),
        albums::routes(),
        health::routes(),
    ];
    let (router, document) = parts.into_iter().fold(Routes::new(), Routes::merge).split_for_parts();
    let document = openapi::render(document);
    let router = router
        .merge(crate::web::routes())
        .route("/openapi.json", get(async move || reply::raw_json(document)))
        .fallback(async || {
            Refused::new(Code::NotFound, "there is no such route; /openapi.json lists them")
        })
        .method_not_allowed_fallback(async || {
            Refused::new(Code::MethodNotAllowed, "the Allow header lists this route's methods")
        })
        .merge(crate::dav::routes())
        .layer(middleware::from_fn_with_state(app.clone(), observe))
        .with_state(app);
    if cors_origins.is_empty() { router } else { with_cors(router, cors_origins) }
}

/// The layer takes any OPTIONS for a preflight, but WebDAV and tus have their own use for it.
fn with_cors(router: Router, origins: Vec<HeaderValue>) -> Router {
    let plain = TowerToHyperService::new(router.clone());
    router.layer(cors(origins)).layer(middleware::from_fn(move |request: Request, next: Next| {
        let is_preflight = request.headers().contains_key(ACCESS_CONTROL_REQUEST_METHOD);
        if request.method() == Method::OPTIONS && !is_preflight {
            plain.call(request).left_future()
        } else {
            next.run(request).map(Ok).right_future()
        }
    }))
}

fn cors(origins: Vec<HeaderValue>) -> CorsLayer {
    let origins = if origins.iter().any(|origin| origin == "*") {
        AllowOrigin::any()
    } else {
        origins.into()
    };
    // A wildcard would not cover Authorization.
    let headers = AllowHeaders::mirror_request();
    CorsLayer::new()
        .allow_origin(origins)
        .allow_methods(Any)
        .allow_headers(headers)
        .expose_headers(Any)
}

/// Metrics and logs name a request by its route. Its path may hold a file's name, or a secret.
async fn observe(State(app): State<App>, mut request: Request, next: Next) -> Response {
    const METHODS: [Method; 5] =
        [Method::GET, Method::POST, Method::PUT, Method::DELETE, Method::HEAD];
    let method = METHODS.into_iter().find(|method| method == request.method());
    let matched = request.extensions().get::<MatchedPath>().cloned();
    let start = Instant::now();
    let body_read = BodyRead::track(&mut request);
    let signpost = regions::Signpost::new(&request);
    let mut response = match &matched {
        Some(route) if route.as_str().starts_with(audit::ADMIN_ROUTES) => {
            Box::pin(audit::recorded(app.clone(), request, next)).await
        }
        _ => next.run(request).await,
    };
    signpost.set_up(&app.service, &mut response);
    if body_read.is_some_and(|read| !read.get()) {
        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    }

    let (metrics, seconds) = (&app.service.metrics, start.elapsed().as_secs_f64());
    let (method, route) = (
        method.as_ref().map_or("other", Method::as_str),
        matched.as_ref().map_or("none", MatchedPath::as_str),
    );
    metrics.request_seconds.with_label_values(&[method, route]).observe(seconds);
    let problem = response.extensions().get::<Arc<Problem>>();
    let (status, code) = (response.status().as_u16(), problem.map(|problem| problem.code.as_str()));
    if let Some(code) = code {
        metrics.problems.with_label_values(&[code]).inc();
    }
    match problem.filter(|problem| status >= 500 && problem.code != Code::QuotaExceeded) {
        Some(problem) => tracing::warn!(
            method,
            route,
            status,
            code,
            seconds,
            detail = &*problem.detail,
            "request failed"
        ),
        None => tracing::debug!(method, route, status, code, seconds, "request"),
    }
    response
}
