//! Files go up in one request, or by a session that spans nodes. A version that anyone can see must
//! download whole: at once, and again after the faults.
//!
//! A file's bytes follow from its number, which is its name, so a download needs no record to be
//! checked against.

use std::cell::Cell;
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use rand::RngExt;
use serde::Serialize;
use tidemark_client::{Client, PutContent};
use tidemark_protocol::wire::{Change, CommitUploadSession, NewUploadSession};
use tidemark_protocol::{Chunk, Code, Cursor, NamespaceId, Path, manifest_hash};
use tidemark_testbed::noise;

use super::{Actor, Counter, Workload, blame, odd_refusals};
use crate::history::Log;
use crate::service::Service;

/// Small, so that a session's file has several chunks and a large one has a paged manifest.
const BLOCK_BYTES: usize = 16 << 10;

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(tag = "f", content = "value", rename_all = "lowercase")]
enum Call {
    Put(u64),
    Session(u64),
    /// The next few versions that the feed shows.
    Download,
}

pub(super) struct Content {
    namespace: NamespaceId,
    /// A reply lists the files that came down wrong.
    log: Log<Call, Vec<String>>,
    files: Counter,
    downloaded: Cell<Cursor>,
}

impl Workload for Content {
    const NAME: &str = "content";

    async fn open(service: &Service, _: &std::path::Path) -> Result<Self> {
        let namespace = service.new_namespace(Self::NAME).await?;
        let downloaded = Cell::new(Cursor::start(namespace));
        Ok(Self { namespace, log: Log::default(), files: Counter::default(), downloaded })
    }

    async fn step(&self, actor: &mut Actor<'_>) {
        let call = match actor.rng.random_range(0..10) {
            0..2 => Call::Put(self.files.next()),
            2..4 => Call::Session(self.files.next()),
            _ => Call::Download,
        };
        let nodes = &actor.service.nodes;
        let other = &nodes[actor.rng.random_range(..nodes.len())];
        let request = async |node: &Client| match call {
            Call::Put(file) => {
                let options = PutContent::default();
                node.put_content(self.namespace, &path(file), bytes(file), options).await?;
                Ok(Vec::new())
            }
            Call::Session(file) => self.upload(other, node, file).await.map(|()| Vec::new()),
            Call::Download => self.download(node).await,
        };
        actor.perform(&self.log, call, request).await;
    }

    async fn check(&self, actor: &mut Actor<'_>) -> Result<Vec<String>> {
        // A node whose clock is wrong may honestly take a signed URL for an old one.
        let is_stale =
            |call: &Call, code| matches!((call, code), (Call::Session(_), Code::UrlExpired));
        let mut complaints = odd_refusals(&self.log.borrow(), is_stale);
        let feed = actor.service.feed(self.namespace).await?;
        for change in &feed {
            match self.is_whole(&actor.service.patient, change).await {
                Ok(true) => {}
                Ok(false) => complaints.push(format!("{} has the wrong bytes", change.path)),
                Err(error) if !error.is_retryable() => {
                    complaints.push(format!("{} does not download: {error}", change.path));
                }
                Err(error) => return Err(error).context(format!("cannot read {}", change.path)),
            }
        }
        for op in self.log.borrow().iter() {
            let is_visible = |file| feed.iter().any(|change| change.path == path(file).as_str());
            match (op.call, op.outcome.ok()) {
                (Call::Put(file) | Call::Session(file), Some(_)) if !is_visible(file) => {
                    complaints.push(blame(op, "acknowledged, but lost"));
                }
                (Call::Put(file) | Call::Session(file), None)
                    if !op.outcome.may_have_acted() && is_visible(file) =>
                {
                    complaints.push(blame(op, "said not to be done, but visible"));
                }
                (Call::Download, Some(wrong)) if !wrong.is_empty() => {
                    complaints.push(blame(op, format!("{wrong:?} had the wrong bytes")));
                }
                _ => {}
            }
        }
        Ok(complaints)
    }
}

impl Content {
    async fn upload(
        &self,
        first: &Client,
        last: &Client,
        file: u64,
    ) -> tidemark_client::Result<()> {
        let content = bytes(file);
        let chunks: Vec<_> = content.chunks(BLOCK_BYTES).map(Chunk::of).collect();
        let new = NewUploadSession {
            path: Some(path(file).to_string()),
            size: content.len() as u64,
            chunks: chunks.clone(),
            ..NewUploadSession::default()
        };
        let session = first.create_upload_session(self.namespace, new).await?;
        for (chunk, block) in chunks.iter().zip(content.chunks(BLOCK_BYTES)) {
            let mut wanted = session.missing_chunks.iter().zip(&session.signed_urls);
            if let Some((_, url)) = wanted.find(|(hash, _)| **hash == chunk.hash) {
                first.put_signed_chunk(url, content.slice_ref(block)).await?;
            }
        }
        let commit =
            CommitUploadSession { manifest_hash: manifest_hash(&chunks), idempotency_key: None };
        last.commit_upload_session(session.upload_session_id, commit).await.map(drop)
    }

    async fn download(&self, node: &Client) -> tidemark_client::Result<Vec<String>> {
        let page = node.changes(self.downloaded.get(), Some(2), Duration::ZERO).await?;
        self.downloaded.set(page.next_cursor);
        let mut wrong = Vec::new();
        for change in page.changes {
            if !self.is_whole(node, &change).await? {
                wrong.push(change.path);
            }
        }
        Ok(wrong)
    }

    async fn is_whole(&self, node: &Client, change: &Change) -> tidemark_client::Result<bool> {
        let Ok(file) = change.path.parse() else { return Ok(false) };
        let (_, got) =
            node.get_content(self.namespace, &path(file), change.version_id, None).await?;
        Ok(got == bytes(file))
    }
}

fn path(file: u64) -> Path {
    file.to_string().parse().expect("a number is a path")
}

fn bytes(file: u64) -> Bytes {
    let length = if file % 64 == 7 { 400_000 } else { file * 7919 % 40_000 };
    noise(file, length as usize).into()
}
