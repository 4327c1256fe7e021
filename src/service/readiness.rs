//! Whether this node can serve. Anyone may ask, and finding out costs a round of every group and a
//! request to the store, so those who ask together share an answer.

use std::time::Duration;

use tidemark_protocol::{Code, Problem};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until};

use super::{Result, Service, store_problem};

/// From the start of one check to that of the next.
const SPACING: Duration = Duration::from_millis(100);

/// When the last check began, and what it found unless its caller hung up.
#[derive(Default)]
pub(super) struct Readiness(Mutex<(Option<Instant>, Option<Result<()>>)>);

impl Service {
    /// Succeeds if this node can serve any request, by a check that began after the call.
    pub(crate) async fn check(&self) -> Result<()> {
        if self.stopping.is_cancelled() {
            return Err(Problem::new(Code::Unavailable, "this node is stopping"));
        }
        let asked = Instant::now();
        let mut last = self.readiness.0.lock().await;
        match &*last {
            (Some(began), Some(found)) if *began > asked => return found.clone(),
            (Some(began), _) => sleep_until(*began + SPACING).await,
            (None, _) => {}
        }
        *last = (Some(Instant::now()), None);
        let found = match self.groups.check().await {
            Ok(()) => self.foundation.store.check().await.map_err(store_problem),
            failed => failed,
        };
        last.1.insert(found).clone()
    }
}
