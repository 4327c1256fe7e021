//! Proposals and reads on a healthy node.

use std::pin::pin;
use std::time::{SystemTime, UNIX_EPOCH};

use futures::future::join_all;
use futures::poll;
use prometheus::TextEncoder;

use super::*;
use crate::{Error, Status};

#[tokio::test(flavor = "multi_thread")]
async fn concurrent_commands_each_run_once_and_get_their_own_reply() {
    let (_dir, node) = Node::fresh().await;
    let writers = (0..50).map(|_| {
        let (group, probe) = (node.group.clone(), node.probe.clone());
        tokio::spawn(async move {
            let mut counts = Vec::new();
            for _ in 0..20 {
                let mine = group.propose(&Command::Count).await.unwrap().count;
                assert!(probe.announced.lock().contains(&mine), "the machine hears first");
                assert!(count(&group.view()) >= mine);
                assert!(count(&group.read().await.unwrap()) >= mine);
                counts.push(mine);
            }
            counts
        })
    });
    let mut counts: Vec<u64> =
        join_all(writers).await.into_iter().flat_map(Result::unwrap).collect();
    counts.sort();
    assert_eq!(counts, Vec::from_iter(1..=1000));
    assert_eq!(*node.probe.announced.lock(), counts);
}

#[tokio::test]
async fn commands_that_wait_together_share_an_entry_in_order() {
    let (_dir, node) = Node::fresh().await;
    let before = node.group.status().applied;
    let replies = join_all((0..30).map(|_| node.run(Command::Count))).await;
    assert!(replies.iter().map(|reply| reply.count).eq(1..=30));
    assert_eq!(node.group.status().applied, before + 1);
}

#[tokio::test]
async fn groups_share_an_fsync_and_reply_only_after_it() {
    let (_dir, node) = Node::fresh().await;
    let mut groups = vec![node.group.clone()];
    for id in 2..=4 {
        groups.push(node.host.found(GroupId(id), Probe::default()).await.unwrap());
    }
    let release = node.stall_fsync().await;
    let fsyncs = || node.host.shared.metrics.sync.seconds.get_sample_count();
    let before = fsyncs();

    let mut replies = pin!(join_all(groups.iter().map(|group| group.propose(&Command::Count))));
    assert!(poll!(&mut replies).is_pending());
    for group in &groups {
        let next = Some(group.status().applied + 1);
        group.raft().wait(Some(PATIENCE)).log_index_at_least(next, "appended").await.unwrap();
        assert_eq!(count(&group.read().await.unwrap()), 0, "reads go on, without the command");
    }
    assert!(poll!(&mut replies).is_pending());

    drop(release);
    assert!(replies.await.into_iter().all(|reply| reply.unwrap().count == 1));
    assert_eq!(fsyncs(), before + 1);
}

#[tokio::test]
async fn a_read_never_joins_a_round_that_began_before_it() {
    let (_dir, node) = Node::fresh().await;
    let raft = node.group.raft();
    let gate = node.stall_apply().await;
    let mut early = pin!(node.group.read());
    assert!(poll!(&mut early).is_pending());
    tokio::task::yield_now().await;

    // Committed after the early read's round began, and behind a second stall.
    let mut second_gate = pin!(node.probe.gate.lock());
    assert!(poll!(&mut second_gate).is_pending());
    let next = Some(node.group.status().applied + 2);
    let mut writes = pin!(join_all([node.run(Command::Wait), node.run(Command::Count)]));
    assert!(poll!(&mut writes).is_pending());
    raft.wait(Some(PATIENCE))
        .metrics(|m| m.local_committed.map(|id| id.index) == next, "")
        .await
        .unwrap();
    let mut late = pin!(node.group.read());
    assert!(poll!(&mut late).is_pending());

    drop(gate);
    let second_gate = second_gate.await;
    assert_eq!(count(&early.await.unwrap()), 0);
    drop(second_gate);
    assert_eq!(count(&late.await.unwrap()), 1);
}

#[tokio::test]
async fn a_stamp_has_the_time_and_an_era_that_lasts_one_leadership() {
    let now_ms = || SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis() as i64;
    let (dir, node) = Node::fresh().await;
    let before = now_ms();
    let first = node.run(Command::Count).await.stamp;
    assert!((before..=now_ms()).contains(&first.time_ms));
    assert_eq!(node.run(Command::Count).await.stamp.era, first.era);

    // A vote for a later term unseats the leader, which then wins the next election. The next
    // command waits for that.
    let (raft, term) = (node.group.raft(), node.group.status().term);
    let usurper = openraft::Vote::new_committed(term + 1, NodeId(0));
    let heartbeat = openraft::raft::AppendEntriesRequest {
        vote: usurper,
        prev_log_id: None,
        entries: Vec::new(),
        leader_commit: None,
    };
    raft.append_entries(heartbeat).await.unwrap().unwrap();
    let second = node.run(Command::Count).await;
    assert_eq!(second.count, 3);
    assert_ne!(second.stamp.era, first.era);

    node.stop().await;
    let third = Node::open(dir.path()).await.run(Command::Count).await.stamp;
    assert!(![first.era, second.stamp.era].contains(&third.era));
}

#[tokio::test]
async fn status_and_metrics_show_a_sole_leader() {
    let (_dir, node) = Node::fresh().await;
    node.run(Command::Count).await;
    let me = node.host.node_id();
    let expected = Status {
        leader: Some(me),
        voters: vec![me],
        learners: vec![],
        term: 1,
        applied: 2,
        is_leader: true,
    };
    assert_eq!(node.group.status(), expected);

    let text = TextEncoder::new().encode_to_string(&node.registry.gather()).unwrap();
    for sample in [
        r#"term{group="1"} 1"#,
        r#"leader{group="1"} 1"#,
        r#"applied{group="1"} 2"#,
        r#"entry_commands_sum{group="1"} 1"#,
        "fsync_seconds_count ",
    ] {
        assert!(text.contains(&format!("\ntidemark_raft_{sample}")), "{sample} in {text}");
    }
}

#[tokio::test]
async fn a_group_opens_once() {
    let (_dir, node) = Node::fresh().await;
    let host = node.host.clone();
    let again =
        tokio::spawn(async move { host.found(GROUP, Probe::default()).await }).await.unwrap();
    assert!(matches!(again, Err(Error::Start { group: GROUP, .. })));
    assert_eq!(node.run(Command::Count).await.count, 1);
}
