//! MP4 and MOV: a few small boxes in `moov`, wherever it lies. Its tables of samples are skipped.

use super::boxes::Boxes;
use super::{Codec, Found, Picture, jpeg, maker, png};
use crate::date::offset_minutes;
use crate::orientation::Orientation;
use crate::reader::{Parsed, Span, optional};
use crate::{DateTag, Taken};

const SECONDS_FROM_1904_TO_1970: i64 = 2_082_844_800;
const KEYS: usize = 256;

#[derive(Default)]
struct Movie {
    /// Seconds since 1970 in UTC.
    created: Option<i64>,
    offset_minutes: Option<i16>,
    ticks_a_second: u32,
}

pub(super) fn read(file: Span, found: &mut Found) -> Parsed {
    let mut movie = Movie::default();
    optional(movie.walk(Boxes(file).find(b"moov")?, found))?;
    let offset_minutes = movie.offset_minutes.unwrap_or(0);
    found.offer(DateTag::VideoHeader, movie.created.and_then(|it| Taken::utc(it, offset_minutes)));
    Ok(())
}

impl Movie {
    fn walk(&mut self, moov: Span, found: &mut Found) -> Parsed {
        let mut boxes = Boxes(moov);
        while let Some((name, body)) = boxes.take()? {
            optional(match &name {
                b"mvhd" => self.header(body, found),
                b"mvex" => self.fragments(body, found),
                b"trak" if found.size == (0, 0) => track(body, found),
                b"meta" => self.items(body, found),
                b"udta" => self.user_data(body, found),
                _ => Ok(()),
            })?;
        }
        Ok(())
    }

    fn header(&mut self, header: Span, found: &mut Found) -> Parsed {
        let width = time_width(header)?;
        // Some writers count from 1970. No video was made before it.
        self.created = i64::try_from(header.number(4, width)?).ok().map(|seconds| match seconds {
            SECONDS_FROM_1904_TO_1970.. => seconds - SECONDS_FROM_1904_TO_1970,
            _ => seconds,
        });
        self.ticks_a_second = header.u32(4 + 2 * width)?;
        self.duration(header.part(8 + 2 * width, width)?, found)
    }

    fn fragments(&self, extends: Span, found: &mut Found) -> Parsed {
        let header = Boxes(extends).find(b"mehd")?;
        self.duration(header.part(4, time_width(header)?)?, found)
    }

    /// No bit set, or every bit, means unknown.
    fn duration(&self, field: Span, found: &mut Found) -> Parsed {
        let ticks = field.number(0, field.len())?;
        if ticks != 0 && u64::from(ticks.count_ones()) != 8 * field.len() {
            let ms = (u128::from(ticks) * 1000).checked_div(self.ticks_a_second.into());
            found.duration_ms = ms.and_then(|ms| ms.try_into().ok());
        }
        Ok(())
    }

    fn user_data(&mut self, data: Span, found: &mut Found) -> Parsed {
        if let Some(day) = optional(Boxes(data).find(b"\xa9day"))? {
            found.offer(DateTag::Created, recorded(day.skip(4)?)?);
        }
        if let Some(still) = maker::canon_still(data)? {
            found.pictures.extend(jpeg::preview(still, found.orientation)?);
        }
        self.items(Boxes(data).find(b"meta")?, found)
    }

    /// An item is named by four letters, or by its number in a list of longer keys.
    fn items(&mut self, meta: Span, found: &mut Found) -> Parsed {
        // It has a version in MP4, and none in MOV.
        let meta = meta.after(&[0; 4])?.unwrap_or(meta);
        let mut keys = Vec::new();
        if let Some(list) = optional(Boxes(meta).find(b"keys"))? {
            let mut list = Boxes(list.skip(8)?);
            while let Some((_, key)) = list.take()?.filter(|_| keys.len() < KEYS) {
                keys.push(key.first(64).bytes()?);
            }
        }
        let mut items = Boxes(Boxes(meta).find(b"ilst")?);
        while let Some((name, item)) = items.take()? {
            let value = optional(Boxes(item).find(b"data").and_then(|data| data.skip(8)))?;
            let Some(value) = value else { continue };
            let key = keys.get((u32::from_be_bytes(name) as usize).wrapping_sub(1));
            match key.copied().unwrap_or(&name) {
                b"com.apple.quicktime.creationdate" => {
                    found.offer(DateTag::AppleCreation, Taken::parse(value.first(64).bytes()?));
                }
                b"com.samsung.android.utc_offset" => {
                    self.offset_minutes = offset_minutes(value.first(64).bytes()?);
                }
                b"\xa9day" => found.offer(DateTag::Created, recorded(value)?),
                b"covr" | b"com.apple.quicktime.artwork" => found.pictures.extend(cover(value)?),
                _ => {}
            }
        }
        Ok(())
    }
}

/// `©day` without a time of day is a film's release, or says less than the header does.
fn recorded(text: Span) -> Parsed<Option<Taken>> {
    let text = text.first(64).bytes()?;
    Ok(Taken::parse(text).filter(|_| text.len() >= "2021-03-04T10:11".len()))
}

fn cover(image: Span) -> Parsed<Option<Picture>> {
    let orientation = Orientation::default();
    if image.after(b"\x89PNG")?.is_none() {
        return jpeg::preview(image, orientation);
    }
    let size = png::size(image)?;
    Ok(Some(Picture { codec: Codec::Png, range: image.range(), size, orientation }))
}

/// The bytes in a time, by the box's version.
fn time_width(header: Span) -> Parsed<u64> {
    Ok(if header.array(0)? == [1] { 8 } else { 4 })
}

fn track(track: Span, found: &mut Found) -> Parsed {
    if &Boxes(track).descend(&[b"mdia", b"hdlr"])?.array(8)? != b"vide" {
        return Ok(());
    }
    let header = Boxes(track).find(b"tkhd")?;
    let matrix = header.skip(28 + 3 * time_width(header)?)?;
    let cell = |at| matrix.u32(at).map(u32::cast_signed);
    let (a, b, c, d) = (cell(0)?, cell(4)?, cell(12)?, cell(16)?);
    let transposes = b.unsigned_abs() > a.unsigned_abs();
    let (x, y) = if transposes { (c, b) } else { (a, d) };
    found.orientation = Orientation { transposes, flips_x: x < 0, flips_y: y < 0 };
    found.size = (matrix.u32(36)? >> 16, matrix.u32(40)? >> 16);
    Ok(())
}
