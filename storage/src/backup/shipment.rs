//! Copying the packs that a state names from one store to another: into a backup, or out of it.
//!
//! Each chunk is opened on the way, and a pack that fails never takes the place of a sound one. So
//! a pack that is at the destination already is taken as it is.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, future, stream};
use tidemark_protocol::{Hash, NamespaceId};
use tidemark_raft::{Fault, GroupId};

use super::repository::PARALLEL_REQUESTS;
use super::{Error, Progress, Repository, Result, State, blocking};
use crate::content::{Key, Object, PackId, Purpose, Store, StoreError};
use crate::namespace::{Location, stock};
use crate::{Paging, control};

/// Each is held in memory whole.
const PARALLEL_COPIES: usize = 8;

/// The index is sorted by hash, so it is read once for each round of this many packs or chunks.
const ROUND_PACKS: usize = 1 << 16;
const ROUND_CHUNKS: usize = if cfg!(test) { 8 } else { 1 << 19 };

type Contents = Vec<(Hash, Location)>;

/// Packs that could not be copied whole.
#[derive(Clone, Default)]
pub struct Flaws {
    pub count: u64,
    /// The first few: each pack's name in the store, and what is wrong with it.
    pub examples: Vec<String>,
}

impl Flaws {
    const EXAMPLES: usize = 100;

    pub(super) fn add(&mut self, namespace: NamespaceId, (pack, cause): (PackId, String)) {
        self.count += 1;
        if self.examples.len() < Self::EXAMPLES {
            self.examples.push(format!("{}: {cause}", Object::Pack(namespace, pack).name()));
        }
    }
}

/// The namespaces of one shard that a control state lists, each with its key.
pub struct Namespaces {
    control: State,
    wrapping: Key,
    shard: GroupId,
    listed: std::vec::IntoIter<control::Namespace>,
    unlisted: Option<Vec<u8>>,
}

impl Namespaces {
    pub fn new(control: &State, wrapping: &Key, shard: GroupId) -> Self {
        let (control, wrapping) = (control.clone(), wrapping.clone());
        Self { control, wrapping, shard, listed: Default::default(), unlisted: Some(Vec::new()) }
    }

    pub async fn next(&mut self) -> Result<Option<(control::Namespace, Key)>> {
        loop {
            if let Some(record) = self.listed.find(|record| record.shard == self.shard) {
                let key = self.wrapping.unwrap(Purpose::NamespaceKey(record.id), &record.key);
                let key = key.map_err(|error| {
                    Fault::Inconsistent(format!("cannot unwrap the key of {}: {error}", record.id))
                })?;
                return Ok(Some((record, key)));
            }
            let Some(from) = self.unlisted.take() else { return Ok(None) };
            let (control, paging) = (self.control.clone(), Paging { from, limit: 1000 });
            let page = blocking(move || control::Reader(&*control).namespaces(&paging)).await?;
            (self.listed, self.unlisted) = (page.records.into_iter(), page.next);
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Route<'a> {
    pub(super) from: &'a Store,
    /// For a pack that `from` lacks.
    pub(super) or_from: Option<&'a Store>,
    /// With none, every pack is only checked.
    pub(super) to: Option<&'a Store>,
    /// Takes a pack that fails its check, for the sake of its other chunks.
    pub(super) damaged_to: Option<&'a Store>,
    pub(super) progress: &'a Progress,
}

/// The packs of one namespace, on their way.
pub(super) struct Shipment<'a> {
    route: Route<'a>,
    state: State,
    namespace: NamespaceId,
    key: Key,
    /// The last pack that was looked for at the destination.
    surveyed: Option<PackId>,
    missing: BTreeSet<PackId>,
}

impl<'a> Shipment<'a> {
    pub(super) fn new(route: Route<'a>, state: &State, namespace: NamespaceId, key: Key) -> Self {
        let state = state.clone();
        Self { route, state, namespace, key, surveyed: None, missing: BTreeSet::new() }
    }

    /// Copies some more, and gives those that failed with the cause. None when all is done.
    pub(super) async fn round(&mut self) -> Result<Option<Vec<(PackId, String)>>> {
        self.survey().await?;
        if self.missing.is_empty() {
            return Ok(None);
        }
        let (state, namespace) = (self.state.clone(), self.namespace);
        let missing = std::mem::take(&mut self.missing);
        let packs;
        (packs, self.missing) = blocking(move || contents(&state, namespace, missing)).await?;
        let this = &*self;
        let copy = move |(pack, contents)| async move {
            Ok::<_, Error>(this.copy(pack, contents).await?.map(|cause| (pack, cause)))
        };
        let copies = stream::iter(packs).map(copy).buffer_unordered(PARALLEL_COPIES);
        copies.try_filter_map(future::ok).try_collect().await.map(Some)
    }

    async fn survey(&mut self) -> Result<()> {
        while self.missing.len() < ROUND_PACKS {
            let (state, namespace, after) = (self.state.clone(), self.namespace, self.surveyed);
            let packs = blocking(move || stock::packs(&*state, namespace, after)).await?;
            let Some(&last) = packs.last() else { break };
            self.surveyed = Some(last);
            let Some(to) = self.route.to else {
                self.missing.extend(packs);
                continue;
            };
            let look = move |pack| async move {
                Ok::<_, Error>((!to.holds(Object::Pack(namespace, pack)).await?).then_some(pack))
            };
            let looks = stream::iter(packs).map(look).buffer_unordered(PARALLEL_REQUESTS);
            let missing: Vec<_> = looks.try_filter_map(future::ok).try_collect().await?;
            self.missing.extend(missing);
        }
        Ok(())
    }

    /// Gives what is wrong with the pack, if anything.
    async fn copy(&self, pack: PackId, contents: Contents) -> Result<Option<String>> {
        let (route, object) = (self.route, Object::Pack(self.namespace, pack));
        let from = match route.or_from {
            Some(other) if !route.from.holds(object).await? => other,
            _ => route.from,
        };
        let bytes = match read(from, object).await? {
            Ok(bytes) => bytes,
            Err(cause) => return Ok(Some(cause)),
        };
        let (namespace, key, checked) = (self.namespace, self.key.clone(), bytes.clone());
        let flaw = blocking(move || check(namespace, &key, &checked, &contents)).await;
        let to = match (&flaw, route.damaged_to) {
            (None, _) => route.to,
            // Damage only grows, so an earlier copy is at least as good.
            (Some(_), Some(to)) if !to.holds(object).await? => Some(to),
            (Some(_), _) => return Ok(flaw),
        };
        let size = bytes.len() as u64;
        if let Some(to) = to {
            to.put(object, vec![bytes]).await?;
        }
        route.progress.copied_packs.fetch_add(1, Relaxed);
        route.progress.content_bytes.fetch_add(size, Relaxed);
        Ok(flaw)
    }
}

/// Tells a pack that cannot be read, as from a bad sector, from a store that is away.
async fn read(store: &Store, object: Object) -> Result<Result<Bytes, String>> {
    if let Ok(bytes) = store.get(object).await {
        return Ok(Ok(bytes));
    }
    store.check().await?;
    Ok(store.get(object).await.map_err(|error| match error {
        StoreError::Lost(_) => "it is missing".to_owned(),
        other => other.to_string(),
    }))
}

/// The chunks in as many of `packs` as fit in a round, and the packs that do not. One that the
/// index no longer points into is in neither.
fn contents(
    state: &State,
    namespace: NamespaceId,
    packs: BTreeSet<PackId>,
) -> Result<(BTreeMap<PackId, Contents>, BTreeSet<PackId>), Fault> {
    let mut taken = BTreeMap::from_iter(packs.into_iter().map(|pack| (pack, Contents::new())));
    let (mut left, mut count) = (BTreeSet::new(), 0);
    stock::chunks(&**state, namespace, |hash, location| {
        let Some(contents) = taken.get_mut(&location.pack) else { return };
        contents.push((hash, location));
        count += 1;
        while count > ROUND_CHUNKS
            && taken.len() > 1
            && let Some((pack, contents)) = taken.pop_last()
        {
            count -= contents.len();
            left.insert(pack);
        }
    })?;
    taken.retain(|_, contents| !contents.is_empty());
    Ok((taken, left))
}

fn check(namespace: NamespaceId, key: &Key, pack: &[u8], contents: &Contents) -> Option<String> {
    let opens = |(hash, Location { offset, length, .. }): &(Hash, Location)| {
        let sealed = pack.get(*offset as usize..).and_then(|rest| rest.get(..*length as usize));
        sealed.is_some_and(|it| key.open(Purpose::Chunk(namespace, *hash), it.into()).is_ok())
    };
    let failed = contents.iter().filter(|chunk| !opens(chunk)).count();
    (failed > 0).then(|| format!("{failed} of its {} chunks fail their check", contents.len()))
}

impl Repository {
    /// Checks the packs that one shard of a backup names, and copies them to `store` if there is one.
    /// A damaged one is left out unless `with_damaged`.
    pub async fn unpack(
        &self,
        shard: &State,
        mut namespaces: Namespaces,
        store: Option<&Store>,
        with_damaged: bool,
        progress: &Progress,
        flaws: &mut Flaws,
    ) -> Result<()> {
        let route = Route {
            from: &self.content,
            or_from: Some(&self.damaged),
            to: store,
            damaged_to: store.filter(|_| with_damaged),
            progress,
        };
        while let Some((record, key)) = namespaces.next().await? {
            let mut shipment = Shipment::new(route, shard, record.id, key);
            while let Some(failed) = shipment.round().await? {
                failed.into_iter().for_each(|flaw| flaws.add(record.id, flaw));
            }
        }
        Ok(())
    }
}
