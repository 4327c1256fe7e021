use tidemark_testbed::photos::{self, Tiff, Value, boxed, exif, mp4, with_segment};

use crate::files::{self, DATE, ORIGINAL, picture};
use crate::{facts, show};

const DIGITIZED: u16 = 0x9004;
const MODIFIED: u16 = 0x132;

fn date(file: &[u8]) -> String {
    let taken = facts(file).taken;
    taken.map_or("none".into(), |(taken, tag)| format!("{} {tag:?}", show(Some(taken))))
}

fn tagged(tags: &[(u16, &str)]) -> Vec<u8> {
    files::jpeg_with_exif(&picture(1), &exif(tags, 1))
}

#[test]
fn every_format_gives_its_date() {
    for (format, file) in files::each_format(1) {
        assert_eq!(date(&file), "2021-03-04T10:11:12 Original", "{format}");
    }
}

#[test]
fn an_unset_or_invalid_date_is_absent_and_the_next_tag_serves() {
    for bad in [
        "0000:00:00 00:00:00",
        "    :  :     :  :  ",
        "",
        "1970:01:01 00:00:00",
        "1980:01:01 00:00:00",
        "2021:02:30 10:11:12",
        "2021:13:04 10:11:12",
        "2021:03:04 25:11:12",
        "1492:10:12 02:00:00",
        "9999:12:31 23:59:59",
    ] {
        let alone = facts(&tagged(&[(ORIGINAL, bad)]));
        assert_eq!((alone.taken, alone.width, alone.has_preview), (None, 96, true), "{bad:?}");
        let file = tagged(&[(ORIGINAL, bad), (DIGITIZED, DATE), (MODIFIED, "2024:01:02 03:04:05")]);
        assert_eq!(date(&file), "2021-03-04T10:11:12 Digitized", "{bad:?}");
        let file = tagged(&[(ORIGINAL, bad), (DIGITIZED, bad), (MODIFIED, DATE)]);
        assert_eq!(date(&file), "2021-03-04T10:11:12 Modified", "{bad:?}");
    }
}

#[test]
fn a_date_is_kept_as_the_local_clock_showed_it() {
    for (text, offset, expected) in [
        ("1958:06:01 12:00:00", None, "1958-06-01T12:00:00"),
        ("2050:01:02 03:04:05", None, "2050-01-02T03:04:05"),
        ("1980:01:01 00:00:01", None, "1980-01-01T00:00:01"),
        ("2021:03:04 23:04:00", None, "2021-03-04T23:04:00"),
        ("2021:03:04 16:09:00", Some("-08:00"), "2021-03-04T16:09:00 -480"),
        ("2021:03:04 00:09:00", Some("+05:45"), "2021-03-04T00:09:00 +345"),
        ("2021:03:04 16:09:00", Some("   :  "), "2021-03-04T16:09:00"),
        ("2021:03:04 16:09:00", Some("+25:00"), "2021-03-04T16:09:00"),
        ("1970:01:01 01:00:00", Some("+01:00"), "none"),
    ] {
        let taken = facts(&photos::jpeg(8, 8, Some(text), offset, 1)).taken;
        assert_eq!(show(taken.map(|(taken, _)| taken)), expected);
    }
}

#[test]
fn each_date_takes_its_own_offset_and_fraction() {
    let offsets = [(0x9011, "-08:00"), (0x9012, "+02:00"), (0x9010, "+09:00")];
    let fractions = [(0x9291, "1"), (0x9292, "2"), (0x9290, "3")];
    for (tag, expected) in [
        (ORIGINAL, "2021-03-04T10:11:12.1 -480 Original"),
        (DIGITIZED, "2021-03-04T10:11:12.2 +120 Digitized"),
        (MODIFIED, "2021-03-04T10:11:12.3 +540 Modified"),
    ] {
        assert_eq!(date(&tagged(&[&[(tag, DATE)], &offsets[..], &fractions].concat())), expected);
    }
    let with_only_the_others = tagged(&[(ORIGINAL, DATE), offsets[1], offsets[2], fractions[2]]);
    assert_eq!(date(&with_only_the_others), "2021-03-04T10:11:12 Original");
}

#[test]
fn ten_frames_in_a_second_are_told_apart_by_their_fractions() {
    let ms = |fraction| {
        let frame = photos::jpeg(8, 8, Some(&format!("{DATE}.{fraction}")), None, 1);
        facts(&frame).taken.unwrap().0.local_ms % 1000
    };
    let fractions = ["0", "007", "07", "1", "25", "300", "456789", "7", "80 ", "9999"];
    assert_eq!(fractions.map(ms), [0, 7, 70, 100, 250, 300, 456, 700, 800, 999]);
}

#[test]
fn xmp_serves_after_the_original_date_and_before_the_modified_one() {
    let with = |tag, packet: &str| {
        let segment = format!("http://ns.adobe.com/xap/1.0/\0{packet}");
        date(&with_segment(&tagged(&[(tag, DATE)]), 0xe1, segment.as_bytes()))
    };
    let original = "<exif:DateTimeOriginal>1958-06-01T12:00</exif:DateTimeOriginal>";
    let created = r#"<rdf:Description xmp:CreateDate="2005-09-07T15:07:40-07:00"/>"#;
    assert_eq!(with(ORIGINAL, original), "2021-03-04T10:11:12 Original");
    assert_eq!(with(DIGITIZED, original), "1958-06-01T12:00:00 XmpOriginal");
    assert_eq!(with(DIGITIZED, created), "2021-03-04T10:11:12 Digitized");
    assert_eq!(with(MODIFIED, created), "2005-09-07T15:07:40 -420 Created");
}

#[test]
fn a_png_has_its_date_before_its_pixels_or_after() {
    let text = b"Creation Time\0Thu, 04 Mar 2021 10:11:12 +0100";
    let file = files::png(&picture(1), &[(b"tEXt", text)], &[]);
    assert_eq!(date(&file), "2021-03-04T10:11:12 +60 Created");
    let file = files::png(&picture(1), &[], &[(b"eXIf", &exif(&[(ORIGINAL, DATE)], 1))]);
    assert_eq!(date(&file), "2021-03-04T10:11:12 Original");
}

#[test]
fn exif_is_read_in_big_endian_order_too() {
    let entry = b"\x01\x32\0\x02\0\0\0\x14\0\0\0\x1a";
    let tiff = [b"MM\0*\0\0\0\x08\0\x01", &entry[..], &[0; 4], DATE.as_bytes(), &[0]].concat();
    assert_eq!(date(&files::jpeg_with_exif(&picture(1), &tiff)), "2021-03-04T10:11:12 Modified");
}

#[test]
fn a_directory_that_lies_outside_the_file_spoils_no_other_tag() {
    let tags = [(MODIFIED, Value::Text(DATE)), (0x8769, Value::Long(u32::MAX))];
    let file = files::jpeg_with_exif(&picture(1), &Tiff::default().finish(&tags, 0));
    assert_eq!(date(&file), "2021-03-04T10:11:12 Modified");
}

#[test]
fn a_camera_from_before_exif_has_a_record_of_its_own() {
    let file = with_segment(&picture(1).jpeg(), 0xec, b"[picture info]\r\nTimeDate=909698819\r\n");
    assert_eq!(date(&file), "1998-10-29T22:06:59 Maker");
}

#[test]
fn a_video_takes_apples_date_and_else_its_header_in_utc() {
    let (header, apple) = (Some(1_563_956_757), Some("2019-07-24T11:25:40+0300"));
    for (header, apple, expected) in [
        (header, apple, "2019-07-24T11:25:40 +180 AppleCreation"),
        (None, apple, "2019-07-24T11:25:40 +180 AppleCreation"),
        (header, None, "2019-07-24T08:25:57 +0 VideoHeader"),
        (header, Some("0000-00-00T00:00:00Z"), "2019-07-24T08:25:57 +0 VideoHeader"),
        (None, None, "none"),
        (Some(0), None, "none"),
    ] {
        let video = mp4(320, 240, header, apple);
        assert_eq!(date(&video), expected);
        let old_quicktime = &video[video[3].into()..];
        assert_eq!(date(old_quicktime), expected, "with no `ftyp`");
    }
}

#[test]
fn a_recording_date_beats_the_header_but_a_release_date_does_not() {
    let with = |day: &str| {
        let data = boxed(b"udta", &[&boxed(b"\xa9day", &[&[0; 4], day.as_bytes()])]);
        date(&files::with_in_moov(&mp4(320, 240, Some(1_563_956_757), None), &data))
    };
    assert_eq!(with("2019-07-24T11:25:40+0300"), "2019-07-24T11:25:40 +180 Created");
    assert_eq!(with("1999-03-31"), "2019-07-24T08:25:57 +0 VideoHeader");
}
