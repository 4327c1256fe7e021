//! The embedded index's schema, and the way from a document to it and back.

use tantivy::columnar::Column;
use tantivy::schema::{
    FAST, Field, INDEXED, IndexRecordOption, STORED, STRING, Schema, TextFieldIndexing, TextOptions,
};
use tantivy::tokenizer::{Token, TokenStream, Tokenizer};
use tantivy::{DocId, SegmentReader, TantivyDocument, Term};
use tidemark_protocol::{EntryId, Era, Hash, NamespaceId, Seq};

use crate::search::document::{Document, Key, Stamp, State, Summary};
use crate::service::now;
use crate::views::{Checkpoint, Load};

pub(super) const TOKENIZER: &str = "spaced";

/// The fast fields that make up a [`Summary`].
const COLUMNS: [&str; 9] =
    ["namespace", "load", "id", "era", "seq", "state", "parent", "name", "version"];

/// The state of a document that holds a checkpoint. The others are those of [`State`].
pub(super) const CHECKPOINT: u64 = 3;

#[derive(Clone)]
pub(super) struct Fields {
    columns: [Field; 9],
    pub(super) key: Field,
    /// By [`tidemark_text::Field`].
    pub(super) name_tokens: [Field; 2],
    pub(super) text_tokens: [Field; 2],
    pub(super) types: Field,
    pub(super) size: Field,
    pub(super) mtime: Field,
    /// Of a tombstone, when it was written.
    pub(super) written: Field,
    pub(super) parsed: Field,
    /// The start of the text, or a checkpoint.
    pub(super) stored: Field,
    pub(super) error: Field,
}

pub(super) fn schema() -> Schema {
    let mut builder = Schema::builder();
    for name in COLUMNS {
        match name {
            "namespace" | "load" | "state" | "parent" => {
                builder.add_u64_field(name, FAST | INDEXED)
            }
            _ => builder.add_u64_field(name, FAST),
        };
    }
    builder.add_bytes_field("key", INDEXED);
    let tokens = TextFieldIndexing::default()
        .set_tokenizer(TOKENIZER)
        .set_index_option(IndexRecordOption::WithFreqsAndPositions);
    for name in ["name_words", "name_parts", "text_words", "text_parts"] {
        builder.add_text_field(name, TextOptions::default().set_indexing_options(tokens.clone()));
    }
    builder.add_text_field("types", STRING);
    builder.add_u64_field("size", FAST);
    builder.add_i64_field("mtime", FAST);
    builder.add_i64_field("written", FAST);
    builder.add_bytes_field("parsed", INDEXED);
    builder.add_text_field("stored", STORED);
    builder.add_text_field("error", STORED);
    builder.build()
}

impl Fields {
    pub(super) fn of(schema: &Schema) -> tantivy::Result<Self> {
        let field = |name| schema.get_field(name);
        let columns = COLUMNS.into_iter().map(field).collect::<tantivy::Result<Vec<_>>>()?;
        Ok(Self {
            columns: std::array::from_fn(|index| columns[index]),
            key: field("key")?,
            name_tokens: [field("name_words")?, field("name_parts")?],
            text_tokens: [field("text_words")?, field("text_parts")?],
            types: field("types")?,
            size: field("size")?,
            mtime: field("mtime")?,
            written: field("written")?,
            parsed: field("parsed")?,
            stored: field("stored")?,
            error: field("error")?,
        })
    }

    pub(super) fn column(&self, name: &str, value: u64) -> Term {
        let index = COLUMNS.iter().position(|column| *column == name).expect("it is a column");
        Term::from_field_u64(self.columns[index], value)
    }

    pub(super) fn key_term(&self, key: Key) -> Term {
        Term::from_field_bytes(self.key, &key_bytes(key))
    }

    pub(super) fn checkpoint_term(&self, namespace: NamespaceId) -> Term {
        Term::from_field_bytes(self.key, &namespace.to_bytes())
    }

    pub(super) fn parsed_term(&self, namespace: NamespaceId, content: Hash) -> Term {
        Term::from_field_bytes(self.parsed, &parsed_bytes(namespace, content))
    }

    fn with_columns(&self, values: [u64; 9], text_bytes: usize) -> TantivyDocument {
        let mut document = TantivyDocument::with_capacity(1024 + text_bytes);
        self.columns.iter().zip(values).for_each(|(field, value)| document.add_u64(*field, value));
        document
    }

    pub(super) fn checkpoint(&self, checkpoint: &Checkpoint) -> TantivyDocument {
        let namespace = checkpoint.cursor.namespace;
        let mut document =
            self.with_columns([namespace.0, checkpoint.load.0, 0, 0, 0, CHECKPOINT, 0, 0, 0], 0);
        document.add_bytes(self.key, &namespace.to_bytes());
        document.add_text(self.stored, serde_json::to_string(checkpoint).expect("it serialises"));
        document
    }

    pub(super) fn document(&self, source: &Document) -> TantivyDocument {
        let Document { summary, error, body } = source;
        let Summary {
            key: key @ Key { load, id },
            seq,
            state,
            stamp: Stamp { parent, name, version },
        } = *summary;
        let values = [
            id.namespace.0,
            load.0,
            id.seq.0,
            id.era.0.into(),
            seq.0,
            state as u64,
            parent,
            name,
            version,
        ];
        let mut document = self.with_columns(values, source.text_bytes());
        document.add_bytes(self.key, &key_bytes(key));
        error.iter().for_each(|error| document.add_text(self.error, error));
        if state == State::Tombstone {
            document.add_i64(self.written, now().unix_ms());
        }
        let Some(body) = body else { return document };
        for ([words, parts], flat) in
            [(self.name_tokens, &body.name), (self.text_tokens, &body.text)]
        {
            document.add_text(words, &flat.words);
            document.add_text(parts, &flat.parts);
        }
        document.add_text(self.stored, &body.stored);
        body.types.iter().for_each(|kind| document.add_text(self.types, kind));
        if let Some(content) = body.parsed {
            document.add_bytes(self.parsed, &parsed_bytes(id.namespace, content));
        }
        if let Some((size, mtime)) = body.size {
            document.add_u64(self.size, size);
            document.add_i64(self.mtime, mtime);
        }
        document
    }
}

fn key_bytes(Key { load, id }: Key) -> Vec<u8> {
    [load.0.to_be_bytes(), id.seq.0.to_be_bytes()].concat()
}

fn parsed_bytes(namespace: NamespaceId, content: Hash) -> Vec<u8> {
    [&namespace.to_bytes()[..], &content.0].concat()
}

/// One segment's fast fields.
pub(super) struct Columns(Vec<Column<u64>>);

impl Columns {
    pub(super) fn of(segment: &SegmentReader) -> tantivy::Result<Self> {
        COLUMNS
            .iter()
            .map(|name| segment.fast_fields().u64(name))
            .collect::<Result<_, _>>()
            .map(Self)
    }

    pub(super) fn summary(&self, document: DocId) -> Summary {
        let [namespace, load, id, era, seq, state, parent, name, version] =
            std::array::from_fn(|index| self.0[index].first(document).unwrap_or_default());
        let id = EntryId { namespace: NamespaceId(namespace), seq: Seq(id), era: Era(era as u32) };
        let state = [State::Live, State::Dead].into_iter().find(|it| *it as u64 == state);
        Summary {
            key: Key { load: Load(load), id },
            seq: Seq(seq),
            state: state.unwrap_or(State::Tombstone),
            stamp: Stamp { parent, name, version },
        }
    }
}

/// Reads tokens that are made already, each followed by a space.
#[derive(Clone, Default)]
pub(super) struct Spaced(Token);

pub(super) struct SpacedTokens<'a> {
    rest: &'a str,
    token: &'a mut Token,
}

impl Tokenizer for Spaced {
    type TokenStream<'a> = SpacedTokens<'a>;

    fn token_stream<'a>(&'a mut self, text: &'a str) -> SpacedTokens<'a> {
        self.0.reset();
        SpacedTokens { rest: text, token: &mut self.0 }
    }
}

impl TokenStream for SpacedTokens<'_> {
    fn advance(&mut self) -> bool {
        // Tokens are too short for a vectorised search to pay.
        let Some(length) = self.rest.bytes().position(|byte| byte == b' ') else { return false };
        self.token.text.clear();
        self.token.text.push_str(&self.rest[..length]);
        self.token.position = self.token.position.wrapping_add(1);
        self.rest = &self.rest[length + 1..];
        true
    }

    fn token(&self) -> &Token {
        self.token
    }

    fn token_mut(&mut self) -> &mut Token {
        self.token
    }
}
