//! What the server does for the web app, and what it refuses. `web/test` drives the app itself.

use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use crate::harness::{Api, Reply, Server};

const PASSWORD: &str = "correct horse";
const PAGE: &str = "<html><script>alert(1)</script>";

/// Speaks as the app's page does.
struct Browser {
    api: Api,
    cookie: String,
}

impl Browser {
    fn new(server: &Server) -> Self {
        Self { api: server.api().with_token(None), cookie: String::new() }
    }

    async fn of_admin(server: &Server) -> Self {
        let mut browser = Self::new(server);
        browser.sign_in(json!({"token": server.token()})).await.ok();
        browser
    }

    /// With the cookie alone, as a form on another site could send it.
    fn bare(&self, method: Method, target: &str) -> RequestBuilder {
        self.api.request(method, target).header("cookie", format!("other=1; {}", self.cookie))
    }

    fn request(&self, method: Method, target: &str) -> RequestBuilder {
        self.bare(method, target)
            .header("tidemark-web", "1")
            .header("sec-fetch-site", "same-origin")
    }

    async fn get(&self, target: &str) -> Reply {
        Reply::to(self.request(Method::GET, target)).await
    }

    async fn try_sign_in(&self, mut proof: Value) -> Reply {
        proof["device"] = "a browser".into();
        Reply::to(self.request(Method::POST, "/v1/session").json(&proof)).await
    }

    async fn sign_in(&mut self, proof: Value) -> Reply {
        let reply = self.try_sign_in(proof).await;
        self.cookie = reply.header("set-cookie").unwrap().split(';').next().unwrap().into();
        reply
    }
}

/// Of the server's latest run.
fn setup_code(server: &mut Server) -> Option<String> {
    Some(server.process().log().split_once("/#/setup/")?.1.lines().next()?.to_owned())
}

async fn put(server: &Server, path: &str, content: &'static str) -> Value {
    let route = format!("/v1/namespaces/{}/content/{path}", server.home().await);
    server.api().put(&route, content).await.ok()
}

fn route(id: &Value, rest: &str) -> String {
    format!("/v1/files/{}/{rest}", id.as_str().unwrap())
}

#[tokio::test]
async fn the_page_is_guarded_and_its_files_are_kept_for_good() {
    let server = Server::start().await;
    let api = server.api().with_token(None);
    let page = api.get("/").await;
    let policy = page.header("content-security-policy").unwrap();
    for rule in ["default-src 'none'", "frame-ancestors 'none'", "trusted-types 'none'"] {
        assert!(policy.contains(rule), "{policy}");
    }
    assert!(!policy.contains("unsafe") && !policy.contains('*'), "{policy}");
    assert_eq!(page.header("cache-control"), Some("no-cache"));

    let text = page.text();
    let urls = Vec::from_iter(
        text.split('"').filter(|it| it.starts_with("app/")).map(|it| format!("/{it}")),
    );
    assert!(urls.len() == 3 && !text.contains("//"), "{text}");
    for url in &urls {
        let file = Reply::to(api.request(Method::GET, url).header("accept-encoding", "gzip")).await;
        assert_eq!((file.status, file.header("x-content-type-options")), (200, Some("nosniff")));
        assert!(file.header("cache-control").unwrap().contains("immutable"), "{url}");
        assert!(url.ends_with(".svg") || file.header("content-encoding") == Some("gzip"), "{url}");
    }
    assert_eq!(api.get("/app/older/main.js").await.header("cache-control"), Some("no-store"));
    assert_eq!(api.get("/app/older/..%2Fpackage.js").await.status, 404);
}

#[tokio::test]
async fn the_first_run_link_works_once() {
    let mut server = Server::start().await;
    let code = setup_code(&mut server).unwrap();
    server.terminate().await;
    server.restart().await;
    let later = setup_code(&mut server).expect("it is printed until it is used");

    let browser = Browser::new(&server);
    let set_up = |code: &str, password: &str| {
        browser.try_sign_in(json!({"setupCode": code, "password": password}))
    };
    set_up(&"0".repeat(64), PASSWORD).await.problem(401, "unauthorized");
    set_up(&code, "short").await.problem(400, "invalid_request");
    let (one, other) = tokio::join!(set_up(&code, PASSWORD), set_up(&later, "another one"));
    let (won, password, lost) =
        if one.status == 200 { (one, PASSWORD, other) } else { (other, "another one", one) };
    assert_eq!(won.ok()["me"]["name"], "admin");
    lost.problem(401, "unauthorized");
    set_up(&code, "a third one").await.problem(401, "unauthorized");
    browser.try_sign_in(json!({"name": "admin", "password": password})).await.ok();

    server.terminate().await;
    server.restart().await;
    assert_eq!(setup_code(&mut server), None);
}

#[tokio::test]
async fn a_session_is_a_cookie_that_no_script_reads_and_that_ends_with_its_token() {
    let server = Server::builder().env("TIDEMARK_TLS", "proxy").start().await;
    let (admin, mut browser) = (server.api(), Browser::new(&server));
    admin.post("/v1/admin/users", json!({"name": "ann", "password": PASSWORD})).await.ok();
    assert_eq!(browser.get("/v1/session").await.ok(), json!({"me": null}));
    let wrong = browser.try_sign_in(json!({"name": "ann", "password": "wrong"})).await;
    wrong.problem(401, "unauthorized");
    let bounded = admin.post("/v1/me/tokens", json!({"device": "d", "readOnly": true})).await.ok();
    browser.try_sign_in(json!({"token": bounded["token"]})).await.problem(403, "forbidden");

    let reply = browser.sign_in(json!({"name": "ann", "password": PASSWORD})).await;
    let cookie = reply.header("set-cookie").unwrap();
    assert!(cookie.starts_with("__Host-tidemark=") && !reply.text().contains("tm_"));
    assert!(cookie.ends_with("Path=/; HttpOnly; SameSite=Strict; Secure"), "{cookie}");
    assert_eq!(browser.get("/v1/me").await.ok()["name"], "ann");
    browser.get("/v1/admin/users").await.problem(403, "forbidden");
    let value = browser.cookie.split_once('=').unwrap().1.to_owned();
    admin.with_token(Some(&value)).get("/v1/me").await.problem(401, "unauthorized");

    let out = Reply::to(browser.request(Method::DELETE, "/v1/session")).await;
    assert!(out.header("set-cookie").unwrap().contains("=; Max-Age=0"));
    browser.get("/v1/me").await.problem(401, "unauthorized");
    assert_eq!(browser.get("/v1/session").await.ok(), json!({"me": null}));

    browser.sign_in(json!({"name": "ann", "password": PASSWORD})).await.ok();
    admin.post("/v1/admin/users/ann/disable", json!({})).await.ok();
    browser.get("/v1/me").await.problem(401, "unauthorized");
    assert!(!server.log().contains(&value));
}

#[tokio::test]
async fn another_origin_cannot_use_the_cookie() {
    let server = Server::builder().env("TIDEMARK_CORS_ORIGINS", "*").start().await;
    let browser = Browser::of_admin(&server).await;
    let file = format!("/v1/namespaces/{}/content/a", server.home().await);
    let account = json!({"name": "eve"});
    let sign_in = json!({"device": "d", "token": server.token()});
    for request in [
        browser.bare(Method::PUT, &file),
        browser.bare(Method::POST, "/v1/admin/users").json(&account),
        browser.bare(Method::DELETE, "/v1/session"),
        browser.api.request(Method::POST, "/v1/session").json(&sign_in),
        browser
            .bare(Method::PUT, &file)
            .header("tidemark-web", "1")
            .header("sec-fetch-site", "same-site"),
        browser.bare(Method::GET, "/v1/me").header("sec-fetch-site", "cross-site"),
    ] {
        Reply::to(request).await.problem(403, "forbidden");
    }
    browser.get(&file).await.problem(404, "not_found");
    Reply::to(browser.request(Method::PUT, &file)).await.ok();

    let preflight = browser.api.request(Method::OPTIONS, &file).header("origin", "https://a.test");
    let preflight = Reply::to(preflight.header("access-control-request-method", "PUT")).await;
    assert_eq!(preflight.header("access-control-allow-origin"), Some("*"));
    assert_eq!(preflight.header("access-control-allow-credentials"), None);
}

#[tokio::test]
async fn a_preview_never_has_a_type_that_runs() {
    let server = Server::start().await;
    let (api, id) = (server.api(), put(&server, "page.html", PAGE).await["fileId"].take());
    let link = api.post(&route(&id, "links"), json!({})).await.ok();
    let public = link["url"].as_str().unwrap().replace("/s/", "/v1/public/") + "/content";
    for content in [route(&id, "content"), public] {
        for (format, media_type) in [("", "application/octet-stream"), ("svg", "image/svg+xml")] {
            let reply = api.get(&format!("{content}?preview={format}")).await;
            assert_eq!((reply.header("content-type"), &*reply.text()), (Some(media_type), PAGE));
            assert_eq!(reply.header("content-security-policy"), Some("sandbox"));
            assert!(reply.header("content-disposition").unwrap().starts_with("attachment"));
        }
        let pdf = api.get(&format!("{content}?preview=pdf")).await;
        assert_eq!(pdf.header("content-type"), Some("application/pdf"));
        assert_eq!(pdf.header("x-content-type-options"), Some("nosniff"));
        for format in ["html", "xml", "js", "text%2Fhtml"] {
            api.get(&format!("{content}?preview={format}")).await.problem(400, "invalid_request");
        }
    }
}

#[tokio::test]
async fn a_link_gives_a_browser_its_page_and_anything_else_the_file() {
    let server = Server::start().await;
    let id = put(&server, "page.html", PAGE).await["fileId"].take();
    let link = server.api().post(&route(&id, "links"), json!({})).await.ok();
    let (visitor, url) = (server.api().with_token(None), link["url"].as_str().unwrap());
    let page = Reply::to(visitor.request(Method::GET, url).header("accept", "text/html,*/*")).await;
    assert_eq!(page.text().replace("../", ""), visitor.get("/").await.text());
    assert_eq!(page.header("vary"), Some("accept"));
    assert_eq!(page.header("x-robots-tag"), Some("noindex, nofollow"));
    assert_eq!(visitor.get(url).await.text(), PAGE);
}

#[tokio::test]
async fn a_zip_holds_the_children_that_were_chosen() {
    let server = Server::start().await;
    for path in ["top/left out", "top/sub/deep/b", "top/other/c"] {
        put(&server, path, "content").await;
    }
    let (api, top) = (server.api(), put(&server, "top/a", "content").await["parentId"].take());
    let zip = api.get(&route(&top, "zip?only=sub/a/A")).await;
    let zip = zip::ZipArchive::new(std::io::Cursor::new(zip.body)).unwrap();
    let names = Vec::from_iter(zip.file_names().map(|name| name.unwrap().into_owned()));
    assert_eq!(names, ["top/", "top/a", "top/sub/", "top/sub/deep/", "top/sub/deep/b"]);

    api.get(&route(&top, "zip?only=absent")).await.problem(404, "not_found");
    api.get(&route(&top, "zip?only=a//..")).await.problem(400, "invalid_name");
    api.get(&route(&top, &format!("zip?only=a{}", "/a".repeat(500))))
        .await
        .problem(413, "too_large");
}
