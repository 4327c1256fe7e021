//! Snapshots: the whole tree at one watermark, as sealed pages of JSON in the store.

use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, stream};
use tidemark_protocol::{Code, Cursor, Problem, SnapshotId, Time, wire};
use tidemark_raft::View;
use tidemark_storage::content::{Object, Purpose, StoreError};
use tidemark_storage::namespace::{Action, Done, Reader, Snapshot, Walk};

use super::{Access, Result, Scope, blocking, joined, query, store_problem, unexpected};
use crate::node::groups::errand::Errand;

/// A page ends at this many entries, or once their paths and link targets add up to this much.
const PAGE_ENTRIES: usize = 2000;
const PAGE_TEXT_BYTES: usize = 1 << 20;

const PARALLEL_DELETES: usize = 8;

impl Access {
    /// Holds every change that was acknowledged before the call.
    pub(crate) async fn snapshot(&self) -> Result<Snapshot> {
        self.bulk()?;
        // It goes on if the caller gives up, so that no pages are orphaned and a retry finds it.
        joined(tokio::spawn(self.scope.clone().snapshot())).await
    }

    /// A [`wire::SnapshotPage`], as JSON.
    pub(crate) async fn snapshot_page(&self, id: SnapshotId, page: u32) -> Result<Bytes> {
        let scope = self.scope.clone();
        let expired = || {
            Problem::new(
                Code::SnapshotExpired,
                "this snapshot is no longer kept; ask for a new one",
            )
        };
        let is_kept = async || {
            Ok::<_, Problem>(
                self.ask(query::Snapshots {}).await?.into_iter().find(|kept| kept.id == id),
            )
        };
        if page >= is_kept().await?.ok_or_else(expired)?.page_count {
            return Err(Problem::new(Code::NotFound, format!("the snapshot has no page {page}")));
        }
        let opened = match scope.store().get(Object::SnapshotPage(scope.id(), id, page)).await {
            Ok(sealed) => {
                blocking(move || {
                    scope
                        .space
                        .key
                        .open(Purpose::SnapshotPage(scope.id(), id, page), sealed.into())
                        .ok()
                })
                .await
            }
            Err(StoreError::Lost(_)) => None,
            Err(error) => return Err(store_problem(error)),
        };
        if opened.is_none() && is_kept().await?.is_some() {
            // Otherwise a quiet namespace would hand out the same broken snapshot for ever.
            tracing::error!(namespace = %self.scope.id(), snapshot = %id, page, "a snapshot's page is damaged");
            self.scope.drop_snapshots(Duration::ZERO).await?;
        }
        opened.ok_or_else(expired)
    }
}

impl Scope {
    async fn snapshot(self) -> Result<Snapshot> {
        let wanted = self.ask(query::Latest {}).await?;
        let _turn = self.service.snapshot_turns.take(self.id().0).await;
        let snapshot = match self.ask(query::Snapshots {}).await?.pop() {
            Some(latest) if latest.cursor.seq >= wanted.seq => latest,
            _ => self.write_snapshot().await?,
        };
        // Keeping one again renews it, so that it does not go while this caller reads.
        self.delete_pages(self.prepare(Action::KeepSnapshot(snapshot)).await?).await?;
        Ok(snapshot)
    }

    /// Gives how many there were.
    pub(crate) async fn drop_snapshots(&self, older_than: Duration) -> Result<usize> {
        self.delete_pages(self.prepare(Action::DropSnapshots { older_than }).await?).await
    }

    async fn write_snapshot(&self) -> Result<Snapshot> {
        match self.write_snapshot_here().await? {
            Some(snapshot) => Ok(snapshot),
            None => {
                self.service
                    .groups
                    .send(self.space.record.shard, Errand::WriteSnapshot(self.id()))
                    .await
            }
        }
    }

    /// None if this node has no replica to take it from.
    pub(crate) async fn write_snapshot_here(&self) -> Result<Option<Snapshot>> {
        let Some(view) = self.service.groups.view(self.space.record.shard).await? else {
            return Ok(None);
        };
        let snapshot = Snapshot {
            id: SnapshotId(rand::random()),
            cursor: Cursor::start(self.id()),
            entry_count: 0,
            page_count: 0,
            kept_at: Time::default(),
        };
        let mut pager = Pager { scope: self.clone(), view, walk: Walk::new(self.id()), snapshot };
        loop {
            let sealed;
            (sealed, pager) = blocking(move || (pager.next_page(), pager)).await;
            let Some(sealed) = sealed? else { return Ok(Some(pager.snapshot)) };
            self.service.groups.check_space()?;
            let object =
                Object::SnapshotPage(self.id(), snapshot.id, pager.snapshot.page_count - 1);
            self.store().put(object, vec![sealed]).await.map_err(store_problem)?;
        }
    }

    /// A page that cannot be deleted is only wasted space, and nothing names it any more.
    async fn delete_pages(&self, done: Done) -> Result<usize> {
        let Done::Dropped(dropped) = done else { return Err(unexpected(&done)) };
        let mut pages = Vec::new();
        for snapshot in &dropped {
            pages.extend(
                (0..snapshot.page_count)
                    .map(|page| Object::SnapshotPage(self.id(), snapshot.id, page)),
            );
        }
        let delete = async |page| {
            if let Err(error) = self.store().delete(page).await {
                tracing::warn!(%error, "cannot delete a page of an old snapshot");
            }
        };
        stream::iter(pages).for_each_concurrent(PARALLEL_DELETES, delete).await;
        Ok(dropped.len())
    }
}

/// A snapshot in the making.
struct Pager {
    scope: Scope,
    view: View,
    walk: Walk,
    snapshot: Snapshot,
}

impl Pager {
    fn next_page(&mut self) -> Result<Option<Bytes>> {
        let reader = Reader::open(&self.view, self.scope.id())?;
        self.snapshot.cursor = reader.cursor();
        let (mut entries, mut text_bytes) = (Vec::new(), 0);
        while entries.len() < PAGE_ENTRIES
            && text_bytes < PAGE_TEXT_BYTES
            && let Some(entry) = self.walk.next(&reader).map_err(tidemark_storage::Error::from)?
        {
            let target = entry.version.as_ref().and_then(|version| version.symlink_target.as_ref());
            text_bytes += entry.path.len() + target.map_or(0, String::len);
            entries.push(entry);
        }
        if entries.is_empty() {
            return Ok(None);
        }
        let purpose =
            Purpose::SnapshotPage(self.scope.id(), self.snapshot.id, self.snapshot.page_count);
        self.snapshot.page_count += 1;
        self.snapshot.entry_count += entries.len() as u64;
        let json =
            serde_json::to_vec(&wire::SnapshotPage { entries }).expect("wire types serialise");
        let mut sealed = Vec::new();
        self.scope.space.key.seal(purpose, &json, &mut sealed);
        Ok(Some(sealed.into()))
    }
}
