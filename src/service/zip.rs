//! A folder as a streamed zip.
//!
//! The tree is read a page at a time, each from the latest state, and the chunks of a page's files
//! share windows. Any failure ends the stream in an error, and no central directory is sent.

mod archive;

use std::collections::BTreeMap;

use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use tidemark_protocol::{Code, EntryId, Name, NameError, Path, Problem, limits};
use tidemark_storage::namespace::{Descent, Holding, Met, Reached};

use self::archive::Archive;
use super::download::{PARALLEL_WINDOWS, begun};
use super::transfer::Recipient;
use super::{Access, Download, Result, Scope, blocking, now, query};

const PAGE_ENTRIES: usize = 1000;

/// What the central directory takes for an entry, until the zip ends.
const ENTRY_BYTES: u64 = 512;

/// A folder, ready to be read.
pub(crate) struct Zip {
    pub(super) to: Recipient,
    pub(crate) name: String,
    pub(super) entries: u64,
    pub(super) extent: Extent,
}

pub(super) enum Extent {
    Whole(Descent),
    /// Some of the folder's children.
    Chosen(BTreeMap<Name, Holding>),
}

impl Access {
    pub(crate) async fn zip(&self, folder: EntryId) -> Result<Zip> {
        let Reached { name, holding } =
            self.ask(query::Reach { top: folder, path: Path::default() }).await?;
        let Holding::Folder { entries, descent } = holding else {
            return Err(Problem::new(Code::NotAFolder, "only a folder comes as a zip"));
        };
        let name = name.map_or_else(|| self.scope.root_name(), |name| name.to_string());
        Ok(Zip {
            to: Recipient::Caller(self.clone()),
            name,
            entries,
            extent: Extent::Whole(descent),
        })
    }

    /// With only the children that have these names.
    pub(crate) async fn zip_of(&self, folder: EntryId, names: Vec<&str>) -> Result<Zip> {
        if names.len() > limits::ZIP_CHOICES {
            let detail = format!("a zip takes at most {} names", limits::ZIP_CHOICES);
            return Err(Problem::new(Code::TooLarge, detail));
        }
        self.bulk()?;
        let (whole, mut chosen, mut entries) = (self.zip(folder).await?, BTreeMap::new(), 0);
        for name in names {
            let path = name.parse::<Name>()?.as_str().parse()?;
            let Reached { name, holding } = self.ask(query::Reach { top: folder, path }).await?;
            entries += if let Holding::Folder { entries, .. } = holding { 1 + entries } else { 1 };
            chosen.insert(name.ok_or(NameError::Empty)?, holding);
        }
        Ok(Zip { entries, extent: Extent::Chosen(chosen), ..whole })
    }
}

impl Zip {
    pub(crate) async fn read(self) -> Result<Download> {
        let Self { to, name, entries, extent } = self;
        let held = to.begin_zip(entries * ENTRY_BYTES)?;
        let parts = to.scope().clone().parts(extent, to.is_owner()).boxed();
        let archive = Archive::new(&name, now()).map_err(unwritable)?;
        let pieces = stream::try_unfold(Some((archive, parts)), |state| async move {
            let Some((mut archive, mut parts)) = state else { return Ok(None) };
            let step = match parts.try_next().await? {
                None => (blocking(move || archive.finish()).await, None),
                Some((entries, contents)) => {
                    let write = move || (archive.write(entries, &contents), archive);
                    let (piece, archive) = blocking(write).await;
                    (piece, Some((archive, parts)))
                }
            };
            Ok(Some((step.0.map_err(unwritable)?, step.1)))
        });
        Ok(to.paced(begun(pieces).await?, held))
    }
}

impl Scope {
    fn pages(self, extent: Extent) -> BoxStream<'static, Result<Vec<Met>>> {
        let chosen = match extent {
            Extent::Whole(descent) => return self.walk(descent).boxed(),
            Extent::Chosen(chosen) => stream::iter(chosen),
        };
        let child = move |(name, holding)| {
            let itself = |leaf| stream::iter([Ok(vec![Met { depth: 1, name, leaf }])]);
            let deeper = |met: Met| Met { depth: met.depth + 1, ..met };
            match holding {
                Holding::Leaf(leaf) => itself(Some(leaf)).boxed(),
                Holding::Folder { descent, .. } => {
                    let below = self.clone().walk(descent);
                    let below = below.map_ok(move |page| page.into_iter().map(deeper).collect());
                    itself(None).chain(below).boxed()
                }
            }
        };
        chosen.flat_map(child).boxed()
    }

    fn walk(self, descent: Descent) -> impl Stream<Item = Result<Vec<Met>>> {
        stream::try_unfold(Some(descent), move |descent| {
            let scope = self.clone();
            async move {
                let Some(descent) = descent else { return Ok(None) };
                scope.ask(query::Descend { descent, limit: PAGE_ENTRIES }).await.map(Some)
            }
        })
    }

    /// The entries in order, and the files' contents end to end. No content is ahead of its entry.
    /// Infected files are left out, for all but the owner.
    fn parts(
        self,
        extent: Extent,
        is_for_owner: bool,
    ) -> impl Stream<Item = Result<(Vec<Met>, Vec<Bytes>)>> {
        let pages = self.clone().pages(extent);
        let scope = self.clone();
        let windows = pages.map_ok(move |mut page| {
            page.retain(|met| {
                is_for_owner || met.leaf.as_ref().is_none_or(|leaf| leaf.infection.is_none())
            });
            let files = scope.windows_of(page.iter().filter_map(|met| met.leaf.as_ref()));
            stream::iter([Ok((page, Vec::new()))]).chain(files.map_ok(|it| (Vec::new(), it)))
        });
        let fetching = windows.try_flatten().map_ok(move |(entries, window)| {
            let chunks = self.fetch_window(window);
            async move { Ok((entries, chunks.await?.into_iter().map(|(_, bytes)| bytes).collect())) }
        });
        fetching.try_buffered(PARALLEL_WINDOWS)
    }
}

fn unwritable(error: ::zip::result::ZipError) -> Problem {
    Problem::new(Code::Internal, format!("cannot write the zip: {error}"))
}
