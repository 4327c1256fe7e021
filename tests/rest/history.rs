//! The trash, rewinds, copies, and the cursors that devices report.

use serde_json::{Value, json};

use super::{Drive, column, text};
use crate::harness::{MIB, Server, noise, wait_until};

impl Drive {
    /// The shard's time, once it has moved past that of the last change.
    async fn instant(&self) -> Value {
        let last = self.changes("").await.ok()["changes"].as_array().unwrap().last().cloned();
        let time = last.unwrap()["time"].take();
        let then: jiff::Timestamp = text(&time).parse().unwrap();
        let is_past = || jiff::Timestamp::now().as_millisecond() > then.as_millisecond();
        wait_until("the next millisecond", async || is_past()).await;
        time
    }

    async fn names(&self, folder: &str) -> Value {
        column(&self.get(&format!("entries/{folder}")).await.ok()["children"], "name")
    }
}

#[tokio::test]
async fn the_trash_lists_the_latest_delete_first_and_can_be_looked_into() {
    let drive = Drive::start().await;
    for path in ["note", "dir/sub/deep", "dir/file"] {
        drive.put(path, "12345").await.ok();
    }
    let delete = |path| json!({"op": "delete", "path": path});
    drive.commit(json!([delete("note"), delete("dir")])).await.ok();

    let first = drive.get("trash?limit=1").await.ok();
    let dir = &first["entries"][0];
    assert_eq!(
        [&dir["path"], &dir["size"], &dir["entryCount"]],
        [&json!("dir"), &json!(10), &json!(3)]
    );
    let rest = drive.get(&format!("trash?page={}", text(&first["nextPage"]))).await.ok();
    assert_eq!(column(&rest["entries"], "path"), json!(["note"]));

    let inside = drive.get(&format!("trash?folderId={}", text(&dir["fileId"]))).await.ok();
    assert_eq!(column(&inside["entries"], "path"), json!(["dir/file", "dir/sub"]));
    drive.commit(json!([{"op": "restore", "fileId": inside["entries"][1]["fileId"]}])).await.ok();
    assert_eq!(drive.read("dir/sub/deep").await, b"12345");
    drive.commit(json!([{"op": "restore", "fileId": dir["fileId"]}])).await.ok();
    assert_eq!(drive.read("dir (restored)/file").await, b"12345");
    assert_eq!(column(&drive.get("trash").await.ok()["entries"], "path"), json!(["note"]));
}

#[tokio::test]
async fn a_rewind_does_what_its_preview_said_and_can_be_undone() {
    // Its events are all trimmed, and it must not matter.
    let drive = Drive::with(Server::builder().env("TIDEMARK_EVENT_LIMIT", "1")).await;
    for path in ["work/edited", "work/deleted", "work/renamed", "outside"] {
        drive.put(path, path).await.ok();
    }
    let time = drive.instant().await;
    for path in ["work/edited", "work/new", "outside"] {
        drive.put(&format!("{path}?onConflict=replace"), "later").await.ok();
    }
    let ops = json!([{"op": "delete", "path": "work/deleted"}, {"op": "move", "path": "work/renamed", "to": "work/z"}]);
    drive.commit(ops).await.ok();
    assert_eq!(drive.api.post("/v1/admin/gc", json!({})).await.ok()["eventsTrimmed"], 9);

    let preview =
        drive.post("rewind", json!({"path": "WORK", "time": time, "preview": true})).await.ok();
    assert_eq!(
        column(&preview["changes"], "operation"),
        json!(["delete", "update", "restore", "move"])
    );
    assert_eq!(drive.names("work").await, json!(["edited", "new", "z"]));
    let stale = json!({"path": "work", "time": time, "baseSeq": 5});
    drive.post("rewind", stale).await.problem(409, "conflict");

    let done = drive
        .post("rewind", json!({"path": "work", "time": time, "baseSeq": preview["undoSeq"]}))
        .await
        .ok();
    assert_eq!((&done["changes"], &done["failed"]), (&preview["changes"], &json!(0)));
    for path in ["work/edited", "work/deleted", "work/renamed"] {
        assert_eq!(drive.read(path).await, path.as_bytes());
    }
    assert_eq!(drive.read("outside").await, b"later");
    let feed = drive.changes(&format!("cursor={}", text(&preview["cursor"]))).await.ok();
    assert_eq!(column(&feed["changes"], "path"), column(&done["changes"], "path"));

    drive.post("rewind", json!({"seq": done["undoSeq"]})).await.ok();
    assert_eq!(drive.names("work").await, json!(["edited", "new", "z"]));
    assert_eq!(drive.read("work/edited").await, b"later");
    for bad in [json!({}), json!({"seq": 1, "time": time}), json!({"seq": 1, "dryRun": true})] {
        drive.post("rewind", bad).await.problem(400, "invalid_request");
    }
}

#[tokio::test]
async fn a_copy_stores_nothing_and_takes_as_many_commits_as_it_needs() {
    let drive = Drive::start().await;
    let content = noise(1, 3 * MIB);
    let first = drive.put("dir/big", content.clone()).await.ok();
    let link =
        |n| json!({"op": "put", "path": format!("dir/links/{n}"), "symlinkTarget": "../big"});
    drive.commit((0..1000).map(link).collect()).await.ok();
    drive.put("dir/big?onConflict=replace", "small").await.ok();
    let stored = drive.packed_bytes();

    let copied = drive.post("copy", json!({"path": "dir", "to": "a/b"})).await.ok();
    assert_eq!((&copied["fileCount"], &copied["failed"]), (&json!(1001), &json!(0)));
    assert_eq!(drive.get("entries/a/b/links/999").await.ok()["symlinkTarget"], "../big");
    let old = json!({"path": "dir/big", "versionId": first["fileVersionId"], "to": "old"});
    drive.post("copy", old.clone()).await.ok();
    drive.post("copy", old).await.problem(409, "already_exists");
    assert!(drive.read("old").await == content);
    assert_eq!(drive.packed_bytes(), stored);
}

#[tokio::test]
async fn events_are_kept_for_the_slowest_device_until_it_is_forgotten() {
    let drive = Drive::with(Server::builder().env("TIDEMARK_TRIM_EVENTS", "passed")).await;
    let mut cursors = Vec::new();
    for path in ["1", "2", "3"] {
        cursors.push(drive.put(path, path).await.ok()["cursor"].take());
    }
    drive
        .post("devices", json!({"cursor": cursors[0], "deviceId": "a/b", "device": "phone"}))
        .await
        .ok();
    drive.post("devices", json!({"cursor": cursors[2]})).await.ok();
    let devices = drive.server.device().json(&["devices"]).await;
    assert_eq!(column(&devices["devices"], "device"), json!(["phone", "admin"]));
    assert_eq!(column(&devices["devices"], "behind"), json!([2, 0]));

    wait_until("the server's own consumers to pass the events", async || {
        let status = drive.server.api().get("/v1/admin/index").await.ok();
        let has_passed = |it: &Value| it["loading"] == 0 && it["checkpoint"] == 3;
        let consumers = status["consumers"].as_array().unwrap();
        status["rebuilding"] == false && consumers.iter().all(has_passed)
    })
    .await;
    let (admin, after_first) = (drive.server.device(), format!("cursor={}", text(&cursors[0])));
    assert_eq!(admin.json(&["admin", "gc"]).await["eventsTrimmed"], 1);
    drive.changes(&after_first).await.ok();
    admin.ok(&["devices", "--forget", "a/b"]).await;
    assert_eq!(admin.json(&["admin", "gc"]).await["eventsTrimmed"], 2);
    drive.changes(&after_first).await.problem(410, "cursor_expired");
}

#[tokio::test]
async fn a_reader_that_is_far_behind_is_pointed_to_a_snapshot() {
    let drive = Drive::start().await;
    let edit = |n: usize| json!({"op": "put", "path": "f", "symlinkTarget": n.to_string(), "onConflict": "replace"});
    drive.commit((0..1000).map(edit).collect()).await.ok();
    assert_eq!(drive.changes("limit=1").await.ok()["snapshotUrl"], Value::Null);
    drive.commit((0..10).map(edit).collect()).await.ok();
    let page = drive.changes("limit=1").await.ok();
    assert_eq!(drive.api.get(text(&page["snapshotUrl"])).await.ok()["entryCount"], 1);
}

#[tokio::test]
async fn a_rewind_that_cannot_be_whole_hides_no_file_that_was_there_both_then_and_now() {
    let drive = Drive::start().await;
    let seq = drive.put("p/x", noise(1, 1000)).await.ok()["changeSeq"].take();
    let old_pack = drive.packs().remove(0);
    drive.put("p/x?onConflict=replace", "new").await.ok();
    drive.commit(json!([{"op": "move", "path": "p/x", "to": "p/later/x"}])).await.ok();
    let (admin, rewind) = (drive.server.device(), json!({"path": "p", "seq": seq}));

    admin.ok(&["admin", "user", "quota", "admin", "999"]).await;
    drive.post("rewind", rewind.clone()).await.problem(507, "quota_exceeded");
    admin.ok(&["admin", "user", "quota", "admin", "none"]).await;

    std::fs::remove_file(old_pack).unwrap();
    admin.run(&["admin", "verify"]).await.failed_with("1 of the versions");
    let done = drive.post("rewind", rewind).await.ok();
    assert_eq!(column(&done["failures"], "path"), json!(["p/x", "p/later"]));
    assert_eq!(done["counts"]["moved"], 0);
    assert_eq!(drive.read("p/later/x").await, b"new");
}
