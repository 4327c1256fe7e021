//! Reading the timeline: of one namespace, or of all that a caller may read.

use std::sync::Arc;
use std::time::Duration;

use futures::{Stream, StreamExt, TryStreamExt, stream};
use tidemark_protocol::wire::{self, ThumbnailSize};
use tidemark_protocol::{Code, EntryId, Problem, VersionId, limits};
use tidemark_storage::control::check_label;
use tidemark_storage::namespace::timeline::{Outline, Photo, Span, merged_clusters};
use tidemark_storage::namespace::{Action, Target};
use tokio::time::Instant;

use super::feed::first_of;
use super::query::{self, Query};
use super::transfer::Recipient;
use super::{Access, Result, Service};
use crate::auth::Caller;
use crate::node::groups::Awaited;
use crate::photos::Thumbnail;

const PARALLEL_NAMESPACES: usize = 16;

/// What a thumbnail counts for among its account's downloads, while it is being made.
const THUMBNAIL_BYTES: u64 = 256 << 10;

/// The timelines of some namespaces, as one.
pub(crate) struct Library(Vec<Access>);

pub(super) fn shown((photos, next): (Vec<Photo>, Option<Vec<u8>>)) -> wire::Photos {
    wire::Photos {
        photos: photos.into_iter().map(Into::into).collect(),
        next_page: next.map(hex::encode),
    }
}

impl Access {
    pub(crate) async fn photo_index(&self) -> Result<wire::PhotoIndex> {
        let Outline { version, clusters, days } = self.ask(query::TimelineOutline {}).await?;
        Ok(wire::PhotoIndex::new(version, clusters, days.iter().map(|day| (day.first, day.count))))
    }

    /// Those in the span, and in the cluster if one is named.
    pub(crate) async fn photos(
        &self,
        cluster: Option<String>,
        span: Span,
        limit: usize,
    ) -> Result<wire::Photos> {
        self.ask(query::Photos { cluster, span, limit }).await.map(shown)
    }

    /// If there are none, waits up to `wait` for some.
    pub(crate) async fn deltas(&self, since: u64, wait: Duration) -> Result<wire::Deltas> {
        let (service, deadline, mut access) =
            (&self.scope.service, Instant::now() + wait, self.clone());
        loop {
            let deltas = access.ask(query::Deltas { since }).await?;
            if deltas.version != since || Instant::now() >= deadline {
                return Ok(deltas);
            }
            let woken =
                service.park(&access.caller, deadline, self.wait_for_timeline(since)).await?;
            access = access.confirm().await?;
            if !woken {
                return Ok(deltas);
            }
        }
    }

    async fn wait_for_timeline(&self, version: u64) -> Result<()> {
        self.scope
            .service
            .groups
            .wait_past(self.shard(), Awaited::Timeline(self.id(), version))
            .await
    }

    /// It changes no file, so leave to read is enough.
    pub(crate) async fn report_timeline(&self, client: &str, version: u64) -> Result<()> {
        let (account, client) =
            (self.caller.account.id, check_label("a client's id", client)?.to_owned());
        self.scope.propose(Action::ReportTimeline { account, client, version }).await.map(drop)
    }

    pub(crate) async fn thumbnail(
        &self,
        file: EntryId,
        version: Option<VersionId>,
        size: ThumbnailSize,
    ) -> Result<Thumbnail> {
        let version =
            self.or_moved(file, self.open(Target::Id(file), version).await).await?.leaf.version;
        let _held = Recipient::Caller(self.clone()).begin_download(THUMBNAIL_BYTES)?;
        let thumbnail =
            self.scope.thumbnail(self.caller.account.id, (file, version.into()), size).await?;
        // It may have waited long for its turn.
        self.confirm().await.map(|_| thumbnail)
    }
}

impl Service {
    pub(crate) async fn library(self: &Arc<Self>, caller: &Arc<Caller>) -> Result<Library> {
        self.readable(caller).await.map(Library)
    }

    /// While their version is `known`, waits up to `wait` for another.
    pub(crate) async fn timelines(
        self: &Arc<Self>,
        mut caller: Arc<Caller>,
        known: Option<u64>,
        wait: Duration,
    ) -> Result<wire::Timelines> {
        let (deadline, mut may_wait) = (Instant::now() + wait, !wait.is_zero());
        loop {
            let library = self.library(&caller).await?;
            let timelines: Vec<_> = library.ask(query::Timeline {}).try_collect().await?;
            let version = wire::Timelines::version_of(timelines.iter().map(|it| it.version));
            if known != Some(version) || !may_wait {
                return Ok(wire::Timelines { version, timelines });
            }
            let waits = library
                .0
                .iter()
                .zip(&timelines)
                .map(|(access, it)| access.wait_for_timeline(it.version));
            let woken = self.park(&caller, deadline, first_of(waits.collect())).await?;
            (caller, may_wait) =
                (self.directory.caller(caller.token).await?, woken && Instant::now() < deadline);
        }
    }
}

impl Library {
    fn ask<Q: Query>(&self, query: Q) -> impl Stream<Item = Result<Q::Answer>> + Send + use<Q> {
        let asks = self.0.clone().into_iter().zip(std::iter::repeat(query));
        stream::iter(asks)
            .map(|(access, query)| async move { access.ask(query).await })
            .buffered(PARALLEL_NAMESPACES)
    }

    pub(crate) async fn index(&self) -> Result<wire::PhotoIndex> {
        let outlines: Vec<_> = self.ask(query::TimelineOutline {}).try_collect().await?;
        let version = wire::Timelines::version_of(outlines.iter().map(|it| it.version));
        let (clusters, days) = merged_clusters(outlines.into_iter().flat_map(|it| it.days));
        Ok(wire::PhotoIndex::new(version, clusters, days.iter().map(|day| (day.first, day.count))))
    }

    /// Those in the span, and in the cluster if one is named.
    pub(crate) async fn photos(
        &self,
        cluster: Option<String>,
        mut span: Span,
        limit: usize,
    ) -> Result<wire::Photos> {
        if let Some(id) = cluster {
            let unknown = || Problem::new(Code::NotFound, format!("there is no cluster {id:?}"));
            let (days, skip, take) = Span::of_merged(&id).ok_or_else(unknown)?;
            let mut cluster = Span { from: self.rank_after(days.clone(), skip).await?, ..days };
            if let Some(take) = take {
                cluster.until = self.rank_after(cluster.clone(), take).await?;
            }
            span = span.and(&cluster);
        }
        self.page(span, limit).await.map(shown)
    }

    /// Where a span goes on after so many photos. Only a day of over 10,000 needs it.
    async fn rank_after(&self, mut span: Span, mut count: usize) -> Result<Vec<u8>> {
        if count > limits::CLUSTER_PHOTOS as usize {
            self.0.first().map(Access::bulk).transpose()?;
        }
        while count > 0 {
            let (photos, next) = self.page(span.clone(), count.min(limits::PAGE_ITEMS)).await?;
            let Some(next) = next else { return Ok(span.until) };
            (span.from, count) = (next, count - photos.len());
        }
        Ok(span.from)
    }

    async fn page(&self, span: Span, limit: usize) -> Result<(Vec<Photo>, Option<Vec<u8>>)> {
        let mut pages = std::pin::pin!(self.ask(query::Photos { cluster: None, span, limit }));
        let (mut photos, mut next) = (Vec::new(), None::<Vec<u8>>);
        while let Some((more, its_next)) = pages.try_next().await? {
            photos.extend(more);
            photos.sort_by(Photo::order);
            next = [next, its_next, photos.get(limit).map(Photo::rank)].into_iter().flatten().min();
            photos.truncate(limit);
        }
        Ok((photos, next))
    }
}
