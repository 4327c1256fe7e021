//! What the first start makes, and what every later one checks. Each step can be repeated, so a
//! start that is killed halfway is finished by the next.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use tidemark_protocol::wire::{NewAccount, Role};
use tidemark_storage::Paging;
use tidemark_storage::content::{ClusterId, Key, Purpose, Store, StoreError, StoreOptions};
use tidemark_storage::control::{Cluster, Command};

use super::Whereabouts;
use super::data::DataDir;
use super::groups::Groups;
use super::keyring::Keyring;
use crate::auth::Secret;
use crate::service::{Foundation, Service};

/// It needs no quorum, except on the first start, when this node is all of one.
pub(super) async fn resume(
    whereabouts: Whereabouts,
    data: &DataDir,
    groups: &Groups,
) -> Result<Foundation> {
    let options = whereabouts.current()?;
    let cluster = match groups.peek_control(|control| control.cluster()).await? {
        Some(cluster) => cluster,
        None => found(data, groups, &options).await?,
    };

    let keyring = Keyring::resume(data)?;
    let wrapping = keyring.wrapping_key();
    let signing = wrapping
        .unwrap(Purpose::SigningKey, &cluster.signing_key)
        .map_err(|_| anyhow!("{} belongs to another cluster", data.keyring().display()))?;

    let store = Store::open(&options, cluster.id)?;
    match store.check().await {
        Err(absent @ StoreError::Absent) => {
            return Err(absent)
                .context(format!("cannot use the store {} (see --store)", options.url));
        }
        Err(error) => tracing::warn!(%error, "starting without the store"),
        Ok(()) => {}
    }
    let (keyring, rotating) = (keyring.into(), Default::default());
    Ok(Foundation { store, whereabouts, keyring, rotating, wrapping, signing })
}

async fn found(data: &DataDir, groups: &Groups, options: &StoreOptions) -> Result<Cluster> {
    // Keys that are already there may be the only ones for some older data.
    let keyring = if Keyring::exists(data) {
        Keyring::read(data)?
    } else {
        Keyring::create(data, &Key::random())?
    };
    let signing_key = keyring.wrapping_key().wrap(Purpose::SigningKey, &Key::random());
    let cluster = Cluster { id: ClusterId(rand::random()), signing_key };
    let claimed = Store::open(options, cluster.id)?.claim().await;
    claimed.with_context(|| format!("cannot write to the store {}", options.url))?;
    groups.propose_control(Command::Found(cluster.clone())).await?;
    Ok(cluster)
}

/// Gives whether it had to make the account.
pub(super) async fn ensure_admin(service: &Arc<Service>, data: &DataDir) -> Result<bool> {
    let accounts =
        service.groups.peek_control(|control| control.accounts(&Paging::first(1))).await?;
    if !accounts.records.is_empty() {
        return Ok(false);
    }
    // The file first: an account whose only token was lost could never be reached.
    let secret = Secret::random();
    data.write(&data.admin_token(), &format!("{}\n", secret.reveal()))?;
    let admin = NewAccount { name: "admin".into(), role: Role::Admin, ..Default::default() };
    service.add_account(admin, secret.digest()).await?;
    Ok(true)
}
