//! What users do for themselves: sign in, change their password, and manage their tokens.
//!
//! A token with any bound can do none of this but revoke itself, so it can never widen. Revoking
//! and changing the password do not count against the account's changes, which a thief could use up.

use std::sync::Arc;
use std::time::Duration;

use tidemark_protocol::wire::{self, AuditEvent, AuditKind};
use tidemark_protocol::{AccountId, Code, Problem, TokenId};
use tidemark_storage::control::{Account, Bounds, Change, Password, Token, Warrant, check_label};

use super::{Result, Service, now};
use crate::auth::{Caller, Digest, Secret, Source};

impl Service {
    pub(crate) async fn sign_in(
        &self,
        source: Source,
        request: wire::SignIn,
    ) -> Result<wire::Credential> {
        let mut event = AuditEvent::new(now(), AuditKind::Refused, "login", "");
        let outcome = self.try_sign_in(source, request, &mut event).await;
        event.address = Some(source.to_string());
        event.status = Some(outcome.as_ref().map_or_else(|problem| problem.status, |_| 200));
        self.record(event);
        outcome
    }

    /// A name that is no account's is not recorded: it may be a password in the wrong field.
    async fn try_sign_in(
        &self,
        source: Source,
        wire::SignIn { name, password, device }: wire::SignIn,
        event: &mut AuditEvent,
    ) -> Result<wire::Credential> {
        check_label("a device's name", &device)?;
        self.gate.admit(source, name.trim())?;
        let (account, stored) = self.password_of(name).await?;
        event.account = account.as_ref().map(|account| account.name.clone());
        let is_right = self.passwords.verify(&password, stored.clone()).await?;
        let Some((account, stored)) =
            account.filter(Account::is_active).zip(stored).filter(|_| is_right)
        else {
            let detail = "the name or the password is wrong, or the account is disabled";
            return Err(Problem::new(Code::Unauthorized, detail));
        };
        let new = wire::NewToken { device, ..Default::default() };
        let credential = self.issue(account.id, Warrant::Password(stored), &new).await?;
        (event.kind, event.token_id) = (AuditKind::SignIn, Some(credential.token_id));
        event.detail = new.device;
        Ok(credential)
    }

    pub(crate) async fn change_password(
        &self,
        caller: &Caller,
        source: Source,
        request: wire::PasswordChange,
    ) -> Result<()> {
        caller.unbounded()?;
        let (warrant, name) = (Warrant::Token(caller.token), &caller.account.name);
        // A stolen token must be no faster a way to guess the password.
        self.gate.admit(source, name)?;
        if let (_, Some(stored)) = self.password_of(name.clone()).await? {
            let current = request.current_password.unwrap_or_default();
            if !self.passwords.verify(&current, Some(stored)).await? {
                self.audit(caller, AuditKind::Refused, "password.change", "");
                return Err(Problem::new(Code::Forbidden, "the current password is wrong"));
            }
        }
        let password = self.passwords.hash(&request.password).await?;
        let revoke_tokens = request.revoke_tokens;
        let change = Change::SetPassword { password, revoke_tokens };
        self.change_account(caller.account.id, warrant, change).await?;
        let detail = if revoke_tokens { "other tokens revoked" } else { "" };
        self.audit(caller, AuditKind::Account, "password.change", detail);
        Ok(())
    }

    pub(crate) async fn add_own_token(
        self: &Arc<Self>,
        caller: Arc<Caller>,
        new: wire::NewToken,
    ) -> Result<wire::Credential> {
        let warrant = self.own_warrant(&caller)?;
        if let Some(namespace) = new.namespace_id {
            self.access(caller.clone(), namespace).await?;
        }
        let credential = self.issue(caller.account.id, warrant, &new).await?;
        let detail = format!("{} for {}", credential.token_id, new.device);
        self.audit(&caller, AuditKind::Account, "token.add", &detail);
        Ok(credential)
    }

    pub(crate) async fn own_tokens(&self, caller: &Caller) -> Result<wire::Tokens> {
        caller.unbounded()?;
        self.tokens_of(caller.account.id).await
    }

    pub(crate) async fn revoke_own_token(&self, caller: &Caller, id: TokenId) -> Result<()> {
        if id != caller.token {
            caller.unbounded()?;
        }
        // So that only as many reach the log as tokens were made.
        let token = self.groups.read_control(move |control| control.token(id)).await?;
        if token.is_none_or(|token| token.account != caller.account.id) {
            return Err(Problem::new(Code::NotFound, format!("there is no token {id}")));
        }
        let warrant = Warrant::Token(caller.token);
        self.change_account(caller.account.id, warrant, Change::RevokeToken(id)).await?;
        self.audit(caller, AuditKind::Account, "token.revoke", &id.to_string());
        Ok(())
    }

    pub(super) async fn issue(
        &self,
        account: AccountId,
        warrant: Warrant,
        new: &wire::NewToken,
    ) -> Result<wire::Credential> {
        let (secret, device) = (Secret::random(), check_label("a device's name", &new.device)?);
        if new.expires_in == Some(0) {
            return Err(Problem::new(Code::InvalidRequest, "a token lasts at least a second"));
        }
        let bounds = Bounds {
            read_only: new.read_only,
            namespace: new.namespace_id,
            expires_at: new.expires_in.map(|seconds| now() + Duration::from_secs(seconds)),
        };
        let token = Token { bounds, ..secret.digest().token(account, device) };
        self.change_account(account, warrant, Change::AddToken(token)).await?;
        Ok(secret.credential(account))
    }

    pub(super) async fn tokens_of(&self, account: AccountId) -> Result<wire::Tokens> {
        let tokens = self.groups.read_control(move |control| control.tokens_of(account)).await?;
        let describe = |Token { id, device, created_at, bounds, .. }| wire::Token {
            token_id: id,
            device,
            created_at,
            read_only: bounds.read_only,
            namespace_id: bounds.namespace,
            expires_at: bounds.expires_at,
        };
        Ok(wire::Tokens { tokens: tokens.into_iter().map(describe).collect() })
    }

    pub(super) fn own_warrant(&self, caller: &Caller) -> Result<Warrant> {
        caller.unbounded()?;
        self.limits.change(caller)?;
        Ok(Warrant::Token(caller.token))
    }

    async fn password_of(&self, name: String) -> Result<(Option<Account>, Option<Password>)> {
        let read = self.groups.read_control(move |control| {
            let account = control.account_named(name.trim())?;
            // Looked up either way, so that both cases take as long.
            let password = control.password(account.as_ref().map_or(AccountId(0), |it| it.id))?;
            Ok((account, password))
        });
        read.await
    }
}

impl Digest {
    /// With no bounds.
    pub(crate) fn token(self, account: AccountId, device: &str) -> Token {
        let Self { id, hash } = self;
        let (device, bounds) = (device.to_owned(), Bounds::default());
        Token { id, hash, account, device, created_at: now(), bounds }
    }
}
