//! Random commits, against the naive [`Model`].

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{RngAlgorithm, TestRng, TestRunner};
use tidemark_protocol::wire::{self, OnConflict, Operation};
use tidemark_protocol::{Case, EntryId, Era, Seq, VersionId};
use tidemark_raft::Machine;
use tidemark_raft::kv::{Memory, Overlay, Scan};

use super::model::{Id, Model, Op, Row, Who};
use super::{Fixture, NAMESPACE, chunk};
use crate::namespace::evolve::evolve;
use crate::namespace::keys::Keys;
use crate::shard::Shard;

/// An op whose ids are drawn once it is known which entries exist.
#[derive(Clone, Debug)]
pub(super) struct Draw {
    kind: u8,
    by_id: bool,
    picks: [Index; 3],
    paths: [Vec<String>; 2],
    base: u8,
    on_conflict: OnConflict,
    content: &'static str,
}

pub(super) fn draws() -> impl Strategy<Value = Vec<Vec<Draw>>> {
    let path = || vec(select(&["a", "A", "b", "c"][..]).prop_map(String::from), 1..4);
    let on_conflict =
        select(&[OnConflict::Copy, OnConflict::Copy, OnConflict::Fail, OnConflict::Replace][..]);
    let parts = (
        0..10u8,
        any::<bool>(),
        any::<[Index; 3]>(),
        [path(), path()],
        0..4u8,
        on_conflict,
        select(&["a", "bb", "ccc"][..]),
    );
    let draw = parts.prop_map(|(kind, by_id, picks, paths, base, on_conflict, content)| Draw {
        kind,
        by_id,
        picks,
        paths,
        base,
        on_conflict,
        content,
    });
    vec(prop_oneof![4 => vec(draw.clone(), 1), 1 => vec(draw, 2..4)], 1..40)
}

impl Draw {
    fn resolve(self, model: &Model) -> Op {
        let ids: Vec<Id> = model.nodes.keys().copied().chain([model.seq + 1]).collect();
        let [id, parent, other] = self.picks.map(|pick| *pick.get(&ids));
        let [path, to] = self.paths;
        let parent = if self.base.is_multiple_of(2) { 0 } else { parent };
        let at_path = model
            .rows()
            .into_iter()
            .find(|row| row.0.eq_ignore_ascii_case(&path.join("/")))
            .map(|row| row.1);
        let version_of = |id| model.nodes.get(&id).and_then(|node| node.file).map(|file| file.0);
        let base = match self.base {
            0 => None,
            1 => version_of(other),
            _ => version_of(at_path.filter(|_| !self.by_id).unwrap_or(id)),
        };
        let who = if self.by_id { Who::Id(id) } else { Who::Path(path) };
        match self.kind {
            0..4 => Op::Put { who, base, on_conflict: self.on_conflict, content: self.content },
            4 => Op::Mkdir { parent, path: to },
            5 | 6 => Op::Move { who, parent, path: to },
            7 | 8 => Op::Delete { who, base },
            _ => Op::Restore { id },
        }
    }
}

fn to_wire(op: Op) -> wire::Op {
    let entry = |seq| EntryId { namespace: NAMESPACE, seq: Seq(seq), era: Era(1) };
    let version = |seq| VersionId { namespace: NAMESPACE, seq: Seq(seq), era: Era(1) };
    let folder = |id| (id != 0).then(|| entry(id));
    let name = |who| match who {
        Who::Id(id) => (Some(entry(id)), None),
        Who::Path(path) => (None, Some(path.join("/"))),
    };
    match op {
        Op::Put { who, base, on_conflict, content } => {
            let (file_id, path) = name(who);
            let (base_version_id, on_conflict, chunks) =
                (base.map(version), Some(on_conflict), Some(vec![chunk(content)]));
            wire::Op::Put(wire::Put {
                file_id,
                path,
                base_version_id,
                on_conflict,
                chunks,
                ..Default::default()
            })
        }
        Op::Mkdir { parent, path } => {
            wire::Op::Mkdir(wire::Mkdir { parent_id: folder(parent), path: path.join("/") })
        }
        Op::Move { who, parent, path: to } => {
            let (file_id, path) = name(who);
            wire::Op::Move(wire::Move {
                file_id,
                path,
                to_parent_id: folder(parent),
                to: to.join("/"),
                ..Default::default()
            })
        }
        Op::Delete { who, base } => {
            let (file_id, path) = name(who);
            wire::Op::Delete(wire::Delete {
                file_id,
                path,
                base_version_id: base.map(version),
                ..Default::default()
            })
        }
        Op::Restore { id } => {
            let (file_id, on_conflict) = (Some(entry(id)), Some(OnConflict::Fail));
            wire::Op::Restore(wire::Restore { file_id, on_conflict, ..Default::default() })
        }
    }
}

fn row(entry: &wire::Entry) -> Row {
    let version = entry.version.as_ref().map(|version| version.file_version_id.seq.0);
    (entry.path.clone(), entry.file_id.seq.0, version, entry.size)
}

/// A device that knows nothing but the feed.
#[derive(Default)]
struct Follower {
    entries: BTreeMap<EntryId, wire::Entry>,
    cursor: Option<tidemark_protocol::Cursor>,
    seq: u64,
}

impl Follower {
    fn catch_up(&mut self, fixture: &Fixture, seen: &mut BTreeSet<String>) {
        loop {
            let page = fixture.reader().changes(self.cursor, 2).unwrap();
            for change in page.changes {
                self.seq += 1;
                assert_eq!(change.seq.0, self.seq, "a gap or a double");
                assert_eq!(change.commit_seq, fixture.reader().cursor().seq);
                seen.insert(if change.conflict {
                    "Copy".into()
                } else {
                    format!("{:?}", change.operation)
                });
                match change.operation {
                    Operation::Delete => self.entries.remove(&change.entity_id),
                    _ => self.entries.insert(change.entity_id, change.entry),
                };
            }
            self.cursor = Some(page.next_cursor);
            if !page.has_more {
                return;
            }
        }
    }

    /// The rows below `parent`, and their total size.
    fn rows(&self, parent: EntryId, prefix: &str, rows: &mut Vec<Row>) -> u64 {
        let children = self.entries.values().filter(|entry| entry.parent_id == Some(parent));
        let sizes = children.map(|entry| {
            let path = format!("{prefix}{}", entry.name.as_ref().unwrap());
            let size = if entry.version.is_some() {
                entry.size
            } else {
                self.rows(entry.file_id, &format!("{path}/"), rows)
            };
            rows.push(row(&wire::Entry { path, size, ..entry.clone() }));
            size
        });
        sizes.sum()
    }
}

fn sorted(mut rows: Vec<Row>) -> Vec<Row> {
    rows.sort();
    rows
}

/// Checks each commit against the model and a follower, and notes in `seen` what happened.
fn play(commits: Vec<Vec<Draw>>, seen: &mut BTreeSet<String>) -> Fixture {
    play_watched(commits, seen, |_| {})
}

/// The state before the first commit, and after each.
pub(super) fn states(commits: Vec<Vec<Draw>>) -> Vec<Fixture> {
    let mut states = vec![Fixture::new()];
    play_watched(commits, &mut BTreeSet::new(), |fixture| states.push(fixture.clone()));
    states
}

fn play_watched(
    commits: Vec<Vec<Draw>>,
    seen: &mut BTreeSet<String>,
    mut watch: impl FnMut(&Fixture),
) -> Fixture {
    let (mut fixture, mut model, mut follower) =
        (Fixture::new(), Model::default(), Follower::default());
    for (number, draws) in commits.into_iter().enumerate() {
        let ops: Vec<Op> = draws.into_iter().map(|draw| draw.resolve(&model)).collect();
        let expected = model.commit(&ops);
        let ops = ops.into_iter().map(to_wire).collect();
        let commit =
            wire::Commit { idempotency_key: Some(number.to_string()), ops, ..Default::default() };
        fixture.stamp.time_ms += 7;
        let answer = fixture.send(commit.clone());
        assert_eq!(
            answer.as_ref().map(|_| ()).map_err(|refusal| refusal.code),
            expected,
            "{commit:#?}"
        );
        assert_eq!(fixture.send(commit), answer, "a retry");
        seen.extend(expected.err().map(|code| code.to_string()));

        let snapshot = sorted(fixture.snapshot().iter().map(row).collect());
        assert_eq!(snapshot, model.rows());
        assert_eq!(fixture.reader().cursor().seq.0, model.seq);

        follower.catch_up(&fixture, seen);
        let mut rows = Vec::new();
        let size = follower.rows(EntryId::root(NAMESPACE), "", &mut rows);
        assert_eq!((sorted(rows), size), (snapshot, fixture.reader().size().unwrap()));
        watch(&fixture);
    }
    fixture
}

pub(super) fn check<S: Strategy>(cases: u32, strategy: S, test: impl Fn(S::Value)) {
    let config = ProptestConfig { cases, failure_persistence: None, ..ProptestConfig::default() };
    let mut runner =
        TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    let result = runner.run(&strategy, |value| {
        test(value);
        Ok(())
    });
    result.unwrap_or_else(|error| panic!("{error}"));
}

#[test]
fn the_tree_follows_the_model_and_the_feed_rebuilds_each_snapshot() {
    let seen = RefCell::new(BTreeSet::new());
    check(300, draws(), |commits| drop(play(commits, &mut seen.borrow_mut())));
    let reached = "Copy Create Delete Move Restore Update \
        already_exists conflict move_into_self not_a_file not_a_folder not_found";
    assert_eq!(Vec::from_iter(seen.into_inner()).join(" "), reached);
}

#[test]
fn the_stored_events_alone_rebuild_the_stored_tree() {
    check(60, draws(), |commits| {
        let (played, keys) = (play(commits, &mut BTreeSet::new()), Keys(NAMESPACE));
        let mut rebuilt = Fixture::new().state;
        let mut head = keys.head().require(&rebuilt).unwrap();
        for logged in keys.events().scan(&played.state, &[], 10_000).unwrap().records {
            let (event, _) = logged.open().unwrap();
            let before = keys.entry(event.entry.id).get(&rebuilt).unwrap();
            evolve(&mut rebuilt, Case::Insensitive, before, &event).unwrap();
            head.append(&mut rebuilt, &event).unwrap();
        }
        let namespace = |state: &Memory| {
            let mut pairs = state.scan(&[3], &[], usize::MAX).unwrap();
            // The index of chunks is no part of the tree.
            pairs.retain(|(key, _)| key[9] != b'c');
            pairs
        };
        assert_eq!(head.cursor, played.reader().cursor());
        assert!(namespace(&rebuilt) == namespace(&played.state));
    });
}

#[test]
fn any_split_into_apply_batches_gives_the_same_state() {
    check(60, (draws(), vec(1..12usize, 1..6)), |(commits, sizes)| {
        let played = play(commits, &mut BTreeSet::new());
        let (mut state, mut log) = (Memory::default(), played.log.into_iter().peekable());
        let mut sizes = sizes.into_iter().cycle();
        while log.peek().is_some() {
            let mut batch = Overlay::new(&state);
            for (stamp, command) in log.by_ref().take(sizes.next().unwrap()) {
                Shard::default().apply(&mut batch, stamp, command).unwrap().ok();
            }
            batch.into_changes().write_to(&mut state);
        }
        assert!(state == played.state);
    });
}
