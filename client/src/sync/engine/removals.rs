//! When deletes may go to the server. Most of a large folder vanishing is more often an accident
//! than a wish, so that waits for the user's word.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::Engine;
use crate::sync::agenda::Lane;
use crate::sync::plan::Note;
use crate::sync::root::Answer;
use crate::sync::trees::{NodeId, Side, Trees};

const MANY_FILES: usize = 100;

/// Deletes go up once none has been seen for this long, so that a move or a save that straddles two
/// scans is not one, and `rm -r` is judged as a whole. They wait no longer than `LONGEST_GRACE`.
const GRACE: Duration = Duration::from_millis(200);
const LONGEST_GRACE: Duration = Duration::from_secs(30);

/// The grace during a slow save, or once `SPREE_ENTRIES` have gone with no pause of `SPREE_PAUSE`. A
/// file manager or a slow disk deletes in bursts, each of which would pass on its own.
const SLOW_GRACE: Duration = Duration::from_secs(3);
const SPREE_ENTRIES: usize = 20;
const SPREE_PAUSE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Removals {
    /// When the first of those that are queued was seen, and when the last one's grace ends.
    pub seen: Option<(Duration, Duration)>,
    /// The folders that hold a mass delete, each with how many files.
    pub masses: BTreeMap<NodeId, usize>,
    pub answer: Option<Answer>,
    /// The agenda's count of changes when all that was queued was found to be held.
    judged_at: Option<u64>,
    confirmed: BTreeSet<NodeId>,
    /// How many entries have gone lately, and when the last did.
    spree: (usize, Duration),
}

impl Removals {
    pub(super) fn due(&self) -> Option<Duration> {
        self.seen.map(|(first, end)| end.min(first + LONGEST_GRACE))
    }

    pub(super) fn notice(&mut self, vanished: usize, is_saving: bool, now: Duration) {
        let (earlier, at) = self.spree;
        self.spree = (vanished + if now < at + SPREE_PAUSE { earlier } else { 0 }, now);
        let grace = if is_saving || self.spree.0 >= SPREE_ENTRIES { SLOW_GRACE } else { GRACE };
        let (_, end) = self.seen.get_or_insert((now, now));
        *end = (now + grace).max(*end);
    }
}

impl Engine {
    /// The queued deletes that have had their grace, and are not part of an unconfirmed mass.
    pub(super) fn ready_removals(&mut self, now: Duration) -> Vec<NodeId> {
        if self.removals.answer.is_none() && self.removals.due().is_some_and(|due| now < due) {
            return Vec::new();
        }
        self.removals.seen = None;
        let answer = self.removals.answer.take();
        if answer.is_none() && self.removals.judged_at == Some(self.agenda.removal_changes) {
            return Vec::new();
        }
        let queued: BTreeSet<_> = self.agenda.queued(Lane::Remove).collect();
        self.removals.confirmed.retain(|id| queued.contains(id));
        // What has gone up in another namespace has only moved.
        self.removals
            .confirmed
            .extend(queued.iter().filter(|&&id| self.trees.successor(id).is_some()));
        self.removals.masses = mass_deletes(&self.trees, &(&queued - &self.removals.confirmed));
        let (held, mut ready): (Vec<_>, Vec<_>) = queued.into_iter().partition(|&id| {
            !self.removals.confirmed.contains(&id)
                && upwards(&self.trees, id).any(|it| self.removals.masses.contains_key(&it))
        });
        match answer {
            Some(Answer::Confirm) => ready.extend(held),
            Some(Answer::Restore) => {
                held.into_iter().for_each(|id| self.trees.note(id, Note::KeepAll))
            }
            None => {}
        }
        if answer.is_some() {
            self.removals.masses.clear();
        }
        // What has passed once is not judged again when it takes several commits.
        self.removals.confirmed.extend(&ready);
        self.removals.judged_at = ready.is_empty().then_some(self.agenda.removal_changes);
        ready
    }
}

/// The topmost folders that `removals` would rob of over half their files and over [`MANY_FILES`],
/// each with how many.
fn mass_deletes(trees: &Trees, removals: &BTreeSet<NodeId>) -> BTreeMap<NodeId, usize> {
    let mut losses = BTreeMap::<NodeId, usize>::new();
    for &id in removals {
        let files = count_files(trees, id, usize::MAX);
        for folder in upwards(trees, id) {
            *losses.entry(folder).or_default() += files;
        }
    }
    losses.retain(|&folder, &mut lost| {
        lost > MANY_FILES && count_files(trees, folder, 2 * lost) < 2 * lost
    });
    let is_topmost = |&(&id, _): &(&NodeId, &usize)| {
        !upwards(trees, id).any(|above| above != id && losses.contains_key(&above))
    };
    losses.iter().filter(is_topmost).map(|(&id, &lost)| (id, lost)).collect()
}

/// The node and every folder above it on the server.
fn upwards(trees: &Trees, id: NodeId) -> impl Iterator<Item = NodeId> {
    trees.lineage(Side::Remote, id).chain([NodeId::ROOT])
}

/// Stops at `enough`, so that a small delete never walks a large tree.
fn count_files(trees: &Trees, id: NodeId, enough: usize) -> usize {
    if !trees[id].is_folder() {
        return 1;
    }
    let (mut files, mut folders) = (0, vec![id]);
    while let Some(folder) = folders.pop() {
        for child in trees.children(Side::Remote, folder) {
            match &trees[child] {
                // What was never on this disk cannot have stayed on it.
                node if node.synced.is_none() => {}
                node if node.is_folder() => folders.push(child),
                _ if files + 1 == enough => return enough,
                _ => files += 1,
            }
        }
    }
    files
}
