//! A commit in progress. Each op sees the events of those before it through an overlay, which
//! reaches the state only if every op succeeds.

use tidemark_protocol::wire::Operation;
use tidemark_protocol::{Code, EntryId, Failure, NameError, Seq, Time, VersionId, limits};
use tidemark_raft::kv;

use super::action::Op;
use super::entry::{Body, Entry, Link};
use super::evolve::evolve;
use super::log::{Event, Head};
use super::tree::{Found, Route, Tree, join};
use super::{Author, Committed, Content, Moment, Outcome, Version, decide};
use crate::Refusal;
use crate::error::{Result, refuse, reply};

pub(super) struct Transaction<'a> {
    overlay: kv::Overlay<'a>,
    head: Head,
    pub(super) moment: Moment,
    pub(super) author: &'a Author,
    events: Vec<Event>,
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
    mut head: Head,
    author: &Author,
    ops: Vec<Op>,
) -> Result<Committed> {
    let overlay = kv::Overlay::new(state);
    let mut transaction = Transaction { overlay, head, moment, author, events: Vec::new() };
    let mut outcomes = Vec::with_capacity(ops.len());
    let mut refusal: Option<Refusal> = None;
    for (index, op) in ops.into_iter().enumerate() {
        match reply(decide::op(&mut transaction, op))? {
            Ok(outcome) => outcomes.push(outcome),
            Err(failed) => add_failure(&mut refusal, index, failed),
        }
    }
    if let Some(refusal) = refusal {
        return Err(refusal.into());
    }

    let commit_seq = Seq(transaction.next_seq().0 - 1);
    let Transaction { overlay, events, .. } = transaction;
    overlay.into_changes().write_to(state);
    for event in events {
        head.append(state, &Event { commit_seq, ..event })?;
    }
    head.save(state)?;
    Ok(Committed { outcomes, cursor: head.cursor })
}

/// The first failure speaks for the commit; the rest are listed with it.
fn add_failure(all: &mut Option<Refusal>, index: usize, failed: Refusal) {
    let failure = Failure { index, code: failed.code, detail: failed.detail.clone() };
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
        Tree { state: &self.overlay, keys: self.head.keys(), case: self.head.case }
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
        Version {
            id: VersionId {
                namespace: self.head.cursor.namespace,
                seq: self.next_seq(),
                era: self.moment.era,
            },
            content,
            executable,
            mtime: mtime.unwrap_or(now),
            committed_at: now,
            device: self.author.device.clone(),
        }
    }

    pub(super) fn emit(&mut self, step: Step) -> Result<Outcome> {
        if self.events.len() == limits::COMMIT_EVENTS {
            let detail = format!(
                "a commit makes at most {} changes, new parent folders included",
                limits::COMMIT_EVENTS
            );
            return refuse(Code::TooLarge, detail);
        }
        let Step { operation, before, mut after, previous_path, conflict } = step;
        let seq = self.next_seq();
        after.entry.change_seq = seq;
        let outcome = Outcome { conflict, ..unchanged(&after) };
        let event = Event {
            seq,
            commit_seq: seq,
            era: self.moment.era,
            time: self.moment.clock.now,
            author: self.author.clone(),
            operation,
            entry: after.entry,
            path: after.path,
            previous_path,
            conflict,
        };
        evolve(&mut self.overlay, self.head.case, before, &event)?;
        self.events.push(event);
        Ok(outcome)
    }

    pub(super) fn create(
        &mut self,
        vacancy: Vacancy,
        body: Body,
        conflict: bool,
    ) -> Result<Outcome> {
        let seq = self.next_seq();
        let id = EntryId { namespace: self.head.cursor.namespace, seq, era: self.moment.era };
        let entry = Entry { id, link: Some(vacancy.link), body, change_seq: seq, deleted_at: None };
        let after = Found { entry, path: vacancy.path };
        self.emit(Step { conflict, ..Step::new(Operation::Create, None, after) })
    }

    /// Makes the folders that are missing on the way to a place, which must be free.
    pub(super) fn make_way(&mut self, route: Route) -> Result<Vacancy> {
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
                Body::Folder { size: 0 },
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
        Found { entry: Entry { link: Some(self.link), deleted_at: None, ..entry }, path: self.path }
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
    }
}
