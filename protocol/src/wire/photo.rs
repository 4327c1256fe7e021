use crate::{EntryId, Hash, LocalTime, Name, NamespaceId, SnapshotId, VersionId};

json! {
    /// Where a photo's date came from. Of those that it has, the first in this order serves.
    #[derive(Copy)]
    pub enum DateSource {
        /// A tag for the moment of capture.
        Original,
        Digitized,
        Created,
        VideoHeader,
        Modified,
        /// A Google Takeout file beside it.
        Sidecar,
        Name,
        Mtime,
        Upload,
    }

    /// A photo or a video. They are ordered by `takenAt` less its offset, then `name`, then `fileId`.
    pub struct Photo {
        pub file_id: EntryId,
        pub file_version_id: VersionId,
        pub name: Name,
        pub manifest_hash: Hash,
        pub size: u64,
        pub taken_at: LocalTime,
        pub date_source: DateSource,
        /// As displayed. Both are 0 if the file does not say.
        pub width: u32,
        pub height: u32,
        /// Exif's number from 1 to 8, or 0. The size and the thumbnails already allow for it.
        pub orientation: u8,
        pub video: bool,
        pub duration_ms: Option<u64>,
        /// If not, its thumbnail is a placeholder.
        pub has_preview: bool,
        /// A path on any node. Add `&size=large` for the larger one.
        pub thumbnail_url: String,
    }

    /// `GET …/photos` and `GET …/photos/clusters/{id}`, oldest first.
    pub struct Photos {
        pub photos: Vec<Photo>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub next_page: Option<String>,
    }

    /// A run of photos that follow each other.
    pub struct PhotoCluster {
        pub id: String,
        pub from: LocalTime,
        pub to: LocalTime,
        pub photos_count: u32,
    }

    pub struct PhotoMonth {
        /// Such as `2021-03`.
        pub month: String,
        pub photos_count: u64,
    }

    pub struct PhotoYear {
        pub year: i16,
        pub photos_count: u64,
    }

    /// `GET /v1/namespaces/{ns}/photos/clusters` and `GET /v1/photos/clusters`. Each list is oldest first.
    pub struct PhotoIndex {
        pub version: u64,
        pub photos_count: u64,
        pub clusters: Vec<PhotoCluster>,
        pub months: Vec<PhotoMonth>,
        pub years: Vec<PhotoYear>,
    }

    #[derive(Copy)]
    pub enum DeltaKind {
        Created,
        Changed,
        Deleted,
    }

    /// What became of one cluster. No photo is named twice in one reply, so their order does not matter.
    pub struct Delta {
        pub kind: DeltaKind,
        pub cluster_id: String,
        /// As it is now. Absent with `deleted`.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub cluster: Option<PhotoCluster>,
        /// Those that are new, have changed, or have come here from another cluster.
        pub photos: Vec<Photo>,
        /// Those that have left the timeline.
        pub removed: Vec<EntryId>,
    }

    /// `GET /v1/namespaces/{ns}/photos/deltas`, with `since` and `wait`.
    pub struct Deltas {
        pub deltas: Vec<Delta>,
        /// What they lead to.
        pub version: u64,
        pub has_more: bool,
    }

    /// `GET /v1/namespaces/{ns}/photos/snapshot`
    pub struct PhotoSnapshot {
        pub snapshot_id: SnapshotId,
        pub version: u64,
        pub photos_count: u64,
        /// Absolute URLs, which need the token.
        pub pages: Vec<String>,
    }

    /// Whole clusters, each as the delta that creates it.
    pub struct PhotoSnapshotPage {
        pub deltas: Vec<Delta>,
    }

    /// `PUT /v1/namespaces/{ns}/photos/clients/{clientId}`: the client needs no delta up to this version.
    pub struct TimelineReport {
        pub version: u64,
    }

    #[derive(Copy)]
    pub struct Timeline {
        pub namespace_id: NamespaceId,
        pub version: u64,
        pub photos_count: u64,
    }

    /// `GET /v1/photos/timelines`, with `since` and `wait`: one for each namespace that the caller may read.
    pub struct Timelines {
        /// It changes whenever any of theirs does, but need not grow.
        pub version: u64,
        pub timelines: Vec<Timeline>,
    }

    #[derive(Copy, Default)]
    pub enum ThumbnailSize {
        #[default]
        Small,
        Large,
    }
}

/// Marks a reply that is no thumbnail of the file.
pub const PLACEHOLDER_HEADER: &str = "tidemark-placeholder";

impl ThumbnailSize {
    /// The most pixels along the longer side.
    pub fn edge(self) -> u32 {
        match self {
            Self::Small => 384,
            Self::Large => 1600,
        }
    }
}

impl Photo {
    /// Bytes that sort as photos do. In hex they are a `nextPage`.
    pub fn rank(ms: i64, name: &Name, id: EntryId) -> Vec<u8> {
        [&Self::first_rank(ms)[..], name.as_str().as_bytes(), &[0], &id.to_bytes()].concat()
    }

    /// Below the rank of any photo of that millisecond, and above all earlier ones.
    pub fn first_rank(ms: i64) -> [u8; 8] {
        (ms ^ i64::MIN).to_be_bytes()
    }
}

impl Timelines {
    /// Of several timelines together. JavaScript can hold it.
    pub fn version_of(versions: impl IntoIterator<Item = u64>) -> u64 {
        versions.into_iter().fold(0, u64::wrapping_add) % (1 << 53)
    }
}

impl PhotoIndex {
    /// `days` has, in order, a time in each day with photos and how many. A day may come twice.
    pub fn new(
        version: u64,
        clusters: Vec<PhotoCluster>,
        days: impl IntoIterator<Item = (LocalTime, u32)>,
    ) -> Self {
        let dated = days.into_iter().map(|(time, count)| (time.civil(), u64::from(count)));
        let dated = Vec::from_iter(dated.map(|(time, count)| ((time.year(), time.month()), count)));
        let sum = |days: &[(_, u64)]| days.iter().map(|(_, count)| count).sum();
        let months = dated.chunk_by(|one, next| one.0 == next.0).map(|days| {
            let (year, month) = days[0].0;
            PhotoMonth { month: format!("{year:04}-{month:02}"), photos_count: sum(days) }
        });
        let years = dated.chunk_by(|one, next| one.0.0 == next.0.0);
        let years = years.map(|days| PhotoYear { year: days[0].0.0, photos_count: sum(days) });
        let (months, years) = (months.collect(), years.collect());
        Self { version, photos_count: sum(&dated), clusters, months, years }
    }
}
