//! Time as a wall clock shows it, by which photos are filed. No zone enters into any of it.

use std::fmt;
use std::str::FromStr;

use jiff::civil::{self, Date, DateTime};
use jiff::{SignedDuration, Span};

use crate::text::{ParseError, textual};

pub const DAY_MS: i64 = 24 * 60 * 60 * 1000;

const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct LocalTime {
    /// Since that same clock showed the start of 1970.
    pub ms: i64,
    /// East of UTC, if known. It is only shown.
    pub offset_minutes: Option<i16>,
}

impl LocalTime {
    pub fn day(self) -> i64 {
        self.ms.div_euclid(DAY_MS)
    }

    pub fn civil(self) -> DateTime {
        EPOCH.saturating_add(SignedDuration::from_millis(self.ms))
    }

    fn to_compact(self) -> (i64, Option<i16>) {
        (self.ms, self.offset_minutes)
    }

    fn from_compact((ms, offset_minutes): (i64, Option<i16>)) -> Self {
        Self { ms, offset_minutes }
    }
}

fn ms_of(time: DateTime) -> i64 {
    time.duration_since(EPOCH).as_millis() as i64
}

impl fmt::Display for LocalTime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.civil())?;
        let Some(offset) = self.offset_minutes else { return Ok(()) };
        let (sign, minutes) = (if offset < 0 { '-' } else { '+' }, offset.unsigned_abs());
        write!(f, "{sign}{:02}:{:02}", minutes / 60, minutes % 60)
    }
}

impl FromStr for LocalTime {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let parse = || {
            let sign = text.rfind(['+', '-']).filter(|at| *at > "2021-03-04".len());
            let (time, offset) = text.split_at(sign.unwrap_or(text.len()));
            let offset_minutes = match offset {
                "" => None,
                _ => offset
                    .replace(':', "")
                    .parse()
                    .map(|it: i16| Some(it / 100 * 60 + it % 100))
                    .ok()?,
            };
            Some(Self { ms: ms_of(time.parse().ok()?), offset_minutes })
        };
        parse().ok_or(ParseError { expected: "a local time, such as 2021-03-04T10:11:12" })
    }
}

textual!(
    LocalTime,
    (i64, Option<i16>),
    "local wall-clock time, with an offset only if it is known"
);

/// A stretch of local time, with both its ends. As text it is a year, a month, a day or a moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Period {
    pub first_ms: i64,
    pub last_ms: i64,
}

impl Period {
    pub const ALWAYS: Self = Self { first_ms: i64::MIN, last_ms: i64::MAX - 1 };

    /// From the start of one to the end of the other.
    pub fn between(from: Option<Self>, to: Option<Self>) -> Self {
        let [from, to] = [from, to].map(|end| end.unwrap_or(Self::ALWAYS));
        Self { first_ms: from.first_ms, last_ms: to.last_ms }
    }

    /// Its ends as text that reads back the same. One that is open gives none.
    pub fn ends(self) -> [Option<String>; 2] {
        let spell = |ms: i64, open: i64| {
            (ms != open).then(|| format!("{:.3}", LocalTime { ms, offset_minutes: None }.civil()))
        };
        [spell(self.first_ms, Self::ALWAYS.first_ms), spell(self.last_ms, Self::ALWAYS.last_ms)]
    }

    fn parse(text: &str) -> Option<Self> {
        let (date, time) = text.split_once(['T', 't', ' ']).unwrap_or((text, ""));
        let parts = Vec::from_iter(date.split(['-', '/', '.', ':']));
        let year = parts[0].parse().ok().filter(|_| parts[0].len() == 4)?;
        let part = |at: usize| parts.get(at).map_or(Some(1), |part| part.parse().ok());
        let date = Date::new(year, part(1)?, part(2)?).ok()?;

        // In a URL, the plus of an offset arrives as a space.
        let time = time.trim_start();
        let end = time.find(['+', '-', 'Z', 'z', ' ']).unwrap_or(time.len());
        let (clock, offset) = time.split_at(end);
        offset.chars().all(|it| it.is_ascii_digit() || "+-:Zz ".contains(it)).then_some(())?;
        let (clock, length) = match (parts.len(), clock.len()) {
            (1, 0) => (civil::Time::MIN, Span::new().years(1)),
            (2, 0) => (civil::Time::MIN, Span::new().months(1)),
            (3, 0) => (civil::Time::MIN, Span::new().days(1)),
            (3, 5) => (clock.parse().ok()?, Span::new().minutes(1)),
            (3, 8) => (clock.parse().ok()?, Span::new().seconds(1)),
            (3, 10..) => (clock.parse().ok()?, Span::new().milliseconds(1)),
            _ => return None,
        };
        let start = date.to_datetime(clock);
        Some(Self { first_ms: ms_of(start), last_ms: ms_of(start.saturating_add(length)) - 1 })
    }
}

impl FromStr for Period {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let expected = "a date, year first: 2021, 2021-03, 2021-03-04 or 2021-03-04T10:11:12";
        Self::parse(text.trim()).ok_or(ParseError { expected })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_local_time_keeps_its_spelling() {
        for text in
            ["1958-07-01T23:04:00", "2021-03-04T16:09:00.12-08:00", "2050-01-01T00:00:00-00:30"]
        {
            assert_eq!(text.parse::<LocalTime>().unwrap().to_string(), text);
        }
        let before_1970: LocalTime = "1969-12-31T23:59:59.999+05:45".parse().unwrap();
        assert_eq!((before_1970.to_compact(), before_1970.day()), ((-1, Some(345)), -1));
    }

    #[test]
    fn a_period_is_as_long_as_its_last_field() {
        for (texts, first, last) in [
            (&["2020", " 2020 "][..], "2020-01-01T00:00:00.000", "2020-12-31T23:59:59.999"),
            (&["2020-02", "2020/2"], "2020-02-01T00:00:00.000", "2020-02-29T23:59:59.999"),
            (
                &["2020-02-03", "2020.2.3", "2020:02:03"],
                "2020-02-03T00:00:00.000",
                "2020-02-03T23:59:59.999",
            ),
            (
                &["2020-02-03  10:11", "2020-02-03t10:11Z"],
                "2020-02-03T10:11:00.000",
                "2020-02-03T10:11:59.999",
            ),
            (
                &["2020-02-03T10:11:12.5 08:00"],
                "2020-02-03T10:11:12.500",
                "2020-02-03T10:11:12.500",
            ),
        ] {
            for text in texts {
                let period: Period = text.parse().unwrap();
                assert_eq!(period.ends(), [first, last].map(|it| Some(it.to_owned())), "{text}");
                assert_eq!(Period::between(first.parse().ok(), last.parse().ok()), period);
            }
        }
        for unclear in ["", "03/04/2020", "20", "2020-13", "2020-02-30", "2020-02-03 10:11 PM"] {
            assert!(unclear.parse::<Period>().is_err(), "{unclear}");
        }
    }
}
