//! What one account may ask of this node. Admins are exempt, but the visitors of their links are not.

use std::time::Duration;

use tidemark_protocol::AccountId;

use super::transfer::Recipient;
use super::{Access, Result, Service, Visit};
use crate::auth::Caller;
use crate::auth::rate::{MINUTE, Rate, SECOND, Share, Shares, too_many};

/// The most that one upload or download buffers, and the least that it is counted as.
pub(super) const TRANSFER_BYTES: u64 = 16 << 20;
const LEAST_BYTES: u64 = 64 << 10;

/// The settings. None is zero.
#[derive(Clone, Copy)]
pub(crate) struct Allowance {
    pub(crate) requests_per_second: u32,
    pub(crate) bulk_per_minute: u32,
    pub(crate) transfers: u32,
    pub(crate) long_polls: u32,
    pub(crate) timeouts: Timeouts,
}

/// How long a client may keep the node waiting.
#[derive(Clone, Copy)]
pub(crate) struct Timeouts {
    /// For a TLS handshake, or more of a request's body.
    pub(crate) sending: Duration,
}

impl Timeouts {
    /// For a request's head, so also how long a connection may be idle. By default longer than
    /// clients and proxies keep theirs, so that they close first.
    pub(crate) fn idle(self) -> Duration {
        self.sending.saturating_mul(2)
    }

    /// For a reply to be taken. Buffers on the way hide a slow reader's progress for long.
    pub(crate) fn reading(self) -> Duration {
        self.sending.saturating_mul(5)
    }
}

/// Counts against its account until it is dropped.
pub(crate) type Held = Option<Share<AccountId>>;

pub(crate) struct Limits {
    requests: Rate<AccountId>,
    bulk: Rate<AccountId>,
    changes: Rate<AccountId>,
    uploads: Shares<AccountId>,
    downloads: Shares<AccountId>,
    long_polls: Shares<AccountId>,
}

impl Limits {
    pub(super) fn new(allowance: Allowance) -> Self {
        let Allowance { requests_per_second: requests, bulk_per_minute: bulk, .. } = allowance;
        let transfers = || Shares::new(u64::from(allowance.transfers) * TRANSFER_BYTES);
        Self {
            requests: Rate::new("requests", requests.saturating_mul(10), requests, SECOND),
            bulk: Rate::new("bulk operations", bulk.saturating_mul(3), bulk, MINUTE),
            changes: Rate::new("changes to your account", 1000, 60, MINUTE),
            uploads: transfers(),
            downloads: transfers(),
            long_polls: Shares::new(allowance.long_polls.into()),
        }
    }

    pub(crate) fn request(&self, caller: &Caller) -> Result<()> {
        charge(&self.requests, caller)
    }

    /// For whatever writes to the control group, which every node must apply.
    pub(crate) fn change(&self, caller: &Caller) -> Result<()> {
        charge(&self.changes, caller)
    }

    /// `bytes` is the most that it will buffer.
    pub(crate) fn upload(&self, caller: &Caller, bytes: u64) -> Result<Held> {
        hold(&self.uploads, caller, bytes.max(LEAST_BYTES), "uploads at once")
    }

    pub(super) fn long_poll(&self, caller: &Caller) -> Result<Held> {
        hold(&self.long_polls, caller, 1, "long polls at once")
    }
}

fn charge(rate: &Rate<AccountId>, caller: &Caller) -> Result<()> {
    if caller.is_admin() { Ok(()) } else { rate.take(&caller.account.id) }
}

fn hold(shares: &Shares<AccountId>, caller: &Caller, amount: u64, what: &str) -> Result<Held> {
    if caller.is_admin() { Ok(None) } else { share(shares, caller.account.id, amount, what) }
}

fn share(shares: &Shares<AccountId>, account: AccountId, amount: u64, what: &str) -> Result<Held> {
    shares.take(account, amount).map(Some).ok_or_else(|| too_many(what, SECOND))
}

impl Access {
    /// Call it before work that walks a whole tree.
    pub(crate) fn bulk(&self) -> Result<()> {
        charge(&self.scope.service.limits.bulk, &self.caller)
    }
}

impl Visit {
    pub(super) fn request(&self) -> Result<()> {
        self.scope.service.visitor_limits.requests.take(&self.link.maker)
    }
}

impl Recipient {
    pub(super) fn begin_download(&self, length: u64) -> Result<Held> {
        self.hold(length.clamp(LEAST_BYTES, TRANSFER_BYTES))
    }

    /// A zip is a bulk operation, and keeps its central directory besides its buffers.
    pub(super) fn begin_zip(&self, directory_bytes: u64) -> Result<Held> {
        let held = self.hold(TRANSFER_BYTES + directory_bytes)?;
        match self {
            Self::Caller(access) => access.bulk()?,
            Self::Visitor(visit) => {
                self.scope().service.visitor_limits.bulk.take(&visit.link.maker)?
            }
        }
        Ok(held)
    }

    fn hold(&self, bytes: u64) -> Result<Held> {
        const WHAT: &str = "downloads at once";
        let Service { limits, visitor_limits, .. } = &*self.scope().service;
        match self {
            Self::Caller(access) => hold(&limits.downloads, &access.caller, bytes, WHAT),
            Self::Visitor(visit) => share(&visitor_limits.downloads, visit.link.maker, bytes, WHAT),
        }
    }
}

impl Service {
    /// Keeps the counters' memory in proportion to who has called lately.
    pub(crate) async fn keep_limits_tidy(&self) {
        loop {
            tokio::time::sleep(MINUTE).await;
            for Limits { requests, bulk, changes, .. } in [&self.limits, &self.visitor_limits] {
                [requests, bulk, changes].into_iter().for_each(Rate::tidy);
            }
            self.gate.tidy();
            self.link_gate.tidy();
        }
    }
}
