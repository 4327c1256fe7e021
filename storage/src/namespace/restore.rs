//! The rules for bringing things back: a deleted entry, an earlier version, or both.

use tidemark_protocol::wire::{OnConflict, Operation};
use tidemark_protocol::{Code, EntryId, VersionId};

use super::action::{Base, Spot};
use super::entry::Body;
use super::transaction::{Step, Transaction, unchanged};
use super::tree::{Found, Route};
use super::{Outcome, Target, decide};
use crate::error::{Result, refuse};

/// Restored twins count up to here. Later ones take their event's seq, so that the search for a free
/// name stays short.
const NUMBERED_TWINS: u64 = 9;

pub(super) fn decide(
    transaction: &mut Transaction,
    target: &Target,
    base: Base,
    version: Option<VersionId>,
    (to, on_conflict): (Option<&Spot>, OnConflict),
) -> Result<Outcome> {
    let tree = transaction.tree();
    let before = match version {
        Some(version) => tree.find_with_version(target, version)?,
        None => tree.find_hidden_first(target)?,
    };
    if let Some(namespace) = tree.shared_as(&before)? {
        let detail =
            format!("that folder was not deleted; it has become the shared folder {namespace}");
        return refuse(Code::Moved, detail);
    }
    let earlier = version.map(|id| tree.version(&before, id)).transpose()?;
    let earlier = earlier.filter(|earlier| Some(earlier.id) != before.version_id());
    let was = tree.route_to(before.clone())?;
    base.check(&before, &was.path())?;
    if let Some(earlier) = &earlier {
        transaction.require(&earlier.content)?;
    }

    let visible = was.occupant().is_some_and(|occupant| occupant.id == before.id);
    let (operation, mut after, conflict) = match (visible, to) {
        (true, Some(_)) => {
            let detail = format!("{:?} is not deleted; move it instead", was.path());
            return refuse(Code::InvalidRequest, detail);
        }
        (true, None) if earlier.is_none() => return Ok(unchanged(&was.reached)),
        (true, None) => (Operation::Update, was.reached, false),
        (false, _) => {
            let old_path = was.path();
            let route = to.map_or(Ok(was), |to| transaction.tree().route_at(to))?;
            let is_blocked = route.occupant().is_some() || !route.reached.entry.is_folder();
            let route = if is_blocked { unblock(transaction, route, on_conflict)? } else { route };
            let vacancy = transaction.make_way(route)?;
            decide::check_reach(&before, &old_path, &vacancy)?;
            let conflict = is_blocked && on_conflict == OnConflict::Copy;
            (Operation::Restore, vacancy.fill(before.clone()), conflict)
        }
    };
    if let Some(earlier) = earlier {
        let (executable, mtime) = (earlier.executable, Some(earlier.mtime));
        after.entry.body = Body::Leaf(transaction.new_version(earlier.content, executable, mtime));
    }
    transaction.emit(Step { conflict, ..Step::new(operation, Some(before), after) })
}

/// Gets past the entry that has the place itself, or the name of a folder on the way to it.
fn unblock(transaction: &mut Transaction, route: Route, on_conflict: OnConflict) -> Result<Route> {
    if on_conflict == OnConflict::Fail && route.occupant().is_none() {
        return Ok(route);
    }
    let Route { reached, mut rest } = route;
    let (Some(link), false) = (&reached.entry.link, on_conflict == OnConflict::Fail) else {
        let detail = format!("{:?} is taken; restore it to another path", reached.path);
        return refuse(Code::AlreadyExists, detail);
    };
    let mut name = link.name.clone();
    if on_conflict == OnConflict::Replace {
        decide::delete(transaction, &Target::Id(reached.entry.id), Base::ANY)?;
    }
    let tree = transaction.tree();
    let beyond = transaction.next_seq().0.max(NUMBERED_TWINS + 1);
    let mut numbers = (1..=NUMBERED_TWINS).chain(beyond..);
    while tree.child(link.parent, &name)?.is_some() {
        name = match numbers.next().expect("the numbers have no end") {
            1 => link.name.marked(" (restored)"),
            number => link.name.marked(&format!(" (restored {number})")),
        };
    }
    rest.push_front(name);
    let parent = Found { entry: tree.entry(link.parent)?, path: reached.parent_path().to_owned() };
    Ok(Route { reached: parent, rest })
}

pub(super) fn place(
    transaction: &mut Transaction,
    id: EntryId,
    version: Option<VersionId>,
    to: &Spot,
) -> Result<Outcome> {
    let route = transaction.tree().route_at(to)?;
    if let Some(other) = route.occupant().filter(|occupant| occupant.id != id) {
        if other.mounted().is_some() {
            return refuse(Code::AlreadyExists, "a shared folder has that name now");
        }
        decide::delete(transaction, &Target::Id(other.id), Base::ANY)?;
    }
    let (tree, target) = (transaction.tree(), Target::Id(id));
    if !tree.is_visible(&tree.entry(id)?)? {
        return decide(transaction, &target, Base::ANY, version, (Some(to), OnConflict::Fail));
    }
    let moved = decide::r#move(transaction, &target, Base::ANY, to)?;
    match version {
        Some(_) => decide(transaction, &target, Base::ANY, version, (None, OnConflict::Fail)),
        None => Ok(moved),
    }
}
