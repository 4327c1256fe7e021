//! The cluster's nodes, its shards, and where their replicas should be.
//!
//! This is the plan. Each group's own log says who its members are now.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tidemark_protocol::{Code, Hash, Time};
use tidemark_raft::{GroupId, NodeId, kv};

use super::records::keys;
use crate::error::{Result, refuse};

const MAX_NODES: usize = 100;
const MAX_SHARDS: usize = 256;

/// Tickets that have not expired, used or not.
const MAX_TICKETS: usize = 1000;

/// How long after its use the same node may show a ticket again.
const REPEAT: Duration = Duration::from_secs(120);

pub type Voters = BTreeSet<NodeId>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Topology {
    /// Grows with each edit.
    pub version: u64,
    pub nodes: BTreeMap<NodeId, Node>,
    /// Nodes whose replicas are moving elsewhere.
    pub leaving: BTreeSet<NodeId>,
    /// Refused for good.
    pub removed: BTreeSet<NodeId>,
    /// Of the control group and of each shard. Every other node follows the control group too.
    pub voters: BTreeMap<GroupId, Voters>,
    /// Shards that their one voter has yet to found.
    pub unfounded: BTreeSet<GroupId>,
    /// Shards that are founded, and have yet to get their other copies. They take no namespaces, so
    /// the loss of a node may take them along and nothing is lost.
    pub unready: BTreeSet<GroupId>,
    /// No shard's id is used twice.
    last_shard: u32,
}

/// What a node says of itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Node {
    /// For clients.
    pub url: String,
    /// For peers. A lone node may have none.
    pub address: Option<String>,
    pub zone: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Ticket {
    /// Of its secret.
    hash: Hash,
    expires_at: Time,
    used_by: Option<NodeId>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Edit {
    /// Updates a member. The first node ever described founds the cluster, with one shard.
    Describe(NodeId, Node),
    Invite {
        ticket: Hash,
        lasts: Duration,
    },
    /// Uses up the ticket. Members at the same address are earlier lives of the node, and leave.
    Join {
        ticket: Hash,
        id: NodeId,
        node: Node,
    },
    /// Adds shards until there are this many.
    Grow(usize),
    Founded(GroupId),
    /// The shard has all its copies. Does nothing while a node is leaving, whose removal counts on
    /// the shards that are not ready staying so.
    Ready(GroupId),
    /// Does nothing if there has been an edit since `version`.
    Place {
        version: u64,
        voters: BTreeMap<GroupId, Voters>,
    },
    Leave(NodeId),
    /// For a node that is leaving, once no group counts on it.
    Remove(NodeId),
    /// Removes every other node at once, after the loss of a quorum.
    Salvage(NodeId),
}

impl Topology {
    pub const CONTROL: GroupId = GroupId(0);

    /// Those that can take namespaces.
    pub fn shards(&self) -> impl Iterator<Item = GroupId> {
        let is_new = |id: &GroupId| self.unfounded.contains(id) || self.unready.contains(id);
        self.voters.keys().copied().filter(move |id| *id != Self::CONTROL && !is_new(id))
    }

    /// Founded or not.
    pub fn shard_count(&self) -> usize {
        self.voters.len().saturating_sub(1)
    }

    /// The nodes that are not leaving.
    pub fn staying(&self) -> impl Iterator<Item = NodeId> {
        self.nodes.keys().copied().filter(|id| !self.leaving.contains(id))
    }

    fn describe(&mut self, id: NodeId, node: Node) -> Result<()> {
        if self.nodes.is_empty() {
            self.nodes.insert(id, node);
            self.voters.insert(Self::CONTROL, [id].into());
            return self.grow(1);
        }
        self.nodes.entry(id).and_modify(|known| *known = node);
        Ok(())
    }

    fn join(&mut self, id: NodeId, node: Node) -> Result<()> {
        if self.removed.contains(&id) {
            return refuse(Code::Conflict, "this node was removed; empty its data folder first");
        }
        if self.nodes.len() >= MAX_NODES {
            return refuse(Code::TooLarge, format!("a cluster has at most {MAX_NODES} nodes"));
        }
        let earlier = self.nodes.iter().filter(|(_, other)| other.address == node.address);
        self.leaving.extend(earlier.map(|(other, _)| *other).filter(|other| *other != id));
        self.nodes.insert(id, node);
        Ok(())
    }

    /// Each starts on the node that has the fewest replicas.
    fn grow(&mut self, shards: usize) -> Result<()> {
        if shards > MAX_SHARDS {
            return refuse(Code::TooLarge, format!("a cluster has at most {MAX_SHARDS} shards"));
        }
        let load = |topology: &Self, node: &NodeId| {
            topology.voters.values().filter(|voters| voters.contains(node)).count()
        };
        while self.shard_count() < shards
            && let Some(founder) = self.staying().min_by_key(|node| load(self, node))
        {
            self.last_shard += 1;
            self.voters.insert(GroupId(self.last_shard), [founder].into());
            self.unfounded.insert(GroupId(self.last_shard));
        }
        Ok(())
    }

    fn leave(&mut self, id: NodeId) -> Result<()> {
        if self.removed.contains(&id) {
            return Ok(());
        }
        if !self.nodes.contains_key(&id) {
            let detail = format!("there is no node {id}; `tidemark cluster status` lists them");
            return refuse(Code::NotFound, detail);
        }
        if self.staying().all(|other| other == id) {
            return refuse(Code::InvalidRequest, "that is the last node; join another first");
        }
        self.leaving.insert(id);
        Ok(())
    }

    /// A shard that is not ready may count on the node. It holds nothing, and goes with it.
    fn remove(&mut self, id: NodeId) {
        self.nodes.remove(&id);
        self.leaving.remove(&id);
        self.removed.insert(id);
        std::mem::take(&mut self.unready).iter().for_each(|shard| drop(self.voters.remove(shard)));
        self.voters.retain(|shard, voters| !(voters.contains(&id) && self.unfounded.remove(shard)));
    }

    fn salvage(&mut self, survivor: NodeId) {
        let others = Vec::from_iter(self.nodes.keys().copied().filter(|id| *id != survivor));
        others.into_iter().for_each(|other| self.remove(other));
        self.nodes.entry(survivor).or_default();
        self.leaving.clear();
        self.removed.remove(&survivor);
        self.voters.values_mut().for_each(|voters| *voters = [survivor].into());
    }
}

pub(super) fn edit(state: &mut dyn kv::Write, now: Time, edit: Edit) -> Result<()> {
    let mut topology = keys::topology().get(state)?.unwrap_or_default();
    match edit {
        Edit::Describe(id, node) => topology.describe(id, node)?,
        Edit::Invite { ticket, lasts } => return invite(state, now, ticket, lasts),
        Edit::Join { ticket, id, node } => {
            let mut tickets = keys::tickets().get(state)?.unwrap_or_default();
            let at = find_ticket(&tickets, ticket, id, now)?;
            if tickets[at].used_by.replace(id).is_none() {
                tickets[at].expires_at = now + REPEAT;
            }
            keys::tickets().put(state, &tickets)?;
            topology.join(id, node)?;
        }
        Edit::Grow(shards) => topology.grow(shards)?,
        Edit::Founded(shard) => {
            if topology.unfounded.remove(&shard) && topology.nodes.len() > 1 {
                topology.unready.insert(shard);
            }
        }
        Edit::Ready(shard) if topology.leaving.is_empty() => drop(topology.unready.remove(&shard)),
        Edit::Place { version, voters } if version == topology.version => {
            topology.voters.extend(voters);
        }
        Edit::Leave(id) => topology.leave(id)?,
        Edit::Remove(id) if topology.leaving.contains(&id) => topology.remove(id),
        Edit::Ready(_) | Edit::Place { .. } | Edit::Remove(_) => return Ok(()),
        Edit::Salvage(survivor) => {
            keys::tickets().delete(state);
            topology.salvage(survivor);
        }
    }
    topology.version += 1;
    Ok(keys::topology().put(state, &topology)?)
}

fn invite(state: &mut dyn kv::Write, now: Time, hash: Hash, lasts: Duration) -> Result<()> {
    let mut tickets = keys::tickets().get(state)?.unwrap_or_default();
    tickets.retain(|ticket| ticket.expires_at > now);
    if tickets.len() >= MAX_TICKETS {
        let detail = format!("{MAX_TICKETS} tickets have yet to expire; wait for some to");
        return refuse(Code::TooLarge, detail);
    }
    tickets.push(Ticket { hash, expires_at: now + lasts, used_by: None });
    Ok(keys::tickets().put(state, &tickets)?)
}

/// The node that used a ticket may soon show it again, since the answer may not have reached it.
pub(super) fn find_ticket(tickets: &[Ticket], hash: Hash, id: NodeId, now: Time) -> Result<usize> {
    let found = tickets.iter().enumerate().find(|(_, ticket)| ticket.hash == hash);
    let trouble = match found {
        Some((at, ticket)) if ticket.used_by == Some(id) && ticket.expires_at > now => {
            return Ok(at);
        }
        Some((_, Ticket { used_by: Some(_), .. })) => "has been used",
        Some((at, ticket)) if ticket.expires_at > now => return Ok(at),
        Some(_) => "has expired",
        None => "has expired, or was mistyped",
    };
    refuse(
        Code::Forbidden,
        format!("the ticket {trouble}; `tidemark cluster invite` gives a new one"),
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::control::Reader;

    fn at(address: &str) -> Node {
        Node { address: Some(address.into()), ..Node::default() }
    }

    struct State(kv::Memory);

    impl State {
        fn founded() -> Self {
            let mut state = Self(kv::Memory::default());
            state.edit(0, Edit::Describe(NodeId(1), at("one"))).unwrap();
            state.edit(0, Edit::Founded(GroupId(1))).unwrap();
            state
        }

        fn edit(&mut self, second: i64, change: Edit) -> Result<()> {
            edit(&mut self.0, Time::from_unix_ms(second * 1000), change)
        }

        fn invite(&mut self, secret: &str) -> Hash {
            let ticket = Hash::of(secret.as_bytes());
            self.edit(0, Edit::Invite { ticket, lasts: Duration::from_secs(10) }).unwrap();
            ticket
        }

        fn join(&mut self, second: i64, ticket: Hash, id: u64, address: &str) -> Result<()> {
            self.edit(second, Edit::Join { ticket, id: NodeId(id), node: at(address) })
        }

        fn topology(&self) -> Topology {
            Reader(&self.0).topology().unwrap()
        }
    }

    #[test]
    fn a_ticket_admits_one_node_until_it_expires() {
        let mut state = State::founded();
        let (first, second) = (state.invite("a"), state.invite("b"));
        state.join(9, first, 2, "two").unwrap();
        state.join(99, first, 2, "two").unwrap();
        assert!(state.join(129, first, 2, "two").is_err(), "a used ticket is soon worth nothing");
        for (ticket, second, words) in
            [(first, 9, "been used"), (second, 10, "has expired"), (Hash::of(b"c"), 0, "mistyped")]
        {
            assert!(
                state.join(second, ticket, 3, "three").unwrap_err().to_string().contains(words)
            );
        }
        assert!(state.topology().staying().eq([NodeId(1), NodeId(2)]));
    }

    #[test]
    fn a_ticket_is_judged_by_the_groups_time_and_by_no_wall_clock() {
        let mut state = State::founded();
        let ticket = state.invite("a");
        for (time_ms, is_valid) in [(9_000, true), (10_000, false)] {
            crate::Clock::advance(&mut state.0, tidemark_raft::Stamp { time_ms, era: 0 }).unwrap();
            assert_eq!(Reader(&state.0).check_ticket(ticket, NodeId(2)).is_ok(), is_valid);
        }
    }

    #[test]
    fn a_node_at_a_known_address_replaces_its_earlier_self_for_good() {
        let mut state = State::founded();
        let tickets = ["a", "b", "c"].map(|secret| state.invite(secret));
        state.join(0, tickets[0], 2, "two").unwrap();
        state.edit(0, Edit::Grow(2)).unwrap();
        state.join(0, tickets[1], 3, "two").unwrap();
        assert_eq!(state.topology().leaving, [NodeId(2)].into());

        state.edit(0, Edit::Remove(NodeId(2))).unwrap();
        assert!(state.join(0, tickets[2], 2, "elsewhere").is_err());
        assert_eq!(state.topology().shard_count(), 1, "the shard that it never founded is gone");
        state.edit(0, Edit::Grow(2)).unwrap();
        assert_eq!(state.topology().unfounded, [GroupId(3)].into());
    }

    #[test]
    fn a_new_shard_takes_no_namespaces_until_it_has_its_copies() {
        let mut state = State::founded();
        let ticket = state.invite("a");
        state.join(0, ticket, 2, "two").unwrap();
        let (ready, lost) = (GroupId(2), GroupId(3));
        for edit in [Edit::Grow(3), Edit::Founded(ready), Edit::Founded(lost)] {
            state.edit(0, edit).unwrap();
        }
        assert!(state.topology().shards().eq([GroupId(1)]));
        for edit in
            [Edit::Ready(ready), Edit::Leave(NodeId(2)), Edit::Ready(lost), Edit::Remove(NodeId(2))]
        {
            state.edit(0, edit).unwrap();
        }
        assert!(state.topology().shards().eq([GroupId(1), ready]));
        assert_eq!(state.topology().shard_count(), 2);
    }

    #[test]
    fn the_last_node_stays_and_a_stale_plan_is_ignored() {
        let mut state = State::founded();
        let before = state.topology();
        assert!(state.edit(0, Edit::Leave(NodeId(1))).is_err());
        state.edit(0, Edit::Remove(NodeId(1))).unwrap();
        let voters = [(GroupId(1), [NodeId(9)].into())].into();
        state.edit(0, Edit::Place { version: before.version - 1, voters }).unwrap();
        assert_eq!(state.topology(), before);
    }
}
