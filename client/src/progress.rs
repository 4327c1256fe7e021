use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// Counts the bytes of a transfer while it runs. Clones share the counts.
#[derive(Clone, Debug, Default)]
pub struct Progress(Arc<Counts>);

#[derive(Debug, Default)]
struct Counts {
    done: AtomicU64,
    transferred: AtomicU64,
}

impl Progress {
    /// Content that is now on the other side, whether or not it had to travel.
    pub fn done_bytes(&self) -> u64 {
        self.0.done.load(Relaxed)
    }

    /// The part of that which did travel.
    pub fn transferred_bytes(&self) -> u64 {
        self.0.transferred.load(Relaxed)
    }

    pub(crate) fn add(&self, done_bytes: u64, transferred_bytes: u64) {
        self.0.done.fetch_add(done_bytes, Relaxed);
        self.0.transferred.fetch_add(transferred_bytes, Relaxed);
    }
}
