//! A real OpenSearch: one node, on loopback.

use std::fs;
use std::net::SocketAddr;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use super::{Port, Process, tool, wait_until};

const NOBODY: u32 = 65534;

pub struct OpenSearch {
    _process: Process,
    http: Port,
    _transport: Port,
    _folder: TempDir,
}

impl OpenSearch {
    /// It will not run as root, and another user may not be able to reach root's cache. So it runs
    /// from a copy, in a new folder below `parent`.
    pub async fn start_in(parent: &Path, heap: &str) -> Self {
        Self::start_with(parent, heap, &[]).await
    }

    /// Each setting is `NAME=VALUE`.
    pub async fn start_with(parent: &Path, heap: &str, settings: &[&str]) -> Self {
        let (folder, http, transport) =
            (TempDir::new_in(parent).unwrap(), Port::any(), Port::any());
        let installed = tool("opensearch").expect("run `scripts/setup opensearch`");
        let (prefix, is_root) =
            (folder.path().join("prefix"), rustix::process::geteuid().is_root());
        Process::spawn(Command::new("cp").arg("-a").arg(installed).arg(&prefix)).wait().await.ok();
        let home = prefix.join("libexec/opensearch");
        fs::create_dir_all(home.join("plugins")).unwrap();

        let mut command = Command::new(home.join("bin/opensearch"));
        command
            .env_clear()
            .env("PATH", "/usr/bin:/bin")
            .env("OPENSEARCH_JAVA_HOME", prefix.join("lib/jvm"));
        command.env("OPENSEARCH_TMPDIR", folder.path());
        command.env("OPENSEARCH_JAVA_OPTS", format!("-Xms{heap} -Xmx{heap}"));
        command.current_dir(&home).args([
            "-Ediscovery.type=single-node",
            "-Enetwork.host=127.0.0.1",
            "-Ecluster.routing.allocation.disk.threshold_enabled=false",
            &format!("-Ehttp.port={}", http.address().port()),
            &format!("-Etransport.port={}", transport.address().port()),
        ]);
        command.args(settings.iter().map(|setting| format!("-E{setting}")));
        if is_root {
            let mut chown = Command::new("chown");
            Process::spawn(chown.args(["-R", &NOBODY.to_string()]).arg(folder.path()))
                .wait()
                .await
                .ok();
            command.uid(NOBODY).gid(NOBODY);
        }
        let mut process = Process::spawn_bound(&mut command);
        wait_until("OpenSearch to start", async || {
            assert!(process.is_running(), "OpenSearch ended before it was ready");
            process.log().contains("indices into cluster_state")
        })
        .await;
        Self { _process: process, http, _transport: transport, _folder: folder }
    }

    pub fn address(&self) -> SocketAddr {
        self.http.address()
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address())
    }
}
