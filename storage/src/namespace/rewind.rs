//! Planning a rewind: the ops that make a folder, or a file, what it was just after some event.
//!
//! The plan walks the tree as it was then, parents first, and skips each folder below which nothing
//! has changed. Entries keep their ids and histories. Nothing visible outside the folder changes: what
//! has moved out comes back as a copy, and what has moved in goes to the trash.
//! Mounts are left as they are, and so are the folders that they took the place of.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use tidemark_protocol::wire::{OnConflict, Operation};
use tidemark_protocol::{Code, EntryId, Name, Path, Seq, Time, limits};
use tidemark_raft::Fault;

use super::action::{Base, Op, Spot};
use super::entry::Entry;
use super::plan::{Planned, check_length};
use super::then::Then;
use super::tree::join;
use super::{Reader, Target};
use crate::Refusal;
use crate::error::{Result, refuse, reply};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Point {
    Time(Time),
    Seq(Seq),
}

pub struct Rewind {
    /// The last event that stands.
    pub seq: Seq,
    pub steps: Vec<Planned>,
    /// By how much the namespace will have grown, if at all.
    pub growth: u64,
}

impl Reader<'_> {
    /// Refuses if the target has changed since `base`.
    pub fn rewind(&self, target: &Target, point: Point, base: Option<Seq>) -> Result<Rewind> {
        let (tree, seq) = (self.tree(), self.resolve(point)?);
        let present = reply(tree.find_any(target))?;
        let path = match (&present, target) {
            (Ok(entry), _) => {
                let path = tree.path_of(entry)?;
                Base { version: None, seq: base }.check(entry, &path)?;
                Path::try_from(path).map_err(Refusal::from)?
            }
            (Err(_), Target::At(spot)) => spot.path.clone(),
            (Err(refusal), Target::Id(_)) => return Err(refusal.clone().into()),
        };
        let spot = Spot { parent: None, path };
        let occupant = tree.route_at(&spot)?.occupant().cloned();
        let shifts = self.keys().shifts().each(self.state, &seq.next().0.to_be_bytes());
        if self.cursor().seq.0 - seq.0 > limits::PLANNED_CHANGES as u64
            && shifts.take(limits::PLANNED_CHANGES + 1).count() > limits::PLANNED_CHANGES
        {
            let detail =
                "too much has been moved or deleted in this namespace since; choose a later time";
            return refuse(Code::TooLarge, detail);
        }
        let then = Then::read(self, seq)?;
        // The same entry if it was there to be seen, under whichever name; else what had its path.
        let top = match &present {
            Ok(entry) if then.was_visible(entry)? => Some(entry.clone()),
            _ => then.find(&spot.path)?,
        };

        let path = spot.path.to_string();
        let present_size = occupant.as_ref().map_or(0, Entry::size);
        let mut planner = Planner::new(then, occupant.as_ref().map(|entry| entry.id));
        match (top, occupant) {
            (Some(top), occupant) => {
                let is_astray = occupant.as_ref().is_none_or(|occupant| occupant.id != top.id);
                planner.strays.extend(occupant.filter(|_| is_astray).map(|it| (it, path)));
                planner.walk(top, is_astray, spot)?;
            }
            (None, Some(occupant)) => planner.strays.push((occupant, path)),
            (None, None) => drop(present?),
        }
        let growth = planner.size.saturating_sub(present_size);
        Ok(Rewind { seq, steps: planner.finish()?, growth })
    }

    fn resolve(&self, point: Point) -> Result<Seq> {
        let (mut horizon, latest) = (self.head.horizon, self.cursor().seq);
        // Before that it was a folder elsewhere, and going back would only empty it.
        if let Some(origin) = self.keys().origin().get(self.state)?.filter(|it| it.0 > horizon.seq)
        {
            (horizon.seq, horizon.time) = origin;
        }
        match point {
            Point::Seq(seq) if seq > latest => {
                refuse(Code::InvalidRequest, format!("the latest change is {latest}, not {seq}"))
            }
            Point::Seq(seq) if seq >= horizon.seq => Ok(seq),
            Point::Time(time) if time >= horizon.time || horizon.seq == Seq(0) => {
                Ok(self.seq_at(time)?)
            }
            _ => refuse(
                Code::HistoryExpired,
                format!("history goes back only to {} (change {})", horizon.time, horizon.seq),
            ),
        }
    }
}

/// A folder whose children are yet to be planned.
struct Pending {
    id: EntryId,
    path: String,
    /// Where its copy is, if it comes back as one.
    copy: Option<Spot>,
}

struct Planner<'a> {
    then: Then<'a>,
    /// What is now at the place that is rewound.
    within: Option<EntryId>,
    steps: Vec<Planned>,
    pending: Vec<Pending>,
    /// Entries that were not then where they are now.
    strays: Vec<(Entry, String)>,
    placed: HashSet<EntryId>,
    /// The folders that now hold something which is to be moved.
    sheltering: HashSet<EntryId>,
    /// Of all that has been visited, as it was.
    size: u64,
}

impl<'a> Planner<'a> {
    fn new(then: Then<'a>, within: Option<EntryId>) -> Self {
        let (steps, pending, strays, placed, sheltering) = Default::default();
        Self { then, within, steps, pending, strays, placed, sheltering, size: 0 }
    }

    fn walk(&mut self, top: Entry, is_astray: bool, spot: Spot) -> Result<()> {
        let path = spot.path.to_string();
        self.visit(top, is_astray.then_some(spot), path)?;
        while let Some(folder) = self.pending.pop() {
            self.descend(&folder)?;
        }
        Ok(())
    }

    fn descend(&mut self, folder: &Pending) -> Result<()> {
        let reader = self.then.reader;
        for child in reader.children(folder.id) {
            let child = child?;
            let Some(link) = child.link.clone() else { continue };
            if self.then.link(&child) == Some(&link) {
                self.visit_child(folder, child, &link.name, false)?;
            } else if folder.copy.is_none() {
                self.strays.push((child, join(&folder.path, &link.name)));
            }
            check_length(self.steps.len() + self.strays.len())?;
        }
        let departed = self.then.departed(folder.id).map(|shift| (shift.id, shift.link.clone()));
        for (id, link) in departed.collect::<Vec<_>>() {
            let child = reader.keys().entry(id).require(reader.state)?;
            let has_returned = child.tombstone.is_none() && child.link.as_ref() == Some(&link);
            if !has_returned {
                self.visit_child(folder, child, &link.name, true)?;
            }
            check_length(self.steps.len())?;
        }
        Ok(())
    }

    fn visit_child(
        &mut self,
        folder: &Pending,
        child: Entry,
        name: &Name,
        is_astray: bool,
    ) -> Result<()> {
        let path = join(&folder.path, name);
        let spot = |parent, below: &Path| below.join(name).map(|path| Spot { parent, path });
        match &folder.copy {
            Some(copy) => {
                self.copy(child, spot(copy.parent, &copy.path).map_err(Refusal::from)?, path)
            }
            None => {
                let to = is_astray.then(|| spot(Some(folder.id), &Path::default()));
                self.visit(child, to.transpose().map_err(Refusal::from)?, path)
            }
        }
    }

    /// `to` is where the entry belongs, if it is not there.
    fn visit(&mut self, entry: Entry, to: Option<Spot>, path: String) -> Result<()> {
        if to.is_none() && entry.change_seq <= self.then.seq {
            self.size += entry.size();
            return Ok(());
        }
        let (reader, id) = (self.then.reader, entry.id);
        if entry.mounted().is_some() || reader.tree().shared_as(&entry)?.is_some() {
            return Ok(());
        }
        let earlier = reader.version_at(&entry, self.then.seq)?.zip(entry.version());
        let size = earlier.as_ref().map_or(0, |(then, _)| then.content.size());
        let version = earlier
            .filter(|(then, now)| then.content != now.content || then.executable != now.executable)
            .map(|(then, _)| then.id);
        let (op, operation, previous_path) = match to {
            None => {
                let (target, base, on_conflict) = (Target::Id(id), Base::ANY, OnConflict::Fail);
                let op =
                    version.map(|_| Op::Restore { target, base, version, to: None, on_conflict });
                (op, Operation::Update, None)
            }
            Some(to) if !reader.tree().is_visible(&entry)? => {
                (Some(Op::Place { id, version, to }), Operation::Restore, None)
            }
            Some(to) => {
                let above = reader.tree().ancestors(&entry)?;
                if above.iter().all(|folder| Some(folder.id) != self.within) {
                    let op = Op::Discard(Target::At(to.clone()));
                    self.steps.push(Planned { op, change: None, needs_all: false });
                    return self.copy(entry, to, path);
                }
                self.sheltering.extend(above.iter().map(|folder| folder.id));
                let previous_path = reader.tree().path_of(&entry)?;
                (Some(Op::Place { id, version, to }), Operation::Move, Some(previous_path))
            }
        };
        self.size += size;
        if operation != Operation::Update {
            self.placed.insert(id);
        }
        if entry.is_folder() {
            self.pending.push(Pending { id, path: path.clone(), copy: None });
        }
        self.steps.extend(op.map(|op| {
            let mut step = Planned::new(op, operation, &entry, path);
            if let Some(change) = &mut step.change {
                (change.previous_path, change.version_id) = (previous_path, version);
            }
            step
        }));
        Ok(())
    }

    fn copy(&mut self, entry: Entry, to: Spot, path: String) -> Result<()> {
        let version = self.then.reader.version_at(&entry, self.then.seq)?;
        self.size += version.as_ref().map_or(0, |version| version.content.size());
        if entry.is_folder() {
            self.pending.push(Pending { id: entry.id, path: path.clone(), copy: Some(to.clone()) });
        }
        self.steps.push(Planned::copy(&entry, version, (to, path), OnConflict::Replace));
        Ok(())
    }

    /// Deletes come first, to make room in the quota. One must wait if something is to be moved out
    /// of its folder, or if it lies in a folder that is yet to be restored.
    fn finish(self) -> Result<Vec<Planned>, Fault> {
        let (mut first, mut last) = (Vec::new(), Vec::new());
        let stays = |entry: &Entry| self.placed.contains(&entry.id) || entry.mounted().is_some();
        for (entry, path) in self.strays.into_iter().filter(|it| !stays(&it.0)) {
            let needs_all = self.sheltering.contains(&entry.id);
            let can_go = !needs_all && self.then.reader.tree().is_visible(&entry)?;
            let discard = Op::Discard(Target::Id(entry.id));
            let step =
                Planned { needs_all, ..Planned::new(discard, Operation::Delete, &entry, path) };
            if can_go { first.push(step) } else { last.push(step) }
        }
        Ok(first.into_iter().chain(self.steps).chain(last).collect())
    }
}
