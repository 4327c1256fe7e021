//! Read-only links, as their makers and their visitors see them.

use std::process::Command;

use super::*;
use crate::harness::{Cluster, Process, noise};

pub(super) struct Link {
    pub(super) id: String,
    pub(super) url: String,
    anyone: Api,
}

impl User {
    pub(super) async fn commit(&self, ops: Value) {
        self.api.post(&self.route("commit"), json!({"ops": ops})).await.ok();
    }

    pub(super) async fn file_route(&self, path: &str, rest: &str) -> String {
        let entry = self.api.get(&self.route(&format!("entries/{path}"))).await.ok();
        format!("/v1/files/{}/{rest}", text(&entry["fileId"]))
    }

    pub(super) async fn link(&self, path: &str, options: Value) -> Link {
        let made = self.api.post(&self.file_route(path, "links").await, options).await.ok();
        let [id, url] = ["linkId", "url"].map(|it| text(&made[it]).replace("https:", "http:"));
        Link { id, url, anyone: self.api.with_token(None) }
    }

    /// One field of each link in a list.
    async fn listed(&self, route: &str, field: &str) -> Value {
        let list = self.api.get(route).await.ok();
        list["links"].as_array().unwrap().iter().map(|link| link[field].clone()).collect()
    }
}

impl Link {
    pub(super) fn secret(&self) -> &str {
        self.url.rsplit('/').next().unwrap()
    }

    pub(super) async fn get(&self) -> Reply {
        self.anyone.get(&self.url).await
    }

    pub(super) async fn public(&self, rest: &str) -> Reply {
        self.anyone.get(&format!("/v1/public/{}/{rest}", self.secret())).await
    }

    async fn with(&self, header: &str, value: &str) -> Reply {
        Reply::to(self.anyone.request(Method::GET, &self.url).header(header, value)).await
    }

    async fn guess(&self, from: &str, password: &str) -> Reply {
        let request = self.anyone.request(Method::GET, &self.url).basic_auth("", Some(password));
        Reply::to(request.header("x-forwarded-for", from)).await
    }

    /// A download that has begun, and is not being read.
    async fn begin(&self, node: &Server) -> Exchange {
        let mut exchange = Exchange(TcpStream::connect(node.address()).await.unwrap());
        let head =
            format!("GET /s/{} HTTP/1.1\r\nHost: x\r\nConnection: close\r\n\r\n", self.secret());
        exchange.send(head.as_bytes()).await;
        assert_eq!(exchange.status().await, 200);
        exchange
    }
}

#[tokio::test]
async fn a_link_gives_its_file_as_it_is_now_wherever_it_goes() {
    let mut server = Server::builder().env("TIDEMARK_LOG", "trace").start().await;
    let ann = User::add(&server, "ann").await;
    ann.put("a/first", "0123456789").await.ok();
    let link = ann.link("a/first", json!({})).await;
    let name = "r\u{e9}sum\u{e9} \"1\";\r\n100%.html";
    ann.commit(json!([{"op": "move", "path": "a/first", "to": format!("b/{name}")}])).await;
    ann.put("a/first", "another file").await.ok();

    let whole = link.get().await;
    assert_eq!(whole.text(), "0123456789");
    let disposition = "attachment; filename=\"r_sum_ _1____100_.html\"; \
        filename*=UTF-8''r%C3%A9sum%C3%A9%20%221%22%3B%0D%0A100%25.html";
    assert_eq!(whole.header("content-disposition"), Some(disposition));
    assert_eq!(whole.header("referrer-policy"), Some("no-referrer"));
    assert_eq!(whole.header("content-security-policy"), Some("sandbox"));
    let part = link.with("range", "bytes=2-4").await;
    assert_eq!((part.status, part.text().as_str()), (206, "234"));
    let beyond = link.with("range", "bytes=10-").await;
    assert_eq!((beyond.status, beyond.header("content-range")), (416, Some("bytes */10")));
    let tag = whole.header("etag").unwrap();
    assert_eq!(link.with("if-none-match", tag).await.status, 304);

    let emptied =
        json!({"op": "put", "path": format!("b/{name}"), "chunks": [], "onConflict": "replace"});
    ann.commit(json!([emptied])).await;
    server.device().ok(&["admin", "key", "rotate"]).await;
    server.kill();
    server.restart().await;
    let link = Link { anyone: Api::new(server.url(), None), ..link };
    let changed = link.with("if-none-match", tag).await;
    assert_eq!((changed.status, changed.body.len()), (200, 0));

    let (mac, log) = (&link.secret()[16..], server.log());
    assert!(log.contains("/s/{secret}") && !log.contains(mac));
    let files = walkdir::WalkDir::new(server.data_dir()).into_iter().flatten();
    for stored in files.filter_map(|file| std::fs::read(file.path()).ok()) {
        for form in [mac.as_bytes(), &hex::decode(mac).unwrap()] {
            assert!(!stored.windows(form.len()).any(|window| window == form));
        }
    }
}

#[tokio::test]
async fn a_folders_link_shows_nothing_but_what_is_in_it_now() {
    let server = Server::start().await;
    let ann = User::add(&server, "annabel").await;
    for path in ["above/outside", "above/top/a", "above/top/gone", "above/top/sub/null"] {
        ann.put(path, format!("bytes of {}", path.len())).await.ok();
    }
    let old = ann.put("above/top/edited", "before").await.ok();
    ann.put("above/top/edited?onConflict=replace", "after").await.ok();
    ann.commit(json!([
        {"op": "delete", "path": "above/top/gone"},
        {"op": "put", "path": "above/top/up", "symlinkTarget": ".."},
    ]))
    .await;
    let link = ann.link("above/top", json!({})).await;

    let (first, sub) = (link.public("entries?limit=2").await, link.public("entries/SUB/").await);
    let rest = link.public(&format!("entries?page={}", text(&first.ok()["nextPage"]))).await;
    let names = |page: &Reply| -> Value {
        page.ok()["children"].as_array().unwrap().iter().map(|it| it["name"].clone()).collect()
    };
    let expected = [json!(["a", "edited"]), json!(["sub", "up"]), json!(["null"])];
    assert_eq!([&first, &rest, &sub].map(names), expected);
    assert_eq!((&first.ok()["name"], &rest.ok()["nextPage"]), (&json!("top"), &Value::Null));
    assert_eq!(rest.ok()["children"][0], json!({"name": "sub", "kind": "folder", "size": 11}));

    let version = text(&old["fileVersionId"]);
    let file = link.public(&format!("content/edited?versionId={version}")).await;
    assert_eq!(file.text(), "after");
    assert_eq!(link.public("content/sub/null").await.text(), "bytes of 18");
    let mut replies = vec![first, rest, sub, file, link.get().await];
    for (target, status) in [
        ("content/sub", 200),
        ("content/gone", 404),
        ("entries/gone", 404),
        ("content/up", 409),
        ("content/up/outside", 404),
        ("entries/a/below", 404),
        ("content/..%2Foutside", 400),
        ("content/%2Fabove%2Foutside", 400),
    ] {
        replies.push(link.public(target).await);
        assert_eq!(replies.last().unwrap().status, status, "{target}");
    }
    for reply in replies {
        let all = format!("{:?} {}", reply.headers, reply.text());
        for private in ["above", "outside", "annabel", "gone", "before", &ann.home[3..]] {
            assert!(!all.contains(private), "{private} in {all}");
        }
    }

    ann.commit(json!([{"op": "move", "path": "above/top/sub", "to": "above/sub"}])).await;
    link.public("content/sub/null").await.problem(404, "not_found");
    let to_symlink = ann.api.post(&ann.file_route("above/top/up", "links").await, json!({})).await;
    to_symlink.problem(409, "not_a_file");
}

#[tokio::test]
async fn links_that_do_not_work_all_look_alike_and_dormant_ones_come_back() {
    let server = Server::start().await;
    let (admin, ann) = (server.api(), User::add(&server, "ann").await);
    ann.put("dir/sub/file", "content").await.ok();
    let [revoked, expired, link] = [
        ann.link("dir", json!({})).await,
        ann.link("dir", json!({"expiresIn": 3})).await,
        ann.link("dir/sub", json!({"password": PASSWORD})).await,
    ];
    let unknown = ann.api.with_token(None).get(&format!("/s/{}", "0".repeat(48))).await;
    unknown.problem(404, "not_found");
    let assert_dead = async |link: &Link| {
        let right = link.guess("", PASSWORD).await;
        for mut reply in [right, link.get().await, link.public("entries").await] {
            reply.headers.insert("date", unknown.headers["date"].clone());
            assert_eq!((reply.status, &reply.body), (404, &unknown.body));
            assert_eq!(reply.headers, unknown.headers);
        }
    };
    let assert_alive = async || assert_eq!(link.guess("", PASSWORD).await.status, 200);

    ann.api.delete(&format!("/v1/links/{}", revoked.id)).await.ok();
    assert_dead(&revoked).await;
    wait_until("a link to expire", async || expired.public("entries").await.status != 200).await;
    assert_dead(&expired).await;

    assert_alive().await;
    admin.post("/v1/admin/users/ann/disable", json!({})).await.ok();
    assert_dead(&link).await;
    admin.post("/v1/admin/users/ann/enable", json!({})).await.ok();
    assert_alive().await;

    ann.commit(json!([{"op": "delete", "path": "dir"}])).await;
    ann.put("dir/sub/file", "a newcomer at its path").await.ok();
    assert_dead(&link).await;
    assert_eq!(ann.listed("/v1/links", "state").await, json!(["expired", "dormant"]));
    ann.commit(
        json!([{"op": "move", "path": "dir", "to": "new"}, {"op": "restore", "path": "dir"}]),
    )
    .await;
    assert_alive().await;
    assert_eq!(ann.listed(&ann.route("links"), "path").await, json!(["dir", "dir/sub"]));
    let second = ann.api.get("/v1/links?limit=1").await.ok();
    let second = format!("/v1/links?page={}", text(&second["nextPage"]));
    assert_eq!(ann.listed(&second, "url").await, json!([link.url]));

    let log = admin.get("/v1/admin/audit?kind=sharing").await.ok();
    let actions = Vec::from_iter(log["events"].as_array().unwrap().iter().map(|it| &it["action"]));
    assert_eq!(actions, ["link.revoke", "link.add", "link.add", "link.add"]);
}

#[tokio::test]
async fn a_password_is_checked_once_and_cannot_be_guessed_at_speed() {
    let server = Server::builder().env("TIDEMARK_TLS", "proxy").start().await;
    let ann = User::with_password(&server, "ann").await;
    ann.put("dir/file", "content").await.ok();
    let password = "p\u{e4}ss: word";
    let link = ann.link("dir", json!({"password": password})).await;
    let other = ann.link("dir", json!({"password": password})).await;

    let asked = link.get().await;
    asked.problem(401, "password_required");
    assert!(asked.header("www-authenticate").unwrap().starts_with("Basic realm="));
    link.public("entries").await.problem(401, "password_required");
    let request =
        link.anyone.request(Method::GET, &format!("/v1/public/{}/entries", link.secret()));
    let listing = Reply::to(request.basic_auth("anyone", Some(password))).await.ok();
    let passed = format!("content/file?pass={}", text(&listing["pass"]));
    assert_eq!(link.public(&passed).await.text(), "content");
    other.public(&passed).await.problem(401, "password_required");

    // Far more than the attempts that an address is given.
    for _ in 0..40 {
        assert_eq!(link.guess("192.0.2.1", password).await.status, 200);
    }
    link.guess("192.0.2.1", "wrong").await.problem(401, "password_required");
    wait_until("a 429", async || link.guess("192.0.2.1", "wrong").await.status == 429).await;
    let right = link.guess("192.0.2.1", password).await;
    right.problem(429, "rate_limited");
    assert!(right.header("retry-after").is_some());
    assert_eq!(link.guess("192.0.2.2", password).await.status, 200);
    sign_in(&server, "ann", PASSWORD).await.ok();
}

#[tokio::test]
async fn visitors_share_their_makers_limits_and_hold_up_nobody_else() {
    let builder = Server::builder().env("TIDEMARK_ACCOUNT_REQUESTS_PER_SECOND", "2");
    let builder = builder.env("TIDEMARK_ACCOUNT_BULK_PER_MINUTE", "1");
    let server = builder.env("TIDEMARK_ACCOUNT_TRANSFERS", "1").start().await;
    let (admin, ann) = (User::of(&server, server.token()).await, User::add(&server, "ann").await);
    admin.put("large", vec![0; LARGE]).await.ok();
    admin.put("dir/file", "content").await.ok();
    let (large, dir) = (admin.link("large", json!({})).await, admin.link("dir", json!({})).await);
    ann.put("file", "content").await.ok();
    let anns = ann.link("file", json!({})).await;

    for _ in 0..3 {
        wait_until("a zip", async || dir.get().await.status == 200).await;
    }
    assert!(text(&dir.get().await.problem(429, "rate_limited")["detail"]).contains("bulk"));
    let _download = large.begin(&server).await;
    assert!(text(&large.get().await.problem(429, "rate_limited")["detail"]).contains("at once"));

    assert_eq!(anns.get().await.status, 200);
    wait_until("a 429", async || anns.get().await.status == 429).await;
    for _ in 0..5 {
        assert_eq!(ann.read("file").await.status, 200);
    }
}

#[tokio::test]
async fn a_link_that_dies_ends_its_downloads_on_another_node() {
    let cluster = Cluster::of(3).await;
    let (admin, ann) = (cluster[0].api(), User::add(&cluster[0], "ann").await);
    ann.put("dir/large", vec![0; LARGE]).await.ok();
    for cause in ["revoked", "deleted", "disabled"] {
        let links = [ann.link("dir/large", json!({})).await, ann.link("dir", json!({})).await];
        let downloads = [links[0].begin(&cluster[1]).await, links[1].begin(&cluster[2]).await];
        match cause {
            "revoked" => {
                for link in &links {
                    ann.api.delete(&format!("/v1/links/{}", link.id)).await.ok();
                }
            }
            "deleted" => ann.commit(json!([{"op": "delete", "path": "dir"}])).await,
            _ => _ = admin.post("/v1/admin/users/ann/disable", json!({})).await.ok(),
        }
        tokio::time::sleep(revocation::BOUND).await;
        for download in downloads {
            assert!(download.rest().await < LARGE / 2, "{cause}");
        }
        if cause == "deleted" {
            ann.commit(json!([{"op": "restore", "path": "dir"}])).await;
        }
    }
    cluster.assert_replicas_agree().await;
}

#[tokio::test]
async fn the_command_line_makes_a_link_that_curl_can_use() {
    let server = Server::start().await;
    let (device, content) = (User::add(&server, "ann").await.device(&server), noise(1, MIB));
    device.write("up/my file.bin", &content);
    device.ok(&["put", "up/my file.bin", "/"]).await;
    let add = ["link", "add", "my file.bin", "--expires", "7d", "--password"];
    let url = device.run_with_stdin(&add, format!("{PASSWORD}\r\n")).await.ok();
    let curl = async |args: &[&str]| {
        let mut curl = Command::new("curl");
        curl.current_dir(device.path("")).args(["-q", "-fsS", "--noproxy", "*", "-u"]);
        Process::spawn(curl.arg(format!(":{PASSWORD}")).args(args).arg(url.trim())).wait().await
    };
    curl(&["-OJ"]).await.ok();
    assert!(device.read("my file.bin") == content);
    device.write("resumed", &content[..1000]);
    curl(&["--anyauth", "-C", "-", "-o", "resumed"]).await.ok();
    assert!(device.read("resumed") == content);

    let listed = device.ok(&["link", "list"]).await;
    assert!(listed.contains("/my file.bin") && listed.contains(url.trim()), "{listed}");
    let all = device.json(&["link", "list", "--namespace", "home"]).await;
    assert!(all["links"][0]["hasPassword"] == true && all["links"][0]["expiresAt"].is_string());
    device.ok(&["link", "revoke", &url]).await;
    assert!(curl(&[]).await.stderr.contains("error: 404"));
    device.run(&["link", "revoke", &url]).await.failed_with("none of your links");
}
