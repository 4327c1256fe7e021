//! A browser's session, and the link that sets a new server's first password.
//!
//! A session is a token with no bounds, so it is listed and revoked as any device's is.

use std::sync::Arc;

use tidemark_protocol::wire::{self, AuditEvent, AuditKind};
use tidemark_protocol::{AccountId, Code, Problem, TokenId};
use tidemark_storage::Paging;
use tidemark_storage::control::{Change, Warrant, check_label};

use super::{Result, Service, now};
use crate::auth::{Caller, Source, Stamp};

impl Service {
    /// Gives the caller, and what their cookie is to hold.
    pub(crate) async fn begin_session(
        self: &Arc<Self>,
        source: Source,
        new: wire::NewSession,
    ) -> Result<(Arc<Caller>, String)> {
        let wire::NewSession { device, name, password, token, setup_code } = new;
        let credential = match (name, password, token, setup_code) {
            (Some(name), Some(password), None, None) => {
                self.sign_in(source, wire::SignIn { name, password, device }).await?
            }
            (None, None, Some(token), None) => {
                let caller = self.directory.authenticate(token.trim()).await?;
                self.add_own_token(caller, wire::NewToken { device, ..Default::default() }).await?
            }
            (None, Some(password), None, Some(code)) => {
                self.set_up(source, &code, &password, device).await?
            }
            _ => {
                let detail = "give a name and a password, a token, or a setupCode and a password";
                return Err(Problem::new(Code::InvalidRequest, detail));
            }
        };
        let id = credential.token_id;
        let cookie = Stamp::Session.make(&self.foundation.signing, id.to_bytes(), now());
        Ok((self.directory.caller(id).await?, cookie))
    }

    pub(crate) async fn session(&self, cookie: &str) -> Result<Arc<Caller>> {
        match Stamp::Session.read(&self.foundation.signing, cookie, now()) {
            Some(id) => self.directory.caller(TokenId::from_bytes(id)).await,
            None => Err(Problem::new(Code::Unauthorized, "this session has ended; sign in again")),
        }
    }

    /// None once the server has a password, a second account or a second region. It needs no quorum.
    pub(crate) async fn setup_code(&self) -> Result<Option<String>> {
        if self.groups.reign().is_paired {
            return Ok(None);
        }
        let first = self.groups.peek_control(|control| {
            Ok(match &control.accounts(&Paging::first(2))?.records[..] {
                [only] if control.password(only.id)?.is_none() => Some(only.id),
                _ => None,
            })
        });
        let stamp =
            |id: AccountId| Stamp::Setup.make(&self.foundation.signing, id.to_bytes(), now());
        Ok(first.await?.map(stamp))
    }

    async fn set_up(
        &self,
        source: Source,
        code: &str,
        password: &str,
        device: String,
    ) -> Result<wire::Credential> {
        let spent = || {
            let detail = "this set-up link has been used, or is over an hour old; sign in, or \
                restart the server for a new one";
            Problem::new(Code::Unauthorized, detail)
        };
        check_label("a device's name", &device)?;
        let id = Stamp::Setup.read(&self.foundation.signing, code, now()).ok_or_else(spent)?;
        let id = AccountId::from_bytes(id);
        let account = self.groups.read_control(move |control| control.account(id)).await?;
        self.gate.admit(source, &account.name)?;
        let password = self.passwords.hash(password).await?;
        let change = Change::SetPassword { password: password.clone(), revoke_tokens: false };
        let changed = self.change_account(id, Warrant::FirstRun, change).await;
        changed.map_err(|it| if it.code == Code::Unauthorized { spent() } else { it })?;
        self.record(AuditEvent {
            account: Some(account.name),
            address: Some(source.to_string()),
            ..AuditEvent::new(now(), AuditKind::Account, "password.setup", &device)
        });
        let new = wire::NewToken { device, ..Default::default() };
        self.issue(id, Warrant::Password(password), &new).await
    }
}
