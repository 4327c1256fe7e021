//! Turns what is queued into jobs, as far as each lane has room.

use std::collections::BTreeSet;
use std::time::Duration;

use tidemark_protocol::limits::COMMIT_OPS;

use super::{Engine, Purpose};
use crate::sync::agenda::Lane;
use crate::sync::commit::Journal;
use crate::sync::download::Wanted;
use crate::sync::job::{Batch, Job};
use crate::sync::plan::{Op, Step, Transfer};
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
        if may_listen && self.is_steady() && !self.contact.listening && !self.contact.in_turn {
            self.contact.listening = true;
            jobs.extend(
                self.feed
                    .position
                    .cursor
                    .map(|cursor| Job::Listen(cursor, self.feed.damage_seen_at)),
            );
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
        let reached = self.feed.position.cursor.map(|cursor| cursor.seq);
        let has_news = self.contact.heard.take() > reached;
        (has_news || !self.feed.is_current()).then(|| Job::Follow(self.feed.query()))
    }

    fn next_commit(&mut self, now: Duration) -> Option<Journal> {
        let cursor = self.feed.position.cursor?;
        let mut ready: Vec<_> = self.ready_removals(now);
        ready.extend(self.agenda.queued(Lane::Commit).take(COMMIT_OPS));
        let mut journal = None;
        let mut targets = BTreeSet::new();
        for id in ready {
            let Step::Do(target, Op::Change(Side::Remote, change)) = self.planner().plan(id) else {
                self.agenda.forget(id);
                self.trees.replan(id);
                continue;
            };
            if self.config.purpose == Purpose::DryRun {
                self.pretend(target, Side::Remote, &change);
                self.trees.replan(id);
                continue;
            }
            let journal: &mut Journal = journal.get_or_insert_with(|| {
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
            if goes_alone && !nodes.is_empty() {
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

    fn batch(&self, lane: Lane, nodes: &[NodeId]) -> Batch {
        let (trees, namespace) = (&self.trees, self.config.binding.namespace);
        let nodes = nodes.iter().copied();
        match lane {
            Lane::ReadSmall | Lane::ReadLarge => Batch::Read {
                files: nodes
                    .map(|id| Unread::of(trees, id, self.agenda.lacks_chunks(id)))
                    .collect(),
                send: self.config.purpose != Purpose::DryRun
                    && self.config.settings.mode.changes(Side::Remote),
            },
            Lane::DownloadSmall | Lane::DownloadLarge => {
                Batch::Download(nodes.map(|id| Wanted::of(trees, id)).collect())
            }
            _ => Batch::List(Vec::from_iter(nodes.map(|id| {
                let link = trees[id].link.unwrap_or_default();
                (id, link.entry_id(namespace), link.version_id(namespace))
            }))),
        }
    }
}
