//! WebDAV's writes (RFC 4918). Each is one op of a commit, so its conditions, the locks in its way and
//! its change are decided together.
//!
//! Locks and dead properties lie beside the tree, by entry id, and make no events. A lock binds only
//! these ops: any other writer names its base, and keeps its bytes if it loses.

mod guard;
pub(super) mod lock;
mod look;
pub(super) mod property;

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tidemark_protocol::wire::{OnConflict, Operation};
use tidemark_protocol::{Code, EntryId, Path, Time};
use tidemark_raft::kv;

pub use self::guard::{Clause, Guard, State, Term};
use self::lock::Locks;
pub use self::lock::{ActiveLock, LockToken, NewLock};
pub use self::look::{Children, Resource, Shape};
pub use self::property::{Property, PropertyName};
use super::action::{Base, Op, Put, Spot};
use super::entry::{Body, Entry};
use super::transaction::{self, Step, Transaction, unchanged};
use super::tree::{Found, Route, Tree};
use super::{
    Author, Content, Manifest, Moment, Outcome, Precondition, Reader, Target, decide, departure,
    put,
};
use crate::error::{Result, refuse};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Request {
    pub path: Path,
    pub guard: Guard,
    pub verb: Verb,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Verb {
    Put {
        content: Content,
        mtime: Option<Time>,
    },
    MakeFolder,
    Delete,
    Move {
        to: Path,
        overwrite: bool,
    },
    /// Of the entry alone, so a folder's copy is empty.
    Copy {
        to: Path,
        overwrite: bool,
    },
    /// Makes way for an entry from another namespace.
    Expect {
        is_file: bool,
        overwrite: bool,
    },
    /// In order. A property with no XML is removed.
    Patch {
        changes: Vec<(PropertyName, Option<String>)>,
        mtime: Option<Time>,
    },
    Lock(NewLock),
    /// Of the locks whose tokens the guard has.
    Refresh(Duration),
    /// With `force`, it may be another account's.
    Unlock {
        token: LockToken,
        force: bool,
    },
}

impl Verb {
    pub const EMPTY_PUT: Self =
        Self::Put { content: Content::File(Manifest::Short(Vec::new())), mtime: None };
}

pub(super) fn decide(transaction: &mut Transaction, request: Request) -> Result<Outcome> {
    let Request { path, guard, verb } = request;
    let (tree, now) = (transaction.tree(), transaction.moment.clock.now);
    let mut locks = Locks::read(tree, now)?;
    let route = route(tree, &path)?;
    guard.check(tree, &locks, &route)?;
    locks.present(transaction.author.account, &guard.tokens);

    let mut editor = Editor { transaction, locks };
    let outcome = editor.run(route, &path, verb)?;
    editor.locks.save(editor.transaction.state())?;
    Ok(outcome)
}

fn spot(path: &Path) -> Spot {
    Spot { parent: None, path: path.clone() }
}

fn route(tree: Tree, path: &Path) -> Result<Route> {
    let route = tree.route_at(&spot(path))?;
    route.check_within()?;
    Ok(route)
}

fn occupied(route: &Route) -> Result<Found> {
    match route.occupant() {
        Some(_) => Ok(route.reached.clone()),
        None => refuse(Code::NotFound, format!("there is nothing at {:?}", route.path())),
    }
}

struct Editor<'a, 'b> {
    transaction: &'a mut Transaction<'b>,
    locks: Locks,
}

impl Editor<'_, '_> {
    fn run(&mut self, route: Route, path: &Path, verb: Verb) -> Result<Outcome> {
        match verb {
            Verb::Put { content, mtime } => {
                match route.occupant() {
                    Some(entry) if entry.version().is_none() => {
                        return refuse(Code::MethodNotAllowed, format!("{path:?} is a folder"));
                    }
                    _ => self.make_way(&route, true, true)?,
                };
                self.put(path, content, None, mtime)
            }
            Verb::MakeFolder if route.occupant().is_some() => {
                refuse(Code::MethodNotAllowed, format!("{path:?} already exists"))
            }
            Verb::MakeFolder => {
                self.make_way(&route, false, false)?;
                decide::op(self.transaction, Op::Mkdir(spot(path)))
            }
            Verb::Delete => self.delete(&occupied(&route)?),
            Verb::Move { to, overwrite } => self.r#move(&occupied(&route)?, &to, overwrite),
            Verb::Copy { to, overwrite } => self.copy(&occupied(&route)?, &to, overwrite),
            Verb::Expect { is_file, overwrite } => {
                let created = self.make_way(&route, is_file, overwrite)?;
                Ok(Outcome { created, ..unchanged(&route.reached) })
            }
            Verb::Patch { changes, mtime } => self.patch(occupied(&route)?, changes, mtime),
            Verb::Lock(new) => {
                let outcome = match route.occupant() {
                    Some(_) => unchanged(&route.reached),
                    None => self.run(route, path, Verb::EMPTY_PUT)?,
                };
                let found = self.transaction.tree().find(&Target::Id(outcome.entry))?;
                self.locks.add(self.transaction, &found, new)?;
                Ok(outcome)
            }
            Verb::Refresh(timeout) => {
                self.locks.refresh(self.transaction.tree(), &occupied(&route)?, timeout)?;
                Ok(unchanged(&route.reached))
            }
            Verb::Unlock { token, force } => {
                self.locks.remove(self.transaction.tree(), &occupied(&route)?, token, force)?;
                Ok(unchanged(&route.reached))
            }
        }
    }

    /// Readies a place for an entry, and says whether it was free. A file stays if a file is coming,
    /// to take that as its next version. Anything else goes to the trash.
    fn make_way(&mut self, route: &Route, is_file: bool, overwrite: bool) -> Result<bool> {
        let (tree, Found { entry, path }) = (self.transaction.tree(), &route.reached);
        if route.occupant().is_none() {
            if route.rest.len() > 1 || !entry.is_folder() {
                let detail = format!("the folder for {:?} does not exist", route.path());
                return refuse(Code::NotAFolder, detail);
            }
            self.locks.check_change(tree, entry, path)?;
            return Ok(true);
        }
        if !overwrite {
            let detail = format!("{path:?} exists, and Overwrite is F");
            return refuse(Code::PreconditionFailed, detail);
        }
        if entry.mounted().is_some() {
            return refuse(Code::Forbidden, format!("{path:?} is a shared folder"));
        }
        if is_file && entry.version().is_some() {
            self.locks.check_change(tree, entry, path)?;
        } else {
            self.delete(&route.reached)?;
        }
        Ok(false)
    }

    fn put(
        &mut self,
        path: &Path,
        content: Content,
        executable: Option<bool>,
        mtime: Option<Time>,
    ) -> Result<Outcome> {
        let put = Put {
            target: Target::At(spot(path)),
            base: None,
            on_conflict: OnConflict::Replace,
            precondition: Precondition::default(),
            content,
            executable,
            mtime,
        };
        let next = self.transaction.next_seq();
        let outcome = put::decide(self.transaction, put)?;
        match mtime.filter(|_| outcome.seq < next) {
            Some(mtime) => self.touch(outcome.entry, mtime),
            None => Ok(outcome),
        }
    }

    /// Clients that compare mtimes would send a file for ever if a new one made no version. They
    /// count in seconds.
    fn touch(&mut self, id: EntryId, mtime: Time) -> Result<Outcome> {
        let found = self.transaction.tree().find(&Target::Id(id))?;
        let Some(old) = found.entry.version().filter(|old| second(old.mtime) != second(mtime))
        else {
            return Ok(unchanged(&found));
        };
        self.transaction.require(&old.content)?;
        let new = self.transaction.new_version(old.content.clone(), old.executable, Some(mtime));
        let mut after = found.clone();
        after.entry.body = Body::Leaf(new);
        self.transaction.emit(Step::new(Operation::Update, Some(found.entry), after))
    }

    fn delete(&mut self, found: &Found) -> Result<Outcome> {
        self.locks.give_up(self.transaction, found)?;
        decide::delete(self.transaction, &Target::Id(found.entry.id), Base::ANY)
    }

    /// The way to the destination of a move or a copy, which must lie apart from the source.
    fn aim(&self, from: &Found, to: &Path) -> Result<Route> {
        let tree = self.transaction.tree();
        let route = route(tree, to)?;
        let holds_source = route.occupant().map(|it| tree.is_within(&from.entry, it.id));
        if holds_source.transpose()? == Some(true)
            || (from.entry.is_folder() && tree.is_within(&route.reached.entry, from.entry.id)?)
        {
            let detail = format!("{:?} and {to:?} are the same, or one holds the other", from.path);
            return refuse(Code::Forbidden, detail);
        }
        Ok(route)
    }

    fn r#move(&mut self, from: &Found, to: &Path, overwrite: bool) -> Result<Outcome> {
        let there = route(self.transaction.tree(), to)?;
        let is_respelt = there.occupant().is_some_and(|it| it.id == from.entry.id)
            && from.entry.link.as_ref().map(|link| link.name.clone()) != to.names().next_back();
        let is_file = from.entry.version().is_some();
        if is_file && !is_respelt && there.occupant().and_then(Entry::version).is_some() {
            let outcome = self.copy(from, to, overwrite)?;
            self.delete(from)?;
            return Ok(outcome);
        }
        let created = is_respelt || self.make_way(&self.aim(from, to)?, is_file, overwrite)?;
        self.locks.give_up(self.transaction, from)?;
        let source = Target::Id(from.entry.id);
        Ok(Outcome { created, ..decide::r#move(self.transaction, &source, Base::ANY, &spot(to))? })
    }

    fn copy(&mut self, from: &Found, to: &Path, overwrite: bool) -> Result<Outcome> {
        let version = from.entry.version();
        let created = self.make_way(&self.aim(from, to)?, version.is_some(), overwrite)?;
        let outcome = match version {
            Some(it) => self.put(to, it.content.clone(), Some(it.executable), Some(it.mtime))?,
            None => decide::op(self.transaction, Op::Mkdir(spot(to)))?,
        };
        property::copy(self.transaction, from.entry.id, outcome.entry)?;
        Ok(Outcome { created, ..outcome })
    }

    fn patch(
        &mut self,
        found: Found,
        changes: Vec<(PropertyName, Option<String>)>,
        mtime: Option<Time>,
    ) -> Result<Outcome> {
        let (tree, id) = (self.transaction.tree(), found.entry.id);
        self.locks.check_change(tree, &found.entry, &found.path)?;
        if self.transaction.has_frozen() {
            departure::check_thawed(tree, &Step::new(Operation::Update, None, found.clone()))?;
        }
        property::change(self.transaction.state(), id, changes)?;
        mtime.map_or(Ok(unchanged(&found)), |mtime| self.touch(id, mtime))
    }
}

fn second(time: Time) -> i64 {
    time.unix_ms().div_euclid(1000)
}

impl Reader<'_> {
    /// Refuses as the request would be refused now, quota aside, and else says whether it would find
    /// its place free.
    pub fn rehearse_dav(&self, author: &Author, request: Request, now: Time) -> Result<bool> {
        let mut clock = self.clock()?;
        clock.now = clock.now.max(now);
        let (moment, ops) = (Moment { clock, era: self.cursor().era }, vec![request]);
        let scratch = &mut kv::Overlay::new(self.state);
        let done = transaction::run_with(scratch, moment, self.head, (author, None), ops, decide)?;
        Ok(done.outcomes[0].created)
    }
}
