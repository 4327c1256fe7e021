//! The feed of changes, and waiting for it to grow.

use std::time::Duration;

use prometheus::IntGauge;
use tidemark_protocol::{Cursor, wire};
use tokio::time::{Instant, timeout_at};

use super::{Access, Result, query};

impl Access {
    /// If there are no changes, waits up to `wait` for some. A stopping node answers at once.
    pub(crate) async fn changes(
        &self,
        cursor: Option<Cursor>,
        limit: usize,
        wait: Duration,
    ) -> Result<wire::Changes> {
        let (service, deadline) = (&self.scope.service, Instant::now() + wait);
        let mut page = self.ask(query::Changes { cursor, limit }).await?;
        while page.changes.is_empty() && Instant::now() < deadline {
            let _parked = Parked::new(&service.metrics.long_polls);
            let moved = service.groups.wait_past(self.scope.space.record.shard, page.next_cursor);
            let woken = timeout_at(deadline, service.stopping.run_until_cancelled(moved)).await;
            // The token may have been revoked meanwhile.
            let access = service
                .access(service.directory.caller(self.caller.token).await?, self.scope.id())
                .await?;
            let Ok(Some(moved)) = woken else { break };
            moved?;
            page = access.ask(query::Changes { cursor, limit }).await?;
        }
        Ok(page)
    }
}

/// Counts a long poll for as long as it waits, however it ends.
struct Parked<'a>(&'a IntGauge);

impl<'a> Parked<'a> {
    fn new(gauge: &'a IntGauge) -> Self {
        gauge.inc();
        Self(gauge)
    }
}

impl Drop for Parked<'_> {
    fn drop(&mut self) {
        self.0.dec();
    }
}
