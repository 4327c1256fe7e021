//! This node's Raft groups, and the way from a request to the one that holds its data. Nothing above
//! this module knows where a group's leader or its replicas are.

pub(crate) mod errand;
mod lease;
pub(super) mod loan;
mod wait;

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::Arc;

use futures::future::try_join_all;
use parking_lot::RwLock;
use tidemark_protocol::{Code, NamespaceId, Problem};
use tidemark_raft::{Cause, Error, Fault, Group, GroupId, Host, View};
use tidemark_storage::control::{self, Accord, Control, Edit, Revision, Topology};
use tidemark_storage::hint::Hints;
use tidemark_storage::namespace::{Action, Done};
use tidemark_storage::region::Reign;
use tidemark_storage::shard::{self, Shard, Watchers};
use tokio::sync::Mutex;

use self::errand::Errand;
use self::lease::Lease;
pub(crate) use self::wait::Awaited;
use crate::service::blocking;
use crate::service::query::{self, Asked, Query};

type Result<T> = std::result::Result<T, Problem>;

#[derive(Clone)]
pub(crate) struct Groups(Arc<Shared>);

pub(crate) struct Shared {
    pub(crate) host: Host,
    pub(super) control: Group<Control>,
    pub(crate) revision: Revision,
    pub(crate) hints: Hints,
    lease: Lease,
    /// With the revision at which it was read.
    accord: RwLock<Option<(u64, Arc<Accord>)>>,
    loans: loan::Loans,
    /// As of the last [`Groups::refresh`], which has attached each of its shards.
    topology: RwLock<Arc<Topology>>,
    shards: RwLock<BTreeMap<GroupId, Attached>>,
    refreshing: Mutex<()>,
}

#[derive(Clone)]
pub(super) struct Attached {
    pub(super) group: Group<Shard>,
    watchers: Watchers,
}

impl Deref for Groups {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

impl Groups {
    /// Opens the replicas that the node has. It founds nothing, and waits for no peer.
    pub(super) async fn on(host: Host) -> anyhow::Result<Self> {
        let control = Control::default();
        let groups = Self(Arc::new(Shared {
            revision: control.revision.clone(),
            control: host.attach(Topology::CONTROL, control).await?,
            host,
            hints: Hints::default(),
            lease: Lease::default(),
            accord: RwLock::default(),
            loans: Default::default(),
            topology: RwLock::default(),
            shards: RwLock::default(),
            refreshing: Mutex::default(),
        }));
        groups.refresh().await?;
        Ok(groups)
    }

    /// Reads the topology from this node's copy, and acts on what is new in it.
    pub(super) async fn refresh(&self) -> Result<Arc<Topology>> {
        // On a task of its own: a request that is dropped must not leave a shard half attached.
        let groups = self.clone();
        crate::service::joined(tokio::spawn(async move { groups.load_topology().await })).await
    }

    async fn load_topology(&self) -> Result<Arc<Topology>> {
        let _exclusive = self.refreshing.lock().await;
        let topology = Arc::new(self.peek_control(|control| control.topology()).await?);
        for (&id, voters) in topology.voters.iter().filter(|(id, _)| **id != Topology::CONTROL) {
            let known = self.shards.read().get(&id).cloned();
            let attached = match known {
                Some(attached) => attached,
                None => {
                    let shard = Shard::new(self.hints.clone());
                    let watchers = shard.watchers.clone();
                    Attached {
                        group: self.host.attach(id, shard).await.map_err(problem)?,
                        watchers,
                    }
                }
            };
            attached.group.set_holders(voters.iter().copied().collect());
            self.shards.write().insert(id, attached);
        }
        let addresses =
            topology.nodes.iter().filter_map(|(id, it)| Some((*id, it.address.clone()?)));
        self.host.set_peers(addresses.collect(), topology.removed.clone());
        *self.topology.write() = topology.clone();
        Ok(topology)
    }

    /// It may be behind.
    pub(crate) fn topology(&self) -> Arc<Topology> {
        self.topology.read().clone()
    }

    pub(super) fn attached(&self) -> BTreeMap<GroupId, Attached> {
        self.shards.read().clone()
    }

    /// Linearizable.
    pub(crate) async fn read_control<T: Send + 'static>(
        &self,
        read: impl FnOnce(control::Reader) -> std::result::Result<T, Fault> + Send + 'static,
    ) -> Result<T> {
        read_view(self.control.read().await.map_err(problem)?, read).await
    }

    /// From this node's copy, which needs no quorum and may be behind.
    pub(crate) async fn peek_control<T: Send + 'static>(
        &self,
        read: impl FnOnce(control::Reader) -> std::result::Result<T, Fault> + Send + 'static,
    ) -> Result<T> {
        read_view(self.control.view(), read).await
    }

    /// From this node's copy. Every request asks, so it is read again only after a change.
    pub(crate) fn accord(&self) -> Arc<Accord> {
        self.with_accord(Arc::clone)
    }

    pub(crate) fn reign(&self) -> Reign {
        self.with_accord(|accord| accord.reign)
    }

    fn with_accord<T>(&self, take: impl FnOnce(&Arc<Accord>) -> T) -> T {
        let revision = self.revision.get();
        if let Some((_, accord)) = self.accord.read().as_ref().filter(|it| it.0 == revision) {
            return take(accord);
        }
        let accord = control::Reader(&self.control.view()).accord();
        let accord = Arc::new(accord.expect("a node that cannot tell its epoch must not answer"));
        take(&self.accord.write().insert((revision, accord)).1)
    }

    /// Only for a command that does not need the home; see [`Service::amend`] for the others.
    ///
    /// [`Service::amend`]: crate::service::Service::amend
    pub(crate) async fn propose_control(&self, command: control::Command) -> Result<control::Done> {
        let done = self.control.propose(&command).await.map_err(problem)??;
        // So that a token is dead at once on the node that revoked it. The lease covers a failure.
        self.control.read().await.ok();
        Ok(done)
    }

    pub(super) async fn edit(&self, edit: Edit) -> Result<Arc<Topology>> {
        self.propose_control(control::Command::Edit(edit)).await?;
        self.refresh().await
    }

    /// Whether no other node belongs to the cluster.
    pub(crate) async fn is_alone(&self) -> Result<bool> {
        Ok(self.read_control(|control| control.topology()).await?.nodes.len() == 1)
    }

    pub(crate) fn shards(&self) -> Vec<GroupId> {
        self.topology().shards().collect()
    }

    /// Whether this node leads the shard or the control group, as far as it knows.
    pub(crate) fn leads(&self, group: GroupId) -> bool {
        match self.shards.read().get(&group) {
            Some(shard) => shard.group.status().is_leader,
            None => group == Topology::CONTROL && self.control.status().is_leader,
        }
    }

    /// Whether this node has a replica of the shard.
    pub(crate) fn holds(&self, shard: GroupId) -> bool {
        self.shards.read().get(&shard).is_some_and(|shard| shard.group.is_held())
    }

    /// The one with the fewest.
    pub(crate) async fn shard_for_new_namespace(&self) -> Result<GroupId> {
        let loads = self.read_control(|control| control.loads()).await?;
        let emptiest = loads.into_iter().min_by_key(|(_, namespaces)| *namespaces);
        Ok(emptiest.ok_or_else(|| Problem::new(Code::Unavailable, "there is no shard yet"))?.0)
    }

    pub(crate) async fn propose(&self, shard: GroupId, command: shard::Command) -> Result<Done> {
        Ok(self.shard(shard).await?.group.propose(&command).await.map_err(problem)??)
    }

    /// It checks no lease; see [`crate::service::Scope::propose`].
    pub(crate) async fn act(
        &self,
        shard: GroupId,
        id: NamespaceId,
        action: Action,
    ) -> Result<Done> {
        self.propose(shard, shard::Command::Namespace(id, action, self.reign())).await
    }

    /// Ends the wait of every long poll, so that each looks again.
    pub(crate) fn wake_all(&self) {
        self.shards.read().values().for_each(|shard| shard.watchers.wake_all());
    }

    /// This node's copy of any group, which may be behind.
    pub(crate) fn peek(&self, group: GroupId) -> Option<View> {
        let shard = || Some(self.shards.read().get(&group)?.group.view());
        if group == Topology::CONTROL { Some(self.control.view()) } else { shard() }
    }

    /// Linearizable. None if this node has no replica, or one that lags: see [`Self::send`].
    pub(crate) async fn view(&self, shard: GroupId) -> Result<Option<View>> {
        let group = self.shard(shard).await?.group;
        match group.read().await {
            Err(Error::Unavailable(Cause::Behind)) => Ok(None),
            view => view.map(Some).map_err(problem),
        }
    }

    /// Linearizable.
    pub(crate) async fn ask<Q: Query>(
        &self,
        shard: GroupId,
        namespace: NamespaceId,
        query: Q,
    ) -> Result<Q::Answer> {
        self.ask_of(shard, (namespace, None), query).await
    }

    pub(crate) async fn ask_of<Q: Query>(
        &self,
        shard: GroupId,
        asked: Asked,
        query: Q,
    ) -> Result<Q::Answer> {
        match self.view(shard).await? {
            Some(view) => Ok(query::answer(view, asked, query).await?),
            None => self.send(shard, Errand::Query(asked, query.into())).await,
        }
    }

    /// Succeeds if this node can read and write in every shard.
    pub(crate) async fn check(&self) -> Result<()> {
        self.check_space()?;
        let shards = self.shards().into_iter().map(async |id| {
            let probed = self.shard(id).await?.group.probe().await;
            probed.map_err(|error| Problem::new(Code::Unavailable, format!("shard {id}: {error}")))
        });
        tokio::try_join!(
            async { self.control.read().await.map_err(problem) },
            try_join_all(shards)
        )?;
        Ok(())
    }

    pub(crate) fn check_space(&self) -> Result<()> {
        self.host.check_space().map_err(problem)
    }

    async fn shard(&self, id: GroupId) -> Result<Attached> {
        let known = || self.shards.read().get(&id).cloned();
        if let Some(attached) = known() {
            return Ok(attached);
        }
        let just_added = async {
            self.control.read().await.map_err(problem)?;
            self.refresh().await
        };
        Box::pin(just_added).await?;
        known().ok_or_else(|| Problem::new(Code::Internal, format!("there is no shard {id}")))
    }
}

async fn read_view<T: Send + 'static>(
    view: View,
    read: impl FnOnce(control::Reader) -> std::result::Result<T, Fault> + Send + 'static,
) -> Result<T> {
    blocking(move || read(control::Reader(&view))).await.map_err(|fault| problem(fault.into()))
}

pub(super) fn problem(error: Error) -> Problem {
    let code = match error {
        Error::Overloaded => Code::Overloaded,
        Error::Unavailable(_) => Code::Unavailable,
        Error::OutcomeUnknown(_) => Code::OutcomeUnknown,
        Error::TooLarge(_) => Code::TooLarge,
        _ => Code::Internal,
    };
    Problem::new(code, error.to_string())
}
