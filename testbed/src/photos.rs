//! Small photos and videos. Every picture has a red, a green, a blue and a yellow quarter, so that
//! a test can tell whether it is upright. Sizes are as displayed, and orientations are Exif's.

use jpeg_encoder::{ColorType, Encoder};
use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::bytestream::ZCursor;

/// Top left, top right, bottom left, bottom right.
const QUARTERS: [[u8; 3]; 4] = [[220, 30, 30], [30, 200, 30], [30, 30, 220], [230, 220, 30]];

/// A date is like `2021:03:04 10:11:12`, perhaps with a fraction, and an offset like `-08:00`.
/// Bytes may be added to the end of the file, to give it another hash.
pub fn jpeg(
    width: u32,
    height: u32,
    date: Option<&str>,
    offset: Option<&str>,
    orientation: u8,
) -> Vec<u8> {
    let mut parts = date.into_iter().flat_map(|date| date.split('.'));
    let tags = [(0x9003, parts.next()), (0x9011, offset), (0x9291, parts.next())];
    let tags: Vec<_> = tags.into_iter().filter_map(|(tag, text)| Some((tag, text?))).collect();
    let segment = [b"Exif\0\0", &exif(&tags, orientation)[..]].concat();
    with_segment(&Picture::new(width, height, orientation).jpeg(), 0xe1, &segment)
}

/// Three seconds with no frames, and its `moov` last. `created` is seconds since 1970 in UTC, and
/// Apple's date is like `2019-07-24T11:25:40+0300`. An upright one is stored on its side.
pub fn mp4(width: u32, height: u32, created: Option<u32>, apple_date: Option<&str>) -> Vec<u8> {
    const ONE: u32 = 1 << 16;
    let created = created.map_or(0, |seconds| seconds + 2_082_844_800);
    let header = boxed(b"mvhd", &[&words(&[0, created, created, 600, 1800]), &[0; 80]]);
    let [a, b, c, d, width, height] = match width < height {
        true => [0, ONE, ONE.wrapping_neg(), 0, height, width],
        false => [ONE, 0, 0, ONE, width, height],
    };
    let view = words(&[a, b, 0, c, d, 0, 0, 0, 1 << 30, width * ONE, height * ONE]);
    let media = boxed(b"mdia", &[&boxed(b"hdlr", &[&[0; 8], b"vide", &[0; 13]])]);
    let track = boxed(b"trak", &[&boxed(b"tkhd", &[&[0; 40], &view]), &media]);
    let meta = apple_date.map_or(Vec::new(), |date| {
        let key = boxed(b"mdta", &[b"com.apple.quicktime.creationdate"]);
        let item = boxed(&[0, 0, 0, 1], &[&boxed(b"data", &[&words(&[1, 0]), date.as_bytes()])]);
        boxed(b"meta", &[&boxed(b"keys", &[&words(&[0, 1]), &key]), &boxed(b"ilst", &[&item])])
    });
    let movie = boxed(b"moov", &[&header, &track, &meta]);
    [boxed(b"ftyp", &[b"mp42\0\0\0\0isom"]), boxed(b"mdat", &[]), movie].concat()
}

/// The size of a JPEG, if its pixels show the four quarters upright.
pub fn upright_size(jpeg: &[u8]) -> Option<(u32, u32)> {
    let Picture { width, height, rgb } = Picture::decode(jpeg)?;
    let is_upright = (0..).zip(QUARTERS).all(|(quarter, colour)| {
        let (x, y) = (width * (1 + quarter % 2 * 2) / 4, height * (1 + quarter / 2 * 2) / 4);
        let pixel = &rgb[3 * (y * width + x) as usize..];
        pixel.iter().zip(colour).all(|(found, wanted)| found.abs_diff(wanted) < 24)
    });
    is_upright.then_some((width, height))
}

/// Pixels as they are stored.
pub struct Picture {
    pub width: u32,
    pub height: u32,
    pub rgb: Vec<u8>,
}

impl Picture {
    /// One that has this size and is upright once `orientation` has been applied.
    pub fn new(width: u32, height: u32, orientation: u8) -> Self {
        // The displayed quarter that each stored one becomes.
        let quarters = match orientation {
            2 => [1, 0, 3, 2],
            3 => [3, 2, 1, 0],
            4 => [2, 3, 0, 1],
            5 => [0, 2, 1, 3],
            6 => [1, 3, 0, 2],
            7 => [3, 1, 2, 0],
            8 => [2, 0, 3, 1],
            _ => [0, 1, 2, 3],
        };
        let is_on_its_side = (5..=8).contains(&orientation);
        let (width, height) = if is_on_its_side { (height, width) } else { (width, height) };
        let halves = |length: u32, first: &[u8], second: &[u8]| {
            [first.repeat(length as usize / 2), second.repeat(length.div_ceil(2) as usize)].concat()
        };
        let [a, b, c, d] = quarters.map(|quarter| QUARTERS[quarter]);
        Self { width, height, rgb: halves(height, &halves(width, &a, &b), &halves(width, &c, &d)) }
    }

    pub fn decode(jpeg: &[u8]) -> Option<Self> {
        let mut decoder = JpegDecoder::new(ZCursor::new(jpeg));
        let rgb = decoder.decode().ok()?;
        let (width, height) = decoder.dimensions()?;
        Some(Self { width: width as u32, height: height as u32, rgb })
    }

    /// With no tags.
    pub fn jpeg(&self) -> Vec<u8> {
        let (width, height) = (self.width.try_into().unwrap(), self.height.try_into().unwrap());
        let mut jpeg = Vec::new();
        Encoder::new(&mut jpeg, 85).encode(&self.rgb, width, height, ColorType::Rgb).unwrap();
        jpeg
    }
}

/// The same JPEG with one more segment, which comes first.
pub fn with_segment(jpeg: &[u8], marker: u8, body: &[u8]) -> Vec<u8> {
    let length = u16::try_from(body.len() + 2).unwrap().to_be_bytes();
    [&jpeg[..2], &[0xff, marker], &length, body, &jpeg[2..]].concat()
}

/// A TIFF structure with these texts in its Exif directory.
pub fn exif(texts: &[(u16, &str)], orientation: u8) -> Vec<u8> {
    let mut tiff = Tiff::default();
    let texts: Vec<_> = texts.iter().map(|&(tag, text)| (tag, Value::Text(text))).collect();
    let exif = tiff.directory(&texts, 0);
    tiff.finish(&[(0x112, Value::Short(orientation.into())), (0x8769, Value::Long(exif))], 0)
}

#[derive(Clone, Copy)]
pub enum Value<'a> {
    Text(&'a str),
    Short(u16),
    Long(u32),
}

/// A little-endian TIFF structure, written from its leaves to its first directory.
#[derive(Default)]
pub struct Tiff(Vec<u8>);

impl Tiff {
    /// Returns their offset.
    pub fn add(&mut self, bytes: &[u8]) -> u32 {
        self.0.extend(bytes);
        (8 + self.0.len() - bytes.len()) as u32
    }

    /// Returns its offset. `next` is that of the directory after it, or 0.
    pub fn directory(&mut self, tags: &[(u16, Value)], next: u32) -> u32 {
        let mut table = (tags.len() as u16).to_le_bytes().to_vec();
        for &(tag, value) in tags {
            let (kind, count, mut bytes) = match value {
                Value::Text(text) => (2_u16, text.len() + 1, [text.as_bytes(), &[0]].concat()),
                Value::Short(number) => (3, 1, number.to_le_bytes().to_vec()),
                Value::Long(number) => (4, 1, number.to_le_bytes().to_vec()),
            };
            if bytes.len() > 4 {
                bytes = self.add(&bytes).to_le_bytes().to_vec();
            }
            bytes.resize(4, 0);
            table.extend([tag, kind].map(u16::to_le_bytes).as_flattened());
            table.extend((count as u32).to_le_bytes().into_iter().chain(bytes));
        }
        table.extend(next.to_le_bytes());
        self.add(&table)
    }

    /// Adds the first directory.
    pub fn finish(mut self, tags: &[(u16, Value)], next: u32) -> Vec<u8> {
        let first = self.directory(tags, next).to_le_bytes();
        [b"II*\0", &first, &self.0[..]].concat()
    }
}

/// A box of MP4 or HEIF.
pub fn boxed(name: &[u8; 4], parts: &[&[u8]]) -> Vec<u8> {
    let body = parts.concat();
    [&(8 + body.len() as u32).to_be_bytes(), name, &body[..]].concat()
}

/// Big-endian, as boxes have them.
pub fn words(numbers: &[u32]) -> Vec<u8> {
    numbers.iter().flat_map(|number| number.to_be_bytes()).collect()
}
