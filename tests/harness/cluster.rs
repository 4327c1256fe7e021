//! Several nodes, formed as the manual says, on one store.

use std::ops::{Index, IndexMut};

use serde_json::Value;
use tempfile::TempDir;
use tidemark_client::Client;

use super::{Server, ServerBuilder, wait_for, wait_until};

pub struct Cluster {
    pub nodes: Vec<Server>,
    /// What all its nodes are started with.
    base: ServerBuilder,
    _store: TempDir,
}

impl Cluster {
    /// On a folder that they share, and healthy.
    pub async fn of(nodes: usize) -> Self {
        Self::with(Server::builder(), nodes).await
    }

    pub async fn with(base: ServerBuilder, nodes: usize) -> Self {
        let store = TempDir::new().unwrap();
        let base = base.env("TIDEMARK_STORE", &format!("file://{}", store.path().display()));
        let mut cluster = Self { nodes: vec![base.clone().start().await], base, _store: store };
        while cluster.nodes.len() < nodes {
            cluster.join(|builder| builder).await;
        }
        cluster.settled().await;
        cluster
    }

    pub async fn invite(&self) -> String {
        self[0].device().run(&["cluster", "invite"]).await.ok().trim().to_owned()
    }

    /// A node that has a ticket, and has not run yet.
    pub fn newcomer(&self, ticket: &str) -> ServerBuilder {
        self.base.clone().flag("--join", ticket).token(self[0].token())
    }

    pub async fn join(&mut self, adjust: impl FnOnce(ServerBuilder) -> ServerBuilder) {
        let node = adjust(self.newcomer(&self.invite().await)).start().await;
        self.nodes.push(node);
    }

    /// Waits for a status that satisfies `holds`, as the first node tells it.
    pub async fn until(&self, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        let api = self[0].api();
        wait_for(what, async || {
            tokio::time::sleep(std::time::Duration::from_millis(50)).await;
            let reply = api.get("/v1/admin/cluster").await;
            (reply.status == 200).then(|| reply.ok()).filter(&holds)
        })
        .await
    }

    /// Waits until the cluster is healthy, consists of exactly these nodes, and each is ready.
    pub async fn settled(&self) -> Value {
        let is_settled = |status: &Value| {
            let nodes = status["nodes"].as_array().unwrap();
            let all_up = nodes.iter().all(|node| node["up"] == true && node["leaving"] == false);
            status["health"] == "healthy" && nodes.len() == self.nodes.len() && all_up
        };
        for node in &self.nodes {
            let api = node.api();
            wait_until("a node to be ready", async || api.get("/readyz").await.status == 200).await;
        }
        self.until("a healthy cluster", is_settled).await
    }

    pub async fn id(&self, node: usize) -> String {
        let is_it = |listed: &&Value| listed["url"] == self[node].url();
        let find = |status: &Value| status["nodes"].as_array()?.iter().find(is_it).cloned();
        let status = self.until("a node to be listed", |status| find(status).is_some()).await;
        find(&status).unwrap()["id"].as_str().unwrap().to_owned()
    }

    /// Which of the nodes has this id.
    pub fn position(&self, status: &Value, id: &Value) -> usize {
        let listed = status["nodes"].as_array().unwrap().iter().find(|node| node["id"] == *id);
        self.nodes.iter().position(|node| listed.unwrap()["url"] == node.url()).unwrap()
    }

    /// Of the first shard.
    pub async fn leader(&self) -> usize {
        let status =
            self.until("a leader", |status| status["shards"][0]["leader"].is_string()).await;
        self.position(&status, &status["shards"][0]["leader"])
    }

    /// The SDK, with every node's URL.
    pub fn client(&self) -> Client {
        let urls = Vec::from_iter(self.nodes.iter().map(Server::url));
        Client::new(self[0].config(&urls)).unwrap()
    }

    /// Checks that each replica of each group gives the same digest.
    pub async fn assert_replicas_agree(&self) {
        self.settled().await;
        let printed =
            self[0].device().run(&["cluster", "status", "--digests", "--json"]).await.ok();
        let status: Value = serde_json::from_str(&printed).unwrap();
        for group in status["shards"].as_array().unwrap().iter().chain([&status["control"]]) {
            let replicas = group["replicas"].as_array().unwrap();
            let digest = replicas[0]["digest"].as_str().unwrap();
            assert!(replicas.iter().all(|replica| replica["digest"] == digest), "{group}");
            assert_eq!(group["digestsAgree"], true);
        }
    }
}

impl Index<usize> for Cluster {
    type Output = Server;

    fn index(&self, node: usize) -> &Server {
        &self.nodes[node]
    }
}

impl IndexMut<usize> for Cluster {
    fn index_mut(&mut self, node: usize) -> &mut Server {
        &mut self.nodes[node]
    }
}
