//! The server's real state machine in memory, and each device's wire to it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::{Mutex, MutexGuard};
use tidemark_protocol::wire::{self, Changes, Commit, Committed, Entry, Snapshot, SnapshotPage};
use tidemark_protocol::{
    AccountId, Case, Chunk, Code, Cursor, EntryId, Hash, NamespaceId, Problem, Seq, SnapshotId,
    VersionId,
};
use tidemark_raft::{Machine, Stamp, kv};
use tidemark_storage::Paging;
use tidemark_storage::content::PackId;
use tidemark_storage::namespace::request::Asker;
use tidemark_storage::namespace::{
    Action, Author, Done, Location, Placement, Reader, Target, Walk,
};
use tidemark_storage::shard::{Command, Shard};

use super::SimClock;
use crate::sync::job::Clock;
use crate::sync::server::{Sending, Server};
use crate::sync::store::Binding;
use crate::{Error, Result, Trouble};

/// Small, so that pages end in mid-commit.
const PAGE: usize = 5;

pub(super) struct Backend {
    binding: Binding,
    clock: Arc<SimClock>,
    state: kv::Memory,
    era: u32,
    chunks: BTreeMap<Hash, Bytes>,
    snapshots: Vec<Vec<Entry>>,
    pub uploaded_bytes: usize,
    pub downloaded_bytes: usize,
    /// Stands in for a quota: an upload that holds a larger chunk is refused.
    pub largest_chunk: usize,
}

fn refused(error: impl Into<tidemark_storage::Error>) -> Error {
    match error.into() {
        tidemark_storage::Error::Refused(refusal) => Problem::from(refusal).into(),
        tidemark_storage::Error::Fault(fault) => panic!("{fault}"),
    }
}

impl Backend {
    pub(super) fn new(namespace: u64, case: Case, clock: Arc<SimClock>) -> Self {
        let binding = Binding { namespace: NamespaceId(namespace), case };
        let (state, chunks, snapshots, uploaded_bytes, downloaded_bytes) = Default::default();
        let mut backend = Self {
            binding,
            clock,
            state,
            era: 1,
            chunks,
            snapshots,
            uploaded_bytes,
            downloaded_bytes,
            largest_chunk: usize::MAX,
        };
        backend.apply(Action::Create(case)).unwrap();
        backend
    }

    pub(super) fn binding(&self) -> Binding {
        self.binding
    }

    fn apply(&mut self, action: Action) -> Result<Done> {
        let time_ms = (self.clock.now().unix_nanos() / 1_000_000) as i64;
        let command = Command::Namespace(self.binding.namespace, action, Default::default());
        let reply =
            Shard::default().apply(&mut self.state, Stamp { time_ms, era: self.era }, command);
        reply.unwrap().map_err(refused)
    }

    fn reader(&self) -> Reader<'_> {
        Reader::open(&self.state, self.binding.namespace).unwrap()
    }

    pub(super) fn cursor(&self) -> Cursor {
        self.reader().cursor()
    }

    fn asker(&self) -> Asker {
        let author = Author { account: AccountId(1), device: "web".into() };
        Asker { author, namespace: self.binding.namespace, quota: None }
    }

    pub(super) fn commit(&mut self, commit: Commit) -> Result<Committed> {
        let (staging, last) = self.asker().commit(commit).map_err(refused)?.into_actions();
        staging.into_iter().try_for_each(|action| self.apply(action).map(drop))?;
        match self.apply(last)? {
            Done::Committed(committed) => Ok(committed.into()),
            other => panic!("{other:?}"),
        }
    }

    pub(super) fn op(&mut self, op: wire::Op) -> Result<Committed> {
        self.commit(Commit { ops: vec![op], ..Commit::default() })
    }

    /// As a REST client would that cuts its chunks every few bytes.
    pub(super) fn put(&mut self, path: &str, content: &[u8], cut: usize) -> Result<Committed> {
        let pieces = content.chunks(cut).map(|it| (Chunk::of(it), Bytes::copy_from_slice(it)));
        let pieces: Vec<_> = pieces.collect();
        let chunks = Some(pieces.iter().map(|(chunk, _)| *chunk).collect());
        self.store(pieces);
        let (path, on_conflict) = (Some(path.to_owned()), Some(wire::OnConflict::Replace));
        self.op(wire::Op::Put(wire::Put { path, chunks, on_conflict, ..Default::default() }))
    }

    fn store(&mut self, mut chunks: Vec<(Chunk, Bytes)>) {
        chunks.retain(|(chunk, _)| self.reader().holding(chunk.hash).unwrap().is_none());
        let location = Location { pack: PackId(1), offset: 0, length: 1 };
        let placements =
            chunks.iter().map(|&(chunk, _)| Placement { chunk, location, damaged: false });
        self.apply(Action::Register { placements: placements.collect(), hits: vec![], hold: None })
            .unwrap();
        self.uploaded_bytes += chunks.iter().map(|(_, content)| content.len()).sum::<usize>();
        self.chunks.extend(chunks.into_iter().map(|(chunk, content)| (chunk.hash, content)));
    }

    pub(super) fn entries(&self) -> Vec<Entry> {
        let reader = self.reader();
        let mut walk = Walk::new(self.binding.namespace);
        std::iter::from_fn(|| walk.next(&reader).unwrap()).collect()
    }

    #[track_caller]
    pub(super) fn entry(&self, path: &str) -> Entry {
        self.entries().into_iter().find(|entry| entry.path == path).expect("on the server")
    }

    pub(super) fn versions(&self, path: &str) -> usize {
        let (target, all) = (Target::path(path.parse().unwrap()), Paging::first(99));
        self.reader().history(&target, &all).unwrap().versions.len()
    }

    fn manifest(&self, file: EntryId, version: VersionId) -> Result<Vec<Chunk>> {
        let reader = self.reader();
        let (_, version) = reader.version(&Target::Id(file), Some(version)).map_err(refused)?;
        let segments = version.content.manifest().segments();
        Ok(segments.into_iter().flat_map(|segment| reader.chunks(segment).unwrap()).collect())
    }

    /// A file's bytes or a link's target.
    pub(super) fn content(&self, entry: &Entry) -> Option<Vec<u8>> {
        let version = entry.version.as_ref()?;
        let chunks = self.manifest(entry.file_id, version.file_version_id).unwrap();
        let bytes = chunks.iter().flat_map(|chunk| self.chunks[&chunk.hash].to_vec()).collect();
        Some(version.symlink_target.clone().map_or(bytes, String::into_bytes))
    }

    pub(super) fn trim(&mut self, through: Seq) {
        self.apply(Action::Trim(through)).unwrap();
    }

    pub(super) fn elect(&mut self) {
        self.era += 1;
    }

    pub(super) fn back_up(&self) -> kv::Memory {
        self.state.clone()
    }

    pub(super) fn restore(&mut self, backup: kv::Memory) {
        self.state = backup;
        self.snapshots.iter_mut().for_each(Vec::clear);
        self.elect();
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Route {
    Feed,
    Snapshot,
    Manifest,
    Commit,
    Upload,
    /// Once for each chunk.
    Download,
}

#[derive(Clone, Copy)]
pub(super) enum Fate {
    Pass,
    LoseRequest,
    LoseReply,
    Refuse(Code),
}

type Hook = Box<dyn FnMut(Route, &mut Backend) -> Fate + Send>;

/// A hook runs before each request, and decides its fate.
pub(super) struct Wire {
    backend: Arc<Mutex<Backend>>,
    hook: Mutex<Hook>,
}

impl Wire {
    pub(super) fn new(backend: Arc<Mutex<Backend>>) -> Self {
        Self { backend, hook: Mutex::new(Box::new(|_, _| Fate::Pass)) }
    }

    pub(super) fn backend(&self) -> MutexGuard<'_, Backend> {
        self.backend.lock()
    }

    pub(super) fn hook(&self, hook: impl FnMut(Route, &mut Backend) -> Fate + Send + 'static) {
        *self.hook.lock() = Box::new(hook);
    }

    pub(super) fn unhook(&self) {
        self.hook(|_, _| Fate::Pass);
    }

    /// For the next so many requests on a route.
    pub(super) fn doom(&self, wanted: Route, mut times: usize, fate: Fate) {
        self.hook(move |route, _| {
            let strikes = route == wanted && times > 0;
            times -= usize::from(strikes);
            if strikes { fate } else { Fate::Pass }
        });
    }

    fn call<T>(&self, route: Route, serve: impl FnOnce(&mut Backend) -> Result<T>) -> Result<T> {
        let mut backend = self.backend();
        let (url, detail) = ("sim".to_owned(), "the wire was cut".to_owned());
        let cut = Error::Transport { url, trouble: Trouble::Cut, detail, retry_after: None };
        let fate = self.hook.lock()(route, &mut backend);
        match fate {
            Fate::Pass => serve(&mut backend),
            Fate::LoseRequest => Err(cut),
            Fate::LoseReply => {
                _ = serve(&mut backend);
                Err(cut)
            }
            Fate::Refuse(code) => Err(Problem::new(code, code.title()).into()),
        }
    }
}

/// It has one namespace, and so no mounts.
impl Server for Wire {
    fn wait_for_any(&self, _: Vec<Cursor>, _: Duration) -> Result<Vec<NamespaceId>> {
        unreachable!("only mounts are waited for together")
    }

    fn forwards(&self, _: &[EntryId]) -> Result<Vec<wire::Forward>> {
        unreachable!("only a mount adopts a folder")
    }

    fn changes(&self, cursor: Cursor, limit: usize, _wait: Duration) -> Result<Changes> {
        self.call(Route::Feed, |it| {
            it.reader().changes(Some(cursor), limit.min(PAGE)).map_err(refused)
        })
    }

    fn snapshot(&self, _: NamespaceId) -> Result<Snapshot> {
        self.call(Route::Snapshot, |backend| {
            let entries = backend.entries();
            let snapshot = Snapshot {
                snapshot_id: SnapshotId(backend.snapshots.len() as u64),
                cursor: backend.cursor(),
                entry_count: entries.len() as u64,
                pages: vec![String::new(); entries.len().div_ceil(PAGE)],
            };
            backend.snapshots.push(entries);
            Ok(snapshot)
        })
    }

    fn snapshot_page(
        &self,
        _: NamespaceId,
        snapshot: SnapshotId,
        index: usize,
    ) -> Result<SnapshotPage> {
        self.call(Route::Snapshot, |backend| {
            let page = backend.snapshots[snapshot.0 as usize].chunks(PAGE).nth(index);
            let page = page.ok_or(Problem::new(Code::SnapshotExpired, "it was dropped"))?;
            Ok(SnapshotPage { entries: page.to_vec() })
        })
    }

    fn manifest(&self, file: EntryId, version: VersionId) -> Result<Vec<Chunk>> {
        self.call(Route::Manifest, |backend| backend.manifest(file, version))
    }

    fn commit(&self, _: NamespaceId, commit: Commit) -> Result<Committed> {
        self.call(Route::Commit, |backend| backend.commit(commit))
    }

    fn room(&self, _: NamespaceId) -> Result<Option<u64>> {
        Ok(None)
    }

    fn report(&self, report: &wire::DeviceReport) -> Result<()> {
        let mut backend = self.backend();
        let action = backend.asker().report(report.clone(), String::new()).map_err(refused)?;
        backend.apply(action).map(drop)
    }

    fn damage(&self, _: NamespaceId, _page: Option<&str>) -> Result<wire::Damage> {
        self.backend().reader().damage(&Paging::first(usize::MAX)).map_err(refused)
    }

    fn upload(&self, _: NamespaceId, chunks: Vec<(Chunk, Bytes)>) -> Sending<'_> {
        Box::new(|| {
            self.call(Route::Upload, |backend| {
                if chunks.iter().any(|(_, content)| content.len() > backend.largest_chunk) {
                    return Err(Problem::new(Code::TooLarge, "there is no room for that").into());
                }
                backend.store(chunks);
                Ok(())
            })
        })
    }

    fn download(
        &self,
        _: NamespaceId,
        chunks: Vec<Chunk>,
    ) -> Box<dyn Iterator<Item = Result<Bytes>> + '_> {
        Box::new(chunks.into_iter().map(|chunk| {
            self.call(Route::Download, |backend| {
                backend.reader().locate(chunk.hash).map_err(refused)?;
                backend.downloaded_bytes += chunk.size as usize;
                Ok(backend.chunks[&chunk.hash].clone())
            })
        }))
    }
}
