//! The service under test, as its clients see it.

use std::cell::RefCell;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::Result;
use tidemark_client::{Client, Config};
use tidemark_protocol::wire::{Change, Entry, NewNamespace};
use tidemark_protocol::{Cursor, NamespaceId};

/// Outlasts a node's own wait for a leader, so that its "nothing was done" is put to the test.
pub(crate) const ATTEMPT_LIMIT: Duration = Duration::from_secs(5);

/// How long a healed service may take to serve again.
pub(crate) const RECOVERY_LIMIT: Duration = Duration::from_secs(60);

pub(crate) struct Service {
    /// One for each node. Each makes a single attempt, so that the history shows every one.
    pub nodes: Vec<Client>,
    /// Retries and fails over, for setting up and for checking.
    pub patient: Client,
    pub config: Config,
    binary: PathBuf,
    namespaces: RefCell<Vec<NamespaceId>>,
}

impl Service {
    pub(crate) fn new(config: Config, binary: PathBuf) -> Result<Self> {
        let single = |url: &_| {
            Client::new(Config {
                urls: vec![Clone::clone(url)],
                patience: Duration::ZERO,
                stall_timeout: ATTEMPT_LIMIT,
                ..config.clone()
            })
        };
        Ok(Self {
            nodes: config.urls.iter().map(single).collect::<Result<_, _>>()?,
            patient: Client::new(Config { patience: RECOVERY_LIMIT, ..config.clone() })?,
            config,
            binary,
            namespaces: RefCell::default(),
        })
    }

    /// The command line, which tries node `first` before the others.
    pub(crate) fn command(&self, first: usize) -> Command {
        let mut urls: Vec<_> = self.config.urls.iter().map(ToString::to_string).collect();
        urls.rotate_left(first % self.nodes.len());
        let pins: Vec<_> = self.config.fingerprints.iter().map(ToString::to_string).collect();
        let mut command = Command::new(&self.binary);
        command.env_clear().stdin(Stdio::null()).env("RUST_BACKTRACE", "1");
        command.env("TIDEMARK_URL", urls.join(",")).env("TIDEMARK_TOKEN", &self.config.token);
        command.envs((!pins.is_empty()).then(|| ("TIDEMARK_FINGERPRINT", pins.join(","))));
        command
    }

    /// Workloads touch only namespaces that they made here.
    pub(crate) async fn new_namespace(&self, purpose: &str) -> Result<NamespaceId> {
        let name = format!("jepsen-{purpose}-{:016x}", rand::random::<u64>());
        let new = NewNamespace { name, case: Default::default(), idempotency_key: None };
        let namespace = self.patient.create_namespace(new).await?.namespace_id;
        self.namespaces.borrow_mut().push(namespace);
        Ok(namespace)
    }

    /// Oldest first.
    pub(crate) fn namespaces(&self) -> Vec<NamespaceId> {
        self.namespaces.borrow().clone()
    }

    /// From its first event to its latest.
    pub(crate) async fn feed(&self, namespace: NamespaceId) -> Result<Vec<Change>> {
        feed(&self.patient, namespace).await
    }
}

pub(crate) async fn feed(client: &Client, namespace: NamespaceId) -> Result<Vec<Change>> {
    let (mut cursor, mut changes) = (Cursor::start(namespace), Vec::new());
    loop {
        let page = client.changes(cursor, None, Duration::ZERO).await?;
        changes.extend(page.changes);
        cursor = page.next_cursor;
        if !page.has_more {
            return Ok(changes);
        }
    }
}

pub(crate) async fn snapshot(
    client: &Client,
    namespace: NamespaceId,
) -> tidemark_client::Result<(Cursor, Vec<Entry>)> {
    let snapshot = client.snapshot(namespace).await?;
    let mut entries = Vec::new();
    for page in 0..snapshot.pages.len() {
        entries.extend(client.snapshot_page(namespace, snapshot.snapshot_id, page).await?.entries);
    }
    Ok((snapshot.cursor, entries))
}

/// Repeats `attempt` until it succeeds, and gives its last error once `limit` has passed.
pub(crate) async fn eventually<T>(
    limit: Duration,
    mut attempt: impl AsyncFnMut() -> Result<T>,
) -> Result<T> {
    let start = std::time::Instant::now();
    loop {
        match attempt().await {
            Err(_) if start.elapsed() < limit => {
                tokio::time::sleep((start.elapsed() / 4).clamp(PAUSES.0, PAUSES.1)).await;
            }
            result => return result,
        }
    }
}

/// The shortest and the longest.
const PAUSES: (Duration, Duration) = (Duration::from_millis(20), Duration::from_secs(1));
