//! What a link's visitor can do: list, and download. All content leaves through [`Visit::open`].

use std::sync::Arc;

use tidemark_protocol::wire::{self, AuditEvent, AuditKind};
use tidemark_protocol::{Code, EntryId, Path, Problem};
use tidemark_storage::Paging;
use tidemark_storage::namespace::{Holding, Reached};

use super::access::dead_link;
use super::query::Query;
use super::transfer::Recipient;
use super::zip::Extent;
use super::{Opened, Result, Service, Visit, Zip, now, query, unless_absent};
use crate::auth::Source;

/// What a visitor has sent.
pub(crate) struct Knock<'a> {
    pub(crate) secret: &'a str,
    pub(crate) password: Option<&'a str>,
    pub(crate) pass: Option<&'a str>,
    pub(crate) source: Source,
}

pub(crate) enum Offer {
    /// With its name.
    File(String, Opened),
    Folder(Zip),
}

impl Service {
    /// A link is found to work before its password or its rate is looked at. So one that does not
    /// gives a single answer, whatever it once was.
    pub(crate) async fn admit(self: &Arc<Self>, knock: &Knock<'_>) -> Result<Visit> {
        let visit = self.visit(self.link_key.link_of(knock.secret).ok_or_else(dead_link)?).await?;
        visit.request()?;
        self.check_link_password(&visit, knock).await?;
        Ok(visit)
    }

    async fn check_link_password(&self, visit: &Visit, knock: &Knock<'_>) -> Result<()> {
        let (id, source) = (visit.link.id, knock.source);
        let Some(stored) = &visit.link.password else { return Ok(()) };
        if knock.pass.is_some_and(|pass| self.link_key.honours(id, pass, now())) {
            return Ok(());
        }
        let refusal = || Problem::new(Code::PasswordRequired, "");
        let password = knock.password.ok_or_else(refusal)?;
        if self.link_key.recalls(id, source, password) {
            return Ok(());
        }
        self.link_gate.admit(source, &id.to_string())?;
        if !self.passwords.verify(password, Some(stored.clone())).await? {
            let event =
                AuditEvent::new(now(), AuditKind::Refused, "link.password", &id.to_string());
            self.record(AuditEvent { address: Some(source.to_string()), ..event });
            return Err(refusal());
        }
        self.link_key.remember(id, source, password);
        Ok(())
    }
}

impl Visit {
    /// None if the link has no password.
    pub(crate) fn pass(&self) -> Option<String> {
        self.link.password.as_ref().map(|_| self.scope.service.link_key.pass(self.link.id, now()))
    }

    /// `path` starts at the link's entry, here and below.
    pub(crate) async fn list(mut self, path: Path, paging: Paging) -> Result<wire::PublicListing> {
        let show = |top| query::Show { top, path: path.clone(), paging: paging.clone() };
        let mut listing = self.ask(show).await?;
        if listing.entry.name.is_empty() {
            listing.entry.name = self.scope.root_name();
        }
        Ok(listing)
    }

    pub(crate) async fn open(mut self, path: Path) -> Result<Offer> {
        let Reached { name, holding } =
            self.ask(|top| query::Reach { top, path: path.clone() }).await?;
        let name = name.map_or_else(|| self.scope.root_name(), |name| name.to_string());
        let to = Recipient::Visitor(self.clone());
        Ok(match holding {
            Holding::Leaf(mut leaf) => {
                leaf.version.id = self.scope.service.link_key.mask(self.link.id, leaf.version.id);
                Offer::File(name, Opened::new(to, leaf)?)
            }
            Holding::Folder { entries, descent } => {
                Offer::Folder(Zip { to, name, entries, extent: Extent::Whole(descent) })
            }
        })
    }

    /// The entry may have been carried to another namespace since the visitor was let in.
    async fn ask<Q: Query>(&mut self, about: impl Fn(EntryId) -> Q) -> Result<Q::Answer> {
        if let Some(answer) = unless_absent(self.scope.ask(about(self.link.entry)).await)? {
            return Ok(answer);
        }
        *self = self.scope.service.visit(self.link.id).await?;
        self.scope.ask(about(self.link.entry)).await
    }
}

/// A problem as a visitor may see it. The original can name paths, ids, hashes and nodes.
pub(crate) fn for_visitor(problem: &Problem) -> Problem {
    let detail = match problem.code {
        Code::NotFound => return dead_link(),
        Code::PasswordRequired => "give the link's password by HTTP Basic, with any user name",
        Code::NotAFile => "that is a symlink, which a link does not follow",
        Code::InvalidRequest | Code::InvalidName | Code::PathTooLong | Code::RateLimited => {
            return problem.clone();
        }
        Code::PreconditionFailed => "the file has changed",
        _ => "the server cannot give that now; try again, or tell whoever sent you the link",
    };
    Problem::new(problem.code, detail)
}
