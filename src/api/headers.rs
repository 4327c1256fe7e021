//! Headers that REST, tus and WebDAV read or write alike.

use axum::http::HeaderMap;
use axum::http::header::{CONTENT_ENCODING, CONTENT_RANGE};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::fmt::rfc2822::{DateTimeParser, DateTimePrinter};
use jiff::{SignedDuration, Timestamp};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC};
use tidemark_protocol::{Code, Problem, Time};

use crate::service::{Checksum, Result};

/// What a path in a URL escapes.
pub(crate) const IN_PATH: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// Ignoring either header would store something that the sender did not mean.
pub(crate) fn check_plain(headers: &HeaderMap) -> Result<()> {
    if headers.contains_key(CONTENT_RANGE)
        || headers.get(CONTENT_ENCODING).is_some_and(|coding| coding != "identity")
    {
        let detail = "send the content as it is, with no Content-Range or Content-Encoding";
        return Err(Problem::new(Code::InvalidRequest, detail));
    }
    Ok(())
}

pub(crate) fn content_digest(headers: &HeaderMap) -> Result<Option<Checksum>> {
    let Some(header) = headers.get("content-digest") else { return Ok(None) };
    let mut digests = header
        .to_str()
        .unwrap_or_default()
        .split(',')
        .filter_map(|digest| digest.trim().split_once('='));
    let sha256 = digests.find(|(algorithm, _)| algorithm.eq_ignore_ascii_case("sha-256"));
    match sha256.and_then(|(_, digest)| STANDARD.decode(digest.trim_matches(':')).ok()) {
        Some(digest) => Ok(Some(Checksum::sha256(digest))),
        None => {
            Err(Problem::new(Code::InvalidRequest, "Content-Digest must hold sha-256=:BASE64:"))
        }
    }
}

pub(crate) fn number(headers: &HeaderMap, name: &str) -> Result<Option<u64>> {
    let Some(value) = headers.get(name) else { return Ok(None) };
    match value.to_str().ok().and_then(|text| text.parse().ok()) {
        None => Err(Problem::new(Code::InvalidRequest, format!("{name} must be a whole number"))),
        number => Ok(number),
    }
}

pub(crate) fn http_date(time: Time) -> Option<String> {
    DateTimePrinter::new().timestamp_to_rfc9110_string(&time.timestamp()).ok()
}

pub(crate) fn parse_http_date(text: &str) -> Option<Time> {
    DateTimeParser::new().relaxed_weekday(true).parse_timestamp(text).ok().map(Time::from)
}

/// Clients write an mtime in any of three ways.
pub(crate) fn parse_mtime(text: &str) -> Result<Time> {
    let text = text.trim();
    let span = text.parse().ok().and_then(|it| SignedDuration::try_from_secs_f64(it).ok());
    let time = span
        .and_then(|span| Timestamp::from_duration(span).ok())
        .map(Time::from)
        .or_else(|| text.parse().ok());
    time.or_else(|| parse_http_date(text)).ok_or_else(|| {
        let detail = "an mtime must be seconds since 1970, an RFC 3339 time or an HTTP date";
        Problem::new(Code::InvalidRequest, detail)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_mtime_has_three_spellings() {
        for (text, ms) in [
            ("981173106", 981_173_106_000),
            ("981173106.5", 981_173_106_500),
            ("-86400", -86_400_000),
            ("0", 0),
            ("2001-02-03T04:05:06Z", 981_173_106_000),
            ("Sat, 03 Feb 2001 04:05:06 GMT", 981_173_106_000),
        ] {
            assert_eq!(parse_mtime(text), Ok(Time::from_unix_ms(ms)), "{text}");
        }
        // The last is in milliseconds.
        for text in ["", "soon", "1h 2", "NaN", "981173106000"] {
            assert!(parse_mtime(text).is_err(), "{text}");
        }
    }
}
