//! The REST API, as an outside script meets it.

mod accounts;
mod collection;
mod content;
mod feed;
mod history;
mod operating;
mod quota;
mod sessions;
mod store;
mod store_move;
mod tree;

use reqwest::Method;
use serde_json::{Value, json};
use tidemark_protocol::Chunk;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::harness::{Api, Reply, Server, ServerBuilder};

/// A server, and the admin's home on it.
struct Drive {
    server: Server,
    api: Api,
    id: String,
}

impl Drive {
    async fn start() -> Self {
        Self::with(Server::builder()).await
    }

    async fn with(builder: ServerBuilder) -> Self {
        let server = builder.start().await;
        Self { api: server.api(), id: server.home().await.to_string(), server }
    }

    fn route(&self, rest: &str) -> String {
        format!("/v1/namespaces/{}/{rest}", self.id)
    }

    async fn get(&self, rest: &str) -> Reply {
        self.api.get(&self.route(rest)).await
    }

    async fn post(&self, rest: &str, body: Value) -> Reply {
        self.api.post(&self.route(rest), body).await
    }

    /// `path` may end in a query.
    async fn put(&self, path: &str, content: impl Into<reqwest::Body>) -> Reply {
        self.api.put(&self.route(&format!("content/{path}")), content).await
    }

    async fn send(
        &self,
        method: Method,
        rest: &str,
        headers: &[(&str, &str)],
        body: impl Into<reqwest::Body>,
    ) -> Reply {
        let request = self.api.request(method, &self.route(rest)).body(body);
        Reply::to(
            headers.iter().fold(request, |request, (name, value)| request.header(*name, *value)),
        )
        .await
    }

    async fn read(&self, path: &str) -> Vec<u8> {
        let reply = self.get(&format!("content/{path}")).await;
        assert_eq!(reply.status, 200, "{}", reply.text());
        reply.body.into()
    }

    async fn commit(&self, ops: Value) -> Reply {
        self.post("commit", json!({"ops": ops})).await
    }

    async fn changes(&self, query: &str) -> Reply {
        self.api.get(&format!("/v1/changes?namespaceId={}&{query}", self.id)).await
    }

    async fn event_count(&self) -> usize {
        self.changes("").await.ok()["changes"].as_array().unwrap().len()
    }

    /// Sends what a well-behaved library would not, closes its side, and gives all that comes back.
    async fn raw(&self, method: &str, rest: &str, headers: &str, body: &[u8]) -> String {
        let mut socket = TcpStream::connect(self.server.address()).await.unwrap();
        let (route, token) = (self.route(rest), self.server.token());
        let head = format!(
            "{method} {route} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {token}\r\nConnection: close\r\n{headers}\r\n"
        );
        socket.write_all(&[head.as_bytes(), body].concat()).await.unwrap();
        if !headers.is_empty() {
            socket.shutdown().await.unwrap();
        }
        let mut reply = String::new();
        socket.read_to_string(&mut reply).await.unwrap();
        reply
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string"))
}

/// One field of each item in a list.
fn column(list: &Value, field: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}

fn frames(parts: &[&[u8]]) -> Vec<u8> {
    let frame = |part: &&[u8]| {
        [&Chunk::of(part).hash.0[..], &(part.len() as u32).to_le_bytes(), part].concat()
    };
    parts.iter().flat_map(frame).collect()
}
