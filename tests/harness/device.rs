//! A user's computer: a home folder, which is also where its commands run, and an environment.

use std::collections::BTreeMap;
use std::fs;
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use super::{Exit, Process, tidemark};

/// By default it knows of no server.
pub struct Device {
    home: TempDir,
    env: BTreeMap<String, String>,
}

impl Default for Device {
    fn default() -> Self {
        Self { home: TempDir::new().unwrap(), env: BTreeMap::new() }
    }
}

impl Device {
    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.env.insert(name.to_owned(), value.to_owned());
        self
    }

    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.home.path().join(path)
    }

    /// Makes missing parents.
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    #[track_caller]
    pub fn read(&self, path: impl AsRef<Path>) -> Vec<u8> {
        fs::read(self.path(path)).unwrap()
    }

    /// The names in a folder, sorted.
    pub fn names(&self, folder: impl AsRef<Path>) -> Vec<String> {
        let entries = fs::read_dir(self.path(folder)).unwrap();
        let mut names: Vec<_> = entries
            .map(|entry| entry.unwrap().file_name().to_string_lossy().into_owned())
            .collect();
        names.sort();
        names
    }

    /// `tidemark` with these arguments, for a test that needs to adjust it.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = tidemark();
        command.current_dir(self.home.path()).env("HOME", self.home.path()).envs(&self.env);
        command.args(args);
        command
    }

    pub fn spawn(&self, args: &[&str]) -> Process {
        Process::spawn(&mut self.command(args))
    }

    pub async fn run(&self, args: &[&str]) -> Exit {
        self.spawn(args).wait().await
    }

    pub async fn run_with_stdin(&self, args: &[&str], input: impl AsRef<[u8]>) -> Exit {
        let mut stdin = tempfile::tempfile().unwrap();
        stdin.write_all(input.as_ref()).unwrap();
        stdin.rewind().unwrap();
        Process::spawn(self.command(args).stdin(stdin)).wait().await
    }

    /// The stdout of a command that must succeed.
    pub async fn ok(&self, args: &[&str]) -> String {
        self.run(args).await.ok()
    }

    /// The same, with `--json`.
    pub async fn json(&self, args: &[&str]) -> Value {
        serde_json::from_str(&self.ok(&[args, &["--json"]].concat()).await).unwrap()
    }
}
