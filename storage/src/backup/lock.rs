//! One writer at a time, on a store that may have no conditional writes and with no shared clock.
//!
//! A writer puts its own lock and then looks for others, so of two that race at least one backs off.
//! It rewrites the lock every few seconds. A lock that a waiter has seen unchanged for [`STALE`] is
//! deleted, and a holder that finds itself half that late gives up.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use futures::TryStreamExt;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};

use super::{Error, Progress, Result};
use crate::content::Place;

const RENEW_EVERY: Duration = Duration::from_secs(5);
const STALE: Duration = Duration::from_secs(120);

/// Leave to write to a repository.
pub struct Lock {
    locks: Place,
    holder: String,
    latest: Mutex<Renewal>,
}

struct Renewal {
    content: Bytes,
    /// By both clocks: one stands still while the machine sleeps, and the other can be set back.
    began: (Instant, SystemTime),
}

impl Lock {
    /// Waits for its turn. A lock of the same `holder` is taken to be left from a crash, so the
    /// caller must have no other.
    pub(super) async fn take(locks: Place, holder: u64, progress: &Progress) -> Result<Self> {
        let (holder, mut watched) = (format!("{holder:016x}"), HashMap::new());
        loop {
            if rivals(&locks, &holder).await?.is_empty() {
                let latest = Mutex::new(Renewal::write(&locks, &holder).await?);
                if rivals(&locks, &holder).await?.is_empty() {
                    progress.waiting.store(false, Relaxed);
                    return Ok(Self { locks, holder, latest });
                }
            }
            locks.delete(&holder).await?;
            progress.waiting.store(true, Relaxed);
            watched = clear_stale(&locks, &holder, watched).await?;
            sleep(Duration::from_millis(rand::random_range(100..1000))).await;
        }
    }

    /// Keeps the lock alive while `work` runs, and then gives it up.
    pub async fn during<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let renewing = async {
            loop {
                sleep(RENEW_EVERY).await;
                self.renew().await?;
            }
        };
        let (mut work, mut renewing) = (std::pin::pin!(work), std::pin::pin!(renewing));
        let result = tokio::select! {
            result = &mut work => result,
            lost = &mut renewing => return lost,
        };
        // A renewal that is under way must land first, or it would bring the lock back. One that
        // cannot be deleted goes stale.
        tokio::select! {
            biased;
            _idle = self.latest.lock() => drop(self.locks.delete(&self.holder).await),
            _ = renewing => {}
        }
        result
    }

    /// Succeeds only if nobody else can have held the lock since it was taken.
    pub(super) async fn renew(&self) -> Result<()> {
        let mut latest = self.latest.lock().await;
        if self.locks.get(&self.holder).await?.as_ref() != Some(&latest.content) {
            return Err(Error::LockLost);
        }
        let renewal = Renewal::write(&self.locks, &self.holder).await?;
        let (steady, wall) = latest.began;
        if steady.elapsed().max(wall.elapsed().unwrap_or_default()) > STALE / 2 {
            return Err(Error::LockLost);
        }
        *latest = renewal;
        Ok(())
    }
}

impl Renewal {
    async fn write(locks: &Place, holder: &str) -> Result<Self> {
        let content = Bytes::from(format!("tidemark lock 1 {:016x}\n", rand::random::<u64>()));
        let began = (Instant::now(), SystemTime::now());
        locks.put(holder, vec![content.clone()]).await?;
        Ok(Self { content, began })
    }
}

async fn rivals(locks: &Place, holder: &str) -> Result<Vec<String>> {
    let mut names: Vec<_> = locks.list().map_ok(|(name, _)| name).try_collect().await?;
    names.retain(|name| name != holder);
    Ok(names)
}

/// When each lock was first seen with this content.
type Watched = HashMap<(String, Option<Bytes>), Instant>;

async fn clear_stale(locks: &Place, holder: &str, before: Watched) -> Result<Watched> {
    let mut watched = Watched::new();
    for name in rivals(locks, holder).await? {
        let content = locks.get(&name).await?;
        let sight = (name, content);
        match before.get(&sight) {
            Some(since) if since.elapsed() > STALE => locks.delete(&sight.0).await?,
            since => _ = watched.insert(sight, since.copied().unwrap_or_else(Instant::now)),
        }
    }
    Ok(watched)
}
