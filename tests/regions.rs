//! Two clusters as a pair. Faults in the links between them are for the workload `regions`.

mod following;
mod handover;
mod pairing;
mod promotion;

use reqwest::{Body, Method};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::{Api, Reply, Server, ServerBuilder, wait_for};

/// Short, since every promotion waits it out.
const LEASE: &str = "3s";

/// One node each.
struct Regions {
    east: Server,
    west: Server,
    witness: TempDir,
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string"))
}

fn each<'a>(list: &'a Value, field: &str) -> Vec<&'a str> {
    list.as_array().unwrap().iter().map(|item| text(&item[field])).collect()
}

async fn invite(server: &Server, witness: &TempDir, other: &str) -> String {
    let url = format!("file://{}/bucket", witness.path().display());
    let args = ["--witness", &url, "--name", "East", "--other-name", other, "--lease", LEASE];
    let printed = server.device().ok(&[&["region", "invite"], &args[..]].concat()).await;
    printed.trim().to_owned()
}

async fn status_where(server: &Server, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
    wait_for(what, async || {
        let reply = server.api().get("/v1/admin/regions").await;
        tokio::time::sleep(std::time::Duration::from_millis(50)).await;
        (reply.status == 200).then(|| reply.ok()).filter(&holds)
    })
    .await
}

/// Waits until it answers, and neither region lacks anything.
async fn level(server: &Server) -> Value {
    status_where(server, "the regions to be level", |status| {
        let is_level = ["outbound", "inbound"].iter().all(|way| status[way]["namespaces"] == 0);
        is_level && status["answering"] == true && status["errors"] == json!([])
    })
    .await
}

impl Regions {
    async fn start() -> Self {
        Self::around(Server::start().await, Server::builder()).await
    }

    async fn around(east: Server, west: ServerBuilder) -> Self {
        let witness = TempDir::new().unwrap();
        let ticket = invite(&east, &witness, "west").await;
        let west = west.flag("--pair", &ticket).token(east.token()).start().await;
        let regions = Self { east, west, witness };
        regions.level().await;
        regions
    }

    async fn level(&self) {
        level(&self.east).await;
        level(&self.west).await;
    }

    fn hide_witness(&self, is_hidden: bool) {
        let [here, away] = ["bucket", "away"].map(|name| self.witness.path().join(name));
        if is_hidden { std::fs::rename(here, away) } else { std::fs::rename(away, here) }.unwrap();
    }

    /// Both are level, hold the same events, and can read back all that they hold.
    async fn assert_alike(&self, drive: &Drive) {
        self.level().await;
        let route = format!("/v1/namespaces/{}", drive.id);
        let [east, west] = [&self.east, &self.west].map(|server| drive.at(server));
        assert_eq!(east.stale(&route).await.ok(), west.stale(&route).await.ok());
        for server in [&self.east, &self.west] {
            server.device().ok(&["admin", "verify"]).await;
        }
    }
}

/// A namespace, through one node and as one caller.
#[derive(Clone)]
struct Drive {
    api: Api,
    token: String,
    id: String,
}

impl Drive {
    async fn of(server: &Server, token: &str) -> Self {
        let api = Api::new(server.url(), Some(token));
        let id = text(&api.get("/v1/me").await.ok()["homeNamespaceId"]).to_owned();
        Self { api, token: token.to_owned(), id }
    }

    async fn of_admin(server: &Server) -> Self {
        Self::of(server, server.token()).await
    }

    async fn of_new_user(server: &Server, name: &str) -> Self {
        let made = server.api().post("/v1/admin/users", json!({"name": name})).await.ok();
        Self::of(server, text(&made["token"])).await
    }

    async fn sibling(&self, name: &str) -> Self {
        let made = self.api.post("/v1/namespaces", json!({"name": name})).await.ok();
        Self { id: text(&made["namespaceId"]).to_owned(), ..self.clone() }
    }

    fn at(&self, server: &Server) -> Self {
        Self { api: Api::new(server.url(), Some(&self.token)), ..self.clone() }
    }

    fn route(&self, rest: &str) -> String {
        if rest.starts_with('/') {
            rest.to_owned()
        } else {
            format!("/v1/namespaces/{}/{rest}", self.id)
        }
    }

    async fn try_put(&self, path: &str, content: impl Into<Body>) -> Reply {
        self.api.put(&self.route(&format!("content/{path}?onConflict=replace")), content).await
    }

    async fn put(&self, path: &str, content: impl Into<Body>) -> Value {
        self.try_put(path, content).await.ok()
    }

    async fn get(&self, rest: &str) -> Reply {
        self.api.get(&self.route(rest)).await
    }

    async fn stale(&self, rest: &str) -> Reply {
        Reply::to(self.api.request(Method::GET, &self.route(rest)).header("Tidemark-Stale", "true"))
            .await
    }

    async fn post(&self, rest: &str, body: Value) -> Reply {
        self.api.post(&self.route(rest), body).await
    }

    async fn commit(&self, ops: Value) -> Value {
        self.post("commit", json!({"ops": ops})).await.ok()
    }

    /// From this node's region, whatever its role.
    async fn read(&self, path: &str) -> String {
        let reply = self.stale(&format!("content/{path}")).await;
        assert_eq!(reply.status, 200, "{path}: {}", reply.text());
        reply.text()
    }

    async fn names(&self, folder: &str) -> Vec<String> {
        let listing = self.stale(format!("entries/{folder}").trim_end_matches('/')).await.ok();
        each(&listing["children"], "name").into_iter().map(str::to_owned).collect()
    }

    /// Starts a job, and gives it once it has ended.
    async fn job(&self, job: Value) -> Value {
        let route = format!("/v1/jobs/{}", text(&self.post("jobs", job).await.ok()["jobId"]));
        wait_for("a job to end", async || {
            Some(self.get(&route).await.ok()).filter(|it| it["endedAt"].is_string())
        })
        .await
    }
}
