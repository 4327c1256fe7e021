use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Step<T> {
    Done(T),
    /// Add at least this range to the excerpt, and call again. It is not empty, and lies in the file.
    Need(Range<u64>),
}

impl<T> Step<T> {
    pub fn map<U>(self, change: impl FnOnce(T) -> U) -> Step<U> {
        match self {
            Self::Done(done) => Step::Done(change(done)),
            Self::Need(range) => Step::Need(range),
        }
    }
}

/// The parts of a file that have been fetched.
#[derive(Clone, Serialize, Deserialize)]
pub struct Excerpt {
    file_size: u64,
    /// In order. No two overlap or touch.
    parts: Vec<Part>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Part {
    offset: u64,
    #[serde(with = "serde_bytes")]
    bytes: Vec<u8>,
}

impl Part {
    fn end(&self) -> u64 {
        self.offset + self.bytes.len() as u64
    }

    /// `offset` must lie in this part, or at its end.
    fn extend(&mut self, offset: u64, bytes: &[u8]) {
        let known = (self.end() - offset) as usize;
        self.bytes.extend_from_slice(bytes.get(known..).unwrap_or_default());
    }
}

impl Excerpt {
    pub fn new(file_size: u64) -> Self {
        Self { file_size, parts: Vec::new() }
    }

    /// Parts may come in any order, and overlap. Bytes past the file's end are dropped.
    pub fn add(&mut self, offset: u64, bytes: &[u8]) {
        let bytes =
            &bytes[..self.file_size.saturating_sub(offset).min(bytes.len() as u64) as usize];
        if bytes.is_empty() {
            return;
        }
        let at = self.parts.partition_point(|part| part.end() < offset);
        if self.parts.get(at).is_none_or(|part| part.offset > offset) {
            self.parts.insert(at, Part { offset, bytes: Vec::new() });
        }
        self.parts[at].extend(offset, bytes);
        while self.parts.get(at + 1).is_some_and(|next| next.offset <= self.parts[at].end()) {
            let next = self.parts.remove(at + 1);
            self.parts[at].extend(next.offset, &next.bytes);
        }
    }

    /// How many bytes it holds.
    pub fn len(&self) -> u64 {
        self.parts.iter().map(|part| part.bytes.len() as u64).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.parts.is_empty()
    }

    pub fn file_size(&self) -> u64 {
        self.file_size
    }

    /// The file, if it holds all of it.
    pub fn whole(&self) -> Option<&[u8]> {
        self.get(&(0..self.file_size))
    }

    pub(crate) fn get(&self, range: &Range<u64>) -> Option<&[u8]> {
        if range.is_empty() {
            return Some(&[]);
        }
        let part = self.parts.get(self.parts.partition_point(|part| part.end() < range.end))?;
        let start = range.start.checked_sub(part.offset)?;
        Some(&part.bytes[start as usize..(range.end - part.offset) as usize])
    }

    /// `range`, less what is already held at its start.
    pub(crate) fn lacking(&self, range: &Range<u64>) -> Range<u64> {
        let held = self.parts.iter().find(|part| (part.offset..part.end()).contains(&range.start));
        held.map_or(range.start, Part::end)..range.end
    }
}

/// Leaves out the bytes, which are a user's.
impl fmt::Debug for Excerpt {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ranges: Vec<_> = self.parts.iter().map(|part| part.offset..part.end()).collect();
        write!(formatter, "{ranges:?} of {} bytes", self.file_size)
    }
}
