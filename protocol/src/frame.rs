//! The body of a batch of chunks, up or down: for each chunk its 32 hash bytes, its size as 4
//! little-endian bytes, and its content.

use crate::{Chunk, Hash};

pub const CONTENT_TYPE: &str = "application/vnd.tidemark.chunks.v1";

pub const HEADER_BYTES: usize = 36;

pub fn encode_header(chunk: Chunk) -> [u8; HEADER_BYTES] {
    let mut header = [0; HEADER_BYTES];
    header[..32].copy_from_slice(&chunk.hash.0);
    header[32..].copy_from_slice(&chunk.size.to_le_bytes());
    header
}

/// The reader must check the size against the limit, and the content against the hash.
pub fn decode_header(header: &[u8; HEADER_BYTES]) -> Chunk {
    let [hash @ .., a, b, c, d] = *header;
    Chunk { hash: Hash(hash), size: u32::from_le_bytes([a, b, c, d]) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_header_is_the_hash_and_then_the_size() {
        let chunk = Chunk { hash: Hash([9; 32]), size: 0x0102 };
        assert_eq!(encode_header(chunk)[..], [&[9; 32][..], &[2, 1, 0, 0]].concat());
        assert_eq!(decode_header(&encode_header(chunk)), chunk);
    }
}
