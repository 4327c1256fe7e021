//! Members, invitations and ownership.
//!
//! The roster alone gives access. A mount is in another group's log, so it follows in a second step,
//! and a mount that has outlived its membership shows nothing.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use tidemark_protocol::wire::{self, AuditKind, MemberRole};
use tidemark_protocol::{AccountId, Code, Name, NamespaceId, Path, Problem};
use tidemark_storage::Paging;
use tidemark_storage::control::{Account, Command, Roster, RosterChange};
use tidemark_storage::namespace::{Action, Author};

use super::accounts::check_account_name;
use super::{Access, Result, Service, query, unless_absent};
use crate::auth::{Caller, Space};

const PARALLEL_SHARES: usize = 16;

impl Caller {
    pub(super) fn author(&self) -> Author {
        Author { account: self.account.id, device: self.device.clone() }
    }
}

impl Service {
    pub(crate) async fn shares(
        self: &Arc<Self>,
        caller: &Caller,
        paging: Paging,
    ) -> Result<wire::Shares> {
        if caller.bounds.namespace.is_some() {
            return Ok(wire::Shares { shares: Vec::new(), next_page: None });
        }
        let account = caller.account.id;
        let page =
            self.groups.read_control(move |control| control.shares_of(account, &paging)).await?;
        let next_page = page.token();
        let shares =
            stream::iter(page.records).map(async |id| unless_absent(self.share(caller, id).await));
        let shares: Vec<_> = shares.buffered(PARALLEL_SHARES).boxed().try_collect().await?;
        Ok(wire::Shares { shares: shares.into_iter().flatten().collect(), next_page })
    }

    /// One who is invited sees this much, to know what they would be taking on.
    async fn share(self: &Arc<Self>, caller: &Caller, id: NamespaceId) -> Result<wire::Share> {
        let (scope, me) = (self.scope(id).await?, caller.account.id);
        let Space { record, roster, .. } = &*scope.space;
        let joined = roster.role_of(record, me);
        let role =
            joined.or(roster.member(me).map(|it| it.role)).ok_or_else(|| Space::not_found(id))?;
        let owner = self.account(record.owner).await?;
        let drive = self.scope(caller.account.home).await?;
        Ok(wire::Share {
            namespace_id: id,
            name: record.name.clone(),
            role,
            invited: joined.is_none(),
            offered: roster.heir == Some(me),
            owner_deleted: owner.deleted_at.is_some(),
            owner: owner.name,
            size: scope.ask(query::Summary {}).await?.1,
            path: drive.ask(query::MountPath { namespace: id }).await?,
        })
    }

    async fn account(&self, id: AccountId) -> Result<Account> {
        self.groups.read_control(move |control| control.account(id)).await
    }

    pub(crate) async fn mount(
        self: &Arc<Self>,
        caller: Arc<Caller>,
        id: NamespaceId,
        new: wire::NewMount,
    ) -> Result<wire::Share> {
        caller.unbounded()?;
        self.limits.change(&caller)?;
        let chosen =
            new.path.map(|path| path.parse::<Path>()).transpose()?.filter(|path| !path.is_empty());
        let share = self.share(&caller, id).await?;
        self.change_roster(&caller, id, RosterChange::Accept).await?;
        let beside = chosen.is_none();
        let path = chosen.map_or_else(|| Path::default().join(&folder_name(&share.name)), Ok)?;
        let drive = self.access(caller.clone(), caller.account.home).await?;
        drive.propose(Action::mount(caller.author(), id, path, beside)).await.map_err(
            |problem| match problem.code {
                Code::InMount => Problem::new(
                    Code::NestedShare,
                    "a shared folder cannot be inside another; choose another path",
                ),
                _ => problem,
            },
        )?;
        self.share(&caller, id).await
    }

    /// For one who does not belong, it only clears away a mount that is left.
    pub(crate) async fn leave(self: &Arc<Self>, caller: &Caller, id: NamespaceId) -> Result<()> {
        caller.unbounded()?;
        self.limits.change(caller)?;
        unless_absent(self.change_roster(caller, id, RosterChange::Leave).await)?;
        self.scope(caller.account.home)
            .await?
            .propose(Action::unmount(caller.author(), id))
            .await
            .map(drop)
    }

    pub(crate) async fn take_over(
        self: &Arc<Self>,
        caller: Arc<Caller>,
        id: NamespaceId,
    ) -> Result<wire::Share> {
        caller.unbounded()?;
        self.limits.change(&caller)?;
        let share = self.share(&caller, id).await?;
        let wire::Quota { quota, used } = self.quota_of(caller.account.id).await?;
        let room = quota.map_or(u64::MAX, |quota| quota.saturating_sub(used));
        if share.role == MemberRole::Editor
            && (share.offered || share.owner_deleted)
            && share.size > room
        {
            return Err(Problem::over_quota("owning it", share.size, room));
        }
        self.change_roster(&caller, id, RosterChange::TakeOver).await?;
        self.share(&caller, id).await
    }

    /// With no role, it removes the member.
    pub(crate) async fn set_member(
        self: &Arc<Self>,
        caller: Arc<Caller>,
        id: NamespaceId,
        name: &str,
        role: Option<MemberRole>,
    ) -> Result<wire::Members> {
        caller.unbounded()?;
        let access = self.access(caller.clone(), id).await?;
        let name = check_account_name(name)?.to_owned();
        let member = self.roster(id).await?.named(&name).cloned();
        // A thief could use up the rate that it takes to shut an accomplice out.
        if role.is_some() || member.is_none() || !access.is_owner() {
            self.limits.change(&caller)?;
        }
        let joined = member.filter(|it| it.has_accepted).and_then(|it| it.account);
        let (change, news) = match role {
            Some(role) => (RosterChange::Set { name, role }, Action::announce(caller.author(), id)),
            None => (RosterChange::Remove { name }, Action::unmount(caller.author(), id)),
        };
        self.change_roster(&caller, id, change).await?;
        if let Some(member) = joined {
            let told = async {
                self.scope(self.account(member).await?.home).await?.propose_at_home(news).await
            };
            if let Err(problem) = told.await {
                tracing::warn!(%problem, namespace = %id, "cannot tell a member's drive of a change");
            }
        }
        access.members().await
    }

    async fn roster(&self, id: NamespaceId) -> Result<Roster> {
        self.groups.read_control(move |control| control.roster(id)).await
    }

    async fn change_roster(
        &self,
        caller: &Caller,
        id: NamespaceId,
        change: RosterChange,
    ) -> Result<()> {
        let (action, detail) = match &change {
            RosterChange::Set { name, role } => {
                ("share.member", format!("{id}: {name} as {role:?}"))
            }
            RosterChange::Remove { name } => ("share.remove", format!("{id}: {name}")),
            RosterChange::Accept => ("share.accept", id.to_string()),
            RosterChange::Leave => ("share.leave", id.to_string()),
            RosterChange::TakeOver => ("share.take", id.to_string()),
        };
        self.amend(Command::ChangeRoster(id, caller.account.id, change)).await?;
        self.audit(caller, AuditKind::Sharing, action, &detail);
        Ok(())
    }
}

/// A namespace's name may hold what a folder's may not.
fn folder_name(label: &str) -> Name {
    label.replace('/', "-").parse().unwrap_or_else(|_| "Shared".parse().expect("a valid name"))
}

impl Access {
    pub(crate) async fn members(&self) -> Result<wire::Members> {
        let (id, me) = (self.scope.id(), self.caller.account.id);
        let read = self.scope.service.groups.read_control(move |control| {
            let Some(owner) = control.namespace(id)?.map(|it| it.owner) else { return Ok(None) };
            let (Roster { members, heir, .. }, name) =
                (control.roster(id)?, control.account(owner)?.name);
            let mut all = vec![wire::Member {
                name,
                role: MemberRole::Owner,
                invited: false,
                offered: false,
            }];
            for member in members.into_iter().filter(|member| member.has_accepted || owner == me) {
                let joined = member.account.filter(|_| member.has_accepted);
                if joined
                    .map(|id| control.account(id))
                    .transpose()?
                    .is_none_or(|it| it.name != Account::PURGED)
                {
                    let (invited, offered) = (joined.is_none(), heir.is_some() && heir == joined);
                    all.push(wire::Member {
                        name: member.name,
                        role: member.role,
                        invited,
                        offered,
                    });
                }
            }
            Ok(Some(wire::Members { members: all }))
        });
        read.await?.ok_or_else(|| Space::not_found(id))
    }
}
