//! Upload sessions: a put that waits for its chunks. What is still missing is never stored; it is
//! read off the chunk index, so any node can go on with any upload.

use serde::{Deserialize, Serialize};
use tidemark_protocol::{AccountId, Code, Hash, SessionId, Time, limits};
use tidemark_raft::kv;

use super::action::{Op, Put};
use super::chunks::Namer;
use super::keys::Keys;
use super::log::Head;
use super::{
    Author, Committed, Manifest, Moment, Progress, Room, Target, chunks, quota, transaction,
};
use crate::control::QuotaRound;
use crate::error::{Result, refuse};

#[derive(Serialize, Deserialize)]
pub struct Session {
    pub id: SessionId,
    pub(super) author: Author,
    pub(super) put: Put,
    pub opened_at: Time,
    /// Of a resumable upload, whose put has no content.
    pub(super) progress: Option<Progress>,
    /// Kept until the session expires, so that it commits once whatever keys are used.
    pub committed: Option<Committed>,
}

impl Session {
    /// What it names, unless it has been committed.
    pub(super) fn awaited(&self) -> Vec<Manifest> {
        match (&self.committed, &self.progress) {
            (Some(_), _) => Vec::new(),
            (None, Some(progress)) => progress.manifests(),
            (None, None) => vec![self.manifest().clone()],
        }
    }

    pub fn manifest(&self) -> &Manifest {
        self.put.content.manifest()
    }
}

pub(super) fn open(
    state: &mut dyn kv::Write,
    moment: Moment,
    mut head: Head,
    (author, quota): (Author, Option<QuotaRound>),
    put: Put,
    progress: Option<Progress>,
) -> Result<SessionId> {
    let (keys, tree) = (head.keys(), head.tree(state));
    if let Target::Id(id) = put.target
        && tree.entry(id)?.version().is_none()
    {
        return refuse(Code::NotAFile, format!("{id} is a folder"));
    }
    if head.open_sessions >= limits::OPEN_SESSIONS {
        let detail = format!(
            "a namespace has at most {} open upload sessions; commit or abort some",
            limits::OPEN_SESSIONS
        );
        return refuse(Code::TooLarge, detail);
    }
    if let Some(round) = quota {
        let size = progress.as_ref().map_or(put.content.size(), |progress| progress.size);
        let growth = size.saturating_sub(quota::replaceable(tree, &put.target)?);
        Room::of(&head, state, round)?.check("the file", growth)?;
    }
    // This also refuses a wrong size now, while the idempotency key is still free.
    chunks::name(state, &mut head, (Namer::Session, moment.clock.now), put.content.manifest())?;
    head.open_sessions += 1;
    head.sessions_opened = head.sessions_opened.next();
    head.save(state)?;
    let id = SessionId { namespace: keys.0, seq: head.sessions_opened, era: moment.era };
    let opened_at = moment.clock.now;
    let progress = progress.map(|progress| progress.begun(opened_at));
    keys.session(id)
        .put(state, &Session { id, author, put, opened_at, progress, committed: None })?;
    Ok(id)
}

/// One that is not resumable.
pub(super) fn find(
    state: &dyn kv::Read,
    keys: Keys,
    owned: (SessionId, AccountId),
) -> Result<Session> {
    let session = find_any(state, keys, owned)?;
    if session.progress.is_none() { Ok(session) } else { absent(owned.0) }
}

/// To any other account, a session does not exist.
pub(super) fn find_any(
    state: &dyn kv::Read,
    keys: Keys,
    (id, account): (SessionId, AccountId),
) -> Result<Session> {
    match keys.session(id).get(state)? {
        Some(session) if session.id == id && session.author.account == account => Ok(session),
        _ => absent(id),
    }
}

pub(super) fn absent<T>(id: SessionId) -> Result<T> {
    let detail = format!("there is no upload session {id}; it may have expired, so open another");
    refuse(Code::NotFound, detail)
}

pub(super) fn commit(
    state: &mut dyn kv::Write,
    moment: Moment,
    head: Head,
    owned: (SessionId, AccountId),
    quota: Option<QuotaRound>,
    manifest_hash: Hash,
) -> Result<Committed> {
    let keys = head.keys();
    let mut session = find(state, keys, owned)?;
    let expected = session.manifest().hash();
    if manifest_hash != expected {
        return refuse(
            Code::ManifestMismatch,
            format!("the session's chunks hash to {expected}, not {manifest_hash}"),
        );
    }
    if let Some(committed) = session.committed {
        return Ok(committed);
    }
    let head = Head { open_sessions: head.open_sessions - 1, ..head };
    let ops = vec![Op::Put(session.put.clone())];
    let committed = transaction::run(state, moment, head, (&session.author, quota), ops)?;
    session.committed = Some(committed.clone());
    keys.session(session.id).put(state, &session)?;
    Ok(committed)
}

/// Says whether there was one. The caller saves the head.
pub(super) fn end(state: &mut dyn kv::Write, head: &mut Head, id: SessionId) -> Result<bool> {
    let Some(session) = head.keys().session(id).get(state)? else { return Ok(false) };
    head.open_sessions -= u32::from(session.committed.is_none());
    head.keys().session(id).delete(state);
    Ok(true)
}
