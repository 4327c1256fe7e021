//! One namespace: a tree of entries, its numbered events, and the index of its chunks.
//!
//! A write takes three steps. [`request`] checks what a caller sent and makes an [`Action`] of it.
//! In apply, `decide` turns its ops into events or refuses them. `evolve` then changes the tree by
//! each event alone, so whoever has the events can rebuild the tree. [`Reader`] answers queries.
//!
//! Apply cannot scan, so work on many records is planned from a view and then proposed in small
//! commands: `rewind` and `copy` plan ops, while `expiry` and `census` plan [`Chore`]s.
//!
//! A job carries entries from one namespace to another: `export` reads them, `arrival` takes them
//! in, and `departure` holds the source still and then retires it.
//!
//! Beside the tree lie the albums, the [`timeline`] of photos, and [`dav`]'s locks and properties.

mod action;
mod album;
mod arrival;
mod capture;
mod census;
mod check;
mod chore;
mod chunks;
mod consumer;
mod copy;
mod cycle;
mod damage;
pub mod dav;
mod decide;
mod departure;
mod device;
mod entry;
mod evolve;
mod expiry;
mod export;
mod keys;
mod log;
mod manifest;
mod mount;
mod past;
mod plan;
mod put;
mod quota;
mod reader;
pub mod request;
mod restore;
mod resumable;
mod rewind;
mod session;
mod snapshot;
pub(crate) mod stock;
mod subtree;
mod then;
pub mod timeline;
mod transaction;
mod tree;
mod verdict;

#[cfg(test)]
mod tests;

pub use action::{Action, Author, Committed, Done, Outcome, Precondition, Tags, Target};
pub use album::AlbumOp;
pub use arrival::{Arrival, Arrive, Destination, Stage};
pub use capture::{Capture, Captured, Detail, Rows};
pub use census::PackState;
pub use check::Checked;
pub use chore::{Chore, Chores, Terms};
pub use chunks::{Ledger, Location, Placement};
pub use consumer::Consumer;
pub use cycle::{HOLD_RENEWAL, HoldId, Round, Scrub};
pub use departure::{Depart, Departed};
pub use entry::{Content, Version};
pub use expiry::{Outlived, Retention, Trimming};
pub use export::{Bookmark, Load, Tally};
pub use manifest::{Manifest, Segment};
pub use mount::Crossing;
pub use plan::Planned;
pub use quota::{Room, Share};
pub use reader::Reader;
pub use resumable::{Progress, Resumable, Stretch};
pub use rewind::{Point, Rewind};
pub use session::Session;
pub use snapshot::{Snapshot, Walk};
pub use subtree::{Descent, Holding, Leaf, Met, Reached};
pub use verdict::{Verdict, withheld};

use tidemark_protocol::{Code, Era, NamespaceId};
use tidemark_raft::kv;

use self::album::Album;
use self::keys::Keys;
use self::log::Head;
use crate::error::{Result, refuse};
use crate::{Clock, receipt};

/// When a command is applied, and under which leader.
#[derive(Clone, Copy)]
pub(crate) struct Moment {
    pub(crate) clock: Clock,
    pub(crate) era: Era,
}

pub(crate) fn apply(
    state: &mut dyn kv::Write,
    moment: Moment,
    id: NamespaceId,
    action: Action,
) -> Result<Done> {
    let keys = Keys(id);
    let now = moment.clock.now;
    let mut head = match (keys.head().get(state)?, &action) {
        (Some(head), _) => head,
        (None, Action::Create(case)) => Head::create(state, id, *case, now)?,
        (None, _) => return refuse(Code::NotFound, format!("there is no namespace {id}")),
    };
    let clock = &moment.clock;
    match action {
        Action::Create(_) => {}
        Action::Register { placements, hits, hold } => {
            chunks::register(state, &mut head, now, &placements)?;
            chunks::hit(state, &mut head, now, hits)?;
            hold.map(|hold| cycle::hold(state, keys, now, hold)).transpose()?;
        }
        Action::Assess(verdicts) => {
            chunks::assess(state, head, now, &verdicts)?;
            return Ok(Done::Noteworthy(id));
        }
        Action::StagePages(pages) => manifest::stage(state, head, now, pages)?,
        Action::Trim(through) => log::trim(state, head, through)?,
        Action::Commit(commit) => {
            // The bytes are durable whatever becomes of the commit, and a retry should find them.
            chunks::register(state, &mut head, now, &commit.placements)?;
            return receipt::once(state, clock, commit.claim, |state| {
                if let Some(cursor) = commit.after {
                    head.check_ancestor(state, cursor)?;
                }
                transaction::run(state, moment, head, (&commit.author, commit.quota), commit.ops)
                    .map(Done::Committed)
            });
        }
        Action::OpenSession { author, quota, claim, put } => {
            return receipt::once(state, clock, claim, |state| {
                session::open(state, moment, head, (author, quota), *put, None).map(Done::Opened)
            });
        }
        Action::CommitSession { id, account, quota, claim, manifest_hash } => {
            return receipt::once(state, clock, claim, |state| {
                session::commit(state, moment, head, (id, account), quota, manifest_hash)
                    .map(Done::Committed)
            });
        }
        Action::OpenResumable { author, quota, put, progress } => {
            resumable::check_place(state, moment, head, &author, &put)?;
            return session::open(state, moment, head, (author, quota), *put, Some(*progress))
                .map(Done::Opened);
        }
        Action::Append { account, quota, stretch } => {
            return resumable::append(state, moment, head, (account, quota), *stretch);
        }
        Action::EndSession(id) => {
            session::end(state, &mut head, id)?;
            head.save(state)?;
        }
        Action::KeepSnapshot(new) => {
            return Ok(Done::Dropped(snapshot::keep(state, keys, new, now)?));
        }
        Action::DropSnapshots { older_than } => {
            return Ok(Done::Dropped(snapshot::drop_older(state, keys, now, older_than)?));
        }
        Action::Allow(share) => return quota::allow(state, head, share).map(Done::Size),
        Action::Report(report) => device::report(state, head, now, report)?,
        Action::ForgetDevice { account, id } => device::forget(state, head, account, &id)?,
        Action::Arrive(job, step) => return arrival::run(state, moment, head, job, step),
        Action::Depart(job, step) => return departure::run(state, moment, head, job, step),
        Action::SaveConsumer(consumer) => consumer::save(state, head, now, consumer)?,
        Action::DropConsumer { owner, name } => consumer::drop(state, keys, owner, &name)?,
        Action::Judge(verdicts) => verdict::judge(state, head, verdicts)?,
        Action::Album { author, claim, op } => {
            return receipt::once(state, clock, claim, |state| {
                album::run(state, moment, head, author, op).map(Done::Committed)
            });
        }
        Action::EditTimeline(edit) => {
            if timeline::edit(state, keys, now, edit)? {
                return Ok(Done::Noteworthy(id));
            }
        }
        Action::ReportTimeline { account, client, version } => {
            timeline::report(state, keys, now, (account, client), version)?;
        }
        Action::Release(hold) => cycle::release(state, keys, hold)?,
        Action::BeginCycle { grace } => cycle::begin(state, head, now, grace)?,
        Action::Tidy(terms, chores) => {
            return chore::run(state, head, clock, terms, chores).map(Done::Tidied);
        }
    }
    Ok(Done::Nothing)
}

/// With no head, every later action is refused before it touches the rest.
pub(crate) fn destroy(
    state: &mut dyn kv::Write,
    id: NamespaceId,
) -> Result<(), tidemark_raft::Fault> {
    let keys = Keys(id);
    if keys.head().get(state)?.is_some() {
        keys.head().delete(state);
        state.retire(keys.all::<()>().into_bytes());
    }
    Ok(())
}
