//! The timeline, its replicas, albums and thumbnails.

mod albums;
mod dates;
mod replicas;
mod thumbnails;
mod timeline;

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::harness::photos::jpeg;
use crate::harness::{Api, Device, Server, wait_for};

/// An account, through one node.
struct Owner {
    api: Api,
    device: Device,
    home: String,
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string"))
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("{value} is not a list"))
}

fn names(photos: &Value) -> Vec<&str> {
    list(&photos["photos"]).iter().map(|photo| text(&photo["name"])).collect()
}

/// The store's objects of one kind.
fn stored(server: &Server, kind: &str) -> Vec<PathBuf> {
    let files = walkdir::WalkDir::new(server.data_dir()).into_iter().flatten();
    let paths = files.filter(|it| it.file_type().is_file()).map(|it| it.into_path());
    paths.filter(|path| path.iter().any(|step| step == kind)).collect()
}

/// A small photo with a date such as `2021:03:04 10:11:12`.
fn dated(date: &str) -> Vec<u8> {
    jpeg(32, 16, Some(date), None, 1)
}

impl Owner {
    async fn of(server: &Server) -> Self {
        Self::with(server, server.token()).await
    }

    async fn named(server: &Server, name: &str) -> Self {
        let made = server.api().post("/v1/admin/users", json!({"name": name})).await.ok();
        Self::with(server, text(&made["token"])).await
    }

    async fn with(server: &Server, token: &str) -> Self {
        let api = server.api().with_token(Some(token));
        let home = text(&api.get("/v1/me").await.ok()["homeNamespaceId"]).to_owned();
        Self { api, device: server.device().env("TIDEMARK_TOKEN", token), home }
    }

    fn route(&self, rest: &str) -> String {
        format!("/v1/namespaces/{}/{rest}", self.home)
    }

    async fn get(&self, rest: &str) -> Value {
        self.api.get(&self.route(rest)).await.ok()
    }

    /// `path` may have a query.
    async fn put(&self, path: &str, content: impl Into<reqwest::Body>) -> Value {
        let joint = if path.contains('?') { '&' } else { '?' };
        self.api
            .put(&self.route(&format!("content/{path}{joint}onConflict=replace")), content)
            .await
            .ok()
    }

    async fn ok(&self, command: &str) -> String {
        self.device.ok(&Vec::from_iter(command.split(' '))).await
    }

    async fn json(&self, command: &str) -> Value {
        self.device.json(&Vec::from_iter(command.split(' '))).await
    }

    /// The reply of a route, once `holds` is true of it.
    async fn when(&self, route: &str, holds: impl Fn(&Value) -> bool) -> Value {
        wait_for(route, async || {
            let reply = self.api.get(route).await;
            (reply.status != 503).then(|| reply.ok()).filter(&holds)
        })
        .await
    }

    /// All the photos that it may read, once they are these.
    async fn shows(&self, expected: &[&str]) -> Value {
        self.when("/v1/photos", |photos| names(photos) == expected).await
    }

    async fn counts(&self, count: usize) -> Value {
        self.when(&self.route("photos/clusters"), |index| index["photosCount"] == count).await
    }

    /// Many photos that are dated by their names, which begin with these.
    async fn fill(&self, paths: impl IntoIterator<Item = String>) {
        let content = jpeg(8, 8, None, None, 1);
        let chunks = [tidemark_protocol::Chunk::of(&content)];
        self.put("content", content).await;
        let ops = Vec::from_iter(
            paths.into_iter().map(|it| json!({"op": "put", "path": it + ".jpg", "chunks": chunks})),
        );
        for ops in ops.chunks(1000) {
            self.api.post(&self.route("commit"), json!({"ops": ops})).await.ok();
        }
    }
}
