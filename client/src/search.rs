//! Searching, and looking after the index.

use tidemark_protocol::NamespaceId;
use tidemark_protocol::wire::{Hits, IndexReport, Reconcile, Replay};

use crate::request::Request;
use crate::upkeep::PASS_WAIT;
use crate::{Client, Result};

impl Client {
    /// A page of hits, from one namespace or else from all that the token may read.
    pub async fn search(
        &self,
        query: &str,
        namespace: Option<NamespaceId>,
        page: Option<&str>,
        limit: usize,
    ) -> Result<Hits> {
        let request =
            Request::get("/v1/search").query("q", Some(query)).query("namespaceId", namespace);
        self.call(request.query("page", page).query("limit", Some(limit))).await
    }

    pub async fn index_status(&self) -> Result<IndexReport> {
        self.call(Request::get("/v1/admin/index")).await
    }

    /// Only starts it. [`Client::index_status`] says when it is done.
    pub async fn rebuild_index(&self) -> Result<IndexReport> {
        self.call(Request::post("/v1/admin/index/rebuild")).await
    }

    pub async fn replay_index(&self, replay: Replay) -> Result<IndexReport> {
        self.call(Request::post("/v1/admin/index/replay").json(&replay).waiting(PASS_WAIT)).await
    }

    pub async fn reconcile_index(&self, reconcile: Reconcile) -> Result<IndexReport> {
        self.call(Request::post("/v1/admin/index/reconcile").json(&reconcile).waiting(PASS_WAIT))
            .await
    }
}
