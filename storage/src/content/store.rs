//! The object store: a local folder with fsync, or an S3 bucket.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{BackoffConfig, ObjectStore, ObjectStoreExt, PutPayload, RetryConfig};
use serde::{Deserialize, Serialize};
use tidemark_protocol::{NamespaceId, SnapshotId};
use url::Url;

use super::PackId;

/// Objects live under their cluster's id, so that clusters can share a bucket.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClusterId(pub u64);

impl fmt::Display for ClusterId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cluster_{:016x}", self.0)
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Object {
    Marker,
    Pack(NamespaceId, PackId),
    SnapshotPage(NamespaceId, SnapshotId, u32),
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    #[error("{0}")]
    Setting(String),
    #[error("the store does not hold this cluster's data; is it mounted, and is it the right one?")]
    Absent,
    /// The store is there, and the object is missing or too short.
    #[error("the store has lost all or part of {0}")]
    Lost(Path),
    #[error("the store failed: {0}")]
    Failed(#[source] Arc<object_store::Error>),
}

impl From<object_store::Error> for StoreError {
    fn from(error: object_store::Error) -> Self {
        Self::Failed(Arc::new(error))
    }
}

pub struct StoreOptions {
    /// `file:///folder` or `s3://bucket/prefix`.
    pub url: Url,
    /// With no keys in the environment, ask the cloud's metadata service for some.
    pub instance_credentials: bool,
}

#[derive(Clone)]
pub struct Store {
    objects: Arc<dyn ObjectStore>,
    root: Path,
    local: bool,
}

impl Store {
    /// Touches nothing yet.
    pub fn open(options: &StoreOptions, cluster: ClusterId) -> Result<Self, StoreError> {
        let url = &options.url;
        let objects: Arc<dyn ObjectStore> = match url.scheme() {
            "file" if url.host().is_none() => Arc::new(LocalFileSystem::new().with_fsync(true)),
            "s3" => Arc::new(s3(options)?),
            _ => {
                return Err(StoreError::Setting(format!(
                    "a store is file:///folder or s3://bucket/prefix, not {url}"
                )));
            }
        };
        let prefix = Path::from_url_path(url.path())
            .map_err(|error| StoreError::Setting(error.to_string()))?;
        Ok(Self { objects, root: prefix.join(cluster.to_string()), local: url.scheme() == "file" })
    }

    fn path(&self, object: Object) -> Path {
        let root = self.root.clone();
        match object {
            Object::Marker => root.join("marker"),
            Object::Pack(namespace, pack) => {
                let name = format!("{:032x}", pack.0);
                root.join(namespace.to_string()).join("packs").join(&name[..2]).join(name)
            }
            Object::SnapshotPage(namespace, id, page) => {
                root.join(namespace.to_string()).join("snapshots").join(format!("{id}-{page}"))
            }
        }
    }

    /// Marks the store as the cluster's.
    pub async fn claim(&self) -> Result<(), StoreError> {
        self.objects
            .put(&self.path(Object::Marker), PutPayload::from_static(b"tidemark store 1\n"))
            .await?;
        Ok(())
    }

    /// Succeeds if the store answers, and is the cluster's.
    pub async fn check(&self) -> Result<(), StoreError> {
        match self.objects.head(&self.path(Object::Marker)).await {
            Ok(_) => Ok(()),
            Err(object_store::Error::NotFound { .. }) => Err(StoreError::Absent),
            Err(error) => Err(error.into()),
        }
    }

    /// Returns once the object is durable.
    pub async fn put(&self, object: Object, parts: Vec<Bytes>) -> Result<(), StoreError> {
        // A write to an unmounted folder would succeed, and vanish when the disk came back.
        if self.local {
            self.check().await?;
        }
        self.objects.put(&self.path(object), parts.into_iter().collect()).await?;
        Ok(())
    }

    pub async fn get(&self, object: Object) -> Result<Bytes, StoreError> {
        let path = self.path(object);
        match async { self.objects.get(&path).await?.bytes().await }.await {
            Ok(bytes) => Ok(bytes),
            Err(error) => Err(self.explain(path, 0, error).await),
        }
    }

    pub async fn get_range(&self, object: Object, range: Range<u64>) -> Result<Bytes, StoreError> {
        let path = self.path(object);
        match self
            .objects
            .get_ranges(&path, std::slice::from_ref(&range))
            .await
            .map(|mut parts| parts.pop())
        {
            Ok(Some(bytes)) if bytes.len() as u64 == range.end - range.start => Ok(bytes),
            Ok(_) => Err(StoreError::Lost(path)),
            Err(error) => Err(self.explain(path, range.end, error).await),
        }
    }

    /// Tells a lost object, which no retry will bring back, from a store that is away.
    async fn explain(
        &self,
        path: Path,
        needed_bytes: u64,
        error: object_store::Error,
    ) -> StoreError {
        match self.objects.head(&path).await {
            Ok(meta) if meta.size < needed_bytes => StoreError::Lost(path),
            Err(object_store::Error::NotFound { .. }) => {
                self.check().await.err().unwrap_or(StoreError::Lost(path))
            }
            _ => error.into(),
        }
    }

    pub async fn delete(&self, object: Object) -> Result<(), StoreError> {
        match self.objects.delete(&self.path(object)).await {
            Ok(()) | Err(object_store::Error::NotFound { .. }) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }
}

fn s3(options: &StoreOptions) -> Result<impl ObjectStore + use<>, StoreError> {
    let builder = AmazonS3Builder::from_env();
    let is_set = |key| builder.get_config_value(&key).is_some();
    if !is_set(AmazonS3ConfigKey::AccessKeyId) && !options.instance_credentials {
        let detail = "an S3 store needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, \
            or else the setting instance_credentials = true";
        return Err(StoreError::Setting(detail.into()));
    }
    // Clients retry too, and are better served by a prompt 503 than by minutes of silence.
    let backoff =
        BackoffConfig { init_backoff: Duration::from_millis(50), ..BackoffConfig::default() };
    let retry = RetryConfig { backoff, max_retries: 3, retry_timeout: Duration::from_secs(10) };
    // Only an endpoint that the operator spelled http:// is plain, and all that it sees is sealed.
    let builder = builder.with_allow_http(true).with_retry(retry);
    Ok(builder.with_bucket_name(options.url.host_str().unwrap_or_default()).build()?)
}
