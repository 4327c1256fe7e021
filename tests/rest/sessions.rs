use serde_json::{Value, json};
use tidemark_protocol::{Chunk, manifest_hash, total_size};

use super::{Drive, frames, text};
use crate::harness::{MIB, Reply, Server, noise, wait_until};

fn chunks(parts: &[&[u8]]) -> Vec<Chunk> {
    parts.iter().map(|part| Chunk::of(part)).collect()
}

impl Drive {
    async fn open(&self, path: &str, chunks: &[Chunk]) -> Value {
        let body = json!({"path": path, "size": total_size(chunks), "chunks": chunks, "idempotencyKey": path});
        self.post("upload-sessions", body).await.ok()
    }

    async fn finish(&self, session: &Value, chunks: &[Chunk]) -> Reply {
        let body = json!({"manifestHash": manifest_hash(chunks), "idempotencyKey": session["uploadSessionId"]});
        self.api.post(&format!("{}/commit", route(session)), body).await
    }

    async fn put_signed(&self, url: &Value, content: &[u8]) -> Reply {
        self.api.with_token(None).put(text(url), content.to_vec()).await
    }
}

fn route(session: &Value) -> String {
    format!("/v1/upload-sessions/{}", text(&session["uploadSessionId"]))
}

#[tokio::test]
async fn an_edit_sends_only_its_new_block() {
    let drive = Drive::start().await;
    let (block, tail, edit) = (noise(1, 4 * MIB), noise(2, 10), noise(3, 10));
    let first = chunks(&[&block, &block, &tail]);
    let session = drive.open("dir/f", &first).await;
    assert_eq!(session["missingChunks"], json!([first[0].hash, first[2].hash]));
    assert_eq!(drive.open("dir/f", &first).await["uploadSessionId"], session["uploadSessionId"]);

    drive.put_signed(&session["signedUrls"][0], &block).await.ok();
    let refused = drive.finish(&session, &first).await.problem(409, "chunks_missing");
    assert_eq!(
        (&refused["missingChunks"], drive.event_count().await),
        (&json!([first[2].hash]), 0)
    );
    let rest = drive.api.get(&route(&session)).await.ok();
    drive.put_signed(&rest["signedUrls"][0], &tail).await.ok();
    drive.finish(&session, &first[..2]).await.problem(400, "manifest_mismatch");
    let result = drive.finish(&session, &first).await.ok();
    assert_eq!(drive.finish(&session, &first).await.ok(), result);
    assert_eq!(drive.api.get(&route(&session)).await.ok()["result"], result);

    let (file, second) =
        (format!("/v1/files/{}", text(&result["fileId"])), chunks(&[&block, &edit]));
    let body = json!({"baseVersionId": result["fileVersionId"], "size": total_size(&second), "chunks": second});
    let session = drive.api.post(&format!("{file}/upload-sessions"), body).await.ok();
    assert_eq!(session["missingChunks"], json!([second[1].hash]));
    drive.put_signed(&session["signedUrls"][0], &edit).await.ok();
    assert_eq!(drive.finish(&session, &second).await.ok()["fileId"], result["fileId"]);

    let old = format!("{file}/download-manifest?versionId={}", text(&result["fileVersionId"]));
    let manifest = drive.api.get(&old).await.ok();
    assert_eq!(manifest["chunks"], json!(first));
    assert!(drive.api.with_token(None).get(text(&manifest["signedUrls"][2])).await.body == tail);
    assert!(drive.read("dir/f").await == [block, edit].concat());
}

#[tokio::test]
async fn a_signed_url_takes_its_own_chunk_and_no_other() {
    let drive = Drive::start().await;
    let wanted = chunks(&[b"right"]);
    let session = drive.open("f", &wanted).await;
    let url = &session["signedUrls"][0];
    drive.put_signed(url, b"wrong").await.problem(400, "chunk_hash_mismatch");
    drive.put_signed(url, b"righ").await.problem(400, "chunk_size_mismatch");
    drive.put_signed(url, b"right!").await.problem(400, "chunk_size_mismatch");
    drive.put_signed(url, &vec![0; 4 * MIB + 1]).await.problem(413, "too_large");
    drive
        .put_signed(&json!(text(url).replace("/signed/A", "/signed/B")), b"right")
        .await
        .problem(403, "url_invalid");
    drive.api.get(text(url)).await.problem(403, "url_invalid");
    drive.finish(&session, &wanted).await.problem(409, "chunks_missing");

    drive
        .post("upload-sessions", json!({"path": "g", "size": 4, "chunks": wanted}))
        .await
        .problem(400, "chunk_size_mismatch");
    drive
        .post("upload-sessions", json!({"path": "../g", "size": 5, "chunks": wanted}))
        .await
        .problem(400, "invalid_name");
    let reused = json!({"path": "g", "size": 5, "chunks": wanted, "idempotencyKey": "f"});
    drive.post("upload-sessions", reused).await.problem(422, "idempotency_key_reused");
}

#[tokio::test]
async fn a_signed_url_expires_and_its_session_gives_a_fresh_one() {
    let mut drive = Drive::with(Server::builder().env("TIDEMARK_SIGNED_URL_TTL", "200ms")).await;
    let session = drive.open("f", &chunks(&[b"right"])).await;
    let url = &session["signedUrls"][0];
    wait_until("the URL to expire", async || drive.put_signed(url, b"wrong").await.status == 403)
        .await;
    drive.put_signed(url, b"right").await.problem(403, "url_expired");

    drive.server.terminate().await;
    drive.server.set_env("TIDEMARK_SIGNED_URL_TTL", "1h");
    drive.server.restart().await;
    let fresh = drive.api.get(&route(&session)).await.ok();
    drive.put_signed(&fresh["signedUrls"][0], b"right").await.ok();
}

#[tokio::test]
async fn a_session_ends_when_it_is_aborted_or_abandoned() {
    let drive = Drive::with(Server::builder().env("TIDEMARK_UPLOAD_EXPIRY", "2s")).await;
    let (aborted, abandoned) = (drive.open("f", &[]).await, drive.open("g", &[]).await);
    assert_eq!(drive.api.delete(&route(&aborted)).await.status, 204);
    drive.finish(&aborted, &[]).await.problem(404, "not_found");

    let expired = async || {
        drive.api.post("/v1/admin/gc", Value::Null).await.ok()["uploadSessionsExpired"] == 1
    };
    wait_until("the session to expire", expired).await;
    drive.api.get(&route(&abandoned)).await.problem(404, "not_found");
}

#[tokio::test]
async fn long_lists_of_chunks_come_in_pages() {
    let drive = Drive::start().await;
    let contents: Vec<_> = (0..2500u32).map(u32::to_be_bytes).collect();
    let parts: Vec<&[u8]> = contents.iter().map(|content| &content[..]).collect();
    let all = chunks(&parts);
    let gather = async |route: String, field: &str| {
        let (mut items, mut next, mut pages) = (Vec::new(), json!(""), 0);
        while let Some(page) = next.as_str() {
            let page = drive.api.get(&format!("{route}?page={page}")).await.ok();
            assert_eq!(
                page[field].as_array().unwrap().len(),
                page["signedUrls"].as_array().unwrap().len()
            );
            items.extend(page[field].as_array().unwrap().clone());
            (next, pages) = (page["nextPage"].clone(), pages + 1);
        }
        (json!(items), pages)
    };

    let session = drive.open("f", &all).await;
    let hashes: Vec<_> = all.iter().map(|chunk| chunk.hash).collect();
    assert_eq!(gather(route(&session), "missingChunks").await, (json!(hashes), 3));
    drive.send(reqwest::Method::POST, "chunks", &[], frames(&parts[..2499])).await.ok();
    assert_eq!(gather(route(&session), "missingChunks").await, (json!([hashes[2499]]), 1));
    drive.send(reqwest::Method::POST, "chunks", &[], frames(&parts[2499..])).await.ok();

    let file = drive.finish(&session, &all).await.ok()["fileId"].clone();
    assert_eq!(
        gather(format!("/v1/files/{}/download-manifest", text(&file)), "chunks").await,
        (json!(all), 3)
    );
    let across_pages =
        drive.send(reqwest::Method::GET, "content/f", &[("range", "bytes=4090-8197")], "").await;
    assert!(across_pages.body == parts.concat()[4090..=8197]);
}

#[tokio::test]
async fn a_refused_session_leaves_its_key_free() {
    let drive = Drive::start().await;
    drive.put("held", "held").await.ok();
    let lie = Chunk { size: 3, ..Chunk::of(b"held") };
    let request = json!({"path": "f", "size": 3, "chunks": [lie], "idempotencyKey": "f"});
    drive.post("upload-sessions", request).await.problem(400, "chunk_size_mismatch");
    assert_eq!(drive.open("f", &chunks(&[b"held"])).await["missingChunks"], json!([]));
}

#[tokio::test]
async fn the_sdk_moves_chunks_by_signed_url() {
    let drive = Drive::start().await;
    let (client, wanted) = (drive.server.client(), chunks(&[b"content"]));
    let session = drive.open("f", &wanted).await;
    client.put_signed_chunk(text(&session["signedUrls"][0]), "content".into()).await.unwrap();
    let file = drive.finish(&session, &wanted).await.ok()["fileId"].clone();
    let manifest =
        drive.api.get(&format!("/v1/files/{}/download-manifest", text(&file))).await.ok();
    assert_eq!(
        client.get_signed_chunk(text(&manifest["signedUrls"][0]), wanted[0]).await.unwrap(),
        "content"
    );
}
