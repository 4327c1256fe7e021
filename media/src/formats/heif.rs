//! HEIF: the `meta` box, which lists the items and where they lie.
//!
//! The container alone says how a picture is turned. Exif's orientation only repeats it.

use std::ops::Range;

use heic_rs::meta::Meta;
use heic_rs::meta::iloc::Construction;
use heic_rs::meta::iref::{RefKind, sources, targets};
use heic_rs::props::{self, ItemProps};
use heic_rs::{Mirror, Rotation, Transform};

use super::boxes::Boxes;
use super::exif::Exif;
use super::{Codec, Found, Picture, has_same_shape, xmp};
use crate::orientation::{Orientation, Size};
use crate::reader::{Parsed, Span, Stop, optional};

const META_BYTES: u64 = 1 << 20;
const TILES: usize = 4096;
/// Of thumbnails, and of items with tags.
const COMPANIONS: usize = 4;

pub(super) fn has_brand(file: Span) -> Parsed<bool> {
    let brands = Boxes(file).find(b"ftyp")?.first(256).bytes()?;
    Ok(brands.chunks(4).any(|it| matches!(it, b"mif1" | b"mif2" | b"heic" | b"heix" | b"avif")))
}

pub(super) fn read(file: Span, found: &mut Found) -> Parsed {
    let body = Boxes(file).find(b"meta")?.first(META_BYTES);
    let whole = file.part(body.range().start - 8, body.len() + 8)?;
    let meta = heic_rs::meta::parse(whole.bytes()?).map_err(|_| Stop::End)?;
    for item in sources(&meta.refs, meta.primary, RefKind::Cdsc).into_iter().take(COMPANIONS) {
        optional(tags(file, &meta, item, found))?;
    }
    let main = View::of(&props::gather(&meta.props, meta.primary).map_err(|_| Stop::End)?);
    let main = main.ok_or(Stop::End)?;
    (found.size, found.orientation) = (main.size, main.orientation);
    let thumbnails = sources(&meta.refs, meta.primary, RefKind::Thmb).into_iter().take(COMPANIONS);
    found.pictures.extend([meta.primary].into_iter().chain(thumbnails).filter_map(|item| {
        let View { size, orientation, .. } = View::of(&props::gather(&meta.props, item).ok()?)?;
        let range = coded_range(&meta, item, file.len())?;
        let picture = Picture { codec: Codec::Hevc(item, whole.range()), range, size, orientation };
        // A thumbnail has neither the main picture's alpha nor, in some files, its turn.
        let stands_in = alpha(&meta, meta.primary).is_none()
            && orientation == main.orientation
            && has_same_shape(size, main.size);
        (item == meta.primary || stands_in).then_some(picture)
    }));
    Ok(())
}

fn tags(file: Span, meta: &Meta, item: u32, found: &mut Found) -> Parsed {
    let range = extents(meta, item, file.len()).and_then(|it| it.first().cloned());
    let range = range.ok_or(Stop::End)?;
    let data = file.part(range.start, range.end - range.start)?;
    match &meta.item(item).ok_or(Stop::End)?.item_type {
        b"Exif" => Exif::read(data.skip(4 + u64::from(data.u32(0)?))?, found).map(drop),
        b"mime" => xmp::read(data, found),
        _ => Ok(()),
    }
}

/// The part of an item's pixels that is shown, and how.
pub(crate) struct View {
    /// Left and top.
    pub(crate) corner: (u32, u32),
    pub(crate) size: Size,
    orientation: Orientation,
}

impl View {
    pub(crate) fn of(props: &ItemProps) -> Option<Self> {
        let size = props.ispe.map(|it| (it.width, it.height))?;
        let mut view = Self { corner: (0, 0), size, orientation: Orientation::default() };
        for (index, transform) in props.transforms.iter().enumerate() {
            let exif = match *transform {
                // The standard has the crop come first.
                Transform::Crop(crop) if index == 0 => {
                    if let Ok(rectangle) = heic_rs::transform::crop_rect(size.0, size.1, crop) {
                        let (left, top, width, height) = rectangle;
                        (view.corner, view.size) = ((left, top), (width, height));
                    }
                    1
                }
                Transform::Crop(_) | Transform::Rotate(Rotation::None) => 1,
                Transform::Rotate(Rotation::Ccw90) => 8,
                Transform::Rotate(Rotation::Ccw180) => 3,
                Transform::Rotate(Rotation::Ccw270) => 6,
                // The library names these two the other way round from what libheif does with them.
                Transform::Mirror(Mirror::LeftRight) => 4,
                Transform::Mirror(Mirror::TopBottom) => 2,
            };
            view.orientation = view.orientation.then(Orientation::from_exif(exif));
        }
        Some(view)
    }
}

/// The coded pictures that make up an item, row by row: a grid's tiles, or the item itself.
pub(crate) fn tiles(meta: &Meta, item: u32) -> Option<Vec<u32>> {
    let is_grid = meta.item(item)?.is_grid();
    let tiles = if is_grid { targets(&meta.refs, item, RefKind::Dimg) } else { &[item] };
    let is_hevc = |&tile: &u32| meta.item(tile).is_some_and(|it| it.is_hevc());
    (tiles.len() <= TILES && tiles.iter().all(is_hevc)).then(|| tiles.to_vec())
}

pub(crate) fn alpha(meta: &Meta, item: u32) -> Option<u32> {
    sources(&meta.refs, item, RefKind::Auxl).into_iter().take(16).find(|&other| {
        let kind = props::gather(&meta.props, other).ok().and_then(|it| Some(it.auxc?.kind));
        kind == Some(props::simple::AuxKind::Alpha)
    })
}

/// Where an item lies in the file. `None` if it is inside `meta`, or the file is cut short.
pub(crate) fn extents(meta: &Meta, item: u32, file_size: u64) -> Option<Vec<Range<u64>>> {
    let location = meta.location(item).filter(|it| it.construction == Construction::File)?;
    let ranges = location.extents.iter().map(|extent| {
        let start = location.base_offset.checked_add(extent.offset)?;
        let end = if extent.length == 0 { file_size } else { start.checked_add(extent.length)? };
        (start < end && end <= file_size).then_some(start..end)
    });
    ranges.collect()
}

/// One range around all that an item is decoded from.
fn coded_range(meta: &Meta, item: u32, file_size: u64) -> Option<Range<u64>> {
    let mut ranges = Vec::new();
    for item in [item].into_iter().chain(alpha(meta, item)) {
        ranges.extend(extents(meta, item, file_size).unwrap_or_default());
        for tile in tiles(meta, item)? {
            ranges.extend(extents(meta, tile, file_size)?);
        }
    }
    ranges.into_iter().reduce(|all, one| all.start.min(one.start)..all.end.max(one.end))
}
