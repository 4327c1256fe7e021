//! Write locks. Apply cannot scan, so a namespace's locks share one small record; what each says of
//! its owner lies apart.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tidemark_protocol::{AccountId, Code, EntryId, Time, limits};
use tidemark_raft::{Fault, kv};

use crate::error::{Result, refuse, reply};
use crate::namespace::Reader;
use crate::namespace::entry::Entry;
use crate::namespace::keys::Keys;
use crate::namespace::transaction::Transaction;
use crate::namespace::tree::{Found, Tree};

/// Random. It is no secret: it works only for the account that took the lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LockToken(pub [u8; 16]);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NewLock {
    pub token: LockToken,
    pub is_exclusive: bool,
    /// It covers all that is below its entry.
    pub is_deep: bool,
    /// XML, as the client gave it.
    pub owner: String,
    pub timeout: Duration,
}

/// A lock as it is shown. Its `timeout` is the time that it has left.
#[derive(Clone, Serialize, Deserialize)]
pub struct ActiveLock {
    pub lock: NewLock,
    /// The path of the entry that was locked.
    pub root: String,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(in crate::namespace) struct Lock {
    pub(super) token: LockToken,
    entry: EntryId,
    account: AccountId,
    is_exclusive: bool,
    is_deep: bool,
    expires_at: Time,
}

pub(in crate::namespace) struct Locks {
    keys: Keys,
    now: Time,
    stored: Vec<Lock>,
    live: Vec<Lock>,
    /// Who is asking, and the tokens that they have shown.
    presented: (AccountId, Vec<LockToken>),
}

fn locked<T>(path: &str) -> Result<T> {
    refuse(Code::Locked, format!("{path:?} is locked by another program; try again later"))
}

impl Locks {
    pub(in crate::namespace) fn read(tree: Tree, now: Time) -> Result<Self, Fault> {
        let stored = tree.keys.locks().get(tree.state)?.unwrap_or_default();
        let live = stored.iter().filter(|lock| lock.expires_at > now).copied().collect();
        Ok(Self { keys: tree.keys, now, stored, live, presented: Default::default() })
    }

    /// Also drops those that have expired.
    pub(in crate::namespace) fn save(&self, state: &mut dyn kv::Write) -> Result<(), Fault> {
        if self.live == self.stored {
            return Ok(());
        }
        // Both lists are in the order in which the locks were taken.
        let mut live = self.live.iter().peekable();
        for old in &self.stored {
            if live.next_if(|lock| lock.token == old.token).is_none() {
                self.keys.lock_owner(old.token).delete(state);
            }
        }
        if self.live.is_empty() {
            self.keys.locks().delete(state);
            return Ok(());
        }
        self.keys.locks().put(state, &self.live)
    }

    pub(super) fn present(&mut self, account: AccountId, tokens: &[LockToken]) {
        self.presented = (account, tokens.to_vec());
    }

    fn is_held(&self, lock: &Lock) -> bool {
        lock.account == self.presented.0 && self.presented.1.contains(&lock.token)
    }

    fn around(&self, entry: EntryId, above: &[EntryId]) -> Vec<Lock> {
        let covers =
            |lock: &&Lock| lock.entry == entry || lock.is_deep && above.contains(&lock.entry);
        self.live.iter().filter(covers).copied().collect()
    }

    /// The entry's own, and the deep ones above it.
    pub(super) fn covering(&self, tree: Tree, entry: &Entry) -> Result<Vec<Lock>, Fault> {
        let has_deep = self.live.iter().any(|lock| lock.is_deep);
        let above = if has_deep { tree.ancestors(entry)? } else { Vec::new() };
        Ok(self.around(entry.id, &Vec::from_iter(above.iter().map(|folder| folder.id))))
    }

    /// The locks of what shows at `top` or below it, each with its entry.
    fn within(&self, transaction: &Transaction, top: &Entry) -> Result<Vec<(Lock, Entry)>> {
        let (tree, mut within) = (transaction.tree(), Vec::new());
        for lock in self.live.iter().filter(|lock| top.is_folder() || lock.entry == top.id) {
            transaction.check_size()?;
            if let Ok(entry) = reply(tree.entry(lock.entry))?
                && tree.is_within(&entry, top.id)?
                && tree.is_visible(&entry)?
            {
                within.push((*lock, entry));
            }
        }
        Ok(within)
    }

    /// For a change to a file's content, to an entry's properties, or to the names in a folder.
    pub(super) fn check_change(&self, tree: Tree, entry: &Entry, path: &str) -> Result<()> {
        let covering = self.covering(tree, entry)?;
        let may = covering.is_empty() || covering.iter().any(|lock| self.is_held(lock));
        if may { Ok(()) } else { locked(path) }
    }

    /// For an entry that is to leave its place. Its locks end, with all those below it.
    pub(super) fn give_up(&mut self, transaction: &Transaction, found: &Found) -> Result<()> {
        let Some(link) = found.entry.link.as_ref().filter(|_| !self.live.is_empty()) else {
            return Ok(());
        };
        let (tree, within) = (transaction.tree(), self.within(transaction, &found.entry)?);
        self.check_change(tree, &tree.entry(link.parent)?, found.parent_path())?;
        for (_, entry) in within.iter().filter(|(lock, _)| !self.is_held(lock)) {
            transaction.check_size()?;
            self.check_change(tree, entry, &tree.path_of(entry)?)?;
        }
        self.live.retain(|lock| within.iter().all(|(ended, _)| ended.token != lock.token));
        Ok(())
    }

    pub(super) fn add(
        &mut self,
        transaction: &mut Transaction,
        found: &Found,
        new: NewLock,
    ) -> Result<()> {
        let NewLock { token, is_exclusive, is_deep, owner, timeout } = new;
        let mut others = self.covering(transaction.tree(), &found.entry)?;
        if is_deep {
            others.extend(self.within(transaction, &found.entry)?.iter().map(|(lock, _)| lock));
        }
        if others.iter().any(|other| is_exclusive || other.is_exclusive) {
            return locked(&found.path);
        }
        if self.live.len() >= limits::LOCKS || owner.len() > limits::LOCK_OWNER_BYTES {
            let detail = format!(
                "a namespace has at most {} locks, each with an owner of at most {} bytes",
                limits::LOCKS,
                limits::LOCK_OWNER_BYTES
            );
            return refuse(Code::TooLarge, detail);
        }
        let (entry, account, expires_at) = (found.entry.id, self.presented.0, self.end(timeout));
        self.live.push(Lock { token, entry, account, is_exclusive, is_deep, expires_at });
        Ok(self.keys.lock_owner(token).put(transaction.state(), &owner)?)
    }

    fn end(&self, timeout: Duration) -> Time {
        self.now + timeout.min(limits::LOCK_TIMEOUT)
    }

    pub(super) fn refresh(&mut self, tree: Tree, found: &Found, timeout: Duration) -> Result<()> {
        let (mut held, end) = (self.covering(tree, &found.entry)?, self.end(timeout));
        held.retain(|lock| self.is_held(lock));
        if held.is_empty() {
            let detail = format!("the If header names no lock of yours on {:?}", found.path);
            return refuse(Code::PreconditionFailed, detail);
        }
        self.live.iter_mut().filter(|lock| held.contains(lock)).for_each(|it| it.expires_at = end);
        Ok(())
    }

    pub(super) fn remove(
        &mut self,
        tree: Tree,
        found: &Found,
        token: LockToken,
        force: bool,
    ) -> Result<()> {
        match self.covering(tree, &found.entry)?.iter().find(|lock| lock.token == token) {
            None => {
                let detail = format!("{:?} has no such lock; it may have expired", found.path);
                refuse(Code::Conflict, detail)
            }
            Some(lock) if lock.account != self.presented.0 && !force => {
                refuse(Code::Forbidden, "that lock is another account's")
            }
            Some(_) => {
                self.live.retain(|lock| lock.token != token);
                Ok(())
            }
        }
    }

    /// Those that cover an entry, which lies in the folders `above`.
    pub(super) fn show(
        &self,
        tree: Tree,
        entry: EntryId,
        above: &[EntryId],
    ) -> Result<Vec<ActiveLock>> {
        let show = |Lock { token, entry, is_exclusive, is_deep, expires_at, .. }| {
            let owner = self.keys.lock_owner(token).require(tree.state)?;
            let timeout = expires_at.since(self.now);
            let lock = NewLock { token, is_exclusive, is_deep, owner, timeout };
            Ok(ActiveLock { lock, root: tree.path_of(&tree.entry(entry)?)? })
        };
        self.around(entry, above).into_iter().map(show).collect()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.live.is_empty()
    }
}

impl Reader<'_> {
    /// The shard's time moves only with its commands, so the asking node's counts too.
    pub(super) fn locks(&self, now: Time) -> Result<Locks> {
        Ok(Locks::read(self.tree(), now.max(self.clock()?.now))?)
    }
}
