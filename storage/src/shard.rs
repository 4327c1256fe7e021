//! The machine of one shard: it keeps the clock, hands each command to its namespace, and wakes
//! whoever waits for that namespace to change.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tidemark_protocol::{Era, NamespaceId};
use tidemark_raft::{Fault, Machine, Stamp, kv};
use tokio::sync::watch;

use crate::hint::Hints;
use crate::namespace::{self, Action, Done, Moment};
use crate::{Clock, Refusal, error};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Command {
    /// Only advances the clock.
    Tick,
    Namespace(NamespaceId, Action),
    /// Drops all of a namespace that the control state no longer lists.
    Destroy(NamespaceId),
}

pub type Reply = Result<Done, Refusal>;

#[derive(Default)]
pub struct Shard {
    pub watchers: Watchers,
    pub hints: Hints,
}

impl Machine for Shard {
    type Command = Command;
    type Reply = Reply;

    fn apply(
        &self,
        state: &mut dyn kv::Write,
        stamp: Stamp,
        command: Command,
    ) -> Result<Reply, Fault> {
        let moment = Moment { clock: Clock::advance(state, stamp)?, era: Era(stamp.era) };
        match command {
            Command::Tick => Ok(Ok(Done::Nothing)),
            Command::Namespace(id, action) => {
                error::reply(namespace::apply(state, moment, id, action))
            }
            Command::Destroy(id) => namespace::destroy(state, id).map(|()| Ok(Done::Nothing)),
        }
    }

    fn queue_key(command: &Command) -> u64 {
        match command {
            Command::Tick => 0,
            Command::Namespace(id, _) | Command::Destroy(id) => id.0,
        }
    }

    fn applied(&self, replies: &[Reply]) {
        let changed = replies.iter().filter_map(|reply| match reply {
            Ok(Done::Committed(committed)) => Some(committed),
            _ => None,
        });
        self.hints.post(|inbox| {
            inbox.namespaces.extend(changed.clone().map(|it| it.cursor.namespace));
            inbox.changes += changed.clone().map(|it| it.outcomes.len() as u64).sum::<u64>();
        });
        let mut waiting = self.watchers.0.lock();
        for reply in replies {
            match reply {
                Ok(Done::Committed(committed)) => waiting.remove(&committed.cursor.namespace),
                Ok(Done::Noteworthy(namespace)) => waiting.remove(namespace),
                _ => None,
            };
        }
    }

    fn replaced(&self) {
        self.watchers.wake_all();
        self.hints.post(|inbox| inbox.all = true);
    }
}

/// Hints that a namespace has changed on this replica. Dropping a sender wakes its receivers.
#[derive(Clone, Default)]
pub struct Watchers(Arc<Mutex<HashMap<NamespaceId, watch::Sender<()>>>>);

impl Watchers {
    pub fn wake_all(&self) {
        self.0.lock().clear();
    }

    /// Resolves at the first commit after this call, or sooner. Call it before reading the state.
    pub fn changed(&self, namespace: NamespaceId) -> impl Future<Output = ()> + use<> {
        let mut receiver = self.0.lock().entry(namespace).or_default().subscribe();
        async move {
            receiver.changed().await.ok();
        }
    }
}

#[cfg(test)]
mod tests {
    use tidemark_protocol::{Case, Code};

    use super::*;
    use crate::content::PackId;
    use crate::namespace::{Location, Placement};

    #[test]
    fn a_namespace_that_is_destroyed_leaves_nothing_and_takes_nothing_of_its_neighbours() {
        let apply = |state: &mut kv::Memory, command| {
            Shard::default().apply(state, Stamp { time_ms: 1, era: 1 }, command).unwrap()
        };
        let register = |id| {
            let chunk = tidemark_protocol::Chunk::of(b"x");
            let location = Location { pack: PackId(1), offset: 1, length: 2 };
            let placements = vec![Placement { chunk, location, damaged: false }];
            Command::Namespace(id, Action::Register { placements, hits: Vec::new(), hold: None })
        };
        let holding = |ids: &[u64]| {
            let mut state = kv::Memory::default();
            for id in ids.iter().copied().map(NamespaceId) {
                apply(&mut state, Command::Namespace(id, Action::Create(Case::default()))).unwrap();
                apply(&mut state, register(id)).unwrap();
            }
            state
        };
        let mut state = holding(&[1, 2, 3]);
        apply(&mut state, Command::Destroy(NamespaceId(2))).unwrap();
        let late = apply(&mut state, register(NamespaceId(2)));
        assert_eq!(late.unwrap_err().code, Code::NotFound);
        assert_eq!(state, holding(&[1, 3]));
    }
}
