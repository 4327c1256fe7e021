//! A place that holds backups, opened by its passphrase.

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, future, stream};
use tidemark_protocol::wire::Passphrase;
use tidemark_protocol::{Hash, NamespaceId};
use tidemark_raft::{Fault, codec};

use super::key::{KeyRecord, SHORTEST};
use super::record::by_cluster;
use super::{Backup, BackupId, Error, Lock, Progress, Result, blocking};
use crate::content::{Damage, Key, Place, Purpose, SealError, Store, StoreOptions, fetch};
use crate::namespace::Placement;

const FOLDER: &str = "tidemark-backup";
const KEY: &str = "key";
const LOCKS: &str = "locks";
const BACKUPS: &str = "backups";
pub(super) const PAGES: &str = "pages";
pub(super) const CONTENT: &str = "content";
pub(super) const DAMAGED: &str = "damaged";

/// Small requests in flight.
pub(super) const PARALLEL_REQUESTS: usize = 32;

/// Cloning it is cheap.
#[derive(Clone)]
pub struct Repository {
    pub(super) place: Place,
    pub(super) content: Store,
    pub(super) damaged: Store,
    key: Key,
}

impl Repository {
    pub async fn open(options: &StoreOptions, passphrase: &Passphrase) -> Result<Self> {
        Self::unlock(locate(options)?, passphrase).await
    }

    /// Makes the repository if there is none. See [`Self::lock`] for `holder`.
    pub async fn open_or_create(
        options: &StoreOptions,
        passphrase: &Passphrase,
        holder: u64,
        progress: &Progress,
    ) -> Result<Self> {
        let place = locate(options)?;
        if place.size(KEY).await?.is_none() {
            if passphrase.reveal().chars().count() < SHORTEST {
                return Err(Error::ShortPassphrase);
            }
            let lock = Lock::take(place.within(LOCKS), holder, progress).await?;
            lock.during(create(&place, passphrase.clone(), &lock)).await?;
        }
        Self::unlock(place, passphrase).await
    }

    async fn unlock(place: Place, passphrase: &Passphrase) -> Result<Self> {
        let Some(record) = place.get(KEY).await? else { return Err(Error::Absent(place.url)) };
        let record: KeyRecord = codec::decode(&record).map_err(|it| Error::damaged(KEY, it))?;
        let passphrase = passphrase.clone();
        let key =
            blocking(move || record.open(&passphrase)).await.map_err(|error| match error {
                SealError::OtherKey => Error::WrongPassphrase(place.url.clone()),
                other => Error::damaged(KEY, other),
            })?;
        let [content, damaged] = [CONTENT, DAMAGED].map(|name| Store::at(place.within(name)));
        Ok(Self { place, content, damaged, key })
    }

    /// Waits until no one else writes. A `holder` has one lock at a time: any that is there under
    /// its number was left by a crash.
    pub async fn lock(&self, holder: u64, progress: &Progress) -> Result<Lock> {
        Lock::take(self.place.within(LOCKS), holder, progress).await
    }

    /// Oldest first, each with its record or why that cannot be read.
    pub async fn backups(&self) -> Result<Vec<(BackupId, Result<Backup>)>> {
        let read = async |id| (id, self.backup(id).await);
        Ok(stream::iter(ids(&self.place).await?)
            .map(read)
            .buffered(PARALLEL_REQUESTS)
            .collect()
            .await)
    }

    pub(super) async fn newest(&self) -> Result<Option<BackupId>> {
        Ok(ids(&self.place).await?.pop())
    }

    /// The newest, unless one is named. Among several clusters one must be: the newest may be of a
    /// rehearsal, or of the empty cluster that a server founded after it lost its disk.
    pub async fn choose(&self, id: Option<BackupId>) -> Result<Backup> {
        if let Some(id) = id {
            return self.backup(id).await;
        }
        let mut listed = self.backups().await?;
        let newest = listed.pop().ok_or_else(|| Error::Absent(self.place.url.clone()))?.1?;
        let mut all = Vec::from_iter(listed.into_iter().filter_map(|(_, backup)| backup.ok()));
        if all.iter().all(|backup| backup.cluster == newest.cluster) {
            return Ok(newest);
        }
        all.push(newest);
        let latest = by_cluster(&all).into_values().filter_map(|mut backups| backups.pop());
        let mut latest = Vec::from_iter(latest);
        latest.sort_by_key(|backup| backup.id);
        let describe =
            |it: &Backup| format!("{} ({}) is the newest of {}", it.id, it.time, it.cluster);
        Err(Error::SeveralClusters(Vec::from_iter(latest.into_iter().map(describe)).join("; ")))
    }

    async fn backup(&self, id: BackupId) -> Result<Backup> {
        let record = self.read(&record_name(id)).await?;
        record.ok_or_else(|| Error::NoSuchBackup(id.to_string()))
    }

    pub(super) async fn publish(&self, backup: &Backup) -> Result<()> {
        let record = codec::encode(backup).map_err(Fault::from)?;
        self.write(&record_name(backup.id), &record).await.map(drop)
    }

    pub(super) async fn withdraw(&self, id: BackupId) -> Result<()> {
        Ok(self.place.delete(&record_name(id)).await?)
    }

    /// The content of each chunk, in order.
    pub async fn fetch(
        &self,
        namespace: NamespaceId,
        key: &Key,
        wanted: &[Placement],
    ) -> Result<Vec<Result<Bytes, Damage>>> {
        let chunks = salvage(&self.content, namespace, key, wanted).await?;
        if chunks.iter().all(Result::is_ok) {
            return Ok(chunks);
        }
        let saved = salvage(&self.damaged, namespace, key, wanted).await?;
        let better = |(chunk, saved)| match saved {
            Err(Damage::Lost(_)) => chunk,
            saved => Result::or(chunk, saved),
        };
        Ok(chunks.into_iter().zip(saved).map(better).collect())
    }

    /// Keyed, so that a name tells nothing of what it names.
    pub(super) fn digest(&self, plain: &[u8]) -> Hash {
        let key = blake3::derive_key("tidemark backup page name 1", self.key.as_bytes());
        blake3::keyed_hash(&key, plain).into()
    }

    /// Gives the object's size.
    pub(super) async fn write(&self, name: &str, plain: &[u8]) -> Result<u64> {
        let mut sealed = Vec::new();
        self.key.seal(purpose(name), plain, &mut sealed);
        let size = sealed.len() as u64;
        self.place.put(name, vec![sealed.into()]).await?;
        Ok(size)
    }

    pub(super) async fn read<T: serde::de::DeserializeOwned>(
        &self,
        name: &str,
    ) -> Result<Option<T>> {
        let Some(sealed) = self.place.get(name).await? else { return Ok(None) };
        let plain = self.key.open(purpose(name), sealed.into());
        let plain = plain.map_err(|error| Error::damaged(name, error))?;
        codec::decode(&plain).map(Some).map_err(|error| Error::damaged(name, error))
    }
}

/// A pack that cannot be read, as from a bad sector, costs only its own chunks.
async fn salvage(
    store: &Store,
    namespace: NamespaceId,
    key: &Key,
    wanted: &[Placement],
) -> Result<Vec<Result<Bytes, Damage>>> {
    if let Ok(chunks) = fetch(store, namespace, key, wanted).await {
        return Ok(chunks);
    }
    let mut chunks = Vec::new();
    for placement in wanted {
        match fetch(store, namespace, key, &[*placement]).await {
            Ok(chunk) => chunks.extend(chunk),
            Err(error) => chunks.push(store.check().await.map(|()| Err(Damage::Lost(error)))?),
        }
    }
    Ok(chunks)
}

fn purpose(name: &str) -> Purpose {
    Purpose::Backup(Hash::of(name.as_bytes()))
}

fn record_name(id: BackupId) -> String {
    format!("{BACKUPS}/{id}")
}

/// The URL may name the repository's own folder, or the one above it.
fn locate(options: &StoreOptions) -> Result<Place> {
    let mut options = options.clone();
    if let Some(above) = options.url.path().trim_end_matches('/').strip_suffix(FOLDER)
        && above.ends_with('/')
    {
        let above = above.to_owned();
        options.url.set_path(&above);
    }
    // The way to a backup may be slow, and no client is waiting for any one request.
    options.aws.entry("AWS_TIMEOUT".into()).or_insert_with(|| "10m".into());
    Ok(Place::open(&options, FOLDER)?)
}

async fn ids(place: &Place) -> Result<Vec<BackupId>> {
    let names = place.within(BACKUPS).list();
    let ids = names.try_filter_map(|(name, _)| future::ok(name.parse::<BackupId>().ok()));
    let mut ids: Vec<_> = ids.try_collect().await?;
    ids.sort();
    Ok(ids)
}

async fn create(place: &Place, passphrase: Passphrase, lock: &Lock) -> Result<()> {
    if place.size(KEY).await?.is_some() {
        return Ok(());
    }
    if !ids(place).await?.is_empty() {
        return Err(Error::damaged(KEY, "it is missing; put it back, or choose another place"));
    }
    for name in [CONTENT, DAMAGED] {
        Store::at(place.within(name)).claim().await?;
    }
    let record = blocking(move || KeyRecord::new(&Key::random(), &passphrase)).await;
    let record = codec::encode(&record).map_err(Fault::from)?;
    lock.renew().await?;
    Ok(place.put(KEY, vec![record.into()]).await?)
}
