//! Two copies of a namespace, with the test as the link between them.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};
use tidemark_protocol::{AccountId, Case, Code, Seq, Time};

use super::{Action, Done, Fixture, NAMESPACE, asker, chunk, code, put};
use crate::Refusal;
use crate::namespace::{AlbumOp, Chore, Content, Terms, Trail};
use crate::region::{Reign, Role, Standing, Step, Subject};

const SUBJECT: Subject = Subject::Namespace(NAMESPACE);

fn reign(number: u32, is_ours: bool) -> Reign {
    Reign { number, is_ours, is_paired: true }
}

fn pair() -> [Fixture; 2] {
    let home = Fixture::made_by(Action::Create(Case::Insensitive), reign(1, true));
    [home, Fixture::made_by(Action::Mirror(Case::Insensitive), reign(1, false))]
}

fn promote(new: &mut Fixture, old: &mut Fixture) {
    let number = new.reign.number + 1;
    (new.reign, old.reign) = (reign(number, true), reign(number, false));
    new.step(Step::Install).unwrap();
}

impl Fixture {
    fn standing(&self) -> Standing {
        SUBJECT.standing(&self.state).unwrap()
    }

    fn step(&mut self, step: Step) -> Result<Standing, Refusal> {
        match self.apply(Action::Step(step))? {
            Done::Stepped(standing) | Done::Moved(standing) => Ok(*standing),
            other => panic!("{other:?}"),
        }
    }

    /// Whether the standby could follow.
    fn ship_to(&self, standby: &mut Self) -> bool {
        let (own, epoch) = (self.standing().position, self.standing().post.epoch);
        let mut at = standby.step(Step::Greet(epoch)).unwrap().position;
        while let Some(shipment) = SUBJECT.shipment(&self.state, at).unwrap() {
            at = standby.step(Step::Follow(epoch, shipment.into())).unwrap().position;
            if at == own {
                return true;
            }
        }
        false
    }

    /// All but the last step.
    fn stage_for(&self, standby: &mut Self) -> Step {
        standby.step(Step::Begin(self.standing().post.epoch, 7)).unwrap();
        let mut next = Some(Bytes::new());
        while let Some(from) = next {
            let mut rest = Some(SUBJECT.page(&self.state, from).unwrap());
            next = rest.as_ref().unwrap().until.clone();
            while let Some(page) = rest {
                let patch;
                (patch, rest) = SUBJECT.patch(&standby.state, page).unwrap();
                standby.step(Step::Stage(7, patch)).unwrap();
            }
        }
        Step::Seal(7, SUBJECT.image(&self.state).unwrap())
    }

    fn copy_to(&self, standby: &mut Self) {
        let mut step = self.stage_for(standby);
        while standby.step(step).unwrap().post.is_installing() {
            step = Step::Install;
        }
    }

    /// Each load twice, as after a lost reply.
    fn salvage_from(&mut self, old: &Self) {
        let (eras, mut from) = (self.reader().eras().unwrap(), Trail::Start);
        while from != Trail::End
            && let Some(salvage) = old.reader().tail(&eras, from).unwrap()
        {
            from = salvage.next;
            let action = Action::Salvage(AccountId(1), salvage.into());
            assert_eq!(self.apply(action.clone()).unwrap(), self.apply(action).unwrap());
        }
    }

    /// All that the two regions are to have alike.
    fn shared(&self) -> Vec<(Bytes, Bytes)> {
        let (mut pairs, mut next) = (Vec::new(), Some(Bytes::new()));
        while let Some(from) = next {
            let page = SUBJECT.page(&self.state, from).unwrap();
            pairs.extend(page.pairs);
            next = page.until;
        }
        pairs
    }

    /// The targets of all versions of links, current, replaced or deleted.
    fn targets(&self) -> BTreeSet<String> {
        let keys = self.reader().keys();
        let current =
            keys.entries().records(&self.state).filter_map(|it| it.unwrap().version().cloned());
        let replaced = keys.all_versions().records(&self.state).map(|it| it.unwrap().version);
        let target =
            |content| if let Content::Symlink(target) = content { Some(target) } else { None };
        current.chain(replaced).filter_map(|version| target(version.content)).collect()
    }

    fn visible_links(&self) -> BTreeMap<String, String> {
        let entries = self.snapshot().into_iter();
        entries.filter_map(|entry| Some((entry.version?.symlink_target?, entry.path))).collect()
    }

    /// Each link gets a target that no other has. Many of the ops are refused.
    fn work(&mut self, random: &mut SmallRng, commits: usize) {
        for _ in 0..commits {
            self.stamp.era += u32::from(random.random_ratio(1, 10));
            self.stamp.time_ms += random.random_range(0..2);
            let ops = Vec::from_iter((0..random.random_range(1..3)).map(|_| random_op(random)));
            let key = random.random_bool(0.5).then(|| random.random::<u64>().to_string());
            _ = self.commit(json!({"idempotencyKey": key, "ops": ops}));
            if random.random_ratio(1, 15) {
                let name = random.random::<u16>().to_string();
                self.run(asker().album(AlbumOp::Create(name), None).unwrap()).unwrap();
            }
        }
    }
}

fn random_op(random: &mut SmallRng) -> Value {
    let [path, to] = [(); 2].map(|()| {
        let names =
            (0..random.random_range(1..4)).map(|_| *["a", "A", "b", "c"].choose(random).unwrap());
        Vec::from_iter(names).join("/")
    });
    let (target, rule) = (random.random::<u64>().to_string(), ["replace", "copy"].choose(random));
    match random.random_range(0..10) {
        0..4 => json!({"op": "put", "path": path, "symlinkTarget": target, "onConflict": rule}),
        4 => put(&path, "bb", json!({"onConflict": rule})),
        5 => json!({"op": "mkdir", "path": path}),
        6 | 7 => json!({"op": "move", "path": path, "to": to}),
        8 => json!({"op": "delete", "path": path}),
        _ => json!({"op": "restore", "path": path}),
    }
}

#[test]
fn a_standby_that_follows_has_the_same_bytes_as_its_home() {
    for seed in 0..40 {
        let ([mut home, mut standby], random) = (pair(), &mut SmallRng::seed_from_u64(seed));
        for _ in 0..4 {
            home.work(random, 15);
            assert!(home.ship_to(&mut standby));
            assert_eq!(home.shared(), standby.shared(), "seed {seed}");
        }
        assert!(home.reader().cursor().seq > Seq(10));
    }
}

#[test]
fn after_a_promotion_no_version_of_either_region_is_lost_or_hidden() {
    let mut recovered = 0;
    for seed in 0..150 {
        let ([mut old, mut new], random) = (pair(), &mut SmallRng::seed_from_u64(seed));
        old.work(random, 20);
        assert!(old.ship_to(&mut new));
        let at_the_fork = new.targets();
        old.work(random, 20);
        if seed % 2 == 0 {
            old.apply(Action::Trim(old.reader().cursor().seq)).unwrap();
        }
        promote(&mut new, &mut old);
        new.work(random, 10);
        let (before, shown) = (new.targets(), new.visible_links());

        old.step(Step::Greet(new.standing().post.epoch)).unwrap();
        new.salvage_from(&old);
        assert_eq!(new.targets(), &old.targets() | &before, "seed {seed}");
        // Only what both had before may have been replaced or deleted by the tail.
        let written_since = shown.keys().chain(old.visible_links().keys()).cloned().collect();
        let hidden = &(&written_since - &at_the_fork)
            - &BTreeSet::from_iter(new.visible_links().into_keys());
        assert_eq!(hidden, BTreeSet::new(), "seed {seed}");
        recovered += (&old.targets() - &before).len();

        new.copy_to(&mut old);
        new.work(random, 5);
        assert!(new.ship_to(&mut old));
        assert_eq!(new.shared(), old.shared(), "seed {seed}");
    }
    assert!(recovered > 300, "{recovered}");
}

#[test]
fn a_tail_that_meets_no_other_change_leaves_the_tree_as_the_old_home_had_it() {
    for seed in 0..400 {
        let ([mut old, mut new], random) = (pair(), &mut SmallRng::seed_from_u64(seed));
        old.work(random, 20);
        assert!(old.ship_to(&mut new));
        old.work(random, 20);
        promote(&mut new, &mut old);
        new.salvage_from(&old);
        assert_eq!(new.visible_links(), old.visible_links(), "seed {seed}");
    }
}

#[test]
fn an_entry_whose_new_name_is_taken_outlives_its_old_folder() {
    let [mut old, mut new] = pair();
    for path in ["folder/keep", "folder/other"] {
        old.op(put(path, "a", Value::Null)).unwrap();
    }
    assert!(old.ship_to(&mut new));
    old.op(json!({"op": "move", "path": "folder/keep", "to": "keep"})).unwrap();
    old.op(json!({"op": "delete", "path": "folder"})).unwrap();
    promote(&mut new, &mut old);
    new.op(put("keep", "bb", Value::Null)).unwrap();
    new.salvage_from(&old);
    assert_eq!(new.paths(), ["keep", "keep (recovered 2)"]);
}

#[test]
fn a_copy_changes_nothing_until_all_of_it_has_arrived() {
    let [mut home, mut standby] = pair();
    home.op(put("old", "a", Value::Null)).unwrap();
    assert!(home.ship_to(&mut standby));
    let long = "n".repeat(200);
    for batch in 0..8 {
        let ops = (0..1000).map(|index| put(&format!("{long}{batch}-{index}"), "a", Value::Null));
        home.commit(json!({"ops": Vec::from_iter(ops)})).unwrap();
    }
    let seal = home.stage_for(&mut standby);
    assert_eq!(standby.paths(), ["old"]);

    let mut early = standby.clone();
    promote(&mut early, &mut home.clone());
    assert_eq!(code(early.step(seal.clone())), Code::Cancelled);
    assert_eq!(early.paths(), ["old"]);

    // Once it is being installed, even a promotion finishes it.
    assert!(standby.step(seal).unwrap().post.is_installing());
    assert_eq!(code(standby.apply(Action::Trim(Seq(1)))), Code::Unavailable);
    promote(&mut standby, &mut home.clone());
    while standby.step(Step::Install).unwrap().post.is_installing() {}
    assert!(standby.standing().post.role == Role::Home && standby.shared() == home.shared());
}

#[test]
fn a_standby_takes_no_event_before_its_content() {
    let [mut home, mut standby] = pair();
    home.register(vec![super::placement(chunk("new"), 2)]).unwrap();
    home.op(put("file", "new", Value::Null)).unwrap();
    let shipment = SUBJECT.shipment(&home.state, standby.standing().position).unwrap().unwrap();
    let follow = Step::Follow(home.standing().post.epoch, shipment.into());
    assert_eq!(code(standby.step(follow.clone())), Code::ChunksMissing);
    standby.register(vec![super::placement(chunk("new"), 3)]).unwrap();
    standby.step(follow).unwrap();
    assert_eq!(standby.paths(), ["file"]);
}

#[test]
fn nothing_of_an_old_epoch_is_applied() {
    let [mut old, mut new] = pair();
    let file = || put("file", "a", Value::Null);
    assert_eq!(code(new.op(file())), Code::WrongRegion);
    old.op(file()).unwrap();
    let shipment = SUBJECT.shipment(&old.state, new.standing().position).unwrap().unwrap();
    let late = Step::Follow(old.standing().post.epoch, shipment.into());

    promote(&mut new, &mut old);
    old.step(Step::Greet(new.standing().post.epoch)).unwrap();
    old.reign = reign(1, true);
    assert_eq!(code(old.op(file())), Code::Unavailable);
    // Also once it is a standby again, and at the very position that the shipment starts from.
    promote(&mut Fixture { reign: reign(2, false), ..old }, &mut new);
    assert_eq!(code(new.step(late)), Code::Unavailable);
    assert!(new.paths().is_empty());
}

#[test]
fn a_handover_is_taken_only_whole_and_brings_the_receipts() {
    let [mut old, mut new] = pair();
    let keyed = json!({"idempotencyKey": "k", "ops": [put("file", "a", Value::Null)]});
    let answer = old.commit(keyed.clone()).unwrap();
    let Standing { post, position, .. } = old.step(Step::Leave).unwrap();
    assert_eq!(code(old.commit(keyed.clone())), Code::Unavailable);
    assert_eq!(code(new.step(Step::Take(post.epoch, position))), Code::Unavailable);

    assert!(old.ship_to(&mut new));
    let taken = new.step(Step::Take(post.epoch, position)).unwrap();
    assert_eq!(new.step(Step::Take(post.epoch, position)).unwrap(), taken);
    assert_eq!(old.step(Step::Greet(taken.post.epoch)).unwrap().post.role, Role::Standby);
    assert_eq!(new.commit(keyed).unwrap(), answer);
    // The same leader's mark in another epoch is another era.
    assert_ne!(new.op(put("other", "a", Value::Null)).unwrap().cursor.era, answer.cursor.era);
}

#[test]
fn a_standby_expires_nothing_that_its_home_may_restore_or_lacks() {
    let expire = |fixture: &mut Fixture| {
        let (seq, time) =
            (fixture.reader().cursor().seq, Time::from_unix_ms(fixture.stamp.time_ms));
        fixture.apply(Action::Trim(seq)).unwrap();
        let terms = Terms { since: time, grace: Default::default() };
        fixture.apply(Action::Tidy(terms, vec![Chore::Expire(seq, time)])).unwrap();
        fixture.reader().head.horizon.seq
    };
    let [mut home, mut standby] = pair();
    home.op(put("file", "a", Value::Null)).unwrap();
    home.op(json!({"op": "delete", "path": "file"})).unwrap();
    assert!(home.ship_to(&mut standby));
    assert_eq!(expire(&mut standby), Seq(0));
    assert_eq!(expire(&mut home), Seq(2));
    assert!(home.ship_to(&mut standby));
    assert_eq!(expire(&mut standby), Seq(2));

    home.op(put("tail", "a", Value::Null)).unwrap();
    promote(&mut standby, &mut home);
    expire(&mut home);
    assert_eq!(home.reader().head.trimmed.seq, Seq(2));
}
