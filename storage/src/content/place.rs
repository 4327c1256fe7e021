//! One folder or bucket, and a cluster's objects in it.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{Stream, StreamExt};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{BackoffConfig, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, RetryConfig};
use serde::{Deserialize, Serialize};
use url::Url;

use super::StoreError;

/// Objects live under their cluster's id, so that clusters can share a bucket.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ClusterId(pub u64);

impl fmt::Display for ClusterId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cluster_{:016x}", self.0)
    }
}

impl std::str::FromStr for ClusterId {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let digits = text.trim().strip_prefix("cluster_");
        let id = digits.and_then(|digits| u64::from_str_radix(digits, 16).ok());
        id.map(Self).ok_or("expected an id such as cluster_0123456789abcdef")
    }
}

/// It holds keys, so it has no `Debug`.
#[derive(Clone)]
pub struct StoreOptions {
    /// `file:///folder` or `s3://bucket/prefix`.
    pub url: Url,
    /// The `AWS_` variables, by name.
    pub aws: BTreeMap<String, String>,
    /// With no keys in `aws`, ask the cloud's metadata service for some.
    pub instance_credentials: bool,
}

/// Its presence shows that a place is the cluster's store.
pub(crate) const MARKER: &str = "marker";

/// A name is an object's path below one folder, which for a store is the cluster's id.
#[derive(Clone)]
pub(crate) struct Place {
    objects: Arc<dyn ObjectStore>,
    root: Path,
    pub(super) folder: String,
    pub(crate) url: Url,
}

impl Place {
    /// Touches nothing yet.
    pub(crate) fn open(options: &StoreOptions, folder: &str) -> Result<Self, StoreError> {
        let url = options.url.clone();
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
        Ok(Self { objects, root: prefix.join(folder), folder: folder.to_owned(), url })
    }

    /// The objects whose names begin with `folder/`.
    pub(crate) fn within(&self, folder: &str) -> Self {
        Self {
            root: self.path(folder),
            folder: format!("{}/{folder}", self.folder),
            ..self.clone()
        }
    }

    pub(crate) fn is_local(&self) -> bool {
        self.url.scheme() == "file"
    }

    fn path(&self, name: &str) -> Path {
        name.split('/').fold(self.root.clone(), Path::join)
    }

    pub(crate) async fn claim(&self) -> Result<(), StoreError> {
        self.put(MARKER, vec![Bytes::from_static(b"tidemark store 1\n")]).await
    }

    pub(crate) async fn check(&self) -> Result<(), StoreError> {
        self.size(MARKER).await?.map(drop).ok_or(StoreError::Absent)
    }

    /// None if there is no such object.
    pub(crate) async fn size(&self, name: &str) -> Result<Option<u64>, StoreError> {
        match self.objects.head(&self.path(name)).await {
            Ok(meta) => Ok(Some(meta.size)),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    pub(crate) async fn put(&self, name: &str, parts: Vec<Bytes>) -> Result<(), StoreError> {
        self.objects.put(&self.path(name), parts.into_iter().collect()).await?;
        Ok(())
    }

    /// False if the object exists.
    pub(crate) async fn create(&self, name: &str, bytes: Bytes) -> Result<bool, StoreError> {
        match self.objects.put_opts(&self.path(name), bytes.into(), PutMode::Create.into()).await {
            Ok(_) => Ok(true),
            Err(object_store::Error::AlreadyExists { .. }) => Ok(false),
            Err(error) => Err(error.into()),
        }
    }

    /// None if there is no such object.
    pub(crate) async fn get(&self, name: &str) -> Result<Option<Bytes>, StoreError> {
        match async { self.objects.get(&self.path(name)).await?.bytes().await }.await {
            Ok(bytes) => Ok(Some(bytes)),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// None if the object is missing or too short.
    pub(crate) async fn get_range(
        &self,
        name: &str,
        range: Range<u64>,
    ) -> Result<Option<Bytes>, StoreError> {
        #[cfg(target_os = "linux")]
        if let Some(bytes) = self.read_cached(name, &range) {
            return Ok(Some(bytes));
        }
        match self.objects.get_ranges(&self.path(name), std::slice::from_ref(&range)).await {
            Ok(mut parts) => {
                Ok(parts.pop().filter(|bytes| bytes.len() as u64 == range.end - range.start))
            }
            Err(error) => match self.size(name).await {
                Ok(size) if size < Some(range.end) => Ok(None),
                _ => Err(error.into()),
            },
        }
    }

    /// A short read that the kernel can answer from memory costs less than a hop to another thread.
    /// It never waits for the disk.
    #[cfg(target_os = "linux")]
    fn read_cached(&self, name: &str, range: &Range<u64>) -> Option<Bytes> {
        use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
        use rustix::io::{IoSliceMut, ReadWriteFlags, preadv2};
        const SHORT_BYTES: u64 = 64 << 10;

        let length = Some(range.end - range.start).filter(|length| *length <= SHORT_BYTES)?;
        let (path, flags) = (self.local_path(name)?, OFlags::RDONLY | OFlags::CLOEXEC);
        let file = openat2(CWD, path, flags, Mode::empty(), ResolveFlags::CACHED).ok()?;
        let mut bytes = vec![0; length as usize];
        let read =
            preadv2(file, &mut [IoSliceMut::new(&mut bytes)], range.start, ReadWriteFlags::NOWAIT);
        (read == Ok(bytes.len())).then(|| bytes.into())
    }

    pub(crate) async fn delete(&self, name: &str) -> Result<(), StoreError> {
        match self.objects.delete(&self.path(name)).await {
            Ok(()) | Err(object_store::Error::NotFound { .. }) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    pub(super) async fn clear(&self, folder: &str) -> Result<(), StoreError> {
        // An unmounted folder would seem to be clear already.
        self.check().await?;
        let paths = self.objects.list(Some(&self.path(folder))).map(|meta| Ok(meta?.location));
        let mut deletions = self.objects.delete_stream(paths.boxed());
        while let Some(deleted) = deletions.next().await {
            match deleted {
                Ok(_) | Err(object_store::Error::NotFound { .. }) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    /// Each object's name and size, in no order.
    pub(crate) fn list(&self) -> impl Stream<Item = Result<(String, u64), StoreError>> + use<> {
        let prefix_bytes = self.root.as_ref().len() + 1;
        self.objects.list(Some(&self.root)).map(move |meta| {
            let meta = meta?;
            Ok((meta.location.as_ref()[prefix_bytes..].to_owned(), meta.size))
        })
    }

    /// The objects below a name, in no order.
    pub(super) fn list_below(
        &self,
        name: &str,
    ) -> BoxStream<'static, object_store::Result<ObjectMeta>> {
        self.objects.list(Some(&self.path(name)))
    }

    /// Where a name is on this machine, if the store is a folder.
    pub(super) fn local_path(&self, name: &str) -> Option<PathBuf> {
        let root = self.is_local().then(|| self.url.to_file_path())?.ok()?;
        Some(root.join(&self.folder).join(name))
    }
}

fn s3(options: &StoreOptions) -> Result<impl ObjectStore + use<>, StoreError> {
    let settings = options
        .aws
        .iter()
        .filter_map(|(name, value)| Some((name.to_lowercase().parse().ok()?, value)));
    let builder = settings
        .fold(AmazonS3Builder::new(), |builder, (key, value)| builder.with_config(key, value));
    if builder.get_config_value(&AmazonS3ConfigKey::AccessKeyId).is_none()
        && !options.instance_credentials
    {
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
