//! The life of an account: its tokens, password and role, and its end.
//!
//! No change may leave the cluster without an admin who can get in. A deleted account keeps all
//! that it has until it is purged; after that only its id is left, so that records which name it
//! still resolve.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tidemark_protocol::wire::Role;
use tidemark_protocol::{AccountId, Code, EntryId, LinkId, NamespaceId, TokenId, limits};
use tidemark_raft::{Fault, kv};

use super::records::keys;
use super::{Account, Bounds, Link, Password, Token, links, remove_namespace};
use crate::Clock;
use crate::error::{Result, refuse};

/// After a jump of the clock, expired tokens and links stay listed for this long.
pub(super) const EXPIRY_GRACE: Duration = Duration::from_secs(24 * 60 * 60);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Change {
    AddToken(Token),
    RevokeToken(TokenId),
    SetPassword {
        password: Password,
        revoke_tokens: bool,
    },
    SetRole(Role),
    SetDisabled(bool),
    Delete,
    Undelete,
    /// Makes it an admin that works, with this token, whatever has been done to it.
    Recover(Token),
    AddLink(Link),
    RevokeLink(LinkId),
    /// A share or a move has given its entry this id.
    RepointLink(LinkId, EntryId),
}

/// What a change rests on. It is checked again in apply, so that a thief who races a revocation or
/// a reset comes away with nothing.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Warrant {
    /// Someone else's say, which the service has checked.
    Admin,
    /// One of the account's own.
    Token(TokenId),
    /// The account's own, as it was stored when it was verified.
    Password(Password),
    /// The first-run link, which holds only until the account has a password.
    FirstRun,
}

pub(super) fn add(state: &mut dyn kv::Write, account: &Account, token: &Token) -> Result<()> {
    let name = keys::account_named(&account.name);
    if name.get(state)?.is_some() {
        let detail = format!("there is already an account named {:?}", account.name);
        return refuse(Code::AlreadyExists, detail);
    }
    name.put(state, &account.id)?;
    store(state, account)?;
    Ok(add_token(state, token)?)
}

pub(super) fn change(
    state: &mut dyn kv::Write,
    clock: &Clock,
    id: AccountId,
    warrant: &Warrant,
    change: Change,
) -> Result<()> {
    let mut account = find(state, id)?;
    warrant.check(state, &account)?;
    let was_admin = account.is_active_admin();
    match change {
        Change::AddToken(token) => {
            make_room_for_token(state, clock, id)?;
            add_token(state, &token)?;
        }
        Change::RevokeToken(token) => {
            if revoke_tokens(state, id, |other, _| other == token)? == 0 {
                return refuse(Code::NotFound, format!("there is no token {token}"));
            }
        }
        Change::SetPassword { password, revoke_tokens: revoke } => {
            keys::password(id).put(state, &password)?;
            let is_in_use = |token| matches!(warrant, Warrant::Token(own) if *own == token);
            revoke_tokens(state, id, |token, _| revoke && !is_in_use(token))?;
        }
        Change::AddLink(link) => links::add(state, clock, &link)?,
        Change::RevokeLink(link) => links::revoke(state, id, link)?,
        Change::RepointLink(link, entry) => links::repoint(state, link, entry)?,
        Change::SetRole(role) => account.role = role,
        Change::SetDisabled(false) if account.deleted_at.is_some() => {
            return refuse(Code::Conflict, "that account has been deleted; undelete it first");
        }
        Change::SetDisabled(disabled) => account.disabled = disabled,
        Change::Delete => _ = account.deleted_at.get_or_insert(clock.now),
        Change::Undelete => account.deleted_at = None,
        Change::Recover(token) => {
            (account.role, account.disabled, account.deleted_at) = (Role::Admin, false, None);
            add_token(state, &token)?;
        }
    }
    store(state, &account)?;
    if was_admin && !has_admin(state)? {
        let detail = "that would leave no admin who can sign in; first make another admin, or \
            give one a password or a token with no bounds";
        return refuse(Code::Conflict, detail);
    }
    Ok(())
}

/// Destroys the keys of `namespaces`, which the caller found to be the account's.
pub(super) fn purge(
    state: &mut dyn kv::Write,
    clock: &Clock,
    id: AccountId,
    namespaces: &[NamespaceId],
    (retention, grace): (Duration, Duration),
) -> Result<()> {
    let account = find(state, id)?;
    if !account.is_due(clock, retention, grace) {
        return refuse(Code::Conflict, "that account is not due to be purged");
    }
    for &namespace in namespaces {
        if let Some(namespace) = keys::namespace(namespace).get(state)?.filter(|it| it.owner == id)
        {
            remove_namespace(state, clock, &namespace)?;
        }
    }
    revoke_tokens(state, id, |_, _| true)?;
    keys::tokens_of(id).delete(state);
    links::remove(state, id, |_, _| true)?;
    keys::password(id).delete(state);
    super::quota::set(state, id, None)?;
    keys::account_named(&account.name).delete(state);
    keys::deleted_account(id).delete(state);
    Ok(keys::account(id).put(state, &Account { name: Account::PURGED.into(), ..account })?)
}

impl Warrant {
    fn check(&self, state: &dyn kv::Read, account: &Account) -> Result<()> {
        let holds = match self {
            Self::Admin => return Ok(()),
            Self::Token(id) => keys::token(*id).get(state)?.is_some(),
            Self::Password(seen) => keys::password(account.id).get(state)?.as_ref() == Some(seen),
            Self::FirstRun => keys::password(account.id).get(state)?.is_none(),
        };
        if holds && account.is_active() {
            return Ok(());
        }
        refuse(Code::Unauthorized, "your token or password has just stopped being valid")
    }
}

pub(super) fn find(state: &dyn kv::Read, id: AccountId) -> Result<Account> {
    match keys::account(id).get(state)? {
        Some(account) if account.name != Account::PURGED => Ok(account),
        _ => refuse(Code::NotFound, format!("there is no account {id}")),
    }
}

/// Keeps the lists of admins and of deleted accounts in step.
fn store(state: &mut dyn kv::Write, account: &Account) -> Result<(), Fault> {
    let mut admins = keys::admins().get(state)?.unwrap_or_default();
    admins.retain(|admin| *admin != account.id);
    admins.extend(account.is_active_admin().then_some(account.id));
    keys::admins().put(state, &admins)?;
    match account.deleted_at {
        Some(_) => keys::deleted_account(account.id).put(state, &account.id)?,
        None => keys::deleted_account(account.id).delete(state),
    }
    keys::account(account.id).put(state, account)
}

fn has_admin(state: &dyn kv::Read) -> Result<bool, Fault> {
    for admin in keys::admins().require(state)? {
        let tokens = keys::tokens_of(admin).require(state)?;
        if tokens.iter().any(|(_, bounds)| bounds.is_none())
            || keys::password(admin).get(state)?.is_some()
        {
            return Ok(true);
        }
    }
    Ok(false)
}

fn make_room_for_token(state: &mut dyn kv::Write, clock: &Clock, id: AccountId) -> Result<()> {
    if clock.is_steady(EXPIRY_GRACE) {
        revoke_tokens(state, id, |_, bounds| bounds.has_expired(clock.now))?;
    }
    if keys::tokens_of(id).require(state)?.len() >= limits::ACCOUNT_TOKENS {
        let detail =
            format!("an account has at most {} tokens; revoke one", limits::ACCOUNT_TOKENS);
        return refuse(Code::TooLarge, detail);
    }
    Ok(())
}

fn add_token(state: &mut dyn kv::Write, token: &Token) -> Result<(), Fault> {
    let mut tokens = keys::tokens_of(token.account).get(state)?.unwrap_or_default();
    tokens.retain(|(id, _)| *id != token.id);
    tokens.push((token.id, token.bounds));
    keys::tokens_of(token.account).put(state, &tokens)?;
    keys::token(token.id).put(state, token)
}

/// Gives how many it chose.
fn revoke_tokens(
    state: &mut dyn kv::Write,
    account: AccountId,
    choose: impl Fn(TokenId, Bounds) -> bool,
) -> Result<usize, Fault> {
    let tokens = keys::tokens_of(account).require(state)?;
    let (chosen, kept): (Vec<_>, _) = tokens.into_iter().partition(|it| choose(it.0, it.1));
    chosen.iter().for_each(|(id, _)| keys::token(*id).delete(state));
    keys::tokens_of(account).put(state, &kept)?;
    Ok(chosen.len())
}
