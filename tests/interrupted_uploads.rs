//! Killing the server or the client at each step of an upload, and then retrying, gives one version
//! and sends again only what was missing.

use std::ops::RangeInclusive;

use reqwest::Method;
use rustix::process::Signal;
use serde_json::{Value, json};
use tidemark_protocol::{Chunk, chunker, manifest_hash, total_size};

use crate::client::{proxied, versions};
use crate::harness::{Api, Fault, MIB, Proxy, Reply, Server, noise};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Victim {
    Client,
    /// The client lives, and must find its own way on.
    Server,
    Both,
}

/// Where an upload is stopped, and how many of its bytes the server may then lack.
#[derive(Debug)]
struct Step {
    route: &'static str,
    skip: usize,
    hold: Fault,
    missing: RangeInclusive<usize>,
}

fn step(route: &'static str, skip: usize, hold: Fault, missing: RangeInclusive<usize>) -> Step {
    Step { route, skip, hold, missing }
}

async fn missing_bytes(server: &Server, chunks: &[Chunk]) -> usize {
    let hashes: Vec<_> = chunks.iter().map(|chunk| chunk.hash).collect();
    let missing = server.client().missing_chunks(server.home().await, &hashes).await.unwrap();
    chunks.iter().filter(|chunk| missing.contains(&chunk.hash)).map(|it| it.size as usize).sum()
}

async fn assert_one_version(server: &Server, name: &str, content: &[u8], files: usize) {
    let device = server.device();
    assert_eq!(versions(&device, name).await.len(), 1, "{name}");
    assert_eq!(device.ok(&["ls"]).await.lines().count(), files, "no conflicted copy of {name}");
    assert!(device.run(&["get", name, "-"]).await.stdout == content, "{name}");
}

async fn interrupt_put(victim: Victim) {
    const SIZE: usize = 24 * MIB;
    const FRAMING_BYTES: usize = 16 << 10;
    let steps = [
        step("POST /missing", 0, Fault::HoldReply(0), 1..=SIZE),
        step("POST /chunks", 2, Fault::HoldRequest(MIB / 8), 1..=SIZE),
        step("POST /chunks", 2, Fault::HoldReply(0), 0..=SIZE - 1),
        step("POST /commit", 0, Fault::HoldRequest(0), 0..=0),
        step("POST /commit", 0, Fault::HoldRequest(1000), 0..=0),
        step("POST /commit", 0, Fault::HoldReply(0), 0..=0),
    ];
    let (mut server, proxy, device) = proxied().await;
    for (index, step) in steps.into_iter().enumerate() {
        let (name, content) = (format!("file{index}"), noise(index as u64, SIZE));
        device.write(&name, &content);
        let mut trap = proxy.inject_after(step.skip, step.route, step.hold.clone());
        let mut put = device.spawn(&["put", &name]);
        trap.sprung().await;
        // A client that is to live stands still, so that what is missing can be counted.
        if victim == Victim::Server {
            put.signal(Signal::STOP)
        } else {
            put.kill()
        }
        drop(trap);
        if victim != Victim::Client {
            server.kill();
            server.restart().await;
        }
        let chunks: Vec<_> = chunker::split(&content).map(Chunk::of).collect();
        let missing = missing_bytes(&server, &chunks).await;
        assert!(step.missing.contains(&missing), "{step:?}: {missing} bytes are missing");

        proxy.reset();
        if victim == Victim::Server {
            put.signal(Signal::CONT)
        } else {
            put = device.spawn(&["put", &name])
        }
        put.wait().await.ok();
        let sent = proxy.request_bytes("POST /chunks");
        assert!(sent <= missing + FRAMING_BYTES, "{step:?}: sent {sent} for {missing} missing");
        assert_one_version(&server, &name, &content, index + 1).await;
    }
}

#[tokio::test]
async fn put_survives_the_death_of_the_client() {
    interrupt_put(Victim::Client).await;
}

#[tokio::test]
async fn put_survives_the_death_of_the_server() {
    interrupt_put(Victim::Server).await;
}

#[tokio::test]
async fn put_survives_the_death_of_both() {
    interrupt_put(Victim::Both).await;
}

/// An outside script's upload, from the top. It keeps nothing between runs but its keys.
async fn upload_by_session(proxy: &Proxy, server: &Server, name: &str, content: &[u8]) -> Value {
    let api = Api::new(proxy.url(), Some(server.token()));
    let chunks: Vec<_> = content.chunks(MIB).map(Chunk::of).collect();
    let route = format!("/v1/namespaces/{}/upload-sessions", server.home().await);
    let key = format!("open {name}");
    let new = json!({ "path": name, "size": total_size(&chunks), "chunks": chunks, "idempotencyKey": key });
    let id = api.post(&route, new).await.ok()["uploadSessionId"].as_str().unwrap().to_owned();

    let session = api.get(&format!("/v1/upload-sessions/{id}")).await.ok();
    for (index, hash) in session["missingChunks"].as_array().unwrap().iter().enumerate() {
        let place = chunks.iter().position(|chunk| json!(chunk.hash) == *hash).unwrap();
        let url = session["signedUrls"][index].as_str().unwrap().replace(server.url(), proxy.url());
        let request = api.with_token(None).request(Method::PUT, &url);
        Reply::to(request.body(content[place * MIB..][..MIB].to_vec())).await.ok();
    }
    let key = format!("commit {name}");
    let commit = json!({ "manifestHash": manifest_hash(&chunks), "idempotencyKey": key });
    api.post(&format!("/v1/upload-sessions/{id}/commit"), commit).await.ok()
}

async fn interrupt_session(victim: Victim) {
    let exactly = |chunks| chunks * MIB..=chunks * MIB;
    let steps = [
        step("POST /upload-sessions", 0, Fault::HoldRequest(400), exactly(4)),
        step("POST /upload-sessions", 0, Fault::HoldReply(0), exactly(4)),
        step("PUT", 1, Fault::HoldRequest(0), exactly(3)),
        step("PUT", 2, Fault::HoldRequest(MIB / 2), exactly(2)),
        step("PUT", 2, Fault::HoldReply(0), exactly(1)),
        step("POST /commit", 0, Fault::HoldRequest(0), exactly(0)),
        step("POST /commit", 0, Fault::HoldReply(0), exactly(0)),
    ];
    let (mut server, proxy, _) = proxied().await;
    for (index, step) in steps.into_iter().enumerate() {
        let (name, content) = (format!("file{index}"), noise(index as u64, 4 * MIB));
        let mut trap = proxy.inject_after(step.skip, step.route, step.hold.clone());
        tokio::select! {
            _ = upload_by_session(&proxy, &server, &name, &content) => panic!("{step:?} was not met"),
            () = trap.sprung() => {}
        }
        if victim != Victim::Client {
            server.kill();
            server.restart().await;
        }
        drop(trap);

        proxy.reset();
        let result = upload_by_session(&proxy, &server, &name, &content).await;
        let sent = proxy.exchanges("PUT").len() * MIB;
        assert!(step.missing.contains(&sent), "{step:?}: sent {sent}");
        assert_eq!((&result["path"], &result["conflict"]), (&json!(name), &json!(false)));
        assert_one_version(&server, &name, &content, index + 1).await;
    }
}

#[tokio::test]
async fn an_upload_session_survives_the_death_of_the_client() {
    interrupt_session(Victim::Client).await;
}

#[tokio::test]
async fn an_upload_session_survives_the_death_of_the_server() {
    interrupt_session(Victim::Both).await;
}
