//! A job's steps, taken by hand, from the fixture's namespace to a second one in the same shard.

use serde_json::{Value, json};
use tidemark_protocol::wire::OnConflict;
use tidemark_protocol::{Case, Code, EntryId, JobId, NamespaceId, Seq};
use tidemark_raft::Machine;

use super::{
    Action, Command, Fixture, Reader, Reply, Shard, Walk, asker, chunk, code, placement, put,
};
use crate::Paging;
use crate::namespace::{Arrival, Arrive, Depart, Departed, Destination, Point, Stage, Target};

const OTHER: NamespaceId = NamespaceId(8);
const JOB: JobId = JobId(9);

impl Fixture {
    fn there(&mut self, action: Action) -> Reply {
        let command = Command::Namespace(OTHER, action, Default::default());
        self.log.push((self.stamp, command.clone()));
        Shard::default().apply(&mut self.state, self.stamp, command).unwrap()
    }

    fn other(&self) -> Reader<'_> {
        Reader::open(&self.state, OTHER).unwrap()
    }

    fn other_paths(&self) -> Vec<String> {
        let (reader, mut walk) = (self.other(), Walk::new(OTHER));
        std::iter::from_fn(|| walk.next(&reader).unwrap()).map(|entry| entry.path).collect()
    }

    fn arrival(&self) -> Arrival {
        self.other().arrival(JOB).unwrap()
    }

    fn depart(&mut self, step: Depart) -> Reply {
        self.apply(Action::Depart(JOB, step))
    }

    /// The next load. An empty path makes it a share.
    fn next_load(&self, top: EntryId, path: &str) -> Action {
        let Arrival { step, bookmark, done, .. } = self.arrival();
        let load = self.reader().export(top, true, &bookmark, done).unwrap().into();
        let on_conflict = if path.is_empty() { OnConflict::Copy } else { OnConflict::Fail };
        let to = Destination {
            path: path.parse().unwrap(),
            on_conflict,
            source_case: Case::Insensitive,
            author: asker().author,
            quota: None,
        };
        Action::Arrive(JOB, Arrive::Take { step, load, to: to.into() })
    }

    /// Up to the point where the source is frozen.
    fn begin(&mut self, top: EntryId, path: &str) {
        self.there(Action::Create(Case::Insensitive)).unwrap();
        let stock = ["a", "bb", "ccc"].map(|content| placement(chunk(content), 2));
        self.there(Action::Arrive(JOB, Arrive::Stock(stock.into()))).unwrap();
        while self.arrival().stage == Stage::Content {
            self.there(self.next_load(top, path)).unwrap();
        }
        self.depart(Depart::Freeze(top)).unwrap();
    }

    /// Each load is sent twice, as by two nodes. Gives how many there were.
    fn fill(&mut self, top: EntryId, path: &str) -> usize {
        let mut loads = 0;
        while self.arrival().stage == Stage::Entries {
            let load = self.next_load(top, path);
            self.there(load.clone()).unwrap();
            self.there(load).unwrap();
            self.depart(Depart::Forward(self.arrival().forwards)).unwrap();
            loads += 1;
        }
        loads
    }

    pub(super) fn share(&mut self, top: EntryId) {
        self.begin(top, "");
        self.fill(top, "");
        self.depart(Depart::Retire { author: asker().author, mount: Some(OTHER) }).unwrap();
    }

    fn assert_both_sound(&self) {
        for reader in [self.reader(), self.other()] {
            assert_eq!(reader.check().unwrap().inconsistencies, [""; 0]);
        }
    }
}

/// `top/dir/f` and `outside`. Gives the ids of `top` and `f`.
fn folder() -> (Fixture, EntryId, EntryId) {
    let mut fixture = Fixture::new();
    let top = fixture.op(json!({"op": "mkdir", "path": "top"})).unwrap().file_id;
    let file = fixture.op(put("top/dir/f", "a", Value::Null)).unwrap().file_id;
    fixture.op(put("outside", "bb", Value::Null)).unwrap();
    (fixture, top, file)
}

#[test]
fn a_history_longer_than_a_load_arrives_once_and_in_order() {
    let (mut fixture, top, file) = folder();
    let edit =
        |n: usize| put("top/dir/f", ["bb", "ccc", "a"][n % 3], json!({"onConflict": "replace"}));
    for _ in 0..3 {
        let ops = Vec::from_iter((0..750).map(edit));
        fixture.commit(json!({"ops": ops, "device": "phone"})).unwrap();
    }
    fixture.op(put("top/z", "a", Value::Null)).unwrap();
    fixture.stamp.time_ms += 1000;
    fixture.begin(top, "new/place");
    assert_eq!(fixture.fill(top, "new/place"), 3);
    fixture.depart(Depart::Retire { author: asker().author, mount: None }).unwrap();

    assert_eq!(
        fixture.other_paths(),
        ["new", "new/place", "new/place/dir", "new/place/dir/f", "new/place/z"]
    );
    let history = |reader: Reader, id| {
        let versions = reader.history(&Target::Id(id), &Paging::first(5000)).unwrap().versions;
        Vec::from_iter(
            versions.into_iter().map(|it| (it.size, it.version.committed_at, it.version.device)),
        )
    };
    let moved = fixture.reader().forwarded(file).unwrap().unwrap();
    assert_eq!(history(fixture.other(), moved), history(fixture.reader(), file));
    fixture.assert_both_sound();
}

#[test]
fn a_frozen_folder_refuses_every_change_that_the_copy_would_miss() {
    let (mut fixture, top, file) = folder();
    fixture.op(json!({"op": "move", "path": "top", "to": "above/top"})).unwrap();
    fixture.begin(top, "x");
    let changes = [
        put("above/top/dir/f", "bb", json!({"onConflict": "replace"})),
        put("above/top/new", "bb", Value::Null),
        json!({"op": "move", "path": "outside", "to": "above/top/in"}),
        json!({"op": "move", "fileId": file, "to": "out"}),
        json!({"op": "delete", "fileId": file}),
        json!({"op": "delete", "path": "above"}),
    ];
    for change in changes.clone() {
        assert_eq!(code(fixture.op(change)), Code::Busy);
    }
    assert_eq!(code(fixture.apply(Action::Depart(JobId(1), Depart::Freeze(file)))), Code::Busy);
    fixture.op(put("above/beside", "a", Value::Null)).unwrap();

    fixture.depart(Depart::Abandon).unwrap();
    for change in changes {
        fixture.op(change).unwrap();
    }
}

#[test]
fn a_source_is_retired_or_given_back_and_never_both() {
    let retire = || Depart::Retire { author: asker().author, mount: None };
    let (mut fixture, top, file) = folder();
    fixture.begin(top, "x");
    fixture.fill(top, "x");
    assert_eq!(fixture.reader().forwarded(file).unwrap(), None);
    let mut abandoned = fixture.clone();

    fixture.depart(retire()).unwrap();
    assert_eq!(code(fixture.depart(Depart::Abandon)), Code::Conflict);
    assert!(fixture.reader().forwarded(file).unwrap().is_some());
    fixture.op(json!({"op": "restore", "path": "top"})).unwrap();
    assert_eq!(fixture.reader().forwarded(file).unwrap(), None);

    abandoned.depart(Depart::Abandon).unwrap();
    assert_eq!(code(abandoned.depart(retire())), Code::Cancelled);
    assert_eq!(code(abandoned.depart(Depart::Freeze(top))), Code::Cancelled);
    assert_eq!(abandoned.paths(), ["outside", "top", "top/dir", "top/dir/f"]);
}

#[test]
fn a_copy_that_is_given_up_goes_unless_someone_has_added_to_it() {
    let (mut fixture, top, _) = folder();
    fixture.begin(top, "x");
    fixture.fill(top, "x");
    let mut added_to = fixture.clone();
    let close = Action::Arrive(JOB, Arrive::Close { is_whole: false, author: asker().author });
    fixture.there(close.clone()).unwrap();
    assert_eq!(fixture.other_paths(), [""; 0]);

    let commit =
        serde_json::from_value(json!({"ops": [put("x/theirs", "a", Value::Null)]})).unwrap();
    added_to.there(asker().commit(commit).unwrap().into_actions().1).unwrap();
    added_to.there(close).unwrap();
    assert!(added_to.other_paths().contains(&"x/theirs".to_owned()));
}

#[test]
fn a_shared_folder_is_neither_in_the_trash_nor_rewound() {
    let (mut fixture, top, _) = folder();
    fixture.share(top);
    let reader = fixture.reader();
    assert!(reader.trash(None, &Paging::first(9), Default::default()).unwrap().entries.is_empty());
    let root = |reader: &Reader| Target::Id(EntryId::root(reader.cursor().namespace));
    for seq in 0..=reader.cursor().seq.0 {
        let steps = reader.rewind(&root(&reader), Point::Seq(Seq(seq)), None).unwrap().steps;
        assert!(steps.iter().flat_map(|step| &step.change).all(|change| change.path == "outside"));
    }
    let early = fixture.other().rewind(&root(&fixture.other()), Point::Seq(Seq(1)), None);
    assert_eq!(code(early.map(drop)), Code::HistoryExpired);
    assert_eq!(code(fixture.op(json!({"op": "restore", "fileId": top}))), Code::Moved);
    assert_eq!(code(fixture.op(put("top/dir/g", "a", Value::Null))), Code::InMount);
    fixture.assert_both_sound();
}

#[test]
fn a_source_whose_copy_a_restore_has_lost_comes_back() {
    let (mut fixture, top, file) = folder();
    let before = fixture.paths();
    fixture.share(top);
    let departed = Departed { job: JOB, path: "top".into(), destination: Some(OTHER) };
    assert_eq!(fixture.reader().departures().unwrap(), [departed]);
    fixture.depart(Depart::Reinstate(asker().author)).unwrap();
    assert_eq!((fixture.paths(), fixture.reader().forwarded(file).unwrap()), (before, None));
    assert_eq!(fixture.reader().departures().unwrap(), []);
    fixture.assert_both_sound();
}

#[test]
fn sources_that_lay_one_inside_another_each_go_back_to_their_place() {
    let (mut fixture, top, file) = folder();
    let before = fixture.paths();
    let dir = fixture.op(json!({"op": "mkdir", "path": "top/dir"})).unwrap().file_id;
    for (job, source) in [(JobId(1), file), (JobId(2), dir)] {
        let forward = Depart::Forward(vec![(source, EntryId { namespace: OTHER, ..source })]);
        let retire = Depart::Retire { author: asker().author, mount: None };
        for step in [Depart::Freeze(source), forward, retire] {
            fixture.apply(Action::Depart(job, step)).unwrap();
        }
    }
    fixture.depart(Depart::Freeze(top)).unwrap();
    for Departed { job, .. } in fixture.reader().departures().unwrap() {
        fixture.apply(Action::Depart(job, Depart::Reinstate(asker().author))).unwrap();
    }
    assert_eq!(fixture.paths(), before);
}
