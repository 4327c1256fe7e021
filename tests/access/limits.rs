use tidemark_client::{Client, Config};

use super::*;
use crate::harness::{Garage, Proxy};

async fn until_limited(mut request: impl AsyncFnMut() -> Reply) -> u64 {
    let refused = wait_for("a 429", async || Some(request().await).filter(|it| it.status != 200));
    let refused = refused.await;
    refused.problem(429, "rate_limited");
    refused.header("retry-after").unwrap().parse().unwrap()
}

#[tokio::test]
async fn an_account_is_limited_alone_and_the_sdk_and_the_sync_wait_it_out() {
    let server = Server::builder().env("TIDEMARK_ACCOUNT_REQUESTS_PER_SECOND", "2").start().await;
    let (ann, bob) = (User::add(&server, "ann").await, User::add(&server, "bob").await);
    let spare = ann.bounded(json!({})).await;
    assert_eq!(until_limited(async || ann.api.get("/v1/me").await).await, 1);
    assert!(bob.works().await);
    let admin = server.api();
    for _ in 0..100 {
        admin.get("/v1/me").await.ok();
    }

    // A limit is waited out where it was met, with one more request for each wait.
    let (first, second) = (Proxy::to(server.address()).await, Proxy::to(server.address()).await);
    let config = server.config(&[first.url(), second.url()]);
    let client = Client::new(Config { token: spare.token, ..config }).unwrap();
    let mut calls = 0;
    while first.exchanges("GET /me").len() == calls {
        client.me().await.unwrap();
        calls += 1;
    }
    assert_eq!((first.exchanges("GET /me").len(), second.exchanges("GET").len()), (calls + 1, 0));

    let device = ann.device(&server);
    device.write("drive/note", "synced");
    device.ok(&["sync", "drive", "--once"]).await;
    assert_eq!(device.ok(&["get", "note", "-"]).await, "synced");
}

#[tokio::test]
async fn bulk_operations_have_a_rate_of_their_own() {
    let server = Server::builder().env("TIDEMARK_ACCOUNT_BULK_PER_MINUTE", "1").start().await;
    let (ann, admin) = (User::add(&server, "ann").await, User::of(&server, server.token()).await);
    let wait = until_limited(async || ann.api.get(&ann.route("snapshot")).await).await;
    assert!((1..=60).contains(&wait));
    ann.put("folder/file", "other work goes on").await.ok();
    let copy = async |path| {
        ann.api
            .post(
                &ann.route("copy"),
                json!({"path": path, "to": rand::random::<u64>().to_string()}),
            )
            .await
    };
    let rewind =
        async || ann.api.post(&ann.route("rewind"), json!({"seq": 1, "preview": true})).await;
    copy("folder").await.problem(429, "rate_limited");
    rewind().await.problem(429, "rate_limited");
    copy("folder/file").await.ok();
    for _ in 0..5 {
        admin.api.get(&admin.route("snapshot")).await.ok();
    }
}

#[tokio::test]
async fn transfers_and_long_polls_count_while_they_last() {
    let builder = Server::builder().env("TIDEMARK_ACCOUNT_TRANSFERS", "1");
    let server = builder.env("TIDEMARK_ACCOUNT_LONG_POLLS", "1").start().await;
    let (ann, bob) = (User::add(&server, "ann").await, User::add(&server, "bob").await);
    ann.put("large", vec![0; LARGE]).await.ok();

    let small = ann.begin_upload(&server, "small", 10).await;
    ann.put("beside it", "x").await.ok();
    drop(small);
    let request = format!("PUT {}", ann.route("content/held"));
    let upload = wait_for("room for a large upload", async || {
        let mut upload = ann.begin(&server, &request, LARGE).await;
        (upload.status().await == 100).then_some(upload)
    });
    let upload = upload.await;
    ann.put("file", "x").await.problem(429, "rate_limited");
    bob.put("file", "x").await.ok();
    drop(upload);
    wait_until("room for an upload", async || ann.put("file", "x").await.status == 200).await;

    let download = ann.begin_download(&server, "large").await;
    ann.read("file").await.problem(429, "rate_limited");
    assert_eq!(download.rest().await, LARGE);
    assert_eq!(ann.read("file").await.text(), "x");

    let cursor = ann.api.get("/v1/changes").await.ok()["nextCursor"].take();
    let poll = format!("/v1/changes?wait=300&cursor={}", text(&cursor));
    let (first, ()) = tokio::join!(ann.api.get(&poll), async {
        until_polls_are_parked(&server, 1).await;
        ann.api.get(&poll).await.problem(429, "rate_limited");
        ann.put("news", "x").await.ok();
    });
    assert_eq!(first.ok()["changes"][0]["path"], "news");
}

#[tokio::test]
async fn connections_past_either_limit_are_closed_until_there_is_room() {
    for setting in ["TIDEMARK_CONNECTIONS", "TIDEMARK_CONNECTIONS_PER_ADDRESS"] {
        let server = Server::builder().env(setting, "2").start().await;
        let connect = async || TcpStream::connect(server.address()).await.unwrap();
        let answers = async || Reply::try_to(server.api().request(Method::GET, "/healthz")).await;
        let held = (connect().await, connect().await);
        assert!(answers().await.is_err());
        drop(held);
        wait_until("room for a connection", async || answers().await.is_ok()).await;
    }
}

#[tokio::test]
async fn heavy_json_counts_as_an_upload_whether_or_not_its_length_is_declared() {
    let server = Server::builder().env("TIDEMARK_ACCOUNT_TRANSFERS", "1").start().await;
    let ann = User::add(&server, "ann").await;
    let send = async |spaces: usize, is_declared: bool| {
        let json = format!(r#"{{"hashes": {}[]}}"#, " ".repeat(spaces));
        let body = match is_declared {
            true => json.into(),
            false => reqwest::Body::wrap_stream(futures::stream::iter([Ok::<_, String>(json)])),
        };
        let request = ann.api.request(Method::POST, &ann.route("chunks/missing"));
        Reply::to(request.body(body)).await.status
    };
    for is_declared in [true, false] {
        assert_eq!([send(MIB / 2, is_declared).await, send(MIB, is_declared).await], [200, 413]);
    }
    let _upload = ann.begin_upload(&server, "held", LARGE).await;
    for is_declared in [true, false] {
        assert_eq!([send(1, is_declared).await, send(MIB / 8, is_declared).await], [200, 429]);
    }
}

#[tokio::test]
async fn an_account_that_has_used_up_its_changes_can_still_shut_others_out() {
    let server = Server::start().await;
    let ann = User::with_password(&server, "ann").await;
    let (thief, accomplice) = (ann.bounded(json!({})).await, ann.bounded(json!({})).await);
    let member = format!("/v1/namespaces/{}/members/mal", ann.in_new_namespace("team").await.home);
    put_json(&thief.api, &member, json!({"role": "editor"})).await.ok();
    let link = format!("/v1/links/{}", thief.link("", json!({})).await.id);
    let use_up = async || {
        while thief.api.post("/v1/me/tokens", json!({"device": ""})).await.status == 400 {}
        assert!(thief.works().await);
    };
    for route in [member, link] {
        use_up().await;
        assert_eq!(ann.api.delete(&route).await.status, 204, "{route}");
    }
    use_up().await;
    let revoked = ann.api.delete(&format!("/v1/me/tokens/{}", accomplice.token_id)).await;
    use_up().await;
    let change =
        json!({"currentPassword": PASSWORD, "password": "a new one", "revokeTokens": true});
    let changed = put_json(&ann.api, "/v1/me/password", change).await;
    assert_eq!((revoked.status, changed.status, thief.works().await), (204, 204, false));
}

#[tokio::test]
async fn a_head_may_hold_the_longest_path_and_not_much_more() {
    let server = Server::start().await;
    let ann = User::add(&server, "ann").await;
    let longest = vec!["\u{e9}".repeat(127); 16].join("/");
    ann.put(&longest, "content").await.ok();
    let mut endless = Exchange(TcpStream::connect(server.address()).await.unwrap());
    endless
        .send(format!("GET /healthz HTTP/1.1\r\nX-Long: {}", "x".repeat(40_000)).as_bytes())
        .await;
    assert_eq!(endless.status().await, 431);
}

#[tokio::test]
async fn a_crowd_that_asks_whether_the_node_is_ready_shares_its_requests_to_the_store() {
    const CROWD: usize = 200;
    let garage = Garage::start().await;
    let proxy = Proxy::to(garage.address()).await;
    let server = Server::builder().store(&garage).env("AWS_ENDPOINT", proxy.url()).start().await;
    let (anyone, before) = (server.api().with_token(None), proxy.exchanges("HEAD").len());
    let replies = futures::future::join_all((0..CROWD).map(|_| anyone.get("/readyz"))).await;
    assert!(replies.iter().all(|reply| reply.status == 200));
    let asked = proxy.exchanges("HEAD").len() - before;
    assert!((1..CROWD / 2).contains(&asked), "{asked}");
}
