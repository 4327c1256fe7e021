//! The way back in when no admin can sign in: whoever can write to a node's data folder leaves a
//! request there, and the node acts on it. It needs no route, no restart and no key.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use super::data::DataDir;
use crate::auth::{Digest, Secret};
use crate::service::{Service, check_account_name};

const LOOK_EVERY: Duration = Duration::from_millis(500);

/// For a node that seems to be running.
const PATIENCE: Duration = Duration::from_secs(15);

#[derive(Serialize, Deserialize)]
struct Request {
    name: String,
    token: Digest,
}

/// Gives the new token, and whether it works yet.
pub(crate) async fn recover_admin(folder: &Path, name: &str) -> Result<(String, bool)> {
    use std::os::unix::fs::PermissionsExt;

    ensure!(folder.join("db").is_dir(), "{} is not a node's data folder", folder.display());
    let (data, secret) = (DataDir::create(folder)?, Secret::random());
    let request = Request { name: check_account_name(name)?.to_owned(), token: secret.digest() };
    data.write(&data.rescue(), &serde_json::to_string(&request)?)?;
    // It holds no secret, and root may be writing it for a node that runs as someone else.
    fs::set_permissions(data.rescue(), fs::Permissions::from_mode(0o644)).ok();
    let deadline = Instant::now() + PATIENCE;
    while data.is_announced() && data.rescue().exists() && Instant::now() < deadline {
        sleep(LOOK_EVERY / 10).await;
    }
    Ok((secret.reveal(), !data.rescue().exists()))
}

pub(super) async fn watch(service: Arc<Service>, data: DataDir) {
    loop {
        if let Ok(text) = tokio::fs::read(data.rescue()).await
            && let Err(error) = act(&service, &data, &text).await
        {
            tracing::error!("cannot recover an admin yet: {error:#}");
            sleep(PATIENCE).await;
        }
        sleep(LOOK_EVERY).await;
    }
}

async fn act(service: &Service, data: &DataDir, text: &[u8]) -> Result<()> {
    let Request { name, token } = serde_json::from_slice(text)
        .with_context(|| format!("cannot read {}", data.rescue().display()))?;
    service.recover_admin(&name, token).await?;
    // A newer request may have taken its place.
    if tokio::fs::read(data.rescue()).await? == text {
        tokio::fs::remove_file(data.rescue()).await?;
    }
    Ok(())
}
