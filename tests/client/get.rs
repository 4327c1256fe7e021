use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::time::{Duration, SystemTime};

use super::{proxied, put_text, versions};
use crate::harness::{Device, Fault, MIB, Server, noise, wait_for};

fn mode(device: &Device, path: &str) -> u32 {
    fs::metadata(device.path(path)).unwrap().permissions().mode() & 0o777
}

#[tokio::test]
async fn a_folder_comes_back_as_it_went_up() {
    let server = Server::start().await;
    let (here, there) = (server.device(), server.device());
    let odd = "dir/100% #1?+&\\ \t\n語";
    let files = [("dir/run", noise(1, 9 * MIB)), ("dir/a/empty", vec![]), (odd, vec![1])];
    files.iter().for_each(|(path, content)| here.write(path, content));
    fs::create_dir(here.path("dir/hollow")).unwrap();
    symlink("../nowhere", here.path("dir/link")).unwrap();
    let mtime = SystemTime::UNIX_EPOCH + Duration::new(1_000_000_000, 123_456_789);
    let run = fs::File::open(here.path("dir/run")).unwrap();
    run.set_modified(mtime).unwrap();
    run.set_permissions(Permissions::from_mode(0o755)).unwrap();
    here.ok(&["put", "dir"]).await;

    there.ok(&["get", "/dir/"]).await;
    assert_eq!(there.names("dir"), here.names("dir"));
    assert!(files.iter().all(|(path, content)| there.read(path) == *content));
    assert_eq!(fs::read_link(there.path("dir/link")).unwrap().as_os_str(), "../nowhere");
    assert_eq!(fs::metadata(there.path("dir/run")).unwrap().modified().unwrap(), mtime);
    assert_eq!((mode(&there, "dir/run") & 0o100, mode(&there, odd) & 0o111), (0o100, 0));
    assert_eq!(there.run(&["get", odd, "-"]).await.stdout, [1]);
    assert_eq!(there.json(&["get", "dir"]).await["transferredBytes"], 0);
}

#[tokio::test]
async fn a_target_is_a_folder_to_go_into_or_a_new_name() {
    let server = Server::start().await;
    let device = server.device();
    put_text(&device, "dir/a", "a").await;
    for args in [["dir/a", "named"], ["dir/a", "made/"], ["dir", "made"], ["dir/.", "made/dir"]] {
        device.ok(&[&["get"], &args[..]].concat()).await;
    }
    assert_eq!(device.names("."), ["made", "named"]);
    assert_eq!(device.names("made"), ["a", "dir"]);
    assert_eq!(device.names("made/dir"), ["a"]);
    device.run(&["get", "dir/a", "no/such"]).await.failed_with("there is no folder no");
    device.run(&["get", "dir/b"]).await.failed_with("dir/b is not on the server");
    device.run(&["get", "dir", "-"]).await.failed_with("a folder cannot go to stdout");
}

#[tokio::test]
async fn an_earlier_version_replaces_a_private_file_and_it_stays_private() {
    let server = Server::start().await;
    let device = server.device();
    put_text(&device, "key", "old").await;
    put_text(&device, "key", "new").await;
    device.write("key", "local");
    fs::set_permissions(device.path("key"), Permissions::from_mode(0o600)).unwrap();
    device.ok(&["get", "key", "--version", &versions(&device, "key").await[1]]).await;
    assert_eq!((device.read("key"), mode(&device, "key")), (b"old".to_vec(), 0o600));
}

#[tokio::test]
async fn nothing_is_written_through_a_symlink() {
    let server = Server::start().await;
    let device = server.device();
    for path in ["dir/file", "dir/sub/inner", "dir/z"] {
        put_text(&device, path, path).await;
    }
    device.write("outside/file", "untouched");
    fs::create_dir(device.path("dir")).unwrap();
    symlink("../outside/file", device.path("dir/file")).unwrap();
    symlink("../outside", device.path("dir/sub")).unwrap();

    let said = device.run(&["get", "dir"]).await.failed_with("dir/sub: a file or symlink is in");
    assert!(said.contains("dir/file: a folder, symlink or device is in the way"), "{said}");
    assert_eq!(device.names("outside"), ["file"]);
    assert_eq!(device.read("outside/file"), b"untouched");
    assert_eq!(device.read("dir/z"), b"dir/z");
}

#[tokio::test]
async fn a_file_that_cannot_be_written_does_not_shift_the_content_of_the_next() {
    let (_server, proxy, device) = proxied().await;
    let files =
        [("a", noise(1, 6 * MIB)), ("b/lost", noise(2, 6 * MIB)), ("c/kept", noise(3, MIB))];
    files.iter().for_each(|(path, content)| device.write(format!("dir/{path}"), content));
    device.ok(&["put", "dir"]).await;
    let mut trap = proxy.inject("POST /download", Fault::HoldReply(0));
    let mut get = device.spawn(&["get", "dir", "back"]);
    trap.sprung().await;
    fs::remove_dir(device.path("back/b")).unwrap();
    trap.release();

    get.wait().await.failed_with("back/b/lost: No such file");
    assert!(device.read("back/a") == files[0].1 && device.read("back/c/kept") == files[2].1);
}

#[tokio::test]
async fn a_killed_download_leaves_the_old_file_and_resumes_from_what_verifies() {
    let (_server, proxy, device) = proxied().await;
    let content = noise(1, 48 * MIB);
    device.write("big", &content);
    device.ok(&["put", "big"]).await;
    device.write("back/big", "old");
    let mut trap = proxy.inject_after(9, "POST /download", Fault::HoldReply(100_000));
    let mut get = device.spawn(&["get", "big", "back"]);
    trap.sprung().await;
    let partial = wait_for("12 MiB to be staged", async || {
        let partial = device.path("back").join(&device.names("back")[0]);
        (fs::metadata(&partial).ok()?.len() >= 12 * MIB as u64).then_some(partial)
    })
    .await;
    get.kill();
    assert_eq!(device.read("back/big"), b"old");
    let mut staged = fs::read(&partial).unwrap();
    staged[10 * MIB] ^= 1;
    fs::write(&partial, staged).unwrap();

    let fetched = device.json(&["get", "big", "back"]).await["transferredBytes"].as_u64().unwrap();
    assert!((38 * MIB..42 * MIB).contains(&(fetched as usize)), "{fetched}");
    assert!(device.read("back/big") == content);
    assert_eq!(device.names("back"), ["big"]);
}
