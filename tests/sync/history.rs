//! Devices under a quota, through a rewind, and beside a damaged store.

use std::collections::BTreeMap;
use std::fs;

use super::{Pair, daemon, once, save, tree};
use crate::harness::{MIB, noise, wait_until};

#[tokio::test]
async fn a_file_over_quota_holds_up_no_other_and_is_not_sent() {
    let pair = Pair::start().await;
    let Pair { x, y, .. } = &pair;
    x.ok(&["admin", "user", "quota", "admin", "9MiB"]).await;
    x.write("d/old", noise(1, 6 * MIB));
    pair.carry().await;
    x.write("d/big", noise(2, 5 * MIB));
    for number in 0..20 {
        x.write(format!("d/small/{number}"), noise(number + 10, 1000));
    }
    pair.proxy.reset();
    let exit = once(x).await;
    assert_eq!(exit.code, Some(3), "{}", exit.stderr);
    assert!(exit.stderr.contains("big") && exit.stderr.contains("quota"), "{}", exit.stderr);
    assert!(pair.moved().0 < MIB);
    once(y).await.ok();
    assert_eq!((y.names("d/small").len(), y.path("d/big").exists()), (20, false));

    x.run(&["put", "d/big", "other"]).await.failed_with("quota");
    assert!(pair.moved().0 < MIB);
    fs::remove_file(x.path("d/old")).unwrap();
    pair.carry().await;
}

#[tokio::test]
async fn a_rewind_reaches_running_devices_and_so_does_its_undoing() {
    let pair = Pair::start().await;
    let Pair { x, y, .. } = &pair;
    for path in ["d/a/one", "d/a/b/two", "d/three"] {
        save(x, path, path);
    }
    pair.carry().await;
    let (good, time) = (tree(x), jiff::Timestamp::now().to_string());
    save(x, "d/three", "ciphertext");
    save(x, "d/ransom", "pay");
    fs::remove_dir_all(x.path("d/a/b")).unwrap();
    fs::rename(x.path("d/a"), x.path("d/locked")).unwrap();
    pair.carry().await;
    let bad = tree(x);

    let _daemons = [daemon(x).await, daemon(y).await];
    assert!(y.ok(&["rewind", "--to", &time, "--preview"]).await.contains("locked -> a/"));
    let undo = y.json(&["rewind", "--to", &time]).await["undoSeq"].to_string();
    let are = async |wanted: &BTreeMap<_, _>| {
        let is_so = |device| super::try_tree(device).is_ok_and(|tree| tree == *wanted);
        wait_until("both devices", async || is_so(x) && is_so(y)).await;
    };
    are(&good).await;
    y.ok(&["rewind", "--seq", &undo]).await;
    are(&bad).await;
    wait_until("both to report their cursors", async || {
        let devices = y.json(&["devices"]).await["devices"].take();
        devices.as_array().unwrap().iter().filter(|device| device["behind"] == 0).count() == 2
    })
    .await;
}

#[tokio::test]
async fn a_single_sync_heals_what_verify_found() {
    let pair = Pair::start().await;
    pair.x.write("d/file", noise(1, 9 * MIB));
    pair.carry().await;
    for file in walkdir::WalkDir::new(pair.server.data_dir().join("store")).into_iter().flatten() {
        if file.file_type().is_file() && file.path().to_string_lossy().contains("/packs/") {
            fs::remove_file(file.path()).unwrap();
        }
    }
    pair.x.run(&["admin", "verify"]).await.failed_with("cannot be read whole");
    once(&pair.y).await.ok();
    pair.x.ok(&["admin", "verify"]).await;
}
