//! URLs, and WebDAV's request headers.

use std::time::Duration;

use axum::http::HeaderMap;
use axum::http::header::IF_UNMODIFIED_SINCE;
use percent_encoding::{percent_decode_str, utf8_percent_encode};
use tidemark_protocol::{Code, Path, Problem, limits};
use tidemark_storage::namespace::dav::{Clause, Guard, LockToken, State, Term};

use super::invalid;
use crate::api::conditions::{parse_etag, precondition};
use crate::api::headers::{IN_PATH, parse_http_date};
use crate::service::Result;

pub(super) const ROOT: &str = "/dav";

const TOKEN_SCHEME: &str = "opaquelocktoken:";

/// The drive's address as clients see it, with no slash at the end.
#[derive(Clone)]
pub(super) struct Root(String);

impl Root {
    pub(super) fn new(prefix: &str) -> Self {
        Self([prefix, ROOT].concat())
    }

    /// It needs no escaping in XML. Only the top's ends in a slash.
    pub(super) fn href(&self, path: &str) -> String {
        format!("{}/{}", self.0, utf8_percent_encode(path, IN_PATH))
    }

    /// Scheme and host are ignored: behind a proxy, they are not those that the request came to.
    pub(super) fn resolve(&self, url: &str) -> Result<Path> {
        let absolute = url.split_once("://").filter(|_| !url.starts_with('/'));
        let path = absolute.map_or(url, |(_, rest)| rest.find('/').map_or("", |at| &rest[at..]));
        match path.strip_prefix(&self.0).filter(|rest| rest.is_empty() || rest.starts_with('/')) {
            Some(rest) => decode(rest),
            None => Err(invalid(format!("{url:?} is not below {}/", self.0))),
        }
    }
}

/// Decodes once. Clients double slashes when they join paths, so those count as one.
pub(super) fn decode(escaped: &str) -> Result<Path> {
    let mut names = Vec::new();
    for name in escaped.split('/').filter(|name| !name.is_empty()) {
        match percent_decode_str(name).decode_utf8() {
            Ok(name) if !name.contains('/') => names.push(name),
            _ => return Err(Problem::new(Code::InvalidName, "a name is UTF-8, and has no slash")),
        }
    }
    Ok(names.join("/").try_into()?)
}

pub(super) fn text<'a>(headers: &'a HeaderMap, name: &str) -> Result<Option<&'a str>> {
    let text = headers.get(name).map(|value| str::from_utf8(value.as_bytes())).transpose();
    text.map_err(|_| invalid(format!("the {name} header is not UTF-8")))
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Depth {
    Zero,
    One,
    Infinity,
}

pub(super) fn depth(headers: &HeaderMap) -> Result<Depth> {
    match text(headers, "Depth")?.map(str::to_ascii_lowercase).as_deref() {
        Some("0") => Ok(Depth::Zero),
        Some("1") => Ok(Depth::One),
        Some("infinity") | None => Ok(Depth::Infinity),
        Some(_) => Err(invalid("Depth must be 0, 1 or infinity")),
    }
}

/// The first choice that makes sense. The log lowers it to the limit.
pub(super) fn timeout(headers: &HeaderMap) -> Result<Duration> {
    let choices = text(headers, "Timeout")?.unwrap_or_default().to_ascii_lowercase();
    let choice = choices.split(',').find_map(|choice| match choice.trim() {
        "infinite" => Some(limits::LOCK_TIMEOUT),
        choice => choice.strip_prefix("second-")?.parse().ok().map(Duration::from_secs),
    });
    Ok(choice.unwrap_or(limits::LOCK_TIMEOUT).max(Duration::from_secs(1)))
}

/// A version 4 UUID.
pub(super) fn new_token() -> LockToken {
    let mut bytes: [u8; 16] = rand::random();
    (bytes[6], bytes[8]) = (bytes[6] & 0x0f | 0x40, bytes[8] & 0x3f | 0x80);
    LockToken(bytes)
}

pub(super) fn spell_token(LockToken(bytes): LockToken) -> String {
    let groups = [0..4, 4..6, 6..8, 8..10, 10..16].map(|group| hex::encode(&bytes[group]));
    format!("{TOKEN_SCHEME}{}", groups.join("-"))
}

pub(super) fn parse_token(text: &str) -> Option<LockToken> {
    let digits = text.strip_prefix(TOKEN_SCHEME)?.replace('-', "");
    hex::decode(digits).ok()?.try_into().ok().map(LockToken)
}

/// For a request to `path`. A date that makes no sense is ignored, as HTTP says.
pub(super) fn guard(headers: &HeaderMap, root: &Root, path: &Path) -> Result<Guard> {
    let precondition = precondition(headers);
    let since = headers.get(IF_UNMODIFIED_SINCE).filter(|_| precondition.if_match.is_none());
    let unmodified_since = since.and_then(|date| parse_http_date(date.to_str().ok()?));
    let clauses = text(headers, "If")?.map_or(Ok(Vec::new()), |it| parse_if(it, root, path))?;
    let terms = clauses.iter().flat_map(|clause| &clause.terms);
    if terms.clone().count() > limits::IF_TERMS {
        let detail = format!("an If header has at most {} tokens and tags", limits::IF_TERMS);
        return Err(Problem::new(Code::TooLarge, detail));
    }
    let token =
        |term: &Term| if let State::Locked(token) = term.state { Some(token) } else { None };
    let tokens = terms.filter_map(token).collect();
    Ok(Guard { precondition, unmodified_since, clauses, tokens })
}

/// Takes what stands between two marks off the front.
fn take<'a>(rest: &mut &'a str, open: char, close: char) -> Option<&'a str> {
    let (inside, after) = rest.strip_prefix(open)?.split_once(close)?;
    *rest = after.trim_start();
    Some(inside.trim())
}

/// RFC 4918, section 10.4.
fn parse_if(header: &str, root: &Root, path: &Path) -> Result<Vec<Clause>> {
    let malformed = || invalid("the If header is malformed; it is like (<TOKEN> [\"ETAG\"])");
    let (mut rest, mut path, mut clauses) = (header.trim(), path.clone(), Vec::new());
    while !rest.is_empty() && clauses.len() <= limits::IF_TERMS {
        if let Some(url) = take(&mut rest, '<', '>') {
            path = root.resolve(url)?;
        }
        rest = rest.strip_prefix('(').ok_or_else(malformed)?.trim_start();
        let mut terms = Vec::new();
        while terms.is_empty() || !rest.starts_with(')') {
            let is_negated = rest.get(..3).is_some_and(|word| word.eq_ignore_ascii_case("not"));
            rest = rest[if is_negated { 3 } else { 0 }..].trim_start();
            let state = match take(&mut rest, '<', '>') {
                Some(token) => parse_token(token).map(State::Locked),
                None => {
                    parse_etag(take(&mut rest, '[', ']').ok_or_else(malformed)?).map(State::Tagged)
                }
            };
            terms.push(Term { is_negated, state: state.unwrap_or(State::Foreign) });
        }
        rest = rest[1..].trim_start();
        clauses.push(Clause { path: path.clone(), terms });
    }
    Ok(clauses)
}

#[cfg(test)]
mod tests {
    use tidemark_testbed::mutants;

    use super::*;

    #[test]
    fn an_if_header_gives_each_list_its_path() {
        let (token, root, path) = (new_token(), Root::new("/base"), "here".parse().unwrap());
        let header = format!(
            "(<{}>) <https://proxy/base/dav/a%20b/> (Not <DAV:no-lock>[\"x)\"]) ( not [W/\"y\"] )",
            spell_token(token)
        );
        let clauses = parse_if(&header, &root, &path).unwrap();
        let term = |is_negated, state| Term { is_negated, state };
        assert_eq!(
            Vec::from_iter(clauses.iter().map(|it| (it.path.as_str(), it.terms.clone()))),
            [
                ("here", vec![term(false, State::Locked(token))]),
                ("a b", vec![term(true, State::Foreign), term(false, State::Foreign)]),
                ("a b", vec![term(true, State::Foreign)]),
            ]
        );
        for bad in ["()", "(<a>", "<a>", "(Not)", "(<a>) x", "</base/davx> (<a>)", "(né"] {
            assert!(parse_if(bad, &root, &path).is_err(), "{bad}");
        }
    }

    #[test]
    fn fuzz_an_if_header_has_no_empty_list() {
        let original = "</dav/é> (Not <a> [\"b\"]) (<opaquelocktoken:00>)";
        for bytes in mutants([original], 2000) {
            let parsed =
                parse_if(&String::from_utf8_lossy(&bytes), &Root::new(""), &Path::default());
            assert!(parsed.iter().flatten().all(|clause| !clause.terms.is_empty()));
        }
    }
}
