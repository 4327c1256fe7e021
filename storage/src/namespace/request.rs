//! From what a caller sent to what goes in the log. All checks that need no state are made here.

use serde::Serialize;
use tidemark_protocol::wire::{self, OnConflict};
use tidemark_protocol::{
    AccountId, Chunk, Code, EntryId, NamespaceId, Path, SessionId, limits, total_size,
};

use super::action::{Base, Commit, Op, Put, Spot};
use super::device::Report;
use super::{Action, AlbumOp, Author, Content, Manifest, Placement, Planned, Precondition, Target};
use super::{Progress, Stretch, dav};
use crate::control::{QuotaRound, check_label};
use crate::{Claim, Refusal};

type Result<T> = std::result::Result<T, Refusal>;

/// Pages in one command: about a megabyte.
const STAGED_PAGES: usize = 24;

const CONTENT_ROUTE: &str = "content";

/// Who is asking, and in which namespace.
#[derive(Clone)]
pub struct Asker {
    pub author: Author,
    pub namespace: NamespaceId,
    /// None if the namespace's owner has no quota.
    pub quota: Option<QuotaRound>,
}

/// An action, and the pages of its long manifests.
pub struct Prepared {
    pages: Vec<Vec<Chunk>>,
    action: Action,
}

impl Prepared {
    /// The actions that must be applied first, and then the one that gives the answer.
    pub fn into_actions(self) -> (Vec<Action>, Action) {
        (
            self.pages
                .chunks(STAGED_PAGES)
                .map(|pages| Action::StagePages(pages.to_vec()))
                .collect(),
            self.action,
        )
    }
}

impl From<Action> for Prepared {
    fn from(action: Action) -> Self {
        Self { pages: Vec::new(), action }
    }
}

/// A file whose content the server has just received.
pub struct Streamed {
    /// Its `chunks` are those of the content.
    pub put: wire::Put,
    pub precondition: Precondition,
    pub placements: Vec<Placement>,
    pub device: Option<String>,
    pub idempotency_key: Option<String>,
}

impl Asker {
    pub fn commit(&self, request: wire::Commit) -> Result<Prepared> {
        if request.ops.len() > limits::COMMIT_OPS {
            return too_large(format!("a commit has at most {} ops", limits::COMMIT_OPS));
        }
        let puts = request
            .ops
            .iter()
            .filter_map(|op| if let wire::Op::Put(put) = op { put.chunks.as_ref() } else { None });
        check_chunk_count(puts.map(Vec::len).sum())?;
        let mut pages = Vec::new();
        let ops: Vec<Op> = request
            .ops
            .into_iter()
            .map(|wire| op(wire, &mut pages).unwrap_or_else(Op::Malformed))
            .collect();
        let commit = Commit {
            author: self.author(request.device)?,
            quota: self.quota,
            claim: self.claim(request.idempotency_key, "commit", &ops)?,
            after: request.after_cursor,
            placements: Vec::new(),
            ops,
        };
        Ok(Prepared { pages, action: Action::Commit(commit) })
    }

    pub fn put(&self, streamed: Streamed) -> Result<Prepared> {
        self.put_as(streamed, Op::Put)
    }

    /// The same by WebDAV's rules. Only the content and the mtime count.
    pub fn dav_put(&self, streamed: Streamed, path: Path, guard: dav::Guard) -> Result<Prepared> {
        self.put_as(streamed, |Put { content, mtime, .. }| {
            Op::Dav(Box::new(dav::Request { path, guard, verb: dav::Verb::Put { content, mtime } }))
        })
    }

    pub fn dav(&self, request: dav::Request) -> Prepared {
        plain_commit(self.author.clone(), self.quota, vec![Op::Dav(Box::new(request))]).into()
    }

    fn put_as(&self, streamed: Streamed, op: impl FnOnce(Put) -> Op) -> Result<Prepared> {
        let mut pages = Vec::new();
        let put = put(streamed.put, streamed.precondition, &mut pages)?;
        let commit = Commit {
            author: self.author(streamed.device)?,
            quota: self.quota,
            claim: self.claim(streamed.idempotency_key, CONTENT_ROUTE, &put)?,
            after: None,
            placements: streamed.placements,
            ops: vec![op(put)],
        };
        Ok(Prepared { pages, action: Action::Commit(commit) })
    }

    /// The key of a streamed put, whose content is not known yet.
    pub fn put_key(&self, key: Option<String>) -> Result<Option<Claim>> {
        self.claim(key, CONTENT_ROUTE, &())
    }

    /// One commit's worth of a plan.
    pub fn planned(&self, steps: Vec<Planned>, device: Option<String>) -> Result<Prepared> {
        let ops = steps.into_iter().map(|step| step.op).collect();
        Ok(plain_commit(self.author(device)?, self.quota, ops).into())
    }

    /// `default_id` stands in for a `deviceId` that was left out.
    pub fn report(&self, report: wire::DeviceReport, default_id: String) -> Result<Action> {
        let id = check_label("a device's id", &report.device_id.unwrap_or(default_id))?.to_owned();
        let author = self.author(report.device)?;
        Ok(Action::Report(Report { id, author, cursor: report.cursor }))
    }

    pub fn album(&self, mut op: AlbumOp, idempotency_key: Option<String>) -> Result<Prepared> {
        if let AlbumOp::Create(name) | AlbumOp::Rename(_, name) = &mut op {
            *name = check_label("an album's name", name)?.to_owned();
        }
        let claim = self.claim(idempotency_key, "album", &op)?;
        Ok(Action::Album { author: self.author.clone(), claim, op }.into())
    }

    /// For the file `file_id`, or else for the request's path.
    pub fn open_session(
        &self,
        file_id: Option<EntryId>,
        request: wire::NewUploadSession,
    ) -> Result<Prepared> {
        let total = total_size(&request.chunks);
        if total != request.size {
            let detail =
                format!("size is {}, but the chunks' sizes add up to {total}", request.size);
            return Err(Refusal::new(Code::ChunkSizeMismatch, detail));
        }
        let wire = wire::Put {
            file_id,
            path: request.path.filter(|_| file_id.is_none()),
            base_version_id: request.base_version_id,
            on_conflict: request.on_conflict,
            chunks: Some(request.chunks),
            executable: request.executable,
            mtime: request.mtime,
            ..wire::Put::default()
        };
        let mut pages = Vec::new();
        let put = Box::new(put(wire, Precondition::default(), &mut pages)?);
        let claim = self.claim(request.idempotency_key, "open session", &put)?;
        let (author, quota) = (self.author(request.device)?, self.quota);
        Ok(Prepared { pages, action: Action::OpenSession { author, quota, claim, put } })
    }

    pub fn commit_session(
        &self,
        id: SessionId,
        request: wire::CommitUploadSession,
    ) -> Result<Prepared> {
        let manifest_hash = request.manifest_hash;
        let claim = self.claim(request.idempotency_key, "commit session", &(id, manifest_hash))?;
        let (account, quota) = (self.account(), self.quota);
        Ok(Action::CommitSession { id, account, quota, claim, manifest_hash }.into())
    }

    /// `request` has no chunks.
    pub fn open_resumable(&self, request: wire::Put, progress: Progress) -> Result<Prepared> {
        let request = wire::Put { chunks: Some(Vec::new()), ..request };
        let put = Box::new(put(request, Precondition::default(), &mut Vec::new())?);
        let (author, quota) = (self.author.clone(), self.quota);
        Ok(Action::OpenResumable { author, quota, put, progress: progress.into() }.into())
    }

    pub fn append(&self, stretch: Stretch) -> Prepared {
        Action::Append { account: self.account(), quota: self.quota, stretch: stretch.into() }
            .into()
    }

    fn account(&self) -> AccountId {
        self.author.account
    }

    fn author(&self, device: Option<String>) -> Result<Author> {
        let Some(device) = device else { return Ok(self.author.clone()) };
        Ok(Author {
            account: self.account(),
            device: check_label("a device's name", &device)?.into(),
        })
    }

    fn claim(
        &self,
        key: Option<String>,
        route: &str,
        request: &impl Serialize,
    ) -> Result<Option<Claim>> {
        key.map(|key| Claim::new(&key, (self.account(), Some(self.namespace), route), request))
            .transpose()
    }
}

pub(super) fn plain_commit(author: Author, quota: Option<QuotaRound>, ops: Vec<Op>) -> Action {
    Action::Commit(Commit { author, quota, claim: None, after: None, placements: Vec::new(), ops })
}

fn op(op: wire::Op, pages: &mut Vec<Vec<Chunk>>) -> Result<Op> {
    Ok(match op {
        wire::Op::Put(op) => Op::Put(put(op, Precondition::default(), pages)?),
        wire::Op::Mkdir(op) => Op::Mkdir(spot(op.parent_id, op.path)?),
        wire::Op::Move(op) => Op::Move {
            target: target(op.file_id, op.parent_id, op.path)?,
            base: Base { version: op.base_version_id, seq: op.base_seq },
            to: spot(op.to_parent_id, op.to)?,
        },
        wire::Op::Delete(op) => Op::Delete {
            target: target(op.file_id, op.parent_id, op.path)?,
            base: Base { version: op.base_version_id, seq: op.base_seq },
        },
        wire::Op::Restore(op) => Op::Restore {
            target: target(op.file_id, op.parent_id, op.path)?,
            base: Base { version: op.base_version_id, seq: op.base_seq },
            version: op.version_id,
            on_conflict: op.on_conflict.unwrap_or(if op.to.is_some() {
                OnConflict::Fail
            } else {
                OnConflict::Copy
            }),
            to: op.to.map(|to| spot(None, to)).transpose()?,
        },
    })
}

fn put(put: wire::Put, precondition: Precondition, pages: &mut Vec<Vec<Chunk>>) -> Result<Put> {
    let target = target(put.file_id, put.parent_id, put.path)?;
    let content = match (put.chunks, put.symlink_target) {
        (Some(chunks), None) => {
            check_chunk_count(chunks.len())?;
            chunks.iter().copied().try_for_each(check_chunk)?;
            Content::File(Manifest::new(chunks, pages))
        }
        (chunks, Some(link)) if chunks.as_ref().is_none_or(Vec::is_empty) => {
            if link.is_empty() || link.contains('\0') || link.len() > limits::SYMLINK_TARGET_BYTES {
                return invalid(format!(
                    "a symlink's target has 1 to {} bytes, none of them zero",
                    limits::SYMLINK_TARGET_BYTES
                ));
            }
            Content::Symlink(link)
        }
        _ => {
            return invalid(
                "a put takes either chunks or symlinkTarget; an empty file has \"chunks\": []",
            );
        }
    };
    // If-Match names the versions that may be replaced, which is what a base is for.
    let vouched = precondition.if_match.is_some() && put.base_version_id.is_none();
    let on_conflict =
        if vouched { OnConflict::Replace } else { put.on_conflict.unwrap_or_default() };
    Ok(Put {
        target,
        base: put.base_version_id,
        on_conflict,
        precondition,
        content,
        executable: put.executable,
        mtime: put.mtime,
    })
}

pub fn target(
    id: Option<EntryId>,
    parent: Option<EntryId>,
    path: Option<String>,
) -> Result<Target> {
    match (id, parent, path) {
        (Some(id), None, None) => Ok(Target::Id(id)),
        (None, parent, Some(path)) => spot(parent, path).map(Target::At),
        _ => invalid("name the entry either by fileId or by path"),
    }
}

fn spot(parent: Option<EntryId>, path: String) -> Result<Spot> {
    let path = Path::try_from(path)?;
    if path.is_empty() {
        return Err(Refusal::new(Code::InvalidName, "the path is empty"));
    }
    Ok(Spot { parent, path })
}

pub fn check_chunk(Chunk { hash, size }: Chunk) -> Result<()> {
    match size {
        0 => invalid(format!("chunk {hash} is empty; an empty file has no chunks")),
        1..=limits::CHUNK_BYTES => Ok(()),
        _ => too_large(format!(
            "chunk {hash} has {size} bytes, and the limit is {}",
            limits::CHUNK_BYTES
        )),
    }
}

pub fn check_chunk_count(count: usize) -> Result<()> {
    if count > limits::MANIFEST_CHUNKS {
        return too_large(format!(
            "a file or a commit names at most {} chunks",
            limits::MANIFEST_CHUNKS
        ));
    }
    Ok(())
}

fn invalid<T>(detail: impl Into<String>) -> Result<T> {
    Err(Refusal::new(Code::InvalidRequest, detail))
}

fn too_large<T>(detail: String) -> Result<T> {
    Err(Refusal::new(Code::TooLarge, detail))
}
