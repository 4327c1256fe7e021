//! What a file's name says.

use serde::{Deserialize, Serialize};

use crate::Taken;
use crate::date::Digits;

const PHOTOS: &str = "3fr arw avif bmp cr2 cr3 dng erf gif heic heif hif jfif jpe jpeg jpg jxl \
                      nef nrw orf pef png raf rw2 rwl sr2 srw tif tiff webp";
const VIDEOS: &str = "3g2 3gp avi m2ts m4v mkv mov mp4 mpeg mpg mts webm wmv";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Kind {
    Photo,
    Video,
}

impl Kind {
    /// By extension, in any case. `._x.jpg` is macOS's note about a photo, and no photo.
    pub fn of_name(name: &str) -> Option<Kind> {
        let (_, extension) = name.rsplit_once('.').filter(|_| !name.starts_with("._"))?;
        let is_in = |list: &str| list.split(' ').any(|it| it.eq_ignore_ascii_case(extension));
        is_in(PHOTOS).then_some(Kind::Photo).or_else(|| is_in(VIDEOS).then_some(Kind::Video))
    }
}

/// The first date in a name, written year first. With no time beside it, it is midnight.
pub fn date_in_name(name: &str) -> Option<Taken> {
    let bytes = name.as_bytes();
    // A Pixel names its files in UTC.
    let offset_minutes = name.starts_with("PXL_").then_some(0);
    (0..bytes.len()).find_map(|at| {
        let (before, rest) = bytes.split_at(at);
        if !rest[0].is_ascii_digit() || ends_inside_an_id(before) {
            return None;
        }
        let mut text = Digits(rest);
        let is_compact = text.run() > 4;
        let [year, month, day] = date(&mut text)?;
        let taken = |[hour, minute, second, ms]: [u16; 4]| {
            Taken::civil([year, month, day, hour, minute, second], ms, offset_minutes)
        };
        match time(text) {
            Some(time) => taken(time),
            None if text.run() > 0 || is_compact && goes_on_like_an_id(text) => None,
            None => taken([0; 4]),
        }
    })
}

fn date(text: &mut Digits) -> Option<[u16; 3]> {
    let run = text.run();
    let year = text.take(4)?;
    match run {
        4 => {
            let separator = text.0.get(..1).filter(|it| b"-_. ".contains(&it[0]))?;
            Some([year, text.after(separator, 2)?, text.after(separator, 2)?])
        }
        // Bare digits are weaker evidence, so fewer years are believed.
        8 | 14 | 17 if (1900..2070).contains(&year) => Some([year, text.take(2)?, text.take(2)?]),
        _ => None,
    }
}

/// Hour, minute, second and millisecond, from what follows a date.
fn time(mut text: Digits) -> Option<[u16; 4]> {
    const SEPARATORS: &[u8] = b"-_.: hm";
    // "at", "um", "à" and the like, in a screenshot's name.
    let gap = text.0.iter().take(8).position(u8::is_ascii_digit)?;
    let is_word = gap > 2 && text.0[0] == b' ' && text.0[gap - 1] == b' ';
    if !is_word && !text.0[..gap].iter().all(|byte| b"-_. T".contains(byte)) {
        return None;
    }
    text.0 = &text.0[gap..];
    let [hour, minute, second] = match text.run() {
        6 | 9 => [text.take(2)?, text.take(2)?, text.take(2)?],
        run @ (1 | 2) => [text.take(run)?, text.after(SEPARATORS, 2)?, text.after(SEPARATORS, 2)?],
        _ => return None,
    };
    // After a dash or an underscore, three digits are as often a counter. Either keeps the order.
    text.skip(b"-_.");
    let ms = if text.run() == 3 { text.milliseconds() } else { 0 };
    let rest = text.0.strip_prefix("\u{202f}".as_bytes()).unwrap_or(text.0).trim_ascii_start();
    let hour = match rest {
        [half @ (b'A' | b'P'), b'M', after @ ..]
            if hour <= 12 && !after.first().is_some_and(u8::is_ascii_alphabetic) =>
        {
            hour % 12 + if *half == b'P' { 12 } else { 0 }
        }
        _ => hour,
    };
    (hour < 24 && minute < 60 && second < 60).then_some([hour, minute, second, ms])
}

/// In the middle of a number, or of a hash.
fn ends_inside_an_id(before: &[u8]) -> bool {
    let word = before.rsplit(|byte| !byte.is_ascii_alphanumeric()).next().unwrap_or_default();
    word.last().is_some_and(u8::is_ascii_digit)
        || !word.is_empty() && word.iter().all(u8::is_ascii_hexdigit)
}

/// Eight digits also begin hashes, UUIDs, and the numbers that social networks give to photos.
fn goes_on_like_an_id(mut text: Digits) -> bool {
    let mut words = text.0.split(|byte| !byte.is_ascii_alphanumeric());
    let is_hex = |word: &[u8]| word.iter().all(u8::is_ascii_hexdigit);
    let joined = words.next().unwrap_or_default();
    let is_hash = joined.len() > 1 && is_hex(joined);
    let is_uuid = words.take(3).filter(|word| word.len() == 4 && is_hex(word)).count() == 3;
    is_hash || is_uuid || text.skip(b"-_") && text.run() > 6
}
