//! Commits of folder and file operations on a few names, so that they collide, among listings and
//! snapshots. The feed gives their order, and a model says what each must have seen and done.

mod check;
mod model;

use anyhow::Result;
use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use serde::Serialize;
use tidemark_client::Client;
use tidemark_protocol::wire::{self, Entry};
use tidemark_protocol::{Cursor, NamespaceId};

use self::model::{Edit, Entries};
use super::{Actor, Counter, Workload, delete, events, labelled, put_link};
use crate::history::Log;
use crate::service::{Service, snapshot};

const FOLDERS: [&str; 3] = ["a", "b", "c"];
const LEAVES: [&str; 2] = ["x", "y"];

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "f", content = "value", rename_all = "lowercase")]
enum Call {
    Commit { label: u64, edits: Vec<Edit> },
    List(String),
    Snapshot,
}

#[derive(Clone, Debug, Serialize)]
struct Reply {
    /// Of its cursor.
    seq: u64,
    /// What a read saw.
    entries: Entries,
}

pub(super) struct Tree {
    namespace: NamespaceId,
    log: Log<Call, Reply>,
    labels: Counter,
}

impl Workload for Tree {
    const NAME: &str = "tree";

    async fn open(service: &Service, _: &std::path::Path) -> Result<Self> {
        let namespace = service.new_namespace(Self::NAME).await?;
        Ok(Self { namespace, log: Log::default(), labels: Counter::default() })
    }

    async fn step(&self, actor: &mut Actor<'_>) {
        let rng = &mut actor.rng;
        let call = match rng.random_range(0..30) {
            0 => Call::Snapshot,
            1..4 => Call::List(String::new()),
            4..10 => Call::List(path(rng, &FOLDERS)),
            _ => {
                let edits = (0..rng.random_range(1..=3)).map(|_| self.edit(rng)).collect();
                Call::Commit { label: self.labels.next(), edits }
            }
        };
        self.perform(actor, call).await;
    }

    async fn check(&self, actor: &mut Actor<'_>) -> Result<Vec<String>> {
        self.perform(actor, Call::Snapshot).await;
        let feed = events(actor.service, self.namespace).await?;
        Ok(check::check(&self.log.borrow(), &feed))
    }
}

impl Tree {
    fn edit(&self, rng: &mut StdRng) -> Edit {
        let names: &[&str] = if rng.random() { &FOLDERS } else { &LEAVES };
        match rng.random_range(0..12) {
            0..2 => Edit::Mkdir(path(rng, &FOLDERS)),
            2..6 => Edit::Put(path(rng, &LEAVES), self.labels.next().to_string()),
            6..8 => Edit::Move(path(rng, names), path(rng, names)),
            8..10 => Edit::Restore(path(rng, names)),
            _ => Edit::Delete(path(rng, names)),
        }
    }

    async fn perform(&self, actor: &mut Actor<'_>, call: Call) {
        let request = async |node: &Client| match &call {
            Call::Commit { label, edits } => {
                let commit = labelled(*label, edits.iter().cloned().map(op).collect());
                Ok(reply(node.commit(self.namespace, commit).await?.cursor, Vec::new()))
            }
            Call::List(path) => {
                let path = path.parse().expect("the names are valid");
                let listing = node.list(self.namespace, &path, None).await?;
                Ok(reply(listing.cursor, listing.children))
            }
            Call::Snapshot => {
                let (cursor, entries) = snapshot(node, self.namespace).await?;
                Ok(reply(cursor, entries))
            }
        };
        actor.perform(&self.log, call.clone(), request).await;
    }
}

/// Up to two folders, and then one of `last`.
fn path(rng: &mut StdRng, last: &[&str]) -> String {
    let depth = rng.random_range(0..=2);
    let name = |level| *if level < depth { &FOLDERS } else { last }.choose(rng).expect("not empty");
    (0..=depth).map(name).collect::<Vec<_>>().join("/")
}

fn op(edit: Edit) -> wire::Op {
    match edit {
        Edit::Mkdir(path) => wire::Op::Mkdir(wire::Mkdir { parent_id: None, path }),
        Edit::Put(path, content) => put_link(path, content),
        Edit::Move(from, to) => {
            wire::Op::Move(wire::Move { path: Some(from), to, ..wire::Move::default() })
        }
        Edit::Delete(path) => delete(path),
        Edit::Restore(path) => wire::Op::Restore(wire::Restore {
            path: Some(path),
            on_conflict: Some(wire::OnConflict::Fail),
            ..wire::Restore::default()
        }),
    }
}

fn reply(cursor: Cursor, entries: Vec<Entry>) -> Reply {
    let entry = |entry: Entry| (entry.path, entry.version.and_then(|it| it.symlink_target));
    Reply { seq: cursor.seq.0, entries: entries.into_iter().map(entry).collect() }
}
