//! PNG: the chunks before the pixels, and those in the file's tail.

use memchr::memmem;

use super::exif::Exif;
use super::{Codec, Found, xmp};
use crate::reader::{Parsed, Span, optional};
use crate::{DateTag, Taken};

const TAIL_BYTES: u64 = 64 << 10;

pub(super) fn read(file: Span, found: &mut Found) -> Parsed {
    found.size = size(file)?;
    let has_exif = optional(before_pixels(file.skip(8)?, found))?;
    if has_exif == Some(false) {
        optional(after_pixels(file, found))?;
    }
    found.add_main(Codec::Png, file);
    Ok(())
}

pub(super) fn size(png: Span) -> Parsed<(u32, u32)> {
    Ok((png.u32(16)?, png.u32(20)?))
}

/// Whether there was Exif.
fn before_pixels(mut rest: Span, found: &mut Found) -> Parsed<bool> {
    let mut has_exif = false;
    loop {
        let length = u64::from(rest.u32(0)?);
        match &rest.array(4)? {
            b"IDAT" => return Ok(has_exif),
            name => has_exif |= name == b"eXIf",
        }
        optional(chunk(rest, found))?;
        rest = rest.skip(12 + length)?;
    }
}

/// The pixels come in thousands of chunks, and a walk over them would fetch the whole file.
fn after_pixels(file: Span, found: &mut Found) -> Parsed {
    let tail = file.skip(file.len().saturating_sub(TAIL_BYTES))?;
    let names = tail.skip(4)?.bytes()?;
    for name in [b"eXIf", b"iTXt", b"tEXt"] {
        for at in memmem::find_iter(names, name).take(32) {
            optional(chunk(tail.skip(at as u64)?, found))?;
        }
    }
    Ok(())
}

fn chunk(chunk: Span, found: &mut Found) -> Parsed {
    let body = chunk.part(8, chunk.u32(0)?.into())?;
    match &chunk.array(4)? {
        b"eXIf" => drop(Exif::read(body, found)?),
        b"iTXt" | b"tEXt" => {
            if let Some(packet) = body.after(b"XML:com.adobe.xmp\0")? {
                xmp::read(packet, found)?;
            } else if let Some(text) = body.after(b"Creation Time\0")? {
                let text = text.first(64).bytes()?.rsplit(|&byte| byte == 0).next();
                let parse = |text| Taken::parse(text).or_else(|| Taken::parse_rfc_2822(text));
                found.offer(DateTag::Created, text.and_then(parse));
            }
        }
        _ => {}
    }
    Ok(())
}
