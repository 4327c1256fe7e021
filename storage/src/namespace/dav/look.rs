//! Entries as WebDAV shows them. It has no symlinks, so those are left out.

use serde::{Deserialize, Serialize};
use tidemark_protocol::{Code, EntryId, Name, NamespaceId, Path, Time, VersionId, wire};

use super::lock::{ActiveLock, Locks};
use super::property::{self, Property};
use crate::error::{Result, refuse};
use crate::namespace::entry::Entry;
use crate::namespace::{Reader, Target};

/// A page of children ends at so many, or once their locks and properties are so long.
const PAGE_CHILDREN: usize = 500;
const PAGE_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Shape {
    File,
    Folder,
    Mount(NamespaceId),
}

#[derive(Serialize, Deserialize)]
pub struct Resource {
    pub id: EntryId,
    /// None for the root.
    pub name: Option<Name>,
    pub shape: Shape,
    pub size: u64,
    pub tag: VersionId,
    pub modified: Time,
    pub properties: Vec<Property>,
    pub locks: Vec<ActiveLock>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Children {
    pub page: Vec<Resource>,
    /// Where the rest begin.
    pub next: Option<Vec<u8>>,
}

impl Resource {
    fn extra_bytes(&self) -> usize {
        let locks = self.locks.iter().map(|it| 256 + it.root.len() + it.lock.owner.len());
        property::bytes(&self.properties) + locks.sum::<usize>()
    }
}

/// What an entry and its children have in common.
struct Setting<'a> {
    reader: &'a Reader<'a>,
    locks: Locks,
    has_properties: bool,
    /// The entry and the folders above it, if any lock could cover them.
    line: Vec<EntryId>,
}

impl<'a> Setting<'a> {
    fn of(reader: &'a Reader<'a>, entry: &Entry, now: Time) -> Result<Self> {
        let (locks, mut line) = (reader.locks(now)?, Vec::new());
        if !locks.is_empty() {
            line.extend(reader.tree().ancestors(entry)?.iter().chain([entry]).map(|it| it.id));
        }
        let has_properties = reader.keys().property_bytes().get(reader.state)?.is_some();
        Ok(Self { reader, locks, has_properties, line })
    }

    fn show(&self, entry: Entry) -> Result<Option<Resource>> {
        let shape = match (entry.mounted(), entry.kind()) {
            (Some(namespace), _) => Shape::Mount(namespace),
            (_, wire::Kind::Symlink) => return Ok(None),
            (_, wire::Kind::File) => Shape::File,
            _ => Shape::Folder,
        };
        let properties = self.has_properties.then(|| property::of(self.reader.state, entry.id));
        Ok(Some(Resource {
            id: entry.id,
            shape,
            size: entry.size(),
            tag: entry.tag(),
            modified: entry.modified(),
            properties: properties.transpose()?.unwrap_or_default(),
            locks: self.locks.show(self.reader.tree(), entry.id, &self.line)?,
            name: entry.link.map(|link| link.name),
        }))
    }
}

impl Reader<'_> {
    pub fn resource(&self, path: Path, now: Time) -> Result<Resource> {
        let found = self.tree().find(&Target::path(path))?;
        match Setting::of(self, &found.entry, now)?.show(found.entry)? {
            Some(resource) => Ok(resource),
            None => refuse(Code::NotFound, format!("{:?} is a symlink", found.path)),
        }
    }

    /// It is refused once the folder has been deleted.
    pub fn resources_in(&self, folder: EntryId, from: &[u8], now: Time) -> Result<Children> {
        let setting = Setting::of(self, &self.tree().find(&Target::Id(folder))?.entry, now)?;
        let (mut page, mut bytes) = (Vec::new(), 0);
        for pair in self.keys().children(folder).each(self.state, from) {
            let (key, id) = pair?;
            if page.len() >= PAGE_CHILDREN || bytes >= PAGE_BYTES {
                return Ok(Children { page, next: Some(key) });
            }
            let child = setting.show(self.keys().entry(id).require(self.state)?)?;
            bytes += child.as_ref().map_or(0, Resource::extra_bytes);
            page.extend(child);
        }
        Ok(Children { page, next: None })
    }
}
