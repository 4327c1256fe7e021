//! Named checkpoints: those of outside consumers, and those of the server's own.

use serde::{Deserialize, Serialize};
use tidemark_protocol::{AccountId, Code, Cursor, Time, limits, wire};
use tidemark_raft::{Fault, kv};

use super::Reader;
use super::keys::Keys;
use super::log::Head;
use crate::error::{Result, refuse};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Consumer {
    /// None for the server's own.
    pub owner: Option<AccountId>,
    pub name: String,
    /// It needs no event up to here.
    pub cursor: Cursor,
    /// Whatever it needs to go on. Only the consumer reads this.
    pub state: String,
    /// Set when it is saved.
    pub saved_at: Time,
}

pub(super) fn save(state: &mut dyn kv::Write, head: Head, now: Time, new: Consumer) -> Result<()> {
    head.check_ancestor(state, new.cursor)?;
    let key = head.keys().consumers(new.owner.is_none());
    let mut all = key.get(state)?.unwrap_or_default();
    // An outside one is kept past that, so that it is told, and never starts afresh unawares.
    all.retain(|it| it.owner.is_some() || it.cursor.seq >= head.trimmed.seq);
    all.retain(|it| (it.owner, &it.name) != (new.owner, &new.name));
    let siblings = all.iter().filter(|it| it.owner.is_some() && it.owner == new.owner);
    if siblings.count() >= limits::CONSUMERS {
        let detail = format!("you have {} consumers here already; delete one", limits::CONSUMERS);
        return refuse(Code::TooLarge, detail);
    }
    all.push(Consumer { saved_at: now, ..new });
    Ok(key.put(state, &all)?)
}

pub(super) fn drop(
    state: &mut dyn kv::Write,
    keys: Keys,
    owner: AccountId,
    name: &str,
) -> Result<()> {
    let mut all = keys.consumers(false).get(state)?.unwrap_or_default();
    if all.extract_if(.., |it| it.owner == Some(owner) && it.name == name).count() == 0 {
        return refuse(Code::NotFound, format!("you have no consumer {name:?} here"));
    }
    Ok(keys.consumers(false).put(state, &all)?)
}

impl Reader<'_> {
    pub fn consumers(&self) -> Result<Vec<Consumer>, Fault> {
        let read = |are_own| self.keys().consumers(are_own).get(self.state);
        Ok([read(true)?, read(false)?].into_iter().flatten().flatten().collect())
    }

    pub fn consumers_of(&self, owner: AccountId) -> Result<wire::Consumers> {
        let own = self.consumers()?.into_iter().filter(|it| it.owner == Some(owner));
        let consumers = own.map(|Consumer { name, cursor, state, saved_at, .. }| wire::Consumer {
            name,
            cursor: state,
            behind: self.cursor().seq.0 - cursor.seq.0,
            expired: cursor.seq < self.head.trimmed.seq,
            saved_at,
        });
        Ok(wire::Consumers { consumers: consumers.collect() })
    }
}
