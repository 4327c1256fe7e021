//! What the engine has to say for itself.

use std::mem;
use std::sync::Arc;

use super::Engine;
use crate::sync::agenda::Lane;
use crate::sync::error::Result;
use crate::sync::status::{Activity, Held, Progress, Reason, State, Status};
use crate::sync::trees::{Bar, NodeId, Side};

impl Engine {
    pub(in crate::sync) fn is_settled(&self) -> bool {
        self.is_synced() && !self.is_upkeep_under_way()
    }

    /// Whether all is done that can be without the user, or without a long wait.
    pub(super) fn is_synced(&self) -> bool {
        self.is_steady()
            && !self.contact.in_turn
            && !self.feeds.have_news()
            && self.looks.due.is_none()
            && self.trees.unplanned().len() == 0
            && self.agenda.pending().next().is_none()
            && self.removals.seen.is_none()
    }

    pub(in crate::sync) fn outage(&self) -> Option<&Arc<crate::Error>> {
        self.contact.outage.as_ref().map(|outage| &outage.error)
    }

    pub(in crate::sync) fn take_activities(&mut self) -> Vec<Activity> {
        mem::take(&mut self.activities)
    }

    pub(in crate::sync) fn progress(&self) -> Progress {
        let mut progress = self.agenda.progress();
        progress.pending += self.trees.unplanned().len() + self.pending_removals().count();
        progress
    }

    fn pending_removals(&self) -> impl Iterator<Item = NodeId> {
        let is_pending = self.removals.seen.is_some() || self.removals.masses.is_empty();
        self.agenda.queued(Lane::Remove).take(if is_pending { usize::MAX } else { 0 })
    }

    /// Looks at the disk and nowhere else, for a status while no sync is running.
    pub(in crate::sync) fn survey(mut self) -> Result<Status> {
        self.scan(self.env.clock.elapsed())?;
        self.feeds.set_behind(false);
        self.looks.is_pretending = true;
        if self.is_steady() {
            self.plan()?;
            self.ready_removals(self.env.clock.elapsed());
        }
        let mut status = self.status();
        let changes = self.activities.into_iter().map(|activity| activity.path);
        status.progress.pending += changes.len();
        status.pending.extend(changes.take(Status::LISTED.saturating_sub(status.pending.len())));
        if status.progress.pending > 0 {
            status.state = State::Syncing;
        }
        Ok(status)
    }

    pub(in crate::sync) fn status(&self) -> Status {
        let is_settled = self.is_settled();
        let held = self.held(is_settled);
        let pending = self.agenda.pending().chain(self.pending_removals());
        let pending = pending.chain(self.trees.unplanned());
        let pending = pending.filter(|&id| self.trees[id].item().is_some()).take(Status::LISTED);
        let mut conflicts: Vec<_> =
            self.trees.conflicted_copies().map(|id| self.shown(id)).collect();
        conflicts.sort();
        Status {
            state: match (self.outage(), is_settled, held.is_empty()) {
                (Some(_), ..) => State::Offline,
                (None, false, _) => State::Syncing,
                (None, true, true) => State::InSync,
                (None, true, false) => State::HeldBack,
            },
            trouble: self.outage().map(ToString::to_string),
            progress: self.progress(),
            pending: pending.map(|id| self.shown(id)).collect(),
            held,
            conflicts,
        }
    }

    fn held(&self, is_settled: bool) -> Vec<Held> {
        let masses = self.removals.masses.iter().map(|(&id, &lost)| (id, Reason::MassDelete(lost)));
        let stuck = self.agenda.waiting().filter(|_| is_settled).map(|id| (id, Reason::Waiting));
        let nodes = self.agenda.held().map(|(id, reason)| (id, reason.clone()));
        let realm = &self.trees.realm;
        let lost = realm.mounts.keys().filter(|&&it| realm.bar(it) == Some(Bar::Everything));
        let lost = lost.filter_map(|&it| self.trees.mount_node(it));
        let lost =
            lost.filter(|&id| self.trees[id].has(Side::Local) && self.trees[id].skip.is_none());
        let nodes = nodes.chain(masses).chain(stuck).chain(lost.map(|id| (id, Reason::NoAccess)));
        let nodes = nodes.map(|(id, reason)| (self.shown(id), reason.to_string()));
        let all = nodes.chain(self.rules.complaints(&self.trees));
        let mut held: Vec<_> = all.map(|(path, reason)| Held { path, reason }).collect();
        held.sort();
        held
    }

    fn shown(&self, id: NodeId) -> String {
        if id == NodeId::ROOT { ".".to_owned() } else { self.trees.path(id) }
    }
}
