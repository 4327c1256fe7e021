//! Writes and reads from every node, through the loss of some.

use super::*;

#[tokio::test]
async fn any_node_writes_and_any_replica_reads_what_was_acknowledged() {
    let cluster = Cluster::of(4, 3).await;
    let writers = cluster.0.iter().flat_map(|peer| [peer; 5]).map(async |peer| {
        let mut counts = Vec::new();
        for round in 0..10 {
            let mine = peer.run(Command::Count).await.count;
            assert!(cluster.0[round % 3].count().await >= mine);
            counts.push(mine);
        }
        counts
    });
    let mut counts = join_all(writers).await.concat();
    counts.sort();
    assert_eq!(counts, Vec::from_iter(1..=200));
    assert!(matches!(cluster.0[3].group.read().await, Err(Error::Unavailable(Cause::Behind))));
    cluster.assert_replicas_agree(3).await;
}

#[tokio::test]
async fn forwarded_commands_share_an_entry() {
    let cluster = Cluster::of(2, 1).await;
    cluster.0[1].run(Command::Count).await;
    let before = cluster.0[0].group.status().applied;
    join_all((0..30).map(|_| cluster.0[1].run(Command::Count))).await;
    assert_eq!(cluster.0[0].group.status().applied, before + 1);
}

#[tokio::test]
async fn a_dead_leader_is_replaced_with_no_timer_and_catches_up_when_it_returns() {
    let mut cluster = Cluster::of(3, 3).await;
    for round in 1..=3 {
        cluster.0.iter().for_each(|peer| peer.group.raft().runtime_config().elect(false));
        for peer in &cluster.0 {
            until(|| cluster.0.iter().all(|other| peer.host.is_up(other.id()))).await;
            assert_eq!(peer.count().await, round - 1);
        }
        let leader = cluster.0.remove(cluster.leader().await);
        let (id, dir) = (leader.id(), leader.stop().await);
        until(|| cluster.0[0].group.status().leader.is_some_and(|leader| leader != id)).await;
        assert_eq!(cluster.0[0].run(Command::Count).await.count, round);
        assert_eq!(cluster.revive(dir).await.count().await, round);
    }
}

#[tokio::test]
async fn with_no_quorum_a_taken_command_is_unknown_and_later_ones_are_not_done() {
    let mut cluster = Cluster::of(2, 2).await;
    let leader = cluster.0.remove(cluster.leader().await);
    let follower = cluster.0.remove(0);

    // The follower answers heartbeats, so the leader takes the command, but it syncs nothing.
    let (release, released) = mpsc::channel::<()>();
    follower.host.shared.journal.submit(|_| (), move |_| assert!(released.recv().is_err()));
    let (raft, next) = (leader.group.raft(), Some(leader.group.status().applied + 1));
    let (taken, dir) = tokio::join!(leader.group.propose(&Command::Count), async {
        raft.wait(Some(PATIENCE)).log_index_at_least(next, "taken").await.unwrap();
        follower.host.shared.transport.close();
        follower.group.raft().shutdown().await.unwrap();
        drop(release);
        follower.stop().await
    });
    assert!(matches!(taken, Err(Error::OutcomeUnknown(Cause::NoQuorum))), "{taken:?}");
    let refused = leader.group.propose(&put(b"refused", b"1")).await;
    assert!(matches!(refused, Err(Error::Unavailable(Cause::NoQuorum))), "{refused:?}");
    assert!(matches!(leader.group.read().await, Err(Error::Unavailable(Cause::NoQuorum))));

    cluster.0.push(leader);
    assert_eq!(cluster.revive(dir).await.run(Command::Count).await.count, 2);
    assert_eq!(cluster.0[0].count().await, 2);
    assert_eq!(cluster.0[0].group.view().get(b"refused").unwrap(), None);
}

#[tokio::test]
async fn handing_over_under_load_runs_each_command_once() {
    let cluster = Cluster::of(3, 3).await;
    let done = std::cell::Cell::new(false);
    let writers = join_all(cluster.0.iter().map(async |peer| {
        let mut written = 0;
        while !done.get() {
            peer.run(Command::Count).await;
            written += 1;
        }
        written
    }));
    let (written, ()) = tokio::join!(writers, async {
        for _ in 0..5 {
            let leader = &cluster.0[cluster.leader().await];
            eventually(async || {
                leader.host.abdicate().await;
                (!leader.group.status().is_leader).then_some(())
            })
            .await;
        }
        done.set(true);
    });
    assert_eq!(cluster.0[0].count().await, written.iter().sum());
}

#[tokio::test]
async fn a_lagging_replica_catches_up_from_a_snapshot_while_writes_go_on() {
    let mut cluster = Cluster::of(3, 3).await;
    let dir = cluster.0.remove((cluster.leader().await + 1) % 3).stop().await;
    for key in 0..120 {
        cluster.0[0].run(put(&[key], &[key; 40_000])).await;
    }
    for peer in &cluster.0 {
        let raft = peer.group.raft();
        raft.wait(Some(PATIENCE)).metrics(|m| m.purged.is_some(), "purged").await.unwrap();
    }
    cluster.revive(dir).await;
    let mut written = 0;
    while *cluster.0[2].probe.replacements.lock() == 0 {
        written = cluster.0[0].run(Command::Count).await.count;
    }
    assert_eq!(cluster.0[2].count().await, written);
    assert_eq!(everything(&cluster.0[2].group.view()).len(), 121);
    cluster.assert_replicas_agree(3).await;
}

#[tokio::test]
async fn a_replica_put_back_from_a_copy_is_stopped_by_any_peer_that_knew_it_later() {
    let mut cluster = Cluster::of(3, 3).await;
    let dir = cluster.0.pop().unwrap().stop().await;
    drop(eventually(async || Disk::claim(dir.path()).ok()).await);
    let copy = crash_image(dir.path());
    cluster.revive(dir).await;
    for _ in 0..20 {
        cluster.0[2].run(Command::Count).await;
    }
    assert_eq!(cluster.0[2].count().await, 20);
    let (id, made) = (cluster.0[2].id(), cluster.0[2].host.shared.db.syncs.made());
    until(|| cluster.0[1].host.shared.transport.local.witness.recall(id) >= made).await;

    // That leaves a node that would have a majority with the copy.
    cluster.0.pop().unwrap().stop().await;
    cluster.0.remove(0).stop().await;

    let restored = cluster.revive(copy).await;
    let cause = timeout(PATIENCE, restored.host.failed()).await.unwrap();
    assert_eq!(cause, Fault::Forgot.to_string());
    assert!(matches!(cluster.0[0].group.probe().await, Err(Error::Unavailable(Cause::NoQuorum))));

    let copy = cluster.0.pop().unwrap().stop().await;
    let disk = eventually(async || Disk::claim(copy.path()).ok()).await;
    let refusal = Host::on_disk(copy.path(), disk, &Registry::new()).err();
    assert!(matches!(refusal, Some(Error::Fault(Fault::Forgot))), "{refusal:?}");
}

#[tokio::test]
async fn a_comparison_finds_a_replica_that_differs() {
    let cluster = Cluster::of(3, 3).await;
    cluster.0[0].run(Command::Count).await;
    cluster.assert_replicas_agree(3).await;

    let db = &cluster.0[2].host.shared.db;
    db.rocks
        .put_cf(db.state(), [&crate::db::prefix(GROUP, 0)[..], b"stray"].concat(), b"1")
        .unwrap();
    let digests = cluster.0[1].group.compare().await.unwrap().digests;
    let [a, b, c] = [0, 1, 2].map(|at| digests[&cluster.0[at].id()].unwrap());
    assert!(a == b && b != c);
}

#[tokio::test]
async fn a_leader_stamps_the_time_of_its_peers_when_its_own_is_far_off() {
    let cluster = Cluster::of(1, 1).await;
    let own = cluster.0[0].run(Command::Count).await.stamp.time_ms;
    for peer in [1, 2] {
        cluster.0[0].host.shared.transport.local.clocks.note(NodeId(peer), own / 2);
    }
    let stamped = cluster.0[0].run(Command::Count).await.stamp.time_ms;
    assert!((own / 2..own * 3 / 4).contains(&stamped));
}
