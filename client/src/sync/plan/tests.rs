//! The planner alone, on random trees, with every operation taken to succeed.

use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use tidemark_protocol::{Case, Chunk, Time};

use super::{Change, Op, Planner, Step, Transfer};
use crate::sync::content::{Content, Manifest};
use crate::sync::names::Naming;
use crate::sync::rules::Rules;
use crate::sync::settings::{Mode, Settings};
use crate::sync::trees::{Item, NodeId, Side, Trees};

const NAMES: [&str; 4] = ["a", "b", "c", "A"];

/// Entries and folders are picked from those that the side has at the time.
#[derive(Clone, Debug)]
enum Edit {
    Mkdir { folder: Index, name: usize },
    Create { folder: Index, name: usize },
    Write(Index),
    Chmod(Index),
    Move { entry: Index, folder: Index, name: usize },
    Remove(Index),
}

fn edits() -> impl Strategy<Value = Vec<Edit>> {
    let (index, name) = (any::<Index>, || 0..NAMES.len());
    let edit = prop_oneof![
        3 => (index(), name()).prop_map(|(folder, name)| Edit::Mkdir { folder, name }),
        3 => (index(), name()).prop_map(|(folder, name)| Edit::Create { folder, name }),
        2 => index().prop_map(Edit::Write),
        1 => index().prop_map(Edit::Chmod),
        6 => (index(), index(), name()).prop_map(|(entry, folder, name)| Edit::Move { entry, folder, name }),
        1 => index().prop_map(Edit::Remove),
    ];
    prop::collection::vec(edit, 0..16)
}

struct Model {
    trees: Trees,
    rules: Rules,
    writes: u32,
    /// Chooses which node is planned next.
    order: Vec<Index>,
}

impl Model {
    fn new(disk: Option<Case>, server: Case, order: Vec<Index>) -> Self {
        let naming = Naming { folding: disk, windows: false };
        let trees = Trees::new(Vec::new(), BTreeSet::new(), naming, server);
        Self { trees, rules: Rules::new(&Settings::default(), server), writes: 0, order }
    }

    fn fresh(&mut self) -> Content {
        self.writes += 1;
        Content::File(Manifest::One(Chunk { size: self.writes, ..Chunk::of(b"") }))
    }

    /// An edit that cannot be made is passed over.
    fn edit(&mut self, side: Side, edit: &Edit) -> Option<()> {
        let all = self.trees.subtree(side, NodeId::ROOT);
        let (folders, files): (Vec<_>, Vec<_>) =
            all.iter().partition(|&&id| self.trees[id].is_folder());
        let pick = |index: &Index, from: &[NodeId]| (!from.is_empty()).then(|| *index.get(from));
        let vacancy = |folder: &Index, name: usize| {
            let (parent, name) = (pick(folder, &folders)?, NAMES[name].parse().unwrap());
            let is_free = self.trees.named(side, parent, &name).next().is_none();
            is_free.then_some((parent, name))
        };
        match edit {
            Edit::Mkdir { folder, name } | Edit::Create { folder, name } => {
                let (parent, name) = vacancy(folder, *name)?;
                let is_folder = matches!(edit, Edit::Mkdir { .. });
                let content = if is_folder { Content::Folder } else { self.fresh() };
                self.trees.add(|node| {
                    node.set(side, Some(Item { parent, name, content, executable: false }))
                });
            }
            Edit::Write(file) => {
                let (file, content) = (pick(file, &files)?, self.fresh());
                self.trees.edit(file, |node| node.update(side, |item| item.content = content));
            }
            Edit::Chmod(file) => {
                self.trees.edit(pick(file, &files)?, |node| {
                    node.update(side, |it| it.executable ^= true)
                });
            }
            Edit::Move { entry, folder, name } => {
                let (entry, (parent, name)) = (pick(entry, &all[1..])?, vacancy(folder, *name)?);
                if self.trees.lineage(side, parent).all(|above| above != entry) {
                    self.trees
                        .edit(entry, |node| node.update(side, |it| *it = it.at(parent, &name)));
                }
            }
            Edit::Remove(entry) => {
                for id in self.trees.subtree(side, pick(entry, &all[1..])?).into_iter().rev() {
                    self.trees.edit(id, |node| node.set(side, None));
                }
            }
        }
        Some(())
    }

    fn edit_all(&mut self, side: Side, edits: &[Edit]) {
        edits.iter().for_each(|edit| _ = self.edit(side, edit));
    }

    fn planner(&self, mode: Mode) -> Planner<'_> {
        Planner { trees: &self.trees, rules: &self.rules, mode, device: "x", now: Time::default() }
    }

    /// Plans only what the trees say has changed, as the engine does. Gives the sides that changed.
    fn settle(&mut self, mode: Mode) -> Vec<Side> {
        let (mut due, mut waiting, mut changed) = (Vec::new(), BTreeSet::new(), Vec::new());
        for turn in 0.. {
            assert!(turn < 20_000, "the plan does not end");
            due.extend(std::iter::from_fn(|| self.trees.next_unplanned()));
            due.retain(|&id| self.trees.get(id).is_some());
            due.sort_unstable();
            due.dedup();
            if due.is_empty() {
                break;
            }
            let id = due.remove(self.order[turn % self.order.len()].index(due.len()));
            waiting.remove(&id);
            match self.planner(mode).plan(id) {
                Step::Rest | Step::Hold(_) => continue,
                Step::Wait => {
                    waiting.insert(id);
                    continue;
                }
                Step::Do(target, Op::Note(note)) => self.trees.note(target, note),
                Step::Do(target, Op::Transfer(transfer)) => {
                    assert_eq!(transfer, Transfer::Download);
                    self.trees.pretend_staged(target);
                }
                Step::Do(target, Op::Change(side, change)) => {
                    self.change(mode, target, side, &change);
                    changed.push(side);
                }
            }
            due.extend([id].into_iter().chain(std::mem::take(&mut waiting)));
        }
        assert!(waiting.is_empty() || mode != Mode::TwoWay, "{waiting:?} wait for ever");
        changed
    }

    /// Refuses what a disk or the server would.
    fn change(&mut self, mode: Mode, id: NodeId, side: Side, change: &Change) {
        if let Change::Create(place) | Change::Move(place, _) = change {
            assert!(self.trees[place.parent].has(side), "no parent");
            assert!(self.trees.lineage(side, place.parent).all(|above| above != id), "a cycle");
            let mut holders = self.trees.named(side, place.parent, &place.name);
            assert!(
                holders.all(|holder| holder == id && side == Side::Remote),
                "the name is taken"
            );
        }
        for target in self.planner(mode).targets(id, side, change) {
            self.trees.changed(target, side, change);
        }
    }

    fn contents(&self, side: Side) -> BTreeSet<u64> {
        let all = self.trees.subtree(side, NodeId::ROOT).into_iter();
        all.map(|id| self.trees.item(side, id).content.size()).filter(|&size| size > 0).collect()
    }

    fn assert_agreement(&self) {
        for node in self.trees.ids().filter_map(|id| self.trees.get(id)) {
            let (Some(local), Some(remote), Some(synced)) =
                (&node.local, &node.remote, &node.synced)
            else {
                panic!("{node:?} is not in all three trees")
            };
            assert_eq!(**remote, local.at(local.parent, synced.name(Side::Remote)));
            assert_eq!((&synced.item, synced.name(Side::Local)), (remote, &local.name));
        }
    }
}

prop_compose! {
    fn diverged()(
        disk in prop::sample::select(vec![None, Some(Case::Insensitive)]),
        server in prop::sample::select(vec![Case::Sensitive, Case::Insensitive]),
        order in prop::collection::vec(any::<Index>(), 1..8),
        history in (edits(), edits(), edits()),
    ) -> (Option<Case>, Case, Vec<Index>, [Vec<Edit>; 3]) {
        (disk, server, order, history.into())
    }
}

/// The trees after a sync and then edits on each side, and what the first sync held.
fn model(
    (disk, server, order, [base, local, remote]): (Option<Case>, Case, Vec<Index>, [Vec<Edit>; 3]),
) -> (Model, BTreeSet<u64>) {
    let mut model = Model::new(disk, server, order);
    model.edit_all(Side::Local, &base);
    model.settle(Mode::TwoWay);
    let synced = model.contents(Side::Local);
    model.edit_all(Side::Local, &local);
    model.edit_all(Side::Remote, &remote);
    (model, synced)
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_plan_ends_with_the_trees_agreed_and_all_that_was_new_or_untouched(input in diverged()) {
        let (mut model, synced) = model(input);
        let [local, remote] = Side::BOTH.map(|side| model.contents(side));
        model.settle(Mode::TwoWay);
        model.assert_agreement();
        let owed = &(&(&local | &remote) - &synced) | &(&local & &remote);
        prop_assert_eq!(&owed - &model.contents(Side::Local), BTreeSet::new());
    }

    #[test]
    fn edits_on_one_side_are_copied_to_the_other_exactly(mut input in diverged(), at_home: bool) {
        let (side, idle) = if at_home { (Side::Local, 2) } else { (Side::Remote, 1) };
        input.3[idle].clear();
        let (mut model, _) = model(input);
        let changed = model.settle(Mode::TwoWay);
        model.assert_agreement();
        prop_assert!(!changed.contains(&side));
    }

    #[test]
    fn a_one_way_plan_changes_one_side_and_brings_it_what_is_new(input in diverged(), up: bool) {
        let (mode, source) = if up { (Mode::UploadOnly, Side::Local) } else { (Mode::Mirror, Side::Remote) };
        let (mut model, synced) = model(input);
        let new = &(&model.contents(Side::Local) | &model.contents(Side::Remote)) - &synced;
        prop_assert!(!model.settle(mode).contains(&source));
        prop_assert_eq!(&new - &model.contents(source.other()), BTreeSet::new());
    }
}
