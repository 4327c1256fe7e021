//! The key space: on RocksDB, in memory and through overlays it must be the same ordered map.

use std::collections::BTreeMap;

use futures::future::join_all;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::kv::{Memory, Overlay};

/// Short keys over the bytes that are awkward at the ends of ranges.
fn key() -> impl Strategy<Value = Vec<u8>> {
    vec(prop::sample::select(&[0, 1, 2, 0xff][..]), 0..4)
}

/// Puts and deletes, then perhaps a retirement, since retired keys may not be written again.
fn batch() -> impl Strategy<Value = Vec<Command>> {
    let change = prop_oneof![
        3 => (key(), vec(any::<u8>(), 0..3)).prop_map(|(key, value)| put(&key, &value)),
        1 => key().prop_map(Command::Delete),
        1 => Just(Command::Count),
    ];
    (vec(change, 0..20), vec(key().prop_map(Command::Retire), 0..2))
        .prop_map(|(changes, retirement)| [changes, retirement].concat())
}

#[derive(Default)]
struct Model(BTreeMap<Vec<u8>, Vec<u8>>);

impl Model {
    fn run(&mut self, command: Command) {
        match command {
            Command::Put(key, value) => drop(self.0.insert(key, value.into_vec())),
            Command::Delete(key) => drop(self.0.remove(&key)),
            Command::Retire(prefix) => self.0.retain(|key, _| !key.starts_with(&prefix)),
            _ => {
                let counter = self.0.entry(COUNTER.into()).or_insert(vec![0; 8]);
                counter[7] += 1;
            }
        }
    }

    fn check(&self, state: &impl Scan, (prefix, from, limit): &(Vec<u8>, Vec<u8>, usize)) {
        let all = Vec::from_iter(self.0.clone());
        assert_eq!(everything(state), all);
        let wanted = all.into_iter().filter(|(key, _)| key.starts_with(prefix) && key >= from);
        assert_eq!(state.scan(prefix, from, *limit).unwrap(), Vec::from_iter(wanted.take(*limit)));
        assert_eq!(state.get(from).unwrap().as_ref(), self.0.get(from));
    }
}

/// Runs each command in an overlay of its own, on one overlay for the batch.
fn run_stacked(memory: &mut Memory, batch: &[Command]) {
    let mut outer = Overlay::new(memory);
    for command in batch {
        let mut inner = Overlay::new(&outer);
        Probe::default().apply(&mut inner, Stamp { time_ms: 0, era: 0 }, command.clone()).unwrap();
        inner.into_changes().write_to(&mut outer);
    }
    outer.into_changes().write_to(memory);
}

proptest! {
    #![proptest_config(Config {
        cases: 40,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn every_kind_of_state_agrees_with_a_map(
        batches in vec(batch(), 1..8),
        queries in vec((key(), key(), 0..5usize), 20),
    ) {
        tokio::runtime::Runtime::new().unwrap().block_on(async {
            let (_dir, node) = Node::fresh().await;
            let (mut model, mut memory) = (Model::default(), Memory::default());
            for batch in batches {
                join_all(batch.iter().map(|command| node.run(command.clone()))).await;
                run_stacked(&mut memory, &batch);
                batch.into_iter().for_each(|command| model.run(command));
                for query in &queries {
                    model.check(&node.group.view(), query);
                    model.check(&memory, query);
                }
            }
            node.stop().await;
        });
    }
}

#[tokio::test]
async fn groups_see_only_their_own_keys() {
    let (_dir, node) = Node::fresh().await;
    let keys = [&b""[..], b"\0", b"\x02", b"\xff\xff"];
    let mut others = Vec::new();
    for id in [0, 2, u32::MAX] {
        let group = node.host.found(GroupId(id), Probe::default()).await.unwrap();
        for key in keys {
            group.propose(&put(key, &id.to_be_bytes())).await.unwrap();
        }
        others.push((id, group));
    }
    assert_eq!(everything(&node.read().await), []);
    node.run(Command::Retire(Vec::new())).await;
    for (id, group) in others {
        let expected = keys.map(|key| (key.to_vec(), id.to_be_bytes().to_vec()));
        assert_eq!(everything(&group.view()), expected);
    }
}

#[tokio::test]
async fn a_view_does_not_move() {
    let (_dir, node) = Node::fresh().await;
    node.run(put(b"key", b"old")).await;
    let view = node.read().await;
    node.run(put(b"key", b"new")).await;
    node.run(put(b"other", b"new")).await;
    assert_eq!(view.get(b"key").unwrap().unwrap(), b"old");
    assert_eq!(everything(&view).len(), 1);
}

#[tokio::test]
async fn what_is_not_at_hand_is_never_taken_for_absent() {
    let (_dir, node) = Node::fresh().await;
    node.run(put(b"key", b"value")).await;
    let db = &node.host.shared.db;
    db.rocks.flush_cf(db.state()).unwrap();
    let view = node.read().await;
    assert!(matches!(view.at_hand().get(b"key"), Err(Fault::NotAtHand)), "it is on disk");

    view.get(b"key").unwrap();
    let at_hand = view.at_hand();
    assert_eq!(at_hand.get(b"key").unwrap().unwrap(), b"value");
    assert!((0..100).any(|_| matches!(at_hand.get(b"key"), Err(Fault::NotAtHand))));
    assert!(matches!(view.at_hand().scan(b"", b"", 1), Err(Fault::NotAtHand)));
}
