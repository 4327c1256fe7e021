//! Callers and namespaces by id. A miss is a linearizable read, so something just made is found at
//! once. An entry serves until a change reaches its account or the namespaces, and none serves while
//! this node's copy of the control state is unconfirmed.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::RwLock;
use tidemark_protocol::wire::{self, Role};
use tidemark_protocol::{Code, Hash, LinkId, NamespaceId, Problem, TokenId};
use tidemark_storage::content::{Key, Purpose};
use tidemark_storage::control::{Account, Bounds, Link, Namespace, Quota, Roster};

use super::Secret;
use crate::node::groups::Groups;

/// Of each kind. A full cache starts again.
const CACHED: usize = 200_000;

#[derive(Clone)]
pub(crate) struct Caller {
    pub(crate) account: Account,
    pub(crate) token: TokenId,
    pub(crate) device: Arc<str>,
    pub(crate) bounds: Bounds,
    pub(crate) has_password: bool,
    /// In this request: a standby may answer it.
    pub(crate) accepts_stale: bool,
    token_hash: Hash,
    /// Of the control state, before this was read from it.
    revision: u64,
}

impl Caller {
    pub(crate) fn is_admin(&self) -> bool {
        self.account.role == Role::Admin && self.bounds.is_none()
    }

    /// For whatever could give anyone more than this token has, or outlast it.
    pub(crate) fn unbounded(&self) -> Result<(), Problem> {
        let detail = "that needs a token that is not read-only, held to a namespace or expiring";
        if self.bounds.is_none() { Ok(()) } else { Err(Problem::new(Code::Forbidden, detail)) }
    }

    /// The namespace that is meant where none is named.
    pub(crate) fn home(&self) -> NamespaceId {
        self.bounds.namespace.unwrap_or(self.account.home)
    }

    pub(crate) fn describe(&self) -> wire::Me {
        wire::Me {
            account_id: self.account.id,
            name: self.account.name.clone(),
            home_namespace_id: self.home(),
            role: self.account.role,
            has_password: self.has_password,
            token_id: self.token,
        }
    }

    /// None if it does not expire.
    pub(crate) fn time_left(&self) -> Option<Duration> {
        self.bounds.expires_at.map(|end| end.since(SystemTime::now().into()))
    }
}

/// A namespace, with its key unwrapped.
pub(crate) struct Space {
    pub(crate) record: Namespace,
    pub(crate) key: Key,
    /// Its owner's.
    pub(crate) quota: Option<Quota>,
    pub(crate) roster: Roster,
}

pub(crate) struct Directory {
    groups: Groups,
    wrapping: Key,
    callers: Cache<TokenId, Caller>,
    links: Cache<LinkId, (Arc<Link>, Account)>,
    spaces: Cache<NamespaceId, Space>,
}

impl Directory {
    pub(crate) fn new(groups: Groups, wrapping: Key) -> Self {
        Self { groups, wrapping, callers: Cache::new(), links: Cache::new(), spaces: Cache::new() }
    }

    pub(crate) async fn authenticate(&self, token: &str) -> Result<Arc<Caller>, Problem> {
        let digest = Secret::parse(token).ok_or_else(unauthorized)?.digest();
        let caller = self.caller(digest.id).await?;
        // These are hashes, so the time that the comparison takes tells nothing of use.
        if caller.token_hash == digest.hash { Ok(caller) } else { Err(unauthorized()) }
    }

    /// The holder of a token that works now.
    pub(crate) async fn caller(&self, id: TokenId) -> Result<Arc<Caller>, Problem> {
        let load = |revision| async move {
            let read = self.groups.read_control(move |control| {
                let Some(token) = control.token(id)? else { return Ok(None) };
                Ok(Some(Caller {
                    account: control.account(token.account)?,
                    token: id,
                    device: token.device.into(),
                    bounds: token.bounds,
                    has_password: control.password(token.account)?.is_some(),
                    accepts_stale: false,
                    token_hash: token.hash,
                    revision,
                }))
            });
            read.await?.ok_or_else(unauthorized)
        };
        let changed = |caller: &Caller| self.groups.revision.of_account(caller.account.id);
        let caller = self.callers.get(&self.groups, id, changed, load).await?;
        let works = caller.account.is_active() && caller.time_left() != Some(Duration::ZERO);
        if works { Ok(caller) } else { Err(unauthorized()) }
    }

    /// A link that has not been revoked, and its maker.
    pub(crate) async fn link(&self, id: LinkId) -> Result<Arc<(Arc<Link>, Account)>, Problem> {
        let load = |_| async move {
            let read = self.groups.read_control(move |control| {
                let Some(link) = control.link(id)? else { return Ok(None) };
                let maker = control.account(link.maker)?;
                Ok(Some((Arc::new(link), maker)))
            });
            read.await?
                .ok_or_else(|| Problem::new(Code::NotFound, format!("there is no link {id}")))
        };
        let changed = |(_, maker): &(_, Account)| self.groups.revision.of_account(maker.id);
        self.links.get(&self.groups, id, changed, load).await
    }

    /// Resolves once a change may have reached the caller.
    pub(crate) async fn disturbed(&self, caller: &Caller) {
        self.groups.revision.account_passes(caller.account.id, caller.revision).await;
    }

    pub(crate) async fn space(&self, id: NamespaceId) -> Result<Arc<Space>, Problem> {
        let load = |_| async move {
            let read = self.groups.read_control(move |control| {
                let Some(record) = control.namespace(id)? else { return Ok(None) };
                Ok(Some((control.quota(record.owner)?, control.roster(id)?, record)))
            });
            let (quota, roster, record) = read.await?.ok_or_else(|| Space::not_found(id))?;
            let key = self.wrapping.unwrap(Purpose::NamespaceKey(id), &record.key);
            let key = key.map_err(|error| {
                Problem::new(Code::Internal, format!("cannot unwrap the key of {id}: {error}"))
            })?;
            Ok(Space { record, key, quota, roster })
        };
        self.spaces.get(&self.groups, id, |_| self.groups.revision.of_namespaces(), load).await
    }
}

impl Space {
    /// The same whether it does not exist or is somebody else's.
    pub(crate) fn not_found(id: NamespaceId) -> Problem {
        Problem::new(Code::NotFound, format!("there is no namespace {id}"))
    }
}

fn unauthorized() -> Problem {
    let detail = "this token is not valid here; it may be mistyped, revoked or expired, or its \
        account disabled";
    Problem::new(Code::Unauthorized, detail)
}

/// Values, each with the revision of the control state under which it was read.
struct Cache<K, V>(RwLock<HashMap<K, (u64, Arc<V>)>>);

impl<K: std::hash::Hash + Eq, V> Cache<K, V> {
    fn new() -> Self {
        Self(RwLock::default())
    }

    /// `changed` gives the revision at which a value last may have changed. The load is boxed, so
    /// that the future of a hit, which every request carries, stays small.
    async fn get<F: Future<Output = Result<V, Problem>>>(
        &self,
        groups: &Groups,
        key: K,
        changed: impl FnOnce(&V) -> u64,
        load: impl FnOnce(u64) -> F,
    ) -> Result<Arc<V>, Problem> {
        if groups.control_revision().is_some()
            && let Some((read, value)) = self.0.read().get(&key)
            && changed(value) <= *read
        {
            return Ok(value.clone());
        }
        let revision = groups.revision.get();
        let loaded = Box::pin(load(revision)).await.map(Arc::new);
        let mut values = self.0.write();
        if values.len() >= CACHED {
            values.clear();
        }
        match &loaded {
            Ok(value) => values.insert(key, (revision, value.clone())),
            Err(_) => values.remove(&key),
        };
        loaded
    }
}
