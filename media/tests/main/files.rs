//! The formats that only these tests need. Each file is 96 by 64 as displayed, unless it says.

use tidemark_testbed::photos::{self, Picture, Tiff, Value, boxed, exif, words};

use crate::heic;

pub(crate) const DATE: &str = "2021:03:04 10:11:12";
pub(crate) const ORIGINAL: u16 = 0x9003;

pub(crate) fn picture(orientation: u8) -> Picture {
    Picture::new(96, 64, orientation)
}

/// One of each format that holds a picture, taken at [`DATE`].
pub(crate) fn each_format(orientation: u8) -> [(&'static str, Vec<u8>); 8] {
    let (picture, tags) = (picture(orientation), exif(&[(ORIGINAL, DATE)], orientation));
    [
        ("JPEG", photos::jpeg(96, 64, Some(DATE), None, orientation)),
        ("PNG", png(&picture, &[(b"eXIf", &tags)], &[])),
        ("WebP", webp(&picture, &tags)),
        ("TIFF", tiff(&picture, orientation)),
        ("RAW", raw((96, 64), orientation, 100)),
        ("RAF", raf(&photos::jpeg(96, 64, Some(DATE), None, orientation))),
        ("CR3", cr3(&picture, orientation)),
        ("HEIC", heic::file(&picture, &heic::turns(orientation), &tags)),
    ]
}

pub(crate) fn jpeg_with_exif(picture: &Picture, tiff: &[u8]) -> Vec<u8> {
    photos::with_segment(&picture.jpeg(), 0xe1, &[b"Exif\0\0", tiff].concat())
}

type Chunk<'a> = (&'a [u8; 4], &'a [u8]);

/// With chunks before its pixels, and after them. Three samples a pixel are RGB, and four RGBA.
pub(crate) fn png(picture: &Picture, before: &[Chunk], after: &[Chunk]) -> Vec<u8> {
    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, picture.width, picture.height);
    let has_alpha = picture.rgb.len() == 4 * (picture.width * picture.height) as usize;
    encoder.set_color(if has_alpha { png::ColorType::Rgba } else { png::ColorType::Rgb });
    let mut writer = encoder.write_header().unwrap();
    let write = |writer: &mut png::Writer<_>, chunks: &[Chunk]| {
        for (name, body) in chunks {
            writer.write_chunk(png::chunk::ChunkType(**name), body).unwrap();
        }
    };
    write(&mut writer, before);
    writer.write_image_data(&picture.rgb).unwrap();
    write(&mut writer, after);
    writer.finish().unwrap();
    file
}

pub(crate) fn webp(picture: &Picture, exif: &[u8]) -> Vec<u8> {
    let mut file = Vec::new();
    let mut encoder = image_webp::WebPEncoder::new(&mut file);
    encoder.set_exif_metadata(exif.to_vec());
    let colour = image_webp::ColorType::Rgb8;
    encoder.encode(&picture.rgb, picture.width, picture.height, colour).unwrap();
    file
}

pub(crate) fn gif() -> Vec<u8> {
    let rgb = picture(1).rgb;
    let mut palette = rgb.as_chunks::<3>().0.to_vec();
    palette.sort();
    palette.dedup();
    let index = |pixel| palette.binary_search(pixel).unwrap() as u8;
    let indices: Vec<_> = rgb.as_chunks().0.iter().map(index).collect();
    let mut encoder = gif::Encoder::new(Vec::new(), 96, 64, palette.as_flattened()).unwrap();
    encoder.write_frame(&gif::Frame::from_indexed_pixels(96, 64, indices, None)).unwrap();
    encoder.into_inner().unwrap()
}

/// A directory's tags for one plain strip.
fn strip(
    tiff: &mut Tiff,
    (width, height): (u32, u32),
    photometric: u16,
    bytes: &[u8],
) -> Vec<(u16, Value<'static>)> {
    vec![
        (0x100, Value::Long(width)),
        (0x101, Value::Long(height)),
        (0x102, Value::Short(8)),
        (0x103, Value::Short(1)),
        (0x106, Value::Short(photometric)),
        (0x111, Value::Long(tiff.add(bytes))),
        (0x115, Value::Short(3)),
        (0x116, Value::Long(height)),
        (0x117, Value::Long(bytes.len() as u32)),
    ]
}

fn finish(mut tiff: Tiff, mut tags: Vec<(u16, Value)>, orientation: u8) -> Vec<u8> {
    let exif = tiff.directory(&[(ORIGINAL, Value::Text(DATE))], 0);
    tags.extend([(0x112, Value::Short(orientation.into())), (0x8769, Value::Long(exif))]);
    tags.sort_by_key(|&(tag, _)| tag);
    tiff.finish(&tags, 0)
}

pub(crate) fn tiff(picture: &Picture, orientation: u8) -> Vec<u8> {
    let mut tiff = Tiff::default();
    let tags = strip(&mut tiff, (picture.width, picture.height), 2, &picture.rgb);
    finish(tiff, tags, orientation)
}

/// As a NEF has them: a preview in the first directory, and the sensor's data in one below it.
pub(crate) fn raw(size: (u32, u32), orientation: u8, sensor_bytes: usize) -> Vec<u8> {
    let (mut tiff, preview) = (Tiff::default(), picture(orientation).jpeg());
    let size = if orientation >= 5 { (size.1, size.0) } else { size };
    let sensor = strip(&mut tiff, size, 32803, &vec![0; sensor_bytes]);
    let tags = vec![
        (0x14a, Value::Long(tiff.directory(&sensor, 0))),
        (0x201, Value::Long(tiff.add(&preview))),
        (0x202, Value::Long(preview.len() as u32)),
    ];
    finish(tiff, tags, orientation)
}

pub(crate) fn raf(jpeg: &[u8]) -> Vec<u8> {
    [b"FUJIFILMCCD-RAW ", &[0; 68][..], &words(&[92, jpeg.len() as u32]), jpeg].concat()
}

pub(crate) fn cr3(picture: &Picture, orientation: u8) -> Vec<u8> {
    let uuid = |id: u128, body: &[u8]| boxed(b"uuid", &[&id.to_be_bytes(), body]);
    let size = [(0xa002, Value::Long(picture.width)), (0xa003, Value::Long(picture.height))];
    let second = Tiff::default().finish(&[(ORIGINAL, Value::Text(DATE)), size[0], size[1]], 0);
    let tags = [boxed(b"CMT1", &[&exif(&[], orientation)]), boxed(b"CMT2", &[&second])].concat();
    let tags = uuid(0x85c0b687_820f_11e0_8111_f4ce462b6a48, &tags);
    let preview = [vec![0; 8], boxed(b"PRVW", &[&[0; 16], &picture.jpeg()])].concat();
    let preview = uuid(0xeaf42b5e_1c98_4b88_b9fb_b7dc406e4d16, &preview);
    [boxed(b"ftyp", &[b"crx \0\0\0\x01"]), boxed(b"moov", &[&tags]), preview].concat()
}

/// Adds a box to the `moov` that ends a video.
pub(crate) fn with_in_moov(video: &[u8], added: &[u8]) -> Vec<u8> {
    let at = memchr::memmem::find(video, b"moov").unwrap();
    [&video[..at - 4], &boxed(b"moov", &[&video[at + 4..], added])].concat()
}

pub(crate) fn video_with_cover(cover: &[u8]) -> Vec<u8> {
    let item = boxed(b"covr", &[&boxed(b"data", &[&words(&[13, 0]), cover])]);
    let meta = boxed(b"meta", &[&[0; 4], &boxed(b"ilst", &[&item])]);
    with_in_moov(&photos::mp4(1920, 1080, None, None), &boxed(b"udta", &[&meta]))
}
