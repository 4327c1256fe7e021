//! Notices when most of a large folder has vanished, which is more often an accident than a wish.

use std::collections::{BTreeMap, BTreeSet};

use super::trees::{NodeId, Side, Trees};

const MANY_FILES: usize = 100;

/// The topmost folders that `removals` would rob of over half their files and over [`MANY_FILES`],
/// each with how many.
pub(super) fn mass_deletes(trees: &Trees, removals: &BTreeSet<NodeId>) -> BTreeMap<NodeId, usize> {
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
pub(super) fn upwards(trees: &Trees, id: NodeId) -> impl Iterator<Item = NodeId> {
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
