//! The planner: from the three trees, the next step for one node. It does no I/O and keeps no state.
//!
//! A side that differs from the synced tree has changed, and the other side follows it. Where both
//! have changed:
//!
//! - two edits make a conflicted copy of the local one;
//! - an edit or a move wins over a delete, and so keeps the folders above it;
//! - of two moves, or of moves that would form a cycle, the server's stands;
//! - two new entries of one name and kind are one entry.
//!
//! A move between namespaces is an upload and then a delete. What the server would refuse is held.
//!
//! Steps are small, and each leaves the trees whole, so any prefix of a plan is safe to stop at.

mod effect;
mod place;
mod removal;
#[cfg(test)]
mod tests;

use tidemark_protocol::{Name, Time};

use super::content::Content;
use super::rules::Rules;
use super::settings::Mode;
use super::status::Reason;
use super::trees::{Bar, Item, NodeId, Side, Skip, Synced, Trees};

#[derive(Debug, PartialEq)]
pub(super) enum Step {
    /// Nothing to do until this node, or a folder above it, changes.
    Rest,
    /// Another node must go first. Ask again once anything has changed.
    Wait,
    /// The user must act.
    Hold(Reason),
    /// An operation, on this node or on one that is in its way.
    Do(NodeId, Op),
}

#[derive(Debug, PartialEq)]
pub(super) enum Op {
    Note(Note),
    Transfer(Transfer),
    Change(Side, Change),
}

/// An operation on the trees alone.
#[derive(Debug, PartialEq)]
pub(super) enum Note {
    Rebase(Synced),
    /// Calls off a delete: the entry counts as new on the side that still has it.
    Keep,
    /// The same, with all that is below it.
    KeepAll,
    /// This local node takes over the server's side of another.
    Merge(NodeId),
    /// The server's side becomes a node of its own.
    Split,
    /// It has moved here into another namespace, with all that is below it.
    Cross,
    Release,
}

/// Work that changes neither side.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Transfer {
    /// Hashes the local file, and sends the chunks that the server lacks.
    Read,
    /// Fetches a long manifest.
    List,
    Download,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Change {
    Create(Place),
    Move(Place, Motive),
    /// Takes the other side's content.
    Update,
    /// Takes the other side's executable bit.
    Chmod,
    /// With all that is below it.
    Remove,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Place {
    pub parent: NodeId,
    pub name: Name,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Motive {
    /// The other side moved it.
    Follow,
    /// It is due to leave but cannot yet, and another needs its name, as when two names swap.
    Park,
    /// The server has given its name to another entry.
    SetAside,
    /// Its content lost to the server's, and becomes a file of its own.
    Conflict,
}

#[derive(Clone, Copy)]
pub(super) struct Planner<'a> {
    pub trees: &'a Trees,
    pub rules: &'a Rules,
    pub mode: Mode,
    /// With `now`, names conflicted copies.
    pub device: &'a str,
    pub now: Time,
}

/// A step, or the node that holds the name which it needs.
type Decision = Result<Step, Taken>;

struct Taken {
    side: Side,
    holder: NodeId,
}

fn note(id: NodeId, note: Note) -> Step {
    Step::Do(id, Op::Note(note))
}

fn change(id: NodeId, side: Side, change: Change) -> Step {
    Step::Do(id, Op::Change(side, change))
}

impl Planner<'_> {
    pub(super) fn plan(&self, id: NodeId) -> Step {
        match self.decide(id).unwrap_or_else(|taken| self.make_way(taken)) {
            // A delete is called off later, since it may turn out to be that of the whole mount.
            Step::Do(target, Op::Change(Side::Remote, change))
                if change != Change::Remove && self.trees.bar_at(target).is_some() =>
            {
                Step::Hold(Reason::ReadOnly)
            }
            step => step,
        }
    }

    fn decide(&self, id: NodeId) -> Decision {
        let node = &self.trees[id];
        if node.is_plainly_in_sync() {
            return Ok(Step::Rest);
        }
        let Some(item) = node.item() else { return Ok(note(id, Note::Release)) };
        if id != NodeId::ROOT && self.skipped_at(item.parent).is_some() {
            return Ok(Step::Rest);
        }
        let is_dragged = || self.trees.namespace_below(item.parent) != self.trees.namespace_of(id);
        if self.trees.bar_at(id) == Some(Bar::Everything) && !is_dragged() {
            return Ok(Step::Rest);
        }
        if let Some(skip) = &node.skip {
            return Ok(Reason::for_skip(skip).map_or(Step::Rest, Step::Hold));
        }
        match (node.on(Side::Local), node.on(Side::Remote), &node.synced) {
            (Some(local), Some(remote), Some(synced)) => match self.agree_on_place(id, synced)? {
                Step::Rest => Ok(self.agree_on_content(id, local, remote, synced)),
                step => Ok(step),
            },
            (Some(_), Some(_), None) => Ok(note(id, Note::Split)),
            (Some(_), None, None) => self.create(id, Side::Remote),
            (Some(_), None, Some(_)) => Ok(self.remove(id, Side::Local)),
            (None, _, None) if self.is_excluded(item) => Ok(Step::Rest),
            (None, _, None) => self.create(id, Side::Local),
            (None, _, Some(_)) if self.is_excluded(item) => Ok(note(id, Note::KeepAll)),
            (None, _, Some(_)) => Ok(self.remove(id, Side::Remote)),
        }
    }

    fn agree_on_content(&self, id: NodeId, local: &Item, remote: &Item, synced: &Synced) -> Step {
        let node = &self.trees[id];
        if node.is_unread() {
            return self.read(id);
        }
        if local.content == remote.content {
            return self.agree_on_executable(id, local, remote, synced);
        }
        match (node.is_edited(Side::Local), node.is_edited(Side::Remote), self.mode) {
            (false, _, Mode::UploadOnly) => Step::Rest,
            (false, _, _) => self.once_staged(id, Change::Update),
            (true, false, Mode::TwoWay | Mode::UploadOnly) => {
                change(id, Side::Remote, Change::Update)
            }
            (true, true, Mode::UploadOnly) => {
                change(id, Side::Remote, Change::Create(self.conflicted_place(local)))
            }
            (true, _, _) => {
                self.once_staged(id, Change::Move(self.conflicted_place(local), Motive::Conflict))
            }
        }
    }

    fn agree_on_executable(
        &self,
        id: NodeId,
        local: &Item,
        remote: &Item,
        synced: &Synced,
    ) -> Step {
        let (agreed, was) = (local.executable == remote.executable, synced.item.executable);
        if local.content != synced.item.content || (agreed && local.executable != was) {
            let executable = if agreed { local.executable } else { was };
            return note(id, Note::Rebase(synced.holding(&local.content, executable)));
        }
        match (self.mode, local.executable != was) {
            _ if agreed => Step::Rest,
            (Mode::UploadOnly, false) => Step::Rest,
            (Mode::UploadOnly | Mode::TwoWay, true) => change(id, Side::Remote, Change::Chmod),
            _ => change(id, Side::Local, Change::Chmod),
        }
    }

    /// A file of the server's size may hold the server's bytes, which only its manifest can tell.
    fn read(&self, id: NodeId) -> Step {
        let node = &self.trees[id];
        let needs_list = |remote: &Item| {
            remote.content.is_unlisted() && remote.content.size() == node.stamp.size
        };
        let list = node.on(Side::Remote).is_some_and(needs_list);
        Step::Do(id, Op::Transfer(if list { Transfer::List } else { Transfer::Read }))
    }

    /// A local change that must wait until the server's content is at hand.
    fn once_staged(&self, id: NodeId, then: Change) -> Step {
        let wanted = &self.trees.item(Side::Remote, id).content;
        let staged = self.trees[id].staged.as_ref();
        if *wanted == Content::Folder || staged.is_some_and(|staged| staged.content == *wanted) {
            return change(id, Side::Local, then);
        }
        Step::Do(
            id,
            Op::Transfer(if wanted.is_unlisted() { Transfer::List } else { Transfer::Download }),
        )
    }

    /// Why the local folder, or one above it, is left alone.
    fn skipped_at(&self, folder: NodeId) -> Option<&Skip> {
        let mut above = self.trees.trail(folder).map(|(id, _)| id).chain([NodeId::ROOT]);
        above.find_map(|id| self.trees[id].skip.as_ref())
    }

    /// Whether the rules keep a remote item's place off this disk.
    fn is_excluded(&self, item: &Item) -> bool {
        let absent = self.trees.trail(item.parent);
        let absent = absent.take_while(|&(id, _)| !self.trees[id].has(Side::Local));
        let is_ignored = |item: &Item| {
            self.rules.verdict(self.trees, item.parent, &item.name, item.is_folder()).is_some()
        };
        is_ignored(item)
            || absent.map(|(_, folder)| folder).any(is_ignored)
            || self.skipped_at(item.parent).is_some_and(Skip::is_ignored)
    }
}
