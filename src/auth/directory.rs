//! Callers and namespaces by id. A miss is a linearizable read, so something just made is found at
//! once, and any change to the control state empties the cache. It is not used while this
//! node's copy of that state is unconfirmed.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::RwLock;
use tidemark_protocol::{Code, Hash, NamespaceId, Problem, TokenId};
use tidemark_storage::content::{Key, Purpose};
use tidemark_storage::control::{Account, Bounds, Namespace, Quota};

use super::Secret;
use crate::node::groups::Groups;

/// Of each kind. A full cache starts again.
const CACHED: usize = 200_000;

pub(crate) struct Caller {
    pub(crate) account: Account,
    pub(crate) token: TokenId,
    pub(crate) device: Arc<str>,
    pub(crate) bounds: Bounds,
    token_hash: Hash,
}

/// A namespace, with its key unwrapped.
pub(crate) struct Space {
    pub(crate) record: Namespace,
    pub(crate) key: Key,
    /// Its owner's.
    pub(crate) quota: Option<Quota>,
}

pub(crate) struct Directory {
    groups: Groups,
    master: Key,
    callers: Cache<TokenId, Caller>,
    spaces: Cache<NamespaceId, Space>,
}

impl Directory {
    pub(crate) fn new(groups: Groups, master: Key) -> Self {
        Self { groups, master, callers: Cache::new(), spaces: Cache::new() }
    }

    pub(crate) async fn authenticate(&self, token: &str) -> Result<Arc<Caller>, Problem> {
        let secret = Secret::parse(token).ok_or_else(unauthorized)?;
        let caller = self.caller(secret.id()).await?;
        // These are hashes, so the time that the comparison takes tells nothing of use.
        if caller.token_hash == secret.hash() { Ok(caller) } else { Err(unauthorized()) }
    }

    /// The holder of a token that has not been revoked.
    pub(crate) async fn caller(&self, id: TokenId) -> Result<Arc<Caller>, Problem> {
        let load = || async move {
            let read = self.groups.read_control(move |control| {
                let Some(token) = control.token(id)? else { return Ok(None) };
                let account = control.account(token.account)?;
                Ok(Some(Caller {
                    account,
                    token: id,
                    device: token.device.into(),
                    bounds: token.bounds,
                    token_hash: token.hash,
                }))
            });
            read.await?.ok_or_else(unauthorized)
        };
        self.callers.get(self.groups.control_revision(), id, load).await
    }

    pub(crate) async fn space(&self, id: NamespaceId) -> Result<Arc<Space>, Problem> {
        let load = || async move {
            let record = self.groups.read_control(move |control| control.namespace(id)).await?;
            let record = record.ok_or_else(|| Space::not_found(id))?;
            let owner = record.owner;
            let quota = self.groups.read_control(move |control| control.quota(owner)).await?;
            let key = self.master.unwrap(Purpose::NamespaceKey(id), &record.key);
            let key = key.map_err(|error| {
                Problem::new(Code::Internal, format!("cannot unwrap the key of {id}: {error}"))
            })?;
            Ok(Space { record, key, quota })
        };
        self.spaces.get(self.groups.control_revision(), id, load).await
    }
}

impl Space {
    /// The same whether it does not exist or is somebody else's.
    pub(crate) fn not_found(id: NamespaceId) -> Problem {
        Problem::new(Code::NotFound, format!("there is no namespace {id}"))
    }
}

fn unauthorized() -> Problem {
    Problem::new(Code::Unauthorized, "this token is not valid here; it may be mistyped or revoked")
}

/// Values, and the revision of the control state under which they were read.
struct Cache<K, V>(RwLock<(u64, HashMap<K, Arc<V>>)>);

impl<K: std::hash::Hash + Eq, V> Cache<K, V> {
    fn new() -> Self {
        Self(RwLock::default())
    }

    /// The load is boxed, so that the future of a hit, which every request carries, stays small.
    async fn get<F: Future<Output = Result<V, Problem>>>(
        &self,
        revision: Option<u64>,
        key: K,
        load: impl FnOnce() -> F,
    ) -> Result<Arc<V>, Problem> {
        if let (Some(revision), (cached, values)) = (revision, &*self.0.read())
            && *cached >= revision
            && let Some(value) = values.get(&key)
        {
            return Ok(value.clone());
        }
        let value = Arc::new(Box::pin(load()).await?);
        let Some(revision) = revision else { return Ok(value) };
        let (cached, values) = &mut *self.0.write();
        if *cached < revision || values.len() >= CACHED {
            (*cached, *values) = (revision.max(*cached), HashMap::new());
        }
        if *cached == revision {
            values.insert(key, value.clone());
        }
        Ok(value)
    }
}
