//! How long this node may authorise from what it has cached of the control state.
//!
//! The node confirms its copy against a quorum every second. Once it has failed to for a few, each
//! request must do so itself. That bounds how long a revoked token lives on a node that is cut off.

use std::time::Duration;

use parking_lot::RwLock;
use tokio::time::{Instant, sleep_until};

use super::Groups;

const RENEW_EVERY: Duration = Duration::from_secs(1);
const LASTS: Duration = Duration::from_secs(3);

/// When the last confirmation that succeeded was asked for.
#[derive(Default)]
pub(super) struct Lease(RwLock<Option<Instant>>);

impl Groups {
    /// Whatever was read from the control state under this number still holds. None while this
    /// node's copy is unconfirmed.
    pub(crate) fn control_revision(&self) -> Option<u64> {
        let confirmed = self.lease.0.read().is_some_and(|asked| asked.elapsed() < LASTS);
        confirmed.then(|| self.revision.get())
    }

    pub(in crate::node) async fn renew_lease(&self) {
        loop {
            let asked = Instant::now();
            if self.control.read().await.is_ok() {
                *self.lease.0.write() = Some(asked);
            } else if self.control_revision().is_none() {
                // Long polls would hear of nothing here, and are better off at another node.
                self.wake_all();
            }
            sleep_until(asked + RENEW_EVERY).await;
        }
    }
}
