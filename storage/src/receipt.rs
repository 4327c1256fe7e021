//! Idempotency. A command that succeeds under a key leaves a receipt; a repeat gets the same answer
//! and does nothing. A refusal leaves none, so the key can be used again.
//!
//! Receipts live through their own generation of the [`Clock`] and the next, so for at least a day.
//! A whole generation then goes in one range delete, and they need no index by time.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tidemark_protocol::{AccountId, Code, NamespaceId, limits};
use tidemark_raft::{Fault, codec, kv};

use crate::error::{Result, refuse};
use crate::record::Key;
use crate::region::Write;
use crate::{Clock, Refusal};

const TABLE: u8 = 1;

/// An idempotency key within its scope, and what was asked under it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claim {
    key: u128,
    fingerprint: u128,
}

impl Claim {
    pub fn new(
        key: &str,
        (account, namespace, route): (AccountId, Option<NamespaceId>, &str),
        request: &impl Serialize,
    ) -> Result<Self, Refusal> {
        if key.is_empty() || key.len() > limits::IDEMPOTENCY_KEY_BYTES {
            let detail =
                format!("an idempotency key has 1 to {} bytes", limits::IDEMPOTENCY_KEY_BYTES);
            return Err(Refusal::new(Code::InvalidRequest, detail));
        }
        Ok(Self { key: digest(&(account, namespace, route, key))?, fingerprint: digest(request)? })
    }

    fn key<T>(&self, generation: u32) -> Key<(u128, T)> {
        generation_key(generation).and(self.key.to_be_bytes())
    }

    /// Whether the key has a receipt, for whichever request.
    pub(crate) fn is_used(&self, state: &dyn kv::Read, clock: &Clock) -> Result<bool, Fault> {
        for generation in clock.generation.saturating_sub(1)..=clock.generation {
            if state.get(&self.key::<()>(generation).into_bytes())?.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The answer that this request already had, if any.
    pub(crate) fn replay<T>(&self, state: &dyn kv::Read, clock: &Clock) -> Result<Option<T>>
    where
        T: Serialize + DeserializeOwned,
    {
        for generation in clock.generation.saturating_sub(1)..=clock.generation {
            match self.key(generation).get(state)? {
                None => {}
                Some((fingerprint, answer)) if fingerprint == self.fingerprint => {
                    return Ok(Some(answer));
                }
                Some(_) => {
                    let detail =
                        "this idempotency key was used for a different request; use a new key";
                    return refuse(Code::IdempotencyKeyReused, detail);
                }
            }
        }
        Ok(None)
    }

    fn settle<T: Serialize>(
        &self,
        state: &mut dyn kv::Write,
        clock: &Clock,
        answer: &T,
    ) -> Result<(), Fault> {
        let key = self.key::<T>(clock.generation).into_bytes();
        state.put(key, codec::encode(&(self.fingerprint, answer))?);
        Ok(())
    }
}

/// Runs `action`, unless `claim` has a receipt.
pub(crate) fn once<T: Serialize + DeserializeOwned>(
    state: &mut dyn kv::Write,
    clock: &Clock,
    claim: Option<Claim>,
    action: impl FnOnce(&mut dyn kv::Write) -> Result<T>,
) -> Result<T> {
    let Some(claim) = claim else { return action(state) };
    if let Some(answer) = claim.replay(state, clock)? {
        return Ok(answer);
    }
    let answer = action(state)?;
    claim.settle(state, clock, &answer)?;
    Ok(answer)
}

/// Drops the generation that has just become too old to be read.
pub(crate) fn retire(state: &mut dyn kv::Write, clock: &Clock) {
    if let Some(generation) = clock.generation.checked_sub(2) {
        state.retire(generation_key::<()>(generation).into_bytes());
    }
}

pub(crate) fn is_key(key: &[u8]) -> bool {
    key.first() == Some(&TABLE)
}

/// Makes a write that another region noted. Its receipts go under this one's generation.
pub(crate) fn mirror(state: &mut dyn kv::Write, clock: &Clock, write: Write) {
    match write {
        Write::Put(key, answer) if is_key(&key) => {
            let claim = &key[generation_key::<()>(0).into_bytes().len()..];
            state
                .put(generation_key::<()>(clock.generation).and(claim).into_bytes(), answer.into());
        }
        write => write.apply(state),
    }
}

fn generation_key<T>(generation: u32) -> Key<T> {
    Key::new(TABLE).and(generation.to_be_bytes())
}

fn digest(value: &impl Serialize) -> Result<u128, Refusal> {
    let bytes =
        codec::encode(value).map_err(|error| Refusal::new(Code::TooLarge, error.to_string()))?;
    let hash = blake3::hash(&bytes);
    Ok(u128::from_be_bytes(std::array::from_fn(|i| hash.as_bytes()[i])))
}

#[cfg(test)]
mod tests {
    use tidemark_raft::Stamp;

    use super::*;
    use crate::Error;

    fn run(state: &mut kv::Memory, hour: i64, request: &str) -> Result<i64> {
        let clock = Clock::advance(state, Stamp { time_ms: hour * 3_600_000, era: 1 })?;
        let claim = Claim::new("key", (AccountId(1), None, "route"), &request)?;
        once(state, &clock, Some(claim), |_| Ok(hour))
    }

    #[test]
    fn a_receipt_lasts_a_day_wherever_it_falls_in_its_generation() {
        let mut state = kv::Memory::default();
        Clock::advance(&mut state, Stamp { time_ms: 0, era: 1 }).unwrap();
        for hour in 23..=47 {
            assert_eq!(run(&mut state, hour, "a").unwrap(), 23);
        }
        assert_eq!(run(&mut state, 48, "a").unwrap(), 48);
    }

    #[test]
    fn jumps_of_the_clock_do_not_expire_a_receipt() {
        let mut state = kv::Memory::default();
        for hour in [1, 1000, 2000, 3000] {
            assert_eq!(run(&mut state, hour, "a").unwrap(), 1);
        }
    }

    #[test]
    fn a_key_serves_one_request() {
        let mut state = kv::Memory::default();
        run(&mut state, 1, "a").unwrap();
        let refused = run(&mut state, 1, "b");
        assert!(matches!(refused, Err(Error::Refused(r)) if r.code == Code::IdempotencyKeyReused));
    }
}
