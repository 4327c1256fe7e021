//! Snapshots: the whole tree at one watermark, or the timeline at one version, as sealed pages of JSON in the store.

use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use tidemark_protocol::{Code, Cursor, Problem, SnapshotId, Time, wire};
use tidemark_raft::View;
use tidemark_storage::content::{Object, Purpose};
use tidemark_storage::namespace::{Action, Done, Reader, Snapshot, Walk};

use super::{Access, Result, Scope, blocking, joined, query, unexpected};
use crate::node::groups::errand::Errand;

/// A page ends at this many entries, or once their paths and link targets add up to this much.
const PAGE_ENTRIES: usize = 2000;
const PAGE_TEXT_BYTES: usize = 1 << 20;

const PARALLEL_DELETES: usize = 8;

/// Of a timeline this large, a snapshot that is behind by a hundredth is given again, since deltas
/// take a client the rest of the way far sooner than another could be written.
const MANY_PHOTOS: u64 = 100_000;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Subject {
    Tree,
    Timeline,
}

impl Subject {
    fn of(snapshot: &Snapshot) -> Self {
        if snapshot.timeline.is_some() { Self::Timeline } else { Self::Tree }
    }
}

impl Access {
    /// One of the tree holds every change that was acknowledged before the call.
    pub(crate) async fn snapshot(&self, subject: Subject) -> Result<Snapshot> {
        self.bulk()?;
        // It goes on if the caller gives up, so that no pages are orphaned and a retry finds it.
        joined(tokio::spawn(self.scope.clone().snapshot(subject))).await
    }

    /// A [`wire::SnapshotPage`] or a [`wire::PhotoSnapshotPage`], as JSON.
    pub(crate) async fn snapshot_page(
        &self,
        subject: Subject,
        id: SnapshotId,
        page: u32,
    ) -> Result<Bytes> {
        let expired = || {
            Problem::new(
                Code::SnapshotExpired,
                "this snapshot is no longer kept; ask for a new one",
            )
        };
        let is_kept = async || {
            Ok::<_, Problem>(
                self.scope.snapshots(subject).await?.into_iter().find(|kept| kept.id == id),
            )
        };
        if page >= is_kept().await?.ok_or_else(expired)?.page_count {
            return Err(Problem::new(Code::NotFound, format!("the snapshot has no page {page}")));
        }
        let (object, purpose) = self.scope.page(id, page);
        let opened = self.scope.read_sealed(object, purpose).await?;
        if opened.is_none() && is_kept().await?.is_some() {
            // Otherwise a quiet namespace would hand out the same broken snapshot for ever.
            tracing::error!(namespace = %self.scope.id(), snapshot = %id, page, "a snapshot's page is damaged");
            self.scope.drop_snapshots(Duration::ZERO).await?;
        }
        opened.ok_or_else(expired)
    }
}

impl Scope {
    fn page(&self, id: SnapshotId, page: u32) -> (Object, Purpose) {
        (Object::SnapshotPage(self.id(), id, page), Purpose::SnapshotPage(self.id(), id, page))
    }

    /// Oldest first.
    async fn snapshots(&self, subject: Subject) -> Result<Vec<Snapshot>> {
        let mut kept = self.ask(query::Snapshots {}).await?;
        kept.retain(|snapshot| Subject::of(snapshot) == subject);
        Ok(kept)
    }

    async fn is_fresh(&self, snapshot: &Snapshot, asked_at: Cursor) -> Result<bool> {
        let Some(version) = snapshot.timeline else {
            return Ok(snapshot.cursor.seq >= asked_at.seq);
        };
        let slack = if snapshot.entry_count < MANY_PHOTOS { 0 } else { snapshot.entry_count / 100 };
        Ok(self.ask(query::WeightAfter { version }).await?.is_some_and(|behind| behind <= slack))
    }

    async fn snapshot(self, subject: Subject) -> Result<Snapshot> {
        let asked_at = self.ask(query::Latest {}).await?;
        let _turn = self.service.snapshot_turns.take(self.id().0).await;
        let snapshot = match self.snapshots(subject).await?.pop() {
            Some(latest) if self.is_fresh(&latest, asked_at).await? => latest,
            _ => self.write_snapshot(subject).await?,
        };
        // Keeping one again renews it, so that it does not go while this caller reads.
        self.delete_pages(self.prepare(Action::KeepSnapshot(snapshot)).await?).await?;
        Ok(snapshot)
    }

    /// Gives how many there were.
    pub(crate) async fn drop_snapshots(&self, older_than: Duration) -> Result<usize> {
        self.delete_pages(self.prepare(Action::DropSnapshots { older_than }).await?).await
    }

    async fn write_snapshot(&self, subject: Subject) -> Result<Snapshot> {
        match self.write_snapshot_here(subject).await? {
            Some(snapshot) => Ok(snapshot),
            None => {
                self.service
                    .groups
                    .send(self.space.record.shard, Errand::WriteSnapshot(self.id(), subject))
                    .await
            }
        }
    }

    /// None if this node has no replica to take it from.
    pub(crate) async fn write_snapshot_here(&self, subject: Subject) -> Result<Option<Snapshot>> {
        let Some(view) = self.service.groups.view(self.space.record.shard).await? else {
            return Ok(None);
        };
        let snapshot = Snapshot {
            id: SnapshotId(rand::random()),
            cursor: Cursor::start(self.id()),
            timeline: None,
            entry_count: 0,
            page_count: 0,
            kept_at: Time::default(),
        };
        let place = match subject {
            Subject::Tree => Place::Tree(Walk::new(self.id())),
            Subject::Timeline => Place::Timeline(Vec::new()),
        };
        let mut pager = Pager { view, place, snapshot };
        loop {
            let json;
            (json, pager) = blocking(move || (pager.next_page(), pager)).await;
            let Some(json) = json? else { return Ok(Some(pager.snapshot)) };
            let (object, purpose) = self.page(snapshot.id, pager.snapshot.page_count);
            self.write_sealed(object, purpose, json.into()).await?;
            pager.snapshot.page_count += 1;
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
    view: View,
    place: Place,
    snapshot: Snapshot,
}

enum Place {
    Tree(Walk),
    Timeline(Vec<u8>),
}

impl Pager {
    fn next_page(&mut self) -> Result<Option<Vec<u8>>, tidemark_storage::Error> {
        let reader = Reader::open(&self.view, self.snapshot.cursor.namespace)?;
        self.snapshot.cursor = reader.cursor();
        let (count, json) = match &mut self.place {
            Place::Tree(walk) => {
                let entries = entries(walk, &reader)?;
                (entries.len(), serde_json::to_vec(&wire::SnapshotPage { entries }))
            }
            Place::Timeline(from) => {
                self.snapshot.timeline = Some(reader.timeline()?.version);
                let page = reader.timeline_page(from)?;
                (
                    page.deltas.iter().map(|delta| delta.photos.len()).sum(),
                    serde_json::to_vec(&page),
                )
            }
        };
        self.snapshot.entry_count += count as u64;
        Ok((count > 0).then(|| json.expect("wire types serialise")))
    }
}

fn entries(walk: &mut Walk, reader: &Reader) -> Result<Vec<wire::Entry>, tidemark_raft::Fault> {
    let (mut entries, mut text_bytes) = (Vec::new(), 0);
    while entries.len() < PAGE_ENTRIES
        && text_bytes < PAGE_TEXT_BYTES
        && let Some(entry) = walk.next(reader)?
    {
        let target = entry.version.as_ref().and_then(|version| version.symlink_target.as_ref());
        text_bytes += entry.path.len() + target.map_or(0, String::len);
        entries.push(entry);
    }
    Ok(entries)
}
