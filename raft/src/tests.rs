//! Tests across modules, on a real database, and the machine that they share.

mod cluster;
mod faults;
mod formats;
mod group;
mod limits;
mod log;
mod recovery;
mod snapshot;
mod view;

use std::fs;
use std::path::Path;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use openraft::EntryPayload;
use parking_lot::Mutex;
use prometheus::Registry;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use tempfile::TempDir;
use tokio::sync::{Notify, OwnedMutexGuard, oneshot, watch};

use crate::disk::{Budget, Disk};
use crate::kv::{self, Pair, Read, Scan};
use crate::log::Log;
use crate::state::{self, Space, StateMachine};
use crate::types::{Batch, Entry, LeaderId, LogId, Raft};
use crate::{Fault, Group, GroupId, Host, Machine, NodeId, Stamp, View, codec};

#[derive(Clone, Debug, Serialize, Deserialize)]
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
    at_gate: Arc<Notify>,
    announced: Arc<Mutex<Vec<u64>>>,
    replacements: Arc<Mutex<u32>>,
}

/// How long a test waits for a condition before it fails.
const PATIENCE: Duration = Duration::from_secs(60);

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
                // In line for the gate before the test hears of it, so that the test cannot overtake.
                let arrive = async { self.at_gate.notify_one() };
                drop(futures::executor::block_on(futures::future::join(self.gate.lock(), arrive)));
            }
            Command::Fail => return Err(Fault::Inconsistent("as the test asked".into())),
        }
        Ok(Reply { count: count(state), stamp })
    }

    fn queue_key(command: &Command) -> u64 {
        // All else shares one line, and so runs in the order that it was proposed.
        matches!(command, Command::Delete(key) if key == b"quiet").into()
    }

    fn applied(&self, replies: &[Reply]) {
        self.announced.lock().extend(replies.iter().map(|reply| reply.count));
    }

    fn replaced(&self) {
        *self.replacements.lock() += 1;
    }
}

impl Group<Probe> {
    fn raft(&self) -> Raft {
        self.handle.seat.replica().unwrap().raft.clone()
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

    async fn with_budget(dir: &Path, adjust: impl FnOnce(&mut Budget)) -> Self {
        let (registry, mut disk) = (Registry::new(), Disk::claim(dir).unwrap());
        adjust(&mut disk.budget);
        Self::found(Host::on_disk(dir, disk, &registry).unwrap(), registry).await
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

    /// Holds the apply thread inside a command until the guard is dropped.
    async fn stall_apply(&self) -> OwnedMutexGuard<()> {
        let gate = self.probe.gate.clone().lock_owned().await;
        let group = self.group.clone();
        tokio::spawn(async move { group.propose(&Command::Wait).await });
        self.probe.at_gate.notified().await;
        gate
    }

    /// Holds the fsync thread between two rounds until the sender is dropped.
    async fn stall_fsync(&self) -> mpsc::Sender<()> {
        let ((release, released), (stall, stalled)) = (mpsc::channel(), oneshot::channel());
        let hold = move |_| {
            stall.send(()).unwrap();
            released.recv().unwrap_err();
        };
        self.host.shared.journal.submit(|_| (), hold);
        stalled.await.unwrap();
        release
    }

    async fn stop(self) {
        self.host.shutdown().await;
    }
}

/// A group's stores, without openraft to drive them.
struct Stores {
    log: Log,
    state: StateMachine,
    space: Arc<Space>,
    probe: Probe,
    host: Host,
    in_use: watch::Sender<()>,
}

impl Stores {
    async fn open(dir: &Path) -> Self {
        let host = Host::open(dir, &Registry::new()).await.unwrap();
        let (shared, probe, in_use) = (&host.shared, Probe::default(), watch::Sender::new(()));
        let log = Log::open(shared.db.clone(), shared.journal.clone(), GROUP, in_use.subscribe());
        let (logic, metrics) =
            (state::erase(Arc::new(probe.clone())), shared.metrics.of_group(GROUP));
        let space = Arc::new(Space::open(shared.db.clone(), GROUP).unwrap());
        let (marks, _) = tokio::sync::mpsc::channel(1);
        let state =
            StateMachine::open(space.clone(), logic, marks, metrics, in_use.subscribe()).unwrap();
        Self { log: log.unwrap(), state, space, probe, host, in_use }
    }

    async fn close(self) {
        drop((self.log, self.state));
        self.in_use.closed().await;
        self.host.shutdown().await;
    }
}

fn log_id(term: u64, index: u64) -> LogId {
    LogId::new(LeaderId { term, node_id: NodeId(7) }, index)
}

fn entry(term: u64, index: u64, commands: &[Command]) -> Entry {
    let commands = commands.iter().map(|command| codec::encode(command).unwrap().into()).collect();
    let batch = Batch { stamp: Stamp { time_ms: 5, era: 9 }, commands };
    Entry { log_id: log_id(term, index), payload: EntryPayload::Normal(batch) }
}

fn everything(state: &impl Scan) -> Vec<Pair> {
    state.scan(&[], &[], usize::MAX).unwrap()
}

/// What `kill -9` would leave of an idle database: its files, without what it has yet to write.
fn crash_image(dir: &Path) -> TempDir {
    let image = TempDir::new().unwrap();
    for file in fs::read_dir(dir).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), image.path().join(file.file_name())).unwrap();
    }
    image
}
