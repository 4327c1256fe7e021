//! Reading local bytes as chunks. Everything here blocks, so it belongs off the tokio workers.

use std::io::{self, Read};

use bytes::Bytes;
use tidemark_protocol::{Chunk, Hash, chunker};

/// The chunks of whatever a reader holds, cut as [`chunker::split`] would cut it.
///
/// Content is read straight into buffers of up to 4 MiB, and a chunk is a view of one, which it
/// keeps alive. Only the unfinished chunk at the end of a buffer is copied.
pub struct Chunks<R> {
    reader: R,
    buffer: Bytes,
    at_end: bool,
    expected_bytes: u64,
}

impl<R: Read> Chunks<R> {
    /// `expected_bytes` only sizes the buffers, so that a small file takes little memory. It may be
    /// wrong; pass `u64::MAX` if it is unknown.
    pub fn new(reader: R, expected_bytes: u64) -> Self {
        Self { reader, buffer: Bytes::new(), at_end: false, expected_bytes }
    }

    /// A cut point depends only on the bytes before it, so one that falls short of the buffer's end
    /// is final, whatever follows.
    fn cut(&self) -> Option<usize> {
        chunker::cut(&self.buffer, true).filter(|&length| {
            length < self.buffer.len() || length == chunker::MAX_BYTES || self.at_end
        })
    }

    fn refill(&mut self) -> io::Result<()> {
        let room = (chunker::MAX_BYTES - self.buffer.len()) as u64;
        // The spare byte lets the read that finds the end do so without growing the buffer.
        let expected = self.expected_bytes.saturating_add(1).min(room) as usize;
        let mut buffer = Vec::with_capacity(self.buffer.len() + expected);
        buffer.extend_from_slice(&self.buffer);
        let read = self.reader.by_ref().take(room).read_to_end(&mut buffer)? as u64;
        self.expected_bytes = self.expected_bytes.saturating_sub(read);
        self.at_end = read < room;
        self.buffer = buffer.into();
        Ok(())
    }
}

/// Ends after an error.
impl<R: Read> Iterator for Chunks<R> {
    type Item = io::Result<(Chunk, Bytes)>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            if let Some(length) = self.cut() {
                let content = self.buffer.split_to(length);
                return Some(Ok((Chunk::of(&content), content)));
            }
            if self.at_end {
                return None;
            }
            if let Err(error) = self.refill() {
                (self.buffer, self.at_end) = (Bytes::new(), true);
                return Some(Err(error));
            }
        }
    }
}

/// How many of a manifest's chunks the reader starts with. It follows the manifest's boundaries,
/// so it does not matter who cut them.
pub fn verified_prefix(mut reader: impl Read, manifest: &[Chunk]) -> io::Result<usize> {
    for (index, chunk) in manifest.iter().enumerate() {
        let mut hasher = blake3::Hasher::new();
        hasher.update_reader(reader.by_ref().take(chunk.size.into()))?;
        if Hash::from(hasher.finalize()) != chunk.hash {
            return Ok(index);
        }
    }
    Ok(manifest.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn noise(seed: u8, length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        blake3::Hasher::new().update(&[seed]).finalize_xof().fill(&mut bytes);
        bytes
    }

    #[test]
    fn a_reader_is_cut_as_the_whole_would_be() {
        let max = chunker::MAX_BYTES;
        let mut cases = vec![vec![], vec![1], vec![0; max], vec![0; 2 * max + 1], noise(0, max)];
        cases.push([noise(1, max - 1), vec![0; max + 7], noise(2, max)].concat());
        cases.extend((3..9).map(|seed| noise(seed, 5 * max + usize::from(seed))));
        for (bytes, expected) in cases.iter().zip([0, u64::MAX, 1000].into_iter().cycle()) {
            let (front, back) = bytes.split_at(bytes.len() / 3);
            let read: Vec<_> = Chunks::new(front.chain(back), expected).flatten().collect();
            assert!(read.iter().map(|(_, content)| content).eq(chunker::split(bytes)));
            assert!(read.iter().all(|(chunk, content)| *chunk == Chunk::of(content)));
        }
    }

    #[test]
    fn a_failed_read_is_not_the_end_of_the_file() {
        struct Broken;
        impl Read for Broken {
            fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
                Err(io::ErrorKind::Other.into())
            }
        }
        let items: Vec<_> = Chunks::new(b"start".chain(Broken), 5).collect();
        assert!(matches!(items[..], [Err(_)]));
    }

    #[test]
    fn a_prefix_ends_at_the_first_chunk_that_differs_or_is_short() {
        let manifest = [Chunk::of(b"one"), Chunk::of(b"two"), Chunk::of(b"three")];
        for (held, count) in [("", 0), ("onetw", 1), ("oneTWOthree", 1), ("onetwothree!", 3)] {
            assert_eq!(verified_prefix(held.as_bytes(), &manifest).unwrap(), count, "{held}");
        }
    }
}
