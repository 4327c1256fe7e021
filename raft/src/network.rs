//! Openraft's calls, on the node's transport.
//!
//! They set no time limits of their own: the transport fails all calls on a connection that has
//! fallen silent.

use std::sync::Arc;
use std::time::Duration;

use futures::future::{BoxFuture, ready};
use futures::stream::{self, BoxStream, Fuse};
use futures::{FutureExt, Stream, StreamExt};
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::{
    Backoff, NetBackoff, NetSnapshot, NetStreamAppend, NetTransferLeader, NetVote, RPCOption,
};
use openraft::raft::{
    AppendEntriesRequest, AppendError, AppendResult, ConflictHint, SnapshotResponse,
    TransferLeaderRequest, TransferLeaderResponse, VoteRequest, VoteResponse,
};
use openraft::{AnyError, RaftNetworkFactory};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio::time::timeout;

use crate::message::{Request, ToReplica};
use crate::record::{Payload, Record};
use crate::replica::{Replica, snapshot};
use crate::state::{Image, Snapshot};
use crate::transport::{CallError, Lane, Transport};
use crate::types::{Entry, LogId, Types, Vote};
use crate::{GroupId, NodeId};

/// Messages of entries that may be on their way to one replica.
const WINDOW: usize = 16;

/// How long news of a commit waits for the next entries, to ride with them. A read on a follower
/// does not wait for it: the heartbeat that confirms the read brings the same news.
const COMMIT_LINGER: Duration = Duration::from_millis(2);

#[derive(Clone)]
pub(crate) struct Network {
    pub transport: Arc<Transport>,
    pub group: GroupId,
    /// Has a receiver for each snapshot that is being sent.
    pub sending: watch::Sender<()>,
}

pub(crate) struct Peer {
    pub network: Network,
    node: NodeId,
    /// For entries and heartbeats.
    lane: Lane,
}

type Answer<T> = Result<T, RPCError<Types>>;

#[derive(Serialize, Deserialize)]
pub(crate) struct Append {
    vote: Vote,
    previous: Option<LogId>,
    committed: Option<LogId>,
    entries: Vec<<Entry as Record>::Stored>,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Appended {
    Through(Option<LogId>),
    Conflict(LogId, Option<Vec<LogId>>),
    HigherVote(Vote),
}

impl RaftNetworkFactory<Types> for Network {
    type Network = Peer;

    async fn new_client(&mut self, node: NodeId, (): &()) -> Peer {
        Peer { network: self.clone(), node, lane: Lane::Log }
    }

    async fn new_heartbeat_client(&mut self, node: NodeId, (): &()) -> Peer {
        Peer { network: self.clone(), node, lane: Lane::Urgent }
    }
}

impl Network {
    pub(crate) async fn call<T: DeserializeOwned>(
        &self,
        node: NodeId,
        lane: Lane,
        request: ToReplica,
    ) -> Result<T, CallError> {
        self.transport.call(node, lane, &Request::Replica(self.group, request)).await
    }
}

impl Peer {
    async fn urgent<T: DeserializeOwned>(&self, request: ToReplica) -> Answer<T> {
        self.network.call(self.node, Lane::Urgent, request).await.map_err(unreachable)
    }
}

fn unreachable<E: From<Unreachable<Types>>>(error: impl ToString) -> E {
    Unreachable::new(&AnyError::error(error)).into()
}

impl NetStreamAppend<Types> for Peer {
    fn stream_append<'s, S>(
        &'s mut self,
        input: S,
        _: RPCOption,
    ) -> BoxFuture<'s, Answer<BoxStream<'s, Answer<AppendResult<Types>>>>>
    where
        S: Stream<Item = AppendEntriesRequest<Types>> + Send + Unpin + 'static,
    {
        let Self { network, node, lane } = &*self;
        let sent = stream::unfold(input.fuse(), move |mut input| async move {
            let append = next_worth_sending(&mut input).await?;
            let append = ToReplica::Append(append.into());
            let request = Request::Replica(network.group, append);
            let pending = network.transport.send(*node, *lane, &request).await;
            Some((async { pending?.answer::<Appended>().await }, input))
        });
        let answers =
            sent.buffered(WINDOW).map(|answer| answer.map(Into::into).map_err(unreachable));
        ready(Ok(answers.boxed())).boxed()
    }
}

/// Skips a request with no entries if another follows soon, since that one says all that it does.
async fn next_worth_sending<S>(input: &mut Fuse<S>) -> Option<AppendEntriesRequest<Types>>
where
    S: Stream<Item = AppendEntriesRequest<Types>> + Unpin,
{
    let request = input.next().await?;
    if request.entries.is_empty()
        && let Ok(Some(next)) = timeout(COMMIT_LINGER, input.next()).await
    {
        return Some(next);
    }
    Some(request)
}

impl NetVote<Types> for Peer {
    async fn vote(
        &mut self,
        vote: VoteRequest<Types>,
        _: RPCOption,
    ) -> Answer<VoteResponse<Types>> {
        self.urgent(ToReplica::Vote(vote)).await
    }

    async fn pre_vote(
        &mut self,
        vote: VoteRequest<Types>,
        _: RPCOption,
    ) -> Answer<VoteResponse<Types>> {
        self.urgent(ToReplica::PreVote(vote)).await
    }
}

impl NetTransferLeader<Types> for Peer {
    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Answer<TransferLeaderResponse<Types>> {
        self.urgent(ToReplica::Transfer(request)).await
    }
}

impl NetSnapshot<Types> for Peer {
    type SnapshotData = Image;

    async fn full_snapshot(
        &mut self,
        vote: Vote,
        snapshot: Snapshot,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        tokio::select! {
            closed = cancel => Err(closed.into()),
            sent = snapshot::send(&self.network, self.node, vote, snapshot) => {
                sent.map(SnapshotResponse::new).map_err(unreachable)
            }
        }
    }
}

impl NetBackoff<Types> for Peer {
    /// A call to a peer that is down fails without touching the network, so retries are cheap.
    fn backoff(&self) -> Option<Backoff> {
        let pauses_ms = [10, 20, 50, 100].into_iter().chain(std::iter::repeat(200));
        Some(Backoff::new(pauses_ms.map(Duration::from_millis)))
    }
}

impl From<AppendEntriesRequest<Types>> for Append {
    fn from(request: AppendEntriesRequest<Types>) -> Self {
        let AppendEntriesRequest { vote, prev_log_id, entries, leader_commit } = request;
        let entries = entries.iter().map(Record::store).collect();
        Self { vote, previous: prev_log_id, committed: leader_commit, entries }
    }
}

impl Append {
    /// A replica whose disk is nearly full refuses commands, and falls behind instead of failing.
    /// It takes a new leader's first entry, without which there would be no reads either.
    pub(crate) async fn deliver(self, replica: &Replica) -> Option<Appended> {
        let Self { vote, previous, committed, entries } = self;
        let has_commands = entries.iter().any(|(_, payload)| matches!(payload, Payload::Batch(_)));
        if has_commands && replica.space.is_nearly_full() {
            return None;
        }
        let entries = entries.into_iter().map(Record::load).collect();
        let request =
            AppendEntriesRequest { vote, prev_log_id: previous, entries, leader_commit: committed };
        Some(match replica.raft.append_entries(request).await.ok()? {
            Ok(last) => Appended::Through(last),
            Err(AppendError::HigherVote(vote)) => Appended::HigherVote(vote),
            Err(AppendError::Conflict { log_id, hint }) => {
                Appended::Conflict(log_id, hint.map(|hint| hint.log_ids))
            }
        })
    }
}

impl From<Appended> for AppendResult<Types> {
    fn from(appended: Appended) -> Self {
        match appended {
            Appended::Through(last) => Ok(last),
            Appended::HigherVote(vote) => Err(AppendError::HigherVote(vote)),
            Appended::Conflict(log_id, hint) => {
                Err(AppendError::Conflict { log_id, hint: hint.map(ConflictHint::new) })
            }
        }
    }
}
