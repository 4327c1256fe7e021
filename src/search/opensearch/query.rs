//! From a parsed query to OpenSearch's. The fields split at spaces, so tokens pass as they are.

use std::ops::RangeInclusive;

use serde::Serialize;
use serde_json::{Value, json};
use tidemark_text::{Clause, Field, Pattern};

use crate::search::document::{State, type_term};
use crate::search::index::{NAME_BOOST, Scoped};

/// Words that the last of a phrase can stand for. All of a query's count against a limit of 1,024.
const PREFIX_EXPANSIONS: u32 = 100;

pub(super) fn term(field: &str, value: impl Serialize) -> Value {
    json!({"term": { field: value }})
}

fn between<T: Serialize>(field: &str, range: RangeInclusive<T>) -> Value {
    json!({"range": { field: {"gte": range.start(), "lte": range.end()} }})
}

pub(super) fn search(Scoped { query, places, .. }: &Scoped) -> Value {
    let whole =
        places.iter().filter(|(_, folders)| folders.is_none()).map(|(namespace, _)| namespace);
    let parts = places.iter().filter_map(|(namespace, folders)| {
        let parents = Vec::from_iter(folders.as_ref()?.iter().map(|folder| folder.seq.0));
        Some(json!({"bool": {"filter": [term("namespace", namespace), {"terms": {"stamp.parent": parents}}]}}))
    });
    let places =
        Vec::from_iter(parts.chain([json!({"terms": {"namespace": Vec::from_iter(whole)}})]));
    let types =
        |types: &[_]| json!({"terms": {"types": Vec::from_iter(types.iter().map(type_term))}});
    let (filters, long) = (&query.filters, |size: &u64| (*size).min(i64::MAX as u64));
    let filter = [
        Some(json!({"bool": {"should": places}})),
        Some(json!({"terms": {"state": [State::Live, State::Dead]}})),
        (!filters.types.is_empty()).then(|| types(&filters.types)),
        filters
            .size_bytes
            .as_ref()
            .map(|sizes| between("size", long(sizes.start())..=long(sizes.end()))),
        filters.modified_ms.clone().map(|times| between("mtime", times)),
    ];
    json!({"bool": {
        "must": Vec::from_iter(query.required.iter().map(clause)),
        "must_not": Vec::from_iter(query.excluded.iter().map(clause).chain([types(&filters.excluded_types)])),
        "filter": Vec::from_iter(filter.into_iter().flatten()),
    }})
}

fn clause(clause: &Clause) -> Value {
    let should = clause.alternatives.iter().flat_map(|alternative| {
        let suffix = if alternative.field == Field::Words { "words" } else { "parts" };
        [("name", NAME_BOOST), ("text", 1.0)].map(|(source, boost)| {
            pattern(&format!("{source}_{suffix}"), &alternative.pattern, boost)
        })
    });
    json!({"bool": {"should": Vec::from_iter(should)}})
}

fn pattern(field: &str, pattern: &Pattern, boost: f32) -> Value {
    match pattern {
        Pattern::Term(text) => json!({"term": { field: {"value": text, "boost": boost} }}),
        Pattern::Prefix(text) => json!({"prefix": { field: {"value": text, "boost": boost} }}),
        Pattern::Phrase { terms, last_is_prefix: false } => {
            json!({"match_phrase": { field: {"query": terms.join(" "), "boost": boost} }})
        }
        Pattern::Phrase { terms, last_is_prefix: true } => json!({"match_phrase_prefix": {
            field: {"query": terms.join(" "), "boost": boost, "max_expansions": PREFIX_EXPANSIONS}
        }}),
    }
}
