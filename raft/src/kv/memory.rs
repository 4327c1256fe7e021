use std::collections::BTreeMap;

use super::{Pair, Read, Scan, Write};
use crate::Fault;

/// State held in memory, for simulations and tests.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Memory(BTreeMap<Vec<u8>, Vec<u8>>);

impl Read for Memory {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, Fault> {
        Ok(self.0.get(key).cloned())
    }
}

impl Write for Memory {
    fn put(&mut self, key: Vec<u8>, value: Vec<u8>) {
        self.0.insert(key, value);
    }

    fn delete(&mut self, key: Vec<u8>) {
        self.0.remove(&key);
    }

    fn retire(&mut self, prefix: Vec<u8>) {
        self.0.retain(|key, _| !key.starts_with(&prefix));
    }
}

impl Scan for Memory {
    fn scan(&self, prefix: &[u8], from: &[u8], limit: usize) -> Result<Vec<Pair>, Fault> {
        let pairs = self.0.range(from.max(prefix).to_vec()..);
        Ok(pairs
            .take_while(|(key, _)| key.starts_with(prefix))
            .take(limit)
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect())
    }
}
