//! The index stays true, whatever happens to it.

use std::cell::Cell;
use std::fs;

use serde_json::{Value, json};

use super::{Home, NOTHING, list};
use crate::harness::{Cluster, MIB, ServerBuilder, wait_until};

/// More than a page of a load.
const FILES: usize = 4500;

async fn fill(home: &Home) {
    for folder in 0..FILES / 500 {
        let put = |n| json!({"op": "put", "path": format!("f{folder}/{n}"), "chunks": []});
        home.commit((0..500).map(put).collect()).await;
    }
}

/// Makes, edits, moves, deletes and restores, and touches what `fill` made at both ends.
async fn churn(home: &Home, step: usize) {
    let (folder, last) = (format!("churn{step}"), format!("f{}", FILES / 500 - 1));
    home.put(&format!("{folder}/sub/file.txt"), "first").await;
    home.put(&format!("{folder}/sub/file.txt"), format!("edit{step}")).await;
    home.put(&format!("{}/{}", ["f0", &last][step % 2], step % 500), "changed").await;
    let ops = [
        json!([{"op": "move", "path": format!("{folder}/sub"), "to": format!("{folder}/moved")}]),
        json!([{"op": "delete", "path": folder}]),
        json!([{"op": "delete", "path": folder}, {"op": "restore", "path": folder}]),
    ];
    home.commit(ops[step % 3].clone()).await;
}

async fn assert_churned(home: &Home, steps: usize) {
    assert!(home.assert_reconciles().await > 0);
    for step in steps.saturating_sub(6)..steps {
        let path = [Some("moved"), None, Some("sub")][step % 3];
        let expected = Vec::from_iter(path.map(|it| format!("churn{step}/{it}/file.txt")));
        assert_eq!(home.found(&format!("edit{step}")).await, expected);
    }
    assert_eq!(home.found("first").await, NOTHING);
}

pub(super) async fn a_rebuild_runs_beside_writes_and_searches(settings: ServerBuilder) {
    let server = settings.start().await;
    let home = Home::of(&server).await;
    home.put("steady.txt", "lighthouse").await;
    fill(&home).await;
    home.assert_reconciles().await;
    let (before, is_done) = (home.settled_index().await, Cell::new(false));
    let rebuild = async {
        server.device().ok(&["admin", "index", "rebuild"]).await;
        is_done.set(true);
    };
    let traffic = async {
        let mut steps = 0;
        while !is_done.get() {
            churn(&home, steps).await;
            assert_eq!(home.found("lighthouse").await, ["steady.txt"]);
            steps += 1;
        }
        steps
    };
    let ((), steps) = tokio::join!(rebuild, traffic);
    assert_ne!(home.settled_index().await, before);
    assert_churned(&home, steps).await;
    home.status_when("the old index to go", |it| list(&it["generations"]).len() == 1).await;
}

pub(super) async fn a_rebuild_goes_on_after_a_crash(settings: ServerBuilder) {
    let mut server = settings.start().await;
    let home = Home::of(&server).await;
    fill(&home).await;
    let all = home.assert_reconciles().await;
    let before = home.settled_index().await;
    server.device().ok(&["admin", "index", "rebuild", "--no-wait"]).await;
    let begun = |status: &Value| {
        let is_it = |it: &&Value| it["name"] != *before && it["documents"] != 0;
        list(&status["generations"]).iter().find(is_it).map(|it| it["name"].clone())
    };
    let next = begun(&home.status_when("some progress", |it| begun(it).is_some()).await);
    server.kill();
    server.restart().await;
    assert_eq!(next, Some(json!(home.settled_index().await)));
    assert_eq!(home.assert_reconciles().await, all);
    let status = home.status_when("one index", |it| list(&it["generations"]).len() == 1).await;
    assert_eq!(status["generations"][0]["documents"], all);
}

/// They are more than one step's work, both as records and as rows.
pub(super) async fn no_large_file_is_skipped_between_steps(settings: ServerBuilder) {
    let mut server = settings.start().await;
    let home = Home::of(&server).await;
    home.put("first.jpg", vec![0; MIB]).await;
    let chunks = home.entry("first.jpg").await["chunks"].clone();
    home.assert_reconciles().await;
    server.terminate().await;
    server.set_env("TIDEMARK_SEARCH", "false");
    server.restart().await;
    for batch in 0..5 {
        let copy = |n| json!({"op": "put", "path": format!("{batch}-{n}.jpg"), "chunks": chunks});
        home.commit((0..40).map(copy).collect()).await;
    }
    server.terminate().await;
    server.set_env("TIDEMARK_SEARCH", "true");
    server.restart().await;
    assert_eq!(home.assert_reconciles().await, 201);
    server.device().ok(&["admin", "index", "rebuild"]).await;
    assert_eq!(home.assert_reconciles().await, 201);
}

pub(super) async fn doubles_and_late_records_change_nothing(settings: ServerBuilder) {
    let server = settings.start().await;
    let home = Home::of(&server).await;
    home.put("kept.txt", "older").await;
    home.put("gone.txt", "ghost").await;
    home.assert_reconciles().await;
    home.put("kept.txt", "newer").await;
    home.commit(
        json!([{"op": "delete", "path": "gone.txt"}, {"op": "delete", "path": "kept.txt"}]),
    )
    .await;
    home.commit(json!([{"op": "restore", "path": "kept.txt"}])).await;
    home.assert_reconciles().await;

    // Each event again, the last first: a late delete of what is back, and a late put of what is gone.
    for seq in (1..=6).rev() {
        let replay = json!({"namespaceId": home.id, "fromSeq": seq, "toSeq": seq});
        assert_eq!(home.api.post("/v1/admin/index/replay", replay).await.ok()["rewritten"], 1);
        assert_eq!(home.assert_reconciles().await, 1);
    }
    assert_eq!(home.found("newer").await, ["kept.txt"]);
    let counts = &home.api.get("/v1/admin/index").await.ok()["generations"][0];
    assert_eq!((&counts["documents"], &counts["tombstones"]), (&json!(1), &json!(1)));
    let endless = json!({"namespaceId": home.id, "fromSeq": 1, "toSeq": 1u64 << 40});
    home.api.post("/v1/admin/index/replay", endless).await.problem(400, "invalid_request");
}

pub(super) async fn crashes_lose_nothing(settings: ServerBuilder) {
    let mut server = settings.start().await;
    let home = Home::of(&server).await;
    fill(&home).await;
    for step in 0..6 {
        churn(&home, step).await;
        // Every other one comes just after a checkpoint, and the rest before one.
        if step % 2 == 1 {
            home.assert_reconciles().await;
        }
        server.kill();
        server.restart().await;
    }
    assert_churned(&home, 6).await;
}

pub(super) async fn another_setting_rebuilds_by_itself(settings: ServerBuilder) {
    let mut server = settings.env("TIDEMARK_SEARCH_TEXT_LIMIT", "1KiB").start().await;
    let home = Home::of(&server).await;
    home.put("long.txt", format!("beginning {} end", "filler ".repeat(1000))).await;
    home.assert_reconciles().await;
    assert_eq!((home.found("beginning").await.len(), home.found("end").await.len()), (1, 0));
    server.terminate().await;
    server.set_env("TIDEMARK_SEARCH_TEXT_LIMIT", "1MiB");
    server.restart().await;
    home.settled_index().await;
    assert_eq!(home.found("end").await, ["long.txt"]);
}

pub(super) async fn a_consumer_whose_events_are_gone_loads_again(settings: ServerBuilder) {
    let mut server = settings.env("TIDEMARK_EVENT_LIMIT", "2").start().await;
    let home = Home::of(&server).await;
    home.put("doomed.txt", "ghost").await;
    home.assert_reconciles().await;
    server.terminate().await;
    server.set_env("TIDEMARK_SEARCH", "false");
    server.restart().await;
    home.ask("ghost", &[]).await.problem(409, "search_off");
    home.commit(json!([{"op": "delete", "path": "doomed.txt"}])).await;
    for step in 0..3 {
        churn(&home, step).await;
    }
    home.api.post("/v1/admin/gc", json!({})).await.ok();
    server.terminate().await;
    server.set_env("TIDEMARK_SEARCH", "true");
    server.restart().await;
    assert_churned(&home, 3).await;
    assert_eq!(server.metric("tidemark_consumer_reloads_total", &[]).await, Some(1.0));
}

pub(super) async fn a_dead_letter_is_listed_and_replayed(settings: ServerBuilder) {
    let mut server = settings.env("TIDEMARK_SEARCH", "false").start().await;
    let home = Home::of(&server).await;
    let file = home.put("rotten.txt", "walrus").await["fileId"].clone();
    server.terminate().await;
    let objects = walkdir::WalkDir::new(server.data_dir().join("store")).into_iter().flatten();
    let mut packs = objects
        .filter(|it| it.file_type().is_file() && it.path().to_string_lossy().contains("/packs/"));
    let pack = packs.next().unwrap().into_path();
    let sound = fs::read(&pack).unwrap();
    fs::write(&pack, vec![0; sound.len()]).unwrap();
    server.set_env("TIDEMARK_SEARCH", "true");
    server.restart().await;
    home.put("later.txt", "narwhal").await;
    home.assert_reconciles().await;
    assert_eq!(home.found("narwhal").await, ["later.txt"]);
    assert_eq!(home.found("rotten").await, ["rotten.txt"]);
    assert_eq!(home.api.get("/v1/admin/index").await.ok()["deadLetters"][0]["fileId"], file);

    fs::write(&pack, sound).unwrap();
    server.device().ok(&["admin", "index", "replay"]).await;
    assert_eq!(home.found("walrus").await, ["rotten.txt"]);
    assert_eq!(home.api.get("/v1/admin/index").await.ok()["deadLetters"], json!([]));
}

pub(super) async fn any_node_answers_through_a_failover(settings: ServerBuilder) {
    let mut cluster = Cluster::with(settings, 4).await;
    let leader = cluster.leader().await;
    let home = Home::of(&cluster[(leader + 1) % 4]).await;
    for step in 0..3 {
        churn(&home, step).await;
    }
    cluster[leader].kill();
    let is_back = async || {
        home.api
            .post(&home.route("commit"), json!({"ops": [{"op": "mkdir", "path": "back"}]}))
            .await
            .status
            != 503
    };
    wait_until("a new leader", is_back).await;
    for step in 3..6 {
        churn(&home, step).await;
    }
    cluster[leader].restart().await;
    cluster.settled().await;
    for node in &cluster.nodes {
        let home = Home::of(node).await;
        let is_whole = |it: &Value| it["rebuilding"] == false && it["unreachable"] == json!([]);
        home.status_when("every node's index", is_whole).await;
        assert_churned(&home, 6).await;
    }
}
