//! The routes for signing in, passwords, one's own tokens, an account's standing and the audit log.

use reqwest::Method;
use tidemark_protocol::TokenId;
use tidemark_protocol::wire::{
    Account, AuditEvent, AuditKind, AuditLog, Credential, NewToken, PasswordChange, PasswordReset,
    Role, RoleChange, SignIn, Token, Tokens,
};

use crate::request::{Request, Target, escape};
use crate::{Client, Result};

impl Client {
    /// Needs no token. Not repeated once its outcome is unknown, since that could make two.
    pub async fn sign_in(&self, request: &SignIn) -> Result<Credential> {
        self.call(Request::post("/v1/login").json(request).unrepeatable()).await
    }

    /// Not repeated once its outcome is unknown, since the old password would then read as wrong.
    pub async fn change_password(&self, change: &PasswordChange) -> Result<()> {
        self.call_for_effect(put("/v1/me/password".into()).json(change).unrepeatable()).await
    }

    /// Not repeated once its outcome is unknown, since that could make two.
    pub async fn create_own_token(&self, new: &NewToken) -> Result<Credential> {
        self.call(Request::post("/v1/me/tokens").json(new).unrepeatable()).await
    }

    pub async fn own_tokens(&self) -> Result<Vec<Token>> {
        Ok(self.call::<Tokens>(Request::get("/v1/me/tokens")).await?.tokens)
    }

    /// Not repeated once its outcome is unknown, since success would then read as `not_found`.
    pub async fn revoke_own_token(&self, token: TokenId) -> Result<()> {
        self.call_for_effect(Request::delete(format!("/v1/me/tokens/{token}")).unrepeatable()).await
    }

    pub async fn reset_password(&self, name: &str, reset: &PasswordReset) -> Result<Account> {
        self.call(put(user_route(name, "/password")).json(reset)).await
    }

    pub async fn set_role(&self, name: &str, role: Role) -> Result<Account> {
        self.call(put(user_route(name, "/role")).json(&RoleChange { role })).await
    }

    pub async fn disable_account(&self, name: &str) -> Result<Account> {
        self.call(Request::post(user_route(name, "/disable"))).await
    }

    pub async fn enable_account(&self, name: &str) -> Result<Account> {
        self.call(Request::post(user_route(name, "/enable"))).await
    }

    /// It can be undone until the account's `purge_at`.
    pub async fn delete_account(&self, name: &str) -> Result<Account> {
        self.call(Request::delete(user_route(name, ""))).await
    }

    pub async fn undelete_account(&self, name: &str) -> Result<Account> {
        self.call(Request::post(user_route(name, "/undelete"))).await
    }

    /// Up to `limit` of the newest events, newest first.
    pub async fn audit(&self, kind: Option<AuditKind>, limit: usize) -> Result<Vec<AuditEvent>> {
        let (mut events, mut page) = (Vec::new(), None);
        while events.len() < limit {
            let request =
                Request::get("/v1/admin/audit").query("kind", kind.map(AuditKind::as_str));
            let request = request.query("limit", Some(limit - events.len())).query("page", page);
            let log: AuditLog = self.call(request).await?;
            events.extend(log.events);
            page = log.next_page;
            if page.is_none() {
                break;
            }
        }
        Ok(events)
    }
}

fn put(route: String) -> Request {
    Request::new(Method::PUT, Target::Route(route))
}

pub(crate) fn user_route(name: &str, rest: &str) -> String {
    format!("/v1/admin/users/{}{rest}", escape(name))
}
