//! The namespace machine, run in memory.

mod capture;
mod collection;
mod cursors;
mod dav;
mod formats;
mod jobs;
mod model;
mod properties;
mod quota;
mod resumable;
mod rewind;
mod rules;
mod timeline;

use serde_json::{Value, json};
use tidemark_protocol::{AccountId, Case, Chunk, Code, NamespaceId, wire};
use tidemark_raft::{Machine, Stamp, kv};

use super::request::{Asker, Prepared};
use super::{Action, Author, Done, Location, Placement, Reader, Walk};
use crate::content::PackId;
use crate::shard::{Command, Reply, Shard};
use crate::{Error, Refusal};

const NAMESPACE: NamespaceId = NamespaceId(7);

/// 2026-03-04
const TIME_MS: i64 = 1_772_600_000_000;

#[derive(Clone)]
struct Fixture {
    state: kv::Memory,
    stamp: Stamp,
    /// Everything that was applied.
    log: Vec<(Stamp, Command)>,
}

fn asker() -> Asker {
    Asker {
        author: Author { account: AccountId(1), device: "laptop".into() },
        namespace: NAMESPACE,
        quota: None,
    }
}

fn chunk(content: &str) -> Chunk {
    Chunk::of(content.as_bytes())
}

fn placement(chunk: Chunk, pack: u128) -> Placement {
    Placement {
        chunk,
        location: Location { pack: PackId(pack), offset: 1, length: 2 },
        damaged: false,
    }
}

/// A put of one chunk, with `more` fields.
fn put(path: &str, content: &str, more: Value) -> Value {
    let mut op = json!({"op": "put", "path": path, "chunks": [chunk(content)]});
    op.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
    op
}

fn code<T: std::fmt::Debug>(result: Result<T, impl Into<Error> + std::fmt::Debug>) -> Code {
    match result.unwrap_err().into() {
        Error::Refused(refusal) => refusal.code,
        Error::Fault(fault) => panic!("{fault}"),
    }
}

impl Fixture {
    /// A namespace that holds the chunks "a", "bb" and "ccc".
    fn new() -> Self {
        let stamp = Stamp { time_ms: TIME_MS, era: 1 };
        let mut fixture = Self { state: kv::Memory::default(), stamp, log: Vec::new() };
        fixture.apply(Action::Create(Case::Insensitive)).unwrap();
        let placements = ["a", "bb", "ccc"].map(|content| placement(chunk(content), 1));
        fixture.register(placements.into()).unwrap();
        fixture
    }

    fn apply(&mut self, action: Action) -> Reply {
        let command = Command::Namespace(NAMESPACE, action);
        self.log.push((self.stamp, command.clone()));
        Shard::default().apply(&mut self.state, self.stamp, command).unwrap()
    }

    fn register(&mut self, placements: Vec<Placement>) -> Reply {
        self.apply(Action::Register { placements, hits: Vec::new(), hold: None })
    }

    fn run(&mut self, prepared: Prepared) -> Reply {
        let (staging, last) = prepared.into_actions();
        for action in staging {
            self.apply(action)?;
        }
        self.apply(last)
    }

    fn send(&mut self, commit: wire::Commit) -> Result<wire::Committed, Refusal> {
        match self.run(asker().commit(commit)?)? {
            Done::Committed(committed) => Ok(committed.into()),
            other => panic!("{other:?}"),
        }
    }

    fn commit(&mut self, body: Value) -> Result<wire::Committed, Refusal> {
        self.send(serde_json::from_value(body).unwrap())
    }

    fn op(&mut self, op: Value) -> Result<wire::Outcome, Refusal> {
        Ok(self.commit(json!({"ops": [op]}))?.results.remove(0))
    }

    fn reader(&self) -> Reader<'_> {
        Reader::open(&self.state, NAMESPACE).unwrap()
    }

    fn snapshot(&self) -> Vec<wire::Entry> {
        let reader = self.reader();
        let mut walk = Walk::new(NAMESPACE);
        std::iter::from_fn(|| walk.next(&reader).unwrap()).collect()
    }

    fn paths(&self) -> Vec<String> {
        self.snapshot().into_iter().map(|entry| entry.path).collect()
    }
}
