//! The data folder. All that the server makes in it is for its own user alone.
//!
//! ```text
//! db/            RocksDB: the Raft logs and the state, with names in the clear
//! store/         the object store, unless another is set
//! store.json     where the store has been moved to, if it has
//! master.key     opens the keyring
//! keyring        the cluster's own keys, sealed
//! admin.token    the first token of the account "admin"
//! tls.pem        the certificate and key that the server made, if it needed one
//! peer.port      the port for other nodes, once it has been opened
//! region.port    the same, for the other region
//! joined         this node's id, if it joined a cluster and did not found one
//! recovering     there while `cluster recover` is unfinished
//! rescue.json    a request from `admin recover`, until it has been met
//! restoring      there while `admin restore` is unfinished
//! url            where the server answers, while it does
//! ```

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

#[derive(Clone)]
pub(crate) struct DataDir(PathBuf);

impl DataDir {
    /// Touches nothing.
    pub(super) fn at(path: &Path) -> Self {
        Self(path.to_owned())
    }

    pub(super) fn create(path: &Path) -> Result<Self> {
        let data = Self(private_folder(path.to_owned())?);
        // A sync of the home folder would otherwise upload the keys, and the store into itself.
        let ignore = data.0.join(tidemark_client::sync::IGNORE_FILE);
        if !ignore.exists() {
            data.write(&ignore, "*\n")?;
        }
        Ok(data)
    }

    pub(super) fn database(&self) -> Result<PathBuf> {
        private_folder(self.0.join("db"))
    }

    pub(super) fn index(&self) -> Result<PathBuf> {
        private_folder(self.0.join("index"))
    }

    pub(super) fn default_store(&self) -> PathBuf {
        self.0.join("store")
    }

    pub(super) fn moved_store(&self) -> PathBuf {
        self.0.join("store.json")
    }

    pub(super) fn master_key(&self) -> PathBuf {
        self.0.join("master.key")
    }

    pub(super) fn keyring(&self) -> PathBuf {
        self.0.join("keyring")
    }

    pub(super) fn admin_token(&self) -> PathBuf {
        self.0.join("admin.token")
    }

    pub(super) fn certificate(&self) -> PathBuf {
        self.0.join("tls.pem")
    }

    pub(super) fn peer_port(&self) -> PathBuf {
        self.0.join("peer.port")
    }

    pub(super) fn region_port(&self) -> PathBuf {
        self.0.join("region.port")
    }

    pub(super) fn joined(&self) -> PathBuf {
        self.0.join("joined")
    }

    pub(super) fn recovering(&self) -> PathBuf {
        self.0.join("recovering")
    }

    pub(super) fn restoring(&self) -> PathBuf {
        self.0.join("restoring")
    }

    pub(super) fn rescue(&self) -> PathBuf {
        self.0.join("rescue.json")
    }

    pub(super) fn is_announced(&self) -> bool {
        self.0.join("url").exists()
    }

    pub(super) fn announce(&self, url: &str) -> Result<()> {
        self.write(&self.0.join("url"), &format!("{url}\n"))
    }

    pub(super) fn withdraw(&self) {
        fs::remove_file(self.0.join("url")).ok();
    }

    /// Removes a file in this folder durably.
    pub(super) fn remove(&self, path: &Path) -> Result<()> {
        let removed = fs::remove_file(path).and_then(|()| File::open(&self.0)?.sync_all());
        removed.with_context(|| format!("cannot remove {}", path.display()))
    }

    /// Writes a file in this folder durably, whole or not at all, with mode 0600.
    pub(super) fn write(&self, path: &Path, text: &str) -> Result<()> {
        let write = || -> io::Result<()> {
            let mut file = tempfile::NamedTempFile::new_in(&self.0)?;
            file.write_all(text.as_bytes())?;
            file.as_file().sync_all()?;
            file.persist(path)?;
            File::open(&self.0)?.sync_all()
        };
        write().with_context(|| format!("cannot write {}", path.display()))
    }
}

/// Its name is made durable too: an fsync of what is inside does not see to that.
fn private_folder(path: PathBuf) -> Result<PathBuf> {
    let new: Vec<&Path> = path.ancestors().take_while(|folder| !folder.exists()).collect();
    let create = || -> io::Result<()> {
        let mut builder = DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(&path)?;
        new.iter()
            .filter_map(|folder| folder.parent())
            .try_for_each(|parent| File::open(parent)?.sync_all())
    };
    create().with_context(|| format!("cannot make the folder {}", path.display()))?;
    Ok(path)
}
