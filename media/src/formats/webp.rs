//! WebP: RIFF chunks, of which the tags come last.

use super::exif::Exif;
use super::{Codec, Found, xmp};
use crate::reader::{Parsed, Span, Stop, optional};

const HAS_EXIF_OR_XMP: u64 = 0b1100;

pub(super) fn read(file: Span, found: &mut Found) -> Parsed {
    let chunks = file.little_endian(true).skip(12)?;
    let first = chunks.skip(8)?;
    let bits = |at, shift: u32, count: u32| Ok(first.u32(at)? >> shift & ((1 << count) - 1));
    match &chunks.array(0)? {
        b"VP8 " => found.size = (bits(6, 0, 14)?, bits(6, 16, 14)?),
        b"VP8L" => found.size = (bits(1, 0, 14)? + 1, bits(1, 14, 14)? + 1),
        b"VP8X" => {
            found.size = (bits(4, 0, 24)? + 1, bits(6, 8, 24)? + 1);
            if first.number(0, 1)? & HAS_EXIF_OR_XMP != 0 {
                optional(tags(chunks, found))?;
            }
        }
        _ => return Err(Stop::End),
    }
    found.add_main(Codec::WebP, file);
    Ok(())
}

fn tags(mut rest: Span, found: &mut Found) -> Parsed {
    while rest.len() > 0 {
        let (name, length) = (rest.array(0)?, u64::from(rest.u32(4)?));
        let body = rest.part(8, length)?;
        match &name {
            b"EXIF" => drop(optional(Exif::read(body, found))?),
            b"XMP " => xmp::read(body, found)?,
            _ => {}
        }
        rest = rest.skip(8 + length.next_multiple_of(2))?;
    }
    Ok(())
}
