use jpeg_encoder::{ColorType, Encoder, SamplingFactor};
use tidemark_testbed::photos::{self, Picture, exif, upright_size};

use crate::files::{self, DATE, picture};
use crate::{drive, facts, heic, thumbnail, thumbnails_step};

fn shown(file: &[u8], edge: u32) -> Option<(u32, u32)> {
    upright_size(&thumbnail(file, edge).unwrap())
}

#[test]
fn every_orientation_in_every_format_is_turned_exactly_once() {
    for orientation in 1..=8 {
        assert_eq!(upright_size(&picture(orientation).jpeg()).is_some(), orientation == 1);
        for (format, file) in files::each_format(orientation) {
            let found = facts(&file);
            let found = (found.width, found.height, found.orientation, found.has_preview);
            assert_eq!(found, (96, 64, orientation, true), "{format}");
            let small = thumbnail(&file, 48).unwrap();
            assert_eq!(upright_size(&small), Some((48, 32)), "{format} {orientation}");
            assert_eq!(facts(&small).orientation, 1, "a browser would turn it again");
        }
    }
}

#[test]
fn an_orientation_out_of_range_is_upright() {
    for orientation in [0, 9, 255] {
        assert_eq!(shown(&photos::jpeg(96, 64, None, None, orientation), 48), Some((48, 32)));
    }
}

#[test]
fn a_heic_is_turned_by_its_container_whatever_exif_says() {
    for (container, tag) in [(6, 6), (6, 1), (1, 6), (8, 3)] {
        // Its tiles reach past its edges.
        let picture = Picture::new(120, 80, container);
        let file = heic::file(&picture, &heic::turns(container), &exif(&[], tag));
        assert_eq!((facts(&file).width, facts(&file).height), (120, 80));
        assert_eq!(shown(&file, 30), Some((30, 20)), "{container} {tag}");
        assert_eq!(shown(&file, 120), Some((120, 80)), "{container} {tag}");
    }
}

#[test]
fn sizes_come_in_the_order_asked_and_none_is_enlarged() {
    let file = photos::jpeg(1003, 669, Some(DATE), Some("+01:00"), 8);
    let jpegs = drive(&file, |excerpt| thumbnails_step(excerpt, &[256, 1600, 30])).0.unwrap();
    let sizes: Vec<_> = jpegs.iter().map(|jpeg| upright_size(jpeg).unwrap()).collect();
    assert_eq!(sizes, [(256, 171), (1003, 669), (30, 20)]);
    assert!(jpegs.iter().all(|jpeg| facts(jpeg).taken.is_none()), "no tag is passed on");
    let thread = thumbnail(&photos::jpeg(2000, 1, None, None, 1), 100).unwrap();
    assert_eq!((facts(&thread).width, facts(&thread).height), (100, 1));
}

fn encoded(samples: &[u8], colour: ColorType, set: impl Fn(&mut Encoder<&mut Vec<u8>>)) -> Vec<u8> {
    let mut file = Vec::new();
    let mut encoder = Encoder::new(&mut file, 90);
    set(&mut encoder);
    encoder.encode(samples, 403, 301, colour).unwrap();
    file
}

#[test]
fn every_kind_of_jpeg_is_decoded_at_every_scale() {
    use SamplingFactor::{R_4_1_1, R_4_2_0, R_4_2_2, R_4_4_0, R_4_4_4};
    let rgb = Picture::new(403, 301, 1).rgb;
    let inks = |&[red, green, blue]: &[u8; 3]| [!red, !green, !blue, 0];
    let cmyk: Vec<_> = rgb.as_chunks().0.iter().flat_map(inks).collect();
    let mut files = Vec::new();
    for colour in [ColorType::Cmyk, ColorType::CmykAsYcck] {
        files.push((format!("{colour:?}"), encoded(&cmyk, colour, |_| {})));
    }
    for sampling in [R_4_4_4, R_4_2_2, R_4_4_0, R_4_2_0, R_4_1_1] {
        for (is_progressive, restart_interval) in [(false, 0), (false, 7), (true, 0), (true, 7)] {
            let file = encoded(&rgb, ColorType::Rgb, |encoder| {
                encoder.set_sampling_factor(sampling);
                encoder.set_progressive(is_progressive);
                encoder.set_restart_interval(restart_interval);
            });
            files.push((format!("{sampling:?} {is_progressive} {restart_interval}"), file));
        }
    }
    let grey = encoded(&vec![100; 403 * 301], ColorType::Luma, |_| {});
    for size in [(48, 36), (100, 75), (200, 149), (400, 299)] {
        for (kind, file) in &files {
            assert_eq!(shown(file, size.0), Some(size), "{kind}");
        }
        let grey = Picture::decode(&thumbnail(&grey, size.0).unwrap()).unwrap();
        assert!(grey.rgb.iter().all(|sample| sample.abs_diff(100) <= 2));
    }
}

#[test]
fn a_colour_profile_is_passed_on_unless_it_is_srgb() {
    for (name, is_kept) in [("Display P3", true), ("sRGB IEC61966-2.1", false)] {
        let profile = [&[0; 16], &b"RGB "[..], name.as_bytes()].concat();
        let rgb = Picture::new(403, 301, 1).rgb;
        let file = encoded(&rgb, ColorType::Rgb, |it| it.add_icc_profile(&profile).unwrap());
        let small = thumbnail(&file, 48).unwrap();
        assert_eq!(memchr::memmem::find(&small, &profile).is_some(), is_kept, "{name}");
    }
}

#[test]
fn what_is_transparent_becomes_white() {
    let clear = Picture { width: 96, height: 64, rgb: vec![0; 96 * 64 * 4] };
    let small = Picture::decode(&thumbnail(&files::png(&clear, &[], &[]), 12).unwrap()).unwrap();
    assert!(small.rgb.iter().all(|&sample| sample > 250));
}

#[test]
fn a_gif_and_a_webp_without_tags_are_shown() {
    for file in [files::gif(), files::webp(&picture(1), &[])] {
        assert_eq!((facts(&file).width, facts(&file).height), (96, 64));
        assert_eq!(shown(&file, 24), Some((24, 16)));
    }
}

#[test]
fn a_raw_has_its_sensors_size_and_its_previews_picture() {
    let file = files::raw((6000, 4000), 6, 100);
    assert_eq!((facts(&file).width, facts(&file).height), (6000, 4000));
    assert_eq!(shown(&file, 256), Some((96, 64)));
}

#[test]
fn a_video_has_its_displayed_size_and_a_thumbnail_only_of_a_cover() {
    for (width, height, orientation) in [(1920, 1080, 1), (1080, 1920, 6)] {
        let file = photos::mp4(width, height, None, None);
        let found = facts(&file);
        assert_eq!((found.width, found.height, found.orientation), (width, height, orientation));
        assert_eq!((found.duration_ms, found.has_preview), (Some(3000), false));
        assert!(thumbnail(&file, 48).is_err());
    }
    for cover in [picture(1).jpeg(), files::png(&picture(1), &[], &[])] {
        let file = files::video_with_cover(&cover);
        assert!(facts(&file).has_preview);
        assert_eq!(shown(&file, 48), Some((48, 32)));
    }
}
