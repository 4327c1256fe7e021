//! A real S3 server that honours create-only puts, as a witness must and Garage does not.

use std::net::SocketAddr;
use std::process::Command;

use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::garage::random_hex;
use super::{Port, Process, tool, wait_until};

const BUCKET: &str = "witness";

pub struct Minio {
    _process: Process,
    _folder: TempDir,
    port: Port,
    keys: [String; 2],
}

impl Minio {
    pub async fn start() -> Self {
        let (folder, port, keys) =
            (TempDir::new().unwrap(), Port::any(), [random_hex(8), random_hex(16)]);
        std::fs::create_dir_all(folder.path().join("data").join(BUCKET)).unwrap();
        let mut command = Command::new(tool("minio/bin/minio").unwrap_or("minio".into()));
        command.env_clear().env("HOME", folder.path()).current_dir(&folder);
        command.envs([("MINIO_ROOT_USER", &keys[0]), ("MINIO_ROOT_PASSWORD", &keys[1])]);
        command.envs([("MINIO_BROWSER", "off"), ("MINIO_UPDATE", "off"), ("MINIO_CI_CD", "on")]);
        command.args(["server", "data", "--quiet", "--address", &port.address().to_string()]);
        let mut process = Process::spawn_bound(&mut command);
        wait_until("MinIO to be ready", async || {
            assert!(process.is_running(), "MinIO ended before it was ready");
            is_ready(port.address()).await.unwrap_or(false)
        })
        .await;
        Self { _process: process, _folder: folder, port, keys }
    }

    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    pub fn store_url(&self) -> String {
        format!("s3://{BUCKET}")
    }

    /// All that a client needs, so that none looks elsewhere for credentials or an endpoint.
    pub fn env(&self) -> [(&'static str, String); 3] {
        [
            ("AWS_ACCESS_KEY_ID", self.keys[0].clone()),
            ("AWS_SECRET_ACCESS_KEY", self.keys[1].clone()),
            ("AWS_ENDPOINT", format!("http://{}", self.address())),
        ]
    }
}

async fn is_ready(address: SocketAddr) -> std::io::Result<bool> {
    let (mut stream, mut reply) = (TcpStream::connect(address).await?, String::new());
    stream.write_all(b"GET /minio/health/cluster HTTP/1.0\r\n\r\n").await?;
    stream.read_to_string(&mut reply).await?;
    Ok(reply.split(' ').nth(1) == Some("200"))
}
