//! Quotas, collection, verification and damage.

use std::time::Duration;

use tidemark_protocol::NamespaceId;
use tidemark_protocol::wire::{Damage, GcReport, GcReports, Quota, Usage, VerifyReport};

use crate::request::{Request, escape};
use crate::{Client, Result};

/// The server is silent while it reads a whole namespace, or all of them.
pub(crate) const PASS_WAIT: Duration = Duration::from_secs(7 * 24 * 60 * 60);

impl Client {
    pub async fn usage(&self, namespace: NamespaceId) -> Result<Usage> {
        self.call(Request::get(format!("/v1/namespaces/{namespace}/usage"))).await
    }

    pub async fn quota(&self, account_name: &str) -> Result<Quota> {
        self.call(Request::get(quota_route(account_name))).await
    }

    /// In bytes. None lifts it.
    pub async fn set_quota(&self, account_name: &str, quota: Option<u64>) -> Result<Quota> {
        self.call(Request::put(quota_route(account_name)).json(&Quota { quota, used: 0 })).await
    }

    /// Runs one pass of collection, and returns when it is done.
    pub async fn gc(&self) -> Result<GcReport> {
        self.call(Request::post("/v1/admin/gc").waiting(PASS_WAIT)).await
    }

    /// Says what [`Client::gc`] would do.
    pub async fn gc_dry_run(&self) -> Result<GcReport> {
        self.call(Request::post("/v1/admin/gc?dryRun=true").waiting(PASS_WAIT)).await
    }

    /// Newest first.
    pub async fn gc_reports(&self) -> Result<Vec<GcReport>> {
        self.all_pages("/v1/admin/gc", |page: GcReports| (page.passes, page.next_page)).await
    }

    /// Verifies every namespace. `progress` sees the report as it grows.
    pub async fn verify(&self, mut progress: impl FnMut(&VerifyReport)) -> Result<VerifyReport> {
        let mut whole = VerifyReport::default();
        loop {
            let request = Request::post("/v1/admin/verify").query("page", whole.next_page.take());
            let part: VerifyReport = self.call(request.waiting(PASS_WAIT)).await?;
            whole.counts += part.counts;
            whole.findings.extend(part.findings);
            whole.next_page = part.next_page;
            progress(&whole);
            if whole.next_page.is_none() {
                return Ok(whole);
            }
        }
    }

    /// A page of the versions that are known to be damaged. It may be empty and not the last.
    pub async fn damage(&self, namespace: NamespaceId, page: Option<&str>) -> Result<Damage> {
        self.call(Request::get(format!("/v1/namespaces/{namespace}/damage")).query("page", page))
            .await
    }
}

fn quota_route(account_name: &str) -> String {
    format!("/v1/admin/users/{}/quota", escape(account_name))
}
