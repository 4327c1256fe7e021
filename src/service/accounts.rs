//! Accounts, their tokens and their namespaces.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use tidemark_protocol::wire::{self, Role};
use tidemark_protocol::{AccountId, Case, Code, EntryId, NamespaceId, Problem, TokenId};
use tidemark_storage::content::{Key, Purpose};
use tidemark_storage::control::{Account, Command, Done, Namespace, Token, check_label};
use tidemark_storage::namespace::Action;
use tidemark_storage::{Claim, Paging, shard};

use super::{Access, Result, Service, now, query, unexpected};
use crate::auth::{Caller, Secret};

const HOME: &str = "home";

/// Namespaces asked for their cursors at once.
const PARALLEL_SUMMARIES: usize = 16;

/// An admin's leave to manage the cluster. It gives no way into other people's files.
pub(crate) struct Admin(pub(crate) Arc<Service>);

impl Service {
    pub(crate) fn admin(self: &Arc<Self>, caller: &Caller) -> Result<Admin> {
        match caller.account.role {
            Role::Admin => Ok(Admin(self.clone())),
            Role::User => Err(Problem::new(Code::Forbidden, "only an admin may do that")),
        }
    }

    /// Its first token is named after the account.
    pub(crate) async fn add_account(
        &self,
        name: &str,
        role: Role,
        secret: Secret,
    ) -> Result<wire::Credential> {
        let name = check_label("an account's name", name)?;
        if name.contains([':', '/']) || name.bytes().all(|byte| byte == b'.') {
            let detail = "an account's name is used in URLs and to sign in, so it cannot hold \":\" or \"/\", or be only dots";
            return Err(Problem::new(Code::InvalidName, detail));
        }
        let id = AccountId(rand::random());
        let home = self.create_namespace(id, HOME, Case::default()).await?;
        let account = Account { id, name: name.into(), role, home: home.id, created_at: now() };
        let (token, credential) = issue(id, name, &secret);
        if let (Role::User, quota @ Some(_)) = (role, self.policy.quota) {
            // First, so that the account never exists without it.
            self.groups.propose_control(Command::SetQuota(id, quota)).await?;
        }
        self.groups.propose_control(Command::AddAccount { account, home, token }).await?;
        Ok(credential)
    }

    pub(crate) async fn add_namespace(
        self: &Arc<Self>,
        caller: Arc<Caller>,
        new: wire::NewNamespace,
    ) -> Result<wire::Namespace> {
        let (owner, name) = (caller.account.id, check_label("a namespace's name", &new.name)?);
        let claim = new
            .idempotency_key
            .map(|key| Claim::new(&key, (owner, None, "namespace"), &(name, new.case)));
        let claim = claim.transpose()?;
        let namespace = self.create_namespace(owner, name, new.case).await?;
        match self.groups.propose_control(Command::AddNamespace { namespace, claim }).await? {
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

    /// Creates it in a shard. Until the control state lists it, nobody can reach it.
    async fn create_namespace(
        &self,
        owner: AccountId,
        name: &str,
        case: Case,
    ) -> Result<Namespace> {
        let (id, shard) =
            (NamespaceId(rand::random()), self.groups.shard_for_new_namespace().await?);
        self.groups.propose(shard, shard::Command::Namespace(id, Action::Create(case))).await?;
        let key = self.foundation.master.wrap(Purpose::NamespaceKey(id), &Key::random());
        Ok(Namespace { id, name: name.into(), owner, shard, case, key })
    }

    pub(crate) async fn namespaces(
        self: &Arc<Self>,
        caller: Arc<Caller>,
        paging: Paging,
    ) -> Result<wire::Namespaces> {
        let owner = caller.account.id;
        let page =
            self.groups.read_control(move |control| control.namespaces_of(owner, &paging)).await?;
        let next_page = page.token();
        let described = stream::iter(page.records).map(|record| {
            let caller = caller.clone();
            async move { self.access(caller, record.id).await?.describe().await }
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
            size,
            cursor,
        })
    }
}

impl Admin {
    pub(crate) async fn add_account(&self, new: wire::NewAccount) -> Result<wire::Credential> {
        self.0.add_account(&new.name, new.role, Secret::random()).await
    }

    pub(crate) async fn accounts(&self, paging: Paging) -> Result<wire::Accounts> {
        let page = self.0.groups.read_control(move |control| control.accounts(&paging)).await?;
        let next_page = page.token();
        let accounts =
            page.records.into_iter().map(|Account { id, name, role, created_at, .. }| {
                wire::Account { account_id: id, name, role, created_at }
            });
        Ok(wire::Accounts { accounts: accounts.collect(), next_page })
    }

    pub(crate) async fn add_token(
        &self,
        account: String,
        new: wire::NewToken,
    ) -> Result<wire::Credential> {
        let device = check_label("a device's name", &new.device)?;
        let (token, credential) =
            issue(self.account_named(account).await?, device, &Secret::random());
        self.0.groups.propose_control(Command::AddToken(token)).await?;
        Ok(credential)
    }

    pub(crate) async fn tokens(&self, account: String) -> Result<wire::Tokens> {
        let account = self.account_named(account).await?;
        let tokens = self.0.groups.read_control(move |control| control.tokens_of(account)).await?;
        let tokens = tokens.into_iter().map(|Token { id, device, created_at, .. }| wire::Token {
            token_id: id,
            device,
            created_at,
        });
        Ok(wire::Tokens { tokens: tokens.collect() })
    }

    pub(crate) async fn revoke_token(&self, id: TokenId) -> Result<()> {
        self.0.groups.propose_control(Command::RevokeToken(id)).await.map(drop)
    }

    pub(super) async fn account_named(&self, name: String) -> Result<AccountId> {
        let absent = Problem::new(Code::NotFound, format!("there is no account named {name:?}"));
        let account =
            self.0.groups.read_control(move |control| control.account_named(name.trim())).await?;
        Ok(account.ok_or(absent)?.id)
    }
}

fn issue(account: AccountId, device: &str, secret: &Secret) -> (Token, wire::Credential) {
    let token = Token {
        id: secret.id(),
        hash: secret.hash(),
        account,
        device: device.into(),
        created_at: now(),
        bounds: Default::default(),
    };
    (token, wire::Credential { account_id: account, token_id: secret.id(), token: secret.reveal() })
}
