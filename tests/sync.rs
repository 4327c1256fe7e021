//! `tidemark sync` and `tidemark status`, on a real disk. The rules themselves are tested against a
//! simulated one, in the client crate.

mod basics;
mod guards;
mod history;
mod mishaps;
mod options;
mod workloads;

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use serde_json::Value;

use crate::harness::{Device, Exit, Process, Proxy, Server, wait_until};

/// Two devices that each sync their folder `d`, by way of a proxy.
struct Pair {
    server: Server,
    proxy: Proxy,
    x: Device,
    y: Device,
}

impl Pair {
    async fn start() -> Self {
        let server = Server::start().await;
        let proxy = Proxy::to(server.address()).await;
        let [x, y] = [(); 2].map(|()| server.device().env("TIDEMARK_URL", proxy.url()));
        Self { server, proxy, x, y }
    }

    /// From `x` to `y`, which must then be alike.
    async fn carry(&self) {
        once(&self.x).await.ok();
        once(&self.y).await.ok();
        assert_eq!(tree(&self.x), tree(&self.y));
    }

    async fn converged(&self) {
        let is_alike = || Some(try_tree(&self.x).ok()? == try_tree(&self.y).ok()?);
        wait_until("the folders to be alike", async || is_alike() == Some(true)).await;
    }

    /// Bytes of content that have gone up, and down.
    fn moved(&self) -> (usize, usize) {
        (self.proxy.request_bytes("POST /chunks"), self.proxy.reply_bytes("POST /chunks/download"))
    }
}

/// In one step. A running sync may rightly catch a plain write between its truncation and its bytes.
fn save(device: &Device, path: &str, content: &str) {
    device.write("draft", content);
    fs::create_dir_all(device.path(path).parent().unwrap()).unwrap();
    fs::rename(device.path("draft"), device.path(path)).unwrap();
}

async fn once(device: &Device) -> Exit {
    device.run(&["sync", "d", "--once"]).await
}

/// A sync that keeps running, and has caught up.
async fn daemon(device: &Device) -> Process {
    let process = device.spawn(&["sync", "d"]);
    wait_until("the first sync", async || process.log().contains("In sync")).await;
    process
}

async fn status(device: &Device) -> Value {
    device.json(&["status", "d"]).await["folders"][0].take()
}

async fn history(device: &Device, path: &str) -> Vec<Value> {
    serde_json::from_value(device.json(&["history", path]).await["versions"].take()).unwrap()
}

#[derive(Debug, PartialEq)]
enum Entry {
    Folder,
    File { hash: blake3::Hash, executable: bool },
    Symlink(PathBuf),
}

fn tree(device: &Device) -> BTreeMap<PathBuf, Entry> {
    try_tree(device).unwrap()
}

/// Fails if the folder changes under it.
fn try_tree(device: &Device) -> io::Result<BTreeMap<PathBuf, Entry>> {
    let root = device.path("d");
    let walk = walkdir::WalkDir::new(&root).min_depth(1).into_iter();
    let entries = walk.filter_entry(|entry| entry.file_name() != ".tidemark").map(|entry| {
        let path = entry?.into_path();
        Ok((path.strip_prefix(&root).unwrap().to_owned(), describe(&path)?))
    });
    entries.collect()
}

fn describe(path: &Path) -> io::Result<Entry> {
    let metadata = fs::symlink_metadata(path)?;
    Ok(if metadata.is_dir() {
        Entry::Folder
    } else if metadata.is_symlink() {
        Entry::Symlink(fs::read_link(path)?)
    } else {
        let executable = metadata.permissions().mode() & 0o100 != 0;
        Entry::File { hash: blake3::hash(&fs::read(path)?), executable }
    })
}
