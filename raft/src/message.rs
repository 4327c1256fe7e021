//! What nodes ask of each other, and who answers it.

use std::sync::{Arc, Weak};

use futures::FutureExt;
use futures::future::{BoxFuture, ready};
use openraft::raft::{TransferLeaderRequest, VoteRequest};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use tokio::task::coop::unconstrained;

use crate::group::Handle;
use crate::host::Groups;
use crate::network::Append;
use crate::replica::{Replica, snapshot};
use crate::transport::Handler;
use crate::types::Types;
use crate::{GroupId, NodeId, codec};

/// The layer above, as other nodes call it. Requests and answers are opaque here.
pub trait Service: Send + Sync + 'static {
    /// Answers [`Host::call`](crate::Host::call). The future is dropped if the caller gives up.
    fn call(self: Arc<Self>, from: NodeId, request: Vec<u8>) -> BoxFuture<'static, Vec<u8>>;

    /// Answers [`knock`](crate::knock). Anyone who can reach the peer port can send this.
    fn knock(self: Arc<Self>, request: Vec<u8>) -> BoxFuture<'static, Vec<u8>>;
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    Service(ByteBuf),
    Leader(GroupId, ToLeader),
    Replica(GroupId, ToReplica),
}

/// A node that does not lead answers these with the leader that it knows of.
#[derive(Serialize, Deserialize)]
pub(crate) enum ToLeader {
    /// Commands, each with its queue's key.
    Propose(Vec<(u64, ByteBuf)>),
    ReadIndex,
    Compare,
}

/// A node with no replica refuses these.
#[derive(Serialize, Deserialize)]
pub(crate) enum ToReplica {
    Append(Append),
    Vote(VoteRequest<Types>),
    PreVote(VoteRequest<Types>),
    Transfer(TransferLeaderRequest<Types>),
    /// Whether the leader that this vote elected is gone, and the caller fit to follow it.
    Succeed(VoteRequest<Types>),
    Stage(snapshot::Page),
    Install(snapshot::End),
    Digest(u64),
}

pub(crate) struct Dispatcher {
    pub groups: Weak<Groups>,
    pub service: Arc<dyn Service>,
}

type Answer = BoxFuture<'static, Vec<u8>>;

impl Handler for Dispatcher {
    fn call(&self, from: NodeId, request: &[u8]) -> Answer {
        let answer = codec::decode(request).ok().and_then(|request| self.dispatch(from, request));
        answer.unwrap_or_else(|| ready(Vec::new()).boxed())
    }

    fn knock(&self, request: Vec<u8>) -> Answer {
        self.service.clone().knock(request)
    }
}

impl Dispatcher {
    fn dispatch(&self, from: NodeId, request: Request) -> Option<Answer> {
        let handle = |id| self.groups.upgrade()?.read().as_ref()?.get(&id).cloned();
        Some(match request {
            Request::Service(request) => {
                let answer = self.service.clone().call(from, request.into_vec());
                answer.map(|answer| encode(&ByteBuf::from(answer))).boxed()
            }
            Request::Leader(id, request) => lead(handle(id)?, from, request).boxed(),
            Request::Replica(id, request) => {
                let answer = follow(handle(id)?.seat.replica()?, request);
                // The first step is taken here, so that entries reach the log in the order sent.
                let mut answer = answer.map(Option::unwrap_or_default).boxed();
                unconstrained(&mut answer).now_or_never().map_or(answer, |now| ready(now).boxed())
            }
        })
    }
}

async fn lead(handle: Arc<Handle>, from: NodeId, request: ToLeader) -> Vec<u8> {
    match request {
        ToLeader::Propose(commands) => encode(&handle.proposals.relayed(commands).await),
        ToLeader::ReadIndex => encode(&handle.seat.read_index(from).await),
        ToLeader::Compare => encode(&handle.seat.compare().await),
    }
}

async fn follow(replica: Arc<Replica>, request: ToReplica) -> Option<Vec<u8>> {
    let raft = &replica.raft;
    Some(match request {
        ToReplica::Append(append) => encode(&append.deliver(&replica).await?),
        ToReplica::Vote(vote) | ToReplica::PreVote(vote) if vote.last_log_id < replica.floor => {
            return None;
        }
        ToReplica::Vote(vote) => encode(&raft.vote(vote).await.ok()?),
        ToReplica::PreVote(vote) => encode(&raft.pre_vote(vote).await.ok()?),
        ToReplica::Transfer(request) => encode(&raft.handle_transfer_leader(request).await.ok()?),
        ToReplica::Succeed(claim) => encode(&replica.supports(&claim)),
        ToReplica::Stage(page) => encode(&page.stage(&replica).await?),
        ToReplica::Install(end) => encode(&end.install(&replica).await?),
        ToReplica::Digest(index) => encode(&replica.digest_at(index).await),
    })
}

/// An answer too large to send becomes one that cannot be read: it must not pass for a refusal.
fn encode(answer: &impl Serialize) -> Vec<u8> {
    codec::encode(answer).unwrap_or_else(|_| vec![0])
}
