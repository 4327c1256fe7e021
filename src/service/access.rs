//! Who may do what in a namespace. [`Service::access`] decides it, and nothing else does.
//!
//! An [`Access`] lets its holder read. Whatever writes gets its [`Scope`] from [`Access::writing`],
//! and changes the tree through [`Access::propose`], which decides afresh: a request can take
//! hours, and its token may not outlive it.

use std::sync::Arc;

use tidemark_protocol::{Code, NamespaceId, Problem};
use tidemark_storage::namespace::{Action, Done};

use super::{Result, Scope, Service};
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
        let scope = self.scope(id).await?;
        let of_account = (scope.space.record.owner == caller.account.id).then_some(Right::Write);
        match of_account.min(right_of_token(&caller, id)) {
            Some(right) => Ok(Access { caller, scope, right }),
            None => Err(Space::not_found(id)),
        }
    }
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
        service.access(service.directory.caller(self.caller.token).await?, self.scope.id()).await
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
