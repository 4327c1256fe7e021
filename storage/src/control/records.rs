//! The control state's records, their keys, and queries on them.

use std::collections::BTreeMap;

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
    /// Signs URLs. Unwrapping it also proves that a node has the right master key.
    pub signing_key: WrappedKey,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Account {
    pub id: AccountId,
    pub name: String,
    pub role: Role,
    pub home: NamespaceId,
    pub created_at: Time,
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

    pub(crate) fn tokens_of(account: AccountId) -> Key<Vec<TokenId>> {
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
}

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

    pub fn token(self, id: TokenId) -> Result<Option<Token>, Fault> {
        keys::token(id).get(self.0)
    }

    /// Oldest first.
    pub fn tokens_of(self, account: AccountId) -> Result<Vec<Token>, Fault> {
        let ids = keys::tokens_of(account).get(self.0)?.unwrap_or_default();
        ids.into_iter().map(|id| keys::token(id).require(self.0)).collect()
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
