//! A file's bytes to its text.

mod plain;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Format {
    /// Any text, code and Markdown included.
    Plain,
    Html,
    Pdf,
    Docx,
    Xlsx,
    Pptx,
    /// odt, ods and odp.
    OpenDocument,
}

/// Why a file has no text to give. Trying again will not help.
#[derive(Debug, thiserror::Error)]
pub enum ExtractError {
    #[error("{0}")]
    Unreadable(String),
    #[error("{0}")]
    Limit(String),
}

impl Format {
    /// How much of a file [`Format::of`] looks at.
    pub const HEAD_BYTES: usize = 4096;

    /// `None` for a file that has no text that we can read.
    pub fn of(_name: &str, head: &[u8]) -> Option<Format> {
        plain::is_text(&head[..head.len().min(Format::HEAD_BYTES)]).then_some(Format::Plain)
    }

    /// Whether it must go through [`crate::child`]. Otherwise call [`extract`] directly.
    pub fn needs_parser(self) -> bool {
        self != Format::Plain
    }

    /// Whether a prefix of the file is useless. Otherwise it may be cut at any byte.
    pub fn needs_whole_file(self) -> bool {
        !matches!(self, Format::Plain | Format::Html)
    }
}

/// The first `limit_bytes` of the file's text, worked out in this process.
pub fn extract(format: Format, bytes: &[u8], limit_bytes: usize) -> Result<String, ExtractError> {
    if format.needs_parser() {
        return Err(ExtractError::Unreadable(format!("there is no parser for {format:?}")));
    }
    let text = plain::decode(bytes, None);
    Ok(text[..text.floor_char_boundary(limit_bytes)].to_owned())
}
