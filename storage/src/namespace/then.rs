//! The tree as it was at an earlier event: the present one, less what has shifted since.

use std::collections::HashMap;

use tidemark_protocol::{EntryId, Path, Seq};
use tidemark_raft::Fault;

use super::Reader;
use super::entry::{Entry, Link};
use super::past::Shift;
use crate::error::Result;

/// An entry as it is now, but with the link that it had.
pub(super) struct Child {
    pub(super) folded: Vec<u8>,
    pub(super) entry: Entry,
}

/// Just after `seq`.
pub(super) struct Then<'a> {
    pub(super) reader: &'a Reader<'a>,
    pub(super) seq: Seq,
    /// Where each entry was that has since been moved, deleted or restored.
    shifts: HashMap<EntryId, Shift>,
    /// Those of them that each folder held.
    departed: HashMap<EntryId, Vec<EntryId>>,
}

impl<'a> Then<'a> {
    /// Good only for a folder below which nothing has changed since `seq`.
    pub(super) fn untouched(reader: &'a Reader, seq: Seq) -> Self {
        Self { reader, seq, shifts: HashMap::new(), departed: HashMap::new() }
    }

    pub(super) fn read(reader: &'a Reader, seq: Seq) -> Result<Self> {
        let mut then = Self::untouched(reader, seq);
        for shift in reader.keys().shifts().each(reader.state, &seq.next().0.to_be_bytes()) {
            let (_, shift) = shift?;
            if shift.id.seq <= seq && !then.shifts.contains_key(&shift.id) {
                if !shift.deleted {
                    then.departed.entry(shift.link.parent).or_default().push(shift.id);
                }
                then.shifts.insert(shift.id, shift);
            }
        }
        Ok(then)
    }

    fn entry(&self, id: EntryId) -> Result<Option<Entry>, Fault> {
        self.reader.keys().entry(id).get(self.reader.state)
    }

    /// None if it did not exist, had a tombstone, or is the root.
    pub(super) fn link<'b>(&'b self, entry: &'b Entry) -> Option<&'b Link> {
        match self.shifts.get(&entry.id) {
            Some(shift) => (!shift.deleted).then_some(&shift.link),
            None if entry.id.seq > self.seq || entry.tombstone.is_some() => None,
            None => entry.link.as_ref(),
        }
    }

    pub(super) fn was_visible(&self, entry: &Entry) -> Result<bool, Fault> {
        let mut step = entry.clone();
        while step.link.is_some() {
            // A folder that was deleted by then may have expired since.
            match self.link(&step).map(|link| self.entry(link.parent)).transpose()?.flatten() {
                Some(parent) => step = parent,
                None => return Ok(false),
            }
        }
        Ok(true)
    }

    /// The children that a folder had then, and that have been moved or deleted since.
    pub(super) fn departed(&self, folder: EntryId) -> impl Iterator<Item = &Shift> {
        self.departed.get(&folder).into_iter().flatten().map(|id| &self.shifts[id])
    }

    pub(super) fn find(&self, path: &Path) -> Result<Option<Entry>, Fault> {
        let tree = self.reader.tree();
        let mut reached = tree.root()?;
        for name in path.names() {
            let folded = tree.case.fold(name.as_str());
            let is_it = |shift: &&Shift| tree.case.fold(shift.link.name.as_str()) == folded;
            let child = match self.departed(reached.id).find(is_it) {
                Some(shift) => self.entry(shift.id)?,
                None => {
                    tree.child(reached.id, &name)?.filter(|it| self.link(it) == it.link.as_ref())
                }
            };
            let Some(child) = child else { return Ok(None) };
            reached = child;
        }
        Ok(Some(reached))
    }

    /// Up to `limit` of a folder's children in the order of their folded names, from `from` on.
    pub(super) fn children(
        &self,
        folder: EntryId,
        from: &[u8],
        limit: usize,
    ) -> Result<Vec<Child>, Fault> {
        let (keys, state, case) = (self.reader.keys(), self.reader.state, self.reader.head.case);
        let mut children = Vec::new();
        for pair in keys.children(folder).each(state, from) {
            let (folded, id) = pair?;
            if id.seq <= self.seq && !self.shifts.contains_key(&id) {
                children.push(Child { folded, entry: keys.entry(id).require(state)? });
            }
            if children.len() == limit {
                break;
            }
        }
        let departed = self.departed(folder).map(|it| (case.fold(it.link.name.as_str()), it));
        let mut departed = Vec::from_iter(departed.filter(|(folded, _)| folded.as_bytes() >= from));
        departed.sort_unstable_by(|one, other| one.0.cmp(&other.0));
        for (folded, shift) in departed.into_iter().take(limit) {
            let entry =
                Entry { link: Some(shift.link.clone()), ..keys.entry(shift.id).require(state)? };
            children.push(Child { folded: folded.as_bytes().to_vec(), entry });
        }
        children.sort_by(|one, other| one.folded.cmp(&other.folded));
        children.truncate(limit);
        Ok(children)
    }
}
