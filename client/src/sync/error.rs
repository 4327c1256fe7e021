//! What stops a whole sync. Trouble with one path only holds that path back.

use std::io;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "the folder is gone or was swapped ({0}); nothing is deleted, and the sync goes on when it is back"
    )]
    RootGone(io::Error),
    #[error("another process is syncing this folder; `tidemark status` shows what it is doing")]
    Locked,
    #[error("cannot {doing}: {cause}")]
    Disk { doing: &'static str, cause: io::Error },
    #[error("cannot use .tidemark/state.db: {0}")]
    Store(rusqlite::Error),
    #[error(
        "cannot read .tidemark/state.db: {0}; delete it, and the next sync merges both sides with no deletes"
    )]
    Damaged(String),
    #[error(".tidemark/settings.toml: {0}")]
    Settings(String),
    #[error(transparent)]
    Server(std::sync::Arc<crate::Error>),
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        use rusqlite::ErrorCode::{DatabaseCorrupt, NotADatabase};
        match error.sqlite_error_code() {
            Some(DatabaseCorrupt | NotADatabase) => Self::Damaged(error.to_string()),
            _ => Self::Store(error),
        }
    }
}

pub(super) type Result<T, E = Error> = std::result::Result<T, E>;

pub(super) trait Doing<T> {
    fn doing(self, doing: &'static str) -> Result<T>;
}

impl<T> Doing<T> for io::Result<T> {
    fn doing(self, doing: &'static str) -> Result<T> {
        self.map_err(|cause| Error::Disk { doing, cause })
    }
}
