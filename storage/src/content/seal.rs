//! Compression and authenticated encryption.
//!
//! ```text
//! format (1) | key id (4) | salt (16) | AES-256-GCM of: payload, codec (1) | tag (16)
//! ```
//!
//! Each object has a key of its own, derived from the salt, so the fixed nonce never repeats under
//! one key. The derivation also covers the [`Purpose`]: an object opens only as what it was sealed
//! as.

use std::cell::RefCell;
use std::io::Cursor;

use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use bytes::{Bytes, BytesMut};
use serde::{Deserialize, Serialize};
use tidemark_protocol::{Hash, NamespaceId, SnapshotId};
use zstd::zstd_safe::{self, CCtx, DCtx};

const FORMAT: u8 = 1;
const HEADER_BYTES: usize = 21;
const TAG_BYTES: usize = 16;
const RAW: u8 = 0;
const ZSTD: u8 = 1;
const ZSTD_LEVEL: i32 = 1;

/// The most that anything sealed may hold.
const PLAIN_BYTES: u64 = 32 << 20;

thread_local! {
    static COMPRESSOR: RefCell<CCtx<'static>> = RefCell::default();
    static DECOMPRESSOR: RefCell<DCtx<'static>> = RefCell::default();
}

/// A key of any kind: the master key, the wrapping key, a namespace's or a backup's.
#[derive(Clone)]
pub struct Key([u8; 32]);

/// A key, sealed under another.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WrappedKey(#[serde(with = "serde_bytes")] Vec<u8>);

/// Names a content within a namespace. Unlike its hash, it does not let whoever reads the bucket test
/// for a known file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ContentId(pub u128);

/// Makes a namespace's [`ContentId`]s, and opens nothing.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct ContentSalt([u8; 32]);

impl ContentSalt {
    pub fn id(&self, manifest: Hash) -> ContentId {
        let hash = blake3::keyed_hash(&self.0, &manifest.0);
        ContentId(u128::from_be_bytes(std::array::from_fn(|i| hash.as_bytes()[i])))
    }
}

#[derive(Clone, Copy)]
pub enum Purpose {
    Chunk(NamespaceId, Hash),
    SnapshotPage(NamespaceId, SnapshotId, u32),
    /// With its edge.
    Thumbnail(ContentId, u32),
    NamespaceKey(NamespaceId),
    SigningKey,
    Keyring,
    RepositoryKey,
    /// An object of a backup, by the hash of its name.
    Backup(Hash),
    /// Its URL and keys.
    Witness,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SealError {
    #[error("it has an unknown format")]
    Format,
    #[error("it was sealed under another key")]
    OtherKey,
    #[error("it fails its authentication check")]
    Altered,
    #[error("it does not decompress")]
    Compression,
}

impl Key {
    /// What sealing adds to content that does not compress.
    pub const OVERHEAD_BYTES: usize = HEADER_BYTES + 1 + TAG_BYTES;

    pub fn random() -> Self {
        Self(rand::random())
    }

    pub fn from_bytes(secret: [u8; 32]) -> Self {
        Self(secret)
    }

    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }

    pub fn content_salt(&self) -> ContentSalt {
        ContentSalt(blake3::keyed_hash(&self.0, b"content salt").into())
    }

    pub fn wrap(&self, purpose: Purpose, key: &Key) -> WrappedKey {
        let mut sealed = Vec::new();
        self.seal(purpose, &key.0, &mut sealed);
        WrappedKey(sealed)
    }

    pub fn unwrap(&self, purpose: Purpose, wrapped: &WrappedKey) -> Result<Key, SealError> {
        let secret = self.open(purpose, wrapped.0.as_slice().into())?;
        secret.as_ref().try_into().map(Self).map_err(|_| SealError::Format)
    }

    /// Appends the sealed form of `plain` to `out`.
    pub fn seal(&self, purpose: Purpose, plain: &[u8], out: &mut Vec<u8>) {
        self.seal_salted(purpose, rand::random(), plain, out);
    }

    fn seal_salted(&self, purpose: Purpose, salt: [u8; 16], plain: &[u8], out: &mut Vec<u8>) {
        assert!(plain.len() as u64 <= PLAIN_BYTES, "what is sealed must open again");
        out.reserve(plain.len() + Self::OVERHEAD_BYTES);
        let start = out.len();
        out.push(FORMAT);
        out.extend(self.id());
        out.extend(salt);
        if compress(plain, out) {
            out.push(ZSTD);
        } else {
            out.extend_from_slice(plain);
            out.push(RAW);
        }
        let (header, body) = out[start..].split_at_mut(HEADER_BYTES);
        let tag =
            self.cipher(purpose, header).seal_in_place_separate_tag(nonce(), Aad::empty(), body);
        out.extend_from_slice(tag.expect("AES-GCM takes far more than the limit").as_ref());
    }

    pub fn open(&self, purpose: Purpose, mut sealed: BytesMut) -> Result<Bytes, SealError> {
        if sealed.len() < Self::OVERHEAD_BYTES || sealed[0] != FORMAT {
            return Err(SealError::Format);
        }
        let header = sealed.split_to(HEADER_BYTES);
        if header[1..5] != self.id() {
            return Err(SealError::OtherKey);
        }
        let opened =
            self.cipher(purpose, &header).open_in_place(nonce(), Aad::empty(), &mut sealed);
        let payload_bytes = opened.map_err(|_| SealError::Altered)?.len() - 1;
        let codec = sealed[payload_bytes];
        sealed.truncate(payload_bytes);
        match codec {
            RAW => Ok(sealed.freeze()),
            ZSTD => decompress(&sealed).ok_or(SealError::Compression),
            _ => Err(SealError::Format),
        }
    }

    fn id(&self) -> [u8; 4] {
        let [a, b, c, d, ..] = *blake3::keyed_hash(&self.0, b"key id").as_bytes();
        [a, b, c, d]
    }

    fn cipher(&self, purpose: Purpose, header: &[u8]) -> LessSafeKey {
        let mut hasher = blake3::Hasher::new_keyed(&self.0);
        hasher.update(header);
        match purpose {
            Purpose::Chunk(namespace, hash) => {
                hasher.update(b"c").update(&namespace.to_bytes()).update(&hash.0)
            }
            Purpose::SnapshotPage(namespace, id, page) => hasher
                .update(b"p")
                .update(&namespace.to_bytes())
                .update(&id.to_bytes())
                .update(&page.to_be_bytes()),
            Purpose::Thumbnail(content, edge) => {
                hasher.update(b"t").update(&content.0.to_be_bytes()).update(&edge.to_be_bytes())
            }
            Purpose::NamespaceKey(namespace) => hasher.update(b"n").update(&namespace.to_bytes()),
            Purpose::SigningKey => hasher.update(b"s"),
            Purpose::Keyring => hasher.update(b"k"),
            Purpose::RepositoryKey => hasher.update(b"r"),
            Purpose::Witness => hasher.update(b"w"),
            Purpose::Backup(name) => hasher.update(b"b").update(&name.0),
        };
        LessSafeKey::new(
            UnboundKey::new(&AES_256_GCM, hasher.finalize().as_bytes()).expect("32 bytes"),
        )
    }
}

fn nonce() -> Nonce {
    Nonce::assume_unique_for_key([0; 12])
}

/// Appends `plain` compressed, if that saves a sixteenth. `out` has room for it uncompressed.
fn compress(plain: &[u8], out: &mut Vec<u8>) -> bool {
    const SAMPLE_BYTES: usize = 4096;
    const SAMPLES: usize = 4;
    // Most large files are compressed already. A few samples tell, at a hundredth of the cost.
    if plain.len() >= 16 * SAMPLES * SAMPLE_BYTES {
        let mut samples =
            plain.chunks_exact(plain.len() / SAMPLES).map(|part| &part[..SAMPLE_BYTES]);
        if !samples.any(|sample| compress(sample, &mut Vec::with_capacity(SAMPLE_BYTES))) {
            return false;
        }
    }
    let start = out.len();
    let mut tail = Cursor::new(&mut *out);
    tail.set_position(start as u64);
    let length =
        COMPRESSOR.with_borrow_mut(|context| context.compress(&mut tail, plain, ZSTD_LEVEL));
    let pays = length.is_ok_and(|length| length < plain.len() - plain.len() / 16);
    if !pays {
        out.truncate(start);
    }
    pays
}

fn decompress(packed: &[u8]) -> Option<Bytes> {
    let size =
        zstd_safe::get_frame_content_size(packed).ok()?.filter(|&size| size <= PLAIN_BYTES)?;
    let mut plain = Vec::with_capacity(size as usize);
    DECOMPRESSOR.with_borrow_mut(|context| context.decompress(&mut plain, packed)).ok()?;
    Some(plain.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: Key = Key([7; 32]);
    const PURPOSE: Purpose = Purpose::Chunk(NamespaceId(1), Hash([2; 32]));

    fn seal(plain: &[u8]) -> BytesMut {
        let mut sealed = b"before".to_vec();
        KEY.seal(PURPOSE, plain, &mut sealed);
        sealed[6..].into()
    }

    #[test]
    fn the_format_is_pinned() {
        let mut sealed = Vec::new();
        KEY.seal_salted(PURPOSE, [3; 16], b"tide", &mut sealed);
        assert_eq!(
            hex::encode(sealed),
            "0198f278c00303030303030303030303030303030356b2f8ee0814a636c7a0fe00e23c96ca545d64335f"
        );
    }

    #[test]
    fn text_shrinks_and_noise_does_not_grow() {
        let text = b"the tide is out. ".repeat(100_000);
        let mut noise = vec![0; 1 << 20];
        blake3::Hasher::new().finalize_xof().fill(&mut noise);
        assert!(seal(&text).len() < text.len() / 100);
        assert_eq!(seal(&noise).len(), noise.len() + Key::OVERHEAD_BYTES);
        for plain in [&text[..], &noise, &noise[..9], b""] {
            assert_eq!(KEY.open(PURPOSE, seal(plain)).unwrap(), plain);
        }
    }

    #[test]
    fn any_flipped_bit_or_cut_is_noticed() {
        let sealed = seal(b"a secret");
        for at in 0..sealed.len() {
            let mut flipped = sealed.clone();
            flipped[at] ^= 1;
            assert!(KEY.open(PURPOSE, flipped).is_err());
            assert!(KEY.open(PURPOSE, sealed[..at].into()).is_err());
        }
    }

    #[test]
    fn a_chunk_opens_only_as_itself() {
        let open = |key: Key, namespace, hash| {
            key.open(Purpose::Chunk(NamespaceId(namespace), Hash([hash; 32])), seal(b"x"))
        };
        assert_eq!(open(KEY, 9, 2), Err(SealError::Altered));
        assert_eq!(open(KEY, 1, 9), Err(SealError::Altered));
        assert_eq!(open(Key([8; 32]), 1, 2), Err(SealError::OtherKey));
    }
}
