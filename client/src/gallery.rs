//! A local replica of the timelines that a token may read: a snapshot of each, and then its deltas.

mod store;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use tidemark_protocol::wire::{Delta, Photo, PhotoIndex, PhotoMonth, Photos, Timelines};
use tidemark_protocol::{Code, NamespaceId, Problem};

use self::store::{Standing, Store};
use crate::task::blocking;
use crate::{Client, Error, PhotoRange, Result};

const PAGES_AHEAD: usize = 3;

/// Its queries are answered by the replica as of the last [`Gallery::sync`], or by the server while
/// a snapshot is yet to be loaded. Clones share it, and several processes may use one file.
#[derive(Clone)]
pub struct Gallery {
    client: Client,
    path: PathBuf,
    store: Arc<Mutex<Store>>,
}

/// What has changed in the replica.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Update {
    Added(Photo),
    Changed(Photo),
    Removed(Photo),
    /// A snapshot has replaced all of the namespace's photos.
    Loaded(NamespaceId),
    /// The token can no longer read the namespace, and its photos are gone.
    Lost(NamespaceId),
}

fn local(path: &Path, error: store::Error) -> Error {
    Error::local(path, io::Error::other(format!("{error}; it is only a copy, and may be deleted")))
}

impl Gallery {
    /// Makes the file if there is none. Keep one for each token.
    pub async fn open(client: Client, path: impl Into<PathBuf>) -> Result<Self> {
        let path: PathBuf = path.into();
        blocking(move || match Store::open(&path) {
            Ok(store) => Ok(Self { client, path, store: Arc::new(Mutex::new(store)) }),
            Err(error) => Err(local(&path, error)),
        })
        .await
    }

    async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Store) -> store::Result<T> + Send + 'static,
    ) -> Result<T> {
        let store = self.store.clone();
        blocking(move || work(&mut store.lock())).await.map_err(|error| local(&self.path, error))
    }

    /// Whether queries need no server.
    pub async fn is_loaded(&self) -> Result<bool> {
        Ok(self.with(|store| store.version()).await?.is_some())
    }

    /// Catches up, having first waited up to `wait` for a change if there is none. It can be dropped
    /// at any point, and the next call goes on from there, also within a snapshot.
    pub async fn sync(&self, wait: Duration, mut on_update: impl FnMut(Update)) -> Result<()> {
        let known = self.with(|store| store.version()).await?;
        let Timelines { timelines, .. } = self.client.timelines(known, wait).await?;
        let listed = timelines.clone();
        self.with(move |store| store.keep_only(&listed))
            .await?
            .into_iter()
            .map(Update::Lost)
            .for_each(&mut on_update);
        for timeline in timelines {
            let namespace = timeline.namespace_id;
            if self.with(move |store| store.standing(namespace)).await?
                != Some(Standing::At(timeline.version))
            {
                match self.catch_up(namespace, &mut on_update).await {
                    // Access has ended meanwhile, and the next list will say so.
                    Err(error) if error.code() == Some(Code::NotFound) => {}
                    result => result?,
                }
            }
        }
        Ok(())
    }

    async fn catch_up(
        &self,
        namespace: NamespaceId,
        on_update: &mut impl FnMut(Update),
    ) -> Result<()> {
        while let Some(from) = self.with(move |store| store.standing(namespace)).await? {
            match self.step(namespace, from, on_update).await {
                Ok(true) => {}
                Ok(false) => break,
                Err(error) => match error.code() {
                    Some(Code::CursorExpired | Code::CursorDiverged | Code::SnapshotExpired) => {
                        self.with(move |store| store.clear(namespace)).await?;
                    }
                    _ => return Err(error),
                },
            }
        }
        Ok(())
    }

    /// Gives whether there is more to do.
    async fn step(
        &self,
        namespace: NamespaceId,
        from: Standing,
        on_update: &mut impl FnMut(Update),
    ) -> Result<bool> {
        let advance = |from, to, deltas: Vec<Delta>| {
            self.with(move |store| store.advance(namespace, from, to, deltas))
        };
        match from {
            Standing::Empty => {
                let snapshot = self.client.photo_snapshot(namespace).await?;
                let (id, version, pages) =
                    (snapshot.snapshot_id, snapshot.version, snapshot.pages.len());
                // So that the deltas after it are kept while it loads.
                self.report(namespace, version).await?;
                advance(from, Standing::Loading { id, version, pages, next: 0 }, Vec::new())
                    .await?;
            }
            Standing::Loading { id, version, pages, next } => {
                let at = |next| Standing::Loading { id, version, pages, next };
                let fetch = |index| {
                    let client = self.client.clone();
                    crate::task::spawn(async move {
                        Ok::<_, Error>((
                            index,
                            client.photo_snapshot_page(namespace, id, index).await?,
                        ))
                    })
                };
                let mut fetched = stream::iter(next..pages).map(fetch).buffered(PAGES_AHEAD);
                while let Some((index, page)) = fetched.try_next().await? {
                    advance(at(index), at(index + 1), page.deltas).await?;
                }
                advance(at(pages), Standing::At(version), Vec::new()).await?;
                on_update(Update::Loaded(namespace));
            }
            Standing::At(version) => {
                let reply = self.client.deltas(namespace, version, Duration::ZERO).await?;
                advance(from, Standing::At(reply.version), reply.deltas)
                    .await?
                    .into_iter()
                    .for_each(on_update);
                if !reply.has_more {
                    return self.report(namespace, reply.version).await.map(|()| false);
                }
            }
        }
        Ok(true)
    }

    async fn report(&self, namespace: NamespaceId, version: u64) -> Result<()> {
        let id = self.with(|store| store.client_id()).await?;
        self.client.report_timeline(namespace, &id, version).await
    }

    /// None if the server must be asked.
    async fn read<T: Send + 'static>(
        &self,
        namespace: Option<NamespaceId>,
        read: impl FnOnce(&Store) -> store::Result<T> + Send + 'static,
    ) -> Result<Option<T>> {
        self.with(move |store| store.if_loaded(namespace, read)).await
    }

    pub async fn index(&self, namespace: NamespaceId) -> Result<PhotoIndex> {
        match self.read(Some(namespace), move |store| store.index(namespace)).await? {
            Some(index) => Ok(index),
            None => self.client.photo_index(Some(namespace)).await,
        }
    }

    pub async fn cluster(&self, namespace: NamespaceId, id: &str) -> Result<Vec<Photo>> {
        let wanted = id.to_owned();
        match self.read(Some(namespace), move |store| store.cluster(namespace, &wanted)).await? {
            Some(photos) if photos.is_empty() => {
                Err(Problem::new(Code::NotFound, format!("there is no cluster {id:?}")).into())
            }
            Some(photos) => Ok(photos),
            None => self.client.cluster_photos(Some(namespace), id).await,
        }
    }

    /// Of one namespace, or of them all.
    pub async fn months(&self, namespace: Option<NamespaceId>) -> Result<Vec<PhotoMonth>> {
        match self.read(namespace, move |store| store.days(namespace)).await? {
            Some(days) => Ok(PhotoIndex::new(0, Vec::new(), days).months),
            None => Ok(self.client.photo_index(namespace).await?.months),
        }
    }

    /// Of one namespace, or of them all. A page from the server can be followed by one from the replica.
    pub async fn photos(
        &self,
        namespace: Option<NamespaceId>,
        range: &PhotoRange,
    ) -> Result<Photos> {
        let page = hex::decode(range.page.as_deref().unwrap_or_default());
        let page = page.map_err(|_| Error::Invalid("that is not a page of photos".into()))?;
        let PhotoRange { period, limit, .. } = *range;
        match self
            .read(namespace, move |store| store.photos(namespace, period, page, limit))
            .await?
        {
            Some(photos) => Ok(photos),
            None => self.client.photos(namespace, range).await,
        }
    }
}
