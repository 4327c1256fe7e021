//! How a group reaches its other replicas. This node has no transport, so every peer is
//! unreachable; a sole voter never calls one.

use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::RPCOption;
use openraft::raft::{
    AppendEntriesRequest, AppendResult, SnapshotResponse, VoteRequest, VoteResponse,
};
use openraft::{AnyError, RaftNetworkFactory, RaftNetworkV2};

use crate::state::Snapshot;
use crate::types::{Types, Vote};
use crate::{NodeId, View};

pub(crate) struct Network;

pub(crate) struct Peer(NodeId);

type Answer<T> = Result<T, RPCError<Types>>;

impl RaftNetworkFactory<Types> for Network {
    type Network = Peer;

    async fn new_client(&mut self, target: NodeId, (): &()) -> Peer {
        Peer(target)
    }
}

impl Peer {
    fn unreachable<T, E: From<Unreachable<Types>>>(&self) -> Result<T, E> {
        Err(Unreachable::new(&AnyError::error(format!("no route to node {}", self.0))).into())
    }
}

impl RaftNetworkV2<Types> for Peer {
    type SnapshotData = View;

    async fn append_entries(
        &mut self,
        _: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Answer<AppendResult<Types>> {
        self.unreachable()
    }

    async fn vote(&mut self, _: VoteRequest<Types>, _: RPCOption) -> Answer<VoteResponse<Types>> {
        self.unreachable()
    }

    /// The default would grant it on the peer's behalf.
    async fn pre_vote(
        &mut self,
        _: VoteRequest<Types>,
        _: RPCOption,
    ) -> Answer<VoteResponse<Types>> {
        self.unreachable()
    }

    async fn full_snapshot(
        &mut self,
        _: Vote,
        _: Snapshot,
        _: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        self.unreachable()
    }
}
