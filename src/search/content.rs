//! From versions to their text. Plain text is decoded here; all else goes to a parser in a child
//! process. A file that cannot be read has no text, and is still found by its name.

use std::collections::HashMap;

use bytes::Bytes;
use tidemark_protocol::wire::{Kind, Row};
use tidemark_protocol::{Chunk, Code, Hash, Problem};
use tidemark_text::child::{self, Failure};
use tidemark_text::{Category, Format, extract};

use super::document::{Text, parsed_key};
use super::index::Index;
use crate::gentle::{gently, itself};
use crate::service::{Result, Scope};
use crate::views::Change;

/// A larger file that can only be parsed whole is not parsed.
const PARSED_BYTES: u64 = 64 << 20;

/// Of parsed text, held at once. A tiny document can inflate to the whole limit on a file's text.
const HELD_BYTES: usize = 4 << 20;

/// A file's bytes, as far as they are needed.
pub(super) enum Source {
    Known(Text),
    /// Decoded when its document is made.
    Plain(Bytes),
}

impl Source {
    pub(super) fn into_text(self, limit_bytes: usize) -> Text {
        match self {
            Self::Known(text) => text,
            Self::Plain(bytes) => Text {
                text: extract(Format::Plain, &bytes, limit_bytes).unwrap_or_default(),
                ..Text::default()
            },
        }
    }

    fn failed(problem: Problem) -> Result<Self> {
        match problem.code {
            // It has expired, so a later record is on its way.
            Code::NotFound => Ok(Self::Known(Text::default())),
            Code::ChunkDamaged => {
                Ok(Self::Known(Text { error: Some(problem.detail.into()), ..Text::default() }))
            }
            _ => Err(problem),
        }
    }
}

/// Whether it is worth reading the file's first chunk.
pub(super) fn may_have_text(row: &Row) -> bool {
    use Category::{Archive, Audio, Image, Video};
    let is_media = matches!(Category::of(row.name.as_str()), Some(Archive | Audio | Image | Video));
    row.kind == Kind::File && row.size > 0 && !is_media
}

pub(super) struct Fetcher<'a> {
    pub(super) scope: &'a Scope,
    pub(super) index: &'a dyn Index,
    pub(super) text_bytes: usize,
}

impl Fetcher<'_> {
    /// One for each change, until they hold much text. The first chunks are read together, since most
    /// files have no other.
    pub(super) async fn sources(&self, changes: &[Change]) -> Result<Vec<Source>> {
        let mut manifests = Vec::new();
        for Change { id, row, .. } in changes {
            let version =
                row.as_ref().filter(|row| may_have_text(row)).and_then(|row| row.version.as_ref());
            manifests.push(match version {
                Some(version) => self.scope.chunks_of(*id, version, PARSED_BYTES).await?,
                None => Vec::new(),
            });
        }
        let firsts: Vec<_> =
            manifests.iter().filter_map(|chunks| chunks.first().copied()).collect();
        let mut heads = self.scope.read_chunks(&firsts).await?.into_iter();
        let (mut sources, mut parsed, mut held_bytes) = (Vec::new(), HashMap::new(), 0);
        for (change, chunks) in changes.iter().zip(manifests) {
            let (Some(row), Some((_, rest))) = (&change.row, chunks.split_first()) else {
                sources.push(Source::Known(Text::default()));
                continue;
            };
            let head = heads.next().expect("one for each first chunk");
            let source = async { self.source(row, head?, rest, &mut parsed).await };
            let source = source.await.or_else(Source::failed)?;
            if let Source::Known(known) = &source {
                held_bytes += known.text.len();
            }
            sources.push(source);
            if held_bytes > HELD_BYTES {
                break;
            }
        }
        Ok(sources)
    }

    async fn source(
        &self,
        row: &Row,
        head: Bytes,
        rest: &[Chunk],
        parsed: &mut HashMap<Hash, Text>,
    ) -> Result<Source> {
        let format = Format::of(row.name.as_str(), &head);
        let format = format.filter(|format| !format.needs_whole_file() || row.size <= PARSED_BYTES);
        let (Some(format), Some(version)) = (format, &row.version) else {
            return Ok(Source::Known(Text::default()));
        };
        if !format.needs_parser() {
            return Ok(Source::Plain(self.join(head, rest, self.text_bytes as u64).await?));
        }
        let key = parsed_key(row.name.as_str(), version);
        let text = match parsed.get(&key) {
            Some(text) => text.clone(),
            None => match self.index.parsed(self.scope.id(), key).await? {
                Some(text) => Text { text, is_parsed: true, error: None },
                None => self.parse(format, self.join(head, rest, PARSED_BYTES).await?).await?,
            },
        };
        parsed.insert(key, text.clone());
        Ok(Source::Known(text))
    }

    /// The head, and as many more chunks as it takes to have `bytes`.
    async fn join(&self, head: Bytes, rest: &[Chunk], bytes: u64) -> Result<Bytes> {
        let mut length = head.len() as u64;
        let wanted = rest.iter().take_while(|chunk| {
            let is_short = length < bytes;
            length += u64::from(chunk.size);
            is_short
        });
        let wanted = &rest[..wanted.count()];
        if wanted.is_empty() {
            return Ok(head);
        }
        let parts = [Ok(head)].into_iter().chain(self.scope.read_chunks(wanted).await?);
        Ok(parts.collect::<Result<Vec<_>>>()?.concat().into())
    }

    async fn parse(&self, format: Format, bytes: Bytes) -> Result<Text> {
        let limit_bytes = self.text_bytes;
        let parsed =
            gently(move || child::extract(itself("extract-text")?, format, &bytes, limit_bytes))
                .await;
        let (text, error) = match parsed {
            Ok(text) => (text, None),
            Err(Failure::Unreadable(_)) => (String::new(), None),
            Err(stopped @ Failure::Stopped(_)) => (String::new(), Some(stopped.to_string())),
            Err(passing) => return Err(Problem::new(Code::Unavailable, passing.to_string())),
        };
        Ok(Text { text, is_parsed: error.is_none(), error })
    }
}
