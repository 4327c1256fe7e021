//! Decides where replicas and leaders go. It is pure, and a good placement is left as it is.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use tidemark_raft::{GroupId, NodeId};
use tidemark_storage::control::Voters;

pub(super) const COPIES: usize = 3;

/// A node that is not leaving.
pub(super) struct Site {
    pub(super) zone: Option<String>,
    pub(super) is_up: bool,
}

pub(super) struct Lead {
    pub(super) leader: NodeId,
    /// The voters that could take over.
    pub(super) heirs: Voters,
}

type Sites = BTreeMap<NodeId, Site>;
type Placement = BTreeMap<GroupId, Voters>;

/// Takes replicas off nodes that are leaving, brings each group up to three, and then moves them
/// until none could go to a zone that has fewer of its group, or to a node with clearly less load.
///
/// A node that is down keeps its replicas, and their groups stay put: it may only be restarting.
pub(super) fn place(sites: &Sites, groups: Placement) -> Placement {
    let mut board = Board { sites, loads: sites.keys().map(|node| (*node, 0)).collect() };
    let mut planned = groups.clone();
    for voters in planned.values_mut() {
        voters.retain(|node| board.loads.get_mut(node).map(|load| *load += 1).is_some());
    }
    for (id, voters) in &mut planned {
        while voters.len() < COPIES
            && let Some((_, node)) = board.best_addition(voters)
        {
            board.add(voters, node);
        }
        if voters.is_empty() {
            voters.clone_from(&groups[id]);
        }
    }
    // Each move lessens the crowding of zones, or keeps that and evens the load, so this ends.
    while planned.values_mut().map(|voters| board.improve(voters)).filter(|moved| *moved).count()
        > 0
    {}
    planned
}

struct Board<'a> {
    sites: &'a Sites,
    /// Replicas on each node.
    loads: BTreeMap<NodeId, usize>,
}

/// The other voters in the node's zone, and then its other replicas. Less is better.
type Cost = (usize, usize);

impl Board<'_> {
    fn cost(&self, voters: &Voters, node: NodeId) -> Cost {
        let shares_zone = |other: &&NodeId| self.sites[other].zone == self.sites[&node].zone;
        let own = usize::from(voters.contains(&node));
        (voters.iter().filter(shares_zone).count() - own, self.loads[&node] - own)
    }

    fn best_addition(&self, voters: &Voters) -> Option<(Cost, NodeId)> {
        let free = self.sites.iter().filter(|(node, site)| site.is_up && !voters.contains(node));
        free.map(|(node, _)| (self.cost(voters, *node), *node)).min()
    }

    fn add(&mut self, voters: &mut Voters, node: NodeId) {
        voters.insert(node);
        self.loads.entry(node).and_modify(|load| *load += 1);
    }

    /// Moves at most one replica, the worst placed that can do better.
    fn improve(&mut self, voters: &mut Voters) -> bool {
        if !voters.iter().all(|node| self.sites.get(node).is_some_and(|site| site.is_up)) {
            return false;
        }
        let moves = voters.iter().filter_map(|&from| {
            let (before, rest) = (self.cost(voters, from), &*voters - &Voters::from([from]));
            let (after, to) = self.best_addition(&rest).filter(|(_, to)| *to != from)?;
            (after < before).then_some((before, from, to))
        });
        let Some((_, from, to)) = moves.max() else { return false };
        voters.remove(&from);
        self.loads.entry(from).and_modify(|load| *load -= 1);
        self.add(voters, to);
        true
    }
}

/// The next step towards nodes that lead equally many shards, give or take one.
///
/// A busy node may share no shard with an idle one. Then leads pass along a chain of nodes, and the
/// step is the one at its idle end.
pub(super) fn next_hand_over(leads: &BTreeMap<GroupId, Lead>) -> Option<(GroupId, NodeId)> {
    let count = |node: NodeId| leads.values().filter(|lead| lead.leader == node).count();
    let heirs = leads.values().flat_map(|lead| &lead.heirs).map(|node| (count(*node), *node));
    BTreeSet::from_iter(heirs).into_iter().find_map(|(idle_count, idle)| {
        let (mut seen, mut frontier) = (BTreeSet::from([idle]), VecDeque::from([(idle, None)]));
        while let Some((taker, step)) = frontier.pop_front() {
            for (shard, lead) in leads.iter().filter(|(_, lead)| lead.heirs.contains(&taker)) {
                let (step, giver_count) = (step.unwrap_or(*shard), count(lead.leader));
                if giver_count > idle_count + 1 {
                    return Some((step, idle));
                }
                if giver_count > idle_count && seen.insert(lead.leader) {
                    frontier.push_back((lead.leader, Some(step)));
                }
            }
        }
        None
    })
}

#[cfg(test)]
mod tests {
    use rand::rngs::SmallRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    /// `1a 2b 3!` is node 1 in zone a, node 2 in zone b, and node 3, which is down.
    fn sites(text: &str) -> Sites {
        let site = |word: &str| {
            let zone = word[1..].trim_end_matches('!');
            let zone = (!zone.is_empty()).then(|| zone.to_owned());
            (NodeId(word[..1].parse().unwrap()), Site { zone, is_up: !word.ends_with('!') })
        };
        text.split(' ').map(site).collect()
    }

    fn nodes(word: &str) -> impl Iterator<Item = NodeId> {
        word.chars().map(|digit| NodeId(digit.to_digit(10).unwrap().into()))
    }

    /// `12 3` is a group on nodes 1 and 2, and one on node 3.
    fn groups(text: &str) -> Placement {
        (1..).map(GroupId).zip(text.split(' ').map(|word| nodes(word).collect())).collect()
    }

    #[test]
    fn replicas_go_where_the_table_says() {
        for (case, nodes, before, after) in [
            ("a lone node", "1", "1 1", "1 1"),
            ("a second node", "1 2", "1", "12"),
            ("a third node", "1 2 3", "12", "123"),
            ("a fourth node and one shard", "1 2 3 4", "123", "123"),
            ("a fourth node takes its share", "1 2 3 4", "123 123 123 123", "124 134 234 123"),
            ("a new shard fills the emptiest", "1 2 3 4 5", "123 4", "123 145"),
            ("zones beat load", "1a 2a 3b 4c", "134 1", "234 134"),
            ("a new zone draws a replica", "1a 2a 3b 4c", "123", "134"),
            ("two zones hold two and one", "1a 2a 3a 4b", "123", "124"),
            ("a node that leaves is replaced", "1 2 4", "123", "124"),
            ("with no spare the group shrinks", "1 2", "123", "12"),
            ("a node that is down keeps its replicas", "1 2 3! 4", "123 123", "123 123"),
            ("a node that is down gets none", "1 2 3!", "1", "12"),
            ("a group with nowhere to go stays", "2!", "1", "1"),
        ] {
            assert_eq!(place(&sites(nodes), groups(before)), groups(after), "{case}");
        }
    }

    /// The first node of each word leads.
    fn leads(text: &str) -> BTreeMap<GroupId, Lead> {
        let lead =
            |word| Lead { leader: nodes(word).next().unwrap(), heirs: nodes(word).collect() };
        (1..).map(GroupId).zip(text.split(' ').map(lead)).collect()
    }

    #[test]
    fn leads_pass_where_the_table_says() {
        for (case, shards, step) in [
            ("one shard", "123", None),
            ("even", "123 213 312 123", None),
            ("all on one node", "123 123 123", Some((1, 2))),
            ("nobody else can", "1 1 1", None),
            ("along a chain, from its idle end", "12 12 23", Some((3, 3))),
        ] {
            let step = step.map(|(shard, node)| (GroupId(shard), NodeId(node)));
            assert_eq!(next_hand_over(&leads(shards)), step, "{case}");
        }
    }

    #[test]
    fn any_start_ends_even_and_stays_so() {
        let mut random = SmallRng::seed_from_u64(4);
        for _ in 0..200 {
            let (count, shards) = (random.random_range(3..=9), random.random_range(1..30));
            let site = |node| (NodeId(node), Site { zone: None, is_up: true });
            let sites = Sites::from_iter((0..count).map(site));
            let start =
                (0..shards).map(|id| (GroupId(id), [NodeId(random.random_range(0..3))].into()));
            let placed = place(&sites, start.collect());
            assert!(placed.values().all(|voters| voters.len() == COPIES));
            assert_eq!(place(&sites, placed.clone()), placed);
            let loads =
                sites.keys().map(|node| placed.values().filter(|it| it.contains(node)).count());
            assert!(loads.clone().max().unwrap() - loads.min().unwrap() <= 1);

            let first_leads =
                |(id, heirs): (_, Voters)| (id, Lead { leader: *heirs.first().unwrap(), heirs });
            let mut leads = BTreeMap::from_iter(placed.into_iter().map(first_leads));
            let mut steps = 0;
            while let Some((shard, to)) = next_hand_over(&leads) {
                leads.get_mut(&shard).unwrap().leader = to;
                steps += 1;
                assert!(steps < 200, "the leads go round in a circle");
            }
            let led = |node: &NodeId| leads.values().filter(|lead| lead.leader == *node).count();
            assert!(sites.keys().map(led).max().unwrap() <= leads.len().div_ceil(sites.len()));
        }
    }
}
