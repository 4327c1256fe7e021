//! Holds consumers back while syncs and commits have the cores busy.
//!
//! A low priority is not enough. Writers wait for fsyncs and replies all the time, and each time that
//! they wake they find a core taken and its caches cold.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;
use tidemark_storage::hint::{Hints, Interest};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, sleep_until};

/// A crowd is 1,000 changes or downloaded chunks a second, on a machine whose cores are at least half
/// busy with other work than ours in the background.
const WINDOW: Duration = Duration::from_millis(100);
const CHANGES: u64 = 100;
const BUSY_SHARE: f64 = 0.5;

/// A sync commits in batches, with pauses between them.
const LINGER: Duration = Duration::from_millis(350);

/// Then one more piece of work is done, so that a consumer never stops.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Crowding {
    until: Mutex<Option<Instant>>,
    /// Since the last window.
    downloads: AtomicU64,
    downloading: Notify,
}

impl Crowding {
    pub(crate) fn count_downloads(&self, chunks: usize) {
        self.downloads.fetch_add(chunks as u64, Relaxed);
        self.downloading.notify_one();
    }

    /// Call it before each piece of work of some tens of milliseconds.
    pub(crate) async fn give_way(&self) {
        let deadline = Instant::now() + LONGEST_WAIT;
        loop {
            let until = self.until.lock().map(|until| until.min(deadline));
            let Some(until) = until.filter(|until| *until > Instant::now()) else { return };
            sleep_until(until).await;
        }
    }

    pub(crate) async fn watch(&self, hints: &Hints) {
        let inbox = hints.subscribe(Interest::Events);
        loop {
            tokio::select! {
                () = inbox.filled() => {}
                () = self.downloading.notified() => {}
            }
            let before = ticks();
            sleep(WINDOW).await;
            let is_busy = |(before, after): ([u64; 2], [u64; 2])| {
                (after[0] as f64 - before[0] as f64)
                    >= BUSY_SHARE * (after[1] as f64 - before[1] as f64)
            };
            let changes = inbox.take().changes + self.downloads.swap(0, Relaxed);
            if changes >= CHANGES && before.zip(ticks()).is_some_and(is_busy) {
                *self.until.lock() = Some(Instant::now() + LINGER);
            }
        }
    }
}

/// The machine's CPU time so far: what was busy at a normal priority, and all. Only Linux tells.
fn ticks() -> Option<[u64; 2]> {
    let stat = std::fs::read_to_string("/proc/stat").ok()?;
    let fields = stat.split_whitespace().skip(1).take(7).map(|field| field.parse().ok());
    let fields: [u64; 7] = fields.collect::<Option<Vec<_>>>()?.try_into().ok()?;
    let [user, _nice, system, _idle, _waiting, interrupts, deferred] = fields;
    Some([user + system + interrupts + deferred, fields.iter().sum()])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_crowd_that_never_ends_holds_a_consumer_for_only_so_long() {
        let (crowding, start) = (Crowding::default(), Instant::now());
        *crowding.until.lock() = Some(start + 1000 * LONGEST_WAIT);
        crowding.give_way().await;
        assert!((LONGEST_WAIT..1000 * LONGEST_WAIT).contains(&start.elapsed()));
    }
}
