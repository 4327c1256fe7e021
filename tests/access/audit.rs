use super::*;

async fn events(server: &Server, query: &str) -> Vec<Value> {
    let mut log = server.api().get(&format!("/v1/admin/audit?{query}")).await.ok();
    serde_json::from_value(log["events"].take()).unwrap()
}

#[tokio::test]
async fn sign_ins_own_changes_and_admins_routes_are_recorded_and_survive_a_restart() {
    let mut server = Server::start().await;
    let ann = User::with_password(&server, "ann").await;
    sign_in(&server, "ann", PASSWORD).await.ok();
    sign_in(&server, "ann", "a wrong guess").await.problem(401, "unauthorized");
    sign_in(&server, "typed in the wrong box", "").await.problem(401, "unauthorized");
    ann.bounded(json!({})).await;
    ann.api.delete("/v1/admin/users/admin").await.problem(403, "forbidden");
    server.api().get("/v1/admin/cluster").await.ok();
    server.api().post("/v1/admin/users/ann/disable", json!({})).await.ok();
    server.terminate().await;
    server.restart().await;

    let all = events(&server, "").await;
    let brief = |it: &Value| json!([it["kind"], it["account"], it["action"], it["status"]]);
    let expected = json!([
        ["admin", "admin", "POST /v1/admin/users/ann/disable", 200],
        ["adminRead", "admin", "GET /v1/admin/cluster", 200],
        ["refused", "ann", "DELETE /v1/admin/users/admin", 403],
        ["account", "ann", "token.add", null],
        ["refused", null, "login", 401],
        ["refused", "ann", "login", 401],
        ["signIn", "ann", "login", 200],
        ["admin", "admin", "POST /v1/admin/users", 200],
    ]);
    assert_eq!(Value::from_iter(all.iter().map(brief)), expected);
    assert_eq!((text(&all[6]["address"]), text(&all[7]["detail"])), ("127.0.0.1", "ann as user"));
    let whole = json!(all).to_string();
    assert!(!whole.contains("wrong") && !whole.contains(PASSWORD) && !whole.contains(&ann.token));

    let first = server.api().get("/v1/admin/audit?kind=refused&limit=2").await.ok();
    let rest = events(&server, &format!("kind=refused&page={}", text(&first["nextPage"]))).await;
    assert_eq!((&first["events"], rest), (&json!([all[2], all[4]]), vec![all[5].clone()]));
    let printed = server.device().ok(&["admin", "audit", "--kind", "sign-in"]).await;
    assert!(printed.lines().count() == 2 && printed.contains("login laptop"), "{printed}");
}

#[tokio::test]
async fn a_flood_of_refusals_is_counted_in_a_few_writes() {
    const FLOOD: u64 = 600;
    let server = Server::builder().env("TIDEMARK_TLS", "proxy").start().await;
    let api = server.api();
    let applied = async || server.metric("tidemark_raft_applied", &[]).await.unwrap();
    let before = applied().await;
    for number in 0..FLOOD {
        let from = format!("192.0.2.{}", number % 200);
        let body = json!({"name": "admin", "password": "", "device": ""});
        let request = api.request(Method::POST, "/v1/login").header("x-forwarded-for", from);
        assert_eq!(Reply::to(request.json(&body)).await.status, 400);
    }
    let refused = events(&server, "kind=refused").await;
    assert_eq!(refused.iter().map(|it| it["count"].as_u64().unwrap()).sum::<u64>(), FLOOD);
    assert!(refused.len() < 200 && applied().await - before < 20.0, "{}", refused.len());
}

#[tokio::test]
async fn neither_hanging_up_nor_padding_a_name_hides_an_act() {
    let server = Server::start().await;
    let (admin, ann) = (User::of(&server, server.token()).await, User::add(&server, "ann").await);
    let padded = format!("POST /v1/admin/users/{}ann/tokens", "%20".repeat(400));
    for (user, request, kind, action) in [
        (&ann, "POST /v1/me/tokens", "account", "token.add"),
        (&admin, &padded, "admin", "POST /v1/admin/users/ ann/tokens"),
    ] {
        let body = json!({"device": kind}).to_string();
        let mut exchange = user.begin(&server, request, body.len()).await;
        assert_eq!(exchange.status().await, 100);
        exchange.send(body.as_bytes()).await;
        drop(exchange);

        let event = wait_for("its record", async || {
            let events = events(&server, &format!("kind={kind}")).await;
            events.into_iter().find(|event| event["action"] == action)
        });
        let detail = event.await["detail"].take();
        let tokens = ann.api.get("/v1/me/tokens").await.ok();
        let newest = tokens["tokens"].as_array().unwrap().last().unwrap();
        assert_eq!(detail, format!("{} for {kind}", text(&newest["tokenId"])));
        wait_until("the server's log", async || server.log().contains(text(&detail))).await;
    }
}
