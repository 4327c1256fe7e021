//! Many backups: what each adds, pruning, races, and the schedule.

use std::fs;
use std::path::PathBuf;

use futures::future::join_all;
use serde_json::json;

use super::{Operator, PASSPHRASE, files, put, read};
use crate::harness::{Cluster, Device, Fault, Garage, Proxy, Server, noise, wait_until};

const LAST_SUCCESS: &str = "tidemark_backup_last_success_seconds";
const FAILURES: &str = "tidemark_backup_failures_total";

#[tokio::test]
async fn a_second_backup_adds_little_and_the_first_can_still_be_chosen() {
    let server = Server::start().await;
    let operator = Operator::of(&server);
    for n in 0..8000 {
        let name = hex::encode(noise(n, 100));
        operator.device.write(format!("d/{}/{name}", n / 100), &name);
    }
    operator.device.ok(&["put", "d"]).await;
    let first = operator.json("backup", &[]).await;
    put(&server, "later", "later").await;
    let second = operator.json("backup", &[]).await;
    assert_eq!(second["copiedPacks"], 1);
    let metadata = |report: &serde_json::Value| report["metadataBytes"].as_u64().unwrap();
    assert!(metadata(&second) < metadata(&first) / 5, "{first} {second}");

    assert_eq!(operator.json("export", &["old", "--backup", "1"]).await["files"], 8000);
    assert_eq!(read(&operator.restore(&["--backup", "1"]).await, "later").await, None);
}

#[tokio::test]
async fn backups_and_prunes_at_once_leave_each_listed_backup_whole() {
    let servers = join_all([(); 3].map(|()| Server::start())).await;
    let mut operators = Vec::from_iter(servers.iter().map(Operator::of));
    let place = operators[0].place.clone();
    for (n, operator) in operators.iter_mut().enumerate() {
        operator.place = place.clone();
        put(&servers[n], "file", noise(n as u64, 1000)).await;
    }
    let twice = operators.iter().chain(&operators);
    join_all(twice.map(async |operator| operator.run("backup", &["--keep", "1"]).await.ok())).await;
    let operator = &operators[0];
    assert_eq!(operator.ids().await.len(), 3, "each cluster prunes only its own");

    let backups = join_all(operators.iter().map(async |it| it.run("backup", &[]).await.ok()));
    let prunes = [(); 2].map(async |()| operator.run("backup prune", &["--keep", "2"]).await.ok());
    tokio::join!(backups, join_all(prunes));
    for id in operator.ids().await {
        assert_eq!(operator.json("export", &[&id, "--backup", &id]).await["files"], 1);
    }

    operator.run("backup prune", &["--keep", "1"]).await.ok();
    let clusters = operator.listed("clusterId").await;
    assert_eq!(clusters.len(), 3, "each cluster keeps its newest");
    operator.run("backup prune", &["--retire", &clusters[0], "--retire", &clusters[2]]).await.ok();
    assert_eq!(operator.objects("content").len(), 2, "one pack, and the marker");
    assert_eq!((operator.objects("backups").len(), operator.objects("locks").len()), (1, 0));
    assert_eq!(operator.json("export", &["last"]).await["files"], 1);
    let again = operator.json("backup prune", &["--keep", "1"]).await;
    assert_eq!(again, json!({"removedBackups": [], "deletedObjects": 0, "deletedBytes": 0}));
}

#[tokio::test]
async fn the_empty_cluster_that_follows_a_lost_disk_does_not_pass_for_the_old_one() {
    let mut server = Server::start().await;
    let operator = Operator::of(&server);
    put(&server, "file", "file").await;
    operator.run("backup", &[]).await.ok();
    server.kill();
    let empty = Server::start().await;
    let operator = Operator { place: operator.place.clone(), ..Operator::of(&empty) };
    operator.run("backup", &[]).await.ok();

    operator.run("backup prune", &["--keep", "1"]).await.ok();
    let [old, new] = &operator.listed("clusterId").await[..] else { panic!("both stay") };
    let said = operator.run("restore", &[]).await.failed_with("choose one with --backup: 1 (");
    assert!(said.contains(old) && said.contains(new), "{said}");
    let both = ["--retire", old, "--retire", new];
    operator.run("backup prune", &both).await.failed_with("no backup would be left");
    operator.run("backup prune", &["--retire", new]).await.ok();
    operator.run("backup prune", &["--retire", new]).await.failed_with("there is no backup of");
    assert_eq!(read(&operator.restore(&[]).await, "file").await.unwrap(), b"file");
}

#[tokio::test]
async fn a_backup_with_variables_of_its_own_never_takes_the_stores() {
    let garage = Garage::start().await;
    let builder = Server::builder().store(&garage).env("TIDEMARK_BACKUP_AWS_REGION", "elsewhere");
    let server = builder.start().await;
    let operator =
        Operator { place: format!("{}/vault", garage.store_url()), ..Operator::of(&server) };
    operator.run("backup", &[]).await.failed_with("needs AWS_ACCESS_KEY_ID");
}

#[tokio::test]
async fn a_schedule_waits_for_its_folder_and_prunes() {
    let device = Device::default().env("TIDEMARK_BACKUP_PASSPHRASE", PASSPHRASE);
    let operator = Operator { place: device.path("vault").display().to_string(), device };
    let builder = Server::builder()
        .env("TIDEMARK_BACKUP", &operator.place)
        .env("TIDEMARK_BACKUP_EVERY", "1s")
        .env("TIDEMARK_BACKUP_KEEP", "1");
    builder.clone().stopped().launch().wait().await.failed_with("needs backup_passphrase_file");
    operator.device.write("secret", format!("{PASSPHRASE}\r\n"));
    let file = operator.device.path("secret").display().to_string();
    let mut server = builder.env("TIDEMARK_BACKUP_PASSPHRASE_FILE", &file).start().await;

    wait_until("a failure", async || server.metric(FAILURES, &[]).await > Some(0.0)).await;
    assert_eq!(server.metric(LAST_SUCCESS, &[]).await, Some(0.0));
    assert!(server.log().contains("mount it, or make it"));
    put(&server, "file", "file").await;
    fs::create_dir(&operator.place).unwrap();
    wait_until("a success", async || server.metric(LAST_SUCCESS, &[]).await > Some(0.0)).await;
    let first = operator.device.path("vault/tidemark-backup/backups/1");
    wait_until("the first to be pruned", async || !first.exists()).await;
    server.terminate().await;
    assert_eq!(operator.json("export", &["out"]).await["files"], 1);
}

#[tokio::test]
async fn one_node_keeps_the_schedule_and_its_heir_knows_when_the_last_backup_was() {
    let device = Device::default().env("TIDEMARK_BACKUP_PASSPHRASE", PASSPHRASE);
    let operator = Operator { place: device.path("").display().to_string(), device };
    let base = Server::builder()
        .env("TIDEMARK_BACKUP", &operator.place)
        .env("TIDEMARK_BACKUP_PASSPHRASE", PASSPHRASE);
    let mut cluster = Cluster::with(base, 3).await;
    let last = async |node: &Server| node.metric(LAST_SUCCESS, &[]).await.unwrap();
    wait_until("the first backup", async || last(&cluster[0]).await > 0.0).await;
    let time = last(&cluster[0]).await;
    wait_until("its end", async || operator.objects("locks").is_empty()).await;
    cluster[0].terminate().await;
    wait_until("an heir", async || last(&cluster[1]).await.max(last(&cluster[2]).await) == time)
        .await;
    assert_eq!(operator.ids().await, ["1"]);
}

#[tokio::test]
async fn collection_may_delete_packs_that_a_backup_has_yet_to_copy() {
    let builder =
        Server::builder().env("TIDEMARK_RETENTION", "1ms").env("TIDEMARK_GC_GRACE", "1ms");
    let (server, garage) = tokio::join!(builder.start(), Garage::start());
    let proxy = Proxy::to(garage.address()).await;
    let operator = Operator::with_bucket(&server, &garage, &proxy);
    operator.run("backup", &[]).await.ok();
    for n in 0..10 {
        operator.device.write(format!("d/{n}"), noise(n, 10_000));
    }
    operator.device.ok(&["put", "d"]).await;
    let (store, is_pack) =
        (server.data_dir().join("store"), |it: &PathBuf| !it.ends_with("marker"));
    let packs = Vec::from_iter(files(&store).into_iter().filter(is_pack));

    // The backup has its view when it asks whether the bucket has a pack.
    let route = format!("HEAD /{}", packs[0].file_name().unwrap().display());
    let mut held = proxy.inject(&route, Fault::HoldRequest(0));
    let (taken, ()) = tokio::join!(operator.json("backup", &[]), async {
        held.sprung().await;
        for n in 1..10 {
            operator.device.ok(&["rm", &format!("d/{n}")]).await;
        }
        let is_gone = async || {
            operator.device.ok(&["admin", "gc"]).await;
            packs.iter().any(|pack| !pack.exists())
        };
        wait_until("a pack to be collected", is_gone).await;
        held.release();
    });
    assert_eq!(taken["backup"]["damagedPacks"], 0);
    let restored = operator.restore(&[]).await;
    assert!(read(&restored, "d/0").await == Some(noise(0, 10_000)));
    assert_eq!(read(&restored, "d/1").await, None);
    restored.device().ok(&["admin", "verify"]).await;
}
