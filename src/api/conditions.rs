//! HTTP's conditional and range headers (RFC 9110, sections 13 and 14). A version's id is its ETag.

use std::ops::Range;

use axum::http::header::{IF_MATCH, IF_NONE_MATCH, IF_RANGE, RANGE};
use axum::http::{HeaderMap, HeaderName, HeaderValue};
use tidemark_protocol::VersionId;
use tidemark_storage::namespace::{Precondition, Tags};

pub(crate) fn etag(version: VersionId) -> HeaderValue {
    format!("\"{version}\"").try_into().expect("an id is ASCII")
}

pub(crate) fn precondition(headers: &HeaderMap) -> Precondition {
    Precondition { if_match: tags(headers, IF_MATCH), if_none_match: tags(headers, IF_NONE_MATCH) }
}

/// A malformed tag matches nothing. A weak one counts, since a proxy that compresses weakens ours
/// and an id still names one exact content.
fn tags(headers: &HeaderMap, name: HeaderName) -> Option<Tags> {
    headers.get(&name)?;
    let lists = headers.get_all(name).into_iter().filter_map(|value| value.to_str().ok());
    let mut versions = Vec::new();
    for tag in lists.flat_map(|list| list.split(',')).map(str::trim) {
        if tag == "*" {
            return Some(Tags::Any);
        }
        versions.extend(parse_etag(tag));
    }
    Some(Tags::Of(versions))
}

pub(crate) fn parse_etag(tag: &str) -> Option<VersionId> {
    tag.trim_start_matches("W/").trim_matches('"').parse().ok()
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Wanted {
    Whole,
    Part(Range<u64>),
    Unsatisfiable,
}

pub(super) fn wanted(headers: &HeaderMap, version: VersionId, size: u64) -> Wanted {
    let same_version = headers.get(IF_RANGE).is_none_or(|tag| tag == etag(version));
    let range = headers.get(RANGE).and_then(|range| range.to_str().ok()).filter(|_| same_version);
    match range.and_then(|range| parse_range(range, size)) {
        None => Wanted::Whole,
        Some(range) if range.is_empty() => Wanted::Unsatisfiable,
        Some(range) => Wanted::Part(range),
    }
}

/// None for what a server may ignore: another unit, a malformed range, or several.
fn parse_range(text: &str, size: u64) -> Option<Range<u64>> {
    let (_, range) =
        text.split_once('=').filter(|(unit, _)| unit.trim().eq_ignore_ascii_case("bytes"))?;
    let number =
        |text: &str| text.parse::<u128>().ok().map(|number| number.min(u64::MAX.into()) as u64);
    match range.split_once('-').map(|(first, last)| (first.trim(), last.trim()))? {
        ("", suffix) => Some(size.saturating_sub(number(suffix)?)..size),
        (first, "") => Some(number(first)?..size),
        (first, last) => {
            let (first, last) = (number(first)?, number(last)?);
            (first <= last).then(|| first..last.saturating_add(1).min(size))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_is_cut_to_the_file() {
        let version = VersionId::from_bytes([0; 20]);
        for (range, expected) in [
            ("bytes=0-0", Wanted::Part(0..1)),
            ("Bytes= 2 - 4", Wanted::Part(2..5)),
            ("bytes=4-", Wanted::Part(4..10)),
            ("bytes=4-99999999999999999999", Wanted::Part(4..10)),
            ("bytes=-3", Wanted::Part(7..10)),
            ("bytes=-30", Wanted::Part(0..10)),
            ("bytes=10-", Wanted::Unsatisfiable),
            ("bytes=20-30", Wanted::Unsatisfiable),
            ("bytes=-0", Wanted::Unsatisfiable),
            ("bytes=5-2", Wanted::Whole),
            ("bytes=0-1,3-4", Wanted::Whole),
            ("lines=0-1", Wanted::Whole),
        ] {
            let headers = HeaderMap::from_iter([(RANGE, HeaderValue::from_static(range))]);
            assert_eq!(wanted(&headers, version, 10), expected, "{range}");
        }
    }
}
