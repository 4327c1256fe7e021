//! A manifest is the list of a file's chunks, in order. An empty file has none.

use serde::{Deserialize, Serialize};

use crate::Hash;

/// A run of up to 4 MiB of a file, named by its hash.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Chunk {
    pub hash: Hash,
    pub size: u32,
}

impl Chunk {
    /// # Panics
    /// If `bytes` is 4 GiB or more.
    pub fn of(bytes: &[u8]) -> Self {
        Self { hash: Hash::of(bytes), size: bytes.len().try_into().expect("a chunk is small") }
    }
}

pub fn manifest_hash(chunks: &[Chunk]) -> Hash {
    let mut hasher = blake3::Hasher::new();
    for chunk in chunks {
        hasher.update(&chunk.hash.0).update(&u64::from(chunk.size).to_le_bytes());
    }
    hasher.finalize().into()
}

pub fn total_size(chunks: &[Chunk]) -> u64 {
    chunks.iter().map(|chunk| u64::from(chunk.size)).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_manifest_hashes_as_the_manual_says() {
        let chunks = [Chunk::of(b"one"), Chunk::of(b"three")];
        let spelled = [
            &Hash::of(b"one").0[..],
            &3u64.to_le_bytes(),
            &Hash::of(b"three").0,
            &5u64.to_le_bytes(),
        ];
        assert_eq!(manifest_hash(&chunks), Hash::of(&spelled.concat()));
        assert_eq!(manifest_hash(&[]), Hash::of(b""));
    }
}
