use reqwest::Method;
use serde_json::json;
use tidemark_protocol::{Chunk, Hash, limits};

use super::{Drive, frames, text};
use crate::harness::{MIB, noise};

#[tokio::test]
async fn a_file_of_any_size_comes_back_whole_and_in_ranges() {
    let drive = Drive::start().await;
    for size in [0, 1, 300_000, 12 * MIB, 30 * MIB + 1] {
        let (path, content) = (format!("a/b/{size}"), noise(size as u64, size));
        let result = drive.put(&path, content.clone()).await.ok();
        assert_eq!((text(&result["path"]), &result["conflict"]), (path.as_str(), &json!(false)));

        let whole = drive.get(&format!("content/{path}")).await;
        assert!(whole.body == content);
        assert_eq!(
            whole.header("etag").unwrap(),
            format!("\"{}\"", text(&result["fileVersionId"]))
        );
        if size > 1 {
            let (first, last) = (size / 3, size - 2);
            let range = format!("bytes={first}-{last}");
            let part =
                drive.send(Method::GET, &format!("content/{path}"), &[("range", &range)], "").await;
            assert_eq!(
                (part.status, part.header("content-range").unwrap()),
                (206, &*format!("bytes {first}-{last}/{size}"))
            );
            assert!(part.body == content[first..=last]);
        }
    }
    let beyond = drive.send(Method::GET, "content/a/b/1", &[("range", "bytes=1-")], "").await;
    beyond.problem(416, "range_not_satisfiable");
    assert_eq!(beyond.header("content-range"), Some("bytes */1"));
    let head = drive.send(Method::HEAD, "content/a/b/300000", &[], "").await;
    assert_eq!(head.header("content-length"), Some("300000"));
    drive.get("content/a/b").await.problem(409, "not_a_file");
}

#[tokio::test]
async fn a_writer_that_loses_keeps_its_bytes() {
    let drive = Drive::start().await;
    let base = drive.put("plan.txt", "one").await.ok()["fileVersionId"].clone();
    let based = format!("plan.txt?baseVersionId={}", text(&base));
    let won = drive.put(&based, "two").await.ok();

    let lost = drive.put(&format!("{based}&device=Ann%27s%20phone"), "three").await.ok();
    let copy = text(&lost["path"]);
    assert_eq!(lost["conflict"], true);
    assert!(
        copy.starts_with("plan (Ann's phone's conflicted copy 20") && copy.ends_with(").txt"),
        "{copy}"
    );
    assert_eq!(
        (drive.read("plan.txt").await, drive.read(copy).await),
        (b"two".into(), b"three".into())
    );

    let refused =
        drive.put(&format!("{based}&onConflict=fail"), "four").await.problem(409, "conflict");
    assert_eq!(refused["currentVersionId"], won["fileVersionId"]);
    let same = drive.put("PLAN.TXT?baseVersionId=null&onConflict=fail&mtime=", "two").await.ok();
    assert_eq!((&same["fileVersionId"], &same["path"]), (&won["fileVersionId"], &won["path"]));

    drive.put("plan.txt?onConflict=replace", "five").await.ok();
    assert_eq!(drive.read(&format!("plan.txt?versionId={}", text(&base))).await, b"one");
}

#[tokio::test]
async fn of_racing_writers_with_one_base_exactly_one_wins() {
    let drive = Drive::start().await;
    let base = drive.put("f", "base").await.ok()["fileVersionId"].clone();
    let target = format!("f?baseVersionId={}", text(&base));
    let results =
        futures::future::join_all((0..30).map(|writer| drive.put(&target, writer.to_string())))
            .await;
    assert_eq!(results.iter().filter(|result| result.ok()["conflict"] == false).count(), 1);
    for (writer, result) in results.iter().enumerate() {
        assert_eq!(drive.read(text(&result.ok()["path"])).await, writer.to_string().as_bytes());
    }
}

#[tokio::test]
async fn preconditions_are_part_of_the_commit() {
    let drive = Drive::start().await;
    let put = async |header, tag, body| {
        drive.send(Method::PUT, "content/f", &[(header, tag)], body).await
    };
    put("if-match", "*", "none yet").await.problem(412, "precondition_failed");
    let first = put("if-none-match", "*", "one").await;
    let first = first.header("etag").unwrap();
    put("if-none-match", "*", "one").await.problem(412, "precondition_failed");
    let second = put("if-match", first, "two").await;
    assert_eq!(second.ok()["conflict"], false);
    put("if-match", first, "three").await.problem(412, "precondition_failed");
    put("if-match", "nonsense", "three").await.problem(412, "precondition_failed");

    let get = async |header, tag| {
        drive.send(Method::GET, "content/f", &[(header, tag), ("range", "bytes=1-")], "").await
    };
    assert_eq!(get("if-none-match", second.header("etag").unwrap()).await.status, 304);
    assert_eq!(get("if-none-match", first).await.text(), "wo");
    assert_eq!(get("if-range", first).await.text(), "two");
    get("if-match", first).await.problem(412, "precondition_failed");
}

#[tokio::test]
async fn a_key_acts_once_even_across_a_crash() {
    let mut drive = Drive::start().await;
    let key = [("idempotency-key", "k")];
    let first = drive.send(Method::PUT, "content/f?onConflict=replace", &key, "one").await.ok();
    drive.put("f?onConflict=replace", "two").await.ok();
    drive.server.kill();
    drive.server.restart().await;

    assert_eq!(
        drive.send(Method::PUT, "content/f?onConflict=replace", &key, "one").await.ok(),
        first
    );
    drive
        .send(Method::PUT, "content/f?onConflict=replace", &key, "other")
        .await
        .problem(422, "idempotency_key_reused");
    assert_eq!((drive.read("f").await, drive.event_count().await), (b"two".into(), 2));
}

#[tokio::test]
async fn a_body_that_fails_its_checksum_publishes_nothing() {
    let drive = Drive::start().await;
    let by_query = format!("f?checksum={}", Hash::of(b"hello"));
    let by_header = [("content-digest", "sha-256=:LPJNul+wow4m6DsqxbninhsWHlwfp0JecwQzYpOLmCQ=:")];
    drive.put(&by_query, "jello").await.problem(400, "checksum_mismatch");
    drive
        .send(Method::PUT, "content/g", &by_header, "jello")
        .await
        .problem(400, "checksum_mismatch");
    assert_eq!(drive.event_count().await, 0);
    drive.put(&by_query, "hello").await.ok();
    drive.send(Method::PUT, "content/g", &by_header, "hello").await.ok();
}

#[tokio::test]
async fn a_cut_off_body_publishes_nothing() {
    let drive = Drive::start().await;
    let long = noise(1, 20 * MIB);
    for (headers, body) in [
        ("Content-Length: 10\r\n", &b"short"[..]),
        ("Content-Length: 30000000\r\n", &long),
        ("Transfer-Encoding: chunked\r\n", b"5\r\nshort\r\n"),
    ] {
        let reply = drive.raw("PUT", "content/f", headers, body).await;
        assert!(
            reply.starts_with("HTTP/1.1 400") && reply.contains("\"incomplete_body\""),
            "{reply}"
        );
    }
    assert_eq!(drive.event_count().await, 0);
}

#[tokio::test]
async fn a_bad_name_is_refused_and_an_odd_one_is_kept_as_it_is() {
    let drive = Drive::start().await;
    for path in
        ["..", "a/../b", "a/%2E%2E/b", "./a", "a//b", "a/", "a%00b", "%FF", &"x".repeat(256)]
    {
        let reply = drive.raw("PUT", &format!("content/{path}"), "", b"").await;
        assert!(
            reply.starts_with("HTTP/1.1 400") && reply.contains("\"invalid_name\""),
            "{path}: {reply}"
        );
    }
    drive.put(&["x"; 2100].join("/"), "").await.problem(400, "path_too_long");
    assert_eq!(drive.event_count().await, 0);

    let odd = drive.put("%20a+b%23%2520%0A%3Cs%3E/Cafe%CC%81", "odd").await.ok();
    assert_eq!(odd["path"], " a+b#%20\n<s>/Cafe\u{301}");
    assert_eq!(drive.read("%20A+B%23%2520%0A%3Cs%3E/caf%C3%A9").await, b"odd");
}

#[tokio::test]
async fn a_client_that_is_still_sending_gets_to_read_its_refusal() {
    let drive = Drive::start().await;
    let body = vec![b' '; limits::MANIFEST_BODY_BYTES + 1];
    let reply =
        drive.raw("POST", "commit", &format!("Content-Length: {}\r\n", body.len()), &body).await;
    assert!(reply.starts_with("HTTP/1.1 413") && reply.contains("\"too_large\""), "{reply}");
}

#[tokio::test]
async fn a_reply_says_so_exactly_when_its_connection_will_close() {
    let drive = Drive::start().await;
    assert_eq!(drive.put("f", "read").await.header("connection"), None);
    assert_eq!(drive.put("f?onConflict=fail", "refused").await.header("connection"), None);
    assert_eq!(drive.commit(json!([])).await.header("connection"), None);
    assert_eq!(drive.put("f?mtime=bad", "unread").await.header("connection"), Some("close"));
}

#[tokio::test]
async fn many_chunks_go_up_and_down_in_one_request() {
    let drive = Drive::start().await;
    let contents: Vec<_> =
        (1..1500).map(|size| noise(0, size)).chain([noise(1, 4 * MIB)]).collect();
    let mut parts: Vec<&[u8]> = contents.iter().map(Vec::as_slice).collect();
    let hashes = |parts: &[&[u8]]| json!({"hashes": Vec::from_iter(parts.iter().map(|part| Hash::of(part)))});

    assert_eq!(
        drive.post("chunks/missing", hashes(&parts)).await.ok()["missingChunks"],
        hashes(&parts)["hashes"]
    );
    drive.post("chunks/download", hashes(&parts)).await.problem(404, "not_found");
    assert_eq!(
        drive.send(Method::POST, "chunks", &[], frames(&parts)).await.ok()["chunkCount"],
        1500
    );
    assert_eq!(drive.post("chunks/missing", hashes(&parts)).await.ok()["missingChunks"], json!([]));

    parts.reverse();
    parts.push(parts[9]);
    assert!(drive.post("chunks/download", hashes(&parts)).await.body == frames(&parts));
}

#[tokio::test]
async fn a_bad_batch_names_its_fault() {
    let drive = Drive::start().await;
    let upload = async |body: Vec<u8>| drive.send(Method::POST, "chunks", &[], body).await;
    let good = frames(&[b"content"]);
    upload([&good[..42], b"T"].concat()).await.problem(400, "chunk_hash_mismatch");
    upload(good[..40].into()).await.problem(400, "incomplete_body");
    upload(good[..9].into()).await.problem(400, "incomplete_body");
    upload([&good[..32], &[1, 0, 64, 0]].concat()).await.problem(413, "too_large");
    upload(frames(&[&b"x"[..]; limits::BATCH_CHUNKS + 1])).await.problem(413, "too_large");

    let put = json!([{"op": "put", "path": "f", "chunks": [Chunk::of(b"content")]}]);
    drive.commit(put).await.problem(409, "chunks_missing");
}
