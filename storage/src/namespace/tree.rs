//! Finding entries by path or id. An entry is *visible* if neither it nor any folder above it has a
//! tombstone.

use std::collections::VecDeque;

use tidemark_protocol::{Case, Code, EntryId, Name, Seq, VersionId};
use tidemark_raft::{Fault, kv};

use super::action::Spot;
use super::entry::Entry;
use super::keys::Keys;
use super::{Target, Version};
use crate::error::{Result, refuse, reply};
use crate::record::Key;

#[derive(Clone, Copy)]
pub(super) struct Tree<'a> {
    pub(super) state: &'a dyn kv::Read,
    pub(super) keys: Keys,
    pub(super) case: Case,
    /// Tombstones up to here have expired, and some of what they cover is yet to be purged.
    pub(super) expiring: Option<Seq>,
}

/// A visible entry and its path.
#[derive(Clone)]
pub(super) struct Found {
    pub(super) entry: Entry,
    pub(super) path: String,
}

/// The way to a place: as far as visible entries go, and the names that are left.
#[derive(Clone)]
pub(super) struct Route {
    pub(super) reached: Found,
    pub(super) rest: VecDeque<Name>,
}

pub(super) fn join(path: &str, name: &Name) -> String {
    if path.is_empty() { name.as_str().to_owned() } else { [path, "/", name.as_str()].concat() }
}

/// In the stored spelling, which may not be the one that was asked for.
pub(super) fn child_path(path: &str, child: &Entry) -> String {
    child.link.as_ref().map_or_else(String::new, |link| join(path, &link.name))
}

impl Found {
    fn descend(&mut self, child: Entry) {
        self.path = child_path(&self.path, &child);
        self.entry = child;
    }

    pub(super) fn parent_path(&self) -> &str {
        self.path.rsplit_once('/').map_or("", |(parent, _)| parent)
    }
}

impl Route {
    pub(super) fn path(&self) -> String {
        self.rest.iter().fold(self.reached.path.clone(), |path, name| join(&path, name))
    }

    /// Refuses a place that lies beyond a mount, and so in another namespace.
    pub(super) fn check_within(&self) -> Result<()> {
        match self.reached.entry.mounted().filter(|_| !self.rest.is_empty()) {
            None => Ok(()),
            Some(namespace) => {
                let (mount, rest) = (&self.reached.path, self.rest.iter());
                let rest = rest.fold(String::new(), |path, name| join(&path, name));
                let detail =
                    format!("{mount:?} is a shared folder; ask namespace {namespace} for {rest:?}");
                refuse(Code::InMount, detail)
            }
        }
    }

    /// What is at the place.
    pub(super) fn occupant(&self) -> Option<&Entry> {
        self.rest.is_empty().then_some(&self.reached.entry)
    }
}

impl Tree<'_> {
    /// Visible or not.
    pub(super) fn entry(&self, id: EntryId) -> Result<Entry> {
        match self.keys.entry(id).get(self.state)? {
            Some(entry) if entry.id == id && !self.has_expired(&entry)? => Ok(entry),
            _ => refuse(Code::NotFound, format!("there is no file or folder {id}")),
        }
    }

    pub(super) fn child(&self, parent: EntryId, name: &Name) -> Result<Option<Entry>, Fault> {
        self.indexed(self.keys.children(parent), name)
    }

    /// The entry that was deleted at this name last.
    pub(super) fn tombstone(&self, parent: EntryId, name: &Name) -> Result<Option<Entry>, Fault> {
        match self.indexed(self.keys.tombstones(parent), name)? {
            Some(entry) if !self.has_expired(&entry)? => Ok(Some(entry)),
            _ => Ok(None),
        }
    }

    /// No op can reach such an entry, so an expired folder stands still while it is purged.
    pub(super) fn has_expired(&self, entry: &Entry) -> Result<bool, Fault> {
        let Some(horizon) = self.expiring else { return Ok(false) };
        let is_old = |entry: &Entry| entry.tombstone.as_ref().is_some_and(|it| it.seq <= horizon);
        Ok(is_old(entry) || self.ancestors(entry)?.iter().any(is_old))
    }

    pub(super) fn root(&self) -> Result<Entry, Fault> {
        self.keys.entry(EntryId::root(self.keys.0)).require(self.state)
    }

    /// Where an entry is or was.
    pub(super) fn path_of(&self, entry: &Entry) -> Result<String, Fault> {
        let above = self.ancestors(entry)?;
        let line = above.iter().rev().chain([entry]);
        Ok(line.fold(String::new(), |path, step| child_path(&path, step)))
    }

    fn indexed(&self, index: Key<EntryId>, name: &Name) -> Result<Option<Entry>, Fault> {
        let id = index.and(self.case.fold(name.as_str()).as_bytes()).get(self.state)?;
        id.map(|id| self.keys.entry(id).require(self.state)).transpose()
    }

    /// The folders above an entry, nearest first.
    pub(super) fn ancestors(&self, entry: &Entry) -> Result<Vec<Entry>, Fault> {
        let mut ancestors: Vec<Entry> = Vec::new();
        while let Some(link) = &ancestors.last().unwrap_or(entry).link {
            ancestors.push(self.keys.entry(link.parent).require(self.state)?);
        }
        Ok(ancestors)
    }

    /// The way to where an entry is or, if it is not visible, to where it was. Something else may
    /// be there now.
    pub(super) fn route_to(&self, entry: Entry) -> Result<Route, Fault> {
        let mut line = self.ancestors(&entry)?;
        let Some(root) = line.pop() else {
            return Ok(Route {
                reached: Found { entry, path: String::new() },
                rest: VecDeque::new(),
            });
        };
        let mut route =
            Route { reached: Found { entry: root, path: String::new() }, rest: VecDeque::new() };
        for step in line.into_iter().rev().chain([entry]) {
            if route.rest.is_empty() && step.tombstone.is_none() {
                route.reached.descend(step);
            } else {
                route.rest.extend(step.link.map(|link| link.name));
            }
        }
        self.advance(route)
    }

    pub(super) fn route_at(&self, spot: &Spot) -> Result<Route> {
        let start = self.entry(spot.parent.unwrap_or(EntryId::root(self.keys.0)))?;
        if start.version().is_some() {
            return refuse(Code::NotAFolder, format!("{} is not a folder", start.id));
        }
        let mut route = self.route_to(start)?;
        route.rest.extend(spot.path.names());
        Ok(self.advance(route)?)
    }

    fn advance(&self, mut route: Route) -> Result<Route, Fault> {
        while let Some(name) = route.rest.front()
            && let Some(child) = self.child(route.reached.entry.id, name)?
        {
            route.reached.descend(child);
            route.rest.pop_front();
        }
        Ok(route)
    }

    /// A visible entry.
    pub(super) fn find(&self, target: &Target) -> Result<Found> {
        let (route, id) = match target {
            Target::Id(id) => (self.route_to(self.entry(*id)?)?, Some(*id)),
            Target::At(spot) => (self.route_at(spot)?, None),
        };
        match (route.occupant(), id) {
            (Some(occupant), _) if id.is_none_or(|id| id == occupant.id) => Ok(route.reached),
            (_, Some(id)) => refuse(Code::NotFound, format!("{id} has been deleted")),
            (_, None) => {
                route.check_within()?;
                refuse(Code::NotFound, format!("there is nothing at {:?}", route.path()))
            }
        }
    }

    /// An entry that may be deleted or hidden. Where a path's name is free, it means the entry that
    /// was deleted there last.
    pub(super) fn find_any(&self, target: &Target) -> Result<Entry> {
        self.find_preferring(target, |_| Ok(true))
    }

    /// The same, but a deleted entry comes before one that has taken its name.
    pub(super) fn find_hidden_first(&self, target: &Target) -> Result<Entry> {
        self.find_preferring(target, |entry| Ok(!self.is_visible(entry)?))
    }

    /// The same, but the file that has this version comes first.
    pub(super) fn find_with_version(&self, target: &Target, id: VersionId) -> Result<Entry> {
        self.find_preferring(target, |entry| Ok(reply(self.version(entry, id))?.is_ok()))
    }

    fn find_preferring(
        &self,
        target: &Target,
        is_preferred: impl Fn(&Entry) -> Result<bool, Fault>,
    ) -> Result<Entry> {
        let spot = match target {
            Target::Id(id) => return self.entry(*id),
            Target::At(spot) => spot,
        };
        let start = self.entry(spot.parent.unwrap_or(EntryId::root(self.keys.0)))?;
        let names: Vec<Name> = spot.path.names().collect();
        // A deleted folder and a newer one of its name may both hold the rest of the path.
        let mut candidates = vec![(start, 0)];
        let mut first = None;
        while let Some((entry, depth)) = candidates.pop() {
            let Some(name) = names.get(depth) else {
                if is_preferred(&entry)? {
                    return Ok(entry);
                }
                first.get_or_insert(entry);
                continue;
            };
            let next = [self.tombstone(entry.id, name)?, self.child(entry.id, name)?];
            candidates.extend(next.into_iter().flatten().map(|entry| (entry, depth + 1)));
        }
        let detail = || format!("there is nothing at {:?}, deleted or not", spot.path);
        first.map_or_else(|| refuse(Code::NotFound, detail()), Ok)
    }

    /// Whether the entry is `top`, or lies below it.
    pub(super) fn is_within(&self, entry: &Entry, top: EntryId) -> Result<bool, Fault> {
        Ok(entry.id == top || self.ancestors(entry)?.iter().any(|above| above.id == top))
    }

    pub(super) fn is_visible(&self, entry: &Entry) -> Result<bool, Fault> {
        Ok(entry.tombstone.is_none()
            && self.ancestors(entry)?.iter().all(|folder| folder.tombstone.is_none()))
    }

    /// One of a file's versions, current or replaced.
    pub(super) fn version(&self, file: &Entry, id: VersionId) -> Result<Version> {
        if let Some(current) = file.version().filter(|current| current.id == id) {
            return Ok(current.clone());
        }
        match self.keys.version(file.id, id.seq).get(self.state)? {
            Some(replaced) if replaced.version.id == id => Ok(replaced.version),
            _ => refuse(Code::NotFound, format!("{} has no version {id}", file.id)),
        }
    }
}
