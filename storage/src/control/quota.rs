//! Accounts' quotas. The namespaces enforce them, each against its share.

use serde::{Deserialize, Serialize};
use tidemark_protocol::AccountId;
use tidemark_raft::{Fault, kv};

use super::Reader;
use crate::record::Key;

/// Names one dealing of a quota among its owner's namespaces. Rounds count up over all accounts, so
/// that they still compare when a namespace changes owner.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct QuotaRound(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Quota {
    pub bytes: u64,
    /// Shares from before this are void.
    pub round: QuotaRound,
}

fn latest_round() -> Key<QuotaRound> {
    Key::new(12)
}

fn key(account: AccountId) -> Key<Quota> {
    Key::new(12).and(account.to_bytes())
}

pub(super) fn set(
    state: &mut dyn kv::Write,
    account: AccountId,
    bytes: Option<u64>,
) -> Result<Option<Quota>, Fault> {
    let Some(bytes) = bytes else {
        key(account).delete(state);
        return Ok(None);
    };
    let round = QuotaRound(latest_round().get(state)?.unwrap_or_default().0 + 1);
    latest_round().put(state, &round)?;
    key(account).put(state, &Quota { bytes, round })?;
    Ok(Some(Quota { bytes, round }))
}

/// Voids the shares of the account's namespaces.
pub(super) fn renew(state: &mut dyn kv::Write, account: AccountId) -> Result<Option<Quota>, Fault> {
    let bytes = key(account).get(state)?.map(|quota| quota.bytes);
    set(state, account, bytes)
}

/// A backup saves the shards after the control state, so their shares may be from rounds that it has
/// not heard of. This goes past any that there can have been.
pub(super) fn skip_rounds(state: &mut dyn kv::Write) -> Result<(), Fault> {
    let QuotaRound(latest) = latest_round().get(state)?.unwrap_or_default();
    latest_round().put(state, &QuotaRound(latest + (1 << 40)))
}

impl Reader<'_> {
    pub fn quota(self, account: AccountId) -> Result<Option<Quota>, Fault> {
        key(account).get(self.0)
    }
}
