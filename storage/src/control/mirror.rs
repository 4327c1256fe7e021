//! The accounts' part in keeping a copy in another region; see [`crate::region`].
//!
//! A namespace's record names its shard, which differs between the regions. So whoever proposes
//! another region's writes first passes them through [`rehouse`].

use bytes::Bytes;
use tidemark_protocol::{Cursor, NamespaceId, Seq};
use tidemark_raft::{Fault, GroupId, codec, kv};

use super::records::keys;
use super::{Command, Namespace, count_in, count_out, pairing};
use crate::error::Result;
use crate::namespace::Manifest;
use crate::record::Key;
use crate::region::{Position, Post, Recorder, Shelf, Standing, Subject, Ward, Write};
use crate::{Clock, receipt};

/// The clock, receipts, identity, topology, tickets, loads, passes, remains, the audit log, rebuilds
/// and the pairing.
const LOCAL: &[u8] = &[0, 1, 2, 9, 10, 11, 13, 19, 22, 23, 24, 50, pairing::TABLE];

pub(crate) fn is_copied(key: &[u8]) -> bool {
    key.first().is_some_and(|table| !LOCAL.contains(table))
}

pub(crate) fn shelf() -> Shelf {
    Shelf(vec![pairing::TABLE, b's'])
}

fn is_namespace(key: &[u8]) -> bool {
    key.starts_with(&keys::namespaces().into_bytes())
}

/// Gives a namespace's record the shard that `choose` says, and returns it. Other pairs stay.
pub fn rehouse(
    key: &[u8],
    value: &mut Bytes,
    choose: impl FnOnce(NamespaceId) -> Result<GroupId, Fault>,
) -> Result<Option<Namespace>, Fault> {
    if !is_namespace(key) {
        return Ok(None);
    }
    let theirs: Namespace = codec::decode(value)?;
    let namespace = Namespace { shard: choose(theirs.id)?, ..theirs };
    *value = codec::encode(&namespace)?.into();
    Ok(Some(namespace))
}

pub(crate) struct Accounts(pub(super) Post);

impl Accounts {
    fn key() -> Key<Post> {
        Key::new(pairing::TABLE).and(b"p")
    }

    pub(crate) fn read(state: &dyn kv::Read) -> Result<Self, Fault> {
        Ok(Self(Self::key().get(state)?.unwrap_or_default()))
    }

    /// Under the latest reign.
    pub(super) fn admit(state: &mut dyn kv::Write) -> Result<Self> {
        let mut accounts = Self::read(state)?;
        let post = accounts.0.under(pairing::read(state)?.reign)?;
        if post != accounts.0 {
            accounts.0.replace(state, Subject::Accounts, post);
            accounts.save(state)?;
        }
        Ok(accounts)
    }

    /// Runs a command that only the home may, and notes what it wrote.
    pub(super) fn noting<T>(
        mut self,
        state: &mut dyn kv::Write,
        command: Command,
        run: impl FnOnce(&mut dyn kv::Write, Command) -> Result<T>,
    ) -> Result<T> {
        self.0.check_home(Subject::Accounts)?;
        if !self.0.takes_notes() {
            return run(state, command);
        }
        let cause = codec::encode(&command)?.into();
        let mut recorder = Recorder::new(state, |key| is_copied(key) || receipt::is_key(key));
        let (done, writes) = (run(&mut recorder, command)?, recorder.into_writes());
        if !writes.is_empty() {
            self.0.journal.append(state, &shelf(), Seq(0)..Seq(0), (writes, cause))?;
            self.save(state)?;
        }
        Ok(done)
    }
}

impl Ward for Accounts {
    fn subject(&self) -> Subject {
        Subject::Accounts
    }

    fn standing(&self) -> Standing {
        let events = Cursor::start(NamespaceId::default());
        let position = Position { events, event_bytes: 0, notes: self.0.journal.last };
        Standing { post: self.0, position, damaged_chunks: 0 }
    }

    fn post(&mut self) -> &mut Post {
        &mut self.0
    }

    fn append(&mut self, _: &mut dyn kv::Write, _: &Clock, _: Bytes) -> Result<()> {
        Err(Fault::Inconsistent("the accounts have no events".into()).into())
    }

    fn require(&mut self, _: &mut dyn kv::Write, _: &Clock, _: &Manifest) -> Result<()> {
        Err(Fault::Inconsistent("the accounts have no content".into()).into())
    }

    fn write(&mut self, state: &mut dyn kv::Write, clock: &Clock, write: Write) -> Result<()> {
        if is_namespace(write.key()) {
            match (Key::<Namespace>::under(write.key()).get(state)?, &write) {
                (None, Write::Put(_, new)) => count_in(state, &codec::decode(new)?)?,
                (Some(old), Write::Delete(_)) => count_out(state, clock, &old)?,
                _ => {}
            }
        }
        receipt::mirror(state, clock, write);
        Ok(())
    }

    fn adopt(&mut self, _: &mut dyn kv::Write, _: &[u8]) -> Result<()> {
        Ok(())
    }

    fn save(&self, state: &mut dyn kv::Write) -> Result<(), Fault> {
        Self::key().put(state, &self.0)
    }
}
