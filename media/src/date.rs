//! Dates as files write them. One is kept or refused whole, by rules that need no clock.

use std::ops::RangeInclusive;

use jiff::civil::DateTime;
use serde::{Deserialize, Serialize};

const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);
/// From the first photograph to the end of 2099.
const PLAUSIBLE_MS: RangeInclusive<i64> = -4_544_208_000_000..=4_102_444_799_999;
/// The starts of 1904, 1970 and 1980, which are what a clock that was never set says.
const UNSET_MS: [i64; 3] = [-2_082_844_800_000, 0, 315_532_800_000];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Taken {
    /// Local wall-clock time, as milliseconds since 1970-01-01T00:00 of that same clock.
    pub local_ms: i64,
    /// East of UTC. It is 0 where a file gives only UTC.
    pub offset_minutes: Option<i16>,
}

/// Which tag served. Of those that a file has, the first in this order does.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum DateTag {
    /// Exif's `DateTimeOriginal`.
    Original,
    /// A video's `com.apple.quicktime.creationdate`.
    AppleCreation,
    /// XMP's `exif:DateTimeOriginal`.
    XmpOriginal,
    /// A camera maker's own record.
    Maker,
    /// Exif's `DateTimeDigitized`.
    Digitized,
    /// XMP's `xmp:CreateDate` or `photoshop:DateCreated`, PNG's `Creation Time`, a video's `©day`.
    Created,
    /// A video's header, which is in UTC.
    VideoHeader,
    /// Exif's `DateTime`. Editors rewrite it, yet some cameras write no other.
    Modified,
}

impl Taken {
    fn new(local_ms: i64, offset_minutes: Option<i16>) -> Option<Self> {
        let utc_ms = local_ms.checked_sub(i64::from(offset_minutes.unwrap_or(0)) * 60_000)?;
        let is_set = !UNSET_MS.contains(&local_ms) && !UNSET_MS.contains(&utc_ms);
        (is_set && PLAUSIBLE_MS.contains(&local_ms)).then_some(Self { local_ms, offset_minutes })
    }

    /// From milliseconds since 1970 in UTC, such as a file's mtime.
    pub fn of_instant(ms: i64) -> Option<Self> {
        Self::new(ms, Some(0))
    }

    /// From seconds since 1970 on the local clock.
    pub(crate) fn local(seconds: i64) -> Option<Self> {
        Self::new(seconds.checked_mul(1000)?, None)
    }

    pub(crate) fn utc(seconds: i64, offset_minutes: i16) -> Option<Self> {
        let seconds = seconds.checked_add(i64::from(offset_minutes) * 60)?;
        Self::new(seconds.checked_mul(1000)?, Some(offset_minutes))
    }

    /// From year, month, day, hour, minute and second.
    pub(crate) fn civil(fields: [u16; 6], ms: u16, offset_minutes: Option<i16>) -> Option<Self> {
        let small = |index: usize| i8::try_from(fields[index]).ok();
        let year = i16::try_from(fields[0]).ok()?;
        let time = DateTime::new(year, small(1)?, small(2)?, small(3)?, small(4)?, small(5)?, 0);
        let whole = Self::new(time.ok()?.duration_since(EPOCH).as_secs() * 1000, offset_minutes)?;
        Some(Self { local_ms: whole.local_ms + i64::from(ms), ..whole })
    }

    /// `2021:03:04 10:11:12` or ISO 8601, down to the day at least.
    pub(crate) fn parse(text: &[u8]) -> Option<Self> {
        Self::parse_exif(text, b"", b"")
    }

    /// The same, with the tags that Exif keeps beside a date. Those are ignored if unreadable.
    pub(crate) fn parse_exif(text: &[u8], fraction: &[u8], zone: &[u8]) -> Option<Self> {
        let mut text = Digits(text.trim_ascii_start());
        let year = text.take(4)?;
        let (month, day) = (text.after(b":-/", 2)?, text.after(b":-/", 2)?);
        let mut time = [0; 3];
        if let Some(hour) = text.after(b" T", 2) {
            time = [hour, text.after(b":", 2)?, text.after(b":", 2).unwrap_or(0)];
        }
        let mut ms = Digits(fraction.trim_ascii_start()).milliseconds();
        if text.skip(b".") {
            ms = text.milliseconds();
        }
        let offset_minutes = offset_minutes(text.0).or_else(|| offset_minutes(zone));
        Self::civil([year, month, day, time[0], time[1], time[2]], ms, offset_minutes)
    }

    /// `Thu, 04 Mar 2021 10:11:12 +0100`.
    pub(crate) fn parse_rfc_2822(text: &[u8]) -> Option<Self> {
        let time = jiff::fmt::rfc2822::DateTimeParser::new().parse_zoned_datetime(text).ok()?;
        Self::utc(time.timestamp().as_second(), (time.offset().seconds() / 60) as i16)
    }
}

/// `Z`, `+01`, `+0100` or `+01:00`.
pub(crate) fn offset_minutes(text: &[u8]) -> Option<i16> {
    let (sign, mut text) = match text.trim_ascii_start().split_first()? {
        (b'Z', _) => return Some(0),
        (b'+', rest) => (1, Digits(rest)),
        (b'-', rest) => (-1, Digits(rest)),
        _ => return None,
    };
    let hours = text.take(2)?;
    text.skip(b":");
    let minutes = text.take(2).unwrap_or(0);
    (minutes < 60 && hours * 60 + minutes <= 14 * 60).then(|| sign * (hours * 60 + minutes) as i16)
}

/// The rest of a text. What does not match is not consumed.
#[derive(Clone, Copy)]
pub(crate) struct Digits<'a>(pub(crate) &'a [u8]);

impl Digits<'_> {
    /// How many digits come next.
    pub(crate) fn run(self) -> usize {
        self.0.iter().take_while(|byte| byte.is_ascii_digit()).count()
    }

    /// A number of exactly `count` digits, which is at most four.
    pub(crate) fn take(&mut self, count: usize) -> Option<u16> {
        let (digits, rest) = self.0.split_at_checked(count).filter(|_| self.run() >= count)?;
        self.0 = rest;
        Some(digits.iter().fold(0, |number, digit| number * 10 + u16::from(digit - b'0')))
    }

    /// One byte, if it is among `any`.
    pub(crate) fn skip(&mut self, any: &[u8]) -> bool {
        let matches = self.0.first().is_some_and(|byte| any.contains(byte));
        self.0 = &self.0[usize::from(matches)..];
        matches
    }

    /// A separator, then a number.
    pub(crate) fn after(&mut self, any: &[u8], count: usize) -> Option<u16> {
        let mut rest = *self;
        let number = rest.skip(any).then(|| rest.take(count))??;
        *self = rest;
        Some(number)
    }

    /// The digits of a fraction of a second, however many.
    pub(crate) fn milliseconds(&mut self) -> u16 {
        let ms = [100, 10, 1].iter().map(|unit| unit * self.take(1).unwrap_or(0)).sum();
        self.0 = &self.0[self.run()..];
        ms
    }
}
