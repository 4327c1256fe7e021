use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;

use super::{proxied, put_text, tree, versions};
use crate::harness::{Fault, MIB, Server, noise};

#[tokio::test]
async fn sources_land_where_cp_would_put_them() {
    let server = Server::start().await;
    let device = server.device();
    device.write("a", "a");
    device.write("dir/b", "b");
    for args in [
        &["a"][..],
        &["a", "renamed"],
        &["a", "/made//deep/"],
        &["dir", "copy"],
        &["-r", "dir/", "copy"],
        &["dir/.", "made"],
        &["a", "dir/b", "both/"],
    ] {
        device.ok(&[&["put"], args].concat()).await;
    }
    let expected = "a both/ both/a both/b copy/ copy/b copy/dir/ copy/dir/b \
        made/ made/b made/deep/ made/deep/a renamed";
    assert_eq!(tree(&device).await.join(" "), expected);

    device.run(&["put", "a", "dir", "nowhere"]).await.failed_with("write nowhere/ to make it");
    device.run(&["put", "a", "renamed/"]).await.failed_with("renamed is not a folder");
    device.run(&["put", "dir", "renamed"]).await.failed_with("renamed is a file");
    device.run(&["put", "-"]).await.failed_with("stdin has no name");
    assert_eq!(tree(&device).await.join(" "), expected);
}

#[tokio::test]
async fn putting_over_a_file_makes_a_version_and_sends_only_what_changed() {
    let server = Server::start().await;
    let device = server.device();
    let content = noise(1, 16 * MIB);
    device.write("dir/big", &content);
    assert_eq!(device.json(&["put", "dir"]).await["transferredBytes"], content.len());

    let edited = [&[7; 100][..], &content].concat();
    device.write("dir/big", &edited);
    let sent = device.json(&["put", "dir"]).await["transferredBytes"].as_u64().unwrap();
    assert!(0 < sent && sent <= 4 * MIB as u64, "{sent}");
    assert_eq!(device.json(&["put", "dir/big", "DIR/BIG"]).await["transferredBytes"], 0);
    assert_eq!(versions(&device, "dir/big").await.len(), 2);
    assert!(device.run(&["get", "dir/big", "-"]).await.stdout == edited);
}

#[tokio::test]
async fn a_put_that_loses_a_race_keeps_both_contents() {
    let (server, proxy, device) = proxied().await;
    put_text(&device, "note.txt", "first").await;
    device.write("note.txt", "mine");
    let mut trap = proxy.inject("POST /commit", Fault::HoldRequest(0));
    let mut put = device.spawn(&["put", "note.txt"]);
    trap.sprung().await;
    put_text(&server.device(), "note.txt", "theirs").await;
    trap.release();

    put.wait().await.failed_with("note.txt changed meanwhile, so yours is kept as note (");
    let [copy, original] = &tree(&device).await[..] else { panic!("expected two files") };
    assert_eq!(device.ok(&["get", copy, "-"]).await, "mine");
    assert_eq!(device.ok(&["get", original, "-"]).await, "theirs");
}

#[tokio::test]
async fn a_file_edited_during_its_upload_is_read_again() {
    let (_server, proxy, device) = proxied().await;
    // More than an upload reads ahead, so the held batch stops it in the middle of the file.
    device.write("live", noise(2, 64 * MIB));
    let mut trap = proxy.inject("POST /chunks", Fault::HoldRequest(0));
    let mut put = device.spawn(&["put", "live"]);
    trap.sprung().await;
    let file = std::fs::File::options().write(true).open(device.path("live")).unwrap();
    let mtime = file.metadata().unwrap().modified().unwrap();
    for at in [0, 64 * MIB as u64 - 6] {
        file.write_all_at(b"edited", at).unwrap();
    }
    file.set_modified(mtime).unwrap();
    trap.release();

    put.wait().await.ok();
    assert_eq!(versions(&device, "live").await.len(), 1);
    assert!(device.run(&["get", "live", "-"]).await.stdout == device.read("live"));
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn what_cannot_go_up_is_named_and_the_rest_does() {
    let server = Server::start().await;
    let device = server.device();
    for name in ["README", "readme", "z"] {
        device.write(format!("dir/{name}"), name);
    }
    device.write(OsStr::from_bytes(b"dir/latin\xe9/inner"), "");
    std::os::unix::net::UnixListener::bind(device.path("dir/socket")).unwrap();

    let said = device.run(&["put", "dir", "absent", "/"]).await.failed_with("absent: No such file");
    for words in ["does not tell that name from dir/README", "not UTF-8", "dir/socket: skipped"] {
        assert!(said.contains(words), "{said}");
    }
    assert_eq!(tree(&device).await, ["dir/", "dir/README", "dir/z"]);
    assert_eq!(device.ok(&["get", "dir/readme", "-"]).await, "README");
}

#[tokio::test]
async fn thousands_of_small_files_share_requests_both_ways() {
    let (_server, proxy, device) = proxied().await;
    for number in 0..2100 {
        device.write(format!("many/{number}"), format!("file {}", number / 2));
    }
    assert_eq!(device.json(&["put", "many"]).await["files"], 2100);
    assert_eq!(device.json(&["get", "many", "back"]).await["files"], 2100);
    for number in 0..2100 {
        assert_eq!(device.read(format!("back/{number}")), device.read(format!("many/{number}")));
    }
    assert!(proxy.exchanges("GET").len() + proxy.exchanges("POST").len() < 30);
}

#[tokio::test]
async fn many_named_files_find_their_bases_in_one_listing() {
    let (_server, proxy, device) = proxied().await;
    let names: Vec<_> = (0..40).map(|number| number.to_string()).collect();
    let args: Vec<_> = names.iter().map(String::as_str).collect();
    for content in ["first", "second"] {
        names.iter().for_each(|name| device.write(name, content));
        device.ok(&[&["put"], &args[..], &["dir/"]].concat()).await;
    }
    assert!(proxy.exchanges("GET").len() < 10);
    assert_eq!(versions(&device, "dir/39").await.len(), 2);
}
