//! Losing everything, and bringing it back.

use std::fs;

use serde_json::json;

use super::{Operator, put, read};
use crate::harness::{Cluster, Device, Fault, Garage, MIB, Proxy, Server, noise};

#[tokio::test]
async fn a_restored_server_gets_from_its_devices_what_it_had_missed() {
    let mut server = Server::start().await;
    let (operator, x, y) = (Operator::of(&server), server.device(), server.device());
    let sync = async |device: &Device| device.ok(&["sync", "d", "--once"]).await;
    x.write("d/large", noise(1, 5 * MIB));
    x.write("d/telling-name", "telling words");
    x.write("d/edited", "first");
    sync(&x).await;
    sync(&y).await;
    let before = put(&server, "before", "").await["cursor"].take();
    let home = server.home().await;
    server.api().get(&format!("/v1/namespaces/{home}/snapshot")).await.ok();
    let taken = operator.json("backup", &[]).await;
    for object in operator.objects("") {
        assert!(!String::from_utf8_lossy(&fs::read(&object).unwrap()).contains("telling"));
    }

    x.write("d/edited", "second");
    x.write("d/new/from-x", noise(2, MIB));
    y.write("d/from-y", "y");
    sync(&x).await;
    sync(&y).await;
    let after = put(&server, "only-on-the-server", "").await["cursor"].take();
    let token = server.token().to_owned();
    server.kill();
    fs::remove_dir_all(server.data_dir()).unwrap();

    let data = server.data_dir().display().to_string();
    let restored = operator.json("restore", &["--data", &data]).await;
    assert_ne!(restored["clusterId"], taken["backup"]["clusterId"]);
    operator.restore_to(&server, &[]).await.failed_with("is not empty");
    server.restart().await;
    assert_ne!(server.token(), token, "admin.token holds a new one");
    assert_eq!(read(&server, "edited").await.unwrap(), b"first");
    let snapshot = server.api().get(&format!("/v1/namespaces/{home}/snapshot")).await.ok();
    server.api().get(snapshot["pages"][0].as_str().unwrap()).await.ok();

    // Past the seq of the lost cursor, so that only its era can tell.
    for n in 0..8 {
        put(&server, &format!("since/{n}"), "").await;
    }
    let api = server.api().with_token(Some(&token));
    let changes = async |cursor: &serde_json::Value| {
        let cursor = cursor.as_str().unwrap();
        api.get(&format!("/v1/changes?namespaceId={home}&cursor={cursor}")).await
    };
    changes(&before).await.ok();
    changes(&after).await.problem(410, "cursor_diverged");

    sync(&x).await;
    sync(&y).await;
    let fresh = server.device();
    sync(&fresh).await;
    assert!(fresh.read("d/large") == noise(1, 5 * MIB));
    assert!(fresh.read("d/new/from-x") == noise(2, MIB));
    assert_eq!(fresh.read("d/from-y"), b"y");
    let mut edited = fresh.names("d").into_iter().filter(|name| name.starts_with("edited"));
    assert!(edited.any(|name| fresh.read(format!("d/{name}")) == b"second"));
    assert_eq!(fresh.names("d"), y.names("d"));
    fresh.ok(&["admin", "verify"]).await;
}

#[tokio::test]
async fn a_backup_a_prune_and_a_restore_in_a_bucket_each_go_on_after_a_crash() {
    let (mut server, garage) = tokio::join!(Server::start(), Garage::start());
    let proxy = Proxy::to(garage.address()).await;
    let operator = Operator::with_bucket(&server, &garage, &proxy);
    let content = |n: u64| noise(n, 100_000);
    put(&server, "0", content(0)).await;
    operator.run("backup", &[]).await.ok();
    for n in 1..30 {
        put(&server, &n.to_string(), content(n)).await;
    }

    let mut held = proxy.inject_after(25, "PUT", Fault::HoldRequest(0));
    let mut first = operator.device.spawn(&operator.args("backup", &[]));
    held.sprung().await;
    first.kill();
    server.kill();
    drop(held);
    assert_eq!(operator.ids().await, ["1"]);
    server.restart().await;
    let second = operator.json("backup", &[]).await;
    assert!((1..15).contains(&second["copiedPacks"].as_u64().unwrap()), "{second}");

    // The server dies as it is about to sweep, having withdrawn backup 1.
    let mut held = proxy.inject("GET /backups/3", Fault::HoldRequest(0));
    let mut pruning = operator.device.spawn(&operator.args("backup", &["--keep", "2"]));
    held.sprung().await;
    let mut sweeping = proxy.inject_after(1, "POST", Fault::HoldRequest(0));
    held.release();
    sweeping.sprung().await;
    pruning.kill();
    server.kill();
    drop(sweeping);
    assert_eq!(operator.ids().await, ["2", "3"]);

    let mut restored = Server::builder().stopped();
    let data = restored.data_dir().display().to_string();
    let mut held = proxy.inject_after(28, "GET", Fault::HoldRequest(0));
    let mut first = operator.device.spawn(&operator.args("restore", &["--data", &data]));
    held.sprung().await;
    operator.restore_to(&restored, &[]).await.failed_with("another restore is writing");
    first.kill();
    drop(held);
    restored.launch().wait().await.failed_with("is unfinished");
    let finished = operator.json("restore", &["--data", &data, "--backup", "2"]).await;
    assert!(finished["contentBytes"].as_u64() < Some(25 * 100_000), "{finished}");
    restored.restart().await;
    for n in 0..30 {
        assert!(read(&restored, &n.to_string()).await == Some(content(n)), "{n}");
    }

    server.restart().await;
    let last = operator.json("backup", &["--keep", "1"]).await;
    assert_eq!(last["pruned"]["removedBackups"], json!(["2", "3"]));
    let secret = garage.env().into_iter().find(|(name, _)| name.contains("SECRET")).unwrap().1;
    assert!(!server.log().contains(&secret) && !server.log().contains("at noon"));
}

#[tokio::test]
async fn a_cluster_is_backed_up_through_any_node_and_comes_back_as_a_cluster() {
    let mut cluster = Cluster::of(3).await;
    let admin = cluster[0].device();
    admin.ok(&["cluster", "grow", "--shards", "2"]).await;
    cluster.settled().await;
    let names = ["a", "b", "c"];
    for name in names {
        admin.ok(&["namespace", "add", name]).await;
        admin.write(name, name);
        admin.ok(&["put", name, "file", "--namespace", name]).await;
    }
    // A shard has three copies, so of four nodes one lacks it.
    cluster.join(|builder| builder).await;
    let status = cluster.settled().await;
    let voters = status["shards"][0]["voters"].as_array().unwrap();
    let mut ids = status["nodes"].as_array().unwrap().iter().map(|node| &node["id"]);
    let outsider = cluster.position(&status, ids.find(|id| !voters.contains(id)).unwrap());
    let operator = Operator::of(&cluster[outsider]);
    operator.run("backup", &[]).await.ok();
    let token = cluster[0].token().to_owned();
    drop(cluster);

    let store = format!("file://{}", operator.device.path("store").display());
    let base = Server::builder().flag("--store", &store);
    let mut first = base.clone().stopped();
    operator.restore_to(&first, &["--store", &store]).await.ok();
    first.restart().await;
    let mut cluster = Cluster::of(1).await;
    cluster.nodes[0] = first;
    for _ in 0..2 {
        let joining = base.clone().flag("--join", &cluster.invite().await).token(&token);
        cluster.nodes.push(joining.start().await);
    }
    cluster.assert_replicas_agree().await;
    cluster[0].kill();
    for name in names {
        assert_eq!(cluster[2].device().ok(&["get", "file", "-", "--namespace", name]).await, name);
    }
}

#[tokio::test]
async fn a_shared_folder_comes_back_once_and_mounted() {
    let server = Server::start().await;
    let operator = Operator::of(&server);
    put(&server, "team/file", "content").await;
    server.device().ok(&["share", "add", "team"]).await;
    operator.json("backup", &[]).await;
    let restored = operator.restore(&[]).await;
    assert_eq!(restored.device().ok(&["ls", "-r"]).await, "team/\nteam/file\n");
    assert_eq!(restored.device().json(&["ls"]).await["entries"][0]["kind"], "mount");
    operator.run("export", &["out"]).await.ok();
    assert_eq!(operator.device.read("out/admin/team/file"), b"content");
}
