//! Taking a backup of a cluster that is running.
//!
//! The control state is read first. A namespace is made in its shard before it is listed there, so
//! each one listed is in the shard views that follow. Those are taken together, so that a move
//! between shards seldom falls between two of them. Each shard is saved from one view, once all the
//! packs of that view are in the repository.

use std::collections::BTreeMap;
use std::time::SystemTime;

use tidemark_protocol::{NamespaceId, Problem};
use tidemark_raft::kv::Pair;
use tidemark_raft::{Fault, GroupId};

use super::shipment::{Route, Shipment};
use super::tree::Writer;
use super::{
    Backup, BackupId, Error, Flaws, Lock, Namespaces, Progress, Repository, Result, State, Tree,
    blocking,
};
use crate::content::{Key, Object, PackId, Store};
use crate::control::{self, Topology};
use crate::namespace::stock;

/// Of one shard. Only packs that are newer than the last view can force another.
const VIEWS: usize = 20;

/// Pairs read at a time. A few kinds are large.
const STRIDE: usize = 256;

/// A running cluster.
pub trait Source: Sync {
    /// Holds every change that was acknowledged before the call.
    fn view(&self, group: GroupId) -> impl Future<Output = Result<State, Problem>> + Send;

    fn store(&self) -> &Store;

    fn wrapping_key(&self) -> &Key;
}

struct Taking<'a, S> {
    repository: &'a Repository,
    source: &'a S,
    progress: &'a Progress,
    control: State,
    packs: Writer<'a>,
}

impl Repository {
    /// A damaged pack does not stop it, and is among the flaws.
    pub async fn take(
        &self,
        lock: &Lock,
        source: &impl Source,
        progress: &Progress,
    ) -> Result<(Backup, Flaws)> {
        let time = SystemTime::now().into();
        let control = source.view(Topology::CONTROL).await?;
        let packs = Writer::new(self, progress);
        let mut taking = Taking { repository: self, source, progress, control, packs };
        let state = taking.control.clone();
        let (cluster, topology) = blocking(move || {
            let control = control::Reader(&*state);
            let unfounded = || Fault::Inconsistent("the cluster has no id".into());
            Ok::<_, Fault>((control.cluster()?.ok_or_else(unfounded)?.id, control.topology()?))
        })
        .await?;

        let mut views = Vec::new();
        for shard in Vec::from_iter(topology.shards()) {
            views.push((shard, source.view(shard).await?));
        }
        let (mut shards, mut flaws) = (BTreeMap::new(), Flaws::default());
        for (shard, view) in views {
            let view = taking.secure(shard, view, &mut flaws).await?;
            shards.insert(shard, taking.save(view).await?);
        }
        let backup = Backup {
            id: BackupId(self.newest().await?.map_or(1, |BackupId(last)| last + 1)),
            cluster,
            time,
            damaged_packs: flaws.count,
            control: taking.save(taking.control.clone()).await?,
            shards,
            packs: taking.packs.finish().await?,
            wrapping_key: *source.wrapping_key().as_bytes(),
        };
        lock.renew().await?;
        self.publish(&backup).await?;
        Ok((backup, flaws))
    }
}

impl<S: Source> Taking<'_, S> {
    /// Gives this view or a later one, each of whose packs has been copied or added to `flaws`.
    async fn secure(&self, shard: GroupId, mut view: State, flaws: &mut Flaws) -> Result<State> {
        for _ in 0..VIEWS {
            let mut found = flaws.clone();
            if self.ship(shard, &view, &mut found).await? {
                *flaws = found;
                return Ok(view);
            }
            view = self.source.view(shard).await?;
        }
        Err(Error::Outrun)
    }

    /// Gives false if the view names a pack that has since been collected.
    async fn ship(&self, shard: GroupId, view: &State, flaws: &mut Flaws) -> Result<bool> {
        let Repository { content, damaged, .. } = self.repository;
        let route = Route {
            from: self.source.store(),
            or_from: None,
            to: Some(content),
            damaged_to: Some(damaged),
            progress: self.progress,
        };
        let mut namespaces = Namespaces::new(&self.control, self.source.wrapping_key(), shard);
        let mut is_current = true;
        while let Some((record, key)) = namespaces.next().await? {
            let mut shipment = Shipment::new(route, view, record.id, key);
            while let Some(failed) = shipment.round().await? {
                is_current &= self.are_listed(shard, record.id, &failed).await?;
                failed.into_iter().for_each(|flaw| flaws.add(record.id, flaw));
            }
        }
        Ok(is_current)
    }

    /// A pack is deleted only after its record, so one that failed and is listed now is damaged.
    async fn are_listed(
        &self,
        shard: GroupId,
        namespace: NamespaceId,
        failed: &[(PackId, String)],
    ) -> Result<bool> {
        if failed.is_empty() {
            return Ok(true);
        }
        let packs = Vec::from_iter(failed.iter().map(|(pack, _)| *pack));
        let fresh = self.source.view(shard).await?;
        let and_listed = move |all: bool, pack| Ok(all && stock::lists(&*fresh, namespace, pack)?);
        blocking(move || packs.into_iter().try_fold(true, and_listed)).await
    }

    async fn save(&mut self, view: State) -> Result<Tree> {
        let (mut tree, mut from) = (Writer::new(self.repository, self.progress), Vec::new());
        loop {
            let view = view.clone();
            let pairs: Vec<Pair> = blocking(move || view.scan(&[], &from, STRIDE)).await?;
            let Some((last, _)) = pairs.last() else { return tree.finish().await };
            from = [last, &[0][..]].concat();
            for pair in pairs {
                if let Some((namespace, pack)) = stock::pack_at(&pair.0) {
                    let name = Object::Pack(namespace, pack).name();
                    self.packs.push((name.into(), Vec::new())).await?;
                }
                tree.push(pair).await?;
            }
        }
    }
}
