//! The values that apply has read lately. A namespace's head, its folders and its busy files are read
//! by command after command, and a hash lookup costs a tenth of a search of RocksDB's memtable.

use foldhash::HashMap;

/// For each of the two generations.
const GENERATION_BYTES: usize = 1 << 20;

/// What an entry is charged on top of its key and value.
const ENTRY_BYTES: usize = 64;

/// When the young generation is full it becomes the old, and what was not read meanwhile is dropped.
/// A key is in at most one of them.
#[derive(Default)]
pub(super) struct Recent {
    young: HashMap<Vec<u8>, Vec<u8>>,
    old: HashMap<Vec<u8>, Vec<u8>>,
    young_bytes: usize,
}

impl Recent {
    pub(super) fn get(&mut self, key: &[u8]) -> Option<Vec<u8>> {
        if let Some(value) = self.young.get(key) {
            return Some(value.clone());
        }
        let (key, value) = self.old.remove_entry(key)?;
        self.insert(key, value.clone());
        Some(value)
    }

    /// Notes what the database gave after a miss.
    pub(super) fn insert(&mut self, key: Vec<u8>, value: Vec<u8>) {
        self.charge(ENTRY_BYTES + key.len() + value.len());
        self.young.insert(key, value);
    }

    /// Must see every write. It takes in no new key: most are never read again.
    pub(super) fn update(&mut self, key: &[u8], value: Option<Vec<u8>>) {
        match (self.young.get_mut(key), value) {
            (Some(held), Some(value)) => {
                let growth = value.len().saturating_sub(held.len());
                *held = value;
                self.charge(growth);
            }
            (Some(_), None) => drop(self.young.remove(key)),
            (None, _) => drop(self.old.remove(key)),
        }
    }

    fn charge(&mut self, bytes: usize) {
        if self.young_bytes + bytes > GENERATION_BYTES {
            self.old = std::mem::take(&mut self.young);
            self.young_bytes = 0;
        }
        self.young_bytes += bytes;
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::SmallRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn it_never_gives_a_stale_value_and_stays_small() {
        let (mut recent, mut stored) = (Recent::default(), HashMap::default());
        let (mut random, mut hits) = (SmallRng::seed_from_u64(1), 0);
        for step in 0..20_000u32 {
            let key = vec![random.random::<u8>()];
            let value = step.to_le_bytes().repeat(random.random_range(0..8000));
            match random.random_range(0..10) {
                0 => {
                    stored.remove(&key);
                    recent.update(&key, None);
                }
                1..4 => {
                    stored.insert(key.clone(), value.clone());
                    recent.update(&key, Some(value));
                }
                _ => match (recent.get(&key), stored.get(&key)) {
                    (Some(held), stored) => {
                        assert!(Some(&held) == stored);
                        hits += 1;
                    }
                    (None, Some(value)) => recent.insert(key, value.clone()),
                    (None, None) => {}
                },
            }
            let held: usize = recent.young.values().chain(recent.old.values()).map(Vec::len).sum();
            assert!(held <= 2 * GENERATION_BYTES + 32_000);
        }
        assert!(hits > 1000 && !recent.old.is_empty());
    }
}
