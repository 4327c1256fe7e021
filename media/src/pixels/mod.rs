//! Decoders. Each shrinks as it goes where its format allows, so that a large picture is never
//! whole in memory.

mod bitmap;
mod hevc;
mod jpeg;
mod raster;
mod shrink;

pub(crate) use bitmap::Bitmap;

use crate::formats::{Codec, Picture};
use crate::orientation::Size;
use crate::{Excerpt, PICTURE_PIXELS};

/// JPEG's own limit, and so a thumbnail's.
pub(crate) const PICTURE_EDGE: u32 = 65_535;

pub(crate) type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Red, green, blue and alpha.
type Pixel = [u8; 4];

pub(crate) struct Decoded {
    /// As stored, on white. Its long edge is no less than was asked for, if the picture's is.
    pub(crate) bitmap: Bitmap,
    /// ICC.
    pub(crate) profile: Option<Vec<u8>>,
}

pub(crate) fn decode(excerpt: &Excerpt, picture: &Picture, edge: u32) -> Result<Decoded> {
    let bytes = excerpt.get(&picture.range).ok_or("it has not been fetched")?;
    match &picture.codec {
        Codec::Jpeg => jpeg::decode(bytes, edge),
        Codec::Png => raster::png(bytes, edge),
        Codec::WebP => raster::webp(bytes, edge),
        Codec::Gif => raster::gif(bytes, edge),
        Codec::Tiff => raster::tiff(bytes, edge),
        Codec::Hevc(item, meta) => hevc::decode(excerpt, meta, *item, edge),
    }
}

/// A decoder may read another size than the survey did, so each checks its own before it allocates.
pub(crate) fn check_size((width, height): Size) -> Result<usize> {
    let pixels = u64::from(width) * u64::from(height);
    if !(1..=PICTURE_PIXELS).contains(&pixels) || width.max(height) > PICTURE_EDGE {
        return Err(format!("a picture of {width} by {height} pixels is not decoded").into());
    }
    Ok(pixels as usize)
}
