//! When to try again, and when to give up.
//!
//! After a failure the other URLs are tried at once. After a round in which all failed comes a
//! pause: what the server asked for, or else a jittered one that doubles. A rate limit is not
//! a failure of the node, so it is waited out there, and with more patience.

use std::time::Duration;

use tidemark_protocol::Code;
use tokio::time::Instant;

use crate::{Client, Error, Result, Trouble};

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// The patience while no server has ever been there: a mistyped URL is likelier than an outage.
const FIRST_CONTACT: Duration = Duration::from_secs(2);

/// How many times its patience a call spends on waiting out rate limits.
const LIMITED_PATIENCE: u32 = 10;
const LIMITED_JITTER: Duration = Duration::from_millis(500);

/// The failures of one call since it last made progress.
#[derive(Default)]
pub(crate) struct Retries {
    since: Option<Instant>,
    count: usize,
    /// Spent on waiting out rate limits.
    limited: Duration,
    /// The last failure that left the outcome unknown. Later ones must not hide it.
    doubt: Option<Error>,
}

impl Retries {
    /// Returns when it is time for the next attempt, or with the error that ends the call.
    pub(crate) async fn after(&mut self, client: &Client, error: Error) -> Result<()> {
        if !error.is_retryable() {
            return Err(error);
        }
        let pause = match error.code() {
            Some(Code::RateLimited) => self.pause_for_limit(client, &error),
            _ => self.pause(client, &error),
        };
        let Some(pause) = pause else {
            return Err(self.doubt.take().filter(|_| !error.is_outcome_unknown()).unwrap_or(error));
        };
        tracing::debug!(%error, ?pause, "retrying");
        if error.is_outcome_unknown() {
            self.doubt = Some(error);
        }
        tokio::time::sleep(pause).await;
        Ok(())
    }

    fn pause_for_limit(&mut self, client: &Client, error: &Error) -> Option<Duration> {
        // The server answered, so any outage is over.
        (self.since, self.count) = (None, 0);
        let asked = error.retry_after().unwrap_or(LONGEST_PAUSE);
        let pause = asked.saturating_add(LIMITED_JITTER.mul_f64(rand::random()));
        self.limited = self.limited.saturating_add(pause);
        (self.limited < client.config().patience.saturating_mul(LIMITED_PATIENCE)).then_some(pause)
    }

    fn pause(&mut self, client: &Client, error: &Error) -> Option<Duration> {
        let (config, urls) = (client.config(), client.url_count());
        let stalled = error.trouble() == Some(Trouble::Stalled);
        let silence = if stalled { config.stall_timeout } else { Duration::ZERO };
        let now = Instant::now();
        let since = *self.since.get_or_insert(now.checked_sub(silence).unwrap_or(now));
        self.count += 1;
        if !self.count.is_multiple_of(urls) {
            return Some(Duration::ZERO);
        }
        let doublings = (self.count / urls - 1).min(16);
        let backoff = (FIRST_PAUSE * (1 << doublings)).min(LONGEST_PAUSE);
        let jittered = backoff.mul_f64(rand::random_range(0.5..1.0));
        let pause = error.retry_after().unwrap_or_default().saturating_add(jittered);
        let patience = if client.has_made_contact() {
            config.patience
        } else {
            config.patience.min(FIRST_CONTACT)
        };
        (pause < patience.saturating_sub(now - since)).then_some(pause)
    }
}
