//! Thumbnails: what they show, where they are kept, and when they go.

use super::*;
use crate::harness::photos::{Picture, mp4, upright_size};

#[tokio::test]
async fn each_orientation_comes_upright_in_both_sizes() {
    let server = Server::start().await;
    let owner = Owner::of(&server).await;
    for orientation in 1..=8 {
        owner.put(&format!("{orientation}.jpg"), jpeg(768, 384, None, None, orientation)).await;
    }
    owner.counts(8).await;
    for photo in list(&owner.get("photos").await["photos"]) {
        assert_eq!([&photo["width"], &photo["height"]], [768, 384]);
        let small = owner.api.get(text(&photo["thumbnailUrl"])).await;
        assert_eq!(upright_size(&small.body), Some((384, 192)), "{photo}");
        assert_eq!(small.header("content-type"), Some("image/jpeg"));
        assert_eq!(small.header("cache-control"), Some("private, max-age=31536000, immutable"));
    }
    owner.put("wide.jpg", jpeg(3200, 64, None, None, 8)).await;
    owner.ok("photos thumbnail wide.jpg large.jpg --large").await;
    assert_eq!(upright_size(&owner.device.read("large.jpg")), Some((1600, 32)));
    owner.device.run(&["photos", "thumbnail", "1.jpg", "large.jpg"]).await.failed_with("exists");
}

#[tokio::test]
async fn a_video_or_a_broken_photo_gets_a_placeholder() {
    let server = Server::start().await;
    let owner = Owner::of(&server).await;
    owner.put("a.mp4", mp4(64, 48, Some(1_500_000_000), None)).await;
    owner.put("b.jpg", dated("2021:03:04 10:00:00")[..100].to_vec()).await;
    for photo in list(&owner.shows(&["a.mp4", "b.jpg"]).await["photos"]) {
        let reply = owner.api.get(text(&photo["thumbnailUrl"])).await;
        assert_eq!(
            (&photo["hasPreview"], Picture::decode(&reply.body).map(|it| it.width)),
            (&json!(false), Some(128))
        );
    }
    owner.device.run(&["photos", "thumbnail", "a.mp4", "a.jpg"]).await.failed_with("no picture");
}

#[tokio::test]
async fn one_is_drawn_for_each_content_is_sealed_and_goes_with_its_source() {
    let forgetful =
        Server::builder().env("TIDEMARK_RETENTION", "0s").env("TIDEMARK_GC_GRACE", "0s");
    let server = forgetful.start().await;
    let owner = Owner::of(&server).await;
    let content = jpeg(64, 32, None, None, 1);
    for name in ["a.jpg", "b.jpg"] {
        owner.put(name, content.clone()).await;
    }
    let photos = owner.shows(&["a.jpg", "b.jpg"]).await;
    let thumbnail =
        async |at: usize| owner.api.get(text(&photos["photos"][at]["thumbnailUrl"])).await;
    assert_eq!(thumbnail(0).await.body, thumbnail(1).await.body);
    assert_eq!(server.metric("tidemark_thumbnails_total", &["drawn"]).await, Some(1.0));
    let [object] = &stored(&server, "thumbnails")[..] else {
        panic!("{:?}", stored(&server, "thumbnails"))
    };
    assert!(!std::fs::read(object).unwrap().windows(4).any(|bytes| bytes == b"JFIF"));
    assert!(!object.to_str().unwrap().contains(&text(&photos["photos"][0]["manifestHash"])[..16]));

    std::fs::write(object, "damaged").unwrap();
    assert_eq!(upright_size(&thumbnail(0).await.body), Some((64, 32)));
    for (name, left) in [("a.jpg", 1), ("b.jpg", 0)] {
        owner.ok(&format!("rm {name}")).await;
        owner.counts(left).await;
        owner.ok("admin gc").await;
        assert_eq!(stored(&server, "thumbnails").len(), left);
    }
}
