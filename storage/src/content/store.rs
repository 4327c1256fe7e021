//! The object store: a local folder with fsync, or an S3 bucket. It tells an object that is lost,
//! which no retry will bring back, from a store that is away.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use tidemark_protocol::{NamespaceId, SnapshotId};
use url::Url;

use super::place::Place;
use super::{ClusterId, ContentId, PackId, StoreOptions};

#[derive(Clone, Copy, Debug)]
pub enum Object {
    Pack(NamespaceId, PackId),
    SnapshotPage(NamespaceId, SnapshotId, u32),
    /// With its edge.
    Thumbnail(NamespaceId, ContentId, u32),
    /// Written briefly, to learn whether two stores are one.
    Probe(u64),
}

impl Object {
    pub(crate) fn name(self) -> String {
        match self {
            Self::Pack(namespace, PackId(pack)) => {
                format!("{namespace}/packs/{:02x}/{pack:032x}", pack >> 120)
            }
            Self::SnapshotPage(namespace, id, page) => format!("{namespace}/snapshots/{id}-{page}"),
            Self::Thumbnail(namespace, ContentId(content), edge) => {
                format!("{namespace}/thumbnails/{:02x}/{content:032x}.{edge}", content >> 120)
            }
            Self::Probe(number) => format!("probe-{number:016x}"),
        }
    }
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    #[error("{0}")]
    Setting(String),
    #[error("the store does not hold this cluster's data; is it mounted, and is it the right one?")]
    Absent,
    /// The store is there, and the object is missing or too short.
    #[error("the store has lost all or part of {0}")]
    Lost(String),
    #[error("the store failed: {0}")]
    Failed(Arc<object_store::Error>),
}

impl From<object_store::Error> for StoreError {
    fn from(error: object_store::Error) -> Self {
        Self::Failed(Arc::new(error))
    }
}

/// Cloning it is cheap.
#[derive(Clone)]
pub struct Store(pub(super) Arc<Shared>);

/// All but `place` is there for a [`Move`](super::Move).
pub(super) struct Shared {
    pub(super) place: Mutex<Arc<Place>>,
    /// Held shared by each put.
    pub(super) writing: tokio::sync::RwLock<()>,
    /// During a move, the objects that it has yet to copy because they came after it began.
    pub(super) written: Mutex<Option<Vec<Object>>>,
}

impl Store {
    /// Touches nothing yet.
    pub fn open(options: &StoreOptions, cluster: ClusterId) -> Result<Self, StoreError> {
        Place::open(options, &cluster.to_string()).map(Self::at)
    }

    pub(crate) fn at(place: Place) -> Self {
        let place = Mutex::new(Arc::new(place));
        Self(Arc::new(Shared { place, writing: Default::default(), written: Mutex::default() }))
    }

    pub(super) fn place(&self) -> Arc<Place> {
        self.0.place.lock().clone()
    }

    pub fn url(&self) -> Url {
        self.place().url.clone()
    }

    /// Marks the store as the cluster's.
    pub async fn claim(&self) -> Result<(), StoreError> {
        self.place().claim().await
    }

    /// Succeeds if the store answers, and is the cluster's.
    pub async fn check(&self) -> Result<(), StoreError> {
        self.place().check().await
    }

    /// Returns once the object is durable.
    pub async fn put(&self, object: Object, parts: Vec<Bytes>) -> Result<(), StoreError> {
        let _writing = self.0.writing.read().await;
        let place = self.place();
        // A write to an unmounted folder would succeed, and vanish when the disk came back.
        if place.is_local() {
            place.check().await?;
        }
        place.put(&object.name(), parts).await?;
        if let Some(written) = &mut *self.0.written.lock() {
            written.push(object);
        }
        Ok(())
    }

    pub(crate) async fn holds(&self, object: Object) -> Result<bool, StoreError> {
        Ok(self.place().size(&object.name()).await?.is_some())
    }

    pub async fn get(&self, object: Object) -> Result<Bytes, StoreError> {
        let (place, name) = (self.place(), object.name());
        found(&place, place.get(&name).await?, name).await
    }

    pub async fn get_range(&self, object: Object, range: Range<u64>) -> Result<Bytes, StoreError> {
        let (place, name) = (self.place(), object.name());
        found(&place, place.get_range(&name, range).await?, name).await
    }

    pub async fn delete(&self, object: Object) -> Result<(), StoreError> {
        self.place().delete(&object.name()).await
    }

    /// Deletes every object of a namespace.
    pub async fn clear(&self, namespace: NamespaceId) -> Result<(), StoreError> {
        self.place().clear(&namespace.to_string()).await
    }
}

async fn found(place: &Place, bytes: Option<Bytes>, name: String) -> Result<Bytes, StoreError> {
    match bytes {
        Some(bytes) => Ok(bytes),
        None => place.check().await.and(Err(StoreError::Lost(name))),
    }
}
