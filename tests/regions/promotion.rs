//! Losing a region, the witness, or both; and an old home's return.

use std::time::{Duration, Instant};

use rustix::process::Signal;
use serde_json::json;

use super::{Drive, Regions, each, level, status_where, text};
use crate::harness::photos::jpeg;
use crate::harness::wait_until;

/// Longer than a lease.
const OUTAGE: Duration = Duration::from_secs(5);

#[tokio::test]
async fn what_an_old_home_never_shipped_comes_back_when_it_does() {
    let mut regions = Regions::start().await;
    let (drive, thief) =
        (Drive::of_admin(&regions.east).await, Drive::of_new_user(&regions.east, "eve").await);
    for path in ["edited", "contested.txt", "deleted", "kept", "folder/moved"] {
        drive.put(path, "before").await;
    }
    regions.level().await;

    regions.west.kill();
    drive.put("edited", "once").await;
    drive.put("edited", "twice").await;
    drive.put("contested.txt", "a walrus in the east").await;
    let photo = drive.put("new/a.jpg", jpeg(32, 16, Some("2021:03:04 10:11:12"), None, 1)).await;
    let album = drive.post("albums", json!({"name": "Trip"})).await.ok();
    drive
        .post(
            &format!("/v1/albums/{}/photos", text(&album["albumId"])),
            json!({"add": [photo["fileId"]]}),
        )
        .await
        .ok();
    drive.put("brief/file", "made and deleted").await;
    let deletes = ["deleted", "kept", "brief"].map(|path| json!({"op": "delete", "path": path}));
    drive.commit(json!(deletes)).await;
    let last = drive.commit(json!([{"op": "move", "path": "folder", "to": "renamed"}])).await;
    let (ann, extra) =
        (Drive::of_new_user(&regions.east, "ann").await, drive.sibling("extra").await);
    ann.put("hers", "of the east's ann").await;
    extra.put("file", "in a new namespace").await;
    regions.east.device().ok(&["admin", "user", "disable", "eve"]).await;
    regions.east.kill();

    regions.west.restart().await;
    let (operator, there) = (regions.west.device(), drive.at(&regions.west));
    let promotion = operator.json(&["region", "promote", "west"]).await;
    assert_eq!((&promotion["promoted"], &promotion["epoch"]), (&json!(true), &json!(2)));
    assert!(
        promotion["wholeUntil"].is_string() && promotion["missing"]["seconds"].as_f64() > Some(0.0)
    );
    assert!(operator.ok(&["region", "promote"]).await.contains("already"));
    let changes = format!("/v1/changes?namespaceId={}&cursor={}", drive.id, text(&last["cursor"]));
    there.get(&changes).await.problem(410, "cursor_diverged");
    there.put("contested.txt", "in the west").await;
    there.put("kept", "edited in the west").await;
    Drive::of_new_user(&regions.west, "ann").await;
    thief.at(&regions.west).get("/v1/me").await.ok();

    regions.east.restart().await;
    assert_ne!(drive.try_put("late", "x").await.status / 100, 2);
    regions.assert_alike(&drive).await;
    drive.try_put("late", "x").await.problem(307, "wrong_region");
    let names = there.names("").await;
    assert_eq!(names[1..], ["contested.txt", "edited", "kept", "new", "renamed"]);
    assert!(
        names[0].starts_with("contested (") && names[0].contains("conflicted copy"),
        "{names:?}"
    );
    let contents = [
        (&*names[0], "a walrus in the east"),
        ("contested.txt", "in the west"),
        ("edited", "twice"),
    ];
    for (path, content) in
        contents.into_iter().chain([("kept", "edited in the west"), ("renamed/moved", "before")])
    {
        assert_eq!(there.read(path).await, content);
    }
    assert_eq!(there.get("versions/edited").await.ok()["versions"].as_array().unwrap().len(), 3);
    assert!(each(&there.get("trash").await.ok()["entries"], "path").contains(&"brief/file"));
    assert_eq!(ann.at(&regions.west).get("content/hers").await.text(), "of the east's ann");
    assert!(
        text(&ann.at(&regions.west).get("/v1/me").await.ok()["name"]).starts_with("ann (recovered")
    );
    assert_eq!(extra.at(&regions.west).get("content/file").await.text(), "in a new namespace");
    thief.at(&regions.west).get("/v1/me").await.problem(401, "unauthorized");

    // Both regions' views follow, the old home's after it has gone back to the fork.
    let album = there.get("albums").await.ok();
    let members = format!("/v1/albums/{}/photos", text(&album["albums"][0]["albumId"]));
    for drive in [&there, &drive] {
        wait_until("search and the timeline to follow", async || {
            each(&drive.stale("/v1/search?q=walrus").await.ok()["hits"], "path") == [&names[0]]
                && each(&drive.stale(&members).await.ok()["photos"], "name") == ["a.jpg"]
                && drive.stale("photos/clusters").await.ok()["clusters"][0]["photosCount"] == 1
        })
        .await;
    }
    operator.ok(&["region", "handover"]).await;
    drive.put("late", "back in the east").await;
    regions.assert_alike(&extra).await;
}

#[tokio::test]
async fn a_share_that_ended_in_the_tail_comes_back_with_what_was_written_in_it() {
    let mut regions = Regions::start().await;
    let drive = Drive::of_admin(&regions.east).await;
    drive.put("team/early", "before the share").await;
    regions.west.kill();
    let job = drive.job(json!({"kind": "share", "path": "team"})).await;
    let shared = Drive { id: text(&job["toNamespaceId"]).to_owned(), ..drive.clone() };
    shared.put("late", "after the share").await;

    // It wakes believing that it is the home, and ships its tail to a region that has replaced it.
    regions.east.process().signal(Signal::STOP);
    regions.west.restart().await;
    regions.west.device().ok(&["region", "promote"]).await;
    regions.hide_witness(true);
    regions.east.process().signal(Signal::CONT);
    status_where(&regions.east, "it to give way", |status| status["epoch"] == 2).await;
    regions.hide_witness(false);
    regions.assert_alike(&shared).await;
    let there = drive.at(&regions.west);
    assert_eq!(there.get("content/team/early").await.text(), "before the share");
    assert_eq!(there.get("content/team/late").await.text(), "after the share");
}

#[tokio::test]
async fn devices_find_the_new_home_and_upload_what_it_lacks() {
    let mut regions = Regions::start().await;
    let (running, resting) = (regions.east.device(), regions.east.device());
    running.write("d/old", "shipped");
    let _daemon = running.spawn(&["sync", "d"]);
    let drive = Drive::of_admin(&regions.east).await;
    wait_until("the first file", async || drive.names("").await == ["old"]).await;
    resting.ok(&["sync", "d", "--once"]).await;
    regions.level().await;

    regions.west.kill();
    resting.write("d/of-the-resting", "not shipped");
    resting.ok(&["sync", "d", "--once"]).await;
    running.write("draft", "not shipped either");
    std::fs::rename(running.path("draft"), running.path("d/of-the-running")).unwrap();
    wait_until("both files", async || drive.names("").await.len() == 3).await;
    regions.east.kill();
    regions.west.restart().await;
    regions.west.device().ok(&["region", "promote"]).await;

    let (there, all) = (drive.at(&regions.west), ["of-the-resting", "of-the-running", "old"]);
    wait_until("the running sync to upload", async || {
        there.names("").await.contains(&all[1].into())
    })
    .await;
    resting.ok(&["sync", "d", "--once"]).await;
    assert_eq!(there.names("").await, all);
    assert_eq!(resting.names("d")[1..], all);
    // The old home's tail then has nothing new to bring.
    regions.east.restart().await;
    regions.assert_alike(&drive).await;
    assert_eq!(there.names("").await, all);
}

#[tokio::test]
async fn a_home_that_wakes_from_a_pause_answers_nothing() {
    let mut regions = Regions::start().await;
    let drive = Drive::of_admin(&regions.east).await;
    let keyed = json!({"idempotencyKey": "k", "ops": [{"op": "mkdir", "path": "once"}]});
    drive.post("commit", keyed.clone()).await.ok();
    regions.level().await;
    regions.east.process().signal(Signal::STOP);
    let operator = regions.west.device();
    let twice =
        tokio::join!(operator.json(&["region", "promote"]), operator.json(&["region", "promote"]));
    assert_eq!((&twice.0["epoch"], &twice.1["epoch"]), (&json!(2), &json!(2)));

    // It cannot even find out.
    regions.west.kill();
    regions.hide_witness(true);
    regions.east.process().signal(Signal::CONT);
    let feed = format!("/v1/changes?namespaceId={}", drive.id);
    let token = drive.post("/v1/me/tokens", json!({"device": "new"}));
    let replies =
        tokio::join!(drive.try_put("x", "x"), drive.get(&feed), drive.post("commit", keyed), token);
    for reply in <[_; 4]>::from(replies) {
        reply.problem(503, "unavailable");
    }
    regions.hide_witness(false);
    status_where(&regions.east, "it to give way", |status| status["epoch"] == 2).await;
    drive.try_put("x", "x").await.problem(307, "wrong_region");
}

#[tokio::test]
async fn writes_go_on_without_the_standby_or_the_witness_but_not_without_both() {
    let mut regions = Regions::start().await;
    let drive = Drive::of_admin(&regions.east).await;
    let write_through_an_outage = async || {
        let (began, mut count) = (Instant::now(), 0);
        while began.elapsed() < OUTAGE {
            count += 1;
            drive.put("file", count.to_string()).await;
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };
    regions.hide_witness(true);
    regions.west.device().run(&["region", "promote"]).await.failed_with("cannot be fenced");
    write_through_an_outage().await;
    assert!(regions.east.device().ok(&["region", "status"]).await.contains("UNREACHABLE"));
    regions.hide_witness(false);
    level(&regions.east).await;

    regions.west.kill();
    write_through_an_outage().await;
    Drive::of_new_user(&regions.east, "ann").await.put("file", "x").await;
    regions
        .east
        .device()
        .env("TIDEMARK_PATIENCE", "0s")
        .run(&["region", "handover"])
        .await
        .failed_with("other region");

    regions.hide_witness(true);
    wait_until("the lease to end", async || drive.try_put("file", "x").await.status == 503).await;
    regions.west.restart().await;
    wait_until("a new lease", async || drive.try_put("file", "y").await.status / 100 == 2).await;
}

#[tokio::test]
async fn a_promotion_that_has_claimed_its_epoch_is_finished_after_a_crash() {
    let mut regions = Regions::start().await;
    let (drive, operator) = (Drive::of_admin(&regions.east).await, regions.west.device());
    operator.run(&["region", "promote", "east"]).await.failed_with("this region is \"west\"");
    let both = format!("{},{}", regions.east.url(), regions.west.url());
    regions
        .west
        .device()
        .env("TIDEMARK_URL", &both)
        .run(&["region", "promote"])
        .await
        .failed_with("both regions");

    let mut promote = operator.spawn(&["region", "promote"]);
    let is_claimed = || {
        walkdir::WalkDir::new(&regions.witness)
            .into_iter()
            .flatten()
            .any(|it| it.file_name() == "epoch-2")
    };
    wait_until("the claim", async || is_claimed()).await;
    promote.kill();
    regions.west.kill();
    status_where(&regions.east, "the old home to give way", |status| status["epoch"] == 2).await;

    regions.west.restart().await;
    assert_eq!(operator.json(&["region", "promote"]).await["epoch"], 2);
    drive.at(&regions.west).put("file", "x").await;
    regions.assert_alike(&drive).await;
}
