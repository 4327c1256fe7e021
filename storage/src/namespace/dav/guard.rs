//! What must hold for a request to go ahead: HTTP's preconditions, and WebDAV's `If` header.

use serde::{Deserialize, Serialize};
use tidemark_protocol::{Code, Era, Path, Time, VersionId};

use super::lock::{LockToken, Locks};
use super::{second, spot};
use crate::error::{Result, refuse};
use crate::namespace::entry::{Body, Entry};
use crate::namespace::tree::{Route, Tree};
use crate::namespace::{Precondition, Reader};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Guard {
    pub precondition: Precondition,
    pub unmodified_since: Option<Time>,
    /// One of them must hold, unless there is none.
    pub clauses: Vec<Clause>,
    /// The locks that the caller says are theirs.
    pub tokens: Vec<LockToken>,
}

/// It holds if all its terms do.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Clause {
    pub path: Path,
    pub terms: Vec<Term>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Term {
    pub is_negated: bool,
    pub state: State,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum State {
    Locked(LockToken),
    Tagged(VersionId),
    /// A token or a tag that this server cannot have made.
    Foreign,
}

impl Entry {
    /// The ETag. A folder's has the same form as a file's, and moves with each change below it. Seqs
    /// repeat after a restore from a copy, so it also holds some of that change's time.
    pub(super) fn tag(&self) -> VersionId {
        self.version_id().unwrap_or_else(|| VersionId {
            namespace: self.id.namespace,
            seq: self.change_seq,
            era: Era(self.modified().unix_ms() as u32),
        })
    }

    pub(super) fn modified(&self) -> Time {
        match &self.body {
            Body::Leaf(version) => version.mtime,
            Body::Folder { changed_at, .. } => changed_at.unwrap_or_default(),
            Body::Mount(_) => Time::default(),
        }
    }
}

impl Guard {
    pub(super) fn check(&self, tree: Tree, locks: &Locks, route: &Route) -> Result<()> {
        let entry = route.occupant();
        let is_modified = |(since, entry): (Time, &Entry)| second(entry.modified()) > second(since);
        let failed = if !self.precondition.holds(entry.map(Entry::tag)) {
            "If-Match or If-None-Match"
        } else if self.unmodified_since.zip(entry).is_some_and(is_modified) {
            "If-Unmodified-Since"
        } else if !self.clauses.is_empty() && !any_holds(tree, locks, &self.clauses)? {
            "the If header"
        } else {
            return Ok(());
        };
        refuse(Code::PreconditionFailed, format!("{failed} does not hold for {:?}", route.path()))
    }
}

fn any_holds(tree: Tree, locks: &Locks, clauses: &[Clause]) -> Result<bool> {
    for Clause { path, terms } in clauses {
        let route = tree.route_at(&spot(path))?;
        // A free name has the locks of the folder that it would be added to.
        let covering = locks.covering(tree, &route.reached.entry)?;
        let is_in = |state| match state {
            State::Locked(token) => covering.iter().any(|lock| lock.token == token),
            State::Tagged(tag) => route.occupant().is_some_and(|entry| entry.tag() == tag),
            State::Foreign => false,
        };
        if terms.iter().all(|term| is_in(term.state) != term.is_negated) {
            return Ok(true);
        }
    }
    Ok(false)
}

impl Reader<'_> {
    pub fn check_guard(&self, path: &Path, guard: &Guard, now: Time) -> Result<()> {
        guard.check(self.tree(), &self.locks(now)?, &self.tree().route_at(&spot(path))?)
    }

    pub fn clause_holds(&self, clause: Clause, now: Time) -> Result<bool> {
        any_holds(self.tree(), &self.locks(now)?, &[clause])
    }
}
