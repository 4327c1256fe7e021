//! What the model leaves out.

use serde_json::{Value, json};
use tidemark_protocol::{AccountId, Chunk, Code, Hash, limits, manifest_hash, wire};

use super::{Action, Done, Fixture, asker, chunk, code, placement, put};
use crate::Paging;
use crate::namespace::Target;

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
    fixture.apply(Action::Register(vec![placement(chunk("late"), 2)])).unwrap();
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
    fixture.apply(Action::MarkDamaged(old)).unwrap();
    assert_eq!(code(fixture.op(put("f", "a", Value::Null))), Code::ChunksMissing);
    fixture.apply(Action::Register(vec![new])).unwrap();
    fixture.apply(Action::MarkDamaged(old)).unwrap();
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
