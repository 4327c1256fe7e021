//! Folders as zips, read back by Info-ZIP's `unzip` and by Python's `zipfile`.

use std::fs::{self, File};
use std::io::{Seek, Write};
use std::os::unix::fs::MetadataExt;
use std::process::Command;

use tidemark_protocol::Chunk;

use super::*;
use crate::harness::{Process, noise};

async fn run(device: &Device, program: &str, args: &[&str]) -> String {
    let mut command = Command::new(program);
    command.current_dir(device.path("")).env("LC_ALL", "C.UTF-8").env("TZ", "Asia/Tokyo");
    Process::spawn(command.args(args)).wait().await.ok()
}

/// The name and size of each entry, once Python has checked its content.
async fn checked_by_python(device: &Device, zip: &str) -> Vec<(String, u64)> {
    const SCRIPT: &str = "import json, sys, zipfile
archive = zipfile.ZipFile(sys.argv[1])
assert archive.testzip() is None
print(json.dumps([(it.filename, it.file_size) for it in archive.infolist()]))";
    serde_json::from_str(&run(device, "python3", &["-c", SCRIPT, zip]).await).unwrap()
}

async fn start() -> (Server, User, Device) {
    let server = Server::start().await;
    let ann = User::add(&server, "ann").await;
    let device = ann.device(&server);
    (server, ann, device)
}

#[tokio::test]
async fn a_folder_comes_back_from_its_zip_as_it_was() {
    let (_server, ann, device) = start().await;
    let (long, unicode) = (noise(1, 30 * MIB), "\u{65e5}\u{672c}/caf\u{e9} \u{1f30a}");
    ann.put("top/a?mtime=2001-02-03T04:05:07Z&executable=true", "#!/bin/sh").await.ok();
    ann.put("top/b/long", long.clone()).await.ok();
    ann.put("top/b/nothing?mtime=1975-01-01T00:00:00Z", "").await.ok();
    ann.put(&format!("top/{unicode}?mtime=1960-01-01T00:00:00Z"), "wave").await.ok();
    ann.commit(json!([
        {"op": "mkdir", "path": "top/empty"},
        {"op": "put", "path": "top/b/symlink", "symlinkTarget": "../a"},
    ]))
    .await;

    device.ok(&["get", "top", "--zip"]).await;
    run(&device, "unzip", &["-tq", "top.zip"]).await;
    let entries = checked_by_python(&device, "top.zip").await;
    assert!(entries.len() == 9 && entries.contains(&(format!("top/{unicode}"), 4)), "{entries:?}");
    run(&device, "unzip", &["-q", "top.zip"]).await;
    let facts = |path| fs::metadata(device.path(path)).map(|it| (it.mtime(), it.mode() & 0o111));
    assert_eq!(facts("top/a").unwrap(), (981_173_107, 0o111));
    assert_eq!(facts("top/b/nothing").unwrap(), (157_766_400, 0));
    assert!(device.read("top/b/long") == long && device.names("top/empty").is_empty());
    assert_eq!(device.read(format!("top/{unicode}")), b"wave");
    assert_eq!(fs::read_link(device.path("top/b/symlink")).unwrap().to_str(), Some("../a"));

    let link = ann.link("", json!({})).await;
    let reply = link.public("content/top").await;
    assert!(reply.header("content-disposition").unwrap().contains("filename=\"top.zip\""));
    device.write("visited.zip", &reply.body);
    assert_eq!(checked_by_python(&device, "visited.zip").await, entries);
    device.write("printed.zip", device.run(&["get", "top/empty", "-", "--zip"]).await.stdout);
    assert_eq!(checked_by_python(&device, "printed.zip").await, [("empty/".to_owned(), 0)]);
    device.run(&["get", "top/a", "--zip"]).await.failed_with("not a folder");
}

#[tokio::test]
async fn no_name_in_a_zip_leads_out_of_its_folder() {
    let (_server, ann, device) = start().await;
    let names = ["..\\..\\x", ".._.._x", "..\\.._x", "C:x", ".. ", ".\u{1}.", "end\\", "12:30"];
    let put = |name| json!({"op": "put", "path": format!("C:\\/{name}/{name}"), "chunks": []});
    ann.commit(names.map(put).into()).await;
    ann.commit(json!([{"op": "put", "path": "C:\\/!first", "symlinkTarget": "/"}])).await;
    device.ok(&["get", "C:\\", "odd.zip", "--zip"]).await;

    let entries = checked_by_python(&device, "odd.zip").await;
    assert_eq!(entries.len(), 2 + 2 * names.len());
    for step in entries.iter().flat_map(|(path, _)| path.split_terminator('/')) {
        let is_plain = !step.contains(['\\', '\u{1}']) && !step.starts_with("C:");
        assert!(is_plain && !step.trim_matches(['.', ' ']).is_empty(), "{step}");
    }
    for kept in ["C__/.._.._x/.._.._x", "C__/12:30/12:30"] {
        assert!(entries.iter().any(|(path, _)| path == kept), "{kept} in {entries:?}");
    }
    assert_eq!(entries.last().unwrap().0, "C__/!first");
}

#[tokio::test]
async fn a_zip_is_cut_short_if_content_fails() {
    let (server, ann, device) = start().await;
    let packs = || {
        let all = walkdir::WalkDir::new(server.data_dir().join("store")).into_iter().flatten();
        Vec::from_iter(all.filter(|it| it.file_type().is_file()).map(|it| it.into_path()))
    };
    ann.put("top/a", noise(1, 9 * MIB)).await.ok();
    let sound = packs();
    ann.put("top/b", "lost").await.ok();
    packs().iter().filter(|it| !sound.contains(it)).for_each(|it| fs::remove_file(it).unwrap());

    let link = ann.link("top", json!({})).await;
    let mut response = ann.api.request(Method::GET, &link.url).send().await.unwrap();
    let mut sent = Vec::new();
    while let Ok(piece) = response.chunk().await {
        sent.extend(piece.expect("the zip ended as if it were whole"));
    }
    assert_eq!(response.status(), 200);
    assert!(!sent.windows(4).any(|window| window == b"PK\x05\x06"), "it has an end record");
    device.run(&["get", "top", "--zip"]).await.failed_with("cut short");
    assert!(device.names("").is_empty());
    link.public("content/b").await.problem(500, "chunk_damaged");
}

#[tokio::test]
async fn a_zip_does_not_follow_a_folder_out_of_its_link() {
    let (_server, ann, _) = start().await;
    ann.put("top/sub/a", vec![0; 2 * LARGE]).await.ok();
    let folders = (0..1000).map(|n| json!({"op": "mkdir", "path": format!("top/sub/b{n}")}));
    ann.commit(folders.collect()).await;
    let link = ann.link("top", json!({})).await;
    let response = ann.api.request(Method::GET, &link.url).send().await.unwrap();
    ann.commit(json!([{"op": "move", "path": "top/sub", "to": "private"}])).await;
    ann.put("private/z", "a later secret").await.ok();
    assert!(response.bytes().await.is_err());
}

#[tokio::test]
async fn a_zip_holds_over_65535_entries() {
    let (_server, ann, device) = start().await;
    ann.put("seed", "x").await.ok();
    for folder in 0..66 {
        let put = |n| json!({"op": "put", "path": format!("top/{folder}/{n}"), "chunks": [Chunk::of(b"x")]});
        ann.commit((0..1000).map(put).collect()).await;
    }
    device.ok(&["get", "top", "--zip"]).await;
    run(&device, "unzip", &["-tq", "top.zip"]).await;
    let entries = checked_by_python(&device, "top.zip").await;
    assert_eq!((entries.len(), entries.iter().map(|it| it.1).sum()), (66_067, 66_000u64));
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_zip_holds_a_file_over_4_gib_in_flat_memory() {
    let (mut server, ann, device) = start().await;
    let zeros = vec![0; 4 * MIB];
    let chunk = Chunk::of(&zeros);
    let frame = [&tidemark_protocol::frame::encode_header(chunk)[..], &zeros].concat();
    Reply::to(ann.api.request(Method::POST, &ann.route("chunks")).body(frame)).await.ok();
    ann.commit(json!([{"op": "put", "path": "top/huge", "chunks": vec![chunk; 1025]}])).await;
    ann.put("top/later", "beyond 4 GiB").await.ok();

    let request = ann.api.request(Method::GET, &ann.file_route("top", "zip").await);
    let mut response = request.timeout(5 * crate::harness::PATIENCE).send().await.unwrap();
    // Zeros become holes, to spare the disk.
    let mut file = File::create(device.path("top.zip")).unwrap();
    while let Some(piece) = response.chunk().await.unwrap() {
        if piece.len() > 64 && zeros.starts_with(&piece) {
            file.seek_relative(piece.len() as i64).unwrap();
        } else {
            file.write_all(&piece).unwrap();
        }
    }
    assert!(server.process().peak_rss_bytes().unwrap() < 300 * MIB as u64);
    assert_eq!(checked_by_python(&device, "top.zip").await[1], ("top/huge".into(), 1025 << 22));
    assert_eq!(run(&device, "unzip", &["-p", "top.zip", "top/later"]).await, "beyond 4 GiB");
}
