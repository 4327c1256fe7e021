//! `tidemark admin backup`, `restore`, `export` and `key`.

mod damage;
mod drills;
mod export;
mod jobs;
mod keys;
mod upkeep;

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::harness::{Device, Exit, Garage, Proxy, Server};

const PASSPHRASE: &str = "slack w\u{e4}ter at noon";

/// Someone who knows the passphrase, and a place for backups.
struct Operator {
    device: Device,
    place: String,
}

impl Operator {
    /// With a folder for the place.
    fn of(server: &Server) -> Self {
        let device = server.device().env("TIDEMARK_BACKUP_PASSPHRASE", PASSPHRASE);
        Self { place: device.path("vault").display().to_string(), device }
    }

    /// With Garage's bucket for the place, by way of a proxy.
    fn with_bucket(server: &Server, garage: &Garage, proxy: &Proxy) -> Self {
        let mut device = Self::of(server).device;
        for (name, value) in garage.env() {
            let value = if name == "AWS_ENDPOINT" { proxy.url() } else { &value };
            device = device.env(&format!("TIDEMARK_BACKUP_{name}"), value);
        }
        Self { device, place: format!("{}/some/prefix", garage.store_url()) }
    }

    fn objects(&self, folder: &str) -> Vec<PathBuf> {
        files(&Path::new(&self.place).join("tidemark-backup").join(folder))
    }

    /// `tidemark admin`, then `words`, the place and `more`.
    fn args<'a>(&'a self, words: &'a str, more: &[&'a str]) -> Vec<&'a str> {
        let command = ["admin"].into_iter().chain(words.split(' '));
        command.chain([&*self.place]).chain(more.iter().copied()).collect()
    }

    async fn run(&self, words: &str, more: &[&str]) -> Exit {
        self.device.run(&self.args(words, more)).await
    }

    async fn json(&self, words: &str, more: &[&str]) -> Value {
        self.device.json(&self.args(words, more)).await
    }

    async fn ids(&self) -> Vec<String> {
        self.listed("backupId").await
    }

    /// One field of each backup.
    async fn listed(&self, field: &str) -> Vec<String> {
        let listed = self.json("backup list", &[]).await;
        let text = |backup: &Value| backup[field].as_str().unwrap().to_owned();
        listed["backups"].as_array().unwrap().iter().map(text).collect()
    }

    /// A new server, restored and running.
    async fn restore(&self, more: &[&str]) -> Server {
        let mut server = Server::builder().stopped();
        self.restore_to(&server, more).await.ok();
        server.restart().await;
        server
    }

    async fn restore_to(&self, server: &Server, more: &[&str]) -> Exit {
        let data = server.data_dir();
        self.run("restore", &[&["--data", data.to_str().unwrap()], more].concat()).await
    }
}

/// All that are below a folder.
fn files(folder: &Path) -> Vec<PathBuf> {
    let entries = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter().flatten();
    entries.filter(|entry| !entry.file_type().is_dir()).map(|entry| entry.into_path()).collect()
}

/// To the admin's own drive, in a pack of its own.
async fn put(server: &Server, path: &str, content: impl Into<reqwest::Body>) -> Value {
    let route = format!("/v1/namespaces/{}/content/{path}", server.home().await);
    server.api().put(&route, content).await.ok()
}

async fn read(server: &Server, path: &str) -> Option<Vec<u8>> {
    let route = format!("/v1/namespaces/{}/content/{path}", server.home().await);
    let reply = server.api().get(&route).await;
    (reply.status == 200).then(|| reply.body.to_vec())
}

fn flip_a_bit(path: &Path, from_end: usize) {
    let mut bytes = fs::read(path).unwrap();
    *bytes.iter_mut().nth_back(from_end).unwrap() ^= 1;
    fs::write(path, bytes).unwrap();
}
