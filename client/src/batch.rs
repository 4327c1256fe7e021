//! Many chunks in one request, up or down. Callers may pass any number: they are split to fit the
//! limits. A batch that breaks off goes on from where it was, and that counts as progress.

use std::collections::VecDeque;

use bytes::{Buf, Bytes};
use foldhash::HashSet;
use futures::stream::{BoxStream, StreamExt};
use tidemark_protocol::wire::{ChunkHashes, MissingChunks, StoredChunks};
use tidemark_protocol::{Chunk, Hash, NamespaceId, frame, limits};

use crate::client::Reply;
use crate::request::Request;
use crate::retry::Retries;
use crate::{Client, Result};

impl Client {
    /// Those of the chunks that the namespace lacks.
    pub async fn missing_chunks(
        &self,
        namespace: NamespaceId,
        hashes: &[Hash],
    ) -> Result<Vec<Hash>> {
        let mut missing = Vec::new();
        for hashes in hashes.chunks(limits::BATCH_CHUNKS) {
            let answer: MissingChunks = self.call(missing_request(namespace, hashes)).await?;
            missing.extend(answer.missing_chunks);
        }
        Ok(missing)
    }

    /// Asks which of the chunks are missing, and sends each of those once. Gives the bytes sent.
    pub async fn upload_missing(
        &self,
        namespace: NamespaceId,
        mut chunks: Vec<(Chunk, Bytes)>,
    ) -> Result<u64> {
        let missing = self.missing_chunks(namespace, &hashes(&chunks)).await?;
        keep_once(&mut chunks, missing);
        let bytes = chunks.iter().map(|(chunk, _)| u64::from(chunk.size)).sum();
        self.upload_chunks(namespace, chunks).await?;
        Ok(bytes)
    }

    /// Sends the chunks without copying them. On success all are durable.
    pub async fn upload_chunks(
        &self,
        namespace: NamespaceId,
        mut chunks: Vec<(Chunk, Bytes)>,
    ) -> Result<()> {
        while !chunks.is_empty() {
            let count = batch_length(chunks.iter().map(|(chunk, _)| chunk), limits::BATCH_BYTES);
            self.upload_batch(namespace, chunks.drain(..count).collect()).await?;
        }
        Ok(())
    }

    async fn upload_batch(
        &self,
        namespace: NamespaceId,
        mut batch: Vec<(Chunk, Bytes)>,
    ) -> Result<()> {
        let mut retries = Retries::default();
        let mut resuming = false;
        loop {
            let before = batch.len();
            let attempt = async {
                if resuming {
                    let request = missing_request(namespace, &hashes(&batch));
                    let answer: MissingChunks = self.attempt(&request).await?.json().await?;
                    keep_once(&mut batch, answer.missing_chunks);
                }
                if !batch.is_empty() {
                    let reply = self.attempt(&upload_request(namespace, &batch)).await?;
                    reply.json::<StoredChunks>().await?;
                }
                Ok(())
            };
            let Err(error) = attempt.await else { return Ok(()) };
            if batch.len() < before {
                retries = Retries::default();
            }
            retries.after(self, error).await?;
            resuming = true;
        }
    }

    /// The chunks' contents in order, each verified. It holds one at a time, and ends at an error.
    pub fn download_chunks(
        &self,
        namespace: NamespaceId,
        chunks: Vec<Chunk>,
    ) -> BoxStream<'static, Result<(Chunk, Bytes)>> {
        let fetch = Fetch { client: self.clone(), namespace, wanted: chunks.into(), frames: None };
        futures::stream::try_unfold(fetch, |mut fetch| async move {
            Ok(fetch.next().await?.map(|item| (item, fetch)))
        })
        .boxed()
    }
}

/// How many of the chunks at the front make a batch of up to `bytes`, which holds any one chunk.
pub(crate) fn batch_length<'a>(chunks: impl Iterator<Item = &'a Chunk>, bytes: u64) -> usize {
    let mut total = 0;
    let fits = |chunk: &&Chunk| {
        total += u64::from(chunk.size);
        total <= bytes
    };
    chunks.take(limits::BATCH_CHUNKS).take_while(fits).count().max(1)
}

fn hashes(chunks: &[(Chunk, Bytes)]) -> Vec<Hash> {
    chunks.iter().map(|(chunk, _)| chunk.hash).collect()
}

fn keep_once(chunks: &mut Vec<(Chunk, Bytes)>, wanted: Vec<Hash>) {
    let mut wanted = HashSet::from_iter(wanted);
    chunks.retain(|(chunk, _)| wanted.remove(&chunk.hash));
}

fn missing_request(namespace: NamespaceId, hashes: &[Hash]) -> Request {
    let route = format!("/v1/namespaces/{namespace}/chunks/missing");
    Request::post(route).json(&ChunkHashes { hashes: hashes.to_vec() })
}

fn upload_request(namespace: NamespaceId, batch: &[(Chunk, Bytes)]) -> Request {
    let mut headers: Bytes =
        batch.iter().flat_map(|(chunk, _)| frame::encode_header(*chunk)).collect();
    let frames = batch
        .iter()
        .flat_map(|(_, content)| [headers.split_to(frame::HEADER_BYTES), content.clone()]);
    let route = format!("/v1/namespaces/{namespace}/chunks");
    Request::post(route).body(frame::CONTENT_TYPE, frames.collect())
}

/// A download of chunks, over as many requests as it takes.
struct Fetch {
    client: Client,
    namespace: NamespaceId,
    wanted: VecDeque<Chunk>,
    frames: Option<Frames>,
}

impl Fetch {
    async fn next(&mut self) -> Result<Option<(Chunk, Bytes)>> {
        let Some(&chunk) = self.wanted.front() else { return Ok(None) };
        let mut retries = Retries::default();
        loop {
            match self.attempt(chunk).await {
                Ok(content) => {
                    self.wanted.pop_front();
                    return Ok(Some((chunk, content)));
                }
                Err(error) => retries.after(&self.client, error).await?,
            }
        }
    }

    async fn attempt(&mut self, chunk: Chunk) -> Result<Bytes> {
        let mut frames = match self.frames.take() {
            Some(frames) => frames,
            None => self.request().await?,
        };
        let content = frames.read(chunk).await?;
        if frames.left > 0 {
            self.frames = Some(frames);
        } else {
            // Only a body that was read to its end leaves its connection fit for another request.
            _ = frames.reply.piece().await;
        }
        Ok(content)
    }

    async fn request(&self) -> Result<Frames> {
        let left = batch_length(self.wanted.iter(), limits::BATCH_BYTES);
        let hashes = self.wanted.iter().take(left).map(|chunk| chunk.hash).collect();
        let route = format!("/v1/namespaces/{}/chunks/download", self.namespace);
        let reply =
            self.client.attempt(&Request::post(route).json(&ChunkHashes { hashes })).await?;
        Ok(Frames { reply, piece: Bytes::new(), left })
    }
}

/// A reply of frames, partly read.
struct Frames {
    reply: Reply,
    piece: Bytes,
    left: usize,
}

impl Frames {
    async fn read(&mut self, chunk: Chunk) -> Result<Bytes> {
        let mut header = Vec::with_capacity(frame::HEADER_BYTES);
        self.take(frame::HEADER_BYTES, |part| header.extend_from_slice(part)).await?;
        if header != frame::encode_header(chunk) || chunk.size > limits::CHUNK_BYTES {
            return Err(self.reply.foreign("it sent something other than the chunk asked for"));
        }
        let mut content = Vec::with_capacity(chunk.size as usize);
        // Hashing each piece as it comes finds it in the cache, and never holds the worker for long.
        let mut hasher = blake3::Hasher::new();
        self.take(chunk.size as usize, |part| {
            hasher.update(part);
            content.extend_from_slice(part);
        })
        .await?;
        if Hash::from(hasher.finalize()) != chunk.hash {
            return Err(self.reply.foreign("a chunk does not match its hash"));
        }
        self.left -= 1;
        Ok(content.into())
    }

    async fn take(&mut self, mut length: usize, mut sink: impl FnMut(&[u8])) -> Result<()> {
        while length > 0 {
            if self.piece.is_empty() {
                // The connection reuses its buffer only once nothing points into it.
                self.piece = Bytes::new();
                let piece = self.reply.piece().await?;
                self.piece = piece.ok_or_else(|| self.reply.foreign("the chunks ended early"))?;
            }
            let part = length.min(self.piece.len());
            sink(&self.piece[..part]);
            self.piece.advance(part);
            length -= part;
        }
        Ok(())
    }
}
