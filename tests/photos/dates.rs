//! Which files are photos, and which date each gets.

use tidemark_protocol::Chunk;

use super::*;
use crate::harness::noise;
use crate::harness::photos::{boxed, mp4};

fn undated() -> Vec<u8> {
    jpeg(32, 16, None, None, 1)
}

fn sidecar(seconds: u64) -> String {
    format!("\u{feff}{}\r\n", json!({"photoTakenTime": {"timestamp": seconds.to_string()}}))
}

#[tokio::test]
async fn each_photo_takes_the_first_date_that_it_has_whatever_the_servers_zone() {
    let server = Server::builder().env("TZ", "Pacific/Kiritimati").start().await;
    let owner = Owner::of(&server).await;
    let mtime = "?mtime=2015-05-05T05:05:05Z";
    let apple = Some("2019-07-24T11:25:40+0300");
    let files = [
        ("scan.jpg", dated("1958:07:01 12:00:00"), "1958-07-01T12:00:00", "original"),
        ("late.JPG", dated("2008:12:31 23:04:00"), "2008-12-31T23:04:00", "original"),
        (
            "west.jpg",
            jpeg(32, 16, Some("2009:01:31 16:09:00"), Some("-08:00"), 1),
            "2009-01-31T16:09:00-08:00",
            "original",
        ),
        ("20200101.jpg", dated("2010:01:01 10:00:00"), "2010-01-01T10:00:00", "original"),
        ("zeros.jpg", dated("0000:00:00 00:00:00"), "2015-05-05T05:05:05+00:00", "mtime"),
        ("zoo.png", b"no picture".to_vec(), "2015-05-05T05:05:05+00:00", "mtime"),
        (
            "header.mp4",
            mp4(64, 48, Some(1_500_000_000), None),
            "2017-07-14T02:40:00+00:00",
            "videoHeader",
        ),
        (
            "apple.mov",
            mp4(48, 64, Some(1_500_000_000), apple),
            "2019-07-24T11:25:40+03:00",
            "original",
        ),
        ("IMG-20210304-WA0001.jpg", dated("1970:01:01 00:00:00"), "2021-03-04T00:00:00", "name"),
        ("future.jpg", dated("2050:01:01 00:00:01"), "2050-01-01T00:00:01", "original"),
    ];
    for (name, content, ..) in &files {
        owner.put(&format!("{name}{mtime}"), content.clone()).await;
    }
    for (other, content) in
        [("notes.txt", undated()), ("._late.JPG", undated()), ("empty.jpg", Vec::new())]
    {
        owner.put(other, content).await;
    }
    owner.put("folder.jpg/notes", "x").await;
    let photos = owner.shows(&files.each_ref().map(|file| file.0)).await;
    for (photo, (name, _, taken, source)) in list(&photos["photos"]).iter().zip(files) {
        assert_eq!([&photo["takenAt"], &photo["dateSource"]], [taken, source], "{name}");
    }
    let video = &photos["photos"][7];
    assert_eq!(
        json!([video["width"], video["height"], video["video"], video["durationMs"]]),
        json!([48, 64, true, 3000])
    );
    let index = owner.get("photos/clusters").await;
    assert_eq!(index["months"][1], json!({"month": "2008-12", "photosCount": 1}));
    assert_eq!(index["months"][2], json!({"month": "2009-01", "photosCount": 1}));
    assert_eq!(index["years"][4], json!({"year": 2015, "photosCount": 2}));
}

#[tokio::test]
async fn a_photo_with_no_usable_date_shows_at_its_upload() {
    let server = Server::start().await;
    let owner = Owner::of(&server).await;
    owner.put("a.jpg?mtime=1980-01-01T00:00:00Z", undated()).await;
    let photo = &owner.shows(&["a.jpg"]).await["photos"][0];
    assert_eq!(photo["dateSource"], "upload");
    assert_eq!(
        text(&photo["takenAt"])[..19],
        text(&owner.get("entries/a.jpg").await["committedAt"])[..19]
    );
}

#[tokio::test]
async fn frames_of_one_second_are_ordered_by_fraction_and_then_by_name() {
    let server = Server::start().await;
    let owner = Owner::of(&server).await;
    for (name, fraction) in [("a.jpg", "9"), ("c.jpg", "25"), ("b.jpg", "250"), ("d.jpg", "03")] {
        owner.put(name, dated(&format!("2021:03:04 10:11:12.{fraction}"))).await;
    }
    owner.shows(&["d.jpg", "b.jpg", "c.jpg", "a.jpg"]).await;
}

#[tokio::test]
async fn a_sidecar_dates_its_photo_for_as_long_as_it_is_beside_it() {
    let server = Server::start().await;
    let owner = Owner::of(&server).await;
    let name = "A long name as a phone might give it 2020-02-02.JPG";
    let clipped = format!("t/{}.json", &name[..46]);
    let is_dated = async |taken: &str| {
        owner.when("/v1/photos", |it| it["photos"][0]["takenAt"] == taken).await
    };
    owner.put(&format!("t/{name}"), undated()).await;
    is_dated("2020-02-02T00:00:00").await;
    owner.put(&clipped, sidecar(1_000_000_000)).await;
    assert_eq!(is_dated("2001-09-09T01:46:40+00:00").await["photos"][0]["dateSource"], "sidecar");
    owner.put(&clipped, sidecar(1_000_000_001)).await;
    is_dated("2001-09-09T01:46:41+00:00").await;
    owner.device.ok(&["mv", &clipped, "away.txt"]).await;
    is_dated("2020-02-02T00:00:00").await;

    owner.put("b.jpg.supplemental-metadata.json", sidecar(900_000_000)).await;
    owner.put("b.jpg", undated()).await;
    is_dated("1998-07-09T16:00:00+00:00").await;
}

#[tokio::test]
async fn of_a_long_video_only_its_ends_are_read() {
    let server = Server::builder().env("TIDEMARK_SEARCH", "false").start().await;
    let owner = Owner::of(&server).await;
    let video = mp4(64, 48, Some(1_500_000_000), None);
    let at = video.windows(4).position(|name| name == b"mdat").unwrap() - 4;
    let video = [&video[..at], &boxed(b"mdat", &[&noise(1, 550_000)]), &video[at + 8..]].concat();
    // Each is one chunk. The middle one is stored first, and damaged there.
    let parts = Vec::from_iter(video.chunks(200_000));
    owner.put("middle", parts[1].to_vec()).await;
    stored(&server, "packs").iter().for_each(|pack| std::fs::write(pack, "damaged").unwrap());
    owner.put("head", parts[0].to_vec()).await;
    owner.put("tail", parts[2].to_vec()).await;
    let chunks = Vec::from_iter(parts.into_iter().map(Chunk::of));
    let ops = json!([{"op": "put", "path": "long.mp4", "chunks": chunks}]);
    owner.api.post(&owner.route("commit"), json!({"ops": ops})).await.ok();
    assert_eq!(owner.shows(&["long.mp4"]).await["photos"][0]["dateSource"], "videoHeader");
    assert_eq!(owner.get("damage").await["versions"], json!([]));
    server.device().run(&["admin", "verify"]).await.failed_with("cannot be read whole");
}
