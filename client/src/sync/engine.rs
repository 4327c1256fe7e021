//! The sync of one root, as a state machine with no threads and no timers of its own.
//!
//! Its driver passes in hints and reports, calls [`Engine::step`], runs the jobs that it gets back,
//! and sleeps until [`Engine::deadline`]. The order within a step is what makes a crash safe: the
//! trees are saved before the folder is changed on their word, the folder is flushed before they
//! are saved again, and no job leaves before that. After an error the engine must be opened anew.

mod absorb;
mod dispatch;
mod report;

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::time::Duration;

use super::agenda::{Agenda, Lane};
use super::apply::{Applier, Debts, Tokens};
use super::commit::Journal;
use super::disk::Changed;
use super::error::{Doing, Error, Result};
use super::feed::Feed;
use super::hints::Hints;
use super::job::{Env, Job};

use super::plan::{Change, Note, Op, Planner, Step, Transfer};
use super::root::Answer;
use super::rules::Rules;
use super::scan::Scan;
use super::settings::Settings;
use super::status::{Action, Activity, Reason};
use super::store::{Binding, Store};
use super::trash;
use super::trees::{NodeId, Side, Trees};

/// Lets the few calls of one save finish before they are looked at.
const DEBOUNCE: Duration = Duration::from_millis(15);

/// A watcher can miss a change without knowing it.
const RESCAN: Duration = Duration::from_secs(3600);

const RETRY_UNREADABLE: Duration = Duration::from_secs(30);

/// Deletes go up once none has been seen for this long, so that a move or a save that straddles two
/// scans is not one, and `rm -r` is judged as a whole. They wait no longer than `LONGEST_GRACE`.
const GRACE: Duration = Duration::from_millis(200);
const LONGEST_GRACE: Duration = Duration::from_secs(30);

pub(super) struct Config {
    pub binding: Binding,
    pub settings: Settings,
    pub device: String,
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
    feed: Feed,
    agenda: Agenda,
    journal: Option<Journal>,
    debts: Debts,
    tokens: Tokens,
    looks: Looks,
    contact: Contact,
    removals: Removals,
    stepped_at: Duration,
    /// The count of edits when the nodes that wait were last planned.
    waited_at: u64,
    activities: Vec<Activity>,
}

/// When to look at the disk, and where.
#[derive(Default)]
struct Looks {
    hints: Hints,
    due: Option<Duration>,
    unreadable: Vec<String>,
    retry_at: Option<Duration>,
    rescan_at: Duration,
    accept_volumes: bool,
}

/// Dealings with the server. Commits and reads of the feed take turns, so that a commit's own
/// changes are never seen before its answer.
#[derive(Default)]
struct Contact {
    in_turn: bool,
    listening: bool,
    listen_at: Duration,
    /// A change that the listener has heard of.
    heard: Option<tidemark_protocol::Seq>,
    outage: Option<Outage>,
}

struct Outage {
    error: std::sync::Arc<crate::Error>,
    count: u32,
    retry_at: Duration,
}

#[derive(Default)]
struct Removals {
    /// When the first and the last of those that are queued were seen.
    seen: Option<(Duration, Duration)>,
    /// The folders that hold a mass delete, as of the agenda's count of changes.
    masses: BTreeMap<NodeId, usize>,
    judged_at: Option<u64>,
    confirmed: BTreeSet<NodeId>,
    answer: Option<Answer>,
}

impl Engine {
    pub(super) fn open(env: Env, mut store: Store, config: Config) -> Result<Self> {
        let (trees, position, journal) = store.load(config.binding, env.disk.naming())?;
        let is_real = config.purpose != Purpose::DryRun;

        Ok(Self {
            rules: Rules::new(&config.settings, config.binding.case),
            feed: Feed::new(position),
            agenda: Agenda::default(),
            journal: journal.filter(|_| is_real),
            debts: Debts { unswept: is_real, ..Debts::default() },
            tokens: Tokens { salt: config.salt, count: 0 },
            looks: Looks::default(),
            contact: Contact::default(),
            removals: Removals::default(),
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

    /// Something at or below the path may have changed.
    pub(super) fn hint(&mut self, path: &str) {
        self.looks.hints.add(path);
        self.looks.due.get_or_insert(self.env.clock.elapsed() + DEBOUNCE);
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
        }
        let mut jobs = Vec::new();
        loop {
            if self.is_steady() {
                self.plan()?;
            }
            self.dispatch(now, &mut jobs);
            if !self.is_steady() || self.trees.unplanned().len() == 0 {
                break;
            }
        }
        self.save()?;
        if !self.looks.hints.is_empty() {
            self.looks.due.get_or_insert(now + DEBOUNCE);
        }
        Ok(jobs)
    }

    /// When to step again if nothing else happens, by [`Clock::elapsed`](super::job::Clock).
    pub(super) fn deadline(&self) -> Duration {
        let now = self.env.clock.elapsed();
        let server = [
            self.contact.outage.as_ref().map(|outage| outage.retry_at),
            Some(self.contact.listen_at),
            self.removals_due(),
        ];
        // One of those that has passed waits for a job, whose report brings a step.
        let server = server.into_iter().flatten().filter(|&at| at > self.stepped_at);
        let own = [self.looks.due, self.looks.retry_at, self.agenda.next_alarm()];
        own.into_iter().flatten().chain(server).fold(self.looks.rescan_at, Ord::min).max(now)
    }

    /// Whether the trees can be acted on: no commit is in doubt, and the feed has caught up.
    fn is_steady(&self) -> bool {
        self.journal.is_none() && self.feed.is_current()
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

    fn scan(&mut self, now: Duration) -> Result<()> {
        if self.looks.rescan_at <= now {
            self.looks.rescan_at = now + RESCAN;
            (self.looks.hints, self.looks.due) = (Hints::All, Some(now));
            self.expire_trash();
        }
        if self.looks.retry_at.take_if(|at| *at <= now).is_some() {
            self.looks.unreadable.drain(..).for_each(|path| self.looks.hints.add(&path));
            self.looks.due = Some(now);
        }
        if self.looks.due.take_if(|at| *at <= now).is_none() {
            return Ok(());
        }
        self.check_root()?;
        let hints = mem::take(&mut self.looks.hints);
        let findings = Scan::new(&*self.env.disk, &mut self.trees, &mut self.rules)
            .accepting_volumes(mem::take(&mut self.looks.accept_volumes))
            .run(&hints);
        self.check_root()?;
        self.debts.unflushed.extend(findings.unflushed);
        findings.unstable.iter().for_each(|path| self.looks.hints.add(path));
        if !findings.unreadable.is_empty() {
            self.looks.unreadable.extend(findings.unreadable);
            self.looks.retry_at.get_or_insert(now + RETRY_UNREADABLE);
        }
        if findings.vanished && self.config.purpose == Purpose::Follow {
            let now = self.env.clock.elapsed();
            self.removals.seen.get_or_insert((now, now)).1 = now;
        }
        Ok(())
    }

    fn expire_trash(&self) {
        let (now, days) = (self.env.clock.now(), self.config.settings.trash_days);
        if self.config.purpose != Purpose::DryRun {
            for home in trash::homes(&self.trees) {
                if let Err(error) = trash::expire(&*self.env.disk, &home, now, days) {
                    tracing::debug!(%error, "cannot empty the trash");
                }
            }
        }
    }

    fn removals_due(&self) -> Option<Duration> {
        self.removals.seen.map(|(first, last)| (first + LONGEST_GRACE).min(last + GRACE))
    }

    fn save(&mut self) -> Result<()> {
        if self.config.purpose == Purpose::DryRun {
            return Ok(());
        }
        self.flush()?;
        let (binding, position) = (self.config.binding, self.feed.position);
        self.store.save(&mut self.trees, binding, position, self.journal.as_ref())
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

    /// Plans every node that has changed, and does at once what needs no network.
    fn plan(&mut self) -> Result<()> {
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
            Step::Do(target, Op::Change(Side::Local, change)) => {
                match self.apply(target, &change) {
                    Ok(()) => self.trees.replan(id),
                    Err(error) => self.fail_on_disk(id, target, &error),
                }
            }
        }
    }

    fn unstage(&mut self, id: NodeId) {
        match self.config.purpose {
            Purpose::DryRun => self.trees.edit(id, |node| node.staged = None),
            _ => self.applier().unstage(id),
        }
    }

    fn bytes_of(&self, id: NodeId, transfer: Transfer) -> u64 {
        match transfer {
            Transfer::Read => self.trees[id].stamp.size,
            Transfer::List => 0,
            Transfer::Download => self.trees.item(Side::Remote, id).content.size(),
        }
    }

    fn apply(&mut self, id: NodeId, change: &Change) -> std::io::Result<()> {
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

    fn pretend(&mut self, id: NodeId, side: Side, change: &Change) {
        self.activities.push(Activity::of(&self.trees, id, side, change));
        for target in self.planner().targets(id, side, change) {
            self.trees.changed(target, side, change);
        }
    }

    /// Most failures mean that the trees are out of date, so the path is looked at again.
    fn fail_on_disk(&mut self, id: NodeId, target: NodeId, error: &std::io::Error) {
        let remote = self.trees[target].on(Side::Remote);
        let wanted =
            remote.map(|it| super::names::join(&self.trees.path(it.parent), it.name.as_str()));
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
