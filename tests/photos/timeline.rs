//! Clusters and versions, as the tree changes and as nodes come and go.

use std::io::Read;

use reqwest::Method;

use super::*;
use crate::harness::{Cluster, Reply, wait_until};

#[tokio::test]
async fn the_timeline_follows_edits_moves_deletes_and_restores() {
    let server = Server::start().await;
    let owner = Owner::of(&server).await;
    let put = owner.put("trip/a.jpg", jpeg(32, 16, Some("2021:03:04 10:00:00"), None, 6)).await;
    owner.put("trip/day/b.jpg", dated("2021:03:05 10:00:00")).await;
    owner.put("c.jpg", dated("2021:04:01 10:00:00")).await;
    let index = owner.counts(3).await;
    let first = &index["clusters"][0];
    assert_eq!(
        json!([first["from"], first["to"], first["photosCount"]]),
        json!(["2021-03-04T10:00:00", "2021-03-05T10:00:00", 2])
    );
    let cluster = format!("photos/clusters/{}", text(&first["id"]));
    let photos = owner.get(&cluster).await;
    let (photo, entry) = (&photos["photos"][0], owner.get("entries/trip/a.jpg").await);
    assert_eq!(names(&photos), ["a.jpg", "b.jpg"]);
    assert_eq!(
        json!([photo["fileId"], photo["manifestHash"], photo["width"], photo["height"]]),
        json!([put["fileId"], entry["manifestHash"], 32, 16])
    );
    assert_eq!(names(&owner.get(&format!("{cluster}?from=2021-03-05")).await), ["b.jpg"]);
    assert_eq!(names(&owner.get("photos?from=2021-03-05&to=2021").await), ["b.jpg", "c.jpg"]);
    owner.api.get(&owner.route("photos?from=04/03/2021")).await.problem(400, "invalid_request");
    owner.api.get(&owner.route("photos?from=2022&to=2021")).await.problem(400, "invalid_request");

    owner.ok("mv trip holiday").await;
    owner.put("c.jpg", dated("2020:01:01 10:00:00")).await;
    owner.shows(&["c.jpg", "a.jpg", "b.jpg"]).await;
    let deltas = owner.get(&format!("photos/deltas?since={}", index["version"])).await;
    let kinds = Vec::from_iter(list(&deltas["deltas"]).iter().map(|it| text(&it["kind"])));
    assert_eq!(kinds, ["deleted", "created"], "a folder's move changes nothing");

    owner.ok("rm -r holiday").await;
    owner.shows(&["c.jpg"]).await;
    owner.api.get(&owner.route(&cluster)).await.problem(404, "not_found");
    owner.ok("restore holiday").await;
    owner.ok("mv c.jpg c.txt").await;
    owner.ok("mv holiday/a.jpg z.jpeg").await;
    owner.shows(&["z.jpeg", "b.jpg"]).await;
    owner.ok("admin verify").await;
}

#[tokio::test]
async fn a_burst_is_few_deltas_and_comes_in_pages_or_whole() {
    let server = Server::start().await;
    let owner = Owner::of(&server).await;
    owner.fill((0..2000).map(|number| format!("burst/2021-03-04 n{number:04}"))).await;
    let index = owner.counts(2000).await;
    assert_eq!(list(&owner.get("photos/deltas").await["deltas"]).len(), 1);
    let cluster = owner.route(&format!("photos/clusters/{}", text(&index["clusters"][0]["id"])));
    let whole = owner.api.get(&cluster).await.ok();
    let first = owner.api.get("/v1/photos?limit=1500").await.ok();
    let rest = owner.api.get(&format!("/v1/photos?page={}", text(&first["nextPage"]))).await.ok();
    assert_eq!(
        ([names(&first), names(&rest)].concat(), &rest["nextPage"]),
        (names(&whole), &Value::Null)
    );
    assert_eq!(names(&whole).len(), 2000);

    let packed =
        Reply::to(owner.api.request(Method::GET, &cluster).header("accept-encoding", "gzip")).await;
    let mut json = Vec::new();
    flate2::read::GzDecoder::new(&packed.body[..]).read_to_end(&mut json).unwrap();
    assert!(
        serde_json::from_slice::<Value>(&json).unwrap() == whole
            && packed.body.len() < json.len() / 5
    );
}

#[tokio::test]
async fn sharing_a_folder_takes_nothing_out_of_ones_timeline() {
    let server = Server::start().await;
    let (ann, bob) = (Owner::named(&server, "ann").await, Owner::named(&server, "bob").await);
    for (path, day) in [("a.jpg", 1), ("team/b.jpg", 2), ("c.jpg", 3), ("team/d.jpg", 20)] {
        ann.put(path, dated(&format!("2021:03:{day:02} 10:00:00"))).await;
    }
    let before = ann.counts(4).await;
    let known = bob.api.get("/v1/photos/timelines").await.ok()["version"].take();
    let shared = ann.json("share add team bob").await;
    ann.counts(2).await;
    ann.shows(&["a.jpg", "b.jpg", "c.jpg", "d.jpg"]).await;
    let index = ann.api.get("/v1/photos/clusters").await.ok();
    assert_eq!((&index["months"], list(&index["clusters"]).len()), (&before["months"], 2));
    let cluster = format!("/v1/photos/clusters/{}", text(&index["clusters"][0]["id"]));
    assert_eq!(names(&ann.api.get(&cluster).await.ok()), ["a.jpg", "b.jpg", "c.jpg"]);
    assert_eq!(names(&bob.api.get(&cluster).await.ok()), [""; 0]);

    let (poll, accept) = (
        format!("/v1/photos/timelines?since={known}&wait=300"),
        format!("share accept {}", text(&shared["namespaceId"])),
    );
    let (woken, _) = tokio::join!(bob.api.get(&poll), bob.ok(&accept));
    assert_ne!(woken.ok()["version"], known);
    assert_eq!(names(&bob.json("photos list").await), ["b.jpg", "d.jpg"]);
    ann.ok("share remove team bob").await;
    assert_eq!(names(&bob.json("photos list").await), [""; 0]);
}

#[tokio::test]
async fn a_rebuild_reads_again_what_was_damaged_and_moves_no_version_for_the_rest() {
    let server = Server::builder().env("TIDEMARK_SEARCH", "false").start().await;
    let owner = Owner::of(&server).await;
    let content = dated("2021:03:04 10:00:00");
    owner.put("a", content.clone()).await;
    stored(&server, "packs").iter().for_each(|pack| std::fs::write(pack, "damaged").unwrap());
    owner.ok("mv a a.jpg").await;
    assert_eq!(owner.shows(&["a.jpg"]).await["photos"][0]["dateSource"], "mtime");
    owner.put("healed", content).await;
    owner.ok("admin index rebuild").await;
    assert_eq!(owner.get("photos").await["photos"][0]["takenAt"], "2021-03-04T10:00:00");

    let before = owner.get("photos/clusters").await;
    owner.ok("admin index rebuild").await;
    assert_eq!(owner.get("photos/clusters").await, before);
}

#[tokio::test]
async fn a_load_after_a_crash_drops_what_was_deleted_meanwhile() {
    let mut server = Server::start().await;
    let owner = Owner::of(&server).await;
    owner.put("a.jpg", dated("2021:03:04 10:00:00")).await;
    owner.put("b", dated("2021:03:05 10:00:00")).await;
    owner.counts(1).await;
    // With no store it cannot get past this commit, and it has saved no checkpoint yet.
    let (store, away) = (server.data_dir().join("store"), server.data_dir().join("away"));
    std::fs::rename(&store, &away).unwrap();
    let ops =
        json!([{"op": "move", "path": "b", "to": "b.jpg"}, {"op": "delete", "path": "a.jpg"}]);
    owner.api.post(&owner.route("commit"), json!({"ops": ops})).await.ok();
    let is_stuck = |it: &Value| it["consumer"] == "photos" && it["error"].is_string();
    owner.when("/v1/admin/index", |status| list(&status["consumers"]).iter().any(is_stuck)).await;
    server.kill();
    std::fs::rename(away, store).unwrap();
    server.restart().await;
    Owner::of(&server).await.shows(&["b.jpg"]).await;
}

#[tokio::test]
async fn the_long_poll_takes_in_a_namespace_that_is_made_while_it_waits() {
    let server = Server::start().await;
    let owner = Owner::of(&server).await;
    let add = async {
        wait_until("the poll to wait", async || {
            server.metric("tidemark_long_polls", &[]).await == Some(1.0)
        })
        .await;
        owner.ok("namespace add new").await;
        owner.device.write("a.jpg", dated("2021:03:04 10:00:00"));
        owner.ok("put a.jpg --namespace new").await;
    };
    let (woken, ()) = tokio::join!(owner.api.get("/v1/photos/timelines?since=0&wait=300"), add);
    assert_eq!(woken.ok()["timelines"][1]["photosCount"], 1);
}

#[tokio::test]
async fn every_node_gives_one_version_and_a_new_leader_goes_on() {
    let mut cluster = Cluster::of(3).await;
    let mut owners = Vec::new();
    for node in &cluster.nodes {
        owners.push(Owner::of(node).await);
    }
    let poll = owners[1].route("photos/deltas?since=0&wait=300");
    let (woken, _) = tokio::join!(
        owners[1].api.get(&poll),
        owners[0].put("a.jpg", dated("2021:03:04 10:00:00"))
    );
    let woken = woken.ok();
    assert_eq!(names(&woken["deltas"][0]), ["a.jpg"]);
    for owner in &owners {
        assert_eq!(owner.get("photos/clusters").await["version"], woken["version"]);
    }
    let snapshot = owners[0].get("photos/snapshot").await;
    let page = format!("photos/snapshots/{}/pages/0", text(&snapshot["snapshotId"]));

    let leader = cluster.leader().await;
    cluster.nodes[leader].kill();
    let survivor = &owners[(leader + 1) % 3];
    survivor.device.write("b.jpg", dated("2021:03:05 10:00:00"));
    survivor.ok("put b.jpg").await;
    survivor.counts(2).await;
    assert_eq!(survivor.get(&page).await["deltas"], woken["deltas"]);
    let deltas = survivor.get(&format!("photos/deltas?since={}", snapshot["version"])).await;
    assert_eq!(
        (&deltas["deltas"][0]["kind"], names(&deltas["deltas"][0])),
        (&json!("changed"), vec!["b.jpg"])
    );
    cluster.nodes[leader].restart().await;
    cluster.assert_replicas_agree().await;
}
