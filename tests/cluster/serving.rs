//! Any node serves any request.

use std::collections::BTreeSet;

use tidemark_protocol::{Chunk, manifest_hash};

use super::*;
use crate::harness::wait_until;

#[tokio::test]
async fn what_one_node_made_works_at_once_on_the_next() {
    let cluster = Cluster::of(3).await;
    let apis = Vec::from_iter(cluster.nodes.iter().map(Server::api));
    for round in 0..6 {
        let (here, next) = (&apis[round % 3], &apis[(round + 1) % 3]);
        let user = here.post("/v1/admin/users", json!({"name": format!("u{round}")})).await.ok();
        let as_user = |api: &Api| api.with_token(user["token"].as_str());
        let made = as_user(next).post("/v1/namespaces", json!({"name": "new"})).await.ok();
        let folder = Folder(text(&made["namespaceId"]).to_owned());
        folder.write(&as_user(here), "file").await;
        folder.assert_holds(&as_user(next), "file").await;

        here.delete(&format!("/v1/admin/tokens/{}", text(&user["tokenId"]))).await.ok();
        as_user(here).get("/v1/me").await.problem(401, "unauthorized");
        wait_until("the token to die", async || as_user(next).get("/v1/me").await.status == 401)
            .await;
    }
}

/// Uses every kind of read and write, with each step on the next node.
async fn exercise(folder: &Folder, nodes: [&Server; 3]) {
    let [first, second, third] = nodes.map(Server::api);
    let cursor = folder.write(&first, "plain").await["cursor"].clone();
    let poll = folder.changes(&format!("&cursor={}&wait=100", text(&cursor)));
    let upload = async {
        let parked = async || nodes[0].metric("tidemark_long_polls", &[]).await == Some(1.0);
        wait_until("the poll to park", parked).await;
        let chunk = Chunk::of(b"parts");
        let begin = json!({"path": "parts", "size": 5, "chunks": [chunk]});
        let begun = first.post(&folder.route("upload-sessions"), begin).await.ok();
        let url = text(&begun["signedUrls"][0]).replace(nodes[0].url(), nodes[1].url());
        second.with_token(None).put(&url, "parts").await.ok();
        let session = format!("/v1/upload-sessions/{}", text(&begun["uploadSessionId"]));
        assert_eq!(first.get(&session).await.ok()["missingChunks"], json!([]));
        let end = json!({"manifestHash": manifest_hash(&[chunk])});
        third.post(&format!("{session}/commit"), end).await.ok()
    };
    let (woken, committed) = tokio::join!(first.get(&poll), upload);
    assert_eq!(woken.ok()["changes"][0]["path"], "parts");

    folder.assert_holds(&first, "parts").await;
    let file = format!("/v1/files/{}", text(&committed["fileId"]));
    for route in [
        folder.route("entries/"),
        folder.route("versions/parts"),
        folder.route("entries/absent"),
        folder.changes(""),
        file.clone(),
    ] {
        assert_eq!(first.get(&route).await.text(), second.get(&route).await.text());
    }
    assert_eq!(first.get(&format!("{file}/download-manifest")).await.ok()["chunks"][0]["size"], 5);
    let snapshot = first.get(&folder.route("snapshot")).await.ok();
    assert_eq!(list(&first.get(text(&snapshot["pages"][0])).await.ok()["entries"]).len(), 2);
}

#[tokio::test]
async fn a_follower_holds_polls_and_an_upload_moves_from_node_to_node() {
    let cluster = Cluster::of(3).await;
    let leader = cluster.leader().await;
    let nodes = [1, 0, 2].map(|step| &cluster[(leader + step) % 3]);
    exercise(&Folder::home(&cluster).await, nodes).await;
}

#[tokio::test]
async fn five_nodes_share_the_load_and_one_with_no_replica_serves_all_the_same() {
    let mut cluster = Cluster::of(3).await;
    let home = Folder::home(&cluster).await;
    home.write(&cluster[0].api(), "early").await;
    for _ in 0..2 {
        cluster.join(|node| node).await;
    }
    let is_even = |status: &Value| {
        let shards = list(&status["shards"]);
        let has_share = |node: &Value| {
            let votes = shards.iter().filter(|shard| list(&shard["voters"]).contains(&node["id"]));
            votes.count() == 3 && shards.iter().any(|shard| shard["leader"] == node["id"])
        };
        status["health"] == "healthy"
            && shards.len() == 5
            && list(&status["nodes"]).iter().all(has_share)
    };
    let status = cluster.until("replicas and leaders to even out", is_even).await;

    let voters =
        list(&status["shards"][0]["voters"]).iter().map(|id| cluster.position(&status, id));
    let voters = Vec::from_iter(voters);
    let outsider = &cluster[(0..5).find(|node| !voters.contains(node)).unwrap()];
    home.assert_holds(&outsider.api(), "early").await;
    outsider
        .api()
        .post(&home.route("commit"), json!({"ops": [{"op": "delete", "path": "early"}]}))
        .await
        .ok();
    exercise(&home, [outsider, &cluster[voters[0]], &cluster[voters[1]]]).await;

    for round in 0..9 {
        let folder = Folder::new(&cluster[round % 5], &format!("n{round}")).await;
        folder.write(&cluster[(round + 1) % 5].api(), "file").await;
        folder.assert_holds(&cluster[(round + 2) % 5].api(), "file").await;
    }
    assert!(list(&cluster.settled().await["shards"]).iter().all(|shard| shard["namespaces"] == 2));
    let commands: [&[&str]; 5] = [
        &["mkdir", "a"],
        &["cp", "a", "b"],
        &["rewind", "--seq", "0"],
        &["admin", "gc"],
        &["admin", "verify"],
    ];
    for command in commands {
        outsider.device().ok(command).await;
    }
    cluster.assert_replicas_agree().await;
}

#[tokio::test]
async fn shards_are_added_while_it_runs_and_each_is_maintained_by_its_leader() {
    let cluster =
        Cluster::with(Server::builder().env("TIDEMARK_LOG", "tidemark::jobs=debug"), 2).await;
    cluster[1].device().run(&["cluster", "grow", "--shards", "2"]).await.ok();
    let folder = Folder::new(&cluster[0], "second").await;
    folder.write(&cluster[1].api(), "file").await;
    let status = cluster.settled().await;
    assert!(list(&status["shards"]).iter().all(|shard| shard["namespaces"] == 1), "{status}");

    let passes = |node: usize, group: &Value| {
        let (log, name) = (cluster[node].log(), format!("GroupId({})", group["id"]));
        log.lines().filter(|line| line.contains("maintenance") && line.contains(&name)).count()
    };
    let total = |group| passes(0, group) + passes(1, group);
    wait_until("a pass over the new shard", async || total(&status["shards"][1]) > 0).await;
    let totals = [&status["control"], &status["shards"][1]].map(total);
    // One pass for each leader that a group has had, and none by a follower.
    let status = cluster.settled().await;
    for (total, group) in totals.into_iter().zip([&status["control"], &status["shards"][1]]) {
        assert!((1..=group["term"].as_u64().unwrap()).contains(&(total as u64)), "{group}");
    }
}

#[tokio::test]
async fn copies_spread_over_zones() {
    let mut cluster = Cluster::with(Server::builder().env("TIDEMARK_ZONE", "A"), 2).await;
    for zone in ["b", "c"] {
        cluster.join(|node| node.flag("--zone", zone)).await;
    }
    let is_spread = |status: &Value| {
        let zone =
            |id| text(&list(&status["nodes"]).iter().find(|it| it["id"] == id).unwrap()["zone"]);
        let mut groups = list(&status["shards"]).iter().chain([&status["control"]]);
        let zones =
            |group: &Value| BTreeSet::from_iter(list(&group["voters"]).iter().cloned().map(zone));
        list(&status["shards"]).len() == 4
            && groups.all(|group| zones(group) == ["a", "b", "c"].into())
    };
    cluster.until("a copy in each zone", is_spread).await;
    let home = Folder::home(&cluster).await;
    (0..2).for_each(|node| cluster[node].kill());
    home.write(&cluster[2].api(), "without zone a").await;
}
