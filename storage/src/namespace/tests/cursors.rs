//! An expired cursor and a diverged one call for opposite actions, so they must never be confused.

use serde_json::json;
use tidemark_protocol::{Code, Cursor, Seq};

use super::{Action, Fixture, code};

impl Fixture {
    fn grow(&mut self, folders: u64) -> Cursor {
        for _ in 0..folders {
            let path = format!("{}-{}", self.stamp.era, self.reader().cursor().seq);
            self.op(json!({"op": "mkdir", "path": path})).unwrap();
        }
        self.reader().cursor()
    }

    fn trim(&mut self, through: u64) {
        self.apply(Action::Trim(Seq(through))).unwrap();
    }

    fn refusal(&self, cursor: Cursor) -> Code {
        code(self.reader().changes(Some(cursor), 10))
    }
}

#[test]
fn a_cursor_expires_only_once_the_event_after_it_is_trimmed() {
    let mut fixture = Fixture::new();
    let (first, second) = (fixture.grow(1), fixture.grow(1));
    fixture.grow(2);
    fixture.trim(2);
    assert_eq!(fixture.refusal(first), Code::CursorExpired);
    assert_eq!(code(fixture.reader().changes(None, 10)), Code::CursorExpired);
    assert_eq!(fixture.reader().changes(Some(second), 10).unwrap().changes.len(), 2);
}

#[test]
fn a_cursor_from_an_earlier_era_expires() {
    let mut fixture = Fixture::new();
    let cursor = fixture.grow(2);
    fixture.stamp.era = 2;
    fixture.grow(2);
    assert_eq!(fixture.reader().changes(Some(cursor), 10).unwrap().changes.len(), 2);
    fixture.trim(4);
    assert_eq!(fixture.refusal(cursor), Code::CursorExpired);
}

#[test]
fn a_cursor_that_a_restored_copy_lacks_stays_diverged_as_it_grows_and_is_trimmed() {
    let mut original = Fixture::new();
    let shared = original.grow(2);
    let mut restored = original.clone();
    let lost = original.grow(2);

    restored.stamp.era = 2;
    for _ in 0..4 {
        assert_eq!(restored.refusal(lost), Code::CursorDiverged);
        restored.grow(1);
    }
    for through in 3..=6 {
        restored.trim(through);
        assert_eq!(restored.refusal(lost), Code::CursorDiverged);
        assert_eq!(restored.refusal(shared), Code::CursorExpired);
    }
}

#[test]
fn the_digest_catches_a_rollback_that_kept_its_era() {
    let mut original = Fixture::new();
    let mut restored = original.clone();
    let lost = original.op(json!({"op": "mkdir", "path": "lost"})).unwrap().cursor;
    restored.grow(3);
    assert_eq!(restored.refusal(lost), Code::CursorDiverged);
}

#[test]
fn a_commit_can_insist_on_its_authors_history() {
    let mut original = Fixture::new();
    let expired = original.grow(1);
    original.grow(1);
    original.trim(2);
    let mut restored = original.clone();
    let lost = original.grow(1);

    let commit = |cursor| json!({"afterCursor": cursor, "ops": [{"op": "mkdir", "path": "x"}]});
    assert_eq!(code(restored.commit(commit(lost))), Code::CursorDiverged);
    restored.commit(commit(expired)).unwrap();
}
