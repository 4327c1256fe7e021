//! Slips of the user's that must not delete, leak or loop.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::json;

use super::{Pair, daemon, once, status};
use crate::harness::{Fault, Server, wait_until};

async fn names_on_server(pair: &Pair) -> Vec<String> {
    pair.y.ok(&["ls", "-r"]).await.lines().map(str::to_owned).collect()
}

#[tokio::test]
async fn a_confirmation_does_not_cover_what_vanishes_after_it() {
    let mut pair = Pair::start().await;
    pair.x = pair.x.env("TIDEMARK_PATIENCE", "0s");
    (0..150).for_each(|number| pair.x.write(format!("d/big/{number}"), ""));
    let _running = daemon(&pair.x).await;
    let is_pending = async |x: &_, path: &str| {
        status(x).await["pending"].as_array().unwrap().contains(&json!(path))
    };
    pair.server.kill();
    pair.x.write("d/first", "");
    wait_until("the outage", async || status(&pair.x).await["state"] == "offline").await;

    pair.x.ok(&["sync", "d", "--confirm"]).await;
    wait_until("the answer to be taken", async || !pair.x.path("d/.tidemark/answer").exists())
        .await;
    pair.x.write("d/second", "");
    wait_until("a later scan", async || is_pending(&pair.x, "second").await).await;
    fs::remove_dir_all(pair.x.path("d/big")).unwrap();
    pair.server.restart().await;
    wait_until("the hold", async || status(&pair.x).await["held"][0]["path"].is_string()).await;
    assert!(names_on_server(&pair).await.len() > 150);
}

#[tokio::test]
async fn a_folder_cannot_sync_inside_another_of_its_namespace() {
    let pair = Pair::start().await;
    pair.x.write("d/sub/a", "1");
    once(&pair.x).await.ok();
    pair.x.run(&["sync", "d/sub", "--once"]).await.failed_with("inside the other");
    pair.x.ok(&["namespace", "add", "other"]).await;
    pair.x.ok(&["sync", "d/sub", "--once", "--namespace", "other"]).await;
}

#[tokio::test]
async fn a_home_folder_keeps_tidemarks_own_files_to_itself() {
    let server = Server::start().await;
    let home = server.data_dir().parent().unwrap().to_str().unwrap().to_owned();
    let device = server.device().env("HOME", &home);
    device.ok(&["login", server.url()]).await;
    fs::write(format!("{home}/mine"), "1").unwrap();
    device.ok(&["sync", &home, "--once"]).await;
    let listed = device.json(&["ls", "-r"]).await;
    let files =
        listed["entries"].as_array().unwrap().iter().filter(|entry| entry["kind"] == "file");
    assert_eq!(Vec::from_iter(files.map(|entry| &entry["path"])), ["mine"]);
}

#[tokio::test]
async fn a_mirror_that_loses_its_state_is_still_a_mirror() {
    let pair = Pair::start().await;
    pair.x.ok(&["sync", "d", "--once", "--mode", "mirror"]).await;
    pair.x.write("d/local", "1");
    fs::remove_dir_all(pair.x.path("d/.tidemark")).unwrap();
    assert_eq!(once(&pair.x).await.code, Some(3));
    assert!(names_on_server(&pair).await.is_empty());
}

#[tokio::test]
async fn a_running_sync_that_loses_its_state_merges_and_goes_on() {
    let pair = Pair::start().await;
    pair.x.write("d/a", "1");
    let _running = daemon(&pair.x).await;
    fs::rename(pair.x.path("d/.tidemark"), pair.x.path("gone")).unwrap();
    pair.x.write("d/b", "2");
    wait_until("the upload", async || names_on_server(&pair).await == ["a", "b"]).await;
}

#[tokio::test]
async fn rules_that_cannot_be_obeyed_or_are_spelled_in_full_leak_nothing() {
    let pair = Pair::start().await;
    for path in ["d/linked/secret", "d/private/secret", "rules"] {
        pair.x.write(path, "secret");
    }
    symlink(pair.x.path("rules"), pair.x.path("d/linked/.tidemarkignore")).unwrap();
    let exit = pair
        .x
        .run(&["sync", "d", "--once", "--exclude", pair.x.path("d/private").to_str().unwrap()])
        .await;
    assert!(exit.code == Some(3) && exit.stderr.contains("is a symlink"), "{}", exit.stderr);
    assert!(!names_on_server(&pair).await.iter().any(|name| name.contains("secret")));
}

#[tokio::test]
async fn a_dry_run_follows_an_edit_into_a_folder_that_moved() {
    let pair = Pair::start().await;
    pair.x.write("d/old/a", "1");
    pair.carry().await;
    pair.x.ok(&["mv", "old", "new"]).await;
    pair.y.write("d/old/a", "edited");
    let planned = pair.y.json(&["sync", "d", "--dry-run"]).await["counts"].take();
    assert_eq!(planned, json!({"moveHere": 1, "upload": 1}));
}

#[tokio::test]
async fn a_sync_that_starts_offline_says_so() {
    let mut pair = Pair::start().await;
    pair.x = pair.x.env("TIDEMARK_PATIENCE", "0s");
    once(&pair.x).await.ok();
    pair.server.kill();
    pair.x.write("d/a", "1");
    let running = pair.x.spawn(&["sync", "d"]);
    wait_until("its start", async || running.log().contains("Offline")).await;
    wait_until("the status", async || status(&pair.x).await["state"] == "offline").await;
    assert_eq!(status(&pair.x).await["pending"], json!(["a"]));
}

#[tokio::test]
async fn a_proxys_limit_on_size_holds_back_a_file_and_is_no_outage() {
    let pair = Pair::start().await;
    pair.x.write("d/large", "1");
    let refusal = Fault::answer("413 Content Too Large", "<html>Too large</html>");
    let _traps: Vec<_> =
        (0..20).map(|_| pair.proxy.inject("POST /chunks", refusal.clone())).collect();
    let exit = once(&pair.x).await;
    assert!(exit.code == Some(3) && exit.stderr.contains("large: a proxy"), "{}", exit.stderr);
}
