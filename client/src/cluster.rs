//! The routes that manage a cluster. They need an admin's token.

use std::time::Duration;

use tidemark_protocol::wire::{ClusterStatus, Grow, Invitation, Invite};

use crate::request::{Request, escape};
use crate::{Client, Result};

/// The server is silent while each replica reads all of its state.
const DIGEST_WAIT: Duration = Duration::from_secs(3600);

impl Client {
    pub async fn cluster_status(&self) -> Result<ClusterStatus> {
        self.call(Request::get("/v1/admin/cluster")).await
    }

    /// The status, with a digest of each replica.
    pub async fn compare_replicas(&self) -> Result<ClusterStatus> {
        let request = Request::get("/v1/admin/cluster").query("digests", Some(true));
        self.call(request.waiting(DIGEST_WAIT)).await
    }

    pub async fn invite(&self, invite: &Invite) -> Result<Invitation> {
        self.call(Request::post("/v1/admin/cluster/tickets").json(invite)).await
    }

    pub async fn grow(&self, grow: &Grow) -> Result<()> {
        self.call_for_effect(Request::post("/v1/admin/cluster/shards").json(grow)).await
    }

    /// Starts the removal. The node leaves the status when that is done.
    pub async fn remove_node(&self, node: &str) -> Result<()> {
        let route = format!("/v1/admin/cluster/nodes/{}", escape(node));
        self.call_for_effect(Request::delete(route)).await
    }
}
