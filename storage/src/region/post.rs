//! A copy's role and epoch.
//!
//! A promotion takes all subjects at once, so it changes none of them. Each command carries the
//! [`Reign`] that its proposer knew, and a subject comes under a new one when it is next touched.

use std::cmp::Ordering;
use std::fmt;

use serde::{Deserialize, Serialize};
use tidemark_protocol::{Code, Era};
use tidemark_raft::kv;
use xxhash_rust::xxh3::xxh3_64;

use super::journal::Journal;
use super::{Position, Subject};
use crate::Refusal;
use crate::error::{Result, refuse};

/// The time from one promotion to the next. Pairing, unpairing and a restore each begin one too.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reign {
    pub number: u32,
    /// Whether it began with this region as the home of everything.
    pub is_ours: bool,
    pub is_paired: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Epoch {
    pub reign: u32,
    /// Of this subject, within that reign.
    pub handovers: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    #[default]
    Home,
    /// A handover has fenced it. It answers nobody, and ships what is left.
    Leaving,
    Standby,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Post {
    pub epoch: Epoch,
    pub role: Role,
    /// False from a promotion until its loose ends are tied. A home has then seen to the jobs that it
    /// cut in two, and a standby is known to hold nothing that its home lacks.
    pub is_settled: bool,
    /// At a home, a position that the standby has had in this epoch.
    pub shipped: Option<Position>,
    pub(crate) is_paired: bool,
    pub(crate) journal: Journal,
    pub(super) copy: Option<Copying>,
}

/// A copy that is on its way in, as numbered patches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Copying {
    pub(super) id: u64,
    pub(super) staged: u32,
    /// Some once all are staged. The state is then neither the old nor the new.
    pub(super) installed: Option<u32>,
}

impl Epoch {
    pub fn next(self) -> Self {
        Self { handovers: self.handovers + 1, ..self }
    }

    /// One leader can write in several epochs, with another region's events between them.
    pub(crate) fn era(self, leader: Era) -> Era {
        if self == Self::default() {
            return leader;
        }
        let both = u64::from(self.reign) << 32 | u64::from(self.handovers);
        Era(leader.0 ^ xxh3_64(&both.to_be_bytes()) as u32)
    }
}

impl fmt::Display for Epoch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.reign, self.handovers)
    }
}

impl Post {
    pub(crate) fn new(reign: Reign, role: Role) -> Self {
        let epoch = Epoch { reign: reign.number, handovers: 0 };
        Self { epoch, role, is_settled: true, is_paired: reign.is_paired, ..Self::default() }
    }

    /// What it is in that reign. It refuses one that has ended.
    pub fn under(self, reign: Reign) -> Result<Self, Refusal> {
        match self.epoch.reign.cmp(&reign.number) {
            Ordering::Equal => Ok(self),
            Ordering::Greater => Err(Refusal::new(Code::Unavailable, "a new epoch has begun")),
            Ordering::Less => Ok(Self {
                // A first pairing cuts no job in two.
                is_settled: reign.is_ours && reign.number == 1,
                // While it was alone, nothing was noted.
                journal: match reign.is_ours && !self.is_paired {
                    true => self.journal.broken(),
                    false => self.journal,
                },
                copy: self.copy.filter(|_| self.is_installing()),
                ..Self::new(reign, if reign.is_ours { Role::Home } else { Role::Standby })
            }),
        }
    }

    pub fn is_installing(&self) -> bool {
        self.copy.is_some_and(|copy| copy.installed.is_some())
    }

    /// Not while it may hold the only copy of some writes, or while a copy is compared with it.
    pub fn may_collect(&self) -> bool {
        self.copy.is_none() && (self.role != Role::Standby || self.is_settled)
    }

    /// Whether it keeps notes that a standby at this position has no use for.
    pub fn keeps_notes_up_to(&self, position: Position) -> bool {
        self.journal.floor.number < position.notes.number.min(self.journal.last.number)
    }

    pub(crate) fn takes_notes(&self) -> bool {
        self.is_paired && self.role == Role::Home
    }

    pub(crate) fn check_whole(&self, subject: Subject) -> Result<()> {
        if self.is_installing() {
            return refuse(
                Code::Unavailable,
                format!("a fresh copy of {subject} is being installed"),
            );
        }
        Ok(())
    }

    pub fn check_home(&self, subject: Subject) -> Result<()> {
        match self.role {
            Role::Home => self.check_whole(subject),
            Role::Leaving => refuse(
                Code::Unavailable,
                format!("a handover of {subject} is under way; try again"),
            ),
            Role::Standby => {
                refuse(Code::WrongRegion, format!("the other region is the home of {subject}"))
            }
        }
    }

    /// Becomes `new`, and drops the notes and patches that this leaves behind.
    pub(crate) fn replace(&mut self, state: &mut dyn kv::Write, subject: Subject, new: Self) {
        let shelf = subject.shelf();
        self.journal.discard_for(state, &shelf, new.journal);
        if let Some(old) = self.copy.filter(|old| new.copy.is_none_or(|new| new.id != old.id)) {
            state.retire(shelf.patches(old.id).into_bytes());
        }
        *self = new;
    }
}
