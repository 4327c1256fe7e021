//! The commands that an old home of the accounts never shipped, and which of them to run again.
//!
//! Whatever makes a namespace is, since files may lie in it, and so is whatever takes access away. The
//! rest is run again unless the new home has decided the same matter since.

use std::collections::HashSet;

use tidemark_protocol::wire::Role;
use tidemark_protocol::{AccountId, LinkId, NamespaceId, TokenId};
use tidemark_raft::{Fault, codec};

use super::mirror::{Accounts, shelf};
use super::{Change, Command, Reader, RosterChange, Warrant};
use crate::region::Mark;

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
    /// The command as it is to be run again, if at all.
    pub fn revive(&self, command: Command) -> Option<Command> {
        match command {
            Command::AddAccount { .. }
            | Command::AddNamespace { .. }
            | Command::StartJob { forming: Some(_), .. }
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
        }
    }
}

impl Reader<'_> {
    /// Some of the noted commands after the note with this number. None once there are no more.
    pub fn noted(self, after: u64) -> Result<Vec<(Mark, Command)>, Fault> {
        let (journal, mut noted) = (Accounts::read(self.0)?.0.journal, Vec::new());
        let mut number = after.max(journal.floor.number);
        while noted.len() < PAGE_NOTES
            && let Some(note) = journal.after(self.0, &shelf(), number)?
        {
            let mut command = codec::decode(&note.cause)?;
            // A share that was called off has left nothing.
            if let Command::StartJob { job, forming, .. } = &mut command
                && self.namespace(job.destination)?.is_none()
            {
                *forming = None;
            }
            number = note.mark.number;
            noted.push((note.mark, command));
        }
        Ok(noted)
    }

    /// Whether a note of the other region's is part of this one's history.
    pub fn has_note(self, mark: Mark) -> Result<bool, Fault> {
        let journal = Accounts::read(self.0)?.0.journal;
        Ok(mark.number <= journal.floor.number || journal.goes_on_from(self.0, &shelf(), mark)?)
    }

    pub fn decided(self) -> Result<Decided, Fault> {
        let (mut matters, mut after) = (HashSet::new(), 0);
        while let noted = self.noted(after)?
            && let Some((last, _)) = noted.last()
        {
            after = last.number;
            matters.extend(noted.iter().filter_map(|(_, command)| command.matter()));
        }
        Ok(Decided(matters))
    }
}
