//! The `key:value` items of a query.

use std::ops::RangeInclusive;

use bytesize::ByteSize;
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use crate::{Category, extension};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FileType {
    Category(Category),
    /// As [`extension`] returns it.
    Extension(String),
}

/// A file must pass every one. A range may be empty, and then nothing does.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Filters {
    /// Any of these, unless there are none.
    pub types: Vec<FileType>,
    pub excluded_types: Vec<FileType>,
    /// Below any of these, unless there are none. Paths as typed, with no slash at either end.
    pub folders: Vec<String>,
    /// Milliseconds since the Unix epoch.
    pub modified_ms: Option<RangeInclusive<i64>>,
    pub size_bytes: Option<RangeInclusive<u64>>,
}

impl FileType {
    fn parse(value: &str) -> Option<FileType> {
        let value = value.to_lowercase();
        match Category::named(value.strip_suffix('s').unwrap_or(&value)) {
            Some(category) => Some(FileType::Category(category)),
            None => extension(&format!("name.{value}")).map(FileType::Extension),
        }
    }

    fn includes(&self, name: &str) -> bool {
        match self {
            FileType::Category(category) => Category::of(name) == Some(*category),
            FileType::Extension(wanted) => extension(name).as_ref() == Some(wanted),
        }
    }
}

impl Filters {
    /// `None`, with nothing changed, if this is not a filter.
    pub(super) fn add(&mut self, key: &str, value: &str, negated: bool) -> Option<()> {
        match (key.to_ascii_lowercase().as_str(), negated) {
            ("type", false) => self.types.push(FileType::parse(value)?),
            ("type", true) => self.excluded_types.push(FileType::parse(value)?),
            ("in", false) if !value.is_empty() => self.folders.push(value.trim_matches('/').into()),
            ("after", false) => narrow(&mut self.modified_ms, start_ms(value)?..=i64::MAX),
            ("before", false) => narrow(&mut self.modified_ms, i64::MIN..=start_ms(value)? - 1),
            ("size", false) => narrow(&mut self.size_bytes, sizes(value)?),
            _ => return None,
        }
        Some(())
    }

    pub(crate) fn admit_type(&self, name: &str) -> bool {
        let among = |types: &[FileType]| types.iter().any(|kind| kind.includes(name));
        (self.types.is_empty() || among(&self.types)) && !among(&self.excluded_types)
    }
}

fn narrow<T: Ord + Copy>(range: &mut Option<RangeInclusive<T>>, to: RangeInclusive<T>) {
    let old = range.as_ref().unwrap_or(&to);
    *range = Some(*old.start().max(to.start())..=*old.end().min(to.end()));
}

/// An instant, or the start in UTC of a year, month or day. The year comes first, since
/// `01/02/2024` is one day to some people and another to the rest.
fn start_ms(value: &str) -> Option<i64> {
    if let Ok(instant) = value.parse::<Timestamp>() {
        return Some(instant.as_millisecond());
    }
    let mut fields = value.splitn(3, ['-', '/', '.']);
    let year = fields.next().filter(|year| year.len() == 4)?.parse().ok()?;
    let mut next = || fields.next().map_or(Some(1), |field| field.parse().ok());
    let date = Date::new(year, next()?, next()?).ok()?;
    Some(date.to_zoned_datetime(TimeZone::UTC).ok()?.timestamp().as_millisecond())
}

fn sizes(value: &str) -> Option<RangeInclusive<u64>> {
    let (comparison, size) = value.split_at(value.find(|c| !matches!(c, '<' | '>' | '='))?);
    let bytes = size.trim().parse::<ByteSize>().ok()?.as_u64();
    match comparison {
        ">" => Some(bytes.checked_add(1)?..=u64::MAX),
        ">=" => Some(bytes..=u64::MAX),
        "<" => Some(0..=bytes.checked_sub(1)?),
        "<=" => Some(0..=bytes),
        "=" | "" => Some(bytes..=bytes),
        _ => None,
    }
}
