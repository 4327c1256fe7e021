//! Making a data folder from a backup: a cluster of one node, with a new id and a new master key.
//!
//! The file `restoring` is there from the first write to the last. While it is, the node does not
//! start and the restore can be run again, which finds the packs that it had copied.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use futures::TryStreamExt;
use futures::future::try_join_all;
use tidemark_protocol::AccountId;
use tidemark_protocol::wire::Role;
use tidemark_raft::{GroupId, Host};
use tidemark_storage::Paging;
use tidemark_storage::backup::{Backup, Flaws, Namespaces, Progress, Repository, State, Tree};
use tidemark_storage::content::{ClusterId, Store};
use tidemark_storage::control::{Account, Change, Command, Topology, Warrant};
use tidemark_storage::namespace::Action;

use super::cluster::take_over;
use super::data::DataDir;
use super::groups::Groups;
use super::keyring::Keyring;
use super::{Config, Whereabouts};
use crate::auth::Secret;

/// What a folder may hold and count as empty.
const HARMLESS: [&str; 2] = [tidemark_client::sync::IGNORE_FILE, "lost+found"];

pub(crate) struct Restore<'a> {
    pub(crate) repository: &'a Repository,
    pub(crate) backup: &'a Backup,
    pub(crate) config: &'a Config,
    /// Finish even if packs are damaged.
    pub(crate) accept_damage: bool,
    pub(crate) progress: &'a Progress,
}

impl Restore<'_> {
    /// Gives the new cluster's id. It blocks. Damaged packs go to `flaws`, whatever the outcome.
    pub(crate) async fn run(&self, flaws: &mut Flaws) -> Result<ClusterId> {
        let (data, _claim, cluster) = begin(&self.config.data)?;
        let options = Whereabouts::new(self.config, &data)?.current()?;
        let store = Store::open(&options, cluster)?;
        store
            .claim()
            .await
            .with_context(|| format!("cannot write to the store {}", options.url))?;

        fs::remove_dir_all(data.database()?)?;
        let host = Host::open(&data.database()?, &prometheus::Registry::new()).await?;
        let restored = async {
            self.copy(&host, &store, flaws).await?;
            self.found(&host, &data, cluster).await
        };
        let restored = restored.await;
        host.shutdown().await;
        restored?;
        data.remove(&data.restoring())?;
        Ok(cluster)
    }

    async fn copy(&self, host: &Host, store: &Store, flaws: &mut Flaws) -> Result<()> {
        let Self { repository, backup, accept_damage, progress, .. } = *self;
        let control = load(repository, backup.control, host, Topology::CONTROL).await?;
        for (&shard, &tree) in &backup.shards {
            let state = load(repository, tree, host, shard).await?;
            let namespaces = Namespaces::new(&control, &backup.wrapping_key(), shard);
            repository
                .unpack(&state, namespaces, Some(store), accept_damage, progress, flaws)
                .await?;
        }
        ensure!(
            flaws.count == 0 || accept_damage,
            "the restore is unfinished, because packs are damaged ({} in all); run it again with \
            an older --backup, or with --accept-damage to do without what they have lost",
            flaws.count
        );
        Ok(())
    }

    async fn found(&self, host: &Host, data: &DataDir, cluster: ClusterId) -> Result<()> {
        let shards = Vec::from_iter(self.backup.shards.keys().copied());
        for group in shards.iter().chain([&Topology::CONTROL]) {
            host.salvage(*group, &[])?;
        }
        let groups = Groups::on(host.clone()).await?;
        // A backup holds no snapshot's pages, since they can be made again.
        let forget = Action::DropSnapshots { older_than: std::time::Duration::ZERO };
        take_over(&groups, &shards, Some(forget)).await?;
        groups.propose_control(Command::Restored(cluster)).await?;
        crate::jobs::carry::settle(&groups).await?;
        let admin = settle_accounts(&groups).await?;
        Keyring::create(data, &self.backup.wrapping_key())?;
        // The operator's own token may have been lost along with the old data folder.
        let secret = Secret::random();
        let token = Change::AddToken(secret.digest().token(admin, "restore"));
        match groups.propose_control(Command::ChangeAccount(admin, Warrant::Admin, token)).await {
            Ok(_) => data.write(&data.admin_token(), &format!("{}\n", secret.reveal()))?,
            Err(error) => tracing::warn!(%error, "there is no new admin token; the old ones work"),
        }
        Ok(())
    }
}

/// Fills a group that `host` has never had. It blocks.
pub(crate) async fn load(
    repository: &Repository,
    tree: Tree,
    host: &Host,
    group: GroupId,
) -> Result<State> {
    let mut pages = repository.pairs(tree);
    while let Some(pairs) = pages.try_next().await? {
        host.seed(group, &pairs)?;
    }
    Ok(Arc::new(host.peek(group)?.context("the backup holds nothing of a group")?))
}

/// Gives the folder, a lock on it, and the id that the first attempt chose.
fn begin(folder: &Path) -> Result<(DataDir, File, ClusterId)> {
    if folder.exists() && !DataDir::at(folder).restoring().exists() {
        for entry in fs::read_dir(folder).with_context(|| folder.display().to_string())? {
            ensure!(
                HARMLESS.map(Into::into).contains(&entry?.file_name()),
                "{} is not empty; restore to a new or empty folder with --data",
                folder.display()
            );
        }
    }
    let data = DataDir::create(folder)?;
    let mut marker = File::options().read(true).append(true).create(true).open(data.restoring())?;
    ensure!(marker.try_lock().is_ok(), "another restore is writing to {}", folder.display());
    let mut id = Vec::new();
    if marker.read_to_end(&mut id)? == 0 {
        id.extend(rand::random::<[u8; 8]>());
        marker.write_all(&id)?;
        marker.sync_all()?;
        File::open(folder)?.sync_all()?;
    }
    let Ok(id) = id.try_into() else { bail!("{} is damaged; empty the folder", folder.display()) };
    Ok((data, marker, ClusterId(u64::from_be_bytes(id))))
}

/// Voids the shares of each quota, since shards that were saved at different moments may together
/// hold too much. Gives the first active admin, by name.
async fn settle_accounts(groups: &Groups) -> Result<AccountId> {
    let (mut next, mut admin) = (Some(Vec::new()), None);
    while let Some(from) = next {
        let paging = Paging { from, limit: 1000 };
        let page = groups.read_control(move |control| control.accounts(&paging)).await?;
        let accounts = page.records.iter();
        let renew = |account: &Account| groups.propose_control(Command::RenewQuota(account.id));
        try_join_all(accounts.clone().map(renew)).await?;
        admin = admin.or(accounts
            .filter(|it| it.role == Role::Admin && it.is_active())
            .map(|it| it.id)
            .next());
        next = page.next;
    }
    admin.context("the backup has no admin")
}
