//! The methods that read and change the tree.

use std::fmt::Write;

use axum::http::header::{CONTENT_TYPE, ETAG, LAST_MODIFIED};
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use tidemark_protocol::wire::PathFailure;
use tidemark_protocol::{Code, Problem};
use tidemark_storage::namespace::dav::{Clause, Shape, State, Term, Verb};

use super::header::{self, Depth};
use super::xml::escape;
use super::{Call, invalid, reply};
use crate::api::conditions::etag;
use crate::api::file_reply;
use crate::api::headers::{check_plain, content_digest, http_date, number, parse_mtime};
use crate::service::{Body, Carried, Checksum, Result, Transfer};

const FOLDER_TEXT: &str = "This is a WebDAV folder. Open it with a file manager, or with rclone.\n";

/// By the extension. A script gets none, so that no page of this origin can be made to load one.
pub(super) fn content_type(name: &str) -> &'static str {
    let guess = mime_guess::from_path(name).first_raw();
    guess.filter(|kind| !kind.ends_with("script")).unwrap_or("application/octet-stream")
}

/// ownCloud's header, which rclone sends if its source knows the hash. Other algorithms are ignored.
fn owncloud_checksum(headers: &HeaderMap) -> Result<Option<Checksum>> {
    let given = header::text(headers, "OC-Checksum")?.and_then(|it| it.split_once(':'));
    let Some((algorithm, digits)) = given else { return Ok(None) };
    let digest = || hex::decode(digits).map_err(|_| invalid("OC-Checksum must be ALGORITHM:HEX"));
    Ok(match algorithm.to_ascii_uppercase().as_str() {
        "SHA1" => Some(Checksum::sha1(digest()?)),
        "SHA256" => Some(Checksum::sha256(digest()?)),
        _ => None,
    })
}

impl Call {
    pub(super) async fn get(self) -> Result<Response> {
        self.check_if().await?;
        let file = match self.drive.open(&self.path).await {
            Err(problem) if problem.code == Code::NotAFile => {
                return self.get_folder(problem).await;
            }
            file => file?,
        };
        let mut response = match file_reply(file, &self.method, &self.headers).await {
            Ok(response) => response,
            Err(refused) => return Err(Problem::clone(&refused.0)),
        };
        if response.status().is_success() {
            let kind = HeaderValue::from_static(content_type(self.path.as_str()));
            response.headers_mut().insert(CONTENT_TYPE, kind);
        }
        Ok(response)
    }

    /// For a read. A change has its guard checked in its commit.
    pub(super) async fn check_if(&self) -> Result<()> {
        if self.guard.clauses.is_empty() && self.guard.unmodified_since.is_none() {
            return Ok(());
        }
        let mut guard = self.guard.clone();
        guard.precondition = Default::default();
        Box::pin(self.drive.check(&self.path, guard)).await
    }

    async fn get_folder(&self, problem: Problem) -> Result<Response> {
        let (folder, _) = self.drive.look(&self.path).await?;
        if folder.shape == Shape::File {
            return Err(problem);
        }
        let modified = http_date(folder.modified).map(|date| [(LAST_MODIFIED, date)]);
        Ok(([(ETAG, etag(folder.tag))], modified, FOLDER_TEXT).into_response())
    }

    pub(super) async fn put(self, mut body: Body) -> Result<Response> {
        let Self { drive, path, guard, headers, .. } = self;
        check_plain(&headers)?;
        // Finder sends no Content-Length, and some proxies pass such a body on as an empty one.
        if let Some(expected) = number(&headers, "X-Expected-Entity-Length")? {
            body = body.expecting(expected);
        }
        let mtime = header::text(&headers, "X-OC-Mtime")?.map(parse_mtime).transpose()?;
        let checksums = [content_digest(&headers)?, owncloud_checksum(&headers)?];
        let checksums = checksums.into_iter().flatten().collect();
        let outcome = drive.put(&path, guard, (mtime, checksums), body).await?;
        let tag = outcome.version.map(|version| [(ETAG, etag(version))]);
        let accepted = mtime.map(|_| [("x-oc-mtime", "accepted")]);
        Ok((reply::made(outcome.created), tag, accepted, ()).into_response())
    }

    pub(super) async fn make_folder(self, mut body: Body) -> Result<Response> {
        if !body.is_at_end().await? {
            return Err(Problem::new(Code::UnsupportedMediaType, "MKCOL takes no body"));
        }
        self.drive.change(&self.path, self.guard, Verb::MakeFolder).await?;
        Ok(StatusCode::CREATED.into_response())
    }

    pub(super) async fn delete(self) -> Result<Response> {
        self.check_whole().await?;
        self.drive.change(&self.path, self.guard, Verb::Delete).await?;
        Ok(StatusCode::NO_CONTENT.into_response())
    }

    /// A client that means to spare a folder's children must not lose them.
    async fn check_whole(&self) -> Result<()> {
        if header::depth(&self.headers)? != Depth::Infinity
            && self.drive.look(&self.path).await?.0.shape != Shape::File
        {
            return Err(invalid("a folder is moved or deleted whole, so Depth must be infinity"));
        }
        Ok(())
    }

    pub(super) async fn carry(mut self, mut transfer: Transfer) -> Result<Response> {
        let destination = header::text(&self.headers, "Destination")?;
        let to = self.root.resolve(destination.ok_or_else(|| invalid("send a Destination"))?)?;
        let overwrite = match header::text(&self.headers, "Overwrite")? {
            None | Some("T" | "t") => true,
            Some("F" | "f") => false,
            Some(_) => return Err(invalid("Overwrite must be T or F")),
        };
        match (transfer, header::depth(&self.headers)?) {
            (Transfer::Move, _) => self.check_whole().await?,
            (_, Depth::Zero) => transfer = Transfer::ShallowCopy,
            (_, Depth::One) => return Err(invalid("a copy has a Depth of 0 or infinity")),
            (_, Depth::Infinity) => {}
        }
        // Clients show the destination's lock without saying that it is the destination's.
        let is_token = |term: &Term| !term.is_negated && matches!(term.state, State::Locked(_));
        let of_tokens = self.guard.clauses.iter().filter(|it| it.terms.iter().all(is_token));
        let twins = of_tokens.filter(|clause| clause.path == self.path).cloned();
        let twins = Vec::from_iter(twins.map(|clause| Clause { path: to.clone(), ..clause }));
        self.guard.clauses.extend(twins);

        let Carried { created, version, failures } =
            self.drive.carry(transfer, [&self.path, &to], overwrite, self.guard).await?;
        if failures.is_empty() {
            let tag = version.map(|version| [(ETAG, etag(version))]);
            return Ok((reply::made(created), tag, ()).into_response());
        }
        let mut xml = String::new();
        for PathFailure { path, code, detail } in failures {
            let status = StatusCode::from_u16(code.status()).unwrap_or(StatusCode::CONFLICT);
            _ = write!(
                xml,
                "<D:response><D:href>{}</D:href>{}\
                <D:responsedescription>{}</D:responsedescription></D:response>",
                self.root.href(&path),
                reply::status_line(status),
                escape(&detail)
            );
        }
        Ok(reply::multistatus(&xml))
    }
}
