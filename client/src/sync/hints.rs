//! The paths that may have changed on the disk. A hint covers all that is below it.

use std::collections::BTreeMap;

use tidemark_protocol::Name;

/// Past this many in one folder, listing it is cheaper than a look at each.
const NAMES: usize = 4096;

#[derive(Debug)]
pub(super) enum Hints {
    All,
    Some(BTreeMap<Name, Hints>),
}

impl Default for Hints {
    fn default() -> Self {
        Self::Some(BTreeMap::new())
    }
}

impl Hints {
    pub(super) fn add(&mut self, path: &str) {
        let mut at = self;
        for name in path.split_terminator('/').map_while(|name| name.parse().ok()) {
            if matches!(at, Self::Some(names) if names.len() >= NAMES) {
                break;
            }
            let Self::Some(names) = at else { return };
            at = names.entry(name).or_default();
        }
        *at = Self::All;
    }

    pub(super) fn is_empty(&self) -> bool {
        matches!(self, Self::Some(names) if names.is_empty())
    }
}
