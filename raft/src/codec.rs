//! The one binary encoding, for stored records and for frames between nodes. Never for keys.
//!
//! A record is a format version and then bincode. Bincode has no schema evolution: a change to a
//! stored type is a new format, and serde's `skip`, `flatten` and `tag` lose data here.

use bincode::config::{self, Config};
use serde::Serialize;
use serde::de::DeserializeOwned;

const FORMAT: u8 = 1;

/// The largest record, in either direction.
pub const MAX_RECORD_BYTES: usize = 64 << 20;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("a record has format {0:?}, and this version of Tidemark reads only format {FORMAT}")]
    Format(Option<u8>),
    #[error("a record of {0} bytes is over the limit of {MAX_RECORD_BYTES}")]
    TooLarge(usize),
    #[error("a record is followed by {0} stray bytes")]
    Trailing(usize),
    #[error("cannot encode a record: {0}")]
    Encode(#[from] bincode::error::EncodeError),
    #[error("cannot decode a record: {0}")]
    Decode(#[from] bincode::error::DecodeError),
}

/// Bincode charges each integer its width in memory, which is up to eight times its encoding.
fn config() -> impl Config {
    config::standard().with_limit::<{ 8 * MAX_RECORD_BYTES }>()
}

pub fn encode<T: Serialize + ?Sized>(value: &T) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::with_capacity(256);
    bytes.push(FORMAT);
    bincode::serde::encode_into_std_write(value, &mut bytes, config())?;
    if bytes.len() > MAX_RECORD_BYTES {
        return Err(Error::TooLarge(bytes.len()));
    }
    Ok(bytes)
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Error> {
    if bytes.len() > MAX_RECORD_BYTES {
        return Err(Error::TooLarge(bytes.len()));
    }
    let [FORMAT, body @ ..] = bytes else {
        return Err(Error::Format(bytes.first().copied()));
    };
    let (value, used) = bincode::serde::decode_from_slice(body, config())?;
    match body.len() - used {
        0 => Ok(value),
        stray => Err(Error::Trailing(stray)),
    }
}
