//! Stored bytes are a promise to every later version. If a digest here moves, so has a format.

use std::time::Duration;

use serde_json::{Value, json};
use tidemark_protocol::{AccountId, AlbumId, Hash, SnapshotId, Time, wire};
use tidemark_raft::codec;
use tidemark_raft::kv::Scan;

use super::{Action, Fixture, asker, chunk, put};
use crate::content::ContentId;
use crate::control::QuotaRound;
use crate::namespace::timeline::Facts;
use crate::namespace::{AlbumOp, Chore, Consumer, HoldId, Share, Snapshot, Terms, Verdict};

/// A history that leaves a record in every table.
fn history() -> Fixture {
    let mut fixture = Fixture::new();
    let ops = json!([
        put("Dir/file", "a", json!({"executable": true, "mtime": "2001-02-03T04:05:06.7Z"})),
        put("Dir/file", "bb", json!({"onConflict": "replace"})),
        {"op": "put", "path": "long", "chunks": vec![chunk("a"); 20]},
        {"op": "put", "path": "link", "symlinkTarget": "long"},
        {"op": "mkdir", "path": "gone"},
        {"op": "move", "path": "link", "to": "gone/link"},
        {"op": "delete", "path": "gone"},
        {"op": "restore", "path": "gone/link", "to": "link"},
    ]);
    fixture.commit(json!({"idempotencyKey": "k", "ops": ops})).unwrap();
    fixture.stamp.era = 2;
    let cursor = fixture.op(put("dir/FILE", "ccc", Value::Null)).unwrap().cursor;
    let session = wire::NewUploadSession { path: Some("up".into()), ..Default::default() };
    fixture.run(asker().open_session(None, session).unwrap()).unwrap();
    let snapshot = Snapshot {
        id: SnapshotId(3),
        cursor,
        timeline: None,
        entry_count: 4,
        page_count: 1,
        kept_at: Default::default(),
    };
    fixture.apply(Action::KeepSnapshot(snapshot)).unwrap();
    let report = wire::DeviceReport { device_id: None, device: None, cursor };
    fixture.apply(asker().report(report, "id".into()).unwrap()).unwrap();
    fixture
        .apply(Action::Register { placements: vec![], hits: vec![], hold: Some(HoldId(4)) })
        .unwrap();
    fixture.apply(Action::Allow(Share { round: QuotaRound(5), bytes: 6 })).unwrap();
    let grace = Duration::from_secs(7);
    fixture.apply(Action::BeginCycle { grace }).unwrap();
    let (terms, hash) = (Terms { since: Time::from_unix_ms(i64::MAX), grace }, chunk("a").hash);
    fixture
        .apply(Action::Tidy(terms, vec![Chore::Mark(hash), Chore::Scrubbed(Some(hash))]))
        .unwrap();
    let (owner, name, state) = (None, "index".into(), "state".into());
    let consumer = Consumer { owner, name, cursor, state, saved_at: Time::default() };
    fixture.apply(Action::SaveConsumer(consumer)).unwrap();
    let bad = fixture.op(put("bad", "bb", Value::Null)).unwrap();
    let verdict = (bad.file_id, bad.file_version_id.unwrap(), Verdict::Infected("Worm".into()));
    fixture.apply(Action::Judge(vec![verdict])).unwrap();
    let (mut edit, _) =
        fixture.reader().plan_timeline(cursor.seq, &[super::timeline::photo(1, 2)]).unwrap();
    edit.learned.push((
        ContentId(8),
        Facts { edition: 1, manifest: hash, look: Default::default(), taken: None },
    ));
    fixture.apply(Action::EditTimeline(edit)).unwrap();
    fixture
        .apply(Action::ReportTimeline { account: AccountId(1), client: "phone".into(), version: 0 })
        .unwrap();
    fixture.run(asker().album(AlbumOp::Create("Trip".into()), None).unwrap()).unwrap();
    let id = AlbumId {
        namespace: cursor.namespace,
        seq: fixture.reader().cursor().seq,
        era: cursor.era,
    };
    let members = AlbumOp::Members { id, add: [bad.file_id].into(), remove: [].into() };
    fixture.run(asker().album(members, None).unwrap()).unwrap();
    let shared = fixture.op(put("shared/file", "a", Value::Null)).unwrap().parent_id;
    fixture.label("shared/file").unwrap();
    fixture.lock("long", 9).unwrap();
    let resumable = fixture.open_resumable(2);
    fixture.append(resumable, 0, &[chunk("a")]).unwrap();
    fixture.share(shared);
    fixture
}

fn digest(value: &impl serde::Serialize) -> String {
    Hash::of(&codec::encode(value).unwrap()).to_string()[..16].to_owned()
}

#[test]
fn the_state_is_pinned() {
    let pairs = history().state.scan(&[], &[], usize::MAX).unwrap();
    let tables: std::collections::BTreeSet<_> =
        pairs.iter().filter(|(key, _)| key[0] == 3).map(|(key, _)| key[9] as char).collect();
    assert_eq!(String::from_iter(tables), "ADabcdefghijklmnopqrstuvwxyz");
    assert_eq!(digest(&pairs), "5dacab18dcd831f4");
}

#[test]
fn the_commands_are_pinned() {
    assert_eq!(digest(&history().log), "176f9fba60720028");
}
