//! The embedded engine: a tantivy index on each node, of the shards that the node has replicas of.
//!
//! ```text
//! index/NAME/    one index, whose checkpoints are documents in it, and so commit with it
//! index/live     the name of the one that answers
//! ```

mod fields;
mod index;
mod query;
mod writer;

use std::fmt::Display;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use tantivy::TantivyError;
use tantivy::directory::error::OpenReadError;
use tidemark_protocol::{Code, Problem};

use self::index::Embedded;
use super::index::{Catalogue, Engine, Index};
use crate::gentle::gently;
use crate::service::{Result, blocking};
use crate::views::Placement;

const LIVE: &str = "live";

/// Begins the name of a folder that is being made or deleted.
const PARTIAL: &str = ".";

pub(super) struct Folder(PathBuf);

fn failed(error: impl Display) -> Problem {
    Problem::new(Code::Unavailable, format!("the search index failed: {error}"))
}

impl Folder {
    pub(super) fn new(path: PathBuf) -> Self {
        Self(path)
    }

    async fn with<T: Send + 'static>(
        &self,
        name: &str,
        work: impl FnOnce(&Path, &str) -> tantivy::Result<T> + Send + 'static,
    ) -> Result<T> {
        let (folder, name) = (self.0.clone(), name.to_owned());
        blocking(move || work(&folder, &name)).await.map_err(failed)
    }
}

#[async_trait]
impl Engine for Folder {
    fn name(&self) -> &'static str {
        "embedded"
    }

    fn placement(&self) -> Placement {
        Placement::Replicas
    }

    async fn catalogue(&self) -> Result<Catalogue> {
        let list = |folder: &Path, _: &str| {
            fs::create_dir_all(folder)?;
            let mut names = Vec::new();
            for entry in fs::read_dir(folder)? {
                let entry = entry?;
                match entry.file_name().into_string() {
                    _ if !entry.file_type()?.is_dir() => {}
                    Ok(name) if !name.starts_with(PARTIAL) => names.push(name),
                    _ => fs::remove_dir_all(entry.path())?,
                }
            }
            names.sort();
            let live =
                fs::read_to_string(folder.join(LIVE)).ok().filter(|live| names.contains(live));
            Ok(Catalogue { names, live })
        };
        self.with("", list).await
    }

    async fn create(&self, name: &str) -> Result<()> {
        let create = |folder: &Path, name: &str| {
            let partial = folder.join([PARTIAL, name].concat());
            fs::create_dir(&partial)?;
            Embedded::create(&partial)?;
            Ok(fs::rename(partial, folder.join(name))?)
        };
        self.with(name, create).await
    }

    async fn open(&self, name: &str) -> Result<Option<Arc<dyn Index>>> {
        let path = self.0.join(name);
        match gently(move || Embedded::open(path)).await {
            Ok(index) => Ok(Some(Arc::new(index))),
            Err(TantivyError::IoError(error)) if error.kind() != io::ErrorKind::UnexpectedEof => {
                Err(failed(error))
            }
            Err(TantivyError::OpenReadError(OpenReadError::IoError { io_error, .. }))
                if io_error.raw_os_error().is_some() =>
            {
                Err(failed(io_error))
            }
            Err(error) => {
                tracing::warn!(%error, "cannot open the search index");
                Ok(None)
            }
        }
    }

    async fn switch(&self, name: &str) -> Result<()> {
        let switch = |folder: &Path, name: &str| {
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(name.as_bytes())?;
            file.as_file().sync_all()?;
            file.persist(folder.join(LIVE)).map_err(|error| error.error)?;
            Ok(fs::File::open(folder)?.sync_all()?)
        };
        self.with(name, switch).await
    }

    async fn delete(&self, name: &str) -> Result<()> {
        // The next catalogue removes it, when its writer has surely gone.
        let rename = |folder: &Path, name: &str| {
            Ok(fs::rename(folder.join(name), folder.join([PARTIAL, name].concat()))?)
        };
        self.with(name, rename).await
    }
}
