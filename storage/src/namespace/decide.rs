//! The rules of each op but put, which has a module of its own.

use tidemark_protocol::wire::Operation;
use tidemark_protocol::{Code, Seq, VersionId};

use super::action::{Op, Spot};
use super::entry::{Body, Entry, Link};
use super::transaction::{Step, Transaction, Vacancy, unchanged};
use super::tree::Found;
use super::{Outcome, Target, chunks, put};
use crate::Refusal;
use crate::error::{Result, refuse};

pub(super) fn op(transaction: &mut Transaction, op: Op) -> Result<Outcome> {
    match op {
        Op::Put(put) => put::decide(transaction, put),
        Op::Mkdir(spot) => mkdir(transaction, &spot),
        Op::Move { target, to } => r#move(transaction, &target, &to),
        Op::Delete { target, base_version, base_seq } => {
            delete(transaction, &target, base_version, base_seq)
        }
        Op::Restore { target, version, to } => restore(transaction, &target, version, to.as_ref()),
        Op::Malformed(refusal) => Err(refusal.into()),
    }
}

fn mkdir(transaction: &mut Transaction, spot: &Spot) -> Result<Outcome> {
    let route = transaction.tree().route_at(spot)?;
    if route.occupant().is_some_and(Entry::is_folder) {
        return Ok(unchanged(&route.reached));
    }
    let vacancy = transaction.make_way(route)?;
    transaction.create(vacancy, Body::Folder { size: 0 }, false)
}

fn r#move(transaction: &mut Transaction, target: &Target, to: &Spot) -> Result<Outcome> {
    let tree = transaction.tree();
    let from = tree.find(target)?;
    let link = movable(&from.entry)?;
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
    let after = vacancy.fill(from.entry.clone());
    transaction.emit(Step {
        previous_path: Some(from.path),
        ..Step::new(Operation::Move, Some(from.entry), after)
    })
}

fn delete(
    transaction: &mut Transaction,
    target: &Target,
    base_version: Option<VersionId>,
    base_seq: Option<Seq>,
) -> Result<Outcome> {
    let Found { entry, path } = transaction.tree().find(target)?;
    movable(&entry)?;
    let current_version = entry.version_id();
    if base_version.is_some_and(|base| Some(base) != current_version)
        || base_seq.is_some_and(|base| entry.change_seq > base)
    {
        let detail = format!("{path:?} has changed since the base, so it was not deleted");
        return Err(Refusal { current_version, ..Refusal::new(Code::Conflict, detail) }.into());
    }
    let after = Entry { deleted_at: Some(transaction.moment.clock.now), ..entry.clone() };
    transaction.emit(Step::new(Operation::Delete, Some(entry), Found { entry: after, path }))
}

fn restore(
    transaction: &mut Transaction,
    target: &Target,
    version: Option<VersionId>,
    to: Option<&Spot>,
) -> Result<Outcome> {
    let tree = transaction.tree();
    let before = if to.is_some() { tree.find_hidden_first(target) } else { tree.find_any(target) }?;
    let earlier = version.map(|id| tree.version(&before, id)).transpose()?;
    let earlier = earlier.filter(|earlier| Some(earlier.id) != before.version_id());
    if let Some(earlier) = &earlier {
        chunks::require(tree.state, tree.keys, earlier.content.manifest())?;
    }

    let was = tree.route_to(before.clone())?;
    let visible = was.occupant().is_some_and(|occupant| occupant.id == before.id);
    let (operation, mut after) = match (visible, to) {
        (true, Some(_)) => {
            return refuse(
                Code::InvalidRequest,
                format!("{:?} is not deleted; move it instead", was.path()),
            );
        }
        (true, None) if earlier.is_none() => return Ok(unchanged(&was.reached)),
        (true, None) => (Operation::Update, was.reached),
        (false, _) => {
            let route = to.map_or(Ok(was), |to| tree.route_at(to))?;
            (Operation::Restore, transaction.make_way(route)?.fill(before.clone()))
        }
    };
    if let Some(earlier) = earlier {
        after.entry.body = Body::Leaf(transaction.new_version(
            earlier.content,
            earlier.executable,
            Some(earlier.mtime),
        ));
    }
    transaction.emit(Step::new(operation, Some(before), after))
}

fn movable(entry: &Entry) -> Result<&Link> {
    match &entry.link {
        Some(link) => Ok(link),
        None => refuse(Code::InvalidRequest, "the root folder cannot be moved or deleted"),
    }
}
