//! A thumbnail is drawn when it is first asked for, and then kept in the store under its content.

use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use tidemark_media::child::{Failure, Parsers};
use tidemark_media::{HEAD_BYTES, Step};
use tidemark_protocol::wire::{ThumbnailSize, Version};
use tidemark_protocol::{AccountId, Code, EntryId, Problem};
use tidemark_storage::content::{ContentId, Object, Purpose};
use tokio::sync::Semaphore;

use super::reading::Reading;
use crate::service::{Result, Scope, blocking, joined};

/// A file up to this size is read whole at once, since it is most likely all picture.
const WHOLE_BYTES: u64 = 12 << 20;

const QUEUES: usize = 32;

const STOPPED: &str = "stopped";

pub(crate) enum Thumbnail {
    Drawn(Bytes),
    /// The file has no picture that can be read.
    Placeholder(Bytes),
    /// The same, but another try may do better.
    StandIn(Bytes),
}

pub(super) struct Studio {
    parsers: Parsers,
    easels: Arc<Semaphore>,
    /// By account, so that one who asks for thousands is never far ahead of another. Some share one.
    queues: [Arc<Semaphore>; QUEUES],
}

impl Studio {
    pub(super) fn new() -> Self {
        // One more than the cores, which then stay busy while a thumbnail is being stored.
        let places = std::thread::available_parallelism().map_or(1, usize::from).min(15) + 1;
        let semaphore = || Arc::new(Semaphore::new(places));
        Self {
            parsers: super::parsers(),
            easels: semaphore(),
            queues: std::array::from_fn(|_| semaphore()),
        }
    }
}

impl Scope {
    pub(crate) async fn thumbnail(
        &self,
        asker: AccountId,
        (file, version): (EntryId, Version),
        size: ThumbnailSize,
    ) -> Result<Thumbnail> {
        static PLACEHOLDER: LazyLock<Bytes> =
            LazyLock::new(|| tidemark_media::placeholder().into());
        let (content, edge) = (self.content_salt().id(version.manifest_hash), size.edge());
        let (jpeg, outcome) = match self.kept_thumbnail(content, edge).await? {
            Some(jpeg) => (jpeg, "kept"),
            None => {
                let (studio, scope) = (&self.service.photos.studio, self.clone());
                let queued = studio.queues[asker.0 as usize % QUEUES].clone().acquire_owned().await;
                let turn = (queued, studio.easels.clone().acquire_owned().await);
                // A parser cannot be called back, so its turn lasts even if the caller has gone.
                joined(tokio::spawn(async move {
                    let _turn = turn;
                    scope.make_thumbnail(file, &version, content, edge).await
                }))
                .await?
            }
        };
        self.service.metrics.views.thumbnails.with_label_values(&[outcome]).inc();
        Ok(match outcome {
            STOPPED => Thumbnail::StandIn(PLACEHOLDER.clone()),
            _ if jpeg.is_empty() => Thumbnail::Placeholder(PLACEHOLDER.clone()),
            _ => Thumbnail::Drawn(jpeg),
        })
    }

    async fn kept_thumbnail(&self, content: ContentId, edge: u32) -> Result<Option<Bytes>> {
        self.read_sealed(
            Object::Thumbnail(self.id(), content, edge),
            Purpose::Thumbnail(content, edge),
        )
        .await
    }

    /// Empty if there is none, which is kept too. Gives the outcome, for the metric.
    async fn make_thumbnail(
        &self,
        file: EntryId,
        version: &Version,
        content: ContentId,
        edge: u32,
    ) -> Result<(Bytes, &'static str)> {
        if let Some(meanwhile) = self.kept_thumbnail(content, edge).await? {
            return Ok((meanwhile, "kept"));
        }
        let (jpeg, outcome) =
            match self.draw(Reading::open(self, file, version).await?, edge).await? {
                Ok(jpeg) => (Bytes::from(jpeg), "drawn"),
                Err(Failure::Unreadable(_)) => (Bytes::new(), "unreadable"),
                Err(stopped @ Failure::Stopped(_)) => {
                    // A busy machine may have been the cause, so this is not kept.
                    tracing::warn!(%file, error = %stopped, "a thumbnail was not drawn");
                    return Ok((Bytes::new(), STOPPED));
                }
                Err(passing) => return Err(Problem::new(Code::Unavailable, passing.to_string())),
            };
        let (object, purpose) =
            (Object::Thumbnail(self.id(), content, edge), Purpose::Thumbnail(content, edge));
        // A full store is no reason to show nothing, and it has been logged.
        self.write_sealed(object, purpose, jpeg.clone()).await.ok();
        Ok((jpeg, outcome))
    }

    async fn draw(&self, mut reading: Reading, edge: u32) -> Result<Result<Vec<u8>, Failure>> {
        let mut range = match reading.excerpt.file_size() {
            0 => return Ok(Err(Failure::Unreadable("it is empty".into()))),
            size @ ..WHOLE_BYTES => 0..size,
            _ => 0..HEAD_BYTES,
        };
        loop {
            reading.fetch(self, range).await?;
            let service = self.service.clone();
            let step;
            (step, reading) = blocking(move || {
                (service.photos.studio.parsers.thumbnails(&reading.excerpt, &[edge]), reading)
            })
            .await;
            match step {
                Ok(Step::Need(more)) => range = more,
                Ok(Step::Done(jpegs)) => return Ok(Ok(jpegs.concat())),
                Err(failure) => return Ok(Err(failure)),
            }
        }
    }
}
