//! Replicas that come and go.

use openraft::raft::{VoteRequest, VoteResponse};

use super::*;
use crate::CallError;
use crate::message::{Request, ToReplica};
use crate::transport::Lane;
use crate::types::{Types, Vote};

#[tokio::test]
async fn a_group_moves_to_other_nodes_and_back() {
    let cluster = Cluster::of(4, 2).await;
    cluster.0[0].run(Command::Count).await;
    assert!(!cluster.0[0].group.discard().await.unwrap(), "a member keeps its replica");

    for (round, (to, from)) in [(2, ([2, 3], [0, 1])), (3, ([0, 1], [2, 3]))] {
        cluster.reshape(to).await;
        for peer in from.map(|at| &cluster.0[at]) {
            eventually(async || peer.group.discard().await.ok().filter(|gone| *gone)).await;
            assert!(!peer.group.is_held() && everything(&peer.group.view()).is_empty());
        }
        assert_eq!(cluster.0[from[0]].run(Command::Count).await.count, round);
        assert_eq!(cluster.0[to[0]].count().await, round);
        cluster.assert_replicas_agree(2).await;
    }
}

#[tokio::test]
async fn a_node_that_has_not_caught_up_gets_no_vote() {
    let cluster = Cluster::of(2, 1).await;
    let members =
        Members { voters: cluster.0.iter().map(Peer::id).collect(), ..Members::default() };
    for _ in 0..3 {
        assert!(!cluster.0[0].group.reshape(&members).await.unwrap());
        cluster.0[0].run(Command::Count).await;
    }
    assert_eq!(cluster.0[0].group.status().learners, [cluster.0[1].id()]);
}

#[tokio::test]
async fn an_erased_replica_neither_founds_the_group_again_nor_votes_for_a_shorter_log() {
    let mut cluster = Cluster::of(2, 1).await;
    cluster.0[0].run(Command::Count).await;
    cluster.reshape([1]).await;
    eventually(async || cluster.0[0].group.discard().await.ok().filter(|gone| *gone)).await;
    let dir = cluster.0.remove(0).stop().await;
    let erased = cluster.revive(dir).await;
    assert!(!erased.group.is_held());
    erased.group.found().await.unwrap();
    assert_eq!(erased.group.status().voters, []);

    let (caller, erased) = (&cluster.0[0], &cluster.0[1]);
    until(|| caller.host.is_up(erased.id())).await;
    let ask = async |last| {
        let vote = ToReplica::PreVote(VoteRequest::new(Vote::new(99, NodeId(5)), Some(last)));
        let (transport, request) = (&caller.host.shared.transport, Request::Replica(GROUP, vote));
        transport.call::<VoteResponse<Types>>(erased.id(), Lane::Urgent, &request).await
    };
    assert_eq!(ask(log_id(0, 1)).await, Err(CallError::NotTaken));
    assert!(ask(log_id(98, 100)).await.is_ok());
}

#[tokio::test]
async fn a_survivor_is_salvaged_from_the_furthest_copy_and_grows_again() {
    let mut cluster = Cluster::of(3, 3).await;
    cluster.0[0].run(Command::Count).await;
    let behind = cluster.0.remove((cluster.leader().await + 1) % 3);
    assert_eq!(behind.count().await, 1);
    let behind = behind.stop().await;
    cluster.0[0].run(Command::Count).await;
    assert_eq!(cluster.0[0].count().await, 2);
    let ahead = join_all(cluster.0.drain(..).map(Peer::stop)).await.remove(0);

    for (others, expected) in [(vec![], 1), (vec![&ahead], 2)] {
        let open = async |dir: &TempDir| {
            eventually(async || Host::open(dir.path(), &Registry::new()).await.ok()).await
        };
        open(&behind).await.shutdown().await;
        let copy = crash_image(behind.path());
        let (host, others) = (open(&copy).await, join_all(others.into_iter().map(open)).await);
        assert_eq!(count(&host.peek(GROUP).unwrap().unwrap()), 1);
        host.salvage(GROUP, &others).unwrap();
        assert!(host.peek(GroupId(9)).unwrap().is_none());
        host.salvage(GroupId(9), &others).unwrap();
        let from_nothing = host.attach(GroupId(9), Probe::default()).await.unwrap();
        assert_eq!(from_nothing.propose(&Command::Count).await.unwrap().count, 1);
        host.shutdown().await;
        drop((from_nothing, host));

        let cluster = Cluster(vec![Peer::start(copy, &SECRET).await, Peer::fresh().await]);
        cluster.introduce();
        assert_eq!(cluster.0[0].count().await, expected);
        cluster.reshape([0, 1]).await;
        assert_eq!(cluster.0[1].run(Command::Count).await.count, expected + 1);
        cluster.assert_replicas_agree(2).await;
    }
}
