//! Takes in what jobs report.

use std::sync::Arc;
use std::time::Duration;

use tidemark_protocol::wire::Committed;
use tidemark_protocol::{Code, NamespaceId, Seq};

use super::{Engine, Outage};
use crate::sync::commit::namespace_of;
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
        let now = self.env.clock.elapsed();
        match report {
            Report::Heard(heard) => {
                self.pause_listening(matches!(heard, Ok(Some(_))));
                self.hear(self.config.binding.namespace, heard.unwrap_or(Some(Seq(u64::MAX))));
            }
            Report::HeardOfMounts(cursors, ready) => {
                self.pause_listening(ready.as_ref().is_ok_and(|ready| !ready.is_empty()));
                for cursor in cursors {
                    let has_news = ready.as_ref().map_or(true, |it| it.contains(&cursor.namespace));
                    self.hear(cursor.namespace, has_news.then(|| cursor.seq.next()));
                }
            }
            Report::Followed(namespace, answer) => {
                self.contact.in_turn = false;
                match self.feeds.absorb(&mut self.trees, namespace, answer) {
                    Ok(()) => self.contact.outage = None,
                    Err(error) => self.lose_contact(error.into()),
                }
            }
            Report::Committed(outcome) => {
                self.contact.in_turn = false;
                self.conclude(outcome);
            }
            Report::Reported(namespace, succeeded) => {
                self.upkeep.entry(namespace).and_modify(|it| it.reported(succeeded, now));
            }
            Report::Damage(namespace, damage) => {
                self.upkeep.entry(namespace).and_modify(|it| it.listed(damage, now));
            }
            Report::Healed(namespace, succeeded) => {
                self.upkeep.entry(namespace).and_modify(|it| it.healed(succeeded, now));
            }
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
    fn hear(&mut self, namespace: NamespaceId, heard: Option<Seq>) {
        self.feeds.stop_listening(namespace);
        self.feeds.hear(namespace, heard);
    }

    fn pause_listening(&mut self, has_news: bool) {
        if !has_news {
            self.contact.listen_at = self.env.clock.elapsed() + LISTEN_PAUSE;
        }
    }

    fn lose_contact(&mut self, error: Arc<crate::Error>) {
        let now = self.env.clock.elapsed();
        self.feeds.set_behind(true);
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
        if let Some(feed) = self.feeds.get_mut(namespace_of(&journal.commit)) {
            feed.behind = true;
            let acknowledged = outcome.as_ref().ok().map(|committed| committed.cursor);
            feed.position.acknowledged = acknowledged.or(feed.position.acknowledged);
        }
        match outcome {
            Ok(committed) => {
                self.contact.outage = None;
                self.activities.append(&mut journal.activities);
                if journal.has_deletes() {
                    self.agenda.retry_over_quota().into_iter().for_each(|id| self.trees.replan(id));
                }
                journal.succeed(&mut self.trees, &committed);
                self.feeds.prune(&mut self.trees);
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
                self.feeds.hear(self.trees.namespace_of(id), Some(Seq(u64::MAX)));
                self.retry(id, error.to_string());
            }
        }
    }

    fn retry(&mut self, id: NodeId, why: String) {
        self.agenda.fail(id, Reason::Failed(why), self.env.clock.elapsed());
    }
}
