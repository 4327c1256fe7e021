//! A namespace against its share of the quota.

use serde_json::{Value, json};
use tidemark_protocol::{Code, wire};

use super::{Fixture, asker, chunk, put};
use crate::control::QuotaRound;
use crate::namespace::request::Asker;
use crate::namespace::{Action, Done, Share};

fn limited(round: u64) -> Asker {
    Asker { quota: Some(QuotaRound(round)), ..asker() }
}

impl Fixture {
    fn allow(&mut self, round: u64, bytes: u64) -> Result<Done, Code> {
        self.apply(Action::Allow(Share { round: QuotaRound(round), bytes })).map_err(|it| it.code)
    }

    /// Gives the ops that do not fit.
    fn misfits(&mut self, round: u64, commit: Value) -> Vec<usize> {
        let prepared = limited(round).commit(serde_json::from_value(commit).unwrap()).unwrap();
        let failures = self.run(prepared).err().map(|refusal| refusal.failures).unwrap_or_default();
        assert!(failures.iter().all(|failure| failure.code == Code::QuotaExceeded));
        failures.iter().map(|failure| failure.index).collect()
    }
}

#[test]
fn a_refusal_names_only_the_ops_that_do_not_fit() {
    let mut fixture = Fixture::new();
    fixture.allow(1, 4).unwrap();
    let [x, y, z] =
        [("x", "ccc"), ("y", "bb"), ("z", "a")].map(|(at, it)| put(at, it, Value::Null));
    assert_eq!(fixture.misfits(1, json!({"ops": [x, y, z]})), [1]);
    assert_eq!(fixture.paths(), [""; 0]);
    for _retry in 0..2 {
        assert_eq!(fixture.misfits(1, json!({"idempotencyKey": "k", "ops": [x, z]})), [0; 0]);
    }
    assert_eq!(fixture.misfits(1, json!({"ops": [y, {"op": "delete", "path": "x"}]})), [0; 0]);
    assert_eq!(fixture.misfits(1, json!({"ops": [{"op": "restore", "path": "x"}]})), [0]);
}

#[test]
fn over_quota_all_that_does_not_grow_still_works() {
    let mut fixture = Fixture::new();
    fixture
        .commit(json!({"ops": [put("x", "ccc", Value::Null), put("y", "ccc", Value::Null)]}))
        .unwrap();
    assert_eq!(fixture.allow(1, 1), Ok(Done::Size(6)));
    for op in [
        put("x", "bb", json!({"onConflict": "replace"})),
        json!({"op": "move", "path": "x", "to": "dir/x"}),
        json!({"op": "delete", "path": "y"}),
    ] {
        assert_eq!(fixture.misfits(1, json!({"ops": [op]})), [0; 0]);
    }
    assert_eq!(fixture.misfits(1, json!({"ops": [put("z", "a", Value::Null)]})), [0]);
}

#[test]
fn a_share_is_void_after_its_round_and_cannot_be_given_late() {
    let mut fixture = Fixture::new();
    fixture.allow(1, 100).unwrap();
    assert_eq!(fixture.misfits(2, json!({"ops": [put("x", "a", Value::Null)]})), [0]);
    fixture.allow(3, 0).unwrap();
    assert_eq!(fixture.allow(2, 100), Err(Code::Conflict));
}

#[test]
fn a_session_is_checked_when_it_opens_and_again_when_it_commits() {
    let mut fixture = Fixture::new();
    fixture.allow(1, 3).unwrap();
    let chunks = vec![chunk("bb")];
    let open = |fixture: &mut Fixture, path: &str| {
        let (path, chunks) = (Some(path.to_owned()), chunks.clone());
        let request = wire::NewUploadSession { path, size: 2, chunks, ..Default::default() };
        fixture.run(limited(1).open_session(None, request).unwrap()).map_err(|it| it.code)
    };
    let opened = ["x", "y"].map(|path| open(&mut fixture, path));
    let committed = opened.map(|opened| {
        let Ok(Done::Opened(id)) = opened else { panic!("{opened:?}") };
        let manifest_hash = tidemark_protocol::manifest_hash(&chunks);
        let request = wire::CommitUploadSession { manifest_hash, idempotency_key: None };
        fixture.run(limited(1).commit_session(id, request).unwrap()).err().map(|it| it.code)
    });
    assert_eq!(committed, [None, Some(Code::QuotaExceeded)]);
    assert_eq!(open(&mut fixture, "z"), Err(Code::QuotaExceeded));
    assert!(open(&mut fixture, "x").is_ok(), "it replaces as much as it adds");
}
