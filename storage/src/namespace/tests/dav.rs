//! Locks and properties are bounded, and leave nothing behind.

use std::time::Duration;

use serde_json::json;
use tidemark_protocol::{Code, Time, limits};
use tidemark_raft::kv::Scan;

use super::{Action, Fixture, NAMESPACE, Reply, asker, code};
use crate::namespace::dav::{Guard, LockToken, NewLock, PropertyName, Request, Verb};
use crate::namespace::keys::Keys;
use crate::namespace::{Chore, Terms};

impl Fixture {
    fn dav(&mut self, path: &str, verb: Verb) -> Reply {
        self.run(asker().dav(Request {
            path: path.parse().unwrap(),
            guard: Guard::default(),
            verb,
        }))
    }

    pub(super) fn lock(&mut self, path: &str, number: u128) -> Reply {
        let (token, owner) = (LockToken(number.to_be_bytes()), "me".into());
        let timeout = Duration::MAX;
        self.dav(
            path,
            Verb::Lock(NewLock { token, is_exclusive: false, is_deep: true, owner, timeout }),
        )
    }

    pub(super) fn label(&mut self, path: &str) -> Reply {
        let name = PropertyName { space: String::new(), local: "a".into() };
        self.dav(path, Verb::Patch { changes: vec![(name, Some("<a/>".into()))], mtime: None })
    }

    fn dav_records(&self) -> usize {
        let table = Keys(NAMESPACE).all::<()>().and(b"D").into_bytes();
        self.state.scan(&table, &[], usize::MAX).unwrap().len()
    }
}

#[test]
fn locks_are_bounded_and_those_that_expire_make_room() {
    let mut fixture = Fixture::new();
    for number in 0..limits::LOCKS {
        fixture.lock("file", number as u128).unwrap();
    }
    assert_eq!(code(fixture.lock("other", u128::MAX)), Code::TooLarge);
    assert_eq!(fixture.paths(), ["file"]);
    fixture.stamp.time_ms += limits::LOCK_TIMEOUT.as_millis() as i64;
    fixture.lock("other", u128::MAX).unwrap();
    assert_eq!(fixture.dav_records(), 2);
}

#[test]
fn collection_takes_the_properties_and_locks_of_what_it_purges() {
    let mut fixture = Fixture::new();
    fixture.op(json!({"op": "put", "path": "dir/file", "chunks": []})).unwrap();
    fixture.label("dir").unwrap();
    fixture.label("dir/file").unwrap();
    fixture.lock("dir/file", 1).unwrap();
    assert_eq!(fixture.dav_records(), 5);
    let seq = fixture.op(json!({"op": "delete", "path": "dir"})).unwrap().change_seq;

    fixture.stamp.time_ms += limits::LOCK_TIMEOUT.as_millis() as i64;
    let now = Time::from_unix_ms(fixture.stamp.time_ms);
    let terms = Terms { since: now, grace: Duration::ZERO };
    fixture.apply(Action::Trim(seq)).unwrap();
    fixture.apply(Action::Tidy(terms, vec![Chore::Expire(seq, now)])).unwrap();
    let mut chores = vec![Chore::Collected];
    let mut plan = |chore| {
        chores.push(chore);
        Ok(())
    };
    fixture.reader().purge(&mut plan).unwrap();
    fixture.apply(Action::Tidy(terms, chores)).unwrap();
    assert_eq!(fixture.dav_records(), 0);
}
