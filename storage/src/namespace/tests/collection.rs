//! Expiry and collection, with commits slipped in between their plans and their commands.

use std::time::Duration;

use proptest::prelude::*;
use proptest::sample::Index;
use serde_json::{Value, json};
use tidemark_protocol::wire::{self, GcCounts};
use tidemark_protocol::{Code, EntryId, Seq};
use tidemark_raft::kv::{Scan, Write};

use super::properties::{check, draws, states};
use super::{Fixture, NAMESPACE, asker, chunk, code, placement, put};
use crate::Paging;
use crate::content::PackId;
use crate::namespace::keys::Keys;
use crate::namespace::{
    Action, Chore, Done, HoldId, Location, Point, Retention, Target, Terms, Trimming,
};

const MINUTE: Duration = Duration::from_secs(60);

const RETENTION: Retention = Retention {
    history: Duration::from_secs(600),
    uploads: Duration::from_secs(300),
    grace: MINUTE,
    events: 1000,
    trimming: Trimming::Retention,
    consumer_hold: MINUTE,
};

type Plan = (Terms, Vec<Chore>);

fn into(chores: &mut Vec<Chore>) -> impl FnMut(Chore) -> Result<(), crate::Error> {
    |chore| {
        chores.push(chore);
        Ok(())
    }
}

impl Fixture {
    /// Moves the shard's clock on.
    fn wait(&mut self, span: Duration) {
        self.stamp.time_ms += span.as_millis() as i64;
        self.register(Vec::new()).unwrap();
    }

    fn tidy(&mut self, (terms, chores): Plan) -> GcCounts {
        match self.apply(Action::Tidy(terms, chores)) {
            Ok(Done::Tidied(counts)) => counts,
            other => panic!("{other:?}"),
        }
    }

    /// Moves the horizon, and plans the purge.
    fn expire(&mut self, retention: &Retention) -> Plan {
        let mut outlived = self.reader().outlived(retention).unwrap().unwrap();
        self.apply(Action::Trim(Seq(outlived.events.end.0 - 1))).unwrap();
        outlived.chores.push(Chore::Expire(outlived.horizon.0, outlived.horizon.1));
        let (terms, mut chores) = (self.reader().terms(retention), Vec::new());
        self.tidy((terms, outlived.chores));
        self.reader().purge(&mut into(&mut chores)).unwrap();
        (terms, chores)
    }

    fn census(&mut self, retention: &Retention) -> Plan {
        self.wait(Duration::from_millis(1));
        self.apply(Action::BeginCycle { grace: retention.grace }).unwrap();
        let mut chores = Vec::new();
        self.reader().census_in(3, retention, &mut into(&mut chores)).unwrap();
        (self.reader().terms(retention), chores)
    }

    fn collect(&mut self, retention: &Retention) -> GcCounts {
        let purge = self.expire(retention);
        let mut counts = self.tidy(purge);
        let census = self.census(retention);
        counts += self.tidy(census);
        self.assert_sound();
        counts
    }

    fn assert_sound(&self) {
        assert_eq!(self.reader().check().unwrap().inconsistencies, [""; 0]);
        assert_eq!(self.reader().damage(&Paging::first(9)).unwrap().versions, []);
    }

    fn holds(&self, content: &str) -> bool {
        self.reader().place(chunk(content).hash).unwrap().is_some()
    }

    fn tables(&self) -> String {
        let pairs = self.state.scan(&[3], &[], usize::MAX).unwrap();
        let mut tables: Vec<_> = pairs.iter().map(|(key, _)| key[9] as char).collect();
        tables.dedup();
        tables.into_iter().collect()
    }
}

/// One in which "a" is unused, and has been found so but not yet marked.
fn with_garbage() -> (Fixture, Plan) {
    let mut fixture = Fixture::new();
    fixture.op(put("file", "a", Value::Null)).unwrap();
    fixture.op(put("file", "bb", json!({"onConflict": "replace"}))).unwrap();
    fixture.op(put("other", "ccc", Value::Null)).unwrap();
    fixture.wait(RETENTION.history);
    let purge = fixture.expire(&RETENTION);
    assert_eq!(fixture.tidy(purge).versions_expired, 1);
    let marks = fixture.census(&RETENTION);
    assert!(matches!(marks.1[..], [Chore::Mark(hash)] if hash == chunk("a").hash));
    (fixture, marks)
}

#[test]
fn whatever_expires_all_that_is_newer_can_still_be_had() {
    check(150, (draws(), any::<[Index; 3]>()), |(commits, [cut, pick, stop])| {
        let states = states(commits);
        let (kept, last) = (&states[cut.index(states.len())..], &states[states.len() - 1]);
        let history = last.now().since(kept[0].now());
        let retention = Retention { history, grace: Duration::ZERO, ..RETENTION };
        let mut fixture = last.clone();
        // A pass that is cut short, and then another.
        let (terms, mut purge) = fixture.expire(&retention);
        purge.truncate(stop.index(purge.len() + 1));
        fixture.tidy((terms, purge));
        fixture.assert_sound();
        fixture.collect(&retention);
        assert_eq!(fixture.rows(), last.rows());

        let then = pick.get(kept);
        fixture.rewind(&Target::Id(EntryId::root(NAMESPACE)), Point::Time(then.now()));
        assert_eq!(fixture.rows(), then.rows());

        fixture.wait(RETENTION.history);
        fixture.collect(&retention);
        let stored = Keys(NAMESPACE).entries().records(&fixture.state).count();
        assert_eq!(stored, 1 + then.rows().len());
        assert!(!fixture.tables().contains(['d', 'h', 'i', 'l', 't', 'v']), "{}", fixture.tables());
    });
}

#[test]
fn retention_counts_from_the_replacement_or_the_delete() {
    let mut fixture = Fixture::new();
    fixture.op(put("file", "a", Value::Null)).unwrap();
    fixture.op(put("dir/file", "ccc", Value::Null)).unwrap();
    let before = fixture.now();
    fixture.wait(10 * RETENTION.history);
    fixture.op(put("file", "bb", json!({"onConflict": "replace"}))).unwrap();
    fixture.op(json!({"op": "delete", "path": "dir"})).unwrap();
    fixture.wait(RETENTION.history - MINUTE);
    let counts = fixture.collect(&RETENTION);
    assert_eq!((counts.versions_expired, counts.entries_expired, counts.chunks_marked), (0, 0, 0));

    fixture.wait(MINUTE);
    let counts = fixture.collect(&RETENTION);
    assert_eq!((counts.versions_expired, counts.entries_expired, counts.chunks_marked), (1, 2, 2));
    let root = Target::Id(EntryId::root(NAMESPACE));
    let too_far = fixture.reader().rewind(&root, Point::Time(before), None);
    assert_eq!(code(too_far.map(drop)), Code::HistoryExpired);

    fixture.wait(RETENTION.grace / 2);
    assert_eq!(fixture.collect(&RETENTION).chunks_deleted, 0);
    fixture.wait(RETENTION.grace / 2);
    assert_eq!(fixture.collect(&RETENTION).chunks_deleted, 2);
    assert_eq!(["a", "bb", "ccc"].map(|content| fixture.holds(content)), [false, true, false]);
}

#[test]
fn nothing_can_be_restored_from_a_folder_that_is_being_purged() {
    let mut fixture = Fixture::new();
    let file = fixture.op(put("dir/file", "a", Value::Null)).unwrap().file_id;
    fixture.op(json!({"op": "delete", "path": "dir"})).unwrap();
    fixture.wait(RETENTION.history);
    fixture.expire(&RETENTION);
    for restore in
        [json!({"op": "restore", "fileId": file}), json!({"op": "restore", "path": "dir"})]
    {
        assert_eq!(code(fixture.op(restore)), Code::NotFound);
    }
}

#[test]
fn a_chunk_that_is_named_after_the_scan_is_not_marked() {
    let (mut fixture, marks) = with_garbage();
    fixture.op(put("again", "a", Value::Null)).unwrap();
    assert_eq!(fixture.tidy(marks).chunks_marked, 0);
}

#[test]
fn a_chunk_that_is_named_after_its_mark_is_not_condemned() {
    let (mut marked, marks) = with_garbage();
    assert_eq!(marked.tidy(marks).chunks_marked, 1);
    assert!(matches!(marked.reader().holding(chunk("a").hash), Ok(Some((_, false)))));
    marked.wait(RETENTION.grace);
    let verdicts = marked.census(&RETENTION);
    let namings: [fn(&mut Fixture); 4] = [
        |it| _ = it.op(put("again", "a", Value::Null)).unwrap(),
        |it| _ = it.register(vec![placement(chunk("a"), 9)]).unwrap(),
        |it| {
            let hits = vec![chunk("a").hash];
            it.apply(Action::Register { placements: vec![], hits, hold: None }).unwrap();
        },
        |it| {
            let (path, chunks) = (Some("up".into()), vec![chunk("a")]);
            let session = wire::NewUploadSession { path, size: 1, chunks, ..Default::default() };
            it.run(asker().open_session(None, session).unwrap()).unwrap();
        },
    ];
    for name in namings {
        let mut fixture = marked.clone();
        name(&mut fixture);
        assert_eq!(fixture.tidy(verdicts.clone()).chunks_deleted, 0);
    }
    assert_eq!(marked.tidy(verdicts).chunks_deleted, 1);
    assert_eq!(code(marked.op(put("late", "a", Value::Null))), Code::ChunksMissing);
}

#[test]
fn an_upload_is_spared_while_it_streams_and_no_longer() {
    let hasty = Retention { uploads: Duration::ZERO, grace: Duration::ZERO, ..RETENTION };
    let mut fixture = Fixture::new();
    let renew = |it: &mut Fixture, placements| {
        it.apply(Action::Register { placements, hits: vec![], hold: Some(HoldId(1)) }).unwrap();
    };
    fixture.wait(MINUTE);
    renew(&mut fixture, vec![placement(chunk("streamed"), 1)]);
    for _ in 0..5 {
        fixture.wait(MINUTE / 2);
        renew(&mut fixture, vec![]);
        fixture.collect(&hasty);
    }
    assert_eq!([fixture.holds("streamed"), fixture.holds("a")], [true, false]);
    fixture.wait(MINUTE);
    fixture.collect(&hasty);
    assert_eq!(fixture.reader().ledger(), Default::default());
}

#[test]
fn a_session_is_abandoned_only_once_it_has_stopped_receiving() {
    let mut fixture = Fixture::new();
    let chunks = Vec::from_iter((10..30).map(|number| chunk(&number.to_string())));
    let (path, first) = (Some("up".into()), chunks[0]);
    let session = wire::NewUploadSession { path, size: 40, chunks, ..Default::default() };
    fixture.run(asker().open_session(None, session).unwrap()).unwrap();
    fixture.wait(RETENTION.uploads);
    fixture.register(vec![placement(first, 1)]).unwrap();
    for remaining in ["cegmpu", "cegp", "eg"] {
        fixture.wait(RETENTION.uploads - MINUTE);
        fixture.collect(&RETENTION);
        assert_eq!(fixture.tables(), remaining);
    }
}

#[test]
fn a_closed_pack_takes_no_registration_and_no_relocation() {
    let (mut fixture, (terms, _)) = with_garbage();
    fixture.register(vec![placement(chunk("prompt"), 7 << 32)]).unwrap();
    assert!(!fixture.reader().pack(PackId(7 << 32)).unwrap().is_closed);
    fixture.wait(RETENTION.grace);
    fixture.census(&RETENTION);
    assert_eq!(code(fixture.register(vec![placement(chunk("late"), 7 << 32)])), Code::Unavailable);

    let hash = chunk("prompt").hash;
    let in_pack = |pack| Location { pack: PackId(pack), ..placement(chunk(""), 0).location };
    for (from, to, lands) in [(7 << 32, 8 << 32, 7 << 32), (9, 2, 7 << 32), (7 << 32, 2, 2)] {
        let relocate = Chore::Relocate { hash, from: in_pack(from), to: in_pack(to) };
        fixture.tidy((terms, vec![relocate]));
        assert_eq!(fixture.reader().locate(hash).unwrap().location, in_pack(lands));
    }
    assert_eq!(fixture.reader().pack(PackId(7 << 32)).unwrap().chunks, 0);
    fixture.assert_sound();
}

#[test]
fn a_jump_of_the_clock_postpones_everything() {
    let (mut fixture, (terms, marks)) = with_garbage();
    fixture.wait(Duration::from_secs(400 * 24 * 60 * 60));
    assert!(fixture.reader().outlived(&RETENTION).unwrap().is_none());
    assert_eq!(code(fixture.apply(Action::Tidy(terms, marks))), Code::Unavailable);
}

#[test]
fn events_go_by_count_and_once_every_known_device_has_passed_them() {
    let mut fixture = Fixture::new();
    let cursors =
        ["1", "2", "3", "4"].map(|path| fixture.op(put(path, "a", Value::Null)).unwrap().cursor);
    let trimmed = |it: &Fixture, retention| {
        it.reader().outlived(&retention).unwrap().unwrap().events.end.0 - 1
    };
    let eager = Retention { trimming: Trimming::Passed, ..RETENTION };
    assert_eq!(trimmed(&fixture, Retention { events: 3, ..RETENTION }), 1);
    assert_eq!(trimmed(&fixture, eager), 0, "no device is known");
    for (id, cursor) in [("fast", cursors[3]), ("slow", cursors[1])] {
        let report = wire::DeviceReport { device_id: None, device: None, cursor };
        fixture.apply(asker().report(report, id.into()).unwrap()).unwrap();
    }
    assert_eq!([trimmed(&fixture, RETENTION), trimmed(&fixture, eager)], [0, 2]);
    fixture.wait(RETENTION.history + MINUTE);
    fixture.collect(&RETENTION);
    assert_eq!(fixture.reader().devices(&Paging::first(9)).unwrap().devices, []);
}

#[test]
fn a_check_notices_any_record_that_is_lost() {
    let mut sound = Fixture::new();
    sound.op(put("dir/file", "a", Value::Null)).unwrap();
    sound.op(put("dir/file", "bb", json!({"onConflict": "replace"}))).unwrap();
    sound.op(put("gone", "ccc", Value::Null)).unwrap();
    sound.op(json!({"op": "delete", "path": "gone"})).unwrap();
    let pairs = sound.state.scan(&[3], &[], usize::MAX).unwrap();
    for (key, _) in pairs.into_iter().filter(|(key, _)| b"cdelnpv".contains(&key[9])) {
        let mut fixture = sound.clone();
        fixture.state.delete(key.clone());
        assert_ne!(fixture.reader().check().unwrap().inconsistencies, [""; 0], "{key:?}");
    }
}
