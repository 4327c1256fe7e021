//! WebDAV, as its clients meet it.

mod clients;
mod locks;
mod mounts;
mod programs;
mod properties;
mod refusals;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use reqwest::{Body, RequestBuilder};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::harness::{Api, MIB, Reply, Server, noise, wait_until};

type Headers<'a> = &'a [(&'a str, &'a str)];

/// An account, through one token and one node.
#[derive(Clone)]
struct Dav {
    name: &'static str,
    token: String,
    /// For REST.
    api: Api,
    home: String,
}

async fn start() -> (Server, Dav) {
    let server = Server::start().await;
    let ann = Dav::add(&server, "ann").await;
    (server, ann)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string"))
}

/// What each of these elements of WebDAV's holds.
fn each(reply: &Reply, element: &str) -> Vec<String> {
    let (xml, end) = (reply.text(), format!("</D:{element}>"));
    let inside = |rest: &str| rest.split_once(&end).unwrap().0.to_owned();
    xml.split(&format!("<D:{element}>")).skip(1).map(inside).collect()
}

#[track_caller]
fn expect(status: u16, reply: Reply) -> Reply {
    assert_eq!(reply.status, status, "{}", reply.text());
    reply
}

/// Reads the next head, and gives its status.
async fn status(socket: &mut TcpStream) -> u16 {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        head.push(socket.read_u8().await.unwrap());
    }
    String::from_utf8_lossy(&head[9..12]).parse().unwrap()
}

impl Dav {
    async fn add(server: &Server, name: &'static str) -> Self {
        let made = server.api().post("/v1/admin/users", json!({"name": name})).await.ok();
        Self::of(server, name, text(&made["token"])).await
    }

    async fn of(server: &Server, name: &'static str, token: &str) -> Self {
        let api = server.api().with_token(Some(token));
        let home = text(&api.get("/v1/me").await.ok()["homeNamespaceId"]).to_owned();
        Self { name, token: token.to_owned(), api, home }
    }

    async fn bounded(&self, server: &Server, mut bounds: Value) -> Self {
        bounds["device"] = "gadget".into();
        let made = self.api.post("/v1/me/tokens", bounds).await.ok();
        Self::of(server, self.name, text(&made["token"])).await
    }

    fn request(&self, method: &str, path: &str, headers: Headers) -> RequestBuilder {
        let target = format!("/dav/{path}");
        let request = self.api.with_token(None).request(method.parse().unwrap(), &target);
        let request = request.basic_auth(self.name, Some(&self.token));
        headers.iter().fold(request, |request, (name, value)| request.header(*name, *value))
    }

    async fn send(
        &self,
        method: &str,
        path: &str,
        headers: Headers<'_>,
        body: impl Into<Body>,
    ) -> Reply {
        Reply::to(self.request(method, path, headers).body(body)).await
    }

    /// Sends a head, and leaves the body and the reply to the test.
    async fn begin(&self, server: &Server, line: &str, headers: &str) -> TcpStream {
        let credentials = STANDARD.encode(format!("{}:{}", self.name, self.token));
        let head = format!(
            "{line} HTTP/1.1\r\nHost: x\r\nAuthorization: Basic {credentials}\r\n\
            Connection: close\r\n{headers}\r\n\r\n"
        );
        let mut socket = TcpStream::connect(server.address()).await.unwrap();
        socket.write_all(head.as_bytes()).await.unwrap();
        socket
    }

    /// Gives the ETag.
    async fn put(&self, path: &str, content: impl Into<Body>) -> String {
        let reply = self.send("PUT", path, &[], content).await;
        assert!([201, 204].contains(&reply.status), "{}", reply.text());
        reply.header("etag").unwrap().to_owned()
    }

    async fn get(&self, path: &str) -> Reply {
        self.send("GET", path, &[], "").await
    }

    async fn read(&self, path: &str) -> String {
        expect(200, self.get(path).await).text()
    }

    async fn mkcol(&self, path: &str) {
        expect(201, self.send("MKCOL", path, &[], "").await);
    }

    /// COPY or MOVE.
    async fn carry(&self, method: &str, from: &str, to: &str, headers: Headers<'_>) -> Reply {
        let to = format!("/dav/{to}");
        self.send(method, from, &[headers, &[("destination", &to)]].concat(), "").await
    }

    async fn look(&self, path: &str) -> Reply {
        expect(207, self.send("PROPFIND", path, &[("depth", "0")], "").await)
    }

    /// The addresses of a folder's children.
    async fn list(&self, path: &str) -> Vec<String> {
        let request = "<propfind xmlns='DAV:'><prop><resourcetype/></prop></propfind>";
        let listing = expect(207, self.send("PROPFIND", path, &[("depth", "1")], request).await);
        each(&listing, "href").split_off(1)
    }

    async fn set(&self, path: &str, properties: &str) -> Reply {
        let update = format!(
            "<D:propertyupdate xmlns:D='DAV:' xmlns='urn:test'>\
            <D:set><D:prop>{properties}</D:prop></D:set></D:propertyupdate>"
        );
        self.send("PROPPATCH", path, &[], update).await
    }

    /// The dead property `colour`.
    async fn colour(&self, path: &str) -> Option<String> {
        let xml = self.look(path).await.text();
        Some(xml.split_once(r#"<colour xmlns="urn:test">"#)?.1.split_once('<')?.0.to_owned())
    }

    async fn try_lock(&self, path: &str, headers: Headers<'_>) -> Reply {
        let info = "<lockinfo xmlns='DAV:'><lockscope><exclusive/></lockscope>\
            <locktype><write/></locktype><owner>a &lt;test&gt;</owner></lockinfo>";
        self.send("LOCK", path, headers, info).await
    }

    /// Gives the token, in its angle brackets.
    async fn lock(&self, path: &str, headers: Headers<'_>) -> String {
        let reply = self.try_lock(path, headers).await;
        reply.header("lock-token").unwrap_or_else(|| panic!("{}", reply.text())).to_owned()
    }

    fn route(&self, rest: &str) -> String {
        format!("/v1/namespaces/{}/{rest}", self.home)
    }

    async fn entry(&self, path: &str) -> Value {
        self.api.get(&self.route(&format!("entries/{path}"))).await.ok()
    }

    async fn commit(&self, ops: Value) {
        self.api.post(&self.route("commit"), json!({"ops": ops})).await.ok();
    }

    /// The contents of a file's versions, newest first.
    async fn history(&self, path: &str) -> Vec<String> {
        let id = self.entry(path).await["fileId"].take();
        let history = self.api.get(&format!("/v1/files/{}/versions", text(&id))).await.ok();
        let mut contents = Vec::new();
        for version in history["versions"].as_array().unwrap() {
            let route = format!("content/{path}?versionId={}", text(&version["fileVersionId"]));
            contents.push(expect(200, self.api.get(&self.route(&route)).await).text());
        }
        contents
    }

    /// Gives the namespace that the folder becomes.
    async fn share(&self, server: &Server, folder: &str, member: &Dav, flags: &[&str]) -> String {
        let device = |who: &Dav| server.device().env("TIDEMARK_TOKEN", &who.token);
        let shared =
            device(self).json(&[&["share", "add", folder, member.name], flags].concat()).await;
        let namespace = text(&shared["namespaceId"]);
        device(member).ok(&["share", "accept", namespace]).await;
        namespace.to_owned()
    }
}
