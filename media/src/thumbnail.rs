//! Chooses the cheapest picture in a file that is large enough, and makes thumbnails of it.

use std::cmp::Reverse;

use jpeg_encoder::{ColorType, Encoder, SamplingFactor};
use serde::{Deserialize, Serialize};

use crate::formats::{self, Picture};
use crate::orientation::Size;
use crate::pixels::{self, Bitmap, Decoded, PICTURE_EDGE};
use crate::{Excerpt, PROBE_STEPS, Step};

/// The largest picture that is decoded. The largest phones take 200 million pixels.
pub const PICTURE_PIXELS: u64 = 1 << 28;
/// The most encoded bytes in it.
pub const PICTURE_BYTES: u64 = 256 << 20;
/// The most ranges that [`thumbnails`] asks for: those of a probe, a preview, and the main picture.
pub const THUMBNAIL_STEPS: usize = PROBE_STEPS + 2;
const QUALITY: u8 = 80;
/// A larger colour profile would outweigh the thumbnail.
const PROFILE_BYTES: usize = 16 << 10;

/// Why a file has no thumbnail. It is final.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{0}")]
pub struct Unreadable(pub String);

impl Picture {
    pub(crate) fn is_within_limits(&self) -> bool {
        pixels::check_size(self.size).is_ok() && self.range.end - self.range.start <= PICTURE_BYTES
    }

    fn long_edge(&self) -> u32 {
        self.size.0.max(self.size.1)
    }
}

/// An upright JPEG for each edge, whose long edge is at most that. A picture is never enlarged, and
/// is decoded once. The JPEGs carry its colour profile, and no other metadata.
pub fn thumbnails(excerpt: &Excerpt, edges: &[u32]) -> Result<Step<Vec<Vec<u8>>>, Unreadable> {
    let Some(&edge) = edges.iter().max() else { return Ok(Step::Done(Vec::new())) };
    let mut pictures = match formats::survey(excerpt) {
        Step::Done(found) => found.pictures,
        Step::Need(range) => return Ok(Step::Need(range)),
    };
    let mut reason = match pictures.len() {
        0 => "it holds no picture in a format that can be decoded".to_owned(),
        _ => format!(
            "its picture is empty, or over {PICTURE_PIXELS} pixels, {PICTURE_EDGE} on a side or \
             {PICTURE_BYTES} bytes"
        ),
    };
    pictures.retain(Picture::is_within_limits);
    // The smallest of those that are large enough, else the largest. If it is damaged, the next.
    pictures.sort_by_key(|it| (Reverse(it.long_edge().min(edge)), it.long_edge()));
    for picture in pictures.iter().take(2) {
        if excerpt.get(&picture.range).is_none() {
            return Ok(Step::Need(excerpt.lacking(&picture.range)));
        }
        match pixels::decode(excerpt, picture, edge).and_then(|it| encode_all(it, picture, edges)) {
            Ok(jpegs) => return Ok(Step::Done(jpegs)),
            Err(error) => reason = error.to_string(),
        }
    }
    Err(Unreadable(reason))
}

/// A JPEG to show where there is no thumbnail: a grey square, with a lighter frame inside it.
pub fn placeholder() -> Vec<u8> {
    const EDGE: u16 = 128;
    let shade = |at: u16| match (at % EDGE).abs_diff(EDGE / 2).max((at / EDGE).abs_diff(EDGE / 2)) {
        20..24 => 0xd0,
        _ => 0x80,
    };
    let (pixels, mut jpeg) = (Vec::from_iter((0..EDGE * EDGE).map(shade)), Vec::new());
    let encoded = Encoder::new(&mut jpeg, QUALITY).encode(&pixels, EDGE, EDGE, ColorType::Luma);
    encoded.expect("the pixels fit the size");
    jpeg
}

/// Each size is made from the next larger one.
fn encode_all(decoded: Decoded, picture: &Picture, edges: &[u32]) -> pixels::Result<Vec<Vec<u8>>> {
    let Decoded { mut bitmap, profile } = decoded;
    let profile = profile.filter(|profile| is_worth_keeping(profile));
    let mut order: Vec<_> = (0..edges.len()).collect();
    order.sort_by_key(|&index| Reverse(edges[index]));
    let mut jpegs = vec![Vec::new(); edges.len()];
    for index in order {
        bitmap = bitmap.resized(fit(picture.size, edges[index]))?;
        jpegs[index] = encode(&bitmap.turned(picture.orientation), profile.as_deref())?;
    }
    Ok(jpegs)
}

fn fit((width, height): Size, edge: u32) -> Size {
    let long = width.max(height);
    let scale = |side: u32| ((side * edge.min(long) + long / 2) / long).max(1);
    (scale(width), scale(height))
}

/// One for RGB that is not sRGB, which is what a browser assumes anyway.
fn is_worth_keeping(profile: &[u8]) -> bool {
    profile.len() <= PROFILE_BYTES
        && profile.get(16..20) == Some(b"RGB ")
        && memchr::memmem::find(profile, b"sRGB IEC61966").is_none()
}

fn encode(bitmap: &Bitmap, profile: Option<&[u8]>) -> pixels::Result<Vec<u8>> {
    let mut jpeg = Vec::with_capacity(bitmap.pixels.len() / 4);
    let mut encoder = Encoder::new(&mut jpeg, QUALITY);
    encoder.set_sampling_factor(SamplingFactor::R_4_2_0);
    if let Some(profile) = profile {
        encoder.add_icc_profile(profile)?;
    }
    let (width, height) = (bitmap.size.0.try_into()?, bitmap.size.1.try_into()?);
    encoder.encode(bitmap.pixels.as_flattened(), width, height, ColorType::Rgba)?;
    Ok(jpeg)
}
