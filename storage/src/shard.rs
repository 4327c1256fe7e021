//! The machine of one shard: it keeps the clock, hands each command to its namespace, and wakes
//! whoever waits for that namespace to change.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tidemark_protocol::{Era, NamespaceId};
use tidemark_raft::{Fault, Machine, Stamp, kv};
use tokio::sync::watch;

use crate::hint::{Hints, Interest};
use crate::namespace::{self, Action, Done, Moment};
use crate::region::{Reign, Step};
use crate::{Clock, Refusal, error};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Command {
    /// Only advances the clock.
    Tick,
    /// Under the reign that its proposer knew.
    Namespace(NamespaceId, Action, Reign),
    /// Drops all of a namespace that the control state no longer lists.
    Destroy(NamespaceId),
}

pub type Reply = Result<Done, Refusal>;

#[derive(Default)]
pub struct Shard {
    pub watchers: Watchers,
    pub hints: Hints,
    /// Those whose standby may have to hear of commands that do not show yet.
    touched: Mutex<Vec<NamespaceId>>,
}

impl Shard {
    pub fn new(hints: Hints) -> Self {
        Self { hints, ..Self::default() }
    }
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
            Command::Namespace(id, action, reign) => {
                let is_routine = matches!(
                    action,
                    Action::Register { .. } | Action::Step(Step::Follow(..) | Step::Shipped(..))
                );
                if reign.number > 0 && !is_routine {
                    self.touched.lock().push(id);
                }
                error::reply(namespace::apply(state, moment, (id, reign), action))
            }
            Command::Destroy(id) => namespace::destroy(state, id).map(|()| Ok(Done::Nothing)),
        }
    }

    fn queue_key(command: &Command) -> u64 {
        match command {
            Command::Tick => 0,
            Command::Namespace(id, ..) | Command::Destroy(id) => id.0,
        }
    }

    fn applied(&self, replies: &[Reply]) {
        let changed = replies.iter().filter_map(|reply| match reply {
            Ok(Done::Committed(it)) => Some((it.cursor.namespace, it.outcomes.len() as u64)),
            Ok(Done::Moved(standing)) => Some((standing.position.events.namespace, 0)),
            _ => None,
        });
        let touched = std::mem::take(&mut *self.touched.lock());
        self.hints.post(|inbox, interest| match interest {
            Interest::Events => {
                inbox.namespaces.extend(changed.clone().map(|(namespace, _)| namespace));
                inbox.changes += changed.clone().map(|(_, ops)| ops).sum::<u64>();
            }
            Interest::Commands => inbox.namespaces.extend(&touched),
        });
        let mut waiting = self.watchers.0.lock();
        for reply in replies {
            match reply {
                Ok(Done::Committed(committed)) => waiting.remove(&committed.cursor.namespace),
                Ok(Done::Moved(standing)) => waiting.remove(&standing.position.events.namespace),
                Ok(Done::Noteworthy(namespace)) => waiting.remove(namespace),
                _ => None,
            };
        }
    }

    fn replaced(&self) {
        self.watchers.wake_all();
        self.hints.post(|inbox, _| inbox.all = true);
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
            let register = Action::Register { placements, hits: Vec::new(), hold: None };
            Command::Namespace(id, register, Reign::default())
        };
        let holding = |ids: &[u64]| {
            let mut state = kv::Memory::default();
            for id in ids.iter().copied().map(NamespaceId) {
                let create = Action::Create(Case::default());
                apply(&mut state, Command::Namespace(id, create, Reign::default())).unwrap();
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
