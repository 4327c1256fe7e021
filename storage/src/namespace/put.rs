//! The rules of a put. A file's current version moves only if the put's base is still current, or
//! the caller said `replace`; a writer that loses keeps its bytes, as a conflicted copy.

use tidemark_protocol::wire::{OnConflict, Operation};
use tidemark_protocol::{Code, VersionId};

use super::action::Put;
use super::entry::{Body, Entry, Link};
use super::transaction::{Step, Transaction, Vacancy, unchanged};
use super::tree::{Found, Route, join};
use super::{Outcome, Target, Version};
use crate::Refusal;
use crate::error::{Result, refuse, reply};

/// Conflicted copies of one file, device and day count up to here. Later ones take their event's
/// seq, so that the search for a free name stays short.
const NUMBERED_COPIES: u64 = 9;

pub(super) fn decide(transaction: &mut Transaction, put: Put) -> Result<Outcome> {
    let tree = transaction.tree();
    let (route, named) = match &put.target {
        Target::At(spot) => (tree.route_at(spot)?, None),
        Target::Id(id) => {
            let file = tree.entry(*id)?;
            if file.version().is_none() {
                return refuse(Code::NotAFile, format!("{id} is a folder"));
            }
            (tree.route_to(file.clone())?, Some(file))
        }
    };
    let current = route.occupant().and_then(Entry::version_id);
    if !put.precondition.holds(current) {
        let detail = format!("If-Match or If-None-Match does not hold for {:?}", route.path());
        return stale(Code::PreconditionFailed, detail, current);
    }
    transaction.require(&put.content)?;

    match route.occupant() {
        None => onto_nothing(transaction, put, route, named),
        Some(occupant) => {
            // A deleted file's name may have been taken since. `replace` was not meant for that.
            let intended = named.is_none_or(|file| file.id == occupant.id);
            onto_entry(transaction, put, route.reached, intended)
        }
    }
}

fn onto_entry(
    transaction: &mut Transaction,
    put: Put,
    found: Found,
    intended: bool,
) -> Result<Outcome> {
    let current = found.entry.version();
    let may_replace = current.is_some_and(|current| {
        put.base == Some(current.id) || (intended && put.on_conflict == OnConflict::Replace)
    });
    #[cfg(feature = "planted")]
    let may_replace = may_replace || tidemark_raft::planted::is("skipped-base-check");
    if let Some(current) = current.filter(|current| current.content == put.content)
        && (!may_replace
            || put.executable.is_none_or(|executable| executable == current.executable))
    {
        return Ok(Outcome { seq: current.id.seq, ..unchanged(&found) });
    }
    if may_replace {
        let mut after = found.clone();
        after.entry.body = Body::Leaf(version(transaction, put, current));
        return transaction.emit(Step::new(Operation::Update, Some(found.entry), after));
    }
    match (put.on_conflict, current) {
        (OnConflict::Fail | OnConflict::Replace, None) => {
            refuse(Code::NotAFile, format!("{:?} is a folder", found.path))
        }
        (OnConflict::Fail, Some(current)) => {
            let detail = match put.base {
                Some(_) => format!("{:?} has changed since the base version", found.path),
                None => format!(
                    "{:?} exists; to change it, give its version as baseVersionId",
                    found.path
                ),
            };
            stale(Code::Conflict, detail, Some(current.id))
        }
        _ => conflicted_copy(transaction, put, &found),
    }
}

/// An edit wins over a delete. If it is an edit of the very version that was deleted, that file
/// comes back with its history.
fn onto_nothing(
    transaction: &mut Transaction,
    put: Put,
    route: Route,
    named: Option<Entry>,
) -> Result<Outcome> {
    if put.on_conflict == OnConflict::Fail && (put.base.is_some() || named.is_some()) {
        return stale(
            Code::Conflict,
            format!("{:?} has been deleted or moved", route.path()),
            None,
        );
    }
    let deleted = match (named, put.base) {
        (Some(file), _) if put.on_conflict == OnConflict::Replace => Some(file),
        (_, Some(base)) => {
            let file = reply(transaction.tree().find_any(&put.target))?.ok();
            file.filter(|file| file.version_id() == Some(base))
        }
        (_, None) => None,
    };
    let vacancy = transaction.make_way(route)?;
    let Some(before) = deleted else {
        let body = Body::Leaf(version(transaction, put, None));
        return transaction.create(vacancy, body, false);
    };
    let mut after = vacancy.fill(before.clone());
    after.entry.body = Body::Leaf(version(transaction, put, before.version()));
    transaction.emit(Step::new(Operation::Restore, Some(before), after))
}

fn conflicted_copy(transaction: &mut Transaction, put: Put, winner: &Found) -> Result<Outcome> {
    let Some(Link { parent, name }) = &winner.entry.link else {
        return refuse(Code::NotAFile, "the root is a folder");
    };
    let beyond = transaction.next_seq().0.max(NUMBERED_COPIES + 1);
    let mut numbers = (1..=NUMBERED_COPIES).chain(beyond..);
    loop {
        let number = numbers.next().expect("the numbers have no end");
        let name =
            name.conflicted_copy(&transaction.author.device, transaction.moment.clock.now, number);
        let path = join(winner.parent_path(), &name);
        match transaction.tree().child(*parent, &name)? {
            // A retry with no idempotency key.
            Some(entry)
                if entry.version().is_some_and(|version| version.content == put.content) =>
            {
                return Ok(Outcome { conflict: true, ..unchanged(&Found { entry, path }) });
            }
            Some(_) => {}
            None => {
                // No limit on the path's length here: the loser's bytes must land.
                let vacancy = Vacancy { path, link: Link { parent: *parent, name } };
                let body = Body::Leaf(version(transaction, put, winner.entry.version()));
                return transaction.create(vacancy, body, true);
            }
        }
    }
}

fn version(transaction: &Transaction, put: Put, previous: Option<&Version>) -> Version {
    let executable = put.executable.unwrap_or(previous.is_some_and(|previous| previous.executable));
    transaction.new_version(put.content, executable, put.mtime)
}

fn stale<T>(code: Code, detail: String, current_version: Option<VersionId>) -> Result<T> {
    Err(Refusal { current_version, ..Refusal::new(code, detail) }.into())
}
