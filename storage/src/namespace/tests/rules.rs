//! What the model leaves out.

use serde_json::{Value, json};
use tidemark_protocol::{AccountId, Chunk, Code, Hash, limits, manifest_hash, wire};

use super::{Action, Done, Fixture, asker, chunk, code, placement, put};
use crate::Paging;
use crate::namespace::{Placement, Target};

#[test]
fn a_refusal_lists_every_failing_op_and_keeps_the_key() {
    let mut fixture = Fixture::new();
    let good = put("good", "a", Value::Null);
    let ops = json!([put("x/../y", "a", Value::Null), good, put("z", "absent", Value::Null), {"op": "delete", "path": "q"}]);
    let refusal = fixture.commit(json!({"idempotencyKey": "k", "ops": ops})).unwrap_err();
    let failures: Vec<_> =
        refusal.failures.iter().map(|failure| (failure.index, failure.code)).collect();
    assert_eq!(failures, [(0, Code::InvalidName), (2, Code::ChunksMissing), (3, Code::NotFound)]);
    assert_eq!(refusal.missing_chunks, [chunk("absent").hash]);
    assert!(fixture.paths().is_empty());

    fixture.commit(json!({"idempotencyKey": "k", "ops": [good]})).unwrap();
    assert_eq!(
        code(fixture.commit(json!({"idempotencyKey": "k", "ops": []}))),
        Code::IdempotencyKeyReused
    );
}

#[test]
fn a_folder_delete_covers_only_what_its_author_saw() {
    let mut fixture = Fixture::new();
    let seen = fixture.op(put("d/e/old", "a", Value::Null)).unwrap().change_seq;
    let unseen = fixture.op(put("d/e/new", "a", Value::Null)).unwrap().change_seq;
    fixture.op(put("elsewhere", "a", Value::Null)).unwrap();
    assert_eq!(
        code(fixture.op(json!({"op": "delete", "path": "d", "baseSeq": seen}))),
        Code::Conflict
    );
    fixture.op(json!({"op": "delete", "path": "d", "baseSeq": unseen})).unwrap();
    assert_eq!(fixture.paths(), ["elsewhere"]);
}

#[test]
fn an_earlier_version_comes_back_as_a_new_one() {
    let mut fixture = Fixture::new();
    let first = fixture.op(put("f", "a", json!({"executable": true}))).unwrap();
    fixture.op(put("f", "bb", json!({"onConflict": "replace"}))).unwrap();
    fixture.op(json!({"op": "delete", "path": "f"})).unwrap();
    fixture
        .op(json!({"op": "restore", "path": "f", "versionId": first.file_version_id, "to": "g"}))
        .unwrap();

    let history = fixture.reader().history(&Target::Id(first.file_id), &Paging::first(10)).unwrap();
    let versions: Vec<_> =
        history.versions.iter().map(|past| (past.size, past.version.executable)).collect();
    assert_eq!(versions, [(1, true), (2, true), (1, true)]);
    assert_eq!(fixture.paths(), ["g"]);
}

#[test]
fn the_executable_bit_makes_a_version_and_an_mtime_does_not() {
    let mut fixture = Fixture::new();
    let base = fixture.op(put("f", "a", Value::Null)).unwrap().file_version_id;
    let touched =
        fixture.op(put("f", "a", json!({"baseVersionId": base, "mtime": "1960-01-01T00:00:00Z"})));
    assert_eq!(touched.unwrap().file_version_id, base);
    let flagged = fixture.op(put("f", "a", json!({"baseVersionId": base, "executable": true})));
    assert_ne!(flagged.unwrap().file_version_id, base);
}

#[test]
fn a_long_manifest_is_paged_and_every_page_is_checked() {
    let mut fixture = Fixture::new();
    let mut chunks = vec![chunk("a"); 2 * limits::PAGE_CHUNKS + 1];
    chunks.push(chunk("late"));
    let op = json!({"op": "put", "path": "big", "chunks": chunks});
    assert_eq!(code(fixture.op(op.clone())), Code::ChunksMissing);
    fixture.register(vec![placement(chunk("late"), 2)]).unwrap();
    let id = fixture.op(op).unwrap().file_id;

    let reader = fixture.reader();
    let (_, version) = reader.version(&Target::Id(id), None).unwrap();
    let manifest = version.content.manifest();
    let pages: Vec<_> =
        manifest.segments().into_iter().map(|page| reader.chunks(page).unwrap()).collect();
    assert_eq!((pages.len(), manifest.hash()), (3, manifest_hash(&chunks)));
    assert_eq!(pages.concat(), chunks);
}

#[test]
fn a_chunk_cannot_be_named_with_another_size() {
    let lie = Chunk { size: 2, ..chunk("a") };
    assert_eq!(
        code(Fixture::new().op(json!({"op": "put", "path": "f", "chunks": [lie]}))),
        Code::ChunkSizeMismatch
    );
}

#[test]
fn a_damaged_chunk_counts_as_missing_until_it_is_uploaded_again() {
    let mut fixture = Fixture::new();
    let (old, new) = (placement(chunk("a"), 1), placement(chunk("a"), 2));
    fixture.apply(Action::Assess(vec![Placement { damaged: true, ..old }])).unwrap();
    assert_eq!(code(fixture.op(put("f", "a", Value::Null))), Code::ChunksMissing);
    fixture.register(vec![new]).unwrap();
    fixture.apply(Action::Assess(vec![Placement { damaged: true, ..old }])).unwrap();
    fixture.op(put("f", "a", Value::Null)).unwrap();
    assert_eq!(fixture.reader().locate(chunk("a").hash).unwrap(), new);
}

#[test]
fn a_session_commits_once_whatever_its_keys() {
    let mut fixture = Fixture::new();
    let request = wire::NewUploadSession {
        path: Some("f".into()),
        size: 1,
        chunks: vec![chunk("a")],
        ..Default::default()
    };
    let Ok(Done::Opened(id)) = fixture.run(asker().open_session(None, request).unwrap()) else {
        panic!()
    };
    let commit = |key: &str, manifest_hash| {
        asker()
            .commit_session(
                id,
                wire::CommitUploadSession { manifest_hash, idempotency_key: Some(key.into()) },
            )
            .unwrap()
    };
    let hash = manifest_hash(&[chunk("a")]);

    assert_eq!(code(fixture.run(commit("1", Hash([0; 32])))), Code::ManifestMismatch);
    let first = fixture.run(commit("1", hash)).unwrap();
    fixture.op(json!({"op": "delete", "path": "f"})).unwrap();
    assert_eq!(fixture.run(commit("2", hash)).unwrap(), first);
    assert!(fixture.paths().is_empty());
    assert!(fixture.reader().session(id, AccountId(2)).is_err());
}

#[test]
fn an_id_from_another_namespace_finds_nothing() {
    let mut fixture = Fixture::new();
    let mut id = fixture.op(put("f", "a", Value::Null)).unwrap().file_id;
    id.namespace.0 += 1;
    assert_eq!(code(fixture.op(json!({"op": "delete", "fileId": id}))), Code::NotFound);
}

#[test]
fn a_move_cannot_push_paths_below_it_past_the_limit() {
    let mut fixture = Fixture::new();
    let deep = vec!["x".repeat(199); 15].join("/");
    fixture.op(put(&format!("a/{deep}"), "a", Value::Null)).unwrap();
    let room = limits::PATH_BYTES - deep.len() - 1;
    let to = |length: usize| format!("{}/{}", &deep[..999], "y".repeat(length - 1000));
    assert_eq!(
        code(fixture.op(json!({"op": "move", "path": "a", "to": to(room + 1)}))),
        Code::PathTooLong
    );
    fixture.op(json!({"op": "delete", "path": "a"})).unwrap();
    assert_eq!(
        code(fixture.op(json!({"op": "restore", "path": "a", "to": to(room + 1)}))),
        Code::PathTooLong
    );
    fixture.op(json!({"op": "restore", "path": "a", "to": to(room)})).unwrap();
    assert_eq!(fixture.paths().iter().map(String::len).max(), Some(limits::PATH_BYTES));
}

#[test]
fn a_small_commit_cannot_ask_for_unbounded_work() {
    let mut fixture = Fixture::new();
    let long =
        fixture.op(json!({"op": "put", "path": "f", "chunks": vec![chunk("a"); 2000]})).unwrap();
    fixture.op(put("f", "bb", json!({"onConflict": "replace"}))).unwrap();
    let restore = json!({"op": "restore", "path": "f", "versionId": long.file_version_id});
    assert_eq!(code(fixture.commit(json!({"ops": vec![restore; 1000]}))), Code::TooLarge);
}

#[test]
fn a_move_or_a_restore_honours_its_base() {
    let mut fixture = Fixture::new();
    let old = fixture.op(put("f", "a", Value::Null)).unwrap().file_version_id;
    let new = fixture.op(put("f", "bb", json!({"onConflict": "replace"}))).unwrap().file_version_id;
    let restore =
        |base| json!({"op": "restore", "path": "f", "versionId": old, "baseVersionId": base});
    assert_eq!(
        code(fixture.op(json!({"op": "move", "path": "f", "to": "g", "baseVersionId": old}))),
        Code::Conflict
    );
    assert_eq!(code(fixture.op(restore(old))), Code::Conflict);
    fixture.op(restore(new)).unwrap();
}

#[test]
fn a_path_still_leads_to_a_deleted_file_whose_name_was_taken() {
    let mut fixture = Fixture::new();
    let old = fixture.op(put("f", "a", Value::Null)).unwrap();
    fixture.op(json!({"op": "delete", "path": "f"})).unwrap();
    fixture.op(put("f", "bb", Value::Null)).unwrap();
    let found = fixture.reader().version(&Target::path("f".parse().unwrap()), old.file_version_id);
    assert_eq!(found.unwrap().0, old.file_id);
    assert_eq!(
        code(fixture.op(json!({"op": "restore", "onConflict": "fail", "path": "f"}))),
        Code::AlreadyExists
    );
    assert_eq!(
        fixture.op(json!({"op": "restore", "path": "f", "to": "g"})).unwrap().file_id,
        old.file_id
    );
}
