//! The end of deleted accounts, once the retention window has passed by the control group's clock.
//!
//! One command destroys an account's keys, and leaves a note of each namespace's remains. Those are
//! then swept from the shard and the store, so a pass can stop anywhere.

use std::sync::Arc;

use futures::TryStreamExt;
use tidemark_protocol::wire::{AuditEvent, AuditKind};
use tidemark_protocol::{AccountId, Code, Problem};
use tidemark_storage::control::Command;
use tidemark_storage::namespace::Retention;
use tidemark_storage::{Paging, shard};

use super::maintenance::namespaces;
use crate::service::{Result, Service, store_problem, unless_absent};

/// Call it just after a tick of the control group.
pub(crate) async fn pass(service: &Arc<Service>) -> Result<()> {
    let Retention { history: retention, grace, .. } = service.policy.retention;
    let read =
        service.groups.read_control(|control| Ok((control.clock()?, control.deleted_accounts()?)));
    let (clock, deleted) = read.await?;
    let due =
        Vec::from_iter(deleted.iter().filter(|account| account.is_due(&clock, retention, grace)));
    if !due.is_empty() {
        tidy_albums(service).await?;
    }
    for account in due {
        match purge(service, account.id).await {
            // It was undeleted meanwhile, another node was first, or it is the other region's task.
            Err(Problem { code: Code::Conflict | Code::NotFound | Code::WrongRegion, .. }) => {
                continue;
            }
            outcome => outcome?,
        }
        service.record(AuditEvent::new(clock.now, AuditKind::Admin, "user.purge", &account.name));
    }

    for remains in service.groups.read_control(|control| control.remains()).await? {
        service.groups.propose(remains.shard, shard::Command::Destroy(remains.namespace)).await?;
        service.foundation.store.clear(remains.namespace).await.map_err(store_problem)?;
        // Until then, an upload that was under way may yet leave a pack.
        if clock.now.since(remains.since) >= grace {
            service.groups.propose_control(Command::ForgetRemains(remains.namespace)).await?;
        }
    }
    Ok(())
}

/// Anybody's may know a photo only by the id that it had in a namespace which is about to go.
async fn tidy_albums(service: &Arc<Service>) -> Result<()> {
    let mut all = std::pin::pin!(namespaces(service, Vec::new()));
    while let Some(namespace) = all.try_next().await? {
        unless_absent(async { service.scope(namespace.id).await?.tidy_albums().await }.await)?;
    }
    Ok(())
}

async fn purge(service: &Service, id: AccountId) -> Result<()> {
    let (groups, all) = (&service.groups, Paging::first(usize::MAX - 1));
    let owned = groups.read_control(move |control| control.namespaces_of(id, &all)).await?;
    let namespaces = owned.records.iter().map(|namespace| namespace.id).collect();
    let Retention { history: retention, grace, .. } = service.policy.retention;
    service.amend_here(Command::PurgeAccount { id, namespaces, retention, grace }).await.map(drop)
}
