//! Who is kept out, and what bad requests get.

use super::*;

pub(super) async fn assert_read_only(dav: &Dav, file: &str) {
    let (before, new) = (dav.read(file).await, format!("{file}2"));
    for (method, path) in [("PUT", file), ("DELETE", file), ("MKCOL", &new)] {
        expect(403, dav.send(method, path, &[], "").await);
    }
    for method in ["COPY", "MOVE"] {
        expect(403, dav.carry(method, file, &new, &[]).await);
    }
    expect(403, dav.try_lock(file, &[]).await);
    expect(403, dav.set(file, "<colour>black</colour>").await);
    assert_eq!(dav.read(file).await, before);
}

#[tokio::test]
async fn only_an_accounts_own_working_token_lets_it_in() {
    let (server, ann) = start().await;
    let bob = Dav::add(&server, "bob").await;
    ann.put("page.html", "<script>secret</script>").await;
    let revoked = ann.bounded(&server, json!({})).await;
    let id = revoked.api.get("/v1/me").await.ok()["tokenId"].take();
    ann.api.delete(&format!("/v1/me/tokens/{}", text(&id))).await.ok();
    for token in ["", "a password", &bob.token, &revoked.token] {
        let refusal =
            expect(401, Dav { token: token.into(), ..ann.clone() }.get("page.html").await);
        assert!(refusal.header("www-authenticate").unwrap().starts_with("Basic realm="));
        assert!(refusal.text().contains("tidemark token add"));
    }
    expect(401, ann.api.with_token(None).get("/dav/page.html").await);
    expect(404, bob.get("page.html").await);
    expect(200, ann.api.get("/dav/page.html").await);
    let page = expect(200, Dav { name: "ANN", ..ann.clone() }.get("page.html").await);
    assert_eq!(page.header("content-type"), Some("text/html"));
    assert_eq!(page.header("content-security-policy"), Some("sandbox"));
    assert_eq!(page.header("content-disposition"), Some("attachment"));
    assert_read_only(&ann.bounded(&server, json!({"readOnly": true})).await, "page.html").await;
    assert!(!server.log().contains(&ann.token));
}

#[tokio::test]
async fn the_quota_and_the_rate_hold() {
    let mut server = Server::start().await;
    let ann = Dav::add(&server, "ann").await;
    server.device().ok(&["admin", "user", "quota", "ann", "1000"]).await;
    ann.mkcol("folder").await;
    ann.put("folder/file", noise(1, 600)).await;
    let request = "<propfind xmlns='DAV:'><prop><quota-used-bytes/><quota-available-bytes/></prop></propfind>";
    let room = ann.send("PROPFIND", "", &[("depth", "0")], request).await;
    assert_eq!(each(&room, "quota-used-bytes"), ["600"]);
    assert_eq!(each(&room, "quota-available-bytes"), ["400"]);
    expect(507, ann.send("PUT", "more", &[], noise(2, 600)).await);
    expect(507, ann.carry("COPY", "folder/file", "more", &[]).await);
    expect(507, ann.carry("COPY", "folder", "more", &[]).await);
    assert_eq!(ann.list("").await, ["/dav/folder/"]);
    ann.put("small", "x").await;
    expect(204, ann.carry("MOVE", "folder/file", "small", &[]).await);

    server.kill();
    server.set_env("TIDEMARK_ACCOUNT_REQUESTS_PER_SECOND", "1");
    server.restart().await;
    let ann = Dav::of(&server, "ann", &ann.token).await;
    let is_limited = async || {
        let reply = ann.get("").await;
        reply.status == 429 && reply.header("retry-after").is_some()
    };
    wait_until("the rate to be passed", is_limited).await;
}

#[tokio::test]
async fn a_bad_request_is_told_its_cause_and_changes_nothing() {
    let (_server, ann) = start().await;
    let link = json!({"op": "put", "path": "link", "symlinkTarget": "dir"});
    ann.commit(json!([{"op": "put", "path": "dir/file", "chunks": []}, link])).await;
    let before = ann.entry("").await["cursor"].take();
    let propfind =
        |inside: String| format!("<propfind xmlns='DAV:'><prop>{inside}</prop></propfind>");
    let (deep, many) = (propfind("<a>".repeat(9000)), propfind("<a/>".repeat(101)));
    let (long, name) = (propfind(" ".repeat(70_000)), "n".repeat(256));
    let owned = format!(
        "<lockinfo xmlns='DAV:'><lockscope><shared/></lockscope><locktype><write/></locktype>\
        <owner>{}</owner></lockinfo>",
        "o".repeat(2000)
    );
    let (zero, to, terms) = (("depth", "0"), |to| ("destination", to), "(<a>)".repeat(101));
    #[rustfmt::skip]
    let cases: &[(&str, &str, Headers, &str, u16, &str)] = &[
        ("PUT", "no/file", &[], "", 409, "does not exist"),
        ("PUT", "dir/file/below", &[], "", 409, "does not exist"),
        ("PUT", "dir", &[], "", 405, "is a folder"),
        ("PUT", "", &[], "", 405, "is a folder"),
        ("PUT", "a%2Fb", &[], "", 400, "no slash"),
        ("PUT", "a%FF", &[], "", 400, "UTF-8"),
        ("PUT", "a%00", &[], "", 400, "invalid_name"),
        ("PUT", &name, &[], "", 400, "invalid_name"),
        ("PUT", "new", &[("content-range", "bytes 0-0/2")], "x", 400, "Content-Range"),
        ("PUT", "new", &[("x-oc-mtime", "soon")], "", 400, "mtime"),
        ("PUT", "new", &[("x-expected-entity-length", "-1")], "", 400, "whole number"),
        ("PUT", "new", &[("if", "(<a>")], "", 400, "If header"),
        ("PUT", "new", &[("if", &terms)], "", 413, "at most 100"),
        ("GET", "link", &[], "", 404, "symlink"),
        ("POST", "dir", &[], "", 405, "Allow"),
        ("MKCOL", "dir", &[], "", 405, "already exists"),
        ("MKCOL", "new", &[], "x", 415, "no body"),
        ("DELETE", "", &[], "", 403, "top folder"),
        ("DELETE", "dir", &[zero], "", 400, "whole"),
        ("MOVE", "dir", &[], "", 400, "Destination"),
        ("MOVE", "dir", &[to("/v1/me")], "", 400, "not below /dav/"),
        ("MOVE", "dir", &[to("/dav/%2E%2E/out")], "", 400, "invalid_name"),
        ("MOVE", "dir", &[to("/dav/new"), ("overwrite", "yes")], "", 400, "T or F"),
        ("MOVE", "dir", &[to("/dav/dir/in")], "", 403, "holds the other"),
        ("MOVE", "dir/file", &[to("/dav/dir")], "", 403, "holds the other"),
        ("MOVE", "dir/file", &[to("/dav/dir/file")], "", 403, "the same"),
        ("COPY", "", &[to("/dav/in")], "", 403, "holds the other"),
        ("COPY", "dir", &[to("/dav/")], "", 403, "top folder"),
        ("COPY", "none", &[to("/dav/dir")], "", 404, "nothing at"),
        ("PROPFIND", "dir", &[], "", 403, "propfind-finite-depth"),
        ("PROPFIND", "dir", &[("depth", "2")], "", 400, "Depth"),
        ("PROPFIND", "dir", &[zero], "<propfind/>", 400, "DAV:propfind"),
        ("PROPFIND", "dir", &[zero], "<!DOCTYPE a [<!ENTITY b 'c'>]><a/>", 400, "DOCTYPE"),
        ("PROPFIND", "dir", &[zero], &deep, 413, "deep"),
        ("PROPFIND", "dir", &[zero], &many, 413, "100 properties"),
        ("PROPFIND", "dir", &[zero], &long, 413, "65536 bytes"),
        ("PROPPATCH", "dir", &[], "", 400, "propertyupdate"),
        ("LOCK", "dir", &[], "", 400, "lockinfo"),
        ("LOCK", "new", &[], &owned, 413, "1024 bytes"),
        ("UNLOCK", "dir", &[], "", 400, "Lock-Token"),
    ];
    for &(method, path, headers, body, status, cause) in cases {
        let reply = ann.send(method, path, headers, body.to_owned()).await;
        let is_right = reply.status == status && reply.text().contains(cause);
        assert!(is_right, "{method} {path}: {} {}", reply.status, reply.text());
    }
    assert_eq!(ann.entry("").await["cursor"], before);
    assert_eq!(ann.list("").await, ["/dav/dir/"]);
}
