//! Waiting for a namespace to move on, on whichever node has a replica of it.

use std::cmp::Ordering;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tidemark_protocol::{Cursor, NamespaceId};
use tidemark_raft::{GroupId, View};
use tokio::time::{sleep, timeout};

use super::errand::Errand;
use super::{Attached, Groups, Result};
use crate::service::query;

/// How soon a wait ends when it cannot be sure of hearing about a change.
const LOOK_AGAIN: Duration = Duration::from_millis(250);

/// A position to get past.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Awaited {
    Events(Cursor),
    Timeline(NamespaceId, u64),
}

impl Awaited {
    pub(super) fn namespace(self) -> NamespaceId {
        match self {
            Self::Events(Cursor { namespace, .. }) | Self::Timeline(namespace, _) => namespace,
        }
    }

    /// Where the view is, beside this. None if that cannot be told.
    async fn compare(self, view: View) -> Option<Ordering> {
        match self {
            Self::Events(cursor) => {
                let latest =
                    query::answer(view, (cursor.namespace, None), query::Latest {}).await.ok()?;
                Some(latest.seq.cmp(&cursor.seq)).filter(|order| order.is_ne() || latest == cursor)
            }
            Self::Timeline(namespace, version) => Some(
                query::answer(view, (namespace, None), query::Timeline {})
                    .await
                    .ok()?
                    .version
                    .cmp(&version),
            ),
        }
    }
}

impl Groups {
    /// Resolves once the namespace has moved past it, or sooner.
    pub(crate) async fn wait_past(&self, shard: GroupId, awaited: Awaited) -> Result<()> {
        if self.wait_here(shard, awaited).await?.is_none()
            && self.send::<()>(shard, Errand::Wait(awaited)).await.is_err()
        {
            sleep(LOOK_AGAIN).await;
        }
        Ok(())
    }

    /// None if this node has no replica.
    pub(super) async fn wait_here(&self, shard: GroupId, awaited: Awaited) -> Result<Option<()>> {
        let Attached { group, watchers } = self.shard(shard).await?;
        let changed = watchers.changed(awaited.namespace());
        if !group.is_held() {
            return Ok(None);
        }
        match awaited.compare(group.view()).await {
            Some(Ordering::Equal) => changed.await,
            Some(Ordering::Greater) => {}
            // This replica lags, and the position came from another.
            _ => drop(timeout(LOOK_AGAIN, changed).await),
        }
        Ok(Some(()))
    }
}
