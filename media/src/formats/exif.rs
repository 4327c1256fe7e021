//! TIFF's directories of tags, and the Exif tags that every format keeps in them.

use super::{Found, maker};
use crate::orientation::{Orientation, Size};
use crate::reader::{Parsed, Span, optional};
use crate::{DateTag, Taken};

const ORIENTATION: u16 = 0x112;
const JPEG_OFFSET_AND_LENGTH: [u16; 2] = [0x201, 0x202];
const EXIF_DIRECTORY: u16 = 0x8769;
const MAKER_NOTE: u16 = 0x927c;
const PIXEL_SIZE: [u16; 2] = [0xa002, 0xa003];
/// Each date, then its own tags for the fraction of a second and for the offset.
const DATES: [(DateTag, [u16; 3]); 3] = [
    (DateTag::Original, [0x9003, 0x9291, 0x9011]),
    (DateTag::Digitized, [0x9004, 0x9292, 0x9012]),
    (DateTag::Modified, [0x132, 0x9290, 0x9010]),
];
const ENTRIES: u16 = 1000;
const ENTRY_BYTES: u64 = 12;
const TEXT_BYTES: u64 = 64;

/// A tag that is damaged is absent.
#[derive(Clone)]
pub(super) struct Directory<'a> {
    /// What its offsets count from.
    pub(super) base: Span<'a>,
    entries: Vec<(u16, Span<'a>)>,
    /// The offset of the next directory in its chain, or 0.
    pub(super) next: u32,
}

impl<'a> Directory<'a> {
    /// The first one of a TIFF structure.
    pub(super) fn first(tiff: Span<'a>) -> Parsed<Self> {
        let base = tiff.ordered_by(0)?;
        Self::at(base, base.u32(4)?)
    }

    /// One that is cut short has the entries that are whole, and offset 0 has none.
    pub(super) fn at(base: Span<'a>, offset: u32) -> Parsed<Self> {
        let mut directory = Self { base, entries: Vec::new(), next: 0 };
        if offset != 0 {
            optional(directory.read(offset.into()))?;
        }
        Ok(directory)
    }

    fn read(&mut self, offset: u64) -> Parsed {
        let count = u64::from(self.base.u16(offset)?.min(ENTRIES));
        for index in 0..count {
            let entry = self.base.part(offset + 2 + index * ENTRY_BYTES, ENTRY_BYTES)?;
            self.entries.push((entry.u16(0)?, entry));
        }
        self.next = self.base.u32(offset + 2 + count * ENTRY_BYTES)?;
        Ok(())
    }

    /// A tag's type and bytes.
    fn typed(&self, tag: u16) -> Parsed<Option<(u16, Span<'a>)>> {
        let Some(&(_, entry)) = self.entries.iter().find(|it| it.0 == tag) else { return Ok(None) };
        let kind = entry.u16(2)?;
        let length = u64::from(entry.u32(4)?) * width(kind);
        let value = match length {
            0..=4 => entry.part(8, length),
            _ => self.base.part(entry.u32(8)?.into(), length),
        };
        Ok(optional(value)?.map(|value| (kind, value)))
    }

    pub(super) fn value(&self, tag: u16) -> Parsed<Option<Span<'a>>> {
        Ok(self.typed(tag)?.map(|(_, value)| value))
    }

    /// Its first eight numbers. A fraction is rounded down.
    pub(super) fn numbers(&self, tag: u16) -> Parsed<Vec<u32>> {
        let Some((kind, value)) = self.typed(tag)? else { return Ok(Vec::new()) };
        let width = width(kind);
        let number = |at| match width {
            8 => Ok(value.u32(at)?.checked_div(value.u32(at + 4)?).unwrap_or(0)),
            _ => Ok(value.number(at, width)? as u32),
        };
        let numbers = (0..value.len() / width).take(8).map(|index| number(index * width));
        Ok(optional(numbers.collect())?.unwrap_or_default())
    }

    /// 0 if it is absent.
    pub(super) fn number(&self, tag: u16) -> Parsed<u32> {
        Ok(self.numbers(tag)?.first().copied().unwrap_or(0))
    }

    pub(super) fn size(&self, [width, height]: [u16; 2]) -> Parsed<Size> {
        Ok((self.number(width)?, self.number(height)?))
    }

    pub(super) fn child(&self, tag: u16) -> Parsed<Self> {
        Self::at(self.base, self.number(tag)?)
    }

    /// The one stretch that two tags give the offset and length of.
    pub(super) fn span(&self, [offset, length]: [u16; 2]) -> Parsed<Option<Span<'a>>> {
        match (&self.numbers(offset)?[..], &self.numbers(length)?[..]) {
            (&[offset], &[length]) => optional(self.base.part(offset.into(), length.into())),
            _ => Ok(None),
        }
    }

    pub(super) fn jpeg(&self) -> Parsed<Option<Span<'a>>> {
        self.span(JPEG_OFFSET_AND_LENGTH)
    }
}

fn width(kind: u16) -> u64 {
    match kind {
        3 | 8 => 2,
        4 | 9 | 11 | 13 => 4,
        5 | 10 | 12 => 8,
        _ => 1,
    }
}

pub(super) struct Exif<'a> {
    pub(super) first: Directory<'a>,
    exif: Directory<'a>,
}

impl<'a> Exif<'a> {
    /// Notes the dates and the orientation of a TIFF structure.
    pub(super) fn read(tiff: Span<'a>, found: &mut Found) -> Parsed<Self> {
        let first = Directory::first(tiff.after(b"Exif\0\0")?.unwrap_or(tiff))?;
        if let number @ 1.. = first.number(ORIENTATION)? {
            found.orientation = Orientation::from_exif(number);
        }
        let this = Self { exif: first.child(EXIF_DIRECTORY)?, first };
        for (tag, [date, fraction, zone]) in DATES {
            let taken = Taken::parse_exif(this.text(date)?, this.text(fraction)?, this.text(zone)?);
            found.offer(tag, taken);
        }
        if let Some(note) = this.maker_note()? {
            optional(maker::reconyx(note, found))?;
        }
        Ok(this)
    }

    /// Writers put these tags in either directory.
    fn text(&self, tag: u16) -> Parsed<&'a [u8]> {
        let Some(value) = self.exif.value(tag)?.or(self.first.value(tag)?) else { return Ok(&[]) };
        Ok(optional(value.first(TEXT_BYTES).bytes())?.unwrap_or_default())
    }

    pub(super) fn maker_note(&self) -> Parsed<Option<Span<'a>>> {
        self.exif.value(MAKER_NOTE)
    }

    pub(super) fn pixel_size(&self) -> Parsed<Size> {
        match self.exif.size(PIXEL_SIZE)? {
            (0, 0) => self.first.size(PIXEL_SIZE),
            size => Ok(size),
        }
    }

    /// Editors leave old thumbnails behind, so one is trusted only in a file as the camera wrote it.
    pub(super) fn fresh_thumbnail(&self, size: Size) -> Parsed<Option<Span<'a>>> {
        let [original, _, modified] = DATES.map(|(_, [date, ..])| date);
        let (original, modified) = (self.text(original)?, self.text(modified)?);
        if original.is_empty() || original != modified || self.pixel_size()? != size {
            return Ok(None);
        }
        Directory::at(self.first.base, self.first.next)?.jpeg()
    }
}
