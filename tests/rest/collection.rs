//! Space comes back, and nothing else goes: collection, `admin verify` and the scrub.

use std::fs;

use futures::SinkExt;
use futures::channel::mpsc;
use reqwest::Method;
use serde_json::{Value, json};
use tidemark_protocol::Chunk;

use super::{Drive, column, frames};
use crate::harness::{Garage, MIB, Server, ServerBuilder, noise, wait_for, wait_until};

/// Keeps nothing that is not current, and lets nothing but `admin gc` collect.
fn forgetful(grace: &str) -> ServerBuilder {
    Server::builder().env("TIDEMARK_RETENTION", "0s").env("TIDEMARK_GC_GRACE", grace)
}

impl Drive {
    async fn gc(&self) -> Value {
        self.api.post("/v1/admin/gc", json!({})).await.ok()
    }

    /// Forty files in each of a few packs. Three in four are then replaced or deleted. Gives the
    /// live ones.
    async fn churn(&self) -> Vec<(String, Vec<u8>)> {
        let mut live = Vec::new();
        for round in 0..3 {
            let contents = Vec::from_iter((0..40).map(|file| noise(round * 40 + file, 50_000)));
            let parts: Vec<_> = contents.iter().map(Vec::as_slice).collect();
            self.send(Method::POST, "chunks", &[], frames(&parts)).await.ok();
            let mut ops = Vec::new();
            for (file, content) in contents.into_iter().enumerate() {
                let path = match file % 4 {
                    0 => format!("kept/{round}-{file}"),
                    1 => format!("doomed/{round}-{file}"),
                    2 => "doomed/edited".to_owned(),
                    // Uploaded, and never committed.
                    _ => continue,
                };
                let chunks = [Chunk::of(&content)];
                ops.push(
                    json!({"op": "put", "path": path, "chunks": chunks, "onConflict": "replace"}),
                );
                live.extend((file % 4 == 0).then_some((path, content)));
            }
            self.commit(ops.into()).await.ok();
        }
        self.commit(json!([{"op": "delete", "path": "doomed"}])).await.ok();
        live
    }
}

#[tokio::test]
async fn after_churn_the_store_is_within_a_tenth_of_the_live_bytes() {
    let drive = Drive::with(forgetful("1s")).await;
    let live = drive.churn().await;
    let (live_bytes, before) = (live.len() * 50_000, drive.packed_bytes());
    // What a crash leaves: a pack that was never registered, and one that was never finished.
    let folder = drive.packs()[0].parent().unwrap().to_owned();
    let name = format!("{}{:030x}", folder.file_name().unwrap().display(), 1u64 << 32);
    for name in [name.clone(), format!("{name}#1")] {
        fs::write(folder.join(name), vec![0; MIB]).unwrap();
    }

    let admin = drive.server.device();
    let rehearsed = admin.json(&["admin", "gc", "--dry-run"]).await;
    let marked = admin.json(&["admin", "gc"]).await;
    for (count, expected) in
        [("versionsExpired", 29), ("entriesExpired", 32), ("orphanBytes", 2 * MIB)]
    {
        assert_eq!([&rehearsed[count], &marked[count]], [expected; 2], "{count}");
    }
    assert_eq!([&marked["chunksDeleted"], &marked["objectsDeleted"]], [0, 0]);
    assert_eq!(drive.packed_bytes(), before + 2 * MIB);

    wait_until("the grace to pass", async || {
        drive.gc().await;
        drive.packed_bytes() < live_bytes * 11 / 10
    })
    .await;
    for (path, content) in live {
        assert!(drive.read(&path).await == content, "{path}");
    }
    admin.ok(&["admin", "verify"]).await;
    let log = column(&admin.json(&["admin", "gc", "--log"]).await["passes"], "chunksDeleted");
    assert_eq!(log.as_array().unwrap().iter().filter_map(Value::as_u64).sum::<u64>(), 90);
    for metric in ["tidemark_gc_candidates_total", "tidemark_gc_deletions_total"] {
        assert_eq!(drive.server.metric(metric, &[]).await, Some(90.0));
    }
}

#[tokio::test]
async fn a_bucket_is_collected_by_the_schedule_alone() {
    let garage = Garage::start().await;
    let builder =
        forgetful("2s").env("TIDEMARK_UPLOAD_EXPIRY", "3s").env("TIDEMARK_GC_INTERVAL", "1s");
    let drive = Drive::with(builder.store(&garage)).await;
    let live = drive.churn().await;
    wait_until("the bucket to shrink", async || {
        let metric = async |name| drive.server.metric(name, &[]).await.unwrap();
        let deleted = metric("tidemark_gc_deleted_bytes_total").await;
        let written = metric("tidemark_content_stored_bytes_total").await
            + metric("tidemark_gc_rewritten_bytes_total").await;
        written - deleted < live.len() as f64 * 55_000.0
    })
    .await;
    assert_eq!(drive.server.device().json(&["admin", "verify"]).await["chunks"], live.len());
}

#[tokio::test]
async fn by_default_a_pass_takes_nothing() {
    let drive = Drive::start().await;
    drive.churn().await;
    let (before, report) = (drive.packed_bytes(), drive.gc().await);
    assert_eq!([&report["versionsExpired"], &report["chunksMarked"]], [0, 0]);
    assert_eq!(drive.packed_bytes(), before);
}

#[tokio::test]
async fn an_upload_that_streams_for_longer_than_the_grace_is_whole() {
    let drive = Drive::with(forgetful("0s")).await;
    let content = noise(1, 30 * MIB);
    // It will count on these, which nothing else names by then.
    drive.put("old", content[..4 * MIB].to_vec()).await.ok();
    let (mut pieces, body) = mpsc::channel::<std::io::Result<Vec<u8>>>(0);
    let send = async {
        pieces.send(Ok(content[..14 * MIB].to_vec())).await.unwrap();
        wait_until("a part to be stored", async || {
            drive.get("usage").await.ok()["uncommittedBytes"] != 0
        })
        .await;
        drive.commit(json!([{"op": "delete", "path": "old"}])).await.ok();
        wait_until("the old file to expire", async || drive.gc().await["entriesExpired"] == 1)
            .await;
        pieces.send(Ok(content[14 * MIB..].to_vec())).await.unwrap();
        pieces.close_channel();
    };
    tokio::join!(drive.put("new", reqwest::Body::wrap_stream(body)), send).0.ok();
    assert!(drive.read("new").await == content);
}

#[tokio::test]
async fn a_download_follows_its_chunks_into_new_packs() {
    let drive = Drive::with(forgetful("0s").env("TIDEMARK_UPLOAD_EXPIRY", "1h")).await;
    let blocks = Vec::from_iter((0..48).map(|seed| noise(seed, MIB)));
    for (number, pair) in blocks.chunks(3).enumerate() {
        let filler = noise(100 + number as u64, MIB / 2);
        drive
            .send(Method::POST, "chunks", &[], frames(&[&filler, &pair[0], &pair[1], &pair[2]]))
            .await
            .ok();
        drive.commit(json!([{"op": "put", "path": format!("fill/{number}"), "chunks": [Chunk::of(&filler)]}])).await.ok();
    }
    let chunks = Vec::from_iter(blocks.iter().map(|block| Chunk::of(block)));
    let ops =
        json!([{"op": "put", "path": "f", "chunks": chunks}, {"op": "delete", "path": "fill"}]);
    drive.commit(ops).await.ok();

    // Nobody reads the body yet, so the server has located far more than it has fetched.
    let download = drive.api.request(Method::GET, &drive.route("content/f")).send().await.unwrap();
    assert!(drive.gc().await["packsRewritten"].as_u64() > Some(8));
    assert!(download.bytes().await.unwrap() == blocks.concat());
    assert_eq!(drive.server.metric("tidemark_damaged_chunks_total", &[]).await, Some(0.0));
}

#[tokio::test]
async fn verify_names_each_version_that_damage_touches_until_it_is_mended() {
    let drive = Drive::start().await;
    let content = noise(1, 5000);
    drive.put("dir/first", content.clone()).await.ok();
    let pack = drive.packs().remove(0);
    drive.post("copy", json!({"path": "dir/first", "to": "second"})).await.ok();
    drive.put("second?onConflict=replace", "sound").await.ok();
    let admin = drive.server.device();
    assert_eq!(admin.json(&["admin", "verify"]).await["versions"], 3);

    fs::remove_file(pack).unwrap();
    let exit = admin.run(&["admin", "verify"]).await;
    let named = String::from_utf8(exit.stdout.clone()).unwrap();
    exit.failed_with("2 of the versions");
    assert!(named.contains("dir/first (current") && named.contains("second (earlier"), "{named}");
    let damage = drive.get("damage").await.ok();
    assert_eq!(column(&damage["versions"], "path"), json!(["dir/first", "second"]));

    drive.put("anywhere", content).await.ok();
    admin.ok(&["admin", "verify"]).await;
}

#[tokio::test]
async fn the_scrub_finds_damage_and_a_device_that_holds_the_bytes_heals_it() {
    let drive = Drive::with(Server::builder().env("TIDEMARK_SCRUB_INTERVAL", "1s")).await;
    // Cut as no device would, and long enough for a paged manifest.
    let blocks = Vec::from_iter((0..20).map(|seed| noise(seed, 1000)));
    drive
        .send(
            Method::POST,
            "chunks",
            &[],
            frames(&Vec::from_iter(blocks.iter().map(Vec::as_slice))),
        )
        .await
        .ok();
    let chunks = Vec::from_iter(blocks.iter().map(|block| Chunk::of(block)));
    drive.commit(json!([{"op": "put", "path": "file", "chunks": chunks}])).await.ok();
    let device = drive.server.device();
    let daemon = device.spawn(&["sync", "d"]);
    wait_until("the first sync", async || daemon.log().contains("In sync")).await;

    let pack = drive.packs().remove(0);
    let mut bytes = fs::read(&pack).unwrap();
    bytes[7000] ^= 1;
    fs::write(pack, bytes).unwrap();
    wait_for("a new pack", async || drive.packs().get(1).cloned()).await;
    wait_until("the mend", async || drive.get("damage").await.ok()["versions"] == json!([])).await;
    assert!(drive.read("file").await == blocks.concat());
    assert_eq!(drive.event_count().await, 1);
}
