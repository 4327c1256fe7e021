//! A jump of one process's wall clock. The host's is never touched.

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use rand::RngExt;
use rand::seq::IndexedRandom;
use serde_json::Value;
use tokio::net::TcpStream;
use tokio::time::sleep;

use super::Turn;
use crate::cluster::Node;

pub(crate) const JUMPS_SECONDS: [i64; 5] = [4, 60, 3600, 3 * 86_400, 400 * 86_400];

/// For the time between the node's reading and the harness's.
const TOLERANCE_SECONDS: i64 = 1;

pub(super) async fn jump(turn: &mut Turn<'_>) -> Result<bool> {
    let size = *JUMPS_SECONDS.choose(&mut turn.rng).expect("not empty");
    let seconds = if turn.rng.random() { size } else { -size };
    let node = turn.victims(1, &format!("{seconds:+} s on"))[0];
    node.shift_clock(seconds)?;
    let fired = turn.hold(async || is_shifted(node, seconds).await).await;
    node.shift_clock(0)?;
    Ok(fired)
}

pub(crate) async fn is_shifted(node: &Node, seconds: i64) -> bool {
    offset(node).await.is_some_and(|offset| (offset - seconds).abs() <= TOLERANCE_SECONDS)
}

/// How far ahead the node's clock is, by the stamp on what it logs of a caller who hangs up. A `Date`
/// header would not do, since hyper never lets that go back.
async fn offset(node: &Node) -> Option<i64> {
    let before = node.log().len();
    drop(TcpStream::connect(node.peer.address()).await.ok()?);
    sleep(Duration::from_millis(100)).await;
    let log = node.log();
    let line: Value = log.get(before..)?.lines().last()?.parse().ok()?;
    let stamp: Timestamp = line["timestamp"].as_str()?.parse().ok()?;
    Some(stamp.duration_since(Timestamp::now()).as_secs_f64().round() as i64)
}
