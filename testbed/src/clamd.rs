//! A real clamd, which knows one signature of our own.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;
use tokio::net::UnixStream;

use super::{Process, tool, wait_until};

pub struct Clamd {
    process: Option<Process>,
    folder: TempDir,
}

impl Clamd {
    /// A file that has this anywhere in it is infected.
    pub const MARK: &str = "harmless marker for the tests";
    pub const SIGNATURE: &str = "Test.Marker";

    /// It has not run yet.
    pub fn stopped() -> Self {
        let clamd = Self { process: None, folder: TempDir::new().unwrap() };
        let folder = clamd.folder.path();
        let signature = format!("{}:0:*:{}\n", Self::SIGNATURE, hex::encode(Self::MARK));
        fs::write(folder.join("test.ndb"), signature).unwrap();
        let (socket, path) = (clamd.socket(), folder.display());
        let config = format!(
            "Foreground yes\nLocalSocket {}\nDatabaseDirectory {path}\nTemporaryDirectory {path}\nStreamMaxLength 16M\n",
            socket.display()
        );
        fs::write(folder.join("clamd.conf"), config).unwrap();
        clamd
    }

    pub fn socket(&self) -> PathBuf {
        self.folder.path().join("socket")
    }

    pub async fn start(&mut self) {
        let mut command = Command::new(tool("clamd/usr/sbin/clamd").unwrap_or("clamd".into()));
        let mut process =
            Process::spawn_bound(command.arg("-c").arg(self.folder.path().join("clamd.conf")));
        wait_until("clamd to listen", async || {
            assert!(process.is_running(), "clamd ended before it was ready");
            UnixStream::connect(self.socket()).await.is_ok()
        })
        .await;
        self.process = Some(process);
    }
}
