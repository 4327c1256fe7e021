//! Reading a *tail*: what an old home acknowledged after the *fork*, the last event that it shipped.
//!
//! It is read from the tree and its past, since the events may have been trimmed. First come the
//! moves and deletes of entries that both regions have, then the new entries and versions, and last
//! the changes to albums.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use tidemark_protocol::wire::AlbumChange;
use tidemark_protocol::{Cursor, EntryId, Era, Name, NamespaceId, Seq, VersionId};
use tidemark_raft::Fault;

use super::entry::{Body, Entry, Link};
use super::{Manifest, Reader, Version};
use crate::error::Result;

/// A load ends after this many records were looked at, or at this weight.
const LOOKED_AT: usize = 5000;
const WEIGHT: usize = 256 << 10;

/// What an item weighs on top of its content.
const ITEM_WEIGHT: usize = 1 << 10;

/// Where the reading goes on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Trail {
    Start,
    Shifts(Pass, Seq),
    /// By its id's seq, and after this one of its versions.
    Entries(Seq, Seq),
    Albums(Seq),
    End,
}

/// The shifts are gone through three times, since each takes its entry straight to where it ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Pass {
    /// Takes entries out of the folders that are to go. One whose place is taken waits near it.
    Move,
    Delete,
    /// Whatever the first two have made possible.
    Finish,
}

/// Some of a tail.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Salvage {
    /// The tail's last event.
    pub(super) end: Cursor,
    pub(super) fork: Seq,
    pub(super) from: Trail,
    pub next: Trail,
    pub(super) items: Vec<Item>,
}

/// Where the old home has an entry: below the nearest folder that both regions have.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Place {
    pub(super) anchor: EntryId,
    pub(super) names: Vec<Name>,
}

/// Of an entry that both regions have.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Shift {
    pub(super) id: EntryId,
    pub(super) was: Link,
    /// None if it was deleted.
    pub(super) to: Option<Place>,
    pub(super) is_visible: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Item {
    Shift(Pass, Shift),
    Folder(Place),
    Mount(Place, NamespaceId),
    Version {
        file: EntryId,
        place: Place,
        /// The file's version at the fork.
        base: Option<VersionId>,
        version: Version,
        /// The file was deleted afterwards, or a folder above it.
        is_hidden: bool,
    },
    Album(AlbumChange),
}

impl Salvage {
    /// The content that the new home must hold before it takes this.
    pub fn manifests(&self) -> Vec<Manifest> {
        self.items.iter().filter_map(Item::manifest).cloned().collect()
    }
}

impl Item {
    fn manifest(&self) -> Option<&Manifest> {
        if let Self::Version { version, .. } = self {
            Some(version.content.manifest())
        } else {
            None
        }
    }

    fn weight(&self) -> usize {
        let members = match self {
            Self::Album(change) => change.added.len() + change.removed.len(),
            _ => 0,
        };
        ITEM_WEIGHT + members * size_of::<EntryId>() + self.manifest().map_or(0, Manifest::weight)
    }
}

impl Reader<'_> {
    /// Each era, with its last event.
    pub fn eras(&self) -> Result<Vec<(Era, Seq)>> {
        let ended = self.keys().eras().each(self.state, &[]).map(|pair| {
            let (suffix, events) = pair?;
            let era = suffix.try_into().map(|bytes| Era(u32::from_be_bytes(bytes)));
            Ok((
                era.map_err(|_| Fault::Inconsistent("a key is not an era's".into()))?,
                *events.end(),
            ))
        });
        ended.chain([Ok((self.cursor().era, self.cursor().seq))]).collect()
    }

    /// Where the reading of a tail that ends there is to go on, at the region that takes it in.
    pub fn salvaged(&self, end: Cursor) -> Result<Trail> {
        let taken = self.keys().salvage().get(self.state)?.filter(|(tail, _)| *tail == end);
        Ok(taken.map_or(Trail::Start, |(_, next)| next))
    }

    /// The last event that this history shares with one that has these eras. An era has one writer.
    fn fork(&self, theirs: &[(Era, Seq)]) -> Result<Seq> {
        let own = HashMap::<_, _>::from_iter(self.eras()?);
        let shared = theirs.iter().filter_map(|(era, last)| Some(*own.get(era)?.min(last)));
        Ok(shared.max().unwrap_or_default())
    }

    /// What this history has, and one with these eras lacks. None if there is nothing.
    pub fn tail(&self, theirs: &[(Era, Seq)], from: Trail) -> Result<Option<Salvage>> {
        let (end, fork) = (self.cursor(), self.fork(theirs)?);
        if fork >= end.seq {
            return Ok(None);
        }
        let (mut next, mut items, mut weight) = (from, Vec::new(), 0);
        for _ in 0..LOOKED_AT {
            if next == Trail::End || weight >= WEIGHT {
                break;
            }
            let item;
            (item, next) = match next {
                Trail::Start => (None, Trail::Shifts(Pass::Move, fork.next())),
                Trail::Shifts(pass, seq) => self.next_shift(fork, pass, seq)?,
                Trail::Entries(id, after) => self.next_entry(fork, id, after)?,
                Trail::Albums(seq) => self.next_album(seq)?,
                Trail::End => (None, Trail::End),
            };
            weight += item.as_ref().map_or(0, Item::weight);
            items.extend(item);
        }
        Ok(Some(Salvage { end, fork, from, next, items }))
    }

    fn next_shift(&self, fork: Seq, pass: Pass, from: Seq) -> Result<(Option<Item>, Trail)> {
        let mut shifts = self.keys().shifts().each_by(1, self.state, &from.0.to_be_bytes());
        let Some((_, shift)) = shifts.next().transpose()? else {
            let next = match pass {
                Pass::Move => Trail::Shifts(Pass::Delete, fork.next()),
                Pass::Delete => Trail::Shifts(Pass::Finish, fork.next()),
                Pass::Finish => Trail::Entries(Seq(1), fork),
            };
            return Ok((None, next));
        };
        let entry = self.keys().entry(shift.id).get(self.state)?.filter(|it| it.id.seq <= fork);
        let item = entry.map(|entry| {
            // No other item tells of a new folder that was deleted with it inside.
            let above = self.tree().ancestors(&entry)?;
            let mut line = above.iter().take_while(|it| it.id.seq > fork).chain([&entry]);
            let is_kept = line.all(|it| it.tombstone.is_none());
            let to = is_kept.then(|| self.place_of(&entry, fork)).transpose()?;
            let is_visible = self.tree().is_visible(&entry)?;
            Ok::<_, Fault>(Item::Shift(
                pass,
                Shift { id: entry.id, was: shift.link, to, is_visible },
            ))
        });
        Ok((item.transpose()?, Trail::Shifts(pass, shift.seq.next())))
    }

    fn next_entry(&self, fork: Seq, id: Seq, after: Seq) -> Result<(Option<Item>, Trail)> {
        let mut entries = self.keys().entries().each_by(1, self.state, &id.0.to_be_bytes());
        let Some((_, entry)) = entries.next().transpose()? else {
            return Ok((None, Trail::Albums(fork.max(self.head.trimmed.seq).next())));
        };
        let (id, done) = (entry.id, Trail::Entries(entry.id.seq.next(), fork));
        let is_visible = || self.tree().is_visible(&entry);
        let item = match &entry.body {
            Body::Leaf(current) if current.id.seq > after => {
                let version = self.version_after(id, after)?.unwrap_or_else(|| current.clone());
                let is_last = version.id == current.id;
                let next = if is_last { done } else { Trail::Entries(id.seq, version.id.seq) };
                let before = (!fork.0).to_be_bytes();
                let base = self.keys().versions(id).scan(self.state, &before, 1)?.records.pop();
                let (base, is_hidden) = (base.map(|it| it.version.id), is_last && !is_visible()?);
                let place = self.place_of(&entry, fork)?;
                return Ok((
                    Some(Item::Version { file: id, place, base, version, is_hidden }),
                    next,
                ));
            }
            Body::Leaf(_) => None,
            _ if id.seq <= fork || !is_visible()? => None,
            Body::Folder { .. } => Some(Item::Folder(self.place_of(&entry, fork)?)),
            Body::Mount(namespace) => Some(Item::Mount(self.place_of(&entry, fork)?, *namespace)),
        };
        Ok((item, done))
    }

    /// The oldest replaced version after that event. They lie newest first, so it is searched for.
    fn version_after(&self, file: EntryId, after: Seq) -> Result<Option<Version>, Fault> {
        let (mut low, mut high, mut found) = (after.0, self.cursor().seq.0, None);
        while low < high {
            let middle = (low + high).div_ceil(2);
            let versions = self.keys().versions(file);
            match versions.scan(self.state, &(!middle).to_be_bytes(), 1)?.records.pop() {
                Some(replaced) if replaced.version.id.seq.0 > low => {
                    high = replaced.version.id.seq.0 - 1;
                    found = Some(replaced.version);
                }
                _ => low = middle,
            }
        }
        Ok(found)
    }

    fn next_album(&self, seq: Seq) -> Result<(Option<Item>, Trail)> {
        let Some(logged) = self.keys().event(seq).get(self.state)? else {
            return Ok((None, Trail::End));
        };
        Ok((logged.open()?.0.album.map(|change| Item::Album(*change)), Trail::Albums(seq.next())))
    }

    fn place_of(&self, entry: &Entry, fork: Seq) -> Result<Place, Fault> {
        let above = self.tree().ancestors(entry)?;
        let new = above.iter().take_while(|folder| folder.id.seq > fork);
        let mut links = Vec::from_iter([entry].into_iter().chain(new).flat_map(|it| &it.link));
        links.reverse();
        let anchor = links.first().map_or(entry.id, |link| link.parent);
        Ok(Place { anchor, names: links.into_iter().map(|link| link.name.clone()).collect() })
    }
}
