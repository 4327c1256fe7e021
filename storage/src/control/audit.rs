//! The audit log. Each kind of event has a ring of its own, so that a flood of one kind pushes out
//! none of another.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tidemark_protocol::limits;
use tidemark_protocol::wire::{AuditEvent, AuditKind};
use tidemark_raft::{Fault, kv};

use super::Reader;
use crate::record::Key;
use crate::{Page, Paging};

/// A repeat of a kind's last event, this soon after it, only adds to its count.
const REPEATS_WITHIN: Duration = Duration::from_secs(10 * 60);

#[derive(Serialize, Deserialize)]
struct Logged {
    seq: u64,
    event: AuditEvent,
}

/// How many events there have been of each kind. Their sum is the next seq.
fn counts() -> Key<[u64; AuditKind::ALL.len()]> {
    Key::new(22)
}

fn events(kind: AuditKind) -> Key<Logged> {
    Key::new(23).and([kind as u8])
}

/// Newest first.
fn place(seq: u64) -> [u8; 8] {
    (!seq).to_be_bytes()
}

/// The seq of a kind's event by its number, until the ring comes round.
fn slot(kind: AuditKind, number: u64) -> Key<u64> {
    Key::new(24).and([kind as u8]).and((number % limits::AUDIT_EVENTS).to_be_bytes())
}

pub(super) fn append(state: &mut dyn kv::Write, new: Vec<AuditEvent>) -> Result<(), Fault> {
    let mut totals = counts().get(state)?.unwrap_or_default();
    for event in new {
        let (kind, number) = (event.kind, totals[event.kind as usize]);
        if number > 0 {
            let key = events(kind).and(place(slot(kind, number - 1).require(state)?));
            let mut last = key.require(state)?;
            if event.time.since(last.event.time) < REPEATS_WITHIN && last.event.absorb(&event) {
                key.put(state, &last)?;
                continue;
            }
        }
        if let Some(oldest) = slot(kind, number).get(state)? {
            events(kind).and(place(oldest)).delete(state);
        }
        let seq = totals.iter().sum();
        slot(kind, number).put(state, &seq)?;
        events(kind).and(place(seq)).put(state, &Logged { seq, event })?;
        totals[kind as usize] += 1;
    }
    counts().put(state, &totals)
}

impl Reader<'_> {
    /// Newest first.
    pub fn audit(self, kinds: &[AuditKind], paging: &Paging) -> Result<Page<AuditEvent>, Fault> {
        let mut found = Vec::new();
        for &kind in kinds {
            found.extend(events(kind).scan(self.0, &paging.from, paging.limit + 1)?.records);
        }
        found.sort_by_key(|logged| place(logged.seq));
        let next = found.get(paging.limit).map(|logged| place(logged.seq).to_vec());
        let records = found.into_iter().take(paging.limit).map(|logged| logged.event).collect();
        Ok(Page { records, next })
    }
}
