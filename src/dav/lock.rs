//! LOCK and UNLOCK.

use std::fmt::Write;

use axum::http::StatusCode;
use axum::http::header::ETAG;
use axum::response::{IntoResponse, Response};
use tidemark_protocol::{Code, Problem};
use tidemark_storage::namespace::dav::{ActiveLock, NewLock, Verb};

use super::header::{self, Depth, Root, spell_token};
use super::xml::{self, Element};
use super::{Call, invalid, reply};
use crate::api::conditions::etag;
use crate::service::{Body, Result};

pub(super) const SUPPORTED: &str = "\
    <D:lockentry><D:lockscope><D:exclusive/></D:lockscope><D:locktype><D:write/></D:locktype></D:lockentry>\
    <D:lockentry><D:lockscope><D:shared/></D:lockscope><D:locktype><D:write/></D:locktype></D:lockentry>";

/// The value of `lockdiscovery`.
pub(super) fn discovery(locks: &[ActiveLock], drive: &Root) -> String {
    let mut xml = String::new();
    for ActiveLock { lock, root } in locks {
        _ = write!(
            xml,
            "<D:activelock><D:locktype><D:write/></D:locktype><D:lockscope><D:{}/></D:lockscope>\
            <D:depth>{}</D:depth>{}<D:timeout>Second-{}</D:timeout>\
            <D:locktoken><D:href>{}</D:href></D:locktoken>\
            <D:lockroot><D:href>{}</D:href></D:lockroot></D:activelock>",
            if lock.is_exclusive { "exclusive" } else { "shared" },
            if lock.is_deep { "infinity" } else { "0" },
            lock.owner,
            lock.timeout.as_millis().div_ceil(1000),
            spell_token(lock.token),
            drive.href(root),
        );
    }
    xml
}

impl Call {
    /// With no body it is a refresh.
    pub(super) async fn lock(self, body: Body) -> Result<Response> {
        let (verb, tokens) = match xml::read(body, "lockinfo").await? {
            Some(info) => {
                self.new_lock(&info).map(|new| (Verb::Lock(new.clone()), vec![new.token]))?
            }
            None if self.guard.tokens.is_empty() => {
                return Err(invalid("send a lockinfo, or the lock to refresh in an If header"));
            }
            None => (Verb::Refresh(header::timeout(&self.headers)?), self.guard.tokens.clone()),
        };
        let is_new = matches!(verb, Verb::Lock(_));
        let outcome = self.drive.change(&self.path, self.guard, verb).await?;
        let (mut resource, _) = self.drive.look(&self.path).await?;
        // Some clients take the first lock that they are shown for theirs.
        resource.locks.retain(|active| tokens.contains(&active.lock.token));
        let locks = discovery(&resource.locks, &self.root);
        let xml = format!(
            "{}<D:lockdiscovery>{locks}</D:lockdiscovery></D:prop>\n",
            reply::begin("prop")
        );
        let status = if outcome.created { StatusCode::CREATED } else { StatusCode::OK };
        let token = is_new.then(|| [("lock-token", format!("<{}>", spell_token(tokens[0])))]);
        Ok((token, [(ETAG, etag(resource.tag))], reply::xml(status, xml)).into_response())
    }

    fn new_lock(&self, info: &Element) -> Result<NewLock> {
        let has = |part, choice| info.child(part).is_some_and(|it| it.child(choice).is_some());
        let is_exclusive = has("lockscope", "exclusive");
        if !has("locktype", "write") || is_exclusive == has("lockscope", "shared") {
            return Err(invalid("a lock is a write lock, and either exclusive or shared"));
        }
        let depth = header::depth(&self.headers)?;
        if depth == Depth::One {
            return Err(invalid("a lock has a Depth of 0 or infinity"));
        }
        Ok(NewLock {
            token: header::new_token(),
            is_exclusive,
            is_deep: depth == Depth::Infinity,
            owner: info.child("owner").map(|owner| owner.to_xml(&[])).unwrap_or_default(),
            timeout: header::timeout(&self.headers)?,
        })
    }

    pub(super) async fn unlock(self) -> Result<Response> {
        let given = header::text(&self.headers, "Lock-Token")?;
        let given = given.ok_or_else(|| invalid("send the lock's token as Lock-Token"))?;
        let token = header::parse_token(given.trim_matches(['<', '>']))
            .ok_or_else(|| Problem::new(Code::Conflict, "this server made no such lock"))?;
        self.drive.change(&self.path, self.guard, Verb::Unlock { token, force: false }).await?;
        Ok(StatusCode::NO_CONTENT.into_response())
    }
}
