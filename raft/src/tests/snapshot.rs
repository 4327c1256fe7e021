//! Building and installing Raft snapshots.

use futures::stream;
use openraft::storage::RaftStateMachine;

use super::*;
use crate::state::Snapshot;

impl Stores {
    async fn apply(&mut self, index: u64, commands: &[Command]) {
        self.state.apply(stream::iter([Ok((entry(1, index, commands), None))])).await.unwrap();
    }

    async fn snapshot(&mut self) -> Snapshot {
        self.state.get_current_snapshot().await.unwrap().unwrap()
    }

    async fn install(&mut self, Snapshot { meta, snapshot }: Snapshot) {
        self.state.install_snapshot(&meta, snapshot).await.unwrap();
    }
}

/// Three megabytes, with the keys that are awkward at the edges of pages.
fn many_pages() -> Vec<Command> {
    let keys = [&b""[..], b"\0", b"a", b"a\0", b"a\0\0", b"\xff"];
    keys.iter().map(|key| put(key, &[9; 600_000])).collect()
}

#[tokio::test]
async fn a_snapshot_replaces_the_whole_state_as_of_when_it_was_taken() {
    let dirs = [(); 2].map(|()| TempDir::new().unwrap());
    let mut leader = Stores::open(dirs[0].path()).await;
    let mut follower = Stores::open(dirs[1].path()).await;
    follower.apply(0, &[put(b"stale", b"1")]).await;
    let old = follower.space.view();

    // The second round reuses the slot that the first one left.
    for index in [10, 20] {
        leader.apply(index, &[many_pages(), vec![Command::Count]].concat()).await;
        let (snapshot, expected) = (leader.snapshot().await, everything(&leader.space.view()));
        leader.apply(index + 1, &[put(b"later", b"1")]).await;
        follower.install(snapshot).await;
        assert!(everything(&follower.space.view()) == expected);
        assert_eq!(follower.state.applied_state().await.unwrap().0, Some(log_id(1, index)));
    }
    assert_eq!(*follower.probe.replacements.lock(), 2);
    assert_eq!(everything(&old), [(b"stale".into(), b"1".into())]);

    follower.apply(21, &[Command::Count]).await;
    assert_eq!(count(&follower.space.view()), 3);
}

#[tokio::test]
async fn pages_are_bounded_and_cover_the_key_space() {
    let dir = TempDir::new().unwrap();
    let mut stores = Stores::open(dir.path()).await;
    stores.apply(0, &many_pages()).await;
    let pages: Vec<_> = stores.space.view().pages().map(Result::unwrap).collect();
    assert_eq!(Vec::from_iter(pages.iter().map(Vec::len)), [2, 2, 2]);
    assert!(pages.concat() == everything(&stores.space.view()));
}

#[tokio::test]
async fn a_crash_during_installation_leaves_the_old_state_and_after_it_the_new() {
    let dirs = [(); 2].map(|()| TempDir::new().unwrap());
    let mut leader = Stores::open(dirs[0].path()).await;
    let mut follower = Stores::open(dirs[1].path()).await;
    leader.apply(10, &[put(b"new", b"1")]).await;
    follower.apply(0, &[put(b"old", b"1")]).await;

    follower.space.stage_page(&[(b"half", b"1")]).unwrap();
    follower.host.shared.journal.write(|_| ()).await.unwrap();
    let during = crash_image(dirs[1].path());
    follower.install(leader.snapshot().await).await;
    let after = crash_image(dirs[1].path());

    for (image, key, index) in [(during, b"old", 0), (after, b"new", 10)] {
        let mut revived = Stores::open(image.path()).await;
        assert_eq!(everything(&revived.space.view()), [(key.into(), b"1".into())]);
        assert_eq!(revived.state.applied_state().await.unwrap().0, Some(log_id(1, index)));
        let db = &revived.host.shared.db;
        let stored = db.rocks.iterator_cf(db.state(), rocksdb::IteratorMode::Start).count();
        assert_eq!(stored, 3, "a key, the position and the tally; nothing of the other slot");
    }
}
