//! The definition of what a query finds, written to be plainly right. Engines must agree with it.

use std::ops::Range;

use crate::{Clause, Query, Tokenizer};

/// Whether a file with this name and text is found. Of the filters, only `type:` is applied:
/// a name and a text say nothing of folder, date or size.
pub fn matches(name: &str, text: &str, query: &Query) -> bool {
    let sources = [Tokens::of(name), Tokens::of(text)];
    let has = |clause| sources.iter().any(|tokens| tokens.find(clause).next().is_some());
    !query.is_empty()
        && query.filters.admit_type(name)
        && query.required.iter().all(has)
        && !query.excluded.iter().any(has)
}

/// Every token of a text.
pub(crate) struct Tokens {
    spellings: String,
    /// For each field and token: where it is in `spellings`, and where in the text.
    fields: [Vec<(Range<usize>, Range<usize>)>; 2],
}

impl Tokens {
    pub(crate) fn of(text: &str) -> Tokens {
        let mut tokens = Tokens { spellings: String::new(), fields: Default::default() };
        Tokenizer::default().tokenize(text, |token| {
            let start = tokens.spellings.len();
            tokens.spellings.push_str(token.text);
            tokens.fields[token.field as usize].push((start..tokens.spellings.len(), token.range));
        });
        tokens
    }

    /// The bytes of the text at each occurrence, alternative by alternative.
    pub(crate) fn find(&self, clause: &Clause) -> impl Iterator<Item = Range<usize>> {
        clause.alternatives.iter().flat_map(move |alternative| {
            let terms = alternative.pattern.terms();
            let last = terms.len() - 1;
            let fits = move |at: usize, spelling: &str| {
                if at == last && alternative.pattern.ends_in_prefix() {
                    spelling.starts_with(&terms[at])
                } else {
                    spelling == terms[at]
                }
            };
            self.fields[alternative.field as usize]
                .windows(terms.len())
                .filter(move |run| {
                    (0..=last).all(|at| fits(at, &self.spellings[run[at].0.clone()]))
                })
                .map(move |run| run[0].1.start..run[last].1.end)
        })
    }
}
