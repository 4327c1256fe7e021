//! Where a group's keys live in the state family.
//!
//! | Key, after the group's id | Value |
//! |---|---|
//! | 0 or 1, a machine's key | the machine's value, in that slot |
//! | 2 | [`Applied`], which names the slot in use |
//!
//! A snapshot is copied into the spare slot, and one write then makes it the state.

use std::sync::Arc;

use parking_lot::{Mutex, RwLock};
use rocksdb::{ReadOptions, WriteBatch};
use serde::{Deserialize, Serialize};

use super::View;
use super::recent::Recent;
use crate::db::{self, Db};
use crate::kv::{Changes, Pair, Read};
use crate::record::Record;
use crate::types::{LeaderId, LogId, SnapshotMeta};
use crate::{Fault, GroupId, NodeId};

const APPLIED: u8 = 2;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Slot {
    #[default]
    A = 0,
    B = 1,
}

/// How far the state has come. It is written in the same batch as the effects that it counts.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Applied {
    pub slot: Slot,
    pub meta: SnapshotMeta,
}

/// How much of a snapshot has arrived.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Staged {
    pub transfer: u64,
    pub pages: u64,
}

/// The prefix of one slot of one group.
#[derive(Clone, Copy)]
pub(super) struct Keys([u8; 5]);

/// One group's state. Any thread may take views; only the group's apply thread writes the
/// slot in use.
pub(crate) struct Space {
    db: Arc<Db>,
    pub(super) group: GroupId,
    /// What the spare slot holds. Whoever writes that slot holds the lock.
    pub staging: Arc<tokio::sync::Mutex<Option<Staged>>>,
    /// Held while a view is taken, so that the slot is not cleared first.
    slot: RwLock<Slot>,
    /// Only the apply thread takes it.
    recent: Mutex<Recent>,
}

/// The latest state, for the thread that writes it.
pub(super) struct Latest<'a> {
    db: &'a Db,
    keys: Keys,
    options: ReadOptions,
    recent: &'a Mutex<Recent>,
}

impl Applied {
    pub(crate) fn read(db: &Db, group: GroupId) -> Result<Self, Fault> {
        Ok(db.load(db.state(), &db::prefix(group, APPLIED))?.unwrap_or_default())
    }
}

impl Slot {
    fn other(self) -> Self {
        match self {
            Self::A => Self::B,
            Self::B => Self::A,
        }
    }
}

impl Keys {
    pub(super) fn full(self, key: &[u8]) -> Vec<u8> {
        [&self.0, key].concat()
    }

    pub(super) fn strip(self, full: &[u8]) -> &[u8] {
        &full[self.0.len()..]
    }

    /// The first full key past all those under `prefix`.
    pub(super) fn end(self, prefix: &[u8]) -> Vec<u8> {
        let mut end = self.full(prefix);
        while end.pop_if(|byte| *byte == u8::MAX).is_some() {}
        *end.last_mut().expect("a slot's byte is not 0xff") += 1;
        end
    }

    pub(super) fn get(
        self,
        db: &Db,
        key: &[u8],
        options: &ReadOptions,
    ) -> Result<Option<Vec<u8>>, Fault> {
        let value = db.rocks.get_pinned_cf_opt(db.state(), self.full(key), options)?;
        Ok(value.map(|value| value.to_vec()))
    }
}

impl Space {
    /// Also clears what a crash left of a snapshot's installation.
    pub(crate) fn open(db: Arc<Db>, group: GroupId) -> Result<Self, Fault> {
        let slot = RwLock::new(Applied::read(&db, group)?.slot);
        let space = Self { db, group, slot, staging: Arc::default(), recent: Mutex::default() };
        space.clear_spare()?;
        Ok(space)
    }

    pub(super) fn applied(&self) -> Result<Applied, Fault> {
        Applied::read(&self.db, self.group)
    }

    pub(crate) fn view(&self) -> View {
        let slot = self.slot.read();
        View::new(self.db.clone(), self.keys(*slot))
    }

    pub(super) fn latest(&self) -> Latest<'_> {
        Latest {
            db: &self.db,
            keys: self.keys(*self.slot.read()),
            options: ReadOptions::default(),
            recent: &self.recent,
        }
    }

    /// Writes the effects of some entries and the new position, as one, without an fsync.
    pub(super) fn commit(&self, changes: Changes, applied: &Applied) -> Result<(), Fault> {
        let (family, keys) = (self.db.state(), self.keys(applied.slot));
        // In key order, each insertion walks much the same path through the memtable as the last.
        let mut sorted = Vec::from_iter(changes.keys);
        sorted.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));

        let size = |(key, value): &(Vec<u8>, Option<Vec<u8>>)| {
            16 + key.len() + value.as_ref().map_or(0, Vec::len)
        };
        let mut batch =
            WriteBatch::with_capacity_bytes(256 + sorted.iter().map(size).sum::<usize>());
        let mut recent = self.recent.lock();
        for (key, value) in sorted {
            match &value {
                Some(value) => batch.put_cf(family, keys.full(&key), value),
                None => batch.delete_cf(family, keys.full(&key)),
            }
            recent.update(&key, value);
        }
        for prefix in changes.retired {
            *recent = Recent::default();
            batch.delete_range_cf(family, keys.full(&prefix), keys.end(&prefix));
        }
        self.put_applied(&mut batch, applied)?;
        Ok(self.db.rocks.write(batch)?)
    }

    /// Writes pairs as the effect of an entry that no log holds, so that another replica can get them
    /// only by a snapshot.
    pub(crate) fn seed(&self, pairs: &[Pair], node: NodeId) -> Result<(), Fault> {
        let mut applied = Applied::default();
        applied.meta.last_log_id = Some(LogId::new(LeaderId { term: 1, node_id: node }, 1));
        let (keys, mut batch) = (self.keys(applied.slot), WriteBatch::new());
        pairs.iter().for_each(|(key, value)| batch.put_cf(self.db.state(), keys.full(key), value));
        self.put_applied(&mut batch, &applied)?;
        Ok(self.db.rocks.write(batch)?)
    }

    pub(super) fn spare(&self) -> Slot {
        self.slot.read().other()
    }

    pub(crate) fn clear_spare(&self) -> Result<(), Fault> {
        self.clear(self.spare())
    }

    /// Copies a page of a snapshot into the spare slot. The state is untouched.
    pub(crate) fn stage_page(
        &self,
        pairs: &[(impl AsRef<[u8]>, impl AsRef<[u8]>)],
    ) -> Result<(), Fault> {
        let (keys, mut batch) = (self.keys(self.spare()), WriteBatch::new());
        for (key, value) in pairs {
            batch.put_cf(self.db.state(), keys.full(key.as_ref()), value);
        }
        Ok(self.db.rocks.write(batch)?)
    }

    /// Adds the writes that leave nothing of a stopped replica's state.
    pub(crate) fn erase(&self, batch: &mut WriteBatch) {
        let key = |kind| db::prefix(self.group, kind);
        batch.delete_range_cf(self.db.state(), key(0), key(APPLIED + 1));
        *self.slot.write() = Slot::default();
        *self.recent.lock() = Recent::default();
    }

    pub(crate) fn is_nearly_full(&self) -> bool {
        self.db.disk.is_nearly_full()
    }

    /// Durably makes the staged slot that `applied` names the state, and clears the old one.
    pub(super) fn adopt(&self, applied: &Applied) -> Result<(), Fault> {
        let mut batch = WriteBatch::new();
        self.put_applied(&mut batch, applied)?;
        self.db.write_durably(batch)?;
        *self.slot.write() = applied.slot;
        *self.recent.lock() = Recent::default();
        self.clear(applied.slot.other())
    }

    fn keys(&self, slot: Slot) -> Keys {
        Keys(db::prefix(self.group, slot as u8))
    }

    fn put_applied(&self, batch: &mut WriteBatch, applied: &Applied) -> Result<(), Fault> {
        batch.put_cf(self.db.state(), db::prefix(self.group, APPLIED), applied.encode()?);
        Ok(())
    }

    /// Looks first, because a range delete slows every read until it is compacted away.
    fn clear(&self, slot: Slot) -> Result<(), Fault> {
        let keys = self.keys(slot);
        if View::new(self.db.clone(), keys).is_empty()? {
            return Ok(());
        }
        Ok(self.db.rocks.delete_range_cf(self.db.state(), keys.full(&[]), keys.end(&[]))?)
    }
}

impl Read for Latest<'_> {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, Fault> {
        let mut recent = self.recent.lock();
        if let Some(value) = recent.get(key) {
            return Ok(Some(value));
        }
        let value = self.keys.get(self.db, key, &self.options)?;
        if let Some(value) = &value {
            recent.insert(key.to_vec(), value.clone());
        }
        Ok(value)
    }
}
