//! One namespace: a tree of entries, its numbered events, and the index of its chunks.
//!
//! A write takes three steps. [`request`] checks what a caller sent and makes an [`Action`] of it.
//! In apply, `decide` turns its ops into events or refuses them. `evolve` then changes the tree by
//! each event alone, so whoever has the events can rebuild the tree. [`Reader`] answers queries.

mod action;
mod chunks;
mod decide;
mod entry;
mod evolve;
mod keys;
mod log;
mod manifest;
mod put;
mod reader;
pub mod request;
mod session;
mod snapshot;
mod transaction;
mod tree;

#[cfg(test)]
mod tests;

pub use action::{Action, Author, Committed, Done, Outcome, Precondition, Tags, Target};
pub use chunks::{Location, Placement};
pub use entry::{Content, Version};
pub use manifest::{Manifest, Segment};
pub use reader::Reader;
pub use session::Session;
pub use snapshot::{Snapshot, Walk};

use tidemark_protocol::{Code, Era, NamespaceId};
use tidemark_raft::kv;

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
    let head = match (keys.head().get(state)?, &action) {
        (Some(head), _) => head,
        (None, Action::Create(case)) => Head::create(state, id, *case)?,
        (None, _) => return refuse(Code::NotFound, format!("there is no namespace {id}")),
    };
    let clock = &moment.clock;
    match action {
        Action::Create(_) => {}
        Action::Register(placements) => chunks::register(state, keys, clock.now, &placements)?,
        Action::Assess(verdicts) => chunks::assess(state, head, clock.now, &verdicts)?,
        Action::StagePages(pages) => manifest::stage(state, keys, &pages)?,
        Action::Trim(through) => log::trim(state, head, through)?,
        Action::Commit(commit) => {
            // The bytes are durable whatever becomes of the commit, and a retry should find them.
            chunks::register(state, keys, clock.now, &commit.placements)?;
            return receipt::once(state, clock, commit.claim, |state| {
                if let Some(cursor) = commit.after {
                    head.check_ancestor(state, cursor)?;
                }
                transaction::run(state, moment, head, &commit.author, commit.ops)
                    .map(Done::Committed)
            });
        }
        Action::OpenSession { author, claim, put } => {
            return receipt::once(state, clock, claim, |state| {
                session::open(state, moment, head, author, *put).map(Done::Opened)
            });
        }
        Action::CommitSession { id, account, claim, manifest_hash } => {
            return receipt::once(state, clock, claim, |state| {
                session::commit(state, moment, head, (id, account), manifest_hash)
                    .map(Done::Committed)
            });
        }
        Action::EndSessions(ids) => ids.into_iter().for_each(|id| keys.session(id).delete(state)),
        Action::KeepSnapshot(new) => {
            return Ok(Done::Dropped(snapshot::keep(state, keys, new, clock.now)?));
        }
        Action::DropSnapshots { older_than } => {
            return Ok(Done::Dropped(snapshot::drop_older(state, keys, clock.now, older_than)?));
        }
    }
    Ok(Done::Nothing)
}
