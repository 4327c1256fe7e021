//! Nodes that leave, lag, or are lost for good.

use std::path::Path;
use std::process::Command;

use super::*;
use crate::harness::Device;

#[tokio::test]
async fn a_live_node_is_drained_and_a_dead_one_replaced_and_neither_gets_back_in() {
    let mut cluster = Cluster::of(3).await;
    let home = Folder::home(&cluster).await;
    home.write(&cluster[0].api(), "kept").await;
    cluster.join(|node| node).await;
    cluster.settled().await;

    // The founder, by way of itself.
    let id = cluster.id(0).await;
    let mut drained = cluster.nodes.remove(0);
    drained.device().run(&["cluster", "remove", &id]).await.ok();
    assert_eq!(drained.process().wait().await.code, Some(0));
    cluster.settled().await;

    let id = cluster.id(2).await;
    let mut dead = cluster.nodes.remove(2);
    dead.kill();
    cluster.until("its loss to show", |status| status["health"] == "degraded").await;
    cluster.join(|node| node).await;
    cluster[0].device().run(&["cluster", "remove", &id]).await.ok();
    let status = cluster.settled().await;
    assert!(list(&status["shards"]).iter().all(|shard| list(&shard["voters"]).len() == 3));

    for removed in [&mut drained, &mut dead] {
        assert!(removed.launch().wait().await.stderr.contains("has been removed"));
    }
    cluster.assert_replicas_agree().await;
    cluster[0].kill();
    home.assert_holds(&cluster[2].api(), "kept").await;
}

#[tokio::test]
async fn a_lagging_node_catches_up_from_a_snapshot_while_writes_go_on() {
    let mut cluster = Cluster::with(Server::builder().env("TIDEMARK_LOG_ENTRIES", "10"), 3).await;
    let (home, api) = (Folder::home(&cluster).await, cluster[0].api());
    let snapshots = |cluster: &Cluster| {
        let logs = [0, 1].map(|node| cluster[node].log()).concat();
        logs.lines()
            .filter(|line| line.contains("sent a snapshot") && line.contains(r#""group":"1""#))
            .count()
    };
    let before = snapshots(&cluster);
    cluster[2].kill();
    for file in 0..50 {
        home.write(&api, &format!("missed-{file}")).await;
    }
    cluster[2].restart().await;
    let mut written = 50;
    crate::harness::wait_until("a snapshot", async || {
        written += 1;
        home.write(&api, &format!("meanwhile-{written}")).await;
        snapshots(&cluster) > before
    })
    .await;
    cluster.assert_replicas_agree().await;

    cluster[0].kill();
    assert_eq!(home.history(&cluster[2].api()).await.len(), written);
}

#[tokio::test]
async fn after_the_loss_of_a_majority_one_survivor_becomes_the_cluster_and_it_grows_again() {
    let mut cluster = Cluster::of(3).await;
    let home = Folder::home(&cluster).await;
    home.write(&cluster[0].api(), "kept").await;
    cluster.assert_replicas_agree().await;
    let data = cluster[2].data_dir();
    let recover = ["cluster", "recover", "--data", data.to_str().unwrap()];
    Device::default().run(&recover).await.failed_with("in use");

    cluster[2].kill();
    let lost_cursor = home.write(&cluster[0].api(), "lost").await["cursor"].clone();
    let mut lost = Vec::from_iter(cluster.nodes.drain(..2));
    lost.iter_mut().for_each(Server::kill);
    Device::default().run(&recover).await.ok();
    cluster[0].restart().await;

    let api = cluster[0].api();
    home.write(&api, "new").await;
    assert_eq!(home.history(&api).await, ["kept", "new"]);
    let from_lost = home.changes(&format!("&cursor={}", text(&lost_cursor)));
    api.get(&from_lost).await.problem(410, "cursor_diverged");
    assert!(lost[0].launch().wait().await.stderr.contains("has been removed"));

    for _ in 0..2 {
        cluster.join(|node| node).await;
    }
    cluster.assert_replicas_agree().await;
    home.assert_holds(&cluster[2].api(), "kept").await;
}

#[tokio::test]
async fn a_recovery_takes_missing_shards_from_other_survivors_or_gives_them_up_if_told_to() {
    let mut cluster = Cluster::of(4).await;
    let lacking = |status: &Value| {
        let voters = list(&status["shards"][0]["voters"]);
        list(&status["nodes"]).iter().map(|node| node["id"].clone()).find(|id| !voters.contains(id))
    };
    // A joiner that never held the first shard, or one that has erased it.
    cluster.until("four shards", |status| list(&status["shards"]).len() == 4).await;
    let home = Folder::home(&cluster).await;
    home.write(&cluster[0].api(), "kept").await;
    cluster.assert_replicas_agree().await;
    let status = cluster.settled().await;
    let survivor = cluster.position(&status, &lacking(&status).unwrap());
    let held = async || cluster[survivor].metric("tidemark_raft_applied", &[r#"group="1""#]).await;
    crate::harness::wait_until("its replica to go", async || held().await.unwrap_or(0.0) == 0.0)
        .await;
    cluster.nodes.iter_mut().for_each(Server::kill);

    let [data, other] = [survivor, (survivor + 1) % 4].map(|node| cluster[node].data_dir());
    let recover = ["cluster", "recover", "--data", data.to_str().unwrap()];
    let run = async |more: &[&str]| Device::default().run(&[&recover, more].concat()).await;
    run(&[]).await.failed_with("has a copy of shard 1");
    let copy = data.with_extension("copy");
    copy_folder(&data, &copy);

    run(&["--with", other.to_str().unwrap()]).await.ok();
    cluster[survivor].restart().await;
    home.assert_holds(&cluster[survivor].api(), "kept").await;

    cluster[survivor].kill();
    std::fs::remove_dir_all(&data).unwrap();
    std::fs::rename(&copy, &data).unwrap();
    run(&["--abandon-missing-shards"]).await.ok();
    cluster[survivor].restart().await;
    home.write(&cluster[survivor].api(), "anew").await;
    assert_eq!(home.history(&cluster[survivor].api()).await, ["anew"]);
}

#[tokio::test]
async fn a_node_whose_log_was_cut_says_what_to_do_and_a_lone_one_can_go_on() {
    let mut server = Server::start().await;
    let (home, data) = (Folder(server.home().await.to_string()), server.data_dir());
    home.write(&server.api(), "kept").await;
    let files = std::fs::read_dir(data.join("db")).unwrap().map(|file| file.unwrap().path());
    let log = files.filter(|path| path.extension().is_some_and(|it| it == "log")).max().unwrap();
    let log = std::fs::File::options().write(true).open(log).unwrap();
    let kept = log.metadata().unwrap().len();
    let lost = home.write(&server.api(), "lost").await;
    server.kill();
    log.set_len(kept).unwrap();

    server.launch().wait().await.failed_with("tidemark cluster recover");
    Device::default().ok(&["cluster", "recover", "--data", data.to_str().unwrap()]).await;
    server.restart().await;
    assert_eq!(home.history(&server.api()).await, ["kept"]);
    let ahead = home.changes(&format!("&cursor={}", text(&lost["cursor"])));
    server.api().get(&ahead).await.problem(410, "cursor_diverged");
}

#[tokio::test]
async fn a_member_put_back_from_a_copy_stops_and_the_others_go_on() {
    let mut cluster = Cluster::of(3).await;
    let (home, data) = (Folder::home(&cluster).await, cluster[0].data_dir());
    let copy = data.with_extension("copy");
    cluster[0].terminate().await;
    copy_folder(&data, &copy);
    cluster[0].restart().await;
    for file in 0..30 {
        home.write(&cluster[0].api(), &file.to_string()).await;
    }
    // Its peers hear of those syncs when they next connect, if not before.
    cluster[1].terminate().await;
    cluster[1].restart().await;
    cluster.settled().await;

    cluster[0].kill();
    std::fs::remove_dir_all(&data).unwrap();
    std::fs::rename(&copy, &data).unwrap();
    cluster[0].launch().wait().await.failed_with("join it again with a new ticket");
    home.assert_holds(&cluster[1].api(), "29").await;
}

fn copy_folder(from: &Path, to: &Path) {
    assert!(Command::new("cp").arg("-a").args([from, to]).status().unwrap().success());
}
