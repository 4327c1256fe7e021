//! JPEG: the segments before the first scan.

use super::exif::Exif;
use super::{Codec, Found, Picture, has_same_shape, maker, xmp};
use crate::orientation::{Orientation, Size};
use crate::reader::{Parsed, Span, Stop, optional};

struct Frame {
    size: Size,
    /// Not lossless, as a RAW's sensor data is, nor arithmetic-coded, nor of 12 bits.
    is_decodable: bool,
}

pub(super) fn read(file: Span, found: &mut Found) -> Parsed {
    let mut exif = None;
    let frame = frame(file, |marker, body| {
        match marker {
            0xe0 => maker::ciff(body, found)?,
            0xe1 => {
                if let Some(tiff) = body.after(b"Exif\0")?.filter(|_| exif.is_none()) {
                    exif = Some(Exif::read(tiff.skip(1)?, found)?);
                } else if let Some(packet) = body.after(b"http://ns.adobe.com/xap/1.0/\0")? {
                    xmp::read(packet, found)?;
                }
            }
            0xec => maker::picture_info(body, found)?,
            _ => {}
        }
        Ok(())
    })?;
    found.size = frame.size;
    if frame.is_decodable {
        found.add_main(Codec::Jpeg, file);
    }
    if let Some(thumbnail) = exif.map(|it| it.fresh_thumbnail(frame.size)).transpose()?.flatten() {
        let preview = preview(thumbnail, found.orientation)?;
        found.pictures.extend(preview.filter(|it| has_same_shape(it.size, frame.size)));
    }
    Ok(())
}

/// A JPEG inside another file, if it is one that can be decoded.
pub(super) fn preview(jpeg: Span, orientation: Orientation) -> Parsed<Option<Picture>> {
    let frame = optional(frame(jpeg, |_, _| Ok(())))?.filter(|frame| frame.is_decodable);
    let range = jpeg.range();
    Ok(frame.map(|Frame { size, .. }| Picture { codec: Codec::Jpeg, range, size, orientation }))
}

/// Shows `visit` each segment on the way to the frame's header. A damaged one is passed over.
fn frame<'a>(jpeg: Span<'a>, mut visit: impl FnMut(u8, Span<'a>) -> Parsed) -> Parsed<Frame> {
    let mut rest = jpeg.little_endian(false).after(&[0xff, 0xd8])?.ok_or(Stop::End)?;
    loop {
        let marker = match rest.array(0)? {
            [0xff, 0xd9 | 0xda] => return Err(Stop::End),
            [0xff, marker @ (0xc0..=0xcf | 0xdb..=0xfe)] => marker,
            // Padding or litter, which decoders skip.
            _ => {
                rest = rest.skip(1)?;
                continue;
            }
        };
        let length = u64::from(rest.u16(2)?);
        let body = rest.skip(4)?.first(length.saturating_sub(2));
        if matches!(marker, 0xc0..=0xc3 | 0xc5..=0xc7 | 0xc9..=0xcb | 0xcd..=0xcf) {
            let size = (body.u16(3)?.into(), body.u16(1)?.into());
            return Ok(Frame { size, is_decodable: marker <= 0xc2 && body.array(0)? == [8] });
        }
        optional(visit(marker, body))?;
        rest = rest.skip(2 + length)?;
    }
}
