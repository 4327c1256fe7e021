//! Rewinds, the trash and copies.

use std::cell::RefCell;
use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::sample::Index;
use serde_json::{Value, json};
use tidemark_protocol::wire::{self, OnConflict};
use tidemark_protocol::{Code, EntryId, Hash, Seq, Time};

use super::properties::{check, draws, states};
use super::{Fixture, NAMESPACE, asker, code, put};
use crate::Paging;
use crate::namespace::{Planned, Point, Rewind, Target};

const ROOT: Target = Target::Id(EntryId::root(NAMESPACE));

type Row = (String, Option<Hash>);

impl Fixture {
    pub(super) fn now(&self) -> Time {
        Time::from_unix_ms(self.stamp.time_ms)
    }

    pub(super) fn rows(&self) -> Vec<Row> {
        let row = |it: wire::Entry| (it.path, it.version.map(|version| version.manifest_hash));
        self.snapshot().into_iter().map(row).collect()
    }

    /// What is below a folder, with paths from it; and all the rest.
    fn split_at(&self, folder: &str) -> (Vec<Row>, Vec<Row>) {
        let prefix = format!("{folder}/");
        let (mut below, rest): (Vec<_>, _) =
            self.rows().into_iter().partition(|(path, _)| path.starts_with(&prefix));
        below.iter_mut().for_each(|(path, _)| *path = path.split_off(prefix.len()));
        (below, rest)
    }

    /// A step to a commit, which is the hardest way to split a plan.
    fn carry_out(&mut self, steps: Vec<Planned>) {
        self.stamp.time_ms += 1;
        for step in steps {
            self.run(asker().planned(vec![step], None).unwrap()).unwrap();
        }
        assert_eq!(self.reader().check().unwrap().inconsistencies, [""; 0]);
    }

    /// Gives the kinds of change that it took.
    pub(super) fn rewind(&mut self, target: &Target, point: Point) -> Vec<String> {
        let Rewind { steps, growth, .. } = self.reader().rewind(target, point, None).unwrap();
        let before = self.reader().size().unwrap();
        let changes = steps.iter().filter_map(|step| step.change.as_ref());
        let operations = changes.map(|change| format!("{:?}", change.operation)).collect();
        self.carry_out(steps);
        assert_eq!(self.reader().size().unwrap().saturating_sub(before), growth);
        operations
    }

    fn seq(&self) -> Point {
        Point::Seq(self.reader().cursor().seq)
    }
}

fn at(path: &str) -> Target {
    Target::path(path.parse().unwrap())
}

#[test]
fn a_rewind_of_everything_brings_back_each_entry_and_can_be_undone() {
    let seen = RefCell::new(BTreeSet::new());
    check(150, (draws(), any::<Index>()), |(commits, pick)| {
        let states = states(commits);
        let (then, last) = (pick.get(&states), &states[states.len() - 1]);
        let ids = |it: &Fixture| Vec::from_iter(it.snapshot().iter().map(|entry| entry.file_id));
        let mut fixture = last.clone();
        seen.borrow_mut().extend(fixture.rewind(&ROOT, Point::Time(then.now())));
        assert_eq!((fixture.rows(), ids(&fixture)), (then.rows(), ids(then)));
        assert_eq!(fixture.rewind(&ROOT, then.seq()), [""; 0], "a repeat has nothing to do");
        fixture.rewind(&ROOT, last.seq());
        assert_eq!((fixture.rows(), ids(&fixture)), (last.rows(), ids(last)));
    });
    assert_eq!(Vec::from_iter(seen.into_inner()).join(" "), "Delete Move Restore Update");
}

#[test]
fn a_rewind_of_a_folder_changes_nothing_outside_it() {
    let seen = RefCell::new(BTreeSet::new());
    check(150, (draws(), any::<Index>()), |(commits, pick)| {
        let states = states(commits);
        let (then, last) = (pick.get(&states), &states[states.len() - 1]);
        for old in then.snapshot().into_iter().filter(|entry| entry.kind == wire::Kind::Folder) {
            let Some(now) = last.snapshot().into_iter().find(|it| it.file_id == old.file_id) else {
                continue;
            };
            let mut fixture = last.clone();
            seen.borrow_mut().extend(fixture.rewind(&at(&now.path), then.seq()));
            let expected = (then.split_at(&old.path).0, last.split_at(&now.path).1);
            assert_eq!(fixture.split_at(&now.path), expected);
            fixture.rewind(&at(&now.path), last.seq());
            assert_eq!(fixture.rows(), last.rows());
        }
    });
    assert_eq!(Vec::from_iter(seen.into_inner()).join(" "), "Create Delete Move Restore Update");
}

#[test]
fn a_path_is_rewound_to_whatever_it_held() {
    let mut fixture = Fixture::new();
    let empty = fixture.seq();
    fixture.op(put("work/old", "a", Value::Null)).unwrap();
    let (first, old) = (fixture.seq(), fixture.rows());
    fixture.op(json!({"op": "delete", "path": "work"})).unwrap();
    let deleted = fixture.seq();
    fixture.op(put("work/new", "bb", Value::Null)).unwrap();
    let (second, new) = (fixture.seq(), fixture.rows());

    for (point, rows) in [(first, &old), (second, &new), (deleted, &vec![]), (first, &old)] {
        fixture.rewind(&at("work"), point);
        assert_eq!(&fixture.rows(), rows);
    }
    assert_eq!(fixture.rewind(&at("work/old"), empty), ["Delete"]);
    let refusal =
        |target, point, base| code(fixture.reader().rewind(&target, point, base).map(drop));
    assert_eq!(refusal(at("never"), first, None), Code::NotFound);
    assert_eq!(refusal(ROOT, Point::Seq(Seq(99)), None), Code::InvalidRequest);
    assert_eq!(refusal(ROOT, first, Some(Seq(2))), Code::Conflict);
}

#[test]
fn a_folder_comes_back_whole_whatever_has_become_of_its_place() {
    let mut deleted = Fixture::new();
    deleted.op(put("top/dir/file", "a", Value::Null)).unwrap();
    let id = deleted.op(json!({"op": "delete", "path": "top/dir"})).unwrap().file_id;
    let (taken, gone) = (put("top/dir", "bb", Value::Null), json!({"op": "delete", "path": "top"}));
    for (since, on_conflict, path) in [
        (json!([taken]), Value::Null, "top/dir (restored)"),
        (
            json!([taken, put("top/dir (restored)", "a", Value::Null)]),
            json!("copy"),
            "top/dir (restored 2)",
        ),
        (json!([taken]), json!("replace"), "top/dir"),
        (json!([gone]), Value::Null, "top/dir"),
        (json!([gone, put("top", "bb", Value::Null)]), Value::Null, "top (restored)/dir"),
    ] {
        let mut fixture = deleted.clone();
        fixture.commit(json!({"ops": since})).unwrap();
        let restore = json!({"op": "restore", "fileId": id, "onConflict": on_conflict});
        let restored = fixture.op(restore).unwrap();
        assert_eq!((&*restored.path, restored.conflict), (path, path.contains("restored")));
        assert!(fixture.paths().contains(&format!("{path}/file")));
        let trash = fixture.reader().trash(None, &Paging::first(9), Default::default()).unwrap();
        assert!(trash.entries.iter().all(|trashed| trashed.entry.file_id != id));
    }
}

#[test]
fn a_folder_can_be_copied_into_itself() {
    let mut fixture = Fixture::new();
    fixture.op(put("dir/sub/file", "ccc", Value::Null)).unwrap();
    let copy = |it: &Fixture| {
        it.reader().copy((&at("dir"), None), "dir/sub/copy".parse().unwrap(), OnConflict::Fail)
    };
    let before = fixture.split_at("dir").0;
    let (steps, size) = copy(&fixture).unwrap();
    fixture.carry_out(steps);
    assert_eq!((fixture.split_at("dir/sub/copy").0, size), (before, 3));
    assert_eq!(code(copy(&fixture).map(drop)), Code::AlreadyExists);
}
