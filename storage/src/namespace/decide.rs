//! The rules of each op but put and restore, which have modules of their own.

use tidemark_protocol::wire::Operation;
use tidemark_protocol::{Code, limits};

use super::action::{Base, Op, Spot};
use super::entry::{Body, Entry, Link, Tombstone};
use super::transaction::{Step, Transaction, Vacancy, unchanged};
use super::tree::Found;
use super::{Outcome, Target, dav, mount, put, restore};
use crate::Refusal;
use crate::error::{Result, refuse, reply};

pub(super) fn op(transaction: &mut Transaction, op: Op) -> Result<Outcome> {
    match op {
        Op::Put(put) => put::decide(transaction, put),
        Op::Mkdir(spot) => mkdir(transaction, &spot),
        Op::Move { target, base, to } => r#move(transaction, &target, base, &to),
        Op::Delete { target, base } => delete(transaction, &target, base),
        Op::Restore { target, base, version, to, on_conflict } => {
            restore::decide(transaction, &target, base, version, (to.as_ref(), on_conflict))
        }
        Op::Place { id, version, to } => restore::place(transaction, id, version, &to),
        Op::Discard(target) => discard(transaction, &target),
        Op::Mount { namespace, to, beside } => mount::mount(transaction, namespace, to, beside),
        Op::Announce(namespace) => mount::announce(transaction, namespace),
        Op::Unmount(namespace) => mount::unmount(transaction, namespace),
        Op::Dav(request) => dav::decide(transaction, *request),
        Op::Inherit(inner, from) => {
            let outcome = self::op(transaction, *inner)?;
            dav::property::copy(transaction, from, outcome.entry)?;
            Ok(outcome)
        }
        Op::Malformed(refusal) => Err(refusal.into()),
    }
}

fn mkdir(transaction: &mut Transaction, spot: &Spot) -> Result<Outcome> {
    let route = transaction.tree().route_at(spot)?;
    if route.occupant().is_some_and(Entry::is_folder) {
        return Ok(unchanged(&route.reached));
    }
    let vacancy = transaction.make_way(route)?;
    transaction.create(vacancy, Body::EMPTY_FOLDER, false)
}

pub(super) fn r#move(
    transaction: &mut Transaction,
    target: &Target,
    base: Base,
    to: &Spot,
) -> Result<Outcome> {
    let tree = transaction.tree();
    let from = tree.find(target)?;
    let link = movable(&from.entry)?;
    base.check(&from.entry, &from.path)?;
    let route = tree.route_at(to)?;

    let vacancy = if route.occupant().is_some_and(|occupant| occupant.id == from.entry.id) {
        // Onto itself: a change of spelling, or of nothing.
        let name = to.path.names().next_back().unwrap_or_else(|| link.name.clone());
        if name == link.name {
            return Ok(unchanged(&from));
        }
        Vacancy::new(from.parent_path(), Link { parent: link.parent, name })?
    } else {
        let above = tree.ancestors(&route.reached.entry)?;
        let inside =
            above.iter().chain([&route.reached.entry]).any(|step| step.id == from.entry.id);
        if inside && from.entry.is_folder() {
            return refuse(
                Code::MoveIntoSelf,
                format!("{:?} cannot move into {:?}", from.path, route.path()),
            );
        }
        transaction.make_way(route)?
    };
    check_reach(&from.entry, &from.path, &vacancy)?;
    let after = vacancy.fill(from.entry.clone());
    transaction.emit(Step {
        previous_path: Some(from.path),
        ..Step::new(Operation::Move, Some(from.entry), after)
    })
}

pub(super) fn delete(
    transaction: &mut Transaction,
    target: &Target,
    base: Base,
) -> Result<Outcome> {
    let Found { entry, path } = transaction.tree().find(target)?;
    movable(&entry)?;
    base.check(&entry, &path)?;
    let tombstone = Tombstone {
        seq: transaction.next_seq(),
        at: transaction.moment.clock.now,
        device: transaction.author.device.clone(),
    };
    let after = Entry { tombstone: Some(tombstone), ..entry.clone() };
    transaction.emit(Step::new(Operation::Delete, Some(entry), Found { entry: after, path }))
}

fn discard(transaction: &mut Transaction, target: &Target) -> Result<Outcome> {
    let tree = transaction.tree();
    match reply(tree.find(target))? {
        Ok(found) if found.entry.mounted().is_none() => delete(transaction, target, Base::ANY),
        _ => transaction.nothing(),
    }
}

/// A conflicted copy may be a little past the limit already, so a path may always stay or shrink.
pub(super) fn check_reach(entry: &Entry, old_path: &str, new: &Vacancy) -> Result<()> {
    if new.path.len() > old_path.len() && new.path.len() + entry.reach() > limits::PATH_BYTES {
        let detail =
            format!("paths below {:?} would be longer than {} bytes", new.path, limits::PATH_BYTES);
        return refuse(Code::PathTooLong, detail);
    }
    Ok(())
}

impl Base {
    pub(super) const ANY: Self = Self { version: None, seq: None };

    pub(super) fn check(&self, entry: &Entry, path: &str) -> Result<()> {
        let current_version = entry.version_id();
        if self.version.is_some_and(|base| Some(base) != current_version)
            || self.seq.is_some_and(|base| entry.change_seq > base)
        {
            let detail = format!("{path:?} has changed since the base");
            return Err(Refusal { current_version, ..Refusal::new(Code::Conflict, detail) }.into());
        }
        Ok(())
    }
}

fn movable(entry: &Entry) -> Result<&Link> {
    match &entry.link {
        Some(link) => Ok(link),
        None => refuse(Code::InvalidRequest, "the root folder cannot be moved or deleted"),
    }
}
