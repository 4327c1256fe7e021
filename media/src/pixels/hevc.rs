//! HEIC, one row of tiles at a time.

use std::ops::Range;

use heic_rs::meta::Meta;
use heic_rs::{Image, MatrixCoefficients, Nclx, PixelLayout, color, grid, hevc, props};

use super::shrink::{Shrinker, on_white};
use super::{Decoded, Pixel, Result, check_size};
use crate::formats::heif::{self, View};
use crate::{Excerpt, PICTURE_PIXELS};

/// What a file without an `nclx` box means, as an iPhone's is. The library would assume otherwise.
const UNLABELLED: Nclx = Nclx {
    primaries: 1,
    transfer: 13,
    matrix: MatrixCoefficients::Bt601,
    matrix_code: 6,
    range: heic_rs::Range::Full,
};

pub(super) fn decode(
    excerpt: &Excerpt,
    meta: &Range<u64>,
    item: u32,
    edge: u32,
) -> Result<Decoded> {
    let meta = heic_rs::meta::parse(excerpt.get(meta).ok_or("it has not been fetched")?)?;
    let file = File { excerpt, meta };
    let props = props::gather(&file.meta.props, item)?;
    let view = View::of(&props).ok_or("it has no size")?;
    let mut shrinker = Shrinker::new(view.size, edge)?;
    let mut alpha = Vec::new();
    if let Some(plane) = heif::alpha(&file.meta, item) {
        let read = file.rows(plane, &view, &mut |row| {
            alpha.extend(row.iter().map(|pixel| pixel[0]));
            Ok(())
        });
        // A plane of another size, say. The picture is still worth showing.
        if read.is_err() {
            alpha.clear();
        }
    }
    let mut alpha = alpha.chunks(view.size.0 as usize);
    file.rows(item, &view, &mut |row| {
        for (pixel, &alpha) in row.iter_mut().zip(alpha.next().unwrap_or_default()) {
            *pixel = on_white([pixel[0], pixel[1], pixel[2], alpha]);
        }
        shrinker.push(row)
    })?;
    let first_tile = heif::tiles(&file.meta, item).and_then(|tiles| tiles.first().copied());
    let profile = props.icc.or_else(|| props::gather(&file.meta.props, first_tile?).ok()?.icc);
    Ok(Decoded { bitmap: shrinker.finish()?, profile: profile.map(<[u8]>::to_vec) })
}

struct File<'a> {
    excerpt: &'a Excerpt,
    meta: Meta<'a>,
}

impl File<'_> {
    /// Shows `visit` each row of the view, from the top.
    fn rows(
        &self,
        item: u32,
        view: &View,
        visit: &mut dyn FnMut(&mut [Pixel]) -> Result<()>,
    ) -> Result<()> {
        let tiles = heif::tiles(&self.meta, item).ok_or("it is not coded in HEVC")?;
        let columns = if tiles == [item] { 1 } else { grid::parse(&self.data(item)?)?.columns };
        let nclx = props::gather(&self.meta.props, item)?.nclx;
        let (left, top) = (view.corner.0 as usize, view.corner.1);
        let (mut y, mut row, mut decoded) = (0, Vec::new(), 0);
        for band in tiles.chunks(columns as usize) {
            let band = band.iter().map(|&tile| self.tile(tile, nclx, &mut decoded));
            let band = band.collect::<Result<Vec<_>>>()?;
            for line in 0..band.iter().map(|tile| tile.height).min().unwrap_or(0) as usize {
                row.clear();
                for tile in &band {
                    let bytes = tile.data.chunks(tile.row_bytes()).nth(line).unwrap_or_default();
                    row.extend_from_slice(bytes.as_chunks().0);
                }
                if y >= top {
                    let shown = row.get_mut(left..left + view.size.0 as usize);
                    visit(shown.ok_or("its tiles are narrower than it is")?)?;
                }
                y += 1;
                if y == top + view.size.1 {
                    return Ok(());
                }
            }
        }
        Err("its tiles are shorter than it is".into())
    }

    /// `decoded` counts pixels, since tiles may hold far more than the picture says that it has.
    fn tile(&self, item: u32, nclx: Option<Nclx>, decoded: &mut u64) -> Result<Image> {
        let props = props::gather(&self.meta.props, item)?;
        let config = props.hvcc.ok_or("it has no decoder configuration")?;
        let (sets, data) = (config.parameter_sets(), self.data(item)?);
        let info = hevc::probe(&sets)?;
        *decoded += check_size((info.width, info.height))? as u64;
        if *decoded > PICTURE_PIXELS + PICTURE_PIXELS / 4 {
            return Err("its tiles hold too many pixels".into());
        }
        let frame = hevc::decode_still(&sets, &config.split_nals(&data)?)?;
        let mut nclx = nclx.or(props.nclx).unwrap_or(UNLABELLED);
        if nclx.matrix == MatrixCoefficients::Unspecified {
            nclx = Nclx { range: nclx.range, ..UNLABELLED };
        }
        Ok(color::convert(&frame, None, nclx, PixelLayout::Rgba8, PICTURE_PIXELS, None)?)
    }

    fn data(&self, item: u32) -> Result<Vec<u8>> {
        let Some(extents) = heif::extents(&self.meta, item, self.excerpt.file_size()) else {
            return Ok(self.meta.item_data(&[], item)?.into_owned());
        };
        let mut data = Vec::new();
        for extent in extents {
            data.extend_from_slice(self.excerpt.get(&extent).ok_or("it has not been fetched")?);
            if data.len() as u64 > self.excerpt.file_size() {
                return Err("an item is larger than the file".into());
            }
        }
        Ok(data)
    }
}
