//! One tantivy index. Writing is background work, and gives way; reading is a request's.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use tantivy::collector::{Count, DocSetCollector, TopDocs};
use tantivy::schema::{Field, IndexRecordOption, Value};
use tantivy::{
    DocAddress, DocSet, IndexReader, ReloadPolicy, Searcher, TERMINATED, TantivyDocument, Term,
};
use tidemark_protocol::wire::IndexCounts;
use tidemark_protocol::{Hash, NamespaceId, Seq};

use super::failed;
use super::fields::{CHECKPOINT, Columns, Fields, Spaced, TOKENIZER, schema};
use super::query::{Boxed, all, range, term};
use super::writer::Writer;
use crate::gentle::gently;
use crate::search::document::{Document, Key, State, Summary};
use crate::search::index::{Index, Removal, Scoped};
use crate::service::{Result, blocking};
use crate::views::{Checkpoint, Load};

pub(super) struct Embedded(Arc<Shared>);

struct Shared {
    folder: PathBuf,
    index: tantivy::Index,
    fields: Fields,
    reader: IndexReader,
    /// Opened at the first write, and again after any failure.
    writer: Mutex<Option<Writer>>,
}

/// The index as of one commit.
struct Reading<'a> {
    fields: &'a Fields,
    searcher: Searcher,
    /// By segment.
    columns: HashMap<u32, Columns>,
}

impl Embedded {
    pub(super) fn create(folder: &Path) -> tantivy::Result<()> {
        tantivy::Index::create_in_dir(folder, schema()).map(drop)
    }

    pub(super) fn open(folder: PathBuf) -> tantivy::Result<Self> {
        let index = tantivy::Index::open_in_dir(&folder)?;
        index.tokenizers().register(TOKENIZER, Spaced::default());
        let fields = Fields::of(&index.schema())?;
        let builder = index.reader_builder().reload_policy(ReloadPolicy::Manual);
        // A block can hold a quarter of a megabyte, and each segment has a cache of its own.
        let reader = builder.doc_store_cache_num_blocks(2).try_into()?;
        Ok(Self(Arc::new(Shared { folder, index, fields, reader, writer: Mutex::default() })))
    }

    async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&mut Reading) -> tantivy::Result<T> + Send + 'static,
    ) -> Result<T> {
        let shared = self.0.clone();
        blocking(move || read(&mut shared.reading())).await.map_err(failed)
    }

    async fn change(
        &self,
        change: impl FnOnce(&mut Writer, &Shared) -> tantivy::Result<()> + Send + 'static,
    ) -> Result<()> {
        let shared = self.0.clone();
        let changed = gently(move || {
            let mut slot = shared.writer.lock();
            let mut writer =
                slot.take().map_or_else(|| Writer::open(&shared.index, &shared.folder), Ok)?;
            change(&mut writer, &shared).map(|()| *slot = Some(writer))
        });
        changed.await.map_err(failed)
    }
}

impl Shared {
    fn reading(&self) -> Reading<'_> {
        Reading { fields: &self.fields, searcher: self.reader.searcher(), columns: HashMap::new() }
    }
}

impl Reading<'_> {
    fn summary(&mut self, address: DocAddress) -> tantivy::Result<Summary> {
        let columns = match self.columns.entry(address.segment_ord) {
            Entry::Occupied(columns) => columns.into_mut(),
            Entry::Vacant(slot) => {
                slot.insert(Columns::of(self.searcher.segment_reader(address.segment_ord))?)
            }
        };
        Ok(columns.summary(address.doc_id))
    }

    fn first_with(&self, term: &Term) -> tantivy::Result<Option<DocAddress>> {
        for (ordinal, segment) in self.searcher.segment_readers().iter().enumerate() {
            let postings = segment
                .inverted_index(term.field())?
                .read_postings(term, IndexRecordOption::Basic)?;
            let Some(mut postings) = postings else { continue };
            while postings.doc() != TERMINATED {
                if !segment.is_deleted(postings.doc()) {
                    return Ok(Some(DocAddress::new(ordinal as u32, postings.doc())));
                }
                postings.advance();
            }
        }
        Ok(None)
    }

    fn text(&self, address: DocAddress, field: Field) -> tantivy::Result<String> {
        let document: TantivyDocument = self.searcher.doc(address)?;
        Ok(document
            .get_first(field)
            .and_then(|value| value.as_str())
            .unwrap_or_default()
            .to_owned())
    }

    fn stored_with(&self, term: &Term) -> tantivy::Result<Option<String>> {
        self.first_with(term)?.map(|address| self.text(address, self.fields.stored)).transpose()
    }

    fn in_state(&self, state: u64) -> Boxed {
        term(self.fields.column("state", state))
    }

    fn matching(&self, query: Boxed) -> tantivy::Result<Vec<DocAddress>> {
        let mut addresses = Vec::from_iter(self.searcher.search(&query, &DocSetCollector)?);
        addresses.sort_unstable();
        Ok(addresses)
    }
}

#[async_trait]
impl Index for Embedded {
    async fn checkpoints(&self) -> Result<Vec<Checkpoint>> {
        self.read(|reading| {
            let addresses = reading.matching(reading.in_state(CHECKPOINT))?.into_iter();
            let texts = addresses.map(|address| reading.text(address, reading.fields.stored));
            texts.map(|json| Ok(serde_json::from_str(&json?)?)).collect()
        })
        .await
    }

    async fn write(&self, documents: Vec<Document>) -> Result<Vec<(Summary, String)>> {
        let written = self.change(|writer, shared| {
            let mut reading = shared.reading();
            for document in documents {
                let Summary { key, seq, .. } = document.summary;
                let key_term = shared.fields.key_term(key);
                let stored = match writer.pending.get(&key) {
                    Some(seq) => Some(*seq),
                    None => reading
                        .first_with(&key_term)?
                        .map(|it| reading.summary(it))
                        .transpose()?
                        .map(|it| it.seq),
                };
                if stored > Some(seq) {
                    continue;
                }
                if stored.is_some() {
                    writer.tantivy.delete_term(key_term);
                }
                writer.is_dirty = true;
                writer.pending.insert(key, seq);
                writer.add(shared.fields.document(&document), document.text_bytes())?;
            }
            Ok(())
        });
        written.await.map(|()| Vec::new())
    }

    async fn remove(&self, removal: Removal) -> Result<()> {
        self.change(move |writer, shared| {
            let (fields, reading) = (&shared.fields, shared.reading());
            let of = |namespace: NamespaceId| term(fields.column("namespace", namespace.0));
            let doomed = match removal {
                Removal::Namespace(namespace) => of(namespace),
                Removal::OtherLoads(namespace, Load(load)) => {
                    all(vec![of(namespace)], vec![term(fields.column("load", load))])
                }
                Removal::Tombstones(before) => range(&(i64::MIN..=before.unix_ms()), |ms| {
                    Term::from_field_i64(fields.written, ms)
                }),
            };
            // A delete is run against every segment at the commit, even if it finds nothing.
            if writer.is_dirty || reading.searcher.search(&doomed, &Count)? > 0 {
                writer.is_dirty = true;
                writer.tantivy.delete_query(doomed)?;
            }
            Ok(())
        })
        .await
    }

    async fn commit(&self, checkpoints: Vec<Checkpoint>) -> Result<()> {
        self.change(move |writer, shared| {
            for checkpoint in &checkpoints {
                writer
                    .tantivy
                    .delete_term(shared.fields.checkpoint_term(checkpoint.cursor.namespace));
                writer.tantivy.add_document(shared.fields.checkpoint(checkpoint))?;
            }
            if std::mem::take(&mut writer.is_dirty) || !checkpoints.is_empty() {
                writer.commit()?;
            }
            // Also shows what was merged, so that the files of before can go.
            shared.reader.reload()
        })
        .await
    }

    async fn abort(&self) -> Result<()> {
        let shared = self.0.clone();
        let aborted = gently(move || {
            drop(shared.writer.lock().take_if(|writer| writer.is_dirty));
            // A commit that failed may have landed all the same.
            shared.reader.reload()
        });
        aborted.await.map_err(failed)
    }

    async fn find(&self, scoped: &Scoped) -> Result<Vec<(f32, Summary)>> {
        let (query, best) = (self.0.fields.search(scoped), TopDocs::with_limit(scoped.limit));
        self.read(move |reading| {
            let found = reading.searcher.search(&query, &best.order_by_score())?;
            found
                .into_iter()
                .map(|(score, address)| Ok((score, reading.summary(address)?)))
                .collect()
        })
        .await
    }

    async fn stored(&self, keys: &[Key]) -> Result<Vec<String>> {
        let terms: Vec<_> = keys.iter().map(|key| self.0.fields.key_term(*key)).collect();
        self.read(move |it| {
            terms.iter().map(|term| Ok(it.stored_with(term)?.unwrap_or_default())).collect()
        })
        .await
    }

    async fn parsed(&self, namespace: NamespaceId, content: Hash) -> Result<Option<String>> {
        self.read(move |reading| {
            reading.stored_with(&reading.fields.parsed_term(namespace, content))
        })
        .await
    }

    async fn summaries(&self, Load(load): Load, ids: Range<Seq>) -> Result<Vec<Summary>> {
        self.read(move |reading| {
            let (fields, ids) = (reading.fields, ids.start.0.max(1)..=ids.end.0.saturating_sub(1));
            let must =
                vec![term(fields.column("load", load)), range(&ids, |id| fields.column("id", id))];
            reading
                .matching(all(must, Vec::new()))?
                .into_iter()
                .map(|it| reading.summary(it))
                .collect()
        })
        .await
    }

    async fn dead_letters(&self, limit: usize) -> Result<Vec<(Summary, String)>> {
        self.read(move |reading| {
            let addresses =
                reading.matching(reading.in_state(State::Dead as u64))?.into_iter().take(limit);
            addresses
                .map(|it| Ok((reading.summary(it)?, reading.text(it, reading.fields.error)?)))
                .collect()
        })
        .await
    }

    async fn counts(&self) -> Result<IndexCounts> {
        self.read(|reading| {
            let count = |state| {
                reading.searcher.search(&reading.in_state(state as u64), &Count).map(|it| it as u64)
            };
            let (documents, tombstones) = (count(State::Live)?, count(State::Tombstone)?);
            Ok(IndexCounts { documents, tombstones, dead_letters: count(State::Dead)? })
        })
        .await
    }
}
