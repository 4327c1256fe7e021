//! Planned changes of home, and life with a home in each region.

use serde_json::json;

use super::{Drive, Regions, level, text};
use crate::harness::{Cluster, MIB, Server, noise, wait_until};

#[tokio::test]
async fn a_handover_under_load_loses_nothing_and_cursors_and_keys_go_on() {
    let regions = Regions::start().await;
    let (east, west) = (&regions.east, &regions.west);
    let (drive, stays) = (Drive::of_admin(east).await, Drive::of_new_user(east, "ann").await);
    let keyed = json!({"idempotencyKey": "k", "ops": [{"op": "mkdir", "path": "once"}]});
    let answer = drive.post("commit", keyed.clone()).await.ok();

    // Each device knows only the first region.
    let (writer, reader) = (east.device(), east.device());
    let _daemons = [writer.spawn(&["sync", "d"]), reader.spawn(&["sync", "d"])];
    let (client, namespace, done) = (east.client(), east.home().await, std::cell::Cell::new(false));
    let writes = async {
        let mut written = 0;
        while !done.get() {
            let ops = json!({"ops": [{"op": "mkdir", "path": format!("load/{written}")}]});
            client.commit(namespace, serde_json::from_value(ops).unwrap()).await.unwrap();
            written += 1;
            tokio::time::sleep(std::time::Duration::from_millis(20)).await;
        }
        written
    };
    let moves = async {
        let moved = east.device().json(&["region", "handover", "--namespace", "home"]).await;
        assert_eq!((&moved["to"], &moved["namespaces"]), (&json!("west"), &json!(1)));
        drive.try_put("x", "x").await.problem(307, "wrong_region");
        stays.put("x", "x").await;
        assert_eq!(drive.at(west).post("commit", keyed).await.ok(), answer);
        let changes =
            format!("/v1/changes?namespaceId={}&cursor={}", drive.id, text(&answer["cursor"]));
        drive.at(west).get(&changes).await.ok();
        assert_eq!(east.device().json(&["region", "handover"]).await["namespaces"], 1);
        assert_eq!(east.device().json(&["region", "handover"]).await["namespaces"], 0);
        Drive::of_new_user(west, "bob").await.put("x", "x").await;

        writer.write("draft", "by way of the west");
        std::fs::rename(writer.path("draft"), writer.path("d/file")).unwrap();
        wait_until("the file to arrive", async || reader.path("d/file").exists()).await;
        assert_eq!(
            east.device().json(&["region", "handover", "--to", "EAST"]).await["namespaces"],
            3
        );
        done.set(true);
    };
    let (written, ()) = tokio::join!(writes, moves);

    let last = format!("d/load/{}", written - 1);
    wait_until("all to arrive", async || reader.path(&last).exists()).await;
    assert_eq!(reader.names("d/load").len(), written);
    assert_eq!(reader.names("d"), [".tidemark", "file", "load", "once"]);
    let status = level(east).await;
    assert_eq!((&status["homeNamespaces"], &status["homeToAccounts"]), (&json!(3), &json!(true)));
    regions.assert_alike(&drive).await;
    assert_eq!(east.metric("tidemark_region_recoveries_total", &[]).await, Some(0.0));
}

#[tokio::test]
async fn shares_moves_and_quotas_work_between_namespaces_whose_homes_differ() {
    let regions = Regions::start().await;
    let (east, west) = (&regions.east, &regions.west);
    let ann = Drive::of_new_user(east, "ann").await;
    ann.put("team/plan", "shared").await;
    ann.put("leaving/file", noise(1, 2 * MIB)).await;
    let shared = ann.job(json!({"kind": "share", "path": "team"})).await;
    let team = Drive { id: text(&shared["toNamespaceId"]).to_owned(), ..ann.at(west) };
    east.device().ok(&["region", "handover", "--namespace", &team.id]).await;
    east.device().ok(&["admin", "user", "quota", "ann", "5MiB"]).await;
    regions.level().await;

    // A path through the mount ends in the west, whichever region is asked.
    ann.try_put("team/more", "x").await.problem(307, "wrong_region");
    ann.at(west).put("team/more", "x").await;
    assert_eq!(
        ann.at(west).get("entries/team").await.ok()["children"].as_array().unwrap().len(),
        2
    );

    let leaving = json!({"kind": "move", "path": "leaving", "to": "team/arrived"});
    ann.post("jobs", leaving.clone()).await.problem(307, "wrong_region");
    assert_eq!(ann.at(west).job(leaving).await["state"], "done");
    assert!(team.get("content/arrived/file").await.body == noise(1, 2 * MIB));
    assert_eq!(ann.names("").await, ["team"]);

    ann.put("fits", noise(2, 2 * MIB)).await;
    regions.level().await;
    team.try_put("too-much", noise(3, 2 * MIB)).await.problem(507, "quota_exceeded");

    // One poll hears of both.
    let cursors =
        [ann.put("a", "a").await, team.put("b", "b").await].map(|it| it["cursor"].clone());
    let poll = ann.post("/v1/changes/wait", json!({"cursors": cursors, "wait": 100}));
    let (ready, _) = tokio::join!(poll, team.put("c", "c"));
    assert!(ready.text().contains(&team.id) && !ready.text().contains(&ann.id));
    regions.assert_alike(&team).await;
}

#[tokio::test]
async fn a_handover_that_is_cut_short_is_finished_between_clusters_of_three() {
    let mut east = Cluster::of(3).await;
    east[0].device().ok(&["cluster", "grow", "--shards", "2"]).await;
    let drive = Drive::of_admin(&east[1]).await;
    let mut drives = vec![drive.clone()];
    for index in 0..12 {
        drives.push(drive.sibling(&index.to_string()).await);
        drives[index].put("file", index.to_string()).await;
    }
    let witness = tempfile::TempDir::new().unwrap();
    let ticket = super::invite(&east[2], &witness, "west").await;
    let base = Server::builder().flag("--pair", &ticket).token(east[0].token());
    let west = Cluster::with(base, 3).await;
    level(&west[1]).await;

    let device = east[0].device();
    let mut first = device.spawn(&["region", "handover"]);
    wait_until("the handover to begin", async || {
        east.nodes.iter().any(|it| it.log().contains("handed over"))
    })
    .await;
    first.kill();
    east.nodes.iter_mut().for_each(Server::kill);
    for node in &mut east.nodes {
        node.restart().await;
    }
    device.ok(&["region", "handover"]).await;

    assert_eq!(level(&west[2]).await["homeNamespaces"], drives.len());
    for (index, drive) in drives[..12].iter().enumerate() {
        assert_eq!(drive.at(&west[index % 3]).get("content/file").await.text(), index.to_string());
        drive.at(&west[index % 3]).put("more", "x").await;
    }
    level(&east[1]).await;
    east.assert_replicas_agree().await;
    west.assert_replicas_agree().await;
}
