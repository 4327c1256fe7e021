use reqwest::Method;
use serde_json::{Value, json};
use tidemark_protocol::Chunk;

use super::{Drive, column, text};

#[tokio::test]
async fn a_folder_moves_goes_and_comes_back_as_one_event_each() {
    let drive = Drive::start().await;
    let file = drive.put("a/b/f?mtime=1960-01-02T03:04:05.5Z&executable=true", "12345").await.ok();
    let by_id = format!("/v1/files/{}", text(&file["fileId"]));

    drive.commit(json!([{"op": "move", "path": "a", "to": "z"}])).await.ok();
    let entry = drive.api.get(&by_id).await.ok();
    assert_eq!(
        (&entry["path"], &entry["mtime"]),
        (&json!("z/b/f"), &json!("1960-01-02T03:04:05.5Z"))
    );
    assert_eq!(drive.get("entries/z/").await.ok()["size"], 5);

    drive.commit(json!([{"op": "delete", "path": "z"}])).await.ok();
    drive.api.get(&by_id).await.problem(404, "not_found");
    assert_eq!(drive.get("entries").await.ok()["children"], json!([]));
    assert_eq!(drive.get("versions/z/b/f").await.ok()["deleted"], true);

    drive.commit(json!([{"op": "restore", "path": "z"}])).await.ok();
    assert_eq!(drive.read("z/b/f").await, b"12345");
    let operations = column(&drive.changes("").await.ok()["changes"], "operation");
    assert_eq!(operations, json!(["create", "create", "create", "move", "delete", "restore"]));
}

#[tokio::test]
async fn a_refused_commit_lists_every_failing_op_and_does_nothing() {
    let drive = Drive::start().await;
    drive.put("a/f", "x").await.ok();
    let refusal = drive.commit(json!([
        {"op": "move", "path": "a", "to": "a/b/c"},
        {"op": "mkdir", "path": "fine"},
        {"op": "mkdir", "path": ".."},
        {"op": "mkdir", "path": "a/f/g"},
        {"op": "move", "path": "fine", "to": "A"},
        {"op": "put", "path": "p", "chunks": [Chunk::of(b"absent")]},
        {"op": "put", "path": "p"},
    ]));
    let failures = &refusal.await.problem(409, "move_into_self")["failures"];
    assert_eq!(column(failures, "index"), json!([0, 2, 3, 4, 5, 6]));
    let codes = [
        "move_into_self",
        "invalid_name",
        "not_a_folder",
        "already_exists",
        "chunks_missing",
        "invalid_request",
    ];
    assert_eq!(column(failures, "code"), json!(codes));
    assert_eq!(drive.event_count().await, 2);
}

#[tokio::test]
async fn a_commit_takes_a_thousand_ops_and_a_listing_pages_through_them() {
    let drive = Drive::start().await;
    let names: Vec<_> = (0..1001).map(|n| format!("{n:04}")).collect();
    let ops: Vec<_> =
        names.iter().map(|name| json!({"op": "put", "path": name, "chunks": []})).collect();
    drive.commit(json!(ops)).await.problem(413, "too_large");
    assert_eq!(
        column(&drive.commit(json!(ops[..1000])).await.ok()["results"], "path"),
        json!(names[..1000])
    );

    let (mut listed, mut next) = (Vec::<Value>::new(), json!(""));
    while let Some(page) = next.as_str() {
        let page = drive.get(&format!("entries/?limit=300&page={page}")).await.ok();
        listed.extend(column(&page["children"], "name").as_array().unwrap().clone());
        next = page["nextPage"].clone();
    }
    assert_eq!(json!(listed), json!(names[..1000]));
}

#[tokio::test]
async fn a_malformed_request_is_told_where_it_is_wrong() {
    let drive = Drive::start().await;
    let detail = |problem: Value| text(&problem["detail"]).to_owned();
    let unknown_op = drive.commit(json!([{"op": "mkdir", "path": "a"}, {"op": "frob"}])).await;
    assert!(detail(unknown_op.problem(400, "invalid_request")).contains("ops[1]"));
    assert!(
        detail(drive.put("f?mtime=yesterday", "").await.problem(400, "invalid_request"))
            .contains("mtime")
    );
    drive.send(Method::POST, "commit", &[], "{\"ops\": [").await.problem(400, "invalid_request");
    drive
        .send(Method::POST, "commit", &[], "[".repeat(100_000))
        .await
        .problem(400, "invalid_request");
    drive.get("entries?limit=0").await.problem(400, "invalid_request");
    drive.get("commit").await.problem(405, "method_not_allowed");
    drive.get("nothing").await.problem(404, "not_found");
    drive.api.get("/v1/files/nonsense").await.problem(404, "not_found");

    let as_notepad_saves_it =
        "\u{feff}{\r\n \"ops\": [{\"op\": \"mkdir\", \"path\": \"a\"}]\r\n}\r\n";
    drive.send(Method::POST, "commit", &[], as_notepad_saves_it).await.ok();
}
