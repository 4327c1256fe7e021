//! A file's bytes to its text. A word stays whole however it is styled, and whitespace separates
//! paragraphs, cells and pages. Layout, pictures and metadata are left out.

mod html;
mod office;
mod pdf;
mod plain;

use serde::{Deserialize, Serialize};

use crate::extension;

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
    pub fn of(name: &str, head: &[u8]) -> Option<Format> {
        let head = &head[..head.len().min(Format::HEAD_BYTES)];
        let extension = extension(name).unwrap_or_default();
        let late_signature = extension == "pdf" && memchr::memmem::find(head, b"%PDF-").is_some();
        if head.starts_with(b"%PDF-") || late_signature {
            return Some(Format::Pdf);
        }
        let is_text = plain::is_text(head);
        match extension.as_str() {
            "htm" | "html" | "xhtml" if is_text => Some(Format::Html),
            _ if is_text => Some(Format::Plain),
            "docx" | "docm" | "dotx" => Some(Format::Docx),
            "xlsx" | "xlsm" | "xltx" => Some(Format::Xlsx),
            "pptx" | "pptm" | "potx" | "ppsx" => Some(Format::Pptx),
            "odt" | "ods" | "odp" | "ott" | "ots" | "otp" => Some(Format::OpenDocument),
            _ => None,
        }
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

/// The first `limit_bytes` of the file's text, worked out in this process. A parser may panic or
/// exhaust memory: see [`Format::needs_parser`].
pub fn extract(format: Format, bytes: &[u8], limit_bytes: usize) -> Result<String, ExtractError> {
    let mut output = Output { text: String::new(), limit_bytes, is_full: false };
    match format {
        Format::Plain => plain::read(bytes, &mut output),
        Format::Html => html::read(bytes, &mut output),
        Format::Pdf => pdf::read(bytes, &mut output)?,
        Format::Docx => office::read_docx(bytes, &mut output)?,
        Format::Xlsx => office::read_xlsx(bytes, &mut output)?,
        Format::Pptx => office::read_pptx(bytes, &mut output)?,
        Format::OpenDocument => office::read_open_document(bytes, &mut output)?,
    }
    Ok(output.text)
}

/// Text that stops growing at its limit.
struct Output {
    text: String,
    limit_bytes: usize,
    is_full: bool,
}

impl Output {
    fn push(&mut self, text: &str) {
        if !self.is_full {
            let fits = text.floor_char_boundary(self.limit_bytes - self.text.len());
            self.text.push_str(&text[..fits]);
            self.is_full = fits < text.len();
        }
    }

    /// Keeps what comes next apart from what came before.
    fn separate(&mut self) {
        if self.text.ends_with(|c: char| !c.is_whitespace()) {
            self.push("\n");
        }
    }
}
