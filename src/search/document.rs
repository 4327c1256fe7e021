//! What an index holds for each entry.

use serde::{Deserialize, Serialize};
use tidemark_protocol::wire::{Row, Version};
use tidemark_protocol::{EntryId, Hash, Seq};
use tidemark_text::{Category, FileType, Flat, Tokenizer, extension};
use xxhash_rust::xxh3::xxh3_64;

use crate::views::{Change, Load};

/// Raise it with any change to the fields or the tokens. Every index is then rebuilt.
pub(super) const SCHEMA_VERSION: u32 = 1;

/// Of a file's text, kept to make snippets from.
pub(super) const STORED_BYTES: usize = 256 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Key {
    pub(super) load: Load,
    pub(super) id: EntryId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum State {
    Live,
    /// Stays to turn away an older write that comes late.
    Tombstone,
    /// A dead letter. It is found by its name.
    Dead,
}

/// Enough of a row to tell whether a document is of it. All are under 2^63.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Stamp {
    pub(super) parent: u64,
    pub(super) name: u64,
    pub(super) version: u64,
}

/// The part of a document that is cheap to read back.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Summary {
    pub(super) key: Key,
    /// A write is taken only if this is no less than the document's.
    pub(super) seq: Seq,
    pub(super) state: State,
    pub(super) stamp: Stamp,
}

pub(super) struct Document {
    pub(super) summary: Summary,
    /// Why it is a dead letter.
    pub(super) error: Option<String>,
    pub(super) body: Option<Body>,
}

pub(super) struct Body {
    pub(super) name: Flat,
    pub(super) text: Flat,
    /// The start of the text as it reads.
    pub(super) stored: String,
    /// Its [`parsed_key`], if `stored` is all that a parser made of it.
    pub(super) parsed: Option<Hash>,
    pub(super) types: Vec<String>,
    /// With the mtime in milliseconds. None for a folder.
    pub(super) size: Option<(u64, i64)>,
}

/// A file's text.
#[derive(Clone, Default)]
pub(super) struct Text {
    pub(super) text: String,
    pub(super) is_parsed: bool,
    pub(super) error: Option<String>,
}

impl Stamp {
    pub(super) fn of(row: &Row) -> Self {
        Self {
            parent: row.parent_id.seq.0,
            name: xxh3_64(row.name.as_str().as_bytes()) >> 1,
            version: row.version.as_ref().map_or(0, |version| version.file_version_id.seq.0),
        }
    }
}

/// macOS keeps a file's attributes beside it, in one whose name begins so. Nobody looks for those.
pub(super) fn is_findable(row: &Row) -> bool {
    row.version.is_none() || !row.name.as_str().starts_with("._")
}

/// Equal for files that a parser makes the same of. The extension helps to choose the parser.
pub(super) fn parsed_key(name: &str, version: &Version) -> Hash {
    let extension = extension(name).unwrap_or_default();
    Hash::of(&[&version.manifest_hash.0[..], extension.as_bytes()].concat())
}

pub(super) fn type_term(kind: &FileType) -> String {
    match kind {
        FileType::Category(category) => category.name().to_owned(),
        FileType::Extension(extension) => format!(".{extension}"),
    }
}

impl Document {
    pub(super) fn new(load: Load, change: &Change, text: Text, tokenizer: &mut Tokenizer) -> Self {
        let state = match (&change.row, &text.error) {
            (None, _) => State::Tombstone,
            (_, Some(_)) => State::Dead,
            _ => State::Live,
        };
        let (key, stamp) = (Key { load, id: change.id }, change.row.as_ref().map(Stamp::of));
        Self {
            summary: Summary { key, seq: change.seq, state, stamp: stamp.unwrap_or_default() },
            error: text.error.clone(),
            body: change.row.as_ref().map(|row| Body::new(row, text, tokenizer)),
        }
    }

    pub(super) fn text_bytes(&self) -> usize {
        self.body
            .as_ref()
            .map_or(0, |it| it.text.words.len() + it.text.parts.len() + it.stored.len())
    }
}

impl Body {
    fn new(row: &Row, Text { mut text, is_parsed, .. }: Text, tokenizer: &mut Tokenizer) -> Self {
        let (name, version) = (row.name.as_str(), row.version.as_ref());
        let [name_tokens, text_tokens] = [name, &text].map(|source| {
            let mut flat = Flat::default();
            tokenizer.flatten(source, &mut flat);
            flat
        });
        let parsed = version.filter(|_| is_parsed && text.len() <= STORED_BYTES);
        text.truncate(text.floor_char_boundary(STORED_BYTES));
        let types =
            [Category::of(name).map(FileType::Category), extension(name).map(FileType::Extension)];
        Self {
            name: name_tokens,
            text: text_tokens,
            stored: text,
            parsed: parsed.map(|version| parsed_key(name, version)),
            types: types.iter().flatten().filter(|_| version.is_some()).map(type_term).collect(),
            size: version.map(|version| (row.size, version.mtime.unix_ms())),
        }
    }
}
