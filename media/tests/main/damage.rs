use tidemark_media::{Excerpt, Facts, PROBE_STEPS, Step, THUMBNAIL_STEPS};
use tidemark_media::{date_in_name, probe, takeout};
use tidemark_testbed::photos::{self, Picture, exif};
use tidemark_testbed::{mutants, noise};

use crate::files::{self, DATE, ORIGINAL};
use crate::{drive, facts, heic, thumbnail, thumbnails_step};

/// Small, so that most damage falls on their structure.
fn originals() -> Vec<Vec<u8>> {
    let (tiny, tags) = (Picture::new(12, 8, 6), exif(&[(ORIGINAL, DATE)], 6));
    vec![
        photos::jpeg(40, 24, Some("2021:03:04 10:11:12.5"), Some("-08:00"), 6),
        photos::mp4(240, 320, Some(1_563_956_757), Some("2019-07-24T11:25:40+0300")),
        files::png(&tiny, &[(b"eXIf", &tags)], &[]),
        files::webp(&tiny, &tags),
        files::gif(),
        files::tiff(&tiny, 6),
        files::raw((600, 400), 6, 10),
        files::raf(&tiny.jpeg()),
        files::cr3(&tiny, 6),
        files::video_with_cover(&tiny.jpeg()),
        heic::file(&tiny, &heic::turns(5), &tags),
    ]
}

/// Whether it still gave a thumbnail.
fn survives(file: &[u8]) -> bool {
    let (found, steps, _) = drive(file, probe);
    assert!(steps <= PROBE_STEPS);
    // In two parts that overlap, the last one first.
    let mut whole = Excerpt::new(file.len() as u64);
    whole.add(file.len() as u64 / 3, &file[file.len() / 3..]);
    whole.add(0, &file[..file.len() / 2]);
    assert_eq!(probe(&whole), Step::Done(found));
    // Damage to a size can ask for gigabytes, which is within the limits but not quick.
    if u64::from(found.width) * u64::from(found.height) > 1 << 22 {
        return false;
    }
    let (jpegs, steps, _) = drive(file, |excerpt| thumbnails_step(excerpt, &[8]));
    assert!(steps <= THUMBNAIL_STEPS);
    let Ok(jpegs) = jpegs else { return false };
    let small = Picture::decode(&jpegs[0]).unwrap();
    assert!(found.has_preview && small.width.max(small.height) <= 8);
    true
}

#[test]
fn a_file_cut_short_anywhere_is_no_panic() {
    for file in originals() {
        assert_eq!(survives(&file), facts(&file).has_preview);
        let shown = (0..file.len()).filter(|&length| survives(&file[..length])).count();
        assert!(shown < file.len());
    }
}

#[test]
fn a_damaged_file_is_no_panic() {
    let outcomes: Vec<_> = mutants(originals(), 10_000).map(|file| survives(&file)).collect();
    assert!(outcomes.contains(&true) && outcomes.contains(&false));
}

#[test]
fn a_damaged_name_is_no_panic() {
    let names = ["Screenshot 2021-03-04 at 1.11.12\u{202f}PM-edited(1).png", "a.jpg.suppl(2).json"];
    let mut dated = 0;
    for name in mutants(names, 10_000) {
        let name = String::from_utf8_lossy(&name);
        dated += usize::from(date_in_name(&name).is_some());
        assert!(takeout::sidecar_names(&name).len() <= 9);
        assert!(takeout::photo_prefix(&name).is_none_or(|prefix| name.starts_with(&prefix)));
    }
    assert!(dated > 0);
}

#[test]
fn what_is_no_photo_has_no_facts_and_no_thumbnail() {
    for file in [Vec::new(), b"hello".to_vec(), noise(1, 1000)] {
        assert_eq!(facts(&file), Facts::default());
        assert!(thumbnail(&file, 48).is_err());
    }
}

#[test]
fn a_jpeg_that_is_cut_short_shows_as_far_as_it_goes() {
    let file = photos::jpeg(960, 640, Some(DATE), None, 1);
    for edge in [96, 960] {
        let small = thumbnail(&file[..file.len() * 9 / 10], edge).unwrap();
        assert_eq!(photos::upright_size(&small), Some((edge, edge * 2 / 3)));
    }
}

#[test]
fn a_picture_over_the_limit_keeps_its_facts_but_is_not_decoded() {
    let mut file = photos::jpeg(8, 8, Some(DATE), None, 1);
    let frame = memchr::memmem::find(&file, &[0xff, 0xc0]).unwrap();
    file[frame + 5..frame + 9].fill(0xff);
    let found = facts(&file);
    assert_eq!((found.width, found.taken.is_some(), found.has_preview), (65_535, true, false));
    assert!(thumbnail(&file, 48).unwrap_err().0.contains("over 268435456 pixels"));
}
