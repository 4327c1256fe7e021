//! Calls between nodes, and who may make them.

use super::*;
use crate::{CallError, knock};

async fn pair() -> (Peer, Peer) {
    let mut cluster = Cluster(vec![Peer::fresh().await, Peer::fresh().await]);
    cluster.introduce();
    let (a, b) = (cluster.0.remove(0), cluster.0.remove(0));
    eventually(async || a.host.call(b.id(), vec![1]).await.ok()).await;
    (a, b)
}

#[tokio::test]
async fn calls_overtake_one_that_waits_and_dropping_it_cancels_it() {
    let (a, b) = pair().await;
    let mut waits = Box::pin(a.host.call(b.id(), Vec::new()));
    assert!(futures::poll!(&mut waits).is_pending());
    until(|| b.echo.waiting.receiver_count() == 1).await;

    let answers = join_all([1, 3 << 20, 5].map(|size| a.host.call(b.id(), vec![9; size]))).await;
    for (answer, size) in answers.into_iter().zip([1, 3 << 20, 5]) {
        assert!(answer.unwrap() == [a.id().0.to_be_bytes().into(), vec![9; size]].concat());
    }
    drop(waits);
    until(|| b.echo.waiting.receiver_count() == 0).await;
}

#[tokio::test]
async fn a_failed_call_tells_lost_from_not_taken() {
    let (a, b) = pair().await;
    let id = b.id();
    let too_large = vec![0; codec::MAX_RECORD_BYTES];
    assert_eq!(a.host.call(id, too_large).await, Err(CallError::NotTaken));
    let (lost, _) = tokio::join!(a.host.call(id, Vec::new()), async {
        until(|| b.echo.waiting.receiver_count() == 1).await;
        b.stop().await
    });
    assert_eq!(lost, Err(CallError::Lost));
    assert_eq!(a.host.call(id, vec![1]).await, Err(CallError::NotTaken));
}

#[tokio::test]
async fn a_node_of_another_cluster_or_with_another_id_is_not_trusted() {
    let (a, b) = (Peer::fresh().await, Peer::fresh().await);
    let foreign = Peer::start(TempDir::new().unwrap(), &[8; 32]).await;
    let listed = [(foreign.id(), foreign.address.clone()), (NodeId(5), b.address.clone())];
    a.host.set_peers(listed.clone().into(), BTreeSet::new());
    for (node, _) in listed {
        assert_eq!(a.host.call(node, vec![1]).await, Err(CallError::NotTaken));
    }
}

#[tokio::test]
async fn a_removed_node_is_cut_off_and_told() {
    let (a, b) = pair().await;
    b.host.set_peers(BTreeMap::new(), [a.id()].into());
    timeout(PATIENCE, a.host.expelled()).await.unwrap();
    eventually(async || a.host.call(b.id(), vec![1]).await.err()).await;
    assert_eq!(b.host.expelled().now_or_never(), None);
}

#[tokio::test]
async fn a_stranger_gets_one_small_request_and_checks_whom_it_asks() {
    let member = Peer::fresh().await;
    let ask =
        |secret, request| knock(&member.address, Authority::from_secret(secret).key(), request);
    assert_eq!(ask(&SECRET, b"hello".into()).await.unwrap(), b"stranger: hello");
    assert!(ask(&SECRET, vec![0; 1 << 20]).await.is_err());
    let error = ask(&[8; 32], b"hello".into()).await.unwrap_err();
    assert!(error.to_string().contains("certificate"), "{error}");
}
