//! The sync of one root, as a state machine with no threads and no timers of its own.
//!
//! Its driver passes in hints and reports, calls [`Engine::step`], runs the jobs that it gets back,
//! and sleeps until [`Engine::deadline`]. The order within a step is what makes a crash safe: the
//! trees are saved before the folder is changed on their word, the folder is flushed before they
//! are saved again, and no job leaves before that. After an error the engine must be opened anew.

mod absorb;
mod act;
mod dispatch;
mod look;
mod removals;
mod report;
mod upkeep;

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use tidemark_protocol::NamespaceId;

use self::look::{DEBOUNCE, Looks};
use self::removals::Removals;
use self::upkeep::Upkeep;
use super::agenda::Agenda;
use super::apply::{Applier, Debts, Tokens};
use super::commit::Journal;
use super::error::{Doing, Error, Result};
use super::feeds::Feeds;
use super::job::{Env, Job};
use super::plan::Planner;
use super::root::Answer;
use super::rules::Rules;
use super::settings::Settings;
use super::status::Activity;
use super::store::{Binding, Store};
use super::trees::{Side, Trees};

pub(super) struct Config {
    pub binding: Binding,
    pub settings: Settings,
    pub device: String,
    /// The same at each start.
    pub device_id: String,
    pub purpose: Purpose,
    /// Random, and new at each start.
    pub salt: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Follow,
    /// To stop once settled, so that nothing need be heard or waited out.
    Once,
    /// As `Once`, but changes are only pretended.
    DryRun,
}

pub(super) struct Engine {
    env: Env,
    config: Config,
    store: Store,
    trees: Trees,
    rules: Rules,
    feeds: Feeds,
    agenda: Agenda,
    journal: Option<Journal>,
    debts: Debts,
    tokens: Tokens,
    looks: Looks,
    contact: Contact,
    removals: Removals,
    upkeep: BTreeMap<NamespaceId, Upkeep>,
    stepped_at: Duration,
    /// The count of edits when the nodes that wait were last planned.
    waited_at: u64,
    activities: Vec<Activity>,
}

/// Dealings with the server. Commits and reads of the feed take turns, so that a commit's own
/// changes are never seen before its answer.
#[derive(Default)]
struct Contact {
    in_turn: bool,
    listen_at: Duration,
    outage: Option<Outage>,
}

struct Outage {
    error: Arc<crate::Error>,
    count: u32,
    retry_at: Duration,
}

impl Engine {
    pub(super) fn open(env: Env, mut store: Store, config: Config) -> Result<Self> {
        let (trees, positions, journal) = store.load(config.binding, env.disk.naming())?;
        let is_real = config.purpose != Purpose::DryRun;

        Ok(Self {
            rules: Rules::new(&config.settings, config.binding.case),
            feeds: Feeds::new(config.binding.namespace, positions),
            agenda: Agenda::default(),
            journal: journal.filter(|_| is_real),
            debts: Debts { unswept: is_real, ..Debts::default() },
            tokens: Tokens { salt: config.salt, count: 0 },
            looks: Looks::default(),
            contact: Contact::default(),
            removals: Removals::default(),
            upkeep: BTreeMap::new(),
            stepped_at: Duration::ZERO,
            waited_at: 0,
            activities: Vec::new(),
            env,
            config,
            store,
            trees,
        })
    }

    /// As a crash would, but keeping the database open.
    #[cfg(test)]
    pub(super) fn into_store(self) -> Store {
        self.store
    }

    #[cfg(test)]
    pub(super) fn trees(&self) -> &Trees {
        &self.trees
    }

    /// The user's word on all that is held for it now.
    pub(super) fn answer(&mut self, answer: Answer) {
        self.removals.answer = Some(answer);
        self.looks.accept_volumes = answer == Answer::Confirm;
        self.looks.rescan_at = Duration::ZERO;
    }

    pub(super) fn step(&mut self) -> Result<Vec<Job>> {
        let now = self.env.clock.elapsed();
        self.stepped_at = now;
        self.sweep()?;
        self.scan(now)?;
        while let Some(id) = self.agenda.wake_next(now) {
            self.trees.replan(id);
            // One of them may have been waiting to move it out of the way.
            self.agenda.take_waiting().into_iter().for_each(|id| self.trees.replan(id));
        }
        let mut jobs = Vec::new();
        loop {
            if self.is_steady() {
                self.plan()?;
            }
            self.dispatch(now, &mut jobs);
            if self.must_read_first() && self.is_settled() {
                self.looks.is_pretending = true;
                self.agenda.take_waiting().into_iter().for_each(|id| self.trees.replan(id));
            }
            if !self.is_steady() || self.trees.unplanned().len() == 0 {
                break;
            }
        }
        self.save()?;
        if !self.looks.hints.is_empty() {
            self.looks.due.get_or_insert(now + DEBOUNCE);
        }
        self.upkeep(now, &mut jobs);
        Ok(jobs)
    }

    /// When to step again if nothing else happens, by [`Clock::elapsed`](super::job::Clock).
    pub(super) fn deadline(&self) -> Duration {
        let now = self.env.clock.elapsed();
        let server = [
            self.contact.outage.as_ref().map(|outage| outage.retry_at),
            Some(self.contact.listen_at),
            self.removals.due(),
        ];
        // One of those that has passed waits for a job, whose report brings a step.
        let server = server
            .into_iter()
            .chain(self.upkeep_deadlines())
            .flatten()
            .filter(|&at| at > self.stepped_at);
        let own = [self.looks.due, self.looks.retry_at, self.agenda.next_alarm()];
        own.into_iter().flatten().chain(server).fold(self.looks.rescan_at, Ord::min).max(now)
    }

    /// Whether the trees can be acted on: no commit is in doubt, and the feed has caught up.
    fn is_steady(&self) -> bool {
        self.journal.is_none() && self.feeds.are_current(&self.trees)
    }

    fn planner(&self) -> Planner<'_> {
        Planner {
            trees: &self.trees,
            rules: &self.rules,
            mode: self.config.settings.mode,
            device: &self.config.device,
            now: self.env.clock.now(),
        }
    }

    fn applier(&mut self) -> Applier<'_> {
        Applier {
            disk: &*self.env.disk,
            trees: &mut self.trees,
            debts: &mut self.debts,
            tokens: &mut self.tokens,
            hints: &mut self.looks.hints,
            device: &self.config.device,
            now: self.env.clock.now(),
        }
    }

    fn check_root(&self) -> Result<()> {
        self.env.disk.check_root().map_err(Error::RootGone)
    }

    fn sweep(&mut self) -> Result<()> {
        if self.debts.unswept {
            self.check_root()?;
            self.applier().sweep().doing("put back what is in .tidemark/staging")?;
        }
        Ok(())
    }

    fn save(&mut self) -> Result<()> {
        if self.config.purpose == Purpose::DryRun {
            return Ok(());
        }
        self.flush()?;
        let (binding, positions) = (self.config.binding, self.feeds.positions());
        self.store.save(&mut self.trees, binding, positions, self.journal.as_ref())
    }

    fn flush(&mut self) -> Result<()> {
        let folders = mem::take(&mut self.debts.unflushed).into_iter();
        let folders = folders.filter(|&id| self.trees[id].has(Side::Local));
        let paths: Vec<_> = folders.map(|id| self.trees.path(id)).collect();
        if paths.is_empty() {
            return Ok(());
        }
        let paths: Vec<_> = paths.iter().map(String::as_str).collect();
        // The user may have moved one of them by now.
        let flushed = self.env.disk.flush(&paths).or_else(|_| self.env.disk.flush_all());
        flushed.doing("flush the folder to the disk")
    }
}
