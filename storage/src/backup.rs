//! Backups: the state of every group and the packs that it names, in a folder or a bucket.
//!
//! ```text
//! tidemark-backup/key              the repository's key, under the passphrase
//! tidemark-backup/backups/ID       one sealed [`Backup`]
//! tidemark-backup/pages/XX/NAME    sealed state, shared between backups
//! tidemark-backup/content/…        a store of packs that passed their check, shared too
//! tidemark-backup/damaged/…        a store of packs that failed it
//! tidemark-backup/locks/HOLDER     there while somebody writes
//! ```
//!
//! A backup exists once its record does. That is written last and deleted first, and there is one
//! writer at a time, so whatever stops a writer leaves each listed backup whole. Readers take no lock.
//!
//! State is copied as raw pairs, so a backup holds tables that this module has never heard of.

mod key;
mod lock;
mod prune;
mod record;
mod repository;
mod shipment;
mod take;
mod tree;

#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64};

use tidemark_protocol::Problem;
use tidemark_raft::{Fault, kv};
use url::Url;

pub use self::lock::Lock;
pub use self::prune::Keep;
pub use self::record::{Backup, BackupId};
pub use self::repository::Repository;
pub use self::shipment::{Flaws, Namespaces};
pub use self::take::Source;
pub use self::tree::Tree;
use crate::content::{ClusterId, StoreError};

/// One group's state at one moment. Its reads block.
pub type State = Arc<dyn kv::Scan + Send + Sync>;

#[derive(Default)]
pub struct Progress {
    /// For another writer to finish.
    pub waiting: AtomicBool,
    pub copied_packs: AtomicU64,
    pub content_bytes: AtomicU64,
    pub metadata_bytes: AtomicU64,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("there is no backup at {0}; is it mounted, and is it the right place?")]
    Absent(Url),
    #[error("that is not the passphrase of the backups at {0}")]
    WrongPassphrase(Url),
    #[error("the passphrase for a new backup needs at least {} characters", key::SHORTEST)]
    ShortPassphrase,
    #[error("there is no backup {0}; `tidemark admin backup list` shows those there are")]
    NoSuchBackup(String),
    #[error("there is no backup of {0}; `tidemark admin backup list` shows those there are")]
    NoSuchCluster(ClusterId),
    #[error("several clusters have backups there, so choose one with --backup: {0}")]
    SeveralClusters(String),
    #[error("no backup would be left, so nothing was deleted")]
    NoneLeft,
    #[error("the backup's object {name} cannot be used, because {cause}")]
    Damaged { name: String, cause: String },
    #[error(
        "nothing was deleted, because backup {0} cannot be read: {1}; if it is lost for good, delete \
        tidemark-backup/backups/{0}"
    )]
    Unmarked(BackupId, Box<Error>),
    #[error("another backup or prune may have taken over, as this one was held up for too long")]
    LockLost,
    #[error("collection keeps deleting packs before they can be copied")]
    Outrun,
    #[error("backup {0} is whole, but older ones were not pruned: {1}")]
    Unpruned(BackupId, Box<Error>),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Fault(#[from] Fault),
    #[error(transparent)]
    Source(#[from] Problem),
}

type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    fn damaged(name: &str, cause: impl ToString) -> Self {
        Self::Damaged { name: name.to_owned(), cause: cause.to_string() }
    }
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await {
        Ok(value) => value,
        // The runtime is ending, and will drop this task too.
        Err(error) if error.is_cancelled() => std::future::pending().await,
        Err(error) => std::panic::resume_unwind(error.into_panic()),
    }
}
