//! Clusters of real processes.

mod faults;
mod forming;
mod members;
mod serving;

use serde_json::{Value, json};

use crate::harness::{Api, Cluster, Reply, Server, wait_for};

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("{value} is not a list"))
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string"))
}

/// Repeats a request for as long as the answer is to try again, as a script would.
async fn patiently(mut request: impl AsyncFnMut() -> Reply) -> Reply {
    wait_for("an answer", async || Some(request().await).filter(|reply| reply.status != 503)).await
}

/// A namespace, to be reached through any node.
#[derive(Clone)]
struct Folder(String);

impl Folder {
    async fn home(cluster: &Cluster) -> Self {
        Self(cluster[0].home().await.to_string())
    }

    async fn new(through: &Server, name: &str) -> Self {
        let (api, new) = (through.api(), json!({"name": name, "idempotencyKey": name}));
        let made = patiently(async || api.post("/v1/namespaces", new.clone()).await).await.ok();
        Self(text(&made["namespaceId"]).to_owned())
    }

    fn route(&self, rest: &str) -> String {
        format!("/v1/namespaces/{}/{rest}", self.0)
    }

    /// A file that holds its own name.
    async fn write(&self, api: &Api, name: &str) -> Value {
        let route = self.route(&format!("content/{name}"));
        patiently(async || api.put(&route, name.to_owned()).await).await.ok()
    }

    async fn assert_holds(&self, api: &Api, name: &str) {
        let route = self.route(&format!("content/{name}"));
        let reply = patiently(async || api.get(&route).await).await;
        assert_eq!((reply.status, reply.text()), (200, name.to_owned()));
    }

    /// The paths in its feed, having checked that the seqs have no gap.
    async fn history(&self, api: &Api) -> Vec<String> {
        let (mut paths, mut route) = (Vec::new(), self.changes(""));
        loop {
            let page = patiently(async || api.get(&route).await).await.ok();
            for change in list(&page["changes"]) {
                paths.push(text(&change["path"]).to_owned());
                assert_eq!(change["seq"], paths.len());
            }
            if page["hasMore"] == false {
                return paths;
            }
            route = self.changes(&format!("&cursor={}", text(&page["nextCursor"])));
        }
    }

    fn changes(&self, query: &str) -> String {
        format!("/v1/changes?namespaceId={}{query}", self.0)
    }
}
