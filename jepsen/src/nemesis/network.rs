//! Partitions, delay and loss between the nodes, and trouble with the store.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result};
use rand::RngExt;
use tokio::time::sleep;

use super::{Fault, Turn};
use crate::cluster::Store;
use crate::cluster::network::{ANYONE, Link, Network, STORE, Weather};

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

pub(super) async fn store(turn: &mut Turn<'_>) -> Result<bool> {
    if let Store::Folder(volume) = &turn.cluster.store {
        let _exclusive = turn.stage.store_disk.lock().await;
        turn.announce("its disk is full".to_owned());
        let (_filler, left) = volume.disk.as_ref().context("the store has no disk")?.fill(0)?;
        sleep(turn.length).await;
        return Ok(left < 1 << 20);
    }
    let links = between(&[&[ANYONE], &[STORE]]);
    let mut weather = Weather { links, ..Weather::default() };
    if turn.fault == Fault::SlowStore {
        weather.delay = Duration::from_millis(turn.rng.random_range(100..1500));
        turn.announce(format!("{:?} each way", weather.delay));
    } else {
        weather.reset = turn.rng.random_range(0.3f64..1.3).min(1.0);
        turn.announce(format!("{:.0}% of pieces reset", weather.reset * 100.0));
    }
    Ok(blow(turn, &turn.cluster.store_network, weather).await)
}

async fn blow(turn: &Turn<'_>, network: &Network, weather: Weather) -> bool {
    let before = network.struck();
    network.set(weather);
    let fired = turn.hold(async || network.struck() > before).await;
    network.set(Weather::default());
    fired
}

/// Every link from one side to another.
fn between(sides: &[&[usize]]) -> BTreeSet<Link> {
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
