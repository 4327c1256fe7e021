//! A drive as WebDAV sees it: one tree of paths, in which a mount is the folder that it shows.

mod carry;
mod listing;

use std::sync::Arc;

use tidemark_protocol::{Code, Path, Problem, Time, wire};
use tidemark_storage::namespace::dav::{Clause, Guard, Request, Verb};
use tidemark_storage::namespace::{Done, Outcome, Precondition, Target};

pub(crate) use self::carry::{Carried, Transfer};
use super::{
    Access, Body, Checksum, Opened, Place, PutFile, Result, Service, now, query, unexpected,
    unless_absent,
};
use crate::auth::Caller;

/// A longer upload is not read until it is known to be welcome.
const UNASKED_BYTES: u64 = 256 << 10;

/// The caller's own, or the namespace that their token is held to.
#[derive(Clone)]
pub(crate) struct Drive(Access);

impl Service {
    pub(crate) async fn drive(self: &Arc<Self>, caller: Arc<Caller>) -> Result<Drive> {
        let home = caller.home();
        self.access(caller, home).await.map(Drive)
    }
}

impl Drive {
    /// For what is in an entry. A mount leads to the root of what it shows.
    async fn inside(&self, path: &Path) -> Result<Place> {
        self.0.clone().follow(path.clone()).await
    }

    /// For an entry as a name in its folder. A mount stays in the drive.
    async fn named(&self, path: &Path) -> Result<Place> {
        let Some((folder, name)) = path.split_last() else {
            let detail = "the top folder cannot be moved, replaced or deleted";
            return Err(Problem::new(Code::Forbidden, detail));
        };
        let mut place = self.inside(&folder).await?;
        place.path = place.path.join(&name)?;
        Ok(place)
    }

    /// Restates for one namespace a guard on `path`, which leads to `place`. Clauses about any other
    /// namespace are decided here and now.
    async fn localise(&self, mut guard: Guard, path: &Path, place: &Place) -> Result<Guard> {
        let (mut local, mut has_failed) = (Vec::new(), false);
        for Clause { path: named, terms } in std::mem::take(&mut guard.clauses) {
            if named == *path {
                local.push(Clause { path: place.path.clone(), terms });
                continue;
            }
            let Some(Place { access, path, .. }) = unless_absent(self.inside(&named).await)? else {
                has_failed = true;
                continue;
            };
            let clause = Clause { path, terms };
            if access.id() == place.access.id() {
                local.push(clause);
            } else if access.ask(query::DavHolds { clause, now: now() }).await? {
                return Ok(guard);
            } else {
                has_failed = true;
            }
        }
        if has_failed && local.is_empty() {
            return Err(Problem::new(Code::PreconditionFailed, "the If header does not hold"));
        }
        Ok(Guard { clauses: local, ..guard })
    }

    pub(crate) async fn check(&self, path: &Path, guard: Guard) -> Result<()> {
        let place = self.inside(path).await?;
        let guard = self.localise(guard, path, &place).await?;
        place.access.ask(query::DavAllows { path: place.path, guard, now: now() }).await
    }

    pub(crate) async fn open(&self, path: &Path) -> Result<Opened> {
        let Place { access, path, .. } = self.inside(path).await?;
        access.open(Target::path(path), None).await
    }

    pub(crate) async fn put(
        &self,
        path: &Path,
        guard: Guard,
        (mtime, checksums): (Option<Time>, Vec<Checksum>),
        body: Body,
    ) -> Result<Outcome> {
        let place = self.inside(path).await?;
        let guard = self.localise(guard, path, &place).await?;
        let Place { access, path, .. } = place;
        if path.is_empty() || body.declared_bytes.is_none_or(|bytes| bytes > UNASKED_BYTES) {
            let (path, guard) = (path.clone(), guard.clone());
            access.rehearse(Request { path, guard, verb: Verb::EMPTY_PUT }).await?;
        }
        let request = PutFile {
            put: wire::Put { path: Some(path.to_string()), mtime, ..Default::default() },
            precondition: Precondition::default(),
            checksums,
            device: None,
            idempotency_key: None,
        };
        let done = access.put_by(request, body, |asker, file| asker.dav_put(file, path, guard));
        access.dav_outcome(done.await?)
    }

    /// For a verb that has one path and no content.
    pub(crate) async fn change(
        &self,
        path: &Path,
        guard: Guard,
        mut verb: Verb,
    ) -> Result<Outcome> {
        let place = match verb {
            Verb::Delete => self.named(path).await?,
            _ => self.inside(path).await?,
        };
        if let Verb::Unlock { force, .. } = &mut verb {
            *force = place.access.is_owner();
        }
        let guard = self.localise(guard, path, &place).await?;
        let request = Request { path: place.path, guard, verb };
        // Some clients make a file's folder before each upload. A read tells them that it is there.
        if matches!(request.verb, Verb::MakeFolder) {
            place.access.rehearse(request.clone()).await?;
        }
        place.access.carry_out(request).await
    }
}

impl Access {
    /// Says whether the request would find its place free.
    async fn rehearse(&self, request: Request) -> Result<bool> {
        self.writing()?;
        let (author, request) = (self.caller.author(), Box::new(request));
        self.ask(query::DavRehearse { author, request, now: now() }).await
    }

    async fn carry_out(&self, request: Request) -> Result<Outcome> {
        self.dav_outcome(self.submit(1, |asker| Ok(asker.dav(request))).await?)
    }

    fn dav_outcome(&self, done: Done) -> Result<Outcome> {
        let Done::Committed(mut committed) = done else { return Err(unexpected(&done)) };
        self.scope.service.metrics.commits.inc();
        Ok(committed.outcomes.remove(0))
    }
}
