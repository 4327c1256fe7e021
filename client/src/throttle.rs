//! A bandwidth limit, shared by every request that goes in one direction.

use std::num::NonZeroU64;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// A body is handed to the connection in slices, so that a slow link still shows progress.
const SLICE_BYTES: u64 = 256 << 10;

/// Unused allowance is kept this long, which makes up for timers that fire late.
const BURST: Duration = Duration::from_millis(50);

pub(crate) struct Throttle {
    bytes_per_second: Option<NonZeroU64>,
    /// When all the bytes so far will have been paid for.
    paid_until: Mutex<Instant>,
}

impl Throttle {
    pub(crate) fn new(bytes_per_second: Option<NonZeroU64>) -> Self {
        Self { bytes_per_second, paid_until: Mutex::new(Instant::now()) }
    }

    /// Small enough that requests which share a low limit take turns well within a stall timeout.
    pub(crate) fn slice_bytes(&self) -> usize {
        let limit = self.bytes_per_second.map_or(u64::MAX, NonZeroU64::get);
        (limit / 16).clamp(1, SLICE_BYTES) as usize
    }

    pub(crate) async fn pass(&self, bytes: usize) {
        let wait = self.charge(bytes, Instant::now());
        if !wait.is_zero() {
            tokio::time::sleep(wait).await;
        }
    }

    fn charge(&self, bytes: usize, now: Instant) -> Duration {
        let Some(limit) = self.bytes_per_second else { return Duration::ZERO };
        let cost = Duration::from_secs_f64(bytes as f64 / limit.get() as f64);
        let mut paid_until = self.paid_until.lock();
        let forfeited = (now - *paid_until).saturating_sub(BURST);
        *paid_until += forfeited + cost;
        *paid_until - now
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn callers_share_the_limit_and_idle_time_earns_no_long_burst() {
        let throttle = Throttle::new(NonZeroU64::new(1000));
        let later = Instant::now() + Duration::from_secs(60);
        let waits =
            [500, 500, 2000].map(|bytes| (throttle.charge(bytes, later) + BURST).as_millis());
        assert_eq!(waits, [500, 1000, 3000]);
    }
}
