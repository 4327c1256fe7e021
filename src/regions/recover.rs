//! What an old home acknowledged and never shipped. The new home takes it in as fresh writes, and only
//! then may it overwrite the old home's copy.

use std::sync::Arc;

use tidemark_protocol::wire::{AuditEvent, AuditKind};
use tidemark_protocol::{Code, Cursor, Problem, limits};
use tidemark_storage::control::{Command, Namespace, RosterChange};
use tidemark_storage::namespace::{Action, Salvage, Trail};
use tidemark_storage::region::Mark;

use super::calls::Call;
use super::receive::shard_for;
use super::ward::Ward;
use crate::service::{Result, Scope, Service, now, query};

impl Ward {
    /// `end` is the last event of the other region's copy.
    pub(super) async fn recover(&self, end: Cursor) -> Result<()> {
        let has_recovered = match &self.scope {
            Some(scope) => recover_files(scope, end).await?,
            None => self.service.recover_accounts().await?,
        };
        if has_recovered {
            let subject = self.subject.to_string();
            self.service.metrics.regions.recoveries.inc();
            self.service.record(AuditEvent::new(
                now(),
                AuditKind::Admin,
                "region.recover",
                &subject,
            ));
        }
        Ok(())
    }
}

async fn recover_files(scope: &Scope, end: Cursor) -> Result<bool> {
    let (eras, mut from) = scope.ask(query::Eras { tail: end }).await?;
    let is_new = from != Trail::End;
    while from != Trail::End {
        let tail = Call::Tail(scope.id(), eras.clone(), from);
        let Some(salvage) = scope.service.call::<Option<Salvage>>(&tail).await? else {
            return Ok(false);
        };
        let manifests = salvage.manifests();
        from = salvage.next;
        let take = scope.propose(Action::Salvage(scope.record().owner, salvage.into()));
        scope.stocked(manifests, take).await?;
    }
    Ok(is_new)
}

/// For a name that this region has given to another since.
fn marked(name: &str, id: u64) -> String {
    let mark = format!(" (recovered {:04x})", id as u16);
    name.chars().take(limits::LABEL_LENGTH - mark.len()).chain(mark.chars()).collect()
}

impl Service {
    async fn recover_accounts(self: &Arc<Self>) -> Result<bool> {
        let decided = self.groups.read_control(|control| control.decided()).await?;
        let (mut after, mut has_recovered) = (0, false);
        loop {
            let noted: Vec<(Mark, Command)> = self.call(&Call::Noted(after)).await?;
            if noted.is_empty() {
                return Ok(has_recovered);
            }
            for (mark, command) in noted {
                after = mark.number;
                let is_known = self.groups.read_control(move |it| it.has_note(mark)).await?;
                if let Some(command) = decided.revive(command).filter(|_| !is_known) {
                    has_recovered = true;
                    self.run_again(command).await?;
                }
            }
        }
    }

    async fn run_again(&self, command: Command) -> Result<()> {
        let add = |namespace| Command::AddNamespace { namespace, claim: None };
        let renamed =
            |it: &Namespace| add(Namespace { name: marked(&it.name, it.id.0), ..it.clone() });
        let outcome = match command {
            Command::AddAccount { account, home, token, password } => {
                let Some(home) = self.create_again(home).await? else { return Ok(()) };
                let [first, second] = [account.name.clone(), marked(&account.name, account.id.0)]
                    .map(|name| {
                        let (mut account, home) = (account.clone(), home.clone());
                        account.name = name;
                        Command::AddAccount {
                            account,
                            home,
                            token: token.clone(),
                            password: password.clone(),
                        }
                    });
                self.either(first, second).await
            }
            Command::AddNamespace { namespace, .. } => {
                let Some(namespace) = self.create_again(namespace).await? else { return Ok(()) };
                self.either(add(namespace.clone()), renamed(&namespace)).await
            }
            // The job is not run again: its work is in the two namespaces' own tails.
            Command::StartJob { forming: Some(shared), .. } => {
                let enrol = Command::ChangeRoster(shared.id, shared.owner, RosterChange::Accept);
                let add = async {
                    if let Some(shared) = self.create_again(shared).await? {
                        self.either(add(shared.clone()), renamed(&shared)).await?;
                    }
                    self.amend_recovered(enrol).await
                };
                add.await
            }
            command => {
                let outcome = self.amend_recovered(command).await;
                return outcome
                    .or_else(|problem| passed_over(problem, |problem| problem.status < 500));
            }
        };
        // Files may lie in a namespace, so only the deletion of its owner is a reason to drop it.
        outcome.or_else(|problem| passed_over(problem, |problem| problem.code == Code::Conflict))
    }

    /// None if it is listed already.
    async fn create_again(&self, namespace: Namespace) -> Result<Option<Namespace>> {
        let Namespace { id, case, .. } = namespace;
        let read = self.groups.read_control(move |it| Ok((it.namespace(id)?, shard_for(it, id)?)));
        let (None, shard) = read.await? else { return Ok(None) };
        self.groups.act(shard, id, Action::Create(case)).await?;
        Ok(Some(Namespace { shard, ..namespace }))
    }

    async fn either(&self, wanted: Command, renamed: Command) -> Result<()> {
        match self.amend_recovered(wanted).await {
            Err(problem) if problem.code == Code::AlreadyExists => {
                self.amend_recovered(renamed).await
            }
            outcome => outcome,
        }
    }

    /// Nobody is answered, so it needs no lease; and it must not wait for the shipping that it is
    /// part of.
    async fn amend_recovered(&self, command: Command) -> Result<()> {
        self.groups.propose_control(command).await.map(drop)
    }
}

fn passed_over(problem: Problem, is_final: impl Fn(&Problem) -> bool) -> Result<()> {
    if !is_final(&problem) || problem.code == Code::WrongRegion {
        return Err(problem);
    }
    tracing::warn!(%problem, "a change to the accounts at the old home no longer applies");
    Ok(())
}
