//! Clients that hold on to the server and do next to nothing.

use std::time::Duration;

use super::*;

/// With `ann`, who has a large file, and short deadlines.
async fn impatient_server() -> (Server, User) {
    let mut server = Server::builder().env("TIDEMARK_ACCOUNT_TRANSFERS", "1").start().await;
    let ann = User::add(&server, "ann").await;
    ann.put("large", vec![0; LARGE]).await.ok();
    server.kill();
    server.set_env("TIDEMARK_CLIENT_TIMEOUT", "1s");
    server.set_env("TIDEMARK_CONNECTIONS", "1");
    server.restart().await;
    (server, ann)
}

/// Sends a byte now and then, until the server hangs up.
async fn trickle(exchange: &mut Exchange) {
    wait_until("the server to hang up", async || {
        tokio::time::sleep(Duration::from_millis(100)).await;
        exchange.0.write_all(b"x").await.is_err()
    })
    .await;
}

#[tokio::test]
async fn a_connection_that_asks_for_nothing_is_closed() {
    let server = Server::builder().env("TIDEMARK_CLIENT_TIMEOUT", "1s").start().await;
    let open = async |first: &[u8]| {
        let mut exchange = Exchange(TcpStream::connect(server.address()).await.unwrap());
        exchange.send(first).await;
        exchange
    };
    let (silent, half_http2) = (open(b"").await, open(b"PRI * HTTP/2.0\r\n").await);
    let mut endless_head = open(b"GET /healthz HTTP/1.1\r\nX-Long: ").await;
    tokio::join!(silent.rest(), half_http2.rest(), trickle(&mut endless_head));
}

#[tokio::test]
async fn a_long_poll_over_http2_is_not_idleness() {
    let server = Server::builder().env("TIDEMARK_CLIENT_TIMEOUT", "1s").start().await;
    let http = reqwest::Client::builder().no_proxy().http2_prior_knowledge().build().unwrap();
    let poll = http.get(format!("{}/v1/changes?wait=5", server.url())).bearer_auth(server.token());
    Reply::to(poll).await.ok();
}

#[tokio::test]
async fn a_body_that_trickles_is_refused() {
    let server = Server::builder().env("TIDEMARK_CLIENT_TIMEOUT", "1s").start().await;
    let admin = User::of(&server, server.token()).await;
    let mut upload = admin.begin_upload(&server, "file", MIB).await;
    trickle(&mut upload).await;
    let timeouts = server.metric("tidemark_http_problems_total", &["request_timeout"]).await;
    assert_eq!(timeouts, Some(1.0));
}

#[tokio::test]
async fn a_reader_that_stalls_loses_its_connection_and_its_share() {
    let (server, ann) = impatient_server().await;
    let stalled = ann.begin_download(&server, "large").await;
    // The one connection, and the one download, that the server allows.
    wait_until("room for another download", async || {
        let api = ann.through(&server).api;
        let request = api.request(Method::GET, &ann.route("content/large"));
        let reply = Reply::try_to(request.header("range", "bytes=0-0")).await;
        tokio::time::sleep(Duration::from_millis(100)).await;
        reply.is_ok_and(|reply| reply.status == 206)
    })
    .await;
    assert!(stalled.rest().await < LARGE);
}
