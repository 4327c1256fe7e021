use tidemark_media::{Kind, date_in_name, takeout};

use crate::show;

#[test]
fn the_kind_is_known_by_the_extension() {
    for (name, kind) in [
        ("a.JPG", Some(Kind::Photo)),
        ("a.b.heic", Some(Kind::Photo)),
        ("a.NEF", Some(Kind::Photo)),
        ("a.Mov", Some(Kind::Video)),
        ("._a.jpg", None),
        ("a.jpg.json", None),
        ("jpg", None),
        ("a.", None),
    ] {
        assert_eq!(Kind::of_name(name), kind, "{name}");
    }
}

#[test]
fn a_date_in_a_name_is_read() {
    for (name, expected) in [
        ("IMG-20210304-WA0001.jpg", "2021-03-04T00:00:00"),
        ("Screenshot_20210304-101112.png", "2021-03-04T10:11:12"),
        ("IMG_20210304_101112_345.jpg", "2021-03-04T10:11:12.345"),
        ("VID20210304101112.mp4", "2021-03-04T10:11:12"),
        ("PXL_20210304_101112345.jpg", "2021-03-04T10:11:12.345 +0"),
        ("2021-03-04 10.11.12.jpg", "2021-03-04T10:11:12"),
        ("signal-2021-03-04-101112.jpg", "2021-03-04T10:11:12"),
        ("Screenshot 2021-03-04 at 1.11.12\u{202f}PM.png", "2021-03-04T13:11:12"),
        ("Screen Shot 2021-03-04 at 12.11.12 AM.png", "2021-03-04T00:11:12"),
        ("Großmutter 1958-06-01.tif", "1958-06-01T00:00:00"),
    ] {
        assert_eq!(show(date_in_name(name)), expected, "{name}");
    }
}

#[test]
fn digits_that_only_resemble_a_date_are_none() {
    for name in [
        "IMG_1234.jpg",
        "DSC20211304.jpg",
        "IMG_20210230_101112.jpg",
        "120210304.jpg",
        "202103041.jpg",
        "12340304.jpg",
        "19700101_000000.jpg",
        "20210304_10153218765432109_n.jpg",
        "20210304-1a2b-4c3d-8e4f-0123456789ab.jpg",
        "ab20210304cd9f.png",
        "20210304deadbeef.png",
        "2021-03_04.jpg",
    ] {
        assert_eq!(date_in_name(name), None, "{name}");
    }
}

#[test]
fn a_photo_and_its_sidecar_find_each_other_whichever_comes_first() {
    let long = "Screenshot_20210304-101112_Some Long Application Name.jpg";
    for (photo, sidecar) in [
        ("a.jpg", "a.jpg.supplemental-metadata.json"),
        ("a.jpg", "a.jpg.json"),
        ("a.jpg", "a.json"),
        ("a(1).jpg", "a.jpg(1).json"),
        ("a(1).jpg", "a.jpg.supplemental-metadata(1).json"),
        ("a(1).jpg", "a(1).jpg.json"),
        ("a-edited.jpg", "a.jpg.json"),
        ("IMG_1234.MP4", "IMG_1234.HEIC.json"),
        ("PXL_20210304_101112345.MP.jpg", "PXL_20210304_101112345.MP.jpg.supplemental-met.json"),
        (long, "Screenshot_20210304-101112_Some Long Applicati.json"),
        (&format!("{}.jpg", "é".repeat(50)), &format!("{}.json", "é".repeat(46))),
    ] {
        let names = takeout::sidecar_names(photo);
        assert!(names.iter().any(|name| name == sidecar), "{photo}: {names:?}");
    }
    // Wherever the clip falls, the way back from each name leads to the photo.
    for length in 1..60 {
        for ending in [".jpg", "(2).jpeg", "-edited.jpg", "-edited(1).jpg", ".MP.jpg", ".MOV"] {
            let photo = "x".repeat(length) + ending;
            let names = takeout::sidecar_names(&photo);
            assert!((1..=9).contains(&names.len()), "{names:?}");
            for name in names {
                let prefix = takeout::photo_prefix(&name).unwrap();
                assert!(photo.starts_with(&prefix), "{photo}, {name}: {prefix}");
            }
        }
    }
}

#[test]
fn a_second_photo_of_a_name_does_not_take_the_firsts_sidecar() {
    assert!(takeout::sidecar_names("a(1).jpg").iter().all(|name| name.contains("(1)")));
    assert_eq!(takeout::photo_prefix("a.jpg"), None);
}

#[test]
fn one_of_a_numbered_series_does_not_stand_for_them_all() {
    for stem in ["frame.0001", "export(12)"] {
        assert_eq!(takeout::photo_prefix(&format!("{stem}.json")).as_deref(), Some(stem));
    }
}

#[test]
fn a_sidecar_gives_its_capture_time_and_not_that_of_the_upload() {
    let upload = r#""creationTime": {"timestamp": "1700000000"}"#;
    let taken = |timestamp| {
        let json = format!(r#"{{{upload}, "photoTakenTime": {{"timestamp": {timestamp}}}}}"#);
        show(takeout::taken(json.as_bytes()))
    };
    assert_eq!(taken(r#""1614852672""#), "2021-03-04T10:11:12 +0");
    assert_eq!(taken("-365601600"), "1958-06-01T12:00:00 +0");
    for bad in [r#""0""#, r#""soon""#, "9223372036854775807", "null"] {
        assert_eq!(taken(bad), "none", "{bad}");
    }
    assert_eq!(takeout::taken(format!("{{{upload}}}").as_bytes()), None);
}
