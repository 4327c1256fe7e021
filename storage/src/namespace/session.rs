//! Upload sessions: a put that waits for its chunks. What is still missing is never stored; it is
//! read off the chunk index, so any node can go on with any upload.

use serde::{Deserialize, Serialize};
use tidemark_protocol::{AccountId, Code, Hash, SessionId, Time};
use tidemark_raft::kv;

use super::action::{Op, Put};
use super::keys::Keys;
use super::log::Head;
use super::tree::Tree;
use super::{Author, Committed, Manifest, Moment, Target, chunks, transaction};
use crate::error::{Result, refuse};

#[derive(Serialize, Deserialize)]
pub struct Session {
    pub id: SessionId,
    author: Author,
    put: Put,
    pub opened_at: Time,
    /// Kept until the session expires, so that it commits once whatever keys are used.
    pub committed: Option<Committed>,
}

impl Session {
    pub fn manifest(&self) -> &Manifest {
        self.put.content.manifest()
    }
}

pub(super) fn open(
    state: &mut dyn kv::Write,
    moment: Moment,
    mut head: Head,
    author: Author,
    put: Put,
) -> Result<SessionId> {
    let keys = head.keys();
    if let Target::Id(id) = put.target
        && (Tree { state, keys, case: head.case }).entry(id)?.is_folder()
    {
        return refuse(Code::NotAFile, format!("{id} is a folder"));
    }
    for segment in put.content.manifest().segments() {
        // Refuses a wrong size now, while the idempotency key is still free.
        chunks::missing(state, keys, &segment.load(state, keys)?.unwrap_or_default())?;
    }
    head.sessions_opened = head.sessions_opened.next();
    head.save(state)?;
    let id = SessionId { namespace: keys.0, seq: head.sessions_opened, era: moment.era };
    keys.session(id)
        .put(state, &Session { id, author, put, opened_at: moment.clock.now, committed: None })?;
    Ok(id)
}

/// To any other account, a session does not exist.
pub(super) fn find(
    state: &dyn kv::Read,
    keys: Keys,
    (id, account): (SessionId, AccountId),
) -> Result<Session> {
    match keys.session(id).get(state)? {
        Some(session) if session.id == id && session.author.account == account => Ok(session),
        _ => refuse(
            Code::NotFound,
            format!("there is no upload session {id}; it may have expired, so open another"),
        ),
    }
}

pub(super) fn commit(
    state: &mut dyn kv::Write,
    moment: Moment,
    head: Head,
    owned: (SessionId, AccountId),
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
    let committed =
        transaction::run(state, moment, head, &session.author, vec![Op::Put(session.put.clone())])?;
    session.committed = Some(committed.clone());
    keys.session(session.id).put(state, &session)?;
    Ok(committed)
}
