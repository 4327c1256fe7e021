//! A jump of one process's wall clock. The host's is never touched.

use anyhow::Result;
use rand::RngExt;
use rand::seq::IndexedRandom;

use super::Turn;
use crate::cluster::{Node, probe};

const JUMPS_SECONDS: [i64; 5] = [4, 60, 3600, 3 * 86_400, 400 * 86_400];

/// A `Date` header is in whole seconds, and up to one old.
const TOLERANCE_SECONDS: i64 = 2;

pub(super) async fn jump(turn: &mut Turn<'_>) -> Result<bool> {
    let size = *JUMPS_SECONDS.choose(&mut turn.rng).expect("not empty");
    let seconds = if turn.rng.random() { size } else { -size };
    let node = turn.victims(1, &format!("{seconds:+} s on"))[0];
    node.shift_clock(seconds)?;
    let is_shifted = |offset: i64| (offset - seconds).abs() <= TOLERANCE_SECONDS;
    let fired = turn.hold(async || offset(node).await.is_some_and(is_shifted)).await;
    node.shift_clock(0)?;
    Ok(fired)
}

/// How far ahead the node says that it is. Its `Date` never goes back, so a jump that stays short of
/// an earlier one goes uncounted.
async fn offset(node: &Node) -> Option<i64> {
    let reply = probe(node, "healthz").await.ok()?;
    let date = jiff::fmt::rfc2822::parse(reply.headers().get("date")?.to_str().ok()?).ok()?;
    Some(date.timestamp().as_second() - jiff::Timestamp::now().as_second())
}
