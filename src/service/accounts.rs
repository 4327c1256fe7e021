//! Accounts and their namespaces, and what admins do to accounts.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use tidemark_protocol::wire::{self, AuditEvent, AuditKind, Role};
use tidemark_protocol::{AccountId, Case, Code, EntryId, NamespaceId, Problem, TokenId};
use tidemark_storage::content::{Key, Purpose};
use tidemark_storage::control::{Account, Change, Command, Done, Namespace, Warrant, check_label};
use tidemark_storage::namespace::Action;
use tidemark_storage::{Claim, Paging, shard};

use super::{Access, Result, Service, now, query, unexpected};
use crate::auth::{Caller, Digest, Secret};

const HOME: &str = "home";

/// Namespaces asked for their cursors at once.
const PARALLEL_SUMMARIES: usize = 16;

/// An admin's leave to manage the cluster. It gives no way into other people's files.
pub(crate) struct Admin(pub(crate) Arc<Service>);

impl Service {
    /// Every namespace that the caller may read.
    pub(crate) async fn readable(self: &Arc<Self>, caller: &Arc<Caller>) -> Result<Vec<Access>> {
        self.check_drive(caller).await?;
        let (account, paging) = (caller.account.id, Paging::first(usize::MAX - 1));
        let ids = match caller.bounds.namespace {
            Some(only) => vec![only],
            None => {
                let listed = self
                    .groups
                    .read_control(move |control| control.namespaces_open_to(account, &paging));
                listed.await?.records
            }
        };
        let mut readable = Vec::new();
        for id in ids {
            match self.access(caller.clone(), id).await {
                Err(problem) if problem.code == Code::NotFound => {}
                access => readable.push(access?.any_copy()),
            }
        }
        Ok(readable)
    }

    pub(crate) fn admin(self: &Arc<Self>, caller: &Caller) -> Result<Admin> {
        match caller.account.role {
            Role::Admin => caller.unbounded().map(|()| Admin(self.clone())),
            Role::User => Err(Problem::new(Code::Forbidden, "only an admin may do that")),
        }
    }

    /// Its first token is named after the account.
    pub(crate) async fn add_account(
        &self,
        new: wire::NewAccount,
        token: Digest,
    ) -> Result<AccountId> {
        let (id, name) = (AccountId(rand::random()), check_account_name(&new.name)?);
        let password = match &new.password {
            Some(text) => Some(self.passwords.hash(text).await?),
            None => None,
        };
        let home = self.create_namespace(id, HOME, Case::default()).await?;
        if let (Role::User, quota @ Some(_)) = (new.role, self.policy.quota) {
            // First, so that the account never exists without it.
            self.amend(Command::SetQuota(id, quota)).await?;
        }
        let account = Account {
            id,
            name: name.into(),
            role: new.role,
            home: home.id,
            created_at: now(),
            disabled: false,
            deleted_at: None,
        };
        let token = token.token(id, name);
        let command = Command::AddAccount { account, home: home.clone(), token, password };
        self.list_namespace(&home, command).await.map(|_| id)
    }

    /// Makes `name` an admin for whom `token` works. It is safe to repeat.
    pub(crate) async fn recover_admin(&self, name: &str, token: Digest) -> Result<()> {
        match self.account_named(name).await {
            Ok(Account { id, .. }) => {
                let change = Change::Recover(token.token(id, "recovery"));
                self.change_account(id, Warrant::Admin, change).await?;
            }
            Err(problem) if problem.code == Code::NotFound => {
                let new =
                    wire::NewAccount { name: name.into(), role: Role::Admin, ..Default::default() };
                self.add_account(new, token).await?;
            }
            Err(problem) => return Err(problem),
        }
        let event = AuditEvent::new(now(), AuditKind::Admin, "admin.recover", name);
        self.record(AuditEvent { token_id: Some(token.id), ..event });
        Ok(())
    }

    pub(super) async fn change_account(
        &self,
        id: AccountId,
        warrant: Warrant,
        change: Change,
    ) -> Result<()> {
        self.amend(Command::ChangeAccount(id, warrant, change)).await.map(drop)
    }

    pub(crate) async fn account_named(&self, name: &str) -> Result<Account> {
        let wanted = name.trim().to_owned();
        let account =
            self.groups.read_control(move |control| control.account_named(&wanted)).await?;
        account.ok_or_else(|| {
            Problem::new(Code::NotFound, format!("there is no account named {name:?}"))
        })
    }

    pub(crate) async fn add_namespace(
        self: &Arc<Self>,
        caller: Arc<Caller>,
        new: wire::NewNamespace,
    ) -> Result<wire::Namespace> {
        if caller.bounds.read_only || caller.bounds.namespace.is_some() {
            return Err(Problem::new(Code::Forbidden, "this token may not make namespaces"));
        }
        self.limits.change(&caller)?;
        let (owner, name) = (caller.account.id, check_label("a namespace's name", &new.name)?);
        let claim = new
            .idempotency_key
            .map(|key| Claim::new(&key, (owner, None, "namespace"), &(name, new.case)));
        let claim = claim.transpose()?;
        let namespace = self.create_namespace(owner, name, new.case).await?;
        let command = Command::AddNamespace { namespace: namespace.clone(), claim };
        match self.list_namespace(&namespace, command).await? {
            Done::Namespace(id) => {
                let described = async { self.access(caller, id).await?.describe().await };
                // It has been made, so a failure here must not say that nothing was done.
                described.await.map_err(|_| {
                    Problem::new(
                        Code::OutcomeUnknown,
                        "the namespace was made, but cannot be read just now",
                    )
                })
            }
            other => Err(unexpected(&other)),
        }
    }

    /// Creates it in a shard, at the home of the accounts. Until the control state lists it, nobody can reach it.
    pub(super) async fn create_namespace(
        &self,
        owner: AccountId,
        name: &str,
        case: Case,
    ) -> Result<Namespace> {
        self.check_accounts_home().await?;
        let (id, shard) =
            (NamespaceId(rand::random()), self.groups.shard_for_new_namespace().await?);
        self.groups.act(shard, id, Action::Create(case)).await?;
        let key = self.foundation.wrapping.wrap(Purpose::NamespaceKey(id), &Key::random());
        Ok(Namespace { id, name: name.into(), owner, shard, case, key })
    }

    /// Proposes the command that lists a namespace just created, and drops it if that surely failed.
    pub(super) async fn list_namespace(
        &self,
        created: &Namespace,
        command: Command,
    ) -> Result<Done> {
        // The record names a shard of this region, so it is not passed on to the other.
        let outcome = self.amend_here(command).await;
        let is_unlisted = match &outcome {
            Ok(Done::Namespace(earlier)) => *earlier != created.id,
            Ok(Done::Job(earlier)) => earlier.0 != created.id.0,
            Ok(_) => false,
            Err(problem) => problem.status < 500,
        };
        if is_unlisted {
            self.groups.propose(created.shard, shard::Command::Destroy(created.id)).await.ok();
        }
        outcome
    }

    pub(crate) async fn namespaces(
        self: &Arc<Self>,
        caller: Arc<Caller>,
        paging: Paging,
    ) -> Result<wire::Namespaces> {
        if let Some(only) = caller.bounds.namespace {
            let namespaces = match self.access(caller, only).await {
                Err(problem) if problem.code == Code::NotFound => Vec::new(),
                access => vec![access?.describe().await?],
            };
            return Ok(wire::Namespaces { namespaces, next_page: None });
        }
        self.check_drive(&caller).await?;
        let account = caller.account.id;
        let page = self
            .groups
            .read_control(move |control| control.namespaces_open_to(account, &paging))
            .await?;
        let next_page = page.token();
        let described = stream::iter(page.records).map(|id| {
            let caller = caller.clone();
            async move { self.access(caller, id).await?.any_copy().describe().await }
        });
        Ok(wire::Namespaces {
            namespaces: described.buffered(PARALLEL_SUMMARIES).try_collect().await?,
            next_page,
        })
    }
}

impl Access {
    pub(crate) async fn describe(&self) -> Result<wire::Namespace> {
        let (cursor, size) = self.ask(query::Summary {}).await?;
        let Namespace { id, name, case, .. } = &self.scope.space.record;
        Ok(wire::Namespace {
            namespace_id: *id,
            name: name.clone(),
            case: *case,
            root_id: EntryId::root(*id),
            may_have_mounts: self.scope.space.roster.has_mounts,
            size,
            cursor,
        })
    }
}

impl Admin {
    pub(crate) async fn add_account(&self, new: wire::NewAccount) -> Result<wire::Credential> {
        let secret = Secret::random();
        Ok(secret.credential(self.0.add_account(new, secret.digest()).await?))
    }

    pub(crate) async fn accounts(&self, paging: Paging) -> Result<wire::Accounts> {
        let page = self.0.groups.read_control(move |control| control.accounts(&paging)).await?;
        let next_page = page.token();
        let accounts = page.records.into_iter().map(|account| self.describe(account));
        Ok(wire::Accounts { accounts: accounts.collect(), next_page })
    }

    pub(crate) async fn change(&self, name: &str, change: Change) -> Result<wire::Account> {
        let id = self.0.account_named(name).await?.id;
        self.0.change_account(id, Warrant::Admin, change).await?;
        let account = self.0.groups.read_control(move |control| control.account(id)).await;
        account.map(|account| self.describe(account)).map_err(|_| {
            Problem::new(Code::OutcomeUnknown, "it was changed, but cannot be read just now")
        })
    }

    pub(crate) async fn reset_password(
        &self,
        name: &str,
        reset: wire::PasswordReset,
    ) -> Result<wire::Account> {
        let password = self.0.passwords.hash(&reset.password).await?;
        self.change(name, Change::SetPassword { password, revoke_tokens: reset.revoke_tokens })
            .await
    }

    pub(crate) async fn add_token(
        &self,
        name: &str,
        new: &wire::NewToken,
    ) -> Result<wire::Credential> {
        if let Some(namespace) = new.namespace_id {
            self.0.directory.space(namespace).await?;
        }
        self.0.issue(self.0.account_named(name).await?.id, Warrant::Admin, new).await
    }

    pub(crate) async fn tokens(&self, name: &str) -> Result<wire::Tokens> {
        self.0.tokens_of(self.0.account_named(name).await?.id).await
    }

    pub(crate) async fn revoke_token(&self, id: TokenId) -> Result<()> {
        let token = self.0.groups.read_control(move |control| control.token(id)).await?;
        let token =
            token.ok_or_else(|| Problem::new(Code::NotFound, format!("there is no token {id}")))?;
        self.0.change_account(token.account, Warrant::Admin, Change::RevokeToken(id)).await
    }

    fn describe(&self, account: Account) -> wire::Account {
        let Account { id, name, role, created_at, disabled, deleted_at, .. } = account;
        let purge_at = deleted_at.map(|at| at + self.0.policy.retention.history);
        wire::Account { account_id: id, name, role, created_at, disabled, purge_at }
    }
}

/// Gives it without the spaces around it.
pub(crate) fn check_account_name(name: &str) -> Result<&str> {
    let name = check_label("an account's name", name)?;
    if name.contains([':', '/']) || name.bytes().all(|byte| byte == b'.') {
        let detail = "an account's name is used in URLs and to sign in, so it cannot hold \":\" or \"/\", or be only dots";
        return Err(Problem::new(Code::InvalidName, detail));
    }
    Ok(name)
}
