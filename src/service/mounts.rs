//! Following a path through a mount, and an id to where a job has carried its entry. Each step into
//! another namespace asks for access afresh.

use std::collections::HashMap;
use std::sync::Arc;

use tidemark_protocol::{Code, EntryId, NamespaceId, Path, Problem, limits, wire};
use tidemark_storage::Paging;
use tidemark_storage::namespace::Target;

use super::{Access, Result, Service, query, unless_absent};

/// An entry that has been carried on more often than this is not found by its first id.
pub(super) const FORWARD_HOPS: usize = 32;

/// Where a path leads.
pub(crate) struct Place {
    pub(crate) access: Access,
    pub(crate) path: Path,
    /// The path of the mount on the way, if there is one.
    mount: Option<String>,
}

impl Place {
    /// Makes a path in this namespace one in the namespace that was asked.
    pub(crate) fn as_asked(&self, path: &mut String) {
        if let Some(mount) = &self.mount {
            *path = if path.is_empty() { mount.clone() } else { format!("{mount}/{path}") };
        }
    }
}

impl Service {
    /// The id that an entry has now, if a share or a move has carried it to another namespace, however
    /// long ago. A folder that was shared gives that namespace's root. It checks nobody's access.
    pub(crate) async fn forwarded(self: &Arc<Self>, id: EntryId) -> Result<Option<EntryId>> {
        let mut latest = None;
        for _ in 0..FORWARD_HOPS {
            let at = latest.unwrap_or(id);
            let next = async {
                self.scope(at.namespace).await?.ask(query::Forwarded { ids: vec![at] }).await
            };
            match unless_absent(next.await)?.and_then(|mut ids| ids.pop()?) {
                Some(next) => latest = Some(next),
                None => break,
            }
        }
        Ok(latest)
    }
}

impl Access {
    /// The path of a mount itself leads to the root of what it shows.
    pub(crate) async fn follow(self, path: Path) -> Result<Place> {
        let crossing = match self.scope.space.roster.has_mounts {
            // Any copy will do, or each of two homes would send the caller to the other.
            true => Box::pin(self.any_copy().ask(query::Cross { path: path.clone() })).await?,
            false => None,
        };
        let Some(crossing) = crossing else { return Ok(Place { access: self, path, mount: None }) };
        match unless_absent(
            Box::pin(self.scope.service.access(self.caller.clone(), crossing.namespace)).await,
        )? {
            Some(access) => Ok(Place { access, path: crossing.rest, mount: Some(crossing.path) }),
            None => {
                let detail = format!(
                    "{:?} is a shared folder that this token has no access to",
                    crossing.path
                );
                Err(Problem::new(Code::NotFound, detail))
            }
        }
    }

    /// The namespaces that show somewhere below a folder.
    pub(crate) async fn mounted_below(&self, folder: &Path) -> Result<Vec<NamespaceId>> {
        if !self.scope.space.roster.has_mounts {
            return Ok(Vec::new());
        }
        let case = self.scope.space.record.case;
        let prefix = format!("{}/", case.fold(folder.as_str()));
        let mounts = self.ask(query::Mounts {}).await?.into_iter();
        let below = mounts.filter(|mount| case.fold(&mount.path).starts_with(&prefix));
        Ok(below.filter_map(|mount| mount.mounted_namespace_id).collect())
    }

    /// A mount is listed with the size and the children of what it shows, if the caller may see them.
    pub(crate) async fn listing(self, path: Path, paging: Paging) -> Result<wire::Listing> {
        let ask = || query::Listing { target: Target::path(path.clone()), paging: paging.clone() };
        let mut listed = self.ask(ask()).await;
        if listed.as_ref().is_err_and(|problem| problem.code == Code::WrongRegion)
            && unless_absent(self.clone().follow(path.clone()).await)?
                .is_some_and(|it| it.mount.is_some())
        {
            listed = self.any_copy().ask(ask()).await;
        }
        let mount = match listed {
            Err(problem) if problem.code == Code::InMount => None,
            Ok(listing) if listing.entry.kind == wire::Kind::Mount => Some(listing),
            listing => return listing,
        };
        let place = match (self.follow(path).await, mount.as_ref()) {
            (Err(problem), Some(mount)) if problem.code == Code::NotFound => {
                return Ok(mount.clone());
            }
            (place, _) => place?,
        };
        let target = Target::path(place.path.clone());
        let mut listing = place.access.ask(query::Listing { target, paging }).await?;
        for entry in listing.children.iter_mut().chain([&mut listing.entry]) {
            place.as_asked(&mut entry.path);
        }
        if let Some(mount) = mount {
            listing.entry = wire::Entry { size: listing.entry.size, ..mount.entry };
        }
        Ok(listing)
    }

    /// Turns a `not_found` for an id of this namespace into `moved`, if the caller may know that.
    pub(crate) async fn or_moved<T>(&self, id: EntryId, result: Result<T>) -> Result<T> {
        let service = &self.scope.service;
        if result.as_ref().is_err_and(|problem| problem.code == Code::NotFound)
            && let Some(to) = service.forwarded(id).await?
            && unless_absent(service.access(self.caller.clone(), to.namespace).await)?.is_some()
        {
            let problem =
                Problem::new(Code::Moved, format!("{id} was shared or moved, and is now {to}"));
            return Err(Problem { moved_to: Some(to.into()), ..problem });
        }
        result
    }

    /// One hop for each.
    pub(crate) async fn forwards(&self, ids: Vec<EntryId>) -> Result<wire::Forwards> {
        if ids.len() > limits::PAGE_ITEMS {
            let detail = format!("ask about at most {} ids at a time", limits::PAGE_ITEMS);
            return Err(Problem::new(Code::TooLarge, detail));
        }
        let (mut forwards, mut readable) = (Vec::new(), HashMap::new());
        for (from, to) in ids.clone().into_iter().zip(self.ask(query::Forwarded { ids }).await?) {
            let Some(to) = to else { continue };
            let may_read = match readable.get(&to.namespace) {
                Some(&known) => known,
                None => unless_absent(
                    self.scope.service.access(self.caller.clone(), to.namespace).await,
                )?
                .is_some(),
            };
            readable.insert(to.namespace, may_read);
            forwards.extend(may_read.then_some(wire::Forward { from, to }));
        }
        Ok(wire::Forwards { forwards })
    }
}
