//! The SDK and the client commands.

mod commands;
mod faults;
mod get;
mod login;
mod put;
mod routes;

use crate::harness::{Device, Proxy, Server};

/// A server, and a device that reaches it only through a proxy.
pub(crate) async fn proxied() -> (Server, Proxy, Device) {
    let server = Server::start().await;
    let proxy = Proxy::to(server.address()).await;
    let device = server.device().env("TIDEMARK_URL", proxy.url());
    (server, proxy, device)
}

/// Newest first.
pub(crate) async fn versions(device: &Device, path: &str) -> Vec<String> {
    let history = device.json(&["history", path]).await;
    let versions = history["versions"].as_array().unwrap().iter();
    versions.map(|it| it["fileVersionId"].as_str().unwrap().to_owned()).collect()
}

/// Every path in the device's drive.
async fn tree(device: &Device) -> Vec<String> {
    device.ok(&["ls", "-r"]).await.lines().map(str::to_owned).collect()
}

async fn put_text(device: &Device, path: &str, text: &str) {
    device.run_with_stdin(&["put", "-", path], text).await.ok();
}
