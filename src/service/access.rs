//! Who may do what in a namespace. [`Service::access`] decides it, and nothing else does.
//!
//! An [`Access`] lets its holder read. Whatever writes gets its [`Scope`] from [`Access::writing`],
//! and changes the tree through [`Access::propose`], which decides afresh: a request can take
//! hours, and its token may not outlive it.
//!
//! A [`Visit`] lets a link's visitor read one entry, on the right of the link's maker.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tidemark_protocol::wire::MemberRole;
use tidemark_protocol::{Code, LinkId, NamespaceId, Problem};
use tidemark_storage::control::{Account, Link};
use tidemark_storage::namespace::{Action, Done};

use super::{Result, Scope, Service, Source, now, query, unless_absent};
use crate::auth::{Caller, Space};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Right {
    Read,
    Write,
}

/// A caller's leave to work in one namespace, as it stood when it was given.
#[derive(Clone)]
pub(crate) struct Access {
    pub(super) caller: Arc<Caller>,
    pub(super) scope: Scope,
    right: Right,
}

impl Service {
    pub(crate) async fn access(
        self: &Arc<Self>,
        caller: Arc<Caller>,
        id: NamespaceId,
    ) -> Result<Access> {
        let mut scope = self.scope(id).await?;
        if right_of_account(&caller.account, &scope).is_none() {
            // They may have joined a moment ago, through another node.
            Box::pin(self.groups.read_control(|_| Ok(()))).await?;
            scope = self.scope(id).await?;
        }
        if !caller.accepts_stale {
            scope.source = Source::Home;
        }
        let of_account = right_of_account(&caller.account, &scope);
        match of_account.min(right_of_token(&caller, id)) {
            Some(right) => Ok(Access { caller, scope, right }),
            None => Err(Space::not_found(id)),
        }
    }
}

fn right_of_account(account: &Account, scope: &Scope) -> Option<Right> {
    scope.space.roster.role_of(&scope.space.record, account.id).map(|role| match role {
        MemberRole::Owner | MemberRole::Editor => Right::Write,
        MemberRole::Viewer => Right::Read,
    })
}

/// A token can only narrow what its account may do.
fn right_of_token(caller: &Caller, id: NamespaceId) -> Option<Right> {
    let right = if caller.bounds.read_only { Right::Read } else { Right::Write };
    caller.bounds.namespace.is_none_or(|only| only == id).then_some(right)
}

impl Access {
    /// The caller's access as it is now. It costs two lookups in memory, unless something changed.
    pub(crate) async fn confirm(&self) -> Result<Self> {
        let service = &self.scope.service;
        let caller = service.directory.caller(self.caller.token).await?;
        let mut access = service.access(caller, self.scope.id()).await?;
        access.scope.source = self.scope.source;
        Ok(access)
    }

    pub(crate) fn is_owner(&self) -> bool {
        self.scope.space.record.owner == self.caller.account.id
    }

    /// The namespace, to store things in.
    pub(crate) fn writing(&self) -> Result<&Scope> {
        match self.right {
            Right::Write => Ok(&self.scope),
            Right::Read => {
                Err(Problem::new(Code::Forbidden, "you may read this namespace, but not change it"))
            }
        }
    }

    /// Proposes a change, if the caller may still write.
    pub(crate) async fn propose(&self, action: Action) -> Result<Done> {
        self.confirm().await?.writing()?.propose(action).await
    }
}

/// A visitor's leave to read a link's entry, and what is below it.
#[derive(Clone)]
pub(crate) struct Visit {
    pub(super) link: Arc<Link>,
    pub(super) scope: Scope,
    entry_seen: Instant,
}

/// The one answer for a link that is unknown, revoked, expired or dormant.
pub(super) fn dead_link() -> Problem {
    let detail = "there is nothing here; the link may be mistyped, expired or revoked";
    Problem::new(Code::NotFound, detail)
}

impl Service {
    /// The secret and the password are for the caller to check.
    pub(super) async fn visit(self: &Arc<Self>, id: LinkId) -> Result<Visit> {
        let link = self.directory.link(id).await?.0.clone();
        match unless_absent(self.visit_in_place(id).await)? {
            Some(visit) => Ok(visit),
            None if Box::pin(self.repoint_link(&link)).await? => self.visit_in_place(id).await,
            None => Err(dead_link()),
        }
    }

    async fn visit_in_place(self: &Arc<Self>, id: LinkId) -> Result<Visit> {
        let entry_seen = Instant::now();
        let (link, scope) = self.standing_link(id).await?;
        scope.ask(query::PathOf { id: link.entry }).await?;
        Ok(Visit { link, scope, entry_seen })
    }

    /// A link that works if its entry is there. It costs lookups in memory, as a rule.
    async fn standing_link(self: &Arc<Self>, id: LinkId) -> Result<(Arc<Link>, Scope)> {
        let (link, maker) = &*self.directory.link(id).await?;
        let scope = self.scope(link.entry.namespace).await?.at_home();
        let may_read = maker.is_active() && right_of_account(maker, &scope).is_some();
        if may_read && !link.has_expired(now()) {
            Ok((link.clone(), scope))
        } else {
            Err(dead_link())
        }
    }
}

impl Visit {
    /// Succeeds while the link works. To see its entry takes a quorum, so that is done less often.
    pub(super) async fn confirm(&mut self) -> Result<()> {
        const ENTRY_TRUSTED: Duration = Duration::from_secs(1);
        let (service, id) = (&self.scope.service, self.link.id);
        if self.entry_seen.elapsed() < ENTRY_TRUSTED {
            service.standing_link(id).await?;
        } else {
            *self = service.visit(id).await?;
        }
        Ok(())
    }
}
