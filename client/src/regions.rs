//! The routes that manage a pair of regions. They need an admin's token.

use std::time::Duration;

use tidemark_protocol::wire::{
    HandedOver, Handover, InviteRegion, Promote, Promotion, RegionInvitation, RegionStatus, Unpair,
};

use crate::request::Request;
use crate::{Client, Result};

/// The server is silent while it outwaits the longest lease, or ships what a handover waits for.
const WAIT: Duration = Duration::from_secs(3600);

/// Or while the other region and the witness are.
const STATUS_WAIT: Duration = Duration::from_secs(180);

impl Client {
    pub async fn region_status(&self) -> Result<RegionStatus> {
        self.call(Request::get("/v1/admin/regions").waiting(STATUS_WAIT)).await
    }

    pub async fn invite_region(&self, invite: &InviteRegion) -> Result<RegionInvitation> {
        self.call(Request::post("/v1/admin/regions/tickets").json(invite).waiting(STATUS_WAIT))
            .await
    }

    /// One page of it.
    pub async fn hand_over(&self, handover: &Handover) -> Result<HandedOver> {
        self.call(Request::post("/v1/admin/regions/handover").json(handover).waiting(WAIT)).await
    }

    pub async fn promote(&self, promote: &Promote) -> Result<Promotion> {
        self.call(Request::post("/v1/admin/regions/promote").json(promote).waiting(WAIT)).await
    }

    pub async fn unpair(&self, unpair: &Unpair) -> Result<()> {
        let request = Request::post("/v1/admin/regions/unpair").json(unpair);
        self.call_for_effect(request.waiting(WAIT).unrepeatable()).await
    }
}
