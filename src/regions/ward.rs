//! This region's copy of one subject, whichever group holds it.

use std::sync::Arc;

use tidemark_raft::{GroupId, kv};
use tidemark_storage::Error;
use tidemark_storage::backup::State;
use tidemark_storage::control::{self, Command, Topology};
use tidemark_storage::namespace::{Action, Done};
use tidemark_storage::region::{Standing, Step, Subject};

use super::calls::Call;
use crate::service::{Result, Scope, Service, blocking, unexpected};

pub(super) struct Ward {
    pub(super) service: Arc<Service>,
    pub(super) subject: Subject,
    /// None for the accounts.
    pub(super) scope: Option<Scope>,
}

/// Reads a view off the async workers.
pub(super) async fn read<T: Send + 'static>(
    state: &State,
    read: impl FnOnce(&dyn kv::Scan) -> Result<T, Error> + Send + 'static,
) -> Result<T> {
    let state = state.clone();
    Ok(blocking(move || read(&*state)).await?)
}

impl Ward {
    pub(super) async fn find(service: &Arc<Service>, subject: Subject) -> Result<Self> {
        let scope = match subject {
            Subject::Accounts => None,
            Subject::Namespace(id) => Some(service.scope(id).await?),
        };
        Ok(Self { service: service.clone(), subject, scope })
    }

    pub(super) fn group(&self) -> GroupId {
        self.scope.as_ref().map_or(Topology::CONTROL, Scope::shard)
    }

    /// Linearizable.
    pub(super) async fn view(&self) -> Result<(State, Standing)> {
        let (state, subject) = (self.service.groups.borrow_view(self.group()).await?, self.subject);
        let standing = read(&state, move |state| subject.standing(state)).await?;
        Ok((state, standing))
    }

    pub(super) async fn standing(&self) -> Result<Standing> {
        Ok(self.view().await?.1)
    }

    pub(super) async fn step(&self, step: Step) -> Result<Standing> {
        let Some(scope) = &self.scope else {
            return match self.service.groups.propose_control(Command::Step(step)).await? {
                control::Done::Stepped(standing) => Ok(*standing),
                other => Err(unexpected(&other)),
            };
        };
        match scope.propose(Action::Step(step)).await? {
            Done::Stepped(standing) | Done::Moved(standing) => Ok(*standing),
            other => Err(unexpected(&other)),
        }
    }

    /// Has the other region's copy take a step.
    pub(super) async fn step_there(&self, step: Step) -> Result<Standing> {
        self.service.call(&Call::Step(self.subject, step)).await
    }

    /// Finishes a copy that has all arrived. It needs nothing of the other region.
    pub(super) async fn install(&self, mut standing: Standing) -> Result<Standing> {
        while standing.post.is_installing() {
            standing = self.step(Step::Install).await?;
        }
        Ok(standing)
    }
}
