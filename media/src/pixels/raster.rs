//! PNG, WebP, GIF and TIFF. An animation gives its first frame, and a document its first page.

use std::io::Cursor;

use tiff::decoder::{DecodingResult, Limits};
use tiff::tags::Tag;

use super::shrink::Shrinker;
use super::{Decoded, Result, check_size};
use crate::PICTURE_PIXELS;

/// The most that a decoder allocates at once.
const BUFFER_BYTES: usize = 6 * PICTURE_PIXELS as usize;

pub(super) fn png(bytes: &[u8], edge: u32) -> Result<Decoded> {
    let mut decoder = png::Decoder::new(Cursor::new(bytes));
    decoder.set_transformations(png::Transformations::normalize_to_color8());
    decoder.set_ignore_text_chunk(true);
    let mut reader = decoder.read_info()?;
    let size = reader.info().size();
    let mut shrinker = Shrinker::new(size, edge)?;
    let channels = reader.output_color_type().0.samples();
    if reader.info().interlaced {
        let mut samples = vec![0; check_size(size)? * channels];
        reader.next_frame(&mut samples)?;
        for row in samples.chunks(size.0 as usize * channels) {
            shrinker.push_samples(row, channels)?;
        }
    } else {
        while let Some(row) = reader.next_row()? {
            shrinker.push_samples(row.data(), channels)?;
        }
    }
    let profile = reader.info().icc_profile.as_ref().map(|profile| profile.to_vec());
    Ok(Decoded { bitmap: shrinker.finish()?, profile })
}

pub(super) fn webp(bytes: &[u8], edge: u32) -> Result<Decoded> {
    let mut decoder = image_webp::WebPDecoder::new(Cursor::new(bytes))?;
    decoder.set_memory_limit(bytes.len());
    let (size, channels) = (decoder.dimensions(), if decoder.has_alpha() { 4 } else { 3 });
    let mut shrinker = Shrinker::new(size, edge)?;
    let profile = decoder.icc_profile().ok().flatten();
    decoder.set_memory_limit(BUFFER_BYTES);
    let mut samples = vec![0; check_size(size)? * channels];
    decoder.read_image(&mut samples)?;
    for row in samples.chunks(size.0 as usize * channels) {
        shrinker.push_samples(row, channels)?;
    }
    Ok(Decoded { bitmap: shrinker.finish()?, profile })
}

pub(super) fn gif(bytes: &[u8], edge: u32) -> Result<Decoded> {
    let mut options = gif::DecodeOptions::new();
    options.set_color_output(gif::ColorOutput::RGBA);
    options.set_memory_limit(gif::MemoryLimit::Bytes((4 * PICTURE_PIXELS).try_into()?));
    let mut decoder = options.read_info(bytes)?;
    let (width, height) = (decoder.width(), decoder.height());
    let mut shrinker = Shrinker::new((width.into(), height.into()), edge)?;
    let frame = decoder.read_next_frame()?.ok_or("it has no frame")?;
    // A frame may cover only a part of the screen.
    let mut rows = frame.buffer.chunks(4 * usize::from(frame.width.max(1)));
    for y in 0..height {
        let mut row = vec![0; 4 * usize::from(frame.left)];
        row.extend(if y >= frame.top { rows.next().unwrap_or_default() } else { &[] });
        row.resize(4 * usize::from(width), 0);
        shrinker.push_samples(&row, 4)?;
    }
    Ok(Decoded { bitmap: shrinker.finish()?, profile: None })
}

pub(super) fn tiff(bytes: &[u8], edge: u32) -> Result<Decoded> {
    let mut limits = Limits::default();
    (limits.decoding_buffer_size, limits.intermediate_buffer_size) = (BUFFER_BYTES, BUFFER_BYTES);
    let mut decoder = tiff::decoder::Decoder::new(Cursor::new(bytes))?.with_limits(limits);
    let (size, colour) = (decoder.dimensions()?, decoder.colortype()?);
    let mut shrinker = Shrinker::new(size, edge)?;
    let samples = match decoder.read_image()? {
        DecodingResult::U8(samples) => samples,
        DecodingResult::U16(samples) => samples.iter().map(|sample| (sample >> 8) as u8).collect(),
        _ => return Err("its samples are not whole numbers of up to 16 bits".into()),
    };
    for row in samples.chunks((samples.len() / size.1 as usize).max(1)) {
        let (row, channels) = tiff_row(row, colour, size.0 as usize)?;
        shrinker.push_samples(&row, channels)?;
    }
    let profile = decoder.get_tag_u8_vec(Tag::IccProfile).ok();
    Ok(Decoded { bitmap: shrinker.finish()?, profile })
}

/// As grey or RGB, with the number of channels.
fn tiff_row(row: &[u8], colour: tiff::ColorType, width: usize) -> Result<(Vec<u8>, usize)> {
    use tiff::ColorType::{CMYK, Gray, GrayA, Multiband, RGB, RGBA, YCbCr};
    let from_bits = |&byte: &u8| (0..8).rev().map(move |bit| (byte >> bit & 1) * 255);
    let from_inks = |&[c, m, y, k]: &[u8; 4]| {
        [c, m, y].map(|ink| (u16::from(255 - ink) * u16::from(255 - k) / 255) as u8)
    };
    let from_luma = |&[y, cb, cr]: &[u8; 3]| {
        let (y, cb, cr) = (f32::from(y) + 0.5, f32::from(cb) - 128.0, f32::from(cr) - 128.0);
        [y + 1.402 * cr, y - 0.344 * cb - 0.714 * cr, y + 1.772 * cb].map(|sample| sample as u8)
    };
    Ok(match colour {
        Gray(1) => (row.iter().flat_map(from_bits).take(width).collect(), 1),
        Gray(_) | GrayA(_) | RGB(_) | RGBA(_) | Multiband { num_samples: 2, .. } => {
            (row.to_vec(), colour.num_samples().into())
        }
        CMYK(_) => (row.as_chunks().0.iter().flat_map(from_inks).collect(), 3),
        YCbCr(_) => (row.as_chunks().0.iter().flat_map(from_luma).collect(), 3),
        other => return Err(format!("its colours are {other:?}").into()),
    })
}
