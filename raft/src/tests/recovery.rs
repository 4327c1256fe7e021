//! Stopping, crashing and starting again.

use std::path::PathBuf;

use futures::FutureExt;

use super::*;
use crate::{Cause, Error};

#[tokio::test]
async fn a_restart_keeps_the_node_id_and_the_state() {
    let parent = TempDir::new().unwrap();
    let dir = parent.path().join("not/yet/there");
    let node = Node::open(&dir).await;
    let id = node.host.node_id();
    assert!(id.0 < 1 << 53);
    node.run(Command::Count).await;
    node.stop().await;

    let node = Node::open(&dir).await;
    assert_eq!(node.host.node_id(), id);
    assert_eq!(count(&node.group.view()), 1);
    assert!(node.probe.announced.lock().is_empty(), "a clean stop leaves nothing to apply again");
    assert_ne!(Node::fresh().await.1.host.node_id(), id);
}

#[tokio::test]
async fn after_a_crash_each_acknowledged_command_has_run_once() {
    let (dir, node) = Node::fresh().await;
    for acknowledged in 1..=3 {
        node.run(Command::Count).await;
        let image = crash_image(dir.path());
        let revived = Node::open(image.path()).await;
        assert_eq!(count(&revived.group.view()), acknowledged);
        assert_eq!(*revived.probe.announced.lock(), [acknowledged], "only the log had the last");
        revived.stop().await;
    }
}

fn write_ahead_log(dir: &Path) -> PathBuf {
    let files = fs::read_dir(dir).unwrap().map(|file| file.unwrap().path());
    files.filter(|path| path.extension().is_some_and(|extension| extension == "log")).max().unwrap()
}

#[tokio::test]
async fn a_write_cut_short_is_dropped_but_damage_is_refused() {
    let (dir, node) = Node::fresh().await;
    node.run(Command::Count).await;
    node.run(put(b"last", &[1; 1000])).await;

    let torn = crash_image(dir.path());
    let mut bytes = fs::read(write_ahead_log(torn.path())).unwrap();
    fs::write(write_ahead_log(torn.path()), &bytes[..bytes.len() - 500]).unwrap();
    let state = Node::open(torn.path()).await.read().await;
    assert_eq!((count(&state), state.get(b"last").unwrap()), (1, None));

    let damaged = crash_image(dir.path());
    bytes[20] ^= 1;
    fs::write(write_ahead_log(damaged.path()), bytes).unwrap();
    let error = Host::open(damaged.path(), &Registry::new()).await.err().unwrap();
    assert!(error.to_string().contains("checksum"), "{error}");
}

#[tokio::test]
async fn a_directory_serves_one_host() {
    let (dir, node) = Node::fresh().await;
    let second = Host::open(dir.path(), &Registry::new()).await;
    assert!(matches!(second, Err(Error::Locked(path)) if path == dir.path()));
    assert_eq!(node.run(Command::Count).await.count, 1);
}

#[tokio::test]
async fn after_shutdown_calls_are_refused_and_views_still_read() {
    let (_dir, node) = Node::fresh().await;
    node.run(Command::Count).await;
    let view = node.read().await;
    node.host.shutdown().await;
    node.host.shutdown().await;

    let stopped = |error| matches!(error, Some(Error::Unavailable(Cause::Stopped)));
    assert!(stopped(node.group.propose(&Command::Count).await.err()));
    assert!(stopped(node.group.read().await.err()));
    assert!(stopped(node.host.found(GroupId(2), Probe::default()).await.err()));
    assert_eq!(node.host.failed().now_or_never(), None);
    drop(node);
    assert_eq!(count(&view), 1);
}
