//! The paths that a `put` is going to write, checked against what is there, each other and the quota.

use std::collections::HashMap;

use anyhow::{Result, bail};
use tidemark_client::Error;
use tidemark_protocol::wire::{Entry, Kind};
use tidemark_protocol::{NameError, Path, Problem, VersionId};

use super::remote::{Destination, Remote};

/// From this many, as in `put *.jpg photos`, one listing is quicker than a request for each.
const MANY_SOURCES: usize = 16;

pub(super) struct Claims<'a> {
    remote: &'a Remote,
    /// By folded path.
    places: HashMap<String, Place>,
    /// All the destination's children are among the places.
    is_listed: bool,
    /// What is left of the quota, if there is one.
    available: Option<u64>,
}

enum Place {
    Folder,
    /// On the server, at this version and size.
    File(VersionId, u64),
    /// Will be written by this command, under this spelling.
    Claimed(Path),
}

impl<'a> Claims<'a> {
    pub(super) async fn new(remote: &'a Remote, to: &Destination, sources: usize) -> Result<Self> {
        let available = remote.client.usage(remote.route(&to.path).0).await?.available;
        let mut claims =
            Self { remote, places: HashMap::new(), is_listed: sources >= MANY_SOURCES, available };
        if let Some(folder) = to.entry.as_ref().filter(|_| claims.is_listed) {
            for child in remote.client.children(folder.inside()).await? {
                claims.saw(&to.place(child.name.clone())?, child);
            }
        }
        Ok(claims)
    }

    /// Learns what the server has at `path`, and below it if a folder is going there.
    pub(super) async fn look(&mut self, path: &Path, kind: Kind) -> Result<()> {
        if self.is_listed && kind != Kind::Folder {
            return Ok(());
        }
        let Some(entry) = self.remote.find(path).await? else { return Ok(()) };
        if kind == Kind::Folder && entry.is_folder() {
            for (below, entry) in self.remote.client.descendants(entry.inside()).await? {
                self.saw(&join(path, &below)?, entry);
            }
        }
        self.saw(path, entry);
        Ok(())
    }

    fn saw(&mut self, path: &Path, entry: Entry) {
        let place =
            entry.version.map_or(Place::Folder, |it| Place::File(it.file_version_id, entry.size));
        self.places.entry(self.key(path)).or_insert(place);
    }

    /// Gives the version that the write is based on.
    pub(super) fn claim(
        &mut self,
        path: &Path,
        kind: Kind,
        size: u64,
    ) -> Result<Option<VersionId>> {
        let key = self.key(path);
        let replaced = match (self.places.get(&key), kind) {
            (None, _) | (Some(Place::Folder), Kind::Folder) => None,
            (Some(Place::File(version, size)), Kind::File | Kind::Symlink) => {
                Some((*version, *size))
            }
            (Some(Place::Folder), _) => bail!("{path} is a folder; remove it or use another name"),
            (Some(Place::File(..)), _) => bail!("{path} is a file; remove it or use another name"),
            (Some(Place::Claimed(other)), _) if other == path => {
                bail!("another source also goes to {path}; give each a name of its own")
            }
            (Some(Place::Claimed(other)), _) => bail!(
                "this namespace does not tell that name from {other}; rename one of them, or use \
                a namespace made with --case-sensitive"
            ),
        };
        let (base, freed) = replaced.unzip();
        self.take_room(size, freed.unwrap_or(0))?;
        let place = if kind == Kind::Folder { Place::Folder } else { Place::Claimed(path.clone()) };
        self.places.insert(key, place);
        Ok(base)
    }

    /// The commit would refuse the file too, but only after all of it had been sent.
    fn take_room(&mut self, size: u64, freed: u64) -> Result<(), Error> {
        let Some(available) = &mut self.available else { return Ok(()) };
        *available = available
            .saturating_add(freed)
            .checked_sub(size)
            .ok_or_else(|| Problem::over_quota("it", size - freed, *available))?;
        Ok(())
    }

    fn key(&self, path: &Path) -> String {
        self.remote.case.fold(path.as_str()).into_owned()
    }
}

fn join(folder: &Path, below: &Path) -> Result<Path, NameError> {
    below.names().try_fold(folder.clone(), |path, name| path.join(&name))
}
