//! Fetches the parts of files that a parser asks for. A chunk is sealed whole, so it comes whole.

use std::ops::Range;

use tidemark_media::Excerpt;
use tidemark_protocol::{Chunk, Code, EntryId, Problem, wire};

use crate::service::{Result, Scope};

pub(super) struct Reading {
    pub(super) excerpt: Excerpt,
    /// The chunks that it lacks, with their offsets.
    unread: Vec<(u64, Chunk)>,
}

impl Reading {
    pub(super) async fn open(
        scope: &Scope,
        file: EntryId,
        version: &wire::Version,
    ) -> Result<Self> {
        let (mut size, mut unread) = (0, Vec::new());
        for chunk in scope.chunks_of(file, version, u64::MAX).await? {
            unread.push((size, chunk));
            size += u64::from(chunk.size);
        }
        Ok(Self { excerpt: Excerpt::new(size), unread })
    }

    /// The size of the chunks that it lacks of a range.
    pub(super) fn cost(&self, range: &Range<u64>) -> u64 {
        self.unread
            .iter()
            .filter(|it| touches(it, range))
            .map(|(_, chunk)| u64::from(chunk.size))
            .sum()
    }

    pub(super) async fn fetch(&mut self, scope: &Scope, range: Range<u64>) -> Result<()> {
        Self::fetch_all(scope, std::slice::from_mut(self), range).await?.remove(0)
    }

    /// The same range of each, in one read. One that is damaged or has expired fails alone, and so does
    /// one that has nothing more to give, which ends any parser's asking.
    pub(super) async fn fetch_all(
        scope: &Scope,
        all: &mut [Self],
        range: Range<u64>,
    ) -> Result<Vec<Result<()>>> {
        let take =
            |it: &mut Self| Vec::from_iter(it.unread.extract_if(.., |it| touches(it, &range)));
        let wanted = Vec::from_iter(all.iter_mut().map(take));
        let chunks = Vec::from_iter(wanted.iter().flatten().map(|(_, chunk)| *chunk));
        let mut contents = scope.read_chunks(&chunks).await?.into_iter();
        let fill = |(reading, wanted): (&mut Self, Vec<(u64, Chunk)>)| {
            if wanted.is_empty() {
                return Err(Problem::new(Code::NotFound, "there is no more of this content"));
            }
            let parts = Vec::from_iter(wanted.into_iter().zip(contents.by_ref()));
            parts.into_iter().try_for_each(|((offset, _), bytes)| {
                bytes.map(|it| reading.excerpt.add(offset, &it))
            })
        };
        Ok(all.iter_mut().zip(wanted).map(fill).collect())
    }
}

fn touches((offset, chunk): &(u64, Chunk), range: &Range<u64>) -> bool {
    *offset < range.end && range.start < offset + u64::from(chunk.size)
}
