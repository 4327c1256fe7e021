//! The log store, and its purging.

use openraft::RaftLogReader;
use openraft::storage::{RaftLogStorage, RaftLogStorageExt};
use openraft::testing::log::{StoreBuilder, Suite};

use super::*;
use crate::types::{Types, Vote};

struct Fresh;

impl StoreBuilder<Types, Log, StateMachine, TempDir> for Fresh {
    async fn build(&self) -> Result<(TempDir, Log, StateMachine), openraft::StorageError<Types>> {
        let dir = TempDir::new().unwrap();
        let Stores { log, state, .. } = Stores::open(dir.path()).await;
        Ok((dir, log, state))
    }
}

#[tokio::test]
async fn the_stores_pass_the_openraft_suite() {
    Suite::test_all(Fresh).await.unwrap();
}

fn big_entries(term: u64, indexes: std::ops::Range<u64>) -> Vec<Entry> {
    indexes.map(|index| entry(term, index, &[put(b"key", &[index as u8; 300_000])])).collect()
}

#[tokio::test]
async fn reads_join_the_database_and_the_tail() {
    let dir = TempDir::new().unwrap();
    let mut stores = Stores::open(dir.path()).await;
    let entries = big_entries(1, 0..20);
    stores.log.blocking_append(entries.clone()).await.unwrap();

    let mut reader = stores.log.get_log_reader().await;
    for start in 0..20 {
        let expected = &entries[start as usize..];
        assert_eq!(reader.try_get_log_entries(start..).await.unwrap(), expected);
        let message = reader.limited_get_log_entries(start, 20).await.unwrap();
        assert!((1..=14).contains(&message.len()) && expected.starts_with(&message));
    }
}

#[tokio::test]
async fn a_reopened_log_is_as_it_was_left() {
    let dir = TempDir::new().unwrap();
    let mut stores = Stores::open(dir.path()).await;
    let vote = Vote::new_committed(2, NodeId(7));
    stores.log.blocking_append(big_entries(1, 0..20)).await.unwrap();
    stores.log.save_vote(&vote).await.unwrap();
    stores.log.truncate_after(Some(log_id(1, 4))).await.unwrap();
    stores.log.blocking_append(big_entries(2, 5..7)).await.unwrap();
    stores.log.purge(log_id(1, 2)).await.unwrap();
    stores.log.save_committed(Some(log_id(2, 5))).await.unwrap();

    let expected = [big_entries(1, 3..5), big_entries(2, 5..7)].concat();
    for _before_and_after in 0..2 {
        let mut reader = stores.log.get_log_reader().await;
        assert_eq!(reader.try_get_log_entries(..).await.unwrap(), expected);
        assert_eq!(reader.read_vote().await.unwrap(), Some(vote));
        assert_eq!(stores.log.read_committed().await.unwrap(), Some(log_id(2, 5)));
        let bounds = stores.log.get_log_state().await.unwrap();
        assert_eq!(bounds.last_purged_log_id, Some(log_id(1, 2)));
        assert_eq!(bounds.last_log_id, Some(log_id(2, 6)));
        drop(reader);
        stores.close().await;
        stores = Stores::open(dir.path()).await;
    }
}

/// Waits for a purge up to `index`, and checks that it went no further.
async fn purged(node: &Node, index: u64) {
    let wait = node.group.raft().wait(Some(PATIENCE));
    let metrics = wait.metrics(|m| m.purged.is_some_and(|id| id.index >= index), "purged").await;
    assert_eq!(metrics.unwrap().purged.unwrap().index, index);
}

#[tokio::test]
async fn the_log_is_purged_by_entries_and_a_crash_loses_nothing() {
    let dir = TempDir::new().unwrap();
    let node = Node::with_budget(dir.path(), |budget| budget.segment_entries = 10).await;
    for _ in 0..30 {
        node.run(Command::Count).await;
    }
    purged(&node, 19).await;

    let image = crash_image(dir.path());
    assert_eq!(count(&Node::open(image.path()).await.group.view()), 30);
}

#[tokio::test]
async fn the_log_is_purged_by_bytes_counted_across_restarts() {
    let dir = TempDir::new().unwrap();
    let open = || Node::with_budget(dir.path(), |budget| budget.segment_bytes = 15_000);
    let mut indexes = Vec::new();
    for key in 0..4 {
        let node = open().await;
        node.run(put(&[key], &[key; 10_000])).await;
        indexes.push(node.group.status().applied);
        node.stop().await;
    }
    let node = open().await;
    purged(&node, indexes[1]).await;
    assert_eq!(everything(&node.group.view()).len(), 4);
}
