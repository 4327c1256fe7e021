//! Search, the records that it is made from, and malware scanning.
//!
//! What holds for both engines is written once, as a function of the server's settings.

mod embedded;
mod finding;
mod malware;
mod opensearch;
mod records;
mod upkeep;

use reqwest::{Body, Method};
use serde_json::{Value, json};

use crate::harness::{Api, Reply, Server, wait_for};

/// An account's home, through one node.
#[derive(Clone)]
struct Home {
    api: Api,
    id: String,
}

impl Home {
    async fn of(server: &Server) -> Self {
        Self::with(server.api()).await
    }

    async fn of_new_user(server: &Server, name: &str) -> Self {
        let credential = server.api().post("/v1/admin/users", json!({"name": name})).await.ok();
        Self::with(server.api().with_token(credential["token"].as_str())).await
    }

    async fn with(api: Api) -> Self {
        let id = api.get("/v1/me").await.ok()["homeNamespaceId"].as_str().unwrap().to_owned();
        Self { api, id }
    }

    fn route(&self, rest: &str) -> String {
        format!("/v1/namespaces/{}/{rest}", self.id)
    }

    async fn put(&self, path: &str, content: impl Into<Body>) -> Value {
        self.api.put(&self.route(&format!("content/{path}?onConflict=replace")), content).await.ok()
    }

    async fn entry(&self, path: &str) -> Value {
        self.api.get(&self.route(&format!("entries/{path}"))).await.ok()
    }

    async fn commit(&self, ops: Value) -> Value {
        self.api.post(&self.route("commit"), json!({"ops": ops})).await.ok()
    }

    async fn ask(&self, query: &str, more: &[(&str, &str)]) -> Reply {
        let mut pairs = url::form_urlencoded::Serializer::new(String::new());
        let pairs = pairs.append_pair("q", query).extend_pairs(more).finish();
        Reply::to(self.api.request(Method::GET, &format!("/v1/search?{pairs}"))).await
    }

    /// In order of rank.
    async fn ranked(&self, query: &str) -> Vec<String> {
        paths(&self.ask(query, &[("limit", "100")]).await.ok())
    }

    async fn found(&self, query: &str) -> Vec<String> {
        let mut paths = self.ranked(query).await;
        paths.sort();
        paths
    }

    /// Waits until the index has caught up, and compares it with the source.
    async fn reconcile(&self, repair: bool) -> Value {
        wait_for("the index to answer", async || {
            let reply = self.api.post("/v1/admin/index/reconcile", json!({"repair": repair})).await;
            (reply.status != 503).then(|| reply.ok())
        })
        .await
    }

    /// Gives how many entries were compared.
    async fn assert_reconciles(&self) -> u64 {
        let report = self.reconcile(false).await;
        assert_eq!(report["mismatchCount"], 0, "{report}");
        report["compared"].as_u64().unwrap()
    }

    async fn status_when(&self, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        wait_for(what, async || {
            tokio::time::sleep(std::time::Duration::from_millis(50)).await;
            let reply = self.api.get("/v1/admin/index").await;
            (reply.status == 200).then(|| reply.ok()).filter(&holds)
        })
        .await
    }

    /// The name of the live index, once no rebuild is under way.
    async fn settled_index(&self) -> String {
        let status = self.status_when("the rebuild to end", |it| it["rebuilding"] == false).await;
        let live = list(&status["generations"]).iter().find(|it| it["live"] == true);
        live.unwrap()["name"].as_str().unwrap().to_owned()
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("{value} is not a list"))
}

fn paths(hits: &Value) -> Vec<String> {
    list(&hits["hits"]).iter().map(|hit| hit["path"].as_str().unwrap().to_owned()).collect()
}

const NOTHING: [&str; 0] = [];
