//! The decoders that only a running server or the SDK reaches: frames both ways, and packs.

use std::time::Duration;

use axum::Router;
use bytes::Bytes;
use futures::TryStreamExt;
use reqwest::Method;
use serde_json::json;
use tidemark_client::{Client, Config};
use tidemark_protocol::{Chunk, NamespaceId, frame};
use tokio::net::TcpListener;
use tokio::sync::watch;

use crate::harness::{Reply, Server, mutants, noise};

const INPUTS: usize = 150;

fn contents() -> [Vec<u8>; 3] {
    [noise(1, 1), noise(2, 60), vec![7; 300]]
}

fn batch() -> Vec<u8> {
    let frame = |part: &Vec<u8>| [&frame::encode_header(Chunk::of(part))[..], part].concat();
    contents().iter().flat_map(frame).collect()
}

/// A second reading of the format: how many chunks, if all of it is whole and true.
fn count_frames(mut bytes: &[u8]) -> Option<usize> {
    let mut count = 0;
    while !bytes.is_empty() {
        let (hash, rest) = bytes.split_first_chunk::<32>()?;
        let (size, rest) = rest.split_first_chunk()?;
        let (content, rest) = rest.split_at_checked(u32::from_le_bytes(*size) as usize)?;
        (!content.is_empty() && Chunk::of(content).hash.0 == *hash).then_some(())?;
        (bytes, count) = (rest, count + 1);
    }
    Some(count)
}

#[tokio::test]
async fn the_server_takes_exactly_the_batches_that_are_whole() {
    let server = Server::start().await;
    let (api, route) = (server.api(), format!("/v1/namespaces/{}/chunks", server.home().await));
    let only_a_header = batch()[..frame::HEADER_BYTES].to_vec();
    for body in mutants([batch()], INPUTS).chain([only_a_header]) {
        let reply = Reply::to(api.request(Method::POST, &route).body(body.clone())).await;
        match count_frames(&body) {
            Some(count) => assert_eq!(reply.ok()["chunkCount"], count),
            None => assert!([400, 413].contains(&reply.status), "{}", reply.text()),
        }
    }
}

#[tokio::test]
async fn the_sdk_gives_the_chunks_that_were_asked_for_or_an_error() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap()).parse().unwrap();
    let (answer, answers) = watch::channel(batch());
    let liar = Router::new().fallback(async move |_: Bytes| answers.borrow().clone());
    tokio::spawn(axum::serve(listener, liar).into_future());

    let client = Client::new(Config { patience: Duration::ZERO, ..Config::new(vec![url], "") });
    let (client, chunks) = (client.unwrap(), contents().map(|content| Chunk::of(&content)));
    let download = async || {
        let contents = client.download_chunks(NamespaceId(1), chunks.into()).map_ok(|it| it.1);
        contents.try_collect::<Vec<_>>().await
    };
    assert_eq!(download().await.unwrap(), contents());
    for body in mutants([batch()], INPUTS) {
        answer.send_replace(body);
        assert!(download().await.ok().is_none_or(|got| got == contents()));
    }
}

#[tokio::test]
async fn an_altered_pack_reads_true_or_as_damaged() {
    let server = Server::start().await;
    let (api, home) = (server.api(), format!("/v1/namespaces/{}", server.home().await));
    Reply::to(api.request(Method::POST, &format!("{home}/chunks")).body(batch())).await.ok();
    let files = walkdir::WalkDir::new(server.data_dir().join("store")).into_iter().flatten();
    let mut files = files.map(walkdir::DirEntry::into_path).filter(|path| path.is_file());
    let pack = files.find(|path| path.iter().any(|step| step == "packs")).unwrap();

    let wanted = json!({"hashes": contents().map(|content| Chunk::of(&content).hash)});
    let mut damaged = 0;
    for altered in mutants([std::fs::read(&pack).unwrap()], INPUTS) {
        std::fs::write(&pack, altered).unwrap();
        let reply = api.post(&format!("{home}/chunks/download"), wanted.clone()).await;
        if reply.body != batch() {
            reply.problem(500, "chunk_damaged");
            damaged += 1;
        }
    }
    assert!(damaged > 0);
}
