//! The master key, and the cluster's own keys that it seals.
//!
//! Only the file `keyring` is sealed under the master key, and neither is ever in a log or in the
//! database. So a rotation rewrites those two files, and leaves nothing that the old key opens.

use std::fs;

use anyhow::{Context, Result, anyhow};
use serde::{Deserialize, Serialize};
use tidemark_raft::{Authority, codec};
use tidemark_storage::content::{Key, Purpose};

use super::data::DataDir;

/// Of two, every node prefers the greater.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Master {
    pub(super) generation: u64,
    pub(super) secret: [u8; 32],
}

/// It has no `Debug`, so it cannot slip into a log.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Keyring {
    pub(super) master: Master,
    wrapping: [u8; 32],
    /// The certificate authority follows from it.
    peers: [u8; 32],
}

impl Keyring {
    /// For a new cluster. It takes the master key that is in the folder, if one is.
    pub(super) fn create(data: &DataDir, wrapping: &Key) -> Result<Self> {
        let master =
            if data.master_key().exists() { read_master_key(data)? } else { Key::random() };
        let master = Master { generation: 0, secret: *master.as_bytes() };
        let keyring = Self { master, wrapping: *wrapping.as_bytes(), peers: rand::random() };
        keyring.save(data)?;
        Ok(keyring)
    }

    pub(super) fn exists(data: &DataDir) -> bool {
        data.master_key().exists() && data.keyring().exists()
    }

    pub(super) fn read(data: &DataDir) -> Result<Self> {
        let (master, path) = (read_master_key(data)?, data.keyring());
        let lines = fs::read_to_string(&path).with_context(|| {
            format!("cannot read {}; any node of the cluster has a copy", path.display())
        })?;
        let open = |line: &str| {
            let sealed = hex::decode(line.trim()).ok()?;
            codec::decode(&master.open(Purpose::Keyring, sealed.as_slice().into()).ok()?).ok()
        };
        lines.lines().find_map(open).ok_or_else(|| {
            anyhow!(
                "{} is not this server's master key; if the key was rotated, put the newest there",
                data.master_key().display()
            )
        })
    }

    /// Reads it, and finishes or undoes a [`Self::save`] that was cut short.
    pub(super) fn resume(data: &DataDir) -> Result<Self> {
        let keyring = Self::read(data)?;
        if fs::read_to_string(data.keyring())?.lines().count() > 1 {
            data.write(&data.keyring(), &keyring.sealed()?)?;
        }
        Ok(keyring)
    }

    /// While `master.key` is replaced the keyring has a line for each key, so it opens after a crash
    /// at any point.
    pub(super) fn save(&self, data: &DataDir) -> Result<()> {
        let (path, sealed) = (data.keyring(), self.sealed()?);
        let before = if path.exists() { fs::read_to_string(&path)? } else { String::new() };
        data.write(&path, &format!("{sealed}{before}"))?;
        data.write(&data.master_key(), &format!("{}\n", hex::encode(self.master.secret)))?;
        data.write(&path, &sealed)
    }

    fn sealed(&self) -> Result<String> {
        let mut sealed = Vec::new();
        let master = Key::from_bytes(self.master.secret);
        master.seal(Purpose::Keyring, &codec::encode(self)?, &mut sealed);
        Ok(format!("{}\n", hex::encode(sealed)))
    }

    /// Wraps the keys in the control state.
    pub(super) fn wrapping_key(&self) -> Key {
        Key::from_bytes(self.wrapping)
    }

    pub(super) fn authority(&self) -> Authority {
        Authority::from_secret(&self.peers)
    }
}

fn read_master_key(data: &DataDir) -> Result<Key> {
    let path = data.master_key();
    let read = || -> Result<Key> {
        let text = fs::read_to_string(&path)?;
        Ok(Key::from_bytes(hex::FromHex::from_hex(text.trim_start_matches('\u{feff}').trim())?))
    };
    read().with_context(|| {
        format!(
            "cannot read the master key, 64 hex digits in {}; put your copy of it there",
            path.display()
        )
    })
}
