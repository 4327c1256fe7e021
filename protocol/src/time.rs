use std::fmt;
use std::ops::{Add, Sub};
use std::str::FromStr;
use std::time::{Duration, SystemTime};

use jiff::Timestamp;

use crate::text::{ParseError, textual};

/// An instant, to the nanosecond. Instants outside the years 0 to 9999 are clamped, since RFC 3339
/// cannot spell them.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(Timestamp);

impl Time {
    const MIN: Timestamp = Timestamp::constant(-62_167_219_200, 0);

    pub fn from_unix_nanos(nanos: i128) -> Self {
        let nanos = nanos.clamp(Self::MIN.as_nanosecond(), Timestamp::MAX.as_nanosecond());
        Self(Timestamp::from_nanosecond(nanos).expect("clamped into range"))
    }

    pub fn from_unix_ms(ms: i64) -> Self {
        Self::from_unix_nanos(i128::from(ms) * 1_000_000)
    }

    pub fn unix_nanos(self) -> i128 {
        self.0.as_nanosecond()
    }

    /// Rounded down.
    pub fn unix_ms(self) -> i64 {
        self.unix_nanos().div_euclid(1_000_000) as i64
    }

    pub fn timestamp(self) -> Timestamp {
        self.0
    }

    /// `None` if this platform's clock cannot hold it.
    pub fn system_time(self) -> Option<SystemTime> {
        self.0.try_into().ok()
    }

    /// How long after `earlier` this is; zero if it is before.
    pub fn since(self, earlier: Time) -> Duration {
        self.0.duration_since(earlier.0).try_into().unwrap_or_default()
    }

    fn to_compact(self) -> (i64, i32) {
        (self.0.as_second(), self.0.subsec_nanosecond())
    }

    fn from_compact((seconds, nanos): (i64, i32)) -> Self {
        match Timestamp::new(seconds, nanos) {
            Ok(timestamp) => timestamp.into(),
            Err(_) => Self::from_unix_nanos(i128::from(seconds) * 1_000_000_000),
        }
    }
}

impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        Self::from_unix_nanos(self.unix_nanos() + span.as_nanos() as i128)
    }
}

impl Sub<Duration> for Time {
    type Output = Self;

    fn sub(self, span: Duration) -> Self {
        Self::from_unix_nanos(self.unix_nanos() - span.as_nanos() as i128)
    }
}

impl From<Timestamp> for Time {
    fn from(timestamp: Timestamp) -> Self {
        Self(timestamp.max(Self::MIN))
    }
}

impl From<SystemTime> for Time {
    fn from(time: SystemTime) -> Self {
        Self::from_unix_nanos(match time.duration_since(SystemTime::UNIX_EPOCH) {
            Ok(after) => after.as_nanos() as i128,
            Err(before) => -(before.duration().as_nanos() as i128),
        })
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for Time {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let expected = "an RFC 3339 time with an offset, such as 2026-03-04T10:11:12Z \
            (in a URL, write + as %2B)";
        text.trim().parse::<Timestamp>().map(Self::from).map_err(|_| ParseError { expected })
    }
}

textual!(Time, (i64, i32), "an RFC 3339 time");

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_file_time_survives_text_and_binary() {
        for nanos in [0, -1, -86_400_000_000_123, 5_000_000_000_000_000_001, i128::MAX, i128::MIN] {
            let time = Time::from_unix_nanos(nanos);
            assert_eq!(time.to_string().parse(), Ok(time));
            assert_eq!(Time::from_compact(time.to_compact()), time);
            assert_eq!(time.system_time().map(Time::from), Some(time));
        }
    }

    #[test]
    fn spellings_of_one_instant_agree() {
        let time: Time = "2026-03-04T10:11:12Z".parse().unwrap();
        for text in ["2026-03-04t10:11:12z", "2026-03-04 12:11:12+02:00", " 2026-03-04T10:11:12.0Z"]
        {
            assert_eq!(text.parse(), Ok(time), "{text}");
        }
        assert!("2026-03-04T10:11:12".parse::<Time>().is_err(), "no offset is ambiguous");
    }
}
