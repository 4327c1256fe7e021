use std::fmt;
use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};

use crate::NamespaceId;
use crate::text::{ParseError, textual};

/// An event's number in its namespace. Events count from 1, without gaps.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Seq(pub u64);

impl Seq {
    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

impl fmt::Display for Seq {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A random mark on a run of events that one leader wrote.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Era(pub u32);

/// A place in a namespace's history: everything up to and including event `seq`.
///
/// The digest and the era let a server prove that its history contains the holder's.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Cursor {
    pub namespace: NamespaceId,
    pub seq: Seq,
    /// A running xxh3 of the stored events.
    pub digest: u64,
    pub era: Era,
}

impl Cursor {
    const FORMAT: u8 = 1;

    /// Before the first event.
    pub fn start(namespace: NamespaceId) -> Self {
        Self::from_compact((namespace.0, 0, 0, 0))
    }

    fn to_compact(self) -> (u64, u64, u64, u32) {
        (self.namespace.0, self.seq.0, self.digest, self.era.0)
    }

    fn from_compact((namespace, seq, digest, era): (u64, u64, u64, u32)) -> Self {
        Self { namespace: NamespaceId(namespace), seq: Seq(seq), digest, era: Era(era) }
    }

    /// A cursor that was damaged on its way must not pass for a server that lost history, so the
    /// text ends in a check.
    fn to_bytes(self) -> [u8; 33] {
        let mut bytes = [Self::FORMAT; 33];
        bytes[1..9].copy_from_slice(&self.namespace.to_bytes());
        bytes[9..17].copy_from_slice(&self.seq.0.to_be_bytes());
        bytes[17..25].copy_from_slice(&self.digest.to_be_bytes());
        bytes[25..29].copy_from_slice(&self.era.0.to_be_bytes());
        let check = xxhash_rust::xxh3::xxh3_64(&bytes[..29]) as u32;
        bytes[29..].copy_from_slice(&check.to_be_bytes());
        bytes
    }

    fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (namespace, rest) = bytes.get(1..)?.split_first_chunk()?;
        let (seq, rest) = rest.split_first_chunk()?;
        let (digest, rest) = rest.split_first_chunk()?;
        let cursor = Self::from_compact((
            u64::from_be_bytes(*namespace),
            u64::from_be_bytes(*seq),
            u64::from_be_bytes(*digest),
            u32::from_be_bytes(*rest.first_chunk()?),
        ));
        (cursor.to_bytes() == bytes).then_some(cursor)
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&URL_SAFE_NO_PAD.encode(self.to_bytes()))
    }
}

impl FromStr for Cursor {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let bytes = URL_SAFE_NO_PAD.decode(text).unwrap_or_default();
        Self::from_bytes(&bytes)
            .ok_or(ParseError { expected: "a cursor, exactly as the server gave it" })
    }
}

textual!(Cursor, (u64, u64, u64, u32), "an opaque place in a namespace's history");

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = "AQAAAAAAAAABAAAAAAAAAAIAAAAAAAAAAwAAAAQJ1VGR";

    #[test]
    fn a_cursor_keeps_its_spelling() {
        let cursor = Cursor::from_compact((1, 2, 3, 4));
        assert_eq!(cursor.to_string(), TEXT);
        assert_eq!(TEXT.parse(), Ok(cursor));
    }

    #[test]
    fn a_clipped_or_altered_cursor_does_not_parse() {
        for at in 0..TEXT.len() {
            assert!(TEXT[..at].parse::<Cursor>().is_err());
            let other = if &TEXT[at..=at] == "x" { "y" } else { "x" };
            assert!([&TEXT[..at], other, &TEXT[at + 1..]].concat().parse::<Cursor>().is_err());
        }
    }
}
