//! The way back from the loss of a quorum: rewrites a stopped replica so that it is the only voter.
//!
//! Entries that only the lost replicas had are gone, acknowledged or not. The other replicas must
//! never meet this one again, except empty.

use std::collections::BTreeSet;

use openraft::{EntryPayload, LogIdOptionExt};
use rocksdb::{ColumnFamily, WriteBatch};

use crate::db::{self, Db};
use crate::state::Applied;
use crate::types::{Entry, LeaderId, LogId, Membership, Vote};
use crate::{Fault, GroupId, NodeId, log};

const COPY_BATCH_BYTES: usize = 4 << 20;

/// Gives `db` the furthest copy of the group among itself and `others`, with `node` as its only
/// voter.
pub(crate) fn salvage(db: &Db, others: &[&Db], group: GroupId, node: NodeId) -> Result<(), Fault> {
    let mut furthest = (reach(db, group)?, None);
    for other in others {
        let reach = reach(other, group)?;
        if reach > furthest.0 {
            furthest = (reach, Some(other));
        }
    }
    let (last, source) = furthest;
    if let Some(source) = source {
        copy(source, db, group)?;
    }

    let voted = log::vote(db, group)?.map(|vote| vote.leader_id.term);
    let term = voted.max(last.map(|last| last.leader_id.term)).unwrap_or(0);
    let leader = LeaderId { term: term + 1, node_id: node };
    let alone = Membership::new_with_defaults(vec![BTreeSet::from([node])], []);
    let entry = Entry {
        log_id: LogId::new(leader, last.next_index()),
        payload: EntryPayload::Membership(alone),
    };
    log::forge(db, group, last, &entry, &Vote::new(leader.term, node))
}

/// The last entry that a replica has, in its log or in its state.
pub(crate) fn reach(db: &Db, group: GroupId) -> Result<Option<LogId>, Fault> {
    Ok(log::last_id(db, group)?.max(Applied::read(db, group)?.meta.last_log_id))
}

/// The log goes first and comes back last, in order, so that a copy cut short by a crash never
/// looks further than it is.
fn copy(from: &Db, to: &Db, group: GroupId) -> Result<(), Fault> {
    let (start, end) = (db::prefix(group, 0), db::prefix(group, u8::MAX));
    let mut batch = WriteBatch::new();
    for family in [to.log(), to.state()] {
        batch.delete_range_cf(family, start, end);
    }
    for family in [Db::state as fn(&Db) -> &ColumnFamily, Db::log] {
        let mut pairs = from.rocks.raw_iterator_cf_opt(family(from), db::between(start, end));
        pairs.seek_to_first();
        while let Some((key, value)) = pairs.item() {
            batch.put_cf(family(to), key, value);
            if batch.size_in_bytes() >= COPY_BATCH_BYTES {
                to.rocks.write(std::mem::take(&mut batch))?;
            }
            pairs.next();
        }
        pairs.status()?;
    }
    to.write_durably(batch)
}
