//! The bytes on disk. A change here is a new format.

use std::collections::BTreeSet;

use futures::stream;
use openraft::storage::{RaftLogStorage, RaftLogStorageExt, RaftStateMachine};
use rocksdb::{ColumnFamily, IteratorMode};

use super::*;
use crate::codec::{Error, MAX_RECORD_BYTES, decode, encode};
use crate::record::Record;
use crate::types::{Membership, Vote};

fn pair(key: &[u8], value: &[u8]) -> Pair {
    (key.to_vec(), value.to_vec())
}

#[tokio::test]
async fn keys_and_records_are_pinned() {
    let dir = TempDir::new().unwrap();
    let mut stores = Stores::open(dir.path()).await;
    let voters = vec![BTreeSet::from([NodeId(7)]), BTreeSet::from([NodeId(7), NodeId(8)])];
    let membership = Membership::new_with_defaults(voters, [NodeId(9)]);
    let entries = [
        Entry { log_id: log_id(3, 1), payload: EntryPayload::Blank },
        Entry { log_id: log_id(3, 2), payload: EntryPayload::Membership(membership) },
        entry(3, 3, &[put(b"k", b"v"), Command::Delete(Vec::new())]),
    ];
    for entry in &entries {
        assert_eq!(&Entry::decode(&entry.encode().unwrap()).unwrap(), entry);
    }
    stores.log.blocking_append(entries.clone()).await.unwrap();
    stores.log.save_committed(Some(log_id(3, 3))).await.unwrap();
    stores.log.save_vote(&Vote::new_committed(300, NodeId(7))).await.unwrap();
    stores.log.purge(log_id(2, 0)).await.unwrap();
    stores.state.apply(stream::iter(entries.map(|entry| Ok((entry, None))))).await.unwrap();

    let db = &stores.host.shared.db;
    let dump = |family: &ColumnFamily| {
        let pairs = db.rocks.iterator_cf(family, IteratorMode::Start).map(Result::unwrap);
        Vec::from_iter(pairs.map(|(key, value)| pair(&key, &value)))
    };
    let entry_key = |index| [0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, index];
    let members = [2, 1, 7, 2, 7, 8, 3, 7, 8, 9];
    let commands = [2, 6, 1, 0, 1, b'k', 1, b'v', 3, 1, 1, 0];
    let log = [
        pair(&entry_key(1), &[1, 3, 7, 1, 0]),
        pair(&entry_key(2), &[&[1, 3, 7, 2, 2][..], &members].concat()),
        pair(&entry_key(3), &[&[1, 3, 7, 3, 1, 10, 9][..], &commands].concat()),
        pair(&[0, 0, 0, 1, 1], &[1, 251, 44, 1, 7, 1]),
        pair(&[0, 0, 0, 1, 2], &[1, 3, 7, 3]),
        pair(&[0, 0, 0, 1, 3], &[1, 2, 7, 0]),
        pair(b"node", &encode(&stores.host.node_id().0).unwrap()),
        pair(b"sync", &[1, 4, 4]),
    ];
    assert_eq!(dump(db.log()), log);
    let state = [
        pair(&[0, 0, 0, 1, 0, b'k'], b"v"),
        pair(&[0, 0, 0, 1, 2], &[&[1, 0, 1, 3, 7, 3, 1, 3, 7, 2][..], &members].concat()),
        pair(b"sync", &[1, 4, 4]),
    ];
    assert_eq!(dump(db.state()), state);
    assert_eq!(fs::read(dir.path().join("synced")).unwrap(), [1, 0, 0, 0, 0, 0, 0, 0, 4]);
}

#[test]
fn a_record_is_a_version_and_then_bincode() {
    let bytes = encode(&(1000u64, -2i64, "hi", Some(true))).unwrap();
    assert_eq!(bytes, [1, 251, 232, 3, 3, 2, b'h', b'i', 1, 1]);
    let value: (u64, i64, String, Option<bool>) = decode(&bytes).unwrap();
    assert_eq!(value, (1000, -2, "hi".into(), Some(true)));
}

#[test]
fn a_malformed_record_is_refused_with_its_cause() {
    assert!(matches!(decode::<u8>(&[]), Err(Error::Format(None))));
    assert!(matches!(decode::<u8>(&[2, 5]), Err(Error::Format(Some(2)))));
    assert!(matches!(decode::<u8>(&[1, 5, 0, 0]), Err(Error::Trailing(2))));
    assert!(matches!(decode::<String>(&[1, 5, b'a']), Err(Error::Decode(_))));
    let claims_a_terabyte = encode(&(1u64 << 40)).unwrap();
    assert!(matches!(decode::<ByteBuf>(&claims_a_terabyte), Err(Error::Decode(_))));
}

#[test]
fn the_size_limit_is_the_same_in_both_directions() {
    let largest = encode(&ByteBuf::from(vec![0; MAX_RECORD_BYTES - 6])).unwrap();
    assert_eq!(largest.len(), MAX_RECORD_BYTES);
    assert_eq!(decode::<ByteBuf>(&largest).unwrap().len(), MAX_RECORD_BYTES - 6);
    let one_more = ByteBuf::from(vec![0; MAX_RECORD_BYTES - 5]);
    assert!(matches!(encode(&one_more), Err(Error::TooLarge(_))));
    assert!(matches!(decode::<ByteBuf>(&[largest, vec![0]].concat()), Err(Error::TooLarge(_))));
}
