//! The three shapes in which content arrives: a whole file, a batch of framed chunks, and one chunk
//! at a signed URL.

use aws_lc_rs::digest;
use bytes::{Buf, Bytes, BytesMut};
use futures::StreamExt;
use futures::stream::BoxStream;
use tidemark_protocol::{Chunk, Code, Hash, Problem, chunker, frame, limits, wire};
use tidemark_storage::Refusal;
use tidemark_storage::namespace::request::{Asker, Prepared, Streamed, check_chunk};
use tidemark_storage::namespace::{Done, Precondition};

use super::intake::{Intake, LIGHT_BYTES};
use super::{Access, Result, blocking_if};

/// A whole file is cut into chunks this much at a time. Up to a chunk of it is carried over.
pub(super) const STRETCH_BYTES: usize = 3 * chunker::MAX_BYTES;

/// Bytes from a caller. The stream must end in an error if they were cut off.
pub(crate) struct Body {
    pub(super) pieces: BoxStream<'static, Result<Bytes>>,
    /// Received, and not yet read.
    pending: Bytes,
    /// What the caller said was coming.
    pub(crate) declared_bytes: Option<u64>,
}

impl Body {
    pub(crate) fn new(
        pieces: BoxStream<'static, Result<Bytes>>,
        declared_bytes: Option<u64>,
    ) -> Self {
        Self { pieces, pending: Bytes::new(), declared_bytes }
    }

    /// For a length that came apart from the framing. The body fails unless it has exactly that.
    pub(crate) fn expecting(self, expected: u64) -> Self {
        let pieces =
            futures::stream::try_unfold((self.pieces, 0), move |(mut rest, sum)| async move {
                let piece = rest.next().await.transpose()?;
                let sum = sum + piece.as_ref().map_or(0, |piece| piece.len() as u64);
                if sum > expected || (piece.is_none() && sum < expected) {
                    let detail =
                        format!("the body does not have the {expected} bytes that were announced");
                    return Err(Problem::new(Code::IncompleteBody, detail));
                }
                Ok(piece.map(|piece| (piece, (rest, sum))))
            });
        Self::new(pieces.boxed(), Some(expected))
    }

    /// Fewer than `length` bytes only at the end.
    pub(crate) async fn read(&mut self, length: usize) -> Result<Bytes> {
        if !self.is_at_end().await? && self.pending.len() >= length {
            return Ok(self.pending.split_to(length));
        }
        let mut buffer = BytesMut::new();
        self.fill(&mut buffer, length).await?;
        Ok(buffer.freeze())
    }

    /// Appends until `buffer` holds `length` bytes, or the body ends.
    pub(super) async fn fill(&mut self, buffer: &mut BytesMut, length: usize) -> Result<()> {
        // Growing by doubling would copy everything again. Untouched room costs nothing.
        let expected = self
            .declared_bytes
            .map_or(0, |declared| declared.min(length.min(STRETCH_BYTES) as u64));
        buffer.reserve((expected as usize).saturating_sub(buffer.len()));
        while buffer.len() < length && !self.is_at_end().await? {
            let wanted = self.pending.len().min(length - buffer.len());
            buffer.extend_from_slice(&self.pending[..wanted]);
            self.pending.advance(wanted);
        }
        Ok(())
    }

    pub(crate) async fn is_at_end(&mut self) -> Result<bool> {
        while self.pending.is_empty() {
            match self.pieces.next().await {
                Some(piece) => self.pending = piece?,
                None => return Ok(true),
            }
        }
        Ok(false)
    }
}

/// What the sender says that a whole body hashes to.
pub(crate) enum Checksum {
    Blake3(Hash, Box<blake3::Hasher>),
    /// With the algorithm's name.
    Sha(&'static str, Vec<u8>, digest::Context),
}

impl Checksum {
    pub(crate) fn blake3(expected: Hash) -> Self {
        Self::Blake3(expected, Box::default())
    }

    pub(crate) fn sha256(expected: Vec<u8>) -> Self {
        Self::Sha("SHA-256", expected, digest::Context::new(&digest::SHA256))
    }

    pub(crate) fn sha1(expected: Vec<u8>) -> Self {
        Self::Sha("SHA-1", expected, digest::Context::new(&digest::SHA1_FOR_LEGACY_USE_ONLY))
    }

    fn update(&mut self, bytes: &[u8]) {
        match self {
            Self::Blake3(_, hasher) => drop(hasher.update(bytes)),
            Self::Sha(_, _, context) => context.update(bytes),
        }
    }

    fn verify(self) -> Result<()> {
        let (name, expected, actual) = match self {
            Self::Blake3(expected, hasher) => {
                ("BLAKE3", expected.0.to_vec(), hasher.finalize().as_bytes().to_vec())
            }
            Self::Sha(name, expected, context) => {
                (name, expected, context.finish().as_ref().to_vec())
            }
        };
        if expected == actual {
            return Ok(());
        }
        let detail =
            format!("the body's {name} is {}, not {}", hex::encode(actual), hex::encode(expected));
        Err(Problem::new(Code::ChecksumMismatch, detail))
    }
}

pub(crate) struct PutFile {
    /// Without its chunks.
    pub(crate) put: wire::Put,
    pub(crate) precondition: Precondition,
    pub(crate) checksums: Vec<Checksum>,
    pub(crate) device: Option<String>,
    pub(crate) idempotency_key: Option<String>,
}

impl Access {
    pub(crate) async fn put_file(&self, request: PutFile, body: Body) -> Result<wire::Outcome> {
        self.outcome(self.put_by(request, body, Asker::put).await?)
    }

    /// `prepare` makes the commit, once the content is durable.
    pub(super) async fn put_by(
        &self,
        request: PutFile,
        body: Body,
        prepare: impl FnOnce(&Asker, Streamed) -> Result<Prepared, Refusal> + Send + 'static,
    ) -> Result<Done> {
        let mut body = self.receive(body)?;
        let PutFile { mut put, precondition, mut checksums, device, idempotency_key } = request;
        check_file_size(body.declared_bytes.unwrap_or(0))?;
        let mut intake = Intake::for_commit(self.writing()?.clone());
        let (mut meter, mut received) = (self.meter(&put, &idempotency_key)?, 0);
        meter.admit(body.declared_bytes.unwrap_or(0)).await?;
        let mut carried = Bytes::new();
        let mut at_end = false;
        while !at_end {
            let mut stretch = BytesMut::from(&carried[..]);
            body.fill(&mut stretch, STRETCH_BYTES).await?;
            at_end = stretch.len() < STRETCH_BYTES;
            received += (stretch.len() - carried.len()) as u64;
            meter.admit(received).await?;
            let chunks;
            (chunks, carried, checksums) = blocking_if(stretch.len() > LIGHT_BYTES, move || {
                cut(stretch.freeze(), at_end, checksums)
            })
            .await;
            for chunk in chunks {
                intake.push(chunk, None).await?;
            }
        }
        checksums.into_iter().try_for_each(Checksum::verify)?;

        let taken = intake.finish().await?;
        let weight = taken.chunks.len();
        put.chunks = Some(taken.chunks);
        let streamed =
            Streamed { put, precondition, placements: taken.unregistered, device, idempotency_key };
        let done = self.submit(weight, |asker| prepare(&asker, streamed)).await;
        drop(taken.hold);
        done.map_err(|problem| match problem.code {
            Code::ChunksMissing => {
                let detail = "content that this file shares has just been lost; send it again";
                Problem::new(Code::Unavailable, detail)
            }
            _ => problem,
        })
    }

    pub(crate) async fn put_batch(&self, body: Body) -> Result<wire::StoredChunks> {
        let mut body = self.receive(body)?;
        let too_large = || {
            let detail = format!(
                "a batch has at most {} chunks and {} bytes of content",
                limits::BATCH_CHUNKS,
                limits::BATCH_BYTES
            );
            Problem::new(Code::TooLarge, detail)
        };
        let cut_off =
            || Problem::new(Code::IncompleteBody, "the batch ends in the middle of a chunk");
        if body.declared_bytes
            > Some(limits::BATCH_BYTES + (limits::BATCH_CHUNKS * frame::HEADER_BYTES) as u64)
        {
            return Err(too_large());
        }
        let mut intake = Intake::new(self.writing()?.clone());
        let (mut chunk_count, mut total_bytes) = (0, 0);
        while !body.is_at_end().await? {
            let header = body.read(frame::HEADER_BYTES).await?;
            let chunk = frame::decode_header(header.as_array().ok_or_else(cut_off)?);
            check_chunk(chunk)?;
            (chunk_count, total_bytes) = (chunk_count + 1, total_bytes + u64::from(chunk.size));
            if chunk_count > limits::BATCH_CHUNKS || total_bytes > limits::BATCH_BYTES {
                return Err(too_large());
            }
            let content = body.read(chunk.size as usize).await?;
            if content.len() < chunk.size as usize {
                return Err(cut_off());
            }
            intake.push(content, Some(chunk.hash)).await?;
        }
        intake.finish().await?.register(&self.scope, None).await?;
        Ok(wire::StoredChunks { chunk_count })
    }

    pub(crate) async fn put_chunk(&self, chunk: Chunk, body: Body) -> Result<()> {
        let mut body = self.receive(body)?;
        if body.declared_bytes > Some(limits::CHUNK_BYTES.into()) {
            return Err(Problem::new(
                Code::TooLarge,
                format!("a chunk has at most {} bytes", limits::CHUNK_BYTES),
            ));
        }
        let content = body.read(chunk.size as usize).await?;
        if content.len() < chunk.size as usize || !body.is_at_end().await? {
            let detail = format!("this URL is for a chunk of exactly {} bytes", chunk.size);
            return Err(Problem::new(Code::ChunkSizeMismatch, detail));
        }
        let mut intake = Intake::new(self.writing()?.clone());
        intake.push(content, Some(chunk.hash)).await?;
        intake.finish().await?.register(&self.scope, None).await.map(drop)
    }

    pub(crate) async fn missing_chunks(&self, hashes: Vec<Hash>) -> Result<wire::MissingChunks> {
        check_batch(&hashes)?;
        Ok(wire::MissingChunks { missing_chunks: self.scope.missing(hashes).await?.missing })
    }
}

pub(super) fn check_file_size(size: u64) -> Result<()> {
    if size > limits::FILE_BYTES {
        return Err(Problem::new(Code::TooLarge, "a file has at most 2 TiB"));
    }
    Ok(())
}

pub(super) fn check_batch(hashes: &[Hash]) -> Result<()> {
    if hashes.len() > limits::BATCH_CHUNKS {
        return Err(Problem::new(
            Code::TooLarge,
            format!("a batch has at most {} chunks", limits::BATCH_CHUNKS),
        ));
    }
    Ok(())
}

/// Gives the whole chunks of a stretch, and the rest of it.
fn cut(
    mut stretch: Bytes,
    at_end: bool,
    mut checksums: Vec<Checksum>,
) -> (Vec<Bytes>, Bytes, Vec<Checksum>) {
    let mut chunks = Vec::new();
    while let Some(length) = chunker::cut(&stretch, at_end) {
        checksums.iter_mut().for_each(|checksum| checksum.update(&stretch[..length]));
        chunks.push(stretch.split_to(length));
    }
    (chunks, stretch, checksums)
}
