use super::*;

#[tokio::test]
async fn a_disabled_or_deleted_account_comes_back_whole() {
    let server = Server::start().await;
    let (admin, ann) = (server.device(), User::with_password(&server, "ann").await);
    ann.put("file", "kept").await.ok();
    for (stop, state, resume) in
        [("disable", "disabled", "enable"), ("delete", "until", "undelete")]
    {
        admin.ok(&["admin", "user", stop, "ann"]).await;
        assert!(admin.ok(&["admin", "user", "list"]).await.contains(state));
        ann.read("file").await.problem(401, "unauthorized");
        sign_in(&server, "ann", PASSWORD).await.problem(401, "unauthorized");
        admin.ok(&["admin", "gc"]).await;
        admin.run(&["admin", "user", "add", "ann"]).await.failed_with("already");

        admin.ok(&["admin", "user", resume, "ann"]).await;
        assert_eq!(ann.read("file").await.text(), "kept");
        sign_in(&server, "ann", PASSWORD).await.ok();
    }
    admin.ok(&["admin", "user", "delete", "ann"]).await;
    admin.run(&["admin", "user", "enable", "ann"]).await.failed_with("undelete it first");
}

fn objects_of(server: &Server, namespace: &str) -> usize {
    let entries = walkdir::WalkDir::new(server.data_dir().join("store")).into_iter().flatten();
    let files = entries.filter(|entry| entry.file_type().is_file());
    files.filter(|file| file.path().to_string_lossy().contains(namespace)).count()
}

#[tokio::test]
async fn after_the_retention_window_a_deleted_account_is_gone_for_good() {
    let mut server = Server::start().await;
    let (ann, bob) = (User::with_password(&server, "ann").await, User::add(&server, "bob").await);
    let second = ann.api.post("/v1/namespaces", json!({"name": "second"})).await.ok();
    let second = User { home: text(&second["namespaceId"]).into(), ..ann.clone() };
    for user in [&ann, &second, &bob] {
        user.put("file", "content").await.ok();
        user.api.get(&user.route("snapshot")).await.ok();
    }
    server.api().delete("/v1/admin/users/ann").await.ok();
    server.device().ok(&["admin", "gc"]).await;
    let objects = |server: &Server| [&ann, &second, &bob].map(|it| objects_of(server, &it.home));
    assert_eq!(objects(&server), [2, 2, 2]);

    server.kill();
    server.set_env("TIDEMARK_RETENTION", "1ms");
    server.restart().await;
    let admin = server.device();
    admin.ok(&["admin", "gc"]).await;
    assert_eq!(objects(&server), [0, 0, 2]);
    admin.run(&["admin", "user", "undelete", "ann"]).await.failed_with("no account named");
    assert_eq!(admin.json(&["cluster", "status"]).await["shards"][0]["namespaces"], 2);
    wait_until("the purge to be recorded", async || {
        admin.ok(&["admin", "audit"]).await.contains("user.purge ann")
    })
    .await;

    let newcomer = User::add(&server, "ann").await;
    newcomer.api.get(&ann.route("content/file")).await.problem(404, "not_found");
    sign_in(&server, "ann", PASSWORD).await.problem(401, "unauthorized");
    assert!(!ann.through(&server).works().await);
    assert_eq!(bob.through(&server).read("file").await.text(), "content");
}

#[tokio::test]
async fn the_last_admin_who_can_sign_in_cannot_be_lost() {
    let server = Server::start().await;
    let (admin, me) = (server.device(), User::of(&server, server.token()).await);
    me.bounded(json!({"expiresIn": 3600})).await;
    // An admin with no way in does not count.
    let spare = User::made(&server, json!({"name": "spare", "role": "admin"})).await;
    admin.ok(&["admin", "token", "revoke", &spare.token_id]).await;
    for command in [
        &["admin", "user", "role", "admin", "user"][..],
        &["admin", "user", "disable", "admin"],
        &["admin", "user", "delete", "admin"],
        &["token", "revoke", &me.token_id],
    ] {
        admin.run(command).await.failed_with("no admin who can sign in");
    }

    put_json(&me.api, "/v1/admin/users/spare/password", json!({"password": PASSWORD})).await.ok();
    admin.ok(&["admin", "user", "role", "admin", "user"]).await;
    admin.run(&["admin", "user", "list"]).await.failed_with("need an admin");
}

#[tokio::test]
async fn an_operator_with_the_data_folder_recovers_an_admin() {
    let mut server = Server::start().await;
    let (operator, data) = (Device::default(), server.data_dir());
    let recover = async |name, data: &str| {
        operator.run(&["admin", "recover", name, "--data", data, "--json"]).await
    };
    recover("admin", ".").await.failed_with("not a node's data folder");
    let recover = async |name| -> Value {
        serde_json::from_str(&recover(name, data.to_str().unwrap()).await.ok()).unwrap()
    };
    let is_admin = async |server: &Server, made: &Value| {
        server.api().with_token(made["token"].as_str()).get("/v1/admin/users").await.status == 200
    };

    let thief = User::made(&server, json!({"name": "thief", "role": "admin"})).await;
    put_json(&thief.api, "/v1/admin/users/admin/role", json!({"role": "user"})).await.ok();
    thief.api.delete("/v1/admin/users/admin").await.ok();
    let made = recover("admin").await;
    wait_until("the running node to act", async || is_admin(&server, &made).await).await;

    server.terminate().await;
    let made = recover("fresh").await;
    assert_eq!(made["active"], false);
    server.restart().await;
    wait_until("the started node to act", async || is_admin(&server, &made).await).await;
    wait_until("the request to go", async || !data.join("rescue.json").exists()).await;
    assert!(server.device().ok(&["admin", "audit"]).await.contains("admin.recover fresh"));
}
