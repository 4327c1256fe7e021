//! Quotas, at each way in.

use futures::future::join_all;
use reqwest::Method;
use serde_json::json;
use tidemark_protocol::Chunk;

use super::{Drive, frames, text};
use crate::harness::{MIB, Server, noise};

impl Drive {
    async fn with_quota(size: &str) -> Self {
        let drive = Self::start().await;
        drive.server.device().ok(&["admin", "user", "quota", "admin", size]).await;
        drive
    }
}

#[tokio::test]
async fn a_file_that_cannot_fit_is_refused_before_it_is_stored() {
    let drive = Drive::with_quota("1 kb").await;
    let reply = drive.raw("PUT", "content/big", "Content-Length: 1001\r\n", b"").await;
    assert!(reply.starts_with("HTTP/1.1 507"), "{reply}");
    let unsized_body = futures::stream::iter([Ok::<_, std::io::Error>(noise(1, 1001))]);
    drive.put("big", reqwest::Body::wrap_stream(unsized_body)).await.problem(507, "quota_exceeded");
    let session = json!({"path": "big", "size": 1001, "chunks": [Chunk::of(&noise(1, 1001))]});
    drive.post("upload-sessions", session).await.problem(507, "quota_exceeded");
    assert_eq!(drive.packed_bytes(), 0);
    drive.put("fits", noise(1, 1000)).await.ok();
}

#[tokio::test]
async fn a_retry_is_charged_once_and_history_not_at_all() {
    let drive = Drive::with_quota("1000").await;
    let put = || drive.send(Method::PUT, "content/a", &[("Idempotency-Key", "k")], noise(1, 900));
    let first = put().await.ok();
    drive.commit(json!([{"op": "move", "path": "a", "to": "b"}])).await.ok();
    assert_eq!(put().await.ok(), first);
    drive.put("b?onConflict=replace", noise(2, 1000)).await.ok();
    drive.post("copy", json!({"path": "b", "to": "c"})).await.problem(507, "quota_exceeded");
    let usage = drive.server.device().json(&["usage"]).await;
    assert_eq!([&usage["size"], &usage["available"], &usage["uniqueBytes"]], [1000, 0, 1900]);

    let admin = drive.server.device();
    assert_eq!(admin.json(&["admin", "user", "quota", "admin", "1"]).await["used"], 1000);
    drive.commit(json!([{"op": "delete", "path": "b"}])).await.ok();
    drive.commit(json!([{"op": "restore", "path": "b"}])).await.problem(507, "quota_exceeded");
    admin.ok(&["admin", "user", "quota", "admin", "none"]).await;
    drive.commit(json!([{"op": "restore", "path": "b"}])).await.ok();
}

#[tokio::test]
async fn writers_that_race_in_several_shards_fill_the_quota_exactly() {
    let server = Server::builder().env("TIDEMARK_QUOTA", "2500").start().await;
    server.device().ok(&["cluster", "grow", "--shards", "3"]).await;
    let account = server.device().json(&["admin", "user", "add", "writer"]).await;
    let api = server.api().with_token(Some(text(&account["token"])));
    let mut namespaces = Vec::new();
    for name in ["a", "b", "c"] {
        namespaces.push(
            api.post("/v1/namespaces", json!({"name": name})).await.ok()["namespaceId"].take(),
        );
    }
    let put = async |number: usize| {
        let route = format!("/v1/namespaces/{}/content/{number}", text(&namespaces[number % 3]));
        api.put(&route, noise(number as u64, 100)).await.status
    };
    let statuses = join_all((0..60).map(put)).await;
    let count = |status| statuses.iter().filter(|it| **it == status).count();
    assert_eq!((count(200), count(507)), (25, 35), "{statuses:?}");
    assert_eq!(server.device().json(&["admin", "user", "quota", "writer"]).await["used"], 2500);
}

#[tokio::test]
async fn bytes_that_are_never_committed_are_bounded() {
    let drive = Drive::with(Server::builder().env("TIDEMARK_UNCOMMITTED_LIMIT", "2MiB")).await;
    let [first, second, third] = [1, 2, 3].map(|seed| noise(seed, MIB));
    drive.send(Method::POST, "chunks", &[], frames(&[&first, &second])).await.ok();
    drive.send(Method::POST, "chunks", &[], frames(&[&third])).await.problem(507, "quota_exceeded");
    drive.commit(json!([{"op": "put", "path": "f", "chunks": [Chunk::of(&first)]}])).await.ok();
    drive.send(Method::POST, "chunks", &[], frames(&[&third])).await.ok();
    assert_eq!(drive.get("usage").await.ok()["uncommittedBytes"], 2 * MIB);
}

#[tokio::test]
async fn at_that_bound_damage_can_still_be_mended_and_a_pass_makes_room() {
    let drive = Drive::with(Server::builder().env("TIDEMARK_UNCOMMITTED_LIMIT", "1MiB")).await;
    drive.put("file", "content").await.ok();
    std::fs::remove_file(drive.packs().remove(0)).unwrap();
    drive.get("content/file").await.problem(500, "chunk_damaged");
    drive.send(Method::POST, "chunks", &[], frames(&[&noise(1, MIB)])).await.ok();

    drive.put("file", "content").await.ok();
    assert_eq!(drive.read("file").await, b"content");
    drive.put("new", "new").await.problem(507, "quota_exceeded");
    drive.server.device().ok(&["admin", "gc"]).await;
    drive.put("new", "new").await.ok();
}
