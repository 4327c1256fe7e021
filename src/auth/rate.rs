//! Rates, and shares of what is held at once. Each is counted by key, on this node alone.

use std::collections::HashMap;
use std::hash::Hash;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use governor::clock::Clock;
use governor::{DefaultKeyedRateLimiter, Quota};
use parking_lot::Mutex;
use tidemark_protocol::{Code, Problem};

pub(crate) const SECOND: Duration = Duration::from_secs(1);
pub(crate) const MINUTE: Duration = Duration::from_secs(60);

pub(crate) struct Rate<K: Hash + Eq + Clone> {
    what: &'static str,
    limiter: DefaultKeyedRateLimiter<K>,
}

impl<K: Hash + Eq + Clone> Rate<K> {
    /// `burst` at once, and then `count` in each `period`. Neither may be zero.
    pub(crate) fn new(what: &'static str, burst: u32, count: u32, period: Duration) -> Self {
        let quota = Quota::with_period((period / count).max(Duration::from_nanos(1)));
        let quota = quota.zip(NonZeroU32::new(burst)).map(|(it, burst)| it.allow_burst(burst));
        Self { what, limiter: DefaultKeyedRateLimiter::keyed(quota.expect("not zero")) }
    }

    pub(crate) fn take(&self, key: &K) -> Result<(), Problem> {
        self.limiter.check_key(key).map_err(|refused| {
            too_many(self.what, refused.wait_time_from(self.limiter.clock().now()))
        })
    }

    /// Forgets the keys that are as good as new.
    pub(crate) fn tidy(&self) {
        self.limiter.retain_recent();
        self.limiter.shrink_to_fit();
    }
}

pub(crate) fn too_many(what: &str, wait: Duration) -> Problem {
    let seconds = (wait.as_secs_f64().ceil() as u16).max(1);
    let problem =
        Problem::new(Code::RateLimited, format!("too many {what}; try again in {seconds} s"));
    Problem { retry_after: Some(seconds), ..problem }
}

/// How much of something each key holds.
pub(crate) struct Shares<K> {
    limit: u64,
    held: Arc<Mutex<HashMap<K, u64>>>,
}

/// Given back when it is dropped.
pub(crate) struct Share<K: Hash + Eq> {
    key: K,
    amount: u64,
    held: Arc<Mutex<HashMap<K, u64>>>,
}

impl<K: Hash + Eq + Copy> Shares<K> {
    pub(crate) fn new(limit: u64) -> Self {
        Self { limit, held: Arc::default() }
    }

    /// None if the key would hold too much. One that holds nothing may take any amount.
    pub(crate) fn take(&self, key: K, amount: u64) -> Option<Share<K>> {
        let mut held = self.held.lock();
        let total = held.entry(key).or_default();
        (*total == 0 || *total + amount <= self.limit).then(|| {
            *total += amount;
            Share { key, amount, held: self.held.clone() }
        })
    }
}

impl<K: Hash + Eq> Drop for Share<K> {
    fn drop(&mut self) {
        let mut held = self.held.lock();
        if let Some(total) = held.get_mut(&self.key) {
            *total -= self.amount;
            if *total == 0 {
                held.remove(&self.key);
            }
        }
    }
}
