//! Partitions, delay and loss between the nodes.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use rand::RngExt;

use super::{Fault, Turn};
use crate::cluster::network::{Link, Network, Weather};

pub(super) async fn peers(turn: &mut Turn<'_>) -> Result<bool> {
    let nodes = turn.shuffled();
    let (minority, rng) = ((nodes.len() - 1) / 2, &mut turn.rng);
    let cut = |links| Weather { links, cut: true, ..Weather::default() };
    let everywhere = || Weather { links: between(&[&nodes, &nodes]), ..Weather::default() };
    let (weather, detail) = match turn.fault {
        Fault::Minority => {
            let (few, rest) = nodes.split_at(rng.random_range(1..=minority));
            (cut(between(&[few, rest])), format!("{few:?} | {rest:?}"))
        }
        Fault::Majority => {
            let sides: Vec<_> = nodes.chunks(nodes.len() / 2).collect();
            (cut(between(&sides)), format!("{sides:?}"))
        }
        Fault::Bridge => {
            let (left, right) = nodes[1..].split_at(minority);
            (cut(between(&[left, right])), format!("{left:?} - {} - {right:?}", nodes[0]))
        }
        Fault::OneWay => {
            let (outward, by_caller): (bool, bool) = rng.random();
            let mut links = between(&[&nodes[..1], &nodes[1..]]);
            links.retain(|&(from, _)| (from == nodes[0]) == outward);
            let verbs = [["receive", "send"], ["be dialled", "dial"]];
            let verb = verbs[usize::from(by_caller)][usize::from(outward)];
            (Weather { by_caller, ..cut(links) }, format!("{} cannot {verb}", nodes[0]))
        }
        Fault::Delay => {
            let delay = Duration::from_millis(rng.random_range(10..300));
            (Weather { delay, ..everywhere() }, format!("{delay:?} each way"))
        }
        _ => {
            let stall = rng.random_range(0.02..0.2);
            let weather = Weather { stall, reset: stall / 10.0, ..everywhere() };
            (weather, format!("{:.0}% of pieces", stall * 100.0))
        }
    };
    turn.announce(detail);
    Ok(blow(turn, &turn.cluster.peer_network, weather).await)
}

pub(super) async fn blow(turn: &Turn<'_>, network: &Network, weather: Weather) -> bool {
    let before = network.struck();
    network.set(weather);
    let fired = turn.hold(async || network.struck() > before).await;
    network.set(Weather::default());
    fired
}

/// Every link from one side to another.
pub(super) fn between(sides: &[&[usize]]) -> BTreeSet<Link> {
    let members =
        || (0..).zip(sides).flat_map(|(side, nodes)| nodes.iter().map(move |&n| (side, n)));
    let pairs = members().flat_map(|from| members().map(move |to| (from, to)));
    pairs.filter(|(from, to)| from.0 != to.0).map(|(from, to)| (from.1, to.1)).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_partition_cuts_both_ways_and_spares_the_links_within_a_side() {
        assert_eq!(super::between(&[&[0], &[1, 2]]), [(0, 1), (0, 2), (1, 0), (2, 0)].into());
    }
}
