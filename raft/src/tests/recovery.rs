//! Stopping, crashing and starting again.

use std::path::PathBuf;

use futures::FutureExt;

use super::*;
use crate::syncs::MARK_FILE;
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
    let mark = fs::read(dir.path().join(MARK_FILE)).unwrap();
    node.run(put(b"last", &[1; 1000])).await;

    // As if that sync had never returned.
    let torn = crash_image(dir.path());
    fs::write(torn.path().join(MARK_FILE), mark).unwrap();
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

fn cut(file: &Path, length: u64) {
    fs::File::options().write(true).open(file).unwrap().set_len(length).unwrap();
}

#[tokio::test]
async fn a_log_cut_below_what_was_synced_is_refused_until_it_is_salvaged() {
    let (dir, node) = Node::fresh().await;
    node.run(Command::Count).await;
    let kept = fs::metadata(write_ahead_log(dir.path())).unwrap().len();
    node.run(Command::Count).await;

    // At the end of a record, and within one.
    for length in [kept, kept + 10] {
        let image = crash_image(dir.path());
        cut(&write_ahead_log(image.path()), length);
        // A look makes a sync of its own, which must not make up for the lost one.
        for _ in 0..3 {
            let refusal = Host::open(image.path(), &Registry::new()).await.err();
            assert!(matches!(refusal, Some(Error::Fault(Fault::Forgot))), "{refusal:?}");
            Host::open_to_salvage(image.path()).await.unwrap().shutdown().await;
        }
        Host::open_to_salvage(image.path()).await.unwrap().salvage(GROUP, &[]).unwrap();
        assert_eq!(Node::open(image.path()).await.run(Command::Count).await.count, 2);
    }
}

/// Without its last records the manifest names too few tables, while the newest writes are all there.
#[tokio::test]
async fn a_cut_manifest_is_refused_even_if_the_last_writes_survive() {
    let (dir, node) = Node::fresh().await;
    let files = fs::read_dir(dir.path()).unwrap().map(|file| file.unwrap().file_name());
    let manifest = files.filter(|name| name.to_string_lossy().starts_with("MANIFEST")).max();
    let manifest = manifest.unwrap();
    let before = fs::metadata(dir.path().join(&manifest)).unwrap().len();
    node.run(put(b"early", b"1")).await;
    let db = &node.host.shared.db;
    db.rocks.flush_cfs_opt(&[db.log(), db.state()], &Default::default()).unwrap();
    // Waits for the deletion of the old write-ahead log.
    db.rocks.wait_for_compact(&Default::default()).unwrap();
    node.run(put(b"late", b"1")).await;

    let image = crash_image(dir.path());
    cut(&image.path().join(manifest), before);
    let refusal = Host::open_to_salvage(image.path()).await.err();
    assert!(matches!(refusal, Some(Error::Fault(Fault::Gap))), "{refusal:?}");
}

#[tokio::test]
async fn a_mark_that_a_power_cut_lost_does_not_keep_a_node_down() {
    let (dir, node) = Node::fresh().await;
    node.run(Command::Count).await;
    for left in [&[][..], &[0; 9]] {
        let image = crash_image(dir.path());
        fs::write(image.path().join(MARK_FILE), left).unwrap();
        assert_eq!(count(&Node::open(image.path()).await.read().await), 1);
    }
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
