//! The frame around each cycle of collection, and what must outlast a change of leader.
//!
//! A cycle begins with a command, so that whatever is named afterwards can be told from what its scan
//! saw. That command also starts a new *round*. A pack's name holds the round in which it was
//! written; once the next round is a grace period old the pack is *closed*, and nothing more can be
//! registered in it. Only then does "the index does not point into it" mean that it can be deleted.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tidemark_protocol::{Hash, Time};
use tidemark_raft::{Fault, kv};

use super::Reader;
use super::keys::Keys;
use super::log::Head;
use crate::content::PackId;

/// How often a streaming upload must renew its hold.
pub const HOLD_RENEWAL: Duration = Duration::from_secs(10);

/// Long enough for a renewal to outlast an election.
const HOLD_LAPSE: Duration = Duration::from_secs(60);

/// With more cycles than this in a grace period, some rounds are closed late.
const REMEMBERED_ROUNDS: usize = 32;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Round(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HoldId(pub u64);

/// The part that commits need, and so lives in the head.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Cycle {
    pub(super) began: Time,
    pub(super) round: Round,
    closed_below: Round,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Upkeep {
    /// Those that began less than a grace period ago, oldest first.
    young_rounds: Vec<(Round, Time)>,
    holds: Vec<Hold>,
    /// When a cycle last ran to its end.
    pub(super) collected_at: Time,
    pub(super) scrub: Scrub,
}

/// A streaming upload has no manifest yet, so all that was named since it began is spared.
#[derive(Serialize, Deserialize)]
struct Hold {
    id: HoldId,
    since: Time,
    renewed_at: Time,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Scrub {
    pub finished_at: Time,
    /// Where the one that is under way goes on.
    pub next: Option<Hash>,
}

impl Cycle {
    pub(super) fn is_closed(&self, pack: PackId) -> bool {
        pack.round() < self.closed_below
    }

    /// The next cycle.
    pub(super) fn next(self, upkeep: &mut Upkeep, now: Time, grace: Duration) -> Self {
        let round = Round(self.round.0 + 1);
        upkeep.young_rounds.truncate(REMEMBERED_ROUNDS - 1);
        upkeep.young_rounds.push((round, now));
        let aged = upkeep.young_rounds.extract_if(.., |(_, began)| now.since(*began) >= grace);
        let closed_below = aged.map(|(round, _)| round).fold(self.closed_below, Round::max);
        Self { began: now, round, closed_below }
    }
}

impl Upkeep {
    pub(super) fn new(now: Time) -> Self {
        let scrub = Scrub { finished_at: now, next: None };
        Self { young_rounds: Vec::new(), holds: Vec::new(), collected_at: now, scrub }
    }

    /// When the oldest upload began that is still streaming.
    pub(super) fn held_since(&self, now: Time) -> Option<Time> {
        self.holds.iter().filter(|hold| hold.is_alive(now)).map(|hold| hold.since).min()
    }

    pub(super) fn change<T>(
        state: &mut dyn kv::Write,
        keys: Keys,
        change: impl FnOnce(&mut Self) -> T,
    ) -> Result<T, Fault> {
        let mut upkeep = keys.upkeep().require(state)?;
        let result = change(&mut upkeep);
        keys.upkeep().put(state, &upkeep)?;
        Ok(result)
    }
}

impl Hold {
    fn is_alive(&self, now: Time) -> bool {
        now.since(self.renewed_at) < HOLD_LAPSE
    }
}

pub(super) fn begin(
    state: &mut dyn kv::Write,
    head: Head,
    now: Time,
    grace: Duration,
) -> Result<(), Fault> {
    let cycle = Upkeep::change(state, head.keys(), |upkeep| head.cycle.next(upkeep, now, grace))?;
    Head { cycle, ..head }.save(state)
}

pub(super) fn hold(
    state: &mut dyn kv::Write,
    keys: Keys,
    now: Time,
    id: HoldId,
) -> Result<(), Fault> {
    Upkeep::change(state, keys, |Upkeep { holds, .. }| {
        let since = holds.iter().find(|hold| hold.id == id).map_or(now, |hold| hold.since);
        holds.retain(|hold| hold.id != id && hold.is_alive(now));
        holds.push(Hold { id, since, renewed_at: now });
    })
}

/// A hold that never lapses, for a job, which is sure to release it.
pub(super) fn pin(
    state: &mut dyn kv::Write,
    keys: Keys,
    now: Time,
    id: HoldId,
) -> Result<(), Fault> {
    let hold = Hold { id, since: now, renewed_at: Time::from_unix_ms(i64::MAX) };
    Upkeep::change(state, keys, |upkeep| upkeep.holds.push(hold))
}

pub(super) fn release(state: &mut dyn kv::Write, keys: Keys, id: HoldId) -> Result<(), Fault> {
    Upkeep::change(state, keys, |upkeep| upkeep.holds.retain(|hold| hold.id != id))
}

impl Reader<'_> {
    /// For the name of a pack that is about to be written.
    pub fn round(&self) -> Round {
        self.head.cycle.round
    }

    pub fn scrub(&self) -> Result<Scrub, Fault> {
        Ok(self.keys().upkeep().require(self.state)?.scrub)
    }
}
