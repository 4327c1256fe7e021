//! The node's one RocksDB: a column family for all logs, and one for all state.
//!
//! Both go through one write-ahead log, so a crash keeps a prefix of all writes in the order they
//! were made. That is why state needs no fsync: the purge of an entry cannot outlive its effects.

use std::path::Path;

use rocksdb::DBCompressionType::{Lz4, None as Plain};
use rocksdb::{
    BlockBasedOptions, Cache, ColumnFamily, ColumnFamilyDescriptor, DB, DBRecoveryMode,
    DataBlockIndexType, LogLevel, Options, ReadOptions, WriteBatch,
};

use crate::disk::{Budget, Disk};
use crate::record::Record;
use crate::{Fault, GroupId, NodeId};

const LOG: &str = "log";
const STATE: &str = "state";

/// In the log family. It is shorter than any group's key.
const NODE_KEY: &[u8] = b"node";

const BLOCK_CACHE_BYTES: usize = 64 << 20;

pub(crate) struct Db {
    pub rocks: DB,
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
        let families = [
            ColumnFamilyDescriptor::new(LOG, log_options(disk.budget, &cache)),
            ColumnFamilyDescriptor::new(STATE, state_options(disk.budget, &cache)?),
        ];
        let rocks = DB::open_cf_descriptors(&db_options(disk.budget)?, path, families)?;
        Ok(Self { rocks, disk })
    }

    pub(crate) fn log(&self) -> &ColumnFamily {
        self.rocks.cf_handle(LOG).expect("opened with the database")
    }

    pub(crate) fn state(&self) -> &ColumnFamily {
        self.rocks.cf_handle(STATE).expect("opened with the database")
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
        self.rocks.write(batch)?;
        #[cfg(feature = "planted")]
        if crate::planted::is("no-fsync") {
            return Ok(self.rocks.flush_wal(false)?);
        }
        Ok(self.rocks.flush_wal(true)?)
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
    // entries in silence, so only a record that a crash cut short is let go.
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
