//! What a standby holds, and what it answers.

use std::fs;

use serde_json::json;

use super::{Drive, Regions, each, level, status_where, text};
use crate::harness::photos::jpeg;
use crate::harness::{MIB, Server, noise, wait_until};

#[tokio::test]
async fn a_standby_has_what_was_there_before_the_pairing_and_what_came_after() {
    let east = Server::start().await;
    let (ann, big) = (Drive::of_new_user(&east, "ann").await, noise(1, 24 * MIB));
    ann.put("big", big.clone()).await;
    let first = ann.put("notes.txt", "an otter").await;
    ann.put("notes.txt", "a heron").await;
    ann.put("gone", "x").await;
    ann.commit(json!([{"op": "delete", "path": "gone"}])).await;
    let link =
        ann.post(&format!("/v1/files/{}/links", text(&first["fileId"])), json!({})).await.ok();

    let regions = Regions::around(east, Server::builder()).await;
    let photo = ann.put("trip/a.jpg", jpeg(32, 16, Some("2021:03:04 10:11:12"), None, 1)).await;
    let album = ann.post("albums", json!({"name": "Trip"})).await.ok();
    let members = format!("/v1/albums/{}/photos", text(&album["albumId"]));
    ann.post(&members, json!({"add": [photo["fileId"]]})).await.ok();
    let longer = [&big[..], &noise(2, MIB)].concat();
    ann.put("longer", longer.clone()).await;
    regions.assert_alike(&ann).await;

    let there = ann.at(&regions.west);
    assert!(there.stale("content/big").await.body == big);
    assert!(there.stale("content/longer").await.body == longer);
    let old = format!("notes.txt?versionId={}", text(&first["fileVersionId"]));
    assert_eq!(there.read(&old).await, "an otter");
    assert_eq!(each(&there.stale("trash").await.ok()["entries"], "path"), ["gone"]);
    let changes = format!("/v1/changes?namespaceId={}", ann.id);
    assert_eq!(there.stale(&changes).await.ok(), ann.get(&changes).await.ok());
    wait_until("search and the album to follow", async || {
        each(&there.stale("/v1/search?q=heron").await.ok()["hits"], "path") == ["notes.txt"]
            && each(&there.stale(&members).await.ok()["photos"], "name") == ["a.jpg"]
    })
    .await;

    let visited = there.api.with_token(None);
    let url = text(&link["url"]).replace(regions.east.url(), regions.west.url());
    let visit = format!("/v1/public/{}/entries", url.rsplit('/').next().unwrap());
    assert_eq!(visited.get(&visit).await.status, 307);
    regions.east.device().ok(&["region", "handover"]).await;
    assert_eq!(visited.get(&visit).await.status, 200);
}

#[tokio::test]
async fn a_standby_redirects_all_but_stale_reads_and_the_chunks_that_it_holds() {
    let mut regions = Regions::start().await;
    let ann = Drive::of_new_user(&regions.east, "ann").await;
    let there = ann.at(&regions.west);
    let refused = there.try_put("a%20b", "x").await;
    refused.problem(307, "wrong_region");
    let home = format!("{}{}", regions.east.url(), ann.route("content/a%20b?onConflict=replace"));
    assert_eq!(refused.header("location"), Some(&*home));
    for route in ["entries", "snapshot", "/v1/namespaces", "/v1/search?q=x"] {
        there.get(route).await.problem(307, "wrong_region");
    }
    there.post("/v1/namespaces", json!({"name": "new"})).await.problem(307, "wrong_region");

    // The command line knows only the standby.
    let device = regions.west.device().env("TIDEMARK_TOKEN", &ann.token);
    device.write("file", noise(3, 3 * MIB));
    device.ok(&["put", "file"]).await;
    let (file, small) = (ann.get("entries/file").await.ok(), ann.put("small", "held").await);
    assert_eq!(file["size"], 3 * MIB);
    let manifest =
        ann.get(&format!("/v1/files/{}/download-manifest", text(&small["fileId"]))).await;
    let signed =
        text(&manifest.ok()["signedUrls"][0]).replace(regions.east.url(), regions.west.url());
    regions.level().await;

    regions.west.kill();
    let ahead = ann.put("ahead", "not shipped").await;
    let hashes = |entry: serde_json::Value| json!({"hashes": [entry["chunks"][0]["hash"]]});
    let lacking = hashes(ann.get("entries/ahead").await.ok());
    regions.east.kill();
    regions.west.restart().await;
    assert_eq!(there.api.with_token(None).get(&signed).await.text(), "held");
    assert_eq!(there.post("chunks/download", hashes(file)).await.status, 200);
    there.post("chunks/download", lacking).await.problem(307, "wrong_region");
    assert_eq!(there.names("").await, ["file", "small"]);
    assert!(device.env("TIDEMARK_STALE", "true").ok(&["ls"]).await.contains("small"));
    // Its copy is behind that cursor, which proves nothing against it.
    let changes = format!("/v1/changes?namespaceId={}&cursor={}", ann.id, text(&ahead["cursor"]));
    there.stale(&changes).await.problem(307, "wrong_region");
}

#[tokio::test]
async fn a_change_of_access_holds_in_both_regions_whichever_was_asked() {
    let regions = Regions::start().await;
    let ann = Drive::of_new_user(&regions.east, "ann").await;
    regions.level().await;
    for (asked, other) in [(&regions.east, &regions.west), (&regions.west, &regions.east)] {
        let made = ann.at(asked).post("/v1/me/tokens", json!({"device": "phone"})).await.ok();
        let phone = other.api().with_token(made["token"].as_str());
        wait_until("the token to work", async || phone.get("/v1/me").await.status == 200).await;
        let tokens = ann.at(asked).get("/v1/me/tokens").await.ok();
        let id = *each(&tokens["tokens"], "tokenId").last().unwrap();
        ann.at(asked).api.delete(&format!("/v1/me/tokens/{id}")).await.ok();
        wait_until("the token to be dead", async || phone.get("/v1/me").await.status == 401).await;
    }
}

#[tokio::test]
async fn a_standby_whose_events_are_gone_gets_a_copy_and_both_collect() {
    let forgetful =
        || Server::builder().env("TIDEMARK_RETENTION", "0s").env("TIDEMARK_GC_GRACE", "0s");
    let mut regions = Regions::around(forgetful().start().await, forgetful()).await;
    let drive = Drive::of_admin(&regions.east).await;
    drive.put("replaced", noise(1, MIB)).await;
    drive.put("deleted", noise(2, MIB)).await;
    regions.level().await;
    let copies = async |server: &Server| server.metric("tidemark_region_copies_total", &[]).await;
    let before = copies(&regions.east).await;

    regions.west.kill();
    drive.put("replaced", "new").await;
    drive.commit(json!([{"op": "delete", "path": "deleted"}])).await;
    let lagging =
        status_where(&regions.east, "some lag", |it| it["peer"]["reachable"] == false).await;
    assert_eq!(lagging["outbound"]["namespaces"], 1);
    assert!(
        lagging["outbound"]["bytes"].as_u64() > Some(3)
            && lagging["outbound"]["seconds"].as_f64() > Some(0.0)
    );
    wait_until("the lag to be in the metrics", async || {
        regions.east.metric("tidemark_region_lag_bytes", &[r#"direction="outbound""#]).await
            > Some(3.0)
    })
    .await;
    regions.east.device().ok(&["admin", "gc"]).await;

    regions.west.restart().await;
    regions.assert_alike(&drive).await;
    assert!(copies(&regions.east).await > before);
    let there = drive.at(&regions.west);
    assert_eq!(
        (there.names("").await, there.read("replaced").await),
        (vec!["replaced".into()], "new".into())
    );
    wait_until("the standby to collect", async || {
        regions.west.device().ok(&["admin", "gc"]).await;
        there.stale("usage").await.ok()["uniqueBytes"] == 3
    })
    .await;
}

#[tokio::test]
async fn damage_is_healed_from_the_other_region_and_what_both_lack_holds_nothing_up() {
    let spoil = |server: &Server| {
        let files = walkdir::WalkDir::new(server.data_dir().join("store")).into_iter().flatten();
        let packs =
            files.filter(|it| it.file_type().is_file() && it.path().iter().any(|it| it == "packs"));
        packs.for_each(|pack| fs::write(pack.path(), [0; 200]).unwrap());
    };
    let mut regions = Regions::start().await;
    let drive = Drive::of_admin(&regions.east).await;
    drive.put("healed", "in both regions").await;
    regions.level().await;
    regions.west.kill();
    drive.put("lost", "in one region").await;
    spoil(&regions.east);
    drive.get("content/healed").await.problem(500, "chunk_damaged");
    drive.put("later", "sound").await;

    regions.west.restart().await;
    level(&regions.east).await;
    wait_until("the home to heal", async || drive.get("content/healed").await.status == 200).await;
    let there = drive.at(&regions.west);
    assert_eq!(there.read("later").await, "sound");
    assert_eq!(each(&there.stale("damage").await.ok()["versions"], "path"), ["lost"]);
}
