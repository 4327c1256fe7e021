//! The control state's records, their keys, and queries on them.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tidemark_protocol::wire::Role;
use tidemark_protocol::{AccountId, Case, Hash, NamespaceId, Time, TokenId};
use tidemark_raft::{Fault, GroupId, NodeId, kv};

use super::topology::{Ticket, Topology, find_ticket};
use crate::content::{ClusterId, WrappedKey};
use crate::{Clock, Error, Page, Paging};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cluster {
    pub id: ClusterId,
    /// Signs URLs. Unwrapping it also proves that a node has the right keyring.
    pub signing_key: WrappedKey,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Account {
    pub id: AccountId,
    pub name: String,
    pub role: Role,
    pub home: NamespaceId,
    pub created_at: Time,
    pub disabled: bool,
    /// By the control group's clock.
    pub deleted_at: Option<Time>,
}

impl Account {
    /// The name of each that has been purged. No other can have it.
    pub const PURGED: &str = ":deleted";

    pub fn is_active(&self) -> bool {
        !self.disabled && self.deleted_at.is_none()
    }

    pub(super) fn is_active_admin(&self) -> bool {
        self.is_active() && self.role == Role::Admin
    }

    /// Whether it is time to purge it.
    pub fn is_due(&self, clock: &Clock, retention: Duration, grace: Duration) -> bool {
        clock.is_steady(grace) && self.deleted_at.is_some_and(|at| clock.now.since(at) >= retention)
    }
}

/// A salted hash, as a PHC string.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Password(pub String);

/// A namespace whose key is gone, and which may still take up room.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Remains {
    pub namespace: NamespaceId,
    pub shard: GroupId,
    pub since: Time,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Token {
    pub id: TokenId,
    /// Of the whole token. That is 256 random bits, so a fast hash is enough.
    pub hash: Hash,
    pub account: AccountId,
    pub device: String,
    pub created_at: Time,
    pub bounds: Bounds,
}

/// How a token is narrower than its account.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bounds {
    pub read_only: bool,
    pub namespace: Option<NamespaceId>,
    pub expires_at: Option<Time>,
}

impl Bounds {
    pub fn is_none(&self) -> bool {
        *self == Self::default()
    }

    pub fn has_expired(&self, now: Time) -> bool {
        self.expires_at.is_some_and(|end| end <= now)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Namespace {
    pub id: NamespaceId,
    pub name: String,
    pub owner: AccountId,
    pub shard: GroupId,
    pub case: Case,
    /// Seals its chunks and snapshot pages.
    pub key: WrappedKey,
}

pub(super) mod keys {
    use super::*;
    use crate::record::Key;

    pub(crate) fn cluster() -> Key<Cluster> {
        Key::new(2)
    }

    pub(crate) fn account(id: AccountId) -> Key<Account> {
        Key::new(3).and(id.to_bytes())
    }

    pub(crate) fn account_named(name: &str) -> Key<AccountId> {
        Key::new(4).and(Case::Insensitive.fold(name).as_bytes())
    }

    pub(crate) fn token(id: TokenId) -> Key<Token> {
        Key::new(5).and(id.to_bytes())
    }

    pub(crate) fn tokens_of(account: AccountId) -> Key<Vec<(TokenId, Bounds)>> {
        Key::new(6).and(account.to_bytes())
    }

    pub(crate) fn namespaces() -> Key<Namespace> {
        Key::new(7)
    }

    pub(crate) fn namespace(id: NamespaceId) -> Key<Namespace> {
        namespaces().and(id.to_bytes())
    }

    pub(crate) fn namespace_named(owner: AccountId, name: &str) -> Key<NamespaceId> {
        Key::new(8).and(owner.to_bytes()).and(Case::Insensitive.fold(name).as_bytes())
    }

    pub(crate) fn topology() -> Key<Topology> {
        Key::new(9)
    }

    pub(crate) fn tickets() -> Key<Vec<Ticket>> {
        Key::new(10)
    }

    /// How many namespaces a shard holds.
    pub(crate) fn load(shard: GroupId) -> Key<u64> {
        Key::new(11).and(shard.0.to_be_bytes())
    }

    pub(crate) fn password(account: AccountId) -> Key<Password> {
        Key::new(16).and(account.to_bytes())
    }

    /// Those that are neither disabled nor deleted.
    pub(crate) fn admins() -> Key<Vec<AccountId>> {
        Key::new(17)
    }

    /// Those that are yet to be purged.
    pub(crate) fn deleted_accounts() -> Key<AccountId> {
        Key::new(18)
    }

    pub(crate) fn deleted_account(id: AccountId) -> Key<AccountId> {
        deleted_accounts().and(id.to_bytes())
    }

    pub(crate) fn all_remains() -> Key<Remains> {
        Key::new(19)
    }

    pub(crate) fn remains(id: NamespaceId) -> Key<Remains> {
        all_remains().and(id.to_bytes())
    }

    /// How many namespaces an account has.
    pub(crate) fn owned(account: AccountId) -> Key<usize> {
        Key::new(20).and(account.to_bytes())
    }

    // Tables 22 to 24 are the audit log's, 40 to 43 hold links, and 60 the pairing. `mirror` lists
    // those that stay in their region.
}

/// Deleted accounts, or remains, that one pass looks at. The rest wait for those to go.
const SWEPT: usize = 100_000;

/// Queries on one unchanging view of the control state. They may block on the disk.
#[derive(Clone, Copy)]
pub struct Reader<'a>(pub &'a dyn kv::Scan);

impl Reader<'_> {
    pub fn cluster(self) -> Result<Option<Cluster>, Fault> {
        keys::cluster().get(self.0)
    }

    pub fn topology(self) -> Result<Topology, Fault> {
        Ok(keys::topology().get(self.0)?.unwrap_or_default())
    }

    /// How many namespaces each shard holds.
    pub fn loads(self) -> Result<BTreeMap<GroupId, u64>, Fault> {
        let load = |shard| Ok((shard, keys::load(shard).get(self.0)?.unwrap_or_default()));
        self.topology()?.shards().map(load).collect()
    }

    /// Refuses as a join by `node` would.
    pub fn check_ticket(self, ticket: Hash, node: NodeId) -> Result<(), Error> {
        // The group's time, since the clock of the node that asks may be wrong. It can lag, but
        // the join itself checks again.
        let now = Clock::read(self.0)?.now;
        find_ticket(&keys::tickets().get(self.0)?.unwrap_or_default(), ticket, node, now).map(drop)
    }

    pub fn account(self, id: AccountId) -> Result<Account, Fault> {
        keys::account(id).require(self.0)
    }

    pub fn account_named(self, name: &str) -> Result<Option<Account>, Fault> {
        keys::account_named(name).get(self.0)?.map(|id| self.account(id)).transpose()
    }

    /// By name.
    pub fn accounts(self, paging: &Paging) -> Result<Page<Account>, Fault> {
        keys::account_named("")
            .scan(self.0, &paging.from, paging.limit)?
            .try_map(|id| self.account(id))
    }

    pub fn deleted_accounts(self) -> Result<Vec<Account>, Fault> {
        let ids = keys::deleted_accounts().scan(self.0, &[], SWEPT)?;
        Ok(ids.try_map(|id| self.account(id))?.records)
    }

    /// Of a namespace, or of its remains.
    pub fn shard_of(self, id: NamespaceId) -> Result<Option<GroupId>, Fault> {
        let remains = keys::remains(id).get(self.0)?.map(|remains| remains.shard);
        Ok(self.namespace(id)?.map(|namespace| namespace.shard).or(remains))
    }

    /// None while an old home's tail may yet list one of them again.
    pub fn remains(self) -> Result<Vec<Remains>, Fault> {
        if self.awaits_tail()? {
            return Ok(Vec::new());
        }
        Ok(keys::all_remains().scan(self.0, &[], SWEPT)?.records)
    }

    pub fn clock(self) -> Result<Clock, Fault> {
        Clock::read(self.0)
    }

    pub fn password(self, account: AccountId) -> Result<Option<Password>, Fault> {
        keys::password(account).get(self.0)
    }

    pub fn token(self, id: TokenId) -> Result<Option<Token>, Fault> {
        keys::token(id).get(self.0)
    }

    /// Oldest first.
    pub fn tokens_of(self, account: AccountId) -> Result<Vec<Token>, Fault> {
        let ids = keys::tokens_of(account).get(self.0)?.unwrap_or_default();
        ids.into_iter().map(|(id, _)| keys::token(id).require(self.0)).collect()
    }

    pub fn namespace(self, id: NamespaceId) -> Result<Option<Namespace>, Fault> {
        keys::namespace(id).get(self.0)
    }

    /// Of every account.
    pub fn namespaces(self, paging: &Paging) -> Result<Page<Namespace>, Fault> {
        keys::namespaces().scan(self.0, &paging.from, paging.limit)
    }

    /// By name.
    pub fn namespaces_of(
        self,
        owner: AccountId,
        paging: &Paging,
    ) -> Result<Page<Namespace>, Fault> {
        let ids = keys::namespace_named(owner, "").scan(self.0, &paging.from, paging.limit)?;
        ids.try_map(|id| keys::namespace(id).require(self.0))
    }
}
