//! What a home sends its standby next.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tidemark_protocol::Time;
use tidemark_raft::kv;

use super::{Position, Standing, Subject, Write};
use crate::error::Result;
use crate::namespace::{Manifest, mirror};

/// A shipment ends with the command that reaches this weight.
pub(super) const WEIGHT: usize = 1 << 20;

/// One heavier than this would not fit in a command, and a copy is made instead.
const UNFIT_BYTES: usize = 12 << 20;

/// The effects of some whole commands.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Shipment {
    pub from: Position,
    pub to: Position,
    /// As they are stored.
    pub(super) events: Vec<Bytes>,
    pub writes: Vec<Write>,
}

impl Shipment {
    /// The content that the standby must hold before it takes this.
    pub fn manifests(&self) -> Result<Vec<Manifest>> {
        let opened = self.events.iter().map(|stored| mirror::Stored::open(stored.clone()));
        opened.filter_map(|event| event.map(|it| it.manifest).transpose()).collect()
    }
}

impl Subject {
    /// None unless the position is of this history, and all that follows it is kept.
    pub fn shipment(self, state: &dyn kv::Read, from: Position) -> Result<Option<Shipment>> {
        let (Standing { post, position, .. }, shelf) = (self.standing(state)?, self.shelf());
        let has_events = match self {
            Self::Accounts => true,
            Self::Namespace(id) => mirror::goes_on_from(state, id, from.events)?,
        };
        if !has_events || !post.journal.goes_on_from(state, &shelf, from.notes)? {
            return Ok(None);
        }
        let (mut to, mut events, mut writes) = (from, Vec::new(), Vec::new());
        let (mut note, mut weight) = (post.journal.after(state, &shelf, from.notes.number)?, 0);
        while weight < WEIGHT && (note.is_some() || to.events != position.events) {
            let mut through = to.events.seq.next();
            if let Some(due) = note.take_if(|note| note.events.start <= to.events.seq) {
                (through, to.notes) = (due.events.end, due.mark);
                weight += due.writes.iter().map(Write::bytes).sum::<usize>();
                writes.extend(due.writes);
                note = post.journal.after(state, &shelf, due.mark.number)?;
            }
            while to.events.seq < through {
                let event = mirror::Stored::after(state, to.events)?;
                (through, to.events) = (through.max(event.commit_seq), event.cursor);
                to.event_bytes += event.counted_bytes;
                weight += event.bytes.len() + event.manifest.as_ref().map_or(0, Manifest::weight);
                events.push(event.bytes);
            }
        }
        let bytes = events.iter().map(Bytes::len).chain(writes.iter().map(Write::bytes));
        Ok((bytes.sum::<usize>() < UNFIT_BYTES).then_some(Shipment { from, to, events, writes }))
    }

    /// The time of the first event after the position, if there is one and it is kept.
    pub fn time_after(self, state: &dyn kv::Read, position: Position) -> Result<Option<Time>> {
        match self {
            Self::Accounts => Ok(None),
            Self::Namespace(_) => mirror::time_after(state, position.events),
        }
    }
}
