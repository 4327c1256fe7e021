//! The SDK's replica, and `tidemark photos`.

use std::time::Duration;

use tidemark_client::{Gallery, PhotoRange, Update};

use super::*;
use crate::harness::{PATIENCE, wait_until};

fn days(count: usize) -> impl Iterator<Item = String> {
    (0..count)
        .map(|n| format!("d{}/20{:02}-{:02}-{:02} n{n}", n % 3, n % 7, 1 + n % 11, 1 + n % 27))
}

async fn assert_agrees(gallery: &Gallery, server: &Server) {
    let (client, home, all) = (server.client(), server.home().await, PhotoRange::default());
    assert!(gallery.is_loaded().await.unwrap());
    let index = client.photo_index(Some(home)).await.unwrap();
    assert_eq!(gallery.index(home).await.unwrap(), index);
    assert!(gallery.photos(None, &all).await.unwrap() == client.photos(None, &all).await.unwrap());
    for cluster in index.clusters.iter().step_by(20) {
        let served = client.cluster_photos(Some(home), &cluster.id).await.unwrap();
        assert_eq!(gallery.cluster(home, &cluster.id).await.unwrap(), served);
    }
}

#[tokio::test]
async fn a_replica_answers_from_the_server_until_it_is_loaded_and_then_follows_deltas() {
    let server = Server::start().await;
    let owner = Owner::of(&server).await;
    owner.fill(days(4500)).await;
    owner.counts(4500).await;
    assert!(list(&owner.get("photos/snapshot").await["pages"]).len() > 1);
    let gallery = Gallery::open(server.client(), owner.device.path("replica")).await.unwrap();
    let served = gallery.months(None).await.unwrap();
    assert!(!gallery.is_loaded().await.unwrap() && served.len() == 77);

    // It is dropped within its snapshot, and goes on with that one.
    let requests =
        async |route| server.metric("tidemark_http_request_seconds_count", &[route]).await;
    tokio::select! {
        synced = gallery.sync(Duration::ZERO, drop) => synced.unwrap(),
        () = wait_until("a page", async || requests("/pages/").await.is_some()) => {}
    }
    gallery.sync(Duration::ZERO, drop).await.unwrap();
    assert_eq!(requests("/photos/snapshot\"").await, Some(2.0), "its own, and the test's");
    assert_agrees(&gallery, &server).await;
    assert_eq!(gallery.months(None).await.unwrap(), served);

    owner.ok("rm -r d1").await;
    owner.counts(3000).await;
    let mut updates = Vec::new();
    gallery.sync(PATIENCE, |update| updates.push(update)).await.unwrap();
    assert!(updates.len() == 1500 && updates.iter().all(|it| matches!(it, Update::Removed(_))));
    assert_agrees(&gallery, &server).await;
}

#[tokio::test]
async fn deltas_go_when_known_clients_have_them_and_any_other_is_sent_to_a_snapshot() {
    let server = Server::start().await;
    let owner = Owner::of(&server).await;
    let gallery = Gallery::open(server.client(), owner.device.path("replica")).await.unwrap();
    gallery.sync(Duration::ZERO, drop).await.unwrap();
    owner.put("a.jpg", dated("2021:03:04 10:00:00")).await;
    let version = owner.counts(1).await["version"].take();
    owner.ok("admin gc").await;
    owner.get("photos/deltas?since=0").await;

    owner
        .api
        .put(&owner.route("photos/clients/phone"), json!({"version": version}).to_string())
        .await
        .ok();
    owner.ok("admin gc").await;
    let problem =
        owner.api.get(&owner.route("photos/deltas?since=0")).await.problem(410, "cursor_expired");
    assert_eq!(owner.api.get(text(&problem["snapshotUrl"])).await.ok()["version"], version);
    let mut updates = Vec::new();
    gallery.sync(Duration::ZERO, |update| updates.push(update)).await.unwrap();
    assert_eq!(updates, [Update::Loaded(server.home().await)]);
    assert_agrees(&gallery, &server).await;
}

#[tokio::test]
async fn the_command_lists_watches_and_works_offline() {
    let mut server = Server::start().await;
    let owner = Owner::of(&server).await;
    owner.device.run(&["photos", "--offline"]).await.failed_with("no whole local copy");
    owner.put("trip/a.jpg", dated("2021:03:04 10:00:00")).await;
    owner.counts(1).await;
    assert_eq!(owner.ok("photos").await, "MONTH    PHOTOS\n2021-03  1\nall      1\n");
    assert!(owner.ok("photos list 2021/3 --paths").await.ends_with("  trip/a.jpg\n"));
    assert!(owner.ok("photos clusters").await.contains("2021-03-04 10:00:00"));

    let watch = owner.device.spawn(&["photos", "watch"]);
    wait_until("it to watch", async || watch.log().contains("watching")).await;
    owner.put("b.jpg", dated("2022:01:01 09:00:00")).await;
    wait_until("the new photo", async || {
        watch.log().contains("added   2022-01-01 09:00:00  b.jpg")
    })
    .await;
    drop(watch);
    server.kill();
    assert_eq!(names(&owner.json("photos list --from 2022 --offline").await), ["b.jpg"]);
    assert_eq!(names(&owner.json("photos list --limit 1 --offline").await), ["a.jpg"]);
}
