//! An entry and its children, a page at a time.

use futures::{StreamExt, TryStreamExt, stream};
use tidemark_protocol::{Code, EntryId, Path, Problem};
use tidemark_storage::namespace::dav::{Children, Resource, Shape};

use super::Drive;
use crate::service::{Download, Place, Result, now, query, unless_absent};

/// What a long listing counts as against its account.
const LISTING_BYTES: u64 = 4 << 20;

/// Where an entry's children are, and how far they have been read.
pub(crate) struct Folder {
    drive: Drive,
    /// In the drive.
    path: Path,
    place: Place,
    id: EntryId,
    unread: Option<Vec<u8>>,
}

impl Drive {
    /// A mount that the caller cannot enter keeps its shape, and has no children.
    pub(crate) async fn look(&self, path: &Path) -> Result<(Resource, Folder)> {
        let place = match self.inside(path).await {
            Err(problem) if problem.code == Code::NotFound => self.named(path).await?,
            place => place?,
        };
        let asked = query::DavResource { path: place.path.clone(), now: now() };
        let mut resource = place.access.ask(asked).await?;
        resource.locks.iter_mut().for_each(|lock| place.as_asked(&mut lock.root));
        resource.name = resource.name.or_else(|| path.names().next_back());
        let (id, unread) = (resource.id, (resource.shape == Shape::Folder).then(Vec::new));
        Ok((resource, Folder { drive: self.clone(), path: path.clone(), place, id, unread }))
    }
}

impl Folder {
    /// What its owner's quota has left, if they have one.
    pub(crate) async fn available(&self) -> Result<Option<u64>> {
        Ok(self.place.access.usage().await?.available)
    }

    pub(crate) fn is_read(&self) -> bool {
        self.unread.is_none()
    }

    pub(crate) async fn next_page(&mut self) -> Result<Vec<Resource>> {
        let Some(from) = self.unread.take() else { return Ok(Vec::new()) };
        let asked = query::DavChildren { folder: self.id, from, now: now() };
        let Children { mut page, next } = self.place.access.ask(asked).await?;
        self.unread = next;
        for child in &mut page {
            child.locks.iter_mut().for_each(|lock| self.place.as_asked(&mut lock.root));
            if let (Shape::Mount(_), Some(name)) = (child.shape, &child.name)
                && let Some((root, _)) =
                    unless_absent(self.drive.look(&self.path.join(name)?).await)?
            {
                *child = Resource { shape: child.shape, ..root };
            }
        }
        Ok(page)
    }

    /// Sends `start`, and then each page that is left. `render` is told which is the last.
    pub(crate) async fn stream(
        self,
        start: String,
        render: impl Fn(&[Resource], bool) -> String + Send + 'static,
    ) -> Result<Download> {
        let access = self.place.access.clone();
        let rest = stream::try_unfold(self, async |mut folder| {
            if folder.is_read() {
                return Ok::<_, Problem>(None);
            }
            let page = folder.next_page().await?;
            Ok(Some(((page, folder.is_read()), folder)))
        });
        let rest = rest.map_ok(move |(page, is_last)| render(&page, is_last));
        let pieces = stream::iter([Ok(start)]).chain(rest).map_ok(Into::into).boxed();
        access.deliver(LISTING_BYTES, async { Ok(pieces) }).await
    }
}
