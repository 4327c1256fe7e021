use std::time::Duration;

use serde_json::{Value, json};
use tidemark_protocol::{Cursor, NamespaceId};

use super::{Drive, column, text};
use crate::harness::{Server, wait_until};

impl Drive {
    async fn mkdirs(&self, prefix: &str, count: usize) -> String {
        let ops: Value =
            (0..count).map(|n| json!({"op": "mkdir", "path": format!("{prefix}{n}")})).collect();
        text(&self.commit(ops).await.ok()["cursor"]).to_owned()
    }

    pub(super) async fn until_a_poll_is_parked(&self) {
        wait_until("a parked poll", async || {
            self.server.metric("tidemark_long_polls", &[]).await == Some(1.0)
        })
        .await;
    }
}

#[tokio::test]
async fn the_feed_resumes_from_any_cursor() {
    let drive = Drive::start().await;
    let latest = drive.mkdirs("d", 5).await;
    let first = drive.changes("limit=3").await.ok();
    let rest = drive.changes(&format!("cursor={}", text(&first["nextCursor"]))).await.ok();
    assert_eq!(
        (column(&first["changes"], "seq"), &first["hasMore"]),
        (json!([1, 2, 3]), &json!(true))
    );
    assert_eq!((column(&rest["changes"], "seq"), &rest["hasMore"]), (json!([4, 5]), &json!(false)));
    assert_eq!(rest["nextCursor"], latest);
    assert_eq!(
        column(&drive.api.get("/v1/namespaces").await.ok()["namespaces"], "cursor"),
        json!([latest])
    );

    drive.changes(&format!("cursor={}", &latest[1..])).await.problem(400, "invalid_cursor");
    let other = drive.api.post("/v1/namespaces", json!({"name": "other"})).await.ok();
    drive
        .changes(&format!("cursor={}", text(&other["cursor"])))
        .await
        .problem(400, "invalid_cursor");
}

#[tokio::test]
async fn a_long_poll_ends_at_a_change_or_at_its_time() {
    let drive = Drive::start().await;
    let cursor = drive.mkdirs("d", 1).await;
    let quiet = drive.changes(&format!("cursor={cursor}&wait=0.05")).await.ok();
    assert_eq!(quiet, json!({"changes": [], "nextCursor": cursor, "hasMore": false}));

    let query = format!("cursor={cursor}&wait=300");
    let (woken, ()) = tokio::join!(drive.changes(&query), async {
        drive.until_a_poll_is_parked().await;
        drive.put("news", "x").await.ok();
    });
    assert_eq!(column(&woken.ok()["changes"], "path"), json!(["news"]));
}

#[tokio::test]
async fn an_expired_cursor_leads_to_a_snapshot_that_holds_still() {
    let drive = Drive::with(Server::builder().env("TIDEMARK_RETENTION", "0s")).await;
    let old = drive.mkdirs("a/", 1000).await;
    drive.mkdirs("b/", 1000).await;
    let latest = drive.mkdirs("c/", 1000).await;
    let trimmed = async || {
        drive.api.post("/v1/admin/gc", Value::Null).await.ok();
        drive.changes(&format!("cursor={old}")).await.status == 410
    };
    wait_until("the events to be trimmed", trimmed).await;
    let problem = drive.changes("").await.problem(410, "cursor_expired");

    let snapshot = drive.api.get(text(&problem["snapshotUrl"])).await.ok();
    assert_eq!((&snapshot["cursor"], &snapshot["entryCount"]), (&json!(latest), &json!(3003)));
    assert_eq!(drive.get("snapshot").await.ok(), snapshot, "nothing changed, so it is shared");
    drive.commit(json!([{"op": "delete", "path": "c"}])).await.ok();
    assert_eq!(drive.get("snapshot").await.ok()["entryCount"], 2002);

    let mut seen = vec![drive.get("entries").await.ok()["fileId"].clone()];
    for page in snapshot["pages"].as_array().unwrap() {
        for entry in drive.api.get(text(page)).await.ok()["entries"].as_array().unwrap() {
            assert!(seen.contains(&entry["parentId"]), "a folder comes before its children");
            seen.push(entry["fileId"].clone());
        }
    }
    assert_eq!(seen.len(), 3004);
    assert_eq!(
        column(&drive.changes(&format!("cursor={latest}")).await.ok()["changes"], "operation"),
        json!(["delete"])
    );
}

#[tokio::test]
async fn a_server_restored_from_a_copy_tells_the_cursors_that_were_ahead() {
    let mut drive = Drive::start().await;
    let (data, copy) = (drive.server.data_dir(), drive.server.data_dir().with_file_name("copy"));
    let kept = drive.mkdirs("kept", 2).await;
    drive.server.terminate().await;
    assert!(
        std::process::Command::new("cp").arg("-a").args([&data, &copy]).status().unwrap().success()
    );
    drive.server.restart().await;
    let lost = drive.put("lost", "x").await.ok();

    drive.server.kill();
    std::fs::remove_dir_all(&data).unwrap();
    std::fs::rename(&copy, &data).unwrap();
    drive.server.restart().await;
    let ahead = format!("cursor={}", text(&lost["cursor"]));
    drive.changes(&ahead).await.problem(410, "cursor_diverged");
    let again = drive.put("lost", "x").await.ok();
    assert_eq!(again["changeSeq"], lost["changeSeq"]);
    assert_ne!(again["fileId"], lost["fileId"]);
    assert!(drive.changes(&ahead).await.problem(410, "cursor_diverged")["snapshotUrl"].is_string());
    drive.changes(&format!("cursor={kept}")).await.ok();
}

#[tokio::test]
async fn one_poll_waits_on_many_namespaces() {
    let drive = Drive::start().await;
    let client = drive.server.client();
    let mut cursors = Vec::new();
    for n in 0..20 {
        let made = drive.api.post("/v1/namespaces", json!({"name": n.to_string()})).await.ok();
        cursors.push(text(&made["cursor"]).parse::<Cursor>().unwrap());
    }
    assert_eq!(client.wait_for_any(cursors.clone(), Duration::ZERO).await.unwrap(), []);

    let changed = cursors[7].namespace;
    let (ready, ()) = tokio::join!(client.wait_for_any(cursors.clone(), Duration::MAX), async {
        drive.until_a_poll_is_parked().await;
        drive.put("not waited for", "x").await.ok();
        drive.api.put(&format!("/v1/namespaces/{changed}/content/f"), "x").await.ok();
    });
    assert_eq!(ready.unwrap(), [changed]);

    cursors.push(Cursor::start(NamespaceId(1)));
    assert_eq!(
        client.wait_for_any(cursors, Duration::MAX).await.unwrap(),
        [changed, NamespaceId(1)]
    );
}
