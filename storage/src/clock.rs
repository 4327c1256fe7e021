//! A group's own time. It never falls, and it notices when the leader's clock leaps ahead, so that
//! one wrong clock cannot expire history.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tidemark_protocol::Time;
use tidemark_raft::{Fault, Stamp, kv};

use crate::receipt;
use crate::record::Key;

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Clock {
    pub now: Time,
    jumped_at: Option<Time>,
    /// Receipts are filed by generation, and a generation lasts at least a day.
    pub(crate) generation: u32,
    generation_began: Time,
}

impl Clock {
    /// How often a leader should propose something, so that idleness is not taken for a jump.
    pub const TICK: Duration = Duration::from_secs(60 * 60);

    const JUMP: Duration = DAY;

    fn key() -> Key<Self> {
        Key::new(0)
    }

    pub fn read(state: &dyn kv::Read) -> Result<Self, Fault> {
        Ok(Self::key().get(state)?.unwrap_or_default())
    }

    /// Whether the last jump, if any, is at least `grace` old. Until then nothing may expire.
    pub fn is_steady(&self, grace: Duration) -> bool {
        self.jumped_at.is_none_or(|jump| self.now.since(jump) >= grace)
    }

    pub(crate) fn advance(state: &mut dyn kv::Write, stamp: Stamp) -> Result<Self, Fault> {
        let now = Time::from_unix_ms(stamp.time_ms);
        let mut clock = match Self::key().get(state)? {
            Some(clock) if clock.now >= now => return Ok(clock),
            Some(clock) => clock,
            None => Self { now, generation_began: now, ..Self::default() },
        };
        if now.since(clock.now) > Self::JUMP {
            clock.jumped_at = Some(now);
        }
        clock.now = now;
        if now.since(clock.generation_began) >= DAY && clock.is_steady(DAY) {
            clock.generation += 1;
            clock.generation_began = now;
            receipt::retire(state, &clock);
        }
        Self::key().put(state, &clock)?;
        Ok(clock)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR_MS: i64 = 3_600_000;

    fn at(state: &mut kv::Memory, hours: i64) -> Clock {
        Clock::advance(state, Stamp { time_ms: hours * HOUR_MS, era: 1 }).unwrap()
    }

    #[test]
    fn time_never_falls() {
        let mut state = kv::Memory::default();
        assert_eq!(at(&mut state, 10), at(&mut state, 3));
    }

    #[test]
    fn expiry_waits_out_the_grace_after_a_jump() {
        let mut state = kv::Memory::default();
        assert!(at(&mut state, 1000).is_steady(DAY));
        assert!(at(&mut state, 1020).is_steady(DAY));
        assert!(!at(&mut state, 9000).is_steady(DAY));
        assert!(!at(&mut state, 9023).is_steady(DAY));
        assert!(at(&mut state, 9024).is_steady(DAY));
    }
}
