//! Collection, with a grace of seconds, races uploads, deduplication hits, deletes, restores, rewinds
//! and reads. No version that is retained may ever be unreadable, and in the end all else must be gone.
//!
//! Contents come from a small pool, so each keeps coming back while it is live, marked or just deleted.

use std::cell::{Cell, RefCell};
use std::collections::{HashSet, VecDeque};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use bytes::Bytes;
use futures::TryStreamExt;
use rand::RngExt;
use serde::Serialize;
use tidemark_client::{Client, PutContent};
use tidemark_protocol::wire::{self, Commit, GcCounts, OnConflict, Op, Outcome};
use tidemark_protocol::{Chunk, Code, EntryId, NamespaceId, Path, VersionId, manifest_hash};
use tidemark_testbed::noise;

use super::{Actor, Workload, blame, delete, odd_refusals};
use crate::history::Log;
use crate::service::{RECOVERY_LIMIT, Service, eventually, snapshot};

const RETENTION: Duration = Duration::from_secs(14);

/// Two leaders' clocks may each be 5 s off, so a version is surely retained only for this long.
const SURELY_RETAINED: Duration = Duration::from_secs(4);

const FILES: u64 = 8;
const CONTENTS: u64 = 120;

/// A content that a put stores in several steps.
const STREAMED: u64 = 6 << 20;

/// Cuts a content into enough chunks for a paged manifest.
const BLOCK_BYTES: usize = 100;

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(tag = "f", content = "value", rename_all = "lowercase")]
enum Call {
    /// A file, and its content.
    Put(u64, u64),
    /// The same, by chunks, and with a pause of this many milliseconds before the commit.
    Batch(u64, u64, u64),
    /// The same, by an upload session.
    Session(u64, u64, u64),
    Delete(u64),
    /// The file if it is deleted, and else its oldest version.
    Restore(u64),
    /// The namespace, by this many changes.
    Rewind(u64),
    /// The oldest and the newest of the file's versions, and one that was acknowledged just now.
    Read(u64),
    Collect,
}

pub(super) struct Collection {
    namespace: NamespaceId,
    /// A reply lists the retained versions that could not be read.
    log: Log<Call, Vec<String>>,
    /// Each with when it was sent.
    fresh: RefCell<VecDeque<(Instant, EntryId, VersionId)>>,
    collected: Cell<GcCounts>,
}

type Answer<T = ()> = tidemark_client::Result<T>;

impl Workload for Collection {
    const NAME: &str = "collection";
    const SETTINGS: &[(&str, &str)] = &[
        ("TIDEMARK_RETENTION", "14s"),
        ("TIDEMARK_GC_GRACE", "2s"),
        ("TIDEMARK_UPLOAD_EXPIRY", "1s"),
    ];

    async fn open(service: &Service, _: &std::path::Path) -> Result<Self> {
        let (namespace, client) = (service.new_namespace(Self::NAME).await?, &service.patient);
        let ops = vec![super::put_link("probe".into(), "x".into()), delete("probe".into())];
        client.commit(namespace, Commit { ops, ..Commit::default() }).await?;
        let trash = client.trash(namespace, None).await?;
        ensure!(
            trash.iter().all(|it| it.expires_at == it.deleted_at + RETENTION),
            "this workload needs nodes with the settings {:?}",
            Self::SETTINGS
        );
        Ok(Self {
            namespace,
            log: Log::default(),
            fresh: RefCell::default(),
            collected: Cell::default(),
        })
    }

    async fn step(&self, actor: &mut Actor<'_>) {
        let rng = &mut actor.rng;
        let (file, content) = (rng.random_range(..FILES), rng.random_range(..CONTENTS));
        let call = match rng.random_range(0..40) {
            0 if content < CONTENTS / 8 => Call::Put(file, STREAMED + content % 2),
            0..7 => Call::Put(file, content),
            7..9 => Call::Session(file, content, rng.random_range(..1500)),
            9..13 => {
                Call::Batch(file, content, rng.random_range(0..2) * rng.random_range(..3500u64))
            }
            13..16 => Call::Delete(file),
            16..19 => Call::Restore(file),
            19 => Call::Rewind(rng.random_range(1..60)),
            20..36 => Call::Read(file),
            _ => Call::Collect,
        };
        let request = async |node: &Client| match call {
            Call::Read(file) => self.read(node, file).await,
            Call::Rewind(changes) => self.rewind(node, changes).await,
            _ => self.write(node, call).await.map(|()| Vec::new()),
        };
        actor.perform(&self.log, call, request).await;
    }

    async fn check(&self, actor: &mut Actor<'_>) -> Result<Vec<String>> {
        let may_be = |call: &Call, code| match call {
            Call::Put(..) => false,
            Call::Batch(..) => code == Code::ChunksMissing,
            // It may expire, but while it lasts its chunks must.
            Call::Session(..) => matches!(code, Code::NotFound | Code::UrlExpired),
            Call::Delete(_) | Call::Restore(_) | Call::Read(_) => code == Code::NotFound,
            Call::Rewind(_) => code == Code::HistoryExpired,
            Call::Collect => code == Code::CollectionFailed,
        };
        let mut complaints = odd_refusals(&self.log.borrow(), may_be);
        for op in self.log.borrow().iter() {
            let unreadable = op.outcome.ok().into_iter().flatten();
            complaints.extend(unreadable.map(|what| blame(op, what)));
        }
        let client = &actor.service.patient;
        let report = client.verify(|_| {}).await?;
        complaints.extend(report.findings.iter().map(|it| format!("verify found {it:?}")));
        if complaints.is_empty() {
            // The traffic seldom leaves a file in the trash for a grace period, with content that
            // nothing else names. This one stays there, through pass after pass, until it expires.
            self.write(client, Call::Put(FILES, CONTENTS)).await?;
            self.write(client, Call::Delete(FILES)).await?;
            let drained = eventually(RECOVERY_LIMIT, async || {
                match self.read(client, FILES).await {
                    Err(error) if error.code() == Some(Code::NotFound) => {}
                    unreadable => complaints.extend(unreadable?),
                }
                if complaints.is_empty() { self.check_drained(client).await } else { Ok(()) }
            });
            let drained = drained.await;
            complaints.extend(drained.err().map(|error| format!("{error:#}")));
            ensure!(self.collected.get().chunks_deleted > 0, "no pass was seen to delete anything");
        }
        Ok(complaints)
    }
}

impl Collection {
    async fn write(&self, node: &Client, call: Call) -> Answer {
        let (sent, namespace) = (Instant::now(), self.namespace);
        let commit = async |op| {
            let commit = Commit { ops: vec![op], ..Commit::default() };
            node.commit(namespace, commit).await.map(|mut it| it.results.remove(0))
        };
        let on_conflict = Some(OnConflict::Replace);
        let Outcome { file_id, file_version_id, .. } = match call {
            Call::Put(file, content) => {
                let options =
                    PutContent { on_conflict: OnConflict::Replace, ..PutContent::default() };
                node.put_content(namespace, &path(file), bytes(content), options).await?
            }
            Call::Batch(file, content, pause_ms) => {
                let content = bytes(content);
                let block = |block| (Chunk::of(block), content.slice_ref(block));
                let blocks: Vec<_> = content.chunks(BLOCK_BYTES).map(block).collect();
                let chunks = Some(blocks.iter().map(|(chunk, _)| *chunk).collect());
                node.upload_missing(namespace, blocks).await?;
                tokio::time::sleep(Duration::from_millis(pause_ms)).await;
                let path = Some(path(file).to_string());
                commit(Op::Put(wire::Put { path, chunks, on_conflict, ..Default::default() }))
                    .await?
            }
            Call::Delete(file) => commit(delete(path(file).to_string())).await?,
            Call::Restore(file) => {
                let history = node.history(namespace, &path(file), None).await?;
                let oldest = history.versions.last().filter(|_| !history.deleted);
                let (file_id, version_id) =
                    (Some(history.file_id), oldest.map(|it| it.version.file_version_id));
                commit(Op::Restore(wire::Restore {
                    file_id,
                    version_id,
                    on_conflict,
                    ..Default::default()
                }))
                .await?
            }
            Call::Session(file, content, pause_ms) => {
                let (content, path) = (bytes(content), Some(path(file).to_string()));
                let (size, chunks) = (content.len() as u64, vec![Chunk::of(&content)]);
                let end = wire::CommitUploadSession {
                    manifest_hash: manifest_hash(&chunks),
                    idempotency_key: None,
                };
                let new = wire::NewUploadSession {
                    path,
                    size,
                    chunks,
                    on_conflict,
                    ..Default::default()
                };
                let session = node.create_upload_session(namespace, new).await?;
                for url in &session.signed_urls {
                    node.put_signed_chunk(url, content.clone()).await?;
                }
                tokio::time::sleep(Duration::from_millis(pause_ms)).await;
                node.commit_upload_session(session.upload_session_id, end).await?
            }
            Call::Rewind(_) | Call::Read(_) | Call::Collect => {
                return self.collect(node).await.map(drop);
            }
        };
        self.fresh.borrow_mut().extend(file_version_id.map(|version| (sent, file_id, version)));
        Ok(())
    }

    async fn rewind(&self, node: &Client, changes: u64) -> Answer<Vec<String>> {
        let mut seq = node.namespace(self.namespace).await?.cursor.seq;
        seq.0 = seq.0.saturating_sub(changes);
        let rewind = wire::Rewind { seq: Some(seq), ..Default::default() };
        let failures = node.rewind(self.namespace, &rewind).await?.result.failures.into_iter();
        let lost = failures.filter(|failure| failure.code == Code::ChunksMissing);
        Ok(lost
            .map(|failure| format!("{} cannot be rewound: {}", failure.path, failure.detail))
            .collect())
    }

    async fn collect(&self, node: &Client) -> Answer<GcCounts> {
        let counts = node.gc().await?.counts;
        self.collected.update(|mut all| {
            all += counts;
            all
        });
        Ok(counts)
    }

    async fn read(&self, node: &Client, file: u64) -> Answer<Vec<String>> {
        let mut unreadable = Vec::new();
        self.fresh.borrow_mut().retain(|(sent, ..)| sent.elapsed() < SURELY_RETAINED);
        let oldest_fresh = self.fresh.borrow().front().copied();
        if let Some((sent, file, version)) = oldest_fresh
            && let Some(why) = self.fault_of(node, file, version).await?
            && sent.elapsed() < SURELY_RETAINED
        {
            return Ok(vec![format!("{version}, which is seconds old, {why}")]);
        }
        let history = node.history(self.namespace, &path(file), None).await?;
        for past in [history.versions.last(), history.versions.first()].into_iter().flatten() {
            let version = past.version.file_version_id;
            let Some(why) = self.fault_of(node, history.file_id, version).await? else { continue };
            // It may have expired meanwhile, but then it is not listed afterwards.
            let listed = node.history_by_id(history.file_id, None).await?.versions;
            if listed.iter().any(|it| it.version.file_version_id == version) {
                unreadable.push(format!("{version} is retained, and {why}"));
            }
        }
        Ok(unreadable)
    }

    /// Why a version does not come down whole, if it does not.
    async fn fault_of(
        &self,
        node: &Client,
        file: EntryId,
        version: VersionId,
    ) -> Answer<Option<String>> {
        let download = async {
            let manifest = node.download_manifest(file, Some(version), None).await?;
            let chunks = node.download_chunks(self.namespace, manifest.chunks);
            chunks.map_ok(|(_, content)| content.to_vec()).try_concat().await
        };
        match download.await {
            Ok(got) if got == bytes((got.len() as u64).saturating_sub(SMALLEST)) => Ok(None),
            Ok(_) => Ok(Some("has the wrong bytes".to_owned())),
            Err(error) if error.is_retryable() => Err(error),
            Err(error) => Ok(Some(format!("does not download: {error}"))),
        }
    }

    /// Runs a pass, and succeeds if only the current files' chunks are left, and the store holds no orphan.
    async fn check_drained(&self, client: &Client) -> Result<()> {
        let counts = self.collect(client).await?;
        let mut live = HashSet::new();
        for entry in snapshot(client, self.namespace).await?.1 {
            let Some(version) = entry.version else { continue };
            live.extend(client.manifest(entry.file_id, &version).await?);
            let fault = self.fault_of(client, entry.file_id, version.file_version_id).await?;
            ensure!(
                fault.is_none(),
                "{} is current, and {}",
                entry.path,
                fault.unwrap_or_default()
            );
        }
        let live: u64 = live.iter().map(|chunk| u64::from(chunk.size)).sum();
        let held = client.usage(self.namespace).await?.unique_bytes;
        ensure!(held == live, "the index holds {held} bytes, and {live} are live");
        ensure!(
            counts.chunks_deleted + counts.objects_deleted + counts.orphan_bytes == 0,
            "collection does not come to rest"
        );
        Ok(())
    }
}

fn path(file: u64) -> Path {
    format!("folder-{}/{file}", file % 2).parse().expect("it is a path")
}

const SMALLEST: u64 = 2000;

/// Its length tells which it is.
fn bytes(content: u64) -> Bytes {
    noise(content, (SMALLEST + content) as usize).into()
}
