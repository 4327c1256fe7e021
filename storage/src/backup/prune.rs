//! Removing old backups, and then whatever no backup that is left names.

use std::num::NonZeroUsize;

use fastbloom::BloomFilter;
use futures::{StreamExt, TryStreamExt, future};
use tidemark_protocol::wire::Pruned;

use super::repository::{CONTENT, DAMAGED, PAGES, PARALLEL_REQUESTS};
use super::{Backup, BackupId, Lock, Repository, Result};
use crate::content::{ClusterId, MARKER};

/// The marks are a Bloom filter of 32 MiB, whose only error is to keep garbage: a hundredth of it at
/// 28 million live objects. It is seeded afresh each time, so the next prune gets that.
const MARK_BITS: usize = 1 << 28;
const MARK_HASHES: u32 = 7;

/// Between checks that the lock still holds.
const DELETES: usize = 256;

#[derive(Clone, Copy)]
pub struct Keep {
    pub newest: NonZeroUsize,
    /// If given, the backups of other clusters are neither counted nor removed.
    pub cluster: Option<ClusterId>,
}

impl Keep {
    /// The newest with no damage stays too: it may have the last good copy of something.
    fn doomed(self, oldest_first: &[Backup]) -> Vec<BackupId> {
        let is_counted = |backup: &&Backup| self.cluster.is_none_or(|it| it == backup.cluster);
        let counted = oldest_first.iter().filter(is_counted);
        let sound = counted.clone().rfind(|backup| backup.damaged_packs == 0).map(|it| it.id);
        let old = counted.rev().skip(self.newest.get()).map(|backup| backup.id);
        let mut doomed = Vec::from_iter(old.filter(|id| Some(*id) != sound));
        doomed.reverse();
        doomed
    }
}

impl Repository {
    /// Deletes nothing unless it can tell all that the remaining backups need.
    pub async fn prune(&self, lock: &Lock, keep: Keep) -> Result<Pruned> {
        let backups = self.backups().await?.into_iter().map(|(_, backup)| backup);
        let backups = backups.collect::<Result<Vec<_>>>()?;
        let doomed = keep.doomed(&backups);
        let mut marks =
            BloomFilter::with_num_bits(MARK_BITS).seed(&rand::random()).hashes(MARK_HASHES);
        for backup in &backups {
            if doomed.binary_search(&backup.id).is_err() {
                self.mark(backup, &mut marks).await?;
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
