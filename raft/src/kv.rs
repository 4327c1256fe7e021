//! A machine's view of its state: an ordered map of bytes, on RocksDB or in memory.
//!
//! Apply gets point reads only. That keeps the [`Overlay`] a hash map, and each command's cost in
//! plain sight.

mod memory;
mod overlay;

pub use memory::Memory;
pub use overlay::{Changes, Overlay};

use crate::Fault;

pub type Pair = (Vec<u8>, Vec<u8>);

pub trait Read {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, Fault>;
}

pub trait Write: Read {
    fn put(&mut self, key: Vec<u8>, value: Vec<u8>);

    fn delete(&mut self, key: Vec<u8>);

    /// Deletes every key under `prefix`, at a cost that does not depend on how many there are.
    /// They go at the end of the batch, so the machine must never read or write them again.
    fn retire(&mut self, prefix: Vec<u8>);
}

/// Ordered reads, for queries outside apply.
pub trait Scan: Read {
    /// Up to `limit` pairs whose keys start with `prefix` and are at least `from`, in order.
    fn scan(&self, prefix: &[u8], from: &[u8], limit: usize) -> Result<Vec<Pair>, Fault>;
}
