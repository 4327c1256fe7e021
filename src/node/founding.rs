//! What the first start makes, and what every later one checks. Each step can be repeated, so a
//! start that is killed halfway is finished by the next.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use tidemark_protocol::Hash;
use tidemark_protocol::wire::{NewAccount, Role};
use tidemark_storage::Paging;
use tidemark_storage::content::{ClusterId, Key, Purpose, Store, StoreError, StoreOptions};
use tidemark_storage::control::{Cluster, Command};

use super::data::DataDir;
use super::groups::Groups;
use super::keyring::Keyring;
use super::{Ticket, Whereabouts};
use crate::auth::Secret;
use crate::regions;
use crate::service::{Foundation, Service};

/// It needs no quorum, except on the first start, when this node is all of one.
pub(super) async fn resume(
    whereabouts: Whereabouts,
    data: &DataDir,
    groups: &Groups,
    pair: Option<&Ticket>,
) -> Result<Foundation> {
    let options = whereabouts.current()?;
    let cluster = match (groups.peek_control(|control| control.cluster()).await?, pair) {
        (Some(_), Some(_)) if groups.reign().number == 0 => bail!(
            "this data folder has accounts of its own, and a second region begins with none; give \
            an empty one with --data"
        ),
        (Some(cluster), _) => cluster,
        (None, Some(ticket)) => found_paired(data, groups, &whereabouts, ticket).await?,
        (None, None) => found(data, groups, &options).await?,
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
    ensure!(groups.reign().number == 0, "its pairing is unfinished; start it with --pair again");
    // Keys that are already there may be the only ones for some older data.
    let keyring = if Keyring::exists(data) {
        Keyring::read(data)?
    } else {
        Keyring::create(data, &Key::random())?
    };
    let signing_key = keyring.wrapping_key().wrap(Purpose::SigningKey, &Key::random());
    let cluster = Cluster { id: ClusterId(rand::random()), signing_key };
    claim_store(options, cluster.id).await?;
    groups.propose_control(Command::Found(cluster.clone())).await?;
    Ok(cluster)
}

/// It takes the other region's wrapping and signing keys, so that namespaces' keys, links and signed
/// URLs mean the same in both. The master key and the nodes' authority are its own.
async fn found_paired(
    data: &DataDir,
    groups: &Groups,
    whereabouts: &Whereabouts,
    ticket: &Ticket,
) -> Result<Cluster> {
    // The same at each attempt, since the other region admits only one.
    let seed = [&ticket.secret[..], &groups.host.node_id().0.to_be_bytes()].concat();
    let id = ClusterId(xxhash_rust::xxh3::xxh3_64(&Hash::of(&seed).0));
    claim_store(&whereabouts.current()?, id).await?;
    let welcome = regions::apply(ticket, id, whereabouts).await.context("cannot pair")?;
    let (wrapping, signing_key) = (Key::from_bytes(welcome.wrapping), welcome.signing_key.clone());
    ensure!(
        !Keyring::exists(data)
            || Keyring::read(data)?.wrapping_key().as_bytes() == wrapping.as_bytes(),
        "this data folder has another cluster's keys; give an empty one with --data"
    );
    Keyring::create(data, &wrapping)?;
    for amendment in welcome.amendments(id) {
        groups.propose_control(Command::Amend(amendment)).await?;
    }
    let cluster = Cluster { id, signing_key };
    groups.propose_control(Command::Found(cluster.clone())).await?;
    Ok(cluster)
}

async fn claim_store(options: &StoreOptions, cluster: ClusterId) -> Result<()> {
    let claimed = Store::open(options, cluster)?.claim().await;
    claimed.with_context(|| format!("cannot write to the store {}", options.url))
}

/// Gives whether it had to make the account.
pub(super) async fn ensure_admin(service: &Arc<Service>, data: &DataDir) -> Result<bool> {
    let accounts =
        service.groups.peek_control(|control| control.accounts(&Paging::first(1))).await?;
    // A second region is sent its accounts.
    if !accounts.records.is_empty() || service.groups.reign().is_paired {
        return Ok(false);
    }
    // The file first: an account whose only token was lost could never be reached.
    let secret = Secret::random();
    data.write(&data.admin_token(), &format!("{}\n", secret.reveal()))?;
    let admin = NewAccount { name: "admin".into(), role: Role::Admin, ..Default::default() };
    service.add_account(admin, secret.digest()).await?;
    Ok(true)
}

/// A second region would otherwise begin by telling every caller that their token is not valid.
pub(super) async fn await_accounts(groups: &Groups) -> Result<()> {
    const REMINDER: Duration = Duration::from_secs(10);
    loop {
        let changed = groups.revision.changed();
        let accounts = groups.peek_control(|control| control.accounts(&Paging::first(1))).await?;
        if !accounts.records.is_empty() {
            return Ok(());
        }
        if tokio::time::timeout(REMINDER, changed).await.is_err() {
            tracing::warn!(
                "waiting for the accounts; if the other region cannot reach this one, set \
                --region-listen or --region-advertise"
            );
        }
    }
}
