//! Nodes that die, freeze and restart, and a store that fails, under load.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::join_all;
use reqwest::Method;
use rustix::process::Signal;
use tokio::time::sleep;

use super::*;
use crate::harness::{Fault, Garage, Proxy, wait_until};

/// Writers that make new files through the nodes in turn, and at once read each through the next.
struct Load {
    folder: Folder,
    apis: Vec<Api>,
    acknowledged: RefCell<Vec<String>>,
    /// The server said that these were not done.
    refused: RefCell<Vec<String>>,
    read_back: Cell<usize>,
    stop: Cell<bool>,
}

impl Load {
    async fn on(cluster: &Cluster) -> Self {
        let (acknowledged, refused, read_back, stop) = Default::default();
        let apis = cluster.nodes.iter().map(Server::api).collect();
        Self { folder: Folder::home(cluster).await, apis, acknowledged, refused, read_back, stop }
    }

    /// Runs for as long as `faults` does.
    async fn during(&self, faults: impl Future<Output = ()>) {
        let faults = async {
            faults.await;
            self.stop.set(true);
        };
        tokio::join!(faults, join_all((0..6).map(|writer| self.write(writer))));
    }

    async fn write(&self, writer: usize) {
        for round in (writer..).take_while(|_| !self.stop.get()) {
            let name = format!("{writer}-{round}");
            match self.send(round, Method::PUT, &name).await {
                Some(reply) if reply.status == 503 => {
                    assert!(reply.header("retry-after").is_some());
                    if !reply.text().contains("outcome_unknown") {
                        self.refused.borrow_mut().push(name);
                    }
                }
                Some(reply) => {
                    reply.ok();
                    self.acknowledged.borrow_mut().push(name.clone());
                    let read = self.send(round + 1, Method::GET, &name).await;
                    if let Some(read) = read.filter(|read| read.status != 503) {
                        assert_eq!((read.status, read.text()), (200, name), "a stale read");
                        self.read_back.set(self.read_back.get() + 1);
                    }
                }
                None => {}
            }
            sleep(Duration::from_millis(10)).await;
        }
    }

    /// None if the node is away.
    async fn send(&self, turn: usize, method: Method, name: &str) -> Option<Reply> {
        let body = if method == Method::PUT { name } else { "" }.to_owned();
        let route = self.folder.route(&format!("content/{name}"));
        let request = self.apis[turn % self.apis.len()].request(method, &route).body(body);
        Reply::try_to(request.timeout(Duration::from_secs(1))).await.ok()
    }

    async fn makes_progress(&self) {
        let goal = self.read_back.get() + 8;
        wait_until("more writes to be read back", async || self.read_back.get() >= goal).await;
    }

    /// Every node has each acknowledged write once, and none that was refused.
    async fn verify(&self, cluster: &Cluster) {
        cluster.assert_replicas_agree().await;
        for api in &self.apis {
            let history = self.folder.history(api).await;
            let files = BTreeSet::from_iter(&history);
            assert_eq!(files.len(), history.len());
            assert!(self.acknowledged.borrow().iter().all(|name| files.contains(name)));
            assert!(!self.refused.borrow().iter().any(|name| files.contains(name)));
        }
        for (turn, name) in self.acknowledged.take().iter().enumerate() {
            self.folder.assert_holds(&self.apis[turn % self.apis.len()], name).await;
        }
    }
}

#[tokio::test]
async fn under_load_nothing_is_lost_or_stale_while_each_node_is_killed_in_turn() {
    let mut cluster = Cluster::of(3).await;
    let load = Load::on(&cluster).await;
    let faults = async {
        for node in 0..3 {
            load.makes_progress().await;
            cluster[node].kill();
            load.makes_progress().await;
            cluster[node].restart().await;
            cluster.settled().await;
        }
    };
    load.during(faults).await;
    load.verify(&cluster).await;
}

#[tokio::test]
async fn under_load_nothing_is_lost_or_stale_while_each_node_is_paused_in_turn() {
    let mut cluster = Cluster::of(3).await;
    let load = Load::on(&cluster).await;
    let faults = async {
        for node in 0..3 {
            load.makes_progress().await;
            cluster[node].process().signal(Signal::STOP);
            let name = format!("while-{node}-slept");
            load.folder.write(&load.apis[(node + 1) % 3], &name).await;
            // The read waits in the kernel, to be the first thing that the node sees.
            tokio::join!(load.folder.assert_holds(&load.apis[node], &name), async {
                load.makes_progress().await;
                cluster[node].process().signal(Signal::CONT);
            });
            cluster.settled().await;
        }
    };
    load.during(faults).await;
    load.verify(&cluster).await;
}

#[tokio::test]
async fn a_rolling_restart_hands_over_and_fails_no_sdk_request() {
    let mut cluster = Cluster::of(3).await;
    let (client, home, stop) = (cluster.client(), cluster[0].home().await, Cell::new(false));
    let writers = join_all((0..3).map(async |writer| {
        let mut made = 0;
        while !stop.get() {
            let ops = json!({"ops": [{"op": "mkdir", "path": format!("{writer}-{made}")}]});
            client.commit(home, serde_json::from_value(ops).unwrap()).await.unwrap();
            client.namespace(home).await.unwrap();
            made += 1;
        }
        made
    }));
    let restarts = async {
        for node in 0..3 {
            cluster.settled().await;
            assert_eq!(cluster[node].terminate().await.code, Some(0));
            cluster[node].restart().await;
        }
        stop.set(true);
    };
    let (made, ()) = tokio::join!(writers, restarts);
    let history = Folder(home.to_string()).history(&cluster[0].api()).await;
    assert_eq!(history.len(), made.iter().sum::<usize>());
    assert!(cluster.nodes.iter().any(|node| node.log().contains("handed over")));
}

#[tokio::test]
async fn a_node_that_is_cut_off_says_so_stops_authorising_and_lets_its_polls_go() {
    let mut cluster = Cluster::of(3).await;
    let (home, api) = (Folder::home(&cluster).await, cluster[0].api());
    let cursor = home.write(&api, "before").await["cursor"].clone();
    let poll = home.changes(&format!("&cursor={}&wait=100", text(&cursor)));
    let (polled, ()) = tokio::join!(api.get(&poll), async {
        let parked = async || cluster[0].metric("tidemark_long_polls", &[]).await == Some(1.0);
        wait_until("the poll to park", parked).await;
        (1..3).for_each(|node| cluster[node].process().signal(Signal::STOP));
    });
    polled.problem(503, "unavailable");

    let refused = api.put(&home.route("content/refused"), "never").await;
    for reply in [refused, api.get("/v1/me").await, api.get("/readyz").await] {
        assert!(text(&reply.problem(503, "unavailable")["detail"]).contains("majority"));
        assert!(reply.header("retry-after").is_some());
    }
    assert_eq!(api.get("/healthz").await.status, 200);

    (1..3).for_each(|node| cluster[node].process().signal(Signal::CONT));
    home.write(&api, "after").await;
    assert_eq!(home.history(&api).await, ["before", "after"]);
}

#[tokio::test]
async fn on_a_real_bucket_that_is_slow_fails_and_restarts_nothing_is_lost() {
    let mut garage = Garage::start().await;
    let proxy = Proxy::to(garage.address()).await;
    let base = Server::builder().store(&garage).env("AWS_ENDPOINT", proxy.url());
    let cluster = Cluster::with(base, 3).await;
    let load = Load::on(&cluster).await;
    let faults = async {
        load.makes_progress().await;
        let mut slow = proxy.inject("PUT", Fault::HoldReply(0));
        slow.sprung().await;
        // A write that waits for the store holds up nobody else.
        load.makes_progress().await;
        slow.release();

        let failing = (0..30).map(|_| proxy.inject("PUT", Fault::answer("500 Broken", "")));
        for mut trap in Vec::from_iter(failing) {
            trap.sprung().await;
        }
        load.makes_progress().await;

        garage.kill();
        for api in &load.apis {
            api.get("/readyz").await.problem(503, "store_unavailable");
            api.put(&load.folder.route("content/absent"), "?")
                .await
                .problem(503, "store_unavailable");
            patiently(async || api.get(&load.folder.route("entries/")).await).await.ok();
        }
        garage.restart().await;
        load.makes_progress().await;
    };
    load.during(faults).await;
    load.refused.borrow_mut().push("absent".into());
    load.verify(&cluster).await;
}
