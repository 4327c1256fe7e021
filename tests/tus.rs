//! tus, as a stock client and a bad network meet it.

use std::process::Command;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use reqwest::Body;
use serde_json::{Value, json};
use tidemark_protocol::{Chunk, chunker, manifest_hash};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

use crate::harness::{
    Api, Cluster, MIB, Process, Reply, Server, noise, plant_tree, survey_tree, tool, wait_until,
};

const STREAM: (&str, &str) = ("content-type", "application/offset+octet-stream");

async fn send(
    api: &Api,
    method: &str,
    url: &str,
    headers: &[(&str, &str)],
    body: impl Into<Body>,
) -> Reply {
    let request = api.request(method.parse().unwrap(), url).header("tus-resumable", "1.0.0");
    let request =
        headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
    let reply = Reply::to(request.body(body)).await;
    assert_eq!(reply.header("tus-resumable"), Some("1.0.0"));
    reply
}

fn metadata(pairs: &[(&str, &str)]) -> String {
    Vec::from_iter(pairs.iter().map(|(key, value)| format!("{key} {}", STANDARD.encode(value))))
        .join(",")
}

async fn try_create(api: &Api, size: usize, pairs: &[(&str, &str)]) -> Reply {
    let headers = [("upload-length", &*size.to_string()), ("upload-metadata", &metadata(pairs))];
    send(api, "POST", "/v1/tus", &headers, "").await
}

async fn create(api: &Api, size: usize, pairs: &[(&str, &str)]) -> String {
    let reply = try_create(api, size, pairs).await;
    assert_eq!(reply.status, 201, "{}", reply.text());
    reply.header("location").unwrap().to_owned()
}

async fn patch(api: &Api, url: &str, offset: usize, bytes: &[u8]) -> Reply {
    send(api, "PATCH", url, &[STREAM, ("upload-offset", &offset.to_string())], bytes.to_vec()).await
}

/// None if there is no such upload.
async fn offset(api: &Api, url: &str) -> Option<usize> {
    let reply = send(api, "HEAD", url, &[], "").await;
    assert!([200, 404].contains(&reply.status), "{}", reply.status);
    reply.header("upload-offset").map(|offset| offset.parse().unwrap())
}

async fn at_home(server: &Server, route: &str) -> Reply {
    server.api().get(&format!("/v1/namespaces/{}/{route}", server.home().await)).await
}

/// Sends some of a body that is to be longer, and keeps the connection.
async fn stall(server: &Server, url: &str, offset: usize, bytes: &[u8]) -> TcpStream {
    let head = format!(
        "PATCH {url} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {}\r\nTus-Resumable: 1.0.0\r\n\
        Content-Type: {}\r\nUpload-Offset: {offset}\r\nContent-Length: {}\r\n\r\n",
        server.token(),
        STREAM.1,
        bytes.len() + 1
    );
    let mut socket = TcpStream::connect(server.address()).await.unwrap();
    socket.write_all(&[head.as_bytes(), bytes].concat()).await.unwrap();
    socket
}

fn manifest_of(content: &[u8]) -> Value {
    json!(manifest_hash(&Vec::from_iter(chunker::split(content).map(Chunk::of))))
}

#[tokio::test]
async fn a_stock_client_sends_a_tree_and_resumes_each_file() {
    const SCRIPT: &str = r#"
import os, pathlib
from tusclient.client import TusClient
token = os.environ["TIDEMARK_TOKEN"]
client = TusClient(os.environ["TIDEMARK_URL"] + "/v1/tus", headers={"Authorization": "Bearer " + token})
for path in filter(pathlib.Path.is_file, pathlib.Path("tree").rglob("*")):
    stat = path.stat()
    metadata = {"filename": path.name, "relativePath": str(path), "mtime": str(stat.st_mtime)}
    half = stat.st_size // 2
    first = client.uploader(str(path), metadata=metadata, chunk_size=min(half, 700_000) or 1)
    first.upload(stop_at=half)
    second = client.uploader(str(path), url=first.url, chunk_size=700_000)
    assert second.offset >= half and (second.offset < stat.st_size or not half)
    second.upload()
"#;
    let server = Server::start().await;
    let device = server.device();
    plant_tree(&device, "tree");
    let mut python = Command::new(tool("tuspy/bin/python").expect("run `scripts/setup test`"));
    python.env_clear().env("LANG", "C.UTF-8").current_dir(device.path("")).args(["-c", SCRIPT]);
    python.env("TIDEMARK_URL", server.url()).env("TIDEMARK_TOKEN", server.token());
    Process::spawn(&mut python).wait().await.ok();
    device.ok(&["get", "tree", "back"]).await;
    assert_eq!(survey_tree(&device.path("back")), survey_tree(&device.path("tree")));
    let large = at_home(&server, "entries/tree/large.bin").await.ok();
    assert_eq!(large["manifestHash"], manifest_of(&device.read("tree/large.bin")));
}

#[tokio::test]
async fn what_arrived_is_kept_when_a_request_breaks_or_its_node_dies_and_any_node_goes_on() {
    let mut cluster = Cluster::of(3).await;
    let content = noise(1, 24 * MIB);
    let url = create(&cluster[0].api(), content.len(), &[("path", "a/film")]).await;
    let api = cluster[0].api();
    drop(stall(&cluster[1], &url, 0, &content[..MIB + 7]).await);
    wait_until("the broken request's bytes", async || offset(&api, &url).await == Some(MIB + 7))
        .await;

    let _open = stall(&cluster[2], &url, MIB + 7, &content[MIB + 7..14 * MIB]).await;
    wait_until("a stretch to be recorded", async || offset(&api, &url).await > Some(MIB + 7)).await;
    cluster[2].kill();
    cluster[2].restart().await;
    cluster.settled().await;
    let reached = offset(&api, &url).await.unwrap();
    at_home(&cluster[0], "content/a/film").await.problem(404, "not_found");
    patch(&api, &url, MIB + 7, b"stale").await.problem(409, "conflict");
    let done = patch(&cluster[2].api(), &url, reached, &content[reached..]).await;
    assert_eq!((done.status, done.header("tidemark-path")), (204, Some("a/film")));

    assert_eq!(offset(&cluster[1].api(), &url).await, Some(content.len()));
    assert!(at_home(&cluster[1], "content/a/film").await.body == content);
    assert_eq!(
        at_home(&cluster[1], "entries/a/film").await.ok()["manifestHash"],
        manifest_of(&content)
    );
    assert_eq!(at_home(&cluster[1], "usage").await.ok()["uncommittedBytes"], 0);
    cluster.assert_replicas_agree().await;
}

#[tokio::test]
async fn an_open_upload_outlasts_collection_and_one_that_ends_leaves_nothing() {
    // So little room makes collection take every chunk that nothing names.
    let builder = Server::builder().env("TIDEMARK_GC_GRACE", "0s");
    let mut server = builder.env("TIDEMARK_UNCOMMITTED_LIMIT", "7MiB").start().await;
    let (api, content) = (server.api(), noise(1, 5 * MIB));
    let [kept, ended] = [
        create(&api, content.len(), &[("filename", "kept")]).await,
        create(&api, 2 * MIB, &[("filename", "ended")]).await,
    ];
    let sent = patch(&api, &kept, 0, &content[..4 * MIB]).await;
    assert!(sent.header("upload-expires").unwrap().ends_with(" GMT"));
    patch(&api, &ended, 0, &noise(2, MIB)).await.ok();
    send(&api, "POST", &ended, &[("x-http-method-override", "DELETE")], "").await.ok();
    assert_eq!(offset(&api, &ended).await, None);
    let collect_until = async |server: &Server, bytes: usize| {
        wait_until("collection", async || {
            server.device().ok(&["admin", "gc"]).await;
            at_home(server, "usage").await.ok()["uniqueBytes"] == bytes
        })
        .await;
    };
    collect_until(&server, 4 * MIB).await;
    patch(&api, &kept, 4 * MIB, &content[4 * MIB..]).await.ok();
    send(&api, "DELETE", &kept, &[], "").await.ok();

    let forgotten = create(&api, 2000, &[("filename", "forgotten")]).await;
    patch(&api, &forgotten, 0, &noise(3, 1000)).await.ok();
    server.kill();
    server.set_env("TIDEMARK_UPLOAD_EXPIRY", "0s");
    server.restart().await;
    collect_until(&server, content.len()).await;
    assert_eq!(offset(&server.api(), &forgotten).await, None);
    assert!(at_home(&server, "content/kept").await.body == content);
    server.device().ok(&["admin", "verify"]).await;
}

#[tokio::test]
async fn an_upload_whose_bytes_the_store_has_lost_ends() {
    let server = Server::start().await;
    let api = server.api();
    let url = create(&api, 2000, &[("filename", "file")]).await;
    patch(&api, &url, 0, &noise(1, 1000)).await.ok();
    for entry in walkdir::WalkDir::new(server.data_dir()).into_iter().flatten() {
        if entry.file_type().is_file() && entry.path().iter().any(|name| name == "packs") {
            std::fs::remove_file(entry.path()).unwrap();
        }
    }
    patch(&api, &url, 1000, &noise(2, 1000)).await.problem(404, "not_found");
    assert_eq!(offset(&api, &url).await, None);
}

#[tokio::test]
async fn many_tiny_requests_make_one_file_and_store_no_byte_more_than_twice() {
    let server = Server::start().await;
    let (api, content) = (server.api(), noise(1, 15_000));
    let url = create(&api, content.len(), &[("filename", "drips")]).await;
    for (index, drip) in content.chunks(100).enumerate() {
        patch(&api, &url, index * 100, drip).await.ok();
    }
    assert!(at_home(&server, "content/drips").await.body == content);
    assert!(at_home(&server, "usage").await.ok()["uniqueBytes"].as_u64().unwrap() <= 30_000);
}

#[tokio::test]
async fn an_upload_lands_by_the_rules_of_any_put() {
    let server = Server::start().await;
    let api = server.api();
    let whole = async |content: &'static str, pairs: &[(&str, &str)]| {
        let (length, given) = (content.len().to_string(), metadata(pairs));
        let headers = [STREAM, ("upload-length", &length), ("upload-metadata", &given)];
        let reply = send(&api, "POST", "/v1/tus/", &headers, content).await;
        assert_eq!((reply.status, reply.header("upload-offset")), (201, Some(&*length)));
        let head = send(&api, "HEAD", reply.header("location").unwrap(), &[], "").await;
        assert_eq!(head.header("upload-metadata"), Some(&*given));
        assert_eq!(head.header("tidemark-path"), reply.header("tidemark-path"));
        reply
    };
    let file = ("filename", "file");
    let first =
        whole("", &[file, ("relativePath", "null"), ("mtime", "2001-02-03T04:05:06Z")]).await;
    assert_eq!(at_home(&server, "entries/file").await.ok()["mtime"], "2001-02-03T04:05:06Z");
    let base = ("baseVersionId", first.header("tidemark-file-version-id").unwrap());
    let late = create(&api, 4, &[file, base, ("onConflict", "fail")]).await;
    assert_eq!(whole("two", &[file, base]).await.header("tidemark-conflict"), Some("false"));
    let copy = whole("three", &[file, base]).await;
    assert!(copy.header("tidemark-path").unwrap().contains("conflicted%20copy"));

    // An upload that was refused is not shown as whole.
    patch(&api, &late, 0, b"late").await.problem(409, "conflict");
    assert_eq!(offset(&api, &late).await, Some(0));
    try_create(&api, 4, &[file, base, ("onConflict", "fail")]).await.problem(409, "conflict");
    whole("four", &[file, ("onConflict", "replace")]).await;
    assert_eq!(at_home(&server, "content/file").await.text(), "four");
}

#[tokio::test]
async fn an_upload_is_its_makers_and_needs_the_right_to_write_and_room() {
    let server = Server::start().await;
    let (admin, device) = (server.api(), server.device());
    let token = |made: Value| made["token"].as_str().unwrap().to_owned();
    let ann = token(admin.post("/v1/admin/users", json!({"name": "ann"})).await.ok());
    let (ann_device, ann) =
        (server.device().env("TIDEMARK_TOKEN", &ann), admin.with_token(Some(&ann)));
    device.ok(&["mkdir", "team"]).await;
    let shared = device.json(&["share", "add", "team", "ann"]).await["namespaceId"].take();
    let there = [("namespace", shared.as_str().unwrap()), ("path", "by id")];
    try_create(&ann, 1, &there).await.problem(404, "not_found");
    ann_device.ok(&["share", "accept", there[0].1]).await;
    for pairs in [&there[..], &[("path", "team/by mount")]] {
        let url = create(&ann, 1, pairs).await;
        patch(&admin, &url, 0, b"y").await.problem(404, "not_found");
        let session = url.replace("/tus/", "/upload-sessions/");
        ann.get(&session).await.problem(404, "not_found");
        patch(&ann, &url, 0, b"x").await.ok();
    }
    for name in ["by id", "by mount"] {
        assert_eq!(at_home(&server, &format!("content/team/{name}")).await.text(), "x");
    }

    let reader =
        token(ann.post("/v1/me/tokens", json!({"device": "d", "readOnly": true})).await.ok());
    let file = [("path", "file")];
    try_create(&ann.with_token(Some(&reader)), 1, &file).await.problem(403, "forbidden");
    let begun = create(&ann, 200, &file).await;
    device.ok(&["admin", "user", "quota", "ann", "100"]).await;
    try_create(&ann, 101, &file).await.problem(507, "quota_exceeded");
    patch(&ann, &begun, 0, &[0; 200]).await.problem(507, "quota_exceeded");
}

#[tokio::test]
async fn a_bad_request_is_told_its_cause() {
    let server = Server::start().await;
    let api = server.api();
    let options = send(&api.with_token(None), "OPTIONS", "/v1/tus", &[], "").await;
    assert_eq!(
        options.header("tus-extension"),
        Some("creation,creation-with-upload,expiration,termination")
    );
    let unversioned = api.post("/v1/tus", json!({})).await;
    assert_eq!((unversioned.status, unversioned.header("tus-version")), (412, Some("1.0.0")));

    let named = |pair| metadata(&[("filename", "file"), pair]);
    for (length, given, status, cause) in [
        ("-1", named(("a", "")), 400, "whole number"),
        ("9999999999999999", named(("a", "")), 413, "2 TiB"),
        ("1", String::new(), 400, "a path or a filename"),
        ("1", "filename !!".into(), 400, "Base64"),
        ("1", "filename /w==".into(), 400, "UTF-8"),
        ("1", named(("filename", "again")), 400, "twice"),
        ("1", named(("path", "../out")), 400, "invalid_name"),
        ("1", named(("path", "/")), 409, "folder"),
        ("1", named(("mtime", "soon")), 400, "mtime"),
        ("1", named(("onConflict", "merge")), 400, "onConflict"),
        ("1", named(("namespace", "mine")), 400, "namespace"),
        ("1", named(("note", &"x".repeat(10_000))), 413, "at most"),
    ] {
        let headers = [("upload-length", length), ("upload-metadata", &given)];
        let reply = send(&api, "POST", "/v1/tus", &headers, "").await;
        assert!(reply.status == status && reply.text().contains(cause), "{}", reply.text());
    }
    send(&api, "POST", "/v1/tus", &[("upload-defer-length", "1")], "")
        .await
        .problem(400, "invalid_request");

    let url = create(&api, 4, &[("filename", "file")]).await;
    let start = ("upload-offset", "0");
    send(&api, "PATCH", &url, &[start], "x").await.problem(415, "unsupported_media_type");
    send(&api, "PATCH", &url, &[STREAM], "x").await.problem(400, "invalid_request");
    patch(&api, &url, 1, b"x").await.problem(409, "conflict");
    patch(&api, &url, 0, b"12345").await.problem(413, "too_large");
    let unsized_body = Body::wrap_stream(futures::stream::iter([std::io::Result::Ok("12345")]));
    send(&api, "PATCH", &url, &[STREAM, start], unsized_body).await.problem(413, "too_large");
    assert_eq!(offset(&api, &url).await, Some(0));
}
