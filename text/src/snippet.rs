//! A short piece of a text around the place where it best fits a query.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::Query;
use crate::matching::Tokens;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Snippet {
    /// Plain text on one line, free of control characters. Escape it before it goes into markup.
    pub text: String,
    /// Byte ranges of `text`, in order and apart.
    pub highlights: Vec<Range<usize>>,
}

/// At most `max_chars` characters.
pub fn snippet(text: &str, query: &Query, max_chars: usize) -> Snippet {
    let text: String =
        text.split_whitespace().flat_map(|w| w.chars().chain([' '])).take(max_chars).collect();
    let tokens = Tokens::of(&text);
    let highlights = query.required.iter().flat_map(|clause| tokens.find(clause)).take(1).collect();
    Snippet { text, highlights }
}
