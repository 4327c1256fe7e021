//! What camera makers keep in places of their own.

use memchr::memmem;

use super::boxes::Boxes;
use super::exif::{Directory, Exif};
use super::{Found, jpeg};
use crate::reader::{Parsed, Span, Stop, optional};
use crate::{DateTag, Taken};

/// Reconyx's trail cameras have their only date in the maker note.
pub(super) fn reconyx(note: Span, found: &mut Found) -> Parsed {
    if let Some(note) = note.little_endian(true).after(&[0x01, 0xf1])? {
        // Year, month, day, hour, minute and second, by their offsets.
        let mut fields = [30, 26, 28, 24, 22, 20];
        for field in &mut fields {
            *field = note.u16((*field).into())?;
        }
        found.offer(DateTag::Maker, Taken::civil(fields, 0, None));
    }
    Ok(())
}

/// The text in APP12 that Olympus and Agfa wrote before Exif.
pub(super) fn picture_info(segment: Span, found: &mut Found) -> Parsed {
    const KEY: &[u8] = b"\nTimeDate=";
    let text = segment.bytes()?;
    let value = &text[memmem::find(text, KEY).ok_or(Stop::End)? + KEY.len()..];
    let digits = value.split(|byte| !byte.is_ascii_digit()).next().unwrap_or_default();
    let seconds = str::from_utf8(digits).ok().and_then(|digits| digits.parse().ok());
    found.offer(DateTag::Maker, seconds.and_then(Taken::local));
    Ok(())
}

/// The nested heaps in APP0 that Canon wrote before Exif.
pub(super) fn ciff(segment: Span, found: &mut Found) -> Parsed {
    const HEAPS: usize = 32;
    const CAPTURE_TIME: u16 = 0x180e;
    let segment = segment.ordered_by(0)?;
    segment.skip(6)?.after(b"HEAPJPGM")?.ok_or(Stop::End)?;
    let mut heaps = vec![segment.skip(segment.u32(2)?.into())?];
    for _ in 0..HEAPS {
        let Some(heap) = heaps.pop() else { break };
        let table = heap.skip(heap.u32(heap.len().saturating_sub(4))?.into())?;
        for index in 0..u64::from(table.u16(0)?) {
            let entry = table.part(2 + index * 10, 10)?;
            let tag = entry.u16(0)?;
            let value = match tag & 0x4000 {
                0 => heap.part(entry.u32(6)?.into(), entry.u32(2)?.into())?,
                _ => entry.skip(2)?,
            };
            if tag & 0x3fff == CAPTURE_TIME {
                found.offer(DateTag::Maker, Taken::local(value.u32(0)?.into()));
            } else if matches!(tag & 0xf800, 0x2800 | 0x3000) {
                heaps.push(value);
            }
        }
    }
    Ok(())
}

/// An ORF's preview is named in its camera settings, by an offset from the maker note.
pub(super) fn olympus_preview(note: Span<'_>) -> Parsed<Option<Span<'_>>> {
    let mark_at = match &note.array(0)? {
        b"OLYMPUS\0" => 8,
        b"OM SYSTE" => 12,
        _ => return Ok(None),
    };
    // The preview may lie past the note's stated end.
    let base = note.to_end_of_file().ordered_by(mark_at.into())?;
    Directory::at(base, mark_at + 4)?.child(0x2020)?.span([0x101, 0x102])
}

/// Fujifilm's RAW holds a JPEG, which has all the tags.
pub(super) fn raf(file: Span, found: &mut Found) -> Parsed {
    jpeg::read(file.part(file.u32(84)?.into(), file.u32(88)?.into())?, found)
}

/// Canon's newer RAW is a movie container, with two boxes of its own that are told by a UUID.
pub(super) fn cr3(file: Span, found: &mut Found) -> Parsed {
    const TAGS: u128 = 0x85c0b687_820f_11e0_8111_f4ce462b6a48;
    const PREVIEW: u128 = 0xeaf42b5e_1c98_4b88_b9fb_b7dc406e4d16;
    let tags = Boxes(Boxes(file).find(b"moov")?).find_uuid(TAGS)?;
    for name in [b"CMT1", b"CMT2"] {
        let size = Exif::read(Boxes(tags).find(name)?, found)?.pixel_size()?;
        found.size = found.size.max(size);
    }
    let preview = Boxes(Boxes(file).find_uuid(PREVIEW)?.skip(8)?).find(b"PRVW")?;
    found.pictures.extend(jpeg::preview(preview.skip(16)?, found.orientation)?);
    Ok(())
}

/// The still in a Canon camera's video.
pub(super) fn canon_still(user_data: Span<'_>) -> Parsed<Option<Span<'_>>> {
    optional(Boxes(user_data).descend(&[b"CNTH", b"CNDA"]))
}
