//! The peers' wall clocks, as their beats report them, so that one wrong clock is outvoted.

use std::collections::BTreeMap;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use parking_lot::Mutex;

use crate::NodeId;

/// This node's clock is used while it is this close to the median.
const TOLERANCE_MS: u64 = 5_000;

/// A reading is carried forward on the monotonic clock for this long.
const SHELF_LIFE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(crate) struct Clocks(Mutex<BTreeMap<NodeId, (i64, Instant)>>);

pub(super) fn wall_ms() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as i64
}

impl Clocks {
    pub(crate) fn note(&self, node: NodeId, time_ms: i64) {
        self.0.lock().insert(node, (time_ms, Instant::now()));
    }

    /// The time to stamp an entry with, in milliseconds since 1970.
    pub(crate) fn agreed_ms(&self) -> i64 {
        let mut readings = self.0.lock();
        readings.retain(|_, (_, at)| at.elapsed() < SHELF_LIFE);
        let now = |(ms, at): &(i64, Instant)| ms.saturating_add(at.elapsed().as_millis() as i64);
        agree(wall_ms(), readings.values().map(now))
    }
}

/// Of two medians it takes the earlier: a late stamp does no harm, but an early one sticks.
fn agree(own_ms: i64, peers_ms: impl Iterator<Item = i64>) -> i64 {
    let mut all = Vec::from_iter(peers_ms.chain([own_ms]));
    all.sort_unstable();
    let median = all[(all.len() - 1) / 2];
    if own_ms.abs_diff(median) <= TOLERANCE_MS { own_ms } else { median }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clock_far_from_the_others_is_outvoted() {
        const YEAR: i64 = 31_536_000_000;
        for (case, own, peers, expected) in [
            ("alone", YEAR, vec![], YEAR),
            ("all close", 900, vec![0, 100], 900),
            ("this one ahead", YEAR, vec![0, 100], 100),
            ("this one behind", -YEAR, vec![0, 100], 0),
            ("a peer ahead", 0, vec![100, YEAR], 0),
            ("ahead of its only peer", YEAR, vec![0], 0),
            ("behind its only peer", 0, vec![YEAR], 0),
        ] {
            assert_eq!(agree(own, peers.into_iter()), expected, "{case}");
        }
    }
}
