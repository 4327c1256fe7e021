//! `tidemark cluster`.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tidemark_client::{Client, Config};
use tidemark_protocol::wire::{ClusterStatus, GroupStatus, Grow, Invite, NodeStatus};

use super::connection;
use super::output::{Output, note, table};

const POLL: Duration = Duration::from_millis(200);

/// A wait that lasts longer is explained.
const QUIET_WAIT: Duration = Duration::from_secs(10);

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Print a ticket with which one node can join: `tidemark serve --join TICKET`
    Invite {
        /// How long the ticket lasts, up to 30d
        #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = humantime::parse_duration)]
        expires_in: Duration,
    },
    /// Show the nodes, and each shard's roles, lag and health
    Status {
        /// Have each replica read all of its state, and fail if their digests differ
        #[arg(long)]
        digests: bool,
    },
    /// Move a node's replicas to the others, dead or alive, and shut it out for good
    Remove {
        /// Its id, as `tidemark cluster status` shows it
        node: String,
    },
    /// Add shards while the cluster runs; new namespaces go to the emptiest
    Grow {
        /// How many there should be in all
        #[arg(long, value_name = "COUNT")]
        shards: usize,
    },
    /// After the loss of a majority for good, make one stopped node the whole cluster
    ///
    /// Changes that only the lost nodes had are gone. Every other node must be emptied, and join
    /// again. Read "Losing a majority" in the manual first.
    #[cfg(feature = "server")]
    Recover(crate::node::Recovery),
}

impl Command {
    pub(super) async fn run(self, out: Output) -> Result<()> {
        match self {
            Self::Invite { expires_in } => invite(&connection::client()?, expires_in, out).await,
            Self::Status { digests } => status(&connection::client()?, digests, out).await,
            Self::Remove { node } => remove(&connection::client()?, node.trim(), out).await,
            Self::Grow { shards } => grow(&connection::client()?, shards, out).await,
            #[cfg(feature = "server")]
            Self::Recover(recovery) => {
                let node = recovery.run().await?.to_string();
                let lines = [
                    format!("Node {node} is now the whole cluster."),
                    "Start it, and then join other nodes with empty data folders.".to_owned(),
                ];
                out.result(&serde_json::json!({ "node": node }), lines)
            }
        }
    }
}

async fn invite(client: &Client, lasts: Duration, out: Output) -> Result<()> {
    let invitation = client.invite(&Invite { expires_in: lasts.as_secs() }).await?;
    if !out.is_json() {
        note(format_args!(
            "Within {}, on a machine that can reach {}, run: tidemark serve --store {} --join TICKET",
            humantime::format_duration(lasts),
            invitation.peer_address,
            invitation.store
        ));
    }
    out.result(&invitation, [&invitation.ticket])
}

async fn status(client: &Client, digests: bool, out: Output) -> Result<()> {
    let status =
        if digests { client.compare_replicas().await? } else { client.cluster_status().await? };
    out.result(&status, render(&status))?;
    let differing = groups(&status).filter(|group| group.digests_agree == Some(false));
    let differing = Vec::from_iter(differing.map(name));
    ensure!(
        differing.is_empty(),
        "the replicas of {} differ; remove the node whose digest stands alone, and join it again empty",
        differing.join(", ")
    );
    Ok(())
}

async fn remove(client: &Client, node: &str, out: Output) -> Result<()> {
    let client = by_way_of_others(client, node).await?;
    client.remove_node(node).await?;
    let why = "its replicas are still moving, which takes a majority of the nodes that remain";
    let gone = wait_for(&client, why, |status| status.nodes.iter().all(|other| other.id != node));
    gone.await.context("the removal has begun; ask another node for `tidemark cluster status`")?;
    out.result(&serde_json::json!({ "removed": node }), [format!("Node {node} is removed.")])
}

/// The node that leaves may be the very one that this command was pointed at.
async fn by_way_of_others(client: &Client, node: &str) -> Result<Client> {
    let mut config: Config = client.config().clone();
    let others = client.cluster_status().await?.nodes.into_iter().filter(|other| other.id != node);
    config.urls.extend(others.filter_map(|other| other.url.parse().ok()));
    // Their URLs may be plain HTTP behind a proxy, which the token must not be sent over.
    Ok(Client::new(config).unwrap_or_else(|_| client.clone()))
}

async fn grow(client: &Client, shards: usize, out: Output) -> Result<()> {
    client.grow(&Grow { shards }).await?;
    let why = "a node that is to start a new shard has not done so; it may be down";
    let status = wait_for(client, why, |status| status.shards.len() >= shards).await?;
    out.result(&status, [format!("The cluster has {} shards.", status.shards.len())])
}

async fn wait_for(
    client: &Client,
    why: &str,
    done: impl Fn(&ClusterStatus) -> bool,
) -> Result<ClusterStatus> {
    let mut unexplained = Some(Instant::now());
    loop {
        let status = client.cluster_status().await?;
        if done(&status) {
            return Ok(status);
        }
        if unexplained.take_if(|since| since.elapsed() > QUIET_WAIT).is_some() {
            note(format_args!("Waiting, because {why}. This goes on if you stop the command."));
        }
        tokio::time::sleep(POLL).await;
    }
}

fn groups(status: &ClusterStatus) -> impl Iterator<Item = &GroupStatus> {
    std::iter::once(&status.control).chain(&status.shards)
}

fn name(group: &GroupStatus) -> String {
    if group.id == 0 { "control".into() } else { format!("shard {}", group.id) }
}

fn word(variant: impl std::fmt::Debug) -> String {
    format!("{variant:?}").to_lowercase()
}

fn render(status: &ClusterStatus) -> Vec<String> {
    let cell = |value: Option<String>| value.unwrap_or_else(|| "-".into());
    let nodes = status.nodes.iter().cloned().map(|node| {
        let NodeStatus { id, url, peer_address, zone, up, leaving } = node;
        let state = [if up { "up" } else { "down" }, if leaving { ", leaving" } else { "" }];
        [id, state.concat(), url, cell(peer_address), cell(zone)]
    });
    let replicas = groups(status).flat_map(|group| {
        let mut head = [name(group), word(group.health), group.namespaces.to_string()];
        group.replicas.iter().cloned().map(move |replica| {
            let [name, health, namespaces] = std::mem::take(&mut head);
            let (lag, digest) = (replica.lag.map(|lag| lag.to_string()), replica.digest);
            [name, health, namespaces, replica.node, word(replica.role), cell(lag), cell(digest)]
        })
    });
    [
        vec![format!("The cluster is {}.", word(status.health)), String::new()],
        table(["NODE", "STATE", "URL", "PEER ADDRESS", "ZONE"], nodes),
        vec![String::new()],
        table(["GROUP", "HEALTH", "NAMESPACES", "NODE", "ROLE", "LAG", "DIGEST"], replicas),
    ]
    .concat()
}
