//! A sequence of pairs, of any length, as a tree of pages that are named by their content.
//!
//! Whether a page ends after a pair depends on that pair alone, so a change rewrites only the pages
//! around it and those above them. A page above the leaves has the names of those below as its keys.

use std::sync::atomic::Ordering::Relaxed;

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, future, stream};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use tidemark_protocol::Hash;
use tidemark_raft::kv::Pair;
use tidemark_raft::{Fault, codec};
use xxhash_rust::xxh3::xxh3_64;

use super::repository::{PAGES, PARALLEL_REQUESTS};
use super::{Error, Progress, Repository, Result};

/// On average. A smaller page makes a scattered change cheaper, and a backup more objects.
const PAGE_BYTES: usize = 32 << 10;

/// A page ends with the pair that reaches this size.
const LARGEST_PAGE_BYTES: usize = 4 * PAGE_BYTES;

type Page = Vec<(ByteBuf, ByteBuf)>;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Tree {
    root: Hash,
    /// Zero if the root is a leaf.
    height: usize,
}

pub(super) struct Writer<'a> {
    repository: &'a Repository,
    progress: &'a Progress,
    /// The page that is being filled at each level, from the leaves up, and its size.
    open: Vec<(Page, usize)>,
    unwritten: Vec<(Hash, Vec<u8>)>,
}

impl<'a> Writer<'a> {
    pub(super) fn new(repository: &'a Repository, progress: &'a Progress) -> Self {
        Self { repository, progress, open: vec![Default::default()], unwritten: Vec::new() }
    }

    pub(super) async fn push(&mut self, pair: Pair) -> Result<()> {
        self.add(0, pair)?;
        if self.unwritten.len() >= 2 * PARALLEL_REQUESTS {
            self.flush().await?;
        }
        Ok(())
    }

    pub(super) async fn finish(mut self) -> Result<Tree> {
        let mut height = 0;
        while height + 1 < self.open.len() {
            let digest = self.close(height)?;
            height += 1;
            self.add(height, (digest.0.into(), Vec::new()))?;
        }
        let root = self.close(height)?;
        self.flush().await?;
        Ok(Tree { root, height })
    }

    fn add(&mut self, level: usize, (key, value): Pair) -> Result<()> {
        if level == self.open.len() {
            self.open.push(Default::default());
        }
        let (page, page_bytes) = &mut self.open[level];
        let pair_bytes = key.len() + value.len();
        let is_boundary = xxh3_64(&key) % (PAGE_BYTES as u64) < pair_bytes as u64;
        page.push((key.into(), value.into()));
        *page_bytes += pair_bytes;
        if is_boundary || *page_bytes >= LARGEST_PAGE_BYTES {
            let digest = self.close(level)?;
            self.add(level + 1, (digest.0.into(), Vec::new()))?;
        }
        Ok(())
    }

    fn close(&mut self, level: usize) -> Result<Hash> {
        let (page, _) = std::mem::take(&mut self.open[level]);
        let plain = codec::encode(&page).map_err(Fault::from)?;
        let digest = self.repository.digest(&plain);
        self.unwritten.push((digest, plain));
        Ok(digest)
    }

    async fn flush(&mut self) -> Result<()> {
        let (repository, progress) = (self.repository, self.progress);
        let write = move |(digest, plain): (Hash, Vec<u8>)| async move {
            let name = page_name(digest);
            if !repository.holds_page(&name).await? {
                progress.metadata_bytes.fetch_add(repository.write(&name, &plain).await?, Relaxed);
            }
            Ok(())
        };
        let pages = stream::iter(std::mem::take(&mut self.unwritten)).map(Ok);
        pages.try_for_each_concurrent(PARALLEL_REQUESTS, write).await
    }
}

impl Repository {
    /// In order, a page at a time.
    pub fn pairs(&self, tree: Tree) -> BoxStream<'_, Result<Vec<Pair>>> {
        self.pages(self.level(tree, tree.height))
    }

    /// Of every page of the tree.
    pub(super) fn page_names(&self, tree: Tree) -> BoxStream<'_, Result<String>> {
        let digests = stream::iter(0..=tree.height).flat_map(move |depth| self.level(tree, depth));
        digests.map_ok(page_name).boxed()
    }

    fn level(&self, tree: Tree, depth: usize) -> BoxStream<'_, Result<Hash>> {
        let Some(above) = depth.checked_sub(1) else {
            return stream::once(future::ok(tree.root)).boxed();
        };
        let digest = |(key, _): Pair| {
            key.try_into().map(Hash).map_err(|_| Error::damaged(PAGES, "a page is out of place"))
        };
        let pages = self.pages(self.level(tree, above));
        pages.map_ok(move |page| stream::iter(page).map(digest)).try_flatten().boxed()
    }

    fn pages<'a>(
        &'a self,
        digests: BoxStream<'a, Result<Hash>>,
    ) -> BoxStream<'a, Result<Vec<Pair>>> {
        let read = move |digest| async move {
            let name = page_name(digest);
            let page: Option<Page> = self.read(&name).await?;
            let page = page.ok_or_else(|| Error::damaged(&name, "it is missing"))?;
            Ok(page.into_iter().map(|(key, value)| (key.into_vec(), value.into_vec())).collect())
        };
        digests.map_ok(read).try_buffered(PARALLEL_REQUESTS).boxed()
    }

    /// One rotten page would spoil every later backup. A bucket guards against that, and a disk may
    /// not.
    async fn holds_page(&self, name: &str) -> Result<bool> {
        if self.place.is_local() {
            return Ok(matches!(self.read::<Page>(name).await, Ok(Some(_))));
        }
        Ok(self.place.size(name).await?.is_some())
    }
}

fn page_name(digest: Hash) -> String {
    format!("{PAGES}/{:02x}/{digest}", digest.0[0])
}
