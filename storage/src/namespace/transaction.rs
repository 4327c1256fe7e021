//! A commit in progress. Each op sees the events of those before it through an overlay, which
//! reaches the state only if every op succeeds.

use std::cell::Cell;
use std::sync::Arc;

use tidemark_protocol::wire::Operation;
use tidemark_protocol::{Code, EntryId, Failure, NameError, Seq, Time, VersionId, limits};
use tidemark_raft::{Fault, kv};

use super::action::Op;
use super::entry::{Body, Entry, Link};
use super::evolve::evolve;
use super::log::{Event, Head};
use super::tree::{Found, Route, Tree, join};
use super::{
    Author, Committed, Content, Moment, Outcome, Room, Version, chunks, decide, departure,
};
use crate::Refusal;
use crate::control::QuotaRound;
use crate::error::{Result, refuse, reply};

/// Of each listed failure, since it may quote two long paths.
const DETAIL_BYTES: usize = 1024;

pub(super) struct Transaction<'a> {
    overlay: Metered<'a>,
    head: Head,
    pub(super) moment: Moment,
    pub(super) author: &'a Author,
    /// When and by which device the next version was first committed, if in another namespace.
    pub(super) provenance: Option<(Time, Arc<str>)>,
    events: Vec<Event>,
    /// What the op under way has added to the namespace's size.
    growth: i128,
}

/// An event, less what the transaction fills in.
pub(super) struct Step {
    pub(super) operation: Operation,
    pub(super) before: Option<Entry>,
    pub(super) after: Found,
    pub(super) previous_path: Option<String>,
    pub(super) conflict: bool,
}

/// A free name in a visible folder.
pub(super) struct Vacancy {
    pub(super) link: Link,
    pub(super) path: String,
}

pub(super) fn run(
    state: &mut dyn kv::Write,
    moment: Moment,
    head: Head,
    writer: (&Author, Option<QuotaRound>),
    ops: Vec<Op>,
) -> Result<Committed> {
    run_with(state, moment, head, writer, ops, decide::op)
}

pub(super) fn run_with<T>(
    state: &mut dyn kv::Write,
    moment: Moment,
    head: Head,
    (author, quota): (&Author, Option<QuotaRound>),
    ops: Vec<T>,
    mut decide: impl FnMut(&mut Transaction, T) -> Result<Outcome>,
) -> Result<Committed> {
    let overlay = Metered { overlay: kv::Overlay::new(state), reads: Cell::new(0) };
    let events = Vec::new();
    let mut transaction =
        Transaction { overlay, head, moment, author, provenance: None, events, growth: 0 };
    let (mut outcomes, mut growths) = (Vec::with_capacity(ops.len()), Vec::new());
    let mut refusal: Option<Refusal> = None;
    for (index, op) in ops.into_iter().enumerate() {
        match reply(decide(&mut transaction, op))? {
            Ok(outcome) => outcomes.push(outcome),
            Err(failed) => add_failure(&mut refusal, index, failed),
        }
        growths.extend(quota.map(|_| std::mem::take(&mut transaction.growth)));
        transaction.check_size()?;
    }
    if let (None, Some(round)) = (&refusal, quota) {
        let room = Room::of(&head, state, round)?;
        for (index, failed) in room.misfits(&growths, &outcomes) {
            add_failure(&mut refusal, index, failed);
        }
    }
    if let Some(refusal) = refusal {
        return Err(refusal.into());
    }

    let commit_seq = Seq(transaction.next_seq().0 - 1);
    let Transaction { overlay, events, mut head, .. } = transaction;
    overlay.overlay.into_changes().write_to(state);
    for event in events {
        head.append(state, &Event { commit_seq, ..event })?;
    }
    head.save(state)?;
    Ok(Committed { outcomes, cursor: head.cursor })
}

/// The first failure speaks for the commit; the rest are listed with it.
fn add_failure(all: &mut Option<Refusal>, index: usize, failed: Refusal) {
    let detail = failed.detail[..failed.detail.floor_char_boundary(DETAIL_BYTES)].to_owned();
    let failure = Failure { index, code: failed.code, detail };
    let all = match all {
        Some(all) => {
            let room = limits::PAGE_CHUNKS - all.missing_chunks.len();
            all.missing_chunks.extend(failed.missing_chunks.into_iter().take(room));
            all
        }
        None => all.insert(failed),
    };
    all.failures.push(failure);
}

impl Transaction<'_> {
    pub(super) fn tree(&self) -> Tree<'_> {
        self.head.tree(&self.overlay)
    }

    /// For what lies beside the tree. The tree changes by events alone.
    pub(super) fn state(&mut self) -> &mut dyn kv::Write {
        &mut self.overlay
    }

    pub(super) fn has_frozen(&self) -> bool {
        self.head.has_frozen
    }

    /// Must come before any version that has this content.
    pub(super) fn require(&mut self, content: &Content) -> Result<()> {
        let now = self.moment.clock.now;
        chunks::require(&mut self.overlay, &mut self.head, now, content.manifest())
    }

    pub(super) fn next_seq(&self) -> Seq {
        Seq(self.head.cursor.seq.0 + self.events.len() as u64 + 1)
    }

    /// A version for the next event to bring in.
    pub(super) fn new_version(
        &self,
        content: Content,
        executable: bool,
        mtime: Option<Time>,
    ) -> Version {
        let now = self.moment.clock.now;
        let (committed_at, device) =
            self.provenance.clone().unwrap_or_else(|| (now, self.author.device.clone()));
        Version {
            id: VersionId {
                namespace: self.head.cursor.namespace,
                seq: self.next_seq(),
                era: self.moment.era,
            },
            content,
            executable,
            mtime: mtime.unwrap_or(now),
            committed_at,
            device,
        }
    }

    /// All of a shard waits while one commit is applied, so its work is bounded.
    pub(super) fn check_size(&self) -> Result<()> {
        if self.events.len() > limits::COMMIT_EVENTS
            || self.overlay.reads.get() > limits::COMMIT_LOOKUPS
        {
            let detail = format!(
                "a commit makes at most {} changes and looks up at most {} chunks and folders; split it",
                limits::COMMIT_EVENTS,
                limits::COMMIT_LOOKUPS
            );
            return refuse(Code::TooLarge, detail);
        }
        Ok(())
    }

    pub(super) fn emit(&mut self, step: Step) -> Result<Outcome> {
        self.check_size()?;
        if self.head.has_frozen {
            departure::check_thawed(self.tree(), &step)?;
        }
        let Step { operation, before, mut after, previous_path, conflict } = step;
        let seq = self.next_seq();
        after.entry.change_seq = seq;
        if let Body::Folder { changed_at, .. } = &mut after.entry.body {
            *changed_at = Some(self.moment.clock.now);
        }
        let outcome = Outcome { conflict, created: before.is_none(), ..unchanged(&after) };
        let size = i128::from(after.entry.size());
        self.growth += match operation {
            Operation::Create | Operation::Restore => size,
            Operation::Update => size - i128::from(before.as_ref().map_or(0, Entry::size)),
            Operation::Move | Operation::Album => 0,
            Operation::Delete => -size,
        };
        let event = Event {
            seq,
            commit_seq: seq,
            era: self.moment.era,
            time: self.moment.clock.now,
            author: self.author.clone(),
            operation,
            entry: after.entry,
            album: None,
            path: after.path,
            previous_path,
            conflict,
        };
        evolve(&mut self.overlay, self.head.case, before, &event)?;
        self.events.push(event);
        Ok(outcome)
    }

    /// The outcome of an op that found no entry to work on.
    pub(super) fn nothing(&self) -> Result<Outcome> {
        Ok(unchanged(&Found { entry: self.tree().root()?, path: String::new() }))
    }

    pub(super) fn create(
        &mut self,
        vacancy: Vacancy,
        body: Body,
        conflict: bool,
    ) -> Result<Outcome> {
        let seq = self.next_seq();
        let id = EntryId { namespace: self.head.cursor.namespace, seq, era: self.moment.era };
        let entry = Entry { id, link: Some(vacancy.link), body, change_seq: seq, tombstone: None };
        let after = Found { entry, path: vacancy.path };
        self.emit(Step { conflict, ..Step::new(Operation::Create, None, after) })
    }

    /// Makes the folders that are missing on the way to a place, which must be free.
    pub(super) fn make_way(&mut self, route: Route) -> Result<Vacancy> {
        route.check_within()?;
        let Route { reached, mut rest } = route;
        let Some(last) = rest.pop_back() else {
            return refuse(Code::AlreadyExists, format!("{:?} already exists", reached.path));
        };
        if !reached.entry.is_folder() {
            return refuse(Code::NotAFolder, format!("{:?} is not a folder", reached.path));
        }
        let (mut parent, mut path) = (reached.entry.id, reached.path);
        for name in rest {
            let made = self.create(
                Vacancy::new(&path, Link { parent, name })?,
                Body::EMPTY_FOLDER,
                false,
            )?;
            (parent, path) = (made.entry, made.path);
        }
        Vacancy::new(&path, Link { parent, name: last })
    }
}

impl Step {
    pub(super) fn new(operation: Operation, before: Option<Entry>, after: Found) -> Self {
        Self { operation, before, after, previous_path: None, conflict: false }
    }
}

impl Vacancy {
    pub(super) fn new(parent_path: &str, link: Link) -> Result<Self> {
        let path = join(parent_path, &link.name);
        if path.len() > limits::PATH_BYTES {
            return Err(Refusal::from(NameError::PathTooLong).into());
        }
        Ok(Self { link, path })
    }

    /// The entry, moved here and without its tombstone.
    pub(super) fn fill(self, entry: Entry) -> Found {
        Found { entry: Entry { link: Some(self.link), tombstone: None, ..entry }, path: self.path }
    }
}

/// The outcome of an op that found its work done.
pub(super) fn unchanged(found: &Found) -> Outcome {
    let entry = &found.entry;
    Outcome {
        entry: entry.id,
        version: entry.version_id(),
        parent: entry.link.as_ref().map_or(entry.id, |link| link.parent),
        seq: entry.change_seq,
        path: found.path.clone(),
        conflict: false,
        created: false,
    }
}

/// Counts reads, wherever they are answered from, so the count is the same on every replica.
struct Metered<'a> {
    overlay: kv::Overlay<'a>,
    reads: Cell<usize>,
}

impl kv::Read for Metered<'_> {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, Fault> {
        self.reads.update(|reads| reads + 1);
        self.overlay.get(key)
    }
}

impl kv::Write for Metered<'_> {
    fn put(&mut self, key: Vec<u8>, value: Vec<u8>) {
        self.overlay.put(key, value);
    }

    fn delete(&mut self, key: Vec<u8>) {
        self.overlay.delete(key);
    }

    fn retire(&mut self, prefix: Vec<u8>) {
        self.overlay.retire(prefix);
    }
}
