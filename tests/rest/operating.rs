//! What an operator sees: settings, secrets, logs, metrics, the OpenAPI document and a clean stop.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use bytes::Bytes;
use reqwest::Method;
use serde_json::{Value, json};

use super::{Drive, text};
use crate::harness::{Device, Reply, Server, wait_until};

#[tokio::test]
async fn secrets_are_private_on_disk_and_absent_from_the_log() {
    let mut drive = Drive::with(Server::builder().env("TIDEMARK_LOG", "tidemark=trace")).await;
    let file = drive.put("a-telling-name", "x").await.ok();
    let manifest =
        drive.api.get(&format!("/v1/files/{}/download-manifest", text(&file["fileId"]))).await.ok();
    let url = text(&manifest["signedUrls"][0]);
    assert_eq!(drive.api.get(url).await.text(), "x");
    let exit = drive.server.terminate().await;

    let data = drive.server.data_dir();
    for name in ["", "db", "admin.token", "master.key"] {
        assert_eq!(
            fs::metadata(data.join(name)).unwrap().permissions().mode() & 0o077,
            0,
            "{name}"
        );
    }
    let key = fs::read_to_string(data.join("master.key")).unwrap();
    for secret in [drive.server.token(), key.trim(), url.rsplit('/').next().unwrap(), "telling"] {
        assert!(!drive.server.log().contains(secret));
    }
    let lines: Vec<Value> =
        exit.stderr.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(
        lines.iter().any(|line| line["route"] == "/v1/signed/{grant}" && line["status"] == 200)
    );
    let secret = hex::decode(&drive.server.token()[19..]).unwrap();
    for file in fs::read_dir(data.join("db")).unwrap() {
        let bytes = fs::read(file.unwrap().path()).unwrap_or_default();
        assert!(!bytes.windows(32).any(|window| window == secret), "tokens are stored hashed");
    }
}

#[tokio::test]
async fn a_stop_finishes_uploads_and_releases_long_polls() {
    let mut drive = Drive::start().await;
    let other = drive.api.post("/v1/namespaces", json!({"name": "quiet"})).await.ok();
    let poll = drive
        .api
        .request(Method::GET, &format!("/v1/changes?wait=300&cursor={}", text(&other["cursor"])));
    let poll = tokio::spawn(Reply::to(poll));
    let (pieces, body) = futures::channel::mpsc::unbounded::<std::io::Result<Bytes>>();
    let upload = drive
        .api
        .request(Method::PUT, &drive.route("content/f"))
        .body(reqwest::Body::wrap_stream(body));
    let upload = tokio::spawn(Reply::to(upload));
    let start = crate::harness::noise(1, 24 << 20);
    pieces.unbounded_send(Ok(start.clone().into())).unwrap();
    drive.until_a_poll_is_parked().await;
    let received = async || {
        drive.server.metric("tidemark_content_received_bytes_total", &[]).await > Some(0.0)
    };
    wait_until("the upload to begin", received).await;

    let (exit, ()) = tokio::join!(drive.server.terminate(), async {
        assert_eq!(poll.await.unwrap().ok()["changes"], json!([]));
        pieces.unbounded_send(Ok("end".into())).unwrap();
        drop(pieces);
        upload.await.unwrap().ok();
    });
    exit.ok();
    drive.server.restart().await;
    assert!(drive.read("f").await == [&start[..], b"end"].concat());
}

#[tokio::test]
async fn a_variable_beats_the_file_however_the_file_was_saved() {
    let editor = Device::default();
    let settings = "\u{feff}Public-URL = 'https://file.example/'\r\ncors_origins = ['https://App.example/']  \r\n";
    editor.write("tidemark.toml", settings);
    let builder =
        Server::builder().flag("--config", editor.path("tidemark.toml").to_str().unwrap());
    let drive = Drive::with(builder.env("TIDEMARK_PUBLIC_URL", "https://variable.example")).await;
    drive.put("f", "").await.ok();
    assert!(
        text(&drive.get("snapshot").await.ok()["pages"][0])
            .starts_with("https://variable.example/v1/")
    );

    for (origin, allowed) in [("https://app.example", true), ("https://other.example", false)] {
        let headers = [("origin", origin), ("access-control-request-method", "PUT")];
        let preflight = drive.send(Method::OPTIONS, "content/f", &headers, "").await;
        assert_eq!(preflight.header("access-control-allow-origin"), allowed.then_some(origin));
    }
}

#[tokio::test]
async fn a_bad_setting_is_named() {
    let editor = Device::default();
    editor.write("typo.toml", "retension = '90d'");
    for (builder, words) in [
        (
            Server::builder().flag("--config", editor.path("typo.toml").to_str().unwrap()),
            "unknown setting \"retension\"",
        ),
        (Server::builder().env("TIDEMARK_RETENTION", "30"), "TIDEMARK_RETENTION"),
        (Server::builder().env("TIDEMARK_TLS_CERT", "x.pem"), "tls_key"),
        (Server::builder().flag("--store", "ftp://host/x"), "file:///folder or s3://"),
    ] {
        builder.stopped().launch().wait().await.failed_with(words);
    }
}

#[tokio::test]
async fn a_data_folder_serves_one_process_and_only_with_its_key() {
    let mut server = Server::start().await;
    let (data, key) = (server.data_dir(), server.data_dir().join("master.key"));
    let second = ["serve", "--listen", "127.0.0.1:0", "--data", data.to_str().unwrap()];
    Device::default().run(&second).await.failed_with("in use by another");

    server.terminate().await;
    let right = fs::read_to_string(&key).unwrap();
    fs::remove_file(&key).unwrap();
    server.launch().wait().await.failed_with("cannot read the master key");
    fs::write(&key, "00".repeat(32)).unwrap();
    server.launch().wait().await.failed_with("is not this server's master key");
    fs::write(&key, format!("\u{feff} {}\r\n", right.trim().to_uppercase())).unwrap();
    server.restart().await;
}

#[tokio::test]
async fn metrics_count_the_work_and_need_a_token_behind_a_proxy() {
    let drive = Drive::with(Server::builder().env("TIDEMARK_TLS", "proxy")).await;
    drive.put("f", "12345").await.ok();
    drive.put("f", "678").await.ok();
    drive.get("content/absent").await.problem(404, "not_found");
    for (name, labels, value) in [
        ("tidemark_content_received_bytes_total", &[][..], 8.0),
        ("tidemark_conflicted_copies_total", &[], 1.0),
        ("tidemark_http_problems_total", &["code=\"not_found\""], 1.0),
        ("tidemark_http_request_seconds_count", &["method=\"PUT\""], 2.0),
    ] {
        assert_eq!(drive.server.metric(name, labels).await, Some(value), "{name}");
    }
    drive.api.with_token(None).get("/metrics").await.problem(401, "unauthorized");
    assert!(text(&drive.get("snapshot").await.ok()["pages"][0]).starts_with("https://"));
}

#[tokio::test]
async fn the_openapi_document_is_whole_and_says_which_routes_need_a_token() {
    let server = Server::start().await;
    let anyone = server.api().with_token(None);
    let reply = anyone.get("/openapi.json").await;
    let document = reply.ok();
    for reference in reply.text().split("#/components/schemas/").skip(1) {
        let name = reference.split('"').next().unwrap();
        assert!(document["components"]["schemas"][name].is_object(), "{name} is not defined");
    }
    let paths = document["paths"].as_object().unwrap();
    assert!(paths.contains_key("/v1/namespaces/{ns}/content/{path}"));
    for (path, item) in paths {
        for (method, operation) in item.as_object().unwrap() {
            let method = method.to_uppercase().parse().unwrap();
            let reply = Reply::to(anyone.request(method, &path.replace(['{', '}'], ""))).await;
            let needs_token = operation["security"].is_null();
            assert_eq!(reply.status == 401, needs_token, "{path}: {}", reply.text());
        }
    }
}

#[test]
fn the_manual_lists_every_error_code() {
    let manual = include_str!("../../docs/api.md");
    for code in tidemark_protocol::Code::ALL {
        let row = manual.lines().rfind(|line| line.starts_with(&format!("| `{code}`")));
        assert!(row.is_some_and(|row| row.contains(&code.status().to_string())), "{code}");
    }
}

#[tokio::test]
async fn http2_works_with_and_without_tls() {
    for tls in ["auto", "always"] {
        let drive = Drive::with(Server::builder().env("TIDEMARK_TLS", tls)).await;
        let builder = reqwest::Client::builder().no_proxy().tls_danger_accept_invalid_certs(true);
        let http = builder.http2_prior_knowledge().build().unwrap();
        let url = format!("{}{}", drive.server.url(), drive.route("content/f"));
        let content = crate::harness::noise(1, 3 << 20);
        let reply = http
            .put(url)
            .bearer_auth(drive.server.token())
            .body(content.clone())
            .send()
            .await
            .unwrap();
        assert_eq!((reply.status().as_u16(), reply.version()), (200, reqwest::Version::HTTP_2));
        assert!(drive.read("f").await == content);
    }
}
