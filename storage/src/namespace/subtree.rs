//! Reads that cannot leave one entry: what links and zips are made of.
//!
//! Each starts at a visible `top` and only ever steps down to a child, so it follows no symlink and
//! meets nothing deleted. What is neither a folder nor has a version, it treats as absent.

use serde::{Deserialize, Serialize};
use tidemark_protocol::{Code, EntryId, Name, Path, wire};
use tidemark_raft::Fault;

use super::entry::Entry;
use super::{Manifest, Placement, Reader, Target, Version};
use crate::Paging;
use crate::error::{Result, refuse};

/// A version that is about to be read.
#[derive(Serialize, Deserialize)]
pub struct Leaf {
    pub version: Version,
    /// Of all its chunks, if they are few.
    pub placements: Option<Vec<Placement>>,
    pub infection: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Reached {
    /// None for the root.
    pub name: Option<Name>,
    pub holding: Holding,
}

#[derive(Serialize, Deserialize)]
pub enum Holding {
    Leaf(Leaf),
    Folder { entries: u64, descent: Descent },
}

/// Where a depth-first walk stands. Unlike a [`Walk`](super::Walk), it can go on in a later state.
#[derive(Clone, Serialize, Deserialize)]
pub struct Descent {
    /// From the top to the parent of the folder that is walked.
    above: Vec<EntryId>,
    /// From that folder down, each with the key at which its unread children begin.
    open: Vec<(EntryId, Vec<u8>)>,
}

/// An entry that a descent has met.
#[derive(Serialize, Deserialize)]
pub struct Met {
    /// 1 for a child of the folder that is walked.
    pub depth: usize,
    pub name: Name,
    /// None for a folder.
    pub leaf: Option<Leaf>,
}

impl Entry {
    fn is_shown(&self) -> bool {
        self.is_folder() || self.version().is_some()
    }

    fn name(&self) -> Option<&Name> {
        self.link.as_ref().map(|link| &link.name)
    }

    fn to_public(&self) -> wire::PublicEntry {
        wire::PublicEntry {
            name: self.name().map(Name::to_string).unwrap_or_default(),
            kind: self.kind(),
            size: self.size(),
            mtime: self.version().map(|version| version.mtime),
        }
    }
}

impl<'a> Reader<'a> {
    pub fn leaf(&self, version: Version) -> Result<Leaf> {
        let placements = match version.content.manifest() {
            Manifest::Short(chunks) => {
                Some(chunks.iter().map(|chunk| self.locate(chunk.hash)).collect::<Result<_>>()?)
            }
            Manifest::Long { .. } => None,
        };
        Ok(Leaf { infection: self.infection(&version)?, version, placements })
    }

    /// The path of a visible entry.
    pub fn path_of(&self, id: EntryId) -> Result<String> {
        Ok(self.tree().find(&Target::Id(id))?.path)
    }

    /// The root's name is left empty.
    pub fn show(&self, top: EntryId, path: &Path, paging: &Paging) -> Result<wire::PublicListing> {
        let (entry, _) = self.below(top, path)?;
        let mut unread = self.shown(entry.id, &paging.from);
        let children = unread.by_ref().take(paging.limit).map(|child| Ok(child?.1.to_public()));
        Ok(wire::PublicListing {
            entry: entry.to_public(),
            children: children.collect::<Result<_>>()?,
            next_page: unread.next().transpose()?.map(|(key, _)| hex::encode(key)),
            pass: None,
        })
    }

    pub fn reach(&self, top: EntryId, path: &Path) -> Result<Reached> {
        let (entry, above) = self.below(top, path)?;
        let holding = match entry.version() {
            Some(version) => Holding::Leaf(self.leaf(version.clone())?),
            None => Holding::Folder {
                entries: entry.holds().count,
                descent: Descent { above, open: vec![(entry.id, Vec::new())] },
            },
        };
        Ok(Reached { name: entry.name().cloned(), holding })
    }

    /// The next `limit` entries, each folder ahead of what it holds, and the way to the rest.
    pub fn descend(&self, mut at: Descent, limit: usize) -> Result<(Vec<Met>, Option<Descent>)> {
        self.check_unbroken(&at)?;
        let mut unread = Vec::from_iter(at.open.iter().map(|(id, from)| self.shown(*id, from)));
        let mut met = Vec::new();
        while met.len() < limit {
            let (depth, Some(children)) = (at.open.len(), unread.last_mut()) else {
                return Ok((met, None));
            };
            let Some((mut key, child)) = children.next().transpose()? else {
                unread.pop();
                at.open.pop();
                continue;
            };
            // The least key that follows this one.
            key.push(0);
            at.open[depth - 1].1 = key;
            if child.is_folder() {
                unread.push(self.shown(child.id, &[]));
                at.open.push((child.id, Vec::new()));
            }
            let leaf = child.version().map(|version| self.leaf(version.clone())).transpose()?;
            met.extend(child.link.map(|link| Met { depth, name: link.name, leaf }));
        }
        Ok((met, Some(at)))
    }

    /// To go on in a folder that has been moved out would show what is put there afterwards.
    fn check_unbroken(&self, at: &Descent) -> Result<()> {
        let mut parent = None;
        for &id in at.above.iter().chain(at.open.iter().map(|(id, _)| id)) {
            let folder = self.tree().entry(id)?;
            let is_in_place = match parent {
                None => self.tree().is_visible(&folder)?,
                Some(_) => folder.tombstone.is_none() && folder.link.map(|it| it.parent) == parent,
            };
            if !is_in_place {
                return refuse(Code::Conflict, "a folder was moved or deleted while it was read");
            }
            parent = Some(id);
        }
        Ok(())
    }

    /// The entry at `path` from `top`, and the folders that lead to it.
    fn below(&self, top: EntryId, path: &Path) -> Result<(Entry, Vec<EntryId>)> {
        let (tree, mut above) = (self.tree(), Vec::new());
        let mut entry = Some(tree.find(&Target::Id(top))?.entry);
        for name in path.names() {
            let Some(parent) = entry.take() else { break };
            above.push(parent.id);
            entry = tree.child(parent.id, &name)?;
        }
        match entry.filter(Entry::is_shown) {
            Some(entry) => Ok((entry, above)),
            None => refuse(Code::NotFound, "there is no file or folder there"),
        }
    }

    /// A folder's children from a key on, each with its key.
    fn shown(
        &self,
        folder: EntryId,
        from: &[u8],
    ) -> impl Iterator<Item = Result<(Vec<u8>, Entry), Fault>> + use<'a> {
        let (keys, state) = (self.keys(), self.state);
        let children = keys.children(folder).each(state, from).map(move |pair| {
            let (key, id) = pair?;
            let child = keys.entry(id).require(state)?;
            Ok(child.is_shown().then_some((key, child)))
        });
        children.filter_map(Result::transpose)
    }
}
