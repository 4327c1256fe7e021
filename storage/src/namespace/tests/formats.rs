//! Stored bytes are a promise to every later version. If a digest here moves, so has a format.

use serde_json::{Value, json};
use tidemark_protocol::{Hash, SnapshotId, wire};
use tidemark_raft::codec;
use tidemark_raft::kv::Scan;

use super::{Action, Fixture, asker, chunk, put};
use crate::namespace::Snapshot;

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
        entry_count: 4,
        page_count: 1,
        kept_at: Default::default(),
    };
    fixture.apply(Action::KeepSnapshot(snapshot)).unwrap();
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
    assert_eq!(String::from_iter(tables), "celmnprstuv");
    assert_eq!(digest(&pairs), "31db1c4d198b0273");
}

#[test]
fn the_commands_are_pinned() {
    assert_eq!(digest(&history().log), "d2f1ead8482ceb95");
}
