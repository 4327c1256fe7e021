//! Work that a node does by itself, or at an admin's word.

pub(crate) mod backup;
pub(crate) mod carry;
pub(crate) mod collect;
pub(crate) mod maintenance;
mod purge;
pub(crate) mod scrub;
mod sweep;
pub(crate) mod verify;
