//! Takes a picture row by row, lays it on white, and averages squares of it.

use super::{Bitmap, Pixel, Result, check_size};
use crate::orientation::Size;

pub(super) struct Shrinker {
    size: Size,
    /// The side of a square.
    factor: usize,
    /// For each column, over the rows that have come since the last square.
    sums: Vec<[u16; 4]>,
    summed_rows: usize,
    rows: u32,
    pixels: Vec<Pixel>,
}

impl Shrinker {
    /// It leaves twice `edge`, so that the finer filter which follows has something to work on.
    pub(super) fn new(size: Size, edge: u32) -> Result<Self> {
        check_size(size)?;
        // The sum of 256 samples still fits 16 bits.
        let factor = (size.0.max(size.1) / edge.max(1) / 2).clamp(1, 256) as usize;
        let (width, height) = (size.0 as usize, size.1 as usize);
        let pixels = Vec::with_capacity(width.div_ceil(factor) * height.div_ceil(factor));
        Ok(Self { size, factor, sums: vec![[0; 4]; width], summed_rows: 0, rows: 0, pixels })
    }

    /// A row of 8-bit grey or RGB, each with or without alpha: from one channel to four.
    pub(super) fn push_samples(&mut self, samples: &[u8], channels: usize) -> Result<()> {
        fn expand<const N: usize>(samples: &[u8], pixel: impl Fn([u8; N]) -> Pixel) -> Vec<Pixel> {
            samples.as_chunks().0.iter().map(|&samples| pixel(samples)).collect()
        }
        self.push(&match channels {
            1 => expand(samples, |[grey]| [grey, grey, grey, 255]),
            2 => expand(samples, |[grey, alpha]| on_white([grey, grey, grey, alpha])),
            3 => expand(samples, |[red, green, blue]| [red, green, blue, 255]),
            _ => expand(samples, on_white),
        })
    }

    /// An opaque row.
    pub(super) fn push(&mut self, row: &[Pixel]) -> Result<()> {
        if row.len() != self.sums.len() || self.rows == self.size.1 {
            return Err("its pixels do not match its size".into());
        }
        self.rows += 1;
        if self.factor == 1 {
            self.pixels.extend_from_slice(row);
            return Ok(());
        }
        for (sum, &sample) in self.sums.as_flattened_mut().iter_mut().zip(row.as_flattened()) {
            *sum += u16::from(sample);
        }
        self.summed_rows += 1;
        if self.summed_rows == self.factor || self.rows == self.size.1 {
            self.average();
        }
        Ok(())
    }

    fn average(&mut self) {
        self.pixels.extend(self.sums.chunks(self.factor).map(|columns| {
            let add =
                |all: [f32; 4], one: &[u16; 4]| std::array::from_fn(|i| all[i] + f32::from(one[i]));
            let share = 1.0 / (columns.len() * self.summed_rows) as f32;
            columns.iter().fold([0.0; 4], add).map(|sum| (sum * share + 0.5) as u8)
        }));
        self.sums.fill([0; 4]);
        self.summed_rows = 0;
    }

    pub(super) fn finish(self) -> Result<Bitmap> {
        if self.rows != self.size.1 {
            return Err("its pixels are cut short".into());
        }
        let shrunk = |side: u32| side.div_ceil(self.factor as u32);
        Ok(Bitmap { size: (shrunk(self.size.0), shrunk(self.size.1)), pixels: self.pixels })
    }
}

pub(super) fn on_white([red, green, blue, alpha]: Pixel) -> Pixel {
    let blend = |sample: u8| 255 - ((u16::from(255 - sample) * u16::from(alpha) + 127) / 255) as u8;
    [blend(red), blend(green), blend(blue), 255]
}
