//! The source's side of a share or a move.
//!
//! While the entries are made anew elsewhere, the source is *frozen*: a change to it is refused, so
//! none can be lost. Then it is either retired or given back. Whichever of the two comes first in the
//! log stands, however many nodes are running the job.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};
use tidemark_protocol::wire::{OnConflict, Operation};
use tidemark_protocol::{Code, EntryId, JobId, NamespaceId, Path, Seq};
use tidemark_raft::{Fault, kv};

use super::action::{Base, Op, Spot};
use super::entry::Entry;
use super::keys::job_in;
use super::log::Head;
use super::transaction::{self, Step};
use super::tree::Tree;
use super::{Author, Done, Moment, Reader, Target};
use crate::Refusal;
use crate::error::{Result, refuse, reply};

/// Each can be repeated.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Depart {
    Freeze(EntryId),
    /// Old ids and new. They take effect when the source is retired.
    Forward(Vec<(EntryId, EntryId)>),
    /// Deletes the source, and for a share leaves a mount in its place.
    Retire {
        author: Author,
        mount: Option<NamespaceId>,
    },
    /// Gives the source back. A `conflict` if it has been retired.
    Abandon,
    /// Gives it back even then, for when a restore from a backup has lost the copy.
    Reinstate(Author),
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum Departure {
    Frozen(EntryId),
    /// By this event.
    Retired(EntryId, Seq),
    Abandoned,
}

/// A source that can still be given back.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Departed {
    pub job: JobId,
    pub path: String,
    /// None while it is only frozen.
    pub destination: Option<NamespaceId>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Forward {
    to: EntryId,
    job: JobId,
}

pub(super) fn run(
    state: &mut dyn kv::Write,
    moment: Moment,
    mut head: Head,
    job: JobId,
    step: Depart,
) -> Result<Done> {
    use Departure::{Abandoned, Frozen, Retired};
    let keys = head.keys();
    match (step, keys.departure(job).get(state)?) {
        (Depart::Freeze(top), None) => {
            freeze(state, &mut head, top)?;
            keys.departure(job).put(state, &Frozen(top))?;
        }
        (Depart::Forward(pairs), Some(Frozen(_))) => {
            for (from, to) in pairs {
                keys.forward(from).put(state, &Forward { to, job })?;
            }
        }
        (Depart::Retire { author, mount }, Some(Frozen(top))) => {
            let mut overlay = kv::Overlay::new(state);
            keys.departure(job).put(&mut overlay, &Retired(top, head.cursor.seq.next()))?;
            thaw(&mut overlay, &mut head, top)?;
            let ops = retirement(head.tree(&overlay), top, mount)?;
            let committed = transaction::run(&mut overlay, moment, head, (&author, None), ops)?;
            overlay.into_changes().write_to(state);
            return Ok(Done::Committed(committed));
        }
        (Depart::Abandon, Some(Retired(..))) => {
            return refuse(Code::Conflict, "the source has gone");
        }
        (Depart::Reinstate(author), Some(Retired(top, _))) => {
            let Some(copy) = head.tree(state).forwarded(top)? else { return Ok(Done::Nothing) };
            let mut overlay = kv::Overlay::new(state);
            keys.departure(job).put(&mut overlay, &Abandoned)?;
            let (target, base, on_conflict) = (Target::Id(top), Base::ANY, OnConflict::Copy);
            let mut ops = Vec::from_iter(copy.is_root().then_some(Op::Unmount(copy.namespace)));
            ops.push(Op::Restore { target, base, version: None, to: None, on_conflict });
            let committed = transaction::run(&mut overlay, moment, head, (&author, None), ops)?;
            overlay.into_changes().write_to(state);
            return Ok(Done::Committed(committed));
        }
        (Depart::Abandon | Depart::Reinstate(_), departure) => {
            if let Some(Frozen(top)) = departure {
                thaw(state, &mut head, top)?;
            }
            keys.departure(job).put(state, &Abandoned)?;
        }
        (_, Some(Frozen(_) | Retired(..))) => {}
        (_, Some(Abandoned) | None) => return refuse(Code::Cancelled, "the job has been stopped"),
    }
    Ok(Done::Nothing)
}

fn freeze(state: &mut dyn kv::Write, head: &mut Head, top: EntryId) -> Result<()> {
    let (tree, key) = (head.tree(state), head.keys().frozen());
    let (found, mut frozen) = (tree.find(&Target::Id(top))?, key.get(state)?.unwrap_or_default());
    for &other in &frozen {
        if tree.is_within(&found.entry, other)? || tree.is_within(&tree.entry(other)?, top)? {
            return busy(&found.path);
        }
    }
    frozen.push(top);
    key.put(state, &frozen)?;
    head.has_frozen = true;
    Ok(head.save(state)?)
}

fn thaw(state: &mut dyn kv::Write, head: &mut Head, top: EntryId) -> Result<(), Fault> {
    let mut frozen = head.keys().frozen().require(state)?;
    frozen.retain(|other| *other != top);
    head.keys().frozen().put(state, &frozen)?;
    head.has_frozen = !frozen.is_empty();
    head.save(state)
}

fn retirement(tree: Tree, top: EntryId, mount: Option<NamespaceId>) -> Result<Vec<Op>> {
    let mut ops = vec![Op::Delete { target: Target::Id(top), base: Base::ANY }];
    if let Some((namespace, link)) = mount.zip(tree.entry(top)?.link) {
        let path = Path::default().join(&link.name).map_err(Refusal::from)?;
        ops.push(Op::Mount {
            namespace,
            to: Spot { parent: Some(link.parent), path },
            beside: false,
        });
    }
    Ok(ops)
}

/// Refuses a change at, into or out of what is frozen, and the delete of a folder that holds it.
pub(super) fn check_thawed(tree: Tree, step: &Step) -> Result<()> {
    let after = &step.after.entry;
    for top in tree.keys.frozen().require(tree.state)? {
        let was_within =
            step.before.as_ref().map(|before| tree.is_within(before, top)).transpose()?;
        if was_within == Some(true)
            || tree.is_within(after, top)?
            || (step.operation == Operation::Delete
                && tree.is_within(&tree.entry(top)?, after.id)?)
        {
            return busy(&step.after.path);
        }
    }
    Ok(())
}

fn busy<T>(path: &str) -> Result<T> {
    refuse(Code::Busy, format!("a share or a move is at work on {path:?}; try again in a moment"))
}

impl Tree<'_> {
    /// What a job made of the entry, unless it has been restored here since.
    pub(super) fn forwarded(&self, id: EntryId) -> Result<Option<EntryId>, Fault> {
        let Some(Forward { to, job }) = self.keys.forward(id).get(self.state)? else {
            return Ok(None);
        };
        let Departure::Retired(_, seq) = self.keys.departure(job).require(self.state)? else {
            return Ok(None);
        };
        let Some(entry) = self.keys.entry(id).get(self.state)? else { return Ok(Some(to)) };
        let above = self.ancestors(&entry)?;
        let hidden_by = [entry].into_iter().chain(above).find_map(|entry| entry.tombstone);
        Ok(hidden_by.filter(|tombstone| tombstone.seq == seq).map(|_| to))
    }

    /// The namespace that a folder has become. Such a folder has a tombstone, but was not deleted.
    pub(super) fn shared_as(&self, entry: &Entry) -> Result<Option<NamespaceId>, Fault> {
        if !entry.is_folder() || entry.tombstone.is_none() {
            return Ok(None);
        }
        Ok(self.forwarded(entry.id)?.filter(|to| to.is_root()).map(|root| root.namespace))
    }
}

impl Reader<'_> {
    /// In the order in which to undo them. Nothing can go back into a frozen folder, so those come
    /// first; and then the latest to leave, since an earlier one may have been inside it.
    pub fn departures(&self) -> Result<Vec<Departed>> {
        let (tree, mut found) = (self.tree(), Vec::new());
        for pair in self.keys().departures().each(self.state, &[]) {
            let (suffix, departure) = pair?;
            let (top, left_at) = match departure {
                Departure::Frozen(top) => (top, None),
                Departure::Retired(top, seq) => (top, Some(seq)),
                Departure::Abandoned => continue,
            };
            let Ok(entry) = reply(tree.entry(top))? else { continue };
            let destination = match (left_at, tree.forwarded(top)?) {
                (None, _) => None,
                (Some(_), Some(copy)) => Some(copy.namespace),
                (Some(_), None) => continue,
            };
            let (job, path) = (job_in(&suffix)?, tree.path_of(&entry)?);
            found.push((left_at.map(Reverse), Departed { job, path, destination }));
        }
        found.sort_by_key(|(order, _)| *order);
        Ok(found.into_iter().map(|(_, departed)| departed).collect())
    }

    /// One hop. The record outlives the old entry.
    pub fn forwarded(&self, id: EntryId) -> Result<Option<EntryId>> {
        Ok(if id.namespace == self.keys().0 { self.tree().forwarded(id)? } else { None })
    }
}
