//! A streaming upload's protection from collection. Until its commit nothing names its chunks, and it
//! may take longer than any grace period.

use tidemark_storage::namespace::{Action, HOLD_RENEWAL, HoldId};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::Scope;

/// It takes effect with the first registration that carries its id, and lasts until it is dropped.
pub(super) struct Hold {
    pub(super) id: HoldId,
    _ends: DropGuard,
}

impl Hold {
    pub(super) fn new(scope: Scope) -> Self {
        let (id, ended) = (HoldId(rand::random()), CancellationToken::new());
        let hold = Self { id, _ends: ended.clone().drop_guard() };
        // A lost renewal is made up for by the next, and a hold that is not released lapses.
        tokio::spawn(async move {
            while ended.run_until_cancelled(tokio::time::sleep(HOLD_RENEWAL)).await.is_some() {
                let (placements, hits) = Default::default();
                scope.propose(Action::Register { placements, hits, hold: Some(id) }).await.ok();
            }
            scope.propose(Action::Release(id)).await.ok();
        });
        hold
    }
}
