//! From a parsed query to tantivy's.

use std::ops::{Bound, RangeInclusive};

use tantivy::Term;
use tantivy::query::{
    BooleanQuery, BoostQuery, ConstScoreQuery, InvertedIndexRangeQuery, Occur, PhrasePrefixQuery,
    PhraseQuery, Query, RangeQuery, TermQuery, TermSetQuery,
};
use tantivy::schema::{Field, IndexRecordOption};
use tidemark_protocol::{EntryId, NamespaceId};
use tidemark_text::{Clause, FileType, Pattern};

use super::fields::{CHECKPOINT, Fields};
use crate::search::document::{State, type_term};
use crate::search::index::{NAME_BOOST, Scoped};

pub(super) type Boxed = Box<dyn Query>;

/// Words that the last of a phrase can stand for, in each segment.
const PREFIX_EXPANSIONS: u32 = 1000;

pub(super) fn term(term: Term) -> Boxed {
    Box::new(TermQuery::new(term, IndexRecordOption::Basic))
}

pub(super) fn range<T: Copy>(range: &RangeInclusive<T>, term: impl Fn(T) -> Term) -> Boxed {
    Box::new(RangeQuery::new(
        Bound::Included(term(*range.start())),
        Bound::Included(term(*range.end())),
    ))
}

/// All of the first, and none of the second.
pub(super) fn all(must: Vec<Boxed>, must_not: Vec<Boxed>) -> Boxed {
    let must = must.into_iter().map(|query| (Occur::Must, query));
    Box::new(BooleanQuery::new(
        must.chain(must_not.into_iter().map(|it| (Occur::MustNot, it))).collect(),
    ))
}

fn any(queries: impl IntoIterator<Item = Boxed>) -> Boxed {
    Box::new(BooleanQuery::union(queries.into_iter().collect()))
}

impl Fields {
    pub(super) fn search(&self, Scoped { query, places, .. }: &Scoped) -> Boxed {
        let place = |(namespace, folders): &(NamespaceId, Option<Vec<EntryId>>)| {
            let namespace = term(self.column("namespace", namespace.0));
            let Some(folders) = folders else { return namespace };
            let parents = folders.iter().map(|it| self.column("parent", it.seq.0));
            all(vec![namespace, Box::new(TermSetQuery::new(parents))], Vec::new())
        };
        let kind = |kind: &FileType| term(Term::from_field_text(self.types, &type_term(kind)));
        let filters = &query.filters;
        let must = [
            Some(any(places.iter().map(place))),
            (!filters.types.is_empty()).then(|| any(filters.types.iter().map(kind))),
            filters
                .size_bytes
                .as_ref()
                .map(|it| range(it, |size| Term::from_field_u64(self.size, size))),
            filters
                .modified_ms
                .as_ref()
                .map(|it| range(it, |ms| Term::from_field_i64(self.mtime, ms))),
        ];
        let must = must
            .into_iter()
            .flatten()
            .map(|filter| Box::new(ConstScoreQuery::new(filter, 0.0)) as _);
        let bodiless =
            [State::Tombstone as u64, CHECKPOINT].map(|state| term(self.column("state", state)));
        // Tantivy asks an excluded phrase about documents that it has passed, which trips its own
        // assertion. A union shields the phrase, but only if it has two members with matches.
        let must_not = query.excluded.iter().map(|it| any([self.clause(it), self.clause(it)]));
        all(
            query.required.iter().map(|clause| self.clause(clause)).chain(must).collect(),
            must_not
                .chain(filters.excluded_types.iter().map(kind))
                .chain(bodiless.into_iter().filter(|_| query.required.is_empty()))
                .collect(),
        )
    }

    fn clause(&self, clause: &Clause) -> Boxed {
        any(clause.alternatives.iter().flat_map(|alternative| {
            let within = |fields: [Field; 2]| {
                pattern(fields[alternative.field as usize], &alternative.pattern)
            };
            [
                Box::new(BoostQuery::new(within(self.name_tokens), NAME_BOOST)) as _,
                within(self.text_tokens),
            ]
        }))
    }
}

fn pattern(field: Field, pattern: &Pattern) -> Boxed {
    let token = |text: &String| Term::from_field_text(field, text);
    match pattern {
        Pattern::Term(text) => Box::new(TermQuery::new(token(text), IndexRecordOption::WithFreqs)),
        Pattern::Prefix(text) => {
            let end = token(&format!("{text}{}", char::MAX));
            Box::new(InvertedIndexRangeQuery::new(
                Bound::Included(token(text)),
                Bound::Excluded(end),
            ))
        }
        Pattern::Phrase { terms, last_is_prefix: false } => {
            Box::new(PhraseQuery::new(terms.iter().map(token).collect()))
        }
        Pattern::Phrase { terms, last_is_prefix: true } => {
            let mut query = PhrasePrefixQuery::new(terms.iter().map(token).collect());
            query.set_max_expansions(PREFIX_EXPANSIONS);
            Box::new(query)
        }
    }
}
