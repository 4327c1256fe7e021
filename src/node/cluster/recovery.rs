//! The way back from the loss of a majority for good: one stopped node becomes the whole cluster.
//!
//! It takes the furthest copy of each group from the data folders that are left, and removes every
//! other node. So a lost node that does come back is refused, and cannot undo anything.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tidemark_raft::{GroupId, Host, NodeId};
use tidemark_storage::Paging;
use tidemark_storage::control::{Amendment, Command, Edit, Reader, Topology};
use tidemark_storage::namespace::Action;

use crate::node::Keyring;
use crate::node::data::DataDir;
use crate::node::groups::Groups;

#[derive(clap::Args)]
pub(crate) struct Recovery {
    /// The data folder of the node that is to go on
    #[arg(long, value_name = "DIR")]
    data: PathBuf,
    /// Another survivor's data folder, or a copy of it, to take shards from; may be repeated
    #[arg(long, value_name = "DIR")]
    with: Vec<PathBuf>,
    /// Go on even if no folder has some shard; its namespaces come back empty
    #[arg(long)]
    abandon_missing_shards: bool,
}

impl Recovery {
    /// Changes nothing until all is checked. If it is cut short after that, it can be run again.
    pub(crate) async fn run(self) -> Result<NodeId> {
        let (data, host) = open(&self.data).await?;
        let mut others = Vec::new();
        for folder in &self.with {
            let (other_data, other) = open(folder).await?;
            let authority = |data| Keyring::read(data).map(|keyring| keyring.authority().key());
            let same = authority(&other_data)? == authority(&data)?;
            ensure!(same, "{} belongs to another cluster", folder.display());
            others.push(other);
        }
        let (shards, missing) = take_stock(&[std::slice::from_ref(&host), &others].concat())?;
        ensure!(
            missing.is_empty() || self.abandon_missing_shards,
            "no folder given has a copy of shard {}; add another survivor's with --with, or give up \
            those namespaces' contents with --abandon-missing-shards",
            Vec::from_iter(missing.iter().map(GroupId::to_string)).join(", ")
        );

        data.write(&data.recovering(), "")?;
        for group in shards.iter().chain([&Topology::CONTROL]) {
            host.salvage(*group, &others)?;
        }
        let groups = Groups::on(host.clone()).await?;
        let finished = take_over(&groups, &shards, None).await;
        host.shutdown().await;
        finished?;
        std::fs::remove_file(data.recovering())?;
        Ok(host.node_id())
    }
}

async fn open(folder: &Path) -> Result<(DataDir, Host)> {
    ensure!(folder.join("db").is_dir(), "{} is not a node's data folder", folder.display());
    let data = DataDir::create(folder)?;
    let host = Host::open_to_salvage(&data.database()?).await?;
    Ok((data, host))
}

/// Every shard that any host knows of, and those of them that took namespaces and have no copy.
fn take_stock(hosts: &[Host]) -> Result<(Vec<GroupId>, Vec<GroupId>)> {
    let mut topologies = Vec::new();
    for host in hosts {
        topologies.extend(
            host.peek(Topology::CONTROL)?.map(|view| Reader(&view).topology()).transpose()?,
        );
    }
    let latest = topologies.into_iter().max_by_key(|topology| topology.version);
    let latest = latest.context("no folder given has a copy of the cluster's state")?;
    let mut missing = Vec::new();
    for shard in latest.shards() {
        let copies = hosts.iter().map(|host| host.peek(shard)).collect::<Result<Vec<_>, _>>()?;
        missing.extend(copies.iter().all(Option::is_none).then_some(shard));
    }
    Ok((latest.shards().chain(latest.unfounded.clone()).collect(), missing))
}

/// Removes the other nodes, and makes again any namespace that its shard's copy had not heard of.
/// `then` is done in every namespace.
pub(in crate::node) async fn take_over(
    groups: &Groups,
    salvaged: &[GroupId],
    then: Option<Action>,
) -> Result<()> {
    groups.control.found().await?;
    let topology = groups.edit(Edit::Salvage(groups.host.node_id())).await?;
    ensure!(
        topology.shards().all(|shard| salvaged.contains(&shard)),
        "the log held news of further shards; run this again"
    );
    if groups.reign().is_paired {
        groups.propose_control(Command::Amend(Amendment::Doubt)).await?;
    }
    let mut next = Some(Vec::new());
    while let Some(from) = next {
        let page = groups.read_control(|control| control.namespaces(&Paging { from, limit: 1000 }));
        let page = page.await?;
        let creations = page.records.iter().map(async |namespace| {
            for action in [Action::Create(namespace.case)].into_iter().chain(then.clone()) {
                groups.act(namespace.shard, namespace.id, action).await?;
            }
            anyhow::Ok(())
        });
        futures::future::try_join_all(creations).await?;
        next = page.next;
    }
    Ok(())
}
