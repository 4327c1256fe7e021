//! What particular clients send, and what each needs in return.

use std::convert::Infallible;

use super::*;
use crate::harness::wait_for;

fn chunked(content: &'static str) -> Body {
    Body::wrap_stream(futures::stream::iter([Ok::<_, Infallible>(content)]))
}

#[tokio::test]
async fn finder_streams_with_an_expected_length_and_a_broken_stream_commits_nothing() {
    let (server, ann) = start().await;
    let options = Reply::to(ann.api.with_token(None).request("OPTIONS".parse().unwrap(), "/dav"));
    assert_eq!(options.await.header("dav"), Some("1, 2"));
    let held = format!("({})", ann.lock("file", &[]).await);
    let headers = |length| [("x-expected-entity-length", length), ("if", &*held)];
    expect(204, ann.send("PUT", "file", &headers("5"), chunked("whole")).await);

    for (length, body) in [("9", chunked("short")), ("3", chunked("long")), ("9", "".into())] {
        let refusal = expect(400, ann.send("PUT", "file", &headers(length), body).await);
        assert!(refusal.text().contains("incomplete_body"));
    }
    let head = format!("Transfer-Encoding: chunked\r\nIf: {held}");
    let mut socket = ann.begin(&server, "PUT /dav/file", &head).await;
    socket.write_all(b"4\r\nhalf\r\n").await.unwrap();
    socket.shutdown().await.unwrap();
    socket.read_to_end(&mut Vec::new()).await.ok();
    assert_eq!(ann.history("file").await, ["whole", ""]);
}

#[tokio::test]
async fn finders_attribute_files_are_stored_and_are_neither_found_nor_photos() {
    let (server, ann) = start().await;
    for name in ["._walrus.txt", "._walrus.jpg", "walrus.txt", "walrus.jpg"] {
        ann.put(name, "walrus").await;
    }
    assert_eq!(ann.read("._walrus.txt").await, "walrus");
    let settled = async |route: &str, list: &str, field: &str, count: usize| {
        wait_for(route, async || {
            let found = ann.api.get(route).await.ok()[list].take();
            let mut names =
                Vec::from_iter(found.as_array()?.iter().map(|it| text(&it[field]).to_owned()));
            names.sort();
            (names.len() >= count).then_some(names)
        })
        .await
    };
    let hits = settled("/v1/search?q=walrus", "hits", "path", 2).await;
    assert_eq!(hits, ["walrus.jpg", "walrus.txt"]);
    assert_eq!(settled(&ann.route("photos"), "photos", "name", 1).await, ["walrus.jpg"]);
    let report = server.api().post("/v1/admin/index/reconcile", json!({})).await.ok();
    assert_eq!(report["mismatchCount"], 0);
}

#[tokio::test]
async fn explorer_sets_its_properties_and_is_never_redirected() {
    let (server, ann) = start().await;
    ann.mkcol("folder").await;
    ann.put("folder/file", "x").await;
    let date = "Sat, 03 Feb 2001 04:05:06 GMT";
    let properties =
        ["CreationTime", "LastAccessTime", "LastModifiedTime", "FileAttributes"].map(|it| {
            let value = if it == "FileAttributes" { "00000020" } else { date };
            format!("<Z:Win32{it} xmlns:Z='urn:schemas-microsoft-com:'>{value}</Z:Win32{it}>")
        });
    for path in ["folder/file", "folder"] {
        let reply = expect(207, ann.set(path, &properties.concat()).await);
        assert_eq!(each(&reply, "status"), ["HTTP/1.1 200 OK"]);
        assert!(ann.look(path).await.text().contains(">00000020</Win32FileAttributes>"));
    }
    assert_eq!(ann.entry("folder/file").await["mtime"], "2001-02-03T04:05:06Z");

    for line in ["PROPFIND /dav", "PROPFIND /dav/folder"] {
        assert_eq!(status(&mut ann.begin(&server, line, "Depth: 1").await).await, 207);
    }
    assert_eq!(status(&mut ann.begin(&server, "GET /dav/folder", "Translate: f").await).await, 200);
    assert_eq!(ann.list("folder").await, ["/dav/folder/file"]);
}

#[tokio::test]
async fn davfs2_locks_a_missing_path_and_sees_one_strong_etag() {
    let (_server, ann) = start().await;
    let locked = expect(201, ann.try_lock("new", &[]).await);
    assert_eq!(locked.header("etag"), ann.get("new").await.header("etag"));
    let held = format!("({})", locked.header("lock-token").unwrap());
    let put = expect(204, ann.send("PUT", "new", &[("if", &held)], "content").await);
    let tag = put.header("etag").unwrap();
    assert_eq!(tag, format!("\"{}\"", text(&ann.entry("new").await["fileVersionId"])));
    for method in ["GET", "HEAD"] {
        assert_eq!(ann.send(method, "new", &[], "").await.header("etag"), Some(tag));
    }
    assert_eq!(each(&ann.look("new").await, "getetag"), [tag]);
    expect(304, ann.send("GET", "new", &[("if-none-match", tag)], "").await);
    let part = ann.send("GET", "new", &[("range", "bytes=3-"), ("if-range", tag)], "").await;
    assert_eq!(expect(206, part).text(), "tent");

    let folder = each(&ann.look("").await, "getetag");
    assert_eq!(ann.get("").await.header("etag"), Some(&*folder[0]));
    ann.put("other", "").await;
    assert_ne!(each(&ann.look("").await, "getetag"), folder);
}

#[tokio::test]
async fn keepass_moves_over_a_file_and_adds_a_version_to_it() {
    let (_server, ann) = start().await;
    ann.put("vault", "one").await;
    ann.put("vault", "two").await;
    let before = ann.entry("vault").await;
    ann.put("vault.tmp", "three").await;
    let cursor = ann.entry("").await["cursor"].take();
    let to = [("destination", "https://files.example.org:8443/dav/vault")];
    expect(204, ann.send("MOVE", "vault.tmp", &to, "").await);
    assert_eq!(ann.list("").await, ["/dav/vault"]);
    assert_eq!(ann.entry("vault").await["fileId"], before["fileId"]);
    let feed = ann.api.get(&format!("/v1/changes?cursor={}", text(&cursor))).await.ok();
    let [update, delete] = &feed["changes"].as_array().unwrap()[..] else { panic!("{feed}") };
    assert_eq!(update["commitSeq"], delete["commitSeq"]);

    ann.put("backup", "four").await;
    expect(412, ann.carry("COPY", "backup", "vault", &[("overwrite", "F")]).await);
    expect(204, ann.carry("COPY", "backup", "vault", &[]).await);
    assert_eq!(ann.history("vault").await, ["four", "three", "two", "one"]);
    expect(201, ann.carry("MOVE", "vault", "Vault", &[("overwrite", "F")]).await);
    assert_eq!(ann.list("").await, ["/dav/backup", "/dav/Vault"]);
}

#[tokio::test]
async fn joplins_malformed_if_none_match_does_not_match() {
    let (_server, ann) = start().await;
    ann.put("note", "old").await;
    let nonsense = [("if-none-match", "JoplinIgnore-17")];
    assert_eq!(expect(200, ann.send("GET", "note", &nonsense, "").await).text(), "old");
    expect(204, ann.send("PUT", "note", &nonsense, "new").await);
    expect(207, ann.send("PROPFIND", "", &[nonsense[0], ("depth", "1")], "").await);
    expect(412, ann.send("PUT", "note", &[("if-none-match", "*")], "newer").await);
}

#[tokio::test]
async fn joplin_gets_a_listing_that_is_complete_or_an_error() {
    let (server, ann) = start().await;
    let names = Vec::from_iter((0..6000).map(|index| format!("notes/{index:04}")));
    for some in names.chunks(1000) {
        ann.commit(some.iter().map(|it| json!({"op": "put", "path": it, "chunks": []})).collect())
            .await;
    }
    assert_eq!(
        ann.list("notes").await,
        Vec::from_iter(names.iter().map(|it| format!("/dav/{it}")))
    );

    // Each child then takes 8 kB, so the sockets hold only the first pages.
    let unknown = String::from_iter((0..100).map(|index| format!("<p{index}{}/>", "x".repeat(70))));
    let request = format!("<propfind xmlns='DAV:'><prop>{unknown}</prop></propfind>");
    let listing = ann.request("PROPFIND", "notes", &[("depth", "1")]).body(request).send().await;
    let listing = listing.unwrap();
    assert_eq!(listing.status(), 207);
    expect(204, ann.send("DELETE", "notes", &[], "").await);
    assert!(listing.bytes().await.is_err());
    assert!(!server.log().contains("panicked"));
}

#[tokio::test]
async fn rclone_sets_mtimes_and_its_names_are_decoded_once() {
    let (_server, ann) = start().await;
    let (escaped, name) = ("a%20%23%2541%2B%3F%26%3C%01%C3%A9", "a #%41+?&<\u{1}é");
    let stamped = async |seconds| {
        let reply = ann.send("PUT", escaped, &[("x-oc-mtime", seconds)], "abc").await;
        assert_eq!(reply.header("x-oc-mtime"), Some("accepted"));
        each(&ann.look(escaped).await, "getlastmodified").remove(0)
    };
    assert_eq!(stamped("981173106").await, "Sat, 03 Feb 2001 04:05:06 GMT");
    assert_eq!(stamped("-86400").await, "Wed, 31 Dec 1969 00:00:00 GMT");
    assert_eq!(stamped("-86400").await, "Wed, 31 Dec 1969 00:00:00 GMT");
    assert_eq!(ann.history(escaped).await.len(), 2);
    assert_eq!(ann.entry("").await["children"][0]["name"], name);
    assert_eq!(ann.list("").await, [format!("/dav/{escaped}")]);
    assert_eq!(each(&ann.look(escaped).await, "displayname"), ["a #%41+?&amp;&lt;\u{fffd}é"]);
    expect(201, ann.carry("MOVE", escaped, "b+%2520", &[]).await);
    assert_eq!(ann.entry("").await["children"][0]["name"], "b+%20");

    let sha1 = [("oc-checksum", "SHA1:a9993e364706816aba3e25717850c26c9cd0d89d")];
    expect(400, ann.send("PUT", "checked", &sha1, "abd").await);
    expect(201, ann.send("PUT", "checked", &sha1, "abc").await);
}

#[tokio::test]
async fn a_proxys_prefix_is_in_each_address_and_cors_leaves_options_alone() {
    let builder = Server::builder().flag("--public-url", "https://example.org/files");
    let server = builder.env("TIDEMARK_CORS_ORIGINS", "https://app.example.org").start().await;
    let ann = Dav::add(&server, "ann").await;
    ann.put("a", "x").await;
    let to = [("destination", "https://example.org/files/dav/b")];
    expect(201, ann.send("MOVE", "a", &to, "").await);
    assert_eq!(ann.list("").await, ["/files/dav/b"]);
    assert_eq!(ann.send("OPTIONS", "", &[], "").await.header("dav"), Some("1, 2"));
    let preflight =
        [("origin", "https://app.example.org"), ("access-control-request-method", "PUT")];
    let allowed = ann.send("OPTIONS", "", &preflight, "").await;
    assert_eq!(allowed.header("access-control-allow-origin"), Some("https://app.example.org"));
}
