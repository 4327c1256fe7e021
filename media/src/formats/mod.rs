//! One parser for each container. Each notes what it meets in a [`Found`], and decodes no pixel.

mod boxes;
mod exif;
pub(crate) mod heif;
mod jpeg;
mod maker;
mod movie;
mod png;
mod tiff;
mod webp;
mod xmp;

use std::ops::Range;

use crate::orientation::{Orientation, Size};
use crate::reader::{Parsed, Reader, Span, Stop};
use crate::{DateTag, Excerpt, Facts, Step, Taken};

#[derive(Default)]
pub(crate) struct Found {
    /// As stored.
    pub(crate) size: Size,
    pub(crate) orientation: Orientation,
    taken: Option<(Taken, DateTag)>,
    duration_ms: Option<u64>,
    /// The main picture, if it can be decoded, and the previews that may stand in for it.
    pub(crate) pictures: Vec<Picture>,
}

#[derive(Clone)]
pub(crate) struct Picture {
    pub(crate) codec: Codec,
    /// All that its decoder reads, beyond what the survey did.
    pub(crate) range: Range<u64>,
    /// As stored.
    pub(crate) size: Size,
    pub(crate) orientation: Orientation,
}

#[derive(Clone)]
pub(crate) enum Codec {
    Jpeg,
    Png,
    WebP,
    Gif,
    Tiff,
    /// An item of the HEIF `meta` box that lies at this range.
    Hevc(u32, Range<u64>),
}

impl Found {
    pub(crate) fn facts(&self) -> Facts {
        let is_known = self.size.0 > 0 && self.size.1 > 0;
        let (width, height) = if is_known { self.orientation.apply(self.size) } else { (0, 0) };
        Facts {
            width,
            height,
            orientation: if is_known { self.orientation.exif() } else { 0 },
            taken: self.taken,
            duration_ms: self.duration_ms,
            has_preview: self.pictures.iter().any(Picture::is_within_limits),
        }
    }

    fn offer(&mut self, tag: DateTag, taken: Option<Taken>) {
        if self.taken.is_none_or(|(_, best)| tag < best) {
            self.taken = taken.map(|taken| (taken, tag)).or(self.taken);
        }
    }

    /// The whole file is the picture.
    fn add_main(&mut self, codec: Codec, file: Span) {
        let (size, orientation) = (self.size, self.orientation);
        self.pictures.push(Picture { codec, range: file.range(), size, orientation });
    }
}

pub(crate) fn survey(excerpt: &Excerpt) -> Step<Found> {
    let mut found = Found::default();
    match by_signature(Reader::new(excerpt).file(), &mut found) {
        Ok(()) | Err(Stop::End) => Step::Done(found),
        Err(Stop::Need(range)) => Step::Need(range),
    }
}

fn by_signature(file: Span, found: &mut Found) -> Parsed {
    let signature = file.array::<12>(0)?;
    match (&signature[..4], &signature[4..8], &signature[8..]) {
        ([0xff, 0xd8, 0xff, _], ..) => jpeg::read(file, found),
        (b"\x89PNG", ..) => png::read(file, found),
        (b"RIFF", _, b"WEBP") => webp::read(file, found),
        (b"GIF8", ..) => gif(file.little_endian(true), found),
        (b"II*\0" | b"MM\0*" | b"IIRO" | b"IIRS" | b"MMOR" | b"IIU\0", ..) => {
            tiff::read(file, found)
        }
        (b"FUJI", b"FILM", b"CCD-") => maker::raf(file, found),
        (_, b"ftyp", b"crx ") => maker::cr3(file, found),
        (_, b"ftyp", _) if heif::has_brand(file)? => heif::read(file, found),
        (_, b"ftyp" | b"moov" | b"mdat" | b"wide" | b"free" | b"skip" | b"pnot", _) => {
            movie::read(file, found)
        }
        _ => Ok(()),
    }
}

fn gif(file: Span, found: &mut Found) -> Parsed {
    found.size = (file.u16(6)?.into(), file.u16(8)?.into());
    found.add_main(Codec::Gif, file);
    Ok(())
}

fn area((width, height): Size) -> u64 {
    u64::from(width) * u64::from(height)
}

/// Whether a preview shows the whole picture, with no bars beside it.
fn has_same_shape(preview: Size, main: Size) -> bool {
    let (wide, high) = (area((preview.0, main.1)), area((preview.1, main.0)));
    wide.abs_diff(high) <= wide / 100
}
