//! Takes in what jobs report.

use std::sync::Arc;
use std::time::Duration;

use tidemark_protocol::wire::Committed;
use tidemark_protocol::{Code, Seq};

use super::{Engine, Outage};
use crate::sync::content::Content;
use crate::sync::job::{Done, Fault, Report};
use crate::sync::server::is_outage;
use crate::sync::status::Reason;
use crate::sync::trees::{NodeId, Side};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// Of a `Retry-After`, which a proxy may have sent.
const LONGEST_ASKED: Duration = Duration::from_secs(15 * 60);

/// Keeps a proxy that answers a long poll at once from being asked in a tight loop.
const LISTEN_PAUSE: Duration = Duration::from_millis(50);

impl Engine {
    pub(in crate::sync) fn absorb(&mut self, report: Report) {
        match report {
            Report::Heard(heard) => self.hear(heard),
            Report::Followed(answer) => {
                self.contact.in_turn = false;
                let absorbed = answer.and_then(|answer| {
                    let absorbed = self.feed.absorb(&mut self.trees, answer);
                    absorbed.map_err(|misfit| crate::Error::Invalid(misfit.to_string()))
                });
                match absorbed {
                    Ok(()) => self.contact.outage = None,
                    Err(error) => self.lose_contact(error.into()),
                }
            }
            Report::Committed(outcome) => {
                self.contact.in_turn = false;
                self.conclude(outcome);
            }
            Report::Reported(succeeded) => {
                self.upkeep.reported(succeeded, self.env.clock.elapsed())
            }
            Report::Damage(damage) => self.upkeep.listed(damage, self.env.clock.elapsed()),
            Report::Healed(succeeded) => self.upkeep.healed(succeeded, self.env.clock.elapsed()),
            Report::Transferred(ticket, results) => {
                self.agenda.finish(&ticket).into_iter().for_each(|id| self.trees.replan(id));
                for (id, result) in results {
                    match result {
                        Ok(done) => self.accept(id, done),
                        Err(fault) => self.blame(id, fault),
                    }
                }
            }
        }
    }

    /// What is heard is only a hint, and so is an error: reading the feed tells what it means.
    fn hear(&mut self, heard: crate::Result<Option<Seq>>) {
        self.contact.listening = false;
        if !matches!(heard, Ok(Some(_))) {
            self.contact.listen_at = self.env.clock.elapsed() + LISTEN_PAUSE;
        }
        self.contact.heard = self.contact.heard.max(heard.unwrap_or(Some(Seq(u64::MAX))));
    }

    fn lose_contact(&mut self, error: Arc<crate::Error>) {
        let now = self.env.clock.elapsed();
        self.feed.behind = true;
        if self.contact.outage.as_ref().is_none_or(|outage| outage.retry_at <= now) {
            let count = self.contact.outage.as_ref().map_or(0, |outage| outage.count + 1);
            let pause = (FIRST_PAUSE * 2u32.pow(count.min(10))).min(LONGEST_PAUSE);
            let pause = pause.max(error.retry_after().unwrap_or_default().min(LONGEST_ASKED));
            self.contact.outage = Some(Outage { error, count, retry_at: now + pause });
        }
    }

    fn conclude(&mut self, outcome: crate::Result<Committed>) {
        let Some(mut journal) = self.journal.take() else { return };
        journal.nodes().for_each(|id| self.trees.replan(id));
        self.feed.behind = true;
        match outcome {
            Ok(committed) => {
                self.contact.outage = None;
                self.feed.position.acknowledged = Some(committed.cursor);
                self.activities.append(&mut journal.activities);
                if journal.has_deletes() {
                    self.agenda.retry_over_quota().into_iter().for_each(|id| self.trees.replan(id));
                }
                journal.succeed(&mut self.trees, &committed);
            }
            Err(error) => match error.problem().filter(|_| !is_outage(&error)) {
                Some(problem) if problem.code == Code::CursorDiverged => {}
                Some(problem) => {
                    for (id, reason) in journal.fail(&mut self.trees, problem) {
                        self.agenda.fail(id, reason, self.env.clock.elapsed());
                    }
                }
                None => {
                    self.journal = Some(journal);
                    self.lose_contact(error.into());
                }
            },
        }
    }

    fn accept(&mut self, id: NodeId, done: Done) {
        match done {
            Done::Read(unread, manifest) if unread.is_current(&self.trees) => {
                let content = Content::File(manifest);
                self.trees.edit(id, |node| node.update(Side::Local, |item| item.content = content));
            }
            Done::Read(..) => {}
            Done::Listed(manifest) => {
                let content = Content::File(manifest);
                match self.trees[id].on(Side::Remote) {
                    Some(remote) if remote.content == content => self.trees.edit(id, |node| {
                        node.update(Side::Remote, |item| item.content = content);
                    }),
                    _ => self.retry(id, "the server's manifest does not match its hash".into()),
                }
            }
            Done::Staged(staged) => self.trees.edit(id, |node| node.staged = Some(staged.into())),
        }
    }

    fn blame(&mut self, id: NodeId, fault: Fault) {
        match fault {
            Fault::Disk(error) => self.fail_on_disk(id, id, &error),
            Fault::Server(error) if is_outage(&error) => self.lose_contact(error),
            Fault::Server(error) if error.code() == Some(Code::QuotaExceeded) => {
                let reason = Reason::OverQuota(error.to_string());
                self.agenda.fail(id, reason, self.env.clock.elapsed());
            }
            Fault::Server(error) => {
                // The version may be gone, and the feed would then have the news.
                self.contact.heard = Some(Seq(u64::MAX));
                self.retry(id, error.to_string());
            }
        }
    }

    fn retry(&mut self, id: NodeId, why: String) {
        self.agenda.fail(id, Reason::Failed(why), self.env.clock.elapsed());
    }
}
