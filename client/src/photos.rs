//! The routes of the timeline. Where a namespace may be None, that means all that the token may read.

use std::time::Duration;

use reqwest::header::HeaderName;
use tidemark_protocol::wire::{
    Deltas, PLACEHOLDER_HEADER, Photo, PhotoIndex, PhotoSnapshot, PhotoSnapshotPage, Photos,
    ThumbnailSize, TimelineReport, Timelines,
};
use tidemark_protocol::{EntryId, NamespaceId, Period, SnapshotId, VersionId, limits};

use crate::request::{Request, escape};
use crate::tree::SNAPSHOT_WAIT;
use crate::{Client, Result};

const THUMBNAIL_BYTES: usize = 64 << 20;

/// A thumbnail may have to wait for its turn to be drawn.
const THUMBNAIL_WAIT: Duration = Duration::from_secs(120);

/// One page of photos, oldest first.
#[derive(Clone, Debug)]
pub struct PhotoRange {
    pub period: Period,
    /// The `next_page` of the previous one.
    pub page: Option<String>,
    pub limit: usize,
}

impl Default for PhotoRange {
    fn default() -> Self {
        Self { period: Period::ALWAYS, page: None, limit: limits::PAGE_ITEMS }
    }
}

impl PhotoRange {
    pub(crate) fn request(&self, route: String) -> Request {
        let [from, to] = self.period.ends();
        let request = Request::get(route).compressed().query("from", from).query("to", to);
        request.query("page", self.page.as_ref()).query("limit", Some(self.limit))
    }
}

fn route(namespace: impl Into<Option<NamespaceId>>, rest: &str) -> String {
    match namespace.into() {
        Some(namespace) => format!("/v1/namespaces/{namespace}/photos{rest}"),
        None => format!("/v1/photos{rest}"),
    }
}

fn poll(route: String, since: Option<u64>, wait: Duration) -> Request {
    let seconds = wait.as_secs().min(limits::WAIT_SECONDS);
    let request =
        Request::get(route).compressed().query("since", since).query("wait", Some(seconds));
    request.waiting(Duration::from_secs(seconds))
}

impl Client {
    pub async fn photo_index(&self, namespace: Option<NamespaceId>) -> Result<PhotoIndex> {
        self.call(Request::get(route(namespace, "/clusters")).compressed()).await
    }

    /// All of it.
    pub async fn cluster_photos(
        &self,
        namespace: Option<NamespaceId>,
        cluster: &str,
    ) -> Result<Vec<Photo>> {
        let request = Request::get(route(namespace, &format!("/clusters/{}", escape(cluster))));
        Ok(self.call::<Photos>(request.compressed()).await?.photos)
    }

    pub async fn photos(
        &self,
        namespace: Option<NamespaceId>,
        range: &PhotoRange,
    ) -> Result<Photos> {
        self.call(range.request(route(namespace, ""))).await
    }

    /// While their version is `since`, the server waits up to `wait` (in whole seconds) for another.
    pub async fn timelines(&self, since: Option<u64>, wait: Duration) -> Result<Timelines> {
        self.call(poll(route(None, "/timelines"), since, wait)).await
    }

    /// If there are none, the server waits up to `wait` (in whole seconds) for some.
    pub async fn deltas(
        &self,
        namespace: NamespaceId,
        since: u64,
        wait: Duration,
    ) -> Result<Deltas> {
        self.call(poll(route(namespace, "/deltas"), Some(since), wait)).await
    }

    pub async fn photo_snapshot(&self, namespace: NamespaceId) -> Result<PhotoSnapshot> {
        self.call(Request::get(route(namespace, "/snapshot")).waiting(SNAPSHOT_WAIT)).await
    }

    /// Page `index` of `0..snapshot.pages.len()`, from whichever node is up.
    pub async fn photo_snapshot_page(
        &self,
        namespace: NamespaceId,
        snapshot: SnapshotId,
        index: usize,
    ) -> Result<PhotoSnapshotPage> {
        let route = route(namespace, &format!("/snapshots/{snapshot}/pages/{index}"));
        self.call(Request::get(route).compressed()).await
    }

    pub async fn report_timeline(
        &self,
        namespace: NamespaceId,
        client_id: &str,
        version: u64,
    ) -> Result<()> {
        let request = Request::put(route(namespace, &format!("/clients/{}", escape(client_id))));
        self.call_for_effect(request.json(&TimelineReport { version })).await
    }

    /// A JPEG, or None if the server has only a placeholder for it.
    pub async fn thumbnail(
        &self,
        file: EntryId,
        version: Option<VersionId>,
        size: ThumbnailSize,
    ) -> Result<Option<Vec<u8>>> {
        let request =
            Request::get(format!("/v1/files/{file}/thumbnail")).query("versionId", version);
        let request = request.query("size", (size == ThumbnailSize::Large).then_some("large"));
        self.call_with(request.waiting(THUMBNAIL_WAIT), |mut reply| async move {
            let is_drawn = reply.header(HeaderName::from_static(PLACEHOLDER_HEADER)).is_none();
            reply.bytes(THUMBNAIL_BYTES).await.map(|jpeg| is_drawn.then_some(jpeg))
        })
        .await
    }
}
