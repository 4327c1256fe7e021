//! What the black-box tests cannot arrange: long waits, exact races and large states.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytes::Bytes;
use futures::TryStreamExt;
use parking_lot::Mutex;
use tempfile::TempDir;
use tidemark_protocol::wire::{Passphrase, Role};
use tidemark_protocol::{AccountId, Case, Chunk, Hash, NamespaceId, Time, TokenId};
use tidemark_raft::{GroupId, Machine, NodeId, Stamp, codec};
use tokio::time::{Instant, sleep, timeout};

use super::key::KeyRecord;
use super::tree::Writer;
use super::*;
use crate::content::{Batch, ClusterId, Key, Object, Packer, Purpose, Store, StoreOptions};
use crate::control::{self, Control, Edit, Topology};
use crate::namespace::{Action, Placement};
use crate::shard::{self, Shard};

const NAMESPACE: NamespaceId = NamespaceId(7);
const STAMP: Stamp = Stamp { time_ms: 1, era: 1 };

fn passphrase() -> Passphrase {
    "slack water".to_owned().into()
}

fn options(folder: &TempDir) -> StoreOptions {
    let url = Url::from_file_path(folder.path()).unwrap();
    StoreOptions { url, aws: Default::default(), instance_credentials: false }
}

async fn repository(folder: &TempDir) -> Repository {
    let progress = Progress::default();
    Repository::open_or_create(&options(folder), &passphrase(), 1, &progress).await.unwrap()
}

fn add_owner(home: control::Namespace) -> control::Command {
    let (id, created_at) = (home.owner, Time::default());
    let (name, role, bounds) = ("ada".to_owned(), Role::Admin, Default::default());
    let token = control::Token {
        id: TokenId(1),
        hash: Hash::of(b""),
        account: id,
        device: name.clone(),
        created_at,
        bounds,
    };
    let account = control::Account {
        id,
        name,
        role,
        home: home.id,
        created_at,
        disabled: false,
        deleted_at: None,
    };
    control::Command::AddAccount { account, home, token, password: None }
}

/// One namespace, whose shard shows each of `views` in turn and then stays at the last.
struct Cluster {
    control: State,
    views: Mutex<VecDeque<State>>,
    store: Store,
    /// It wraps itself, as the namespace's key.
    key: Key,
}

impl Cluster {
    async fn new(folder: &TempDir) -> Self {
        let (key, shard, id) = (Key::random(), GroupId(1), ClusterId(1));
        let namespace = control::Namespace {
            id: NAMESPACE,
            name: "home".into(),
            owner: AccountId(1),
            shard,
            case: Case::default(),
            key: key.wrap(Purpose::NamespaceKey(NAMESPACE), &key),
        };
        let signing_key = key.wrap(Purpose::SigningKey, &key);
        let mut state = kv::Memory::default();
        for command in [
            control::Command::Found(control::Cluster { id, signing_key }),
            control::Command::Edit(Edit::Describe(NodeId(1), Default::default())),
            control::Command::Edit(Edit::Founded(shard)),
            add_owner(namespace),
        ] {
            Control::default().apply(&mut state, STAMP, command).unwrap().unwrap();
        }
        let store = Store::open(&options(folder), id).unwrap();
        store.claim().await.unwrap();
        Self { control: Arc::new(state), views: Mutex::default(), store, key }
    }

    /// Of one chunk for each number.
    async fn pack(&self, numbers: std::ops::Range<u8>) -> Vec<Placement> {
        let chunks = Vec::from_iter(numbers.map(|n| (Chunk::of(&[n]), Bytes::from(vec![n]))));
        let batch = Batch::seal((NAMESPACE, Default::default()), &self.key, &chunks);
        Packer::new(self.store.clone()).write(batch).await.unwrap()
    }

    fn show(&self, placements: &[Placement]) {
        let mut state = kv::Memory::default();
        let register =
            Action::Register { placements: placements.into(), hits: Vec::new(), hold: None };
        for action in [Action::Create(Case::default()), register] {
            let command = shard::Command::Namespace(NAMESPACE, action, Default::default());
            Shard::default().apply(&mut state, STAMP, command).unwrap().unwrap();
        }
        self.views.lock().push_back(Arc::new(state));
    }

    async fn back_up(&self, repository: &Repository) -> (Backup, Flaws) {
        let progress = Progress::default();
        let lock = repository.lock(1, &progress).await.unwrap();
        lock.during(repository.take(&lock, self, &progress)).await.unwrap()
    }

    async fn assert_saved(&self, repository: &Repository, placements: &[Placement]) {
        let chunks = repository.fetch(NAMESPACE, &self.key, placements).await.unwrap();
        let chunks = chunks.into_iter().map(|chunk| Chunk::of(&chunk.unwrap()));
        assert!(chunks.eq(placements.iter().map(|placement| placement.chunk)));
    }
}

impl Source for Cluster {
    async fn view(&self, group: GroupId) -> Result<State, Problem> {
        let mut views = self.views.lock();
        Ok(match group {
            Topology::CONTROL => self.control.clone(),
            _ if views.len() > 1 => views.pop_front().unwrap(),
            _ => views[0].clone(),
        })
    }

    fn store(&self) -> &Store {
        &self.store
    }

    fn wrapping_key(&self) -> &Key {
        &self.key
    }
}

#[tokio::test]
async fn a_pack_that_is_collected_under_a_backup_is_no_damage() {
    let folder = TempDir::new().unwrap();
    let (cluster, repository) = (Cluster::new(&folder).await, repository(&folder).await);
    let (old, repacked) = (cluster.pack(0..3).await, cluster.pack(0..2).await);
    cluster.store.delete(Object::Pack(NAMESPACE, old[0].location.pack)).await.unwrap();
    cluster.show(&old);
    cluster.show(&repacked);

    let (backup, flaws) = cluster.back_up(&repository).await;
    assert_eq!((backup.damaged_packs, flaws.count), (0, 0));
    cluster.assert_saved(&repository, &repacked).await;
    let saved = repository.pairs(backup.shards[&GroupId(1)]).try_concat().await.unwrap();
    assert_eq!(saved, cluster.views.lock()[0].scan(&[], &[], 1000).unwrap());
}

#[tokio::test]
async fn packs_that_do_not_fit_in_one_round_are_copied_in_the_next() {
    let folder = TempDir::new().unwrap();
    let (cluster, repository) = (Cluster::new(&folder).await, repository(&folder).await);
    let mut placements = Vec::new();
    for numbers in [0..5, 5..10, 10..30, 30..31, 31..36] {
        placements.extend(cluster.pack(numbers).await);
    }
    cluster.show(&placements);
    cluster.back_up(&repository).await;
    cluster.assert_saved(&repository, &placements).await;
}

#[tokio::test]
async fn a_change_to_a_large_tree_writes_only_the_pages_around_it() {
    let folder = TempDir::new().unwrap();
    let repository = repository(&folder).await;
    let write = async |pairs: &[kv::Pair]| {
        let progress = Progress::default();
        let mut writer = Writer::new(&repository, &progress);
        for pair in pairs {
            writer.push(pair.clone()).await.unwrap();
        }
        let tree = writer.finish().await.unwrap();
        assert!(repository.pairs(tree).try_concat().await.unwrap() == pairs);
        progress.metadata_bytes.load(Relaxed)
    };
    let pair = |n: u32| {
        let mut value = vec![0; 256];
        blake3::Hasher::new().update(&n.to_be_bytes()).finalize_xof().fill(&mut value);
        (n.to_be_bytes().to_vec(), value)
    };
    write(&[]).await;
    let mut pairs = Vec::from_iter((0..20_000).map(|n| pair(2 * n)));
    let whole = write(&pairs).await;
    assert_eq!(write(&pairs).await, 0);
    pairs.insert(10, pair(19));
    pairs.remove(15_000);
    assert!((1..whole / 15).contains(&write(&pairs).await));
}

#[tokio::test(start_paused = true)]
async fn a_live_lock_is_waited_for_and_a_dead_one_goes_stale() {
    let folder = TempDir::new().unwrap();
    let (repository, progress) = (repository(&folder).await, Progress::default());
    let first = repository.lock(1, &progress).await.unwrap();
    let rival = timeout(Duration::from_secs(200), repository.lock(2, &progress));
    assert!(first.during(async { Ok(rival.await.is_err()) }).await.unwrap());

    let (dead, began) = (repository.lock(2, &progress).await.unwrap(), Instant::now());
    let heir = repository.lock(3, &progress).await.unwrap();
    assert!(began.elapsed() > Duration::from_secs(120));
    assert!(matches!(dead.renew().await, Err(Error::LockLost)));
    heir.renew().await.unwrap();
    sleep(Duration::from_secs(61)).await;
    assert!(matches!(heir.renew().await, Err(Error::LockLost)), "it cannot be sure any more");
}

#[test]
fn a_restored_cluster_deals_quota_in_later_rounds_than_its_shards_have_seen() {
    let apply =
        |state: &mut kv::Memory, command| Control::default().apply(state, STAMP, command).unwrap();
    let renew =
        |state: &mut kv::Memory| match apply(state, control::Command::RenewQuota(AccountId(1))) {
            Ok(control::Done::Quota(Some(quota))) => quota.round,
            other => panic!("{other:?}"),
        };
    let (mut live, key) = (kv::Memory::default(), Key::random());
    let cluster =
        control::Cluster { id: ClusterId(1), signing_key: key.wrap(Purpose::SigningKey, &key) };
    apply(&mut live, control::Command::Found(cluster)).unwrap();
    apply(&mut live, control::Command::SetQuota(AccountId(1), Some(9))).unwrap();
    let mut saved = live.clone();
    let [_, seen] = [(); 2].map(|()| renew(&mut live));
    apply(&mut saved, control::Command::Restored(ClusterId(2))).unwrap();
    assert!(renew(&mut saved) > seen);
}

#[test]
fn the_formats_are_pinned() {
    let record = hex::decode(
        "01fc000001000304a7ad0e7019ee8fa1c8caa48f4c76269537017a56266bf45d8ae82cdffd89dedeeb0c8f24bd\
        033a921bc79272d70b1e606f01517f4a58673286a670d573dfb3001a3335662e92b462",
    );
    let record = record.unwrap();
    let record: KeyRecord = codec::decode(&record).unwrap();
    assert_eq!(record.open(&passphrase()).unwrap().as_bytes(), &[7; 32]);

    let tree = "01020304 01";
    let backup = format!("01 05 06 0200 03 {tree} 01 09{tree} {tree} {}", "07".repeat(32));
    let backup = hex::decode(backup.replace(' ', "")).unwrap();
    let read: Backup = codec::decode(&backup).unwrap();
    assert_eq!((read.id, read.cluster, read.damaged_packs), (BackupId(5), ClusterId(6), 3));
    assert_eq!(read.time.to_string(), "1970-01-01T00:00:01Z");
    assert_eq!((read.shards.len(), read.wrapping_key), (1, [7; 32]));
    assert_eq!(codec::encode(&read).unwrap(), backup);
}
