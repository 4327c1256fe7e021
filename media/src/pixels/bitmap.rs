use std::borrow::Cow;

use fast_image_resize::images::{Image, ImageRef};
use fast_image_resize::{PixelType, ResizeOptions, Resizer};

use super::{Pixel, Result};
use crate::orientation::{Orientation, Size};

/// The fourth byte of a pixel means nothing here. It is kept because vector code is faster with it.
#[derive(Clone)]
pub(crate) struct Bitmap {
    pub(crate) size: Size,
    pub(crate) pixels: Vec<Pixel>,
}

impl Bitmap {
    pub(super) fn blank(size: Size) -> Self {
        Self { size, pixels: vec![[0; 4]; size.0 as usize * size.1 as usize] }
    }

    /// With a Lanczos filter.
    pub(crate) fn resized(self, size: Size) -> Result<Self> {
        if size == self.size {
            return Ok(self);
        }
        let (mut resized, kind) = (Self::blank(size), PixelType::U8x4);
        let from = ImageRef::new(self.size.0, self.size.1, self.pixels.as_flattened(), kind)?;
        let mut to = Image::from_slice_u8(size.0, size.1, resized.pixels.as_flattened_mut(), kind)?;
        Resizer::new().resize(&from, &mut to, &ResizeOptions::new().use_alpha(false))?;
        Ok(resized)
    }

    pub(crate) fn turned(&self, orientation: Orientation) -> Cow<'_, Self> {
        if orientation == Orientation::default() {
            return Cow::Borrowed(self);
        }
        let mut turned = Self::blank(orientation.apply(self.size));
        let (width, height) = (turned.size.0 as usize, turned.size.1 as usize);
        let (step_x, step_y) = orientation.apply((1, self.size.0 as usize));
        for (y, row) in turned.pixels.chunks_exact_mut(width).enumerate() {
            let y = if orientation.flips_y { height - 1 - y } else { y };
            let from = self.pixels[y * step_y..].iter().step_by(step_x);
            row.iter_mut().zip(from).for_each(|(to, from)| *to = *from);
            if orientation.flips_x {
                row.reverse();
            }
        }
        Cow::Owned(turned)
    }
}
