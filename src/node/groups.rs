//! This node's Raft groups, and the way from a request to the one that holds its data. Nothing above
//! this module knows where a group's leader or its replicas are.

use std::path::Path;
use std::sync::Arc;

use tidemark_protocol::{Code, Cursor, NamespaceId, Problem};
use tidemark_raft::{Fault, Group, GroupId, Host, View};
use tidemark_storage::control::{self, Control, Revision};
use tidemark_storage::namespace::Done;
use tidemark_storage::shard::{self, Shard, Watchers};

use crate::service::blocking;
use crate::service::query::{self, Query};

const CONTROL: GroupId = GroupId(0);
const FIRST_SHARD: GroupId = GroupId(1);

type Result<T> = std::result::Result<T, Problem>;

#[derive(Clone)]
pub(crate) struct Groups {
    pub(crate) host: Host,
    control: Group<Control>,
    revision: Revision,
    shards: Arc<[Replica]>,
}

struct Replica {
    id: GroupId,
    group: Group<Shard>,
    watchers: Watchers,
}

impl Groups {
    pub(super) async fn open(
        folder: &Path,
        metrics: &prometheus::Registry,
    ) -> anyhow::Result<Self> {
        let host = Host::open(folder, metrics).await?;
        let (control, shard) = (Control::default(), Shard::default());
        let (revision, watchers) = (control.revision.clone(), shard.watchers.clone());
        let control = host.found(CONTROL, control).await?;
        let shard =
            Replica { id: FIRST_SHARD, group: host.found(FIRST_SHARD, shard).await?, watchers };
        Ok(Self { host, control, revision, shards: [shard].into() })
    }

    /// Whatever was read from the control state under this number still holds.
    pub(crate) fn control_revision(&self) -> u64 {
        self.revision.get()
    }

    /// Linearizable.
    pub(crate) async fn read_control<T: Send + 'static>(
        &self,
        read: impl FnOnce(control::Reader) -> std::result::Result<T, Fault> + Send + 'static,
    ) -> Result<T> {
        let view = self.control.read().await.map_err(problem)?;
        blocking(move || read(control::Reader(&view))).await.map_err(|fault| problem(fault.into()))
    }

    pub(crate) async fn propose_control(&self, command: control::Command) -> Result<control::Done> {
        Ok(self.control.propose(&command).await.map_err(problem)??)
    }

    /// Whether no other node belongs to the cluster.
    pub(crate) async fn is_alone(&self) -> Result<bool> {
        Ok(self.control.status().voters.len() == 1)
    }

    pub(crate) fn shards(&self) -> Vec<GroupId> {
        self.shards.iter().map(|replica| replica.id).collect()
    }

    pub(crate) fn shard_for_new_namespace(&self) -> GroupId {
        FIRST_SHARD
    }

    pub(crate) async fn propose(&self, shard: GroupId, command: shard::Command) -> Result<Done> {
        Ok(self.replica(shard)?.group.propose(&command).await.map_err(problem)??)
    }

    /// Linearizable.
    pub(crate) async fn view(&self, shard: GroupId) -> Result<View> {
        self.replica(shard)?.group.read().await.map_err(problem)
    }

    /// Linearizable.
    pub(crate) async fn ask<Q: Query>(
        &self,
        shard: GroupId,
        namespace: NamespaceId,
        query: Q,
    ) -> Result<Q::Answer> {
        let view = self.view(shard).await?;
        Ok(query::answer(view, namespace, query).await?)
    }

    /// Resolves once the namespace has moved past the cursor, or sooner.
    pub(crate) async fn wait_past(&self, shard: GroupId, cursor: Cursor) -> Result<()> {
        let replica = self.replica(shard)?;
        let changed = replica.watchers.changed(cursor.namespace);
        if query::answer(replica.group.view(), cursor.namespace, query::Latest {}).await? == cursor
        {
            changed.await;
        }
        Ok(())
    }

    /// Succeeds if this node can read and write.
    pub(crate) async fn check(&self) -> Result<()> {
        self.check_space()?;
        self.control.read().await.map_err(problem)?;
        for replica in self.shards.iter() {
            replica.group.read().await.map_err(problem)?;
        }
        Ok(())
    }

    pub(crate) fn check_space(&self) -> Result<()> {
        self.host.check_space().map_err(problem)
    }

    fn replica(&self, shard: GroupId) -> Result<&Replica> {
        let replica = self.shards.iter().find(|replica| replica.id == shard);
        replica.ok_or_else(|| {
            Problem::new(Code::Unavailable, format!("this node has no copy of shard {shard}"))
        })
    }
}

fn problem(error: tidemark_raft::Error) -> Problem {
    use tidemark_raft::Error;
    let code = match error {
        Error::Overloaded => Code::Overloaded,
        Error::Unavailable(_) => Code::Unavailable,
        Error::OutcomeUnknown(_) => Code::OutcomeUnknown,
        Error::TooLarge(_) => Code::TooLarge,
        _ => Code::Internal,
    };
    Problem::new(code, error.to_string())
}
