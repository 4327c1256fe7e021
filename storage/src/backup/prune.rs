//! Removing old backups, and then whatever no backup that is left names.

use std::num::NonZeroUsize;

use fastbloom::BloomFilter;
use futures::{StreamExt, TryStreamExt, future};
use tidemark_protocol::wire::Pruned;

use super::record::by_cluster;
use super::repository::{CONTENT, DAMAGED, PAGES, PARALLEL_REQUESTS};
use super::{Backup, BackupId, Error, Lock, Repository, Result};
use crate::content::{ClusterId, MARKER};

/// The marks are a Bloom filter of 32 MiB, whose only error is to keep garbage: a hundredth of it at
/// 28 million live objects. It is seeded afresh each time, so the next prune gets that.
const MARK_BITS: usize = 1 << 28;
const MARK_HASHES: u32 = 7;

/// Between checks that the lock still holds.
const DELETES: usize = 256;

/// Each cluster's backups are counted apart. A server that has lost its disk starts as a new, empty
/// cluster, and its backups must not push out those with the files.
pub struct Keep {
    pub newest: NonZeroUsize,
    /// If given, the backups of other clusters all stay.
    pub only: Option<ClusterId>,
    /// Clusters whose backups all go.
    pub retired: Vec<ClusterId>,
}

impl Keep {
    /// The newest with no damage stays too: it may have the last good copy of something.
    fn doomed(&self, oldest_first: &[Backup]) -> Result<Vec<BackupId>> {
        let mut doomed = Vec::new();
        let clusters = by_cluster(oldest_first);
        if let Some(unknown) = self.retired.iter().find(|it| !clusters.contains_key(*it)) {
            return Err(Error::NoSuchCluster(*unknown));
        }
        for (cluster, backups) in clusters {
            let ids = backups.iter().rev().map(|backup| backup.id);
            if self.retired.contains(&cluster) {
                doomed.extend(ids);
            } else if self.only.is_none_or(|only| only == cluster) {
                let sound = backups.iter().rfind(|it| it.damaged_packs == 0).map(|it| it.id);
                doomed.extend(ids.skip(self.newest.get()).filter(|id| Some(*id) != sound));
            }
        }
        if doomed.len() == oldest_first.len() {
            return Err(Error::NoneLeft);
        }
        doomed.sort();
        Ok(doomed)
    }
}

impl Repository {
    /// Deletes nothing unless it can tell all that the remaining backups need.
    pub async fn prune(&self, lock: &Lock, keep: Keep) -> Result<Pruned> {
        let backups = self.backups().await?.into_iter().map(|(_, backup)| backup);
        let backups = backups.collect::<Result<Vec<_>>>()?;
        let doomed = keep.doomed(&backups)?;
        let mut marks =
            BloomFilter::with_num_bits(MARK_BITS).seed(&rand::random()).hashes(MARK_HASHES);
        for backup in &backups {
            if doomed.binary_search(&backup.id).is_err() {
                self.mark(backup, &mut marks).await.map_err(|error| match error {
                    Error::Damaged { .. } => Error::Unmarked(backup.id, error.into()),
                    error => error,
                })?;
            }
        }

        let mut pruned = Pruned::default();
        for id in doomed {
            lock.renew().await?;
            self.withdraw(id).await?;
            pruned.removed_backups.push(id.to_string());
        }
        let garbage =
            self.place.list().try_filter(|(name, _)| future::ready(is_garbage(name, &marks)));
        let mut batches = garbage.chunks(DELETES).boxed();
        while let Some(batch) = batches.next().await {
            lock.renew().await?;
            let delete = |object| async move {
                let (name, size): (String, u64) = object?;
                self.place.delete(&name).await.map(|()| size)
            };
            let sizes =
                futures::stream::iter(batch).map(delete).buffer_unordered(PARALLEL_REQUESTS);
            let sizes: Vec<u64> = sizes.try_collect().await?;
            pruned.deleted_objects += sizes.len() as u64;
            pruned.deleted_bytes += sizes.iter().sum::<u64>();
        }
        Ok(pruned)
    }

    async fn mark(&self, backup: &Backup, marks: &mut BloomFilter) -> Result<()> {
        let mut trees = vec![backup.control, backup.packs];
        trees.extend(backup.shards.values());
        for tree in trees {
            let mut names = self.page_names(tree);
            while let Some(name) = names.try_next().await? {
                marks.insert(name.as_bytes());
            }
        }
        let mut packs = self.pairs(backup.packs);
        while let Some(page) = packs.try_next().await? {
            page.iter().for_each(|(name, _)| _ = marks.insert(name.as_slice()));
        }
        Ok(())
    }
}

fn is_garbage(name: &str, marks: &BloomFilter) -> bool {
    match name.split_once('/') {
        Some((PAGES, _)) => !marks.contains(name.as_bytes()),
        Some((CONTENT | DAMAGED, pack)) => pack != MARKER && !marks.contains(pack.as_bytes()),
        _ => false,
    }
}
