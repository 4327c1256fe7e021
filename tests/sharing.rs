//! Shared folders, and the jobs that carry entries between namespaces.

mod commands;
mod devices;
mod jobs;
mod links;
mod members;
mod views;

use serde_json::{Value, json};

use crate::harness::{Api, Device, Exit, Proxy, Reply, Server, wait_for, wait_until};

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string"))
}

fn each<'a>(list: &'a Value, field: &str) -> Vec<&'a str> {
    list.as_array().unwrap().iter().map(|item| text(&item[field])).collect()
}

/// An account, with a device that reaches the server by way of a proxy and syncs its folder `d`.
struct Person {
    name: &'static str,
    api: Api,
    token: String,
    home: String,
    device: Device,
    proxy: Proxy,
}

impl Person {
    async fn new(server: &Server, name: &'static str) -> Self {
        let made = server.api().post("/v1/admin/users", json!({"name": name})).await.ok();
        let (token, proxy) = (text(&made["token"]).to_owned(), Proxy::to(server.address()).await);
        let api = server.api().with_token(Some(&token));
        let home = text(&api.get("/v1/me").await.ok()["homeNamespaceId"]).to_owned();
        let device = server.device().env("TIDEMARK_TOKEN", &token).env("TIDEMARK_URL", proxy.url());
        Self { name, api, token, home, device, proxy }
    }

    fn route(&self, rest: &str) -> String {
        format!("/v1/namespaces/{}/{rest}", self.home)
    }

    async fn try_put(&self, path: &str, content: impl Into<reqwest::Body>) -> Reply {
        self.api.put(&self.route(&format!("content/{path}?onConflict=replace")), content).await
    }

    async fn put(&self, path: &str, content: impl Into<reqwest::Body>) -> Value {
        self.try_put(path, content).await.ok()
    }

    async fn get(&self, path: &str) -> Reply {
        self.api.get(&self.route(&format!("content/{path}"))).await
    }

    async fn read(&self, path: &str) -> String {
        let reply = self.get(path).await;
        assert_eq!(reply.status, 200, "{path}: {}", reply.text());
        reply.text()
    }

    async fn run(&self, command: &str) -> Exit {
        self.device.run(&Vec::from_iter(command.split(' '))).await
    }

    async fn ok(&self, command: &str) -> String {
        self.run(command).await.ok()
    }

    async fn json(&self, command: &str) -> Value {
        self.device.json(&Vec::from_iter(command.split(' '))).await
    }

    /// All that the drive shows, mounts included.
    async fn tree(&self) -> Vec<String> {
        self.ok("ls -r").await.lines().map(str::to_owned).collect()
    }

    /// Has `member` accept too. Gives the namespace.
    async fn share(&self, folder: &str, member: &Person, flags: &str) -> String {
        let shared = self.json(&format!("share add {folder} {}{flags}", member.name)).await;
        let namespace = text(&shared["namespaceId"]).to_owned();
        member.ok(&format!("share accept {namespace}")).await;
        namespace
    }

    async fn start(&self, job: Value) -> Reply {
        self.api.post(&self.route("jobs"), job).await
    }

    async fn job_when(&self, job: &Value, holds: impl Fn(&Value) -> bool) -> Value {
        let route = format!("/v1/jobs/{}", text(&job["jobId"]));
        let look = async || Some(self.api.get(&route).await).filter(|reply| reply.status != 503);
        wait_for("a job to get on", async || look().await.map(|reply| reply.ok()).filter(&holds))
            .await
    }

    async fn ended(&self, job: &Value) -> Value {
        self.job_when(job, |job| !job["endedAt"].is_null()).await
    }
}

/// Ann has shared `team`, which holds `a` and `sub/b`, with Bob.
struct Team {
    server: Server,
    ann: Person,
    bob: Person,
    namespace: String,
}

impl Team {
    async fn new(flags: &str) -> Self {
        let server = Server::start().await;
        let (ann, bob) = (Person::new(&server, "ann").await, Person::new(&server, "bob").await);
        ann.put("team/a", "alpha").await;
        ann.put("team/sub/b", "beta").await;
        Self { namespace: ann.share("team", &bob, flags).await, server, ann, bob }
    }

    fn route(&self, rest: &str) -> String {
        format!("/v1/namespaces/{}/{rest}", self.namespace)
    }

    async fn limit(&self, name: &str, quota: &str) {
        self.server.device().ok(&["admin", "user", "quota", name, quota]).await;
    }
}
