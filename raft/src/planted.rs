//! Bugs that the fault harness must catch, switched on one at a time by `PLANTED_BUG`.
//!
//! They exist only with the feature `planted`, which an optimised build refuses.

#[cfg(not(debug_assertions))]
compile_error!("the planted bugs must never be in a release; use `make jepsen-planted`");

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use serde_bytes::ByteBuf;
use tokio::time::timeout;

use crate::Cause;
use crate::kv::Overlay;
use crate::propose::Failure;
use crate::replica::Replica;
use crate::seat::Seat;
use crate::types::{Batch, Replies};

/// Whether this process was started with that bug.
pub fn is(bug: &str) -> bool {
    static PLANTED: LazyLock<Option<String>> = LazyLock::new(|| std::env::var("PLANTED_BUG").ok());
    PLANTED.as_deref() == Some(bug)
}

/// With `early-reply`, a leader that hears from no quorum replies as if it had.
///
/// It only rehearses the commands. To commit them would trip openraft's own assertions, and a crash
/// says nothing about the checkers.
pub(crate) async fn write(
    seat: &Seat,
    replica: &Replica,
    commands: Arc<[ByteBuf]>,
) -> Result<Replies, Failure> {
    let (_, stamp) = replica.admit().map_err(Failure::NotDone)?;
    let patience = if is("early-reply") { Duration::from_millis(300) } else { Duration::MAX };
    if let Ok(written) = timeout(patience, replica.write(commands.clone())).await {
        return written.map(|(_, replies)| replies);
    }
    let view = seat.space.view();
    let rehearsed = (seat.logic)().run(&mut Overlay::new(&view), &Batch { stamp, commands }, true);
    rehearsed.map_err(|_| Failure::Unknown(Cause::Stopped))
}
