//! The repository's key, which is random, wrapped by one that Argon2id stretches from the passphrase.

use argon2::{Algorithm, Argon2, Params, Version};
use serde::{Deserialize, Serialize};
use tidemark_protocol::wire::Passphrase;

use crate::content::{Key, Purpose, SealError, WrappedKey};

/// In characters.
pub(super) const SHORTEST: usize = 8;

/// The second choice that RFC 9106 recommends.
const COST: Cost = Cost { memory_kib: 64 << 10, passes: 3, lanes: 4 };

/// A damaged record must not be able to ask for all memory or all time.
const HIGHEST_COST: Cost = Cost { memory_kib: 2 << 20, passes: 64, lanes: 64 };

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Cost {
    memory_kib: u32,
    passes: u32,
    lanes: u32,
}

#[derive(Serialize, Deserialize)]
pub(super) struct KeyRecord {
    cost: Cost,
    salt: [u8; 16],
    key: WrappedKey,
}

/// Both are work for a blocking thread.
impl KeyRecord {
    pub(super) fn new(key: &Key, passphrase: &Passphrase) -> Self {
        let salt: [u8; 16] = rand::random();
        let stretched = COST.stretch(passphrase, &salt).expect("the cost is valid");
        Self { cost: COST, salt, key: stretched.wrap(Purpose::RepositoryKey, key) }
    }

    pub(super) fn open(&self, passphrase: &Passphrase) -> Result<Key, SealError> {
        let stretched = self.cost.stretch(passphrase, &self.salt).ok_or(SealError::Format)?;
        stretched.unwrap(Purpose::RepositoryKey, &self.key)
    }
}

impl Cost {
    fn stretch(self, passphrase: &Passphrase, salt: &[u8]) -> Option<Key> {
        let Self { memory_kib, passes, lanes } = self;
        let most = HIGHEST_COST;
        if memory_kib > most.memory_kib || passes > most.passes || lanes > most.lanes {
            return None;
        }
        let params = Params::new(memory_kib, passes, lanes, None).ok()?;
        let mut secret = [0; 32];
        Argon2::new(Algorithm::Argon2id, Version::V0x13, params)
            .hash_password_into(passphrase.reveal().as_bytes(), salt, &mut secret)
            .ok()?;
        Some(Key::from_bytes(secret))
    }
}
