//! A backup's metadata, for reading with no server. It may be larger than memory and is read in no
//! order, so it goes to a scratch database, a shard at a time as each is needed.

use std::collections::BTreeMap;
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result};
use futures::TryStreamExt;
use tidemark_raft::{GroupId, Host};
use tidemark_storage::backup::{Backup, Flaws, Namespaces, Progress, Repository, State};
use tidemark_storage::control::Topology;

use crate::node::restore::load;

/// Its calls block.
pub(crate) struct Metadata<'a> {
    repository: &'a Repository,
    backup: &'a Backup,
    host: &'a Host,
    pub(super) control: State,
    shards: BTreeMap<GroupId, State>,
}

impl Metadata<'_> {
    /// The database is below `folder` while `work` runs.
    pub(crate) async fn with<T>(
        repository: &Repository,
        backup: &Backup,
        folder: &Path,
        work: impl AsyncFnOnce(&mut Metadata<'_>) -> Result<T>,
    ) -> Result<T> {
        // It holds names in the clear.
        let private = Permissions::from_mode(0o700);
        let scratch = tempfile::Builder::new()
            .prefix(".tidemark-")
            .permissions(private)
            .tempdir_in(folder)?;
        let host = Host::open(scratch.path(), &prometheus::Registry::new()).await?;
        let result = async {
            let control = load(repository, backup.control, &host, Topology::CONTROL).await?;
            let shards = BTreeMap::new();
            work(&mut Metadata { repository, backup, host: &host, control, shards }).await
        };
        let result = result.await;
        host.shutdown().await;
        result
    }

    /// Each shard, with the namespaces in it.
    pub(super) fn namespaces(&self) -> Vec<(GroupId, Namespaces)> {
        let wrapping = self.backup.wrapping_key();
        let listed = |&shard: &GroupId| (shard, Namespaces::new(&self.control, &wrapping, shard));
        self.backup.shards.keys().map(listed).collect()
    }

    pub(super) async fn shard(&mut self, id: GroupId) -> Result<State> {
        if let Some(state) = self.shards.get(&id) {
            return Ok(state.clone());
        }
        let tree = *self.backup.shards.get(&id).context("the backup lacks a shard")?;
        let state = load(self.repository, tree, self.host, id).await?;
        self.shards.insert(id, state.clone());
        Ok(state)
    }

    /// Reads and checks all that a restore or a prune would.
    pub(crate) async fn check(&mut self, progress: &Progress) -> Result<Flaws> {
        let mut pages = self.repository.pairs(self.backup.packs);
        while pages.try_next().await?.is_some() {}
        let mut flaws = Flaws::default();
        for (shard, namespaces) in self.namespaces() {
            let state = self.shard(shard).await?;
            self.repository.unpack(&state, namespaces, None, false, progress, &mut flaws).await?;
        }
        Ok(flaws)
    }
}
