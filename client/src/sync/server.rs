//! The server, as the engine's jobs see it. Every call blocks.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::StreamExt;
use tidemark_protocol::wire::{
    Changes, Commit, Committed, Damage, DeviceReport, Forward, Snapshot, SnapshotPage,
};
use tidemark_protocol::{Chunk, Code, Cursor, EntryId, NamespaceId, SnapshotId, VersionId};
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::{Client, Error, Result, Trouble};

/// An upload that is under way. Calling it waits until the chunks are durable.
pub(super) type Sending<'a> = Box<dyn FnOnce() -> Result<()> + 'a>;

/// One namespace on it.
pub(super) type Endpoint<'a> = (&'a dyn Server, NamespaceId);

pub(super) trait Server: Send + Sync {
    fn wait_for_any(&self, cursors: Vec<Cursor>, wait: Duration) -> Result<Vec<NamespaceId>>;
    /// The ids are of one namespace.
    fn forwards(&self, ids: &[EntryId]) -> Result<Vec<Forward>>;
    fn changes(&self, cursor: Cursor, limit: usize, wait: Duration) -> Result<Changes>;

    fn snapshot(&self, namespace: NamespaceId) -> Result<Snapshot>;

    fn snapshot_page(
        &self,
        namespace: NamespaceId,
        snapshot: SnapshotId,
        index: usize,
    ) -> Result<SnapshotPage>;

    fn manifest(&self, file: EntryId, version: VersionId) -> Result<Vec<Chunk>>;

    fn commit(&self, namespace: NamespaceId, commit: Commit) -> Result<Committed>;

    /// What is left of the quota, if there is one.
    fn room(&self, namespace: NamespaceId) -> Result<Option<u64>>;

    fn report(&self, report: &DeviceReport) -> Result<()>;

    fn damage(&self, namespace: NamespaceId, page: Option<&str>) -> Result<Damage>;

    /// Starts to send those of the chunks that the server lacks.
    fn upload(&self, namespace: NamespaceId, chunks: Vec<(Chunk, Bytes)>) -> Sending<'_>;

    /// The chunks' contents, verified and in order.
    fn download(
        &self,
        namespace: NamespaceId,
        chunks: Vec<Chunk>,
    ) -> Box<dyn Iterator<Item = Result<Bytes>> + '_>;
}

/// Whether an error is about the server as a whole, and so no reason to hold back one file.
pub(super) fn is_outage(error: &Error) -> bool {
    (error.is_retryable() && error.code() != Some(Code::Busy))
        || error.code().is_none_or(|code| code == Code::Unauthorized)
}

/// The real server. It must be called off the runtime's workers.
pub(super) struct Connection {
    pub client: Client,
    pub runtime: Handle,
    /// Ends every call at once.
    pub stop: CancellationToken,
    /// When the server last said that a namespace has no quota.
    pub unlimited_at: Mutex<BTreeMap<NamespaceId, Instant>>,
}

impl Connection {
    fn wait<T>(&self, call: impl Future<Output = Result<T>>) -> Result<T> {
        let outcome = self.runtime.block_on(self.stop.run_until_cancelled(call));
        outcome.unwrap_or_else(|| Err(self.stopped()))
    }

    fn stopped(&self) -> Error {
        let (url, detail) = (self.client.url().to_string(), "the sync was stopped".to_owned());
        Error::Transport { url, trouble: Trouble::Cut, detail, retry_after: None }
    }
}

impl Server for Connection {
    fn wait_for_any(&self, cursors: Vec<Cursor>, wait: Duration) -> Result<Vec<NamespaceId>> {
        self.wait(self.client.wait_for_any(cursors, wait))
    }

    fn forwards(&self, ids: &[EntryId]) -> Result<Vec<Forward>> {
        self.wait(self.client.forwards(ids))
    }

    fn changes(&self, cursor: Cursor, limit: usize, wait: Duration) -> Result<Changes> {
        self.wait(self.client.changes(cursor, Some(limit), wait))
    }

    fn snapshot(&self, namespace: NamespaceId) -> Result<Snapshot> {
        self.wait(self.client.snapshot(namespace))
    }

    fn snapshot_page(
        &self,
        namespace: NamespaceId,
        snapshot: SnapshotId,
        index: usize,
    ) -> Result<SnapshotPage> {
        self.wait(self.client.snapshot_page(namespace, snapshot, index))
    }

    fn manifest(&self, file: EntryId, version: VersionId) -> Result<Vec<Chunk>> {
        self.wait(self.client.long_manifest(file, version))
    }

    fn commit(&self, namespace: NamespaceId, commit: Commit) -> Result<Committed> {
        self.wait(self.client.commit(namespace, commit))
    }

    fn room(&self, namespace: NamespaceId) -> Result<Option<u64>> {
        // A quota that is set meanwhile is still enforced, only later: by the commit.
        const TRUSTED: Duration = Duration::from_secs(60);
        let unlimited_at = || self.unlimited_at.lock().unwrap_or_else(PoisonError::into_inner);
        if unlimited_at().get(&namespace).is_some_and(|at| at.elapsed() < TRUSTED) {
            return Ok(None);
        }
        let room = self.wait(self.client.usage(namespace))?.available;
        unlimited_at().extend(room.is_none().then(|| (namespace, Instant::now())));
        Ok(room)
    }

    fn report(&self, report: &DeviceReport) -> Result<()> {
        self.wait(self.client.report_cursor(report))
    }

    fn damage(&self, namespace: NamespaceId, page: Option<&str>) -> Result<Damage> {
        self.wait(self.client.damage(namespace, page))
    }

    fn upload(&self, namespace: NamespaceId, chunks: Vec<(Chunk, Bytes)>) -> Sending<'_> {
        let client = self.client.clone();
        let upload = async move { client.upload_missing(namespace, chunks).await.map(drop) };
        let task = AbortOnDropHandle::new(self.runtime.spawn(upload));
        Box::new(|| self.wait(async { task.await.unwrap_or_else(|_| Err(self.stopped())) }))
    }

    fn download(
        &self,
        namespace: NamespaceId,
        chunks: Vec<Chunk>,
    ) -> Box<dyn Iterator<Item = Result<Bytes>> + '_> {
        let mut stream = self.client.download_chunks(namespace, chunks);
        Box::new(std::iter::from_fn(move || {
            let next = self.wait(async { stream.next().await.transpose() });
            Some(next.transpose()?.map(|(_, content)| content))
        }))
    }
}
