//! How parsers read an excerpt. A parser starts afresh at each step, and stops at the first bytes
//! that are missing. A window looks ahead of a read, so a header's fields are read in order.
//!
//! The budget is charged for the windows that a caller who adds no more than asked would fetch. So
//! a parser gives up at the same point, however much the excerpt happens to hold.

use std::cell::{Cell, RefCell};
use std::ops::Range;

use crate::Excerpt;

/// What a first excerpt should hold: enough for the metadata of most photos.
pub const HEAD_BYTES: u64 = 128 << 10;
/// The most ranges that [`crate::probe`] asks for, the head included.
pub const PROBE_STEPS: usize = 32;
/// The most bytes in all those ranges.
pub const PROBE_BYTES: u64 = 32 << 20;
const WINDOW_BYTES: u64 = 64 << 10;
const LARGEST_WINDOW_BYTES: u64 = 2 << 20;
/// Ends any loop that a file's offsets describe.
const READS: u32 = 200_000;

#[derive(Debug)]
pub(crate) enum Stop {
    Need(Range<u64>),
    /// The structure is damaged or cut short, or the budget is spent.
    End,
}

pub(crate) type Parsed<T = ()> = Result<T, Stop>;

/// Lets the parser go on after a damaged part, though not after a missing one.
pub(crate) fn optional<T>(parsed: Parsed<T>) -> Parsed<Option<T>> {
    match parsed {
        Err(Stop::End) => Ok(None),
        other => other.map(Some),
    }
}

pub(crate) struct Reader<'a> {
    excerpt: &'a Excerpt,
    windows: RefCell<Vec<Range<u64>>>,
    reads: Cell<u32>,
}

impl<'a> Reader<'a> {
    pub(crate) fn new(excerpt: &'a Excerpt) -> Self {
        let head = 0..HEAD_BYTES.min(excerpt.file_size());
        Self { excerpt, windows: RefCell::new(vec![head]), reads: Cell::new(0) }
    }

    pub(crate) fn file(&self) -> Span<'_> {
        Span { reader: self, start: 0, end: self.excerpt.file_size(), is_little_endian: false }
    }

    fn read(&self, range: Range<u64>) -> Parsed<&'a [u8]> {
        self.reads.set(self.reads.get() + 1);
        if self.reads.get() > READS {
            return Err(Stop::End);
        }
        let window = self.window(&range)?;
        let lacking = || Stop::Need(self.excerpt.lacking(&window));
        self.excerpt.get(&range).ok_or_else(lacking)
    }

    fn window(&self, range: &Range<u64>) -> Parsed<Range<u64>> {
        let mut windows = self.windows.borrow_mut();
        if let Some(it) = windows.iter().find(|it| it.start <= range.start && range.end <= it.end) {
            return Ok(it.clone());
        }
        // A parser that walks on through the file gets ever larger windows.
        let last = &windows[windows.len() - 1];
        let is_walking =
            range.start >= last.start && range.start.abs_diff(last.end) <= WINDOW_BYTES;
        let ahead = if is_walking { 2 * (last.end - last.start) } else { WINDOW_BYTES };
        let ahead = range.start.saturating_add(ahead.min(LARGEST_WINDOW_BYTES));
        // One at the file's end reaches back instead, where a last directory has its values.
        let end = range.end.max(ahead).min(self.excerpt.file_size());
        let window = range.start.min(end.saturating_sub(WINDOW_BYTES))..end;
        let spent: u64 = windows.iter().map(|it| it.end - it.start).sum();
        if windows.len() == PROBE_STEPS || window.end - window.start > PROBE_BYTES - spent {
            return Err(Stop::End);
        }
        windows.push(window.clone());
        Ok(window)
    }
}

/// A stretch of the file, which need not have been fetched. Offsets count from its start.
#[derive(Clone, Copy)]
pub(crate) struct Span<'a> {
    reader: &'a Reader<'a>,
    start: u64,
    end: u64,
    is_little_endian: bool,
}

impl<'a> Span<'a> {
    pub(crate) fn len(self) -> u64 {
        self.end - self.start
    }

    /// Where it lies in the file.
    pub(crate) fn range(self) -> Range<u64> {
        self.start..self.end
    }

    pub(crate) fn little_endian(self, is_little_endian: bool) -> Self {
        Self { is_little_endian, ..self }
    }

    /// Takes the byte order from a mark at `at`: `II` or `MM`.
    pub(crate) fn ordered_by(self, at: u64) -> Parsed<Self> {
        match &self.array(at)? {
            mark @ (b"II" | b"MM") => Ok(self.little_endian(mark == b"II")),
            _ => Err(Stop::End),
        }
    }

    pub(crate) fn part(self, at: u64, length: u64) -> Parsed<Self> {
        let end = at.checked_add(length).filter(|&end| end <= self.len()).ok_or(Stop::End)?;
        Ok(Self { start: self.start + at, end: self.start + end, ..self })
    }

    pub(crate) fn skip(self, length: u64) -> Parsed<Self> {
        self.part(length, self.len().saturating_sub(length))
    }

    /// Its first `length` bytes, or all of it if it is shorter.
    pub(crate) fn first(self, length: u64) -> Self {
        Self { end: self.start + length.min(self.len()), ..self }
    }

    pub(crate) fn to_end_of_file(self) -> Self {
        Self { end: self.reader.excerpt.file_size(), ..self }
    }

    pub(crate) fn bytes(self) -> Parsed<&'a [u8]> {
        self.reader.read(self.range())
    }

    /// What follows `prefix`, if it starts with that.
    pub(crate) fn after(self, prefix: &[u8]) -> Parsed<Option<Self>> {
        let length = prefix.len() as u64;
        (self.first(length).bytes()? == prefix).then(|| self.skip(length)).transpose()
    }

    pub(crate) fn array<const N: usize>(self, at: u64) -> Parsed<[u8; N]> {
        self.part(at, N as u64)?.bytes()?.try_into().map_err(|_| Stop::End)
    }

    /// An unsigned number of up to eight bytes.
    pub(crate) fn number(self, at: u64, length: u64) -> Parsed<u64> {
        let bytes = self.part(at, length)?.bytes()?.iter();
        let push = |number: u64, &byte: &u8| number << 8 | u64::from(byte);
        Ok(if self.is_little_endian { bytes.rfold(0, push) } else { bytes.fold(0, push) })
    }

    pub(crate) fn u16(self, at: u64) -> Parsed<u16> {
        Ok(self.number(at, 2)? as u16)
    }

    pub(crate) fn u32(self, at: u64) -> Parsed<u32> {
        Ok(self.number(at, 4)? as u32)
    }
}
