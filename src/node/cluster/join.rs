//! Joining, from both sides.
//!
//! The newcomer knows the member by the authority in its ticket, and the member knows the newcomer
//! by the ticket's secret. The member puts a probe in its store; the newcomer must read that and
//! write it back under another name. Only then is the ticket used up, and the keyring sent.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tidemark_protocol::{Code, Hash, Problem, wire};
use tidemark_raft::{NodeId, codec, knock};
use tidemark_storage::content::{ClusterId, Key, Object, Store, StoreError};
use tidemark_storage::control::{Edit, Node};
use tokio::time::{Instant, sleep};

use super::Cluster;
use crate::node::groups::errand::report;
use crate::node::{Admits, Keyring, Ticket, Whereabouts, is_loopback};
use crate::service::{Result, store_problem};

/// For a member that cannot be reached or has no quorum, as when machines start together.
const PATIENCE: Duration = Duration::from_secs(20);
const PAUSE: Duration = Duration::from_millis(250);

/// After this the probes of a newcomer that went away are deleted.
const PROBE_LIFE: Duration = Duration::from_secs(120);

#[derive(Serialize, Deserialize)]
struct Knock {
    secret: [u8; 32],
    id: NodeId,
    node: Node,
    /// None to ask for a [`Challenge`]. With the number of its probe, to ask for the keyring.
    answering: Option<u64>,
}

#[derive(Serialize, Deserialize)]
struct Challenge {
    cluster: ClusterId,
    store: String,
    probe: u64,
}

/// The member's probe, and the newcomer's copy.
fn probes(number: u64) -> [Object; 2] {
    [Object::Probe(number), Object::Probe(!number)]
}

/// The member's side.
impl Cluster {
    pub(crate) async fn invite(self: &Arc<Self>, lasts: Duration) -> Result<wire::Invitation> {
        Ticket::check_life(lasts)?;
        let address = self.open_port().await;
        let address =
            address.map_err(|error| Problem::new(Code::Internal, format!("{error:#}")))?;
        let service = self.service()?;
        let authority = self.keyring()?.authority().key();
        let ticket = Ticket { address: address.into(), authority, secret: rand::random() };
        self.groups.edit(Edit::Describe(self.id(), self.description())).await?;
        self.groups.edit(Edit::Invite { ticket: Hash::of(&ticket.secret), lasts }).await?;
        let store = service.foundation.store.url().into();
        Ok(wire::Invitation {
            ticket: ticket.reveal(Admits::Node),
            peer_address: ticket.address,
            store,
        })
    }

    pub(super) async fn answer_knock(&self, request: &[u8]) -> Vec<u8> {
        let Ok(knock) = codec::decode::<Knock>(request) else {
            let detail = "the node runs another version of Tidemark than the cluster";
            return report::<()>(Err(Problem::new(Code::InvalidRequest, detail)));
        };
        match (self.check(&knock).await, knock.answering) {
            (Err(problem), _) => report::<()>(Err(problem)),
            (Ok(()), None) => report(self.challenge().await),
            (Ok(()), Some(probe)) => report(self.admit(knock, probe).await),
        }
    }

    async fn check(&self, knock: &Knock) -> Result<()> {
        let (ticket, id) = (Hash::of(&knock.secret), knock.id);
        let checked = self.groups.read_control(move |control| Ok(control.check_ticket(ticket, id)));
        checked.await??;
        let topology = self.groups.refresh().await?;
        let is_in_the_way = |(other, node): &(&NodeId, &Node)| {
            **other != id && node.address == knock.node.address && self.groups.host.is_up(**other)
        };
        match topology.nodes.iter().find(is_in_the_way) {
            Some((other, _)) => Err(Problem::new(
                Code::Conflict,
                format!("node {other} is running at that peer address; see --peer-advertise"),
            )),
            None => Ok(()),
        }
    }

    async fn challenge(&self) -> Result<Challenge> {
        let (store, probe) = (self.service()?.foundation.store.clone(), rand::random());
        let cluster = self.groups.read_control(|control| control.cluster()).await?;
        let cluster =
            cluster.ok_or_else(|| Problem::new(Code::Unavailable, "the node is starting"))?;
        let content = Bytes::copy_from_slice(Key::random().as_bytes());
        store.put(probes(probe)[0], vec![content]).await.map_err(store_problem)?;
        let challenge = Challenge { cluster: cluster.id, store: store.url().into(), probe };
        tokio::spawn(async move {
            sleep(PROBE_LIFE).await;
            delete_probes(&store, probe).await;
        });
        Ok(challenge)
    }

    async fn admit(&self, Knock { secret, id, node, .. }: Knock, probe: u64) -> Result<Keyring> {
        let service = self.service()?;
        let (store, [ours, theirs]) = (&service.foundation.store, probes(probe));
        match tokio::try_join!(store.get(ours), store.get(theirs)) {
            Ok((ours, theirs)) if ours == theirs => {}
            Ok(_) | Err(StoreError::Lost(_)) => {
                let detail = format!("what this node writes does not show in {}", store.url());
                return Err(Problem::new(Code::Conflict, detail));
            }
            Err(error) => return Err(store_problem(error)),
        }
        self.groups.edit(Edit::Join { ticket: Hash::of(&secret), id, node }).await?;
        tracing::info!(node = %id, "a node has joined");
        delete_probes(store, probe).await;
        self.keyring()
    }
}

/// One that is left behind is 32 random bytes that nothing names.
async fn delete_probes(store: &Store, number: u64) {
    for probe in probes(number) {
        store.delete(probe).await.ok();
    }
}

/// The newcomer's side.
impl Cluster {
    /// Whether this very node was admitted, and has the key. Such a node must never found a cluster.
    pub(super) fn has_joined(&self) -> bool {
        let admitted = std::fs::read_to_string(self.data.joined()).unwrap_or_default();
        admitted.trim() == self.id().to_string() && self.data.master_key().exists()
    }

    pub(super) fn check_same_cluster(&self, ticket: &Ticket) -> anyhow::Result<()> {
        ensure!(
            Keyring::read(&self.data)?.authority().key() == ticket.authority,
            "this data folder belongs to another cluster than the ticket's; to join, give an empty \
            one with --data"
        );
        Ok(())
    }

    pub(super) async fn join(
        self: &Arc<Self>,
        ticket: &Ticket,
        whereabouts: &Whereabouts,
    ) -> anyhow::Result<()> {
        if self.data.master_key().exists() {
            self.check_same_cluster(ticket)?;
        }
        let bound = self.port.bind().await?;
        ensure!(
            is_loopback(&ticket.address)
                || !is_loopback(&bound.address)
                || self.port.addresses.advertise.is_some(),
            "the cluster could not reach this node at {}; give --listen or --peer-listen an address \
            that it can",
            bound.address
        );
        let node = Node { address: Some(bound.address.clone()), ..self.description() };
        let started = Instant::now();
        let keyring = loop {
            match self.apply(ticket, &node, whereabouts).await {
                Ok(keyring) => break keyring,
                Err(error) if is_passing(&error) && started.elapsed() < PATIENCE => {
                    sleep(PAUSE).await
                }
                Err(error) => return Err(error.context("cannot join the cluster")),
            }
        };
        self.data.write(&self.data.joined(), &format!("{}\n", self.id()))?;
        keyring.save(&self.data)?;
        self.address.get_or_try_init(|| self.listen(bound)).await?;
        Ok(())
    }

    async fn apply(
        &self,
        ticket: &Ticket,
        node: &Node,
        whereabouts: &Whereabouts,
    ) -> anyhow::Result<Keyring> {
        let knock = |answering| Knock {
            secret: ticket.secret,
            id: self.id(),
            node: node.clone(),
            answering,
        };
        let challenge: Challenge = ask(ticket, knock(None)).await?;
        let (options, [theirs, ours]) = (whereabouts.current()?, probes(challenge.probe));
        let store = Store::open(&options, challenge.cluster)?;
        match async { store.put(ours, vec![store.get(theirs).await?]).await }.await {
            Ok(()) => ask(ticket, knock(Some(challenge.probe))).await,
            Err(StoreError::Absent | StoreError::Lost(_)) => bail!(
                "this node's store, {}, is not the same store as the cluster's, {}; give --store \
                one that all nodes share, with the same ticket",
                options.url,
                challenge.store
            ),
            Err(error) => {
                Err(anyhow!(error).context(format!("cannot use the store {}", options.url)))
            }
        }
    }
}

async fn ask<T: DeserializeOwned>(ticket: &Ticket, request: Knock) -> anyhow::Result<T> {
    let answer = knock(&ticket.address, ticket.authority, codec::encode(&request)?).await;
    let answer = answer.with_context(|| format!("no member answers at {}", ticket.address))?;
    Ok(serde_json::from_slice::<Result<T>>(&answer)??)
}

fn is_passing(error: &anyhow::Error) -> bool {
    let is_away = |error: &std::io::Error| error.kind() != std::io::ErrorKind::InvalidData;
    error.downcast_ref().is_some_and(is_away)
        || error.downcast_ref::<Problem>().is_some_and(|problem| problem.status == 503)
}
