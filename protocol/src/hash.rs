use std::fmt;
use std::str::FromStr;

use crate::text::{ParseError, parse_hex, textual, write_hex};

/// A BLAKE3 hash: the identity of a chunk or a manifest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Hash(pub [u8; 32]);

impl Hash {
    pub fn of(bytes: &[u8]) -> Self {
        blake3::hash(bytes).into()
    }

    // Four words encode and decode several times faster than 32 separate bytes.
    fn to_compact(self) -> [u64; 4] {
        let (words, _) = self.0.as_chunks();
        std::array::from_fn(|i| u64::from_le_bytes(words[i]))
    }

    fn from_compact(words: [u64; 4]) -> Self {
        let mut bytes = [0; 32];
        bytes.copy_from_slice(words.map(u64::to_le_bytes).as_flattened());
        Self(bytes)
    }
}

impl From<blake3::Hash> for Hash {
    fn from(hash: blake3::Hash) -> Self {
        Self(hash.into())
    }
}

impl fmt::Display for Hash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_hex(f, &self.0)
    }
}

impl FromStr for Hash {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        parse_hex(text, "")
            .map(Self)
            .ok_or(ParseError { expected: "a BLAKE3 hash in 64 hex digits" })
    }
}

textual!(Hash, [u64; 4], "a BLAKE3 hash in lower-case hex");
