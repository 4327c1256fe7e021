use foldhash::HashMap;

use super::{Read, Write};
use crate::Fault;

/// Writes held back over some other state, and visible to reads made through it.
///
/// One overlay spans a batch of commands, so that a key which many of them change is written once.
/// A machine stacks another on top for a command that must apply whole or not at all.
pub struct Overlay<'a> {
    base: &'a dyn Read,
    changes: Changes,
}

/// What an overlay collected.
#[derive(Default)]
pub struct Changes {
    /// `None` is a delete.
    pub(crate) keys: HashMap<Vec<u8>, Option<Vec<u8>>>,
    pub(crate) retired: Vec<Vec<u8>>,
}

impl<'a> Overlay<'a> {
    pub fn new(base: &'a dyn Read) -> Self {
        Self { base, changes: Changes::default() }
    }

    pub fn into_changes(self) -> Changes {
        self.changes
    }
}

impl Changes {
    pub fn write_to(self, state: &mut dyn Write) {
        for (key, value) in self.keys {
            match value {
                Some(value) => state.put(key, value),
                None => state.delete(key),
            }
        }
        for prefix in self.retired {
            state.retire(prefix);
        }
    }
}

impl Read for Overlay<'_> {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, Fault> {
        match self.changes.keys.get(key) {
            Some(value) => Ok(value.clone()),
            None => self.base.get(key),
        }
    }
}

impl Write for Overlay<'_> {
    fn put(&mut self, key: Vec<u8>, value: Vec<u8>) {
        self.changes.keys.insert(key, Some(value));
    }

    fn delete(&mut self, key: Vec<u8>) {
        self.changes.keys.insert(key, None);
    }

    fn retire(&mut self, prefix: Vec<u8>) {
        self.changes.retired.push(prefix);
    }
}
