//! Change capture: records and named checkpoints for outside consumers, and content for our own.

use std::time::Duration;

use bytes::Bytes;
use tidemark_protocol::{Chunk, Code, Cursor, EntryId, Problem, Time, VersionId, wire};
use tidemark_storage::control::check_label;
use tidemark_storage::namespace::{Action, Capture, Consumer};
use tokio::time::Instant;

use super::{Access, Download, Result, Scope, query};

/// Where a reader of records begins.
pub(crate) enum Start {
    Beginning,
    At(Capture),
    /// At the checkpoint of the caller's consumer of this name.
    Saved(String),
}

/// These change no file, so leave to read is enough.
impl Access {
    /// If there are no records, waits up to `wait` for some.
    pub(crate) async fn records(
        &self,
        start: Start,
        limit: usize,
        wait: Duration,
    ) -> Result<wire::Records> {
        let next = match start {
            Start::Beginning => Cursor::start(self.id()).into(),
            Start::At(next) => next,
            Start::Saved(name) => self.consumer(&name).await?.cursor.parse()?,
        };
        let (deadline, mut access) = (Instant::now() + wait, self.clone());
        loop {
            let page = access.ask(query::Records { next: next.clone(), limit }).await?;
            let is_woken = page.records.is_empty() && Instant::now() < deadline && {
                let past = self.wait_past(page.head);
                let woken = self.scope.service.park(&access.caller, deadline, past).await?;
                access = access.confirm().await?;
                woken
            };
            if !is_woken {
                let has_more = page.next.cursor != page.head;
                return Ok(wire::Records {
                    records: page.records,
                    next_cursor: page.next.to_string(),
                    has_more,
                });
            }
        }
    }

    pub(crate) async fn consumers(&self) -> Result<wire::Consumers> {
        self.ask(query::Consumers { owner: self.caller.account.id }).await
    }

    async fn consumer(&self, name: &str) -> Result<wire::Consumer> {
        let found = self.consumers().await?.consumers.into_iter().find(|it| it.name == name.trim());
        let detail = || format!("you have no consumer {name:?} here; save a checkpoint to make it");
        found.ok_or_else(|| Problem::new(Code::NotFound, detail()))
    }

    pub(crate) async fn save_consumer(
        &self,
        name: &str,
        at: wire::Checkpoint,
    ) -> Result<wire::Consumer> {
        let (name, next) =
            (check_label("a consumer's name", name)?, at.cursor.trim().parse::<Capture>()?);
        let consumer = Consumer {
            owner: Some(self.caller.account.id),
            name: name.to_owned(),
            cursor: next.cursor,
            state: next.to_string(),
            saved_at: Time::default(),
        };
        self.scope.propose(Action::SaveConsumer(consumer)).await?;
        self.consumer(name).await
    }

    pub(crate) async fn drop_consumer(&self, name: &str) -> Result<()> {
        let (owner, name) = (self.caller.account.id, name.trim().to_owned());
        self.scope.propose(Action::DropConsumer { owner, name }).await.map(drop)
    }
}

impl Scope {
    /// The first chunks, which hold at least `bytes` if the file does. None if it has expired.
    pub(crate) async fn chunks_of(
        &self,
        file: EntryId,
        version: &wire::Version,
        bytes: u64,
    ) -> Result<Vec<Chunk>> {
        if let Some(chunks) = &version.chunks {
            return Ok(chunks.clone());
        }
        let read = async {
            let version = self.ask(query::AnyVersion { file, id: version.file_version_id }).await?;
            let (mut chunks, mut size) = (Vec::new(), 0);
            for segment in version.content.manifest().segments() {
                if size < bytes {
                    size += segment.size();
                    chunks.extend(self.ask(query::Chunks { segment }).await?);
                }
            }
            Ok::<_, Problem>(chunks)
        };
        read.await.or_else(|problem| {
            if problem.code == Code::NotFound { Ok(Vec::new()) } else { Err(problem) }
        })
    }

    /// One that is damaged or has expired fails alone.
    pub(crate) async fn read_chunks(&self, chunks: &[Chunk]) -> Result<Vec<Result<Bytes>>> {
        if chunks.is_empty() {
            return Ok(Vec::new());
        }
        let hashes = chunks.iter().map(|chunk| chunk.hash).collect();
        let places = self.ask_gently(query::Places { hashes }).await?;
        let mut contents =
            self.examine(&Vec::from_iter(places.iter().flatten().copied())).await?.into_iter();
        let expired = || Err(Problem::new(Code::NotFound, "this content has expired"));
        Ok(places
            .iter()
            .map(|place| place.and_then(|_| contents.next()).unwrap_or_else(expired))
            .collect())
    }

    pub(crate) async fn content_of(&self, file: EntryId, id: VersionId) -> Result<Download> {
        self.read_whole(&self.ask(query::AnyVersion { file, id }).await?).await
    }
}
