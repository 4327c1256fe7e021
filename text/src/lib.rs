//! The text side of search, free of any engine: a file's bytes become text ([`extract`], [`child`]),
//! text becomes tokens ([`Tokenizer`]), and what a user types becomes a [`Query`] over those tokens.
//! [`matches`] defines what a query finds, and [`snippet`] shows where.

mod category;
pub mod child;
mod extract;
mod matching;
mod query;
mod snippet;
mod words;

pub use category::{Category, extension};
pub use extract::{ExtractError, Format, extract};
pub use matching::matches;
pub use query::{Alternative, Clause, FileType, Filters, Pattern, Query};
pub use snippet::{Snippet, snippet};
pub use words::{Field, Flat, MAX_TOKEN_BYTES, Token, Tokenizer};
