//! What a search engine must do. The two that do are `embedded` and `opensearch`.

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use tidemark_protocol::wire::IndexCounts;
use tidemark_protocol::{EntryId, Hash, NamespaceId, Seq, Time};
use tidemark_text::Query;

use super::document::{Document, Key, Summary};
use crate::service::Result;
use crate::views::{Checkpoint, Load, Placement};

/// How much more a match in the name counts than one in the text.
pub(super) const NAME_BOOST: f32 = 4.0;

/// The indexes that exist, by name.
#[derive(Default)]
pub(super) struct Catalogue {
    pub(super) names: Vec<String>,
    pub(super) live: Option<String>,
}

#[async_trait]
pub(super) trait Engine: Send + Sync {
    fn name(&self) -> &'static str;

    fn placement(&self) -> Placement;

    async fn catalogue(&self) -> Result<Catalogue>;

    async fn create(&self, name: &str) -> Result<()>;

    /// None if it is damaged, or of a kind that this version cannot read.
    async fn open(&self, name: &str) -> Result<Option<Arc<dyn Index>>>;

    /// Makes it the live one, atomically.
    async fn switch(&self, name: &str) -> Result<()>;

    async fn delete(&self, name: &str) -> Result<()>;
}

#[derive(Clone, Copy)]
pub(super) enum Removal {
    /// Its checkpoint too.
    Namespace(NamespaceId),
    OtherLoads(NamespaceId, Load),
    /// Those written before this.
    Tombstones(Time),
}

/// A query, and where to look.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Scoped {
    pub(super) query: Query,
    /// Each perhaps only in some folders.
    pub(super) places: Vec<(NamespaceId, Option<Vec<EntryId>>)>,
    pub(super) limit: usize,
}

/// Writes and removals need not show, or last, until the next commit.
#[async_trait]
pub(super) trait Index: Send + Sync {
    async fn checkpoints(&self) -> Result<Vec<Checkpoint>>;

    /// Each is conditional on its seq. Gives those that it will never take, and why.
    async fn write(&self, documents: Vec<Document>) -> Result<Vec<(Summary, String)>>;

    async fn remove(&self, removal: Removal) -> Result<()>;

    async fn commit(&self, checkpoints: Vec<Checkpoint>) -> Result<()>;

    async fn abort(&self) -> Result<()>;

    /// The best first, each with its score.
    async fn find(&self, scoped: &Scoped) -> Result<Vec<(f32, Summary)>>;

    /// Empty for one that is gone.
    async fn stored(&self, keys: &[Key]) -> Result<Vec<String>>;

    /// What a parser made before of a file with this [`parsed_key`](super::document::parsed_key).
    async fn parsed(&self, namespace: NamespaceId, content: Hash) -> Result<Option<String>>;

    /// Of one load, by the seqs of their ids, in any order.
    async fn summaries(&self, load: Load, ids: Range<Seq>) -> Result<Vec<Summary>>;

    async fn dead_letters(&self, limit: usize) -> Result<Vec<(Summary, String)>>;

    async fn counts(&self) -> Result<IndexCounts>;
}
