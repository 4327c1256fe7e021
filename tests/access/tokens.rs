use super::*;

#[tokio::test]
async fn a_user_makes_lists_and_revokes_narrow_tokens_from_the_command_line() {
    let server = Server::start().await;
    let ann = User::add(&server, "ann").await.device(&server);
    ann.ok(&["namespace", "add", "Photos"]).await;
    ann.ok(&["mkdir", "album", "--namespace", "photos"]).await;
    let add = ["token", "add", "frame", "--read-only", "--namespace", "photos", "--expires", "1h"];
    let made = ann.json(&add).await;

    let frame = server.device().env("TIDEMARK_TOKEN", text(&made["token"]));
    assert_eq!(frame.ok(&["ls"]).await, "album/\n");
    let listed = frame.json(&["namespace", "list"]).await;
    assert_eq!(listed["namespaces"].as_array().unwrap().len(), 1);
    frame.run(&["mkdir", "more"]).await.failed_with("but not change it");
    frame.write("shown/local", "kept");
    let synced = frame.run(&["sync", "shown", "--once"]).await;
    assert!(synced.code != Some(0) && synced.stderr.contains("not change it"), "{}", synced.stderr);
    assert_eq!(
        (frame.path("shown/album").is_dir(), frame.read("shown/local")),
        (true, b"kept".into())
    );
    frame.run(&["token", "add", "wider"]).await.failed_with("not read-only");

    let token = ann.json(&["token", "list"]).await["tokens"][1].take();
    assert_eq!((&token["device"], &token["readOnly"]), (&json!("frame"), &json!(true)));
    assert_eq!(token["namespaceId"], listed["namespaces"][0]["namespaceId"]);
    assert!(text(&token["expiresAt"]) > text(&token["createdAt"]));

    frame.ok(&["token", "revoke", text(&made["tokenId"])]).await;
    frame.run(&["ls"]).await.failed_with("tidemark login");
}

#[tokio::test]
async fn a_bound_that_is_misspelt_or_names_anothers_namespace_makes_no_token() {
    let server = Server::start().await;
    let (ann, bob) = (User::add(&server, "ann").await, User::add(&server, "bob").await);
    let add = |new| ann.api.post("/v1/me/tokens", new);
    add(json!({"device": "d", "readonly": true})).await.problem(400, "invalid_request");
    add(json!({"device": "d", "expiresIn": 0})).await.problem(400, "invalid_request");
    add(json!({"device": "d", "namespaceId": bob.home})).await.problem(404, "not_found");
    assert_eq!(ann.api.get("/v1/me/tokens").await.ok()["tokens"].as_array().unwrap().len(), 1);
}

#[tokio::test]
async fn a_request_whose_body_is_held_back_does_not_outlive_a_role() {
    let server = Server::start().await;
    let deputy = User::made(&server, json!({"name": "deputy", "role": "admin"})).await;
    let body = json!({"name": "backdoor", "role": "admin"}).to_string();
    let mut held = deputy.begin(&server, "POST /v1/admin/users", body.len()).await;
    assert_eq!(held.status().await, 100);
    server.device().ok(&["admin", "user", "role", "deputy", "User"]).await;
    held.send(body.as_bytes()).await;
    assert_eq!(held.status().await, 403);
}

#[tokio::test]
async fn an_op_with_a_field_that_it_does_not_have_is_refused() {
    let server = Server::start().await;
    let ann = User::add(&server, "ann").await;
    let version = ann.put("file", "kept").await.ok()["fileVersionId"].take();
    for field in ["baseVersionID", "versionId"] {
        let ops = json!({"ops": [{"op": "delete", "path": "file", field: version}]});
        let problem = ann.api.post(&ann.route("commit"), ops).await.problem(400, "invalid_request");
        assert!(text(&problem["detail"]).contains(field), "{problem}");
    }
    assert_eq!(ann.read("file").await.text(), "kept");
}
