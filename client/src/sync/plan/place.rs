//! Creates and moves: where an entry belongs, and what to do when the name is taken.

use tidemark_protocol::Name;

use super::{Change, Decision, Motive, Note, Place, Planner, Step, Taken, change, note};
use crate::sync::names::{numbered, same_text};
use crate::sync::settings::Mode;
use crate::sync::status::Reason;
use crate::sync::trees::{Item, NodeId, Side, Synced};

impl Planner<'_> {
    /// For a node that `to` has never had.
    pub(super) fn create(&self, id: NodeId, to: Side) -> Decision {
        let item = self.trees.item(to.other(), id);
        let unread = self.trees[id].is_unread() && self.mode.changes(to);
        if !self.trees[item.parent].has(to) {
            // Its chunks need not wait for its folder.
            return Ok(if unread { self.read(id) } else { Step::Rest });
        }
        if to == Side::Local && !self.mode.changes(to) {
            return Ok(Step::Rest);
        }
        self.claim(id, to, item.parent, &item.name, |place| match to {
            Side::Local => self.once_staged(id, Change::Create(place)),
            Side::Remote if !self.mode.changes(to) => Step::Hold(Reason::LocalInMirror),
            Side::Remote if unread => self.read(id),
            Side::Remote => change(id, to, Change::Create(place)),
        })
    }

    /// For a node that both sides have. It rests once they agree.
    pub(super) fn agree_on_place(&self, id: NodeId, synced: &Synced) -> Decision {
        let Some(to) = self.follower(id) else { return Ok(Step::Rest) };
        if let Some(step) = self.cross(id, synced, to) {
            return Ok(step);
        }
        let (source, target) = (self.trees.item(to.other(), id), self.trees.item(to, id));
        if to == Side::Local && self.is_excluded(source) {
            // To this device, it has left the server.
            return Ok(note(id, Note::Split));
        }
        if to == Side::Remote && self.would_end_in_cycle(id) {
            let yielded = synced.item.at(source.parent, &source.name);
            return Ok(note(id, Note::Rebase(Synced::new(yielded, &source.name))));
        }
        if !self.trees[source.parent].has(to)
            || self.skipped_at(source.parent).is_some()
            || self.trees.lineage(to, source.parent).any(|above| above == id)
        {
            return Ok(Step::Wait);
        }
        let renamed = source.name != *synced.name(to.other());
        let name = if renamed { &source.name } else { synced.name(to) };
        self.claim(id, to, source.parent, name, |place| {
            let holds = self.trees.named(to, place.parent, &place.name).any(|holder| holder == id);
            let moved = Change::Move(place.clone(), Motive::Follow);
            if holds && same_text(&target.name, &place.name) {
                let there =
                    Change::Move(Place { name: target.name.clone(), ..place }, Motive::Follow);
                let synced = self.trees.synced_after(id, to, &there);
                note(id, Note::Rebase(synced.expect("a move keeps the synced side")))
            } else if holds && to == Side::Local {
                // A disk that folds case finds the new name taken, by the entry itself.
                self.park(id, to)
            } else {
                change(id, to, moved)
            }
        })
    }

    /// For a node that was moved here into another namespace. It waits for nothing and yields to no
    /// move on the server, since until it has crossed, what is put in it goes to the one that it left.
    fn cross(&self, id: NodeId, synced: &Synced, follower: Side) -> Option<Step> {
        let parent = self.trees.item(Side::Local, id).parent;
        let is_carried =
            follower == Side::Remote || (parent != synced.item.parent && self.mode == Mode::TwoWay);
        let destination = self.trees.namespace_below(parent);
        if !is_carried || destination == self.trees.namespace_of(id) {
            return None;
        }
        let refusal = match self.trees.realm.bar(destination) {
            _ if self.trees.holds_mount(id) => Reason::NestedShare,
            Some(_) => Reason::ReadOnly,
            None => return Some(note(id, Note::Cross)),
        };
        (follower == Side::Remote).then_some(Step::Hold(refusal))
    }

    /// The side that must move to match the other.
    pub(super) fn follower(&self, id: NodeId) -> Option<Side> {
        let node = &self.trees[id];
        if !node.has(Side::Local) || !node.has(Side::Remote) {
            return None;
        }
        match (node.is_moved(Side::Local), node.is_moved(Side::Remote), self.mode) {
            (false, false, _) | (false, true, Mode::UploadOnly) => None,
            (true, false, Mode::TwoWay) | (true, _, Mode::UploadOnly) => Some(Side::Remote),
            _ => Some(Side::Local),
        }
    }

    /// Whether the node would be below itself once every pending move was made.
    fn would_end_in_cycle(&self, id: NodeId) -> bool {
        let mut passed = Vec::new();
        let mut at = id;
        while at != NodeId::ROOT && !passed.contains(&at) {
            passed.push(at);
            let stays = self.trees[at].has(Side::Remote) && self.follower(at) != Some(Side::Remote);
            at = self.trees.item(if stays { Side::Remote } else { Side::Local }, at).parent;
        }
        at == id
    }

    /// Finds the node a name in `parent`, as close to `wanted` as `to` allows, and goes on there.
    fn claim(
        &self,
        id: NodeId,
        to: Side,
        parent: NodeId,
        wanted: &Name,
        then: impl FnOnce(Place) -> Step,
    ) -> Decision {
        let mut number = 0;
        loop {
            let name = self.trees.naming(to).fit(&numbered(wanted, "name clash", number));
            let holder = self.trees.named(to, parent, &name).find(|&holder| holder != id);
            let Some(holder) = holder else { return Ok(then(Place { parent, name })) };
            let (local, remote) = if to == Side::Local { (holder, id) } else { (id, holder) };
            if to == Side::Local && self.trees[holder].skip.is_some() {
                return Ok(Step::Wait);
            } else if self.are_one(local, remote) {
                return Ok(note(local, Note::Merge(remote)));
            } else if self.trees[holder].is_deleted(to.other()) || self.follower(holder) == Some(to)
            {
                return Err(Taken { side: to, holder });
            } else if number == 0 && self.is_rival(holder, to, wanted) {
                return Ok(self.set_aside(local));
            }
            // The other side has room for both, as with twins that differ only in case.
            number += 1;
        }
    }

    /// Whether two nodes that met at one name, each from its side, are the same entry.
    fn are_one(&self, local: NodeId, remote: NodeId) -> bool {
        if self.trees[local].has(Side::Remote) || self.trees[remote].has(Side::Local) {
            return false;
        }
        // A private folder that only has the name of a new mount must not go up into it.
        let mount = self.trees.mounted(remote).map(|namespace| self.trees.realm.mounts[&namespace]);
        if mount.is_some_and(|mount| mount.is_new) && self.trees[remote].synced.is_none() {
            return false;
        }
        let (ours, theirs) =
            (self.trees.item(Side::Local, local), self.trees.item(Side::Remote, remote));
        let has_closer_match = |side: Side, id: NodeId, other: &Item| {
            let mut rivals = self.trees.named(side, other.parent, &other.name);
            rivals.any(|rival| rival != id && !self.trees[rival].has(side.other()))
        };
        ours.content.kind() == theirs.content.kind()
            && (ours.name == theirs.name
                || !has_closer_match(Side::Local, local, theirs)
                    && !has_closer_match(Side::Remote, remote, ours))
    }

    /// Whether the holder is new at its place, and will want the same name on the other side.
    fn is_rival(&self, holder: NodeId, side: Side, wanted: &Name) -> bool {
        let naming = self.trees.naming(side.other());
        let node = &self.trees[holder];
        self.mode.changes(Side::Local)
            && (node.synced.is_none() || node.is_moved(side))
            && naming.fold(self.trees.item(side, holder).name.as_str())
                == naming.fold(wanted.as_str())
    }

    /// Waits for a holder that is about to leave. One that is itself waiting is parked, which
    /// breaks every cycle and shortens every chain.
    pub(super) fn make_way(&self, Taken { side, holder }: Taken) -> Step {
        match self.decide(holder) {
            Ok(Step::Do(..)) => Step::Wait,
            Ok(Step::Wait) | Err(_) => self.park(holder, side),
            Ok(Step::Rest | Step::Hold(_)) if side == Side::Local => self.set_aside(holder),
            Ok(Step::Rest | Step::Hold(_)) => Step::Wait,
        }
    }

    fn park(&self, id: NodeId, side: Side) -> Step {
        let item = self.trees.item(side, id);
        // What the other side has deleted has nowhere to go, and keeps this name if an edit saves it.
        let place = match side == Side::Local && self.trees[id].is_deleted(Side::Remote) {
            true => self.conflicted_place(item),
            false => self.free_place(item.parent, |number| numbered(&item.name, "moving", number)),
        };
        change(id, side, Change::Move(place, Motive::Park))
    }

    fn set_aside(&self, id: NodeId) -> Step {
        let place = self.conflicted_place(self.trees.item(Side::Local, id));
        change(id, Side::Local, Change::Move(place, Motive::SetAside))
    }

    pub(super) fn conflicted_place(&self, item: &Item) -> Place {
        self.free_place(item.parent, |number| {
            item.name.conflicted_copy(self.device, self.now, number)
        })
    }

    /// The first of a series of names that is free on both sides.
    fn free_place(&self, parent: NodeId, series: impl Fn(u64) -> Name) -> Place {
        let is_free = |name: &Name| {
            Side::BOTH.into_iter().all(|side| self.trees.named(side, parent, name).next().is_none())
        };
        Place { parent, name: (1..).map(series).find(is_free).expect("a folder is finite") }
    }
}
