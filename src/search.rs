//! Search: an index that a consumer keeps, and queries whose hits are checked against the log's state.
//!
//! ```text
//! views ─▶ indexer ─▶ Index (embedded or opensearch) ─▶ find ─▶ access, current paths ─▶ hits
//! ```
//!
//! A document holds its parent's id and no path, so moving a folder rewrites one document. `keeper`
//! builds a new index beside the live one and switches; `audit` is the admin's tools.

mod audit;
mod content;
mod document;
mod embedded;
mod find;
mod index;
mod indexer;
mod keeper;
mod opensearch;

use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use tidemark_protocol::{Code, Problem};
use url::Url;

pub(crate) use self::audit::Task;
pub(crate) use self::find::{Lookup, Request};
use self::index::Engine;
use self::indexer::Indexer;
pub(crate) use self::keeper::run;
use crate::service::Result;
use crate::views::Follower;

#[derive(Clone)]
pub(crate) struct Settings {
    pub(crate) is_on: bool,
    /// OpenSearch or Elasticsearch, in place of the embedded index.
    pub(crate) url: Option<Url>,
    /// Of each file.
    pub(crate) text_bytes: usize,
}

/// One index, and the consumer that keeps it.
#[derive(Clone)]
struct Generation {
    name: String,
    follower: Arc<Follower<Indexer>>,
    is_live: bool,
}

pub(crate) struct Search {
    /// None if search is off.
    engine: Option<Box<dyn Engine>>,
    text_bytes: usize,
    /// As the keeper last found them.
    generations: Mutex<Vec<Generation>>,
    /// Why its last look failed.
    trouble: Mutex<Option<String>>,
}

impl Search {
    /// `prefix` sets this cluster's indexes apart on a server that others use too. Touches nothing yet.
    pub(crate) fn new(settings: Settings, folder: PathBuf, prefix: String) -> anyhow::Result<Self> {
        let engine: Option<Box<dyn Engine>> = match (settings.is_on, settings.url) {
            (false, _) => None,
            (true, None) => Some(Box::new(embedded::Folder::new(folder))),
            (true, Some(url)) => Some(Box::new(opensearch::Server::new(url, prefix)?)),
        };
        let (generations, trouble) = Default::default();
        Ok(Self { engine, text_bytes: settings.text_bytes, generations, trouble })
    }

    fn engine(&self) -> Result<&dyn Engine> {
        self.engine
            .as_deref()
            .ok_or_else(|| Problem::new(Code::SearchOff, "search is turned off here"))
    }

    fn live(&self) -> Result<Generation> {
        self.engine()?;
        let live = self.generations.lock().iter().find(|generation| generation.is_live).cloned();
        live.ok_or_else(|| {
            let trouble = self.trouble.lock().clone();
            let detail = trouble.unwrap_or_else(|| "the search index is not open yet".into());
            Problem::new(Code::Unavailable, detail)
        })
    }
}
