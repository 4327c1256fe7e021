//! The commands that an old home of the accounts never shipped, and which of them to run again.
//!
//! Whatever makes a namespace is, since files may lie in it, and so is whatever takes access away. The
//! rest is run again unless the new home has decided the same matter since.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use tidemark_protocol::wire::Role;
use tidemark_protocol::{AccountId, LinkId, NamespaceId, TokenId, limits};
use tidemark_raft::{Fault, codec, kv};

use super::mirror::{Accounts, shelf};
use super::records::keys;
use super::{
    Change, Command, Done, JobChange, Namespace, Reader, RosterChange, Warrant, accounts, count_in,
    list, roster, run,
};
use crate::Clock;
use crate::error::{Result, reply};
use crate::record::Key;
use crate::region::{Mark, Post};

const PAGE_NOTES: usize = 500;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Matter {
    Token(TokenId),
    Link(LinkId),
    Password(AccountId),
    Role(AccountId),
    Standing(AccountId),
    Quota(AccountId),
    Roster(NamespaceId),
}

/// What a note of the tail comes to.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[expect(clippy::large_enum_variant, reason = "nearly all are commands")]
pub enum Redo {
    /// A share has filled it. The job is not run again: its work is in the two namespaces' own tails.
    Share(Namespace),
    Command(Command),
}

/// What the new home has decided since the two parted.
pub struct Decided(HashSet<Matter>);

impl Command {
    fn matter(&self) -> Option<Matter> {
        Some(match self {
            Self::ChangeAccount(id, _, change) => match change {
                Change::AddToken(token) => Matter::Token(token.id),
                Change::RevokeToken(token) => Matter::Token(*token),
                Change::AddLink(link) => Matter::Link(link.id),
                Change::RevokeLink(link) => Matter::Link(*link),
                Change::RepointLink(..) => return None,
                Change::SetPassword { .. } => Matter::Password(*id),
                Change::SetRole(_) => Matter::Role(*id),
                Change::SetDisabled(_) | Change::Delete | Change::Undelete | Change::Recover(_) => {
                    Matter::Standing(*id)
                }
            },
            Self::SetQuota(id, _) => Matter::Quota(*id),
            Self::ChangeRoster(id, ..) => Matter::Roster(*id),
            _ => return None,
        })
    }
}

impl Decided {
    /// As it is to be done again, if at all.
    pub fn revive(&self, redo: Redo) -> Option<Redo> {
        let Redo::Command(command) = redo else { return Some(redo) };
        let revived = match command {
            Command::AddAccount { .. }
            | Command::AddNamespace { .. }
            | Command::ChangeRoster(_, _, RosterChange::Remove { .. } | RosterChange::Leave) => {
                Some(command)
            }
            Command::ChangeAccount(
                id,
                _,
                change @ (Change::RevokeToken(_)
                | Change::RevokeLink(_)
                | Change::SetDisabled(true)
                | Change::SetRole(Role::User)),
            ) => Some(Command::ChangeAccount(id, Warrant::Admin, change)),
            _ => command.matter().filter(|matter| !self.0.contains(matter)).map(|_| command),
        };
        revived.map(Redo::Command)
    }
}

impl Redo {
    /// The one that it lists, which must be created in a shard of this region first.
    pub fn namespace(&mut self) -> Option<&mut Namespace> {
        match self {
            Self::Share(namespace)
            | Self::Command(
                Command::AddAccount { home: namespace, .. }
                | Command::AddNamespace { namespace, .. },
            ) => Some(namespace),
            Self::Command(_) => None,
        }
    }
}

fn redone(mark: Mark) -> Result<Key<()>, Fault> {
    Ok(Key::new(25).and(codec::encode(&mark)?))
}

/// Once for each note, whatever comes of it.
pub(super) fn redo(
    state: &mut dyn kv::Write,
    clock: &Clock,
    mark: Mark,
    redo: Redo,
) -> Result<Done> {
    if redone(mark)?.get(state)?.is_some() {
        return Ok(Done::Nothing);
    }
    redone(mark)?.put(state, &())?;
    let mut overlay = kv::Overlay::new(state);
    let done = reply(do_again(&mut overlay, clock, redo))?;
    if done.is_ok() {
        overlay.into_changes().write_to(state);
    }
    Ok(done.map_or_else(|refusal| Done::PassedOver(refusal.detail), |()| Done::Nothing))
}

fn do_again(state: &mut dyn kv::Write, clock: &Clock, redo: Redo) -> Result<()> {
    match redo {
        Redo::Share(namespace) => {
            let (id, owner) = (namespace.id, namespace.owner);
            relist(state, namespace)?;
            roster::edit(state, id, |roster| roster.is_forming = false)?;
            Ok(roster::enrol(state, owner, id)?)
        }
        Redo::Command(Command::AddNamespace { namespace, .. }) => relist(state, namespace),
        Redo::Command(Command::AddAccount { mut account, home, token, password }) => {
            if keys::account(account.id).get(state)?.is_some() {
                return Ok(());
            }
            if keys::account_named(&account.name).get(state)?.is_some() {
                let mark = format!(" (recovered {:04x})", account.id.0 as u16);
                let stem = account.name.chars().take(limits::LABEL_LENGTH - mark.len());
                account.name = stem.chain(mark.chars()).collect();
            }
            run(state, clock, Command::AddAccount { account, home, token, password }).map(drop)
        }
        Redo::Command(command) => run(state, clock, command).map(drop),
    }
}

/// Files may lie in it, so only the purge of its owner is a reason to drop it.
fn relist(state: &mut dyn kv::Write, namespace: Namespace) -> Result<()> {
    accounts::find(state, namespace.owner)?;
    if keys::namespace(namespace.id).get(state)?.is_none() {
        let namespace = roster::with_free_name(state, namespace)?;
        list(state, &namespace)?;
        count_in(state, &namespace)?;
    }
    Ok(())
}

impl Reader<'_> {
    /// Some of the noted commands after the note with this number. None once there are no more.
    fn commands(self, after: u64) -> Result<Vec<(Mark, Command)>, Fault> {
        let (journal, mut noted) = (Accounts::read(self.0)?.0.journal, Vec::new());
        let mut number = after.max(journal.floor.number);
        while noted.len() < PAGE_NOTES
            && let Some(note) = journal.after(self.0, &shelf(), number)?
        {
            number = note.mark.number;
            noted.push((note.mark, codec::decode(&note.cause)?));
        }
        Ok(noted)
    }

    /// The same, for the region that takes them in.
    pub fn noted(self, after: u64) -> Result<Vec<(Mark, Redo)>, Fault> {
        let redo = |command| match command {
            Command::Redo(_, redo) => Ok(*redo),
            // A share's namespace has its job's id.
            Command::ChangeJob(id, JobChange::Open) => {
                Ok(self.namespace(NamespaceId(id.0))?.map_or(Redo::Command(command), Redo::Share))
            }
            command => Ok::<_, Fault>(Redo::Command(command)),
        };
        self.commands(after)?.into_iter().map(|(mark, it)| Ok((mark, redo(it)?))).collect()
    }

    /// Whether a note of the other region's is part of this one's history.
    pub fn has_note(self, mark: Mark) -> Result<bool, Fault> {
        let journal = Accounts::read(self.0)?.0.journal;
        Ok(mark.number <= journal.floor.number
            || journal.goes_on_from(self.0, &shelf(), mark)?
            || redone(mark)?.get(self.0)?.is_some())
    }

    /// What it has redone is no decision of its own.
    pub fn decided(self) -> Result<Decided, Fault> {
        let (mut matters, mut after) = (HashSet::new(), 0);
        while let noted = self.commands(after)?
            && let Some((last, _)) = noted.last()
        {
            after = last.number;
            matters.extend(noted.iter().filter_map(|(_, command)| command.matter()));
        }
        Ok(Decided(matters))
    }

    /// From a promotion until the old home has this region's accounts.
    pub(super) fn awaits_tail(self) -> Result<bool, Fault> {
        let (reign, Accounts(post)) = (self.accord()?.reign, Accounts::read(self.0)?);
        let is_unshipped = |it: Post| it.shipped.is_none() && it.epoch.handovers == 0;
        Ok(reign.is_paired && reign.is_ours && post.under(reign).is_ok_and(is_unshipped))
    }
}
