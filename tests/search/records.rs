//! Change records, as an outside consumer reads them.

use serde_json::{Value, json};

use super::{Home, list};
use crate::harness::{Server, wait_until};

async fn save(home: &Home, name: &str, cursor: &Value) -> Value {
    let checkpoint = json!({"cursor": cursor}).to_string();
    home.api.put(&home.route(&format!("consumers/{name}")), checkpoint).await.ok()
}

#[tokio::test]
async fn a_consumer_reads_each_record_once_from_its_checkpoint() {
    let server = Server::start().await;
    let home = Home::of(&server).await;
    let start = home.api.get(&home.route("records")).await.ok();
    save(&home, "mirror", &start["nextCursor"]).await;
    home.put("a/one", "1").await;
    home.put("a/one", "22").await;
    home.commit(json!([{"op": "mkdir", "path": "a/two"}, {"op": "move", "path": "a", "to": "b"}]))
        .await;
    home.commit(json!([{"op": "delete", "path": "b"}])).await;

    let mut lines = Vec::new();
    loop {
        let page =
            home.api.get(&home.route("records?consumer=mirror&limit=2&schemaVersion=1")).await.ok();
        for it in list(&page["records"]) {
            let side = |name: &str| {
                it[name]["path"]
                    .as_str()
                    .map_or("-".into(), |path| format!("{path}:{}", it[name]["size"]))
            };
            let end = if it["transactionEnd"].is_string() { "." } else { "" };
            lines.push(format!(
                "{} {} {} {}{end}",
                it["transactionId"],
                it["operation"].as_str().unwrap(),
                side("before"),
                side("after")
            ));
        }
        save(&home, "mirror", &page["nextCursor"]).await;
        if page["hasMore"] == false {
            break;
        }
    }
    let expected = [
        "2 create - a:0",
        "2 create - a/one:1.",
        "3 update a/one:1 a/one:2.",
        "5 create - a/two:0",
        "5 move a:0 b:0.",
        "6 delete b:0 -",
        "6 delete b/one:2 -",
        "6 delete b/two:0 -.",
    ];
    assert_eq!(lines, expected);

    let route = home.route("records?consumer=mirror&wait=100");
    let write = async {
        wait_until("the poll to park", async || {
            server.metric("tidemark_long_polls", &[]).await == Some(1.0)
        })
        .await;
        home.put("late", "").await;
    };
    let (polled, ()) = tokio::join!(home.api.get(&route), write);
    assert_eq!(polled.ok()["records"][0]["after"]["path"], "late");
    assert_eq!(home.api.get(&home.route("consumers")).await.ok()["consumers"][0]["behind"], 1);

    home.api.get(&home.route("records?schemaVersion=2")).await.problem(400, "invalid_request");
    home.api.get(&home.route("records?cursor=x")).await.problem(400, "invalid_cursor");
    home.api.delete(&home.route("consumers/mirror")).await.ok();
    home.api.get(&route).await.problem(404, "not_found");
}

#[tokio::test]
async fn a_stalled_consumer_holds_events_only_up_to_the_limit() {
    let settings =
        Server::builder().env("TIDEMARK_TRIM_EVENTS", "passed").env("TIDEMARK_SEARCH", "false");
    let mut server = settings.start().await;
    let home = Home::of(&server).await;
    save(&home, "slow", &home.api.get(&home.route("records")).await.ok()["nextCursor"]).await;
    let cursor = home.commit(json!([{"op": "mkdir", "path": "a"}])).await["cursor"].clone();
    home.api.post(&home.route("devices"), json!({"cursor": cursor})).await.ok();
    home.api.post("/v1/admin/gc", json!({})).await.ok();
    assert_eq!(
        list(&home.api.get(&home.route("records?consumer=slow")).await.ok()["records"]).len(),
        1
    );

    server.terminate().await;
    server.set_env("TIDEMARK_CONSUMER_HOLD", "0s");
    server.restart().await;
    home.api.post("/v1/admin/gc", json!({})).await.ok();
    let problem =
        home.api.get(&home.route("records?consumer=slow")).await.problem(410, "cursor_expired");
    assert!(problem["snapshotUrl"].is_string());
    assert_eq!(home.api.get(&home.route("consumers")).await.ok()["consumers"][0]["expired"], true);
}
