//! Which bytes are asked for.

use tidemark_media::{HEAD_BYTES, PROBE_BYTES, PROBE_STEPS, probe};
use tidemark_testbed::noise;
use tidemark_testbed::photos::{self, Picture, Tiff, Value, boxed, upright_size};

use crate::files::{self, DATE, ORIGINAL, picture};
use crate::{drive, thumbnails_step};

const BULK_BYTES: usize = 8 << 20;

#[test]
fn a_probe_passes_over_the_bulk_of_a_file() {
    let video = photos::mp4(320, 240, Some(1_563_956_757), None);
    let (brands, rest) = video.split_at(video[3].into());
    let tags = photos::exif(&[(ORIGINAL, DATE)], 1);
    let grain = Picture { width: 600, height: 400, rgb: noise(1, 600 * 400 * 3) };
    for (format, file, most_steps) in [
        ("JPEG", [photos::jpeg(96, 64, Some(DATE), None, 1), vec![0; BULK_BYTES]].concat(), 1),
        ("MP4", [brands, &boxed(b"mdat", &[&vec![0; BULK_BYTES]]), rest].concat(), 2),
        ("PNG", files::png(&grain, &[], &[(b"eXIf", &tags)]), 2),
        ("WebP", files::webp(&grain, &tags), 2),
        ("RAW", files::raw((6000, 4000), 1, BULK_BYTES), 2),
    ] {
        let (facts, steps, bytes) = drive(&file, probe);
        assert!(facts.taken.is_some() && facts.width > 0, "{format}: {facts:?}");
        assert!(steps <= most_steps && bytes <= 2 * HEAD_BYTES, "{format}: {steps}, {bytes}");
    }
}

#[test]
fn a_raws_thumbnail_needs_none_of_its_sensor_data() {
    let file = files::raw((6000, 4000), 1, BULK_BYTES);
    let (jpegs, _, bytes) = drive(&file, |excerpt| thumbnails_step(excerpt, &[48]));
    assert_eq!(upright_size(&jpegs.unwrap()[0]), Some((48, 32)));
    assert!(bytes <= 2 * HEAD_BYTES, "{bytes}");
}

#[test]
fn exifs_thumbnail_stands_in_only_if_it_is_large_enough_and_the_photo_unedited() {
    let uses_it = |modified, edge| {
        let (mut tiff, small) = (Tiff::default(), picture(1).jpeg());
        let (at, length) = (Value::Long(tiff.add(&small)), Value::Long(small.len() as u32));
        let second = tiff.directory(&[(0x201, at), (0x202, length)], 0);
        let size = [(0xa002, Value::Long(300)), (0xa003, Value::Long(200))];
        let exif = tiff.directory(&[(ORIGINAL, Value::Text(DATE)), size[0], size[1]], 0);
        let first = [(0x132, Value::Text(modified)), (0x8769, Value::Long(exif))];
        // The main picture is upside down, which tells the two apart.
        let file = files::jpeg_with_exif(&Picture::new(300, 200, 3), &tiff.finish(&first, second));
        upright_size(&crate::thumbnail(&file, edge).unwrap()).is_some()
    };
    assert!(uses_it(DATE, 96));
    assert!(!uses_it(DATE, 97));
    assert!(!uses_it("2024:01:02 03:04:05", 96));
}

#[test]
fn a_file_of_endless_boxes_is_given_up_within_the_budget() {
    let file = boxed(b"free", &[&vec![0; 200 << 10]]).repeat(3 * PROBE_STEPS);
    let (facts, steps, bytes) = drive(&file, probe);
    assert_eq!((facts.width, steps), (0, PROBE_STEPS));
    assert!(bytes <= PROBE_BYTES);
}
