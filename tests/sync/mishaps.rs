//! What only a real process, disk or connection can show.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};

use super::{Pair, daemon, history, once, save, status, tree};
use crate::harness::{Fault, MIB, noise, wait_until};

#[tokio::test]
async fn a_kill_at_each_step_of_an_upload_gives_one_version_and_sends_nothing_twice() {
    let pair = Pair::start().await;
    let steps = [
        ("POST /chunks", Fault::HoldReply(0)),
        ("POST /commit", Fault::HoldRequest(0)),
        ("POST /commit", Fault::HoldReply(0)),
    ];
    for (number, (route, fault)) in (0..).zip(steps) {
        let name = format!("file{number}");
        pair.x.write(format!("d/{name}"), noise(number, 2 * MIB));
        let mut trap = pair.proxy.inject(route, fault);
        let mut doomed = pair.x.spawn(&["sync", "d", "--once"]);
        trap.sprung().await;
        doomed.kill();
        drop(trap);

        pair.proxy.reset();
        pair.carry().await;
        assert_eq!(pair.moved().0, 0, "{route}");
        assert_eq!(history(&pair.x, &name).await.len(), 1);
    }
}

#[tokio::test]
async fn a_kill_in_a_download_shows_nothing_and_the_next_run_fetches_the_rest() {
    let pair = Pair::start().await;
    pair.x.write("d/big", noise(1, 30 * MIB));
    once(&pair.x).await.ok();
    let mut trap = pair.proxy.inject("POST /chunks/download", Fault::HoldReply(25 * MIB));
    let mut doomed = pair.y.spawn(&["sync", "d", "--once"]);
    trap.sprung().await;
    let staged = pair.y.path("d/.tidemark/staging").join(&pair.y.names("d/.tidemark/staging")[0]);
    wait_until("most of it", async || fs::metadata(&staged).unwrap().len() > 20 << 20).await;
    doomed.kill();
    assert!(tree(&pair.y).is_empty());

    pair.proxy.reset();
    pair.carry().await;
    assert!(pair.moved().1 < 11 * MIB, "{:?}", pair.moved());
}

#[tokio::test]
async fn an_error_page_or_a_cut_off_body_is_a_retry_and_never_a_delete() {
    let pair = Pair::start().await;
    pair.x.write("d/kept", "1");
    pair.carry().await;
    pair.x.write("d/new", noise(1, MIB));
    once(&pair.x).await.ok();
    for route in ["GET /changes", "POST /chunks/download"] {
        pair.proxy.inject(route, Fault::answer("502 Bad Gateway", "<html>Bad gateway</html>"));
        pair.proxy.inject(route, Fault::answer("200 OK", "<html>Please sign in</html>"));
        pair.proxy.inject(route, Fault::CutReply(300));
    }
    pair.carry().await;
    assert_eq!(pair.y.names("d"), [".tidemark", "kept", "new"]);
}

#[tokio::test]
async fn a_running_sync_outlasts_its_server_and_says_that_it_is_offline() {
    let mut pair = Pair::start().await;
    pair.x = pair.x.env("TIDEMARK_PATIENCE", "0s");
    let _running = daemon(&pair.x).await;
    pair.server.kill();
    save(&pair.x, "d/a", "1");
    wait_until("the status to tell", async || {
        let status = status(&pair.x).await;
        status["state"] == "offline" && status["pending"][0] == "a"
    })
    .await;
    pair.server.restart().await;
    wait_until("the upload", async || status(&pair.x).await["state"] == "inSync").await;
    assert_eq!(history(&pair.x, "a").await.len(), 1);
}

#[tokio::test]
async fn a_root_that_is_gone_or_swapped_pauses_and_is_never_made_again() {
    let pair = Pair::start().await;
    let x = &pair.x;
    x.write("d/a", "1");
    let mut running = daemon(x).await;
    fs::rename(x.path("d"), x.path("away")).unwrap();
    wait_until("the pause", async || running.log().contains("Paused: the folder is gone")).await;
    once(x).await.failed_with("was synced before, and is gone");
    assert!(!x.path("d").exists());

    x.write("d/stranger", "2");
    once(x).await.failed_with("or was swapped");
    assert_eq!(status(x).await["state"], "paused");
    fs::rename(x.path("d"), x.path("other")).unwrap();
    x.write("away/b", "3");
    fs::rename(x.path("away"), x.path("d")).unwrap();
    wait_until("the sync to go on", async || running.log().matches("In sync").count() > 1).await;
    running.terminate().await.ok();
    pair.carry().await;
    assert_eq!(pair.y.names("d"), [".tidemark", "a", "b"]);
    assert_eq!(x.names("other"), ["stranger"]);
}

#[tokio::test]
async fn a_mass_delete_waits_for_the_users_word_to_the_running_sync() {
    let pair = Pair::start().await;
    let Pair { x, y, .. } = &pair;
    (0..150).for_each(|number| x.write(format!("d/big/{number}"), "1"));
    let _running = (daemon(x).await, daemon(y).await);
    for (answer, left) in [("--restore", 151), ("--confirm", 0)] {
        fs::rename(x.path("d/big"), x.path(answer)).unwrap();
        wait_until("the hold", async || status(x).await["held"][0]["path"] == ".").await;
        assert_eq!(tree(y).len(), 151);
        x.ok(&["sync", "d", answer]).await;
        pair.converged().await;
        assert_eq!(tree(x).len(), left);
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_name_that_is_not_utf8_is_held_back_and_named_and_is_never_a_delete() {
    let pair = Pair::start().await;
    let x = &pair.x;
    x.write("d/cafe", "1");
    once(x).await.ok();
    let latin1 = x.path("d").join(OsStr::from_bytes(b"caf\xe9"));
    fs::rename(x.path("d/cafe"), &latin1).unwrap();
    x.write("d/other", "2");
    let exit = once(x).await;
    assert!(exit.stderr.contains(r"held back: caf\xe9: its name is not UTF-8"), "{}", exit.stderr);
    assert_eq!(exit.code, Some(3));
    once(&pair.y).await.ok();
    assert_eq!(pair.y.names("d"), [".tidemark", "cafe", "other"]);

    fs::rename(latin1, x.path("d/caf\u{e9}")).unwrap();
    pair.carry().await;
}

#[tokio::test]
async fn a_link_in_a_folders_place_is_never_followed() {
    let pair = Pair::start().await;
    let Pair { x, y, .. } = &pair;
    x.write("d/sub/a", "1");
    pair.carry().await;
    x.write("d/sub/b", "2");
    once(x).await.ok();

    y.write("outside/private", "3");
    let mut trap = pair.proxy.inject("POST /chunks/download", Fault::HoldReply(0));
    let mut running = y.spawn(&["sync", "d", "--once"]);
    trap.sprung().await;
    fs::remove_dir_all(y.path("d/sub")).unwrap();
    symlink("../outside", y.path("d/sub")).unwrap();
    trap.release();
    running.wait().await.ok();
    pair.carry().await;
    assert_eq!(y.names("outside"), ["private"]);
    assert_eq!(x.names("d/sub"), ["b"]);
}

#[tokio::test]
async fn a_private_file_stays_private_when_it_is_replaced() {
    let pair = Pair::start().await;
    pair.x.write("d/key", "1");
    pair.carry().await;
    fs::set_permissions(pair.y.path("d/key"), fs::Permissions::from_mode(0o600)).unwrap();
    pair.x.write("d/key", "2");
    pair.carry().await;
    assert_eq!(fs::metadata(pair.y.path("d/key")).unwrap().permissions().mode() & 0o777, 0o600);
}
