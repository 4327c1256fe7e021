//! A real S3 server: one Garage node with one bucket.

use std::fs;
use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;

use rustix::process::Signal;
use tempfile::TempDir;
use tokio::net::TcpStream;

use super::{Port, Process, tool, wait_until};

const BUCKET: &str = "tidemark";
const REGION: &str = "garage";

pub struct Garage {
    process: Option<Process>,
    folder: TempDir,
    s3: Port,
    _rpc: Port,
    key_id: String,
    secret: String,
}

impl Garage {
    pub async fn start() -> Self {
        Self::start_in(&std::env::temp_dir()).await
    }

    /// Its files go in a new folder below `parent`.
    pub async fn start_in(parent: &Path) -> Self {
        let (folder, s3, rpc) = (TempDir::new_in(parent).unwrap(), Port::any(), Port::any());
        let config = format!(
            r#"
            metadata_dir = "meta"
            data_dir = "data"
            db_engine = "sqlite"
            replication_factor = 1
            rpc_bind_addr = "{rpc}"
            rpc_public_addr = "{rpc}"
            rpc_secret = "{rpc_secret}"
            s3_api = {{ s3_region = "{REGION}", api_bind_addr = "{s3}" }}
            "#,
            rpc = rpc.address(),
            rpc_secret = random_hex(32),
            s3 = s3.address(),
        );
        fs::write(folder.path().join("garage.toml"), config).unwrap();
        let (key_id, secret) = (format!("GK{}", random_hex(12)), random_hex(32));
        let mut garage = Self { process: None, folder, s3, _rpc: rpc, key_id, secret };
        garage.restart().await;

        let node = garage.admin(&["node", "id", "--quiet"]).await;
        let node = node.split('@').next().unwrap();
        garage.admin(&["layout", "assign", "--zone", "one", "--capacity", "10G", node]).await;
        garage.admin(&["layout", "apply", "--version", "1"]).await;
        garage.admin(&["key", "import", "--yes", &garage.key_id, &garage.secret]).await;
        garage.admin(&["bucket", "create", BUCKET]).await;
        garage
            .admin(&["bucket", "allow", "--read", "--write", BUCKET, "--key", &garage.key_id])
            .await;
        garage
    }

    pub fn address(&self) -> SocketAddr {
        self.s3.address()
    }

    pub fn store_url(&self) -> String {
        format!("s3://{BUCKET}")
    }

    /// All that a client needs, so that none looks elsewhere for credentials or an endpoint.
    pub fn env(&self) -> [(&'static str, String); 5] {
        [
            ("AWS_ACCESS_KEY_ID", self.key_id.clone()),
            ("AWS_SECRET_ACCESS_KEY", self.secret.clone()),
            ("AWS_REGION", REGION.to_owned()),
            ("AWS_ENDPOINT", format!("http://{}", self.address())),
            ("AWS_ALLOW_HTTP", "true".to_owned()),
        ]
    }

    /// SIGSTOP, until it is killed.
    pub fn pause(&mut self) {
        self.process.as_mut().expect("Garage runs").signal(Signal::STOP);
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        self.process = None;
    }

    /// Starts it on the same data and ports, and waits until it listens.
    pub async fn restart(&mut self) {
        self.kill();
        let mut process = Process::spawn_bound(&mut self.command(&["server"]));
        wait_until("Garage to listen", async || {
            assert!(process.is_running(), "Garage ended before it was ready");
            TcpStream::connect(self.address()).await.is_ok()
                && Process::spawn(&mut self.command(&["status"])).wait().await.code == Some(0)
        })
        .await;
        self.process = Some(process);
    }

    /// The stdout of one of Garage's own commands, such as `bucket info`.
    pub async fn admin(&self, args: &[&str]) -> String {
        Process::spawn(&mut self.command(args)).wait().await.ok()
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(tool("garage/bin/garage").unwrap_or("garage".into()));
        command.current_dir(&self.folder).args(["--config", "garage.toml"]).args(args);
        command
    }
}

pub(crate) fn random_hex(bytes: usize) -> String {
    hex::encode(&rand::random::<[u8; 32]>()[..bytes])
}
