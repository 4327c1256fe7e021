//! The WebDAV front end (RFC 4918, class 2), at `/dav/`. It parses, calls the service layer and
//! renders. Conditions and locks are decided with the change itself, in the shard's log.

mod content;
mod header;
mod lock;
mod propfind;
mod proppatch;
mod reply;
mod xml;

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::header::{ALLOW, AUTHORIZATION};
use axum::http::{HeaderMap, Method, Uri};
use axum::response::{IntoResponse, Response};
use axum::routing::any;
use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;
use tidemark_protocol::{Case, Code, Path, Problem};
use tidemark_storage::namespace::dav::Guard;

use self::header::Root;
use crate::api::App;
use crate::auth::Caller;
use crate::service::{Body, Drive, Result, Service, Transfer};

const METHODS: &str =
    "OPTIONS, GET, HEAD, PUT, DELETE, MKCOL, COPY, MOVE, PROPFIND, PROPPATCH, LOCK, UNLOCK";

/// A folder is the same with and without its slash, since Explorer follows no redirect.
pub(crate) fn routes() -> Router<App> {
    let paths = ["/dav", "/dav/", "/dav/{*path}"].into_iter();
    paths.fold(Router::new(), |router, path| router.route(path, any(serve)))
}

/// A request from someone who has been let in.
struct Call {
    drive: Drive,
    root: Root,
    path: Path,
    guard: Guard,
    method: Method,
    headers: HeaderMap,
}

async fn serve(
    State(app): State<App>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Body,
) -> Response {
    // Office asks this before it has any credentials.
    if method == Method::OPTIONS {
        return ([("dav", "1, 2"), ("ms-author-via", "DAV")], [(ALLOW, METHODS)]).into_response();
    }
    let answer = async {
        let caller = authenticate(&app.service, &headers).await?;
        app.service.limits.request(&caller)?;
        let root = Root::new(app.front.path_prefix());
        let path = header::decode(&uri.path()[header::ROOT.len()..])?;
        let guard = header::guard(&headers, &root, &path)?;
        let drive = app.service.drive(caller).await?;
        Call { drive, root, path, guard, method, headers }.answer(body).await
    };
    answer.await.unwrap_or_else(|problem| reply::refusal(problem, ""))
}

/// By a token alone: a password would cost a slow hash for each request.
async fn authenticate(service: &Service, headers: &HeaderMap) -> Result<Arc<Caller>> {
    let refused = || {
        let detail = "sign in with your account's name, and a valid token as the password; \
            `tidemark token add NAME` makes one";
        Problem::new(Code::Unauthorized, detail)
    };
    let header = headers.get(AUTHORIZATION).and_then(|header| header.to_str().ok());
    let (scheme, given) = header.and_then(|it| it.split_once(' ')).ok_or_else(refused)?;
    if scheme.eq_ignore_ascii_case("bearer") {
        return service.directory.authenticate(given.trim()).await;
    }
    let pair = STANDARD_PAD_INDIFFERENT.decode(given.trim()).ok();
    let pair = pair.filter(|_| scheme.eq_ignore_ascii_case("basic")).ok_or_else(refused)?;
    // Older clients send Latin-1.
    let pair = String::from_utf8(pair)
        .unwrap_or_else(|error| encoding_rs::mem::decode_latin1(error.as_bytes()).into_owned());
    let (name, token) = pair.split_once(':').ok_or_else(refused)?;
    let name = Case::Insensitive.fold(name);
    match service.directory.authenticate(token.trim()).await {
        Ok(caller) if Case::Insensitive.fold(&caller.account.name) == name => Ok(caller),
        Err(problem) if problem.code != Code::Unauthorized => Err(problem),
        _ => Err(refused()),
    }
}

impl Call {
    /// Each method is boxed, so that no request carries the largest one's future.
    async fn answer(self, body: Body) -> Result<Response> {
        match self.method.as_str() {
            "GET" | "HEAD" => Box::pin(self.get()).await,
            "PUT" => Box::pin(self.put(body)).await,
            "PROPFIND" => Box::pin(self.propfind(body)).await,
            "PROPPATCH" => Box::pin(self.proppatch(body)).await,
            "MKCOL" => Box::pin(self.make_folder(body)).await,
            "DELETE" => Box::pin(self.delete()).await,
            "COPY" => Box::pin(self.carry(Transfer::Copy)).await,
            "MOVE" => Box::pin(self.carry(Transfer::Move)).await,
            "LOCK" => Box::pin(self.lock(body)).await,
            "UNLOCK" => Box::pin(self.unlock()).await,
            _ => Err(Problem::new(Code::MethodNotAllowed, "the Allow header lists the methods")),
        }
    }
}

fn invalid(detail: impl Into<Box<str>>) -> Problem {
    Problem::new(Code::InvalidRequest, detail)
}
