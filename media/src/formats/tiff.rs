//! TIFF, and the RAW formats that are built on it. A RAW's sensor data is never read.

use super::exif::{Directory, Exif};
use super::{Codec, Found, area, jpeg, maker, xmp};
use crate::orientation::Size;
use crate::reader::{Parsed, Span, optional};

const SIZE: [u16; 2] = [0x100, 0x101];
const BITS: u16 = 0x102;
const COMPRESSION: u16 = 0x103;
const PHOTOMETRIC: u16 = 0x106;
const STRIP_OFFSET_AND_LENGTH: [u16; 2] = [0x111, 0x117];
const PLANAR: u16 = 0x11c;
const SUBDIRECTORIES: u16 = 0x14a;
const XMP: u16 = 0x2bc;
const DNG_VERSION: u16 = 0xc612;
const DNG_CROP_SIZE: u16 = 0xc620;
const PANASONIC_JPEG: u16 = 0x2e;
const DIRECTORIES: usize = 12;

pub(super) fn read(file: Span, found: &mut Found) -> Parsed {
    let exif = Exif::read(file, found)?;
    let first = &exif.first;
    found.size = first.size(SIZE)?;
    if let Some(packet) = first.value(XMP)? {
        optional(xmp::read(packet, found))?;
    }
    let directories = directories(first)?;
    let mut is_raw = first.base.u16(2)? != 42 || &file.array(8)? == b"CR";
    for directory in &directories {
        is_raw |= directory.number(DNG_VERSION)? != 0 || holds_sensor_data(directory)?;
    }
    if is_raw {
        return raw(&exif, &directories, found);
    }
    if is_decodable(first)? {
        found.add_main(Codec::Tiff, file);
    }
    Ok(())
}

fn directories<'a>(first: &Directory<'a>) -> Parsed<Vec<Directory<'a>>> {
    let (mut directories, mut at) = (vec![first.clone()], 0);
    while let Some(directory) = directories.get(at) {
        let offsets = directory.numbers(SUBDIRECTORIES)?.into_iter().chain([directory.next]);
        for offset in offsets.filter(|&it| it != 0).take(DIRECTORIES - directories.len()) {
            directories.push(Directory::at(first.base, offset)?);
        }
        at += 1;
    }
    Ok(directories)
}

fn holds_sensor_data(directory: &Directory) -> Parsed<bool> {
    // A colour filter array or linear RAW; or Sony's, Nikon's or Pentax's compression.
    Ok(matches!(directory.number(PHOTOMETRIC)?, 32803 | 34892)
        || matches!(directory.number(COMPRESSION)?, 32767 | 34713 | 65535))
}

/// Grey, RGB or CMYK; interleaved; and plain, fax, LZW, JPEG, deflated or in packed bits.
fn is_decodable(directory: &Directory) -> Parsed<bool> {
    let (photometric, compression) =
        (directory.number(PHOTOMETRIC)?, directory.number(COMPRESSION)?);
    let is_known = match directory.number(BITS)? {
        0 | 1 => photometric <= 1,
        8 | 16 => matches!(photometric, 0..=2 | 5) || (photometric, compression) == (6, 7),
        _ => false,
    };
    let is_inflatable = matches!(compression, 0 | 1 | 4 | 5 | 7 | 8 | 32773 | 32946);
    Ok(is_known && is_inflatable && directory.number(PLANAR)? != 2)
}

fn raw(exif: &Exif, directories: &[Directory], found: &mut Found) -> Parsed {
    let (mut jpegs, mut largest, mut cropped) = (Vec::new(), (0, 0), None);
    for directory in directories {
        jpegs.extend(directory.jpeg()?);
        if matches!(directory.number(COMPRESSION)?, 6 | 7) && !holds_sensor_data(directory)? {
            // Masks and depth maps are JPEGs too, of other photometric kinds.
            if matches!(directory.number(PHOTOMETRIC)?, 0..=2 | 6) {
                jpegs.extend(directory.span(STRIP_OFFSET_AND_LENGTH)?);
            }
        }
        largest = larger(largest, directory.size(SIZE)?);
        if let [width, height] = directory.numbers(DNG_CROP_SIZE)?[..] {
            cropped = Some(larger(cropped.unwrap_or_default(), (width, height)));
        }
    }
    if exif.first.base.u16(2)? == 0x55 {
        let (top, left) = exif.first.size([4, 5])?;
        let (bottom, right) = exif.first.size([6, 7])?;
        cropped = Some((right.saturating_sub(left), bottom.saturating_sub(top)));
        if let Some(jpeg) = exif.first.value(PANASONIC_JPEG)? {
            // Only its Exif has the offset and the fraction of a second.
            let mut inner = Found::default();
            optional(jpeg::read(jpeg, &mut inner))?;
            found.taken = inner.taken.or(found.taken);
            jpegs.push(jpeg);
        }
    }
    if let Some(note) = exif.maker_note()? {
        jpegs.extend(optional(maker::olympus_preview(note))?.flatten());
    }
    for jpeg in jpegs {
        found.pictures.extend(jpeg::preview(jpeg, found.orientation)?);
    }
    // The sensor's size includes margins. Exif's does not, but is sometimes that of a preview.
    let largest = found.pictures.iter().map(|it| it.size).fold(largest, larger);
    let sizes = cropped.into_iter().chain([exif.pixel_size()?]);
    found.size = { sizes }.find(|&size| area(size) > area(largest) / 3).unwrap_or(largest);
    Ok(())
}

fn larger(one: Size, other: Size) -> Size {
    std::cmp::max_by_key(one, other, |&size| area(size))
}
