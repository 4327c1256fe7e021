//! Tests across modules, on a real database, and the machine that they share.

mod group;

use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use prometheus::Registry;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use tempfile::TempDir;

use crate::kv::{self, Read};
use crate::{Fault, Group, GroupId, Host, Machine, Stamp, View};

#[derive(Serialize, Deserialize)]
enum Command {
    Put(Vec<u8>, ByteBuf),
    Delete(Vec<u8>),
    Retire(Vec<u8>),
    /// Adds one to the counter.
    Count,
    /// Blocks apply while the test holds [`Probe::gate`].
    Wait,
    Fail,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Reply {
    count: u64,
    stamp: Stamp,
}

/// A map with a counter, which records what it is told.
#[derive(Clone, Default)]
struct Probe {
    gate: Arc<tokio::sync::Mutex<()>>,
    at_gate: Arc<tokio::sync::Notify>,
    announced: Arc<Mutex<Vec<u64>>>,
    replacements: Arc<Mutex<u32>>,
}

const COUNTER: &[u8] = b"counter";

fn count(state: &dyn Read) -> u64 {
    state.get(COUNTER).unwrap().map_or(0, |bytes| u64::from_be_bytes(bytes.try_into().unwrap()))
}

fn put(key: &[u8], value: &[u8]) -> Command {
    Command::Put(key.to_vec(), ByteBuf::from(value))
}

impl Machine for Probe {
    type Command = Command;
    type Reply = Reply;

    fn apply(
        &self,
        state: &mut dyn kv::Write,
        stamp: Stamp,
        command: Command,
    ) -> Result<Reply, Fault> {
        match command {
            Command::Put(key, value) => state.put(key, value.into_vec()),
            Command::Delete(key) => state.delete(key),
            Command::Retire(prefix) => state.retire(prefix),
            Command::Count => state.put(COUNTER.into(), (count(state) + 1).to_be_bytes().into()),
            Command::Wait => {
                self.at_gate.notify_one();
                drop(self.gate.blocking_lock());
            }
            Command::Fail => return Err(Fault::Inconsistent("as the test asked".into())),
        }
        Ok(Reply { count: count(state), stamp })
    }

    fn applied(&self, replies: &[Reply]) {
        self.announced.lock().extend(replies.iter().map(|reply| reply.count));
    }

    fn replaced(&self) {
        *self.replacements.lock() += 1;
    }
}

/// A host with one group.
struct Node {
    host: Host,
    group: Group<Probe>,
    probe: Probe,
    registry: Registry,
}

const GROUP: GroupId = GroupId(1);

impl Node {
    async fn open(dir: &Path) -> Self {
        let registry = Registry::new();
        Self::found(Host::open(dir, &registry).await.unwrap(), registry).await
    }

    async fn found(host: Host, registry: Registry) -> Self {
        let probe = Probe::default();
        let group = host.found(GROUP, probe.clone()).await.unwrap();
        Self { host, group, probe, registry }
    }

    async fn fresh() -> (TempDir, Self) {
        let dir = TempDir::new().unwrap();
        let node = Self::open(dir.path()).await;
        (dir, node)
    }

    async fn run(&self, command: Command) -> Reply {
        self.group.propose(&command).await.unwrap()
    }

    async fn read(&self) -> View {
        self.group.read().await.unwrap()
    }

    async fn stop(self) {
        self.host.shutdown().await;
    }
}
