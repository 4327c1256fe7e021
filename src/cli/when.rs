//! A moment as users type it.

use std::str::FromStr;

use anyhow::{Context, Error, Result};
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use tidemark_protocol::Time;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct When(pub(super) Time);

impl FromStr for When {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        parse(text, std::time::SystemTime::now().into(), &TimeZone::system()).map(Self)
    }
}

fn parse(text: &str, now: Time, zone: &TimeZone) -> Result<Time> {
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    if let Ok(time) = text.parse() {
        return Ok(time);
    }
    if let Ok(local) = text.replace('/', "-").parse::<DateTime>() {
        let timestamp = zone.to_ambiguous_timestamp(local).unambiguous();
        return Ok(timestamp
            .context("the clocks changed then; add an offset, such as +01:00")?
            .into());
    }
    // To humantime, a capital M is months. Nobody means that here.
    let lowered = text.to_lowercase();
    let span = humantime::parse_duration(lowered.trim_end_matches(" ago")).ok();
    span.map(|span| now - span).context(
        "expected a local time such as \"2026-03-04 10:11\", one with an offset such as \
        2026-03-04T10:11:12Z, or how long ago, such as 2h",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_moment_agree() {
        let zone = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        let (now, then) = ("2026-03-04T12:00:00Z".parse().unwrap(), "2026-03-03T23:00:00Z".parse());
        for text in [
            "2026-03-04",
            " 2026-03-04  00:00",
            "2026/03/04 00:00:00",
            "13h",
            "13 Hours ago",
            "780M",
        ] {
            assert_eq!(Ok(parse(text, now, &zone).unwrap()), then, "{text}");
        }
        for ambiguous in ["03/04/2026", "2026-10-25 02:30", "5"] {
            assert!(parse(ambiguous, now, &zone).is_err(), "{ambiguous}");
        }
    }
}
