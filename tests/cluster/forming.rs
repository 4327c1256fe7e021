//! Invitations and joining.

use std::fs;

use super::*;
use crate::harness::Port;

#[tokio::test]
async fn three_commands_make_a_cluster_that_outlives_its_founder_and_restarts_whole() {
    let mut cluster = Cluster::of(1).await;
    assert!(!cluster[0].log().contains("listening for peers"), "nobody has asked for that");
    let home = Folder::home(&cluster).await;
    home.write(&cluster[0].api(), "before").await;
    for _ in 0..2 {
        cluster.join(|node| node).await;
    }
    cluster.until("three voters", |status| list(&status["shards"][0]["voters"]).len() == 3).await;

    let printed = cluster[2].device().run(&["cluster", "status", "--json"]).await.ok();
    let status: Value = serde_json::from_str(&printed).unwrap();
    let shard = &status["shards"][0];
    let ids = Vec::from_iter(list(&status["nodes"]).iter().map(|node| node["id"].clone()));
    assert!(ids == list(&shard["voters"]) && ids.contains(&shard["leader"]), "{status}");
    let table = cluster[1].device().run(&["cluster", "status"]).await.ok();
    assert!(
        ["healthy", "leader", "follower", cluster[2].url()].iter().all(|it| table.contains(it))
    );

    cluster[0].kill();
    home.assert_holds(&cluster[1].api(), "before").await;
    home.write(&cluster[2].api(), "after").await;

    // The first to return has no quorum, and must start all the same.
    (1..3).for_each(|node| cluster[node].kill());
    for node in 0..3 {
        cluster[node].restart().await;
    }
    home.assert_holds(&cluster[0].api(), "after").await;
    cluster.assert_replicas_agree().await;
    let key = fs::read_to_string(cluster[0].data_dir().join("master.key")).unwrap();
    assert!(cluster.nodes.iter().all(|node| !node.log().contains(key.trim())));
}

#[tokio::test]
async fn a_node_on_another_store_is_refused_and_the_ticket_then_works_once() {
    let mut cluster = Cluster::of(1).await;
    let ticket = cluster.invite().await;
    assert!(ticket.starts_with("tmj_") && !ticket.contains(char::is_whitespace));

    let mut astray = Server::builder().flag("--join", &ticket).stopped();
    let refusal = astray.launch().wait().await.failed_with("not the same store");
    assert!(!refusal.contains(&ticket) && !astray.data_dir().join("master.key").exists());

    cluster.nodes.push(cluster.newcomer(&ticket).start().await);
    let mut second = cluster.newcomer(&ticket).stopped();
    second.launch().wait().await.failed_with("the ticket has been used");
    cluster.settled().await;
}

#[tokio::test]
async fn bad_tickets_and_settings_are_refused_with_their_cause() {
    let cluster = Cluster::of(1).await;
    let admin = cluster[0].device();
    let brief = admin.run(&["cluster", "invite", "--expires-in", "1s"]).await.ok();
    let expiry = tokio::time::sleep(std::time::Duration::from_millis(1001));

    let ticket = cluster.invite().await;
    let mut cut = cluster.newcomer(&ticket[..ticket.len() - 3]).stopped();
    cut.launch().wait().await.failed_with("the whole of a ticket");
    let mut vague = cluster.newcomer(&ticket).flag("--peer-advertise", "0.0.0.0:1").stopped();
    vague.launch().wait().await.failed_with("--peer-advertise is not valid");
    let taken = cluster.settled().await["nodes"][0]["peerAddress"].clone();
    let mut twin = cluster.newcomer(&ticket).flag("--peer-advertise", text(&taken)).stopped();
    twin.launch().wait().await.failed_with("is running at that peer address");

    let mut stranger = Server::start().await;
    stranger.kill();
    stranger.set_env("TIDEMARK_JOIN", &ticket);
    stranger.launch().wait().await.failed_with("belongs to another cluster");

    admin.run(&["cluster", "invite", "--expires-in", "1y"]).await.failed_with("1s to 30d");
    admin.run(&["cluster", "remove", "nobody"]).await.failed_with("not a node's id");
    admin.run(&["cluster", "remove", "5"]).await.failed_with("there is no node 5");
    admin.run(&["cluster", "remove", &cluster.id(0).await]).await.failed_with("the last node");
    admin.run(&["cluster", "grow", "--shards", "9999"]).await.failed_with("at most 256");
    let user = cluster[0].api().post("/v1/admin/users", json!({"name": "ann"})).await.ok();
    let user = cluster[0].api().with_token(user["token"].as_str());
    user.post("/v1/admin/cluster/tickets", json!({"expiresIn": 60}))
        .await
        .problem(403, "forbidden");

    expiry.await;
    cluster.newcomer(brief.trim()).stopped().launch().wait().await.failed_with("has expired");
}

#[tokio::test]
async fn a_wiped_node_returns_under_a_new_id_and_replaces_its_old_self() {
    let (mut cluster, port) = (Cluster::of(2).await, Port::any());
    let address = port.address().to_string();
    cluster.join(|node| node.flag("--peer-listen", &address)).await;
    cluster.settled().await;
    let (home, old) = (Folder::home(&cluster).await, cluster.id(2).await);
    home.write(&cluster[2].api(), "kept").await;

    cluster[2].kill();
    fs::remove_dir_all(cluster[2].data_dir().join("db")).unwrap();
    cluster[2].launch().wait().await.failed_with("the ticket has been used");
    cluster.nodes.pop();
    cluster.join(|node| node.flag("--peer-listen", &address)).await;

    let status = cluster.settled().await;
    assert!(
        !status["nodes"].to_string().contains(&old) && !status["shards"].to_string().contains(&old)
    );
    home.assert_holds(&cluster[2].api(), "kept").await;

    // With no ticket, a member that lost its database must not found a rival.
    cluster[0].kill();
    fs::remove_dir_all(cluster[0].data_dir().join("db")).unwrap();
    cluster[0].launch().wait().await.failed_with("its database is gone");
    home.write(&cluster[2].api(), "with the new voter").await;
}
