//! Whatever they are given, the decoders do not panic, and accept only what they would have written.

use std::fmt::Display;
use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use tidemark_protocol::{
    Chunk, Cursor, EntryId, Era, Hash, NamespaceId, Seq, Time, TokenId, VersionId, wire,
};
use tidemark_storage::content::{Key, Purpose};
use tidemark_testbed::{mutants, noise};

use super::{Grant, Secret, Verb};

const INPUTS: usize = 5000;
const NAMESPACE: NamespaceId = NamespaceId(3);

/// Mutants of a text in base 64, and of the bytes that it stands for.
fn base64_mutants(text: String) -> impl Iterator<Item = String> {
    let inner = mutants([URL_SAFE_NO_PAD.decode(&text).unwrap()], INPUTS);
    let pairs = mutants([text], INPUTS).zip(inner);
    pairs.flat_map(|(outer, inner)| {
        [String::from_utf8_lossy(&outer).into_owned(), URL_SAFE_NO_PAD.encode(inner)]
    })
}

fn grant() -> Grant {
    let (chunk, expires) = (Chunk::of(b"x"), Time::from_unix_ms(1 << 40));
    Grant { token: TokenId(u64::MAX), namespace: NAMESPACE, chunk, verb: Verb::Upload, expires }
}

#[test]
fn signed_urls() {
    let key = Key::from_bytes([1; 32]);
    for text in base64_mutants(grant().sign(&key)) {
        assert!(Grant::verify(&text, &key, Verb::Upload, Time::default()).is_err());
    }
}

/// What lies behind the signature, as if the key had leaked.
#[test]
fn grants() {
    let key = Key::from_bytes([1; 32]);
    let mut accepted = 0;
    for mut body in mutants([tidemark_raft::codec::encode(&grant()).unwrap()], INPUTS) {
        body.extend(blake3::keyed_hash(key.as_bytes(), &body).as_bytes());
        let verify = |text: &str| Grant::verify(text, &key, Verb::Upload, Time::default());
        if let Ok(grant) = verify(&URL_SAFE_NO_PAD.encode(body)) {
            assert_eq!(verify(&grant.sign(&key)), Ok(grant));
            accepted += 1;
        }
    }
    assert!(accepted > 0);
}

#[test]
fn tokens() {
    let original = format!("tm_{}", hex::encode(noise(1, 40)));
    let hash = Secret::parse(&original).unwrap().digest().hash;
    for bytes in mutants([original.clone()], INPUTS) {
        let text = String::from_utf8_lossy(&bytes);
        if let Some(secret) = Secret::parse(&text) {
            assert!(secret.reveal().eq_ignore_ascii_case(&text));
            assert_eq!(secret.digest().hash == hash, text.eq_ignore_ascii_case(&original));
        }
    }
}

#[test]
fn cursors() {
    let cursor = Cursor { namespace: NAMESPACE, seq: Seq(7), digest: 9, era: Era(11) };
    for text in base64_mutants(cursor.to_string()) {
        assert!(text.parse::<Cursor>().ok().is_none_or(|other| other.to_string() == text));
    }
}

#[test]
fn ids_hashes_and_times() {
    fn check<T: FromStr + Display>(text: &str) {
        if let Ok(spelt) = text.parse::<T>().map(|value| value.to_string()) {
            assert_eq!(spelt.parse::<T>().ok().map(|again| again.to_string()), Some(spelt));
        }
    }
    let entry = EntryId::root(NAMESPACE).to_string();
    let (version, time) = (entry.replace("f_", "v_"), "9999-12-30T22:00:00.123456789-01:00");
    for bytes in mutants([entry, version, Hash::of(b"").to_string(), time.into()], INPUTS) {
        let text = String::from_utf8_lossy(&bytes);
        let checks = [check::<EntryId>, check::<VersionId>, check::<Hash>, check::<Time>];
        checks.iter().for_each(|check| check(&text));
    }
}

#[test]
fn sealed_objects() {
    let (key, purpose) = (Key::from_bytes([1; 32]), Purpose::Chunk(NAMESPACE, Hash::of(b"")));
    let originals = [Vec::new(), noise(1, 100), vec![7; 5000]].map(|plain| {
        let mut sealed = Vec::new();
        key.seal(purpose, &plain, &mut sealed);
        sealed
    });
    for sealed in mutants(originals, INPUTS) {
        assert!(key.open(purpose, sealed[..].into()).is_err());
    }
}

#[test]
fn commits() {
    let original = serde_json::json!({"idempotencyKey": "k", "ops": [
        {"op": "put", "path": "a/b", "chunks": [Chunk::of(b"x")], "mtime": Time::default()},
        {"op": "move", "fileId": EntryId::root(NAMESPACE), "baseSeq": 1, "to": "c"},
    ]});
    for json in mutants([original.to_string()], INPUTS) {
        if let Ok(commit) = serde_json::from_slice::<wire::Commit>(&json) {
            let again =
                serde_json::from_slice::<wire::Commit>(&serde_json::to_vec(&commit).unwrap());
            assert_eq!(again.unwrap(), commit);
        }
    }
}
