use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::time::{Duration, SystemTime};

use super::{Operator, files, put};
use crate::harness::{MIB, Server, noise};

#[tokio::test]
async fn an_export_is_the_files_as_they_were_synced_and_needs_no_server() {
    let server = Server::start().await;
    let (operator, device) = (Operator::of(&server), server.device());
    let mtime = SystemTime::UNIX_EPOCH + Duration::new(1_000_000_000, 123_456_789);
    device.write("d/deep/er/large", noise(1, 40 * MIB));
    device.write("d/empty", "");
    device.write("d/deleted", "x");
    device.write("d/tool", "#!/bin/sh");
    fs::set_permissions(device.path("d/tool"), Permissions::from_mode(0o755)).unwrap();
    File::open(device.path("d/tool")).unwrap().set_modified(mtime).unwrap();
    fs::create_dir(device.path("d/hollow")).unwrap();
    symlink("../../..", device.path("d/link")).unwrap();
    device.ok(&["sync", "d", "--once"]).await;
    device.ok(&["rm", "deleted"]).await;
    device.ok(&["admin", "user", "add", "Zoë"]).await;
    operator.run("backup", &[]).await.ok();
    drop(server);

    let (exported, here) = (operator.json("export", &["out"]).await, &operator.device);
    assert_eq!(exported["files"], 4);
    assert_eq!(here.names("out"), ["Zoë", "admin"]);
    assert_eq!(here.names("out/admin/home"), ["deep", "empty", "hollow", "link", "tool"]);
    assert!(here.read("out/admin/home/deep/er/large") == noise(1, 40 * MIB));
    let path = |name| here.path("out/admin/home").join(name);
    let is_executable = |name| path(name).metadata().unwrap().permissions().mode() & 0o100 != 0;
    assert!(is_executable("tool") && !is_executable("empty"));
    assert_eq!(path("tool").metadata().unwrap().modified().unwrap(), mtime);
    assert_eq!(path("link").read_link().unwrap().to_str(), Some("../../.."));

    operator.run("export", &["out"]).await.failed_with("is not empty");
    operator.run("export", &["one", "--user", "zoe"]).await.failed_with("no account named");
    operator.run("export", &["one", "--user", "ZOË"]).await.ok();
    assert_eq!(here.names("one"), ["Zoë"]);
}

#[tokio::test]
async fn names_that_the_disk_cannot_hold_stay_inside_or_are_named() {
    let server = Server::start().await;
    let operator = Operator::of(&server);
    let here = &operator.device;
    here.write("f", "f");
    for name in ["..", "../../up"] {
        here.ok(&["namespace", "add", name]).await;
        here.ok(&["put", "f", "--namespace", name]).await;
    }
    let long = "語".repeat(200);
    put(&server, &format!("{long}/below"), "x").await;
    put(&server, &format!("{long}.txt"), "x").await;
    put(&server, "𝒛 last", "x").await;
    operator.run("backup", &[]).await.ok();

    let said = operator.run("export", &["a/b/out"]).await.failed_with("the 3 that could not");
    assert!(said.contains("語/below") && said.contains("語.txt"), "{said}");
    let written = files(&here.path("a"));
    assert_eq!(written.len(), 3, "{written:?}");
    assert!(
        written.iter().all(|file| file.ancestors().nth(2) == Some(&here.path("a/b/out/admin")))
    );
}
