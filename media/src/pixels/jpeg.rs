//! JPEG shrinks by up to eight in its inverse transform.

use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;
use zune_jpeg::{JpegDecoder, JpegScale};

use super::{Bitmap, Decoded, PICTURE_EDGE, Result, check_size};

const SCALES: [JpegScale; 3] = [JpegScale::Eighth, JpegScale::Quarter, JpegScale::Half];

pub(super) fn decode(bytes: &[u8], edge: u32) -> Result<Decoded> {
    // A file that is cut short still shows as far as it goes.
    let options = DecoderOptions::new_fast()
        .set_strict_mode(false)
        .set_max_width(PICTURE_EDGE as usize)
        .set_max_height(PICTURE_EDGE as usize)
        .jpeg_set_out_colorspace(ColorSpace::RGBA);
    let mut decoder = JpegDecoder::new_with_options(ZCursor::new(bytes), options);
    decoder.decode_headers()?;
    let (width, height) = decoder.dimensions().ok_or("it has no size")?;
    check_size((width as u32, height as u32))?;
    let scale = SCALES.into_iter().find(|it| width.max(height) / it.denominator() >= edge as usize);
    decoder.set_options(options.jpeg_set_scale(scale));
    let (width, height) = decoder.output_dimensions().ok_or("it has no size")?;
    let mut bitmap = Bitmap::blank((width as u32, height as u32));
    decoder.decode_into(bitmap.pixels.as_flattened_mut())?;
    Ok(Decoded { bitmap, profile: decoder.icc_profile() })
}
