//! The node's one RocksDB: a column family for all logs, and one for all state.
//!
//! Both go through one write-ahead log, so a crash keeps a prefix of all writes in the order they
//! were made. That is why state needs no fsync: the purge of an entry cannot outlive its effects.

use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use rocksdb::DBCompressionType::{Lz4, None as Plain};
use rocksdb::{
    BlockBasedOptions, Cache, ColumnFamily, ColumnFamilyDescriptor, DB, DBRecoveryMode,
    DataBlockIndexType, LogLevel, Options, ReadOptions, WriteBatch,
};

use crate::disk::{Budget, Disk};
use crate::record::Record;
use crate::syncs::{Syncs, Tally};
use crate::{Fault, GroupId, NodeId, codec};

const LOG: &str = "log";
const STATE: &str = "state";

/// In the log family. It is shorter than any group's key.
const NODE_KEY: &[u8] = b"node";

/// In both families, since each is flushed to tables of its own.
pub(crate) const TALLY_KEY: &[u8] = b"sync";

const BLOCK_CACHE_BYTES: usize = 64 << 20;

pub(crate) struct Db {
    pub rocks: DB,
    pub syncs: Arc<Syncs>,
    /// The number of the latest sync that was begun.
    numbered: Mutex<u64>,
    /// Declared last, so that the directory is held until RocksDB has closed.
    pub disk: Disk,
}

/// The start of all keys of one kind in one group, in either family.
pub(crate) fn prefix(group: GroupId, kind: u8) -> [u8; 5] {
    let [a, b, c, d] = group.0.to_be_bytes();
    [a, b, c, d, kind]
}

impl Db {
    pub(crate) fn open(path: &Path, disk: Disk) -> Result<Self, Fault> {
        let cache = Cache::new_lru_cache(BLOCK_CACHE_BYTES);
        let describe = |name, mut options: Options| {
            options.set_merge_operator_associative("tally", Tally::merge);
            ColumnFamilyDescriptor::new(name, options)
        };
        let families = [
            describe(LOG, log_options(disk.budget, &cache)),
            describe(STATE, state_options(disk.budget, &cache)?),
        ];
        let rocks = DB::open_cf_descriptors(&db_options(disk.budget)?, path, families)?;
        let (log, state) = (tally(&rocks, LOG)?, tally(&rocks, STATE)?);
        if log != state || log.count != log.last {
            return Err(Fault::Gap);
        }
        let syncs = Arc::new(Syncs::open(path, log.count).map_err(Fault::Mark)?);
        Ok(Self { rocks, syncs, numbered: Mutex::new(log.last), disk })
    }

    pub(crate) fn log(&self) -> &ColumnFamily {
        family(&self.rocks, LOG)
    }

    pub(crate) fn state(&self) -> &ColumnFamily {
        family(&self.rocks, STATE)
    }

    pub(crate) fn load<T: Record>(
        &self,
        family: &ColumnFamily,
        key: &[u8],
    ) -> Result<Option<T>, Fault> {
        self.rocks.get_pinned_cf(family, key)?.map(|bytes| T::decode(&bytes)).transpose()
    }

    /// Makes `batch` and every earlier write durable. A synced write would hold RocksDB's write
    /// queue for the length of the fsync; this lets other writes pass.
    pub(crate) fn write_durably(&self, batch: WriteBatch) -> Result<(), Fault> {
        let number = self.write_counted(batch)?;
        #[cfg(feature = "planted")]
        if crate::planted::is("no-fsync") {
            return Ok(self.rocks.flush_wal(false)?);
        }
        self.rocks.flush_wal(true)?;
        self.syncs.note(number)
    }

    /// Gives the number of the sync that is to follow.
    fn write_counted(&self, mut batch: WriteBatch) -> Result<u64, Fault> {
        let mut numbered = self.numbered.lock();
        let tally = codec::encode(&Tally { count: 1, last: *numbered + 1 })?;
        for family in [self.log(), self.state()] {
            batch.merge_cf(family, TALLY_KEY, &tally);
        }
        self.rocks.write(batch)?;
        *numbered += 1;
        Ok(*numbered)
    }

    /// This directory's node id, drawn at the first call.
    pub(crate) fn node_id(&self) -> Result<NodeId, Fault> {
        if let Some(id) = self.load(self.log(), NODE_KEY)? {
            return Ok(id);
        }
        let id = NodeId::random();
        let mut batch = WriteBatch::new();
        batch.put_cf(self.log(), NODE_KEY, id.encode()?);
        self.write_durably(batch)?;
        Ok(id)
    }
}

fn family<'a>(rocks: &'a DB, name: &str) -> &'a ColumnFamily {
    rocks.cf_handle(name).expect("opened with the database")
}

fn tally(rocks: &DB, name: &str) -> Result<Tally, Fault> {
    let stored = rocks.get_pinned_cf(family(rocks, name), TALLY_KEY)?;
    Ok(stored.map(|bytes| codec::decode(&bytes)).transpose()?.unwrap_or_default())
}

/// Options for an iterator over `from..to`.
pub(crate) fn between(from: impl Into<Vec<u8>>, to: impl Into<Vec<u8>>) -> ReadOptions {
    let mut options = ReadOptions::default();
    options.set_iterate_lower_bound(from);
    options.set_iterate_upper_bound(to);
    options
}

fn db_options(budget: Budget) -> Result<Options, Fault> {
    // Preallocation would take a memtable's worth of disk for each write-ahead log, at one stroke.
    let mut options = Options::default().get_options_from_string("allow_fallocate=false")?;
    options.create_if_missing(true);
    options.create_missing_column_families(true);

    // State writes stay in memory until the next fsync carries them.
    options.set_manual_wal_flush(true);
    // Bounds the time of a restart.
    options.set_max_total_wal_size(4 * budget.memtable_bytes);
    // By default RocksDB drops whatever follows damage. That would forget votes and acknowledged
    // entries in silence, so only a record that was cut short is let go. `Syncs` tells whether a
    // crash can have done that.
    options.set_wal_recovery_mode(DBRecoveryMode::TolerateCorruptedTailRecords);
    options.set_track_and_verify_wals_in_manifest(true);

    // Writers are few and their batches large: spinning only takes a core from the one at work.
    options.set_enable_write_thread_adaptive_yield(false);
    options.set_allow_concurrent_memtable_write(false);
    // Keeps a flush from piling up dirty pages that the log's next fsync would wait behind.
    options.set_bytes_per_sync(1 << 20);
    options.set_max_background_jobs(4);
    // Each open table keeps its index and filter in memory, so this bounds those too.
    options.set_max_open_files(400);
    options.set_max_manifest_file_size(budget.memtable_bytes as usize);

    options.set_log_level(LogLevel::Warn);
    options.set_max_log_file_size(1 << 20);
    options.set_keep_log_file_num(3);
    options.set_stats_dump_period_sec(0);
    options.set_stats_persist_period_sec(0);
    Ok(options)
}

fn size_levels(options: &mut Options, budget: Budget) {
    options.set_max_write_buffer_number(3);
    options.set_target_file_size_base(2 * budget.memtable_bytes);
    options.set_max_bytes_for_level_base(8 * budget.memtable_bytes);
    options.set_max_compaction_bytes(budget.reserve_bytes / 2);
}

/// Entries are written once, seldom read and soon purged, so nothing is spent on them.
fn log_options(budget: Budget, cache: &Cache) -> Options {
    let mut table = BlockBasedOptions::default();
    table.set_block_cache(cache);
    table.set_block_size(64 << 10);

    let mut options = Options::default();
    options.set_block_based_table_factory(&table);
    options.set_write_buffer_size(budget.memtable_bytes as usize / 2);
    options.set_compression_type(Plain);
    size_levels(&mut options, budget);
    options
}

fn state_options(budget: Budget, cache: &Cache) -> Result<Options, Fault> {
    let mut table = BlockBasedOptions::default();
    table.set_block_cache(cache);
    table.set_bloom_filter(10.0, false);
    table.set_data_block_index_type(DataBlockIndexType::BinaryAndHash);

    // After each range delete, the next read sorts all those in the memtable again.
    let mut options =
        Options::default().get_options_from_string("memtable_max_range_deletions=500")?;
    options.set_block_based_table_factory(&table);
    options.set_write_buffer_size(budget.memtable_bytes as usize);
    // Most reads in apply are for keys that are not there yet.
    options.set_memtable_whole_key_filtering(true);
    options.set_memtable_prefix_bloom_ratio(0.02);
    options.set_compression_per_level(&[Plain, Plain, Lz4, Lz4, Lz4, Lz4, Lz4]);
    size_levels(&mut options, budget);
    Ok(options)
}
