//! Reading a subtree for a job, a bounded load at a time, each from whichever view is current.
//!
//! The walk is depth first, and a file's versions come oldest first. What has been deleted is left
//! out. Only over a frozen subtree do the loads add up to one instant.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use tidemark_protocol::{Code, EntryId, Name, Seq, limits, wire};

use super::dav::{Property, property};
use super::entry::Entry;
use super::{Content, Manifest, Reader, Target, Verdict, Version};
use crate::error::{Result, refuse};

/// Bounds both the bytes of a load's command and the lookups of its commit.
const LOAD_COST: usize = 50_000;

/// Where a walk goes on. It grows only with depth.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Bookmark {
    /// The folders that are open, each with where its unread children begin.
    folders: Vec<(EntryId, Vec<u8>)>,
    /// A file that has more versions after this one.
    file: Option<(EntryId, Seq)>,
}

/// A folder, or one version of a file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Item {
    pub(super) source: EntryId,
    /// 0 for the top.
    pub(super) depth: usize,
    pub(super) name: Option<Name>,
    pub(super) version: Option<Version>,
    /// It goes along, so that what was withheld is never served from the new place.
    pub(super) verdict: Option<Verdict>,
    /// A later version of the item before it.
    pub(super) continues: bool,
    /// With an entry's first item.
    pub(super) properties: Vec<Property>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Tally {
    pub entries: u64,
    pub files: u64,
    /// Of current versions.
    pub bytes: u64,
    pub skipped_mounts: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Load {
    pub(super) items: Vec<Item>,
    /// None after the last load.
    pub(super) next: Option<Bookmark>,
    /// Of the walk up to here.
    pub(super) done: Tally,
    pub(super) total: Tally,
}

impl Load {
    pub fn manifests(&self) -> impl Iterator<Item = &Manifest> {
        self.items.iter().filter_map(|item| Some(item.version.as_ref()?.content.manifest()))
    }

    /// The name of a file that has an infected version here, and the signature's.
    pub fn infection(&self) -> Option<(&Name, &str)> {
        self.items.iter().find_map(|item| match &item.verdict {
            Some(Verdict::Infected(signature)) => Some((item.name.as_ref()?, signature.as_str())),
            _ => None,
        })
    }

    /// For when only its progress is to be recorded.
    pub fn without_items(self) -> Self {
        Self { items: Vec::new(), ..self }
    }
}

impl Item {
    fn cost(&self) -> usize {
        let content = match self.version.as_ref().map(|version| &version.content) {
            None => 0,
            Some(Content::Symlink(target)) => target.len() / 16,
            Some(Content::File(Manifest::Short(chunks))) => 2 * chunks.len(),
            Some(Content::File(Manifest::Long { pages, .. })) => {
                64 + (pages.len() - 1) * limits::PAGE_CHUNKS
            }
        };
        let name = self.name.as_ref().map_or(0, |name| name.as_str().len());
        content + 4 * self.depth + name / 16 + property::bytes(&self.properties) / 16
    }
}

impl Reader<'_> {
    /// An entry that a job may carry, with its path and size. With `whole` it is to leave, with its
    /// history.
    pub fn source(&self, target: &Target, whole: bool) -> Result<wire::Entry> {
        let found = self.tree().find(target)?;
        if whole && found.entry.link.is_none() {
            return refuse(
                Code::InvalidRequest,
                "the top folder stays where it is; name one in it",
            );
        }
        if whole && let Some(path) = self.mount_within(&found.entry)? {
            return nested(&path);
        }
        Ok(found.entry.into_wire(found.path))
    }

    /// The load at `from`, which is where the walk stood after `done`.
    pub fn export(&self, top: EntryId, whole: bool, from: &Bookmark, done: Tally) -> Result<Load> {
        let top = self.tree().find(&Target::Id(top))?.entry;
        let total = Tally { entries: top.holds().count + 1, bytes: top.size(), ..Tally::default() };
        let load = Load { done, total, ..Load::default() };
        let mut packer = Packer { reader: self, whole, load, at: from.clone(), cost: 0 };
        match packer.at.file.take() {
            Some((file, after)) => packer.add_versions(&self.tree().entry(file)?, Some(after))?,
            None if from.folders.is_empty() => packer.add(&top)?,
            None => {}
        }
        packer.fill()?;
        let Packer { load, at, .. } = packer;
        Ok(Load { next: (at.file.is_some() || !at.folders.is_empty()).then_some(at), ..load })
    }
}

fn nested<T>(path: &str) -> Result<T> {
    let detail =
        format!("{path:?} is a shared folder, and cannot be inside another; move it out first");
    refuse(Code::NestedShare, detail)
}

struct Packer<'a> {
    reader: &'a Reader<'a>,
    whole: bool,
    load: Load,
    at: Bookmark,
    cost: usize,
}

impl Packer<'_> {
    fn is_full(&self) -> bool {
        self.load.items.len() >= limits::COMMIT_OPS || self.cost >= LOAD_COST
    }

    fn fill(&mut self) -> Result<()> {
        let (keys, state) = (self.reader.keys(), self.reader.state);
        let mut listings = Vec::new();
        while !self.is_full() && !self.at.folders.is_empty() {
            let opened = self.at.folders[listings.len()..].iter();
            listings.extend(opened.map(|(id, from)| keys.children(*id).each(state, from)));
            let depth = listings.len() - 1;
            match listings[depth].next().transpose()? {
                Some((name, id)) => {
                    self.at.folders[depth].1 = [name, vec![0]].concat();
                    self.add(&keys.entry(id).require(state)?)?;
                }
                None => _ = (listings.pop(), self.at.folders.pop()),
            }
        }
        Ok(())
    }

    fn add(&mut self, entry: &Entry) -> Result<()> {
        self.load.done.entries += 1;
        if entry.is_folder() {
            self.push(entry, None, false)?;
            self.at.folders.push((entry.id, Vec::new()));
        } else if entry.version().is_some() {
            self.load.done.files += 1;
            self.load.done.bytes += entry.size();
            self.add_versions(entry, None)?;
        } else if self.whole {
            return nested(&self.reader.tree().path_of(entry)?);
        } else {
            self.load.done.skipped_mounts += 1;
        }
        Ok(())
    }

    fn add_versions(&mut self, file: &Entry, mut after: Option<Seq>) -> Result<()> {
        for version in self.versions(file, after)? {
            if self.is_full() {
                self.at.file = after.map(|seq| (file.id, seq));
                break;
            }
            let continues = after.replace(version.id.seq).is_some();
            self.push(file, Some(version), continues)?;
        }
        Ok(())
    }

    /// The oldest ones after `after`: all of them, or more than a load can take.
    fn versions(&self, file: &Entry, after: Option<Seq>) -> Result<VecDeque<Version>> {
        let mut versions = VecDeque::from_iter(file.version().cloned());
        if !self.whole || versions[0].id.seq == file.id.seq {
            return Ok(versions);
        }
        for replaced in self.reader.keys().versions(file.id).records(self.reader.state) {
            let replaced = replaced?;
            if Some(replaced.version.id.seq) <= after || replaced.by <= self.reader.head.horizon.seq
            {
                break;
            }
            versions.truncate(limits::COMMIT_OPS);
            versions.push_front(replaced.version);
        }
        Ok(versions)
    }

    fn push(&mut self, entry: &Entry, version: Option<Version>, continues: bool) -> Result<()> {
        let (depth, name) =
            (self.at.folders.len(), entry.link.as_ref().map(|link| link.name.clone()));
        let verdict = version.as_ref().map(|it| self.reader.verdict(it.content.manifest()));
        let verdict = verdict.transpose()?.flatten();
        let properties =
            if continues { Vec::new() } else { property::of(self.reader.state, entry.id)? };
        let item = Item { source: entry.id, depth, name, version, verdict, continues, properties };
        self.cost += item.cost();
        self.load.items.push(item);
        Ok(())
    }
}
