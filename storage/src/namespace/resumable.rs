//! Resumable uploads: sessions whose content comes in order, and is not known in advance.
//!
//! Each stretch is added only at the offset that it was sent for, so any node can take the next. The
//! last one is added together with the commit, so an upload that has all its bytes is published.

use serde::{Deserialize, Serialize};
use tidemark_protocol::{AccountId, Chunk, Code, SessionId, Time, limits, total_size};
use tidemark_raft::kv;

use super::action::{Op, Put};
use super::chunks::{self, Namer};
use super::log::Head;
use super::request::check_chunk_count;
use super::session::{self, Session};
use super::{Author, Committed, Content, Done, Manifest, Moment, Placement, Reader};
use super::{manifest, transaction};
use crate::control::QuotaRound;
use crate::error::{Result, refuse};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Progress {
    pub size: u64,
    pub offset: u64,
    /// As the client gave it.
    pub metadata: String,
    pub received_at: Time,
    /// The bytes after the last cut. They are cut again when more have come, so a file's chunks do
    /// not depend on how it was sent.
    pub uncut: Vec<Chunk>,
    /// Of one full page each.
    pages: Vec<Manifest>,
    tail: Vec<Chunk>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stretch {
    pub id: SessionId,
    pub offset: u64,
    /// These two follow the last cut, so they take the place of all that was uncut.
    pub cut: Vec<Chunk>,
    pub uncut: Vec<Chunk>,
    pub placements: Vec<Placement>,
}

/// How far an upload is.
#[derive(Serialize, Deserialize)]
pub struct Resumable {
    pub progress: Progress,
    pub committed: Option<Committed>,
}

impl Progress {
    pub fn new(size: u64, metadata: String) -> Self {
        Self { size, metadata, ..Self::default() }
    }

    pub(super) fn begun(self, received_at: Time) -> Self {
        Self { received_at, ..self }
    }

    /// All that has been received.
    pub(super) fn manifests(&self) -> Vec<Manifest> {
        let loose = Manifest::Short([&self.tail[..], &self.uncut].concat());
        self.pages.iter().cloned().chain([loose]).collect()
    }
}

/// Refuses now what the commit would refuse whatever the content.
pub(super) fn check_place(
    state: &dyn kv::Read,
    moment: Moment,
    head: Head,
    author: &Author,
    put: &Put,
) -> Result<()> {
    // No version has this content, so it is not taken for a repeat.
    let ops = vec![Op::Put(Put { content: Content::Symlink(String::new()), ..put.clone() })];
    transaction::run(&mut kv::Overlay::new(state), moment, head, (author, None), ops).map(drop)
}

fn find(
    state: &dyn kv::Read,
    head: &Head,
    owned: (SessionId, AccountId),
) -> Result<(Session, Progress)> {
    let mut session = session::find_any(state, head.keys(), owned)?;
    match session.progress.take() {
        Some(progress) => Ok((session, progress)),
        None => session::absent(owned.0),
    }
}

pub(super) fn append(
    state: &mut dyn kv::Write,
    moment: Moment,
    mut head: Head,
    (account, quota): (AccountId, Option<QuotaRound>),
    Stretch { id, offset, cut, uncut, placements }: Stretch,
) -> Result<Done> {
    let (keys, now) = (head.keys(), moment.clock.now);
    chunks::register(state, &mut head, now, &placements)?;
    let (mut session, mut progress) = find(state, &head, (id, account))?;
    if offset != progress.offset || session.committed.is_some() {
        let detail = format!("another request has taken the upload to {}", progress.offset);
        return refuse(Code::Conflict, detail);
    }
    let mut overlay = kv::Overlay::new(state);
    let added = Manifest::Short([&cut[..], &uncut].concat());
    if !chunks::name(&mut overlay, &mut head, (Namer::Session, now), &added)?.is_empty() {
        return refuse(Code::Unavailable, "some of that content has just been lost; send it again");
    }
    let mut spent = std::mem::replace(&mut progress.uncut, uncut);
    progress.offset = offset - total_size(&spent) + added.size();
    progress.received_at = now;
    // No commit will name these, and they must not use up the room for uncommitted uploads.
    spent.retain(|piece| !progress.uncut.contains(piece));
    chunks::name(&mut overlay, &mut head, (Namer::Version, now), &Manifest::Short(spent))?;
    head.save(&mut overlay)?;
    progress.tail.extend(cut);
    check_chunk_count(progress.pages.len() * limits::PAGE_CHUNKS + progress.tail.len())?;

    if progress.offset == progress.size {
        let content = Content::File(progress.close(&mut overlay, head, now)?);
        let head = keys.head().require(&overlay)?;
        let head = Head { open_sessions: head.open_sessions - 1, ..head };
        let ops = vec![Op::Put(Put { content, ..session.put.clone() })];
        let writer = (&session.author, quota);
        session.committed = Some(transaction::run(&mut overlay, moment, head, writer, ops)?);
    } else if progress.tail.len() >= limits::PAGE_CHUNKS {
        let (page, mut staged) = (progress.tail.drain(..limits::PAGE_CHUNKS).collect(), Vec::new());
        progress.pages.push(Manifest::new(page, &mut staged));
        manifest::stage(&mut overlay, head, now, staged)?;
    }
    session.progress = Some(progress);
    keys.session(id).put(&mut overlay, &session)?;
    overlay.into_changes().write_to(state);
    Ok(session.committed.map_or(Done::Nothing, Done::Committed))
}

impl Progress {
    /// Gives up its chunks as one manifest, and stages the pages that are new.
    fn close(&mut self, state: &mut dyn kv::Write, head: Head, now: Time) -> Result<Manifest> {
        let (mut chunks, mut pages) = (Vec::new(), Vec::new());
        for segment in self.manifests().iter().flat_map(Manifest::segments) {
            match segment.load(state, head.keys())? {
                Some(page) => chunks.extend(page),
                None => return refuse(Code::ChunksMissing, "a page of the manifest is gone"),
            }
        }
        let manifest = Manifest::new(chunks, &mut pages);
        if pages.len() > self.pages.len() {
            manifest::stage(state, head, now, pages.split_off(self.pages.len()))?;
        }
        (self.pages, self.tail, self.uncut) = Default::default();
        Ok(manifest)
    }
}

impl Reader<'_> {
    /// Without the chunks that have been cut.
    pub fn resumable(&self, id: SessionId, account: AccountId) -> Result<Resumable> {
        let (session, progress) = find(self.state, &self.head, (id, account))?;
        let progress = Progress { pages: Vec::new(), tail: Vec::new(), ..progress };
        Ok(Resumable { progress, committed: session.committed })
    }
}
