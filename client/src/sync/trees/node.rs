//! One entry, as it is on the disk, on the server, and when the two last agreed.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tidemark_protocol::{EntryId, Era, Name, NamespaceId, Seq, Time, VersionId};

use crate::sync::content::Content;
use crate::sync::disk::Stamp;
use crate::sync::names::same_text;

/// Means nothing outside this device. It is used again once its node is released.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(in crate::sync) struct NodeId(pub u32);

impl NodeId {
    pub(in crate::sync) const ROOT: Self = Self(0);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::sync) enum Side {
    Local,
    Remote,
}

impl Side {
    pub(in crate::sync) const BOTH: [Self; 2] = [Self::Local, Self::Remote];

    pub(in crate::sync) fn other(self) -> Self {
        match self {
            Self::Local => Self::Remote,
            Self::Remote => Self::Local,
        }
    }
}

/// An entry in one tree.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(in crate::sync) struct Item {
    pub parent: NodeId,
    pub name: Name,
    pub content: Content,
    pub executable: bool,
}

impl Item {
    pub(in crate::sync) fn at(&self, parent: NodeId, name: &Name) -> Self {
        Self { parent, name: name.clone(), content: self.content.clone(), ..*self }
    }

    pub(in crate::sync) fn holding(&self, content: Content) -> Self {
        Self { content, name: self.name.clone(), ..*self }
    }

    pub(in crate::sync) fn is_folder(&self) -> bool {
        self.content == Content::Folder
    }
}

/// What both sides last agreed on. Whichever side differs from it has changed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(in crate::sync) struct Synced {
    /// Under its name on the server.
    pub item: Arc<Item>,
    /// Its name on the disk, where that differs. This is the one mapping of names.
    pub alias: Option<Box<Name>>,
}

impl Synced {
    pub(in crate::sync) fn new(item: Item, local_name: &Name) -> Self {
        let alias = (item.name != *local_name).then(|| Box::new(local_name.clone()));
        Self { item: Arc::new(item), alias }
    }

    /// The same place and names, with the rest changed.
    pub(in crate::sync) fn holding(&self, content: &Content, executable: bool) -> Self {
        let item = Item { executable, ..self.item.holding(content.clone()) };
        Self { item: Arc::new(item), alias: self.alias.clone() }
    }

    pub(in crate::sync) fn name(&self, side: Side) -> &Name {
        match (side, &self.alias) {
            (Side::Local, Some(alias)) => alias,
            _ => &self.item.name,
        }
    }
}

/// Why a local entry, and all below it, is left alone. None of these means "deleted".
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(in crate::sync) enum Skip {
    Ignored,
    /// Ignored by default, and not worth keeping a deleted folder for.
    Litter,
    Unreadable(Arc<String>),
    Special,
    NotUnicode,
    OtherVolume,
}

impl Skip {
    pub(in crate::sync) fn is_ignored(&self) -> bool {
        matches!(self, Self::Ignored | Self::Litter)
    }
}

/// An entry's or a version's id, less its namespace.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[repr(Rust, packed(4))]
pub(in crate::sync) struct Mark {
    pub seq: Seq,
    pub era: Era,
}

impl From<EntryId> for Mark {
    fn from(id: EntryId) -> Self {
        Self { seq: id.seq, era: id.era }
    }
}

impl From<VersionId> for Mark {
    fn from(id: VersionId) -> Self {
        Self { seq: id.seq, era: id.era }
    }
}

/// Which entry a node is on the server. It outlives a delete there, so an edit can revive it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(in crate::sync) struct Link {
    pub namespace: NamespaceId,
    pub entry: Mark,
    /// Zero for a folder, as is `mtime`.
    pub version: Mark,
    pub mtime: Time,
}

impl Link {
    pub(in crate::sync) fn to(entry: EntryId, version: Option<VersionId>, mtime: Time) -> Self {
        let version = version.map(Into::into).unwrap_or_default();
        Self { namespace: entry.namespace, entry: entry.into(), version, mtime }
    }

    pub(in crate::sync) fn entry_id(self) -> EntryId {
        EntryId { namespace: self.namespace, seq: self.entry.seq, era: self.entry.era }
    }

    pub(in crate::sync) fn version_id(self) -> VersionId {
        VersionId { namespace: self.namespace, seq: self.version.seq, era: self.version.era }
    }
}

/// A download that is verified and durable, and waits to be put in place.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(in crate::sync) struct Staged {
    pub path: String,
    pub content: Content,
    pub executable: bool,
    pub stamp: Stamp,
}

/// The three trees share their nodes, so a move is a change of `parent` and `name`, and the three
/// sides of an entry in sync are one allocation.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(in crate::sync) struct Node {
    pub local: Option<Arc<Item>>,
    pub remote: Option<Arc<Item>>,
    pub synced: Option<Synced>,
    /// Of the local entry. It is kept while a delete is pending, in case the entry turns up.
    pub stamp: Stamp,
    pub skip: Option<Skip>,
    pub link: Option<Link>,
    pub staged: Option<Box<Staged>>,
}

impl Node {
    pub(in crate::sync) fn on(&self, side: Side) -> Option<&Item> {
        match side {
            Side::Local => self.local.as_deref(),
            Side::Remote => self.remote.as_deref(),
        }
    }

    pub(in crate::sync) fn has(&self, side: Side) -> bool {
        self.on(side).is_some()
    }

    pub(in crate::sync) fn set(&mut self, side: Side, item: Option<Item>) {
        *self.slot(side) = item.map(Arc::new);
    }

    pub(in crate::sync) fn update(&mut self, side: Side, change: impl FnOnce(&mut Item)) {
        if let Some(item) = self.slot(side) {
            change(Arc::make_mut(item));
        }
    }

    fn slot(&mut self, side: Side) -> &mut Option<Arc<Item>> {
        match side {
            Side::Local => &mut self.local,
            Side::Remote => &mut self.remote,
        }
    }

    /// As the user sees it: on the disk, or else on the server.
    pub(in crate::sync) fn item(&self) -> Option<&Item> {
        self.local.as_deref().or(self.remote.as_deref())
    }

    pub(in crate::sync) fn is_folder(&self) -> bool {
        self.item().is_some_and(Item::is_folder)
    }

    pub(in crate::sync) fn is_moved(&self, side: Side) -> bool {
        let (Some(item), Some(synced)) = (self.on(side), &self.synced) else { return false };
        item.parent != synced.item.parent
            || match side {
                Side::Local => !same_text(&item.name, synced.name(side)),
                Side::Remote => item.name != *synced.name(side),
            }
    }

    pub(in crate::sync) fn is_edited(&self, side: Side) -> bool {
        let (Some(item), Some(synced)) = (self.on(side), &self.synced) else { return false };
        item.content != synced.item.content
    }

    pub(in crate::sync) fn is_deleted(&self, side: Side) -> bool {
        self.synced.is_some() && !self.has(side)
    }

    pub(in crate::sync) fn is_unread(&self) -> bool {
        self.local.as_ref().is_some_and(|item| item.content == Content::Unknown)
    }

    /// Whether the planner can be spared a look.
    pub(in crate::sync) fn is_plainly_in_sync(&self) -> bool {
        let Some(Synced { item, alias: None }) = &self.synced else { return false };
        let same = |side: &Option<Arc<Item>>| side.as_ref() == Some(item);
        same(&self.local) && same(&self.remote) && self.skip.is_none() && self.staged.is_none()
    }

    /// Two writers may cut the same bytes differently. Where that could be all there is to a
    /// conflict, the local file is read again, along the other's boundaries.
    pub(in crate::sync) fn doubt_conflict(&mut self) {
        let (Some(local), Some(remote)) = (&self.local, &self.remote) else { return };
        let (Some(ours), Some(theirs)) = (local.content.manifest(), remote.content.manifest())
        else {
            return;
        };
        if ours != theirs && ours.size() == theirs.size() && self.is_edited(Side::Local) {
            self.update(Side::Local, |item| item.content = Content::Unknown);
        }
    }

    /// Makes equal sides one allocation, and drops what no longer means anything.
    pub(super) fn tidy(&mut self) {
        share(self.local.as_ref(), self.remote.as_mut());
        if let Some(synced) = &mut self.synced {
            share(self.remote.as_ref(), Some(&mut synced.item));
            share(self.local.as_ref(), Some(&mut synced.item));
        } else if self.local.is_none() {
            self.stamp = Stamp::default();
        }
        if self.local.is_none() {
            self.skip = None;
        }
    }
}

fn share(from: Option<&Arc<Item>>, to: Option<&mut Arc<Item>>) {
    if let (Some(from), Some(to)) = (from, to)
        && from == to
        && !from.content.is_unlisted()
    {
        *to = from.clone();
    }
}
