//! Tantivy's writer, with what it lacks: conditional writes, and merges that mind the disk.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use tantivy::index::SegmentMeta;
use tantivy::indexer::{IndexWriterOptions, LogMergePolicy, MergeCandidate, MergePolicy};
use tantivy::{Index, IndexWriter, TantivyDocument};
use tidemark_protocol::Seq;

use crate::search::document::Key;

const THREADS: usize = 2;
const THREAD_BYTES: usize = 48 << 20;

/// Of text that waits to be indexed. Tantivy bounds its queue only by a count, of 10,000 documents.
const QUEUED_BYTES: usize = 128 << 20;

/// Free space that a merge leaves, or an eighth of a small disk: the database stops if the disk fills.
const RESERVE_BYTES: u64 = 1 << 30;

pub(super) struct Writer {
    pub(super) tantivy: IndexWriter,
    /// The seqs written since the last commit, which no searcher shows yet.
    pub(super) pending: HashMap<Key, Seq>,
    pub(super) is_dirty: bool,
    /// Added since its queue was last empty.
    queued_bytes: usize,
}

impl Writer {
    pub(super) fn open(index: &Index, folder: &Path) -> tantivy::Result<Self> {
        let options = IndexWriterOptions::builder()
            .num_worker_threads(THREADS)
            .memory_budget_per_thread(THREAD_BYTES)
            .num_merge_threads(1);
        let tantivy = index.writer_with_options(options.build())?;
        // A commit that was cut short leaves files whose names the same commit would need again.
        tantivy.garbage_collect_files().wait()?;
        let mut policy = LogMergePolicy::default();
        policy.set_del_docs_ratio_before_merge(0.5);
        // Most segments are of one commit, and tiny. They must not be merged into a large one each time.
        policy.set_min_layer_size(100);
        tantivy.set_merge_policy(Box::new(Careful { policy, folder: folder.to_owned() }));
        Ok(Self { tantivy, pending: HashMap::new(), is_dirty: false, queued_bytes: 0 })
    }

    pub(super) fn add(&mut self, document: TantivyDocument, bytes: usize) -> tantivy::Result<()> {
        if self.queued_bytes > QUEUED_BYTES {
            // Waits until all are in segments, and shows none of them.
            self.tantivy.prepare_commit()?;
            self.queued_bytes = 0;
        }
        self.queued_bytes += bytes;
        self.tantivy.add_document(document).map(drop)
    }

    pub(super) fn commit(&mut self) -> tantivy::Result<()> {
        self.tantivy.commit()?;
        (self.pending, self.queued_bytes) = (HashMap::new(), 0);
        Ok(())
    }
}

#[derive(Debug)]
struct Careful {
    policy: LogMergePolicy,
    folder: PathBuf,
}

impl MergePolicy for Careful {
    fn compute_merge_candidates(&self, segments: &[SegmentMeta]) -> Vec<MergeCandidate> {
        let mut candidates = self.policy.compute_merge_candidates(segments);
        candidates.retain(|candidate| self.has_room(candidate).unwrap_or(false));
        candidates
    }
}

impl Careful {
    fn has_room(&self, MergeCandidate(segments): &MergeCandidate) -> std::io::Result<bool> {
        let stems: Vec<_> = segments.iter().map(|segment| segment.uuid_string()).collect();
        let mut needed = 0;
        for file in std::fs::read_dir(&self.folder)?.flatten() {
            if stems
                .iter()
                .any(|stem| file.file_name().as_encoded_bytes().starts_with(stem.as_bytes()))
            {
                needed += file.metadata().map_or(0, |metadata| metadata.len());
            }
        }
        let disk = rustix::fs::statvfs(&self.folder)?;
        let reserve = RESERVE_BYTES.min(disk.f_blocks * disk.f_frsize / 8);
        Ok(disk.f_bavail * disk.f_frsize >= needed + reserve)
    }
}
