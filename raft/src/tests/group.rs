use futures::future::join_all;

use super::*;

#[tokio::test]
async fn a_restart_keeps_the_state() {
    let (dir, node) = Node::fresh().await;
    join_all((0..1000).map(|_| node.run(Command::Count))).await;
    node.run(put(b"a", b"b")).await;
    assert_eq!(count(&node.read().await), 1000);
    assert_eq!(node.probe.announced.lock().len(), 1001);
    assert!(!node.registry.gather().is_empty());
    node.stop().await;
    let node = Node::open(dir.path()).await;
    assert_eq!(count(&node.group.view()), 1000);
    assert_eq!(node.run(Command::Count).await.count, 1001);
    node.stop().await;
}
