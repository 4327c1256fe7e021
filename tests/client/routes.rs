//! The SDK's calls that no command makes.

use std::num::NonZeroU64;
use std::time::Duration;

use bytes::Bytes;
use futures::TryStreamExt;
use tidemark_client::{Client, Config, Download, Progress, PutContent, Source, Upload};
use tidemark_protocol::wire::{
    Commit, CommitUploadSession, Mkdir, NewUploadSession, OnConflict, Op, Put,
};
use tidemark_protocol::{Chunk, Code, Cursor, Path, Time, limits, manifest_hash};

use crate::harness::{Fault, Proxy, Server, noise, wait_until};

fn path(text: &str) -> Path {
    text.parse().unwrap()
}

fn mkdir(path: &str) -> Op {
    Op::Mkdir(Mkdir { parent_id: None, path: path.to_owned() })
}

#[tokio::test]
async fn content_goes_by_path_with_conditions_and_ranges() {
    let server = Server::start().await;
    let (client, home, file) = (server.client(), server.home().await, path("a b/%2e+?.txt"));
    let mtime = Time::from_unix_ms(1234);
    let options = PutContent { mtime: Some(mtime), ..PutContent::default() };
    let put = client.put_content(home, &file, "0123456789".into(), options).await.unwrap();
    assert_eq!(put.path, file.as_str());
    assert_eq!(client.entry(home, &file).await.unwrap().version.unwrap().mtime, mtime);

    let careful = PutContent { on_conflict: OnConflict::Fail, ..PutContent::default() };
    let error = client.put_content(home, &file, "new".into(), careful.clone()).await.unwrap_err();
    assert_eq!(error.code(), Some(Code::Conflict));
    assert!(!error.is_retryable() && !error.is_outcome_unknown());
    let based = PutContent { base_version_id: put.file_version_id, ..careful };
    client.put_content(home, &file, "new".into(), based).await.unwrap();

    let old = client.get_content(home, &file, put.file_version_id, Some(2..5)).await.unwrap();
    assert_eq!(old, (put.file_version_id.unwrap(), "234".into()));
    assert_eq!(client.get_content(home, &file, None, None).await.unwrap().1, "new");
    assert_eq!(client.history_by_id(put.file_id, None).await.unwrap().versions.len(), 2);
    assert_eq!(client.list(home, &path("a b"), None).await.unwrap().children.len(), 1);
}

#[tokio::test]
async fn an_upload_session_takes_chunks_at_signed_urls_which_get_no_token() {
    let server = Server::start().await;
    let (client, home) = (server.client(), server.home().await);
    let proxy = Proxy::to(server.address()).await;
    let watched = |url: &str| url.replace(server.url(), proxy.url());
    let chunk = Chunk::of(b"content");
    let new = NewUploadSession { size: 7, chunks: vec![chunk], ..Default::default() };
    let by_path = NewUploadSession { path: Some("file".to_owned()), ..new.clone() };
    let session = client.create_upload_session(home, by_path).await.unwrap();
    let id = session.upload_session_id;
    client.put_signed_chunk(&watched(&session.signed_urls[0]), "content".into()).await.unwrap();
    assert_eq!(client.upload_session(id, None).await.unwrap().missing_chunks, []);
    let commit =
        CommitUploadSession { manifest_hash: manifest_hash(&[chunk]), idempotency_key: None };
    let file = client.commit_upload_session(id, commit).await.unwrap().file_id;

    let manifest = client.download_manifest(file, None, None).await.unwrap();
    let content = client.get_signed_chunk(&watched(&manifest.signed_urls[0]), chunk).await.unwrap();
    assert_eq!(content, "content");
    for method in ["PUT", "GET"] {
        assert!(!proxy.exchanges(method)[0].head.contains(server.token()));
    }

    let id = client.create_upload_session_by_id(file, new).await.unwrap().upload_session_id;
    client.abort_upload_session(id).await.unwrap();
    assert_eq!(client.upload_session(id, None).await.unwrap_err().code(), Some(Code::NotFound));
}

#[tokio::test]
async fn more_chunks_than_a_batch_or_a_page_holds_go_up_and_come_back() {
    let server = Server::start().await;
    let (client, home) = (server.client(), server.home().await);
    let contents = (0..limits::BATCH_CHUNKS + 5).map(|number| Bytes::from(format!("{number},")));
    let pairs: Vec<_> = contents.map(|content| (Chunk::of(&content), content)).collect();
    let chunks: Vec<_> = pairs.iter().map(|(chunk, _)| *chunk).collect();
    let hashes: Vec<_> = chunks.iter().map(|chunk| chunk.hash).collect();
    client.upload_chunks(home, pairs[2..].to_vec()).await.unwrap();
    assert_eq!(client.missing_chunks(home, &hashes).await.unwrap(), hashes[..2]);
    assert_eq!(client.upload_missing(home, [&pairs[..], &pairs[..1]].concat()).await.unwrap(), 4);
    let back: Vec<_> = client.download_chunks(home, chunks.clone()).try_collect().await.unwrap();
    assert!(back == pairs);

    let put = Put { path: Some("file".to_owned()), chunks: Some(chunks.clone()), ..Put::default() };
    client.commit(home, Commit { ops: vec![Op::Put(put)], ..Commit::default() }).await.unwrap();
    let entry = client.entry(home, &path("file")).await.unwrap();
    assert!(client.manifest(entry.file_id, &entry.version.unwrap()).await.unwrap() == chunks);
}

#[tokio::test]
async fn a_refused_op_does_not_hold_back_the_others() {
    let server = Server::start().await;
    let mut ops: Vec<_> = (0..limits::COMMIT_OPS + 5).map(|n| mkdir(&n.to_string())).collect();
    let bad = [1, limits::COMMIT_OPS + 2];
    bad.iter().for_each(|&index| ops[index] = mkdir(".."));
    let results = server.client().commit_each(server.home().await, &ops).await.unwrap();
    assert_eq!(results.len(), ops.len());
    for (index, result) in results.into_iter().enumerate() {
        let expected =
            if bad.contains(&index) { Err(Some(Code::InvalidName)) } else { Ok(index.to_string()) };
        assert_eq!(result.map(|outcome| outcome.path).map_err(|error| error.code()), expected);
    }
}

#[tokio::test]
async fn a_snapshot_is_finished_on_another_url_and_its_cursor_leads_into_a_long_poll() {
    let server = Server::start().await;
    let (first, second) = (Proxy::to(server.address()).await, Proxy::to(server.address()).await);
    let client = Client::new(server.config(&[first.url(), second.url()])).unwrap();
    let home = server.home().await;
    client.commit_each(home, &[mkdir("a/b")]).await.unwrap();
    let feed = client.changes(Cursor::start(home), Some(1), Duration::ZERO).await.unwrap();
    assert_eq!((feed.changes[0].path.as_str(), feed.has_more), ("a", true));
    let snapshot = client.snapshot(home).await.unwrap();
    first.inject("GET", Fault::CutRequest(0));
    let page = client.snapshot_page(home, snapshot.snapshot_id, 0).await.unwrap();
    assert_eq!(page.entries.iter().map(|it| it.path.as_str()).collect::<Vec<_>>(), ["a", "a/b"]);

    let write = async {
        wait_until("the poll", async || !second.exchanges("GET /changes").is_empty()).await;
        server.client().commit_each(home, &[mkdir("c")]).await.unwrap();
    };
    let (polled, ()) = tokio::join!(client.changes(snapshot.cursor, None, Duration::MAX), write);
    assert_eq!(polled.unwrap().changes[0].path, "c");
}

#[tokio::test]
async fn a_transfer_under_a_bandwidth_limit_arrives_whole() {
    let server = Server::start().await;
    let (device, home, content) = (server.device(), server.home().await, noise(1, 300_000));
    let limit = NonZeroU64::new(1_000_000);
    let config = server.config(&[server.url()]);
    let client =
        Client::new(Config { upload_limit: limit, download_limit: limit, ..config }).unwrap();
    device.write("up", &content);
    let progress = Progress::default();
    let upload = Upload::new(Source::File(device.path("up")), path("file"));
    let file_id = client.upload(home, upload, &progress).await.unwrap().file_id;
    let version = client.list_by_id(file_id, None).await.unwrap().entry.version.unwrap();
    let target = device.path("down");
    client.download(Download { file_id, version, target }, &progress).await.unwrap();
    assert!(device.read("down") == content);
    assert_eq!((progress.done_bytes(), progress.transferred_bytes()), (600_000, 600_000));
}
