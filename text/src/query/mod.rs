//! What a user types, as a tree that maps one to one onto an engine's queries.
//! Every text is a query. What lies beyond the limits is left out.

mod filters;

use serde::{Deserialize, Serialize};

use crate::words::GAP;
use crate::{Field, Tokenizer};

pub use filters::{FileType, Filters};

const MAX_TYPED_BYTES: usize = 4096;
/// Clauses and filters together.
const MAX_ITEMS: usize = 32;
/// Words in all clauses together.
const MAX_WORDS: usize = 64;

/// A file is found if it has every required clause and no excluded one, and passes the filters.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Query {
    pub required: Vec<Clause>,
    pub excluded: Vec<Clause>,
    pub filters: Filters,
}

/// A file has the clause if its name or its text has any of the alternatives.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Clause {
    pub alternatives: Vec<Alternative>,
    /// The user's own spelling, accents and all. Only snippets use it.
    pub(crate) typed: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Alternative {
    pub field: Field,
    pub pattern: Pattern,
}

/// Its strings are tokens already: an engine must not analyse them again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Pattern {
    Term(String),
    Prefix(String),
    /// Two or more tokens at consecutive positions.
    Phrase {
        terms: Vec<String>,
        last_is_prefix: bool,
    },
}

impl Query {
    pub fn parse(typed: &str) -> Query {
        let mut rest = &typed[..typed.floor_char_boundary(MAX_TYPED_BYTES)];
        let mut query = Query::default();
        let (mut items_left, mut words_left) = (MAX_ITEMS, MAX_WORDS);
        while items_left > 0
            && let Some(item) = Item::take(&mut rest)
        {
            if let Some((key, value)) = item.text.split_once(':')
                && query
                    .filters
                    .add(key, value.trim_matches(is_quote).trim(), item.negated)
                    .is_some()
            {
                items_left -= 1;
            } else if let Some(clause) = Clause::new(item.text, &mut words_left) {
                let clauses = if item.negated { &mut query.excluded } else { &mut query.required };
                clauses.push(clause);
                items_left -= 1;
            }
        }
        query
    }

    /// It asks for nothing, as with blank text or punctuation alone, and finds nothing.
    pub fn is_empty(&self) -> bool {
        *self == Query::default()
    }
}

impl Clause {
    fn new(typed: &str, words_left: &mut usize) -> Option<Clause> {
        let (mut words, mut parts) = (Vec::new(), Vec::new());
        Tokenizer::default().tokenize(typed, |token| match token.field {
            Field::Words => words.push(token.text.to_owned()),
            Field::Parts => parts.push(token.text.to_owned()),
        });
        let whole = words.len() <= *words_left;
        let prefix = whole && typed.trim_end_matches(is_quote).trim_end().ends_with(['*', '＊']);
        words.truncate(*words_left);
        *words_left -= words.len();

        let pattern = Pattern::new(words, prefix)?;
        let mut alternatives = Vec::from(
            [Field::Words, Field::Parts]
                .map(|field| Alternative { field, pattern: pattern.clone() }),
        );
        // One identifier, typed with its humps: `salesReport` also finds `getSalesReport`.
        if parts.pop().is_some()
            && parts.len() <= *words_left
            && !parts.iter().any(|part| part == GAP)
            && parts.concat() == pattern.terms().concat()
        {
            *words_left -= parts.len() - pattern.terms().len();
            let pattern = Pattern::new(parts, prefix)?;
            alternatives.push(Alternative { field: Field::Parts, pattern });
        }
        Some(Clause { alternatives, typed: typed.to_owned() })
    }
}

impl Pattern {
    fn new(mut terms: Vec<String>, prefix: bool) -> Option<Pattern> {
        match terms.len() {
            2.. => Some(Pattern::Phrase { terms, last_is_prefix: prefix }),
            _ if prefix => terms.pop().map(Pattern::Prefix),
            _ => terms.pop().map(Pattern::Term),
        }
    }

    pub fn terms(&self) -> &[String] {
        match self {
            Pattern::Term(term) | Pattern::Prefix(term) => std::slice::from_ref(term),
            Pattern::Phrase { terms, .. } => terms,
        }
    }

    pub fn ends_in_prefix(&self) -> bool {
        matches!(self, Pattern::Prefix(_) | Pattern::Phrase { last_is_prefix: true, .. })
    }
}

/// A word, a quoted phrase or a filter, with its quotes and its star.
struct Item<'a> {
    negated: bool,
    text: &'a str,
}

impl<'a> Item<'a> {
    fn take(rest: &mut &'a str) -> Option<Item<'a>> {
        let start = rest.trim_start();
        // `--force` is an option that someone is looking for.
        let negated = start.starts_with('-') && !start.starts_with("--");
        let body = &start[usize::from(negated)..];
        let mut end = body.find(|c: char| c.is_whitespace() || is_quote(c)).unwrap_or(body.len());
        // A quote opens only an item or a filter's value; in `27"` it is a sign for inches.
        if let Some(inside) = body[end..].strip_prefix(is_quote) {
            let opens = end == 0 || body[..end].ends_with(':');
            let after = match opens {
                true => inside.split_once(is_quote).map_or("", |(_, after)| after),
                false => inside,
            };
            end = body.len() - after.trim_start_matches('*').len();
        }
        let (text, after) = body.split_at(end);
        *rest = after;
        (!start.is_empty()).then_some(Item { negated, text })
    }
}

fn is_quote(c: char) -> bool {
    matches!(c, '"' | '“' | '”' | '„' | '‟' | '«' | '»' | '「' | '」' | '『' | '』' | '＂')
}
