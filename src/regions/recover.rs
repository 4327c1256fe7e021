//! What an old home acknowledged and never shipped. The new home takes it in as fresh writes, and only
//! then may it overwrite the old home's copy.

use std::sync::Arc;

use tidemark_protocol::Cursor;
use tidemark_protocol::wire::{AuditEvent, AuditKind};
use tidemark_storage::control::{Command, Done, Namespace, Redo};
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

impl Service {
    async fn recover_accounts(self: &Arc<Self>) -> Result<bool> {
        let decided = self.groups.read_control(|control| control.decided()).await?;
        let (mut after, mut has_recovered) = (0, false);
        loop {
            let noted: Vec<(Mark, Redo)> = self.call(&Call::Noted(after)).await?;
            if noted.is_empty() {
                return Ok(has_recovered);
            }
            for (mark, redo) in noted {
                after = mark.number;
                let is_known = self.groups.read_control(move |it| it.has_note(mark)).await?;
                if let Some(redo) = decided.revive(redo).filter(|_| !is_known) {
                    has_recovered = true;
                    self.redo(mark, redo).await?;
                }
            }
        }
    }

    /// Nobody is answered, so it needs no lease; and it must not wait for the shipping that it is
    /// part of.
    async fn redo(&self, mark: Mark, mut redo: Redo) -> Result<()> {
        if let Some(Namespace { id, case, shard, .. }) = redo.namespace() {
            let id = *id;
            *shard = self.groups.read_control(move |control| shard_for(control, id)).await?;
            self.groups.act(*shard, id, Action::Create(*case)).await?;
        }
        let done = self.groups.propose_control(Command::Redo(mark, redo.into())).await?;
        if let Done::PassedOver(why) = done {
            tracing::warn!(why, "a change to the accounts at the old home no longer applies");
        }
        Ok(())
    }
}
