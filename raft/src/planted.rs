//! Bugs that the fault harness must catch, switched on one at a time by `PLANTED_BUG`.
//!
//! They exist only with the feature `planted`, which an optimised build refuses.

#[cfg(not(debug_assertions))]
compile_error!("the planted bugs must never be in a release; use `make jepsen-planted`");

use std::sync::LazyLock;

/// Whether this process was started with that bug.
pub fn is(bug: &str) -> bool {
    static PLANTED: LazyLock<Option<String>> = LazyLock::new(|| std::env::var("PLANTED_BUG").ok());
    PLANTED.as_deref() == Some(bug)
}
