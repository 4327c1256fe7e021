use serde_json::{Value, json};
use tidemark_protocol::{Chunk, Hash};

use super::{Drive, column, text};
use crate::harness::Api;

impl Drive {
    async fn add_user(&self, name: &str) -> (Api, Value) {
        let credential = self.api.post("/v1/admin/users", json!({"name": name})).await.ok();
        (self.api.with_token(Some(text(&credential["token"]))), credential)
    }
}

#[tokio::test]
async fn another_accounts_ids_and_hashes_reveal_nothing() {
    let drive = Drive::start().await;
    let file = drive.put("secret", "content").await.ok();
    let session =
        drive.post("upload-sessions", json!({"path": "g", "size": 0, "chunks": []})).await.ok();
    let (other, _) = drive.add_user("other").await;

    for route in [
        drive.route("content/secret"),
        drive.route("snapshot"),
        format!("/v1/files/{}/download-manifest", text(&file["fileId"])),
        format!("/v1/upload-sessions/{}", text(&session["uploadSessionId"])),
        format!("/v1/changes?cursor={}", text(&file["cursor"])),
    ] {
        other.get(&route).await.problem(404, "not_found");
        drive.api.with_token(None).get(&route).await.problem(401, "unauthorized");
    }
    other.get("/v1/admin/users").await.problem(403, "forbidden");

    let home =
        format!("/v1/namespaces/{}", text(&other.get("/v1/me").await.ok()["homeNamespaceId"]));
    let hashes = json!([Hash::of(b"content")]);
    assert_eq!(
        other.post(&format!("{home}/chunks/missing"), json!({"hashes": hashes})).await.ok()["missingChunks"],
        hashes
    );
    let put = json!({"ops": [{"op": "put", "path": "f", "chunks": [Chunk::of(b"content")]}]});
    other.post(&format!("{home}/commit"), put).await.problem(409, "chunks_missing");
    drive.api.get(&home).await.problem(404, "not_found");
}

#[tokio::test]
async fn revoking_a_token_ends_its_requests_its_urls_and_its_long_polls() {
    let drive = Drive::start().await;
    let spare =
        drive.api.post("/v1/admin/users/admin/tokens", json!({"device": "phone"})).await.ok();
    let phone = drive.api.with_token(Some(text(&spare["token"])));
    let file = drive.put("f", "x").await.ok();
    let manifest =
        phone.get(&format!("/v1/files/{}/download-manifest", text(&file["fileId"]))).await.ok();

    let poll = format!("/v1/changes?wait=300&cursor={}", text(&file["cursor"]));
    let (polled, ()) = tokio::join!(phone.get(&poll), async {
        drive.until_a_poll_is_parked().await;
        drive.api.delete(&format!("/v1/admin/tokens/{}", text(&spare["tokenId"]))).await.ok();
        drive.put("news", "x").await.ok();
    });
    polled.problem(401, "unauthorized");
    phone.get("/v1/me").await.problem(401, "unauthorized");
    phone.get(text(&manifest["signedUrls"][0])).await.problem(403, "url_invalid");

    let last =
        drive.api.get("/v1/admin/users/admin/tokens").await.ok()["tokens"][0]["tokenId"].clone();
    drive.api.delete(&format!("/v1/admin/tokens/{}", text(&last))).await.problem(409, "conflict");
}

#[tokio::test]
async fn a_token_with_the_right_id_and_a_wrong_secret_is_refused() {
    let drive = Drive::start().await;
    let token = drive.server.token();
    let wrong = format!("{}00000000", &token[..token.len() - 8]);
    drive.api.with_token(Some(&wrong)).get("/v1/me").await.problem(401, "unauthorized");
}

#[tokio::test]
async fn a_namespace_has_a_name_of_its_own_and_may_tell_case_apart() {
    let drive = Drive::start().await;
    let request = json!({"name": " Code ", "case": "sensitive", "idempotencyKey": "k"});
    let made = drive.api.post("/v1/namespaces", request.clone()).await.ok();
    assert_eq!(drive.api.post("/v1/namespaces", request).await.ok(), made);
    drive.api.post("/v1/namespaces", json!({"name": "code"})).await.problem(409, "already_exists");
    drive.api.post("/v1/namespaces", json!({"name": "a\nb"})).await.problem(400, "invalid_name");
    assert_eq!(
        column(&drive.api.get("/v1/namespaces").await.ok()["namespaces"], "name"),
        json!(["Code", "home"])
    );

    for name in ["Makefile", "makefile"] {
        let route = format!("/v1/namespaces/{}/content/{name}", text(&made["namespaceId"]));
        assert_eq!(drive.api.put(&route, name).await.ok()["path"], name);
    }
}
