//! Two devices, through one server.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::time::{Duration, SystemTime};

use super::{Pair, daemon, history, once, save, status, tree};
use crate::harness::{MIB, noise, wait_until};

#[tokio::test]
async fn a_tree_arrives_byte_for_byte_with_its_links_modes_times_and_empty_folders() {
    let pair = Pair::start().await;
    let Pair { x, y, .. } = &pair;
    for number in 0..1200 {
        x.write(format!("d/src/{}/{number}.c", number % 7), noise(number, number as usize));
    }
    x.write("d/big.bin", noise(1, 24 * MIB));
    x.write("d/zeros", vec![0; 9 * MIB]);
    x.write("d/語 #%+?.sh", "#!/bin/sh");
    fs::set_permissions(x.path("d/語 #%+?.sh"), Permissions::from_mode(0o755)).unwrap();
    fs::create_dir_all(x.path("d/empty/inside")).unwrap();
    symlink("../outside", x.path("d/link")).unwrap();
    let mtime = SystemTime::UNIX_EPOCH - Duration::new(86_400, 5);
    File::open(x.path("d/big.bin")).unwrap().set_modified(mtime).unwrap();

    pair.carry().await;
    assert_eq!(tree(y).len(), 1214);
    assert_eq!(fs::metadata(y.path("d/big.bin")).unwrap().modified().unwrap(), mtime);

    pair.proxy.reset();
    pair.carry().await;
    let [posts, reports] = ["POST", "POST /devices"].map(|route| pair.proxy.exchanges(route).len());
    assert_eq!([posts, reports], [2, 2], "a second sync only reports its cursor");
}

#[tokio::test]
async fn running_devices_follow_each_others_creates_edits_moves_and_deletes() {
    let pair = Pair::start().await;
    let Pair { x, y, .. } = &pair;
    let (mut running, _other) = (daemon(x).await, daemon(y).await);
    save(x, "d/notes/a.txt", "one");
    pair.converged().await;
    save(y, "d/notes/a.txt", "two");
    pair.converged().await;
    fs::rename(x.path("d/notes"), x.path("d/old")).unwrap();
    pair.converged().await;
    assert_eq!(y.read("d/old/a.txt"), b"two");
    assert_eq!(history(x, "old/a.txt").await.len(), 2);

    fs::remove_dir_all(y.path("d/old")).unwrap();
    pair.converged().await;
    let day = &x.names("d/.tidemark/trash")[0];
    assert_eq!(x.read(format!("d/.tidemark/trash/{day}/old/a.txt")), b"two");
    wait_until("the status", async || status(x).await["state"] == "inSync").await;
    running.terminate().await.ok();
}

#[tokio::test]
async fn renaming_a_big_folder_moves_no_content() {
    let pair = Pair::start().await;
    (0..300).for_each(|number| pair.x.write(format!("d/big/{number}"), noise(number, 5000)));
    pair.carry().await;

    pair.proxy.reset();
    fs::rename(pair.x.path("d/big"), pair.x.path("d/renamed")).unwrap();
    pair.carry().await;
    assert_eq!(pair.moved(), (0, 0));
    let commits = pair.proxy.exchanges("POST /commit");
    assert!(matches!(&commits[..], [only] if only.request_bytes < 1000), "{commits:?}");
}

#[tokio::test]
async fn bytes_put_in_front_of_a_file_move_a_chunk_and_a_copy_moves_none() {
    let pair = Pair::start().await;
    let content = noise(1, 40 * MIB);
    pair.x.write("d/big", &content);
    pair.carry().await;

    pair.proxy.reset();
    pair.x.write("d/big", [&[7; 100][..], &content].concat());
    pair.carry().await;
    let (up, down) = pair.moved();
    assert!(up < 5 * MIB && down < 5 * MIB, "{up} up, {down} down");

    pair.proxy.reset();
    fs::copy(pair.x.path("d/big"), pair.x.path("d/copy")).unwrap();
    pair.carry().await;
    assert_eq!(pair.moved(), (0, 0));
}

#[tokio::test]
async fn edits_on_two_devices_make_a_conflicted_copy_on_both() {
    let pair = Pair::start().await;
    let Pair { x, y, .. } = &pair;
    x.write("d/plan.txt", "base");
    pair.carry().await;

    x.write("d/plan.txt", "from x");
    y.write("d/plan.txt", "from y");
    once(x).await.ok();
    let exit = y.run(&["sync", "d", "--once", "--device", "laptop"]).await;
    assert!(exit.stderr.contains("conflict: plan.txt -> plan (laptop's conflicted copy 2"));
    exit.ok();
    pair.carry().await;
    let copy = status(x).await["conflicts"][0].as_str().unwrap().to_owned();
    assert_eq!(x.read("d/plan.txt"), b"from x");
    assert_eq!(x.read(format!("d/{copy}")), b"from y");
    assert_eq!(history(x, &copy).await[0]["device"], "laptop");
}

#[tokio::test]
async fn a_namespace_is_chosen_by_name_and_remembered() {
    let Pair { x, y, server: _server, proxy: _proxy } = Pair::start().await;
    x.ok(&["namespace", "add", "Work"]).await;
    x.write("d/a", "a");
    x.run(&["sync", "d", "--once", "--namespace", "play"]).await.failed_with("no namespace");
    x.ok(&["sync", "d", "--once", "--namespace", "work"]).await;
    x.write("d/b", "b");
    once(&x).await.ok();

    once(&y).await.ok();
    assert!(tree(&y).is_empty());
    y.ok(&["sync", "d", "--once", "--namespace", "Work"]).await;
    assert_eq!(tree(&y), tree(&x));
}

#[tokio::test]
async fn once_exits_3_and_names_what_is_held_back_or_1_if_it_fails() {
    let mut pair = Pair::start().await;
    pair.x.write("d/fine", "fine");
    let _socket = std::os::unix::net::UnixListener::bind(pair.x.path("d/socket")).unwrap();
    let exit = once(&pair.x).await;
    assert_eq!(exit.code, Some(3));
    assert!(exit.stderr.contains("held back: socket: it is a socket"), "{}", exit.stderr);
    assert_eq!(history(&pair.x, "fine").await.len(), 1);

    pair.server.kill();
    let exit = once(&pair.x.env("TIDEMARK_PATIENCE", "0s")).await;
    assert_eq!(exit.code, Some(1));
}

#[tokio::test]
async fn a_folder_has_one_sync_at_a_time() {
    let pair = Pair::start().await;
    let mut running = daemon(&pair.x).await;
    once(&pair.x).await.failed_with("another process is syncing this folder");
    running.kill();
    once(&pair.x).await.ok();
}
