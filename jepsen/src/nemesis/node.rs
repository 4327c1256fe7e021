//! Faults of a node's process, its disk and its membership. Each leaves every node running.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use rand::RngExt;
use rand::seq::IndexedRandom;
use rustix::process::Signal;
use tidemark_protocol::wire::Commit;
use tidemark_protocol::{Code, limits};
use tokio::time::sleep;

use super::{Fault, Turn, within_overtime};
use crate::cluster::Node;
use crate::service::{RECOVERY_LIMIT, eventually};
use crate::workload::{delete, put_link};

const MIB: u64 = 1 << 20;

/// Mostly one, since more usually means no service and so nothing to check.
fn some<'a>(turn: &mut Turn<'a>) -> Vec<&'a Node> {
    let most = if turn.rng.random_bool(0.3) { turn.cluster.nodes.len() } else { 1 };
    turn.victims(most, "nodes")
}

/// Gives whether any took it.
fn signal(nodes: &[&Node], signal: Signal) -> bool {
    nodes.iter().filter(|node| node.signal(signal)).count() > 0
}

fn restart(turn: &Turn<'_>, nodes: &[&Node]) -> Result<()> {
    for node in nodes {
        node.kill()?;
        turn.cluster.start(node);
    }
    Ok(())
}

pub(super) async fn kill(turn: &mut Turn<'_>) -> Result<bool> {
    let nodes = some(turn);
    let fired = signal(&nodes, Signal::KILL);
    sleep(turn.length).await;
    restart(turn, &nodes).map(|()| fired)
}

pub(super) async fn stop(turn: &mut Turn<'_>) -> Result<bool> {
    let nodes = turn.victims(1, "node");
    let fired = signal(&nodes, Signal::TERM) && turn.hold(async || !nodes[0].is_running()).await;
    restart(turn, &nodes).map(|()| fired)
}

pub(super) async fn pause(turn: &mut Turn<'_>) -> Result<bool> {
    let nodes = some(turn);
    signal(&nodes, Signal::STOP);
    sleep(turn.length).await;
    Ok(signal(&nodes, Signal::CONT))
}

/// The victims are paused first, so that they all stop at one instant and none sees its disk go.
pub(super) async fn cut_power(turn: &mut Turn<'_>) -> Result<bool> {
    let (cluster, is_blackout) = (turn.cluster, turn.fault == Fault::Blackout);
    // Even if the store is spared: a node that waits for its stalled disk would be slow to die.
    let mut garage = cluster.store.seize().await;
    let mut garage = garage.as_mut().filter(|_| is_blackout);
    let nodes = if is_blackout {
        turn.announce("all nodes and the store".to_owned());
        cluster.nodes.iter().collect()
    } else {
        some(turn)
    };
    let mut disks: Vec<_> = nodes.iter().flat_map(|node| &node.volume.disk).collect();
    disks.extend(cluster.store.volume.disk.as_ref().filter(|_| is_blackout));
    signal(&nodes, Signal::STOP);
    garage.iter_mut().for_each(|garage| garage.pause());
    disks.iter().try_for_each(|disk| disk.cut_power())?;
    nodes.iter().try_for_each(|node| node.kill().map(drop))?;
    garage.iter_mut().for_each(|garage| garage.kill());
    sleep(turn.length / 2).await;
    let lost = disks.iter().map(|disk| disk.restore_power()).collect::<Result<Vec<_>>>()?;
    restart(turn, &nodes)?;
    if let Some(garage) = garage {
        garage.restart().await;
    }
    Ok(!lost.is_empty() && !lost.contains(&false))
}

/// With no room at all the database may fail, and a node stops then by design.
pub(super) async fn fill_disk(turn: &mut Turn<'_>) -> Result<bool> {
    let spare = if turn.rng.random() { 0 } else { 8 * MIB };
    let node = turn.victims(1, &format!("{spare} bytes left on"))[0];
    let (filler, left) = node.volume.disk.as_ref().context("no disk")?.fill(spare)?;
    sleep(turn.length).await;
    drop(filler);
    // One that has just failed takes a moment to end.
    sleep(turn.length / 4).await;
    if spare == 0 {
        restart(turn, &[node])?;
    }
    Ok(left < spare + MIB)
}

/// The node may refuse to start, stop later, or serve, but must give no wrong answer. Damage can lie
/// unread for long, so afterwards the node is replaced, as the manual says.
pub(super) async fn damage(turn: &mut Turn<'_>) -> Result<bool> {
    let node = &turn.cluster.nodes[turn.shuffled()[0]];
    turn.cluster.await_whole(turn.stage.service).await?;
    node.kill()?;
    let files = database_files(node)?;
    let (path, length) = files.choose(&mut turn.rng).context("the database has no files")?;
    let file = File::options().read(true).write(true).open(path)?;
    let at = turn.rng.random_range(..*length);
    let name = path.file_name().unwrap_or_default().display();
    turn.announce(format!("node {}, {name} at {at} of {length}", node.index));
    if turn.fault == Fault::Truncate {
        file.set_len(at)?;
    } else {
        let mut byte = [0];
        file.read_exact_at(&mut byte, at)?;
        file.write_all_at(&[byte[0] ^ (1 << turn.rng.random_range(0..8))], at)?;
    }
    drop(file);
    turn.cluster.start(node);
    sleep(turn.length).await;
    turn.cluster.join(turn.stage.service, node).await.map(|()| true)
}

/// Its tables, logs and manifests, with their lengths.
fn database_files(node: &Node) -> Result<Vec<(PathBuf, u64)>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(node.data().join("db"))? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if name.ends_with(".sst") || name.ends_with(".log") || name.starts_with("MANIFEST") {
            files.push((entry.path(), entry.metadata()?.len()));
        }
    }
    files.retain(|&(_, length)| length > 0);
    files.sort();
    Ok(files)
}

pub(super) async fn replace(turn: &mut Turn<'_>) -> Result<bool> {
    let (is_drained, service) = (turn.rng.random(), turn.stage.service);
    turn.cluster.await_whole(service).await?;
    let node = turn.victims(1, if is_drained { "drain" } else { "replace" })[0];
    if is_drained {
        turn.cluster.remove(service, node).await?;
    }
    turn.cluster.join(service, node).await.map(|()| true)
}

/// While a node is down, a shard's log is pushed past what is kept, with commits that are
/// refused: they fill the log, and leave the namespace as it was.
pub(super) async fn leave_behind(turn: &mut Turn<'_>) -> Result<bool> {
    let (cluster, service) = (turn.cluster, turn.stage.service);
    let node = turn.victims(1, "node")[0];
    node.kill()?;
    let sent = || {
        cluster.nodes.iter().map(Node::log).collect::<String>().matches("sent a snapshot").count()
    };
    let before = sent();

    let disk = rustix::fs::statvfs(&node.volume.path)?;
    let kept_bytes = (disk.f_blocks * disk.f_frsize / 32).min(128 * MIB);
    let target = "x".repeat(limits::SYMLINK_TARGET_BYTES);
    let mut ops = vec![delete("no such file".to_owned())];
    ops.extend(
        (0..MIB as usize / target.len()).map(|_| put_link("ballast".into(), target.clone())),
    );
    let namespace = service.namespaces().pop().context("there is no namespace")?;
    for _ in 0..kept_bytes / MIB + 4 {
        eventually(RECOVERY_LIMIT, async || {
            let commit = Commit { ops: ops.clone(), ..Commit::default() };
            let refusal = service.patient.commit(namespace, commit).await.err();
            ensure!(
                refusal.as_ref().and_then(|it| it.code()) == Some(Code::NotFound),
                "{refusal:?}"
            );
            Ok(())
        })
        .await?;
    }
    cluster.start(node);
    Ok(within_overtime(async || sent() > before).await)
}
