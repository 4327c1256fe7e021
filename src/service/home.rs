//! With two regions, only the home answers for a namespace or for the accounts, and only under its
//! lease. Every read and write passes through here. A cluster with no pair pays one comparison.
//!
//! The role is checked together with the read or in apply, and the lease afterwards. So whatever is
//! answered was true at a moment when the other region could not yet have been promoted.

use std::sync::Arc;

use tidemark_protocol::{Code, Problem};
use tidemark_storage::control::{self, Command};
use tidemark_storage::namespace::{Action, Done};
use tidemark_storage::region::{Reign, Subject};
use tidemark_storage::shard;

use super::query::{self, Query};
use super::{Access, Result, Scope, Service};
use crate::auth::Caller;

/// Which copy a read may come from.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Source {
    Home,
    /// This region's, whatever its role.
    AnyCopy,
}

fn is_elsewhere<T>(result: &Result<T>) -> bool {
    result.as_ref().is_err_and(|problem| problem.code == Code::WrongRegion)
}

impl Scope {
    pub(crate) fn at_home(&self) -> Self {
        Self { source: Source::Home, ..self.clone() }
    }

    pub(super) fn any_copy(&self) -> Self {
        Self { source: Source::AnyCopy, ..self.clone() }
    }

    pub(crate) async fn ask<Q: Query>(&self, query: Q) -> Result<Q::Answer> {
        let (groups, reign) = (&self.service.groups, self.service.groups.reign());
        let home = Some(reign).filter(|reign| reign.is_paired && self.source == Source::Home);
        let answer = groups.ask_of(self.shard(), (self.id(), home), query).await;
        if home.is_some() && !is_elsewhere(&answer) {
            self.service.confirm_lease(reign).await?;
        }
        answer
    }

    /// Refuses as a read would.
    pub(crate) async fn check_source(&self) -> Result<()> {
        if self.source == Source::Home && self.service.groups.reign().is_paired {
            Box::pin(self.ask(query::Latest {})).await?;
        }
        Ok(())
    }

    /// False if the other region is its home.
    pub(crate) async fn is_at_home(&self) -> Result<bool> {
        let checked = self.at_home().check_source().await;
        if is_elsewhere(&checked) { Ok(false) } else { checked.map(|()| true) }
    }

    pub(crate) async fn propose(&self, action: Action) -> Result<Done> {
        let (service, reign) = (&self.service, self.service.groups.reign());
        let is_fenced = reign.is_paired && action.needs_home();
        if is_fenced && !service.holds_lease(reign) {
            Box::pin(self.at_home().check_source()).await?;
        }
        let command = shard::Command::Namespace(self.id(), action, reign);
        let done = service.groups.propose(self.shard(), command).await;
        if is_fenced { service.fenced(reign, done).await } else { done }
    }

    /// For an action that is one step of several, and names no pack. Wherever the home is, this
    /// region's copy has it afterwards.
    pub(super) async fn propose_at_home(&self, action: Action) -> Result<Done> {
        match self.propose(action.clone()).await {
            done if is_elsewhere(&done) => {
                Box::pin(self.service.act_there(self.id(), action)).await
            }
            done => done,
        }
    }
}

impl Access {
    pub(super) fn any_copy(&self) -> Self {
        let mut access = self.clone();
        access.scope.source = Source::AnyCopy;
        access
    }

    /// For a namespace that a request only reads on the way to another, whose home may differ. This
    /// region's copy is first brought up to date.
    pub(super) async fn caught_up(&self) -> Result<Self> {
        if self.scope.is_at_home().await? {
            return Ok(self.clone());
        }
        Box::pin(self.scope.service.catch_up(Subject::Namespace(self.id()))).await?;
        Ok(self.any_copy())
    }

    /// Asks this region's copy, and the home only if that answers with this code.
    pub(super) async fn ask_nearest<Q: Query>(&self, unless: Code, query: Q) -> Result<Q::Answer> {
        if !self.scope.service.groups.reign().is_paired {
            return self.scope.ask(query).await;
        }
        let nearest = async {
            match self.scope.any_copy().ask(query.clone()).await {
                Err(problem) if problem.code == unless => self.scope.at_home().ask(query).await,
                answer => answer,
            }
        };
        Box::pin(nearest).await
    }
}

impl Service {
    /// A request about all of a caller's namespaces is answered where their own drive is at home.
    pub(super) async fn check_drive(self: &Arc<Self>, caller: &Caller) -> Result<()> {
        if !self.groups.reign().is_paired || caller.accepts_stale {
            return Ok(());
        }
        self.scope(caller.account.home).await?.at_home().check_source().await
    }

    /// Changes the accounts, wherever their home is.
    pub(crate) async fn amend(&self, command: Command) -> Result<control::Done> {
        match self.amend_here(command.clone()).await {
            done if is_elsewhere(&done) => Box::pin(self.amend_there(command)).await,
            done => done,
        }
    }

    pub(crate) async fn amend_here(&self, command: Command) -> Result<control::Done> {
        let reign = self.groups.reign();
        if !reign.is_paired {
            return self.groups.propose_control(command).await;
        }
        self.check_accounts_home().await?;
        let done = self.fenced(reign, self.groups.propose_control(command).await).await?;
        Box::pin(self.spread_accounts()).await;
        Ok(done)
    }

    pub(super) async fn check_accounts_home(&self) -> Result<()> {
        let (reign, accounts) = (self.groups.reign(), Subject::Accounts);
        if !reign.is_paired {
            return Ok(());
        }
        let standing = self.groups.read_control(move |control| Ok(accounts.standing(control.0)));
        standing.await??.post.under(reign)?.check_home(accounts)?;
        self.confirm_lease(reign).await
    }

    /// Lets the outcome of a command be told only if the lease has outlasted it.
    async fn fenced<T>(&self, reign: Reign, done: Result<T>) -> Result<T> {
        let has_no_outcome = done.as_ref().is_err_and(|problem| problem.status == 503);
        if is_elsewhere(&done) || has_no_outcome {
            return done;
        }
        match self.confirm_lease(reign).await {
            Ok(()) => done,
            Err(lapsed) if done.is_ok() => Err(Problem::new(Code::OutcomeUnknown, lapsed.detail)),
            Err(lapsed) => Err(lapsed),
        }
    }
}
