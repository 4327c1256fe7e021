//! What browsers and shared caches are told about users' files.

use std::process::Command;

use tempfile::TempDir;

use super::*;
use crate::harness::{Port, Process, tool};

/// A real nginx that caches whatever the server's headers allow.
struct Cache {
    _process: Process,
    _folder: TempDir,
    port: Port,
}

impl Cache {
    async fn before(server: &Server) -> Self {
        let (folder, port) = (TempDir::new().unwrap(), Port::any());
        let config = format!(
            "daemon off; master_process off; pid nginx.pid; user root; events {{}}
            http {{
                access_log off;
                client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path fastcgi;
                uwsgi_temp_path uwsgi; scgi_temp_path scgi;
                proxy_cache_path cache keys_zone=all:1m;
                server {{
                    listen {};
                    location / {{
                        proxy_pass {};
                        proxy_set_header Host $http_host;
                        proxy_cache all;
                        proxy_cache_valid any 1h;
                        add_header X-Cache $upstream_cache_status always;
                    }}
                }}
            }}",
            port.address(),
            server.url()
        );
        std::fs::write(folder.path().join("nginx.conf"), config).unwrap();
        let mut command = Command::new(tool("nginx/usr/sbin/nginx").unwrap_or("nginx".into()));
        command.arg("-p").arg(folder.path()).args(["-c", "nginx.conf", "-e", "stderr"]);
        let mut process = Process::spawn_bound(&mut command);
        wait_until("nginx to listen", async || {
            assert!(process.is_running(), "nginx ended before it was ready");
            TcpStream::connect(port.address()).await.is_ok()
        })
        .await;
        Self { _process: process, _folder: folder, port }
    }

    fn carry(&self, user: &User) -> User {
        let api = Api::new(&format!("http://{}", self.port.address()), Some(&user.token));
        User { api, ..user.clone() }
    }
}

#[tokio::test]
async fn by_default_a_cache_keeps_nothing() {
    let server = Server::start().await;
    let cache = Cache::before(&server).await;
    let ann = cache.carry(&User::add(&server, "ann").await);
    let url = ann.signed_url(&ann.put("file", "content").await.ok()).await;
    let anyone = ann.api.with_token(None);
    for target in [&url, &ann.route("content/file"), &ann.route("entries"), &ann.route("absent")] {
        ann.api.get(target).await;
        assert_eq!(anyone.get(target).await.header("x-cache"), Some("MISS"), "{target}");
    }
}

#[tokio::test]
async fn with_the_setting_a_chunk_outlives_its_token_in_a_cache_but_not_its_url() {
    let builder = Server::builder().env("TIDEMARK_CDN_CACHE", "true");
    let server = builder.env("TIDEMARK_SIGNED_URL_TTL", "16s").start().await;
    let cache = Cache::before(&server).await;
    let ann = cache.carry(&User::add(&server, "ann").await);
    let (file, anyone) = (ann.put("file", "content").await.ok(), ann.api.with_token(None));
    let fetch = async |url: &str| {
        let reply = anyone.get(url).await;
        (reply.header("x-cache").unwrap().to_owned(), reply.text())
    };
    // Each manifest is asked for afresh, as by a device that has started again.
    let url = wait_for("a hit", async || {
        let url = ann.signed_url(&file).await;
        (fetch(&url).await.0 == "HIT").then_some(url)
    });
    let url = url.await;
    assert_eq!(ann.read("file").await.text(), "content");
    anyone.get(&ann.route("content/file")).await.problem(401, "unauthorized");

    server.api().delete(&format!("/v1/admin/tokens/{}", ann.token_id)).await.ok();
    assert_eq!(fetch(&url).await, ("HIT".into(), "content".into()));
    wait_until("the URL to expire", async || fetch(&url).await.1.contains("url_expired")).await;
}

#[tokio::test]
async fn a_browser_is_told_not_to_run_a_users_file() {
    let server = Server::start().await;
    let ann = User::add(&server, "ann").await;
    let request = ann.api.request(Method::PUT, &ann.route("content/page.html"));
    let request = request.header("content-type", "text/html").body("<script>alert(1)</script>");
    let url = ann.signed_url(&Reply::to(request).await.ok()).await;
    for reply in [ann.read("page.html").await, ann.api.get(&url).await] {
        for (name, value) in [
            ("content-type", "application/octet-stream"),
            ("content-disposition", "attachment"),
            ("x-content-type-options", "nosniff"),
            ("content-security-policy", "sandbox"),
        ] {
            assert_eq!(reply.header(name), Some(value));
        }
    }
}
