//! Making, listing and revoking read-only links. A link outlasts the token that made it, and a list
//! shows its URL, so all of this takes a token with no bounds.

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use tidemark_protocol::wire::{self, AuditKind, Kind, LinkState};
use tidemark_protocol::{Code, EntryId, LinkId, NamespaceId, Problem, limits};
use tidemark_storage::control::{Change, Link, Warrant};
use tidemark_storage::namespace::Target;
use tidemark_storage::{Page, Paging};

use super::{Access, Result, Service, now, query, unless_absent};
use crate::auth::Caller;

/// Links of a list that are looked up at once.
const PARALLEL_LINKS: usize = 32;

impl Access {
    /// `base` is what the URL begins with, here and below.
    pub(crate) async fn add_link(
        &self,
        entry: EntryId,
        new: wire::NewLink,
        base: &str,
    ) -> Result<wire::Link> {
        let (service, caller) = (&self.scope.service, &self.caller);
        let warrant = service.own_warrant(caller)?;
        if new.expires_in == Some(0) {
            return Err(Problem::new(Code::InvalidRequest, "a link lasts at least a second"));
        }
        let listing = query::Listing { target: Target::Id(entry), paging: Paging::first(0) };
        if !matches!(self.ask(listing).await?.entry.kind, Kind::File | Kind::Folder) {
            let detail = "a link leads to a file or a folder; give the one that this points at";
            return Err(Problem::new(Code::NotAFile, detail));
        }
        let password = match &new.password {
            Some(text) => Some(service.passwords.hash(text).await?),
            None => None,
        };
        let (id, maker, created_at) = (LinkId(rand::random()), caller.account.id, now());
        let expires_at = new.expires_in.map(|seconds| created_at + Duration::from_secs(seconds));
        let link = Link { id, maker, entry, created_at, expires_at, password };
        service.change_account(maker, warrant, Change::AddLink(link.clone())).await?;
        service.audit(caller, AuditKind::Sharing, "link.add", &format!("{id} to {entry}"));
        service.describe_link(caller, link, base).await
    }

    /// Whoever made them.
    pub(crate) async fn links(&self, paging: Paging, base: &str) -> Result<wire::Links> {
        let (service, id) = (&self.scope.service, self.scope.id());
        self.caller.unbounded()?;
        if !self.is_owner() {
            let detail = "only a namespace's owner may list all the links into it";
            return Err(Problem::new(Code::Forbidden, detail));
        }
        let page = service.groups.read_control(move |it| it.links_into(id, &paging)).await?;
        service.describe_links(&self.caller, page, base).await
    }
}

impl Service {
    pub(crate) async fn own_links(
        self: &Arc<Self>,
        caller: &Arc<Caller>,
        paging: Paging,
        base: &str,
    ) -> Result<wire::Links> {
        caller.unbounded()?;
        let maker = caller.account.id;
        let page = self.groups.read_control(move |it| it.links_of(maker, &paging)).await?;
        self.describe_links(caller, page, base).await
    }

    /// For its maker, or the owner of the namespace that it leads into. No rate holds it back: only as
    /// many reach the log as links were made.
    pub(crate) async fn revoke_link(
        self: &Arc<Self>,
        caller: &Arc<Caller>,
        id: LinkId,
    ) -> Result<()> {
        caller.unbounded()?;
        let absent = || Problem::new(Code::NotFound, format!("there is no link {id}"));
        let link = self.groups.read_control(move |it| it.link(id)).await?.ok_or_else(absent)?;
        let warrant = if link.maker == caller.account.id {
            Warrant::Token(caller.token)
        } else {
            let access = unless_absent(self.access(caller.clone(), link.entry.namespace).await)?;
            access.filter(Access::is_owner).ok_or_else(absent).map(|_| Warrant::Admin)?
        };
        self.change_account(link.maker, warrant, Change::RevokeLink(id)).await?;
        self.audit(caller, AuditKind::Sharing, "link.revoke", &format!("{id} to {}", link.entry));
        Ok(())
    }

    /// After a share or a move, so that the owner of the new place can list and revoke them.
    pub(super) async fn repoint_links(self: &Arc<Self>, source: NamespaceId) -> Result<()> {
        let mut from = Some(Vec::new());
        while let Some(start) = from {
            let paging = Paging { from: start, limit: limits::DEFAULT_PAGE_ITEMS };
            let page = self.groups.read_control(move |it| it.links_into(source, &paging)).await?;
            let repoint = |link: Link| async move { self.repoint_link(&link).await.map(drop) };
            let links = stream::iter(page.records).map(Ok).boxed();
            links.try_for_each_concurrent(PARALLEL_LINKS, repoint).await?;
            from = page.next;
        }
        Ok(())
    }

    /// Gives whether its entry had been carried to another namespace.
    pub(super) async fn repoint_link(self: &Arc<Self>, link: &Link) -> Result<bool> {
        let Some(entry) = self.forwarded(link.entry).await? else { return Ok(false) };
        let change = Change::RepointLink(link.id, entry);
        Ok(unless_absent(self.change_account(link.maker, Warrant::Admin, change).await)?.is_some())
    }

    async fn describe_links(
        self: &Arc<Self>,
        caller: &Arc<Caller>,
        page: Page<Link>,
        base: &str,
    ) -> Result<wire::Links> {
        let next_page = page.token();
        let links = stream::iter(page.records).map(|link| self.describe_link(caller, link, base));
        Ok(wire::Links { links: links.buffered(PARALLEL_LINKS).try_collect().await?, next_page })
    }

    /// The URL is kept from a namespace's owner, since its maker may take the entry elsewhere.
    async fn describe_link(
        self: &Arc<Self>,
        caller: &Arc<Caller>,
        link: Link,
        base: &str,
    ) -> Result<wire::Link> {
        let Link { id, maker, created_at, expires_at, .. } = link;
        let (state, entry) = match unless_absent(self.visit(id).await) {
            Ok(Some(visit)) => (LinkState::Active, visit.link.entry),
            Ok(None) if link.has_expired(now()) => (LinkState::Expired, link.entry),
            Ok(None) => (LinkState::Dormant, link.entry),
            Err(problem) if problem.code == Code::WrongRegion => (LinkState::Active, link.entry),
            Err(problem) => return Err(problem),
        };
        let path = async {
            let access = self.access(caller.clone(), entry.namespace).await?.any_copy();
            access.ask(query::PathOf { id: entry }).await
        };
        let path = unless_absent(path.await)?;
        Ok(wire::Link {
            link_id: id,
            url: (maker == caller.account.id).then(|| [base, &self.link_key.secret(id)].concat()),
            maker: self.groups.read_control(move |control| control.account(maker)).await?.name,
            state,
            file_id: path.is_some().then_some(entry),
            path,
            has_password: link.password.is_some(),
            created_at,
            expires_at,
        })
    }
}
