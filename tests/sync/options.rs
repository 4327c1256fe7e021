//! Flags, the settings file, `status` and `--install`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::{Pair, daemon, once, status, tree};
use crate::harness::{MIB, noise, wait_for};

#[tokio::test]
async fn a_dry_run_lists_the_changes_and_makes_nothing() {
    let pair = Pair::start().await;
    let Pair { x, y, .. } = &pair;
    x.write("d/a", "1");
    let listed = x.ok(&["sync", "d", "--dry-run"]).await;
    assert_eq!(listed, "upload: a\nNothing was changed; upload: 1\n");
    assert_eq!((x.names("d"), pair.proxy.exchanges("POST").len()), (vec!["a".to_owned()], 0));

    once(x).await.ok();
    let planned = y.json(&["sync", "d", "--dry-run"]).await["planned"].take();
    assert_eq!(planned, json!([{ "action": "download", "path": "a" }]));
    assert!(!y.path("d").exists());
}

#[tokio::test]
async fn a_mode_and_a_selection_hold_until_they_are_changed() {
    let pair = Pair::start().await;
    let Pair { x, y, .. } = &pair;
    ["in/a", "out/b"].iter().for_each(|path| x.write(format!("d/{path}"), "1"));
    once(x).await.ok();
    y.ok(&["sync", "d", "--once", "--mode", "mirror", "--exclude", "/Out/"]).await;
    y.write("d/mine", "2");
    assert_eq!(once(y).await.code, Some(3));
    assert_eq!(y.names("d"), [".tidemark", "in", "mine"]);

    y.ok(&["sync", "d", "--once", "--mode", "two-way", "--all"]).await;
    pair.carry().await;
    assert_eq!(x.names("d"), [".tidemark", "in", "mine", "out"]);
}

#[tokio::test]
async fn a_mistake_in_the_settings_stops_the_sync_and_names_the_line() {
    let pair = Pair::start().await;
    pair.x.write("d/a", "1");
    pair.x.write("d/.tidemark/settings.toml", "\u{feff}gitignore = true\r\nexclud = [\"a\"]\r\n");
    once(&pair.x).await.failed_with("settings.toml: line 2: unknown field `exclud`");
    assert!(pair.proxy.exchanges("POST").is_empty());
}

#[tokio::test]
async fn status_shows_a_limited_transfer_under_way() {
    let pair = Pair::start().await;
    pair.x.write("d/big", noise(1, 3 * MIB));
    once(&pair.x).await.ok();
    // Unlimited, it would be over too soon to be seen with some bytes done and some not.
    let _running = pair.y.spawn(&["sync", "d", "--download-limit", "1 MB"]);
    let seen = wait_for("part of the download", async || {
        let exit = pair.y.run(&["status", "d", "--json"]).await;
        let mut folders: serde_json::Value = serde_json::from_slice(&exit.stdout).ok()?;
        let status = folders["folders"][0].take();
        (status["progress"]["doneBytes"].as_u64()? > 0).then_some(status)
    })
    .await;
    assert_eq!((&seen["state"], &seen["pending"]), (&json!("syncing"), &json!(["big"])));
    assert_eq!(seen["progress"]["totalBytes"], 3 * MIB);
    assert!(tree(&pair.y).is_empty());
}

#[tokio::test]
async fn status_looks_at_a_folder_whose_sync_is_not_running() {
    let pair = Pair::start().await;
    let x = &pair.x;
    x.run(&["status"]).await.failed_with("no folder is synced yet");
    ["edited", "gone", "same"].iter().for_each(|path| x.write(format!("d/{path}"), "1"));
    daemon(x).await.terminate().await.ok();
    assert!(x.ok(&["status"]).await.ends_with("/d: not running, with no changes here to sync\n"));

    x.write("d/edited", "22");
    fs::remove_file(x.path("d/gone")).unwrap();
    let seen = status(x).await;
    assert_eq!((&seen["running"], &seen["pending"]), (&json!(false), &json!(["edited", "gone"])));
    x.run(&["status", "elsewhere"]).await.failed_with("elsewhere is not synced");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn install_writes_a_unit_and_has_systemd_start_it() {
    let pair = Pair::start().await;
    pair.x.write("bin/systemctl", "#!/bin/sh\necho \"$@\" >> \"$HOME/calls\"\n");
    fs::set_permissions(pair.x.path("bin/systemctl"), fs::Permissions::from_mode(0o755)).unwrap();
    let bin = pair.x.path("bin");
    let x = pair.x.env("PATH", bin.to_str().unwrap());
    x.run(&["sync", "d", "--install"]).await.failed_with("run `tidemark login URL` first");

    x.ok(&["login", pair.proxy.url()]).await;
    x.ok(&["sync", "d", "--install"]).await;
    let unit = &x.names(".config/systemd/user")[0];
    let text = String::from_utf8(x.read(format!(".config/systemd/user/{unit}"))).unwrap();
    assert!(text.contains(&format!("tidemark\" sync {:?}\n", x.path("d"))), "{text}");

    x.ok(&["sync", "d", "--uninstall"]).await;
    let calls =
        format!("--user daemon-reload\n--user enable --now {unit}\n--user disable --now {unit}\n");
    assert_eq!(x.read("calls"), calls.as_bytes());
    assert_eq!(x.names(".config/systemd/user"), [""; 0]);
}
