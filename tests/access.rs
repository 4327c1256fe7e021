//! Who gets in, to do what, and how much of it.

mod audit;
mod cdn;
mod lifecycle;
mod limits;
mod links;
mod matrix;
mod passwords;
mod revocation;
mod routes;
mod slow;
mod tokens;
mod zips;

use reqwest::Method;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::harness::{Api, Device, MIB, Reply, Server, wait_for, wait_until};

const PASSWORD: &str = "correct horse";

/// More than the sockets between a server and a reader that has stopped can hold.
const LARGE: usize = 48 * MIB;

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string"))
}

/// An account, through one of its tokens.
#[derive(Clone)]
struct User {
    api: Api,
    token: String,
    token_id: String,
    home: String,
}

impl User {
    async fn add(server: &Server, name: &str) -> Self {
        Self::made(server, json!({"name": name})).await
    }

    async fn with_password(server: &Server, name: &str) -> Self {
        Self::made(server, json!({"name": name, "password": PASSWORD})).await
    }

    async fn made(server: &Server, account: Value) -> Self {
        let credential = server.api().post("/v1/admin/users", account).await.ok();
        Self::of(server, text(&credential["token"])).await
    }

    async fn of(server: &Server, token: &str) -> Self {
        let api = server.api().with_token(Some(token));
        let me = api.get("/v1/me").await.ok();
        let [token_id, home] = ["tokenId", "homeNamespaceId"].map(|it| text(&me[it]).to_owned());
        Self { api, token: token.to_owned(), token_id, home }
    }

    /// The same account, through a new token with these bounds.
    async fn bounded(&self, mut bounds: Value) -> Self {
        bounds["device"] = "gadget".into();
        let made = self.api.post("/v1/me/tokens", bounds).await.ok();
        let [token, token_id] = ["token", "tokenId"].map(|it| text(&made[it]).to_owned());
        Self { api: self.api.with_token(Some(&token)), token, token_id, home: self.home.clone() }
    }

    /// The same token, with `home` a namespace that can have members.
    async fn in_new_namespace(&self, name: &str) -> Self {
        let made = self.api.post("/v1/namespaces", json!({"name": name})).await.ok();
        Self { home: text(&made["namespaceId"]).to_owned(), ..self.clone() }
    }

    async fn invite(&self, name: &str, role: &str) {
        let route = self.route(&format!("members/{name}"));
        put_json(&self.api, &route, json!({"role": role})).await.ok();
    }

    async fn accept(&self, namespace: &str) {
        self.api.post(&format!("/v1/shares/{namespace}/mount"), json!({})).await.ok();
    }

    fn through(&self, node: &Server) -> Self {
        Self { api: node.api().with_token(Some(&self.token)), ..self.clone() }
    }

    fn device(&self, server: &Server) -> Device {
        server.device().env("TIDEMARK_TOKEN", &self.token)
    }

    fn route(&self, rest: &str) -> String {
        format!("/v1/namespaces/{}/{rest}", self.home)
    }

    async fn put(&self, path: &str, content: impl Into<reqwest::Body>) -> Reply {
        self.api.put(&self.route(&format!("content/{path}")), content).await
    }

    async fn read(&self, path: &str) -> Reply {
        self.api.get(&self.route(&format!("content/{path}"))).await
    }

    /// Of a file's first chunk.
    async fn signed_url(&self, file: &Value) -> String {
        let route = format!("/v1/files/{}/download-manifest", text(&file["fileId"]));
        text(&self.api.get(&route).await.ok()["signedUrls"][0]).to_owned()
    }

    async fn works(&self) -> bool {
        self.api.get("/v1/me").await.status == 200
    }

    /// Sends a request's head, and leaves its body and its reply to the test.
    async fn begin(&self, server: &Server, request: &str, length: usize) -> Exchange {
        let head = format!(
            "{request} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {}\r\n\
            Content-Length: {length}\r\nExpect: 100-continue\r\nConnection: close\r\n\r\n",
            self.token
        );
        let mut exchange = Exchange(TcpStream::connect(server.address()).await.unwrap());
        exchange.send(head.as_bytes()).await;
        exchange
    }

    /// An upload that the server has let in, and is waiting for.
    async fn begin_upload(&self, server: &Server, path: &str, length: usize) -> Exchange {
        let request = format!("PUT {}", self.route(&format!("content/{path}")));
        let mut exchange = self.begin(server, &request, length).await;
        assert_eq!(exchange.status().await, 100);
        exchange
    }

    /// A download that has begun, and is not being read.
    async fn begin_download(&self, server: &Server, path: &str) -> Exchange {
        let request = format!("GET {}", self.route(&format!("content/{path}")));
        let mut exchange = self.begin(server, &request, 0).await;
        assert_eq!(exchange.status().await, 200);
        exchange
    }
}

struct Exchange(TcpStream);

impl Exchange {
    async fn send(&mut self, bytes: &[u8]) {
        self.0.write_all(bytes).await.unwrap();
    }

    /// Reads the next head.
    async fn status(&mut self) -> u16 {
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            head.push(self.0.read_u8().await.unwrap());
        }
        String::from_utf8_lossy(&head[9..12]).parse().unwrap()
    }

    /// How many bytes come before the server closes the connection.
    async fn rest(mut self) -> usize {
        let mut bytes = Vec::new();
        let read = tokio::time::timeout(crate::harness::PATIENCE, self.0.read_to_end(&mut bytes));
        read.await.expect("the connection stayed open").ok();
        bytes.len()
    }
}

async fn put_json(api: &Api, target: &str, body: Value) -> Reply {
    Reply::to(api.request(Method::PUT, target).json(&body)).await
}

/// `from` is what a proxy would say.
async fn sign_in_from(api: &Api, from: &str, name: &str, password: &str) -> Reply {
    let body = json!({"name": name, "password": password, "device": "laptop"});
    let request = api.with_token(None).request(Method::POST, "/v1/login");
    Reply::to(request.header("x-forwarded-for", from).json(&body)).await
}

async fn sign_in(server: &Server, name: &str, password: &str) -> Reply {
    sign_in_from(&server.api(), "192.0.2.1", name, password).await
}

async fn until_polls_are_parked(server: &Server, count: u32) {
    let parked = async || server.metric("tidemark_long_polls", &[]).await == Some(count.into());
    wait_until("polls to park", parked).await;
}
