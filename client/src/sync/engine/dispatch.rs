//! Turns what is queued into jobs, as far as each lane has room.

use std::collections::BTreeSet;
use std::time::Duration;

use tidemark_protocol::NamespaceId;
use tidemark_protocol::limits::COMMIT_OPS;

use super::{Engine, Purpose};
use crate::sync::agenda::Lane;
use crate::sync::commit::{Journal, namespace_of};
use crate::sync::download::Wanted;
use crate::sync::job::{Batch, Job};
use crate::sync::plan::{Note, Op, Step, Transfer};
use crate::sync::trees::{NodeId, Side};
use crate::sync::upload::Unread;

impl Engine {
    pub(super) fn dispatch(&mut self, now: Duration, jobs: &mut Vec<Job>) {
        if self.contact.outage.as_ref().is_some_and(|outage| now < outage.retry_at) {
            return;
        }
        if !self.contact.in_turn {
            let job = self.next_turn(now);
            self.contact.in_turn = job.is_some();
            jobs.extend(job);
        }
        if self.contact.outage.is_some() {
            // That one job finds out whether the server is back.
            return;
        }
        for lane in Lane::TRANSFERS {
            while self.agenda.has_slot(lane) && self.agenda.queued(lane).len() > 0 {
                jobs.extend(self.next_transfer(lane));
            }
        }
        let may_listen = self.config.purpose == Purpose::Follow && self.contact.listen_at <= now;
        if may_listen && self.is_steady() && !self.contact.in_turn {
            jobs.extend(self.feeds.listeners(&self.trees));
        }
    }

    /// A commit is followed by a read of the feed, so putting commits first starves neither.
    fn next_turn(&mut self, now: Duration) -> Option<Job> {
        if self.is_steady() {
            self.journal = self.next_commit(now);
        }
        if let Some(journal) = &self.journal {
            return Some(Job::Commit(journal.commit.clone()));
        }
        self.feeds.next_read(&self.trees)
    }

    fn next_commit(&mut self, now: Duration) -> Option<Journal> {
        let mut ready: Vec<_> = self.ready_removals(now);
        ready.extend(self.agenda.queued(Lane::Commit).take(COMMIT_OPS));
        let mut journal: Option<Journal> = None;
        let mut targets = BTreeSet::new();
        for id in ready {
            let Step::Do(target, Op::Change(Side::Remote, change)) = self.planner().plan(id) else {
                self.agenda.forget(id);
                self.trees.replan(id);
                continue;
            };
            if self.trees.bar_at(target).is_some() {
                // Only a delete gets this far. What it took is downloaded again.
                self.trees.note(target, Note::KeepAll);
                self.agenda.forget(id);
                self.trees.replan(id);
                continue;
            }
            if self.config.purpose == Purpose::DryRun {
                self.pretend(target, Side::Remote, &change);
                self.trees.replan(id);
                continue;
            }
            let namespace = self.trees.namespace_of(target);
            let cursor = self.feeds.get(namespace).and_then(|feed| feed.position.cursor);
            let is_next = journal.as_ref().is_none_or(|it| namespace_of(&it.commit) == namespace);
            let Some(cursor) = cursor.filter(|_| is_next) else { continue };
            let journal = journal.get_or_insert_with(|| {
                Journal::new(self.tokens.next(), &self.config.device, cursor)
            });
            if !journal.has_room(&self.trees, target) {
                break;
            }
            if self.agenda.is_asleep(target) || !targets.insert(target) {
                self.agenda.forget(id);
                self.agenda.wait(id);
                continue;
            }
            journal.push(&self.trees, cursor, target, &change);
            self.agenda.forget(id);
            self.trees.replan(id);
        }
        journal.filter(|journal| journal.nodes().len() > 0)
    }

    fn next_transfer(&mut self, lane: Lane) -> Option<Job> {
        let limits = lane.limits();
        let (mut nodes, mut bytes) = (Vec::new(), 0);
        while nodes.len() < limits.files && bytes < limits.bytes {
            let Some(id) = self.agenda.queued(lane).next() else { break };
            // A file that has failed goes alone, so that it takes no other down with it.
            let goes_alone = self.agenda.has_failed(id);
            let is_elsewhere = |first: &NodeId| self.route(lane, *first) != self.route(lane, id);
            if nodes.first().is_some_and(|first| goes_alone || is_elsewhere(first)) {
                break;
            }
            self.agenda.forget(id);
            if let Some(size) = self.admit(lane, id) {
                nodes.push(id);
                bytes += size;
                if goes_alone {
                    break;
                }
            }
        }
        let batch = (!nodes.is_empty()).then(|| self.batch(lane, &nodes))?;
        Some(Job::Transfer(self.agenda.start(lane, nodes, bytes), batch))
    }

    /// The node's bytes, if it should go into a job of this lane now.
    fn admit(&mut self, lane: Lane, id: NodeId) -> Option<u64> {
        let transfer = match self.planner().plan(id) {
            Step::Do(_, Op::Transfer(it))
                if Lane::for_transfer(it, self.bytes_of(id, it)) == lane =>
            {
                it
            }
            _ => {
                self.trees.replan(id);
                return None;
            }
        };
        let unsettled = self.trees[id].stamp.unsettled_for(self.env.clock.now());
        match (transfer, unsettled) {
            (Transfer::Read, Some(pause)) => {
                self.agenda.sleep(id, self.env.clock.elapsed() + pause);
                return None;
            }
            (Transfer::Download, _) if self.config.purpose == Purpose::DryRun => {
                self.trees.pretend_staged(id);
                return None;
            }
            (Transfer::Download, _) => self.unstage(id),
            _ => {}
        }
        Some(self.bytes_of(id, transfer))
    }

    /// The namespace that a transfer deals with. A read's chunks go where its place here leads.
    fn route(&self, lane: Lane, id: NodeId) -> NamespaceId {
        match (lane, self.trees[id].on(Side::Local)) {
            (Lane::ReadSmall | Lane::ReadLarge, Some(item)) => {
                self.trees.namespace_below(item.parent)
            }
            _ => self.trees.namespace_of(id),
        }
    }

    fn batch(&self, lane: Lane, nodes: &[NodeId]) -> Batch {
        let (trees, namespace) = (&self.trees, self.route(lane, nodes[0]));
        let nodes = nodes.iter().copied();
        match lane {
            Lane::ReadSmall | Lane::ReadLarge => Batch::Read {
                files: nodes
                    .map(|id| Unread::of(trees, id, self.agenda.lacks_chunks(id)))
                    .collect(),
                send: Some(namespace).filter(|_| {
                    self.config.purpose != Purpose::DryRun
                        && self.config.settings.mode.changes(Side::Remote)
                        && trees.realm.bar(namespace).is_none()
                }),
            },
            Lane::DownloadSmall | Lane::DownloadLarge => {
                Batch::Download(namespace, nodes.map(|id| Wanted::of(trees, id)).collect())
            }
            _ => Batch::List(Vec::from_iter(nodes.map(|id| {
                let link = trees[id].link.unwrap_or_default();
                (id, link.entry_id(), link.version_id())
            }))),
        }
    }
}
