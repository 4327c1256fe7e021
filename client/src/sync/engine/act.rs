//! Takes the planner's steps: at once if they need no network, and else by queueing them.

use std::{io, mem};

use super::{DEBOUNCE, Engine, Purpose};
use crate::sync::agenda::Lane;
use crate::sync::disk::Changed;
use crate::sync::error::Result;
use crate::sync::names::join;
use crate::sync::plan::{Change, Note, Op, Step, Transfer};
use crate::sync::status::{Action, Activity, Reason};
use crate::sync::trees::{NodeId, Side};

impl Engine {
    /// Plans every node that has changed.
    pub(super) fn plan(&mut self) -> Result<()> {
        let mut is_saved = false;
        loop {
            while let Some(id) = self.trees.next_unplanned() {
                self.agenda.forget(id);
                let step = self.planner().plan(id);
                if matches!(step, Step::Do(_, Op::Change(Side::Local, _))) && !is_saved {
                    self.check_root()?;
                    self.save()?;
                    is_saved = true;
                }
                self.take(id, step);
                self.sweep()?;
            }
            if mem::replace(&mut self.waited_at, self.trees.edits()) == self.trees.edits() {
                return Ok(());
            }
            self.agenda.take_waiting().into_iter().for_each(|id| self.trees.replan(id));
        }
    }

    fn take(&mut self, id: NodeId, step: Step) {
        if matches!(step, Step::Rest | Step::Do(_, Op::Note(Note::Release))) {
            if self.agenda.is_busy(id) {
                return;
            }
            self.agenda.rest(id);
            self.unstage(id);
        }
        match step {
            Step::Rest => {}
            Step::Wait => self.agenda.wait(id),
            Step::Hold(reason) => self.agenda.hold(id, reason),
            Step::Do(target, Op::Note(note)) => {
                if matches!(note, Note::Merge(_) | Note::Rebase(_)) {
                    // The two sides may agree through the unflushed work of a run that crashed.
                    self.debts.unflushed.insert(self.trees.item(Side::Local, target).parent);
                }
                self.trees.note(target, note);
                self.trees.replan(id);
            }
            Step::Do(..) if self.agenda.is_asleep(id) => {}
            Step::Do(_, Op::Transfer(_)) if self.agenda.is_busy(id) => {}
            Step::Do(_, Op::Transfer(transfer)) => {
                let bytes = self.bytes_of(id, transfer);
                self.agenda.enqueue(Lane::for_transfer(transfer, bytes), id, bytes);
            }
            Step::Do(_, Op::Change(Side::Remote, Change::Remove)) => {
                self.agenda.enqueue(Lane::Remove, id, 0);
            }
            Step::Do(_, Op::Change(Side::Remote, _)) => self.agenda.enqueue(Lane::Commit, id, 0),
            Step::Do(_, Op::Change(Side::Local, _)) if self.must_read_first() => {
                self.agenda.wait(id)
            }
            Step::Do(target, Op::Change(Side::Local, change)) => {
                match self.apply(target, &change) {
                    Ok(()) => self.trees.replan(id),
                    Err(error) => self.fail_on_disk(id, target, &error),
                }
            }
        }
    }

    /// A dry run reads all that it must before it pretends any change here, which would leave files
    /// at paths that they do not have.
    pub(super) fn must_read_first(&self) -> bool {
        self.config.purpose == Purpose::DryRun && !self.looks.is_pretending
    }

    pub(super) fn unstage(&mut self, id: NodeId) {
        match self.config.purpose {
            Purpose::DryRun => self.trees.edit(id, |node| node.staged = None),
            _ => self.applier().unstage(id),
        }
    }

    pub(super) fn bytes_of(&self, id: NodeId, transfer: Transfer) -> u64 {
        match transfer {
            Transfer::Read => self.trees[id].stamp.size,
            Transfer::List => 0,
            Transfer::Download => self.trees.item(Side::Remote, id).content.size(),
        }
    }

    fn apply(&mut self, id: NodeId, change: &Change) -> io::Result<()> {
        if self.config.purpose == Purpose::DryRun {
            self.pretend(id, Side::Local, change);
            return Ok(());
        }
        let mut activity = Activity::of(&self.trees, id, Side::Local, change);
        let is_rule = |engine: &Self, id: NodeId| {
            engine.trees[id].item().is_some_and(|item| engine.rules.is_ignore_file(&item.name))
        };
        if is_rule(self, id) {
            self.looks.hints.add(&activity.path);
        }
        for target in self.planner().targets(id, Side::Local, change) {
            self.applier().apply(target, change)?;
        }
        if is_rule(self, id) {
            self.looks.hints.add(&self.trees.path(id));
        }
        if *change == Change::Remove && self.trees[id].has(Side::Local) {
            activity.action = Action::KeepIgnored;
        }
        self.activities.push(activity);
        Ok(())
    }

    pub(super) fn pretend(&mut self, id: NodeId, side: Side, change: &Change) {
        self.activities.push(Activity::of(&self.trees, id, side, change));
        for target in self.planner().targets(id, side, change) {
            self.trees.changed(target, side, change);
        }
    }

    /// Most failures mean that the trees are out of date, so the path is looked at again.
    pub(super) fn fail_on_disk(&mut self, id: NodeId, target: NodeId, error: &io::Error) {
        let remote = self.trees[target].on(Side::Remote);
        let wanted = remote.map(|it| join(&self.trees.path(it.parent), it.name.as_str()));
        for path in wanted.into_iter().chain([self.trees.path(target)]) {
            self.hint(&path);
        }
        let reason = match Changed::caused(error) {
            true => Reason::Changing,
            false => Reason::Failed(error.to_string()),
        };
        self.agenda.fail(id, reason, self.env.clock.elapsed() + DEBOUNCE);
    }
}
